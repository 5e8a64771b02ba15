"""What every model's random curves can do. All the functionals are built on this.

An object holds some draws of some curves. Results are (draw, curve, k). `times` is (k,), shared
by the curves, or (curve, k). Smooth curves also take (draw, curve, k).
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy import special

from .arrays import Array


@dataclass(frozen=True)
class Reach:
    """How much of a path a query needs: from `start` to `until`, or until log S falls by `depth`.

    With `search` set, the path goes on past `until` in search of that fall.
    """

    start: float
    until: float
    depth: float = np.inf
    search: bool = False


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

    def incidence(self, start: float, times: Array) -> Array:
        """P(an event of each cause by t | X > start), with a last axis over the causes."""
        raise NotImplementedError

    def log_hazard(self, times: Array) -> Array:
        raise NotImplementedError


class SmoothCurves(Curves):
    """Curves with a density. A subclass gives log S and the log hazard."""

    @abstractmethod
    def knots(self, start: float, end: float) -> Array:
        """Increasing times from `start` to `end`, as (draws or 1, curves or 1, k), with S smooth between."""

    def cumulative_hazard(self, times: Array) -> Array:
        return 0.0 - self.log_survival(times)

    def area(self, start: float, ends: Array) -> Array:
        nodes, weights = special.roots_legendre(6)
        start = max(start, 0.0)
        at_start, parts = self.log_survival(np.array([start])), []
        for end in ends:
            knots = self.knots(start, end)
            left, width, total = knots[..., :-1], np.diff(knots), np.zeros(())
            for node, weight in zip(nodes, weights, strict=True):
                heights = np.exp(self.log_survival(left + width * (node + 1) / 2) - at_start)
                total = total + (heights * width).sum(axis=-1) * weight / 2
            parts.append(total)
        return np.stack(parts, axis=-1)
