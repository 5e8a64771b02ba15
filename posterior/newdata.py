"""Which curves a query is about: the forms that `newdata` takes."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import xarray as xr

from ..core.data.columns import as_numbers, label
from ..core.data.frames import FrameLike
from ..core.data.rounding import snap
from ..core.data.support import supporting
from .fit import Fit, flat
from .population import Population, select_population
from .selection import Selection, code_rows, labels_of, read_new, start_columns, states_in


@dataclass(frozen=True)
class CovariatePath:
    """Covariates that change with time: each row holds from just after its `start` on.

    The first row starts at 0. `by` names a column that tells several paths apart.
    """

    data: FrameLike
    start: str = "start"
    by: str | None = None


@dataclass(frozen=True)
class Predictor:
    """Draws of η for new rows, as (chain, draw, row), for a fit of `proportional_hazards`.

    `data` gives the rows' strata, if the model has any.
    """

    draws: xr.DataArray
    data: FrameLike | None = None


@dataclass(frozen=True)
class AverageCluster:
    """The curves of `data`, averaged over the law of the frailty wherever no cluster is named.

    That is the curve of such subjects from all clusters together. Its cumulative hazard is −log S,
    and it has no quantiles.
    """

    data: FrameLike | Population | CovariatePath | None = None


type NewData = (
    FrameLike | Population | CovariatePath | Predictor | AverageCluster | Selection | None
)


def select(fit: Fit, newdata: NewData) -> Selection:
    if isinstance(newdata, Selection):
        return newdata
    design, is_average = fit.law.data.design, isinstance(newdata, AverageCluster)
    if is_average and not design.clusters:
        raise ValueError("AverageCluster needs a fit with a frailty() term.")
    found = _select(fit, newdata.data if isinstance(newdata, AverageCluster) else newdata)
    notes, is_new = [found.note], found.rows.cluster < 0
    if np.isnan(found.rows.matched).any() and design.has_covariates:
        notes.append(f"for the pooled mix of {' and '.join(design.terms.columns('matched'))}")
    data = fit.law.data
    is_pooled = (
        found.states is None and design.has_covariates and np.count_nonzero(data.states.first) > 1
    )
    if is_pooled and not data.grouped(over_clusters=True):
        notes.append("from the pooled mix of first states unless one is named")
    if design.clusters and is_new.any():
        which = "averaged over clusters" if is_average else "in a new cluster"
        notes.append(which if is_new.all() else f"{which} where none is named")
        found = replace(found, over_clusters=is_average)
    for name in design.terms.columns("frailty") if is_average else ():
        labels = [text.replace(f"{name}=new", f"{name}=average") for text in found.labels]
        found = replace(found, labels=labels)
    return replace(found, note=", ".join(filter(None, notes)))


def as_plotted(fit: Fit, newdata: NewData, new_cluster: bool) -> NewData:
    """A reader takes a band for that of the average, so that is a plot's default."""
    is_settled = isinstance(newdata, Predictor | AverageCluster | Selection)
    if new_cluster or is_settled or not fit.law.data.design.clusters:
        return newdata
    return AverageCluster(newdata)


def _select(fit: Fit, newdata: NewData) -> Selection:
    if newdata is None:
        return _default(fit)
    if isinstance(newdata, Predictor):
        return _predictor(fit, newdata)
    if isinstance(newdata, Population):
        return select_population(fit, newdata)
    if isinstance(newdata, CovariatePath):
        return _path(fit, newdata)
    entry, state = start_columns(fit, newdata)
    columns, count = read_new(fit, newdata, [*entry * bool(state), *state])
    states = states_in(fit, columns, entry, state)
    named = state if states is not None and states.min() >= 0 else ()
    shown = {k: v for k, v in columns.items() if k in (*fit.law.data.columns, *named)}
    return Selection(code_rows(fit, columns, count), labels_of(shown, count), states=states)


def _default(fit: Fit) -> Selection:
    data, (rows, labels) = fit.law.data, fit.law.default_rows()
    adjusted = data.design.terms.columns("covariates", "offset", "input")
    if not (adjusted or fit.law.predictor.is_supplied) or labels != data.strata:
        return Selection(rows, labels)
    # Under the name of a group alone, this curve would pass for the group's average.
    labels = ["reference"] if labels == ["all"] else labels
    place = "its stratum's mean" if data.design.by_stratum else "the reference"
    return Selection(rows, labels, note=f"at {place} covariates")


def own_rows(fit: Fit) -> Selection:
    """One curve for each row of the fitted data."""
    return Selection(fit.law.data.rows, list(map(str, fit.law.data.positions)))


def _path(fit: Fit, path: CovariatePath) -> Selection:
    fit.law.require("covariate paths", "Covariate paths need a model of the hazard")
    columns, count = read_new(fit, path.data, [path.start, *([path.by] if path.by else [])])
    start = snap(as_numbers(path.start, columns[path.start]), fit.law.data.observed_times)
    curve, names = pd.factorize(columns[path.by] if path.by else np.zeros(count))
    rows = code_rows(fit, columns, count)
    for index in np.unique(curve):
        own = start[curve == index]
        if index < 0 or own[0] != 0 or not (np.diff(own) > 0).all() or len(own) > 1000:
            raise ValueError(
                f"Each path needs a name, at most 1,000 rows, and values of {path.start!r} that "
                f"begin at 0 and increase; got {own[:8].tolist()}."
            )
        if np.ptp(rows.stratum[curve == index]):
            raise ValueError("A covariate path cannot move between strata.")
    labels = [f"{path.by}={label(name)}" for name in names] if path.by else ["path"]
    return Selection(rows, labels, curve, start)


def _predictor(fit: Fit, predictor: Predictor) -> Selection:
    if not fit.law.predictor.is_supplied:
        raise ValueError(f"Predictor is for models built with {supporting('own predictor')}.")
    draws = predictor.draws
    dims = set(draws.dims) if isinstance(draws, xr.DataArray) else set()
    if not {"chain", "draw"} <= dims or len(dims) > 3:
        raise ValueError("The predictor's draws must be a DataArray of (chain, draw, row).")
    draws = xr.align(draws, fit.group[["chain", "draw"]], join="right")[0]
    values = flat(draws).reshape(fit.count, -1)
    if not np.isfinite(values).all():
        raise ValueError("The predictor needs a finite value for every chain and draw of the fit.")
    columns, count = (
        ({}, values.shape[1]) if predictor.data is None else read_new(fit, predictor.data)
    )
    if count != values.shape[1]:
        raise ValueError(f"The predictor has {values.shape[1]} rows, but its data has {count}.")
    rows = next((draws[dim].values for dim in draws.dims if dim not in ("chain", "draw")), ["new"])
    coded = fit.law.data.design.code(columns, count)
    return Selection(coded, [label(row) for row in rows], predictor=values)
