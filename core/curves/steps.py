"""Curves that fall by jumps, and their exact functionals."""

import math

import numpy as np

from ..data.states import States
from ..numerics.arrays import Array
from ..numerics.compiling import compiled
from ..numerics.vector_maths import count_up_to, total_of
from .interface import CurveRequest, Curves, Powers, Tally
from .jumps import Jumps
from .product_integral import Moves, product_integral

_JUMPS_PER_TIME = 30  # from this many, a search and a vector sum are quicker than a walk
_ONE_EVENT = States.of_causes([""])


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
            result = result - self.weights[:, :, label, None] * totals[:, label].take(index, axis=1)
        return result

    def cumulative_hazard(self, times: Array) -> Array:
        distinct, index = np.unique(times, return_inverse=True)
        counts = self.tally(Tally.MOVES, _ONE_EVENT.held(), np.ones((1, 1, 1)), -1.0, distinct)
        return counts[..., 0].take(index, axis=2)

    def area(self, start: float, ends: Array) -> Array:
        return self.discounted_area(start, ends, 0.0)

    def discounted_area(self, start: float, ends: Array, rate: float) -> Array:
        return self.tally(Tally.TIME, _ONE_EVENT, _ONE_EVENT.all_in(0), start, ends, rate)[..., 0]

    def tally(
        self,
        want: Tally,
        states: States,
        initial: Array,
        start: float | Array,
        times: Array,
        discount: float = 0.0,
    ) -> Array:
        # A label past the causes, as that of censoring is, has no weight.
        cause = (np.arange(self.weights.shape[2]) % self.causes).clip(max=len(states.moves) - 1)
        asked = np.array(start, float, ndmin=1), np.array(times, float, ndmin=2, order="C")
        moves = Moves(cause, states.source, states.target, want, float(discount))
        return product_integral(
            self.jumps, self.weights, moves, np.array(initial, float, order="C"), *asked
        )

    def _with(self, weights: Array) -> "StepCurves":
        return type(self)(self.jumps, weights, self.causes, self.known_until)

    def part(self, chosen: Array) -> "StepCurves":
        return self._with(self.weights[:, chosen])

    def powers(self, request: CurveRequest) -> Powers:
        window = np.array([request.start or -1.0, request.until])
        totals = _totals(self.jumps, self.weights.shape[2], window)
        return Powers(self.weights, totals[..., 1] - totals[..., 0], self._with)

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
    for draw in range(len(result)):
        own = slice(jumps.offsets[draw], jumps.offsets[draw + 1])
        time, size, labelled = jumps.time[own], jumps.size[own], jumps.label[own]
        totals, i = np.zeros(labels), np.uint64(0)
        for k in range(len(times)):
            if labels == 1 and _JUMPS_PER_TIME * len(times) < len(time):
                stop = np.uint64(count_up_to(time, times[k]))
                totals[0], i = totals[0] + total_of(size[i:stop]), stop
            while i < len(time) and time[i] <= times[k]:
                totals[np.uint64(labelled[i])] += size[i]
                i += np.uint64(1)
            for label in range(labels):
                result[draw, label, k] = totals[label]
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
