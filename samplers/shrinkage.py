"""A change of variable that makes a posterior with shrunk effects roughly standard normal.

Effects u ~ N(0, σ²) mix badly in their own units where the data say little of them, and in units
of σ where the data say much. With the likelihood taken as normal, u given σ is normal too: along
each eigenvector of its information λ, it has precision P = λ + σ⁻² and mean r / P. The map takes z
to those effects, then to the other parameters given the effects. Its Jacobian is exact, so the
approximation affects a sampler's speed, and not its target.

A point is [the other parameters, each group's effects, each group's log σ].
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..core.numerics.arrays import Array
from ..core.numerics.compiling import allocation_free, compiled
from ..core.numerics.vector_maths import dot

LOG_SDS = np.linspace(-14, 8, 441)
_ROUNDS, _LARGEST_MOVE, _DIFFERENCE = 25, 0.7, 1e-5
_SHARES = np.array([1.0, 0.5, 0.2, 0.05, 0.01, 0.0])  # of a Newton step


class Group(NamedTuple):
    """`log_prior` is the density of log σ at `LOG_SDS`."""

    pieces: int
    width: int
    log_prior: Array


class Map(NamedTuple):
    centre: Array  # of the other parameters, where the effects are 0
    root: Array
    shear: Array  # (other, effect)
    shapes: Array  # (group, 2): pieces and width
    vectors: Array  # each piece's eigenvectors in turn, as rows
    information: Array
    linear: Array
    log_sd: Array  # (group, 2): centre and scale
    prior_slope: Array  # (group, LOG_SDS)


@compiled
def forward(own: Map, z: Array) -> tuple[Array, Array]:
    """The points, and the effects' log prior density plus the log Jacobian."""
    points, logs = np.zeros(z.shape), np.zeros(len(z))
    others, first_sd = len(own.centre), z.shape[1] - len(own.shapes)
    for k in range(len(z)):
        effects, free, at, row = points[k, others:first_sd], z[k, others:first_sd], 0, 0
        for group in range(len(own.shapes)):
            log_sd = own.log_sd[group, 0] + own.log_sd[group, 1] * z[k, first_sd + group]
            points[k, first_sd + group], prior, width = (
                log_sd,
                math.exp(-2 * log_sd),
                own.shapes[group, 1],
            )
            for _ in range(own.shapes[group, 0]):
                for j in range(at, at + width):
                    precision = own.information[j] + prior
                    y = own.linear[j] / precision + free[j] / math.sqrt(precision)
                    logs[k] += 0.5 * (math.log(prior / precision) - prior * y * y)
                    _add(effects[at : at + width], y, own.vectors[row : row + width])
                    row += width
                at += width
        for i in range(others):
            points[k, i] = (
                own.centre[i] + dot(own.root[i], z[k, :others]) + dot(own.shear[i], effects)
            )
    return points, logs


@compiled
def backward(own: Map, z: Array, slopes: Array) -> Array:
    """The log posterior's gradient in z, from the `slopes` of all but the effects' priors."""
    result, others = np.zeros(z.shape), len(own.centre)
    first_sd = z.shape[1] - len(own.shapes)
    for k in range(len(z)):
        pull, at, row = slopes[k, others:].copy(), 0, 0
        for i in range(others):
            _add(pull, slopes[k, i], own.shear[i])
            _add(result[k, :others], slopes[k, i], own.root[i])
        for group in range(len(own.shapes)):
            log_sd = own.log_sd[group, 0] + own.log_sd[group, 1] * z[k, first_sd + group]
            prior, width = math.exp(-2 * log_sd), own.shapes[group, 1]
            place = (log_sd - LOG_SDS[0]) / (LOG_SDS[1] - LOG_SDS[0])
            place = min(place, len(LOG_SDS) - 1.001) if place > 0 else 0.0
            table, part = own.prior_slope[group, int(place) :], place - int(place)
            by_sd = table[0] + part * (table[1] - table[0])
            for _ in range(own.shapes[group, 0]):
                for j in range(at, at + width):
                    variance = 1 / (own.information[j] + prior)
                    mean, sd = own.linear[j] * variance, math.sqrt(variance)
                    y = mean + z[k, others + j] * sd
                    by_y = dot(own.vectors[row : row + width], pull[at : at + width]) - prior * y
                    result[k, others + j], row = by_y * sd, row + width
                    by_sd += prior * (variance * (by_y * (mean + y) + 1) + y * y) - 1
                at += width
            result[k, first_sd + group] = by_sd * own.log_sd[group, 1]
    return result


@allocation_free
def _add(total: Array, factor: float, values: Array) -> None:
    for i in range(len(total)):
        total[i] += factor * values[i]


type Density = Callable[[Array], tuple[Array, Array]]
"""Of points without their log σ: the log posterior but for the effects' priors, and its slopes."""


