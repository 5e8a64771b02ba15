"""A mixture's rows: their chances under each component, and sending them to the components."""

import math
from typing import NamedTuple

import numpy as np

from ...core.numerics.arrays import Array
from ...core.numerics.compiling import allocation_free, compiled, inlined, reduction
from ...core.numerics.streams import (
    MANY_TRIALS,
    add_multinomial,
    next_key,
    uniform,
    uniform_at,
)
from ...core.numerics.vector_maths import clamped_exp, count_up_to, positive_log
from .noise import PEAK, between, beyond_one_end, log_density

_TRIES, _MANY_COPIES = 20, 8
_HEAVY = 0.01  # the weight from which a component's chance is computed for every row
_BLOCK = 256
ROW, TAKEN, COMPONENT = range(3)
COPIES, KIND, LEFT, RIGHT, COVARIATES = range(5)


class MixtureData(NamedTuple):
    """Log X lies in (left, right], or at left if they are equal.

    `table` has a column for each distinct row: its copies, its kind, left, right and the whitened
    covariates. They are sorted by kind, which is 0 if exact, 1 with an infinite end, and else 2.
    """

    weibull: bool
    table: Array


class Scratch(NamedTuple):
    drawn: Array  # rows of ROW, TAKEN and COMPONENT
    members: Array  # a table of the rows of each component in turn
    location: Array  # by member, as is the next
    fits: Array
    chances: Array  # by heavy component, and by row of a block
    widths: Array  # by row of a block, as are the next three: 0 unless the peak gives the bound
    bounds: Array
    targets: Array
    places: Array
    order: Array  # the components, from the heavy ones on
    tally: Array  # by component, as are the rest
    by_weight: Array  # running sums from 0 over the light ones: of weights, and those over spreads
    by_peak: Array
    by_fit: Array


@compiled
def scratch_for(data: MixtureData, sticks: int) -> Scratch:
    rows = int(np.minimum(data.table[COPIES], sticks + _MANY_COPIES).sum())
    return Scratch(
        drawn=np.empty((rows, 3), np.int64),
        members=np.empty((len(data.table), rows)),
        location=np.empty(rows),
        fits=np.empty(rows),
        chances=np.zeros((min(sticks, int(1 / _HEAVY)) + 1, _BLOCK)),
        widths=np.empty(_BLOCK),
        bounds=np.empty(_BLOCK),
        targets=np.empty(_BLOCK),
        places=np.empty(_BLOCK, np.int64),
        order=np.empty(sticks, np.int64),
        tally=np.empty(sticks, np.int64),
        by_weight=np.zeros(sticks + 1),
        by_peak=np.zeros(sticks + 1),
        by_fit=np.zeros(sticks + 1),
    )


@allocation_free
def fill_fits(
    weibull: bool, table: Array, rows: slice, component: Array, location: Array, out: Array
) -> None:
    """The probability of some rows under a component or, if exact, their density in log time."""
    kind, left, right = table[KIND][rows], table[LEFT][rows], table[RIGHT][rows]
    for i in range(len(kind)):
        location[i] = component[0]
    for j in range(len(table) - COVARIATES):
        slope, x = component[2 + j], table[COVARIATES + j][rows]
        for i in range(len(kind)):
            location[i] += slope * x[i]
    precision = clamped_exp(-component[1])
    exact, one_ended = np.uint64(count_up_to(kind, 0.0)), np.uint64(count_up_to(kind, 1.0))
    for i in range(exact):
        out[i] = precision * clamped_exp(log_density(weibull, (left[i] - location[i]) * precision))
    for i in range(exact, one_ended):
        out[i] = beyond_one_end(
            weibull, (left[i] - location[i]) * precision, (right[i] - location[i]) * precision
        )
    for i in range(one_ended, np.uint64(len(kind))):
        out[i] = between(
            weibull, (left[i] - location[i]) * precision, (right[i] - location[i]) * precision
        )


@reduction
def log_product(fits: Array, copies: Array) -> float:
    total = 0.0
    for i in range(len(copies)):
        total += copies[i] * positive_log(fits[i] if fits[i] > 1e-307 else 1e-307)
    return total


@compiled
def log_likelihood(data: MixtureData, weights: Array, components: Array) -> float:
    rows = data.table.shape[1]
    mixed, location, fits = np.zeros(rows), np.empty(rows), np.empty(rows)
    for k in range(len(weights)):
        fill_fits(data.weibull, data.table, slice(0, rows), components[k], location, fits)
        for i in range(rows):
            mixed[i] += weights[k] * fits[i]
    return log_product(mixed, data.table[COPIES])


@inlined
def _pick(running: Array, target: float) -> int:
    k = 0
    while running[k + 1] < target and k + 2 < len(running):
        k += 1
    return k


