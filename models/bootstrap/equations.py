"""The weighted estimating equations of a Cox model, and its weighted product limit.

A death time with many ties takes the grouped-time likelihood, which ties do not bias. Any other
takes Efron's, since a free hazard at each time would bias small risk sets.
"""

import math
from typing import NamedTuple

import numpy as np

from ...core.curves.jumps import LARGEST_JUMP
from ...core.data.risk_sets import Layout, risk_sums, spread_to_rows
from ...core.likelihoods.classical import MANY_TIES
from ...core.numerics.arrays import Array
from ...core.numerics.compiling import allocation_free, compiled
from ...core.numerics.vector_maths import (
    add_product,
    clamped_exp,
    dot,
    exponentials,
    one_minus_exp,
    positive_log,
    total_of,
)

HIGHEST = 600.0
"""Past this |η|, sums of exp(η) would overflow. The log likelihood is linear in η by then."""
_MOST_STEPS, _MOST_HALVINGS = 300, 60
_ROUNDING = 1e-13
_SOLVED = 1e-6  # the squared distance from the solution, in standard errors


class Equations(NamedTuple):
    """One cause's data, in the order of its risk sets.

    A pseudo-death is compared with its whole stratum, where a row counts by `exposure` · exp(η).
    """

    layout: Layout
    tied: Array
    design: Array
    offset: Array
    exposure: Array


class Scratch(NamedTuple):
    eta: Array  # by row, as are the next three
    risk: Array  # exp(η)
    weighted: Array  # that times the random factor
    by_row: Array  # the gradient in η
    surviving: Array  # by death time, as are the rest
    by_risk: Array
    terms: Array


@compiled
def scratch_for(layout: Layout) -> Scratch:
    rows, times = len(layout.copies), len(layout.death_cell)
    eta, risk, weighted, by_row = [np.empty(rows) for _ in range(4)]
    surviving, by_risk, terms = [np.empty(times) for _ in range(3)]
    return Scratch(eta, risk, weighted, by_row, surviving, by_risk, terms)


@allocation_free
def grouped_jump(risk: Array, factors: Array, copies: Array, surviving: float) -> float:
    """The y at which Σ v w / (e^(y w) − 1) over those who die is the weight that survives."""
    deaths, dying = 0.0, 0.0
    for j in range(len(risk)):
        deaths, dying = deaths + copies[j] * factors[j], dying + copies[j] * factors[j] * risk[j]
    y = math.log1p(dying / surviving) * deaths / dying  # exact for equal weights
    for _ in range(100 if len(risk) > 1 else 0):
        total, curvature = 0.0, y * surviving
        for j in range(len(risk)):
            x = min(max(y * risk[j], 1e-300), 700.0)
            pull = x * clamped_exp(-x) / one_minus_exp(x)
            total += copies[j] * factors[j] * pull
            curvature += copies[j] * factors[j] * pull * (pull + x - 1.0)
        change = min(max((total - y * surviving) / curvature, -2.0), 2.0)
        y *= math.exp(change)
        if abs(change) < 1e-6:  # Newton's next step would be its square
            break
    return y


@allocation_free
def _tied_deaths(data: Equations, k: int, factors: Array, scratch: Scratch, own: Array) -> float:
    """One death time's log likelihood. Fills in `by_risk`, and adds the deaths' own gradient."""
    layout, surviving, tied = data.layout, scratch.surviving[k], data.tied[k]
    first, last = layout.first_dead[k], layout.first_survivor[k]
    risk, factor, copies = scratch.risk[first:last], factors[first:last], layout.copies[first:last]
    scratch.by_risk[k], value = 0.0, 0.0
    if tied >= MANY_TIES:
        if surviving <= 0.0:
            return 0.0
        y = grouped_jump(risk, factor, copies, surviving)
        for j in range(len(risk)):
            x = min(max(y * risk[j], 1e-300), 700.0)
            value += copies[j] * factor[j] * positive_log(one_minus_exp(x))
            own[first + j] += copies[j] * factor[j] * x * clamped_exp(-x) / one_minus_exp(x)
        scratch.by_risk[k] = -y
        return value - y * surviving
    deaths, dying, borne = 0.0, 0.0, 0.0
    for j in range(len(risk)):
        deaths, dying = deaths + copies[j] * factor[j], dying + copies[j] * factor[j] * risk[j]
        value += copies[j] * factor[j] * scratch.eta[first + j]
    for rank in range(1, tied + 1):
        at_risk = surviving + dying * rank / tied
        value -= deaths / tied * math.log(at_risk)
        scratch.by_risk[k] -= deaths / tied / at_risk
        borne += deaths / tied / at_risk * rank / tied
    for j in range(len(risk)):
        own[first + j] += copies[j] * factor[j] * (1.0 - risk[j] * borne)
    if surviving <= 0.0:
        scratch.by_risk[k] = 0.0
    return value


