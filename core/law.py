"""What a law provides to the models, the samplers and the functionals."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from . import schema
from .bases.distributions import Base
from .curves.interface import CurveRequest, Curves
from .curves.jumps import Jumps
from .data.design import Rows
from .data.support import supporting
from .data.survival_data import SurvivalData
from .data.weighting import Units
from .numerics.arrays import Array, Draws, count_of
from .numerics.messages import PriorWarning, warn
from .numerics.streams import path_keys
from .parameters import LEARNED, described

type Hyperpriors = Mapping[str, Callable[[Array], Array]]
"""For each learned positive parameter, the prior log density of its logarithm, as (point, 1)."""

type SavedAs = tuple[str, type[schema.Part]]

PATH_SEED = "path_seed"
FITTED_ROWS = -3
"""The substream of the fitted rows' random weights."""
LAWS: dict[str, type["Law"]] = {}
"""By the name that a saved fit gives them."""


@dataclass(frozen=True)
class Variable:
    """A variable of a posterior. `coords` has the labels along each dimension after the draws."""

    coords: Mapping[str, Any] = field(default_factory=dict)
    positive: bool = False
    shown: bool = True  # to ArviZ; not if it is read through the curves, or is too long
    judged: bool = True  # for convergence
    needed: bool = True  # by the curves
    title: str | None = None

    @classmethod
    def latent(cls, coords: Mapping[str, Any], **options: Any) -> Self:
        return cls(coords, shown=False, judged=False, **options)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.coords.values()))


class Effects:
    """What may be asked of a law's linear predictor η. As it stands, η is 0."""

    variables: Mapping[str, Variable] = {}
    names: Sequence[str] = ()
    """The coefficients that are log hazard ratios: those of each cause in turn."""
    is_cox = True
    """Whether η has nothing but those and an offset."""
    is_supplied = False
    """Whether the user's own model gives η, so that new rows need its draws."""
    has_funnel = False

    def coefficients(self, draws: Draws) -> Array:
        """The values of `names`, as (draw, coefficient)."""
        return np.zeros((count_of(draws), 0))

    def of(self, draws: Draws, rows: Rows) -> Array:
        """η as (draw, row, cause)."""
        return np.zeros((count_of(draws), len(rows), 1))

    def mean_of_other_terms(self, draws: Draws) -> Array | float:
        """For each fitted row, the posterior mean of what a Cox model lacks."""
        return 0.0


@dataclass(frozen=True)
class Conditions:
    """Which conditions hold, and why. `bias` is in standard errors on the data, where known."""

    a: bool
    b: bool
    why_a: str
    why_b: str
    bias: float | None = None

    def __repr__(self) -> str:
        pairs = (("a", self.a, self.why_a), ("b", self.b, self.why_b))
        return "\n".join(f"({n}) {'holds' if ok else 'fails'}: {why}" for n, ok, why in pairs)


