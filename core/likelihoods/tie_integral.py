"""The factor of the marginal likelihood at one death time, exact for any number of ties.

    J = ∫ Π_j (1 − e^{−y w_j}) e^{−y R} f(y) dy

runs over the weights w_j of those who die, with R the total weight of those who survive. Its
closed form is an alternating sum of 2^d terms. Where the jump is small, J is a gamma integral
times a fast series; elsewhere the trapezoid rule in log y converges geometrically.
"""

import math

import numpy as np
from scipy.special import zeta

from ..numerics.arrays import Array
from ..numerics.compiling import allocation_free, compiled
from ..numerics.vector_maths import clamped_exp, one_minus_exp, positive_log, total_of
from .jump_density import TABLE, JumpDensity, log_factor, log_q, primitive, slope

_TERMS = 14
_SINH_SERIES = np.array(
    [0.0]
    + [-((-1) ** k) * zeta(2 * k) / (k * (2 * np.pi) ** (2 * k)) for k in range(1, _TERMS + 1)]
)
"""log(sinh(x/2) / (x/2)) = Σ _SINH_SERIES[k] x^(2k)."""
_RECIPROCALS = 1 / np.arange(_TERMS + 1).clip(1)
_MOST_NODES = 1 << 15
_NEGLIGIBLE = 36.0


@compiled
def workspace(most_ties: int) -> Array:
    """Scratch memory for the functions of this module."""
    return np.empty((4, max(most_ties, _MOST_NODES)))


@allocation_free
def log_tie_integral(
    density: JumpDensity,
    piece: int,
    tilt: float,
    survivors: float,
    weights: Array,
    work: Array,
    by_log_weight: Array,
) -> tuple[float, float]:
    """log(J / (scale · Γ(deaths + order))), and its derivative in R.

    Derivatives are computed only if `by_log_weight` is not empty; it then receives those in log w.
    """
    if density.kind != TABLE:
        value, by_risk = _series(density, tilt + survivors, weights, work, by_log_weight)
        if not math.isnan(value):
            return value, by_risk
        if len(weights) == 1 and weights[0] > 1e-3 * (tilt + survivors):
            both = survivors + weights[0]
            j = primitive(density, 0, tilt, both, 0.0) - primitive(density, 0, tilt, survivors, 0.0)
            if len(by_log_weight):
                upper = slope(density, 0, tilt, both, 0.0)
                by_log_weight[0] = weights[0] * upper / j
                by_risk = (upper - slope(density, 0, tilt, survivors, 0.0)) / j
            return math.log(j / math.gamma(1.0 + density.order)), by_risk
    first, last, start, step, peak = scan(density, piece, tilt + survivors, weights, work)
    total, mean = 0.0, 0.0
    by_log_weight[:] = 0.0
    for node in range(first, last):
        mass = clamped_exp(work[0, node] + work[1, node] - peak)
        total += mass
        if len(by_log_weight):
            y = math.exp(start + node * step)
            mean += mass * y
            for j in range(len(weights)):
                x = max(weights[j] * y, 1e-300)
                by_log_weight[j] += mass * x * clamped_exp(-x) / one_minus_exp(x)
    for j in range(len(by_log_weight)):
        by_log_weight[j] /= total
    return peak + math.log(total * step) - math.lgamma(len(weights) + density.order), -mean / total


