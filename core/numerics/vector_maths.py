"""Elementary functions and sums for compiled loops.

exp and log are written out because calls to the C library keep a loop from using vector
instructions, and they are most of the cost of a likelihood. Both are good to about one ulp.
"""

import math
from typing import Any

import numpy as np
from numba import extending, types

from .arrays import Array
from .compiling import allocation_free, compiled, inlined, reduction

_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_ROUNDER = 1.5 * 2.0**52
_INVERSE_FACTORIALS = tuple(1 / math.factorial(k) for k in range(13, 0, -1))


def _reinterpret(source: Any, target: Any) -> Any:
    def typed(context: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.bitcast(arguments[0], context.get_value_type(target))

        return target(source), generate

    return extending.intrinsic(typed)


_bits = _reinterpret(types.float64, types.int64)
_from_bits = _reinterpret(types.int64, types.float64)


@inlined
def _reduced_exp(x: float) -> tuple[float, float]:
    """A power of two p and a remainder m with exp(x) = p (1 + m)."""
    x = x if x > -708.0 else -708.0
    x = x if x < 708.0 else 708.0
    shifted = x * 1.4426950408889634 + _ROUNDER
    k = shifted - _ROUNDER
    r = x - k * _LN2_HIGH - k * _LN2_LOW
    c, r2 = _INVERSE_FACTORIALS, r * r
    odd = c[12] + r2 * (c[10] + r2 * (c[8] + r2 * (c[6] + r2 * (c[4] + r2 * (c[2] + r2 * c[0])))))
    even = c[11] + r2 * (c[9] + r2 * (c[7] + r2 * (c[5] + r2 * (c[3] + r2 * c[1]))))
    return _from_bits((_bits(shifted) + 1023) << 52), r * (odd + r * even)


@inlined
def clamped_exp(x: float) -> float:
    """exp(x), with x held inside ±708 so that the result is finite and positive."""
    power, remainder = _reduced_exp(x)
    return power + power * remainder


@inlined
def one_minus_exp(x: float) -> float:
    """1 − exp(−x), accurate for small x, and clamped in the same way."""
    power, remainder = _reduced_exp(-x)
    return (1.0 - power) - power * remainder


@inlined
def positive_log(x: float) -> float:
    """log(x) for a positive, normal x."""
    bits = _bits(x)
    exponent = (bits + 0x00095F619980C433) & 0x7FF0000000000000  # splits at √2
    m = _from_bits(bits - exponent + 0x3FF0000000000000)
    k = _from_bits((exponent >> 52) | 0x4330000000000000) - (2.0**52 + 1023.0)
    s = (m - 1.0) / (m + 1.0)
    z = s * s
    z2 = z * z
    first = 1 / 3 + z2 * (1 / 7 + z2 * (1 / 11 + z2 * (1 / 15 + z2 * (1 / 19))))
    second = 1 / 5 + z2 * (1 / 9 + z2 * (1 / 13 + z2 * (1 / 17 + z2 * (1 / 21))))
    return k * _LN2_HIGH + (2.0 * s + (2.0 * s * z * (first + z * second) + k * _LN2_LOW))


@allocation_free
def softplus(x: float) -> float:
    """log(1 + e^x): for a logit x, minus the log of the complementary probability."""
    return max(x, 0.0) + math.log1p(math.exp(-abs(x)))


def exponentials(logs: Array, widest: float = math.inf) -> tuple[Array, Array]:
    """Of (draw, row) `logs`; and for each draw, whether any is further than `widest` from 0."""
    values, is_wide = np.empty(logs.shape), np.empty(len(logs), bool)
    _exponentiate(np.ascontiguousarray(logs), widest, values, is_wide)
    return values, is_wide


@allocation_free
def _exponentiate(logs: Array, widest: float, values: Array, is_wide: Array) -> None:
    for draw in range(len(logs)):
        outside = 0
        for i in range(logs.shape[1]):
            values[draw, i] = clamped_exp(logs[draw, i])
            outside += not abs(logs[draw, i]) <= widest
        is_wide[draw] = outside > 0


@compiled
def aligned_zeros(rows: int, columns: int) -> Array:
    """It starts at a cache line. A vector that is stored across two takes twice as long."""
    room = np.zeros(rows * columns + 8)
    first = -(np.int64(room.ctypes.data) // 8) % 8
    return room[first : first + rows * columns].reshape(rows, columns)


@allocation_free
def count_up_to(ordered: Array, value: float) -> int:
    low, high = 0, len(ordered)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if ordered[middle] <= value else (low, middle)
    return low


@reduction
def dot(first: Array, second: Array) -> float:
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@compiled
def dots(first: Array, second: Array) -> Array:
    """first @ second.T, with each entry rounded the same whatever else is in the call."""
    result = np.empty((len(first), len(second)))
    for j in range(len(second)):
        for i in range(len(first)):
            result[i, j] = dot(first[i], second[j])
    return result


@reduction
def total_of(values: Array) -> float:
    total = 0.0
    for i in range(len(values)):
        total += values[i]
    return total


@allocation_free
def add_product(result: Array, coefficients: Array, design: Array) -> None:
    """Add coefficients @ design to `result`, which is (draw, row).

    Unlike BLAS, this rounds each entry the same whatever other draws and rows are in the call.
    Blocks of rows stay in the cache while all the draws use them.
    """
    last = len(design) - 1
    for start in range(0, design.shape[1], 256):
        block = slice(start, start + 256)
        for draw in range(len(coefficients)):
            out, beta = result[draw][block], coefficients[draw]
            for j in range(0, len(design), 5):
                # Five rows at a time; those past the last count for nothing.
                k, m, n, p = min(j + 1, last), min(j + 2, last), min(j + 3, last), min(j + 4, last)
                a, b, c = beta[j], beta[k] * (k > j), beta[m] * (m > k)
                d, e = beta[n] * (n > m), beta[p] * (p > n)
                u, v, w = design[j][block], design[k][block], design[m][block]
                x, y = design[n][block], design[p][block]
                for i in range(len(out)):
                    out[i] += (a * u[i] + b * v[i]) + (c * w[i] + d * x[i]) + e * y[i]
