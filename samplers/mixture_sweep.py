"""Blocked Gibbs for a stick-breaking mixture of regressions on log time, under any censoring.

Censored times are never imputed: they enter through their probabilities.
"""

import math
from typing import NamedTuple

import numpy as np

from ..core import special
from ..core.arrays import Array
from ..core.compiled import inlined, kernel, leaf
from ..core.mixture_curves import noise_between, noise_log_density
from .splits import draw_logits
from .sticks import size_biased_labels, stick_shapes
from .streams import exponential, gamma, normal, softplus, uniform

SPREAD_SHAPE = 2.0
"""The square of a component's spread is inverse gamma with this shape."""
_TRIES = 12


class MixtureData(NamedTuple):
    """Log X lies in (left, right], or at left if they are equal. Covariates are whitened."""

    weibull: bool
    left: Array
    right: Array
    covariates: Array  # (row, coefficient)


class ComponentPrior(NamedTuple):
    """The prior of a component, which is a vector: location, log spread, and the coefficients."""

    weibull: bool
    centre: float
    width: float
    spread_scale: float
    coef_sd: float


@leaf
def draw_component(prior: ComponentPrior, out: Array, stream: Array) -> None:
    noise = math.log(exponential(stream)) if prior.weibull else normal(stream)
    out[0] = prior.centre + prior.width * noise
    out[1] = 0.5 * math.log(prior.spread_scale / gamma(stream, SPREAD_SHAPE))
    for index in range(2, len(out)):
        out[index] = prior.coef_sd * normal(stream)


@leaf
def component_log_prior(prior: ComponentPrior, component: Array) -> float:
    total = noise_log_density(prior.weibull, (component[0] - prior.centre) / prior.width)
    total -= 2.0 * SPREAD_SHAPE * component[1] + prior.spread_scale * math.exp(-2.0 * component[1])
    for index in range(2, len(component)):
        total -= 0.5 * (component[index] / prior.coef_sd) ** 2
    return total - math.log(prior.width)


@inlined
def _fit(data: MixtureData, row: int, components: Array, k: int, precision: float) -> float:
    """A row's probability under a component or, if exact, its density times the spread."""
    location = components[k, 0]
    for index in range(data.covariates.shape[1]):
        location += components[k, 2 + index] * data.covariates[row, index]
    low, high = (data.left[row] - location) * precision, (data.right[row] - location) * precision
    if data.left[row] == data.right[row]:
        return special.exp(noise_log_density(data.weibull, low) + 0.9189385332046727)
    return noise_between(data.weibull, low, high)


@kernel
def log_likelihood(data: MixtureData, weights: Array, components: Array) -> float:
    total, precision = 0.0, np.exp(-components[:, 1])
    for row in range(len(data.left)):
        exact, mixed = data.left[row] == data.right[row], 1e-307
        for k in range(len(weights)):
            mixed += (
                weights[k]
                * _fit(data, row, components, k, precision[k])
                * (precision[k] if exact else 1.0)
            )
        total += math.log(mixed)
    return total


@kernel
def _allocate(
    data: MixtureData, weights: Array, components: Array, labels: Array, stream: Array
) -> None:
    """Propose a component by its weight and accept it by `_fit`, which is at most 1.

    That takes a few evaluations a row, however many components there are.
    """
    sticks = len(weights)
    precision, chances, running = np.empty(sticks), np.empty((2, sticks)), np.zeros((3, sticks + 1))
    for k in range(sticks):
        precision[k] = math.exp(-components[k, 1])
        chances[0, k], chances[1, k] = weights[k], weights[k] * precision[k]
        for kind in range(2):
            running[kind, k + 1] = running[kind, k] + chances[kind, k]
    for row in range(len(labels)):
        kind = np.int64(data.left[row] == data.right[row])
        for attempt in range(_TRIES + 1):
            table = kind
            if attempt == _TRIES:
                table = 2
                for k in range(sticks):
                    fit = _fit(data, row, components, k, precision[k])
                    running[2, k + 1] = running[2, k] + chances[kind, k] * fit
            k, target = 0, uniform(stream) * running[table, sticks]
            while running[table, k + 1] < target:
                k += 1
            if table == 2 or uniform(stream) < _fit(data, row, components, k, precision[k]):
                labels[row] = k
                break


