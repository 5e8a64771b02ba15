"""What every model's random curves can do. All the functionals are built on this.

An object holds some draws of some curves. Results are (draw, curve, k). `times` is (k,), shared
by the curves, or (curve, k).
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..data.states import States
from ..numerics.arrays import Array

VANISHED = 800.0
"""A fall in log S at which S is 0."""
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(5)
_PANELS = np.linspace(0, 1, 9) ** 2
_DISCOUNTED_AWAY = 25.0
_LINEAR_UP_TO = 2.0  # a fall in log S; this needs about the fewest nodes


class PathTooLong(ValueError):
    """A path has more jumps than can be drawn."""


class Tally(IntEnum):
    """What is followed through the states: the share in each, the time in each, or the moves."""

    OCCUPANCY, TIME, MOVES = range(3)


@dataclass(frozen=True)
class CurveRequest:
    """How much of a path a query needs: from `start` to `until`, or until log S falls by `depth`.

    With `search` set, the path goes on past `until` in search of that fall. The reference prior
    depends on the question: on `given`, the time that curves are conditioned on, and on `share`,
    the stratum's part of an average. `of_visits` says that it is about the length or the number of
    visits to states, and not about who is in them at one time. `from_prior` says that the draws are
    not a posterior's. Answers that are differences have the rounding error of their `unit`.
    """

    start: float
    until: float
    depth: float = np.inf
    search: bool = False
    given: float | None = None
    share: float = 1.0
    from_prior: bool = False
    of_visits: bool = False
    unit: float = 0.0


class Family(NamedTuple):
    """Curves that differ by a few numbers each, their `places`, as (draw, curve, axis).

    `at` gives the curves at other places. Each is analytic, and bounded, within about `strip` of
    the real line on each axis. A mixture is the sum of several families, each times its `share`.
    """

    places: Array
    at: Callable[[Array], "Curves"]
    share: Array | float = 1.0
    strip: float = np.pi / 2


class Powers(NamedTuple):
    """Curves whose hazards are shared ones times `weights`, as (draw, curve, hazard).

    `totals` has the integrals of the shared ones, as (draw, hazard).
    """

    weights: Array
    totals: Array
    with_weights: Callable[[Array], "Curves"]

    def family(self) -> Family:
        """A light weight acts linearly, so each axis is linear there, and logarithmic beyond."""
        scale = np.clip(self.totals, 1e-150, 1e150)[:, None] / _LINEAR_UP_TO
        places = np.log1p(self.weights * scale)
        return Family(places, lambda at: self.with_weights(np.expm1(at) / scale))


class Curves(ABC):
    causes = 1
    kinds: Array | None = None
    """A code for each curve, where only those with equal codes can make a `Family`."""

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

    def part(self, chosen: Array) -> "Curves":
        """Some of the curves."""
        raise NotImplementedError

    def powers(self, request: CurveRequest) -> Powers:
        """For curves of one kind."""
        raise NotImplementedError

    def families(self, request: CurveRequest) -> Iterator[Family]:
        """The same curves, which are of one kind. There are none if they have no such form."""
        yield self.powers(request).family()

    def without_background(self) -> "Curves":
        """The curves of the excess hazard."""
        return self

    def only(self, kept: Array) -> "Curves":
        """The curves that some causes' hazards make alone. `kept` is (cause,) or (curve, cause)."""
        return self

    def of_cause(self, cause: int) -> "Curves":
        return self.only(np.arange(self.causes) == cause)

    def log_hazard(self, times: Array) -> Array:
        """For laws that support a "density"."""
        raise NotImplementedError

    def log_hazards(self, times: Array) -> Array:
        """Those of the causes, along a last axis."""
        return np.stack([self.of_cause(k).log_hazard(times) for k in range(self.causes)], axis=-1)

    def tally(
        self, want: Tally, states: States, initial: Array, start: float | Array, times: Array
    ) -> Array:
        """Follow subjects from `start` through sorted times. The last axis is states or causes.

        `initial` has their shares by state, as (draw or 1, curve or 1, state). With a start for
        each curve, `times` is (curve, k). As it stands, there is one event, which happens once.
        """
        if want == Tally.TIME:
            whole, inside = times - max(float(start), 0.0), self.area(float(start), times)
        else:
            before = self.log_survival_from(np.reshape(start, (-1, 1) if np.ndim(start) else 1))
            whole, inside = np.ones(()), np.exp(self.log_survival(times) - before)
        inside = inside * initial[..., :1]
        if want == Tally.MOVES:
            return (initial[..., :1] - inside)[..., None]
        return np.stack([inside, (whole - inside).clip(0)], axis=-1)

    def incidence(self, start: float | Array, times: Array) -> Array:
        """P(the next event is of each cause, and by t | X > start), with a last axis of causes."""
        states = States.of_causes([""] * self.causes)
        return self.tally(Tally.MOVES, states, states.all_in(0), start, times)

    def of_censoring(self) -> "Curves":
        """For "censoring": the curves of the censoring time."""
        raise NotImplementedError


class SmoothCurves(Curves):
    """Curves with a density, for which Λ is −log S."""

    def cumulative_hazard(self, times: Array) -> Array:
        return 0.0 - self.log_survival(times)
