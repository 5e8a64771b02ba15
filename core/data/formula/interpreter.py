"""The value of an expression, found by walking its tree.

Each function works row by row or remembers what it learned from the fitted data, so the value for
one new row never depends on the other rows.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from ...numerics.arrays import Array
from ...numerics.messages import rows_at, shortened
from ..columns import Column, as_factor, is_flag, match_levels
from .factors import FACTORS, State
from .functions import BINARY, ROW_BY_ROW, UNARY
from .transforms import TRANSFORMS
from .tree import Call, Chain, Literal, Name, Node, Rank, Unary, binding, walk
from .values import Basis, Coded, Value, examples

_REMEMBERING = FACTORS | TRANSFORMS
FUNCTIONS = ROW_BY_ROW | _REMEMBERING
_MOST_RANGES = 200
_EQUIVALENTS = {
    "tt": "For an effect that changes, write tv({x}, cuts=[…]), or in smooth_hazard tv({x}).",
    "ridge": "Write the covariates plainly, and pass coef_sd=1 / sqrt(theta) to shrink them.",
    "ordered": "Write factor({x}), which compares each level with the first.",
    "is.na": 'Compute it as a column of the frame, or pass missing="drop".',
    "median": "Write the number itself, or compute the condition as a column of the frame.",
    **dict.fromkeys(("pspline", "rcs", "s", "nsk"), "Write ns({x}, df=4), a natural cubic spline."),
    **dict.fromkeys(("mean", "sd", "std"), "Write center({x}) or scale({x})."),
    **dict.fromkeys(("max", "min"), "For the extreme of each row, write pmax or pmin."),
    **dict.fromkeys(("frailty.gamma", "frailty.t"), "Write frailty({x}), which is normal."),
    **dict.fromkeys(
        ("offset", "cluster", "frailty", "frailty.gaussian", "tv"), "It must be a term of its own."
    ),
}


def check_functions(*nodes: Node) -> None:
    """Refuse any function that the interpreter does not have."""
    if sum(binding(node) == Rank.COLON for node in walk(*nodes)) > _MOST_RANGES:
        raise ValueError(f"A formula takes at most {_MOST_RANGES} ranges such as 1:3.")
    for node in walk(*nodes):
        if isinstance(node, Call) and node.function not in FUNCTIONS:
            names = sorted(name for name in FUNCTIONS if name.isidentifier() and name != "strata")
            advice = _EQUIVALENTS.get(node.function.removeprefix("np.")) or (
                f"Formulas take arithmetic, comparisons, and the functions {', '.join(names)}. "
                "Compute anything else as a column of the frame."
            )
            first = shortened(node.args[0].source) if node.args else "x"
            raise ValueError(
                f"{shortened(node.text)!r} is not allowed in a formula. "
                + advice.replace("{x}", first)
            )
        if isinstance(node, Chain) and binding(node) == Rank.COMPARE and len(node.operators) > 1:
            raise ValueError(
                f"{shortened(node.text)!r} chains comparisons. Put each in parentheses, and join "
                "them with &, as in (1 < x) & (x < 2)."
            )


class Interpreter:
    """Learns from the first columns that an expression is evaluated on, and applies it to others.

    `room` is the number of columns that all splines and polynomials may have between them.
    Outside covariates they are of no use, and so get little. The first columns' rows stand for
    `counts` subjects.
    """

    def __init__(self, room: int = 10, counts: Array | None = None) -> None:
        self._room, self._counts = room, counts
        self._states: dict[str, State] = {}

    def __call__(self, node: Node, columns: Mapping[str, Column]) -> Value:
        match node:
            case Name(name):
                return np.asarray(columns[name]) if is_flag(columns[name]) else columns[name]
            case Literal(value):
                return value
            case Unary(operator, operand):
                return _attempt(node, UNARY[operator], self(operand, columns))
            case Chain(operators, [first, *rest]):
                value = self(first, columns)
                for operator, operand in zip(operators, rest, strict=True):
                    value = _attempt(node, BINARY[operator], value, self(operand, columns))
                return value
        assert isinstance(node, Call)
        return self._call(node, columns)

    def rows(self, node: Node, columns: Mapping[str, Column]) -> Column:
        """The value of an expression that must give one number or level for each row."""
        value = self(node, columns)
        value = value.factor if isinstance(value, Coded) else value
        if not isinstance(value, np.ndarray | pd.Categorical):
            raise ValueError(
                f"{shortened(node.text)!r} must give one value for each row, not {examples(value)}."
            )
        return value

    def factor(
        self, node: Node, columns: Mapping[str, Column], positions: Array, advice: str = ""
    ) -> pd.Categorical:
        """The same as levels, of which each row must have one."""
        levels = as_factor(self.rows(node, columns))
        if (levels.codes < 0).any():
            where = rows_at(levels.codes < 0, positions)
            raise ValueError(f"{node.text!r} has no value in {where}.{advice}")
        return levels

    def _call(self, node: Call, columns: Mapping[str, Column]) -> Value:
        function, is_new = FUNCTIONS[node.function], node.source not in self._states
        state = self._states.setdefault(node.source, {"room": self._room, "counts": self._counts})
        args = [self(argument, columns) for argument in node.args]
        options = {key.replace(".", "_"): self(value, columns) for key, value in node.keywords}
        if node.function in _REMEMBERING:
            args.insert(0, state)
        try:
            _signature(function).bind(*args, **options)
        except TypeError as error:
            takes = [name for name in _signature(function).parameters if name != "state"]
            raise ValueError(
                f"Cannot evaluate {shortened(node.text)!r}: {error}. "
                f"{node.function} takes {', '.join(takes) or 'no arguments'}."
            ) from None
        value = _attempt(node, function, *args, **options)
        if isinstance(value, Basis) and is_new and not any(isinstance(a, Basis) for a in args):
            self._room -= len(value.fields) - value.spans_intercept
        if isinstance(value, Coded):
            return replace(value, factor=_with_fitted_levels(node, value.factor, state))
        is_factor = isinstance(value, pd.Categorical)
        return _with_fitted_levels(node, value, state) if is_factor else value


_signature = cache(inspect.signature)


def _attempt(node: Node, function: Callable[..., Value], /, *args: Any, **options: Any) -> Value:
    try:
        with np.errstate(all="ignore"):
            value = function(*args, **options)
    except (TypeError, ValueError, LookupError, ArithmeticError) as error:
        reason = str(error).rstrip(".")
        raise ValueError(f"Cannot evaluate {shortened(node.text)!r}: {reason}.") from None
    is_scalar = isinstance(value, np.generic | np.ndarray) and not value.ndim
    return value.item() if is_scalar else value


def _with_fitted_levels(node: Call, factor: pd.Categorical, state: State) -> pd.Categorical:
    if "levels" not in state:
        factor = factor.remove_unused_categories()
        state["levels"] = factor.categories
        return factor
    known, codes = factor.codes >= 0, np.full(len(factor), -1)
    name = node.args[0].text if node.function in ("C", "factor") and node.args else node.text
    codes[known] = match_levels(name, factor[known], state["levels"].tolist())
    return pd.Categorical.from_codes(codes, state["levels"])
