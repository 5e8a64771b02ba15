"""The Pólya tree as a distribution, with its conjugate update."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...core.bases.choice import BaseChoice, fixed_base
from ...core.bases.distributions import Base
from ...core.numerics.arrays import Array
from ...core.parameters import positive
from .curves import TreeCurves
from .partition import Partition


@dataclass(frozen=True)
class PolyaTree:
    """A Pólya tree: the share of each node's mass in its left child is Beta(α₀, α₁).

    Make one with `dyadic` or `comb`. Row v of `alpha` belongs to row v of `intervals`.
    """

    partition: Partition
    base: Base
    alpha: Array

    @classmethod
    def dyadic(cls, base: BaseChoice, depth: int, precision: float = 1.0) -> "PolyaTree":
        """Split at the dyadic quantiles of a frozen SciPy distribution; α = precision · level²."""
        return cls._centred(Partition(depth), base, precision)

    @classmethod
    def comb(cls, base: BaseChoice, cuts: ArrayLike, precision: float = 1.0) -> "PolyaTree":
        """Split off (0, z₁], then (z₁, z₂], and so on; α = precision · the base's mass."""
        return cls._centred(Partition(cuts=cuts), base, precision)

    @classmethod
    def _centred(cls, partition: Partition, base: Any, precision: float) -> "PolyaTree":
        base = fixed_base(base)
        alpha = positive("precision", precision) * partition.unit_alpha(base)[0]
        return cls(partition, base, alpha)

    @property
    def cuts(self) -> Array:
        """The times between the leaves."""
        given = self.partition.cuts
        edges = self.partition.edges(self.base)
        return self.base.time_at(edges)[0, 1:-1] if given is None else given

    @property
    def intervals(self) -> Array:
        """The left end, the split point and the right end of each splitting node."""
        nodes, ends = self.partition.nodes, np.concatenate([[0.0], self.cuts, [np.inf]])
        left, right = nodes.children.T
        return ends[np.stack([nodes.first[left], nodes.first[right], nodes.last[right]], axis=1)]

    def update(
        self, values: ArrayLike = (), nodes: Iterable[tuple[float, float]] = ()
    ) -> "PolyaTree":
        """The posterior after exact `values`, and after observations known to lie in `nodes`.

        Each node is a pair (left, right) for the interval (left, right] (Proposition 1).
        """
        tree, values = self.partition.nodes, np.asarray(values, dtype=float).ravel()
        if not (np.isfinite(values) & (values >= 0)).all():
            raise ValueError("The values must be finite and not negative.")
        by_leaf = self.partition.count_leaves(values, np.ones(np.size(values)), self.base)
        alpha = self.alpha + tree.counts_within(by_leaf)[0]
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

    def mean_survival(self, times: ArrayLike) -> Array:
        """E S(t)."""
        left, right = np.log(self.alpha / self.alpha.sum(axis=1, keepdims=True)).T[:, None]
        curves = TreeCurves(self.partition, self.base, self.partition.nodes.log_masses(left, right))
        return np.exp(curves.log_survival(np.atleast_1d(np.asarray(times, dtype=float)))[0, 0])
