"""Priors that users give as a `.dist()`, for PyMC and for the samplers that need no graph."""

import threading
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from ...core.bases.distributions import Base
from ...core.numerics.arrays import Array, Draws
from ...core.parameters import LEARNED, Learned, positive
from ...samplers.spec import CompiledPrior, ShrunkPrior
from ...samplers.steps import INTERPRETED
from .distributions import describe_distribution, is_random

_ONE_CALL_AT_A_TIME = threading.Lock()  # a PyTensor function keeps its inputs in shared storage


class Density:
    """The log density of a scalar `.dist()` on arrays. It is interpreted, and so starts at once."""

    def __init__(self, given: Any) -> None:
        x = pt.dvector()
        graph = pm.logp(given, x, warn_rvs=False)
        if any(map(is_random, ancestors([graph]))):
            raise ValueError(
                "A prior's parameters must be numbers. For a random one, give the marginal law, "
                "such as a StudentT or a Mixture."
            )
        self._function = pytensor.function([x], graph, INTERPRETED, accept_inplace=True)

    def __call__(self, values: Array) -> Array:
        with _ONE_CALL_AT_A_TIME, np.errstate(all="ignore"):
            return np.fmax(self._function(np.ravel(values)), -np.inf).reshape(np.shape(values))


class PositivePrior(CompiledPrior):
    """z is the log of the parameter `name`, whose prior is the PyMC distribution `given`."""

    def __init__(self, name: str, given: Any) -> None:
        self.name, self.given = name, given
        if given.ndim or not is_continuous_dist(given):
            raise ValueError(
                f"The prior of {name} must be one continuous distribution made with .dist(), "
                "such as pm.Gamma.dist(2, 1)."
            )
        self._logp = Density(given)
        if (self._logp(-np.geomspace(1e-6, 1e3, 10)) > -np.inf).any():
            raise ValueError(f"The prior of {name} must put all its mass on positive numbers.")
        logs = np.linspace(-25, 25, 1001)[:, None]
        self.start = logs[np.argmax(self.log_density(logs))]

    def add_to_model(self) -> dict[str, Any]:
        return {self.name: add_variable(self.name, self.given)}

    def describe(self) -> dict[str, str]:
        return {self.name: describe_distribution(self.given)}

    def values(self, z: Array) -> Draws:
        return {self.name: np.exp(z[..., 0].clip(-100, 100))}

    def log_density(self, z: Array) -> Array:
        with np.errstate(over="ignore"):
            return self._logp(np.exp(z[..., 0])) + z[..., 0]

    def gradient(self, z: Array, slope: Array) -> Array:
        rise = np.diff(self.log_density(z + np.array([[-1e-5], [1e-5]]))) / 2e-5
        return slope * self.values(z)[self.name] + np.nan_to_num(rise, posinf=0, neginf=0)


class _LogNormalPrior(PositivePrior):
    """A sweep asks for this density thousands of times, so it is not interpreted."""

    def __init__(self, name: str, mean: float, sd: float) -> None:
        self.name, self.given = name, pm.LogNormal.dist(mean, sd)
        self.start, self.sd = np.array([mean]), sd

    def describe(self) -> dict[str, str]:
        return {self.name: f"LogNormal({self.start[0]:.4g}, {self.sd:.4g})"}

    def log_density(self, z: Array) -> Array:
        return normal_log_density(z - self.start, self.sd)


class GammaPrior(PositivePrior):
    """A default, whose density needs no graph."""

    def __init__(self, name: str, shape: float, rate: float) -> None:
        self.name, self.given = name, pm.Gamma.dist(shape, rate)
        self.shape, self.rate, self.start = shape, rate, np.log([shape / rate])

    def describe(self) -> dict[str, str]:
        return {self.name: f"Gamma({self.shape:.4g}, {self.rate:.4g})"}

    def log_density(self, z: Array) -> Array:
        return self.shape * z[..., 0] - self.rate * np.exp(z[..., 0].clip(max=100))


class HalfNormalPrior(PositivePrior):
    """A default, whose density needs no graph."""

    def __init__(self, name: str, sd: float) -> None:
        self.name, self.given, self.sd, self.start = name, pm.HalfNormal.dist(sd), sd, np.log([sd])

    def describe(self) -> dict[str, str]:
        return {self.name: f"HalfNormal(0, {self.sd:.4g})"}

    def log_density(self, z: Array) -> Array:
        return z[..., 0] + normal_log_density(np.exp(z.clip(max=100)), self.sd)


@dataclass
class NotCentred(ShrunkPrior):
    """`dims` are those of the effects. With `by_group`, the first of them is the sd's too."""

    name: str
    sd: PositivePrior
    layout: tuple[int, int, int]
    dims: tuple[str, ...]
    by_group: bool = False

    def describe(self) -> dict[str, str]:
        return self.sd.describe()

    def add_to_model(self) -> dict[str, Any]:
        given = change_dist_size(self.sd.given, self.layout[: self.by_group])
        sd = add_variable(self.sd.name, given, self.dims[: self.by_group] or None)
        effects = pt.shape_padright(sd, len(self.dims) - sd.ndim) * pm.Normal(
            f"{self.name}_z", dims=self.dims
        )
        return {self.name: pm.Deterministic(self.name, effects, dims=self.dims)}


class LearnedPriors(dict[str, PositivePrior]):
    """Collects the priors of the parameters that a factory's arguments ask to learn."""

    def number_or_prior(
        self, name: str, value: object, default: float | None = None
    ) -> float | Learned:
        if not isinstance(value, TensorVariable):
            return positive(name, default if value is None else value)
        self[name] = PositivePrior(name, value)
        return LEARNED

    def add_base(self, base: Base) -> None:
        self.update({name: _LogNormalPrior(name, *prior) for name, prior in base.learned.items()})


def normal_log_density(z: Any, sd: Any) -> Any:
    """Up to a constant, along the last axis of an array or of a PyTensor variable."""
    return -0.5 * ((z / sd) ** 2).sum(axis=-1)


def is_continuous_dist(given: Any) -> bool:
    is_variable = isinstance(given, TensorVariable) and given.owner is not None
    return is_variable and given.dtype.startswith("float") and not given.name


def add_variable(name: str, given: Any, dims: tuple[str, ...] | None = None) -> Any:
    """A copy of a `.dist()` with random numbers of its own, so that the user may pass it again."""
    return pm.modelcontext(None).register_rv(change_dist_size(given, (), True), name, dims=dims)
