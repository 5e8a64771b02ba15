"""Mixtures of lognormal or Weibull kernels: log X = location + spread · noise."""

import math
from typing import Literal, get_args

import numpy as np
from scipy import special

from ...core.curves.interface import SmoothCurves
from ...core.numerics.arrays import Array
from ...core.numerics.compiling import allocation_free, compiled, inlined
from ...core.numerics.vector_maths import clamped_exp, one_minus_exp, positive_log

Kernel = Literal["lognormal", "weibull"]
KERNELS = get_args(Kernel)


@inlined
def noise_log_density(weibull: bool, z: float) -> float:
    return z - clamped_exp(z) if weibull else -0.5 * z * z - 0.9189385332046727


@allocation_free
def noise_log_survival(weibull: bool, z: float) -> float:
    if weibull:
        return -math.exp(z)
    if z < 30.0:
        return math.log(0.5 * math.erfc(z * 0.7071067811865476))
    u = 1.0 / (z * z)
    return noise_log_density(False, z) + math.log((1.0 - u * (1.0 - u * (3.0 - 15.0 * u))) / z)


@allocation_free
def noise_between(weibull: bool, low: float, high: float) -> float:
    """P(low < noise ≤ high), taken from the nearer tail."""
    if weibull:
        before = clamped_exp(low)
        return clamped_exp(-before) * one_minus_exp(clamped_exp(high) - before)
    if low + high < 0.0:
        low, high = -high, -low
    beyond = 0.0 if high > 40.0 else math.erfc(high * 0.7071067811865476)
    return 0.5 * (math.erfc(low * 0.7071067811865476) - beyond)


@allocation_free
def _at(
    weibull: bool, log_weight: Array, location: Array, spread: Array, s: float
) -> tuple[float, float]:
    """log S, and the log density of log X, at log X = s."""
    top, survival, peak, density = -math.inf, 0.0, -math.inf, 0.0
    for k in range(len(location)):
        z = (s - location[k]) / spread[k]
        if log_weight[k] > top - 40.0:
            term = log_weight[k] + noise_log_survival(weibull, z)
            if term > top:
                top, survival = term, survival * clamped_exp(top - term) + 1.0
            else:
                survival += clamped_exp(term - top)
        term = log_weight[k] + noise_log_density(weibull, z) - positive_log(spread[k])
        if term > peak:
            peak, density = term, density * clamped_exp(peak - term) + 1.0
        else:
            density += clamped_exp(term - peak)
    return min(top + math.log(survival), 0.0), peak + math.log(density)


@compiled
def _evaluate(
    weibull: bool, log_weight: Array, location: Array, spread: Array, logs: Array
) -> Array:
    result = np.empty((2, location.shape[0], location.shape[1], logs.shape[1]))
    for draw in range(location.shape[0]):
        for curve in range(location.shape[1]):
            for k in range(logs.shape[1]):
                s = logs[curve if len(logs) > 1 else 0, k]
                pair = _at(weibull, log_weight[draw], location[draw, curve], spread[draw], s)
                result[0, draw, curve, k], result[1, draw, curve, k] = pair
    return result


@compiled
def _crossing(
    weibull: bool, log_weight: Array, location: Array, spread: Array, levels: Array
) -> Array:
    """Newton's method on log(−log S) against log t, kept inside a bracket."""
    result = np.empty_like(levels)
    for draw in range(levels.shape[0]):
        for curve in range(levels.shape[1]):
            for k in range(levels.shape[2]):
                low, high = -700.0, 700.0
                s, level = location[draw, curve, 0], levels[draw, curve, k]
                for _ in range(200):
                    own = location[draw, curve]
                    value, density = _at(weibull, log_weight[draw], own, spread[draw], s)
                    low, high = (s, high) if value > level else (low, s)
                    step = math.log(value / level) * value * math.exp(value - density)
                    if abs(step) < 1e-13 or high - low < 1e-13:
                        break
                    s = s + step if low < s + step < high else 0.5 * (low + high)
                result[draw, curve, k] = math.exp(s)
    return result


class MixtureCurves(SmoothCurves):
    """`log_weight` and `spread` are (draw, component); `location` is (draw, curve, component)."""

    def __init__(self, kernel: str, log_weight: Array, location: Array, spread: Array) -> None:
        self.weibull = kernel == "weibull"
        self.parts = tuple(np.array(part, order="C") for part in (log_weight, location, spread))

    def _evaluate(self, times: Array) -> Array:
        logs = np.log(np.maximum(np.atleast_2d(times), 1e-300))
        return _evaluate(self.weibull, self.parts[0], self.parts[1], self.parts[2], logs)

    def log_survival(self, times: Array) -> Array:
        return self._evaluate(times)[0] * (times > 0)

    def log_hazard(self, times: Array) -> Array:
        survival, density = self._evaluate(times)
        return density - survival - np.log(np.maximum(times, 1e-300))

    def crossing(self, levels: Array) -> Array:
        log_weight, location, spread = self.parts
        levels = np.broadcast_to(levels, (*location.shape[:2], levels.shape[2])).copy()
        return _crossing(self.weibull, log_weight, location, spread, levels)

    def _restricted_mean(self, end: float) -> Array:
        """E min(X, end), in closed form."""
        log_weight, location, spread = self.parts[0][:, None], self.parts[1], self.parts[2][:, None]
        if end <= 0:
            return np.zeros(location.shape[:2])
        z = (np.log(end) - location) / spread
        if self.weibull:
            x = np.exp(np.minimum(z, 700))
            early = x < spread + 1  # where the incomplete gamma function may underflow
            series = np.exp(-x) * special.hyp1f1(1, 1 + spread, x * early)
            whole = np.exp(np.where(early, 0, special.gammaln(1 + spread) - spread * z))
            share = np.where(early, series, whole * special.gammainc(spread, x))
        else:
            died = np.exp(spread * (spread / 2 - z) + special.log_ndtr(z - spread))
            share = died + special.ndtr(-z)
        return end * (np.exp(log_weight) * share).sum(axis=-1)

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
