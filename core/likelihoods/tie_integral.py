"""The factor of the marginal likelihood at one death time, exact for any number of ties.

    J = ∫ Π_j (1 − e^{−y w_j})^{v_j} e^{−y R} f(y) dy

runs over the weights w_j and counts v_j of those who die, with R the total weight of those who
survive. Its closed form is an alternating sum of 2^d terms. Where the jump is small, J is a gamma
integral times a fast series; elsewhere the trapezoid rule in log y converges geometrically.
"""

import math

import numpy as np
from scipy.special import zeta

from ..numerics.arrays import Array
from ..numerics.compiling import allocation_free, compiled
from ..numerics.streams import exponential, uniform
from ..numerics.vector_maths import clamped_exp, dot, one_minus_exp, positive_log, total_of
from .jump_density import (
    LOG_SIZES,
    SIZE_STEP,
    TABLE,
    JumpDensity,
    log_factor,
    log_q,
    primitive,
    slope,
)

_ORDERS = 14
_SINH_SERIES = np.array(
    [0.0]
    + [-((-1) ** k) * zeta(2 * k) / (k * (2 * np.pi) ** (2 * k)) for k in range(1, _ORDERS + 1)]
)
"""log(sinh(x/2) / (x/2)) = Σ _SINH_SERIES[k] x^(2k)."""
_RECIPROCALS = 1 / np.arange(_ORDERS + 1).clip(1)
_MOST_NODES = 1 << 15
_NEGLIGIBLE = 36.0
_LINEAR = 1e-14  # where y times every rate is under this, the integrand is a power of y

# The rows of `workspace`. One array costs a call less than a tuple of them would.
_POWERS, _TERMS, _BENDS = range(3)  # by death: (w / rate)^2m; its parts of a sum, of the curvature
_LOG_SERIES, _SERIES, _MOMENTS = range(3, 6)  # by order: of the correction; the gamma's even ones
_ENVELOPE, _LOG_FACTOR, _STAIRS, _STAIR_TOTALS = range(6, 10)  # by node of `_scan`


@compiled
def workspace(most_ties: int) -> Array:
    return np.empty((_STAIR_TOTALS + 1, max(most_ties, _MOST_NODES)))


@allocation_free
def log_tie_integral(
    density: JumpDensity,
    piece: int,
    tilt: float,
    survivors: float,
    weights: Array,
    copies: Array,
    work: Array,
    by_log_weight: Array,
) -> tuple[float, float]:
    """log(J / (scale · Γ(deaths + order))), and its derivative in R.

    Derivatives are computed only if `by_log_weight` is not empty; it then receives those in log w.
    """
    if density.kind != TABLE:
        value, by_risk = _series(density, tilt + survivors, weights, copies, work, by_log_weight)
        if not math.isnan(value):
            return value, by_risk
        if len(weights) == 1 and copies[0] == 1.0 and weights[0] > 1e-3 * (tilt + survivors):
            both = survivors + weights[0]
            j = primitive(density, 0, tilt, both, 0.0) - primitive(density, 0, tilt, survivors, 0.0)
            if len(by_log_weight):
                upper = slope(density, 0, tilt, both, 0.0)
                by_log_weight[0] = weights[0] * upper / j
                by_risk = (upper - slope(density, 0, tilt, survivors, 0.0)) / j
            return math.log(j / math.gamma(1.0 + density.order)), by_risk
    first, last, start, step, peak = _scan(density, piece, tilt + survivors, weights, copies, work)
    shape, total, mean = total_of(copies) + density.order, 0.0, 0.0
    if shape < 1.0:  # the nodes before the first make a geometric series
        at_first = clamped_exp(work[_ENVELOPE, first] + work[_LOG_FACTOR, first] - peak)
        total = at_first / math.expm1(shape * step)
    by_log_weight[:] = total
    for node in range(first, last):
        mass = clamped_exp(work[_ENVELOPE, node] + work[_LOG_FACTOR, node] - peak)
        total += mass
        if len(by_log_weight):
            y = math.exp(start + node * step)
            mean += mass * y
            for j in range(len(weights)):
                x = max(weights[j] * y, 1e-300)
                by_log_weight[j] += mass * x * clamped_exp(-x) / one_minus_exp(x)
    for j in range(len(by_log_weight)):
        by_log_weight[j] *= copies[j] / total
    return peak + math.log(total * step) - math.lgamma(shape), -mean / total


