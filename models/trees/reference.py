"""The default Pólya tree: its leaves lie inside follow-up, and it has the reference prior."""

from functools import cached_property
from typing import Annotated

import numpy as np
from msgspec import Meta
from scipy import special

from ...core import schema
from ...core.bases import pseudo_events
from ...core.bases.distributions import log_mass
from ...core.bases.pseudo_events import ReferenceEvents
from ...core.curves.interface import CurveRequest
from ...core.data.design import Rows
from ...core.numerics.arrays import Array, Draws
from ...core.numerics.streams import path_keys, uniforms
from .curves import TreeCurves
from .law import TreeLaw
from .partition import Partition, SplitPartition


class ReferenceTreeSettings(schema.Part, frozen=True):
    depth: Annotated[int, Meta(ge=1, le=14)]
    precision: schema.Positive
    base: schema.FamilyBase
    rule: schema.Rule
    cuts = None

    def __post_init__(self) -> None:
        if self.base.learn:
            raise ValueError("its reference prior needs a fixed base")


class ReferenceTreeLaw(TreeLaw):
    """Each group's tree splits first at the end of its follow-up, and α gains its pseudo-events."""

    saved_as = "Pólya tree, reference", ReferenceTreeSettings

    def describe(self) -> dict[str, str]:
        parts = super().describe() | {"added": pseudo_events.describe(self.settings.rule)}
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
            events = ReferenceEvents(self.data, self.settings.rule).of(stratum)
            by_leaf.append(np.diff(events.before(edges)))
        counts = self.partition.nodes.counts_within(np.array(by_leaf)).clip(0)
        counts[:, 0] = np.maximum(counts[:, 0], [self.settings.rule.at_start, pseudo_events.BEYOND])
        return counts

    def _alpha(self, state: Draws) -> Array:
        return super()._alpha(state) + self._pseudo_counts

    def curves(self, draws: Draws, rows: Rows, request: CurveRequest) -> TreeCurves:
        """A question with a prior of its own moves the half event of the stored draws."""
        tree, stratum = super().curves(draws, rows, request), int(rows.stratum[0])
        if request.from_prior or (not request.given and request.share == 1):
            return tree
        chance = uniforms(path_keys(draws["split_logit"][:, stratum, 0]), np.arange(2))
        masses, start = tree.log_masses.copy(), np.array([request.given or 0.0])
        outcome, half = self._outcomes[stratum].at_midpoints(), self.settings.rule.at_start
        if request.share < 1:
            early = outcome.events * (tree.partition.leaf_of(outcome.time, self.base) == 0)
            kept = half * request.share + early.sum() + self.precision
            masses[:, 0] += _log_beta(kept, half * (1 - request.share), chance[:, 0])
        if request.given and (at_risk := outcome.counts[outcome.time > request.given].sum()):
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