def fit_map(
    density: Density, start: Array, standardised: Array, groups: Sequence[Group]
) -> Map | None:
    """Newton's method on the other parameters, from `start`, and the effects, in turn with σ.

    The `standardised` parameters are at their centre already, and their density is not smooth.
    """
    sizes = [group.pieces * group.width for group in groups]
    point, found = np.append(start, np.zeros(sum(sizes))), None
    log_sds = np.array([min(LOG_SDS[np.argmax(group.log_prior)], 0.0) for group in groups])
    for _ in range(_ROUNDS):
        if not (better := _map_at(density, point, standardised, groups, log_sds)):
            break
        found, moved = better, np.abs(better.log_sd[:, 0] - log_sds) / better.log_sd[:, 1]
        log_sds = found.log_sd[:, 0]
        step = forward(found, np.zeros((1, len(point) + len(groups))))[0][0, : len(point)] - point
        step[: len(start)] *= ~standardised
        trials = point + np.outer(_SHARES, step)
        penalty = trials[:, len(start) :] ** 2 @ np.repeat(
            np.exp(-2 * log_sds), np.array(sizes, int)
        )
        values = np.fmax(density(trials)[0] - 0.5 * penalty, -np.inf)
        point = trials[np.argmax(values)]
        if values.max() - values[-1] < 0.1 and moved.max(initial=0) < 0.2:
            break
    return found


def _map_at(
    density: Density, point: Array, standardised: Array, groups: Sequence[Group], log_sds: Array
) -> Map | None:
    others, steps = len(standardised), np.where(standardised, 1.0, _DIFFERENCE)
    slopes = density(point + np.eye(others + 1, len(point), -1) * np.append(0, steps)[:, None])[1]
    slope, curvature = slopes[0], (slopes[0] - slopes[1:]) / steps[:, None]
    if not np.isfinite(slopes).all():
        return None
    among, cross = (curvature[:, :others] + curvature[:, :others].T) / 2, curvature[:, others:]
    unit = np.sqrt(np.abs(np.diag(among))).clip(0.1)
    values, vectors = np.linalg.eigh(among / np.outer(unit, unit))
    root = (vectors / np.sqrt(np.abs(values).clip(1e-8))) @ vectors.T / unit[:, None]
    whitened, ascent = root.T @ cross, root.T @ (slope[:others] * ~standardised)
    effects, pull, at = point[others:], slope[others:] - ascent @ whitened, 0
    parts: list[tuple[Array, ...]] = [(np.zeros(0),) * 4]  # there may be no group
    for group, log_sd in zip(groups, log_sds, strict=True):
        own, shape = slice(at, at + group.pieces * group.width), (group.pieces, group.width)
        # One difference serves all the pieces. Alternating signs cancel what relates them.
        signs, nudges = (
            (-1.0) ** np.arange(group.pieces)[:, None],
            np.zeros((group.width, len(point))),
        )
        nudges[:, others:][:, own] = _DIFFERENCE * np.kron(signs.T, np.eye(group.width))
        changes = (slope - density(point + nudges)[1])[:, others:][:, own].reshape(-1, *shape)
        shared = whitened[:, own].reshape(-1, *shape).transpose(1, 2, 0)
        blocks = (changes * signs / _DIFFERENCE).transpose(1, 0, 2) - shared @ shared.mT
        if not np.isfinite(blocks).all():
            return None
        values, vectors = np.linalg.eigh((blocks + blocks.mT) / 2)
        along = [(x[own].reshape(group.pieces, 1, -1) @ vectors).ravel() for x in (pull, effects)]
        information = np.abs(values).ravel()
        linear = along[0] + information * along[1]
        parts.append(
            (vectors.mT.ravel(), information, linear, _log_sd(group, information, linear, log_sd))
        )
        at = own.stop
    shear = -root @ whitened
    rotations, information, linear, log_sd = map(np.concatenate, zip(*parts, strict=True))
    rises = np.gradient(
        np.reshape([group.log_prior for group in groups], (-1, len(LOG_SDS))), LOG_SDS, axis=1
    )
    return Map(
        point[:others] + root @ ascent - shear @ effects,
        np.ascontiguousarray(root),
        shear,
        np.array([group[:2] for group in groups], np.int64).reshape(-1, 2),
        rotations,
        information,
        linear,
        log_sd.reshape(-1, 2),
        np.nan_to_num(rises, posinf=0, neginf=0).clip(-1e4, 1e4),
    )


def _log_sd(group: Group, information: Array, linear: Array, last: float) -> Array:
    """The centre and scale of its posterior. Far from `last` the approximation can run away."""
    near = np.flatnonzero((last - 4 < LOG_SDS) & (last + 2 > LOG_SDS))
    grid, logs = LOG_SDS[near], group.log_prior[near].copy()
    for k, prior in enumerate(np.exp(-2 * grid)):
        precision = information + prior
        logs[k] += 0.5 * (linear @ (linear / precision) + np.log(prior / precision).sum())
    within = np.abs(grid - last) <= _LARGEST_MOVE
    peak = np.argmax(np.where(within, logs, -np.inf))
    weights = np.exp(np.minimum(logs - logs[peak], 0))
    spread = np.sqrt(np.cov(grid, aweights=weights, ddof=0))
    return np.array([grid[peak], max(spread, 0.02)])
