"""Curves whose log hazard is piecewise linear in log time, beside a background that is in steps."""

import math
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...core.curves.interface import CurveRequest, Powers, SmoothCurves, Tally
from ...core.data.states import States
from ...core.numerics.arrays import Array, codes_of, group_rows
from ...core.numerics.compiling import allocation_free, compiled
from ...core.numerics.vector_maths import clamped_exp, one_minus_exp, positive_log
from .background import RATE, START, TOTAL, Backgrounds
from .forward import solve_forward
from .hazards import (
    BEFORE,
    INTENSITY,
    MOST_PANELS,
    PANEL,
    POWER,
    Hazards,
    fill_table,
    last_before,
    needs_own_table,
)

_NODES, _WEIGHTS = (np.array(np.polynomial.legendre.leggauss(4)) + np.array([[1], [0]])) / 2
_VANISHED = 45.0
_FEW_TIMES, _FEW_CURVES = 3, 8
_MOST_SHAPES = 200  # of curves under tv(), that are inverted one shape at a time


class _Want(IntEnum):
    FALL, LOG_HAZARD, CROSSING, AREA = range(4)


class _Curve(NamedTuple):
    """`table` is (quantity, cause, knot)."""

    knots: Array
    shift: float
    table: Array
    weights: Array
    steps: Array
    age: float


