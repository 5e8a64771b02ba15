"""The operators and functions that work row by row."""

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from ...numerics.arrays import MOST_COEFFICIENTS, Array
from .factors import position
from .values import Value, examples, flag, holds_text, listed, number, numbers, plain, truth, whole

_LONGEST_LIST = 50_000


def _arithmetic(ufunc: Any, left: Value, right: Value) -> Array:
    # The product of two conditions stays a condition, so that a group keeps the label True.
    if ufunc is np.multiply and plain(left).dtype == plain(right).dtype == bool:
        return ufunc(left, right)
    result = ufunc(numbers(left), numbers(right))
    if not result.ndim and np.isinf(result) and np.isfinite([float(left), float(right)]).all():
        raise ValueError("a number as large as that is not allowed")
    return result


def _comparable(left: Value, right: Value) -> None:
    """Text never equals a number, so comparing them would pick no row."""
    if holds_text(left) != holds_text(right):
        raise TypeError(f"one side holds {examples(left)}, not {examples(right)}")


def _as_level(value: Value, other: Value) -> Value:
    """R names the levels of factor(sex) by text, as in factor(sex) == "2"."""
    if isinstance(value, str) and isinstance(other, pd.Categorical) and not holds_text(other):
        return other.categories.tolist()[position(value, other)]
    return value


def _compare(relation: Any, left: Value, right: Value) -> Array:
    left, right = _as_level(left, right), _as_level(right, left)
    _comparable(left, right)
    return np.asarray(relation(plain(left), plain(right)), dtype=bool)


def _is_in(x: Value, values: Value, invert: Value = False) -> Array:
    is_column = isinstance(values, np.ndarray | pd.Categorical)
    items: Any = plain(values) if is_column else listed("the second part", values)
    items = items if is_column else [_as_level(item, x) for item in items]
    for item in [values] if is_column else items:
        _comparable(x, item)
    found = pd.Series(np.atleast_1d(plain(x))).isin(items).to_numpy()
    return found.reshape(np.shape(x)) != flag("invert", invert)


def _range(first: Value, last: Value) -> list[int]:
    start = whole("the start of a range", first, -(2**53), 2**53)
    end = whole("the end of a range", last, start - MOST_COEFFICIENTS, start + MOST_COEFFICIENTS)
    step = 1 if end >= start else -1
    return list(range(start, end + step, step))


def _join(*items: Value) -> list[Value]:
    """R's c(), which also flattens."""
    joined: list[Value] = []
    for item in items:
        joined += listed("each item", item)
        if len(joined) > _LONGEST_LIST:
            raise ValueError(f"a list takes at most {_LONGEST_LIST:,} values")
    return joined


def _elementwise(ufunc: Any) -> Callable[[Value], Array]:
    return lambda x: ufunc(numbers(x))


def _extreme(strict: Any, lenient: Any) -> Callable[..., Array]:
    def extreme(x: Value, y: Value, *more: Value, na_rm: Value = False) -> Array:
        return reduce(lenient if flag("na.rm", na_rm) else strict, map(numbers, (x, y, *more)))

    return extreme


def _log(x: Value, base: Value = None) -> Array:
    return np.log(numbers(x)) / (1.0 if base is None else np.log(number("base", base)))


def _round(x: Value, decimals: Value = 0, *, digits: Value = None) -> Array:
    return np.round(numbers(x), whole("digits", decimals if digits is None else digits, -20, 20))


def _clip(
    x: Value, a_min: Value = None, a_max: Value = None, *, min: Value = None, max: Value = None
) -> Array:
    values = numbers(x)
    for ufunc, bounds in ((np.maximum, (a_min, min)), (np.minimum, (a_max, max))):
        values = reduce(ufunc, (numbers(bound) for bound in bounds if bound is not None), values)
    return values


def _choose(test: Value, yes: Value, no: Value) -> Value:
    _comparable(yes, no)
    chosen = np.where(truth(test), plain(yes), plain(no))
    return pd.Categorical(chosen) if holds_text(yes) and chosen.ndim else chosen


def _as_number(x: Value) -> Array:
    if isinstance(x, pd.Categorical):
        raise TypeError(
            "R would give the position of each level, not its value. "
            "Compute the numbers that you mean as a column"
        )
    return numbers(x)


BINARY: dict[str, Callable[[Value, Value], Value]] = {
    "+": partial(_arithmetic, np.add),
    "-": partial(_arithmetic, np.subtract),
    "*": partial(_arithmetic, np.multiply),
    "/": partial(_arithmetic, np.divide),
    **dict.fromkeys(("^", "**"), partial(_arithmetic, np.power)),
    **dict.fromkeys(("%", "%%"), partial(_arithmetic, np.mod)),
    **dict.fromkeys(("//", "%/%"), partial(_arithmetic, np.floor_divide)),
    "==": partial(_compare, operator.eq),
    "!=": partial(_compare, operator.ne),
    "<": partial(_compare, operator.lt),
    "<=": partial(_compare, operator.le),
    ">": partial(_compare, operator.gt),
    ">=": partial(_compare, operator.ge),
    "&": lambda left, right: truth(left) & truth(right),
    "|": lambda left, right: truth(left) | truth(right),
    "%in%": _is_in,
    ":": _range,
}
UNARY: dict[str, Callable[[Value], Value]] = {
    "+": numbers,
    "-": lambda x: -x if isinstance(x, int) else 0.0 - numbers(x),
    **dict.fromkeys(("!", "~"), lambda x: ~truth(x)),
}
ONE_INPUT = ("abs", "ceil", "cos", "exp", "floor", "log10", "log1p", "log2", "sin", "sqrt", "tanh")
NUMPY: dict[str, Callable[..., Value]] = {
    **{name: _elementwise(getattr(np, name)) for name in ONE_INPUT},
    "clip": _clip,
    "isin": _is_in,
    "log": _log,
    "maximum": _extreme(np.maximum, np.fmax),
    "minimum": _extreme(np.minimum, np.fmin),
    "round": _round,
    "where": _choose,
}
ROW_BY_ROW: dict[str, Callable[..., Value]] = {
    **NUMPY,
    **{f"np.{name}": function for name, function in NUMPY.items()},
    **dict.fromkeys(("I", "{}"), lambda x: x),
    **dict.fromkeys(("[]", "()"), lambda *items: list(items)),
    "as.integer": lambda x: np.trunc(_as_number(x)),
    "as.numeric": _as_number,
    "c": _join,
    "ceiling": NUMPY["ceil"],
    "ifelse": _choose,
    "pmax": NUMPY["maximum"],
    "pmin": NUMPY["minimum"],
}
