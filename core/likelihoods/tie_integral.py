"""The factor of the marginal likelihood at one death time, exact for any number of ties.

    J = ∫ Π_j (1 − e^{−y w_j})^{v_j} e^{−y R} f(y) dy

runs over the weights w_j and counts v_j of those who die, with R the total weight of those who
survive. Its closed form is an alternating sum of 2^d terms. Where the jump is small, J is a gamma
integral times a fast series; elsewhere the trapezoid rule in log y converges geometrically. Among
many ties, those with a small w y enter it through their power sums, so a node's cost is the rest's.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import zeta

from ..data.risk_sets import Layout
from ..numerics.arrays import Array
from ..numerics.compiling import allocation_free, inlined, reduction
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
_FEWEST_SUMMED, _LIGHT = 16, 2.5  # ties; and the w y up to which the series has 13 digits
_LINEAR = 1e-14  # where y times every rate is under this, the integrand is a power of y

# The rows of `workspace`. One array costs a call less than a tuple of them would.
_POWERS, _TERMS, _BENDS = range(3)  # by death: (w / rate)^2m; its parts of a sum, of the curvature
_LOG_SERIES, _SERIES, _MOMENTS = range(3, 6)  # by order: of the correction; the gamma's even ones
_ENVELOPE, _LOG_FACTOR, _STAIRS, _STAIR_TOTALS = range(6, 10)  # by node of `_scan`
_HEAVY, _HEAVY_COPIES, _LIGHT_SERIES = range(10, 13)  # see `_Tied`


class _Tied(NamedTuple):
    """The deaths that are taken one by one, and those that are light up to y = `reach`.

    With t = y / reach, the latter's log is constant + count · log t − half · t + Σ series[m] t^2m.
    """

    weights: Array
    copies: Array
    reach: float
    constant: float
    light: float  # their count
    half: float
    series: Array


def workspace(layout: Layout) -> Array:
    most_ties = (layout.first_survivor - layout.first_dead).max(initial=0)
    return np.empty((_LIGHT_SERIES + 1, max(most_ties, _MOST_NODES)))


@allocation_free
def tie_integrals(
    density: JumpDensity,
    layout: Layout,
    is_wanted: Array,
    piece: Array,
    tilt: Array,
    weights: Array,
    surviving: Array,
    work: Array,
    totals: Array,
    by_risk: Array,
    by_log_weight: Array,
) -> None:
    """Add `log_tie_integral` at some death times to `totals`, and fill in its derivatives there.

    Arrays start with the draws, but `tilt` may have one row for all.
    """
    for draw in range(len(weights)):
        for k in range(len(piece)):
            if is_wanted[draw, k]:
                dead = slice(layout.first_dead[k], layout.first_survivor[k])
                value, by_risk[draw, k] = log_tie_integral(
                    density,
                    piece[k],
                    tilt[draw % len(tilt), k],
                    surviving[draw, k],
                    weights[draw][dead],
                    layout.copies[dead],
                    work,
                    by_log_weight[draw][dead],
                )
                totals[draw] += value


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
            j = primitive(density, piece, tilt, both, 0.0)
            j -= primitive(density, piece, tilt, survivors, 0.0)
            if len(by_log_weight):
                upper = slope(density, piece, tilt, both, 0.0)
                by_log_weight[0] = weights[0] * upper / j
                by_risk = (upper - slope(density, piece, tilt, survivors, 0.0)) / j
            return math.log(j / math.gamma(1.0 + density.order)), by_risk
    tied = _sort_out(density, tilt + survivors, weights, copies, work)
    first, last, start, step, peak = _scan(density, piece, tilt + survivors, tied, work)
    shape, total, mean = total_of(copies) + density.order, 0.0, 0.0
    if shape < 1.0:  # the nodes before the first make a geometric series
        at_first = clamped_exp(work[_ENVELOPE, first] + work[_LOG_FACTOR, first] - peak)
        total = at_first / math.expm1(shape * step)
    shares, moments = work[_TERMS], work[_MOMENTS]
    for j in range(max(len(tied.weights), len(tied.series)) if len(by_log_weight) else 0):
        shares[j], moments[j] = total, 0.0
    for node in range(first, last):
        mass = clamped_exp(work[_ENVELOPE, node] + work[_LOG_FACTOR, node] - peak)
        total += mass
        if len(by_log_weight):
            y = math.exp(start + node * step)
            mean += mass * y
            for j in range(len(tied.weights)):
                shares[j] += mass * _share(tied.weights[j] * y)
            for m in range(len(tied.series)):
                moments[m] += 2 * m * _SINH_SERIES[m] * mass
                mass *= (y / tied.reach) * (y / tied.reach)
    heavy = 0
    for j in range(len(by_log_weight)):
        x, share = weights[j] * tied.reach, 0.0
        if x <= _LIGHT:
            for m in range(len(tied.series) - 1, 0, -1):
                share = (share + moments[m]) * (x * x)
            share += total - 0.5 * mean * weights[j]
        else:
            share, heavy = shares[heavy], heavy + 1
        by_log_weight[j] = share * copies[j] / total
    return peak + math.log(total * step) - math.lgamma(shape), -mean / total


@inlined
def _share(x: float) -> float:
    """x / (e^x − 1): a death's part of the derivative in log y."""
    x = x + 1e-300 if x < 700.0 else 700.0
    return x * clamped_exp(-x) / one_minus_exp(x)


