"""A change of variable that makes a density of one number standard normal.

Two modes, a spike, a bound and a heavy tail all vanish under it. The map is piecewise linear and
its Jacobian is exact, so the table's accuracy affects a sampler's speed, and not its target.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from ..core.numerics.arrays import Array

_ROUNDS, _PARTS = 7, 6
_OUTSIDE = 1e300  # stands for an infinite log density
_SMOOTH, _NEGLIGIBLE = 0.15, 1e-6  # a step in the log density, and a cell's mass
_WIDEST, _NARROWEST = 7.0, 1e-10  # the range of the normal scale, and a step on it


@dataclass(frozen=True)
class Histogram:
    """A density, by its log at the middle of each cell."""

    edges: Array
    logs: Array

    @classmethod
    def of(cls, log_density: Callable[[Array], Array], edges: Array) -> "Histogram":
        """Cells are split while they hold mass and the density differs from a neighbour's."""
        for _ in range(_ROUNDS):
            found = cls(edges, log_density((edges[:-1] + edges[1:]) / 2).clip(-_OUTSIDE, _OUTSIDE))
            padded, widths = np.pad(found.logs, 1, mode="edge"), np.diff(edges)
            around = np.array([padded[:-2], found.logs, padded[2:]])
            matters = around.max(axis=0) + np.log(widths / _NEGLIGIBLE) > found.log_total
            rough = (
                matters & (np.ptp(around, axis=0) > 2 * _SMOOTH) & (widths > 1e-12 * abs(edges[1:]))
            )
            if not rough.any():
                break
            inside = edges[:-1][rough, None] + widths[rough, None] * np.arange(1, _PARTS) / _PARTS
            edges = np.union1d(edges, inside)
        return found

    @cached_property
    def log_total(self) -> float:
        largest = self.logs.max()
        return float(largest + np.log(np.exp(self.logs - largest) @ np.diff(self.edges)))

    @cached_property
    def _knots(self) -> tuple[Array, Array]:
        mass = np.exp(self.logs - self.log_total) * np.diff(self.edges)
        below, above = np.append(0, mass.cumsum()), np.append(mass[::-1].cumsum()[::-1], 0)
        normal = np.sign(above - below) * special.ndtri(np.minimum(below, above)) + 0.0
        inside = np.flatnonzero(np.abs(normal) < _WIDEST)
        kept = slice(max(inside[0] - 1, 0), inside[-1] + 2)
        normal = normal[kept].clip(-_WIDEST - 1, _WIDEST + 1)
        # A gap in the support keeps a sliver, so that the map has an inverse.
        return normal[0] + np.append(0, np.diff(normal).clip(_NARROWEST).cumsum()), self.edges[kept]

    def from_normal(self, z: Array) -> tuple[Array, Array]:
        """The quantiles at Φ(z), and their slopes in z."""
        return _along(*self._knots, z)

    @cached_property
    def _slopes(self) -> tuple[Array, Array]:
        middles, is_inside = (self.edges[:-1] + self.edges[1:]) / 2, np.abs(self.logs) < _OUTSIDE
        rises = np.diff(self.logs) * (is_inside[:-1] & is_inside[1:])
        return (middles[:-1] + middles[1:]) / 2, rises / np.diff(middles).clip(1e-300)

    def log_slope(self, value: float) -> float:
        """The derivative of the log density, roughly."""
        return float(np.interp(value, *self._slopes))

    def to_normal(self, values: Array) -> Array:
        return _along(*self._knots[::-1], values)[0]


def _along(xs: Array, ys: Array, x: Array) -> tuple[Array, Array]:
    """Linear interpolation, which goes on past the ends."""
    cell = np.searchsorted(xs[1:-1], x)
    slope = (ys[cell + 1] - ys[cell]) / (xs[cell + 1] - xs[cell])
    return ys[cell] + slope * (x - xs[cell]), slope
