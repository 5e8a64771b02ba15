"""Mixtures of lognormal or Weibull kernels: log X = location + spread · noise."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

import numpy as np
from scipy import special

from ...core.curves.interface import CurveRequest, Family, SmoothCurves
from ...core.numerics.arrays import Array
from ...core.numerics.compiling import allocation_free, compiled, reduction
from ...core.numerics.vector_maths import add_product, clamped_exp, positive_log
from .noise import at_survival, log_density, log_survival, survival

Kernel = Literal["lognormal", "weibull"]
KERNELS = get_args(Kernel)
_LEAST_PLAIN = 1e-200  # under this, a sum is taken again in logs
_NORMAL_STRIP = 3.0  # it has no bound, and this gives about the nodes that it needs
_NEGLIGIBLE = 1e-8  # of a component's weight, where values are interpolated


class Components(NamedTuple):
    """Arrays are (draw, component). A curve's location is `centre` + its `design` @ `slopes`.

    `slopes` is (draw, coefficient, component), and `design` is (coefficient, curve).
    """

    weibull: bool
    log_weight: Array
    centre: Array
    spread: Array
    slopes: Array
    design: Array


class _Curve(NamedTuple):
    """By component."""

    log_weight: Array
    weight: Array
    precision: Array
    location: Array


@compiled
def _of_draw(own: Components, draw: int) -> _Curve:
    logs = own.log_weight[draw]
    return _Curve(logs, np.exp(logs), 1.0 / own.spread[draw], np.empty(len(logs)))


@allocation_free
def _locate(own: Components, draw: int, curve: int, location: Array) -> None:
    for k in range(len(location)):
        location[k] = own.centre[draw, k]
    for j in range(own.slopes.shape[1]):
        x = own.design[j, curve]
        for k in range(len(location)):
            location[k] += x * own.slopes[draw, j, k]


@reduction
def _plain_sums(weibull: bool, own: _Curve, s: float, with_density: bool) -> tuple[float, float]:
    alive, density = 0.0, 0.0 if with_density else 1.0
    for k in range(len(own.weight)):
        alive += own.weight[k] * survival(weibull, (s - own.location[k]) * own.precision[k])
    for k in range(len(own.weight) if with_density else 0):
        z = (s - own.location[k]) * own.precision[k]
        density += own.weight[k] * own.precision[k] * clamped_exp(log_density(weibull, z))
    return alive, density


@allocation_free
def _at(weibull: bool, own: _Curve, s: float, with_density: bool) -> tuple[float, float]:
    """log S, and any log density of log X, at log X = s."""
    alive, density = _plain_sums(weibull, own, s, with_density)
    if min(alive, density) > _LEAST_PLAIN:
        return min(positive_log(alive), 0.0), positive_log(density)
    top, alive, peak, density = -math.inf, 0.0, -math.inf, 0.0
    for k in range(len(own.location)):
        z = (s - own.location[k]) * own.precision[k]
        term = own.log_weight[k] + log_survival(weibull, z)
        if term > top:
            top, alive = term, alive * clamped_exp(top - term) + 1.0
        else:
            alive += clamped_exp(term - top)
        term = own.log_weight[k] + log_density(weibull, z) + positive_log(own.precision[k])
        if term > peak:
            peak, density = term, density * clamped_exp(peak - term) + 1.0
        else:
            density += clamped_exp(term - peak)
    return min(top + math.log(alive), 0.0), peak + math.log(density)


@compiled
def _evaluate(own: Components, logs: Array, with_density: bool) -> Array:
    result = np.empty((2, len(own.centre), own.design.shape[1], logs.shape[1]))
    for draw in range(result.shape[1]):
        one = _of_draw(own, draw)
        for curve in range(result.shape[2]):
            _locate(own, draw, curve, one.location)
            for k in range(logs.shape[1]):
                pair = _at(own.weibull, one, logs[curve if len(logs) > 1 else 0, k], with_density)
                result[0, draw, curve, k], result[1, draw, curve, k] = pair
    return result


@compiled
def _crossing(own: Components, levels: Array) -> Array:
    """Newton's method on log(−log S) against log t, kept inside a bracket."""
    result = np.empty_like(levels)
    for draw in range(levels.shape[0]):
        one = _of_draw(own, draw)
        for curve in range(levels.shape[1]):
            _locate(own, draw, curve, one.location)
            for k in range(levels.shape[2]):
                low, high = -700.0, 700.0
                s, level = one.location[0], levels[draw, curve, k]
                for _ in range(200):
                    value, density = _at(own.weibull, one, s, True)
                    low, high = (s, high) if value > level else (low, s)
                    step = math.log(value / level) * value * math.exp(value - density)
                    if abs(step) < 1e-7 or high - low < 1e-13:  # the next would be its square
                        s += step if abs(step) < 1e-7 else 0.0
                        break
                    s = s + step if low < s + step < high else 0.5 * (low + high)
                result[draw, curve, k] = math.exp(s)
    return result


