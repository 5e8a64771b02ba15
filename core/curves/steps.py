"""Curves that fall by jumps, and their exact functionals."""

import math
from typing import NamedTuple

import numpy as np

from ..data.states import States
from ..numerics.arrays import Array
from ..numerics.compiling import allocation_free, compiled, inlined
from ..numerics.vector_maths import clamped_exp, one_minus_exp
from .interface import Curves, Tally

LARGEST_JUMP = 1e6
"""Larger jumps in −log S are cut to this. S is 0 either way, and later sums keep their digits."""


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

    def _walk(self, start: float, times: Array, is_area: bool, rate: float = 0.0) -> Array:
        ends = np.array(times, float)
        return _walk(self.jumps, self.weights, float(start), ends, is_area, float(rate))

    def cumulative_hazard(self, times: Array) -> Array:
        distinct, index = np.unique(times, return_inverse=True)
        return self._walk(-1.0, distinct, False)[..., index]

    def area(self, start: float, ends: Array) -> Array:
        return self._walk(start, ends, True)

    def discounted_area(self, start: float, ends: Array, rate: float) -> Array:
        return self._walk(start, ends, True, rate)

    def tally(
        self, want: Tally, states: States, initial: Array, start: float | Array, times: Array
    ) -> Array:
        # A label past the causes, as that of censoring is, has no weight.
        cause = (np.arange(self.weights.shape[2]) % self.causes).clip(max=len(states.moves) - 1)
        asked = np.array(start, float, ndmin=1), np.array(times, float, ndmin=2, order="C")
        moves = cause, states.source, states.target, np.array(initial, float, order="C")
        return _tally(self.jumps, self.weights, *moves, *asked, want)

    def only(self, kept: Array) -> "StepCurves":
        kept = np.resize(kept, (self.weights.shape[1], self.causes))
        weights = self.weights * kept[:, np.arange(self.weights.shape[2]) % self.causes]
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


@allocation_free
def _chances(
    jumps: Jumps, draw: int, weights: Array, start: float, end: float, chances: Array
) -> slice:
    """Which of a draw's jumps lie in (start, end]. `chances` gets the share that each takes."""
    first, last = jumps.offsets[draw], jumps.offsets[draw + 1]
    while first < last and jumps.time[first] <= start:
        first += 1
    while first < last and jumps.time[last - 1] > end:
        last -= 1
    size, label = jumps.size[first:last], jumps.label[first:last]
    for i in range(len(size)):
        chances[i] = size[i] * weights[label[i]]
    for i in range(len(size)):
        chances[i] = one_minus_exp(chances[i])
    return slice(first, last)


@compiled
def _walk(
    jumps: Jumps, weights: Array, start: float, times: Array, is_area: bool, rate: float
) -> Array:
    """Follow each curve from `start` through sorted times, for its area or else its Λ."""
    result = np.empty((len(weights), weights.shape[1], len(times)))
    for draw in range(weights.shape[0]):
        fall = np.empty(jumps.offsets[draw + 1] - jumps.offsets[draw])
        for curve in range(weights.shape[1]):
            time = jumps.time[_chances(jumps, draw, weights[draw, curve], start, times[-1], fall)]
            i, alive, total, now = 0, 1.0, 0.0, max(start, 0.0)
            origin = now
            for k in range(len(times)):
                while i < len(time) and time[i] <= times[k]:
                    if is_area:
                        total += alive * _worth(now - origin, time[i] - now, rate)
                    else:
                        if time[i] > now:
                            alive = 1.0  # the hazard counts from those alive just before this time
                        total += alive * fall[i]
                    alive, now, i = alive * (1.0 - fall[i]), time[i], i + 1
                rest = alive * _worth(now - origin, times[k] - now, rate) if is_area else 0.0
                result[draw, curve, k] = total + rest
    return result


@compiled
def _tally(
    jumps: Jumps,
    weights: Array,
    cause_of: Array,
    source: Array,
    target: Array,
    initial: Array,
    starts: Array,
    all_times: Array,
    want: Tally,
) -> Array:
    """The product integral. Curves may share their starts, their times or their `initial` shares.

    Those who move at a time wait in `arrived` until it has passed, so that nobody moves twice.
    """
    states, (draws, curves) = initial.shape[2], weights.shape[:2]
    result = np.empty(
        (draws, curves, all_times.shape[1], len(source) if want == Tally.MOVES else states)
    )
    shares, arrived, moments, counts = (
        np.empty(states),
        np.zeros(states),
        np.empty(states),
        np.empty(len(source)),
    )
    for draw in range(draws):
        fall = np.empty(jumps.offsets[draw + 1] - jumps.offsets[draw])
        for curve in range(curves):
            start, times = starts[curve % len(starts)], all_times[curve % len(all_times)]
            part = _chances(jumps, draw, weights[draw, curve], start, times[-1], fall)
            time, label, origin = jumps.time[part], jumps.label[part], max(start, 0.0)
            for state in range(states):
                shares[state] = initial[draw % len(initial), curve % initial.shape[1], state]
            moments[:], counts[:], i, is_tied = 0.0, 0.0, 0, False
            for k in range(len(times)):
                while i < len(time) and time[i] <= times[k]:
                    cause = np.uint64(cause_of[np.uint64(label[i])])
                    left, entered = np.uint64(source[cause]), np.uint64(target[cause])
                    moved = shares[left] * fall[i]
                    shares[left] *= 1.0 - fall[i]
                    counts[cause] += moved
                    if want == Tally.TIME:
                        moments[left] -= moved * (time[i] - origin)
                        moments[entered] += moved * (time[i] - origin)
                    i += 1
                    if i < len(time) and time[i] == time[i - 1]:
                        arrived[entered] += moved
                        is_tied = True
                        continue
                    shares[entered] += moved
                    for state in range(states if is_tied else 0):
                        shares[state], arrived[state] = shares[state] + arrived[state], 0.0
                    is_tied = False
                for column in range(result.shape[3]):
                    if want == Tally.MOVES:
                        value = counts[column]
                    elif want == Tally.TIME:
                        value = max(shares[column] * (times[k] - origin) - moments[column], 0.0)
                    else:
                        value = min(shares[column], 1.0)
                    result[draw, curve, k, column] = value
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
