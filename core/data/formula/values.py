"""What an expression can stand for, and the checks that an argument is of the right kind.

A value is a Python number or text, a list of those, an array of numbers or of conditions, a
`pd.Categorical`, or one of the classes here. Wrong kinds raise `TypeError`, with a reason that
the interpreter completes.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ...numerics.arrays import Array
from ...numerics.messages import listing, shortened
from ..columns import is_text

type Value = Any


@dataclass(frozen=True)
class Basis:
    """Several columns from one variable, as (row, field)."""

    matrix: Array
    fields: list[str]
    spans_intercept: bool = False


@dataclass(frozen=True)
class Contrast:
    """`kind` is "treatment", "SAS", "sum", "helmert" or "custom"."""

    kind: str
    options: dict[str, Any]


@dataclass(frozen=True)
class Coded:
    """A factor, with the contrasts that code it."""

    factor: pd.Categorical
    contrast: Contrast
    spans_intercept: bool = True


def holds_text(value: Value) -> bool:
    return isinstance(value, str) or is_text(value)


def examples(value: Value) -> str:
    if isinstance(value, pd.Categorical):
        return "values like " + listing(map(repr, value.categories.tolist()), 30)
    if isinstance(value, np.ndarray) and value.ndim:
        return "values like " + ", ".join(map(repr, value[:3].tolist()))
    if isinstance(value, list):
        return "a list"
    if isinstance(value, Basis | Coded | Contrast):
        return "a spline, polynomial or contrast, which must be a term of its own"
    return shortened(repr(value))


def plain(value: Value) -> Array:
    """One value, or one for each row. Text is an array of objects."""
    if value is None or isinstance(value, list | Basis | Coded | Contrast):
        raise TypeError(f"a column or one value is needed, not {examples(value)}")
    return np.asarray(value, dtype=object if holds_text(value) else None)


def numbers(value: Value) -> Array:
    """Floats, so that no arithmetic can take more time or memory than the rows do."""
    if holds_text(value):
        raise TypeError(f"numbers are needed, not {examples(value)}")
    return plain(value).astype(float, copy=False)


def column(value: Value) -> Array:
    if not (values := numbers(value)).ndim:
        raise TypeError(f"a column is needed, not {examples(value)}")
    return values


def truth(value: Value) -> Array:
    return numbers(value) != 0


def number(name: str, value: Value) -> float:
    if not isinstance(value, int | float):
        raise TypeError(f"{name} must be one number, not {examples(value)}")
    return float(value)


def flag(name: str, value: Value) -> bool:
    return number(name, value) != 0


def whole(name: str, value: Value, least: int, most: int) -> int:
    if not (number(name, value).is_integer() and least <= value <= most):
        raise ValueError(f"{name} must be a whole number from {least} to {most:,}, not {value:g}")
    return int(value)


def listed(name: str, value: Value) -> list[Any]:
    """A list of numbers or of texts. One alone counts as a list."""
    items = value if isinstance(value, list) else [value]
    if not all(isinstance(item, int | float | str) for item in items):
        raise TypeError(f"{name} must be a list of values written out, such as c(1, 2)")
    return items


def finite_numbers(name: str, value: Value) -> list[float]:
    items = [number(name, item) for item in listed(name, value)]
    if not np.isfinite(items).all():
        raise ValueError(f"{name} must be finite")
    return items