class Law(ABC):
    """A prior and the data that it is conditioned on. The prior is all in `settings`."""

    name: ClassVar[str]
    saved_as: ClassVar[SavedAs]
    """The law's name in a saved fit, and the schema of its settings."""
    supports: ClassVar[frozenset[str]]
    """The data that it takes and the answers that it gives; see `core.data.support`."""
    is_users = True
    """False for the reference prior of a curve with jumps."""
    is_robust = False
    """Whether its spread comes from resampling, and not from a likelihood."""
    is_judged_on_curves = False
    has_funnel = smooths_the_hazard = False
    has_background = has_cure = False
    lists_every_jump = False
    work_per_row = 1  # how many more numbers each further curve takes
    predictor = Effects()
    parameters: Mapping[str, Any] = {}
    base: Base | None = None

    def __init_subclass__(cls) -> None:
        if "saved_as" in vars(cls):
            LAWS[cls.saved_as[0]] = cls

    def __init__(self, data: SurvivalData, settings: Any) -> None:
        self.data, self.settings = data, settings

    @property
    def has_density(self) -> bool:
        return "density" in self.supports

    @property
    def has_lifetime(self) -> bool:
        """Whether its curves are the law of the time to a first event.

        Not where they are a mean rate of repeated events, whatever their dependence.
        """
        return not (self.data.outcome.is_multistate or (self.is_robust and self.data.repeated))

    @property
    def needs_robust_errors(self) -> bool:
        return self.data.needs_robust_errors or (self.is_robust and self.data.has_histories)

    def require(self, feature: str, otherwise: str) -> None:
        if feature not in self.supports:
            raise ValueError(f"{otherwise}. Fit one of these: {supporting(feature)}.")

    def describe(self) -> dict[str, str]:
        """The parts of the prior, in words."""
        return {"prior": self.name, **described(self.parameters), "base": str(self.base)}

    @cached_property
    def learned(self) -> list[str]:
        """The positive parameters that have priors of their own."""
        own = [name for name, value in self.parameters.items() if value is LEARNED]
        return [*own, *(self.base.learned if self.base else ())]

    @property
    def latents(self) -> dict[str, Variable]:
        """What fixes the curve, given the parameters."""
        return {PATH_SEED: Variable.latent({})}

    @property
    def derived(self) -> dict[str, Variable]:
        return {}

    @cached_property
    def stored(self) -> dict[str, Variable]:
        learned = dict.fromkeys(self.learned, Variable(positive=True))
        return {**self.latents, **learned, **self.predictor.variables, **self.derived}

    @cached_property
    def variables(self) -> dict[str, Variable]:
        """The draws that `curves` reads."""
        return {name: variable for name, variable in self.stored.items() if variable.needed}

    @abstractmethod
    def log_likelihood(self, draws: Draws) -> Array: ...

    def gradient(self, draws: Draws) -> tuple[float, Draws]:
        """The log likelihood of one draw, and its gradient in a predictor's parts or a rate."""
        return float(self.log_likelihood(draws)[0]), {}

    def gradients(self, draws: Draws) -> tuple[Array, Draws] | None:
        """The same for all draws, as (draw, size), where that is quicker than one by one."""
        return None

    @abstractmethod
    def curves(self, draws: Draws, rows: Rows, request: CurveRequest) -> Curves:
        """The curves of rows of one stratum."""

    @abstractmethod
    def work(self, draws: Draws, stratum: int, request: CurveRequest) -> int:
        """About how many numbers one draw of a curve takes, to size batches and refuse excess."""

    def default_rows(self) -> tuple[Rows, list[str]]:
        """The curves to give when no new data is named, and their labels."""
        return self.data.design.rows_at(self.data.design.mean), self.data.strata

    def follow_up(self, rows: Rows) -> Array:
        """The time up to which the data speak of each row's curve."""
        return self.data.informed_until[rows.stratum]

    def keys(self, draws: Draws, stream: int) -> Array:
        """A key for each draw's further random numbers, which no selection of draws changes."""
        first = draws[next(iter(self.latents))]
        return path_keys(first.reshape(len(first), -1)[:, 0], stream)

    def resampled(self, draws: Draws, rows: Array) -> Array:
        """Random factors of some fitted rows' weights, as (draw, row); one for each cluster."""
        data = self.data
        units = (
            Units(data.rows.cluster, np.ones(len(data.design.clusters)))
            if data.design.clusters
            else data.units
        )
        return units.resampled(self.keys(draws, FITTED_ROWS), rows)

    def _learned_weight(self, draws: Draws) -> Array | float:
        """How many subjects the base counts like, where that is learned and the curve has jumps."""
        return 0.0 if self.has_density else draws.get("concentration", 0.0)

    def check_draws(self, draws: Draws) -> None:
        """Warn if posterior draws show that the prior's settings decide the answer."""
        weight, rows = (
            np.median(self._learned_weight(draws)),
            self.data.sizes.mean(),
        )
        if weight > max(20, rows / 10):
            warn(
                f"The learned concentration is about {weight:,.0f}, so the base counts like that "
                f"many subjects beside a curve's {rows:,.0f}, and narrows the intervals. Untied "
                "times raise it whether or not the base fits. Use a fixed concentration.",
                PriorWarning,
            )

    def doubt_past_follow_up(self, draws: Draws) -> str:
        """What the posterior leaves open there that the user may take for settled."""
        return ""

    def paths(self) -> schema.Paths | None:
        """Check values of the algorithm that regenerates curves from seeds, if there is one."""
        return None

    def pull(self, draws: Draws) -> Array:
        """How far a baseline's prior of the user's moves each coefficient, in standard errors."""
        return np.zeros(len(self.predictor.names))

    def known_bias(self) -> str:
        """Why the posterior does not tend to the truth, and the remedy; empty if it does."""
        return ""

    def parametric_limit(self) -> tuple[str, Array, Array, Array] | None:
        """For a parametric law: its variable, and by stratum the MLE, its variance and events."""
        return None

    def curve_along(self, draws: Draws, rows: Rows, starts: Array, request: CurveRequest) -> Curves:
        """For "covariate paths": one curve, on which each row holds from its start on."""
        raise NotImplementedError

    def baseline_jumps(self, draws: Draws, stratum: int, request: CurveRequest) -> Jumps:
        """For "Lévy": the jumps in −log S of the stratum's default curve, labelled by cause."""
        raise NotImplementedError

    def conditions(self) -> Conditions:
        """For "Lévy": whether it meets the conditions of the Bernstein–von Mises theorem."""
        raise NotImplementedError


