"""A finite Pólya tree for each stratum, with a shared precision and base."""

from functools import cached_property
from typing import Annotated, Any, ClassVar

import numpy as np
from msgspec import Meta

from ...core import schema
from ...core.bases.distributions import Base, base_from_record, log_mass
from ...core.curves.interface import CurveRequest
from ...core.data.design import Rows
from ...core.data.outcomes import Outcome
from ...core.data.survival_data import SurvivalData
from ...core.law import GibbsLaw, Hyperpriors, SavedAs, Variable
from ...core.numerics.arrays import Array, Draws, count_of
from ...core.numerics.streams import take_uniforms
from ...core.parameters import LEARNED, parameter
from ...samplers.splits import draw_logits, log_density, log_evidence, log_shares, move_parameters
from .curves import TreeCurves
from .observations import TreeData, counts_by_branch
from .partition import Partition
from .sweep import sweep_tree

_COARSE_MOVES = 20


class TreeSettings(schema.Part, frozen=True):
    depth: Annotated[int, Meta(ge=1, le=14)] | None
    cuts: Annotated[list[schema.Positive], Meta(min_length=1, max_length=16_383)] | None
    precision: schema.Parameter
    base: schema.Base


class TreeLaw(GibbsLaw):
    """`split_logit` is the logit of the share of each node's mass that goes to its left child."""

    name = "Pólya tree"
    saved_as: ClassVar[SavedAs] = name, TreeSettings
    supports = frozenset({"intervals", "density"})
    tune = 250
    base: Base

    def __init__(self, data: SurvivalData, settings: Any) -> None:
        super().__init__(data, settings)
        self.partition = Partition(settings.depth, settings.cuts)
        self.precision, self.base = settings.precision, base_from_record(settings.base)
        self.parameters, self._sweeps = {"precision": self.precision}, self.sweeps(3, 3300)
        self._moves = _COARSE_MOVES * int(data.outcome.has_intervals)

    @cached_property
    def partitions(self) -> list[Partition]:
        """Each stratum's. They have the nodes of `partition`."""
        return [self.partition] * len(self.data.strata)

    @cached_property
    def _outcomes(self) -> list[Outcome]:
        return [self.data.outcome[rows] for rows in self.data.members]

    @cached_property
    def _fixed(self) -> list[TreeData]:
        pairs = zip(self._outcomes, self.partitions, strict=True)
        return [TreeData.of(outcome, partition, self.base) for outcome, partition in pairs]

    @cached_property
    def _conjugate(self) -> bool:
        return not self.base.learned and not any(len(part.low) for part in self._fixed)

    @property
    def independent(self) -> bool:
        return self._conjugate and not self.learned

    @property
    def step_name(self) -> str:
        return "polya_tree" if self._conjugate else "censored_polya_tree"

    def describe(self) -> dict[str, str]:
        kind = f"dyadic, depth {self.partition.depth}" if self.partition.depth else "comb"
        parts = {"prior": self.name, "partition": f"{kind}, {self.partition.leaves} leaves"}
        return parts | super().describe()

    @property
    def latents(self) -> dict[str, Variable]:
        nodes = np.arange(self.partition.leaves - 1)
        return {"split_logit": Variable.latent({"stratum": self.data.strata, "node": nodes})}

    def _alpha(self, state: Draws) -> Array:
        """As (stratum, splitting node, child)."""
        unit = self.partitions[0].unit_alpha(self.base.at(state))[0]
        alpha = parameter(self.precision, "precision", state) * unit
        return np.repeat(alpha[None], len(self.partitions), axis=0)

    def _tree(self, draws: Draws, stratum: int, logits: Array, curves: int = 1) -> TreeCurves:
        masses = self.partition.nodes.log_masses(*log_shares(logits))
        return TreeCurves(self.partitions[stratum], self.base.at(draws), masses, curves)

    def curves(self, draws: Draws, rows: Rows, request: CurveRequest) -> TreeCurves:
        stratum = int(rows.stratum[0])
        return self._tree(draws, stratum, draws["split_logit"][:, stratum], len(rows))

    def draw_prior(self, name: str, state: Draws, stream: Array) -> Array:
        return _draw_splits(self._alpha(state), stream)

    def log_prior(self, name: str, state: Draws) -> float:
        return sum(map(log_density, state[name], self._alpha(state)))

    def log_likelihood(self, draws: Draws) -> Array:
        total = np.zeros(len(draws["split_logit"]))
        for stratum, outcome in enumerate(self._outcomes):
            tree = self._tree(draws, stratum, draws["split_logit"][:, stratum])
            seen, rest = outcome[outcome.exact], outcome[~outcome.exact]
            # The base's density at 0 may be infinite. It is a constant, as it cannot be learned.
            total += tree.log_density(np.maximum(seen.time, 1e-300)) @ seen.counts
            if len(rest):
                left, right = (tree.log_survival(end)[:, 0] for end in (rest.time, rest.last_seen))
                right = np.where(rest.status > 0, np.minimum(right, left - 1e-15), -np.inf)
                total += log_mass(-left, -right) @ rest.counts
        return total

    def start(self, state: Draws, stream: Array) -> Draws:
        times = [(outcome.time, outcome.counts) for outcome in self._outcomes]
        return state | {"split_logit": self._given_times(state, times, stream, 1.0)}

    def _given_times(
        self, state: Draws, times: list[tuple[Array, Array]], stream: Array, extra: float = 0.0
    ) -> Array:
        alpha, base = self._alpha(state) + extra, self.base.at(state)
        pairs = zip(self.partitions, times, strict=True)
        by_leaf = np.concatenate([partition.count_leaves(*part, base) for partition, part in pairs])
        counts = self.partition.nodes.counts_within(by_leaf)
        return _draw_splits(alpha + counts, stream)

    def sweep(self, state: Draws, stream: Array, hyperpriors: Hyperpriors) -> Draws:
        parts, nodes = self._fixed, self.partition.nodes
        if self.base.learned:
            state = self._move_base(state, stream, hyperpriors)
            parts = [TreeData.of(o, self.partition, self.base.at(state)) for o in self._outcomes]
        alpha = self._alpha(state)
        counts = np.array([counts_by_branch(nodes, part.known) for part in parts])
        for k, part in enumerate(parts):
            if len(part.low):
                logits = np.array(state["split_logit"][k])
                counts[k] = sweep_tree(
                    nodes, part, alpha[k], logits, self._sweeps, self._moves, stream
                )
        if self.precision is LEARNED:
            occupied = counts.sum(axis=2) > 0
            unit = (alpha / state["precision"])[occupied]

            def evidence(points: Draws) -> Array:
                return log_evidence(points["precision"][:, None, None] * unit, counts[occupied])

            state = move_parameters(["precision"], state, evidence, hyperpriors, stream)
            alpha = self._alpha(state)
        return state | {"split_logit": _draw_splits(alpha + counts, stream)}

    def _move_base(self, state: Draws, stream: Array, hyperpriors: Hyperpriors) -> Draws:
        """Impute every time, and move the base's parameters with the tree integrated out."""
        pairs = zip(self._outcomes, state["split_logit"], strict=True)
        times = [_impute_times(o, self._tree(state, 0, x[None]), stream) for o, x in pairs]

        def evidence(points: Draws) -> Array:
            base, total = self.base.at(points), np.zeros(count_of(points))
            edges, alpha = self.partition.edges(base), self.partition.unit_alpha(base)
            alpha = alpha * parameter(self.precision, "precision", state)
            for part, counts in times:
                by_leaf = self.partition.count_leaves(part, counts, base)
                total += (base.log_hazard(part) - base.cumulative_hazard(part)) @ counts
                total -= (by_leaf * log_mass(edges[:, :-1], edges[:, 1:])).sum(axis=1)
                total += log_evidence(alpha, self.partition.nodes.counts_within(by_leaf))
            return total

        state = move_parameters(list(self.base.learned), state, evidence, hyperpriors, stream)
        return state | {"split_logit": self._given_times(state, times, stream)}


def _draw_splits(shapes: Array, stream: Array) -> Array:
    return draw_logits(shapes.reshape(-1, 2), stream).reshape(shapes.shape[:2])


def _impute_times(outcome: Outcome, tree: TreeCurves, stream: Array) -> tuple[Array, Array]:
    """Times and their counts. Each censored subject needs a time of its own."""
    seen = outcome[outcome.exact]
    rest = outcome[np.repeat(np.arange(len(outcome)), outcome.counts * ~outcome.exact)]
    found = rest.time
    if len(rest):
        left, right = (tree.log_survival(end)[0, 0] for end in (rest.time, rest.last_seen))
        fall = -np.expm1(np.where(rest.status > 0, right, -np.inf) - left)
        shares = take_uniforms(stream, len(rest))
        found = tree.crossing((left + np.log1p(-shares * fall))[None, None])[0, 0]
    times = np.append(seen.time, np.clip(found, rest.time, rest.upper))
    return times, np.append(seen.counts, np.ones(len(rest)))
