"""Hazard ratios between rows."""

import numpy as np
import xarray as xr

from ..core.curves.interface import CurveRequest, Curves
from ..core.data.frames import FrameLike
from ..core.data.support import supporting
from ..core.numerics.arrays import Array, Times
from .evaluate import evaluate, refuse_if_too_large
from .fit import Fit, FitLike, open_fit
from .pairs import Pairs
from .query import Query
from .selection import Selection


def hazard_ratio(
    fit: FitLike,
    newdata: FrameLike,
    versus: FrameLike,
    times: Times = None,
    *,
    within: FrameLike | None = None,
) -> xr.DataArray:
    """The hazard of each row of `newdata` over that of the one row `versus`.

    Columns that neither names are the same in both, and it is an error if the ratio depends on
    them. With a life table it is the ratio of the excess hazards, and with a frailty that in one
    cluster.

    Parameters
    ----------
    within
        Rows of further columns that both sides share. The ratios are given in each in turn, as in
        `hazard_ratio(fit, {"arm": "B"}, {"arm": "A"}, within={"sex": ["F", "M"]})`.

    Returns
    -------
    xarray.DataArray
        Draws as (chain, draw, curve), then `time` if `times` are given or the ratio changes with
        time, and then `cause` under competing risks.
    """
    fit = open_fit(fit)
    return ratios_of(fit, Pairs.of(fit, newdata, versus, within), times)


def ratios_of(fit: Fit, pairs: Pairs, times: Times) -> xr.DataArray:
    law, selection, design = fit.law, pairs.selection, fit.law.data.design
    rows, follow_up = selection.rows, selection.follow_up(fit)
    is_apart = (rows.stratum[pairs.above] != rows.stratum[pairs.below]).any()
    is_apart |= not law.predictor.variables
    if is_apart and not law.has_density:
        raise ValueError(
            "These rows have separate curves that fall by jumps, and so no hazard ratio. Make the "
            f"group a covariate of a Cox model, or fit one of {supporting('density')}."
        )
    varying = rows.design[design.is_stepped | design.is_smooth]
    changes = is_apart or (varying[:, pairs.above] != varying[:, pairs.below]).any()
    checked = selection if changes and times is not None else selection.unchecked()
    query = Query(fit, checked, None, histories=True)
    asked = query.times("times", times) if changes or times is not None else follow_up[:1] / 2
    refuse_if_too_large(fit, len(rows), len(asked) * law.data.outcome.cause_count)
    logs = (_of_curves if law.has_density and changes else _of_predictor)(
        fit, selection, query.snapped(asked)
    )
    with np.errstate(over="ignore", invalid="ignore"):
        ratios = np.exp(logs[:, pairs.above] - logs[:, pairs.below])
    by_cause = {"cause": list(law.data.outcome.causes)} if law.data.outcome.causes else {}
    result = fit.label(ratios, "hazard_ratio", curve=pairs.labels, time=asked, **by_cause)
    ends = np.minimum(follow_up[pairs.above], follow_up[pairs.below])
    result = result.assign_coords(follow_up=("curve", ends))
    if times is None:
        return result if changes else result.isel(time=0, drop=True)
    return result if np.ndim(times) else result.isel(time=0)


def _of_curves(fit: Fit, selection: Selection, times: Array) -> Array:
    """Log hazards as (draw, row, time, cause)."""
    width = len(times) * fit.law.data.outcome.cause_count

    def compute(curves: Curves, _: object) -> Array:
        return curves.without_background().log_hazards(times)

    logs = evaluate(fit, selection, CurveRequest(0.0, times.max()), width, compute)
    return logs.reshape(*logs.shape[:2], len(times), -1)


def _of_predictor(fit: Fit, selection: Selection, times: Array) -> Array:
    """The same but for the baseline, which the rows share."""
    data = fit.law.data
    starts, index = np.unique(
        np.append(0.0, data.design.cuts)[np.searchsorted(data.cuts, times)], return_inverse=True
    )
    each = [
        fit.law.predictor.of(fit.draws, data.design.in_period(selection.rows, start))
        for start in starts
    ]
    return np.stack(each, axis=2)[:, :, index]
