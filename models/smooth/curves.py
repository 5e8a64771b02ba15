"""Curves whose log hazard is piecewise linear in log time, beside a background that is in steps."""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ...core.curves.interface import SmoothCurves
from ...core.numerics.arrays import Array, group_rows
from ...core.numerics.compiling import allocation_free, compiled
from ...core.numerics.vector_maths import clamped_exp, one_minus_exp, positive_log
from .background import RATE, START, TOTAL, Backgrounds
from .grid import power_of

_NODES, _WEIGHTS = (np.array(np.polynomial.legendre.leggauss(4)) + np.array([[1], [0]])) / 2
_PANEL = 0.7  # the most that a panel of the quadrature spans in log time, log hazard or log S
_VANISHED = 45.0
_MOST_SHAPES = 200  # of curves under tv(), that are inverted one shape at a time
_MOST_PANELS = 100_000  # to each end; only absurd draws, as from a damaged file, need more
_HIGHEST = 300.0  # of a log hazard in log time, so that its product with a weight is finite
_INTENSITY, _POWER, _BEFORE = range(3)
_NOW, _PARTS, _LOSSES, _SO_FAR = range(4)  # rows of a walk's scratch memory, by cause


class _Want(IntEnum):
    FALL, LOG_HAZARD, CROSSING, AREA, INCIDENCE, LOST = range(6)


class Hazards(NamedTuple):
    """`baseline` is (draw, cause, level or slope, knot), and `effects` has a column axis too.

    `covariates` is (curve, cause, column), and `weights` is (draw, curve, cause). After the last
    knot the hazard is constant, and its level may be −inf.
    """

    knots: Array
    shift: float
    baseline: Array
    effects: Array
    covariates: Array
    weights: Array


class _Curve(NamedTuple):
    """`table` is (quantity, cause, knot). Intensities are hazards for each unit of log time."""

    knots: Array
    shift: float
    table: Array
    weights: Array
    steps: Array
    age: float


class PiecewiseCurves(SmoothCurves):
    def __init__(self, hazards: Hazards, backgrounds: Backgrounds | None = None) -> None:
        self.hazards = hazards
        self.backgrounds = backgrounds or Backgrounds.nothing(hazards.weights.shape[1])

    def _ask(self, want: _Want, at: Array, start: float | Array = 0.0, rate: float = 0.0) -> Array:
        starts, at = np.array(start, float, ndmin=1), np.array(at, float, ndmin=3, order="C")
        return _ask(self.hazards, self.backgrounds, want, at, starts, float(rate))

    def log_survival(self, times: Array) -> Array:
        return -self._ask(_Want.FALL, times)[..., 0]

    def log_hazard(self, times: Array) -> Array:
        return self._ask(_Want.LOG_HAZARD, times)[..., 0]

    def crossing(self, levels: Array) -> Array:
        return self._ask(_Want.CROSSING, -levels)[..., 0]

    def lifetimes(self, starts: Array, falls: Array) -> Array:
        own = self.hazards
        if own.weights.shape[2] > 1 or self.backgrounds.steps[RATE].any():
            return super().lifetimes(starts, falls)
        if not own.effects.shape[2]:
            return _proportional_lifetimes(own, starts.clip(0), np.ascontiguousarray(falls))
        kinds = np.unique(own.covariates[:, 0], axis=0, return_inverse=True)[1].ravel()
        if kinds.max() >= _MOST_SHAPES:
            return super().lifetimes(starts, falls)
        result = np.empty_like(falls)
        for rows in group_rows(kinds, 1):
            part = own._replace(covariates=own.covariates[rows], weights=own.weights.take(rows, 1))
            result[:, rows] = _proportional_lifetimes(
                part, starts[rows].clip(0), falls.take(rows, 1)
            )
        return result

    def area(self, start: float, ends: Array) -> Array:
        return self.discounted_area(start, ends, 0.0)

    def discounted_area(self, start: float, ends: Array, rate: float) -> Array:
        return self._ask(_Want.AREA, ends, start, rate)[..., 0]

    def incidence(self, start: float | Array, times: Array) -> Array:
        if times.ndim > 1:
            return self._ask(_Want.INCIDENCE, times, start)
        distinct, index = np.unique(times, return_inverse=True)
        return self._ask(_Want.INCIDENCE, distinct, start)[:, :, index]

    def time_lost(self, start: float, ends: Array) -> Array:
        return self._ask(_Want.LOST, ends, start)

    def without_background(self) -> "PiecewiseCurves":
        return PiecewiseCurves(self.hazards)

    def of_cause(self, cause: int) -> "PiecewiseCurves":
        own = self.hazards
        lines, effects, covariates = (
            x.take([cause], 1) for x in (own.baseline, own.effects, own.covariates)
        )
        return PiecewiseCurves(
            Hazards(own.knots, own.shift, lines, effects, covariates, own.weights.take([cause], 2))
        )


