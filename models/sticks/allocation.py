"""Sending the observations of a Dirichlet process to its atoms, many copies at a time."""

import math
from typing import NamedTuple

import numpy as np

from ...core.likelihoods.interval_cells import IntervalCells
from ...core.numerics.arrays import Array
from ...core.numerics.compiling import allocation_free, compiled, inlined
from ...core.numerics.streams import (
    MANY_TRIALS,
    add_multinomial,
    binomial,
    exponential,
    gamma,
    uniform,
)
from ...core.numerics.vector_maths import clamped_exp, one_minus_exp

_GUIDE = 256


class AtomData(NamedTuple):
    """The distinct ranges sorted by `low`, and the same again by `high`, with indexes by cell."""

    low: Array
    high: Array
    copies: Array
    low_starts: Array
    by_high: Array
    high_starts: Array
    low_by_high: Array
    copies_by_high: Array
    place_by_high: Array

    @classmethod
    def of(cls, cells: IntervalCells) -> "AtomData":
        by_high, each = np.argsort(cells.high, kind="stable"), np.arange(cells.size + 1)
        starts = np.searchsorted(cells.low, each), np.searchsorted(cells.high[by_high], each)
        return cls(
            cells.low,
            cells.high,
            cells.count,
            starts[0],
            by_high,
            starts[1],
            cells.low[by_high],
            cells.count[by_high],
            np.argsort(by_high),
        )


@compiled
def sort_atoms(cell: Array, weight: Array, cells: int) -> tuple[Array, Array, Array]:
    """The atoms' cells in order, their cumulative weights, and the first atom in each cell."""
    order, starts, done = np.argsort(cell), np.empty(cells + 1, np.int64), 0
    ordered, running = cell[order], np.zeros(len(cell) + 1)
    for place in range(len(cell) + 1):
        stop = ordered[place] + 1 if place < len(cell) else cells + 1
        for index in range(np.uint64(done), np.uint64(stop)):
            starts[index] = place
        if place < len(cell):
            running[place + 1], done = running[place] + weight[order[place]], stop
    return ordered, running, starts


@allocation_free
def draw_cell(clock: Array, low: int, high: int, stream: Array) -> int:
    """An open cell in a range, from the base. `clock` has A at each end, and then infinity."""
    first, last = low // 2, (high - 1) // 2
    target = clock[first] - math.log1p(uniform(stream) * math.expm1(clock[first] - clock[last + 1]))
    while first < last:
        middle = (first + last + 1) // 2
        first, last = (middle, last) if clock[middle] < target else (first, middle - 1)
    return 2 * first + 1


class _Clusters(NamedTuple):
    """By atom: how many observations it holds, and the cells that they all allow."""

    size: Array
    floor: Array
    ceiling: Array
    tally: Array  # scratch, as is `running`
    running: Array


@inlined
def _join(clusters: _Clusters, atom: int, count: int, low: int, high: int) -> None:
    if count:
        clusters.size[atom] += count
        clusters.floor[atom] = max(clusters.floor[atom], low)
        clusters.ceiling[atom] = min(clusters.ceiling[atom], high)


@compiled
def _allocate_intervals(
    data: AtomData, running: Array, starts: Array, cells: int, clusters: _Clusters, stream: Array
) -> None:
    guide, scale, atom = np.empty(_GUIDE, np.int64), _GUIDE / running[-1], 0
    for place in range(_GUIDE):
        while running[atom + 1] * scale < place:
            atom += 1
        guide[place] = atom
    for i in range(len(data.low)):
        low, high = data.low[i], data.high[i]
        first, last = starts[np.uint64(low)], starts[np.uint64(high + 1)]
        copies = data.copies[i] if high < cells - 1 else 0
        if copies > MANY_TRIALS * (last - first):
            tally = clusters.tally[first:last]
            tally[:] = 0
            add_multinomial(stream, copies, running[first:], tally)
            for atom in range(first, last):
                _join(clusters, atom, tally[atom - first], low, high)
            continue
        for _ in range(copies):
            least = running[np.uint64(first)]
            target = least + uniform(stream) * (running[np.uint64(last)] - least)
            # The guide leaves few steps, whatever the range.
            atom = max(guide[np.uint64(min(target * scale, len(guide) - 1.0))], first)
            while atom + 1 < last and running[np.uint64(atom + 1)] <= target:
                atom += 1
            _join(clusters, atom, 1, low, high)


