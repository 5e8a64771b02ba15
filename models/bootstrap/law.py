"""The Bayesian bootstrap: a Dirichlet process on whole subjects or clusters.

Each draw weights the sampled units at random, and takes the weighted estimates. The base measure
is the reference prior's pseudo-events, which the Lévy engine adds, as it does the curve's tail.
"""

from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy import special
from scipy.special import ndtri

from ...core.data.support import RANKED_FEATURES
from ...core.data.survival_data import SurvivalData
from ...core.data.weighting import random_factors
from ...core.law import FITTED_ROWS, PATH_SEED, GibbsLaw, Hyperpriors, SavedAs, Variable
from ...core.numerics.arrays import Array, Draws, count_of
from ...core.numerics.messages import amount
from ...core.numerics.streams import take_uniforms, uniforms
from ..levy.engine.paths import Paths, Seen
from ..levy.processes import DEFAULT_CONCENTRATION
from ..levy.reference import ReferenceLaw
from ..levy.settings import ReferenceSettings
from ..predictor.normal_prior import NormalPrior, zero_mean_prior
from .effects import RobustLikelihood, Solver, WeightedCox, as_density
from .equations import product_limit
from .weights import cluster_factors, effective_weight

_BEYOND_STREAM, _SOLVER_STREAM = 4, -5


class BootstrapLaw(ReferenceLaw):
    """Any coefficients have a prior of the user's, and the weights are drawn given them."""

    name = "Bayesian bootstrap"
    saved_as: ClassVar[SavedAs] = name, ReferenceSettings
    supports = frozenset({*RANKED_FEATURES, "covariate paths"} - {"frailty"})
    is_robust = True

    def __init__(self, data: SurvivalData, settings: ReferenceSettings) -> None:
        if settings.process != "beta" or settings.external or settings.terms or not settings.ranks:
            raise ValueError("its settings are not those of a bootstrap")
        super().__init__(data, settings)
        self.estimate = np.array(settings.estimate)

    def describe(self) -> dict[str, str]:
        data, parts = self.data, super().describe()
        units = "subjects" if data.weighting.clusters is None else "clusters"
        own = {"prior": self.name, "resampled": f"{amount(data.units.copies.sum())} {units}"}
        if data.weights is not None:
            own["weights"] = f"{data.weighting.weight_column}, scaled to mean 1"
        if self.predictor.names:
            own["likelihood"] = f"{self._how_fitted}; half a pseudo-event for each parameter"
        return own | {k: parts[k] for k in ("base", "default curves at") if k in parts}

    _how_fitted = "the weighted one, stretched to the robust covariance"

    @cached_property
    def cox(self) -> WeightedCox:
        return WeightedCox(self.pieces, self.estimate)

    @cached_property
    def _robust(self) -> RobustLikelihood:
        return RobustLikelihood(self.cox, self.estimate)

    @cached_property
    def _unit_weight(self) -> Array:
        return effective_weight(self.data, self.data.rows.stratum, power=2)

    def log_likelihood(self, draws: Draws) -> Array:
        return as_density(self._robust.with_gradient).value(draws)

    def gradient(self, draws: Draws) -> tuple[float, Draws]:
        return as_density(self._robust.with_gradient).exact(draws)

    def gradients(self, draws: Draws) -> None:
        return None

    def _factors(self, draws: Draws, units: Array) -> Array:
        keys, scarcity = self.keys(draws, FITTED_ROWS), self.cox.scarcity
        if len(scarcity):
            return cluster_factors(keys, units, scarcity)
        return random_factors(keys, units, self.data.units.copies)

    def resampled(self, draws: Draws, rows: Array) -> Array:
        return self._of_units(draws, self.data.units.of_row[rows])

    def _of_units(self, draws: Draws, units: Array) -> Array:
        if not self.predictor.names:
            return self._factors(draws, units)
        factors = self._factors(draws, np.arange(len(self.data.units.copies)))
        return np.take(self._robust.tilted(factors, draws["beta"]), units, axis=1)

    def _seen(
        self, paths: Paths, draws: Draws, keys: Array, stratum: int, cause: int, eta: Array
    ) -> Seen:
        """Weights are in units of one subject, as the pseudo-events are."""
        units = self.pieces.units.of_row[self.risk_sets[cause].order[paths.rows]]
        factors = self._of_units(draws, units) / self._unit_weight[stratum]
        shape = paths.process.at(draws)[1].item()
        chance = uniforms(keys, np.array([_BEYOND_STREAM]))[:, 0]
        # One weight lasts all follow-up, so over many visits its spread must shrink too.
        scale = (shape / (DEFAULT_CONCENTRATION * paths.request.share)) ** 2
        beyond = (scale * special.gammaincinv(shape / scale, chance)).clip(1e-100)
        return Seen(*product_limit(paths.layout, eta, factors, beyond))


class SolvedBootstrapLaw(BootstrapLaw, GibbsLaw):
    """The coefficients solve each draw's weighted equations, under the default prior."""

    saved_as = "Bayesian bootstrap, solved", ReferenceSettings
    step_name = "bayesian_bootstrap"
    independent = True
    _how_fitted = "the weighted equations, solved for each draw"

    @cached_property
    def prior(self) -> NormalPrior:
        return zero_mean_prior(self.pieces, None, within_strata=True).from_point(self.estimate)

    @cached_property
    def _solver(self) -> Solver:
        return Solver(self.cox, self.prior)

    @property
    def latents(self) -> dict[str, Variable]:
        return super().latents | dict(self.predictor.variables)

    def _of_units(self, draws: Draws, units: Array) -> Array:
        return self._factors(draws, units)

    def log_likelihood(self, draws: Draws) -> Array:
        """The step method draws from the posterior itself."""
        return np.zeros(count_of(draws))

    def gradient(self, draws: Draws) -> tuple[float, Draws]:
        return 0.0, {"beta": self.cox.with_gradient(draws["beta"][0])[1]}

    def draw_prior(self, name: str, state: Draws, stream: Array) -> Array:
        if name == PATH_SEED:
            return ndtri(take_uniforms(stream, 1)[0])
        return self.prior.basis @ (self.prior.sd * ndtri(take_uniforms(stream, len(self.estimate))))

    def log_prior(self, name: str, state: Draws) -> float:
        return 0.0

    def start(self, state: Draws, stream: Array) -> Draws:
        return self.sweep(state, stream, {})

    def sweep(self, state: Draws, stream: Array, hyperpriors: Hyperpriors) -> Draws:
        seed = self.draw_prior(PATH_SEED, state, stream)
        draws = {PATH_SEED: np.array([seed])}
        factors = self._factors(draws, np.arange(len(self.data.units.copies)))[0]
        return {PATH_SEED: seed, "beta": self._solver(factors, self.keys(draws, _SOLVER_STREAM))}
