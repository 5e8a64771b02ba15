"""The kinds of column that models read, and their levels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..numerics.arrays import Array
from ..numerics.messages import listing

type Column = Any
"""A `pd.Categorical` of plain Python values, or an array of numbers with NaN for missing values.

The numbers are floats, or Python's integers where floats would round some of them.
"""

LARGEST_EXACT = 2**53
"""From here on, several integers share one float."""


def is_text(column: Column) -> bool:
    is_factor = isinstance(column, pd.Categorical)
    return is_factor and any(isinstance(level, str) for level in column.categories[:1])


def is_flag(column: Column) -> bool:
    return isinstance(column, pd.Categorical) and column.categories.dtype == bool


def holds_long_integers(column: Column) -> bool:
    return isinstance(column, np.ndarray) and column.dtype == object


def as_numbers(name: str, column: Column) -> Array:
    """The column as floats, or an error if it is text."""
    if is_text(column):
        raise ValueError(
            f"{name!r} must be numeric, but holds text: {listing(map(repr, column.categories))}. "
            "Convert it with pd.to_numeric, after replacing any decimal commas by points."
        )
    return np.asarray(column, dtype=float)


def as_factor(values: Any) -> pd.Categorical:
    """Categories in their declared order, or else sorted."""
    if holds_long_integers(values):
        codes, levels = pd.factorize(values, sort=True)
        return pd.Categorical.from_codes(codes, pd.Index(levels, dtype=object))
    return pd.Categorical(values).remove_unused_categories()


def take(column: Column, rows: Array) -> Column:
    taken = column[rows]
    return taken.remove_unused_categories() if isinstance(taken, pd.Categorical) else taken


def combine(factors: Sequence[pd.Categorical]) -> tuple[Array, Array]:
    """A code for each combination of levels that occurs, and the first row that has each."""
    codes = np.zeros(len(factors[0]), np.int64)
    for factor in factors:
        codes = pd.factorize(codes * (len(factor.categories) + 1) + factor.codes, sort=True)[0]
    return codes, np.unique(codes, return_index=True)[1]


def label(level: Any) -> str:
    """A level as text, such that 1, 1.0 and "1" read the same."""
    if isinstance(level, float | np.floating):
        return str(int(level)) if float(level).is_integer() else f"{level:.12g}"
    return str(level)


def level_codes(values: Any, levels: list[Any]) -> Array:
    """The position of each value among the known levels, or −1."""
    found = as_factor(values)
    known = {label(level): index for index, level in enumerate(levels)}
    for index, level in enumerate(levels):
        if not isinstance(level, str) and level in (0, 1):
            known |= {str(bool(level)): index, str(int(level)): index}
    return np.array([*(known.get(label(level), -1) for level in found.categories), -1])[found.codes]


def match_levels(
    name: str, values: Any, levels: list[Any], lack: str = "which the fitted data does not have"
) -> Array:
    """The same, where each must be known."""
    codes = level_codes(values, levels)
    if (codes < 0).any():
        unseen = dict.fromkeys(map(label, np.asarray(values, dtype=object)[codes < 0]))
        shown = (t if t == t.strip() and t.isprintable() else repr(t) for t in unseen)
        raise ValueError(
            f"{name!r} has the value {listing(shown)}, {lack}. "
            f"The known levels are {listing(map(label, levels), 30)}."
        )
    return codes


def refuse_rounded_levels(name: str, values: Column) -> None:
    """Refuse floats as the names of groups where they cannot tell the groups apart."""
    levels = as_factor(values).categories
    if levels.dtype.kind != "f":
        return
    if (np.isfinite(levels) & (np.abs(levels) >= LARGEST_EXACT)).any():
        raise ValueError(
            f"{name!r} holds floats as large as {np.abs(levels).max():.3g}, so different "
            "identifiers may have been rounded to one. Read the column as text or as Int64."
        )
    if (close := pd.Index(list(map(label, levels))).duplicated(keep=False)).any():
        raise ValueError(
            f"{name!r} has the values {listing(levels[close].tolist())}, which differ only by "
            f"rounding error. Round them, as in round({name}, 6)."
        )