@allocation_free
def _add_balls(urn: Array, atom: int, count: int) -> int:
    """The urn is a Fenwick tree of the atoms' balls, so its size does not grow with them."""
    place = atom + 1
    while place < len(urn):
        urn[place], place = urn[place] + count, place + (place & -place)
    return count


@allocation_free
def _owner(urn: Array, ball: int) -> int:
    atom, step = 0, len(urn) // 2
    while step:
        is_later = urn[atom + step] <= ball
        ball, atom, step = ball - is_later * urn[atom + step], atom + is_later * step, step // 2
    return atom


@allocation_free
def _draw_together(
    clusters: _Clusters, first: int, count: int, copies: int, unseen: float, stream: Array
) -> int:
    """Many draws from the urn of the atoms from `first` up to `count`, into `clusters.tally`.

    Returns the number of atoms, with any new ones.
    """
    size, tally, running = clusters.size, clusters.tally, clusters.running
    tally[first:] = 0
    running[first] = 0.0
    for atom in range(first, count):
        running[atom + 1] = running[atom] + (
            gamma(stream, float(size[atom])) if size[atom] else 0.0
        )
    fresh = copies
    if running[count] > 0.0:
        rest = gamma(stream, unseen)
        fresh = binomial(stream, copies, rest / (rest + running[count]))
        add_multinomial(stream, copies - fresh, running[first:], tally[first:count])
    while fresh:  # one opens a cluster, which takes a stick's share of the others
        share = one_minus_exp(exponential(stream) / unseen) if count < len(size) - 1 else 1.0
        taken, count = 1 + binomial(stream, fresh - 1, share), min(count + 1, len(size))
        tally[count - 1], fresh = tally[count - 1] + taken, fresh - taken
    return count


@compiled
def allocate(
    data: AtomData, clock: Array, concentration: float, cell: Array, weight: Array, stream: Array
) -> tuple[Array, Array]:
    """Draw the clusters: their cells, and their sizes."""
    cells, rows = 2 * len(clock) - 2, data.copies.sum()
    ordered, running, starts = sort_atoms(cell, weight, cells)
    # The urn opens about c log(1 + rows / c) clusters; the chance of filling this is under 1e-50.
    room = len(ordered) + min(rows, 100 + int(4 * concentration * math.log1p(rows / concentration)))
    size, floor, tally = [np.zeros(room, np.int64) for _ in range(3)]
    clusters = _Clusters(size, floor, np.full(room, cells - 1), tally, np.empty(room + 1))
    _allocate_intervals(data, running, starts, cells, clusters, stream)
    # Taken latest first, each right-censored observation has an exact draw from Pólya's urn,
    # since all that were drawn before it lie beyond its censoring time.
    urn = np.zeros(2 << int(math.log2(room)), np.int64)
    balls, first, count = 0, len(ordered), len(ordered)
    for i in range(len(data.low) - 1, -1, -1):
        low, copies = data.low[i], data.copies[i]
        if data.high[i] < cells - 1:
            continue
        while first > starts[low]:
            first -= 1
            balls += _add_balls(urn, first, size[first])
        unseen = concentration * clamped_exp(-clock[low // 2])
        if copies > MANY_TRIALS * (count - first + 1):
            count = _draw_together(clusters, first, count, copies, unseen, stream)
            for atom in range(first, count):
                _join(clusters, atom, tally[atom], low, cells - 1)
                balls += _add_balls(urn, atom, tally[atom])
            continue
        for _ in range(copies):
            ball = uniform(stream) * (balls + unseen * (count < room))
            atom = _owner(urn, int(ball)) if ball < balls else count
            count += atom == count
            _join(clusters, atom, 1, low, cells - 1)
            balls += _add_balls(urn, atom, 1)
    held = np.flatnonzero(size)
    place = floor[held]
    for index in range(len(held)):
        atom = int(held[index])
        if floor[atom] != clusters.ceiling[atom]:
            place[index] = draw_cell(clock, floor[atom], clusters.ceiling[atom], stream)
    return place, size[held]
