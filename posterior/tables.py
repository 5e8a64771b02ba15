"""Tables for a report."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..core.numerics.arrays import Array, Times, batches
from ..core.numerics.messages import amount
from .bands import band, posterior_median
from .classical import group_of
from .fit import Fit, FitLike
from .functionals import quantiles_of, rmst, survival
from .newdata import NewData
from .query import Query

NOT_REACHED = "not reached"
_CHUNK_VALUES = 20_000_000


def _estimates(draws: xr.DataArray, prob: float) -> dict[str, Any]:
    bounds = band(draws, prob)
    ends = {name: bounds.sel(bound=name, drop=True) for name in ("lower", "upper")}
    return {"estimate": posterior_median(draws), **ends}


def summary(
    fit: FitLike,
    newdata: NewData = None,
    *,
    tau: float | None = None,
    prob: float = 0.95,
    given: float | None = None,
) -> pd.DataFrame:
    """One tidy table: hazard ratios, and for each curve its subjects, events, median and RMST.

    Estimates are posterior medians, with equal-tailed intervals. `tau` defaults to the shortest
    follow-up among the curves. A median or a limit beyond follow-up is NaN, and reads "not
    reached" in the `text` column. Subjects and events are counted by curve where the curves are
    those of groups in the data, and otherwise by stratum. A `Population` has no median.
    """
    query = Query(fit, newdata, given)
    fit, labels, note = query.fit, query.selection.labels, query.selection.note
    tau = float(query.follow_up.min()) if tau is None else tau
    parts = [_hazard_ratios(fit, prob)] if fit.law.predictor.names else []
    groups, data = _groups(query), fit.law.data
    outcome = data.outcome.given(given)
    present = np.full(len(outcome), True) if given is None else outcome.time > given
    counts = {
        "subjects": [
            data.subject_counts[np.unique(data.subject[rows & present])].sum()
            for rows in groups.values()
        ],
        "events": [outcome.events[rows].sum() for rows in groups.values()],
    }
    for name, values in counts.items():
        columns = {"quantity": name, "of": list(groups), "estimate": values}
        parts.append(
            pd.DataFrame(columns).assign(text=[amount(v).replace(",", "") for v in values])
        )
    if not query.selection.averages:
        medians = pd.DataFrame(_estimates(quantiles_of(query, 0.5), prob))
        reached = medians.where(medians.le(query.follow_up, axis=0))
        parts.append(_rows("median", labels, reached, note))
    since = "" if given is None else f" from {given:g}"
    areas = _estimates(rmst(fit, tau, query.selection, given=given), prob)
    parts.append(_rows(f"RMST{since} to {tau:g}", labels, pd.DataFrame(areas), note))
    table = pd.concat(parts).set_index(["quantity", "of"])
    text = f"median ({100 * prob:g}% interval)"
    table = table[[*table.columns.drop("text"), "text"]]
    table.columns.name = text
    return table


def _rows(quantity: str, labels: Any, values: pd.DataFrame, note: str = "") -> pd.DataFrame:
    words = values.map(lambda value: NOT_REACHED if np.isnan(value) else f"{value:.4g}")
    text = words["estimate"] + " (" + words["lower"] + " to " + words["upper"] + ")"
    return values.assign(quantity=quantity, of=labels, text=(text + f" {note}").str.strip())


def _hazard_ratios(fit: Fit, prob: float) -> pd.DataFrame:
    beta = fit.coefficients
    with np.errstate(over="ignore"):
        ratios = np.exp(pd.DataFrame(_estimates(beta, prob)))
        table = _rows(
            "excess " * fit.law.has_background + "hazard ratio", beta["coef"].values, ratios
        )
    is_smooth = np.resize(fit.law.data.design.is_smooth, len(table))
    table.loc[is_smooth, "text"] += " on average over the events"
    return table.assign(**{"P(HR < 1)": (beta < 0).mean(("chain", "draw")).values})


def _groups(query: Query) -> dict[str, Array]:
    """The rows behind the curves: each curve's own group if all have one, and else their strata."""
    data, selection = query.fit.law.data, query.selection
    if all(group_of(query, curve) is not None for curve in range(len(selection.labels))):
        curves = enumerate(selection.labels)
        return {name: selection.same_covariates(data.rows, k) for k, name in curves}
    return {data.strata[k]: data.rows.stratum == k for k in np.unique(selection.rows.stratum)}


def survival_table(
    fit: FitLike,
    times: Times = None,
    newdata: NewData = None,
    *,
    prob: float = 0.95,
    given: float | None = None,
) -> xr.Dataset:
    """The posterior `mean`, median (`estimate`), `lower` and `upper` of S(t), as (curve, time).

    It works through the curves in chunks, so it takes requests whose draws would not fit in memory.
    """
    query = Query(fit, newdata, given)
    times, whole = query.times("times", times), query.selection.unchecked()
    selections = [whole]
    if whole.curve is None:
        chunks = batches(len(whole.labels), _CHUNK_VALUES // (query.fit.count * len(times)))
        selections = [whole.part(chunk) for chunk in chunks]
    parts = []
    for selection in selections:
        draws = survival(query.fit, times, selection, given=given)
        parts.append(xr.Dataset({"mean": draws.mean(("chain", "draw")), **_estimates(draws, prob)}))
    return xr.concat(parts, "curve").assign_attrs(prob=prob)
