"""The posterior of a Dirichlet process under any censoring, on the cells of `IntervalCells`.

A sweep moves atoms with the observations integrated out, allocates the observations to atoms,
moves each cluster within what its members allow, and redraws the weights. Allocation alone sticks
at small concentrations, where a cluster can neither cross an interval's end nor split.
"""

import math
from typing import NamedTuple

import numpy as np

from ...core.likelihoods.interval_cells import IntervalCells
from ...core.numerics.arrays import Array
from ...core.numerics.compiling import allocation_free, compiled
from ...core.numerics.streams import exponential, gamma, log_gamma, normal, uniform
from ...core.numerics.vector_maths import clamped_exp, one_minus_exp, positive_log

_LIGHTEST_ATOM = 1e-10


class AtomData(NamedTuple):
    """The distinct ranges sorted by `low`, and the same again by `high`, with indexes by cell."""

    low: Array
    high: Array
    copies: Array
    low_starts: Array
    by_high: Array
    high_starts: Array

    @classmethod
    def of(cls, cells: IntervalCells) -> "AtomData":
        by_high, each = np.argsort(cells.high, kind="stable"), np.arange(cells.size + 1)
        starts = np.searchsorted(cells.low, each), np.searchsorted(cells.high[by_high], each)
        return cls(cells.low, cells.high, cells.count, starts[0], by_high, starts[1])


class _Atoms(NamedTuple):
    """The heavy atoms, which are a Poisson process with intensity α(cell) dw / w."""

    cell: Array
    weight: Array
    least: float  # of a heavy atom's weight
    held: Array  # the mass in each range of the data
    nearness: Array  # scratch, by atom
    clock: Array
    split_rate: float  # the concentration, over the density with which `_nearby` proposes


@allocation_free
def _draw_cell(clock: Array, low: int, high: int, stream: Array) -> int:
    """An open cell in a range, from the base. `clock` has A at each end, and then infinity."""
    first, last = low // 2, (high - 1) // 2
    target = clock[first] - math.log1p(uniform(stream) * math.expm1(clock[first] - clock[last + 1]))
    while first < last:
        middle = (first + last + 1) // 2
        first, last = (middle, last) if clock[middle] < target else (first, middle - 1)
    return 2 * first + 1


@allocation_free
def _log_base_mass(clock: Array, cell: int) -> float:
    return math.log(-math.expm1(clock[cell // 2] - clock[cell // 2 + 1])) - clock[cell // 2]


@allocation_free
def _transfer(
    data: AtomData, held: Array, source: int, target: int, mass: float, apply: bool
) -> float:
    """The log likelihood ratio of moving mass between two cells; `held` is each range's mass."""
    early, late, gain = (source, target, -mass) if source < target else (target, source, mass)
    low, high, count, by_high = data.low, data.high, data.copies, data.by_high
    total, product = 0.0, 1.0
    for side in range(2):
        if side == 0:
            first, last, change = data.high_starts[early], data.high_starts[late], gain
        else:
            first, last, change = data.low_starts[early + 1], data.low_starts[late + 1], -gain
        for place in range(first, last):
            i = place if side else by_high[place]
            if (high[i] < late) if side else (low[i] > early):
                continue
            if apply:
                held[i] += change
                continue
            ratio = 1.0 + change / held[i]
            if ratio < 1e-11:
                return -math.inf
            if count[i] > 1:
                total += count[i] * math.log(ratio)
            else:
                product *= ratio
                if not 1e-200 < product < 1e200:
                    total, product = total + math.log(product), 1.0
    return total + math.log(product)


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
    is_accepted = _transfer(data, held, source, target, mass, False) > bar
    if is_accepted:
        _transfer(data, held, source, target, mass, True)
    return is_accepted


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
def _sort_atoms(cell: Array, weight: Array, cells: int) -> tuple[Array, Array, Array]:
    """The atoms' cells in order, their cumulative weights, and the first atom in each cell."""
    starts = np.zeros(cells + 2, np.int64)
    for atom in range(len(cell)):
        starts[cell[atom] + 2] += 1
    for index in range(2, cells + 2):
        starts[index] += starts[index - 1]
    ordered, running = np.empty(len(cell), np.int64), np.zeros(len(cell) + 1)
    for atom in range(len(cell)):
        place = starts[cell[atom] + 1]
        ordered[place], running[place + 1] = cell[atom], weight[atom]
        starts[cell[atom] + 1] += 1
    for atom in range(len(cell)):
        running[atom + 1] += running[atom]
    return ordered, running, starts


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
    _, running, starts = _sort_atoms(cell, weight, 2 * len(clock) - 2)
    held = np.empty(len(data.low))
    for i in range(len(held)):
        held[i] = running[starts[data.high[i] + 1]] - running[starts[data.low[i]]]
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
def _allocate(
    data: AtomData, clock: Array, concentration: float, cell: Array, weight: Array, stream: Array
) -> tuple[Array, Array]:
    """Draw the clusters: their cells, and their sizes."""
    cells, rows = 2 * len(clock) - 2, data.copies.sum()
    ordered, running, starts = _sort_atoms(cell, weight, cells)
    atoms = len(ordered)
    size, place = np.zeros(atoms + rows, np.int64), np.empty(atoms + rows, np.int64)
    floor, ceiling = np.zeros(atoms + rows, np.int64), np.full(atoms + rows, cells - 1)
    for i in range(len(data.low)):
        low, high = data.low[i], data.high[i]
        first, last = starts[low], starts[high + 1]
        for _ in range(data.copies[i] if high < cells - 1 else 0):
            target = running[first] + uniform(stream) * (running[last] - running[first])
            atom, width = first, last - first
            while width > 1:
                atom += (width // 2) * (running[atom + width // 2] <= target)
                width -= width // 2
            size[atom] += 1
            floor[atom], ceiling[atom] = max(floor[atom], low), min(ceiling[atom], high)
    # Taken latest first, each right-censored observation has an exact draw from Pólya's urn,
    # since all that were drawn before it lie beyond its censoring time.
    urn, balls, waiting, clusters = np.empty(rows, np.int64), 0, atoms - 1, atoms
    for i in range(len(data.low) - 1, -1, -1):
        low = data.low[i]
        if data.high[i] < cells - 1:
            continue
        while waiting >= starts[low]:
            for _ in range(size[waiting]):
                urn[balls], balls = waiting, balls + 1
            waiting -= 1
        unseen = concentration * clamped_exp(-clock[low // 2])
        for _ in range(data.copies[i]):
            ball = uniform(stream) * (balls + unseen)
            atom = urn[int(ball)] if ball < balls else clusters
            clusters += atom == clusters
            size[atom] += 1
            floor[atom], urn[balls], balls = max(floor[atom], low), atom, balls + 1
    count = 0
    for atom in range(clusters):
        if size[atom]:
            first, last = floor[atom], ceiling[atom]
            place[count] = first if first == last else _draw_cell(clock, first, last, stream)
            size[count], count = size[atom], count + 1
    return place[:count], size[:count]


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
        cell[count] = _draw_cell(clock, 1, 2 * len(clock) - 3, stream)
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
        place, size = _allocate(data, clock, concentration, cell, weight, stream)
    return place, size
