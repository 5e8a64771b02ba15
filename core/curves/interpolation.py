"""A functional of many curves, from its values on a grid of Chebyshev nodes.

The cost is then rows × nodes + nodes × jumps, and not rows × jumps. Each draw has its own grid. It
is refined until its last coefficients are negligible, and given up where it would not pay.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import fft

from ..numerics.arrays import Array
from ..numerics.compiling import compiled, reduction
from ..numerics.vector_maths import aligned_zeros
from .interface import Curves, Family

TOLERANCE = 3e-7
"""For the error that the last two coefficients imply, relative to the mean size of the values."""
FEWEST_ROWS = 64
_ROWS_PER_NODE, _REFINEMENT, _MOST_AXES = 1.5, 1.3, 12
_FLAT, _ROUNDING, _BLOCK = 40.0, 1e-13, 1024


class Grid(NamedTuple):
    """The values at the first node, and their `changes` from there, so that a constant is exact."""

    first: Array  # (draw, 1, column)
    changes: Array  # (draw, node, column)
    sizes: Array  # the nodes on each axis
    points: Array  # the rows' places as (draw, axis, row), from −1 to 1

    def at_rows(self) -> Array:
        """As (draw, row, column)."""
        first, changes = self.first, self.changes
        series = changes.mT.reshape(len(first), -1, *self.sizes)
        for axis in range(2, series.ndim):
            series = _to_series(series, axis)
        series = np.ascontiguousarray(series).reshape(len(first), -1, self.sizes[-1])
        return (first + _evaluate(self.points, self.sizes, series).mT).clip(0)

    def total(self, factors: Array, rows: slice) -> Array:
        """Over some rows, with weights as (draw, row). The result is (draw, column)."""
        first, changes = self.first, self.changes
        points, factors = (np.ascontiguousarray(own[..., rows]) for own in (self.points, factors))
        moments = _moments(points, self.sizes, factors).reshape(len(first), *self.sizes)
        for axis in range(1, moments.ndim):  # the transform is its own transpose
            moments = _to_series(moments, axis)
        changed = (moments.reshape(len(first), 1, -1) @ changes)[:, 0]
        return (first[:, 0] * factors.sum(axis=1, keepdims=True) + changed).clip(0)


def grid_for(
    family: Family,
    compute: Callable[[Curves], Array],
    width: int,
    most: int,
    tolerance: float,
    unit: float,
) -> Grid | None:
    """`compute` gives `width` values for each draw and curve, none negative, on up to `most` nodes.

    They may be differences of numbers as large as `unit`, and have the rounding error of those.
    """
    places = np.ascontiguousarray(family.places.mT)
    low, high = places.min(axis=2, keepdims=True), places.max(axis=2, keepdims=True)
    (draws, _, rows), half = places.shape, (high - low) / 2
    if half.shape[1] > _MOST_AXES or not np.isfinite(half).all():
        return None
    # The error falls by a factor of the widest ellipse that fits in the strip, for each node.
    rates = np.arcsinh(family.strip / half[..., 0].clip(1e-300)).clip(max=_FLAT)
    # The error is twice the sum of the coefficients left out. A steep fall is not relied on.
    share, falls = np.reshape(family.share, (-1, 1)), np.exp(rates) * np.expm1(rates) / 2
    allowed = tolerance / share.clip(1e-100) * falls.clip(max=2)
    needed = np.ceil(np.log(3 / allowed) / rates).clip(0)
    is_constant = (rates == _FLAT) | (share < tolerance / 10)
    sizes = np.where(is_constant, 1, 2 + needed).max(axis=0)
    while sizes.prod() <= min(rows / _ROWS_PER_NODE, most):
        shape = sizes.astype(int).tolist()
        nodes = np.reshape(np.meshgrid(*map(_nodes, shape), indexing="ij"), (len(shape), -1))
        values = compute(family.at((low + half * (nodes + 1)).mT)).reshape(draws, -1, width)
        means = values.mean(axis=1)
        if not np.isfinite(means).all():
            break
        # Small columns are judged beside the others, but not beside a density's spike at 0.
        scale = np.maximum(means, np.sort(means)[:, -2 if width > 3 else -1, None])
        is_rough = [
            (_tail(values, shape, axis) > allowed[:, axis, None] * scale + _ROUNDING * unit).any()
            for axis in range(len(shape))
        ]
        if not any(is_rough):
            points = (places - low) / half.clip(1e-300) - 1
            return Grid(values[:, :1], values - values[:, :1], np.array(shape), points)
        # The coefficients fall more slowly than was thought, so more of them are left out.
        factors = np.where(is_rough, _REFINEMENT, 1.0)
        sizes, allowed = np.ceil(sizes * factors), allowed / factors
    return None


def _nodes(count: int) -> Array:
    return np.cos(np.linspace(0, np.pi, count))


def _end_weights(count: int) -> Array:
    return np.where(np.arange(count) % (count - 1), 1.0, 0.5)


def _to_series(values: Array, axis: int) -> Array:
    """From values at the nodes to coefficients."""
    if (count := values.shape[axis]) == 1:
        return values
    factors = _end_weights(count).reshape(-1, *[1] * (values.ndim - axis - 1)) / (count - 1)
    return fft.dct(values, 1, axis=axis) * factors


def _tail(values: Array, shape: list[int], axis: int) -> Array:
    """For each draw and column, the largest of the last two coefficients on an axis."""
    if (count := shape[axis]) == 1:
        return np.zeros(1)
    last = _end_weights(count) * (-1.0) ** np.arange(count) / (count - 1)
    lines = values.reshape(len(values), math.prod(shape[:axis]), count, -1)
    both = np.abs(np.array([last, 2 * last * _nodes(count)]) @ lines)
    return both.reshape(len(values), -1, values.shape[2]).max(axis=1)


@compiled
def _products(points: Array, sizes: Array, block: slice) -> Array:
    """Of the polynomials of all axes but the last, for some rows."""
    rows = len(points[0][block])
    products = np.ones((1, rows))
    for axis in range(len(sizes) - 1):
        earlier, x, size = products, points[axis][block], sizes[axis]
        products = np.empty((len(earlier) * size, rows))
        for j in range(len(products)):
            out, first = products[j], earlier[j // size]
            if j % size < 2:
                for i in range(rows):
                    out[i] = first[i] * (x[i] if j % size else 1.0)
            else:
                before, earliest = products[j - 1], products[j - 2]
                for i in range(rows):
                    out[i] = 2.0 * x[i] * before[i] - earliest[i]
    return products


@reduction
def _add_series(x: Array, series: Array, factor: Array, work: Array, out: Array) -> None:
    """Clenshaw's recurrence, two terms at a time."""
    even, odd = work[0], work[1]
    for i in range(len(x)):
        even[i], odd[i] = 0.0, 0.0
    for k in range((len(series) - 1) // 2 * 2, -1, -2):
        lower, upper = series[k], series[k + 1] if k + 1 < len(series) else 0.0
        for i in range(len(x)):
            odd[i] = upper + 2.0 * x[i] * even[i] - odd[i]
            even[i] = lower + 2.0 * x[i] * odd[i] - even[i]
    for i in range(len(x)):
        out[i] += factor[i] * (even[i] - x[i] * odd[i])


@reduction
def _add_moments(x: Array, factor: Array, weights: Array, work: Array, out: Array) -> None:
    even, odd = work[0], work[1]
    for i in range(len(x)):
        even[i] = factor[i] * weights[i]
        odd[i] = even[i] * x[i]
    for k in range(0, len(out), 6):  # several terms to a pass, as storing them is the main cost
        s0, s1, s2, s3, s4, s5 = 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
        for i in range(len(x)):
            twice, t0, t1 = 2.0 * x[i], even[i], odd[i]
            t2 = twice * t1 - t0
            t3 = twice * t2 - t1
            t4 = twice * t3 - t2
            t5 = twice * t4 - t3
            t6 = twice * t5 - t4
            even[i], odd[i] = t6, twice * t6 - t5
            s0, s1, s2, s3, s4, s5 = s0 + t0, s1 + t1, s2 + t2, s3 + t3, s4 + t4, s5 + t5
        for j, total in enumerate((s0, s1, s2, s3, s4, s5)):
            if k + j < len(out):
                out[k + j] += total


@compiled
def _evaluate(points: Array, sizes: Array, series: Array) -> Array:
    """`series` is (draw, column and earlier axes, last axis). The result is (draw, column, row)."""
    earlier, work = sizes[:-1].prod(), aligned_zeros(2, _BLOCK)
    result = np.zeros((len(points), series.shape[1] // earlier, points.shape[2]))
    for draw in range(len(points)):
        for start in range(0, points.shape[2], _BLOCK):
            block = slice(start, start + _BLOCK)
            products, x = _products(points[draw], sizes, block), points[draw, -1][block]
            for j in range(series.shape[1]):
                _add_series(
                    x,
                    series[draw, j],
                    products[j % earlier],
                    work,
                    result[draw, j // earlier][block],
                )
    return result


@compiled
def _moments(points: Array, sizes: Array, factors: Array) -> Array:
    """The weighted sums of the polynomials over the rows, as (draw, earlier axes, last axis)."""
    result, work = np.zeros((len(points), sizes[:-1].prod(), sizes[-1])), aligned_zeros(2, _BLOCK)
    for draw in range(len(points)):
        for start in range(0, points.shape[2], _BLOCK):
            block = slice(start, start + _BLOCK)
            products, x = _products(points[draw], sizes, block), points[draw, -1][block]
            for j in range(len(products)):
                _add_moments(x, products[j], factors[draw][block], work, result[draw, j])
    return result
