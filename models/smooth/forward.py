"""Kolmogorov's forward equations under smooth hazards.

They are solved in log time by Radau's collocation, of order 9. It is implicit, so a state that is
left within hours takes few steps over years. What one state loses another gains, so the shares keep
their sum. Many curves that differ by their weights alone take their steps together.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre, polynomial

from ...core.curves.interface import Tally
from ...core.data.states import States
from ...core.numerics.arrays import Array
from ...core.numerics.compiling import allocation_free, compiled, inlined, reduction
from ...core.numerics.vector_maths import clamped_exp, one_minus_exp
from .hazards import (
    INTENSITY,
    MOST_PANELS,
    PANEL,
    POWER,
    Hazards,
    fill_table,
    last_before,
    needs_own_table,
)

_STAGES = 5
_NODES = np.append(legendre.legroots([0] * (_STAGES - 1) + [-1, 1]).real[:-1] + 1, 2.0) / 2
_INTEGRALS = (
    polynomial.polyvander(_NODES, _STAGES)[:, 1:] / np.arange(1, _STAGES + 1)
) @ np.linalg.inv(polynomial.polyvander(_NODES, _STAGES - 1))
"""From values at the nodes to their integral up to each node. The last node is the panel's end."""
_GROWTH = 0.3  # of a panel over the time since the last knot, by when what is faster has died down
_FASTEST = 1e10  # for each unit of log time; past this, moves back and forth would lose all digits
_NOBODY = 1e-20
_FEWEST_LANES, _MOST_LANES = 16, 64


class _Moves(NamedTuple):
    """`slot` numbers the states that can be left, which are the unknowns; the rest have −1."""

    source: Array
    target: Array
    slot: Array


class _Scratch(NamedTuple):
    """The curves that are followed together run along the last axis."""

    shares: Array  # by state, as are the next two
    spent: Array
    leaving: Array
    counts: Array  # by cause, as are the next two
    weights: Array
    intensities: Array
    system: Array  # the equations by slot and node, with their right side as a last column
    totals: Array  # of the shares: at the start, and in the states that can be left
    growth: Array  # by cause and node, with no last axis: of the rate, times the panel's width
    is_filled: Array  # the same, for the `system`


def solve_forward(
    own: Hazards, want: Tally, states: States, initial: Array, start: float | Array, times: Array
) -> Array:
    """See `Curves.tally`."""
    is_left = states.exits > 0
    moves = _Moves(states.source, states.target, np.where(is_left, is_left.cumsum() - 1, -1))
    asked = np.array(start, float, ndmin=1), np.array(times, float, ndmin=2, order="C")
    return _solve(own, moves, np.array(initial, float, order="C"), *asked, want)


@compiled
def _solve(
    own: Hazards, moves: _Moves, initial: Array, starts: Array, times: Array, want: Tally
) -> Array:
    (draws, curves, causes), states = own.weights.shape, initial.shape[2]
    result = np.empty((draws, curves, times.shape[1], causes if want == Tally.MOVES else states))
    table, size = np.empty((3, causes, len(own.knots))), _STAGES * (moves.slot.max() + 1)
    clock, is_new = np.log(own.knots + own.shift), needs_own_table(own.covariates)
    is_shared = len(starts) == len(times) == 1 and curves >= _FEWEST_LANES * is_new.sum()
    room = min(curves, _MOST_LANES) if is_shared else 1
    by_state, by_cause = np.empty((3, states, room)), np.empty((3, causes, room))
    rest = (
        np.empty((size, size + 1, room)),
        np.empty((2, room)),
        np.empty((causes, _STAGES)),
        np.empty((size, size + 1), np.bool_),
    )
    work = _Scratch(
        by_state[0], by_state[1], by_state[2], by_cause[0], by_cause[1], by_cause[2], *rest
    )
    for draw in range(draws):
        first = 0
        while first < curves:
            if is_new[first]:
                fill_table(
                    clock, own.baseline[draw], own.effects[draw], own.covariates[first], table
                )
            lanes = 1
            while lanes < room and first + lanes < curves and not is_new[first + lanes]:
                lanes += 1
            for lane in range(lanes):
                for state in range(states):
                    work.shares[state, lane] = initial[
                        draw % len(initial), (first + lane) % initial.shape[1], state
                    ]
                for cause in range(causes):
                    work.weights[cause, lane] = own.weights[draw, first + lane, cause]
            start, ends = max(starts[first % len(starts)], 0.0), times[first % len(times)]
            _follow(
                own.knots,
                own.shift,
                table,
                moves,
                start,
                ends,
                want,
                work,
                result[draw][first : first + lanes],
            )
            first += lanes
    return result


