"""Lévy processes for the cumulative hazard: the neutral-to-the-right priors.

A process names its `JumpDensity` and gives that density's scale and tilt. The likelihood and the
paths are the same code for all of them. One with no closed-form exponent is a `CustomProcess`.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from ...core.bases.choice import BaseChoice, hazard_base
from ...core.bases.distributions import Family
from ...core.data.outcomes import Outcome
from ...core.data.weighting import MOST_SUBJECTS
from ...core.likelihoods.jump_density import BETA, COMPOUND, GAMMA, JumpDensity
from ...core.numerics.arrays import Array, Draws
from ...core.parameters import LEARNED, Learnable, Piecewise, described, parameter, positive
from ...core.subclasses import Extensible

DEFAULT_CONCENTRATION = 0.5
"""At 1/2, digamma(c + R) is log R to second order, as the partial likelihood has it."""


class LevyProcess(Extensible, ABC):
    """A prior under which −log S has independent increments.

    A subclass is a frozen dataclass with a field `base`. It takes the `density` of one of the
    library's processes, and gives its `scale_and_tilt`. Fields in `learnable` may be a `.dist()`.
    """

    name: ClassVar[str]
    learnable: ClassVar[tuple[str, ...]] = ()
    weight: ClassVar[str | None] = None
    """The field that weighs the base like a number of subjects. The reference prior sets it."""
    base: Any

    @property
    @abstractmethod
    def density(self) -> JumpDensity: ...

    @abstractmethod
    def scale_and_tilt(self, values: Draws) -> tuple[ArrayLike, ArrayLike]:
        """The factor of the Lévy density, and the rate at which it falls with a jump's size.

        `values` has each learnable field, as (draws or 1, pieces of time or 1).
        """

    def at(self, draws: Draws) -> tuple[Array, ...]:
        """The scale and the tilt, as (draws or 1, pieces of time or 1)."""
        values = {name: parameter(v, name, draws) for name, v in self.parameters.items() if v}
        scale, tilt = (np.array(part, float, ndmin=2) for part in self.scale_and_tilt(values))
        return tuple(np.broadcast_arrays(scale, tilt))

    @property
    def parameters(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.learnable}

    @property
    def is_learned(self) -> bool:
        return LEARNED in self.parameters.values() or bool(self.base.learned)

    @property
    def breaks(self) -> Array:
        """The times at which one piece ends and the next begins."""
        return np.array(getattr(self.parameters.get("concentration"), "breaks", ()), dtype=float)

    @property
    def is_unset(self) -> bool:
        """Whether the user left it all to us, and so gets the reference prior."""
        return bool(self.weight) and all(v is None for v in (*self.parameters.values(), self.base))

    def changed(self, **values: Any) -> Self:
        return replace(self, **values)  # type: ignore[type-var]

    def completed(self, outcome: Outcome) -> Self:
        """The process with all defaults filled in but the base."""
        is_open = self.weight and getattr(self, self.weight) is None
        return self.changed(**{str(self.weight): DEFAULT_CONCENTRATION}) if is_open else self

    def for_data(self, outcome: Outcome) -> Self:
        """The process with its base set to the scale of the data."""
        return self.changed(base=hazard_base(self.base, outcome))

    def describe(self) -> dict[str, str]:
        parameters = described(self.parameters)
        return {"process": self.name, **parameters, "base": str(self.base)}


@dataclass(frozen=True)
class _Concentrated(LevyProcess):
    learnable, weight = ("concentration",), "concentration"
    concentration: Learnable | Piecewise | None = None
    base: BaseChoice | None = None

    def __post_init__(self) -> None:
        value = self.concentration
        if isinstance(value, dict):
            object.__setattr__(self, "concentration", Piecewise(**value))
        elif isinstance(value, tuple) and len(value) == 2:
            object.__setattr__(self, "concentration", Piecewise(*value))

    def scale_and_tilt(self, values: Draws) -> tuple[ArrayLike, ArrayLike]:
        return values["concentration"], values["concentration"]


class BetaProcess(_Concentrated):
    """Hjort's beta process: f(y) = c e^(−cy) / (1 − e^(−y)), so that E Λ is the base's.

    `concentration` c acts like a number of subjects at risk under the base.
    """

    name = "beta"
    density = JumpDensity(BETA, 0.0, -1.0)


class GammaProcess(_Concentrated):
    """Kalbfleisch's gamma process: f(y) = c e^(−cy) / y, so that E[−log S] is the base's."""

    name = "gamma"
    density = JumpDensity(GAMMA, 0.0, 0.0)


class BetaStacyProcess(_Concentrated):
    """Walker and Muliere's process: a beta process with concentration c(t) · S_base(t).

    With a constant c it is the Dirichlet process.
    """

    name = "beta-Stacy"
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
    learnable, weight = ("rate", "b"), "b"
    rate: Learnable | None = None
    a: float | None = None
    b: Learnable | None = None
    base: BaseChoice | None = None

    @property
    def is_unset(self) -> bool:
        return super().is_unset and self.a is None

    def completed(self, outcome: Outcome) -> Self:
        # Each death time adds a, so a must be small beside the least count too.
        least = outcome.counts[outcome.status > 0].min(initial=1)
        rows = min(float(np.ceil(outcome.counts).sum() / least), MOST_SUBJECTS)
        a = 1 / max(rows, 20) if self.a is None else positive("The jump shape a", self.a)
        if a > 50:
            raise ValueError(f"The jump shape a can be at most 50, not {a:g}.")
        return super().completed(outcome).changed(a=a)

    @property
    def density(self) -> JumpDensity:
        a = float(cast(float, self.a))
        return JumpDensity(COMPOUND, a, a - 1.0)

    def scale_and_tilt(self, values: Draws) -> tuple[ArrayLike, ArrayLike]:
        a, b = self.density.order, values["b"]
        base: Any = self.base
        intensity = (a + b) / a if self.rate is None else values["rate"] * base.scale
        return intensity * np.exp(-special.betaln(a, b)), b

    def for_data(self, outcome: Outcome) -> Self:
        if self.rate is None:
            return super().for_data(outcome)
        if self.base is not None:
            raise ValueError("Give either the rate of the jumps or a base, not both.")
        # With a rate, the base only sets the unit of the clock.
        return self.changed(base=Family("exponential", 1 / outcome.crude_rate()))

    def describe(self) -> dict[str, str]:
        parts = super().describe() | {"a": f"{self.a:.4g}"}
        del parts["rate" if self.rate is None else "base"]
        return parts
