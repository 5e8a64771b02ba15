"""A law with the priors of its parameters, in the forms that each sampler needs."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..core import schema
from ..core.law import Hyperpriors, Law
from ..core.numerics.arrays import Array, Draws

LIKELIHOOD = "likelihood"


class Prior(ABC):
    """The prior of some of a law's variables. With nothing more, it needs PyMC's samplers."""

    @abstractmethod
    def add_to_model(self) -> dict[str, Any]:
        """Add the variables to the current `pm.Model`. Returns those that the likelihood reads."""

    @abstractmethod
    def describe(self) -> dict[str, str]: ...

    def marginals(self) -> list[schema.Marginal]:
        """Those of the coefficients, if it is their prior."""
        return []


class CompiledPrior(Prior):
    """A prior that needs no graph. It is on a free vector z, which runs along the last axis."""

    start: Array
    """A z near the posterior's mode."""
    is_standardised = False
    """Whether the posterior of z is near the standard normal, though not smooth."""

    @abstractmethod
    def values(self, z: Array) -> Draws: ...

    @abstractmethod
    def log_density(self, z: Array) -> Array: ...

    @abstractmethod
    def gradient(self, z: Array, slope: Array) -> Array:
        """That of the log posterior in z, from the log likelihood's `slope` in the values."""

    def gradients(self, z: Array, slopes: Array) -> Array:
        """The same for a z in each row."""
        return np.array([self.gradient(*pair) for pair in zip(z, slopes, strict=True)])


class ShrunkPrior(Prior):
    """Normal effects `name` with mean 0, in groups that each have an sd with the prior `sd`.

    `layout` is (groups, pieces, width). Given the other variables, the data say little of how two
    pieces of a group are related. The effects over their sd are kept too, as `name` + "_z".
    """

    name: str
    sd: CompiledPrior
    layout: tuple[int, int, int]


@dataclass
class ModelSpec:
    """`terms` has the priors of the predictor's terms, and `graph` the model as it was built.

    `in_the_law` has priors that the law applies itself, and that are only to be described.
    """

    law: Law
    hyperpriors: Mapping[str, CompiledPrior] = field(default_factory=dict)
    terms: Sequence[Prior] = ()
    in_the_law: Sequence[Prior] = ()
    graph: list[Any] = field(default_factory=list)

    @property
    def priors(self) -> list[Prior]:
        return [*self.terms, *self.hyperpriors.values()]

    @property
    def centres(self) -> Draws:
        """A likely value of each learned parameter."""
        return {name: prior.values(prior.start)[name] for name, prior in self.hyperpriors.items()}

    @property
    def log_hyperpriors(self) -> Hyperpriors:
        return {name: prior.log_density for name, prior in self.hyperpriors.items()}

    def attach(self, model: Any) -> None:
        self.graph = _graph(model)
        model.bnpsurv_spec = self

    @staticmethod
    def of(model: Any) -> "ModelSpec | None":
        """The model's spec, unless the user has changed the model since the factory built it."""
        spec = vars(model).get("bnpsurv_spec")
        return spec if spec is not None and spec.graph == _graph(model) else None


def _graph(model: Any) -> list[Any]:
    return [*model.basic_RVs, *model.potentials, *model.deterministics]
