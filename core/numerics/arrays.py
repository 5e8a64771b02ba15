"""Array types, and the few array helpers that every layer needs."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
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


def select_draws(draws: Draws, chosen: int | slice | Array | list[int]) -> Draws:
    return {name: values[chosen] for name, values in draws.items()}


def stacked(each: Sequence[Draws]) -> Draws:
    """From one mapping a draw to arrays of (draw, size)."""
    return {name: np.array([np.ravel(own[name]) for own in each]) for name in each[0]}


def group_rows(codes: Array, groups: int) -> list[Array]:
    """The positions that hold each code from 0 to groups - 1, found with one sort."""
    order = np.argsort(codes, kind="stable")
    return np.split(order, np.cumsum(np.bincount(codes, minlength=groups))[:-1])


def codes_of(columns: Iterable[Array]) -> Array:
    """Equal codes for the rows that are equal in all of some columns, in order of appearance."""
    codes = np.zeros((), np.int64)
    for column in columns:
        own, levels = pd.factorize(column, use_na_sentinel=False)
        codes = pd.factorize(codes * len(levels) + own)[0]
    return codes


def batches(count: int, size: int) -> list[slice]:
    """Consecutive slices that cover range(count)."""
    size = max(size, 1)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def counted_quantile(values: Array, counts: Array, levels: ArrayLike, lower: bool = False) -> Array:
    """What `np.quantile` gives on values that are repeated `counts` times."""
    if (counts == 1).all():  # a sort is quicker than np.quantile's partition
        ordered, totals = np.sort(values), np.arange(1.0, len(values) + 1)
    else:
        order = np.argsort(values)
        ordered, totals = (
            values[order],
            np.cumsum(counts[order] * max(1.0, len(values) / counts.sum())),
        )
    place = np.multiply(levels, totals[-1] - 1)
    below, above = (
        ordered[np.searchsorted(totals[:-1], whole(place), "right")]
        for whole in (np.floor, np.ceil)
    )
    return below if lower else below + (above - below) * (place % 1)