@allocation_free
def _follow(
    knots: Array,
    shift: float,
    table: Array,
    moves: _Moves,
    start: float,
    ends: Array,
    want: Tally,
    work: _Scratch,
    found: Array,
) -> None:
    now, j, since, lanes = start, last_before(knots, start), 0.0, len(found)
    work.spent[:], work.counts[:] = 0.0, 0.0
    for lane in range(lanes):
        work.totals[0, lane] = _total(work.shares, lane)
    for k in range(len(ends)):
        panels = 0
        while now < ends[k]:
            panels += 1
            if panels > MOST_PANELS:
                found[:] = math.nan
                return
            knot = knots[j + 1] if j + 1 < len(knots) else math.inf
            if now >= knot:
                j, since = j + 1, 0.0
                continue
            origin, powers = now + shift, table[POWER, :, j]
            along = math.log(origin / (knots[j] + shift))
            for cause in range(len(powers)):
                intensity = table[INTENSITY, cause, j] * clamped_exp(powers[cause] * along)
                for lane in range(lanes):
                    work.intensities[cause, lane] = work.weights[cause, lane] * intensity
            stop, most = min(ends[k], knot), _widest(moves, powers, since, work, lanes)
            width = math.log1p((stop - now) / origin)
            if width > most:
                width, stop = most, min(stop, now + origin * math.expm1(most))
            _set_up(moves, powers, width, work, lanes)
            _eliminate(work.system, work.is_filled, lanes)
            _advance(moves, width, origin, want == Tally.TIME, work, lanes)
            now, since = stop, since + width
        values = (
            work.counts
            if want == Tally.MOVES
            else work.spent
            if want == Tally.TIME
            else work.shares
        )
        for lane in range(lanes):
            # The sum over the states is known, which takes out the rounding error.
            total = work.totals[0, lane] * (now - start if want == Tally.TIME else 1.0)
            scale = (
                total / max(_total(values, lane), 1e-300) if total and want != Tally.MOVES else 1.0
            )
            for column in range(len(values)):
                found[lane, k, column] = min(
                    values[column, lane] * scale, math.inf if want == Tally.MOVES else total
                )


@inlined
def _total(values: Array, lane: int) -> float:
    total = 0.0
    for row in range(len(values)):
        total += values[row, lane]
    return total


@reduction
def _widest(moves: _Moves, powers: Array, since: float, work: _Scratch, lanes: int) -> float:
    """The next panel's greatest width. Intensities that are too fast are slowed, in proportion."""
    leaving, left, intensities, steepest, fastest = (
        work.leaving,
        work.totals[1],
        work.intensities,
        1.0,
        1.0,
    )
    leaving[:], left[:] = 0.0, 0.0
    for cause in range(len(powers)):
        source, steepest = np.uint64(moves.source[cause]), max(steepest, abs(powers[cause]))
        is_move = moves.source[cause] != moves.target[cause]
        for lane in range(lanes):
            leaving[source, lane] += intensities[cause, lane] * is_move
            left[lane] += work.shares[source, lane]
    for cause in range(len(powers)):
        source = np.uint64(moves.source[cause])
        for lane in range(lanes):
            speed = leaving[source, lane] if leaving[source, lane] > _FASTEST else _FASTEST
            intensities[cause, lane] *= _FASTEST / speed if left[lane] > _NOBODY else 0.0
    for state in range(len(leaving)):
        for lane in range(lanes):
            if leaving[state, lane] > fastest and left[lane] > _NOBODY:
                fastest = min(leaving[state, lane], _FASTEST)
    return min(PANEL / steepest, max(PANEL / fastest, _GROWTH * since))


@inlined
def _add(work: _Scratch, row: int, column: int, factor: float, values: Array, lanes: int) -> None:
    entry, was_filled = work.system[row, column], work.is_filled[row, column]
    for lane in range(lanes):
        entry[lane] = factor * values[lane] + (entry[lane] if was_filled else 1.0 * (row == column))
    work.is_filled[row, column] = True