@compiled
def _ask(
    own: Hazards, backgrounds: Backgrounds, want: _Want, at: Array, starts: Array, rate: float
) -> Array:
    """As (draw, curve, k, cause or 1). `at` and `starts` may be shared by draws or by curves."""
    draws, curves, causes = own.weights.shape
    result = np.zeros((draws, curves, at.shape[2], causes if want >= _Want.INCIDENCE else 1))
    table, spare = np.empty((3, causes, len(own.knots))), np.empty((4, causes))
    clock = np.log(own.knots + own.shift)
    is_new = np.ones(curves, np.bool_)
    for curve in range(1, curves):
        is_new[curve] = (own.covariates[curve] != own.covariates[curve - 1]).any()
    for draw in range(draws):
        for curve in range(curves):
            if is_new[curve]:
                _fill(clock, own.baseline[draw], own.effects[draw], own.covariates[curve], table)
            steps = backgrounds.steps[:, backgrounds.first[curve] : backgrounds.stop[curve]]
            one = _Curve(
                own.knots, own.shift, table, own.weights[draw, curve], steps, backgrounds.age[curve]
            )
            asked, found = at[draw % len(at), curve % at.shape[1]], result[draw, curve]
            if want >= _Want.AREA:
                _walk(one, starts[curve % len(starts)], asked, rate, want, found, spare)
                continue
            for k in range(len(asked)):
                if want == _Want.CROSSING:
                    found[k, 0] = _crossing(one, asked[k])
                else:
                    fall, hazard = _at(one, asked[k])
                    found[k, 0] = fall if want == _Want.FALL else np.log(hazard)
    return result


@compiled
def _proportional_lifetimes(own: Hazards, starts: Array, falls: Array) -> Array:
    """All curves are powers of one, whose inverse has a closed form. Short loops vectorise."""
    result, table = np.empty_like(falls), np.empty((3, 1, len(own.knots)))
    origins = own.knots + own.shift
    clock, first = np.log(origins), np.searchsorted(own.knots[1:], starts)
    along = np.log1p((starts - own.knots[first]) / origins[first])
    picked, segment = np.empty((4, len(starts))), np.empty(len(starts), np.uint64)
    for draw in range(len(falls)):
        _fill(clock, own.baseline[draw], own.effects[draw], own.covariates[0], table)
        totals, times, weights = table[_BEFORE, 0], result[draw], own.weights[draw].ravel()
        power, rise, before, origin = picked[0], picked[1], picked[2], picked[3]
        rises = table[_INTENSITY, 0] / table[_POWER, 0]
        for i in range(len(times)):
            j = np.uint64(first[i])
            power[i], rise[i], before[i] = table[_POWER, 0, j], rises[j], totals[j]
        for i in range(len(times)):
            passed = before[i] - rise[i] * one_minus_exp(-power[i] * along[i])
            times[i] = passed + falls[draw, i] / weights[i]
        segment[:] = 0
        for total in totals[1:]:
            for i in range(len(times)):
                segment[i] += np.uint64(total < times[i])
        for i in range(len(times)):
            j = segment[i]
            power[i], rise[i], before[i] = table[_POWER, 0, j], rises[j], totals[j]
            origin[i] = origins[j]
        for i in range(len(times)):
            growth = max(1.0 + (times[i] - before[i]) / rise[i], 1e-300)
            time = origin[i] * clamped_exp(positive_log(growth) / power[i]) - own.shift
            times[i] = max(time, starts[i]) if growth < math.inf else math.inf
    return result