@reduction
def _raise(powers: Array, squares: Array) -> float:
    """Multiply the first by the second, and return their new total."""
    total = 0.0
    for j in range(len(squares)):
        powers[j] *= squares[j]
        total += powers[j]
    return total


@allocation_free
def _sort_out(
    density: JumpDensity, rate: float, weights: Array, copies: Array, work: Array
) -> _Tied:
    count, deaths, series = len(weights), total_of(copies), work[_LIGHT_SERIES]
    if min(count, deaths) < _FEWEST_SUMMED or density.kind == TABLE:
        return _Tied(weights, copies, math.inf, 0.0, 0.0, 0.0, series[:0])
    # The integrand falls faster than a gamma density of this shape, so `_scan` goes no further.
    shape = deaths + 1.0 + density.order
    reach = 1.1 * (shape + math.sqrt(2 * _NEGLIGIBLE * shape) + _NEGLIGIBLE) / rate
    powers, terms, heavy = work[_POWERS][:count], work[_TERMS][:count], 0
    for j in range(count):
        work[_HEAVY, np.uint64(heavy)], work[_HEAVY_COPIES, np.uint64(heavy)] = (
            weights[j],
            copies[j],
        )
        heavy += not weights[j] * reach <= _LIGHT
    for j in range(count):
        powers[j] = copies[j] if weights[j] * reach <= _LIGHT else 0.0
        terms[j] = positive_log(weights[j] * reach + 1e-307)
    constant, light, half = dot(powers, terms), total_of(powers), 0.5 * reach * dot(powers, weights)
    for j in range(count):
        x = weights[j] * reach
        terms[j] = x * x if x <= _LIGHT else 0.0
    series[0], m = 0.0, 0
    while m == 0 or (m < _ORDERS and abs(series[m]) > 1e-14):
        m += 1
        series[m] = _SINH_SERIES[m] * _raise(powers, terms)
    kept = work[_HEAVY][:heavy], work[_HEAVY_COPIES][:heavy]
    return _Tied(kept[0], kept[1], reach, constant, light, half, series[: m + 1])