def _restricted_mean(weibull: bool, end: float, location: Array, spread: Array) -> Array:
    """E min(X, end) under one component."""
    if end <= 0:
        return np.zeros(location.shape)
    z = (np.log(end) - location) / spread
    if not weibull:
        return end * (
            np.exp(spread * (spread / 2 - z) + special.log_ndtr(z - spread)) + special.ndtr(-z)
        )
    x, each, share = np.exp(np.minimum(z, 700)), np.broadcast_to(spread, z.shape), np.empty(z.shape)
    early = x < spread + 1  # where the incomplete gamma function may underflow
    share[early] = np.exp(-x[early]) * special.hyp1f1(1, 1 + each[early], x[early])
    whole = (special.gammaln(1 + spread) - spread * z)[~early]
    share[~early] = np.exp(whole) * special.gammainc(each[~early], x[~early])
    return end * share


@compiled
def _of_noise(weibull: bool, z: Array, is_density: bool) -> Array:
    """The log density; or the log survival, which stops falling at about −700."""
    result = np.empty(len(z))
    if is_density:
        for i in range(len(z)):
            result[i] = log_density(weibull, z[i])
    elif weibull:
        for i in range(len(z)):
            result[i] = max(-clamped_exp(z[i]), -700.0)
    else:
        for i in range(len(z)):
            result[i] = positive_log(survival(False, z[i]))
    return result


@dataclass
class _OneComponent(SmoothCurves):
    """For a `Family`, which needs no small values. Arrays are (draw, curve or 1, 1)."""

    weibull: bool
    location: Array
    spread: Array

    def _of_noise(self, times: Array, is_density: bool) -> Array:
        z = (np.log(np.maximum(times, 1e-300)) - self.location) / self.spread
        return _of_noise(self.weibull, z.ravel(), is_density).reshape(z.shape)

    def log_survival(self, times: Array) -> Array:
        return self._of_noise(times, False) * (times > 0)

    def log_hazard(self, times: Array) -> Array:
        return (
            self._of_noise(times, True)
            - self.log_survival(times)
            - np.log(self.spread * np.maximum(times, 1e-300))
        )

    def area(self, start: float, ends: Array) -> Array:
        return np.concatenate(
            [_restricted_mean(self.weibull, end, self.location, self.spread) for end in ends],
            axis=2,
        )

    def crossing(self, levels: Array) -> Array:
        raise NotImplementedError


