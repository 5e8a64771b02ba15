"""Kaplan–Meier, Nelson–Aalen and Aalen–Johansen estimates, on the library's own risk sets.

`given` conditions an estimate on survival past that time.
"""

from collections.abc import Sequence
from dataclasses import dataclass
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
from .numerics.arrays import Array
from .numerics.messages import ShownAsTable

Z95 = float(special.ndtri(0.975))
_KAPLAN_MEIER, _NELSON_AALEN, _AALEN_JOHANSEN = (
    declare(f"diagnostics.{name}", {"entry", "causes"})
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


def life_table(outcome: Outcome, stratum: Array | int, curves: Sequence[str]) -> pd.DataFrame:
    """Those at risk and the events of any cause, at each event time of each stratum."""
    sets = RiskSets(outcome, stratum, len(curves))
    curve = np.repeat(np.array(curves, object), np.diff(sets.layout.stratum_deaths))
    table = pd.DataFrame({"curve": curve, "time": sets.death_time})
    return table.assign(at_risk=sets.deaths + sets.survivors, events=sets.deaths)


def _running(table: pd.DataFrame, steps: Any) -> Array:
    return pd.Series(steps).groupby(table["curve"], sort=False).cumsum().to_numpy()


def _survival(table: pd.DataFrame) -> Array:
    steps = 1 - table["events"] / table["at_risk"]
    return steps.groupby(table["curve"], sort=False).cumprod().to_numpy()


def kaplan_meier_of(
    outcome: Outcome, stratum: Array | int = 0, curves: Sequence[str] = ("all",)
) -> StepEstimate:
    table = life_table(outcome, stratum, curves)
    events, at_risk, survival = table["events"], table["at_risk"], _survival(table)
    spread = np.sqrt(_running(table, events / at_risk / (at_risk - events).clip(lower=1)))
    with np.errstate(divide="ignore"):
        stretch = np.exp(Z95 * spread / np.log(survival))
    limits = {"lower": survival ** (1 / stretch), "upper": survival**stretch}
    table = table.assign(survival=survival, se=survival * spread, **limits)
    table.loc[survival == 0, ["se", "lower", "upper"]] = np.nan
    return StepEstimate("survival", table, curves, 1.0)


def nelson_aalen_of(
    outcome: Outcome, stratum: Array | int = 0, curves: Sequence[str] = ("all",)
) -> StepEstimate:
    table = life_table(outcome, stratum, curves)
    steps = table["events"] / table["at_risk"]
    hazard, se = _running(table, steps), np.sqrt(_running(table, steps / table["at_risk"]))
    stretch = np.exp(Z95 * se / hazard)
    table = table.assign(cumulative_hazard=hazard, se=se)
    table = table.assign(lower=hazard / stretch, upper=hazard * stretch)
    return StepEstimate("cumulative_hazard", table, curves, 0.0)


def aalen_johansen_of(
    outcome: Outcome, stratum: Array | int = 0, curves: Sequence[str] = ("all",)
) -> StepEstimate:
    table = life_table(outcome, stratum, curves)
    before = pd.Series(_survival(table)).groupby(table["curve"], sort=False).shift(fill_value=1.0)
    sets, parts = RiskSets(outcome, stratum, len(curves)), []
    for code, cause in enumerate(outcome.causes, start=1):
        events = sets.sums(outcome.status[sets.order] == code)[0].astype(int)
        incidence = _running(table, before * events / table["at_risk"])
        parts.append(table.assign(events=events, cause=cause, cumulative_incidence=incidence))
    return StepEstimate("cumulative_incidence", pd.concat(parts, ignore_index=True), curves, 0.0)


def kaplan_meier(
    formula: str, data: FrameLike, *, given: float | None = None, missing: Missing = "raise"
) -> StepEstimate:
    """The Kaplan–Meier estimate for each group, with Greenwood's error and 95% log-log limits."""
    found = read(formula, data, _KAPLAN_MEIER, missing)
    return kaplan_meier_of(found.outcome.given(given), found.rows.stratum, found.strata)


def nelson_aalen(
    formula: str, data: FrameLike, *, given: float | None = None, missing: Missing = "raise"
) -> StepEstimate:
    """The Nelson–Aalen estimate Σ d/Y for each group, with variance Σ d/Y² and 95% log limits."""
    found = read(formula, data, _NELSON_AALEN, missing)
    return nelson_aalen_of(found.outcome.given(given), found.rows.stratum, found.strata)


def aalen_johansen(
    formula: str, data: FrameLike, *, given: float | None = None, missing: Missing = "raise"
) -> StepEstimate:
    """The Aalen–Johansen cumulative incidence of each cause of `CompetingRisks`, for each group."""
    found = read(formula, data, _AALEN_JOHANSEN, missing)
    if not found.outcome.causes:
        raise ValueError("aalen_johansen needs the outcome CompetingRisks(time, cause).")
    return aalen_johansen_of(found.outcome.given(given), found.rows.stratum, found.strata)