@allocation_free
def _series(
    density: JumpDensity, rate: float, weights: Array, work: Array, by_log_weight: Array
) -> tuple[float, float]:
    """Expand around a gamma integral, by 1 − e^−x = x e^(−x/2) sinh(x/2) / (x/2). NaN if slow."""
    count, power = len(weights), density.power
    shape, summed, largest = count + density.order, 0.0, abs(power)
    for j in range(count):
        summed += weights[j]
        largest = max(largest, weights[j])
    rate += 0.5 * (summed + power)
    if rate < 4.0 or largest * (shape + 8.0) > 5.0 * rate:
        return math.nan, 0.0
    # Row 0 of `work` holds powers of w / rate; row 1 the series of the log of the correction,
    # row 2 that of the correction itself, and row 3 the gamma distribution's even moments.
    inverse, own_power, log_product, product = 1.0 / rate, 1.0, 0.0, 1.0
    for j in range(count):
        work[0, j] = 1.0
        product *= weights[j] * inverse
        if product < 1e-40:
            log_product, product = log_product + math.log(product), 1.0
    work[2, 0], work[3, 0], total, by_rate = 1.0, 1.0, 1.0, 0.0
    for m in range(1, _TERMS + 1):
        powers = 0.0
        for j in range(count):
            work[0, j] *= (weights[j] * inverse) ** 2
            powers += work[0, j]
        own_power *= inverse * inverse
        work[1, m] = m * _SINH_SERIES[m] * (powers + power * own_power)
        coefficient = 0.0
        for k in range(1, m + 1):
            coefficient += work[1, k] * work[2, m - k]
        work[2, m] = coefficient * _RECIPROCALS[m]
        work[3, m] = work[3, m - 1] * (shape + 2 * m - 2) * (shape + 2 * m - 1)
        total += work[2, m] * work[3, m]
        by_rate += 2 * m * work[2, m] * work[3, m]
        # A term can vanish by chance, so its parts must be small too.
        parts = abs(_SINH_SERIES[m]) * (powers + abs(power) * own_power)
        if max(abs(work[2, m]), parts) * work[3, m] < 1e-11:
            break
    else:
        return math.nan, 0.0
    mean = (shape + by_rate / total) * inverse
    if len(by_log_weight):
        for j in range(count):
            by_log_weight[j], work[0, j] = 1.0 - 0.5 * mean * weights[j], 1.0
        for k in range(1, m + 1):
            moment = 0.0
            for i in range(m - k + 1):
                moment += work[2, i] * work[3, i + k]
            for j in range(count):
                work[0, j] *= (weights[j] * inverse) ** 2
                by_log_weight[j] += 2 * k * _SINH_SERIES[k] * work[0, j] * moment / total
    if density.order != 0.0:
        log_product -= density.order * positive_log(rate)
    return log_product + positive_log(product * total), -mean


@allocation_free
def log_envelope(
    density: JumpDensity, rate: float, weights: Array, s: float, spare: Array
) -> float:
    """The log of J's integrand in s = log y, without the scale and m. It has one peak."""
    y = clamped_exp(s)
    terms = spare[: len(weights)]
    for j in range(len(weights)):
        terms[j] = positive_log(one_minus_exp(weights[j] * y) + 1e-307)
    return total_of(terms) + density.order * s + density.power * log_q(y) - rate * y


@allocation_free
def _peak(density: JumpDensity, rate: float, weights: Array, work: Array) -> tuple[float, float]:
    """The place of the peak of `log_envelope` and the curvature there, by guarded Newton steps."""
    count, order, power = len(weights), density.order, density.power
    spread = 0.5 * (total_of(weights) + max(power, 0.0))
    low, high = math.log((count + order) / (rate + spread)), math.log((count + 1 + order) / rate)
    s, curvature = low, 1.0
    shares, bends = work[2, :count], work[3, :count]
    for _ in range(100):
        y = clamped_exp(s)
        for j in range(count):
            x = min(weights[j] * y + 1e-300, 700.0)
            shares[j] = x * clamped_exp(-x) / one_minus_exp(x)
            bends[j] = shares[j] * (shares[j] + x - 1.0)
        x = min(y, 700.0)
        own = x / math.expm1(x)
        rise = total_of(shares) + order + power * (own - 1.0) - rate * y
        curvature = total_of(bends) + power * own * (own + x - 1.0) + rate * y
        if rise * rise < 1e-14 * curvature:
            break
        low, high = (s, high) if rise > 0.0 else (low, s)
        newton = s + rise / curvature
        s = newton if low < newton < high else 0.5 * (low + high)
    return s, max(curvature, 0.0)


@allocation_free
def scan(
    density: JumpDensity, piece: int, rate: float, weights: Array, work: Array
) -> tuple[int, int, float, float, float]:
    """Evaluate J's integrand from its peak outward, at s = start + node · step.

    Returns the range of nodes, start, step, and the largest log value. Row 0 of `work` receives
    `log_envelope`, and row 1 log m.
    """
    mode, curvature = _peak(density, rate, weights, work)
    # The second bound resolves the cliff that Π(1 − e^−wy) has at y = log(d) / w.
    step = min(0.6 / math.sqrt(curvature + 4.5), 0.28 / (1.0 + math.log(len(weights))))
    if density.kind == TABLE:
        step = min(step, 0.1)
    middle = _MOST_NODES // 2
    start, peak, first, last = mode - middle * step, -math.inf, middle, middle
    for direction in range(1, -2, -2):
        node = middle if direction > 0 else middle - 1
        while 0 <= node < _MOST_NODES:
            s = start + node * step
            work[0, node] = log_envelope(density, rate, weights, s, work[2])
            work[1, node] = log_factor(density, piece, s)
            peak = max(peak, work[0, node] + work[1, node])
            first, last = min(first, node), max(last, node + 1)
            if not work[0, node] > peak - _NEGLIGIBLE:
                break
            node += direction
    return first, last, start, step, peak
