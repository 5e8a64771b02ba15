"""Blocked Gibbs for a stick-breaking mixture of regressions on log time, under any censoring.

Censored times are never imputed: they enter through their probabilities.
"""

import math
from typing import NamedTuple

import numpy as np

from ...core.numerics.arrays import Array
from ...core.numerics.compiling import allocation_free, compiled, inlined
from ...core.numerics.streams import (
    MANY_TRIALS,
    add_multinomial,
    exponential,
    gamma,
    normal,
    uniform,
)
from ...core.numerics.vector_maths import clamped_exp, softplus
from ...samplers.splits import draw_logits
from ...samplers.sticks import size_biased_labels, stick_shapes
from .mixture_curves import noise_between, noise_log_density

SLOPES_PER_SWEEP = 2
_TRIES, _MANY_COPIES = 20, 8
_ROW, _COPIES, _COMPONENT = range(3)
_PEAK = 0.3989422804014327  # neither noise has a higher density


class MixtureData(NamedTuple):
    """Log X lies in (left, right], or at left if they are equal. Covariates are whitened."""

    weibull: bool
    left: Array
    right: Array
    covariates: Array  # (row, coefficient)
    copies: Array  # how many observations each distinct row stands for


class ComponentPrior(NamedTuple):
    """The prior of a component, which is a vector: location, log spread, and the coefficients."""

    weibull: bool
    centre: float
    width: float
    spread_shape: float  # the square of the spread is inverse gamma
    spread_scale: float
    coef_sd: float  # about `common`
    common_sd: float
    common: Array  # the part of the coefficients that all components share, which a sweep redraws


class _Scratch(NamedTuple):
    drawn: Array  # rows of _ROW, _COPIES and _COMPONENT
    precision: Array  # by component, as are the rest
    tally: Array
    by_weight: Array  # running sums from 0: of the weights, and of those times a density
    by_peak: Array
    by_fit: Array


@allocation_free
def draw_component(prior: ComponentPrior, out: Array, stream: Array) -> None:
    noise = math.log(exponential(stream)) if prior.weibull else normal(stream)
    out[0] = prior.centre + prior.width * noise
    out[1] = 0.5 * math.log(prior.spread_scale / gamma(stream, prior.spread_shape))
    for index in range(2, len(out)):
        out[index] = prior.common[index - 2] + prior.coef_sd * normal(stream)


@allocation_free
def draw_common(prior: ComponentPrior, components: Array, counts: Array, stream: Array) -> None:
    """Given the components whose count is not 0."""
    for index in range(len(prior.common) if prior.common_sd else 0):
        precision, total = prior.common_sd**-2, 0.0
        for k in range(len(components)):
            if counts[k]:
                precision += prior.coef_sd**-2
                total += components[k, 2 + index] * prior.coef_sd**-2
        prior.common[index] = total / precision + normal(stream) / math.sqrt(precision)


@allocation_free
def component_log_prior(prior: ComponentPrior, component: Array) -> float:
    total = noise_log_density(prior.weibull, (component[0] - prior.centre) / prior.width)
    precision = math.exp(-2.0 * component[1])
    total -= 2.0 * prior.spread_shape * component[1] + prior.spread_scale * precision
    for index in range(2, len(component)):
        total -= 0.5 * ((component[index] - prior.common[index - 2]) / prior.coef_sd) ** 2
    return total - math.log(prior.width)


@inlined
def _fit(data: MixtureData, row: int, components: Array, k: int, precision: float) -> float:
    """A row's probability under a component or, if exact, its density times the spread."""
    location = components[k, 0]
    for index in range(data.covariates.shape[1]):
        location += components[k, 2 + index] * data.covariates[row, index]
    low, high = (data.left[row] - location) * precision, (data.right[row] - location) * precision
    if data.left[row] == data.right[row]:
        return clamped_exp(noise_log_density(data.weibull, low) + 0.9189385332046727)
    return noise_between(data.weibull, low, high)


@compiled
def log_likelihood(data: MixtureData, weights: Array, components: Array) -> float:
    total, precision = 0.0, np.exp(-components[:, 1])
    for row in range(len(data.left)):
        exact, mixed = data.left[row] == data.right[row], 1e-307
        for k in range(len(weights)):
            fit = weights[k] * _fit(data, row, components, k, precision[k])
            mixed += fit * precision[k] if exact else fit
        total += data.copies[row] * math.log(mixed)
    return total


@inlined
def _pick(running: Array, stream: Array) -> int:
    k, target = 0, uniform(stream) * running[-1]
    while running[k + 1] < target:
        k += 1
    return k