@leaf
def _log_posterior(
    data: MixtureData, prior: ComponentPrior, rows: Array, components: Array, k: int
) -> float:
    total, product = component_log_prior(prior, components[k]), 1.0
    precision = math.exp(-components[k, 1])
    for row in rows:
        fit = _fit(data, row, components, k, precision)
        if data.left[row] == data.right[row]:
            total -= components[k, 1]
        if fit < 1e-100 or product < 1e-200:
            total, product = total + math.log(product) + math.log(max(fit, 0.0)), 1.0
        else:
            product *= fit
    return total + math.log(product)


@leaf
def _move_component(
    data: MixtureData, prior: ComponentPrior, rows: Array, components: Array, k: int, stream: Array
) -> None:
    """A Metropolis step on each parameter, with a size set by what the members can tell."""
    seen, edge = 0.0, 0.0
    for row in rows:
        if data.right[row] < math.inf:
            seen, edge = seen + 1.0, edge + data.right[row]
    current = _log_posterior(data, prior, rows, components, k)
    for index in range(components.shape[1]):
        location, old = components[k, 0], components[k, index]
        step = normal(stream) * 1.5 * 4.0 ** uniform(stream) / math.sqrt(seen + 1.0)
        jacobian = 0.0
        if index != 1:
            step *= math.exp(components[k, 1]) if seen else 0.4 * prior.width
        else:
            step *= 0.5
            if seen and uniform(stream) < 0.5:
                # Stretch about the events, which keeps their share where most rows are censored.
                components[k, 0], jacobian = (
                    edge / seen + (location - edge / seen) * math.exp(step),
                    step,
                )
        components[k, index] = old + step
        proposed = _log_posterior(data, prior, rows, components, k)
        if proposed - current + jacobian > -exponential(stream):
            current = proposed
        else:
            components[k, index] = old
            components[k, 0] = location


@kernel
def sweep_mixture(
    data: MixtureData,
    prior: ComponentPrior,
    concentration: float,
    logits: Array,
    components: Array,
    sweeps: int,
    stream: Array,
) -> Array:
    """Update `components` in place, and return the counts given which the sticks are conjugate."""
    sticks, rows = len(components), len(data.left)
    labels, members = np.empty(rows, np.int64), np.empty(rows, np.int64)
    weights, counts = np.empty(sticks), np.zeros(sticks, np.int64)
    for sweep in range(sweeps):
        if sweep:
            logits = draw_logits(stick_shapes(counts, concentration), stream)
        left = 0.0
        for k in range(sticks - 1):
            weights[k], left = math.exp(left - softplus(-logits[k])), left - softplus(logits[k])
        weights[-1] = math.exp(left)
        _allocate(data, weights, components, labels, stream)
        counts, ends = np.zeros(sticks, np.int64), np.zeros(sticks, np.int64)
        for row in range(rows):
            counts[labels[row]] += 1
        for k in range(1, sticks):
            ends[k] = ends[k - 1] + counts[k - 1]
        for row in range(rows):
            members[ends[labels[row]]] = row
            ends[labels[row]] += 1
        for k in range(sticks):
            if counts[k]:
                _move_component(
                    data, prior, members[ends[k] - counts[k] : ends[k]], components, k, stream
                )
        # Off the last stick the truncated and the untruncated laws of the labels agree, so a
        # draw from the latter is an exact Metropolis step there.
        order = size_biased_labels(counts, concentration, sticks, stream)
        if len(order) and counts[-1] == 0:
            before, sizes, counts = components.copy(), counts, np.zeros(sticks, np.int64)
            for k in range(sticks):
                if sizes[k]:
                    counts[order[k]] = sizes[k]
                    for index in range(components.shape[1]):
                        components[order[k], index] = before[k, index]
        for k in range(sticks):
            if not counts[k]:
                draw_component(prior, components[k], stream)
    return counts
