"""Hamiltonian Monte Carlo on a target that is roughly standard normal.

The chains move in step, so one call gives all their gradients, and they tune together.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple, Protocol

import numpy as np

from ..core.numerics.arrays import Array
from ..core.numerics.progress import tracked

TUNE = 150
_LENGTH = 1.7  # of a trajectory. On a normal target, π / 2 gives independent draws
_ACCEPTANCE = 0.85
_MOST_STEPS, _FIRST_THINNING, _MOST_THINNING = 100, 2, 10
_TRIES, _SHORTENING = 7, 0.65
_DIVERGENCE = 1000.0
_BATCH = 25
_WANTED_EFFICIENCY, _LEAST_EFFICIENCY = 0.45, 0.3


class Target(Protocol):
    size: int
    is_rough: bool
    """Whether the gradient is so far off that no step size reaches the usual acceptance."""

    def gradient(self, points: Array) -> Array:
        """It may be rough, as long as it depends on the point alone."""

    def with_value(self, points: Array) -> tuple[Array, Array]:
        """The log density and that gradient. It is −inf outside the support, and NaN on failure."""


class State(NamedTuple):
    """Arrays that start with the chain, or with (chain, draw)."""

    points: Array
    log_density: Array
    gradient: Array
    acceptance: Array
    diverging: Array


def _step(
    target: Target, state: State, size: float, scale: Array, rng: np.random.Generator
) -> State:
    count = min(math.ceil(_LENGTH * rng.uniform(0.6, 1.4) / size), _MOST_STEPS)
    stride = size * rng.uniform(0.7, 1.1, (len(state.points), 1)) * scale
    momentum = rng.standard_normal(state.points.shape)
    before = state.log_density - 0.5 * (momentum * momentum).sum(axis=1)
    momentum += 0.5 * stride * state.gradient
    points = state.points + stride * momentum
    for _ in range(count - 1):
        momentum += stride * target.gradient(points)
        points += stride * momentum
    value, gradient = target.with_value(points)
    momentum += 0.5 * stride * gradient
    gain = value - 0.5 * (momentum * momentum).sum(axis=1) - before
    acceptance = np.fmax(np.exp(np.minimum(gain, 0.0)), 0.0)
    kept = rng.random(len(gain)) >= acceptance
    points[kept], value[kept], gradient[kept] = (part[kept] for part in state[:3])
    return State(points, value, gradient, acceptance, ~(gain > -_DIVERGENCE) & (gain != -np.inf))


def _efficiency(points: Array) -> float:
    """That of the slowest coordinate of (chain, draw, size), by two estimates.

    The correlation of neighbours is precise, and the means of batches see long excursions.
    """
    centred = np.tanh((points - points.mean(axis=(0, 1))) / 2)  # or a rare far draw would decide
    centred -= centred.mean(axis=(0, 1))
    lagged = (centred[:, 1:] * centred[:, :-1]).mean(axis=(0, 1)) / (centred**2).mean(axis=(0, 1))
    noise = math.sqrt(2 * math.log(1 + points.shape[2]) / points[..., 0].size)
    slowest = float(np.nan_to_num(lagged, nan=1.0).max()) - noise
    found = (1 - slowest) / (1 + max(slowest, 0.0))
    if count := points.shape[1] // _BATCH:
        means = centred[:, : count * _BATCH].reshape(-1, _BATCH, points.shape[2]).mean(axis=1)
        ratios = np.nan_to_num((centred**2).mean(axis=(0, 1)) / (_BATCH * (means**2).mean(axis=0)))
        found = min(found, ratios.min() * (1 + noise * math.sqrt(2 * _BATCH)))
    return max(found, 1e-3)


def _warm_up(
    target: Target, state: State, steps: Iterable[int], tune: int, rng: np.random.Generator
) -> tuple[State, float, Array, Array]:
    """The last state, the step size, each coordinate's scale, and the points of the second half."""
    log_size, scale, seen, log_sizes = -0.25 * math.log(target.size), np.ones(target.size), [], []
    least = log_size - 0.7 if target.is_rough else math.log(0.3 / _MOST_STEPS)
    for index in steps:
        state = _step(target, state, math.exp(log_size), scale, rng)
        log_size += (state.acceptance.mean() - _ACCEPTANCE) * (0.8 if index < 0.6 * tune else 0.3)
        log_size = min(max(log_size, least), 0.0)
        seen.append(state.points)
        log_sizes.append(log_size)
        if index in (tune // 4, tune // 2) and index >= 10:
            recent = np.concatenate(seen[index // 3 :])
            found = 0.5 * np.log(recent.var(axis=0).clip(1e-12)) - np.log(scale)
            # Only what stands out from the noise changes the scale.
            scale = scale * np.exp(
                np.where(np.abs(found) > 2 / math.sqrt(len(recent)), found, 0).clip(-1.5, 1.5)
            )
    return (
        state,
        math.exp(np.mean(log_sizes[2 * tune // 3 :])),
        scale,
        np.stack(seen[tune // 2 :], 1),
    )


@np.errstate(all="ignore")
def sample(
    target: Target, chains: int, draws: int, tune: int, rng: np.random.Generator, progressbar: bool
) -> State | None:
    """None if the target has no finite density to start from.

    A run that diverges is repeated with shorter steps, and a slow one with thinning.
    """
    start = rng.standard_normal((chains, target.size))
    for shrinking in (1.0, 0.3, 0.0):
        value, gradient = target.with_value(start * shrinking)
        if (np.abs(gradient) < 30).all() and np.isfinite(value).all():
            break
    if not np.isfinite(value).all():
        return None
    state, tune = State(start * shrinking, value, gradient, value, value < 0), max(tune, 4)
    steps = tracked(range(tune), tune, "Tuning", progressbar)
    state, size, scale, seen = _warm_up(target, state, steps, tune, rng)
    thin = min(math.ceil(_WANTED_EFFICIENCY / _efficiency(seen)), _FIRST_THINNING)
    for left in range(_TRIES)[::-1]:
        may_stop = left > 0 and size > _LENGTH / _MOST_STEPS
        kept, state = _run(target, state, size, scale, rng, draws, thin, may_stop, progressbar)
        if len(kept) < draws:
            size *= _SHORTENING
            continue
        found = State(*(np.stack(field, axis=1) for field in zip(*kept, strict=True)))
        efficiency = _efficiency(found.points) if draws >= 50 else 1.0
        if efficiency >= _LEAST_EFFICIENCY or thin == _MOST_THINNING:
            break
        thin = min(math.ceil(thin * _WANTED_EFFICIENCY / efficiency), _MOST_THINNING)
    return found


def _run(
    target: Target,
    state: State,
    size: float,
    scale: Array,
    rng: np.random.Generator,
    draws: int,
    thin: int,
    may_stop: bool,
    progressbar: bool,
) -> tuple[list[State], State]:
    """The states to keep, without their gradients, and the last. It `may_stop` at a divergence."""
    kept: list[State] = []
    for _ in tracked(range(draws), draws, "Sampling", progressbar):
        diverging = np.full(len(state.points), False)
        for _ in range(thin):
            state = _step(target, state, size, scale, rng)
            diverging |= state.diverging
        if may_stop and diverging.any():
            break
        kept.append(state._replace(gradient=state.log_density, diverging=diverging))
    return kept, state
