"""Splines, polynomials and scaling: functions that learn from the fitted data, and remember it.

`state["room"]` is the number of columns that a basis may have, and is checked before any is made.
With `state["counts"]`, what is learned is what the repeated rows would teach.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from formulaic import transforms
from scipy.interpolate import BSpline

from ...numerics.arrays import Array, counted_quantile
from .factors import State
from .values import Basis, Value, column, finite_numbers, flag, listed, number, whole

_HIGHEST_DEGREE = 30
_WIDEST_CONSTRAINTS = 50


def _finite(x: Value) -> Array:
    if not np.isfinite(values := column(x)).all():
        raise ValueError("its argument is infinite or undefined in some rows")
    return values


def _counts_to_learn_from(state: State, learned: str) -> Array | None:
    """formulaic takes no counts, but skips any learning whose result is in the state already."""
    return None if learned in state else state["counts"]


def _quantiles(state: State, values: Array, inside: Array, knots: int) -> list[float]:
    counts = np.ones(len(values)) if state["counts"] is None else state["counts"]
    levels = np.linspace(0, 1, knots + 2)[1:-1]
    return counted_quantile(values[inside], counts[inside], levels).tolist()


def _size(state: State, df: Value, knots: Value) -> dict[str, Any]:
    inner = None if knots is None else sorted(finite_numbers("knots", knots))
    if inner and len(inner) > state["room"]:
        raise ValueError(f"there is room for at most {state['room']:,} knots")
    return {"df": None if df is None else whole("df", df, 1, state["room"]), "knots": inner}


def _bounds(lower: Value, upper: Value, both: Value = None) -> dict[str, Any]:
    if both is not None:
        if len(ends := sorted(finite_numbers("Boundary.knots", both))) != 2:
            raise ValueError("Boundary.knots must be two numbers")
        lower, upper = ends
    given = {"lower_bound": lower, "upper_bound": upper}
    return {k: finite_numbers(k, number(k, v))[0] for k, v in given.items() if v is not None}


def _basis(fields: Mapping[int, Array], spans_intercept: bool = False) -> Basis:
    matrix = np.array(list(fields.values()), ndmin=2).T
    return Basis(matrix, list(map(str, fields)), spans_intercept)


def _b_spline(
    state: State,
    /,
    x: Value,
    df: Value = None,
    knots: Value = None,
    degree: Value = 3,
    include_intercept: Value = False,
    lower_bound: Value = None,
    upper_bound: Value = None,
    extrapolation: Value = "raise",
    *,
    intercept: Value = False,
    Boundary_knots: Value = None,
) -> Basis:
    values = _finite(x)
    spans = flag("include_intercept", include_intercept) or flag("intercept", intercept)
    options = _size(state, df, knots) | _bounds(lower_bound, upper_bound, Boundary_knots)
    known = {"lower_bound": values.min(), "upper_bound": values.max()} | options | state
    outside = (values < known["lower_bound"]) | (values > known["upper_bound"])
    if listed("extrapolation", extrapolation) == ["raise"] and outside.any():
        raise ValueError(
            "a value lies outside the range that its spline was fitted on. Refit with "
            "bs(…, lower_bound=…, upper_bound=…), or with ns(…), which goes on as a straight line"
        )
    options |= {"degree": whole("degree", degree, 0, _HIGHEST_DEGREE), "include_intercept": spans}
    knot_count = (options["df"] or 0) - options["degree"] - spans
    if _counts_to_learn_from(state, "knots") is not None and knot_count > 0 and knots is None:
        inside = ~outside | (listed("extrapolation", extrapolation) == ["extend"])
        options |= {"df": None, "knots": _quantiles(state, values, inside, knot_count)}
    fields = transforms.basis_spline(values, extrapolation=extrapolation, _state=state, **options)
    return _basis(fields, spans)


def _cubic_spline(
    make: Any,
    state: State,
    /,
    x: Value,
    df: Value = None,
    knots: Value = None,
    lower_bound: Value = None,
    upper_bound: Value = None,
    constraints: Value = None,
    *,
    extrapolation: Value = "extend",
) -> Basis:
    if isinstance(constraints, list):
        rows = constraints if any(isinstance(r, list) for r in constraints) else [constraints]
        whole("the number of constraints", len(rows), 1, _WIDEST_CONSTRAINTS)
        constraints = np.array([finite_numbers("constraints", row) for row in rows])
    elif constraints is not None and listed("constraints", constraints) != ["center"]:
        raise ValueError("constraints must be 'center', or a list of weights")
    options = _size(state, df, knots) | _bounds(lower_bound, upper_bound)
    options["constraints"] = constraints
    options["extrapolation"] = listed("extrapolation", extrapolation)[0]
    if (
        isinstance(constraints, str)
        and (counts := _counts_to_learn_from(state, "knots")) is not None
    ):
        free = options | {"constraints": None, "df": options["df"] and options["df"] + 1}
        matrix = _basis(make(_finite(x), _state={}, **free)).matrix
        options["constraints"] = np.average(matrix, axis=0, weights=counts)
    return _basis(make(_finite(x), _state=state, **options))


def _natural_spline(
    state: State,
    /,
    x: Value,
    df: Value = None,
    knots: Value = None,
    *,
    Boundary_knots: Value = None,
) -> Basis:
    """The basis of R's ns, so that its coefficients are R's too.

    It is the cubic B-splines without the first, rotated by a QR decomposition so that the second
    derivative is 0 at both ends. Outside them it is linear.
    """
    values = _finite(x)
    if "spline" not in state:
        size = _size(state, df, knots)
        ends = list(_bounds(values.min(), values.max(), Boundary_knots).values())
        inner, inside = size["knots"], (values >= ends[0]) & (values <= ends[1])
        if inner is None:
            inner = _quantiles(state, values, inside, (size["df"] or 1) - 1)
        if not (np.diff([ends[0], *inner, ends[1]]) > 0).all():
            raise ValueError("its knots coincide or lie at the ends. Lower df, or give knots=")
        every = np.concatenate([np.repeat(ends[0], 4), inner, np.repeat(ends[1], 4)])
        weights = np.eye(len(inner) + 4)[:, 1:]
        rotation = np.linalg.qr(BSpline(every, weights, 3)(ends, nu=2).T, mode="complete")[0]
        state["spline"] = BSpline(every, weights @ rotation[:, 2:], 3)
    spline = state["spline"]
    nearest = values.clip(spline.t[0], spline.t[-1])
    matrix = spline(nearest) + (values - nearest)[:, None] * spline(nearest, nu=1)
    return Basis(matrix, [str(field + 1) for field in range(matrix.shape[1])])


def _recurrence(x: Array, counts: Array, degree: int) -> tuple[list[float], list[float]]:
    """The shift and the squared norm of each monic orthogonal polynomial."""
    shifts, norms, last, current = [], [1.0], np.zeros(len(x)), np.ones(len(x))
    for _ in range(degree + 1):
        norms.append(float(counts @ current**2))
        shifts.append(float(counts @ (x * current**2)) / norms[-1])
        last, current = current, (x - shifts[-1]) * current - norms[-1] / norms[-2] * last
    return shifts, norms[1:]


def _polynomial(state: State, /, x: Value, degree: Value = 1, raw: Value = False) -> Basis:
    degree, raw = whole("degree", degree, 1, state["room"]), flag("raw", raw)
    if not raw and (counts := _counts_to_learn_from(state, "alpha")) is not None:
        state["alpha"], state["norms2"] = _recurrence(_finite(x), counts, degree)
    matrix = np.asarray(transforms.poly(_finite(x), degree, raw, _state=state))
    return Basis(matrix, [str(field + 1) for field in range(degree)])


def _scale(
    state: State, /, x: Value, center: Value = True, scale: Value = True, ddof: Value = 1
) -> Value:
    for name, value in (("center", center), ("scale", scale), ("ddof", ddof)):
        number(name, value)
    values = x.matrix if isinstance(x, Basis) else _finite(x)
    if (counts := _counts_to_learn_from(state, "ddof")) is not None:
        if center is True:
            state["center"] = np.average(values, axis=0, weights=counts)
        if scale is True:
            squares = np.average((values - state.get("center", center)) ** 2, 0, counts)
            state["scale"] = np.sqrt(squares / (1 - ddof / np.ceil(counts).sum()))
    scaled = transforms.scale(values, center, scale, ddof, _state=state)
    return Basis(scaled, x.fields) if isinstance(x, Basis) else scaled


def _standardize(
    state: State, /, x: Value, center: Value = True, rescale: Value = True, ddof: Value = 0
) -> Value:
    return _scale(state, x, center, rescale, ddof)


TRANSFORMS: dict[str, Callable[..., Value]] = {
    "bs": _b_spline,
    "cc": partial(_cubic_spline, transforms.cyclic_cubic_spline),
    **dict.fromkeys(("cr", "cs"), partial(_cubic_spline, transforms.natural_cubic_spline)),
    "center": lambda state, /, x: _scale(state, x, scale=False),
    "ns": _natural_spline,
    "poly": _polynomial,
    "scale": _scale,
    "standardize": _standardize,
}