@inlined
def _fit(data: MixtureData, row: int, component: Array, scratch: Scratch) -> float:
    fill_fits(
        data.weibull, data.table, slice(row, row + 1), component, scratch.location, scratch.fits
    )
    return scratch.fits[0]


@allocation_free
def _sort_by_weight(weights: Array, components: Array, scratch: Scratch) -> int:
    """Fill in `order` and the running sums, and return the number of heavy components."""
    heavy, light = 0, 0
    for k in range(len(weights)):
        if weights[k] >= _HEAVY:
            scratch.order[heavy], heavy = k, heavy + 1
    for k in range(len(weights)):
        if weights[k] < _HEAVY:
            scratch.by_weight[light + 1] = scratch.by_weight[light] + weights[k]
            scratch.by_peak[light + 1] = scratch.by_peak[light] + PEAK * weights[k] * math.exp(
                -components[k, 1]
            )
            scratch.order[heavy + light], light = k, light + 1
    return heavy


@allocation_free
def allocate(
    data: MixtureData, weights: Array, components: Array, scratch: Scratch, stream: Array
) -> int:
    """Fill `scratch.drawn`, and return how many of its rows that takes.

    A heavy component is proposed by its chance. A light one is proposed by a bound on that, and
    accepted by `_fit`, which is seldom needed. Rows with many copies get all chances.
    """
    table, drawn, chances, order = data.table, scratch.drawn, scratch.chances, scratch.order
    heavy, found = _sort_by_weight(weights, components, scratch), 0
    ends = len(weights) - heavy + 1
    by_weight, by_peak = scratch.by_weight[:ends], scratch.by_peak[:ends]
    widths, bounds, targets, places = (
        scratch.widths,
        scratch.bounds,
        scratch.targets,
        scratch.places,
    )
    for start in range(0, table.shape[1], _BLOCK):
        block = slice(start, min(start + _BLOCK, table.shape[1]))
        for place in range(heavy):
            k, running, before = order[place], chances[place + 1], chances[place]
            fill_fits(data.weibull, table, block, components[k], scratch.location, running)
            for i in range(block.stop - start):
                running[i] = before[i] + weights[k] * running[i]
        left, right, total, key = (
            table[LEFT][block],
            table[RIGHT][block],
            chances[heavy],
            next_key(stream),
        )
        for i in range(len(left)):
            width = right[i] - left[i]
            is_narrow = width * by_peak[-1] < by_weight[-1]
            widths[i] = (width if width else 1.0) if is_narrow else 0.0
            bounds[i] = total[i] + (widths[i] * by_peak[-1] if is_narrow else by_weight[-1])
            targets[i], places[i] = uniform_at(key, i) * bounds[i], 0
        for place in range(1, heavy + 1):
            for i in range(len(left)):
                places[i] += chances[place, i] < targets[i]
        for i in range(len(left)):
            row = start + i
            place, waiting = places[i], int(table[COPIES, row])
            for attempt in range(_TRIES * waiting if waiting < _MANY_COPIES else 0):
                if attempt:
                    target, place = uniform(stream) * bounds[i], 0
                    for later in range(1, heavy + 1):
                        place += chances[later, i] < target
                if place == heavy:
                    running = by_peak if widths[i] else by_weight
                    place += _pick(running, uniform(stream) * running[-1])
                    own = components[order[place]]
                    most = widths[i] * PEAK * math.exp(-own[1]) if widths[i] else 1.0
                    if not uniform(stream) * most < _fit(data, row, own, scratch):
                        continue
                drawn[found, ROW], drawn[found, TAKEN], drawn[found, COMPONENT] = (
                    row,
                    1,
                    order[place],
                )
                found, waiting = found + 1, waiting - 1
                if not waiting:
                    break
            if waiting:
                found = _allocate_together(
                    data, row, waiting, weights, components, scratch, found, stream
                )
    return found


@allocation_free
def _allocate_together(
    data: MixtureData,
    row: int,
    waiting: int,
    weights: Array,
    components: Array,
    scratch: Scratch,
    found: int,
    stream: Array,
) -> int:
    drawn, by_fit, tally = scratch.drawn, scratch.by_fit, scratch.tally
    for k in range(len(weights)):
        by_fit[k + 1], tally[k] = (
            by_fit[k] + weights[k] * _fit(data, row, components[k], scratch),
            0,
        )
    if waiting > MANY_TRIALS * len(weights):
        add_multinomial(stream, waiting, by_fit, tally)
        waiting = 0
    for _ in range(waiting):
        tally[_pick(by_fit, uniform(stream) * by_fit[-1])] += 1
    for k in range(len(weights)):
        if tally[k]:
            drawn[found, ROW], drawn[found, TAKEN] = row, tally[k]
            drawn[found, COMPONENT], found = k, found + 1
    return found
