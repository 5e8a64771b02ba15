"""What a saved fit holds of a smooth hazard's prior, and how that follows the data."""

from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta

from ...core import schema
from ...core.data.design import Design, group_means
from ...core.data.outcomes import Outcome
from ...core.data.survival_data import SurvivalData
from ...core.numerics.arrays import Array
from ..predictor.linear import stratum_means
from ..predictor.regression import Regression
from .background import Table
from .grid import Grid, grid_for

MOST_BASELINES = 60
HALF_AN_EVENT = 0.5
_RATE_PER_SUBJECT = 0.01
_ByBaseline = Annotated[list[list[schema.NotNegative]], Meta(max_length=MOST_BASELINES)]
_WIDEST = 30.0
_SOON = 0.03  # of follow-up
_BESIDE_INTERVALS = 0.4  # chosen by coverage


class SmoothSettings(Regression, frozen=True):
    """A baseline is that of a cause and a stratum, with strata running fastest.

    It is the hazard at the covariates and then the offset in `origins`. Its level is the number of
    events that it expects of its `exposure` by knot, and `early` are pseudo-events on its shape.
    `sizes` weigh it among the strata. `shares` are each cause's events by knot, and `scales` the sd
    of each covariate with a smooth effect.
    """

    knots: Annotated[list[schema.NotNegative], Meta(min_length=2, max_length=1_000)]
    shift: schema.Positive
    origins: Annotated[list[list[schema.Finite]], Meta(max_length=MOST_BASELINES)]
    exposure: _ByBaseline
    early: _ByBaseline
    sizes: Annotated[list[schema.Positive], Meta(max_length=MOST_BASELINES)]
    shares: _ByBaseline
    scales: Annotated[list[schema.Positive], Meta(max_length=2_000)]
    cure: bool
    table: Table | None

    def require_sound(self, data: SurvivalData) -> None:
        knots, causes = np.array(self.knots), data.outcome.cause_count
        baselines, exposure = causes * len(data.strata), np.array(self.exposure)
        is_sound = (
            knots[0] == 0
            and (np.diff(np.log(knots + self.shift)) > 0).all()
            and knots[-1] >= data.follow_up.max()
            and np.isin(data.cuts, knots).all()
            and np.shape(self.origins) == (baselines, len(data.rows.design) + 1)
            and exposure.shape == np.shape(self.early) == (baselines, len(knots))
            and exposure.any(axis=1).all()
            and len(self.sizes) == baselines
            and np.shape(self.shares) == (causes, len(knots))
            and len(self.scales) == data.design.is_smooth.sum()
            and not self.external
            and not ((causes > 1 or data.has_histories) and (self.cure or self.table))
        )
        if not is_sound:
            raise ValueError("its knots or its baselines do not match its data")


def level_rate(data: SurvivalData) -> float:
    """That of the gamma prior on a baseline's expected events."""
    return _RATE_PER_SUBJECT / max(data.subject_counts.sum(), 1)


def settings_for(
    data: SurvivalData, regression: Regression, estimate: Array, cure: bool, table: Table | None
) -> SmoothSettings:
    """`estimate` has rough coefficients, as (cause, coefficient)."""
    grid = grid_for(data.outcome, data.cuts)
    by_cause = [_of_cause(data, grid, cause, beta) for cause, beta in enumerate(estimate, start=1)]
    return SmoothSettings(
        knots=grid.knots.tolist(),
        shift=grid.shift,
        scales=_scales(data.design).tolist(),
        cure=cure,
        table=table,
        **{key: np.concatenate([own[key] for own in by_cause]).tolist() for key in by_cause[0]},
        **msgspec.structs.asdict(regression),
    )


def _scales(design: Design) -> Array:
    """A rare level's small sd would allow its effect any change, so it counts as a common one."""
    columns = design.rows.design[design.is_smooth]
    has_two_values = [len(np.unique(values)) == 2 for values in columns]
    return np.where(has_two_values, np.ptp(columns, axis=1) / 2, design.spread[design.is_smooth])


