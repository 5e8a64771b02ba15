"""The two laws of log time about a component's location: normal, and that of a log Weibull."""

import math

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy import special

from ...core.numerics.arrays import Array
from ...core.numerics.compiling import allocation_free, inlined
from ...core.numerics.vector_maths import clamped_exp, one_minus_exp

PEAK = 1 / math.sqrt(2 * math.pi)
"""Neither has a higher density."""
_LOG_PEAK, _BEND, _DEGREE = math.log(PEAK), 5.0, 19


def _scaled_tail(x: Array) -> Array:
    """The normal tail at z over exp(−z² / 2) (1 + x), where x = (_BEND − z) / (_BEND + z)."""
    return special.erfcx(_BEND * (1 - x) / (1 + x) / math.sqrt(2)) / (2 + 2 * x)


_TAIL = tuple(Chebyshev.interpolate(_scaled_tail, _DEGREE).convert(kind=Polynomial).coef.tolist())


@inlined
def _normal_tail(z: float) -> float:
    """P(noise > z) to 13 digits. The C library's would keep loops from being vectorised."""
    size = abs(z) if abs(z) < 1e10 else 1e10
    x = (_BEND - size) / (_BEND + size)
    c, y = _TAIL, x * x
    even = c[10] + y * (c[12] + y * (c[14] + y * (c[16] + y * c[18])))
    even = c[0] + y * (c[2] + y * (c[4] + y * (c[6] + y * (c[8] + y * even))))
    odd = c[11] + y * (c[13] + y * (c[15] + y * (c[17] + y * c[19])))
    odd = c[1] + y * (c[3] + y * (c[5] + y * (c[7] + y * (c[9] + y * odd))))
    # Short of underflow, which is slow.
    tail = clamped_exp(-0.5 * size * size if size < 37.0 else -685.0) * (1.0 + x) * (even + x * odd)
    return tail if z >= 0.0 else 1.0 - tail


@inlined
def log_density(weibull: bool, z: float) -> float:
    return z - clamped_exp(z) if weibull else _LOG_PEAK - 0.5 * z * z


@inlined
def survival(weibull: bool, z: float) -> float:
    """It stops falling at about 1e-300."""
    return clamped_exp(-clamped_exp(z)) if weibull else _normal_tail(z)


@allocation_free
def log_survival(weibull: bool, z: float) -> float:
    if weibull:
        return -math.exp(z)
    if z < 30.0:
        return math.log(_normal_tail(z))
    u = 1.0 / (z * z)
    return log_density(False, z) + math.log((1.0 - u * (1.0 - u * (3.0 - 15.0 * u))) / z)


@inlined
def beyond_one_end(weibull: bool, low: float, high: float) -> float:
    """`between`, where one of the ends is infinite."""
    is_open = high == math.inf
    if weibull:
        hazard = clamped_exp(low if is_open else high)
        return clamped_exp(-hazard) if is_open else one_minus_exp(hazard)
    return _normal_tail(low if is_open else -high)


@inlined
def between(weibull: bool, low: float, high: float) -> float:
    """P(low < noise ≤ high), taken from the nearer tail."""
    if weibull:
        before = clamped_exp(low)
        return clamped_exp(-before) * one_minus_exp(clamped_exp(high) - before)
    is_below = low + high < 0.0
    return _normal_tail(-high if is_below else low) - _normal_tail(-low if is_below else high)


def at_survival(weibull: bool, shares: Array) -> Array:
    """The noise that this share of the law is beyond."""
    return np.log(-np.log(shares)) if weibull else -special.ndtri(shares)