@allocation_free
def _set_up(moves: _Moves, powers: Array, width: float, work: _Scratch, lanes: int) -> None:
    """The equations for the shares at one panel's nodes."""
    slot, size = moves.slot, len(work.system)
    work.is_filled[:] = False
    for state in range(len(slot)):
        for node in range(_STAGES if slot[state] >= 0 else 0):
            row = slot[state] * _STAGES + node
            _add(work, row, size, 1.0, work.shares[state], lanes)
            _add(work, row, row, 0.0, work.shares[state], lanes)
    for cause in range(len(powers)):
        for node in range(_STAGES):
            work.growth[cause, node] = clamped_exp(powers[cause] * width * _NODES[node]) * width
        left, entered = slot[moves.source[cause]] * _STAGES, slot[moves.target[cause]] * _STAGES
        for row in range(_STAGES if left != entered else 0):
            for node in range(_STAGES):
                flow, own = (
                    _INTEGRALS[row, node] * work.growth[cause, node],
                    work.intensities[cause],
                )
                _add(work, left + row, left + node, flow, own, lanes)
                if entered >= 0:
                    _add(work, entered + row, left + node, -flow, own, lanes)


@allocation_free
def _eliminate(system: Array, is_filled: Array, lanes: int) -> None:
    """Gauss's, in place. The pivots are positive, and most blocks are empty and are passed over."""
    size = len(system)
    for pivot in range(size):
        inverse = system[pivot, pivot]
        for lane in range(lanes):
            inverse[lane] = 1.0 / inverse[lane]
        for column in range(pivot + 1, size + 1):
            if not is_filled[pivot, column]:
                continue
            own = system[pivot, column]
            for lane in range(lanes):
                own[lane] *= inverse[lane]
            for row in range(pivot + 1, size):
                if is_filled[row, pivot]:
                    entry, factor, was_filled = (
                        system[row, column],
                        system[row, pivot],
                        is_filled[row, column],
                    )
                    for lane in range(lanes):
                        entry[lane] = (entry[lane] if was_filled else 0.0) - factor[lane] * own[
                            lane
                        ]
                    is_filled[row, column] = True
    for row in range(size - 2, -1, -1):
        for column in range(row + 1, size):
            if is_filled[row, column]:
                total, factor, known = system[row, size], system[row, column], system[column, size]
                for lane in range(lanes):
                    total[lane] -= factor[lane] * known[lane]


@allocation_free
def _advance(
    moves: _Moves, width: float, origin: float, is_timed: bool, work: _Scratch, lanes: int
) -> None:
    """Move the shares on by the solved panel, which starts at `origin` on the shifted clock."""
    shares, spent, slot, size = work.shares, work.spent, moves.slot, len(work.system)
    length = -origin * one_minus_exp(-width) if is_timed else 0.0
    for row in range(size):
        solved = work.system[row, size]
        for lane in range(lanes):
            solved[lane] = solved[lane] if solved[lane] > 0.0 else 0.0
    for state in range(len(shares)):
        solved = work.system[max(slot[state], 0) * _STAGES + _STAGES - 1, size]
        for lane in range(lanes):
            if slot[state] < 0:
                spent[state, lane] += shares[state, lane] * length
            else:
                shares[state, lane] = solved[lane]
    for node in range(_STAGES):
        weight = _INTEGRALS[-1, node]
        passed = -origin * one_minus_exp(-width * _NODES[node]) if is_timed else 0.0
        for state in range(len(shares) if is_timed else 0):
            present = work.system[max(slot[state], 0) * _STAGES + node, size]
            for lane in range(lanes if slot[state] >= 0 else 0):
                spent[state, lane] += weight * (origin + passed) * width * present[lane]
        for cause in range(len(moves.source)):
            present, entered = (
                work.system[slot[moves.source[cause]] * _STAGES + node, size],
                np.uint64(moves.target[cause]),
            )
            factor, later = weight * work.growth[cause, node], max(length - passed, 0.0)
            for lane in range(lanes):
                work.counts[cause, lane] += factor * present[lane] * work.intensities[cause, lane]
            for lane in range(lanes if slot[entered] < 0 else 0):
                moved = factor * present[lane] * work.intensities[cause, lane]
                shares[entered, lane] += moved
                spent[entered, lane] += moved * later
