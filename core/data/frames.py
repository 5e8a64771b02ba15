"""Any frame, read column by column into the few kinds of `Column`."""

import datetime
import numbers
from collections.abc import Iterable, Mapping
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from narwhals.typing import IntoDataFrame
from pandas.io.stata import StataMissingValue

from ..numerics.arrays import Array
from ..numerics.messages import listing
from .columns import LARGEST_EXACT, Column, as_numbers
from .spelling import not_a_column, refuse_near_twins

type FrameLike = pd.DataFrame | Mapping[str, Any] | IntoDataFrame
"""A pandas, polars or Arrow frame, or a dict of arrays."""

_TEMPORAL = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)
_TRANSPORT_ZERO = 16.0**-65  # what pd.read_sas makes of the 0 in a transport (.xpt) file


class Frame:
    """Any `FrameLike`. Rows are matched by position.

    `single` collects the columns read so far that were held in single precision.
    """

    def __init__(self, data: Any) -> None:
        self._source: Any = data
        self.single: set[str] = set()
        if not isinstance(data, Mapping | pd.DataFrame):
            self._source = nw.from_native(data, eager_only=True, pass_through=True)
            if not isinstance(self._source, nw.DataFrame):
                raise TypeError(
                    "The data must be a pandas or polars frame or a dict of arrays, "
                    f"not a {type(data).__name__}."
                )
        self._keys = list(self._source if isinstance(data, Mapping) else self._source.columns)
        self._labelled = getattr(data, "attrs", {}).get("variable_value_labels", ())
        self.names = [name for name in self._keys if isinstance(name, str)]

    def read(self, names: Iterable[str]) -> dict[str, Column]:
        columns = {}
        for name in names:
            if name not in self.names:
                raise ValueError(f"The data must have {not_a_column(name, self.names)}")
            values = self._source[name]
            if len(getattr(values, "shape", ())) > 1:
                raise ValueError(f"Column {name!r} is not one column. Is its name used twice?")
            series = _without_stata_codes(_as_series(values))
            if name in self._labelled and _is_unlabelled(series):
                series = series.astype(float)
            if series.dtype.kind == "f" and series.dtype.itemsize == 4:
                self.single.add(name)
            columns[name] = _numbers(series) if _is_numeric(series) else _levels(name, series)
        lengths = {name: len(column) for name, column in columns.items()}
        if len(set(lengths.values())) > 1:
            raise ValueError(f"The columns differ in length: {lengths}.")
        return columns

    def empty_rows(self, read: Mapping[str, Column]) -> Array:
        """A mask of the rows with nothing in any column, given some columns that were read."""
        empty = np.all([pd.isna(column) for column in read.values()], axis=0)
        for key in self._keys:
            if not empty.any():
                break
            values = self._source[key]
            if key not in read and np.shape(values) == empty.shape:
                empty[empty] = [_is_blank(value) for value in _as_series(values)[empty].tolist()]
        return empty


def _as_series(values: Any) -> pd.Series:
    if isinstance(values, nw.Series):
        if values.implementation.is_pyarrow():
            values = pd.arrays.ArrowExtensionArray(values.to_native())
        elif isinstance(values.dtype, nw.Enum):
            values = pd.Categorical(values.to_list(), values.dtype.categories)
        else:
            has_gaps = values.dtype.is_integer() and values.null_count()
            is_array = values.dtype.is_numeric() and not has_gaps
            values = values.to_numpy() if is_array else values.to_list()
    series = pd.Series(values)
    if isinstance(values, list | tuple) and series.dtype.kind == "f":
        # A missing value among long integers would round them all.
        return pd.Series(values, dtype=object) if series.abs().max() >= LARGEST_EXACT else series
    if hasattr(getattr(series.dtype, "pyarrow_dtype", None), "index_type"):  # an Arrow dictionary
        return series.array.__arrow_array__().to_pandas()
    return series


def _without_stata_codes(series: pd.Series) -> pd.Series:
    """Stata's missing values make a column of objects, in which single precision is lost."""
    if series.dtype != object or not pd.api.types.infer_dtype(series).startswith(("mix", "unk")):
        return series
    coded = np.array([isinstance(value, StataMissingValue) for value in series])
    if not coded.any():
        return series
    rest = series.mask(coded).infer_objects()
    is_single = rest.dtype == float and rest.equals(rest.astype(np.float32).astype(float))
    return rest.astype(np.float32) if is_single else rest


def _is_numeric(series: pd.Series) -> bool:
    return series.dtype.kind in "iuf" and not isinstance(series.dtype, pd.CategoricalDtype)


def _is_unlabelled(series: pd.Series) -> bool:
    """pd.read_spss makes a factor of a number whose only labels are for its missing values."""
    is_factor = isinstance(series.dtype, pd.CategoricalDtype)
    return is_factor and series.cat.categories.dtype == float


def _is_blank(value: Any) -> bool:
    if isinstance(value, str | bytes):
        return not value.strip()
    return isinstance(value, StataMissingValue) or pd.isna(value) is True


