"""Where subjects start, if not all do in one state."""

import numpy as np
from scipy import sparse

from ..core.data.design import Rows
from ..core.data.histories import starting_rows
from ..core.data.weighting import Units
from ..core.numerics.arrays import Array, select_draws
from .evaluate import Batch
from .fit import Fit
from .selection import Selection

_STREAM = -7
_HALF_A_SUBJECT = 0.5


class StartingMix:
    """A Dirichlet posterior of the shares, among the fitted subjects that are like each row.

    Those are its group, if the covariates make a few, or else its stratum, or else all. A row that
    names its state starts there.
    """

    def __init__(self, fit: Fit, selection: Selection) -> None:
        data, self.fit, self.selection = fit.law.data, fit, selection
        self.rows, self.size = starting_rows(data.outcome), len(data.states)
        own, asked, state = data.rows[self.rows], selection.rows, data.outcome.state[self.rows]
        pools = [(0 * own.stratum, 0 * asked.stratum), (own.stratum, asked.stratum)]
        pools += [_groups(own, asked)] if data.grouped(over_clusters=True) else []
        self.pool, count, cells = np.zeros(len(asked), np.int64), 0, []
        for fitted, new in pools:
            known, codes = np.unique(fitted, return_inverse=True)
            self.pool = np.where(
                np.isin(new, known), count + np.searchsorted(known, new), self.pool
            )
            cells.append((count + codes) * self.size + state)
            count += len(known)
        members = np.tile(np.arange(len(state)), len(pools))
        entries = data.weighted.counts[self.rows][members], (np.concatenate(cells), members)
        self.totals = sparse.csr_array(entries, (count * self.size, len(state)), float)
        self.prior = np.tile(np.greater(data.states.first, 0) * _HALF_A_SUBJECT, count)

    @property
    def kinds(self) -> Array:
        """Equal codes for rows that start alike."""
        named = self.selection.states
        return self.pool if named is None else np.where(named >= 0, -1 - named, self.pool)

    def of(self, batch: Batch) -> Array:
        """As (draw, row, state)."""
        law, draws = self.fit.law, select_draws(self.fit.draws, batch.draws)
        rows = batch.rows[: 1 if self.selection.start is not None else None]
        pools, index = np.unique(self.pool[rows], return_inverse=True)
        cells = (pools[:, None] * self.size + np.arange(self.size)).ravel()
        # The bootstrap's own weights tie a subject's start to its later moves.
        shapes = self.prior + (0.0 if law.is_robust else self.totals.sum(axis=1))
        units = Units(np.arange(len(shapes)), np.where(shapes > 0, shapes, 1.0))
        masses = units.resampled(law.keys(draws, _STREAM), cells) * shapes[cells]
        if law.is_robust:
            masses += law.resampled(draws, self.rows) @ self.totals[cells].T
        masses = masses.reshape(len(masses), -1, self.size)
        shares = (masses / masses.sum(axis=2, keepdims=True))[:, index]
        if self.selection.states is not None:
            named = self.selection.states[rows]
            shares[:, named >= 0] = np.eye(self.size)[named[named >= 0]]
        return shares


def _groups(fitted: Rows, asked: Rows) -> tuple[Array, Array]:
    both = np.hstack([np.vstack([own.stratum, own.design]) for own in (fitted, asked)])
    codes = np.unique(both, axis=1, return_inverse=True)[1].ravel()
    return codes[: len(fitted)], codes[len(fitted) :]
