"""Hazard ratios between rows."""

from dataclasses import replace

import numpy as np
import xarray as xr

from ..core.curves.interface import CurveRequest, Curves
from ..core.data.columns import Column, label
from ..core.data.formula.tree import columns_in
from ..core.data.frames import Frame, FrameLike
from ..core.data.support import supporting
from ..core.numerics.arrays import Array, Times
from ..core.numerics.messages import listing
from .evaluate import evaluate, refuse_if_too_large
from .fit import Fit, FitLike, open_fit
from .query import Query
from .selection import Selection, code_rows, labels_of, read_new, spread_out


def hazard_ratio(
    fit: FitLike, newdata: FrameLike, versus: FrameLike, times: Times = None
) -> xr.DataArray:
    """The hazard of each row of `newdata` over that of the one row `versus`.

    Columns that neither names are the same in both, and it is an error if the ratio depends on
    them. With a life table it is the ratio of the excess hazards.

    Returns
    -------
    xarray.DataArray
        Draws as (chain, draw, curve), then `time` if `times` are given or the ratio changes with
        time, and then `cause` under competing risks.
    """
    fit = open_fit(fit)
    law, selection = fit.law, _both(fit, newdata, versus)
    rows, design = selection.rows, law.data.design
    is_apart = bool(np.ptp(rows.stratum)) or not law.predictor.variables
    if is_apart and not law.has_density:
        raise ValueError(
            "These rows have separate curves that fall by jumps, and so no hazard ratio. Make the "
            f"group a covariate of a Cox model, or fit one of {supporting('density')}."
        )
    changes = is_apart or np.ptp(rows.design[design.is_stepped | design.is_smooth], axis=1).any()
    query = Query(fit, selection.unchecked(), None)
    asked = query.times("times", times) if changes or times is not None else query.follow_up[:1] / 2
    if changes and times is not None:
        Query(fit, selection, None).checked("times", asked)
    causes = law.data.outcome.cause_count
    refuse_if_too_large(fit, len(rows), len(asked) * causes)
    logs = (_of_curves if law.has_density and changes else _of_predictor)(
        fit, selection, query.snapped(asked)
    )
    with np.errstate(over="ignore", invalid="ignore"):
        ratios = np.exp(logs[:, :-1] - logs[:, -1:])
    labels = [f"{name} / {selection.labels[-1]}" for name in selection.labels[:-1]]
    by_cause = {"cause": list(law.data.outcome.causes)} if law.data.outcome.causes else {}
    result = fit.label(ratios, "hazard_ratio", curve=labels, time=asked, **by_cause)
    result = result.assign_coords(
        follow_up=("curve", query.follow_up[:-1].clip(max=query.follow_up[-1]))
    )
    if times is None:
        return result if changes else result.isel(time=0, drop=True)
    return result if np.ndim(times) else result.isel(time=0)


def _of_curves(fit: Fit, selection: Selection, times: Array) -> Array:
    """Log hazards as (draw, row, time, cause)."""
    causes = range(fit.law.data.outcome.cause_count)

    def compute(curves: Curves, _: object) -> Array:
        return np.stack(
            [curves.without_background().of_cause(k).log_hazard(times) for k in causes], -1
        )

    logs = evaluate(
        fit, selection, CurveRequest(0.0, times.max()), len(times) * len(causes), compute
    )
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


def _both(fit: Fit, newdata: FrameLike, versus: FrameLike) -> Selection:
    """The rows of `newdata`, and then `versus`."""
    data, terms = fit.law.data, fit.law.data.design.terms
    (new, count), (base, one) = read_new(fit, newdata), read_new(fit, versus)
    for given, used in ((newdata, new), (versus, base)):
        if not used or (isinstance(given, dict) and given.keys() - used.keys()):
            unused = [name for name in Frame(spread_out(given)).names if name not in used]
            raise ValueError(
                f"The model's columns are {listing(map(repr, data.columns), 20)}, not "
                f"{listing(map(repr, unused)) or 'none'}."
            )
    if one != 1:
        raise ValueError(f"versus must be one row, but has {one:,}.")
    if lacking := [name for name in new if name not in base]:
        raise ValueError(
            f"versus needs a value for {listing(map(repr, lacking))}, as newdata has one."
        )
    named = {
        name: _joined(new.get(name, own[np.zeros(count, int)]), own) for name, own in base.items()
    }
    differ = {name for name, own in named.items() if len(set(map(label, own))) > 1}
    groups = [
        *terms.covariates,
        *((node,) for node in terms.special["offset"]),
        terms.special["input"],
    ]
    parts = [set(columns_in(*group)) for group in groups]
    parts.append(set(terms.columns("strata")))
    if fit.law.has_density and not fit.law.predictor.variables:  # a mixture has no such structure
        parts.append(set(data.columns))
    if needed := {name for part in parts if part & differ for name in part - named.keys()}:
        raise ValueError(
            f"The ratio depends on {listing(map(repr, sorted(needed)))}. Name a value in versus, "
            "which newdata then shares."
        )
    unnamed = set(terms.columns("covariates", "offset", "input", "strata")) - named.keys()
    filled = named | {name: data.columns[name][np.zeros(count + 1, int)] for name in unnamed}
    rows = code_rows(fit, filled, count + 1)
    rows = replace(rows, matched=np.full_like(rows.matched, np.nan))
    return Selection(rows, labels_of(named, count + 1))


def _joined(first: Column, second: Column) -> Column:
    values = np.concatenate([np.asarray(first, object), np.asarray(second, object)])
    return Frame({"both": values.tolist()}).read(["both"])["both"]
