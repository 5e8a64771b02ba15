"""The likelihood of a neutral-to-the-right Cox model, with the curve integrated out.

    log L = − ∫ ψ_t(R(t)) dA(t) + Σ over death times [log J + log dA/dt]

where R(t) is the total weight exp(η) at risk, and J is in `tie_integral`.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from ....core.data.risk_sets import Layout, RiskSets, risk_scratch, risk_sums, spread_to_rows
from ....core.likelihoods.jump_density import TABLE, JumpDensity, primitives, slope
from ....core.likelihoods.tie_integral import log_tie_integral, workspace
from ....core.numerics.arrays import WIDEST_PREDICTOR, Array, Draws
from ....core.numerics.compiling import allocation_free, compiled, inlined
from ....core.numerics.vector_maths import dot, exponentiate, positive_log, total_of
from ..processes import LevyProcess
from .wide_marginal import wide_log_likelihood

LONGEST_DECAY = 600.0
"""exp(−A) stops falling here, short of underflow. Only its ratio to itself matters by then."""


class Cells(NamedTuple):
    """A process on the cells of some risk sets. Arrays are (draws or 1, cell or death time)."""

    piece: Array
    mass: Array  # ∫ scale dA, or 0 where nobody is at risk
    tilt: Array  # at the cell's end
    constant: Array  # the part of log L that is free of the weights


class _Scratch(NamedTuple):
    weights: Array  # by row
    own: Array  # by row: the derivative in a death's own η; empty where none is wanted
    work: Array
    surviving: Array  # by death time, as are the rest: R⁺
    by_risk: Array  # the derivative in R⁺
    dying: Array  # the first death's weight
    rate: Array  # R⁺ and the tilt
    values: Array
    is_simple: Array  # one death in a large risk set


class MarginalLikelihood:
    """log L for one cause, as a function of η in the order of `risk_sets.order`."""

    def __init__(self, process: LevyProcess, risk_sets: RiskSets) -> None:
        self.process, self.risk_sets = process, risk_sets
        self._piece = np.searchsorted(process.breaks, risk_sets.end)

    def cells(self, draws: Draws) -> Cells:
        """Lay the process on the cells, at each draw of its learned parameters."""
        sets, density, base = self.risk_sets, self.process.density, self.process.base.at(draws)
        died, occupied = sets.layout.death_cell, sets.at_risk > 0
        start, end = base.cumulative_hazard(sets.start), base.cumulative_hazard(sets.end)
        scale, tilt = (np.take(x, self._piece, 1, mode="clip") for x in self.process.at(draws))
        log_scale = np.log(scale[:, died])
        with np.errstate(invalid="ignore"):
            length = (end - start) * occupied
        if density.decays:
            mass = scale * np.exp(-start) * -np.expm1(-length)
            tilt = tilt * np.exp(-np.minimum(end, LONGEST_DECAY))
            # Where nobody survives, J is scale / tilt, and both must have decayed alike.
            limit = np.where(sets.survivors > 0, np.inf, LONGEST_DECAY)
            log_scale = log_scale - np.minimum(end[:, died], limit)
            idle = gammaln(1 + tilt + mass) - gammaln(1 + tilt) - length
        else:
            mass = scale * length
        mass, tilt = (np.array(part, order="C") for part in np.broadcast_arrays(mass, tilt))
        if not density.decays:
            idle, nobody = np.empty_like(mass), np.zeros(len(sets.end))
            for draw in range(len(mass)):
                primitives(density, self._piece, tilt[draw], nobody, mass[draw], idle[draw])
            idle *= mass
        constant = idle.sum(axis=1) + (log_scale + base.log_hazard(sets.death_time)).sum(axis=1)
        return Cells(self._piece, mass, tilt, constant + gammaln(sets.deaths + density.order).sum())

    @cached_property
    def _fixed_cells(self) -> Cells:
        return self.cells({})

    def __call__(self, predictor: Array, draws: Draws, gradient: Array) -> Array:
        """For each draw of (draw, row). A `gradient` that is not empty gets that of the one."""
        cells = self.cells(draws) if self.process.is_learned else self._fixed_cells
        density, sets = self.process.density, self.risk_sets
        values = _plain(density, sets.layout, cells, predictor, gradient)
        for draw in np.flatnonzero(np.isnan(values)):
            own = [cells.piece, *(part[draw % len(part)] for part in cells[1:])]
            values[draw] = wide_log_likelihood(density, sets, own, predictor[draw], gradient)
        return np.fmax(values, -np.inf)


@inlined
def _single_death(s: float, power: float, weight: float, rate: float) -> tuple[float, float, float]:
    """For an untied death, by three terms of the series, with s = 1 + order.

    Returns `log_tie_integral` less log w, and the derivatives of that integral in R and in log w.
    """
    first = s * (s + 1.0)
    second = first * (s + 2.0) * (s + 3.0)
    third = second * (s + 4.0) * (s + 5.0)
    centre = rate + 0.5 * (weight + power)
    u = 1.0 / (centre * centre)
    v = weight * weight * u
    l1 = (v + power * u) * (1 / 24)
    l2 = (v * v + power * u * u) * (-1 / 2880)
    l3 = (v * v * v + power * u * u * u) * (1 / 181440)
    t1, t2 = l1 * first, (l2 + 0.5 * l1 * l1) * second
    t3 = (l3 + l1 * (l2 + l1 * l1 * (1 / 6))) * third
    rest = t1 + t2 + t3
    by_risk = -(s + (2.0 * t1 + 4.0 * t2 + 6.0 * t3) / (1.0 + rest)) / centre
    direct = (v * (first + l1 * second) * (1 / 12) - v * v * second * (1 / 720)) / (1.0 + rest)
    value = rest * (1.0 - rest * (0.5 - rest * (1 / 3))) - s * positive_log(centre)
    return value, by_risk, 1.0 + 0.5 * weight * by_risk + direct


@allocation_free
def _deaths(
    density: JumpDensity, layout: Layout, piece: Array, tilt: Array, eta: Array, scratch: _Scratch
) -> float:
    """Σ `log_tie_integral`."""
    weights, own, work, surviving, by_risk, dying, rate, values, is_simple = scratch
    death_cell, first_dead = layout.death_cell, layout.first_dead
    first_survivor = layout.first_survivor
    for k in range(len(death_cell)):
        dying[k] = weights[np.uint64(first_dead[k])]
        rate[k] = surviving[k] + tilt[np.uint64(death_cell[k])]
    s, power = 1.0 + density.order, density.power
    for k in range(len(death_cell)):
        values[k] = _single_death(s, power, dying[k], rate[k])[0]
    for k in range(len(death_cell) if len(own) else 0):
        _, by_risk[k], own[first_dead[k]] = _single_death(s, power, dying[k], rate[k])
    # Three terms are good to 1e-12 once the risk set outweighs the death this many times.
    enough = math.inf if density.kind == TABLE else 15.0 * s * s
    for k in range(len(death_cell)):
        first = first_dead[k]
        simple = (first_survivor[k] - first == 1) & (layout.copies[np.uint64(first)] == 1.0)
        simple &= rate[k] > enough * max(dying[k], 1.0)
        values[k] = values[k] + eta[np.uint64(first)] if simple else 0.0
        is_simple[k] = simple
    total = total_of(values)
    for k in range(len(death_cell)):
        if not is_simple[k]:
            first, last, cell = first_dead[k], first_survivor[k], death_cell[k]
            tied, copies, own_part = weights[first:last], layout.copies[first:last], own[first:last]
            value, by_risk[k] = log_tie_integral(
                density, piece[cell], tilt[cell], surviving[k], tied, copies, work, own_part
            )
            total += value
    return total


@compiled
def _plain(
    density: JumpDensity, layout: Layout, cells: Cells, predictor: Array, gradient: Array
) -> Array:
    """NaN for a draw whose weights are out of range."""
    rows, piece, strata = predictor.shape[1], cells.piece, len(layout.stratum_rows) - 1
    weights, sums, work = np.empty(rows), risk_scratch(rows), workspace(rows)
    in_cell, by_cell = np.empty(len(piece)), np.empty(len(piece))
    count, own, result = len(layout.death_cell), np.zeros(len(gradient)), np.empty(len(predictor))
    surviving, by_death, dying, rate, values = [np.empty(count) for _ in range(5)]
    is_simple = np.empty(count, np.bool_)
    scratch = _Scratch(weights, own, work, surviving, by_death, dying, rate, values, is_simple)
    for draw in range(len(predictor)):
        version = draw if len(cells.mass) > 1 else 0
        mass, tilt, eta = cells.mass[version], cells.tilt[version], predictor[draw]
        if not exponentiate(eta, weights, WIDEST_PREDICTOR):
            result[draw] = math.nan
            continue
        for stratum in range(strata):
            risk_sums(layout, stratum, weights, sums, in_cell, surviving)
        primitives(density, piece, tilt, in_cell, mass, by_cell)
        total = cells.constant[version] - dot(mass, by_cell)
        total += _deaths(density, layout, piece, tilt, eta, scratch)
        result[draw] = -math.inf if math.isnan(total) else total
        if len(gradient):
            for k in range(len(piece)):
                width = mass[k] if density.decays else 0.0
                by_cell[k] = 0.0
                if mass[k] > 0.0:
                    by_cell[k] = -mass[k] * slope(density, piece[k], tilt[k], in_cell[k], width)
            for k in range(len(surviving)):
                if surviving[k] == 0.0:
                    by_death[k] = 0.0  # concerns no row, and may be large enough to cancel others
            for stratum in range(strata):
                spread_to_rows(layout, stratum, by_cell, by_death, gradient)
            for i in range(rows):
                gradient[i] = gradient[i] * weights[i] + own[i]
    return result
