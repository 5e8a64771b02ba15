"""The posterior of a Pólya tree under any censoring."""

import math
from typing import NamedTuple

import numpy as np

from ...core.numerics.arrays import Array
from ...core.numerics.compiling import allocation_free, compiled, inlined, reduction
from ...core.numerics.streams import exponential, normal, uniform
from ...core.numerics.vector_maths import clamped_exp, count_up_to, positive_log, softplus, total_of
from ...samplers.splits import draw_logits
from .observations import Spans, TreeData, impute, place, spans_for
from .partition import Nodes

_MOVES, _COARSE_NODES = 10, 31
_LONGEST_STEP = 12.0  # a longer one would magnify the rounding in the running sums of the masses


class _Tree(NamedTuple):
    """In log masses, the prior and the known counts have the log density Σ power · log_mass."""

    log_mass: Array  # by node, as are all but the last
    power: Array
    power_within: Array  # of the node and all under it
    moved: Array  # scratch, as is the next
    crossed: Array
    mass: Array  # by leaf


class _Shift(NamedTuple):
    """Two adjacent runs of leaves, and the change in the log of each one's masses."""

    start: int
    middle: int
    stop: int
    early: float
    late: float


@allocation_free
def _choose_blocks(nodes: Nodes, data: TreeData, stream: Array) -> tuple[int, int, int]:
    """Two adjacent runs of leaves: a node near a censored observation, and some of what follows.

    Late observations are favoured, since there few are at risk and many are imputed.
    """
    leaves, patterns = len(nodes.children) + 1, len(data.low)
    if uniform(stream) < 0.5:
        i = patterns - int((patterns + 1.0) ** uniform(stream))
    else:
        i = int(patterns * uniform(stream))
    k = data.low[i] if data.high[i] == leaves - 1 or uniform(stream) < 0.5 else data.high[i]
    node = leaves - 1 + k
    for _ in range(int(uniform(stream) * math.log2(leaves))):
        node = nodes.parent[node]
    start, width = nodes.first[node], nodes.last[node] - nodes.first[node]
    if uniform(stream) < 0.4:
        start += width
    middle = min(start + width, leaves)
    return start, middle, leaves if uniform(stream) < 0.6 else min(middle + width, leaves)


