"""Times that differ by rounding error alone are one time."""

from collections.abc import Callable, Collection, Mapping

import numpy as np

from ..numerics.arrays import Array
from .columns import Column

TIE_TOLERANCE = 1e-10
"""Times that differ by less than this fraction are one time, as 0.1 + 0.2 and 0.3 are."""


def merge_ties(times: list[Array]) -> list[Array]:
    """Give times that differ by rounding error alone the same value, across all the arrays."""
    distinct = np.unique(np.concatenate(times))
    apart = np.append(True, distinct[1:] * (1 - TIE_TOLERANCE) > distinct[:-1])
    if apart.all():
        return times
    kept = distinct[apart]
    return [kept[np.searchsorted(kept, part, side="right") - 1] for part in times]


def snap(times: Array, observed: Array) -> Array:
    """Move each time onto a sorted observed time that it differs from by rounding error alone."""
    index = np.searchsorted(observed, times * (1 - TIE_TOLERANCE))
    nearest = observed[np.minimum(index, len(observed) - 1)]
    return np.where(
        (np.abs(nearest - times) <= TIE_TOLERANCE * times) & (times < np.inf), nearest, times
    )


def rounding_error(
    compute: Callable[[Mapping[str, Column]], Array],
    columns: Mapping[str, Column],
    single: Collection[str],
) -> Array:
    """How far a result can be off through the last digit of the columns that it is computed from.

    A difference such as exit − entry is far less precise than its size suggests. It is 0 where
    `TIE_TOLERANCE` covers it, and for one column, whose equal values give equal results.
    """
    value = compute(columns)
    error = np.zeros(len(value))
    for name, column in columns.items() if len(columns) > 1 else ():
        if column.dtype != float or np.array_equal(column, np.floor(column), equal_nan=True):
            continue
        with np.errstate(invalid="ignore"):
            digit = np.spacing(column.astype(np.float32) if name in single else column)
            once, twice = (compute({**columns, name: column + k * digit}) for k in (1, 2))
            # A step, as of floor or of a condition, falls into one of the two changes alone.
            error += np.nan_to_num(np.minimum(np.abs(once - value), np.abs(twice - once)), posinf=0)
    return np.where(error > TIE_TOLERANCE * np.abs(value) / 4, error, 0.0)


def merge_within(times: list[Array], errors: list[Array]) -> list[Array]:
    """Tie the times that one value could have given, at the shortest such decimal."""
    merged, error = np.concatenate(times), np.concatenate(errors)
    if not error.any():
        return times
    rows = np.flatnonzero(np.isfinite(merged))
    rows = rows[np.argsort(merged[rows] + error[rows])]
    low, high = merged[rows] - error[rows], merged[rows] + error[rows]
    # Each group shares a point, so a dense run of times is not chained into one.
    starts, limit = [], -np.inf
    for index, (left, right) in enumerate(zip(low.tolist(), high.tolist(), strict=True)):
        if left > limit:
            starts.append(index)
            limit = right
    low, high = np.maximum.reduceat(low, starts), high[starts]
    chosen = middle = (low + high) / 2
    with np.errstate(all="ignore"):
        for decimals in range(22, -1, -1):
            short = np.round(middle, decimals) + 0.0
            chosen = np.where((low <= short) & (short <= high), short, chosen)
    merged[rows] = np.repeat(chosen, np.diff(starts, append=len(rows)))
    return np.split(merged, len(times))