@compiled
def log_likelihood(
    data: Equations, coef: Array, factors: Array, pseudo: Array, scratch: Scratch, gradient: Array
) -> float:
    """With each row's weight times `factors`, and `pseudo` deaths by row. Fills in `gradient`."""
    layout, strata = data.layout, len(data.layout.stratum_rows) - 1
    eta, risk, weighted, by_row, surviving, by_risk, terms = scratch
    for i in range(len(eta)):
        eta[i] = data.offset[i]
    add_product(eta.reshape(1, -1), coef.reshape(1, -1), data.design)
    excess = eta.copy()
    for i in range(len(eta)):
        eta[i] = min(max(eta[i], -HIGHEST), HIGHEST)
        excess[i] -= eta[i]
        risk[i] = clamped_exp(eta[i])
        weighted[i] = risk[i] * factors[i]
    no_cells = np.empty((1, 0))
    risk_sums(layout, weighted.reshape(1, -1), no_cells, surviving.reshape(1, len(terms)))
    own, value = pseudo.copy(), dot(pseudo, eta)
    for k in range(len(terms)):
        first = np.uint64(layout.first_dead[k])
        by_risk[k] = surviving[k] + weighted[first] * layout.copies[first]
    for k in range(len(terms)):
        terms[k] = positive_log(by_risk[k] + 1e-307)
    for k in range(len(terms)):
        if data.tied[k] > 1:
            value += _tied_deaths(data, k, factors, scratch, own)
            continue
        first = np.uint64(layout.first_dead[k])
        deaths, per_risk = factors[first] * layout.copies[first], 1.0 / by_risk[k]
        value += deaths * (eta[first] - terms[k])
        own[first] += deaths * surviving[k] * per_risk
        by_risk[k] = -deaths * per_risk if surviving[k] > 0.0 else 0.0
    spread_to_rows(layout, no_cells, by_risk.reshape(1, len(terms)), by_row.reshape(1, -1))
    for stratum in range(strata):
        low, high = layout.stratum_rows[stratum], layout.stratum_rows[stratum + 1]
        added = total_of(pseudo[low:high])
        if added > 0.0:
            exposure, weights, part = data.exposure[low:high], risk[low:high], own[low:high]
            expected = dot(exposure, weights)
            value, per_risk = value - added * math.log(expected), added / expected
            for i in range(len(part)):
                part[i] -= exposure[i] * weights[i] * per_risk
    for i in range(len(eta)):
        by_row[i] = by_row[i] * weighted[i] + own[i]
        if by_row[i] * excess[i] > 0.0:  # several such rows pass for tied, and must gain nothing
            by_row[i] = -by_row[i]
    for j in range(len(gradient)):
        gradient[j] = dot(data.design[j], by_row)
    return value + dot(by_row, excess)


@compiled
def solve(
    data: Equations,
    factors: Array,
    pseudo: Array,
    power: float,
    penalty: Array,
    centre: Array,
    scratch: Scratch,
) -> Array:
    """Maximise power · log L − |penalty · z − centre|² / 2 by BFGS; NaN if that fails.

    The design is scaled so that the full data's solution is 0, with a curvature near 1.
    """
    size = len(centre)
    z, slope, trial_slope, step = [np.zeros(size) for _ in range(4)]
    inverse, value, length, change = np.eye(size), -math.inf, 1.0, np.zeros(size)
    for _ in range(_MOST_STEPS):
        for _ in range(_MOST_HALVINGS):
            trial = z + length * step
            found = power * log_likelihood(data, trial, factors, pseudo, scratch, trial_slope)
            for j in range(size):
                trial_slope[j] *= power
            for i in range(size):
                gap = dot(penalty[i], trial) - centre[i]
                found -= 0.5 * gap * gap
                for j in range(size):
                    trial_slope[j] -= gap * penalty[i, j]
            if found >= value - _ROUNDING * abs(value):
                break
            length *= 0.5
        fall = slope - trial_slope
        bend = length * dot(fall, step)
        if bend > 0.0:
            for i in range(size):
                change[i] = dot(inverse[i], fall) / bend
            outer = (1.0 + dot(fall, change)) / bend * length * length
            for i in range(size):
                for j in range(size):
                    cross = length * (change[i] * step[j] + step[i] * change[j])
                    inverse[i, j] += outer * step[i] * step[j] - cross
        z, value, length, slope = trial, found, 1.0, trial_slope.copy()
        for i in range(size):
            step[i] = dot(inverse[i], slope)
        # An outlier's steep wall can leave `inverse` far too small, so the slope must vanish too.
        if dot(step, slope) < _SOLVED and dot(slope, slope) < 1e3 * _SOLVED:
            return z + step
    return np.full(size, math.nan)


def product_limit(
    layout: Layout, predictor: Array, factors: Array, beyond: Array
) -> tuple[Array, Array]:
    """The jumps at the death times, and the weight at risk in the cells, by draw.

    `predictor` and `factors` are (draw, row). A weight `beyond` survives them all.
    """
    risk = exponentials(predictor)[0]
    at_risk, surviving = layout.sums(risk * factors)
    surviving += beyond[:, None]
    return _jumps(layout, risk, np.ascontiguousarray(factors), surviving), at_risk


@compiled
def _jumps(layout: Layout, risk: Array, factors: Array, surviving: Array) -> Array:
    sizes = np.empty(surviving.shape)
    for draw in range(len(sizes)):
        own, factor = risk[draw], factors[draw]
        for k in range(sizes.shape[1]):
            dead = slice(layout.first_dead[k], layout.first_survivor[k])
            size = grouped_jump(own[dead], factor[dead], layout.copies[dead], surviving[draw, k])
            sizes[draw, k] = min(size, LARGEST_JUMP)
    return sizes
