"""Stick-breaking with a kernel: a mixture in which each component has its own regression."""

from typing import Annotated

import numpy as np
from msgspec import Meta

from ...core import schema
from ...core.bases.distributions import Family
from ...core.curves.interface import CurveRequest
from ...core.data.design import Rows
from ...core.data.survival_data import SurvivalData
from ...core.law import Hyperpriors, Variable
from ...core.numerics.arrays import Array, Draws
from ...core.parameters import LEARNED
from ...samplers.splits import log_evidence, move_parameters
from ...samplers.sticks import log_weights, stick_shapes
from .groups import groups_by_term
from .law import StickLaw, StickSettings
from .mixture_allocation import MixtureData, log_likelihood
from .mixture_curves import Components, Kernel, MixtureCurves
from .mixture_sweep import (
    SLOPES_PER_SWEEP,
    ComponentPrior,
    draw_common,
    draw_component,
    sweep_mixture,
)

_MOST_EFFORT = 6


class MixtureSettings(StickSettings, frozen=True):
    base: schema.FamilyBase
    kernel: Kernel
    spread: schema.Positive
    spread_shape: schema.Positive
    spread_scale: schema.Positive
    centre: schema.ByCoefficient | None = None
    correlation: Annotated[float, Meta(ge=0, lt=1)] = 0.0


