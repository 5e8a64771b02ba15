"""Blocked Gibbs for a stick-breaking mixture of regressions on log time, under any censoring.

Censored times are never imputed: they enter through their probabilities.
"""

import math
from typing import NamedTuple

import numpy as np

from ...core.numerics.arrays import Array
from ...core.numerics.compiling import allocation_free, compiled
from ...core.numerics.streams import (
    exponential,
    gamma,
    normal,
    uniform,
)
from ...core.numerics.vector_maths import softplus
from ...samplers.splits import draw_logits
from ...samplers.sticks import size_biased_labels, stick_shapes
from .mixture_allocation import (
    COMPONENT,
    COPIES,
    KIND,
    RIGHT,
    ROW,
    TAKEN,
    MixtureData,
    Scratch,
    allocate,
    fill_fits,
    log_product,
    scratch_for,
)
from .noise import log_density

SLOPES_PER_SWEEP = 2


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
    total = log_density(prior.weibull, (component[0] - prior.centre) / prior.width)
    precision = math.exp(-2.0 * component[1])
    total -= 2.0 * prior.spread_shape * component[1] + prior.spread_scale * precision
    for index in range(2, len(component)):
        total -= 0.5 * ((component[index] - prior.common[index - 2]) / prior.coef_sd) ** 2
    return total - math.log(prior.width)


@allocation_free
def _log_posterior(
    weibull: bool, prior: ComponentPrior, scratch: Scratch, rows: slice, component: Array
) -> float:
    fill_fits(weibull, scratch.members, rows, component, scratch.location, scratch.fits)
    return component_log_prior(prior, component) + log_product(
        scratch.fits, scratch.members[COPIES][rows]
    )


@allocation_free
def _move_component(
    weibull: bool,
    prior: ComponentPrior,
    scratch: Scratch,
    rows: slice,
    components: Array,
    k: int,
    stream: Array,
) -> None:
    """Metropolis steps on the location, the spread and a few slopes, sized by the members."""
    seen, edge = 0.0, 0.0
    copies, right = scratch.members[COPIES][rows], scratch.members[RIGHT][rows]
    for i in range(len(right)):
        is_seen = right[i] < math.inf
        seen, edge = seen + copies[i] * is_seen, edge + (copies[i] * right[i] if is_seen else 0.0)
    current = _log_posterior(weibull, prior, scratch, rows, components[k])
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
        proposed = _log_posterior(weibull, prior, scratch, rows, components[k])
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
    table, weights, counts = data.table, np.empty(sticks), np.zeros(sticks, np.int64)
    scratch = scratch_for(data, sticks)
    drawn, members = scratch.drawn, scratch.members
    draw_common(prior, components, counts + 1, stream)
    for sweep in range(sweeps):
        if sweep:
            logits = draw_logits(stick_shapes(counts, concentration), stream)
        left = 0.0
        for k in range(sticks - 1):
            weights[k], left = math.exp(left - softplus(-logits[k])), left - softplus(logits[k])
        weights[-1] = math.exp(left)
        found = allocate(data, weights, components, scratch, stream)
        counts, starts = np.zeros(sticks, np.int64), np.zeros(sticks + 2, np.int64)
        for index in range(found):
            counts[np.uint64(drawn[index, COMPONENT])] += drawn[index, TAKEN]
            starts[np.uint64(drawn[index, COMPONENT] + 2)] += 1
        for k in range(sticks):
            starts[k + 2] += starts[k + 1]
        for index in range(found):
            place, row = (
                np.uint64(starts[drawn[index, COMPONENT] + 1]),
                np.uint64(drawn[index, ROW]),
            )
            members[COPIES, place] = drawn[index, TAKEN]
            for field in range(KIND, len(table)):
                members[field, place] = table[field, row]
            starts[drawn[index, COMPONENT] + 1] += 1
        for k in range(sticks):
            if counts[k]:
                own = slice(starts[k], starts[k + 1])
                _move_component(data.weibull, prior, scratch, own, components, k, stream)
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
