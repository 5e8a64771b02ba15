"""Censored observations on a Pólya tree: where they lie, and drawing their leaves."""

from typing import NamedTuple

import numpy as np

from ...core.bases.distributions import Base, log_mass
from ...core.data.outcomes import Outcome
from ...core.numerics.arrays import Array
from ...core.numerics.compiling import allocation_free, compiled
from ...core.numerics.streams import binomial, uniform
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
    whole_from: Array  # the leaves that it covers whole
    whole_to: Array
    reach: Array  # the highest leaf of this and all earlier ones, as they are sorted by `low`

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
        whole_ends = low + (low_share < 1), high + (high_share == 1)
        rest = [part[node < 0] for part in (low, high, low_share, high_share, count, *whole_ends)]
        return cls(known, *rest, np.maximum.accumulate(rest[1]))  # type: ignore[call-arg]


@compiled
def counts_by_branch(nodes: Nodes, by_node: Array) -> Array:
    """An observation in a node counts for that node and its ancestors (Proposition 1)."""
    totals, counts = by_node.copy(), np.empty(nodes.children.shape)
    for node in range(len(counts) - 1, -1, -1):
        for side in range(2):
            counts[node, side] = totals[nodes.children[node, side]]
            totals[node] += counts[node, side]
    return counts


class Spans(NamedTuple):
    """Each observation's place among the leaves' masses, in the better row of `sums`.

    That has the mass `_BEFORE` each edge, and minus that `_AFTER` it. Either gives the mass between
    two edges; the smaller does so without cancellation.
    """

    sums: Array
    side: Array
    start: Array
    width: Array


@compiled
def spans_for(data: TreeData, leaves: int) -> Spans:
    count = len(data.low)
    return Spans(
        np.empty((2, leaves + 1)), np.empty(count, np.uint64), np.empty(count), np.empty(count)
    )


@allocation_free
def place(data: TreeData, mass: Array, spans: Spans) -> None:
    sums, leaves, before, after = spans.sums, len(mass), 0.0, 0.0
    sums[_BEFORE, 0], sums[_AFTER, leaves] = 0.0, 0.0
    for k in range(leaves):
        before += mass[k]
        after -= mass[leaves - 1 - k]
        sums[_BEFORE, k + 1], sums[_AFTER, leaves - 1 - k] = before, after
    for i in range(len(data.low)):
        low, high = np.uint64(data.low[i]), np.uint64(data.high[i])
        side = spans.side[i] = np.uint64(sums[_BEFORE, low] > 0.5)
        early, edge = data.low_share[i] * mass[low], sums[side, low + np.uint64(1)]
        spans.start[i] = edge - early
        spans.width[i] = early + (sums[side, high] - edge) + data.high_share[i] * mass[high]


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
def impute(nodes: Nodes, data: TreeData, spans: Spans, stream: Array) -> Array:
    """Send each censored observation down the tree, until it is in a node that it covers whole.

    All take one level at a time, so that none waits for another's comparison.
    """
    by_node, splits = data.known.copy(), len(nodes.children)
    first, last, children = nodes.first, nodes.last, nodes.children
    room, middles = len(data.low), first[children[:, 1]]
    for copies in data.copies:
        room += copies - 1 if copies <= _MANY_COPIES else 0
    who, at, target, count = (
        np.empty(room, np.uint64),
        np.zeros(room, np.uint64),
        np.empty(room),
        np.uint64(0),
    )
    whole_from, whole_to = data.whole_from, data.whole_to
    for i in range(len(data.low)):
        start, width, copies = spans.start[i], spans.width[i], data.copies[i]
        if copies > _MANY_COPIES:
            span = data.low[i], data.high[i], whole_from[i], whole_to[i]
            _send_together(
                nodes, span, spans.sums[spans.side[i]], start, width, copies, by_node, stream
            )
            continue
        for _ in range(copies):
            who[count], target[count], count = (
                i,
                start + width * uniform(stream),
                count + np.uint64(1),
            )
    while count:
        left = np.uint64(0)
        for j in range(count):
            i, node, point = who[j], at[j], target[j]
            middle = middles[node]
            is_past = point >= spans.sums[spans.side[i], np.uint64(middle)]
            node = np.uint64(
                children[
                    node, np.uint64((middle <= data.low[i]) | ((middle <= data.high[i]) & is_past))
                ]
            )
            has_arrived = (node >= np.uint64(splits)) | (
                (first[node] >= whole_from[i]) & (last[node] <= whole_to[i])
            )
            by_node[node] += has_arrived
            who[left], at[left], target[left] = i, node, point
            left += np.uint64(not has_arrived)
        count = left
    return counts_by_branch(nodes, by_node)