@allocation_free
def _of_the_light(tied: _Tied, y: float) -> tuple[float, float, float]:
    """Their part of the log integrand, and its first two derivatives in log y."""
    t, power = y / tied.reach, 1.0
    rise = bend = -tied.half * t
    value = rise + tied.constant + tied.light * math.log(t) if tied.light else 0.0
    for m in range(len(tied.series)):
        term, power = tied.series[m] * power, power * t * t
        value, rise, bend = value + term, rise + 2 * m * term, bend + 4 * m * m * term
    return value, rise + tied.light, bend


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
    shape, summed = total_of(copies) + density.order, dot(copies, weights)
    rate += 0.5 * (summed + power)
    # Where the first term of the series is over 2, the last will not be small.
    if rate < 4.0 or (shape * summed / rate) * (summed / rate) > 48.0 * (1.0 + 1.0 / shape):
        return math.nan, 0.0
    powers, squares, log_series = work[_POWERS][:count], work[_TERMS][:count], work[_LOG_SERIES]
    series, moments = work[_SERIES], work[_MOMENTS]
    inverse, own_power, limit = 1.0 / rate, 1.0, 5.0 * rate / (shape + 8.0)
    heavy = int(abs(power) > limit)
    for j in range(count):
        heavy += weights[j] > limit
        powers[j] = positive_log(weights[j] * inverse + 1e-307)
    if heavy:
        return math.nan, 0.0
    log_product = dot(copies, powers)
    for j in range(count):
        powers[j], squares[j] = copies[j], (weights[j] * inverse) * (weights[j] * inverse)
    series[0], moments[0], total, by_rate = 1.0, 1.0, 1.0, 0.0
    for m in range(1, _ORDERS + 1):
        summed = _raise(powers, squares)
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
                powers[j] *= squares[j]
                by_log_weight[j] += 2 * k * _SINH_SERIES[k] * powers[j] * moment / total
    if density.order != 0.0:
        log_product -= density.order * positive_log(rate)
    return log_product + positive_log(total), -mean


@allocation_free
def _log_envelope(density: JumpDensity, rate: float, tied: _Tied, s: float, work: Array) -> float:
    """The log of J's integrand in s = log y, without the scale and m. It has one peak."""
    y, weights = clamped_exp(s), tied.weights
    terms = work[_TERMS][: len(weights)]
    for j in range(len(weights)):
        terms[j] = positive_log(one_minus_exp(weights[j] * y) + 1e-307)
    deaths = dot(tied.copies, terms) + _of_the_light(tied, y)[0]
    return deaths + density.order * s + density.power * log_q(y) - rate * y


@allocation_free
def _peak(density: JumpDensity, rate: float, tied: _Tied, work: Array) -> tuple[float, float]:
    """The place of the peak of `_log_envelope` and the curvature there, by guarded Newton steps."""
    weights, copies, order, power = tied.weights, tied.copies, density.order, density.power
    deaths = total_of(copies) + tied.light
    spread = 0.5 * (dot(copies, weights) + max(power, 0.0)) + tied.half / tied.reach
    low, high = math.log((deaths + order) / (rate + spread)), math.log((deaths + 1 + order) / rate)
    s, curvature = low, 1.0
    shares, bends = work[_TERMS][: len(weights)], work[_BENDS][: len(weights)]
    for _ in range(100):
        y = clamped_exp(s)
        for j in range(len(weights)):
            shares[j] = _share(weights[j] * y)
            bends[j] = shares[j] * (shares[j] + min(weights[j] * y, 700.0) - 1.0)
        x = min(y, 700.0)
        own, light = x / math.expm1(x), _of_the_light(tied, y)
        rise = dot(copies, shares) + light[1] + order + power * (own - 1.0) - rate * y
        curvature = dot(copies, bends) - light[2] + power * own * (own + x - 1.0) + rate * y
        if rise * rise < 1e-14 * curvature:
            break
        low, high = (s, high) if rise > 0.0 else (low, s)
        newton = s + rise / curvature
        s = newton if low < newton < high else 0.5 * (low + high)
    return s, max(curvature, 0.0)


@allocation_free
def _scan(
    density: JumpDensity, piece: int, rate: float, tied: _Tied, work: Array
) -> tuple[int, int, float, float, float]:
    """Evaluate J's integrand from its peak outward, at s = start + node · step.

    Returns the range of nodes, start, step, and the largest log value. `work` receives the
    `_ENVELOPE` and the `_LOG_FACTOR`.
    """
    mode, curvature = _peak(density, rate, tied, work)
    deaths, lowest = total_of(tied.copies) + tied.light, -math.inf
    if deaths + density.order < 1.0:
        # A fraction of a death has too long a tail to follow, so stop where it has a closed form.
        lowest = math.log(_LINEAR / (1.0 + rate + total_of(tied.weights)))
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
            work[_ENVELOPE, node] = _log_envelope(density, rate, tied, s, work)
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
    tied = _sort_out(density, rate, weights, copies, work)
    first, last, start, step, peak = _scan(density, piece, rate, tied, work)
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
        value = _log_envelope(density, rate, tied, s, work) + log_factor(density, piece, s)
        if not -exponential(stream) > value - heights[node]:
            return math.exp(s)