@allocation_free
def _series(
    density: JumpDensity,
    rate: float,
    weights: Array,
    copies: Array,
    work: Array,
    by_log_weight: Array,
) -> tuple[float, float]:
    """Expand around a gamma integral, by 1 − e^−x = x e^(−x/2) sinh(x/2) / (x/2). NaN if slow."""
    count, power = len(weights), density.power
    shape, summed, largest = total_of(copies), dot(copies, weights), abs(power)
    for j in range(count):
        largest = max(largest, weights[j])
    shape, rate = shape + density.order, rate + 0.5 * (summed + power)
    if rate < 4.0 or largest * (shape + 8.0) > 5.0 * rate:
        return math.nan, 0.0
    powers, log_series = work[_POWERS], work[_LOG_SERIES]
    series, moments = work[_SERIES], work[_MOMENTS]
    inverse, own_power, log_product, product = 1.0 / rate, 1.0, 0.0, 1.0
    for j in range(count):
        powers[j] = copies[j]
        if copies[j] == 1.0:
            product *= weights[j] * inverse
        else:
            log_product += copies[j] * math.log(weights[j] * inverse)
        if product < 1e-40:
            log_product, product = log_product + math.log(product), 1.0
    series[0], moments[0], total, by_rate = 1.0, 1.0, 1.0, 0.0
    for m in range(1, _ORDERS + 1):
        summed = 0.0
        for j in range(count):
            powers[j] *= (weights[j] * inverse) ** 2
            summed += powers[j]
        own_power *= inverse * inverse
        log_series[m] = m * _SINH_SERIES[m] * (summed + power * own_power)
        coefficient = 0.0
        for k in range(1, m + 1):
            coefficient += log_series[k] * series[m - k]
        series[m] = coefficient * _RECIPROCALS[m]
        moments[m] = moments[m - 1] * (shape + 2 * m - 2) * (shape + 2 * m - 1)
        total += series[m] * moments[m]
        by_rate += 2 * m * series[m] * moments[m]
        # A term can vanish by chance, so its parts must be small too.
        parts = abs(_SINH_SERIES[m]) * (summed + abs(power) * own_power)
        if max(abs(series[m]), parts) * moments[m] < 1e-11:
            break
    else:
        return math.nan, 0.0
    mean = (shape + by_rate / total) * inverse
    if len(by_log_weight):
        for j in range(count):
            by_log_weight[j], powers[j] = copies[j] * (1.0 - 0.5 * mean * weights[j]), copies[j]
        for k in range(1, m + 1):
            moment = 0.0
            for i in range(m - k + 1):
                moment += series[i] * moments[i + k]
            for j in range(count):
                powers[j] *= (weights[j] * inverse) ** 2
                by_log_weight[j] += 2 * k * _SINH_SERIES[k] * powers[j] * moment / total
    if density.order != 0.0:
        log_product -= density.order * positive_log(rate)
    return log_product + positive_log(product * total), -mean


@allocation_free
def _log_envelope(
    density: JumpDensity, rate: float, weights: Array, copies: Array, s: float, work: Array
) -> float:
    """The log of J's integrand in s = log y, without the scale and m. It has one peak."""
    y = clamped_exp(s)
    terms = work[_TERMS, : len(weights)]
    for j in range(len(weights)):
        terms[j] = positive_log(one_minus_exp(weights[j] * y) + 1e-307)
    return dot(copies, terms) + density.order * s + density.power * log_q(y) - rate * y


