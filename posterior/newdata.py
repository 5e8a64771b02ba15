"""Which curves a query is about: the forms that `newdata` takes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import xarray as xr

from ..core.data.columns import Column, as_numbers, label, take
from ..core.data.design import Rows
from ..core.data.frames import Frame, FrameLike
from ..core.data.rounding import snap
from ..core.data.spelling import twins_of
from ..core.data.support import supporting
from ..core.numerics.arrays import Array
from .fit import Fit, flat


@dataclass(frozen=True)
class Population:
    """The average curve over the rows of `data`, once for each row of `vary`.

    `Population(trial, vary={"arm": ["A", "B"]})` gives the curves that the trial's patients would
    have if all were in arm A, and if all were in arm B. `data` defaults to the fitted rows.
    """

    data: FrameLike | None = None
    vary: FrameLike | None = None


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
class Selection:
    """Coded rows, and how they make up the labelled curves.

    `curve` gives each row's curve, where rows are averaged or form a path. `start` is set for a
    path, and `predictor` is (draw, row). `note` follows the curves' figures in tables and plots.
    """

    rows: Rows
    labels: list[str]
    curve: Array | None = None
    start: Array | None = None
    predictor: Array | None = None
    checked: bool = True
    note: str = ""

    @property
    def averages(self) -> bool:
        return self.curve is not None and self.start is None

    def unchecked(self) -> "Selection":
        """The same curves, for a caller that deals with the end of follow-up itself."""
        return replace(self, checked=False)

    def part(self, chosen: slice) -> "Selection":
        """Some of the curves, where each is one row."""
        predictor = None if self.predictor is None else self.predictor[:, chosen]
        rows, labels = self.rows[chosen], self.labels[chosen]
        return replace(self, rows=rows, labels=labels, predictor=predictor)

    def same_covariates(self, rows: Rows, curve: int) -> Array:
        """Which of the given rows have exactly this curve."""
        own = self.rows[[curve]]
        same = (rows.stratum == own.stratum) & (rows.offset == own.offset)
        same &= (rows.inputs == own.inputs).all(axis=0)
        return same & (rows.cluster == own.cluster) & (rows.design == own.design).all(axis=0)

    def follow_up(self, fit: Fit) -> Array:
        """The time up to which the data speak of each curve."""
        by_row = fit.law.follow_up(self.rows)
        return by_row if self.curve is None else pd.Series(by_row).groupby(self.curve).min().values


type NewData = FrameLike | Population | CovariatePath | Predictor | Selection | None


def select(fit: Fit, newdata: NewData) -> Selection:
    if isinstance(newdata, Selection):
        return newdata
    if newdata is None:
        return _default(fit)
    if isinstance(newdata, Predictor):
        return _predictor(fit, newdata)
    if isinstance(newdata, Population):
        return _population(fit, newdata)
    if isinstance(newdata, CovariatePath):
        return _path(fit, newdata)
    columns, count = _read(fit, newdata)
    return Selection(_code(fit, columns, count), _labels(columns, count))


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


def _code(fit: Fit, columns: Mapping[str, Column], count: int) -> Rows:
    if fit.law.predictor.is_supplied:
        raise ValueError("This model has a predictor of its own. Pass newdata=bs.Predictor(draws).")
    return fit.law.data.design.code(columns, count)


def _read(fit: Fit, data: FrameLike, extra: Sequence[str] = ()) -> tuple[dict[str, Column], int]:
    """The formula's columns and any `extra`, and the number of rows. Lone values are repeated."""
    if isinstance(data, Mapping):
        lone = {k for k, v in data.items() if np.ndim(v) == 0}
        count = max((len(v) for k, v in data.items() if k not in lone), default=1)
        data = {k: [np.asarray(v).item()] * count if k in lone else v for k, v in data.items()}
    frame = Frame(data)
    if not isinstance(data, Mapping):
        count = len(data)
    if not count:
        raise ValueError("The new data has no rows.")
    used = [name for name in fit.law.data.columns if name in frame.names]
    for name in fit.law.data.columns.keys() - set(used):
        if twins := twins_of(name, set(frame.names) - set(fit.law.data.syntax.columns)):
            raise ValueError(f"The new data has {twins[0]!r}, but the model's column is {name!r}.")
    if not fit.law.data.columns and frame.names:
        raise ValueError(
            f"The model {fit.law.data.formula!r} has no covariates or strata, so it cannot give "
            "curves for new data."
        )
    columns = frame.read([*used, *extra])
    # A row with nothing but a missing cluster is a question, where nothing else is needed.
    needs_values = fit.law.data.design.terms.columns("covariates", "offset", "input", "strata")
    if columns and needs_values and not isinstance(data, Mapping):
        kept = np.flatnonzero(~frame.empty_rows(columns))
        if 0 < len(kept) < count:
            return {name: take(column, kept) for name, column in columns.items()}, len(kept)
    return columns, count


def _labels(columns: Mapping[str, Column], count: int) -> list[str]:
    # A missing value gets this far only as a frailty's cluster.
    texts = {
        name: ["new" if pd.isna(value) else label(value) for value in np.asarray(v)]
        for name, v in columns.items()
    }
    # Name only what tells the rows apart, and number the rows that nothing does.
    varying = {name: values for name, values in texts.items() if len(set(values)) > 1} or texts
    labels = [", ".join(f"{k}={v[row]}" for k, v in varying.items()) for row in range(count)]
    if len(set(labels)) < count:
        return [f"{row}: {text}" for row, text in enumerate(labels)]
    return [text or "all" for text in labels]


def _population(fit: Fit, population: Population) -> Selection:
    data = fit.law.data
    if population.data is None:
        if data.subject.max() + 1 < len(data):
            raise ValueError("With start-stop rows, pass the population with one row a subject.")
        if population.vary is None:
            return Selection(data.rows, ["population"], np.zeros(len(data), int))
        columns, count = data.columns, len(data)
    else:
        columns, count = _read(fit, population.data)
    varied, curves = _read(fit, {} if population.vary is None else population.vary)
    if population.vary is not None and (unused := set(Frame(population.vary).names) - set(varied)):
        raise ValueError(f"vary names {sorted(unused)}, which the formula does not use.")
    # Coding the first curve's rows alone lets an error name their true positions.
    _code(fit, columns | {k: v[np.zeros(count, int)] for k, v in varied.items()}, count)
    row, curve = np.tile(np.arange(count), curves), np.repeat(np.arange(curves), count)
    columns = {k: v[row] for k, v in columns.items()} | {k: v[curve] for k, v in varied.items()}
    labels = _labels(varied, curves) if varied else ["population"]
    return Selection(_code(fit, columns, len(row)), labels, curve)


def _path(fit: Fit, path: CovariatePath) -> Selection:
    fit.law.require("covariate paths", "Covariate paths need a model of the hazard")
    columns, count = _read(fit, path.data, [path.start, *([path.by] if path.by else [])])
    start = snap(as_numbers(path.start, columns[path.start]), fit.law.data.observed_times)
    curve, names = pd.factorize(columns[path.by] if path.by else np.zeros(count))
    rows = _code(fit, columns, count)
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
    columns, count = ({}, values.shape[1]) if predictor.data is None else _read(fit, predictor.data)
    if count != values.shape[1]:
        raise ValueError(f"The predictor has {values.shape[1]} rows, but its data has {count}.")
    rows = next((draws[dim].values for dim in draws.dims if dim not in ("chain", "draw")), ["new"])
    coded = fit.law.data.design.code(columns, count)
    return Selection(coded, [label(row) for row in rows], predictor=values)
