"""Exponential lifetimes with a gamma prior on each stratum's rate."""

import numpy as np

from ...core import schema
from ...core.curves.interface import CurveRequest, Powers, SmoothCurves
from ...core.data.design import Rows
from ...core.data.survival_data import SurvivalData
from ...core.law import GibbsLaw, Hyperpriors, Variable
from ...core.numerics.arrays import Array, Draws
from ...core.numerics.streams import log_gamma


class ExponentialCurves(SmoothCurves):
    """Constant hazards; `rate` is (draw, curve, 1)."""

    def __init__(self, rate: Array) -> None:
        self.rate = rate

    def part(self, chosen: Array) -> "ExponentialCurves":
        return ExponentialCurves(self.rate[:, chosen])

    def powers(self, request: CurveRequest) -> Powers:
        return Powers(self.rate, np.full((len(self.rate), 1), request.until), ExponentialCurves)

    def log_survival(self, times: Array) -> Array:
        return -self.rate * times

    def log_hazard(self, times: Array) -> Array:
        return np.log(self.rate) + 0 * times

    def crossing(self, levels: Array) -> Array:
        return -levels / self.rate

    def area(self, start: float, ends: Array) -> Array:
        return -np.expm1(-self.rate * (ends - max(start, 0.0))) / self.rate

    def discounted_area(self, start: float, ends: Array, rate: float) -> Array:
        return ExponentialCurves(self.rate + rate).area(start, ends)


class ExponentialSettings(schema.Part, frozen=True):
    shape: schema.Positive
    rate: schema.Positive


class ExponentialLaw(GibbsLaw):
    """The posterior is Gamma(shape + events, rate + time at risk)."""

    name = "exponential"
    saved_as = name, ExponentialSettings
    supports = frozenset({"entry", "fractions", "density", "extrapolation"})
    step_name = "exponential_gamma"
    has_gradient = independent = True

    def __init__(self, data: SurvivalData, settings: ExponentialSettings) -> None:
        super().__init__(data, settings)
        self.shape, self.rate = settings.shape, settings.rate
        outcome, stratum = data.outcome, data.rows.stratum
        self.events = np.bincount(stratum, outcome.events)
        self.exposure = np.bincount(stratum, outcome.exposure)

    def describe(self) -> dict[str, str]:
        return {"prior": self.name, "rate": f"Gamma(shape {self.shape:.4g}, rate {self.rate:.4g})"}

    @property
    def latents(self) -> dict[str, Variable]:
        return {"rate": Variable({"stratum": self.data.strata}, positive=True, judged=False)}

    def parametric_limit(self) -> tuple[str, Array, Array, Array]:
        exposure = self.exposure.clip(1e-100)
        return "rate", self.events / exposure, self.events / exposure**2, self.events

    def _draw(self, shapes: Array, rates: Array, stream: Array) -> Array:
        logs = np.array([log_gamma(stream, shape) for shape in shapes.tolist()])
        return np.maximum(np.exp(logs) / rates, 1e-300)

    def draw_prior(self, name: str, state: Draws, stream: Array) -> Array:
        return self._draw(np.full(len(self.events), self.shape), np.array(self.rate), stream)

    def log_prior(self, name: str, state: Draws) -> float:
        return float(((self.shape - 1) * np.log(state[name]) - self.rate * state[name]).sum())

    def prior_gradient(self, name: str, state: Draws) -> Draws:
        return {name: (self.shape - 1) / state[name] - self.rate}

    def gradient(self, draws: Draws) -> tuple[float, Draws]:
        slope = self.events / draws["rate"][0] - self.exposure
        return float(self.log_likelihood(draws)[0]), {"rate": slope}

    def log_likelihood(self, draws: Draws) -> Array:
        return np.log(draws["rate"]) @ self.events - draws["rate"] @ self.exposure

    def start(self, state: Draws, stream: Array) -> Draws:
        return self.sweep(state, stream, {})

    def sweep(self, state: Draws, stream: Array, hyperpriors: Hyperpriors) -> Draws:
        return {"rate": self._draw(self.shape + self.events, self.rate + self.exposure, stream)}

    def curves(self, draws: Draws, rows: Rows, request: CurveRequest) -> ExponentialCurves:
        return ExponentialCurves(draws["rate"][:, rows.stratum, None])
