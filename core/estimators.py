"""Kaplan–Meier, Nelson–Aalen and Aalen–Johansen estimates, on the library's own risk sets.

`given` conditions an estimate on survival past that time. `counts` names a column of the subjects
that each row stands for. A column of sampling `weights`, or `cluster(id)`, makes errors robust.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from scipy import special

from .data.frames import FrameLike
from .data.intake import Missing, read
from .data.outcomes import Outcome
from .data.risk_sets import RiskSets
from .data.rounding import snap
from .data.support import declare
from .data.survival_data import SurvivalData
from .data.weighting import Units
from .likelihoods.influence import Influence, running_totals
from .numerics.arrays import Array
from .numerics.messages import ShownAsTable

Z95 = float(special.ndtri(0.975))
_KAPLAN_MEIER, _NELSON_AALEN, _AALEN_JOHANSEN = (
    declare(f"diagnostics.{name}", {"entry", "causes", "fractions", "weights", "cluster"})
    for name in ("kaplan_meier", "nelson_aalen", "aalen_johansen")
)


@dataclass(frozen=True, repr=False)
class StepEstimate(ShownAsTable):
    """A step function for each curve. `table` has a row for each step; call it for any time."""

    name: str
    table: pd.DataFrame
    curves: Sequence[str]
    start: float

    def __call__(self, times: ArrayLike, column: str | None = None) -> xr.DataArray:
        """The estimate, or another column of the table, as (curve, time[, cause]).

        It keeps its last value past the end of follow-up.
        """
        times = np.atleast_1d(np.asarray(times, dtype=float))
        column = column or self.name
        first = self.start if column in (self.name, "lower", "upper") else 0.0
        causes = list(self.table["cause"].unique()) if "cause" in self.table else []
        values = np.full((len(self.curves), len(times), len(causes) or 1), first)
        place = {curve: index for index, curve in enumerate(self.curves)}
        for key, steps in self.table.groupby(["curve", "cause"][: 1 + bool(causes)], sort=False):
            known = steps["time"].to_numpy()
            passed = np.searchsorted(known, snap(times, known), side="right")
            cause = causes.index(key[1]) if causes else 0
            values[place[key[0]], :, cause] = np.append(first, steps[column])[passed]
        coords = {"curve": list(self.curves), "time": times} | ({"cause": causes} if causes else {})
        return xr.DataArray(values if causes else values[..., 0], coords, name=column)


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


def aalen_johansen_of(
    outcome: Outcome, stratum: Array | int = 0, curves: Sequence[str] = ("all",)
) -> StepEstimate:
    sets, parts = RiskSets(outcome, stratum, len(curves)), []
    table = life_table(sets, curves)
    before = pd.Series(_survival(table)).groupby(table["curve"], sort=False).shift(fill_value=1.0)
    for code, cause in enumerate(outcome.causes, start=1):
        events = sets.sums(outcome.status[sets.order] == code)[0].astype(sets.deaths.dtype)
        incidence = _running(table, before * events / table["at_risk"])
        parts.append(table.assign(events=events, cause=cause, cumulative_incidence=incidence))
    return StepEstimate("cumulative_incidence", pd.concat(parts, ignore_index=True), curves, 0.0)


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
    counts: str | None = None,
    weights: str | None = None,
    missing: Missing = "raise",
) -> StepEstimate:
    """The Aalen–Johansen cumulative incidence of each cause of `CompetingRisks`, for each group."""
    found = read(formula, data, _AALEN_JOHANSEN, missing, counts=counts, weights=weights)
    if not found.outcome.causes:
        raise ValueError("aalen_johansen needs the outcome CompetingRisks(time, cause).")
    return aalen_johansen_of(*_arguments(found, given)[:3])