@allocation_free
def _fill(clock: Array, baseline: Array, effects: Array, covariates: Array, table: Array) -> None:
    for cause in range(len(baseline)):
        before = 0.0
        for j in range(len(clock)):
            level, slope = baseline[cause, 0, j] + clock[j], baseline[cause, 1, j]
            for column in range(effects.shape[1]):
                level += covariates[cause, column] * effects[cause, column, 0, j]
                slope += covariates[cause, column] * effects[cause, column, 1, j]
            intensity, power = math.exp(min(level, _HIGHEST)), power_of(slope)
            table[_INTENSITY, cause, j], table[_POWER, cause, j] = intensity, power
            table[_BEFORE, cause, j] = before
            if j + 1 < len(clock):
                before -= intensity * one_minus_exp(-power * (clock[j + 1] - clock[j])) / power


@allocation_free
def _last_before(starts: Array, time: float) -> int:
    low, high = 0, len(starts)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if starts[middle] < time else (low, middle)
    return low


@allocation_free
def _at(own: _Curve, time: float) -> tuple[float, float]:
    """The cumulative hazard and the hazard."""
    j, fall, hazard = _last_before(own.knots, time), 0.0, 0.0
    along = math.log1p((time - own.knots[j]) / (own.knots[j] + own.shift))
    for cause in range(len(own.weights)):
        power, intensity = (
            own.table[_POWER, cause, j],
            own.weights[cause] * own.table[_INTENSITY, cause, j],
        )
        fall += own.weights[cause] * own.table[_BEFORE, cause, j]
        if intensity > 0:
            fall += intensity * math.expm1(power * along) / power
            hazard += intensity * clamped_exp((power - 1) * along) / (own.knots[j] + own.shift)
    for sign, age in ((-1.0, own.age), (1.0, own.age + time)):
        step = own.steps[:, _last_before(own.steps[START], age)]
        fall += sign * (step[TOTAL] + (step[RATE] * (age - step[START]) if step[RATE] else 0.0))
    return fall, hazard + own.steps[RATE, _last_before(own.steps[START], own.age + time)]


@allocation_free
def _crossing(own: _Curve, fall: float) -> float:
    """Newton's method, inside a bracket."""
    low, high, size = 0, len(own.knots), len(own.knots)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if _at(own, own.knots[middle])[0] < fall else (low, middle)
    left, right = own.knots[low], own.knots[high] if high < size else 2 * own.knots[low]
    if high == size and not _at(own, 1e300)[0] >= fall:
        return math.inf
    while high == size and _at(own, right)[0] < fall:
        left, right = right, 16 * right
    time = (left + right) / 2
    for _ in range(200):
        found, hazard = _at(own, time)
        left, right = (time, right) if found < fall else (left, time)
        step = (fall - found) / hazard
        if abs(step) <= 1e-13 * time or right - left <= 1e-15 * right:
            break
        time = time + step if left < time + step < right else (left + right) / 2
    return time


