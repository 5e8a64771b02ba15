"""What happens past follow-up. The likelihood does not see it, so it is drawn from each seed."""

import numpy as np
from scipy import special

from ...core.numerics.arrays import Array
from ...core.numerics.streams import uniforms
from .grid import Grid

_DOUBLING = 4  # knots to each doubling of time
_WANDERING, _CURING = 2 * _DOUBLING, 10 * _DOUBLING
_RECENT = 5  # segments, whose mean width turns the walk's steps into a rate
_LOGITS = np.linspace(-30, 14, 221)
_DEEPEST = 60.0
_CURE_NUMBER = np.array([_WANDERING])


def extended(grid: Grid, cure: bool = False) -> Grid:
    later = grid.knots[-1] * 2 ** (np.arange(1, (_CURING if cure else _WANDERING) + 1) / _DOUBLING)
    return Grid(np.append(grid.knots, later), grid.shift)


def wandering(grid: Grid, values: Array, step_sd: Array, least: float, keys: Array) -> Array:
    """Values of (draw, knot), continued as a Brownian motion in log time until it is fourfold."""
    scale = np.maximum(step_sd / np.sqrt(grid.widths[-_RECENT:].mean()), least)
    noise = special.ndtri(uniforms(keys, np.arange(_WANDERING)))
    steps = scale[:, None] * np.sqrt(extended(grid).widths[-_WANDERING:]) * noise
    return np.hstack([values, values[:, -1:] + steps.cumsum(axis=1)])


def _integrals(grid: Grid, logs: Array) -> Array:
    """The cumulative hazard over each segment."""
    in_log_time = (logs + grid.clock).clip(max=300)
    return (
        np.exp(in_log_time[:, :-1])
        * grid.widths
        * special.exprel(np.diff(in_log_time).clip(max=300))
    )


def uncured_share(grid: Grid, logs: Array, middle: int, keys: Array) -> Array:
    """The share q of those alive at the last knot who are not cured.

    Any q fits the data equally well. Theirs is the hazard h / q, though, and a priori its log has
    changed since the knot `middle` by a standard normal amount. That weighs Jeffreys' prior on q.
    """
    kept = np.exp(-_integrals(grid, logs)[:, middle:].sum(axis=1, keepdims=True))
    log_q, log_cured = special.log_expit(_LOGITS), special.log_expit(-_LOGITS)
    earlier = np.log((1 - kept) + kept * np.exp(log_q))
    change = logs[:, -1:] - logs[:, middle, None] + earlier - log_q
    mass = special.softmax((log_q + log_cured - change**2) / 2, axis=1)
    running, chance = mass.cumsum(axis=1), uniforms(keys, _CURE_NUMBER)
    cell = (running[:, :-1] < chance).sum(axis=1, keepdims=True)
    over = (np.take_along_axis(running, cell, 1) - chance) / np.take_along_axis(mass, cell, 1)
    return special.expit(_LOGITS[cell] + (0.5 - over.clip(0, 1)) * (_LOGITS[1] - _LOGITS[0]))[:, 0]


def with_cure(grid: Grid, logs: Array, share: Array) -> Array:
    """From the log hazard on `extended(grid)` to that of a mixture, on the longer grid for cure."""
    long, last, q = extended(grid, cure=True), len(grid.knots) - 1, share[:, None]
    logs = extended(grid).on(long, logs)
    fallen = (_integrals(long, logs)[:, last:].cumsum(axis=1) / q).clip(max=_DEEPEST)
    logs[:, last + 1 :] -= fallen + np.log1p(q * np.expm1(-fallen))
    return logs
