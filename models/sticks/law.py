"""Truncated stick-breaking: what its two forms share, and the form without a kernel."""

from typing import Annotated, Any, ClassVar

import numpy as np
from msgspec import Meta

from ...core import schema
from ...core.bases.distributions import Base, base_from_record, log_mass
from ...core.curves.interface import CurveRequest, Curves
from ...core.curves.jumps import LARGEST_JUMP, Jumps
from ...core.curves.steps import StepCurves
from ...core.data.design import Rows
from ...core.data.survival_data import SurvivalData
from ...core.law import GibbsLaw, Hyperpriors, SavedAs, Variable
from ...core.likelihoods.interval_cells import IntervalCells
from ...core.numerics.arrays import Array, Draws
from ...core.numerics.messages import SamplingWarning, warn
from ...core.numerics.streams import take_uniforms
from ...core.parameters import LEARNED, parameter
from ...samplers.splits import draw_logits, log_density, move_parameters
from ...samplers.sticks import log_partition_odds, log_weights, size_biased_labels, stick_shapes
from .allocation import AtomData
from .atom_sweep import sweep_atoms

_MOST_LEFTOVER = 1e-3
_MOVES = 40
MOST_STICKS = 30_000
Truncation = Annotated[int, Meta(ge=2, le=MOST_STICKS)]


class StickSettings(schema.Part, frozen=True):
    concentration: schema.Parameter
    truncation: Truncation
    base: schema.Base


class StickLaw(GibbsLaw):
    """`stick_logit` holds the logits of the breaks, and `weight` the weights that they give."""

    step_name = "stick_breaking"
    base: Base

    def __init__(self, data: SurvivalData, settings: Any) -> None:
        super().__init__(data, settings)
        self.concentration, self.truncation = settings.concentration, settings.truncation
        self.parameters = {"concentration": self.concentration}
        self.base = settings.base and base_from_record(settings.base)

    def describe(self) -> dict[str, str]:
        return super().describe() | {"truncation": str(self.truncation)}

    @property
    def by_stick(self) -> dict[str, Any]:
        return {"stratum": self.data.strata, "stick": np.arange(self.truncation)}

    @property
    def latents(self) -> dict[str, Variable]:
        breaks = {"stratum": self.data.strata, "stick_break": np.arange(self.truncation - 1)}
        atoms = Variable.latent(self.by_stick, positive=True)
        return {"stick_logit": Variable.latent(breaks), "atom": atoms}

    @property
    def derived(self) -> dict[str, Variable]:
        return {"weight": Variable.latent(self.by_stick, needed=False)}

    def derive(self, name: str, draws: Draws) -> Array:
        return np.exp(log_weights(draws["stick_logit"]))

    def concentration_in(self, state: Draws, stratum: int = 0) -> float:
        return float(parameter(self.concentration, "concentration", state)[0, 0])

    def base_in(self, state: Draws, stratum: int) -> Base:
        return self.base.at(state)

    def draw_breaks(self, state: Draws, counts: Array, stream: Array) -> Array:
        shapes = (stick_shapes(n, self.concentration_in(state, k)) for k, n in enumerate(counts))
        return np.array([draw_logits(own, stream) for own in shapes])

    def draw_prior(self, name: str, state: Draws, stream: Array) -> Array:
        shape = (len(self.data.strata), self.truncation)
        if name == "stick_logit":
            return self.draw_breaks(state, np.zeros(shape, np.int64), stream)
        clocks = -np.log(take_uniforms(stream, shape[0] * shape[1])).reshape(shape)
        return np.concatenate([self.base_in(state, k).time_at(row) for k, row in enumerate(clocks)])

    def log_prior(self, name: str, state: Draws) -> float:
        total = 0.0
        for k, values in enumerate(state[name]):
            if name == "stick_logit":
                shapes = np.array([[1.0, self.concentration_in(state, k)]])
                total += log_density(values, shapes)
            else:
                base = self.base_in(state, k)
                total += float((base.log_hazard(values) - base.cumulative_hazard(values)).sum())
        return total

    def check_draws(self, draws: Draws) -> None:
        super().check_draws(draws)
        leftover = np.exp(-np.logaddexp(0, draws["stick_logit"]).sum(axis=-1)).mean(axis=0).max()
        if leftover > _MOST_LEFTOVER:
            warn(
                f"The truncation at {self.truncation} sticks is too small: the last holds "
                f"{leftover:.2%} of the posterior's mass on average. Raise it, or leave it unset.",
                SamplingWarning,
            )


