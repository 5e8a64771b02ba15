"""The posterior of a Dirichlet process under any censoring, on the cells of `IntervalCells`.

A sweep moves atoms with the observations integrated out, allocates the observations to atoms,
moves each cluster within what its members allow, and redraws the weights. Allocation alone sticks
at small concentrations, where a cluster can neither cross an interval's end nor split.
"""

import math
from typing import NamedTuple

import numpy as np

from ...core.numerics.arrays import Array
from ...core.numerics.compiling import allocation_free, compiled, reduction
from ...core.numerics.streams import exponential, gamma, log_gamma, normal, uniform
from ...core.numerics.vector_maths import one_minus_exp, positive_log
from .allocation import AtomData, allocate, draw_cell, sort_atoms

_LIGHTEST_ATOM = 1e-10
_BY_LOW, _BY_HIGH = range(2)


class _Atoms(NamedTuple):
    """The heavy atoms, which are a Poisson process with intensity α(cell) dw / w."""

    cell: Array
    weight: Array
    least: float  # of a heavy atom's weight
    held: Array  # the mass in each range of the data, in both of their orders
    nearness: Array  # scratch, by atom
    clock: Array
    split_rate: float  # the concentration, over the density with which `_nearby` proposes


@allocation_free
def _log_base_mass(clock: Array, cell: int) -> float:
    return math.log(-math.expm1(clock[cell // 2] - clock[cell // 2 + 1])) - clock[cell // 2]


@reduction
def _log_ratio(
    held: Array, copies: Array, ends: Array, least: int, most: int, change: float
) -> float:
    """Of the likelihood, where those ranges gain mass whose other end is within two bounds."""
    total, lost = 0.0, 0
    for i in range(len(held)):
        ratio = 1.0 + change / held[i] if (ends[i] >= least) & (ends[i] <= most) else 1.0
        total += copies[i] * positive_log(ratio if ratio > 1e-11 else 1.0)
        lost += not ratio > 1e-11
    return -math.inf if lost else total


@allocation_free
def _nearness(cell: Array, heavy: int, atom: int, out: Array) -> float:
    """How likely `_nearby` is to reach each other heavy atom from this one, up to a constant."""
    total = 0.0
    for other in range(heavy):
        distance = abs(cell[other] - cell[atom])
        total += positive_log(1.0 + 1.0 / distance) if distance else 0.0
        out[other] = total
    return total


@allocation_free
def _nearby(cell: int, cells: int, stream: Array) -> int:
    """Another cell, at a distance that is uniform on the log scale; −1 if it has no base mass."""
    distance = int(cells ** uniform(stream))
    found = cell + distance if uniform(stream) < 0.5 else cell - distance
    return found if 0 < found < cells and found % 2 else -1


@allocation_free
def _accepts(
    data: AtomData, held: Array, source: int, target: int, mass: float, bar: float
) -> bool:
    """Move the mass if its log likelihood ratio is above `bar`."""
    early, late, gain = (source, target, -mass) if source < target else (target, source, mass)
    # The ranges that hold the early cell alone, and those that hold the late one alone.
    ending = slice(data.high_starts[early], data.high_starts[late])
    starting = slice(data.low_starts[early + 1], data.low_starts[late + 1])
    lows, highs = data.low_by_high[ending], data.high[starting]
    ratio = _log_ratio(held[_BY_HIGH][ending], data.copies_by_high[ending], lows, 0, early, gain)
    ratio += _log_ratio(
        held[_BY_LOW][starting], data.copies[starting], highs, late, len(data.low_starts), -gain
    )
    if not ratio > bar:
        return False
    for place in range(np.uint64(ending.start), np.uint64(ending.stop)):
        held[_BY_HIGH, place] += gain * (data.low_by_high[place] <= early)
        held[_BY_LOW, np.uint64(data.by_high[place])] = held[_BY_HIGH, place]
    for i in range(np.uint64(starting.start), np.uint64(starting.stop)):
        held[_BY_LOW, i] -= gain * (data.high[i] >= late)
        held[_BY_HIGH, np.uint64(data.place_by_high[i])] = held[_BY_LOW, i]
    return True


@allocation_free
def _relocate(data: AtomData, atoms: _Atoms, atom: int, there: int, bar: float) -> None:
    here = atoms.cell[atom]
    prior = _log_base_mass(atoms.clock, there) - _log_base_mass(atoms.clock, here)
    if _accepts(data, atoms.held, here, there, atoms.weight[atom], bar - prior):
        atoms.cell[atom] = there


@allocation_free
def _split(
    data: AtomData, atoms: _Atoms, count: int, atom: int, there: int, share: float, bar: float
) -> bool:
    cell, weight, mass = atoms.cell, atoms.weight, atoms.weight[atom]
    if min(share, 1.0 - share) * mass <= atoms.least:
        return False
    cell[count], weight[count] = there, share * mass
    odds = share * (1.0 - share) * _nearness(cell, count + 1, atom, atoms.nearness)
    prior = math.log(atoms.split_rate * count / (count + 1.0) / odds)
    prior += _log_base_mass(atoms.clock, there)
    if not _accepts(data, atoms.held, cell[atom], there, share * mass, bar - prior):
        return False
    weight[atom] = mass - share * mass
    return True


@allocation_free
def _merge(data: AtomData, atoms: _Atoms, count: int, atom: int, other: int, bar: float) -> bool:
    """The reverse of a split."""
    cell, weight, both = atoms.cell, atoms.weight, atoms.weight[atom] + atoms.weight[other]
    odds = weight[atom] * weight[other] / both**2 * atoms.nearness[count - 1]
    prior = -math.log(atoms.split_rate * (count - 1.0) / count / odds)
    prior -= _log_base_mass(atoms.clock, cell[other])
    if not _accepts(data, atoms.held, cell[other], cell[atom], weight[other], bar - prior):
        return False
    weight[atom] = both
    cell[other], weight[other] = cell[count - 1], weight[count - 1]
    return True


@allocation_free
def _reshare(data: AtomData, atoms: _Atoms, atom: int, other: int, step: float, bar: float) -> None:
    """The prior is flat in the logit of the two atoms' shares."""
    cell, weight, both = atoms.cell, atoms.weight, atoms.weight[atom] + atoms.weight[other]
    kept = both / (1.0 + weight[other] / weight[atom] * math.exp(step))
    is_heavy = min(kept, both - kept) > atoms.least
    if is_heavy and _accepts(data, atoms.held, cell[atom], cell[other], weight[atom] - kept, bar):
        weight[atom], weight[other] = kept, both - kept


@allocation_free
def _move_atoms(data: AtomData, atoms: _Atoms, count: int, moves: int, stream: Array) -> int:
    """Reversible jumps among the first `count` atoms. Returns their new number."""
    for _ in range(moves if count else 0):
        atom, kind, bar = int(uniform(stream) * count), uniform(stream), -exponential(stream)
        if kind < 0.6:
            there = _nearby(atoms.cell[atom], 2 * len(atoms.clock) - 2, stream)
            if there >= 0 and kind >= 0.3:
                count += _split(data, atoms, count, atom, there, uniform(stream), bar)
            elif there >= 0 and atoms.cell[atom] % 2:
                _relocate(data, atoms, atom, there, bar)
            continue
        total = _nearness(atoms.cell, count, atom, atoms.nearness)
        if total == 0.0:
            continue
        other, target = 0, uniform(stream) * total
        while atoms.nearness[other] < target:
            other += 1
        if kind >= 0.9:
            step = normal(stream) * 0.1 * 20.0 ** uniform(stream)
            _reshare(data, atoms, atom, other, step, bar)
        elif atoms.cell[other] % 2:
            count -= _merge(data, atoms, count, atom, other, bar)
    return count


@compiled
def _jump(
    data: AtomData,
    clock: Array,
    concentration: float,
    cell: Array,
    weight: Array,
    moves: int,
    stream: Array,
) -> tuple[Array, Array]:
    """Set the light atoms aside, and move the heavy ones."""
    _, running, starts = sort_atoms(cell, weight, 2 * len(clock) - 2)
    held = np.empty((2, len(data.low)))
    for i in range(len(data.low)):
        first, last = starts[np.uint64(data.low[i])], starts[np.uint64(data.high[i] + 1)]
        held[_BY_LOW, i] = running[np.uint64(last)] - running[np.uint64(first)]
        held[_BY_HIGH, np.uint64(data.place_by_high[i])] = held[_BY_LOW, i]
    least = running[-1] * 0.3 / data.copies.sum()
    new_cell, new_weight = np.empty(len(cell) + moves, np.int64), np.empty(len(cell) + moves)
    split_rate, count = 2.0 * math.log(2 * len(clock) - 2) * concentration, 0
    atoms = _Atoms(new_cell, new_weight, least, held, np.empty(len(new_cell)), clock, split_rate)
    for is_heavy in (True, False):
        for atom in range(len(cell)):
            if (weight[atom] > least) == is_heavy:
                new_cell[count], new_weight[count], count = cell[atom], weight[atom], count + 1
        if is_heavy:
            count = _move_atoms(data, atoms, count, moves, stream)
    return new_cell[:count], new_weight[:count]


@compiled
def _draw_atoms(
    clock: Array, concentration: float, place: Array, size: Array, stream: Array
) -> tuple[Array, Array]:
    """Unnormalised weights for the clusters, and the atoms that no observation has."""
    room = len(place) + int(60.0 * concentration) + 60
    cell, weight = np.empty(room, np.int64), np.empty(room)
    for atom in range(len(place)):
        cell[atom], weight[atom] = place[atom], gamma(stream, float(size[atom]))
    unseen, count = math.exp(log_gamma(stream, concentration)), len(place)
    while unseen > _LIGHTEST_ATOM and count < room:
        weight[count] = unseen * one_minus_exp(exponential(stream) / concentration)
        cell[count] = draw_cell(clock, 1, 2 * len(clock) - 3, stream)
        unseen, count = unseen - weight[count], count + 1
    return cell[:count], weight[:count]


@compiled
def sweep_atoms(
    data: AtomData,
    clock: Array,
    concentration: float,
    cell: Array,
    weight: Array,
    sweeps: int,
    moves: int,
    stream: Array,
) -> tuple[Array, Array]:
    """Run the chain from the given atoms, and return the last clusters' cells and sizes."""
    place, size = cell, cell
    for sweep in range(sweeps):
        if sweep:
            cell, weight = _draw_atoms(clock, concentration, place, size, stream)
        if moves:
            cell, weight = _jump(data, clock, concentration, cell, weight, moves, stream)
        place, size = allocate(data, clock, concentration, cell, weight, stream)
    return place, size
