"""The posterior of a Pólya tree under any censoring."""

import math
from typing import NamedTuple

import numpy as np

from ...core.bases.distributions import Base, log_mass
from ...core.data.outcomes import Outcome
from ...core.numerics.arrays import Array
from ...core.numerics.compiling import allocation_free, compiled, inlined
from ...core.numerics.streams import binomial, exponential, normal, uniform
from ...core.numerics.vector_maths import clamped_exp, dot, positive_log, softplus, total_of
from ...samplers.splits import draw_logits
from .partition import Nodes, Partition

_BEFORE, _AFTER = range(2)
_MANY_COPIES = 64


class TreeData(NamedTuple):
    """Observations on a tree. `known` counts, by node, those that lie in it and say no more.

    Each of the others covers a share of leaf `low`, a share of leaf `high`, and all between.
    """

    known: Array
    low: Array
    high: Array
    low_share: Array
    high_share: Array
    copies: Array

    @classmethod
    def of(cls, outcome: Outcome, partition: Partition, base: Base) -> "TreeData":
        (left, right), index = np.unique([outcome.time, outcome.upper], axis=1, return_inverse=True)
        count = np.bincount(index.ravel(), outcome.counts).astype(np.int64)
        edges, nodes = partition.edges(base)[0], partition.nodes
        high = partition.leaf_of(right, base)[0]
        low = np.minimum(partition.leaf_of(left, base, "right")[0], high)
        start, stop = base.cumulative_hazard(left)[0], base.cumulative_hazard(right)[0]
        with np.errstate(invalid="ignore"):
            whole = log_mass(edges[:-1], edges[1:])
            low_share = np.exp(log_mass(start, edges[low + 1]) - whole[low])
            high_share = np.exp(log_mass(edges[high], stop) - whole[high])
        fills = (low == high) | ((low_share == 1) & (high_share == 1))
        node = np.where(fills, nodes.find(low, high + 1), -1)
        known = np.bincount(node[node >= 0], count[node >= 0], len(nodes.first)).astype(float)
        return cls(known, *(part[node < 0] for part in (low, high, low_share, high_share, count)))


@compiled
def counts_by_branch(nodes: Nodes, by_node: Array) -> Array:
    """An observation in a node counts for that node and its ancestors (Proposition 1)."""
    totals, counts = by_node.copy(), np.empty(nodes.children.shape)
    for node in range(len(counts) - 1, -1, -1):
        for side in range(2):
            counts[node, side] = totals[nodes.children[node, side]]
            totals[node] += counts[node, side]
    return counts


@allocation_free
def _cumulate(mass: Array, sums: Array) -> None:
    """The rows of `sums` get the mass `_BEFORE` each edge, and minus that `_AFTER` it.

    Either gives the mass between two edges; the smaller does so without cancellation.
    """
    leaves, before, after = len(mass), 0.0, 0.0
    sums[_BEFORE, 0], sums[_AFTER, leaves] = 0.0, 0.0
    for k in range(leaves):
        before += mass[k]
        after -= mass[leaves - 1 - k]
        sums[_BEFORE, k + 1], sums[_AFTER, leaves - 1 - k] = before, after


@inlined
def _span(
    mass: Array, sums: Array, low: int, high: int, first: float, last: float
) -> tuple[int, float, float]:
    """The better row of `sums` for an observation, its start in that row, and its mass."""
    row = _AFTER if sums[_BEFORE, low] > 0.5 else _BEFORE
    between = sums[row, high] - sums[row, low + 1]
    early = first * mass[low]
    return row, sums[row, low + 1] - early, early + between + last * mass[high]


@allocation_free
def _log_likelihood(data: TreeData, mass: Array, sums: Array, terms: Array) -> float:
    _cumulate(mass, sums)
    _, low, high, low_share, high_share, count = data
    for i in range(len(terms)):
        terms[i] = _span(mass, sums, low[i], high[i], low_share[i], high_share[i])[2]
    for i in range(len(terms)):
        terms[i] = count[i] * positive_log(terms[i] + 1e-307)
    return total_of(terms)


@compiled
def _send_together(
    nodes: Nodes,
    span: tuple[int, int, int, int],
    sums: Array,
    start: float,
    width: float,
    copies: int,
    by_node: Array,
    stream: Array,
) -> None:
    """Copies of one observation part at each node by a binomial draw."""
    low, high, whole_from, whole_to = span
    waiting = [(np.int64(0), copies, start, start + width)]
    while waiting:
        node, count, least, most = waiting.pop()
        is_covered = nodes.first[node] >= whole_from and nodes.last[node] <= whole_to
        if is_covered or node >= len(nodes.children):
            by_node[node] += count
            continue
        middle = nodes.first[nodes.children[node, 1]]
        edge = (
            least
            if middle <= low
            else most
            if middle > high
            else min(max(sums[middle], least), most)
        )
        share = (edge - least) / (most - least) if low < middle <= high else 1.0 * (middle > high)
        early = binomial(stream, count, share)
        if early:
            waiting.append((nodes.children[node, 0], early, least, edge))
        if count > early:
            waiting.append((nodes.children[node, 1], count - early, edge, most))


