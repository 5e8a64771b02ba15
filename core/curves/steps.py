"""Curves that fall by jumps, and their exact functionals."""

import math
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from ..numerics.arrays import Array
from ..numerics.compiling import compiled, inlined
from ..numerics.vector_maths import clamped_exp, one_minus_exp
from .interface import Curves

LARGEST_JUMP = 1e6
"""Larger jumps in −log S are cut to this. S is 0 either way, and later sums keep their digits."""


class _Total(IntEnum):
    """What a walk along a curve adds up."""

    HAZARD, AREA, INCIDENCE, LOST = range(4)


class Jumps(NamedTuple):
    """Jumps of −log S in time order. Those of draw i are at offsets[i] up to offsets[i + 1].

    A jump's label picks the weight that multiplies it. Jumps at one time act one after another.
    """

    offsets: Array
    time: Array
    size: Array
    label: Array

    @classmethod
    def from_matrix(cls, time: Array, size: Array, label: Array | int = 0) -> "Jumps":
        """From sizes as (draw, jump), and times and labels that broadcast to that."""
        offsets = np.arange(len(size) + 1) * size.shape[1]
        times, labels = (np.broadcast_to(part, size.shape) for part in (time, label))
        return cls(offsets, times.flatten(), size.ravel(), labels.astype(np.int16).ravel())

    @property
    def draw(self) -> Array:
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))


@compiled
def merge(first: Jumps, second: Jumps) -> Jumps:
    """Both lists in time order. At equal times `first` acts first."""
    count = len(first.time) + len(second.time)
    time, size, label = np.empty(count), np.empty(count), np.empty(count, np.int16)
    at = np.uint64(0)
    for draw in range(len(first.offsets) - 1):
        i, last = np.uint64(first.offsets[draw]), np.uint64(first.offsets[draw + 1])
        for j in range(second.offsets[draw], second.offsets[draw + 1] + 1):
            more = j < second.offsets[draw + 1]
            limit = second.time[j] if more else math.inf
            while i < last and not first.time[i] > limit:
                time[at], size[at], label[at] = first.time[i], first.size[i], first.label[i]
                i, at = i + np.uint64(1), at + np.uint64(1)
            if more:
                time[at], size[at], label[at] = limit, second.size[j], second.label[j]
                at += np.uint64(1)
    return Jumps(first.offsets + second.offsets, time, size, label)


class StepCurves(Curves):
    """S(t) = exp(−Σ weight · size) over the jumps up to t. `weights` is (draw, curve, label).

    The label modulo `causes` is the cause. Each draw's list is complete before `known_until`.
    """

    def __init__(
        self, jumps: Jumps, weights: Array, causes: int = 1, known_until: Array | float = np.inf
    ) -> None:
        self.jumps, self.causes, self.known_until = jumps, causes, known_until
        self.weights = np.array(weights, dtype=float, order="C")

    def log_survival(self, times: Array) -> Array:
        distinct, index = np.unique(times, return_inverse=True)
        totals = _totals(self.jumps, self.weights.shape[2], distinct)
        index, result = np.atleast_2d(index.reshape(times.shape)), np.zeros(())
        for label in range(self.weights.shape[2]):
            result = result - self.weights[:, :, label, None] * totals[:, label][:, index]
        return result

    def _walk(self, start: Any, times: Array, want: _Total, rate: float = 0.0) -> Array:
        starts, times = np.array(start, float, ndmin=1), np.array(times, float, ndmin=2)
        return _walk(self.jumps, self.weights, self.causes, starts, times, want, rate)

    def cumulative_hazard(self, times: Array) -> Array:
        distinct, index = np.unique(times, return_inverse=True)
        return self._walk(-1.0, distinct, _Total.HAZARD)[..., index, 0]

    def area(self, start: float, ends: Array) -> Array:
        return self._walk(start, ends, _Total.AREA)[..., 0]

    def discounted_area(self, start: float, ends: Array, rate: float) -> Array:
        return self._walk(start, ends, _Total.AREA, rate)[..., 0]

    def incidence(self, start: float | Array, times: Array) -> Array:
        if times.ndim > 1:
            return self._walk(start, times, _Total.INCIDENCE)
        distinct, index = np.unique(times, return_inverse=True)
        return self._walk(start, distinct, _Total.INCIDENCE)[:, :, index]

    def time_lost(self, start: float, ends: Array) -> Array:
        return self._walk(start, ends, _Total.LOST)

    def of_cause(self, cause: int) -> "StepCurves":
        weights = self.weights * (np.arange(self.weights.shape[2]) % self.causes == cause)
        return StepCurves(self.jumps, weights, self.causes, self.known_until)

    def crossing(self, levels: Array) -> Array:
        shape = (*self.weights.shape[:2], levels.shape[2])
        found = _crossing(self.jumps, self.weights, np.broadcast_to(levels, shape).copy())
        return np.where(found <= np.reshape(self.known_until, (-1, 1, 1)), found, np.inf)