class MixtureCurves(SmoothCurves):
    def __init__(self, components: Components) -> None:
        arrays = (np.array(part, float, order="C") for part in components[1:])
        self.own = Components(components.weibull, *arrays)

    def _evaluate(self, times: Array, with_density: bool) -> Array:
        return _evaluate(self.own, np.log(np.maximum(np.atleast_2d(times), 1e-300)), with_density)

    def log_survival(self, times: Array) -> Array:
        return self._evaluate(times, False)[0] * (times > 0)

    def log_hazard(self, times: Array) -> Array:
        survival, density = self._evaluate(times, True)
        return density - survival - np.log(np.maximum(times, 1e-300))

    def crossing(self, levels: Array) -> Array:
        shape = len(self.own.centre), self.own.design.shape[1], levels.shape[2]
        return _crossing(self.own, np.broadcast_to(levels, shape).copy())

    def lifetimes(self, starts: Array, falls: Array) -> Array:
        """From time 0, the random number picks a component, and what is left of it the noise."""
        if (starts > 0).any():
            return super().lifetimes(starts, falls)
        own, logs = self.own, np.empty(falls.shape)
        for draw, (weights, shares) in enumerate(
            zip(np.exp(own.log_weight), np.exp(-falls), strict=True)
        ):
            ends = np.cumsum(weights)
            k = np.searchsorted(ends[:-1], shares)
            left = ((ends[k] - shares) / weights[k]).clip(1e-16, 1 - 1e-16)
            shifts = (own.slopes[draw].take(k, 1) * own.design).sum(axis=0)
            logs[draw] = (
                own.centre[draw, k] + shifts + own.spread[draw, k] * at_survival(own.weibull, left)
            )
        return np.exp(logs.clip(-700, 700))

    def part(self, chosen: Array) -> "MixtureCurves":
        return MixtureCurves(self.own._replace(design=self.own.design[..., chosen]))

    def _each(self) -> Iterator[tuple[Array, Array, Array]]:
        """Weights, locations by curve, and spreads, in the order of the grids that they need."""
        own, draws = self.own, np.arange(len(self.own.centre))
        widths = np.hypot.reduce(
            own.slopes * np.ptp(own.design, axis=1)[:, None], axis=1, initial=1e-9
        )
        needs = widths / own.spread * (own.log_weight - np.log(_NEGLIGIBLE)).clip(0)
        for k in np.argsort(-needs, axis=1).T:
            location = np.repeat(own.centre[draws, k, None], own.design.shape[1], axis=1)
            add_product(location, own.slopes[draws, :, k], own.design)
            yield np.exp(own.log_weight[draws, k]), location, own.spread[draws, k, None]

    def families(self, request: CurveRequest) -> Iterator[Family]:
        """A conditioned curve is no fixed sum of its components'."""
        for weight, location, spread in self._each() if request.given is None else ():
            if weight.max() < _NEGLIGIBLE:
                break

            def at(places: Array, spread: Array = spread) -> _OneComponent:
                return _OneComponent(
                    self.own.weibull, places * spread[..., None], spread[..., None]
                )

            yield Family(
                (location / spread)[..., None],
                at,
                weight,
                np.pi / 2 if self.own.weibull else _NORMAL_STRIP,
            )

    def _restricted_mean(self, end: float) -> Array:
        """E min(X, end)."""
        return sum(
            (
                own[0][:, None] * _restricted_mean(self.own.weibull, end, *own[1:])
                for own in self._each()
            ),
            np.zeros(()),
        )

    def area(self, start: float, ends: Array) -> Array:
        start = max(start, 0.0)
        alive = np.exp(self.log_survival(np.array([start])))
        areas = np.stack([self._restricted_mean(end) for end in ends], axis=-1)
        areas = (areas - self._restricted_mean(start)[..., None]) / np.maximum(alive, 1e-300)
        # The difference cancels where hardly anybody survives the start.
        is_lost = alive <= 1e-7
        return np.where(is_lost, self._quadrature(start, ends), areas) if is_lost.any() else areas

    def _quadrature(self, start: float, ends: Array) -> Array:
        nodes, weights = special.roots_legendre(8)
        edges, parts = np.append(0.0, 2.0 ** np.arange(-30, 1)), []
        shares = (edges[:-1, None] + np.diff(edges)[:, None] * (nodes + 1) / 2).ravel()
        for end in ends:
            logs = self.log_survival(np.append(start, start + (end - start) * shares))
            heights = np.exp(logs[..., 1:] - logs[..., :1])
            parts.append((end - start) * heights @ np.outer(np.diff(edges), weights / 2).ravel())
        return np.stack(parts, axis=-1)
