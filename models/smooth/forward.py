"""Kolmogorov's forward equations under smooth hazards.

They are solved in log time by Radau's collocation, of order 9. It is implicit, so a state that is
left within hours takes few steps over years. What one state loses another gains, so the shares keep
their sum.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre, polynomial

from ...core.curves.interface import Tally
from ...core.data.states import States
from ...core.numerics.arrays import Array
from ...core.numerics.compiling import allocation_free, compiled
from ...core.numerics.vector_maths import clamped_exp, one_minus_exp, total_of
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


class _Moves(NamedTuple):
    """`slot` numbers the states that can be left, which are the unknowns; the rest have −1."""

    source: Array
    target: Array
    slot: Array


class _Scratch(NamedTuple):
    shares: Array  # by state, as are the next two
    spent: Array
    leaving: Array
    counts: Array  # by cause, as are the next two
    intensities: Array
    rates: Array  # at each node, times the panel's width
    system: Array  # the equations by slot and node, with their right side as a last column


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
    by_state, by_cause = np.empty((3, states)), np.empty((2, causes))
    rates, system = np.empty((causes, _STAGES)), np.empty((size, size + 1))
    work = _Scratch(by_state[0], by_state[1], by_state[2], by_cause[0], by_cause[1], rates, system)
    for draw in range(draws):
        for curve in range(curves):
            if is_new[curve]:
                fill_table(
                    clock, own.baseline[draw], own.effects[draw], own.covariates[curve], table
                )
            work.shares[:] = initial[draw % len(initial), curve % initial.shape[1]]
            start, ends = max(starts[curve % len(starts)], 0.0), times[curve % len(times)]
            weights, found = own.weights[draw, curve], result[draw, curve]
            _follow(own.knots, own.shift, table, weights, moves, start, ends, want, work, found)
    return result


@allocation_free
def _follow(
    knots: Array,
    shift: float,
    table: Array,
    weights: Array,
    moves: _Moves,
    start: float,
    ends: Array,
    want: Tally,
    work: _Scratch,
    found: Array,
) -> None:
    now, j, since, whole = start, last_before(knots, start), 0.0, total_of(work.shares)
    work.spent[:], work.counts[:] = 0.0, 0.0
    for k in range(len(ends)):
        panels = 0
        while now < ends[k]:
            panels += 1
            if panels > MOST_PANELS:
                found[k:] = math.nan
                return
            knot = knots[j + 1] if j + 1 < len(knots) else math.inf
            if now >= knot:
                j, since = j + 1, 0.0
                continue
            origin, powers = now + shift, table[POWER, :, j]
            along = math.log(origin / (knots[j] + shift))
            for cause in range(len(weights)):
                growth = clamped_exp(powers[cause] * along)
                work.intensities[cause] = weights[cause] * table[INTENSITY, cause, j] * growth
            stop, most = min(ends[k], knot), _widest(moves, powers, since, work)
            width = math.log1p((stop - now) / origin)
            if width > most:
                width, stop = most, min(stop, now + origin * math.expm1(most))
            _panel(moves, powers, width, origin, want == Tally.TIME, work)
            now, since = stop, since + width
        if want == Tally.MOVES:
            values, scale = work.counts, 1.0
        else:  # the sum is known, which takes out the rounding error
            values, total = (
                (work.spent, whole * (now - start)) if want == Tally.TIME else (work.shares, whole)
            )
            scale = max(total_of(values), 1e-300) / total if total else 1.0
        for column in range(len(values)):
            found[k, column] = values[column] / scale


@allocation_free
def _widest(moves: _Moves, powers: Array, since: float, work: _Scratch) -> float:
    """The next panel's greatest width. Intensities that are too fast are slowed, in proportion."""
    work.leaving[:], steepest, fastest, left = 0.0, 1.0, 1.0, 0.0
    for cause in range(len(powers)):
        source = moves.source[cause]
        work.leaving[source] += work.intensities[cause] * (source != moves.target[cause])
        steepest, left = max(steepest, abs(powers[cause])), left + work.shares[source]
    for cause in range(len(powers)):
        leaving = work.leaving[moves.source[cause]]
        work.intensities[cause] *= (left > _NOBODY) * _FASTEST / max(leaving, _FASTEST)
        fastest = max(fastest, min(leaving, _FASTEST) * (left > _NOBODY))
    return min(PANEL / steepest, max(PANEL / fastest, _GROWTH * since))


@allocation_free
def _panel(
    moves: _Moves, powers: Array, width: float, origin: float, is_timed: bool, work: _Scratch
) -> None:
    """Move the shares on by one panel, which starts at `origin` on the shifted clock."""
    shares, rates, system, slot = work.shares, work.rates, work.system, moves.slot
    system[:] = 0.0
    for state in range(len(shares)):
        for node in range(_STAGES if slot[state] >= 0 else 0):
            row = slot[state] * _STAGES + node
            system[row, row], system[row, -1] = 1.0, shares[state]
    for cause in range(len(powers)):
        for node in range(_STAGES):
            growth = clamped_exp(powers[cause] * width * _NODES[node])
            rates[cause, node] = work.intensities[cause] * growth * width
        left, entered = slot[moves.source[cause]] * _STAGES, slot[moves.target[cause]] * _STAGES
        for row in range(_STAGES if left != entered else 0):
            for node in range(_STAGES):
                flow = _INTEGRALS[row, node] * rates[cause, node]
                system[left + row, left + node] += flow
                if entered >= 0:
                    system[entered + row, left + node] -= flow
    _eliminate(system)
    solved, length = system[:, -1], -origin * one_minus_exp(-width) if is_timed else 0.0
    for state in range(len(shares)):
        if slot[state] < 0:
            work.spent[state] += shares[state] * length
        else:
            shares[state] = max(solved[slot[state] * _STAGES + _STAGES - 1], 0.0)
    for node in range(_STAGES):
        weight = _INTEGRALS[-1, node]
        passed = -origin * one_minus_exp(-width * _NODES[node]) if is_timed else 0.0
        for state in range(len(shares)):
            if slot[state] >= 0:
                present = max(solved[slot[state] * _STAGES + node], 0.0)
                work.spent[state] += weight * present * (origin + passed) * width
        for cause in range(len(powers)):
            present = max(solved[slot[moves.source[cause]] * _STAGES + node], 0.0)
            moved, entered = weight * present * rates[cause, node], moves.target[cause]
            work.counts[cause] += moved
            if slot[entered] < 0:
                shares[entered] += moved
                work.spent[entered] += moved * max(length - passed, 0.0)


@allocation_free
def _eliminate(system: Array) -> None:
    """Gauss's, in place. The pivots are positive, and most blocks are 0 and can be passed over."""
    size = len(system)
    for pivot in range(size):
        own, inverse = system[pivot, pivot + 1 :], 1.0 / system[pivot, pivot]
        for column in range(len(own)):
            own[column] *= inverse
        for row in range(pivot + 1, size):
            factor, other = system[row, pivot], system[row, pivot + 1 :]
            for column in range(len(own) if factor else 0):
                other[column] -= factor * own[column]
    for row in range(size - 2, -1, -1):
        total = system[row, size]
        for column in range(row + 1, size):
            total -= system[row, column] * system[column, size]
        system[row, size] = total