def _numbers(series: pd.Series) -> Column:
    values = series.to_numpy(dtype=float, na_value=np.nan, copy=True)
    if series.dtype.kind != "f":
        is_long = (np.abs(values) >= LARGEST_EXACT).any()
        return np.array(series.astype(object).where(series.notna(), np.nan)) if is_long else values
    if series.dtype.itemsize == 4:
        # Single precision 0.1 is 0.10000000149, which would lie after a query at 0.1.
        distinct, inverse = np.unique(values.astype(np.float32), return_inverse=True)
        shortest = distinct.astype(str).astype(float)
        return np.where(distinct == np.floor(distinct), distinct, shortest)[inverse]
    values[values == _TRANSPORT_ZERO] = 0.0
    return values


def _levels(name: str, series: pd.Series) -> Column:
    declared = isinstance(series.dtype, pd.CategoricalDtype)
    if declared:
        series = series.cat.remove_unused_categories()
        codes, found = series.cat.codes.to_numpy(), series.cat.categories.tolist()
    else:
        codes, found = _factorize(name, series)
    if any(isinstance(level, _TEMPORAL) for level in found[:100]):
        raise ValueError(
            f"Column {name!r} holds dates or durations, which have no unit of their own. "
            'Convert it to a number, such as (end - start) / pd.Timedelta("1D") for days.'
        )
    filled = np.array([not _is_blank(level) for level in found], dtype=bool)
    levels = [level for level, kept in zip(found, filled, strict=True) if kept]
    codes = np.append(np.where(filled, filled.cumsum() - 1, -1), -1)[codes]
    if levels and all(isinstance(level, bool | np.bool_) for level in levels):
        levels = [bool(level) for level in levels]
    elif all(isinstance(level, numbers.Number) for level in levels):
        is_long = any(abs(level) >= LARGEST_EXACT for level in levels) and all(
            not isinstance(level, float) and level == int(level) for level in levels
        )
        levels = [int(level) if is_long else float(level) for level in levels]
        if not declared or not levels:
            return np.array([*levels, np.nan], dtype=object if is_long else float)[codes]
    else:
        levels = [_as_text(name, level) for level in levels]
        refuse_near_twins(name, dict.fromkeys(levels))
        if unsaveable := [level for level in levels if "\0" in level]:
            raise ValueError(
                f"Column {name!r} has NUL characters, as in {unsaveable[0]!r}, which a saved fit "
                'cannot hold. Remove them with .str.replace("\\0", "").'
            )
    kept = list(dict.fromkeys(levels)) if declared else sorted(set(levels))
    recode = np.append(pd.Index(kept, dtype=object).get_indexer(pd.Index(levels, dtype=object)), -1)
    return pd.Categorical.from_codes(recode[codes], kept)


def _factorize(name: str, series: pd.Series) -> tuple[Array, list[Any]]:
    # pandas hashes Python's text as C does, up to the first NUL, unless something else is there.
    as_objects = series.dtype == object or getattr(series.dtype, "storage", "") == "python"
    try:
        values = np.append(series.to_numpy(object), np.array(None)) if as_objects else series
        codes, found = pd.factorize(values)
    except (TypeError, NotImplementedError):
        raise ValueError(f"Column {name!r} must hold one number or text in each row.") from None
    return codes[: len(series)], found.tolist()


def _as_text(name: str, level: Any) -> str:
    try:
        return level.decode() if isinstance(level, bytes) else str(level)
    except UnicodeDecodeError:
        raise ValueError(
            f"Column {name!r} holds bytes that are not UTF-8, such as {level!r}. Name their "
            'encoding, as in pd.read_sas(path, encoding="latin-1").'
        ) from None


def read_numbers(name: str, values: Any, endless: bool = False) -> Array:
    if np.ndim(values) > 1 or not np.size(values):
        raise ValueError(f"{name} must be a number or a flat, non-empty list of numbers.")
    found = as_numbers(name, Frame({name: np.atleast_1d(values)}).read([name])[name])
    if (wrong := ~((np.isfinite(found) | endless) & (found >= 0))).any():
        raise ValueError(
            f"{name} must be finite and not negative, but has {listing(found[wrong])}."
        )
    return found


def read_number(name: str, value: Any) -> float:
    if np.ndim(value):
        raise ValueError(f"{name} must be one number.")
    return float(read_numbers(name, value)[0])


def size_of(data: FrameLike) -> int:
    return max(map(len, data.values()), default=1) if isinstance(data, Mapping) else len(data)


def as_pandas(data: FrameLike) -> pd.DataFrame:
    """With its rows numbered by position."""
    frame = Frame(data)._source
    if isinstance(frame, nw.DataFrame):
        frame = {name: _as_series(frame[name]) for name in frame.columns}
    elif isinstance(frame, Mapping):
        frame = {name: pd.Series(values).array for name, values in frame.items()}
    return pd.DataFrame(frame).reset_index(drop=True)
