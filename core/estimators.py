"""Kaplan–Meier, Nelson–Aalen and Aalen–Johansen estimates, on the library's own risk sets.

`given` conditions an estimate on survival past that time. `counts` names a column of the subjects
that each row stands for. A column of sampling `weights`, or `cluster(id)`, makes errors robust.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from scipy import special

from .curves.interface import Tally
from .curves.jumps import LARGEST_JUMP, Jumps, merge
from .curves.steps import StepCurves
from .data.frames import FrameLike
from .data.histories import starting_shares
from .data.intake import Missing, read
from .data.outcomes import NO_ENTRY, Outcome
from .data.risk_sets import RiskSets
from .data.rounding import snap
from .data.states import States
from .data.support import declare
from .data.survival_data import SurvivalData
from .data.weighting import Units
from .likelihoods.influence import Influence, running_totals
from .numerics.arrays import Array
from .numerics.messages import ShownAsTable

Z95 = float(special.ndtri(0.975))
_TAKEN = {"entry", "causes", "fractions", "weights", "cluster"}
_KAPLAN_MEIER = declare("diagnostics.kaplan_meier", _TAKEN)
_NELSON_AALEN = declare("diagnostics.nelson_aalen", _TAKEN)
_AALEN_JOHANSEN = declare("diagnostics.aalen_johansen", {*_TAKEN, "states"})


@dataclass(frozen=True, repr=False)
class StepEstimate(ShownAsTable):
    """A step function for each curve. `table` has a row for each step; call it for any time."""

    name: str
    table: pd.DataFrame
    curves: Sequence[str]
    start: float

    def __call__(self, times: ArrayLike, column: str | None = None) -> xr.DataArray:
        """The estimate, or another column of the table, as (curve, time[, cause or state]).

        It keeps its last value past the end of follow-up.
        """
        times = np.atleast_1d(np.asarray(times, dtype=float))
        column = column or self.name
        first = self.start if column in (self.name, "lower", "upper") else 0.0
        dims = [dim for dim in ("cause", "state") if dim in self.table]
        last = {dim: list(self.table[dim].unique()) for dim in dims}
        coords: dict[str, Any] = {"curve": list(self.curves), "time": times} | last
        values = np.full([len(labels) for labels in coords.values()], first)
        place = {curve: index for index, curve in enumerate(self.curves)}
        for (curve, *kind), steps in self.table.groupby(["curve", *dims], sort=False):
            known = steps["time"].to_numpy()
            passed = np.searchsorted(known, snap(times, known), side="right")
            at = [labels.index(own) for labels, own in zip(last.values(), kind, strict=True)]
            values[place[curve]].T[tuple(at)] = np.append(first, steps[column])[passed]
        return xr.DataArray(values, coords, name=column)


def life_table(sets: RiskSets, curves: Sequence[str]) -> pd.DataFrame:
    """Those at risk and the events, at each event time of each stratum."""
    curve = np.repeat(np.array(curves, object), np.diff(sets.layout.stratum_deaths))
    table = pd.DataFrame({"curve": curve, "time": sets.death_time})
    return table.assign(at_risk=sets.deaths + sets.survivors, events=sets.deaths)


def _running(table: pd.DataFrame, steps: Any) -> Array:
    return running_totals(steps, table["curve"])


def _robust_se(sets: RiskSets, units: Units, per_death: Any, per_survivor: Any) -> Array:
    """Of a running sum whose steps rise with each death and fall with each survivor so much."""
    own_step = np.asarray(per_death)[sets.death_of] * sets.layout.copies[sets.dead]
    influence = Influence(sets, units, own_step, np.ones(len(sets.order)), np.asarray(per_survivor))
    return np.sqrt(influence.running_variance())


def _survival(table: pd.DataFrame) -> Array:
    steps = 1 - table["events"] / table["at_risk"]
    return steps.groupby(table["curve"], sort=False).cumprod().to_numpy()


def kaplan_meier_of(
    outcome: Outcome,
    stratum: Array | int = 0,
    curves: Sequence[str] = ("all",),
    units: Units | None = None,
) -> StepEstimate:
    sets = RiskSets(outcome, stratum, len(curves))
    table = life_table(sets, curves)
    events, at_risk, survival = table["events"], table["at_risk"], _survival(table)
    steps = events / at_risk / np.where(sets.survivors > 0, sets.survivors, np.inf)
    spread = (
        _robust_se(sets, units, 1 / at_risk, steps) if units else np.sqrt(_running(table, steps))
    )
    with np.errstate(all="ignore"):
        stretch = np.exp(Z95 * spread / np.log(survival))
        limits = {"lower": survival ** (1 / stretch), "upper": survival**stretch}
    table = table.assign(survival=survival, se=survival * spread, **limits)
    table.loc[survival == 0, ["se", "lower", "upper"]] = np.nan
    return StepEstimate("survival", table, curves, 1.0)


def nelson_aalen_of(
    outcome: Outcome,
    stratum: Array | int = 0,
    curves: Sequence[str] = ("all",),
    units: Units | None = None,
) -> StepEstimate:
    sets = RiskSets(outcome, stratum, len(curves))
    table = life_table(sets, curves)
    steps, at_risk = table["events"] / table["at_risk"], table["at_risk"]
    hazard = _running(table, steps)
    if units:
        se = _robust_se(sets, units, (1 - steps) / at_risk, steps / at_risk)
    else:
        se = np.sqrt(_running(table, steps / at_risk))
    stretch = np.exp((Z95 * se / hazard).clip(max=700))
    table = table.assign(cumulative_hazard=hazard, se=se)
    table = table.assign(lower=hazard / stretch, upper=hazard * stretch)
    return StepEstimate("cumulative_hazard", table, curves, 0.0)


def product_integral(
    outcome: Outcome, states: States, want: Tally, initial: Array | None, start: float, times: Array
) -> Array:
    """The Aalen–Johansen estimate of `Curves.tally`, as (time, state or cause).

    Without `initial` shares, subjects start in the states in which the rows do.
    """
    parts = []
    for cause in range(outcome.cause_count):
        sets = RiskSets(outcome.only_where(outcome.exposed_to(cause + 1)), 0, 1, cause + 1)
        with np.errstate(divide="ignore"):
            sizes = np.log1p(sets.deaths / sets.survivors).clip(max=LARGEST_JUMP)
        parts.append(Jumps.from_matrix(sets.death_time, sizes[None], cause))
    curves = StepCurves(reduce(merge, parts), np.ones((1, 1, len(parts))), len(parts))
    initial = starting_shares(outcome, len(states)) if initial is None else initial
    return curves.tally(want, states, initial.reshape(1, 1, -1), start, times)[0, 0]


def aalen_johansen_of(outcome: Outcome, curve: str, initial: Array | None) -> pd.DataFrame:
    """One curve's steps: by state for a Transition, and otherwise by cause."""
    states = outcome.states or States.of_causes(outcome.causes)
    times = np.union1d(outcome.time[outcome.status > 0], [0.0] if outcome.states else [])
    ends = np.append(times, outcome.time.max())  # there may be no event
    found = product_integral(outcome, states, Tally.OCCUPANCY, initial, NO_ENTRY, ends)[:-1]
    steps, parts = pd.DataFrame({"curve": curve, "time": times}), []
    for code, name in enumerate(states.names):
        entering = np.append(-1, states.target)[outcome.status] == code
        events = np.bincount(
            np.searchsorted(times, outcome.time[entering]), outcome.counts[entering], len(times)
        )
        present = outcome[outcome.state == code] if outcome.states else outcome
        own = steps.assign(
            at_risk=present.at_risk(times), events=events.astype(outcome.counts.dtype)
        )
        if outcome.states:
            parts.append(own.assign(state=name, state_occupancy=found[:, code]))
        elif code:
            parts.append(own.assign(cause=name, cumulative_incidence=found[:, code]))
    return pd.concat(parts)


