"""The likelihood of a neutral-to-the-right Cox model, with the curve integrated out.

    log L = − ∫ ψ_t(R(t)) dA(t) + Σ over death times [log J + log dA/dt]

where R(t) is the total weight exp(η) at risk, and J is in `tie_integral`.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from ....core.data.risk_sets import Layout, RiskSets
from ....core.likelihoods.jump_density import TABLE, total_primitives
from ....core.likelihoods.tie_integral import tie_integrals, workspace
from ....core.numerics.arrays import WIDEST_PREDICTOR, Array, Draws
from ....core.numerics.compiling import inlined, reduction
from ....core.numerics.vector_maths import exponentials, positive_log
from ..processes import LevyProcess
from .wide_marginal import wide_log_likelihood

LONGEST_DECAY = 600.0
"""exp(−A) stops falling here, short of underflow. Only its ratio to itself matters by then."""
_NEGLIGIBLE_MASS = 4e-9  # in all; its part of log L is about that times log R


class Cells(NamedTuple):
    """A process on the cells of some risk sets. Arrays are (draws or 1, cell or death time)."""

    piece: Array
    mass: Array  # ∫ scale dA, or 0 where nobody is at risk
    tilt: Array  # at the cell's end
    constant: Array  # the part of log L that is free of the weights


class _Laid(NamedTuple):
    """`Cells`, and the same for those that have mass to speak of, which `layout` has."""

    every: Cells
    kept: Cells
    layout: Layout
    death_tilt: Array


class MarginalLikelihood:
    """log L for one cause, as a function of η in the order of `risk_sets.order`."""

    def __init__(self, process: LevyProcess, risk_sets: RiskSets) -> None:
        self.process, self.risk_sets = process, risk_sets
        self._piece = np.searchsorted(process.breaks, risk_sets.end)
        self._death_piece = self._piece[risk_sets.layout.death_cell]
        self._has_series = risk_sets.layout.is_untied() & (process.density.kind != TABLE)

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
            idle = (gammaln(1 + tilt + mass) - gammaln(1 + tilt) - length).sum(axis=1)
        else:
            mass = scale * length
        mass, tilt = (np.array(part, order="C") for part in np.broadcast_arrays(mass, tilt))
        if not density.decays:
            idle = total_primitives(density, self._piece, tilt, mass, np.zeros(mass.shape))[0]
        constant = idle + (log_scale + base.log_hazard(sets.death_time)).sum(axis=1)
        return Cells(self._piece, mass, tilt, constant + gammaln(sets.deaths + density.order).sum())

    def _laid(self, draws: Draws) -> _Laid:
        cells, layout = self.cells(draws), self.risk_sets.layout
        return _Laid(cells, cells, layout, cells.tilt.take(layout.death_cell, axis=1))

    @cached_property
    def _fixed(self) -> _Laid:
        """The reference prior has nearly all its mass in a hundred cells."""
        laid = self._laid({})
        (piece, mass, tilt, constant), layout = laid.every, laid.layout
        weight = (mass / tilt.clip(1e-100, 1.0))[0]
        is_light = weight < _NEGLIGIBLE_MASS / 100
        if (
            len(layout.by_entry)
            or weight[is_light].sum() > _NEGLIGIBLE_MASS
            or self.process.density.kind == TABLE
        ):
            return laid
        kept = np.flatnonzero(~is_light)
        return laid._replace(
            kept=Cells(piece[kept], mass.take(kept, 1), tilt.take(kept, 1), constant),
            layout=layout._replace(
                first_row=layout.first_row[kept],
                stratum_cells=np.searchsorted(kept, layout.stratum_cells),
            ),
        )

    @np.errstate(all="ignore")
    def __call__(
        self, predictor: Array, draws: Draws, gradient: bool = False
    ) -> tuple[Array, Array]:
        """As `RankLikelihood` is called."""
        every, cells, layout, tilt = self._laid(draws) if self.process.is_learned else self._fixed
        density = self.process.density
        weights, is_wide = exponentials(predictor, WIDEST_PREDICTOR)
        in_cell, surviving = layout.sums(weights)
        passed, by_cell = total_primitives(
            density, cells.piece, cells.tilt, cells.mass, in_cell, gradient
        )
        values, slopes = (
            cells.constant - passed,
            np.zeros((len(weights), weights.shape[1] * gradient)),
        )
        is_left, by_death = np.empty(surviving.shape, bool), np.empty(surviving.shape)
        outputs = values, by_death, slopes
        untied = density.order, density.power, layout.first_dead, self._has_series
        _untied(*untied, tilt, weights, surviving, np.empty(surviving.shape[1]), is_left, *outputs)
        is_left[is_wide] = False
        work = workspace(layout)
        tie_integrals(
            density, layout, is_left, self._death_piece, tilt, weights, surviving, work, *outputs
        )
        if gradient:
            # These concern no row, and may be large enough to cancel others.
            by_death[surviving == 0] = 0.0
            slopes += weights * layout.spread(by_death, -by_cell)
        for draw in np.flatnonzero(is_wide):
            own = [every.piece, *(part[draw % len(part)] for part in every[1:])]
            values[draw] = wide_log_likelihood(
                density, self.risk_sets, own, predictor[draw], slopes[draw]
            )
        return np.fmax(values, -np.inf), slopes


@inlined
def _single_death(s: float, power: float, weight: float, rate: float) -> tuple[float, float, float]:
    """For an untied death, by three terms of the series, with s = 1 + order.

    Returns `log_tie_integral`, and its derivatives in R and in log w.
    """
    first = s * (s + 1.0)
    second = first * (s + 2.0) * (s + 3.0)
    third = second * (s + 4.0) * (s + 5.0)
    centre = rate + 0.5 * (weight + power)
    inverse = 1.0 / centre
    u = inverse * inverse
    v = weight * weight * u
    l1 = (v + power * u) * (1 / 24)
    l2 = (v * v + power * u * u) * (-1 / 2880)
    l3 = (v * v * v + power * u * u * u) * (1 / 181440)
    t1, t2 = l1 * first, (l2 + 0.5 * l1 * l1) * second
    t3 = (l3 + l1 * (l2 + l1 * l1 * (1 / 6))) * third
    rest = t1 + t2 + t3
    by_risk = -(s + (2.0 * t1 + 4.0 * t2 + 6.0 * t3) / (1.0 + rest)) * inverse
    direct = (v * (first + l1 * second) * (1 / 12) - v * v * second * (1 / 720)) / (1.0 + rest)
    value = rest * (1.0 - rest * (0.5 - rest * (1 / 3))) + positive_log(weight * inverse)
    if s != 1.0:
        value -= (s - 1.0) * positive_log(centre)
    return value, by_risk, 1.0 + 0.5 * weight * by_risk + direct


@reduction
def _untied(
    order: float,
    power: float,
    dead: Array,
    has_series: Array,
    tilt: Array,
    weights: Array,
    surviving: Array,
    spare: Array,
    is_left: Array,
    totals: Array,
    by_risk: Array,
    own: Array,
) -> None:
    """Do the work of `tie_integrals` for lone deaths in large risk sets, and say which are left."""
    s = 1.0 + order
    # Three terms are good to 1e-12 once the risk set outweighs the death this many times.
    enough = 15.0 * s * s
    for draw in range(len(weights)):
        total, tilts = 0.0, tilt[draw % len(tilt)]
        dying = by_risk[draw]  # the weights, until the derivatives replace them
        for k in range(len(dead)):
            dying[k] = weights[draw, np.uint64(dead[k])]
        for k in range(len(dead)):
            weight, rate = dying[k], surviving[draw, k] + tilts[k]
            is_simple = has_series[k] & (rate > enough * weight) & (rate > enough)
            value = _single_death(s, power, weight, rate)[0]
            total += value if is_simple else 0.0
            is_left[draw, k] = not is_simple
        totals[draw] += total
        if own.shape[1]:
            for k in range(len(dead)):
                _, dying[k], spare[k] = _single_death(
                    s, power, dying[k], surviving[draw, k] + tilts[k]
                )
            for k in range(len(dead)):
                own[draw, np.uint64(dead[k])] = spare[k]
