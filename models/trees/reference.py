"""The default Pólya tree: its leaves lie inside follow-up, and it has the reference prior."""

from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import special

from ...core import schema
from ...core.bases import pseudo_events
from ...core.bases.distributions import Base, base_from_record, log_mass
from ...core.bases.pseudo_events import PseudoEvents
from ...core.curves.interface import CurveRequest
from ...core.data.design import Rows
from ...core.data.survival_data import SurvivalData
from ...core.numerics.arrays import Array, Draws
from ...core.numerics.streams import path_keys, uniforms
from .curves import TreeCurves
from .law import TreeLaw
from .partition import Partition, SplitPartition


class ReferenceTreeLaw(TreeLaw):
    """Each group's tree splits first at the end of its follow-up, and α gains its pseudo-events."""

    def __init__(
        self, data: SurvivalData, depth: int, precision: float, base: Base, rule: schema.Rule
    ) -> None:
        super().__init__(data, Partition(depth), precision, base)
        self.rule = rule

    def to_record(self) -> Any:
        base: Any = self.base.to_record()
        return schema.TreeReferencePrior(self.partition.depth or 0, self.precision, base, self.rule)

    @classmethod
    def from_record(cls, data: SurvivalData, record: Any) -> Self:
        if record.base.learn:
            raise ValueError("its reference prior needs a fixed base")
        return cls(data, record.depth, record.precision, base_from_record(record.base), record.rule)

    def describe(self) -> dict[str, str]:
        parts = super().describe() | {"added": pseudo_events.describe(self.rule)}
        return parts | {"partition": f"{parts['partition']}, half of them inside follow-up"}

    @cached_property
    def partitions(self) -> list[Partition]:
        ends = [end or self.base.time_at(np.ones(1)).item() for end in self.data.follow_up.tolist()]
        return [SplitPartition(self.partition, self.base, end) for end in ends]

    @cached_property
    def _pseudo_counts(self) -> Array:
        by_leaf = []
        for stratum, partition in enumerate(self.partitions):
            edges = self.base.time_at(partition.edges(self.base))[0]
            by_leaf.append(np.diff(PseudoEvents.of(self.data, stratum, self.rule).before(edges)))
        counts = self.partition.nodes.counts_within(np.array(by_leaf)).clip(0)
        counts[:, 0] = np.maximum(counts[:, 0], [self.rule.at_start, pseudo_events.BEYOND])
        return counts

    def _alpha(self, state: Draws) -> Array:
        return super()._alpha(state) + self._pseudo_counts

    def curves(
        self, draws: Draws, rows: Rows, request: CurveRequest, prior: bool = False
    ) -> TreeCurves:
        """A question with a prior of its own moves the half event of the stored draws."""
        tree, stratum = super().curves(draws, rows, request, prior), int(rows.stratum[0])
        if prior or (not request.given and request.share == 1):
            return tree
        chance = uniforms(path_keys(draws["split_logit"][:, stratum, 0]), np.arange(2))
        masses, start = tree.log_masses.copy(), np.array([request.given or 0.0])
        outcome, half = self._outcomes[stratum].at_midpoints(), self.rule.at_start
        if request.share < 1:
            early = tree.partition.leaf_of(outcome.time[outcome.status > 0], self.base) == 0
            kept = half * request.share + early.sum() + self.precision
            masses[:, 0] += _log_beta(kept, half * (1 - request.share), chance[:, 0])
        if request.given and (at_risk := np.count_nonzero(outcome.time > request.given)):
            leaf = tree.partition.leaf_of(start, self.base, "right").item()
            low, high = tree.edges[0, leaf : leaf + 2]
            later = log_mass(self.base.cumulative_hazard(start)[0, 0], high) - log_mass(low, high)
            fresh = half * request.share * (1.0 if leaf else max(-float(np.expm1(later)), 1e-9))
            share = _log_beta(fresh, at_risk + pseudo_events.BEYOND, chance[:, 1])
            added = tree.log_survival(start)[:, 0, 0] - np.log(-np.expm1(share)) + share - later
            masses[:, leaf] = np.logaddexp(masses[:, leaf], added)
        masses -= special.logsumexp(masses, axis=1, keepdims=True)
        return TreeCurves(tree.partition, self.base, masses, len(rows))


def _log_beta(a: float, b: float, chance: Array) -> Array:
    return np.log(special.betaincinv(a, b, chance).clip(1e-300, 1 - 1e-16))