@allocation_free
def _walk(
    own: _Curve, start: float, ends: Array, rate: float, want: _Want, found: Array, spare: Array
) -> None:
    """Add up what is wanted, panel by panel, from `start` through the sorted `ends`."""
    now, fallen, spare[:] = max(start, 0.0), 0.0, 0.0
    intensities, parts, losses, so_far = spare[_NOW], spare[_PARTS], spare[_LOSSES], spare[_SO_FAR]
    j, step = _last_before(own.knots, now), _last_before(own.steps[START], own.age + now)
    for k in range(len(ends)):
        for column in range(found.shape[1]):
            found[k, column] = found[k - 1, column] if k else 0.0
        panels = 0
        while now < ends[k] and fallen < _VANISHED:
            panels += 1
            if panels > _MOST_PANELS + own.steps.shape[1]:
                found[k:] = math.nan
                return
            knot = own.knots[j + 1] if j + 1 < len(own.knots) else math.inf
            change = (
                own.steps[START, step + 1] - own.age if step + 1 < own.steps.shape[1] else math.inf
            )
            if now >= min(knot, change):
                j, step = j + (now >= knot), step + (now >= change)
                continue
            stop, origin = min(ends[k], knot, change), now + own.shift
            along, powers = math.log(origin / (own.knots[j] + own.shift)), own.table[_POWER, :, j]
            steady, total, steepest = (own.steps[RATE, step] + rate) * origin, 0.0, 1.0
            for cause in range(len(parts)):
                growth = clamped_exp(powers[cause] * along)
                intensities[cause] = own.weights[cause] * own.table[_INTENSITY, cause, j] * growth
                total, steepest = total + intensities[cause], max(steepest, abs(powers[cause]))
                parts[cause] = losses[cause] = intensities[cause]
            if knot == math.inf:  # every hazard is constant
                speed = (total + steady) / origin
                fall = speed * (stop - now) if speed else 0.0
                area = -math.expm1(-fall) / speed if speed else stop - now
            else:
                width, most = (
                    math.log1p((stop - now) / origin),
                    _PANEL / max(steepest, total + steady),
                )
                if width > most:
                    width, stop = most, min(stop, now + origin * math.expm1(most))
                area, fall = _panel(intensities, powers, steady, width, parts, losses)
                area *= origin
            alive, whole = math.exp(-fallen), parts.sum()
            if want == _Want.AREA:
                found[k, 0] += alive * area
            elif whole > 0:
                lost = alive * max(stop - now - area, 0.0) / max(losses.sum(), 1e-300)
                for cause in range(len(parts)):
                    step_up = -alive * math.expm1(-fall) * parts[cause] / whole
                    lost_now = so_far[cause] * (stop - now) + lost * losses[cause]
                    found[k, cause] += lost_now if want == _Want.LOST else step_up
                    so_far[cause] += step_up
            now, fallen = stop, fallen + fall
        if want == _Want.LOST and now < ends[k]:  # nobody is left
            for cause in range(len(parts)):
                found[k, cause] += so_far[cause] * (ends[k] - now)
            now = ends[k]


@allocation_free
def _panel(
    intensities: Array, powers: Array, steady: float, width: float, parts: Array, losses: Array
) -> tuple[float, float]:
    """Gauss–Legendre in log time: the area, in units of the start, and the fall in log S.

    `parts` gets the causes' incidences and `losses` their time lost, each up to a common factor.
    """
    area, fall, parts[:], losses[:] = 0.0, 0.0, 0.0, 0.0
    length = -one_minus_exp(-width) if len(parts) > 1 else 0.0
    for node in range(len(_NODES) + 1):
        along = width * (_NODES[node] if node < len(_NODES) else 1.0)
        passed = -one_minus_exp(-along)
        fall = steady * passed
        for cause in range(len(parts)):
            fall -= intensities[cause] * one_minus_exp(-powers[cause] * along) / powers[cause]
        if node < len(_NODES):
            alive = _WEIGHTS[node] * clamped_exp(-fall)
            area += alive * (1.0 + passed)
            for cause in range(len(parts)):
                growth = clamped_exp(powers[cause] * along) if len(parts) > 1 else 1.0
                parts[cause] += alive * intensities[cause] * growth
                losses[cause] += alive * intensities[cause] * growth * (length - passed)
    return area * width, fall
