"""Censored data with a known truth."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import optimize, special

from ...core.bases.choice import BaseChoice, choose_base
from ...core.bases.distributions import Base, Family, Minimum, StepHazard
from ...core.numerics.arrays import Array, Seed


def _two_waves() -> StepHazard:
    """A sharp early peak in the hazard, a lull, and a broad late peak, in steps of 1/500."""
    starts = np.arange(2500) / 500
    early, late = (np.exp(-0.5 * ((starts - at) / sd) ** 2) for at, sd in ((0.3, 0.1), (1.6, 0.4)))
    return StepHazard(starts, 0.15 + 2.0 * early + 2.5 * late)


_LIFETIMES: dict[str, Base] = {
    "exponential": Family("exponential", 1.0),
    "weibull": Family("weibull", 1.0, 1.5),
    "lognormal": Family("lognormal", 1.0, 1.0),
    # Early failures at a falling rate, and then wear-out.
    "bathtub": Minimum(Family("weibull", 4.0, 0.5), Family("weibull", 1.5, 4.0)),
    "two waves": _two_waves(),
}
_OBSERVATIONS = ("exact", "rounded", "grouped", "current status", "visits")


@dataclass(frozen=True)
class Scenario:
    """Lifetimes with S(t | x) = S(t)^exp(xᵀβ), and a way of observing them.

    Parameters
    ----------
    lifetime
        "exponential", "weibull", "lognormal", "bathtub", "two waves" (a hazard with two peaks),
        or a frozen `scipy.stats` distribution.
    coefficients
        β, for standard normal covariates x1, x2, ….
    censoring
        The share of right-censored rows. Censoring times are exponential.
    observation
        "exact"; "rounded" up to a grid of `steps` to the `horizon`; "grouped", which is the same
        written as intervals; "current status" at one uniform time; or "visits" at irregular
        times. The last two ignore `censoring`.
    """

    lifetime: str | BaseChoice = "weibull"
    coefficients: tuple[float, ...] = ()
    censoring: float = 0.3
    observation: str = "exact"
    steps: int = 12

    def __post_init__(self) -> None:
        if isinstance(self.lifetime, str) and self.lifetime not in _LIFETIMES:
            raise ValueError(
                f"lifetime must be one of {list(_LIFETIMES)}, or a SciPy distribution."
            )
        if self.observation not in _OBSERVATIONS or not 0 <= self.censoring < 1:
            raise ValueError(
                f"observation must be one of {_OBSERVATIONS}, and censoring in [0, 1)."
            )

    @cached_property
    def _base(self) -> Base:
        named = isinstance(self.lifetime, str)
        return _LIFETIMES[self.lifetime] if named else choose_base(self.lifetime, 1.0, "lifetime")

    def _lifetimes(self, falls: Array) -> Array:
        return self._base.time_at(falls)[0]

    @cached_property
    def _censoring_rate(self) -> float:
        if not self.censoring or self.observation in ("current status", "visits"):
            return 0.0
        levels = (np.arange(200) + 0.5) / 200
        weights = np.exp(np.linalg.norm(self.coefficients) * special.ndtri(levels[5::10]))
        times = self._lifetimes(np.outer(-np.log(levels), 1 / weights).ravel())

        def excess(log_rate: float) -> float:
            return float(np.mean(-np.expm1(-np.exp(log_rate) * times)) - self.censoring)

        return float(np.exp(optimize.brentq(excess, -200, 200)))

    @cached_property
    def horizon(self) -> float:
        """The time at which a tenth of subjects with x = 0 are still at risk."""

        def excess(time: float) -> float:
            fall = self._base.cumulative_hazard(np.array([time])).item()
            return float(fall + self._censoring_rate * time - np.log(10))

        latest = self._lifetimes(np.log([11.0]))[0]
        return float(optimize.brentq(excess, 0, latest, xtol=1e-12 * latest))

    @property
    def formula(self) -> str:
        has_times = self.observation in ("exact", "rounded")
        outcome = "Surv(time, event)" if has_times else "Interval(left, right)"
        return f"{outcome} ~ {' + '.join(self.covariates) or 1}"

    @property
    def covariates(self) -> list[str]:
        return [f"x{index + 1}" for index in range(len(self.coefficients))]

    @property
    def _step(self) -> float:
        return self.horizon / self.steps

    def survival(self, times: ArrayLike) -> Array:
        """The true S(t) at x = 0. For "rounded" it is that of the rounded lifetime."""
        times = np.atleast_1d(np.asarray(times, dtype=float))
        if self.observation == "rounded":
            times = np.floor(times / self._step + 1e-9) * self._step
        return np.exp(-self._base.cumulative_hazard(times)[0])

    def median(self) -> float:
        median = float(self._lifetimes(np.log([2.0]))[0])
        rounded = float(np.ceil(median / self._step) * self._step)
        return rounded if self.observation == "rounded" else median

    def rmst(self, tau: float) -> float:
        edges = np.union1d(np.linspace(0, tau, 20_001), np.arange(0, tau, self._step))
        return float(np.diff(edges) @ self.survival((edges[1:] + edges[:-1]) / 2))

    def simulate(self, size: int, random_seed: Seed = None) -> pd.DataFrame:
        """A frame with the columns that `formula` names."""
        rng = np.random.default_rng(random_seed)
        x = rng.standard_normal((size, len(self.coefficients)))
        lifetime = self._lifetimes(rng.standard_exponential(size) / np.exp(x @ self.coefficients))
        frame = pd.DataFrame(x, columns=self.covariates)
        if self.observation in ("current status", "visits"):
            count = 1 if self.observation == "current status" else 6
            shortest, longest = (0, 1.3) if count == 1 else (0.1, 0.3)
            gaps = rng.uniform(shortest, longest, (size, count))
            visits = self.horizon * gaps.cumsum(axis=1)
            visits = np.pad(visits, ((0, 0), (1, 1)), constant_values=(0, np.inf))
            after = (visits < lifetime[:, None]).sum(axis=1)
            rows = np.arange(size)
            return frame.assign(left=visits[rows, after - 1], right=visits[rows, after])
        limit = rng.standard_exponential(size) / max(self._censoring_rate, 1e-300)
        if self.observation == "exact":
            event = (lifetime <= limit).astype(int)
            return frame.assign(time=np.minimum(lifetime, limit), event=event)
        last, limit = np.ceil(lifetime / self._step), np.round(limit / self._step)
        time, event = np.minimum(last, limit) * self._step, last <= limit
        if self.observation == "rounded":
            return frame.assign(time=time, event=event.astype(int))
        left = np.where(event, last - 1, limit) * self._step
        return frame.assign(left=left, right=np.where(event, time, np.inf))
