"""Following shares through the states along jumps, for many curves side by side."""

from typing import NamedTuple

import numpy as np

from ..numerics.arrays import Array
from ..numerics.compiling import allocation_free, compiled, inlined
from ..numerics.vector_maths import aligned_zeros, count_up_to, one_minus_exp
from .interface import Tally
from .jumps import Jumps

_LANES = 512
_SMALL = 0.03  # a fall in log S up to which eight terms of the series are exact


class Moves(NamedTuple):
    cause_of: Array  # by label
    source: Array  # by cause, as is the next
    target: Array
    want: Tally
    discount: float


class _Lanes(NamedTuple):
    """Curves that are followed together. They run along the last axis."""

    weights: Array  # by label
    heaviest: Array
    shares: Array  # by state; then again, for those who have arrived at the present time
    records: Array  # by cause: the moves, each times its wait where time is wanted


@inlined
def _worth(wait: float, discount: float) -> float:
    """The discounted length of a wait."""
    return one_minus_exp(discount * wait) / discount if discount else wait


@inlined
def _small_chance(x: float) -> float:
    """1 − exp(−x), up to `_SMALL`."""
    rest = 1 / 24 - x * (1 / 120 - x * (1 / 720 - x * (1 / 5040 - x * (1 / 40320))))
    return x * (1.0 - x * (0.5 - x * (1 / 6 - x * rest)))


@allocation_free
def _follow(
    jumps: Jumps, first: int, last: int, moves: Moves, origin: float, lanes: _Lanes, count: int
) -> None:
    """Those who move at a time wait until it has passed, so that nobody moves twice."""
    weights, heaviest, shares, records = lanes
    states, is_waiting = np.uint64(len(shares) // 2), False
    for i in range(np.uint64(first), np.uint64(last)):
        label, size, time = np.uint64(jumps.label[i]), jumps.size[i], jumps.time[i]
        cause = np.uint64(moves.cause_of[label])
        left, entered = np.uint64(moves.source[cause]), np.uint64(moves.target[cause])
        factor = _worth(time - origin, moves.discount) if moves.want == Tally.TIME else 1.0
        is_tied = i + np.uint64(1) < np.uint64(last) and jumps.time[i + np.uint64(1)] == time
        if is_tied or left == entered:
            entered, is_waiting = entered + states, True
        is_small = size * heaviest[label] <= _SMALL
        for lane in range(count):
            fall = size * weights[label, lane]
            moved = shares[left, lane] * (_small_chance(fall) if is_small else one_minus_exp(fall))
            shares[left, lane] -= moved
            shares[entered, lane] += moved
            records[cause, lane] += moved * factor
        if is_waiting and not is_tied:
            for state in range(states):
                for lane in range(count):
                    shares[state, lane] += shares[state + states, lane]
                    shares[state + states, lane] = 0.0
            is_waiting = False


@compiled
def product_integral(
    jumps: Jumps, weights: Array, moves: Moves, initial: Array, starts: Array, all_times: Array
) -> Array:
    """The product integral. Curves may share their starts, times or `initial` shares."""
    (draws, curves, labels), states, causes = weights.shape, initial.shape[2], len(moves.source)
    result = np.empty(
        (draws, curves, all_times.shape[1], causes if moves.want == Tally.MOVES else states)
    )
    width = min(curves, _LANES) if len(starts) == len(all_times) == 1 else 1
    room = width + -width % 8 if width > 2 else width  # whole vectors are quicker than a remainder
    lanes = _Lanes(
        aligned_zeros(labels, room),
        np.empty(labels),
        aligned_zeros(2 * states, room),
        aligned_zeros(causes, room),
    )
    for draw in range(draws):
        time = jumps.time[jumps.offsets[draw] : jumps.offsets[draw + 1]]
        for first in range(0, curves, width):
            count, start = min(width, curves - first), starts[first % len(starts)]
            times, origin = all_times[first % len(all_times)], max(start, 0.0)
            lanes.heaviest[:], lanes.records[:] = 0.0, 0.0
            for lane in range(count):
                for label in range(labels):
                    weight = lanes.weights[label, lane] = weights[draw, first + lane, label]
                    lanes.heaviest[label] = max(lanes.heaviest[label], weight)
                for state in range(states):
                    lanes.shares[state, lane] = initial[
                        draw % len(initial), (first + lane) % initial.shape[1], state
                    ]
            done = jumps.offsets[draw] + count_up_to(time, start)
            for k in range(len(times)):
                stop = max(jumps.offsets[draw] + count_up_to(time, times[k]), done)
                _follow(jumps, done, stop, moves, origin, lanes, min(count + -count % 8, room))
                done, whole = stop, _worth(times[k] - origin, moves.discount)
                for lane in range(count):
                    for column in range(result.shape[3]):
                        result[draw, first + lane, k, column] = _read(
                            moves, lanes, lane, column, whole
                        )
    return result


@inlined
def _read(moves: Moves, lanes: _Lanes, lane: int, column: int, whole: float) -> float:
    if moves.want == Tally.MOVES:
        return lanes.records[column, lane]
    if moves.want == Tally.OCCUPANCY:
        return min(lanes.shares[column, lane], 1.0)
    spent = lanes.shares[column, lane] * whole
    for cause in range(len(moves.source)):
        spent += lanes.records[cause, lane] * (
            (moves.source[cause] == column) - (moves.target[cause] == column)
        )
    return max(spent, 0.0)
