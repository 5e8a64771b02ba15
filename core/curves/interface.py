"""What every model's random curves can do. All the functionals are built on this.

An object holds some draws of some curves. Results are (draw, curve, k). `times` is (k,), shared
by the curves, or (curve, k).
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ..numerics.arrays import Array

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(5)
_PANELS = np.linspace(0, 1, 9) ** 2
_DISCOUNTED_AWAY = 25.0


class PathTooLong(ValueError):
    """A path has more jumps than can be drawn."""


@dataclass(frozen=True)
class CurveRequest:
    """How much of a path a query needs: from `start` to `until`, or until log S falls by `depth`.

    With `search` set, the path goes on past `until` in search of that fall. The reference prior
    depends on the question: on `given`, the time that curves are conditioned on, and on `share`,
    the stratum's part of an average. `from_prior` says that the draws are not a posterior's.
    """

    start: float
    until: float
    depth: float = np.inf
    search: bool = False
    given: float | None = None
    share: float = 1.0
    from_prior: bool = False


class Curves(ABC):
    @abstractmethod
    def log_survival(self, times: Array) -> Array:
        """log P(X > t)."""

    def log_survival_given(self, start: float) -> Array:
        """log S at a time that the curves are to be conditioned on."""
        return self.log_survival(np.array([start]))

    @abstractmethod
    def cumulative_hazard(self, times: Array) -> Array: ...

    @abstractmethod
    def crossing(self, levels: Array) -> Array:
        """The first time at which log S is at or below each level, given as (draw, curve, k)."""

    def log_survival_from(self, times: Array) -> Array:
        """log S at (curve, k) times, where a negative time is "before 0"."""
        return self.log_survival(times.clip(0)) * (times >= 0)

    def lifetimes(self, starts: Array, falls: Array) -> Array:
        """When log S has fallen by `falls`, as (draw, curve), from each curve's own start."""
        return self.crossing(self.log_survival_from(starts[:, None]) - falls[..., None])[..., 0]

    @abstractmethod
    def area(self, start: float, ends: Array) -> Array:
        """∫ S(t) / S(start) dt from `start` to each sorted end. A negative start is "before 0"."""

    def discounted_area(self, start: float, ends: Array, rate: float) -> Array:
        """The same with a factor exp(−rate (t − start)). By parts, it is a mean of plain areas."""
        origin, parts = max(start, 0.0), []
        for end in ends:
            span = min(end - origin, _DISCOUNTED_AWAY / rate)
            total = np.exp(-rate * span) * self.area(start, np.array([origin + span]))[..., 0]
            for low, high in pairwise(span * _PANELS):
                waits = low + (high - low) * (_NODES + 1) / 2
                weights = rate * np.exp(-rate * waits) * (high - low) / 2 * _WEIGHTS
                total = total + self.area(start, origin + waits) @ weights
            parts.append(total)
        return np.stack(parts, axis=-1)

    def without_background(self) -> "Curves":
        """The curves of the excess hazard."""
        return self

    def of_cause(self, cause: int) -> "Curves":
        """The curves that one cause's hazard makes alone."""
        return self

    def log_hazard(self, times: Array) -> Array:
        """For laws that support a "density"."""
        raise NotImplementedError

    def incidence(self, start: float | Array, times: Array) -> Array:
        """For "causes": P(an event of each by t | X > start), with a last axis over the causes.

        With a start for each curve, `times` is (curve, k), and sorted.
        """
        raise NotImplementedError

    def time_lost(self, start: float, ends: Array) -> Array:
        """For "causes": the area under `incidence` up to each sorted end."""
        raise NotImplementedError

    def of_censoring(self) -> "Curves":
        """For "censoring": the curves of the censoring time."""
        raise NotImplementedError


class SmoothCurves(Curves):
    """Curves with a density, for which Λ is −log S."""

    def cumulative_hazard(self, times: Array) -> Array:
        return 0.0 - self.log_survival(times)
