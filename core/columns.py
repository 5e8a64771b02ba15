"""Columns of any frame, reduced to three kinds: floats, and categories of text or of numbers."""

import datetime
import numbers
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from .arrays import Array
from .notices import some

type Column = Any
"""A float array with NaN for missing values, or a `pd.Categorical` of plain Python values."""

_TEMPORAL = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)


class Frame:
    """A pandas or polars frame, or a dict of arrays. Rows are matched by position."""

    def __init__(self, data: Any) -> None:
        self._source: Any = data
        if isinstance(data, Mapping | pd.DataFrame):
            self.names = [name for name in data if isinstance(name, str)]
            return
        self._source = nw.from_native(data, eager_only=True, pass_through=True)
        if not isinstance(self._source, nw.DataFrame):
            raise TypeError(
                "The data must be a pandas or polars frame or a dict of arrays, "
                f"not a {type(data).__name__}."
            )
        self.names = self._source.columns

    def read(self, names: Iterable[str]) -> dict[str, Column]:
        columns = {name: _reduce(name, self._series(name)) for name in names}
        lengths = {name: len(column) for name, column in columns.items()}
        if len(set(lengths.values())) > 1:
            raise ValueError(f"The columns differ in length: {lengths}.")
        return columns

    def _series(self, name: str) -> pd.Series:
        if name not in self.names:
            raise ValueError(f"Column {name!r} is needed, but the columns are {self.names[:30]}.")
        values = self._source[name]
        if len(getattr(values, "shape", ())) > 1:
            raise ValueError(f"Column {name!r} is not one column. Is its name used twice?")
        if not isinstance(values, nw.Series):
            return pd.Series(values)
        if isinstance(values.dtype, nw.Enum):
            return pd.Series(pd.Categorical(values.to_list(), values.dtype.categories))
        return pd.Series(values.to_numpy() if values.dtype.is_numeric() else values.to_list())


def _reduce(name: str, series: pd.Series) -> Column:
    if series.dtype.kind in "iuf" and not isinstance(series.dtype, pd.CategoricalDtype):
        values = series.to_numpy(dtype=float, na_value=np.nan, copy=True)
        if series.dtype.kind == "f" and series.dtype.itemsize == 4:
            # Single precision 0.1 is 0.10000000149, which would lie after a query at 0.1.
            distinct, inverse = np.unique(values.astype(np.float32), return_inverse=True)
            return distinct.astype(str).astype(float)[inverse]
        return values
    declared = isinstance(series.dtype, pd.CategoricalDtype)
    if declared:
        series = series.cat.remove_unused_categories()
        codes, levels = series.cat.codes.to_numpy(), series.cat.categories.tolist()
    else:
        codes, found = pd.factorize(series)
        levels = found.tolist()
    if any(isinstance(level, _TEMPORAL) for level in levels[:100]):
        raise ValueError(
            f"Column {name!r} holds dates or durations, which have no unit of their own. "
            'Convert it to a number, such as (end - start) / pd.Timedelta("1D") for days.'
        )
    if levels and all(isinstance(level, bool | np.bool_) for level in levels):
        levels = [bool(level) for level in levels]
    elif all(isinstance(level, numbers.Number) for level in levels):
        levels = [float(level) for level in levels]
        if not declared or not levels:
            return np.array([*levels, np.nan])[codes]
    else:
        levels = [str(level) for level in levels]
        _refuse_near_twins(name, levels)
    kept = [level for level in levels if not isinstance(level, str) or level.strip()]
    kept = kept if declared else sorted(kept)
    recode = np.append(pd.Index(kept, dtype=object).get_indexer(levels), -1)
    return pd.Categorical.from_codes(recode[codes], kept)


def _refuse_near_twins(name: str, levels: list[str]) -> None:
    seen: dict[str, str] = {}
    for level in levels:
        key = unicodedata.normalize("NFKC", level).strip().casefold()
        if key and key in seen:
            raise ValueError(
                f"Column {name!r} has the values {seen[key]!r} and {level!r}, which differ only in "
                "spaces, case or encoding. Make them equal, or name them clearly apart."
            )
        seen[key] = level


def is_text(column: Column) -> bool:
    return isinstance(column, pd.Categorical) and isinstance(column.categories[0], str)


def as_numbers(name: str, column: Column) -> Array:
    """The column as floats, or an error if it is text."""
    if is_text(column):
        raise ValueError(
            f"{name!r} must be numeric, but holds text: {some(map(repr, column.categories))}. "
            "Convert it with pd.to_numeric, after replacing any decimal commas by points."
        )
    return np.asarray(column, dtype=float)


def as_factor(values: Any) -> pd.Categorical:
    """Categories in their declared order, or else sorted."""
    return pd.Categorical(values).remove_unused_categories()


def label(level: Any) -> str:
    """A level as text, such that 1, 1.0 and "1" read the same."""
    if isinstance(level, float | np.floating):
        return str(int(level)) if float(level).is_integer() else f"{level:.12g}"
    return str(level)


def match_levels(name: str, values: Any, levels: list[Any]) -> Array:
    """The position of each value among the known levels."""
    found = as_factor(values)
    known = {label(level): index for index, level in enumerate(levels)}
    for index, level in enumerate(levels):
        if not isinstance(level, str) and level in (0, 1):
            known |= {str(bool(level)): index, str(int(level)): index}
    recode = np.array([*(known.get(label(level), -1) for level in found.categories), -1])
    codes = recode[found.codes]
    if (codes < 0).any():
        unseen = dict.fromkeys(map(label, np.asarray(found, dtype=object)[codes < 0]))
        raise ValueError(
            f"{name!r} has the value {some(unseen)}, which the fitted data does not have. "
            f"The known levels are {some(map(label, levels), 30)}."
        )
    return codes


def read_numbers(name: str, values: Any) -> Array:
    if np.ndim(values) > 1 or not np.size(values):
        raise ValueError(f"{name} must be a number or a flat, non-empty list of numbers.")
    numbers = as_numbers(name, Frame({name: np.atleast_1d(values)}).read([name])[name])
    if (wrong := ~(np.isfinite(numbers) & (numbers >= 0))).any():
        raise ValueError(f"{name} must be finite and not negative, but has {some(numbers[wrong])}.")
    return numbers
