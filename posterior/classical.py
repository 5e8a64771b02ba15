"""The classical estimate that belongs beside a posterior curve."""

from dataclasses import replace

import numpy as np

from ..core.cox import fit_cox
from ..core.curves.interface import Tally
from ..core.data.histories import spells
from ..core.data.outcomes import Outcome
from ..core.estimators import kaplan_meier_of, nelson_aalen_of
from ..core.numerics.arrays import Array
from ..core.turnbull import turnbull_of
from .query import Query
from .tallies import Tallied

_ESTIMATORS = {
    "survival": ("Kaplan–Meier", kaplan_meier_of),
    "cumulative_hazard": ("Nelson–Aalen", nelson_aalen_of),
}


def members_of(query: Query, curve: int) -> Array:
    """Which fitted rows have a curve's covariates. The average cluster's are those of any."""
    rows, selection = query.fit.law.data.rows, query.selection
    if selection.over_clusters and selection.rows.cluster[curve] < 0:
        rows = replace(rows, cluster=np.full(len(rows), -1))
    return selection.same_covariates(rows, curve)


def group_of(query: Query, curve: int, weighted: bool = False) -> Outcome | None:
    """The fitted rows that have exactly this curve's covariates, if those define a group."""
    data, selection = query.fit.law.data, query.selection
    if selection.curve is not None or query.fit.law.predictor.is_supplied or query.fit.is_prior:
        return None
    if not np.isnan(selection.rows.matched).all():  # one age is not the group's mix of them
        return None
    same = members_of(query, curve)
    # With a continuous covariate, those who happen to match it are no group.
    if not same.any() or (
        data.design.has_covariates and data.grouped(selection.over_clusters) is None
    ):
        return None
    if data.repeated and not query.histories:
        same &= spells(data.outcome, data.subject)[1]
    outcome = (data.weighted if weighted else data.outcome)[same]
    return None if outcome.has_intervals and query.given is not None else outcome.given(query.given)


def classical_curve(query: Query, name: str, curve: int, times: Array) -> tuple[str, Array] | None:
    """The estimate of the functional `name`: its title, and its values as (time, cause)."""
    if len(query.selection.rows.matched) and query.fit.law.data.design.has_covariates:
        return None  # the curve is for the pooled mix of ages, and a group has its own
    group = group_of(query, curve, weighted=True)
    if group is None:
        return ("Cox estimate", _cox(query, curve, name, times)) if _is_plain_cox(query) else None
    if group.has_intervals:
        return None if group.has_entry else ("Turnbull", _turnbull(group, name, times))
    title, estimator = _ESTIMATORS[name]
    values = estimator(group)(times).values[0].reshape(len(times), -1)
    return title, np.where(times[:, None] <= group.time.max(), values, np.nan)


def classical_tally(tallied: Tallied, curve: int, times: Array) -> tuple[str, Array] | None:
    """The same for a question about states or counts."""
    group, states = group_of(tallied.query, curve, weighted=True), tallied.states
    if group is None or group.has_intervals or len(tallied.query.selection.rows.matched):
        return None
    title = "Aalen–Johansen"
    if tallied.want == Tally.MOVES and (is_same := states.source == states.target).any():
        title = "Nelson–Aalen" if is_same.all() else "Ghosh–Lin"
    values = tallied.classical(group, curve, tallied.query.snapped(times))
    return title, np.where(times[:, None] <= group.time.max(), values, np.nan)


def _turnbull(group: Outcome, name: str, times: Array) -> Array:
    """Inside an innermost interval the estimate is not determined; a line stands for that."""
    steps = turnbull_of(group).table
    steps = steps[np.isfinite(steps["time"])]
    ends = np.stack([np.minimum(steps["left"], np.nextafter(steps["time"], 0)), steps["time"]], 1)
    heights = np.stack([steps["survival"] + steps["mass"], steps["survival"]], 1)
    values = np.interp(times, np.append(0, ends), np.append(1, heights))[:, None]
    return values if name == "survival" else -np.log(np.where(values > 1e-9, values, np.nan))


def _is_plain_cox(query: Query) -> bool:
    law, is_one_row = query.fit.law, query.selection.curve is None
    is_cox = law.predictor.is_cox and bool(law.predictor.names) and not law.has_background
    is_plain = not law.data.features & {"causes", "states", "intervals", "steps"}
    return is_cox and is_plain and is_one_row and not query.fit.is_prior


def _cox(query: Query, curve: int, name: str, times: Array) -> Array:
    data, row = query.fit.law.data, query.selection.rows[[curve]]
    cox = fit_cox(data, "grouped", at=row)
    when, steps = cox.hazard_steps(int(row.stratum[0]))[:2]
    steps = np.append(0.0, steps * (when > (-1 if query.given is None else query.given)))
    totals = np.cumprod(1 - steps) if name == "survival" else np.cumsum(steps)
    return totals[np.searchsorted(when, times, "right"), None]
