"""Weights exp(η) for the classical likelihoods, in a unit of its own at each death time."""

import numpy as np

from ..data.risk_sets import RiskSets
from ..numerics.arrays import Array
from ..numerics.log_spans import log_along, log_totals

_WIDEST, _LIGHTEST = 150.0, 1e-100


class Weights:
    """Those of sorted rows. `log_unit` is by death time, and `own`, for one subject, by death."""

    def __init__(self, sets: RiskSets, eta: Array) -> None:
        self.sets, self.eta, time = sets, eta, sets.death_of
        self.log_unit, self._plain = np.zeros(len(sets.deaths)), None
        if np.abs(eta).max() <= _WIDEST:
            self._plain = np.exp(eta)
            self.own = self._plain[sets.dead]
            return
        self._log_total = eta + sets.log_copies
        self.log_unit = log_totals(sets.death_spans, self._log_total)
        np.maximum.at(self.log_unit, time, eta[sets.dead])
        self.own = np.maximum(np.exp(eta[sets.dead] - self.log_unit[time]), _LIGHTEST)

    def sums(self, values: Array) -> tuple[Array, Array]:
        """Σ w · value at each death time: over those who die, and over those who survive."""
        if self._plain is not None:
            return self.sets.sums(self._plain * values)
        above, below = (
            np.exp(log_totals(self.sets.death_spans, self._log_total + part) - self.log_unit)
            for part in _log_parts(values)
        )
        by_death = self.own * (values * self.sets.layout.copies)[self.sets.dead]
        dying = np.bincount(self.sets.death_of, by_death, len(above))
        return dying, above - below + _LIGHTEST * (self.sets.survivors > 0)

    def exposure(self, by_death: Array) -> Array:
        """For each row, Σ w · `by_death` over the death times that it survives."""
        if self._plain is not None:
            return self._plain * self.sets.spread(by_death)
        above, below = (
            np.exp(self._log_total + log_along(self.sets.death_spans, part - self.log_unit))
            for part in _log_parts(by_death)
        )
        return above - below


def _log_parts(values: Array) -> tuple[Array, Array]:
    with np.errstate(divide="ignore"):
        return np.log(values.clip(0)), np.log((-values).clip(0))