class GibbsLaw(Law):
    """A law whose curve is a finite set of variables, which a sweep of its own updates.

    A state maps names to the values of one draw.
    """

    tune: ClassVar[int] = 500
    has_gradient: ClassVar[bool] = False
    """Whether `gradient` and `prior_gradient` cover the latent variables."""

    @property
    @abstractmethod
    def step_name(self) -> str:
        """The name of the PyMC step method that runs `sweep`."""

    @property
    def independent(self) -> bool:
        """Whether one sweep forgets where it began."""
        return False

    @property
    def is_judged_on_curves(self) -> bool:  # type: ignore[override]
        """Sticks swap places freely, and a split's own mixing does not matter."""
        return not self.independent

    @property
    def swept(self) -> list[str]:
        """What NUTS cannot move. The posterior jumps as a base's parameters move the cells."""
        return [*self.latents, *(self.base.learned if self.base else ())]

    def work(self, draws: Draws, stratum: int, request: CurveRequest) -> int:
        return 4 * sum(values[0, 0].size for values in draws.values() if values.ndim > 1)

    def sweeps(self, most: float, rows_for_six: int = 1200) -> int:
        """Sweeps to a draw. Intervals leave more to impute as rows grow, up to `most` times six."""
        rows = self.data.sizes.max() * self.data.outcome.has_intervals
        return round(6 * np.clip(rows / rows_for_six, 1, most))

    def derive(self, name: str, draws: Draws) -> Array:
        raise NotImplementedError

    @abstractmethod
    def draw_prior(self, name: str, state: Draws, stream: Array) -> Array:
        """One variable from its prior, given the learned parameters in `state`."""

    @abstractmethod
    def log_prior(self, name: str, state: Draws) -> float: ...

    def prior_gradient(self, name: str, state: Draws) -> Draws:
        """The gradient of `log_prior` in its variable."""
        return {}

    @abstractmethod
    def start(self, state: Draws, stream: Array) -> Draws:
        """A state that the data allow, given the learned parameters."""

    @abstractmethod
    def sweep(self, state: Draws, stream: Array, hyperpriors: Hyperpriors) -> Draws:
        """The next state of a chain that has the posterior as its stationary law."""
