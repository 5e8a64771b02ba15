"""Pólya trees: nested partitions of time, and the curves that their branch probabilities give."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from .arrays import Array
from .base import Base, fixed_base, log_mass
from .curves import SmoothCurves
from .processes import positive

MOST_DEPTH = 14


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

    def count_leaves(self, times: Array, base: Base) -> Array:
        """How many of the times each leaf holds, as (draws or 1, leaf)."""
        return np.array(
            [np.bincount(row, minlength=self.leaves) for row in self.leaf_of(times, base)]
        )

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


class TreeCurves(SmoothCurves):
    """Leaves with log probabilities (draw, leaf), inside which the law follows the base."""

    def __init__(
        self, partition: Partition, base: Base, log_masses: Array, curves: int = 1
    ) -> None:
        self.partition, self.base, self.log_masses, self.curves = (
            partition,
            base,
            log_masses,
            curves,
        )
        self.edges = partition.edges(base)
        tails = np.logaddexp.accumulate(log_masses[:, ::-1], axis=1)[:, ::-1]
        self.after = np.pad(tails[:, 1:], ((0, 0), (0, 1)), constant_values=-np.inf)

    def _at(self, leaf: Array) -> list[Array]:
        """The leaf's ends, its log probability, and that of all later leaves."""
        tables = (self.edges[:, :-1], self.edges[:, 1:], self.log_masses, self.after)
        return [np.take_along_axis(table, leaf, axis=1) for table in tables]

    def _by_curve(self, values: Array, shape: tuple[int, ...]) -> Array:
        values = values.reshape(len(values), -1, shape[-1])
        return np.broadcast_to(values, (len(values), self.curves, shape[-1]))

    def _log_survival(self, times: Array) -> Array:
        clock = self.base.cumulative_hazard(times)
        low, high, mass, after = self._at(self.partition.leaf_of(times, self.base))
        with np.errstate(invalid="ignore"):
            inside = np.fmax(log_mass(clock, high) - log_mass(low, high), -np.inf)
        return np.minimum(np.logaddexp(after, mass + inside), 0.0) * (clock > 0)

    def log_survival(self, times: Array) -> Array:
        return self._by_curve(self._log_survival(times.ravel()), times.shape)

    def log_density(self, times: Array) -> Array:
        """For flat times, as (draw, time)."""
        low, high, mass, _ = self._at(self.partition.leaf_of(times, self.base))
        own = self.base.log_hazard(times) - self.base.cumulative_hazard(times)
        return mass - log_mass(low, high) + own

    def log_hazard(self, times: Array) -> Array:
        flat = times.ravel()
        return self._by_curve(self.log_density(flat) - self._log_survival(flat), times.shape)

    def crossing(self, levels: Array) -> Array:
        flat = np.broadcast_to(levels, (len(self.after), *levels.shape[1:])).reshape(
            len(self.after), -1
        )
        leaf = np.array(
            [np.searchsorted(-a, -level) for a, level in zip(self.after, flat, strict=True)]
        )
        low, high, mass, after = self._at(leaf)
        share = np.minimum(log_mass(-flat, -after) - mass, 0.0)  # of the leaf that lies later
        clock = -np.logaddexp(-high, share + log_mass(low, high))
        return self._by_curve(self.base.time_at(np.maximum(clock, low)), levels.shape)

    def area(self, start: float, ends: Array) -> Array:
        """Gauss–Legendre quadrature of the base's part, on pieces where it is smooth and gentle."""
        start, count = max(start, 0.0), len(self.edges)
        origin = self._log_survival(np.array([start]))
        steps = np.concatenate([2.0 ** np.arange(-40, 0), np.arange(1, 100) / 2])
        own = self.base.cumulative_hazard(np.array([start])) + steps
        count = max(count, len(own))
        clocks = np.hstack(
            [np.broadcast_to(c, (count, c.shape[1])) for c in (self.edges[:, :-1], own)]
        )
        knots, parts = np.sort(self.base.time_at(clocks), axis=1), []
        nodes, weights = special.roots_legendre(6)
        for end in ends:
            times = np.pad(np.clip(knots, start, end), ((0, 0), (0, 1)), constant_values=end)
            times = np.unique(times)[None] if len(times) == 1 else times
            left, width = times[:, :-1], np.diff(times)
            low, high, mass, after = self._at(self.partition.leaf_of(left + width / 2, self.base))
            inside, first = np.zeros(()), self.base.cumulative_hazard(left)
            with np.errstate(invalid="ignore", over="ignore"):
                for node, weight in zip(nodes, weights, strict=True):
                    clock = self.base.cumulative_hazard(left + width * (node + 1) / 2)
                    inside = inside + weight / 2 * np.exp(log_mass(clock, high) + first)
                own = np.exp(mass - log_mass(low, high) - first - origin) * inside
                parts.append(np.nansum(width * (np.exp(after - origin) + own), axis=1))
        return self._by_curve(np.stack(parts, axis=1), ends.shape)