def _of_cause(data: SurvivalData, grid: Grid, cause: int, beta: Array) -> dict[str, Array]:
    pieces = data.in_periods
    outcome, stratum = pieces.outcome, pieces.rows.stratum
    eta = (beta @ pieces.rows.design + pieces.rows.offset)[None]
    typical = group_means(eta, stratum, pieces.design.typicality)
    eta = (eta - _among_events(pieces, cause, eta, typical)[:, stratum])[0]
    weights = np.exp((eta * pieces.design.emphasis).clip(-_WIDEST, _WIDEST)) * outcome.counts
    weights *= outcome.exposed_to(cause)
    exposure = np.array([grid.exposure(outcome[rows], weights[rows]) for rows in pieces.members])
    events = outcome.counts * (outcome.status == cause)
    by_knot = np.bincount(np.searchsorted(grid.middles, outcome.time), events, len(grid.knots))
    # In a state that starts empty, so few are at risk early that one event would be a huge hazard.
    is_held_at_first = not outcome.states or data.states.first[data.states.source[cause - 1]] > 0
    early = _early(data.outcome, grid, by_knot, exposure) * is_held_at_first
    # Where nobody was in the state, this centres the level's prior on the other strata's rate.
    borrowed = exposure.sum(axis=0) * HALF_AN_EVENT / level_rate(data) / max(events.sum(), 1)
    exposure[~exposure.any(axis=1)] = borrowed if outcome.is_multistate else grid.shift
    by_stratum, total = np.bincount(stratum, events), events.sum()
    return {
        "origins": _origins(
            data, cause, weights * (outcome.time - outcome.entry.clip(0)), by_stratum
        ).T,
        "exposure": exposure,
        "early": early,
        "sizes": by_stratum + by_stratum.mean() / 4 + 1,
        "shares": (by_knot[None] + 1 / len(by_knot)) / (total + 1),
    }


def _early(outcome: Outcome, grid: Grid, by_knot: Array, exposure: Array) -> Array:
    """Without an early pseudo-event, the trend would rule out early risk that the data cannot."""
    start, events = max(outcome.entry.min(), 0.0), by_knot.sum()
    soon = np.searchsorted(grid.middles, start + _SOON * (grid.knots[-1] - start))
    knot, size = min(np.argmax(by_knot > 0), soon), events / (events + 1)
    if outcome.has_intervals:
        # Intervals do less to hold it in check, and nothing long before the first visit.
        seen = np.append(outcome.time, outcome.last_seen)
        knot = max(knot, np.searchsorted(grid.middles, (start + seen[seen > start].min()) / 2))
        size *= np.average(np.where(outcome.exact, 1, _BESIDE_INTERVALS), weights=outcome.events)
    early = (np.arange(len(by_knot)) == knot) & (exposure > 0)
    return size * early / max(early.sum(), 1)


def _origins(data: SurvivalData, cause: int, risk: Array, events: Array) -> Array:
    """At the mean row of the events, a baseline's level is unrelated to the coefficients.

    Strata differ as the events that `risk` expects of their pieces do. With a half event at the
    mean of each one's own events, those would count twice.
    """
    columns, stratum = np.vstack([data.rows.design, data.rows.offset]), data.rows.stratum
    by_row = np.bincount(np.searchsorted(data.positions, data.in_periods.positions), risk)
    expected = group_means(
        columns,
        stratum,
        (by_row + 1e-12 * by_row.mean() + 1e-300) * data.design.emphasis,
    )
    seen = _among_events(data, cause, columns, np.vstack(stratum_means(data, cause)))
    return expected + np.average(seen - expected, 1, events + 1)[:, None]


def _among_events(data: SurvivalData, cause: int, values: Array, means: Array) -> Array:
    """Each stratum's mean of (column, row) values over its events, and one more at `means`."""
    weights, stratum = data.design.typicality * (data.outcome.status == cause), data.rows.stratum
    together = np.append(stratum, np.arange(means.shape[1]))
    return group_means(
        np.hstack([values, means]), together, np.append(weights, np.ones(means.shape[1]))
    )
