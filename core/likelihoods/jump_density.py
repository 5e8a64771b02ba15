"""The Lévy densities that the engine handles, and their Laplace exponents.

In the jump size y = −log(1 − x), and per unit of the base's cumulative hazard,

    f(y) = scale · y^(order − 1) · q(y)^power · exp(−tilt · y) · m(y),   q(y) = (1 − e^−y) / y.

The beta, gamma and compound Poisson processes have m = 1. Any other process tabulates m.
The exponent is ψ(r) = ∫ (1 − e^−ry) f(y) dy = scale · (Φ(tilt + r) − Φ(tilt)).
"""

import math
from typing import NamedTuple

import numpy as np

from ..numerics.arrays import Array
from ..numerics.compiling import allocation_free, inlined
from ..numerics.vector_maths import (
    clamped_exp,
    far_mean_digamma,
    is_far,
    mean_digamma,
    mean_trigamma,
    one_minus_exp,
    positive_log,
)

GAMMA, BETA, COMPOUND, TABLE = range(4)
LOG_SIZES = np.arange(-4600, 321) * 0.01
"""Where log m is tabulated, in log y. It is linear between the points and constant outside."""
LOG_RISKS = np.arange(-600, 801) * 0.05
"""Where log ψ and its slope are tabulated, in log r."""

_SMALL_ORDER = 0.01


class JumpDensity(NamedTuple):
    """All of f but `scale` and `tilt`, which can vary with time and from draw to draw."""

    kind: int
    order: float
    power: float
    decays: bool = False  # scale and tilt fall as exp(−A(t)), as in the Dirichlet process
    log_factor: Array = np.zeros((0, 0))  # (piece of time, LOG_SIZES), at most 0
    log_exponent: Array = np.zeros((0, 0, 0))  # (piece of time, value or slope, LOG_RISKS)


@inlined
def log_q(y: float) -> float:
    return positive_log(one_minus_exp(y) / y) if y > 1e-300 else 0.0


@allocation_free
def log_factor(density: JumpDensity, piece: int, log_size: float) -> float:
    """log m."""
    if density.kind != TABLE:
        return 0.0
    table = density.log_factor[piece]
    place = min(max((log_size + 46.0) * 100.0, 0.0), len(table) - 1.000001)
    index = int(place)
    return table[index] + (place - index) * (table[index + 1] - table[index])


@allocation_free
def _tabulated_exponent(table: Array, risk: float) -> tuple[float, float]:
    """ψ and ψ′ by cubic Hermite interpolation of log ψ in log r."""
    if risk <= 0.0:
        return 0.0, 0.0
    place = (math.log(risk) + 30.0) * 20.0
    index = int(min(max(place, 0.0), table.shape[1] - 2))
    s = min(max(place - index, 0.0), 1.0)
    rise, first, last = table[0, index + 1] - table[0, index], table[1, index], table[1, index + 1]
    square, cube = 3 * rise - 0.1 * first - 0.05 * last, 0.05 * (first + last) - 2 * rise
    slope = 0.05 * first + s * (2 * square + 3 * s * cube)
    inside = table[0, index] + s * (0.05 * first + s * (square + s * cube))
    value = math.exp(inside + slope * (place - index - s))
    return value, 20.0 * slope * value / risk


@allocation_free
def primitive(density: JumpDensity, piece: int, tilt: float, risk: float, width: float) -> float:
    """Φ(tilt + risk), averaged over a further `width` where the tilt decays."""
    z, a = tilt + risk, density.order
    if density.kind == GAMMA:
        return math.log(z)
    if density.kind == BETA:
        return mean_digamma(z, width)
    if density.kind == TABLE:
        return _tabulated_exponent(density.log_exponent[piece], risk)[0]
    # −B(a, z), which for small a is nearly the constant −Γ(a); that is then taken out.
    growth = a * mean_digamma(z, a)
    if a < _SMALL_ORDER:
        return -math.gamma(a) * math.expm1(-growth)
    return -math.exp(math.lgamma(a) - growth)


@allocation_free
def slope(density: JumpDensity, piece: int, tilt: float, risk: float, width: float) -> float:
    """The derivative of `primitive` in the risk."""
    z, a = tilt + risk, density.order
    if density.kind == GAMMA:
        return 1.0 / z
    if density.kind == BETA:
        return mean_trigamma(z, width)
    if density.kind == TABLE:
        return _tabulated_exponent(density.log_exponent[piece], risk)[1]
    growth = a * mean_digamma(z, a)
    return math.exp(math.lgamma(1.0 + a) - growth) * mean_trigamma(z, a)


@allocation_free
def primitives(
    density: JumpDensity, piece: Array, tilt: Array, risk: Array, mass: Array, out: Array
) -> None:
    """`primitive` for every cell: a vector pass, and then the few cells that it gets wrong."""
    a, kind, spread = density.order, density.kind, 1.0 if density.decays else 0.0
    if kind == GAMMA:
        for k in range(len(out)):
            out[k] = positive_log(tilt[k] + risk[k])
        return
    if kind == BETA:
        for k in range(len(out)):
            out[k] = far_mean_digamma(tilt[k] + risk[k], spread * mass[k])
    elif kind == COMPOUND:
        whole = math.gamma(a)
        for k in range(len(out)):
            out[k] = a * far_mean_digamma(tilt[k] + risk[k], a)
        if a < _SMALL_ORDER:
            for k in range(len(out)):
                out[k] = whole * one_minus_exp(out[k])
        else:
            for k in range(len(out)):
                out[k] = -whole * clamped_exp(-out[k])
    for k in range(len(out)):
        width = spread * mass[k]
        if kind == TABLE or not is_far(tilt[k] + risk[k], width + a):
            out[k] = primitive(density, piece[k], tilt[k], risk[k], width) if mass[k] > 0 else 0.0