def _arguments(
    data: SurvivalData, given: float | None
) -> tuple[Outcome, Array, list[str], Units | None]:
    """The table's numbers at risk are sums of the weights as they were given."""
    outcome, weights = data.outcome.given(given), data.weighting.weights
    outcome = outcome if weights is None else replace(outcome, counts=outcome.counts * weights)
    return outcome, data.rows.stratum, data.strata, data.units if data.needs_robust_errors else None


def kaplan_meier(
    formula: str,
    data: FrameLike,
    *,
    given: float | None = None,
    counts: str | None = None,
    weights: str | None = None,
    missing: Missing = "raise",
) -> StepEstimate:
    """The Kaplan–Meier estimate for each group, with Greenwood's error and 95% log-log limits.

    `counts` names a column of the subjects that each row stands for. With a column of sampling
    `weights`, or a term `cluster(id)`, the error is the robust one of the infinitesimal jackknife.
    """
    found = read(formula, data, _KAPLAN_MEIER, missing, counts=counts, weights=weights)
    return kaplan_meier_of(*_arguments(found, given))


def nelson_aalen(
    formula: str,
    data: FrameLike,
    *,
    given: float | None = None,
    counts: str | None = None,
    weights: str | None = None,
    missing: Missing = "raise",
) -> StepEstimate:
    """The Nelson–Aalen estimate Σ d/Y for each group, with variance Σ d/Y² and 95% log limits."""
    found = read(formula, data, _NELSON_AALEN, missing, counts=counts, weights=weights)
    return nelson_aalen_of(*_arguments(found, given))


def aalen_johansen(
    formula: str,
    data: FrameLike,
    *,
    given: float | None = None,
    state: str | int | None = None,
    counts: str | None = None,
    weights: str | None = None,
    subject: str | None = None,
    missing: Missing = "raise",
) -> StepEstimate:
    """The Aalen–Johansen estimate for each group.

    For `CompetingRisks` it is each cause's `cumulative_incidence`. For `Transition` it is the
    `state_occupancy`, from the start or from a `state` at the time `given`. With `subject`, the
    rows' histories are checked.
    """
    found = read(formula, data, _AALEN_JOHANSEN, missing, subject, counts=counts, weights=weights)
    if not found.outcome.causes or found.repeated:
        raise ValueError(
            "aalen_johansen needs the outcome CompetingRisks(time, cause), with one event for each "
            "subject, or Transition(entry, exit, state, next_state)."
        )
    outcome, first = _arguments(found, given)[0], found.states.start_in(state, given)
    groups = zip(found.members, found.strata, strict=True)
    table = pd.concat([aalen_johansen_of(outcome[rows], name, first) for rows, name in groups])
    return StepEstimate(table.columns[-1], table.reset_index(drop=True), found.strata, 0.0)
