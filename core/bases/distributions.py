"""Base distributions: the prior guess at the lifetime's law, through its cumulative hazard A(t).

A(t) also serves as the clock on which the priors' jumps arrive at a steady rate. Methods take
times of shape (draws or 1, k) or (k,), and return (draws or 1, k).
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from scipy import special, stats
from scipy.optimize.elementwise import find_root

from .. import schema
from ..data.outcomes import Outcome
from ..numerics.arrays import Array, Draws
from ..numerics.messages import listing, rows_at

_END_OF_SUPPORT = 750.0  # exp(-750) is 0 in double precision
_LARGEST_COUNT = 1_000


class Base(ABC):
    """A distribution on [0, ∞), whose parameters may be learned."""

    @property
    def learned(self) -> dict[str, tuple[float, float]]:
        """The mean and sd of the normal prior on the log of each learned parameter."""
        return {}

    def at(self, draws: Draws) -> "Base":
        """The distribution with its learned parameters filled in, one row for each draw."""
        return self

    @abstractmethod
    def cumulative_hazard(self, times: Array) -> Array: ...

    @abstractmethod
    def log_hazard(self, times: Array) -> Array: ...

    @abstractmethod
    def time_at(self, clock: Array) -> Array:
        """The inverse of `cumulative_hazard`."""

    def to_record(self) -> schema.Base:
        raise ValueError(f"A fit cannot hold a base of the kind {type(self).__name__}.")

    def check(self, outcome: Outcome, positions: Array, has_jumps: bool = True) -> None:
        """Refuse data that this distribution calls impossible."""
        impossible = self.cumulative_hazard(outcome.time)[0] == _END_OF_SUPPORT
        deaths = outcome.exact & (has_jumps | (outcome.time > 0))
        impossible[deaths] |= ~np.isfinite(self.log_hazard(outcome.time[deaths])[0])
        if len(self.learned) > 1:
            impossible |= outcome.exact & (outcome.time == 0)
        spans = np.flatnonzero((outcome.status > 0) & ~outcome.exact)
        ends = (self.cumulative_hazard(end[spans])[0] for end in (outcome.upper, outcome.time))
        impossible[spans] |= np.subtract(*ends) <= 0
        if (at_zero := impossible & outcome.exact & (outcome.time == 0)).any():
            raise ValueError(
                f"There is an event at time 0 in {rows_at(at_zero, positions)}, where the hazard "
                f"of the base ({self}) is zero or infinite. Use the default base or "
                'base="exponential", or record the true positive time.'
            )
        if impossible.any():
            raise ValueError(
                f"The base ({self}) gives no probability to the times in "
                f"{rows_at(impossible, positions)}. Choose a base that covers all of follow-up, "
                "in the data's unit of time."
            )


@dataclass(frozen=True)
class Family(Base):
    """Exponential, Weibull or lognormal, with `scale` and `shape` as in SciPy.

    If `learn` is set, they are the centre of the prior. `factor` multiplies the hazard.
    """

    name: str
    scale: Any
    shape: Any = 1.0
    learn: bool = False
    prefix: str = "base"
    factor: float = 1.0

    @property
    def learned(self) -> dict[str, tuple[float, float]]:
        sds = {"scale": 2.0} | ({} if self.name == "exponential" else {"shape": 0.7})
        names = sds if self.learn else ()
        return {f"{self.prefix}_{k}": (float(np.log(getattr(self, k))), sds[k]) for k in names}

    def at(self, draws: Draws) -> "Family":
        values: dict[str, Any] = {
            name.rpartition("_")[2]: np.reshape(draws[name], (-1, 1)) for name in self.learned
        }
        return replace(self, learn=False, **values) if values else self

    def cumulative_hazard(self, times: Array) -> Array:
        ratio = np.atleast_2d(times) / self.scale
        with np.errstate(divide="ignore", over="ignore"):
            if self.name == "lognormal":
                return 0.0 - self.factor * special.log_ndtr(-np.log(ratio) / self.shape)
            return self.factor * (ratio if self.name == "exponential" else ratio**self.shape)

    def log_hazard(self, times: Array) -> Array:
        ratio = np.atleast_2d(times) / self.scale
        if self.name != "lognormal":
            return np.log(self.factor * self.shape / self.scale) + special.xlogy(
                self.shape - 1, ratio
            )
        with np.errstate(divide="ignore", invalid="ignore"):
            z = np.log(ratio) / self.shape
            density = -0.5 * z * z - np.log(np.sqrt(2 * np.pi) * self.shape * self.scale * ratio)
            return np.where(
                ratio > 0, density - special.log_ndtr(-z) + np.log(self.factor), -np.inf
            )

    def time_at(self, clock: Array) -> Array:
        clock = np.atleast_2d(clock) / self.factor
        with np.errstate(over="ignore"):
            if self.name == "lognormal":
                return self.scale * np.exp(-self.shape * special.ndtri_exp(-clock))
            return self.scale * (clock if self.name == "exponential" else clock ** (1 / self.shape))

    def to_record(self) -> schema.FamilyBase:
        name, prefix = cast(Any, (self.name, self.prefix))
        return schema.FamilyBase(name, float(self.scale), float(self.shape), self.learn, prefix)

    def __str__(self) -> str:
        shape = "" if self.name == "exponential" else f", shape {self.shape:.4g}"
        learned = ", learned around" if self.learn else " with"
        return f"{self.name}{learned} scale {self.scale:.4g}{shape}"


@dataclass(frozen=True)
class SciPyBase(Base):
    """Any continuous distribution of `scipy.stats`, kept by name so that it can be saved."""

    name: str
    parameters: dict[str, float]

    def __post_init__(self) -> None:
        if not isinstance(self._family, stats.rv_continuous):
            raise ValueError(f"{self.name!r} is not a continuous distribution of scipy.stats.")
        shapes = set((self._family.shapes or "").replace(",", " ").split())
        if self.parameters.keys() - {"loc", "scale"} != shapes:
            raise ValueError(f"{self.name} takes the parameters {sorted(shapes)}, loc and scale.")
        # The distributions with a count take time and memory in proportion to it.
        if self.parameters.get("n", 0) > _LARGEST_COUNT:
            raise ValueError(f"The n of {self.name} can be at most {_LARGEST_COUNT:,}.")
        with np.errstate(all="ignore"):
            if not self._family.support(**self.parameters)[0] >= 0:
                raise ValueError(f"{self} is not a distribution on [0, ∞).")

    @property
    def _family(self) -> Any:
        return vars(stats).get(self.name)

    def cumulative_hazard(self, times: Array) -> Array:
        with np.errstate(divide="ignore"):
            clock = 0.0 - self._family.logsf(np.atleast_2d(times), **self.parameters)
        return np.where(np.isinf(clock) & np.isfinite(times), _END_OF_SUPPORT, clock)

    def log_hazard(self, times: Array) -> Array:
        with np.errstate(divide="ignore"):
            return self._family.logpdf(times, **self.parameters) + self.cumulative_hazard(times)

    def time_at(self, clock: Array) -> Array:
        clock = np.atleast_2d(clock)
        early, times = clock < 0.5, np.empty(clock.shape)
        times[early] = self._family.ppf(-np.expm1(-clock[early]), **self.parameters)
        times[~early] = self._family.isf(np.exp(-clock[~early]), **self.parameters)
        return times

    def to_record(self) -> schema.SciPyBase:
        return schema.SciPyBase(self.name, self.parameters)

    def __str__(self) -> str:
        return f"{self.name}({', '.join(f'{k}={v:.4g}' for k, v in self.parameters.items())})"


class StepHazard(Base):
    """A hazard of `rates[i]` from `starts[i]` on."""

    def __init__(self, starts: Any, rates: Any) -> None:
        self.starts, self.rates = np.asarray(starts, float), np.asarray(rates, float)
        self._clock = np.append(0.0, np.cumsum(np.diff(self.starts) * self.rates[:-1]))

    def _piece(self, edges: Array, values: Array) -> Array:
        return np.maximum(np.searchsorted(edges, np.atleast_2d(values)) - 1, 0)

    def cumulative_hazard(self, times: Array) -> Array:
        piece = self._piece(self.starts, times)
        return self._clock[piece] + (times - self.starts[piece]) * self.rates[piece]

    def log_hazard(self, times: Array) -> Array:
        return np.log(self.rates[self._piece(self.starts, times)])

    def time_at(self, clock: Array) -> Array:
        piece = self._piece(self._clock, clock)
        return self.starts[piece] + (clock - self._clock[piece]) / self.rates[piece]

    def to_record(self) -> schema.StepBase:
        return schema.StepBase(self.starts.tolist(), self.rates.tolist())

    def __str__(self) -> str:
        steps = zip(self.rates, self.starts, strict=True)
        return "hazard " + listing(f"{rate:.4g} from time {start:.4g}" for rate, start in steps)


@dataclass(frozen=True)
class Minimum(Base):
    """The law of the smaller of two independent times."""

    first: Base
    second: Base

    @property
    def learned(self) -> dict[str, tuple[float, float]]:
        return self.first.learned | self.second.learned

    def at(self, draws: Draws) -> "Minimum":
        return Minimum(self.first.at(draws), self.second.at(draws))

    def cumulative_hazard(self, times: Array) -> Array:
        return self.first.cumulative_hazard(times) + self.second.cumulative_hazard(times)

    def log_hazard(self, times: Array) -> Array:
        return np.logaddexp(self.first.log_hazard(times), self.second.log_hazard(times))

    def time_at(self, clock: Array) -> Array:
        if all(getattr(part, "name", "") == "exponential" for part in (self.first, self.second)):
            return clock / self.cumulative_hazard(np.ones(1))
        if isinstance(self.first, StepHazard) and isinstance(self.second, StepHazard):
            starts = np.union1d(self.first.starts, self.second.starts)
            inside = np.append((starts[:-1] + starts[1:]) / 2, np.inf)
            return StepHazard(starts, np.exp(self.log_hazard(inside))[0]).time_at(clock)
        # At the answer the larger of the two cumulative hazards lies in [clock / 2, clock].
        low, high = (
            np.minimum(self.first.time_at(c), self.second.time_at(c))
            for c in (clock / 3, 2 * clock)
        )

        def excess(times: Array, unsolved: Array) -> Array:
            whole = high.copy()  # as the parameters may differ from row to row
            whole.flat[unsolved] = times
            return (self.cumulative_hazard(whole) - clock).flat[unsolved]

        with np.errstate(invalid="ignore"):
            found = find_root(excess, (low, high), args=(np.arange(high.size).reshape(high.shape),))
        return np.where(found.success, found.x, high)


def log_mass(low: Array, high: Array) -> Array:
    """The log of a base's probability between two values of its clock."""
    with np.errstate(divide="ignore"):
        return np.log(-np.expm1(low - high)) - low


def base_from_record(record: schema.Base) -> Base:
    if isinstance(record, schema.FamilyBase):
        return Family(record.name, record.scale, record.shape, record.learn, record.prefix)
    if isinstance(record, schema.SciPyBase):
        return SciPyBase(record.name, record.parameters)
    return StepHazard(record.starts, record.rates)