@compiled
def _totals(jumps: Jumps, labels: int, times: Array) -> Array:
    """The total size of the jumps up to each sorted time, as (draw, label, time)."""
    result = np.empty((len(jumps.offsets) - 1, labels, len(times)))
    time, size, labelled = jumps.time, jumps.size, jumps.label
    for draw in range(len(result)):
        for label in range(labels):
            i, last = np.uint64(jumps.offsets[draw]), np.uint64(jumps.offsets[draw + 1])
            total = 0.0
            for k in range(len(times)):
                while i < last and time[i] <= times[k]:
                    total += size[i] if labelled[i] == label else 0.0
                    i += np.uint64(1)
                result[draw, label, k] = total
    return result


@inlined
def _worth(wait: float, length: float, rate: float) -> float:
    """The discounted length of a stretch of time."""
    return clamped_exp(-rate * wait) * one_minus_exp(rate * length) / rate if rate else length


@compiled
def _walk(
    jumps: Jumps,
    weights: Array,
    causes: int,
    starts: Array,
    all_times: Array,
    want: _Total,
    rate: float,
) -> Array:
    """Follow each curve from its start through sorted times. Curves may share either."""
    columns = causes if want >= _Total.INCIDENCE else 1
    result = np.empty((len(weights), weights.shape[1], all_times.shape[1], columns))
    totals, moments = np.empty(columns), np.empty(columns)
    for draw in range(weights.shape[0]):
        falls = np.empty(jumps.offsets[draw + 1] - jumps.offsets[draw])
        for curve in range(weights.shape[1]):
            start, times = starts[curve % len(starts)], all_times[curve % len(all_times)]
            first, last = jumps.offsets[draw], jumps.offsets[draw + 1]
            while first < last and jumps.time[first] <= start:
                first += 1
            while first < last and jumps.time[last - 1] > times[-1]:
                last -= 1
            time = jumps.time[first:last]
            size = jumps.size[first:last]
            label = jumps.label[first:last]
            fall = falls[: len(time)]
            for i in range(len(time)):
                fall[i] = size[i] * weights[draw, curve, label[i]]
            for i in range(len(time)):
                fall[i] = one_minus_exp(fall[i])
            totals[:], moments[:] = 0.0, 0.0
            i, alive, now = 0, 1.0, max(start, 0.0)
            origin = now
            for k in range(len(times)):
                while i < len(time) and time[i] <= times[k]:
                    if want == _Total.AREA:
                        totals[0] += alive * _worth(now - origin, time[i] - now, rate)
                    else:
                        if want == _Total.HAZARD and time[i] > now:
                            alive = 1.0  # the hazard counts from those alive just before this time
                        totals[label[i] % columns] += alive * fall[i]
                        if want == _Total.LOST:
                            moments[label[i] % columns] += alive * fall[i] * time[i]
                    alive, now, i = alive * (1.0 - fall[i]), time[i], i + 1
                for column in range(len(totals)):
                    result[draw, curve, k, column] = totals[column]
                    if want == _Total.LOST:
                        lost = totals[column] * times[k] - moments[column]
                        result[draw, curve, k, column] = max(lost, 0.0)
                if want == _Total.AREA:
                    result[draw, curve, k, 0] += alive * _worth(now - origin, times[k] - now, rate)
    return result


@compiled
def _crossing(jumps: Jumps, weights: Array, levels: Array) -> Array:
    result, labels = np.empty_like(levels), weights.shape[2]
    for draw in range(len(levels)):
        first, count = jumps.offsets[draw], jumps.offsets[draw + 1] - jumps.offsets[draw]
        totals = np.empty((labels, count))
        for label in range(labels):
            total = 0.0
            for i in range(count):
                total += jumps.size[first + i] if jumps.label[first + i] == label else 0.0
                totals[label, i] = total
        for curve in range(levels.shape[1]):
            for k in range(levels.shape[2]):
                low, high = 0, count
                while low < high:
                    middle, level = (low + high) // 2, 0.0
                    for label in range(labels):
                        level -= weights[draw, curve, label] * totals[label, middle]
                    is_past = level <= levels[draw, curve, k]
                    low, high = (low, middle) if is_past else (middle + 1, high)
                result[draw, curve, k] = jumps.time[first + low] if low < count else math.inf
    return result
