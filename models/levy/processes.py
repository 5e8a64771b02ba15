"""Lévy processes for the cumulative hazard: the neutral-to-the-right priors.

A process names its `JumpDensity` and gives that density's scale and tilt. The likelihood and the
paths are the same code for all of them. To add one, see `docs/architecture.md`; one with no
closed-form exponent is a `CustomProcess`.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy import special

from ...core import schema
from ...core.bases.choice import hazard_base
from ...core.bases.distributions import Family, base_from_record
from ...core.data.outcomes import Outcome
from ...core.likelihoods.jump_density import BETA, COMPOUND, GAMMA, JumpDensity
from ...core.numerics.arrays import Array, Draws
from ...core.parameters import Piecewise, describe_parameter, parameter, positive

DEFAULT_CONCENTRATION = 0.5
"""At 1/2, digamma(c + R) is log R to second order, as the partial likelihood has it."""


def default_shape(outcome: Outcome) -> float:
    """The a of a compound Poisson process's jumps."""
    return 1 / max(len(outcome), 20)


class LevyProcess(ABC):
    """A prior under which −log S has independent increments. Subclasses are frozen dataclasses."""

    name: ClassVar[str]
    saved_as: ClassVar[Any]
    learnable: ClassVar[tuple[str, ...]] = ()
    base: Any

    @property
    @abstractmethod
    def density(self) -> JumpDensity: ...

    @abstractmethod
    def scale_and_tilt(self, draws: Draws) -> tuple[Array, Array]:
        """The two remaining parameters of the density, as (draws or 1, pieces of time)."""

    @property
    def breaks(self) -> Array:
        """The times at which one piece ends and the next begins."""
        return np.zeros(0)

    @property
    def is_unset(self) -> bool:
        """Whether the user left it all to us, and so gets the reference prior."""
        return False

    def completed(self) -> Self:
        """The process with those defaults filled in that do not depend on the data."""
        return self

    def for_data(self, outcome: Outcome) -> Self:
        """The process with its defaults set to the scale of the data."""
        return replace(self, base=hazard_base(self.base, outcome))  # type: ignore[type-var]

    @property
    def parameters(self) -> dict[str, Any]:
        """The values of those parameters that can be learned."""
        return {name: getattr(self, name) for name in self.learnable}

    def describe(self) -> dict[str, str]:
        parts = {name: describe_parameter(value) for name, value in self.parameters.items()}
        return {"process": self.name, **parts, "base": str(self.base)}

    @abstractmethod
    def to_record(self) -> schema.Process: ...

    @classmethod
    @abstractmethod
    def from_record(cls, record: Any) -> Self: ...


@dataclass(frozen=True)
class _Concentrated(LevyProcess):
    learnable = ("concentration",)
    concentration: Any = None
    base: Any = None

    def __post_init__(self) -> None:
        value = self.concentration
        if isinstance(value, dict):
            object.__setattr__(self, "concentration", Piecewise(**value))
        elif isinstance(value, tuple) and len(value) == 2:
            object.__setattr__(self, "concentration", Piecewise(*value))

    @property
    def is_unset(self) -> bool:
        return self.concentration is None and self.base is None

    def completed(self) -> Self:
        unset = self.concentration is None
        return replace(self, concentration=DEFAULT_CONCENTRATION) if unset else self

    @property
    def breaks(self) -> Array:
        return np.array(getattr(self.concentration, "breaks", ()), dtype=float)

    def scale_and_tilt(self, draws: Draws) -> tuple[Array, Array]:
        concentration = parameter(self.concentration, "concentration", draws)
        return concentration, concentration

    def to_record(self) -> schema.Process:
        value = self.concentration
        if isinstance(value, Piecewise):
            value = schema.Piecewise(list(value.breaks), list(value.values))
        return self.saved_as(value, self.base.to_record())

    @classmethod
    def from_record(cls, record: Any) -> Self:
        value = record.concentration
        if isinstance(value, schema.Piecewise):
            value = Piecewise(value.breaks, value.values)
        return cls(value, base_from_record(record.base))


class BetaProcess(_Concentrated):
    """Hjort's beta process: f(y) = c e^(−cy) / (1 − e^(−y)), so that E Λ is the base's.

    `concentration` c acts like a number of subjects at risk under the base.
    """

    name = "beta"
    saved_as = schema.BetaProcess
    density = JumpDensity(BETA, 0.0, -1.0)


class GammaProcess(_Concentrated):
    """Kalbfleisch's gamma process: f(y) = c e^(−cy) / y, so that E[−log S] is the base's."""

    name = "gamma"
    saved_as = schema.GammaProcess
    density = JumpDensity(GAMMA, 0.0, 0.0)


class BetaStacyProcess(_Concentrated):
    """Walker and Muliere's process: a beta process with concentration c(t) · S_base(t).

    With a constant c it is the Dirichlet process.
    """

    name = "beta-Stacy"
    saved_as = schema.BetaStacyProcess
    density = JumpDensity(BETA, 0.0, -1.0, decays=True)

    def describe(self) -> dict[str, str]:
        return super().describe() | ({} if len(self.breaks) else {"process": "Dirichlet"})


@dataclass(frozen=True)
class CompoundPoisson(LevyProcess):
    """Jumps in Λ of size Beta(a, b), at `rate` per unit of time.

    Without a rate they arrive with intensity (a + b) / a · dA, so that E Λ is the base's. The
    posterior tends to (1 + a) times the true cumulative hazard, so `a` defaults to 1 / rows.
    """

    name = "compound Poisson"
    saved_as = schema.CompoundPoisson
    learnable = ("rate", "b")
    rate: Any = None
    a: Any = None
    b: Any = None
    base: Any = None

    @property
    def is_unset(self) -> bool:
        return all(value is None for value in (self.rate, self.a, self.b, self.base))

    def completed(self) -> Self:
        return replace(self, b=DEFAULT_CONCENTRATION) if self.b is None else self

    @property
    def density(self) -> JumpDensity:
        return JumpDensity(COMPOUND, self.a, self.a - 1.0)

    def scale_and_tilt(self, draws: Draws) -> tuple[Array, Array]:
        a, b = self.a, parameter(self.b, "b", draws)
        intensity = (a + b) / a if self.rate is None else parameter(self.rate, "rate", draws)
        if self.rate is not None:
            intensity = intensity * self.base.scale
        return intensity * np.exp(-special.betaln(a, b)), b

    def for_data(self, outcome: Outcome) -> Self:
        if self.rate is not None and self.base is not None:
            raise ValueError("Give either the rate of the jumps or a base, not both.")
        a = default_shape(outcome) if self.a is None else positive("The jump shape a", self.a)
        if a > 50:
            raise ValueError(f"The jump shape a can be at most 50, not {a:g}.")
        # With a rate, the base only sets the unit of the clock.
        base = self.base if self.rate is None else Family("exponential", 1 / outcome.crude_rate())
        return LevyProcess.for_data(replace(self, a=a, base=base), outcome)

    def describe(self) -> dict[str, str]:
        parts = super().describe() | {"a": f"{self.a:.4g}"}
        del parts["rate" if self.rate is None else "base"]
        return parts

    def to_record(self) -> schema.Process:
        return schema.CompoundPoisson(self.rate, self.a, self.b, self.base.to_record())

    @classmethod
    def from_record(cls, record: schema.CompoundPoisson) -> Self:
        return cls(record.rate, record.a, record.b, base_from_record(record.base))
