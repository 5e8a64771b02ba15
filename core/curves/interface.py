"""What every model's random curves can do. All the functionals are built on this.

An object holds some draws of some curves. Results are (draw, curve, k). `times` is (k,), shared
by the curves, or (curve, k).
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from ..numerics.arrays import Array


@dataclass(frozen=True)
class CurveRequest:
    """How much of a path a query needs: from `start` to `until`, or until log S falls by `depth`.

    With `search` set, the path goes on past `until` in search of that fall. The reference prior
    depends on the question: on `given`, the time that curves are conditioned on, and on `share`,
    the stratum's part of an average.
    """

    start: float
    until: float
    depth: float = np.inf
    search: bool = False
    given: float | None = None
    share: float = 1.0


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

    @abstractmethod
    def area(self, start: float, ends: Array) -> Array:
        """∫ S(t) / S(start) dt from `start` to each sorted end. A negative start is "before 0"."""

    def log_hazard(self, times: Array) -> Array:
        raise NotImplementedError


class SmoothCurves(Curves):
    """Curves with a density, for which Λ is −log S."""

    def cumulative_hazard(self, times: Array) -> Array:
        return 0.0 - self.log_survival(times)


class ExponentialCurves(SmoothCurves):
    """Constant hazards; `rate` is (draw, curve, 1)."""

    def __init__(self, rate: Array) -> None:
        self.rate = rate

    def log_survival(self, times: Array) -> Array:
        return -self.rate * times

    def log_hazard(self, times: Array) -> Array:
        return np.log(self.rate) + 0 * times

    def crossing(self, levels: Array) -> Array:
        return -levels / self.rate

    def area(self, start: float, ends: Array) -> Array:
        return -np.expm1(-self.rate * (ends - max(start, 0.0))) / self.rate
