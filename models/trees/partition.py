"""The nested partitions of time that a Pólya tree lives on."""

from typing import Any, NamedTuple

import numpy as np

from ...core.bases.distributions import Base, log_mass
from ...core.numerics.arrays import Array
from ...core.parameters import positive

MOST_DEPTH = 14
_UNIFORM = 0.25


class Nodes(NamedTuple):
    """A binary tree over L leaves. Nodes 0 to L − 2 split, parents first; the leaves follow.

    Node v covers the leaves from `first[v]` up to, and not including, `last[v]`.
    """

    first: Array
    last: Array
    children: Array  # (splitting node, 2)
    parent: Array

    @classmethod
    def dyadic(cls, depth: int) -> "Nodes":
        index = np.arange(2 ** (depth + 1) - 1)
        width = 2 ** (depth + 1 - np.frexp(index + 1)[1])
        first = (index + 1) * width - 2**depth
        return cls._linked(first, first + width, index[1:].reshape(-1, 2))

    @classmethod
    def comb(cls, leaves: int) -> "Nodes":
        """Each level splits one leaf off the front, so that every tail is a node."""
        splits, each = np.arange(leaves - 1), np.arange(leaves)
        children = np.stack([leaves - 1 + splits, np.append(splits[1:], 2 * leaves - 2)], axis=1)
        last = np.append(np.full(leaves - 1, leaves), each + 1)
        return cls._linked(np.append(splits, each), last, children)

    @classmethod
    def _linked(cls, first: Array, last: Array, children: Array) -> "Nodes":
        parent = np.zeros(len(first), np.int64)
        parent[children] = np.arange(len(children))[:, None]
        return cls(first.astype(np.int64), last.astype(np.int64), children.astype(np.int64), parent)

    def find(self, first: Array, last: Array) -> Array:
        """The node that covers exactly these leaves, or −1."""
        keys = self.first * len(self.first) + self.last
        order, wanted = np.argsort(keys), first * len(self.first) + last
        found = order[np.minimum(np.searchsorted(keys[order], wanted), len(keys) - 1)]
        return np.where(keys[found] == wanted, found, -1)

    def counts_within(self, by_leaf: Array) -> Array:
        """From counts as (draw, leaf), the total in each child, as (draw, splitting node, 2)."""
        running = np.cumsum(by_leaf, axis=1)
        totals = running[:, self.last - 1] - running[:, self.first] + by_leaf[:, self.first]
        return totals[:, self.children]

    def log_masses(self, left: Array, right: Array) -> Array:
        """The leaves' log probabilities, from those of each branch as (draw, splitting node)."""
        splits = len(self.children)
        masses = np.zeros((len(self.first), len(left)))
        start = 0
        while start < splits:  # one level at a time
            level = slice(start, min(self.children[start].min(), splits))
            for side, branch in enumerate((left, right)):
                masses[self.children[level, side]] = masses[level] + branch[:, level].T
            start = level.stop
        return masses[splits:].T


class Partition:
    """The leaves (left, right] of a tree: the dyadic quantiles of a base, or a comb at `cuts`."""

    def __init__(self, depth: int | None = None, cuts: Any = None) -> None:
        if cuts is not None:
            if depth is not None:
                raise ValueError("Give either depth or cuts, not both.")
            cuts = np.unique([positive("Each cut", cut) for cut in np.ravel(cuts).tolist()])
            if not 0 < len(cuts) < 2**MOST_DEPTH:
                raise ValueError(f"There must be from 1 to {2**MOST_DEPTH - 1:,} cuts.")
        elif not isinstance(depth, int | np.integer) or not 1 <= depth <= MOST_DEPTH:
            raise ValueError(f"depth must be a whole number from 1 to {MOST_DEPTH}, not {depth!r}.")
        self.depth, self.cuts = depth and int(depth), cuts
        self.nodes = Nodes.dyadic(self.depth) if self.depth else Nodes.comb(len(cuts) + 1)
        self.leaves = len(self.nodes.children) + 1

    def edges(self, base: Base) -> Array:
        """The leaves' ends on the base's clock, as (draws or 1, leaves + 1)."""
        if self.cuts is not None:
            return base.cumulative_hazard(np.concatenate([[0.0], self.cuts, [np.inf]]))
        return np.append(0.0 - np.log1p(-np.arange(self.leaves) / self.leaves), np.inf)[None]

    def leaf_of(self, times: Array, base: Base, side: Any = "left") -> Array:
        """The leaf that holds each time or, with side="right", the times just after it."""
        if self.cuts is not None:
            return np.searchsorted(self.cuts, np.atleast_2d(times), side)
        return np.searchsorted(self.edges(base)[0, 1:-1], base.cumulative_hazard(times), side)

    def count_leaves(self, times: Array, counts: Array, base: Base) -> Array:
        """How many of the times each leaf holds, as (draws or 1, leaf)."""
        leaves = self.leaf_of(times, base)
        return np.array([np.bincount(row, counts, self.leaves) for row in leaves])

    def unit_alpha(self, base: Base) -> Array:
        """α at precision 1, as (draws or 1, splitting node, child).

        It is level² in a dyadic tree. On a comb it is the base's mass, which makes the tree a
        Dirichlet process on those leaves. Either way the prior mean is the base.
        """
        nodes = self.nodes
        if self.cuts is None:
            return (np.frexp(nodes.children + 1)[1] - 1.0)[None] ** 2
        edges = self.edges(base)
        masses = np.exp(log_mass(edges[:, nodes.first], edges[:, nodes.last]))
        return np.maximum(masses, 1e-200)[:, nodes.children]


class SplitPartition(Partition):
    """A dyadic tree on a fixed base, whose root splits at the end of follow-up.

    Before that, the leaves are quantiles of a blend of the base and of uniform time, so that no
    stretch of follow-up is without them. After it they are the base's.
    """

    def __init__(self, whole: Partition, base: Base, end: float) -> None:
        vars(self).update(vars(whole))  # all strata share the nodes
        last, half = base.cumulative_hazard(np.array([end]))[0, 0], self.leaves // 2
        shares = np.arange(half) / half
        times = np.union1d(base.time_at(-np.log1p(shares * np.expm1(-last))), [*shares * end, end])
        blend = (1 - _UNIFORM) * np.expm1(-base.cumulative_hazard(times)[0]) / np.expm1(-last)
        inside = base.cumulative_hazard(np.interp(shares, blend + _UNIFORM * times / end, times))[0]
        # A steep base underflows early on, and every leaf needs some of its mass.
        inside = np.maximum(inside, 1e-290 * shares)
        self._edges = np.concatenate([inside, last - np.log1p(-shares), [np.inf]])[None]

    def edges(self, base: Base) -> Array:
        return self._edges

    def unit_alpha(self, base: Base) -> Array:
        """The root is level 0. The first node of each later level counts as level 1, since a larger
        α there would carry the pseudo-events at the start away from it."""
        level = np.sqrt(super().unit_alpha(base)) - 1
        is_first = self.nodes.first[: self.leaves - 1, None] == 0
        return np.where(is_first, np.minimum(level, 1), level) ** 2
