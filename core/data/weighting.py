"""What rows stand for: counts of subjects, sampling weights, and clusters."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..numerics.arrays import Array
from ..numerics.compiling import allocation_free, compiled
from ..numerics.messages import rows_at, shortened
from ..numerics.streams import Key, branch, gamma
from .columns import Column, as_numbers

MOST_SUBJECTS = 1e12
"""Past this, rounding error in a log likelihood would show in the draws."""
NEGLIGIBLE = 1e-12
"""A count below this, or a weight below this share of the largest, is 0."""
_LEAST_FACTOR = 1e-12


@dataclass(frozen=True)
class Weighting:
    """The columns that the user named, and each row's sampling weight and cluster, if any.

    Counts are part of the `Outcome`, since every model reads them.
    """

    count_column: str | None = None
    weight_column: str | None = None
    weights: Array | None = None
    clusters: Array | None = None
    subject_column: str | None = None

    def of_rows(self, rows: Array) -> "Weighting":
        weights, clusters = (x if x is None else x[rows] for x in (self.weights, self.clusters))
        return replace(self, weights=weights, clusters=clusters)


class Units(NamedTuple):
    """What was sampled independently: each row's unit, and the number of copies of each unit."""

    of_row: Array
    copies: Array

    def in_order(self, order: Array) -> "Units":
        return self._replace(of_row=self.of_row[order])

    def totals(self, values: Array) -> Array:
        """From (…, row) to (…, unit), such that squares sum to a robust variance."""
        size = len(self.copies)
        sums = [np.bincount(self.of_row, row, size) for row in values.reshape(-1, len(self.of_row))]
        return np.reshape(sums, (*values.shape[:-1], size)) / np.sqrt(self.copies)

    def resampled(self, keys: Array, rows: Array) -> Array:
        """Random factors of some rows' weights, as (key, row), with expectation 1."""
        return random_factors(keys, self.of_row[rows], self.copies)


@allocation_free
def random_factor(key: Key, unit: int, shape: float, stream: Array) -> float:
    """Each unit has its own stream, so its factor does not depend on which others are asked for."""
    stream[0] = branch(key, unit)
    return max(gamma(stream, shape) / shape, _LEAST_FACTOR)


@compiled
def random_factors(keys: Array, units: Array, copies: Array) -> Array:
    """Those of some units, as (key, unit)."""
    factors, stream = np.empty((len(keys), len(units))), np.empty(1, np.uint64)
    for draw in range(len(keys)):
        for i in range(len(units)):
            factors[draw, i] = random_factor(keys[draw], units[i], copies[units[i]], stream)
    return factors


def named_columns(**arguments: object) -> dict[str, str]:
    """The arguments that were given, each of which must name a column."""
    named = {}
    for argument, name in arguments.items():
        if isinstance(name, str):
            named[argument] = name
        elif name is not None:
            raise TypeError(
                f'{argument} takes the name of a column, as in {argument}="w" after '
                f"data.assign(w=…), not {shortened(repr(name), 60)}."
            )
    return named


def read_amounts(argument: str, name: str, column: Column, empty: Array | bool = False) -> Array:
    """Checked "counts" or "weights". Rows that are `empty` get 0."""
    values = np.where(empty, 0.0, as_numbers(name, column))
    for problem, wrong in (
        ("missing", np.isnan(values)),
        ("negative", values < 0),
        ("infinite", np.isinf(values)),
    ):
        if wrong.any():
            raise ValueError(
                f"The {argument} in {name!r} are {problem} in {rows_at(wrong)}. Each must be a "
                "finite number that is not negative; 0 leaves a row out."
            )
    if argument == "counts" and values.sum() > MOST_SUBJECTS:
        raise ValueError(
            f"The counts in {name!r} sum to {values.sum():.3g}; the limit is {MOST_SUBJECTS:g}."
        )
    values[values < NEGLIGIBLE * (1.0 if argument == "counts" else values.max())] = 0.0
    if not values.any():
        raise ValueError(f"The {argument} in {name!r} are all 0, so no row is left.")
    return values


def first_of_each(codes: Array, values: Array) -> Array:
    """The value in the first row that has each code."""
    firsts = np.empty(codes.max() + 1, values.dtype)
    firsts[codes[::-1]] = values[::-1]
    return firsts


def require_same_within(
    subject: Array, values: Array, what: str, name: str, positions: Array
) -> None:
    if (wrong := values != first_of_each(subject, values)[subject]).any():
        raise ValueError(
            f"The rows of one {name!r} must have the same {what}, but it changes in "
            f"{rows_at(wrong, positions)}."
        )
