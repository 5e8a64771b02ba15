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
from ..numerics.vector_maths import clamped_exp, one_minus_exp, positive_log

GAMMA, BETA, COMPOUND, TABLE = range(4)
_SIZES_PER_UNIT, _RISKS_PER_UNIT = 100, 20
SIZE_STEP, _RISK_STEP = 1 / _SIZES_PER_UNIT, 1 / _RISKS_PER_UNIT
LOG_SIZES = np.arange(-4600, 321) * SIZE_STEP
"""Where log m is tabulated, in log y. It is linear between the points and constant outside."""
LOG_RISKS = np.arange(-600, 801) * _RISK_STEP
"""Where log ψ and its slope are tabulated, in log r."""

_SMALL_ORDER = 0.01
_ASYMPTOTIC_FROM = 12.0  # where the series for digamma reach double precision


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
    place = min(max((log_size - LOG_SIZES[0]) * _SIZES_PER_UNIT, 0.0), len(table) - 1.000001)
    index = int(place)
    return table[index] + (place - index) * (table[index + 1] - table[index])


@allocation_free
def _tabulated_exponent(table: Array, risk: float) -> tuple[float, float]:
    """ψ and ψ′ by cubic Hermite interpolation of log ψ in log r."""
    if risk <= 0.0:
        return 0.0, 0.0
    place = (math.log(risk) - LOG_RISKS[0]) * _RISKS_PER_UNIT
    index = int(min(max(place, 0.0), table.shape[1] - 2))
    s = min(max(place - index, 0.0), 1.0)
    logs, slopes = table[0], table[1]
    rise = logs[index + 1] - logs[index]
    first, last = _RISK_STEP * slopes[index], _RISK_STEP * slopes[index + 1]
    square, cube = 3 * rise - 2 * first - last, first + last - 2 * rise
    slope = first + s * (2 * square + 3 * s * cube)
    inside = logs[index] + s * (first + s * (square + s * cube))
    value = math.exp(inside + slope * (place - index - s))
    return value, _RISKS_PER_UNIT * slope * value / risk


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


def total_primitives(
    density: JumpDensity, piece: Array, tilt: Array, mass: Array, risk: Array, slopes: bool = False
) -> tuple[Array, Array]:
    """Σ mass · Φ over the cells, and any derivatives in the risk. Arrays are (draws or 1, cell)."""
    values, by_risk = np.empty(risk.shape), np.empty((len(risk), risk.shape[1] * slopes))
    _primitives_by_draw(density, piece, tilt, mass, risk, values, by_risk)
    return (mass * values).sum(axis=1), by_risk


@allocation_free
def _primitives_by_draw(
    density: JumpDensity,
    piece: Array,
    tilt: Array,
    mass: Array,
    risk: Array,
    values: Array,
    by_risk: Array,
) -> None:
    for draw in range(len(risk)):
        own, masses = tilt[draw % len(tilt)], mass[draw % len(mass)]
        _primitives(density, piece, own, risk[draw], masses, values[draw])
        for k in range(by_risk.shape[1]):
            width, by_risk[draw, k] = masses[k] if density.decays else 0.0, 0.0
            if masses[k] > 0.0:
                by_risk[draw, k] = masses[k] * slope(
                    density, piece[k], own[k], risk[draw, k], width
                )


@allocation_free
def _primitives(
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


@inlined
def far_mean_digamma(z: float, width: float) -> float:
    """`mean_digamma` where `is_far`, without branches."""
    middle = z + 0.5 * width
    r = 1.0 / middle
    q = r * r
    series = 1 / 240 - q * (1 / 132 - q * (691 / 32760))
    tail = q * (1 / 12 - q * (1 / 120 - q * (1 / 252 - q * series)))
    digamma = positive_log(middle) - 0.5 * r - tail
    v = width * width * q
    return digamma - v * ((1.0 + r + q * (0.5 - q * (1 / 6))) * (1 / 24) + v * (1 / 320))


@inlined
def is_far(z: float, width: float) -> bool:
    return z >= _ASYMPTOTIC_FROM and z >= 500.0 * width


@allocation_free
def mean_digamma(z: float, width: float) -> float:
    """(log Γ(z + width) − log Γ(z)) / width without cancellation; digamma(z) at width 0."""
    if width > 0.02 and z < 500.0 * width:
        return (math.lgamma(z + width) - math.lgamma(z)) / width
    total = 0.0
    while z < _ASYMPTOTIC_FROM:
        total -= math.log1p(width / z) / width if width > 1e-17 * z else 1.0 / z
        z += 1.0
    return total + far_mean_digamma(z, width)


@allocation_free
def mean_trigamma(z: float, width: float) -> float:
    """The derivative of `mean_digamma` in z."""
    total = 0.0
    while z < _ASYMPTOTIC_FROM:
        total += 1.0 / (z * (z + width))
        z += 1.0
    if z < 500.0 * width:
        return total + (far_mean_digamma(z + width, 0.0) - far_mean_digamma(z, 0.0)) / width
    r = 1.0 / (z + 0.5 * width)
    q = r * r
    series = 1 / 6 - q * (1 / 30 - q * (1 / 42 - q * (1 / 30 - q * (5 / 66))))
    return total + r + q * (0.5 + r * (series + width * width * (1.0 + 1.5 * r + q) / 12))