@allocation_free
def _allocate(
    data: MixtureData, weights: Array, components: Array, scratch: _Scratch, stream: Array
) -> int:
    """Fill `scratch.drawn`, and return how many of its rows that takes.

    A component is proposed by a bound on its chance, and accepted by `_fit`. That takes a few
    evaluations a row, however many components there are. Rows with many copies get all chances.
    """
    (drawn, precision, tally, by_weight, by_peak, by_fit), sticks, found = scratch, len(weights), 0
    for k in range(sticks):
        precision[k] = math.exp(-components[k, 1])
        by_weight[k + 1] = by_weight[k] + weights[k]
        by_peak[k + 1] = by_peak[k] + weights[k] * precision[k]
    for row in range(len(data.left)):
        width, waiting = _PEAK * (data.right[row] - data.left[row]), data.copies[row]
        narrow = width * by_peak[sticks] < 1.0
        for _ in range(_TRIES * waiting if waiting < _MANY_COPIES else 0):
            k = _pick(by_peak, stream) if narrow else _pick(by_weight, stream)
            bound = width * precision[k] if narrow and width else 1.0
            if uniform(stream) * bound < _fit(data, row, components, k, precision[k]):
                drawn[found, _ROW], drawn[found, _COPIES], drawn[found, _COMPONENT] = row, 1, k
                found, waiting = found + 1, waiting - 1
                if not waiting:
                    break
        if waiting:
            for k in range(sticks):
                fit = _fit(data, row, components, k, precision[k])
                fit *= 1.0 if width else precision[k]
                by_fit[k + 1], tally[k] = by_fit[k] + weights[k] * fit, 0
            if waiting > MANY_TRIALS * sticks:
                add_multinomial(stream, waiting, by_fit, tally)
                waiting = 0
            for _ in range(waiting):
                tally[_pick(by_fit, stream)] += 1
            for k in range(sticks):
                if tally[k]:
                    drawn[found, _ROW], drawn[found, _COPIES] = row, tally[k]
                    drawn[found, _COMPONENT], found = k, found + 1
    return found


@allocation_free
def _log_posterior(
    data: MixtureData, prior: ComponentPrior, members: Array, components: Array, k: int
) -> float:
    total, product = component_log_prior(prior, components[k]), 1.0
    precision = math.exp(-components[k, 1])
    for index in range(len(members)):
        row, copies = members[index, _ROW], members[index, _COPIES]
        fit = _fit(data, row, components, k, precision)
        total -= copies * components[k, 1] * (data.left[row] == data.right[row])
        if copies > 1 or fit < 1e-100:
            total += copies * math.log(max(fit, 0.0))
        elif product < 1e-200:
            total, product = total + math.log(product), fit
        else:
            product *= fit
    return total + math.log(product)


@allocation_free
def _move_component(
    data: MixtureData,
    prior: ComponentPrior,
    members: Array,
    components: Array,
    k: int,
    stream: Array,
) -> None:
    """Metropolis steps on the location, the spread and a few slopes, sized by the members."""
    seen, edge = 0.0, 0.0
    for index in range(len(members)):
        right, copies = data.right[members[index, _ROW]], members[index, _COPIES]
        if right < math.inf:
            seen, edge = seen + copies, edge + copies * right
    current = _log_posterior(data, prior, members, components, k)
    slopes = components.shape[1] - 2
    first = int(uniform(stream) * slopes) if slopes > SLOPES_PER_SWEEP else 0
    for turn in range(2 + min(slopes, SLOPES_PER_SWEEP)):
        index = turn if turn < 2 else 2 + (first + turn - 2) % slopes
        location, old = components[k, 0], components[k, index]
        step = normal(stream) * 1.5 * 4.0 ** uniform(stream) / math.sqrt(seen + 1.0)
        jacobian = 0.0
        if index != 1:
            step *= math.exp(components[k, 1]) if seen else 0.4 * prior.width
            if index and prior.common_sd:
                from_rows = math.sqrt(seen) * math.exp(-components[k, 1])
                step = normal(stream) * 2.4 / math.hypot(from_rows, 1.0 / prior.coef_sd)
        else:
            step *= 0.5
            if seen and uniform(stream) < 0.5:
                # Stretch about the events, which keeps their share where most rows are censored.
                components[k, 0] = edge / seen + (location - edge / seen) * math.exp(step)
                jacobian = step
        components[k, index] = old + step
        proposed = _log_posterior(data, prior, members, components, k)
        if proposed - current + jacobian > -exponential(stream):
            current = proposed
        else:
            components[k, index] = old
            components[k, 0] = location


@compiled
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
    sticks = len(components)
    rows = np.minimum(data.copies, sticks + _MANY_COPIES).sum()
    drawn, members = np.empty((rows, 3), np.int64), np.empty((rows, 2), np.int64)
    weights, counts = np.empty(sticks), np.zeros(sticks, np.int64)
    sums = np.zeros(sticks + 1), np.zeros(sticks + 1), np.zeros(sticks + 1)
    scratch = _Scratch(drawn, np.empty(sticks), np.empty(sticks, np.int64), *sums)
    draw_common(prior, components, counts + 1, stream)
    for sweep in range(sweeps):
        if sweep:
            logits = draw_logits(stick_shapes(counts, concentration), stream)
        left = 0.0
        for k in range(sticks - 1):
            weights[k], left = math.exp(left - softplus(-logits[k])), left - softplus(logits[k])
        weights[-1] = math.exp(left)
        found = _allocate(data, weights, components, scratch, stream)
        counts, starts = np.zeros(sticks, np.int64), np.zeros(sticks + 2, np.int64)
        for index in range(found):
            counts[drawn[index, _COMPONENT]] += drawn[index, _COPIES]
            starts[drawn[index, _COMPONENT] + 2] += 1
        for k in range(sticks):
            starts[k + 2] += starts[k + 1]
        for index in range(found):
            place = starts[drawn[index, _COMPONENT] + 1]
            members[place, _ROW] = drawn[index, _ROW]
            members[place, _COPIES] = drawn[index, _COPIES]
            starts[drawn[index, _COMPONENT] + 1] += 1
        for k in range(sticks):
            if counts[k]:
                own = members[starts[k] : starts[k + 1]]
                _move_component(data, prior, own, components, k, stream)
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
        draw_common(prior, components, counts, stream)
        for k in range(sticks):
            if not counts[k]:
                draw_component(prior, components[k], stream)
    return counts