class AtomLaw(StickLaw):
    """The Dirichlet process itself: all of a stick's weight sits on its `atom`."""

    name = "stick-breaking"
    saved_as: ClassVar[SavedAs] = name, StickSettings
    supports = frozenset({"intervals"})
    tune = 250

    def __init__(self, data: SurvivalData, settings: Any) -> None:
        super().__init__(data, settings)
        self._cells = [IntervalCells(data.outcome[rows]) for rows in data.members]
        self._parts = [AtomData.of(cells) for cells in self._cells]
        # Under right censoring one sweep forgets where it began.
        self._effort = (self.sweeps(most=4), _MOVES) if data.outcome.has_intervals else (1, 0)

    @property
    def independent(self) -> bool:
        return not self.data.outcome.has_intervals and not self.learned

    def curves(self, draws: Draws, rows: Rows, request: CurveRequest) -> Curves:
        atoms = draws["atom"][:, rows.stratum[0]]
        order = np.argsort(atoms, axis=1)
        masses = np.take_along_axis(log_weights(draws["stick_logit"][:, rows.stratum[0]]), order, 1)
        tails = np.logaddexp.accumulate(masses[:, ::-1], axis=1)[:, ::-1]
        sizes = np.minimum(-np.diff(tails, append=-np.inf), LARGEST_JUMP)
        jumps = Jumps.from_matrix(np.take_along_axis(atoms, order, 1), sizes)
        return _FiniteCurves(jumps, np.ones((len(atoms), len(rows), 1)))

    def log_prior(self, name: str, state: Draws) -> float:
        # An atom at time 0 is an observation, and a fixed base's density there a mere constant.
        return super().log_prior(name, state | {"atom": np.maximum(state.get("atom", 1), 1e-300)})

    def log_likelihood(self, draws: Draws) -> Array:
        weights, total = self.derive("weight", draws), np.zeros(len(draws["atom"]))
        for stratum, cells in enumerate(self._cells):
            for draw, atoms in enumerate(draws["atom"][:, stratum]):
                mass = np.bincount(cells.cell_of(atoms), weights[draw, stratum], cells.size)
                running = np.append(0.0, np.cumsum(mass))
                total[draw] += cells.count @ np.log(running[cells.high + 1] - running[cells.low])
        return total

    def start(self, state: Draws, stream: Array) -> Draws:
        clusters = []
        for cells, part, clock in zip(self._cells, self._parts, self._clocks(state), strict=True):
            atoms = cells.minimal_cells()
            weights, concentration = np.ones(len(atoms)), min(self.concentration_in(state), 1e-9)
            clusters.append(sweep_atoms(part, clock, concentration, atoms, weights, 1, 0, stream))
        return self._label(state, clusters, stream)

    def _clocks(self, state: Draws) -> list[Array]:
        return [
            np.append(self.base_in(state, k).cumulative_hazard(cells.ends)[0], np.inf)
            for k, cells in enumerate(self._cells)
        ]

    def sweep(self, state: Draws, stream: Array, hyperpriors: Hyperpriors) -> Draws:
        weights, clusters = self.derive("weight", state), []
        for k, clock in enumerate(self._clocks(state)):
            c, atoms = self.concentration_in(state, k), self._cells[k].cell_of(state["atom"][k])
            part = self._parts[k]
            clusters.append(sweep_atoms(part, clock, c, atoms, weights[k], *self._effort, stream))
        if self.concentration is LEARNED:
            count = sum(len(size) for _, size in clusters)

            def partitions(points: Draws) -> Array:
                return log_partition_odds(points["concentration"], count, self.data.sizes)

            state = move_parameters(["concentration"], state, partitions, hyperpriors, stream)
        if self.base and self.base.learned:
            bounds = [c.bounds(place) for c, (place, _) in zip(self._cells, clusters, strict=True)]
            left, right = np.concatenate(bounds, axis=1)

            def evidence(points: Draws) -> Array:
                base = self.base.at(points)
                low, high = base.cumulative_hazard(left), base.cumulative_hazard(right)
                at_points = base.log_hazard(left) - low
                return np.where(left == right, at_points, log_mass(low, high)).sum(axis=1)

            state = move_parameters(list(self.base.learned), state, evidence, hyperpriors, stream)
        return self._label(state, clusters, stream)

    def _label(self, state: Draws, clusters: list[tuple[Array, Array]], stream: Array) -> Draws:
        """Put the clusters on sticks in size-biased order, and draw every atom and break."""
        atoms = self.draw_prior("atom", state, stream)
        counts = np.zeros(atoms.shape, np.int64)
        for stratum, (place, size) in enumerate(clusters):
            base = self.base_in(state, stratum)
            concentration = self.concentration_in(state, stratum)
            for _ in range(100):
                labels = size_biased_labels(size, concentration, self.truncation, stream)
                if len(labels):
                    break
            else:
                raise ValueError(
                    f"The data need {len(size)} atoms, and {self.truncation} sticks leave no room "
                    "for them. Use stick_breaking with a larger truncation."
                )
            left, right = self._cells[stratum].bounds(place)
            low, high = base.cumulative_hazard(left), base.cumulative_hazard(right)
            shares = take_uniforms(stream, len(size))
            inside = base.time_at(low - np.log1p(shares * np.expm1(low - high)))[0]
            # Rounding must not put an atom on an end of its cell; a point cell has equal ends.
            ends = np.nextafter(left, right), np.nextafter(right, left)
            atoms[stratum, labels] = np.clip(inside, *ends)
            counts[stratum, labels] = size
        return state | {"atom": atoms, "stick_logit": self.draw_breaks(state, counts, stream)}


class _FiniteCurves(StepCurves):
    def log_survival_given(self, start: float) -> Array:
        if (self.jumps.time[self.jumps.offsets[1:] - 1] <= start).any():
            raise ValueError(
                f"In some draws every stick's atom is before {start:g}, so nobody survives to be "
                "conditioned on. Condition on an earlier time."
            )
        return super().log_survival_given(start)
