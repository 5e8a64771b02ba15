"""The curves that a Pólya tree's branch probabilities give."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from ...core.bases.distributions import Base, log_mass
from ...core.curves.interface import CurveRequest, Family, SmoothCurves
from ...core.numerics.arrays import Array
from .partition import Partition


class TreeCurves(SmoothCurves):
    """Leaves with log probabilities (draw, leaf), inside which the law follows the base."""

    def __init__(
        self, partition: Partition, base: Base, log_masses: Array, curves: int = 1
    ) -> None:
        self.partition, self.base = partition, base
        self.log_masses, self.curves = log_masses, curves
        self.edges = partition.edges(base)
        tails = np.logaddexp.accumulate(log_masses[:, ::-1], axis=1)[:, ::-1]
        self.after = np.pad(tails[:, 1:], ((0, 0), (0, 1)), constant_values=-np.inf)

    def part(self, chosen: Array) -> "TreeCurves":
        return TreeCurves(self.partition, self.base, self.log_masses, len(chosen))

    def families(self, request: CurveRequest) -> Iterator[Family]:
        """The curves are all the same."""
        yield Family(np.zeros((len(self.after), self.curves, 1)), lambda at: self.part(at[0]))

    def _at(self, leaf: Array) -> list[Array]:
        """The leaf's ends, its log probability, and that of all later leaves."""
        tables = (self.edges[:, :-1], self.edges[:, 1:], self.log_masses, self.after)
        return [np.take_along_axis(table, leaf, axis=1) for table in tables]

    def _by_curve(self, values: Array, shape: tuple[int, ...]) -> Array:
        values = values.reshape(len(values), -1, shape[-1])
        return np.broadcast_to(values, (len(values), self.curves, shape[-1]))

    def _log_survival(self, times: Array) -> Array:
        clock = self.base.cumulative_hazard(times)
        low, high, mass, after = self._at(self.partition.leaf_of(times, self.base))
        with np.errstate(invalid="ignore"):
            inside = np.fmax(log_mass(clock, high) - log_mass(low, high), -np.inf)
        return np.minimum(np.logaddexp(after, mass + inside), 0.0) * (clock > 0)

    def log_survival(self, times: Array) -> Array:
        return self._by_curve(self._log_survival(times.ravel()), times.shape)

    def log_density(self, times: Array) -> Array:
        """For flat times, as (draw, time)."""
        low, high, mass, _ = self._at(self.partition.leaf_of(times, self.base))
        own = self.base.log_hazard(times) - self.base.cumulative_hazard(times)
        return mass - log_mass(low, high) + own

    def log_hazard(self, times: Array) -> Array:
        flat = times.ravel()
        return self._by_curve(self.log_density(flat) - self._log_survival(flat), times.shape)

    def crossing(self, levels: Array) -> Array:
        count = len(self.after)
        flat = np.broadcast_to(levels, (count, *levels.shape[1:])).reshape(count, -1)
        leaf = np.array(list(map(np.searchsorted, -self.after, -flat)))
        low, high, mass, after = self._at(leaf)
        share = np.minimum(log_mass(-flat, -after) - mass, 0.0)  # of the leaf that lies later
        clock = -np.logaddexp(-high, share + log_mass(low, high))
        return self._by_curve(self.base.time_at(np.maximum(clock, low)), levels.shape)

    def area(self, start: float, ends: Array) -> Array:
        """Gauss–Legendre quadrature of the base's part, on pieces where it is smooth and gentle."""
        start, count = max(start, 0.0), len(self.edges)
        origin = self._log_survival(np.array([start]))
        steps = np.concatenate([2.0 ** np.arange(-40, 0), np.arange(1, 100) / 2])
        own = self.base.cumulative_hazard(np.array([start])) + steps
        count = max(count, len(own))
        both = (self.edges[:, :-1], own)
        clocks = np.hstack([np.broadcast_to(part, (count, part.shape[1])) for part in both])
        knots, parts = np.sort(self.base.time_at(clocks), axis=1), []
        nodes, weights = special.roots_legendre(6)
        for end in ends:
            times = np.pad(np.clip(knots, start, end), ((0, 0), (0, 1)), constant_values=end)
            times = np.unique(times)[None] if len(times) == 1 else times
            left, width = times[:, :-1], np.diff(times)
            low, high, mass, after = self._at(self.partition.leaf_of(left + width / 2, self.base))
            inside, first = np.zeros(()), self.base.cumulative_hazard(left)
            with np.errstate(invalid="ignore", over="ignore"):
                for node, weight in zip(nodes, weights, strict=True):
                    clock = self.base.cumulative_hazard(left + width * (node + 1) / 2)
                    inside = inside + weight / 2 * np.exp(log_mass(clock, high) + first)
                own = np.exp(mass - log_mass(low, high) - first - origin) * inside
                parts.append(np.nansum(width * (np.exp(after - origin) + own), axis=1))
        return self._by_curve(np.stack(parts, axis=1), ends.shape)
