"""What a law provides to the models, the samplers and the functionals."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

import numpy as np

from .curves.interface import CurveRequest, Curves
from .data.design import Rows
from .data.survival_data import SurvivalData
from .numerics.arrays import Array, Draws
from .numerics.messages import PriorWarning, warn

type Hyperpriors = Mapping[str, Callable[[Array], Array]]
"""For each learned positive parameter, the prior log density of its logarithm."""


class Law(ABC):
    """A prior and the data that it is conditioned on."""

    name: ClassVar[str]
    supports: ClassVar[frozenset[str]]
    """The features of data that it can be conditioned on; see `SurvivalData.features`."""
    data: SurvivalData
    has_density = False
    is_users = True
    """False for the reference prior of a curve with jumps."""

    @abstractmethod
    def to_record(self) -> Any:
        """The prior, as one of `schema.PRIORS`."""

    @classmethod
    @abstractmethod
    def from_record(cls, data: SurvivalData, record: Any) -> Self: ...

    @abstractmethod
    def describe(self) -> dict[str, str]:
        """The parts of the prior, in words."""

    @property
    @abstractmethod
    def dims(self) -> dict[str, tuple[str, ...]]:
        """The draws that `curves` reads, and the dimensions of each apart from chain and draw."""

    @property
    def variables(self) -> list[str]:
        return list(self.dims)

    @property
    def positive(self) -> list[str]:
        """The variables that cannot be negative."""
        return self.learned

    @property
    def inner(self) -> list[str]:
        """The variables that are read through the curves, and are too many or too dull to show."""
        return ["path_seed"]

    @property
    def learned(self) -> list[str]:
        """The positive parameters that have priors of their own."""
        return []

    @property
    def coords(self) -> dict[str, Any]:
        """The labels along each dimension of those draws, apart from chain and draw."""
        return {}

    @abstractmethod
    def log_likelihood(self, draws: Draws) -> Array: ...

    def gradient(self, draws: Draws) -> tuple[float, Draws]:
        """The log likelihood of one draw, and its gradient in a predictor's parts or a rate."""
        return float(self.log_likelihood(draws)[0]), {}

    @abstractmethod
    def curves(
        self, draws: Draws, rows: Rows, request: CurveRequest, prior: bool = False
    ) -> Curves:
        """The curves of rows of one stratum. With `prior`, the draws are from the prior."""

    @abstractmethod
    def work(self, draws: Draws, stratum: int, request: CurveRequest) -> int:
        """About how many numbers one draw of a curve takes, to size batches and refuse excess."""

    def work_per_row(self) -> int:
        """How many more numbers each further curve takes."""
        return 1

    def check_draws(self, draws: Draws) -> None:
        """Warn if posterior draws show that the prior's settings decide the answer."""
        if self.has_density or "concentration" not in self.learned:
            return
        weight, rows = np.median(draws["concentration"]), len(self.data) / len(self.data.strata)
        if weight > max(20, rows / 10):
            warn(
                f"The learned concentration is about {weight:,.0f}, so the base counts like that "
                f"many subjects beside a curve's {rows:,.0f}, and narrows the intervals. Untied "
                "times raise it whether or not the base fits. Use a fixed concentration.",
                PriorWarning,
            )

    def default_rows(self) -> tuple[Rows, list[str]]:
        """The curves to give when no new data is named, and their labels."""
        return self.rows_at(self.data.design.mean), self.data.strata

    def rows_at(self, covariates: Array, offset: float = 0.0) -> Rows:
        """A row for each stratum."""
        count = len(self.data.strata)
        design = np.repeat(covariates[:, None], count, axis=1)
        return Rows(design, np.full(count, offset), np.arange(count), np.full(count, -1))

    def follow_up(self, rows: Rows) -> Array:
        """The time up to which the data speak of each row's curve."""
        return self.data.follow_up[rows.stratum]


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
    @abstractmethod
    def latents(self) -> dict[str, dict[str, Any]]:
        """For each sampled variable, the coordinates along each of its dimensions."""

    @property
    def derived(self) -> dict[str, dict[str, Any]]:
        """The same for variables that `derive` computes from the sampled ones."""
        return {}

    @property
    def dims(self) -> dict[str, tuple[str, ...]]:
        own = {name: tuple(dims) for name, dims in self.latents.items()}
        return own | dict.fromkeys(self.learned, ())

    @property
    def inner(self) -> list[str]:
        return [*self.latents, *self.derived]

    @property
    def coords(self) -> dict[str, Any]:
        return {dim: labels for dims in self.latents.values() for dim, labels in dims.items()}

    def work(self, draws: Draws, stratum: int, request: CurveRequest) -> int:
        return 4 * sum(values[0, 0].size for values in draws.values() if values.ndim > 1)

    def sweeps(self, most: float) -> int:
        """Sweeps to a draw. Intervals leave more to impute as rows grow, up to `most` times six."""
        rows = max(map(len, self.data.members)) * self.data.outcome.has_intervals
        return round(6 * np.clip(rows / 1200, 1, most))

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
