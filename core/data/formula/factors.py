"""The functions that make factors, and the contrasts that code them.

`state` holds what a call learned from the fitted data.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from ...numerics.arrays import MOST_COEFFICIENTS
from ...numerics.messages import listing
from ..columns import as_factor, combine, label, match_levels
from .values import Coded, Contrast, Value, column, examples, flag, listed, number, plain, whole

type State = dict[str, Any]
TREATMENT = Contrast("treatment", {})


def _categories(x: Value) -> pd.Categorical:
    if isinstance(x, pd.Categorical):
        return x
    if not plain(x).ndim:
        raise TypeError(f"a column is needed, not {examples(x)}")
    return as_factor(x)


def position(level: Value, factor: pd.Categorical) -> int:
    levels = factor.categories.tolist()
    try:
        return int(match_levels("", listed("a level", level)[:1], levels)[0])
    except ValueError:
        raise ValueError(
            f"{level!r} is not one of the levels {listing(map(label, levels), 30)}"
        ) from None


def _relabelled(codes: Any, labels: Value, count: int) -> pd.Categorical:
    """Levels that are given one label become one level."""
    names = [label(item) for item in listed("labels", labels)]
    if len(names) != count:
        raise ValueError(f"there are {count} levels, but {len(names)} labels")
    recode, kept = pd.factorize(np.array(names, dtype=object))
    return pd.Categorical.from_codes(np.append(recode, -1)[codes], kept)


def _factor(state: State, /, x: Value, levels: Value = None, labels: Value = None) -> Value:
    found = _categories(x)
    if levels is not None:
        levels = list(dict.fromkeys(listed("levels", levels)))
        if len({label(level) for level in levels}) < len(levels):
            raise ValueError("levels has one value twice")
        if any(isinstance(level, str) for level in levels):
            levels = [label(level) for level in levels]
        codes = match_levels("x", found, levels, "which levels= does not list")
        found = pd.Categorical.from_codes(codes, levels)
    if labels is None:
        return found
    known: Any = state.setdefault("unlabelled", found.categories.tolist())
    return _relabelled(match_levels("x", found, known), labels, len(known))


def _relevel(state: State, /, x: Value, ref: Value) -> pd.Categorical:
    """As in R, a number is the level's position, counted from 1."""
    if not isinstance(x, pd.Categorical):
        raise TypeError("it takes a factor, as in relevel(factor(x), ref='2')")
    levels = x.categories.tolist()
    first = position(ref, x) if isinstance(ref, str) else whole("ref", ref, 1, len(levels)) - 1
    return x.reorder_categories([levels.pop(first), *levels])


def _cut(
    state: State,
    /,
    x: Value,
    breaks: Value,
    labels: Value = None,
    include_lowest: Value = False,
    right: Value = True,
) -> pd.Categorical:
    values, edges = column(x), np.sort([number("breaks", b) for b in listed("breaks", breaks)])
    if len(edges) < 2 or not (np.diff(edges) > 0).all():
        raise ValueError("breaks must list distinct ends, as in c(0, 50, 70, Inf)")
    right, last = flag("right", right), len(edges) - 2
    codes = np.searchsorted(edges, values, "left" if right else "right") - 1
    ends = [
        ["(" if right else "[", f"{label(a)},{label(b)}", "]" if right else ")"]
        for a, b in pairwise(edges)
    ]
    if flag("include.lowest", include_lowest):
        piece, side = (0, 0) if right else (last, -1)
        codes[values == edges[side]], ends[piece][side] = piece, "[]"[side]
    names = ["".join(parts) for parts in ends] if labels is None else labels
    return _relabelled(np.where(codes > last, -1, codes), names, last + 1)


def _crossed(values: tuple[Value, ...], joint: str, first_fastest: bool) -> pd.Categorical:
    factors = [_categories(value) for value in values]
    codes, firsts = combine(factors[::-1] if first_fastest else factors)
    parts = [[label(level) for level in factor[firsts].tolist()] for factor in factors]
    names = [joint.join(levels) for levels in zip(*parts, strict=True)]
    if len(set(names)) < len(names):
        raise ValueError("two combinations have one name. Compute them as a column")
    missing = np.any([factor.codes < 0 for factor in factors], axis=0)
    return pd.Categorical.from_codes(np.where(missing, -1, codes), names)


def _coded(
    state: State,
    /,
    data: Value,
    contrasts: Value = TREATMENT,
    *,
    levels: Value = None,
    spans_intercept: Value = True,
    base: Value = None,
) -> Coded:
    if base is not None:
        if not isinstance(contrasts, Contrast) or contrasts != TREATMENT:
            raise TypeError("base goes with treatment contrasts")
        contrasts = _r_treatment(state, 0, base)
    if isinstance(contrasts, list):
        rows = [[number("a weight", w) for w in listed("a row", row)] for row in contrasts]
        contrasts = Contrast("custom", {"contrasts": np.array(rows, ndmin=2)})
    if not isinstance(contrasts := contrasts or TREATMENT, Contrast):
        raise TypeError("the contrasts must be such as Treatment('level') or contr.sum")
    return Coded(_factor(state, data, levels), contrasts, flag("spans_intercept", spans_intercept))


def _treatment(state: State, /, reference: Value = None, *, base: Value = None) -> Contrast:
    base = reference if base is None else base
    return TREATMENT if base is None else Contrast("treatment", {"base": base})


def _r_treatment(state: State, /, n: Value = None, base: Value = None) -> Contrast:
    """After the number of levels, as R has it, `base` is a position. Alone, either is a level."""
    if n is None or base is None:
        return _treatment(state, n, base=base)
    return Contrast("treatment", {"position": whole("base", base, 1, MOST_COEFFICIENTS)})


def _helmert(state: State, /, reverse: Value = True, scale: Value = False) -> Contrast:
    return Contrast("helmert", {"reverse": flag("reverse", reverse), "scale": flag("scale", scale)})


FACTORS: dict[str, Callable[..., Value]] = {
    "C": _coded,
    "as.factor": lambda state, /, x: _categories(x),
    "cut": _cut,
    "factor": _factor,
    "interaction": lambda state, /, x, *more: _crossed((x, *more), ".", first_fastest=True),
    "relevel": _relevel,
    "strata": lambda state, /, x, *more: _crossed((x, *more), ", ", first_fastest=False),
    "Treatment": _treatment,
    "contr.treatment": _r_treatment,
    "contr.SAS": lambda state, /: Contrast("SAS", {}),
    "contr.helmert": _helmert,
    "contr.sum": lambda state, /, n=None: Contrast("sum", {}),
}