@allocation_free
def _peak(
    density: JumpDensity, rate: float, weights: Array, copies: Array, work: Array
) -> tuple[float, float]:
    """The place of the peak of `_log_envelope` and the curvature there, by guarded Newton steps."""
    count, order, power = len(weights), density.order, density.power
    deaths, spread = total_of(copies), 0.5 * (dot(copies, weights) + max(power, 0.0))
    low, high = math.log((deaths + order) / (rate + spread)), math.log((deaths + 1 + order) / rate)
    s, curvature = low, 1.0
    shares, bends = work[_TERMS, :count], work[_BENDS, :count]
    for _ in range(100):
        y = clamped_exp(s)
        for j in range(count):
            x = min(weights[j] * y + 1e-300, 700.0)
            shares[j] = x * clamped_exp(-x) / one_minus_exp(x)
            bends[j] = shares[j] * (shares[j] + x - 1.0)
        x = min(y, 700.0)
        own = x / math.expm1(x)
        rise = dot(copies, shares) + order + power * (own - 1.0) - rate * y
        curvature = dot(copies, bends) + power * own * (own + x - 1.0) + rate * y
        if rise * rise < 1e-14 * curvature:
            break
        low, high = (s, high) if rise > 0.0 else (low, s)
        newton = s + rise / curvature
        s = newton if low < newton < high else 0.5 * (low + high)
    return s, max(curvature, 0.0)


@allocation_free
def _scan(
    density: JumpDensity, piece: int, rate: float, weights: Array, copies: Array, work: Array
) -> tuple[int, int, float, float, float]:
    """Evaluate J's integrand from its peak outward, at s = start + node · step.

    Returns the range of nodes, start, step, and the largest log value. `work` receives the
    `_ENVELOPE` and the `_LOG_FACTOR`.
    """
    mode, curvature = _peak(density, rate, weights, copies, work)
    deaths, lowest = total_of(copies), -math.inf
    if deaths + density.order < 1.0:
        # A fraction of a death has too long a tail to follow, so stop where it has a closed form.
        lowest = math.log(_LINEAR / (1.0 + rate + total_of(weights)))
        lowest = min(lowest, LOG_SIZES[0]) if density.kind == TABLE else lowest
    # The second bound resolves the cliff that Π(1 − e^−wy) has at y = log(d) / w.
    step = min(0.6 / math.sqrt(curvature + 4.5), 0.28 / (1.0 + math.log(max(deaths, 1.0))))
    if density.kind == TABLE:
        step = min(step, 0.1)
    middle = _MOST_NODES // 2
    start, peak, first, last = mode - middle * step, -math.inf, middle, middle
    for direction in range(1, -2, -2):
        node = middle if direction > 0 else middle - 1
        while 0 <= node < _MOST_NODES:
            s = start + node * step
            work[_ENVELOPE, node] = _log_envelope(density, rate, weights, copies, s, work)
            work[_LOG_FACTOR, node] = log_factor(density, piece, s)
            peak = max(peak, work[_ENVELOPE, node] + work[_LOG_FACTOR, node])
            first, last = min(first, node), max(last, node + 1)
            if not work[_ENVELOPE, node] > peak - _NEGLIGIBLE or (direction < 0 and s < lowest):
                break
            node += direction
    return first, last, start, step, peak


@allocation_free
def draw_jump(
    density: JumpDensity,
    piece: int,
    rate: float,
    weights: Array,
    copies: Array,
    stream: Array,
    work: Array,
) -> float:
    """A y whose density is J's integrand, by rejection from a staircase over its one peak."""
    first, last, start, step, peak = _scan(density, piece, rate, weights, copies, work)
    heights, totals = work[_STAIRS], work[_STAIR_TOTALS]
    shape, tail = total_of(copies) + density.order, 0.0
    if shape < 1.0:
        tail = clamped_exp(work[_ENVELOPE, first] + work[_LOG_FACTOR, first] - peak) / shape / step
    total = tail
    for node in range(first, last - 1):
        highest = max(work[_LOG_FACTOR, node], work[_LOG_FACTOR, node + 1])
        if density.kind == TABLE:
            low, high = start + node * step, start + (node + 1) * step
            for point in range(math.ceil(low / SIZE_STEP), math.floor(high / SIZE_STEP) + 1):
                highest = max(highest, log_factor(density, piece, SIZE_STEP * point))
        heights[node] = highest + max(work[_ENVELOPE, node], work[_ENVELOPE, node + 1])
        total += clamped_exp(heights[node] - peak)
        totals[node] = total
    while True:
        node, target = first, uniform(stream) * total
        if target < tail:
            return math.exp(start + first * step - exponential(stream) / shape)
        while totals[node] < target:
            node += 1
        s = start + (node + uniform(stream)) * step
        value = _log_envelope(density, rate, weights, copies, s, work) + log_factor(
            density, piece, s
        )
        if not -exponential(stream) > value - heights[node]:
            return math.exp(s)