@dataclass(frozen=True)
class PolyaTree:
    """A Pólya tree: the share of each node's mass in its left child is Beta(α₀, α₁).

    Make one with `dyadic` or `comb`. Row v of `alpha` belongs to row v of `intervals`.
    """

    partition: Partition
    base: Base
    alpha: Array

    @classmethod
    def dyadic(cls, base: Any, depth: int, precision: float = 1.0) -> "PolyaTree":
        """Split at the dyadic quantiles of a frozen SciPy distribution; α = precision · level²."""
        return cls._centred(Partition(depth), base, precision)

    @classmethod
    def comb(cls, base: Any, cuts: Any, precision: float = 1.0) -> "PolyaTree":
        """Split off (0, z₁], then (z₁, z₂], and so on; α = precision · the base's mass."""
        return cls._centred(Partition(cuts=cuts), base, precision)

    @classmethod
    def _centred(cls, partition: Partition, base: Any, precision: float) -> "PolyaTree":
        base = fixed_base(base)
        return cls(
            partition, base, positive("precision", precision) * partition.unit_alpha(base)[0]
        )

    @property
    def cuts(self) -> Array:
        """The times between the leaves."""
        given = self.partition.cuts
        return (
            self.base.time_at(self.partition.edges(self.base))[0, 1:-1] if given is None else given
        )

    @property
    def intervals(self) -> Array:
        """The left end, the split point and the right end of each splitting node."""
        nodes, ends = self.partition.nodes, np.concatenate([[0.0], self.cuts, [np.inf]])
        left, right = nodes.children.T
        return ends[np.stack([nodes.first[left], nodes.first[right], nodes.last[right]], axis=1)]

    def update(self, values: Any = (), nodes: Any = ()) -> "PolyaTree":
        """The posterior after exact `values`, and after observations known to lie in `nodes`.

        Each node is a pair (left, right) for the interval (left, right] (Proposition 1).
        """
        tree, values = self.partition.nodes, np.asarray(values, dtype=float).ravel()
        if not (np.isfinite(values) & (values >= 0)).all():
            raise ValueError("The values must be finite and not negative.")
        alpha = self.alpha + tree.counts_within(self.partition.count_leaves(values, self.base))[0]
        ends = np.concatenate([[0.0], self.cuts, [np.inf]])
        for pair in nodes:
            found = [np.flatnonzero(np.isclose(ends, end, rtol=1e-9, atol=0)) for end in pair]
            if any(len(index) != 1 for index in found) or tree.find(*found)[0] < 0:
                raise ValueError(
                    f"({pair[0]:g}, {pair[1]:g}] is not a node, so the posterior is a mixture of "
                    "trees. Fit bs.models.polya_tree, or use a comb cut at the censoring times."
                )
            alpha = alpha + ((tree.first <= found[0]) & (tree.last >= found[1]))[tree.children]
        return replace(self, alpha=alpha)

    def mean_survival(self, times: Any) -> Array:
        """E S(t)."""
        left, right = np.log(self.alpha / self.alpha.sum(axis=1, keepdims=True)).T[:, None]
        curves = TreeCurves(self.partition, self.base, self.partition.nodes.log_masses(left, right))
        return np.exp(curves.log_survival(np.atleast_1d(np.asarray(times, dtype=float)))[0, 0])
