"""Array types, and the few array helpers that every layer needs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Draws = dict[str, Array]
"""Parameter values by name. The first axis of each runs over draws."""


def group_rows(codes: Array, groups: int) -> list[Array]:
    """The positions that hold each code from 0 to groups - 1, found with one sort."""
    order = np.argsort(codes, kind="stable")
    return np.split(order, np.cumsum(np.bincount(codes, minlength=groups))[:-1])


def batches(count: int, size: int) -> list[slice]:
    """Consecutive slices that cover range(count)."""
    size = max(size, 1)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