@compiled
def _impute(nodes: Nodes, data: TreeData, mass: Array, sums: Array, stream: Array) -> Array:
    """Send each censored observation down the tree, until it is in a node that it covers whole."""
    _cumulate(mass, sums)
    by_node, splits = data.known.copy(), len(nodes.children)
    first, last, children = nodes.first, nodes.last, nodes.children
    for i in range(len(data.low)):
        low, high = data.low[i], data.high[i]
        row, start, width = _span(mass, sums, low, high, data.low_share[i], data.high_share[i])
        whole_from, whole_to = low + (data.low_share[i] < 1.0), high + (data.high_share[i] == 1.0)
        if data.copies[i] > _MANY_COPIES:
            span = low, high, whole_from, whole_to
            _send_together(nodes, span, sums[row], start, width, data.copies[i], by_node, stream)
            continue
        for _ in range(data.copies[i]):
            target, node = start + width * uniform(stream), 0
            while node < splits and (first[node] < whole_from or last[node] > whole_to):
                middle = first[children[node, 1]]
                later = (middle <= low) | ((middle <= high) & (target >= sums[row, middle]))
                node = children[node, np.int64(later)]
            by_node[node] += 1.0
    return counts_by_branch(nodes, by_node)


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


@compiled
def _shift_blocks(
    nodes: Nodes,
    data: TreeData,
    power: Array,
    log_mass: Array,
    mass: Array,
    moves: int,
    stream: Array,
) -> None:
    """Metropolis moves of mass between two runs of leaves, with nothing imputed.

    In log masses the prior and the known counts have the log density Σ power · log_mass.
    """
    splits, first, last, children = len(nodes.children), nodes.first, nodes.last, nodes.children
    sums, terms = np.empty((2, splits + 2)), np.empty(len(data.low))
    moved, trial = np.empty(len(log_mass)), np.empty(len(mass))
    current = _log_likelihood(data, mass, sums, terms)
    for _ in range(moves):
        start, middle, stop = _choose_blocks(nodes, data, stream)
        early, late = total_of(mass[start:middle]), total_of(mass[middle:stop])
        if not min(early, late) > 1e-250:
            continue
        step = normal(stream) * 0.1 * 40.0 ** uniform(stream)
        fall = math.log((early + late) / (early * math.exp(step) + late))
        if not min(early * math.exp(step + fall), late * math.exp(fall)) > 1e-250:
            continue
        for node in range(len(moved) - 1, -1, -1):
            if last[node] <= start or first[node] >= stop:
                moved[node] = 0.0
            elif first[node] >= start and last[node] <= middle:
                moved[node] = step + fall
            elif first[node] >= middle and last[node] <= stop:
                moved[node] = fall
            else:
                left = log_mass[children[node, 0]] + moved[children[node, 0]]
                right = log_mass[children[node, 1]] + moved[children[node, 1]]
                moved[node] = max(left, right) + softplus(-abs(left - right)) - log_mass[node]
        for k in range(len(mass)):
            trial[k] = clamped_exp(log_mass[splits + k] + moved[splits + k])
        proposed = _log_likelihood(data, trial, sums, terms)
        if proposed - current + dot(power, moved) > -exponential(stream):
            current = proposed
            for node in range(len(moved)):
                log_mass[node] += moved[node]
            for k in range(len(mass)):
                mass[k] = trial[k]


@compiled
def sweep_tree(
    nodes: Nodes,
    data: TreeData,
    alpha: Array,
    logits: Array,
    sweeps: int,
    moves: int,
    stream: Array,
) -> Array:
    """Run the chain from `logits`. Returns counts by branch, given which the tree is conjugate."""
    splits, children = len(logits), nodes.children
    log_mass, mass, sums = np.zeros(2 * splits + 1), np.empty(splits + 1), np.empty((2, splits + 2))
    power, counts = data.known.copy(), np.zeros(alpha.shape)
    for node in range(splits):
        for side in range(2):
            power[children[node, side]] += alpha[node, side]
            power[node] -= alpha[node, side]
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
        _shift_blocks(nodes, data, power, log_mass, mass, moves, stream)
        counts = _impute(nodes, data, mass, sums, stream)
    return counts