class PiecewiseCurves(SmoothCurves):
    def __init__(self, hazards: Hazards, backgrounds: Backgrounds | None = None) -> None:
        self.hazards, self.causes = hazards, hazards.weights.shape[2]
        self.backgrounds = backgrounds or Backgrounds.nothing(hazards.weights.shape[1])

    @cached_property
    def _shapes(self) -> Array:
        """Equal codes for curves whose hazards differ by their weights alone."""
        covariates = self.hazards.covariates
        return codes_of([np.zeros(len(covariates)), *covariates.reshape(len(covariates), -1).T])

    @cached_property
    def kinds(self) -> Array:  # type: ignore[override]
        return codes_of([self._shapes, self.backgrounds.first, self.backgrounds.age])

    def _of(self, chosen: Array, weights: Array) -> "PiecewiseCurves":
        hazards = self.hazards._replace(
            covariates=self.hazards.covariates[chosen], weights=np.ascontiguousarray(weights)
        )
        steps, *by_curve = self.backgrounds
        return PiecewiseCurves(hazards, Backgrounds(steps, *(own[chosen] for own in by_curve)))

    def part(self, chosen: Array) -> "PiecewiseCurves":
        return self._of(chosen, self.hazards.weights[:, chosen])

    def powers(self, request: CurveRequest) -> Powers:
        def with_weights(weights: Array) -> PiecewiseCurves:
            return self._of(np.zeros(weights.shape[1], np.int64), weights)

        logs = self._at_weight_one(np.zeros(1, np.int64), np.array([request.start, request.until]))[
            :, 0
        ]
        return Powers(self.hazards.weights, logs[..., 0] - logs[..., 1], with_weights)

    def _ask(self, want: _Want, at: Array, start: float = 0.0, rate: float = 0.0) -> Array:
        at = np.array(at, float, ndmin=3, order="C")
        return _ask(self.hazards, self.backgrounds, want, at, float(start), float(rate))

    def log_survival(self, times: Array) -> Array:
        if (
            times.ndim > 1
            or len(times) < _FEW_TIMES
            or self.hazards.weights.shape[1] < _FEW_CURVES
            or np.isinf(times).any()
        ):
            return -self._ask(_Want.FALL, times)
        return self._by_shape(times)

    def _by_shape(self, times: Array) -> Array:
        """Curves of one shape share their hazards, and all draws share the backgrounds."""
        own, shapes = self.hazards, self._shapes
        first = np.unique(shapes, return_index=True)[1]
        logs = self._at_weight_one(first, times)
        logs = logs.take(shapes, axis=1) if len(first) > 1 else logs
        result = own.weights[..., :1] * logs[:, :, 0]
        for cause in range(1, self.causes):
            result += own.weights[..., cause, None] * logs[:, :, cause]
        if self.backgrounds.steps[RATE].any():
            alone = own._replace(weights=np.zeros_like(own.weights[:1]))
            result -= PiecewiseCurves(alone, self.backgrounds)._ask(_Want.FALL, times)
        return result

    def _at_weight_one(self, chosen: Array, times: Array) -> Array:
        """Some curves' log S under each cause alone, as (draw, curve, cause, time)."""
        weights = np.tile(np.eye(self.causes), (len(self.hazards.weights), len(chosen), 1))
        each = self._of(np.repeat(chosen, self.causes), weights).without_background()
        return -each._ask(_Want.FALL, times).reshape(len(weights), len(chosen), self.causes, -1)

    def log_hazard(self, times: Array) -> Array:
        return self._ask(_Want.LOG_HAZARD, times)

    def crossing(self, levels: Array) -> Array:
        return self._ask(_Want.CROSSING, -levels)

    def lifetimes(self, starts: Array, falls: Array) -> Array:
        own = self.hazards
        if own.weights.shape[2] > 1 or self.backgrounds.steps[RATE].any():
            return super().lifetimes(starts, falls)
        if not own.effects.shape[2]:
            return _proportional_lifetimes(own, starts.clip(0), np.ascontiguousarray(falls))
        if self._shapes.max() >= _MOST_SHAPES:
            return super().lifetimes(starts, falls)
        result = np.empty_like(falls)
        for rows in group_rows(self._shapes, 1):
            part = own._replace(covariates=own.covariates[rows], weights=own.weights.take(rows, 1))
            result[:, rows] = _proportional_lifetimes(
                part, starts[rows].clip(0), falls.take(rows, 1)
            )
        return result

    def area(self, start: float, ends: Array) -> Array:
        return self.discounted_area(start, ends, 0.0)

    def discounted_area(self, start: float, ends: Array, rate: float) -> Array:
        return self._ask(_Want.AREA, ends, start, rate)

    def tally(
        self, want: Tally, states: States, initial: Array, start: float | Array, times: Array
    ) -> Array:
        if states.moves == ((0, 1),):  # the only case that can have a background
            return super().tally(want, states, initial, start, times)
        return solve_forward(self.hazards, want, states, initial, start, times)

    def without_background(self) -> "PiecewiseCurves":
        return PiecewiseCurves(self.hazards)

    def only(self, kept: Array) -> "PiecewiseCurves":
        weights = self.hazards.weights * np.resize(kept, self.hazards.weights.shape[1:])
        return PiecewiseCurves(self.hazards._replace(weights=weights))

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
    own: Hazards, backgrounds: Backgrounds, want: _Want, at: Array, start: float, rate: float
) -> Array:
    """As (draw, curve, k). `at` may be shared by draws or by curves."""
    draws, curves, causes = own.weights.shape
    result = np.zeros((draws, curves, at.shape[2]))
    table, spare = np.empty((3, causes, len(own.knots))), np.empty(causes)
    clock, is_new = np.log(own.knots + own.shift), needs_own_table(own.covariates)
    for draw in range(draws):
        for curve in range(curves):
            if is_new[curve]:
                fill_table(
                    clock, own.baseline[draw], own.effects[draw], own.covariates[curve], table
                )
            steps = backgrounds.steps[:, backgrounds.first[curve] : backgrounds.stop[curve]]
            one = _Curve(
                own.knots, own.shift, table, own.weights[draw, curve], steps, backgrounds.age[curve]
            )
            asked, found = at[draw % len(at), curve % at.shape[1]], result[draw, curve]
            if want == _Want.AREA:
                _areas(one, start, asked, rate, found, spare)
                continue
            for k in range(len(asked)):
                if want == _Want.CROSSING:
                    found[k] = _crossing(one, asked[k])
                else:
                    fall, hazard = _at(one, asked[k])
                    found[k] = fall if want == _Want.FALL else np.log(hazard)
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
        fill_table(clock, own.baseline[draw], own.effects[draw], own.covariates[0], table)
        totals, times, weights = table[BEFORE, 0], result[draw], own.weights[draw].ravel()
        power, rise, before, origin = picked[0], picked[1], picked[2], picked[3]
        rises = table[INTENSITY, 0] / table[POWER, 0]
        for i in range(len(times)):
            j = np.uint64(first[i])
            power[i], rise[i], before[i] = table[POWER, 0, j], rises[j], totals[j]
        for i in range(len(times)):
            passed = before[i] - rise[i] * one_minus_exp(-power[i] * along[i])
            times[i] = passed + falls[draw, i] / weights[i]
        segment[:] = 0
        for total in totals[1:]:
            for i in range(len(times)):
                segment[i] += np.uint64(total < times[i])
        for i in range(len(times)):
            j = segment[i]
            power[i], rise[i], before[i] = table[POWER, 0, j], rises[j], totals[j]
            origin[i] = origins[j]
        for i in range(len(times)):
            growth = max(1.0 + (times[i] - before[i]) / rise[i], 1e-300)
            time = origin[i] * clamped_exp(positive_log(growth) / power[i]) - own.shift
            times[i] = max(time, starts[i]) if growth < math.inf else math.inf
    return result