@allocation_free
def _choose_neighbours(nodes: Nodes, stream: Array) -> tuple[int, int, int]:
    """The leaves on either side of a coarse split, where a small α lets a whole node empty."""
    node = int(uniform(stream) * min(len(nodes.children), _COARSE_NODES))
    middle, width = nodes.first[nodes.children[node, 1]], nodes.last[node] - nodes.first[node]
    finest = max(len(nodes.children) // _COARSE_NODES, 1)
    for _ in range(int(uniform(stream) * math.log2(max(width // finest, 1)))):
        width //= 2
    return max(middle - width // 2, 0), middle, min(middle + width // 2, nodes.last[0])


@reduction
def _likelihood_ratio(data: TreeData, spans: Spans, shift: _Shift) -> float:
    """The log, from the share of each observation's mass that lies in each run."""
    own = slice(count_up_to(data.reach, shift.start - 1), count_up_to(data.low, shift.stop - 1))
    side, start, width, copies = (
        spans.side[own],
        spans.start[own],
        spans.width[own],
        data.copies[own],
    )
    before, after, total = spans.sums[0], spans.sums[1], 0.0
    firsts, middles = (
        (before[shift.start], after[shift.start]),
        (before[shift.middle], after[shift.middle]),
    )
    lasts, gains = (
        (before[shift.stop], after[shift.stop]),
        (math.expm1(shift.early), math.expm1(shift.late)),
    )
    for i in range(len(side)):
        first = _share_before(firsts[1] if side[i] else firsts[0], start[i], width[i])
        middle = _share_before(middles[1] if side[i] else middles[0], start[i], width[i])
        last = _share_before(lasts[1] if side[i] else lasts[0], start[i], width[i])
        ratio = 1.0 + (gains[0] * (middle - first) + gains[1] * (last - middle)) / (
            width[i] + 1e-307
        )
        total += copies[i] * positive_log(ratio if ratio > 1e-307 else 1e-307)
    return total


@inlined
def _share_before(edge: float, start: float, width: float) -> float:
    part = edge - start if edge > start else 0.0
    return part if part < width else width


@inlined
def _moved(nodes: Nodes, node: int, shift: _Shift) -> float:
    """The change in a node's log mass; NaN if it lies across the end of a run."""
    first, last = nodes.first[node], nodes.last[node]
    if last <= shift.start or first >= shift.stop:
        return 0.0
    if first >= shift.start and last <= shift.middle:
        return shift.early
    return shift.late if first >= shift.middle and last <= shift.stop else math.nan


@allocation_free
def _prior_ratio(nodes: Nodes, tree: _Tree, shift: _Shift) -> float:
    """The log. `tree.moved` gets the changes of the nodes that lie across the end of a run."""
    crossed, moved, count, total, turn = tree.crossed, tree.moved, 1, 0.0, 0
    crossed[0] = 0
    while turn < count:
        for child in nodes.children[crossed[turn]]:
            moved[child] = _moved(nodes, child, shift)
            if math.isnan(moved[child]):
                crossed[count], count = child, count + 1
            else:
                total += moved[child] * tree.power_within[child]
        turn += 1
    for node in crossed[:count][::-1]:
        first, second = nodes.children[node, 0], nodes.children[node, 1]
        left, right = tree.log_mass[first] + moved[first], tree.log_mass[second] + moved[second]
        moved[node] = max(left, right) + softplus(-abs(left - right)) - tree.log_mass[node]
        total += moved[node] * tree.power[node]
    return total


@allocation_free
def _shift_blocks(
    nodes: Nodes, data: TreeData, tree: _Tree, spans: Spans, coarse_moves: int, stream: Array
) -> None:
    """Metropolis moves of mass between two runs of leaves, with nothing imputed."""
    mass, splits = tree.mass, len(nodes.children)
    for move in range(_MOVES + coarse_moves):
        is_coarse = move >= _MOVES
        start, middle, stop = (
            _choose_neighbours(nodes, stream) if is_coarse else _choose_blocks(nodes, data, stream)
        )
        early, late = total_of(mass[start:middle]), total_of(mass[middle:stop])
        if not min(early, late) > 1e-250:
            continue
        step = normal(stream) * 0.1 * 40.0 ** uniform(stream)
        if is_coarse:  # half the time, about the point where the two trade their shares
            step = 2.0 * normal(stream) + 2.0 * math.log(late / early) * (uniform(stream) < 0.5)
        if abs(step) > _LONGEST_STEP:
            continue
        fall = math.log((early + late) / (early * math.exp(step) + late))
        if not min(early * math.exp(step + fall), late * math.exp(fall)) > 1e-250:
            continue
        shift = _Shift(start, middle, stop, step + fall, fall)
        ratio = _likelihood_ratio(data, spans, shift) + _prior_ratio(nodes, tree, shift)
        if ratio > -exponential(stream):
            for node in range(len(tree.moved)):
                change = _moved(nodes, node, shift)
                tree.log_mass[node] += tree.moved[node] if math.isnan(change) else change
            for k in range(np.uint64(start), np.uint64(stop)):
                mass[k] = clamped_exp(tree.log_mass[np.uint64(splits) + k])
            place(data, mass, spans)


@compiled
def sweep_tree(
    nodes: Nodes,
    data: TreeData,
    alpha: Array,
    logits: Array,
    sweeps: int,
    coarse_moves: int,
    stream: Array,
) -> Array:
    """Run the chain from `logits`. Returns counts by branch, given which the tree is conjugate."""
    splits, children = len(logits), nodes.children
    log_mass, mass, spans = (
        np.zeros(2 * splits + 1),
        np.empty(splits + 1),
        spans_for(data, splits + 1),
    )
    power, counts = data.known.copy(), np.zeros(alpha.shape)
    for node in range(splits):
        for side in range(2):
            power[children[node, side]] += alpha[node, side]
            power[node] -= alpha[node, side]
    within = power.copy()
    for node in range(splits - 1, -1, -1):
        within[node] += within[children[node, 0]] + within[children[node, 1]]
    tree = _Tree(log_mass, power, within, np.empty(len(power)), np.empty(splits, np.int64), mass)
    for sweep in range(sweeps):
        if sweep:
            for node in range(splits):
                for side in range(2):
                    counts[node, side] += alpha[node, side]
            logits = draw_logits(counts, stream)
        for node in range(splits):
            larger = log_mass[node] - positive_log(1.0 + clamped_exp(-abs(logits[node])))
            log_mass[children[node, 0]] = larger + min(logits[node], 0.0)
            log_mass[children[node, 1]] = larger - max(logits[node], 0.0)
        for k in range(len(mass)):
            mass[k] = clamped_exp(log_mass[splits + k])
        place(data, mass, spans)
        _shift_blocks(nodes, data, tree, spans, coarse_moves, stream)
        counts = impute(nodes, data, spans, stream)
    return counts