class MixtureLaw(StickLaw):
    """In component k, log X = log(atom_k) + atom_coef_k · (x − centre) + atom_spread_k · noise.

    The atoms come from `base`. `spread` is the scale of log time, and the prior sd of the whitened
    coefficients. atom_spread² is inverse gamma with `spread_shape` and `spread_scale`. Two
    components' coefficients have the prior `correlation`.
    """

    name = "stick-breaking mixture"
    saved_as = name, MixtureSettings
    supports = frozenset({"intervals", "regression", "density"})
    base: Family

    def __init__(self, data: SurvivalData, settings: MixtureSettings) -> None:
        super().__init__(data, settings)
        design, outcome = data.design, data.outcome
        self.kernel, self.spread = settings.kernel, settings.spread
        self.centre = centre = design.mean if settings.centre is None else np.array(settings.centre)
        if centre.shape != design.mean.shape:
            raise ValueError("its centre does not match its coefficients")
        self._basis, self._inverse = design.whitening, np.linalg.inv(design.whitening)
        covariates = (data.rows.design.T - centre) @ self._basis
        with np.errstate(divide="ignore"):
            left, right = np.log(outcome.time), np.log(outcome.upper)
        # Current-status rows say the least, and cost half as much as rows with two ends.
        one_sided = (np.isinf(left) | np.isinf(right)).all()
        # Each slope needs its turns, and more rows make the components slower to trade them.
        turns, largest = len(centre) / SLOPES_PER_SWEEP, data.sizes.max()
        effort = min(turns * np.clip(largest / 250, 1, 2), _MOST_EFFORT) if turns >= 1 else 1
        self._sweeps = round(self.sweeps(most=2 if one_sided else 1) * effort)
        kind = np.select([left == right, np.isinf(left) | np.isinf(right)], [0, 1], 2)
        table, self._parts = np.column_stack([kind, left, right, covariates]), []
        for rows in data.members:
            own, index = np.unique(table[rows], axis=0, return_inverse=True)
            copies = np.bincount(index.ravel(), outcome.counts[rows])
            columns = np.vstack([copies, own.T])
            self._parts.append(MixtureData(self.kernel == "weibull", np.ascontiguousarray(columns)))

    def describe(self) -> dict[str, str]:
        own = self.settings
        spreads = f"InverseGamma({own.spread_shape:g}, {own.spread_scale:.4g})"
        parts = {"kernel": self.kernel, "atom_spread²": spreads}
        if self.data.design.coefficients:
            shared = f", with correlation {own.correlation:.3g} between components"
            parts["atom_coef"] = f"N(0, {self.spread:.4g}² Cov(X)⁻¹)"
            parts["atom_coef"] += shared if own.correlation else ""
        return super().describe() | parts

    @property
    def latents(self) -> dict[str, Variable]:
        names = self.data.design.coefficients
        slopes = {"atom_coef": Variable.latent(self.by_stick | {"coef": names})} if names else {}
        return super().latents | {"atom_spread": super().latents["atom"]} | slopes

    def _prior(self, state: Draws) -> ComponentPrior:
        base, shared = self.base.at(state), self.settings.correlation
        weibull, shape = base.name != "lognormal", np.ravel(base.shape)[0]
        place = float(np.log(np.ravel(base.scale)[0])), float(1 / shape if weibull else shape)
        sds = (self.spread * np.sqrt([1 - shared, shared])).tolist()
        spreads = self.settings.spread_shape, self.settings.spread_scale
        return ComponentPrior(weibull, *place, *spreads, sds[0], sds[1], np.zeros(len(self._basis)))

    def _components(self, state: Draws) -> Array:
        """The form that the sweep works on, as (…, stick, parameter)."""
        logs = np.log(np.stack([state["atom"], state["atom_spread"]], axis=-1))
        if "atom_coef" not in state:
            return logs
        return np.concatenate([logs, state["atom_coef"] @ self._inverse.T], axis=-1)

    def _variables(self, components: Array) -> Draws:
        values = {"atom": np.exp(components[..., 0]), "atom_spread": np.exp(components[..., 1])}
        slopes = {"atom_coef": components[..., 2:] @ self._basis.T} if len(self._basis) else {}
        return values | slopes

    def _fill(self, state: Draws, components: Array, chosen: Array, stream: Array) -> Array:
        prior = self._prior(state)
        for own, fresh in zip(components, chosen, strict=True):
            draw_common(prior, own, (~fresh).astype(np.int64), stream)
            for stick in np.flatnonzero(fresh):
                draw_component(prior, own[stick], stream)
        return components

    def _from_prior(self, state: Draws, stream: Array) -> Array:
        shape = (len(self._parts), self.truncation)
        components = np.empty((*shape, 2 + len(self._basis)))
        return self._fill(state, components, np.ones(shape, bool), stream)

    def draw_prior(self, name: str, state: Draws, stream: Array) -> Array:
        if name in ("stick_logit", "atom"):
            return super().draw_prior(name, state, stream)
        return self._variables(self._from_prior(state, stream))[name]

    def log_prior(self, name: str, state: Draws) -> float:
        prior, value = self._prior(state), state[name]
        if name == "atom_spread":
            falls = (2 * prior.spread_shape + 1) * np.log(value) + prior.spread_scale / value**2
            return -float(falls.sum())
        if name == "atom_coef":
            z = value @ self._inverse.T
            mean = z.mean(axis=-2, keepdims=True)
            variance = prior.common_sd**2 + prior.coef_sd**2 / self.truncation
            squares = (((z - mean) / prior.coef_sd) ** 2).sum() + (mean**2).sum() / variance
            return -0.5 * float(squares)
        return super().log_prior(name, state)

    def log_likelihood(self, draws: Draws) -> Array:
        pairs = zip(self.derive("weight", draws), self._components(draws), strict=True)
        return np.array([sum(map(log_likelihood, self._parts, *p)) for p in pairs])

    def start(self, state: Draws, stream: Array) -> Draws:
        components = self._from_prior(state, stream)
        # One component wide enough for every row, so that no row starts with probability 0.
        times = self.data.observed_times
        logs = np.log(np.append(times[times > 0], self.base.scale))
        components[:, 0] = 0.0
        components[:, 0, :2] = np.median(logs), np.log(max(np.ptp(logs) / 4, self.spread))
        counts = np.ones(components.shape[:2], np.int64) * (np.arange(self.truncation) < 5)
        breaks = {"stick_logit": self.draw_breaks(state, counts, stream)}
        return state | self._variables(components) | breaks

    def sweep(self, state: Draws, stream: Array, hyperpriors: Hyperpriors) -> Draws:
        components, prior = self._components(state), self._prior(state)
        c, counts = self.concentration_in(state), np.empty(components.shape[:2], np.int64)
        for k, part in enumerate(self._parts):
            logits = np.array(state["stick_logit"][k])
            counts[k] = sweep_mixture(part, prior, c, logits, components[k], self._sweeps, stream)
        if self.base.learned:
            atoms = np.exp(components[counts > 0, 0])

            def evidence(points: Draws) -> Array:
                base = self.base.at(points)
                return (base.log_hazard(atoms) - base.cumulative_hazard(atoms)).sum(axis=1)

            state = move_parameters(list(self.base.learned), state, evidence, hyperpriors, stream)
            self._fill(state, components, counts == 0, stream)
        if self.concentration is LEARNED:
            splits = np.concatenate([stick_shapes(row, 0.0) - [1.0, 0.0] for row in counts])
            splits = splits[splits.sum(axis=1) > 0]

            def labels(points: Draws) -> Array:
                shapes = np.stack(np.broadcast_arrays(1.0, points["concentration"]), axis=-1)
                return log_evidence(shapes[:, None], splits)

            state = move_parameters(["concentration"], state, labels, hyperpriors, stream)
        breaks = {"stick_logit": self.draw_breaks(state, counts, stream)}
        return state | self._variables(components) | breaks

    def curves(self, draws: Draws, rows: Rows, request: CurveRequest) -> MixtureCurves:
        own = {name: draws[name][:, rows.stratum[0]] for name in self.latents}
        slopes = own.get("atom_coef", np.zeros((*own["atom"].shape, 0))).mT
        parts = log_weights(own["stick_logit"]), np.log(own["atom"]), own["atom_spread"], slopes
        design = rows.design - self.centre[:, None]
        return MixtureCurves(Components(self.kernel == "weibull", *parts, design))

    def follow_up(self, rows: Rows) -> Array:
        """Nothing ties one group's late hazard to another's, so each has only its own."""
        ends = super().follow_up(rows)
        for _, fitted, asked in groups_by_term(self.data.design, rows):
            last = np.zeros(fitted.max() + 1)
            np.maximum.at(last, fitted, self.data.outcome.last_seen)
            ends = np.minimum(ends, np.append(last, np.inf)[asked.clip(max=len(last))])
        return ends

    def default_rows(self) -> tuple[Rows, list[str]]:
        """One curve for each group, if the covariates are groups: their mean describes nobody."""
        groups = self.data.grouped()
        if groups is None:
            return self.data.design.rows_at(self.centre), self.data.strata
        return self.data.rows[[rows[0] for rows in groups.members]], groups.strata
