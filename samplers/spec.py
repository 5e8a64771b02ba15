"""What a factory knows about its model, for the samplers that go round PyMC's graph."""

import threading
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

from ..core.law import Law
from ..core.numerics.arrays import Array

LIKELIHOOD = "likelihood"
_ONE_CALL_AT_A_TIME = threading.Lock()  # a PyTensor function keeps its inputs in shared storage


@dataclass(frozen=True)
class LogNormalPrior:
    mean: float
    sd: float

    @property
    def centre(self) -> float:
        return float(np.exp(self.mean))

    def dist(self) -> Any:
        return pm.LogNormal.dist(self.mean, self.sd)

    def __call__(self, logs: Array) -> Array:
        return -0.5 * ((logs - self.mean) / self.sd) ** 2

    def __str__(self) -> str:
        return f"LogNormal({self.mean:.4g}, {self.sd:.4g})"


class UserPrior:
    """A user's `.dist()` for a positive parameter. Called, it gives the log density of the log."""

    def __init__(self, name: str, given: Any) -> None:
        if given.ndim or not given.dtype.startswith("float") or given.name or given.owner is None:
            raise ValueError(
                f"The prior of {name} must be one continuous distribution made with .dist(), "
                "such as pm.Gamma.dist(2, 1)."
            )
        self.given = given
        with np.errstate(all="ignore"):
            negative = self._log_density(-np.geomspace(1e-6, 1e3, 10)) > -np.inf
        if negative.any():
            raise ValueError(f"The prior of {name} must put all its mass on positive numbers.")

    @cached_property
    def _log_density(self) -> Any:
        value = pt.dvector()
        # Interpreting these few operations is far quicker than compiling them.
        mode = pytensor.compile.Mode(linker="py", optimizer=None)
        return pytensor.function(
            [value], pm.logp(self.given, value), mode=mode, accept_inplace=True
        )

    @cached_property
    def centre(self) -> float:
        logs = np.linspace(-25, 25, 1001)
        return float(np.exp(logs[np.argmax(self(logs))]))

    def dist(self) -> Any:
        return self.given.owner.clone().outputs[self.given.index]

    def __call__(self, logs: Array) -> Array:
        with _ONE_CALL_AT_A_TIME, np.errstate(all="ignore"):
            return self._log_density(np.exp(np.ravel(logs))).reshape(np.shape(logs)) + logs

    def __str__(self) -> str:
        return describe_distribution(self.given)


def describe_distribution(variable: Any) -> str:
    return pm.printing.str_for_dist(variable, formatting="plain").split("~")[-1].strip()


@dataclass(frozen=True)
class CoefficientPrior:
    """beta = basis @ z, with independent z ~ N(0, sd²). The posterior sd of z is near 1.

    `start` is a z near the posterior's mode.
    """

    basis: Array
    sd: Array
    start: Array


@dataclass
class ModelSpec:
    """A law with the priors of its parameters, and the terms that its model was built with."""

    law: Law
    hyperpriors: dict[str, LogNormalPrior | UserPrior] = field(default_factory=dict)
    coefficients: CoefficientPrior | None = None
    terms: list[Any] = field(default_factory=list)

    def attach(self, model: Any) -> None:
        self.terms = _terms(model)
        model.bnpsurv_spec = self

    @staticmethod
    def of(model: Any) -> "ModelSpec | None":
        """The model's spec, unless the user has changed the model since the factory built it."""
        spec = vars(model).get("bnpsurv_spec")
        return spec if spec is not None and spec.terms == _terms(model) else None


def _terms(model: Any) -> list[Any]:
    return [*model.basic_RVs, *model.potentials, *model.deterministics]
