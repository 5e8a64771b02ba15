"""Exponential lifetimes with a gamma prior on each stratum's rate."""

from typing import Any, Self

import numpy as np

from ...core import schema
from ...core.curves.interface import CurveRequest, ExponentialCurves
from ...core.data.design import Rows
from ...core.data.survival_data import SurvivalData
from ...core.law import GibbsLaw, Hyperpriors
from ...core.numerics.arrays import Array, Draws
from ...core.numerics.streams import log_gamma


class ExponentialLaw(GibbsLaw):
    """The posterior is Gamma(shape + events, rate + time at risk)."""

    name = "exponential"
    supports = frozenset({"entry"})
    step_name = "exponential_gamma"
    has_density = has_gradient = independent = True

    def __init__(self, data: SurvivalData, shape: float, rate: float) -> None:
        self.data, self.shape, self.rate = data, shape, rate
        outcome, stratum = data.outcome, data.rows.stratum
        self.events = np.bincount(stratum, outcome.status)
        self.exposure = np.bincount(stratum, outcome.time - outcome.entry.clip(0))

    def to_record(self) -> schema.ExponentialPrior:
        return schema.ExponentialPrior(self.shape, self.rate)

    @classmethod
    def from_record(cls, data: SurvivalData, record: schema.ExponentialPrior) -> Self:
        return cls(data, record.shape, record.rate)

    def describe(self) -> dict[str, str]:
        return {"prior": self.name, "rate": f"Gamma(shape {self.shape:.4g}, rate {self.rate:.4g})"}

    @property
    def latents(self) -> dict[str, dict[str, Any]]:
        return {"rate": {"stratum": self.data.strata}}

    @property
    def positive(self) -> list[str]:
        return ["rate"]

    @property
    def inner(self) -> list[str]:
        return []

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

    def curves(
        self, draws: Draws, rows: Rows, request: CurveRequest, prior: bool = False
    ) -> ExponentialCurves:
        return ExponentialCurves(draws["rate"][:, rows.stratum, None])