@allocation_free
def _at(own: _Curve, time: float) -> tuple[float, float]:
    """The cumulative hazard and the hazard."""
    j, fall, hazard = last_before(own.knots, time), 0.0, 0.0
    along = math.log1p((time - own.knots[j]) / (own.knots[j] + own.shift))
    for cause in range(len(own.weights)):
        power, intensity = (
            own.table[POWER, cause, j],
            own.weights[cause] * own.table[INTENSITY, cause, j],
        )
        fall += own.weights[cause] * own.table[BEFORE, cause, j]
        if intensity > 0:
            fall += intensity * math.expm1(power * along) / power
            hazard += intensity * clamped_exp((power - 1) * along) / (own.knots[j] + own.shift)
    for sign, age in ((-1.0, own.age), (1.0, own.age + time)):
        step = own.steps[:, last_before(own.steps[START], age)]
        fall += sign * (step[TOTAL] + (step[RATE] * (age - step[START]) if step[RATE] else 0.0))
    return fall, hazard + own.steps[RATE, last_before(own.steps[START], own.age + time)]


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
def _areas(
    own: _Curve, start: float, ends: Array, rate: float, found: Array, intensities: Array
) -> None:
    """Add up the area, panel by panel, from `start` through the sorted `ends`."""
    now, fallen, so_far = max(start, 0.0), 0.0, 0.0
    j, step = last_before(own.knots, now), last_before(own.steps[START], own.age + now)
    for k in range(len(ends)):
        panels = 0
        while now < ends[k] and fallen < _VANISHED:
            panels += 1
            if panels > MOST_PANELS + own.steps.shape[1]:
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
            along, powers = math.log(origin / (own.knots[j] + own.shift)), own.table[POWER, :, j]
            steady, total, steepest = (own.steps[RATE, step] + rate) * origin, 0.0, 1.0
            for cause in range(len(intensities)):
                growth = clamped_exp(powers[cause] * along)
                intensities[cause] = own.weights[cause] * own.table[INTENSITY, cause, j] * growth
                total, steepest = total + intensities[cause], max(steepest, abs(powers[cause]))
            if knot == math.inf:  # every hazard is constant
                speed = (total + steady) / origin
                fall = speed * (stop - now) if speed else 0.0
                area = -math.expm1(-fall) / speed if speed else stop - now
            else:
                width, most = (
                    math.log1p((stop - now) / origin),
                    PANEL / max(steepest, total + steady),
                )
                if width > most:
                    width, stop = most, min(stop, now + origin * math.expm1(most))
                area, fall = _panel(intensities, powers, steady, width)
                area *= origin
            now, so_far, fallen = stop, so_far + math.exp(-fallen) * area, fallen + fall
        found[k] = so_far


@allocation_free
def _panel(intensities: Array, powers: Array, steady: float, width: float) -> tuple[float, float]:
    """Gauss–Legendre in log time: the area, in units of the start, and the fall in log S."""
    area, fall = 0.0, 0.0
    for node in range(len(_NODES) + 1):
        along = width * (_NODES[node] if node < len(_NODES) else 1.0)
        passed = -one_minus_exp(-along)
        fall = steady * passed
        for cause in range(len(intensities)):
            fall -= intensities[cause] * one_minus_exp(-powers[cause] * along) / powers[cause]
        if node < len(_NODES):
            area += _WEIGHTS[node] * clamped_exp(-fall) * (1.0 + passed)
    return area * width, fall
