"""Array types, and the few array helpers that every layer needs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

type Array = NDArray[Any]
type Draws = dict[str, Array]
"""Parameter values by name. The first axis of each runs over draws."""
type Times = ArrayLike | None
type Seed = int | Sequence[int] | np.random.SeedSequence | np.random.Generator | None

MOST_COEFFICIENTS = 2_000
MOST_VALUES = 500_000_000
"""The most numbers in a design matrix, or in the steps that compute it: 4 GB."""
LARGEST_RESULT = 250_000_000  # numbers: 2 GB
WIDEST_PREDICTOR = 300.0  # past this |η|, products of weights overflow


def count_of(draws: Draws) -> int:
    return len(next(iter(draws.values())))


def select_draws(draws: Draws, chosen: slice | Array | list[int]) -> Draws:
    return {name: values[chosen] for name, values in draws.items()}


def group_rows(codes: Array, groups: int) -> list[Array]:
    """The positions that hold each code from 0 to groups - 1, found with one sort."""
    order = np.argsort(codes, kind="stable")
    return np.split(order, np.cumsum(np.bincount(codes, minlength=groups))[:-1])


def batches(count: int, size: int) -> list[slice]:
    """Consecutive slices that cover range(count)."""
    size = max(size, 1)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
