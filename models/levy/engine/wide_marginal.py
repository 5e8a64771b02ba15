"""The marginal likelihood of `marginal`, for one draw whose weights exp(η) would overflow.

Near y = 0 every jump density is a power y^(order − 1). So each term is computed at weights that
are cut down to size, and then carried along that power for the rest of the way.
"""

import math
from collections.abc import Sequence

import numpy as np

from ....core.data.risk_sets import Layout, RiskSets
from ....core.likelihoods.jump_density import JumpDensity, primitive, slope
from ....core.likelihoods.tie_integral import log_tie_integral, workspace
from ....core.numerics.arrays import WIDEST_PREDICTOR, Array
from ....core.numerics.compiling import allocation_free, compiled
from ....core.numerics.log_spans import log_totals, shared_out

_MOST_SURVIVING, _MOST_FOR_LIGHTEST = 100.0, 200.0


def wide_log_likelihood(
    density: JumpDensity, sets: RiskSets, cells: Sequence[Array], eta: Array, gradient: Array
) -> float:
    """From the `Cells` of one draw. A `gradient` that is not empty is filled in."""
    piece, mass, tilt, constant = cells
    if not np.isfinite(eta).all():
        return -np.inf
    logs = eta + sets.log_copies
    in_cell, surviving = log_totals(sets.cell_spans, logs), log_totals(sets.death_spans, logs)
    first, by_cell = _cells(density, piece, mass, tilt, in_cell)
    second, by_death, own = _deaths(
        density, sets.layout, piece, tilt, eta, surviving, workspace(sets.layout)
    )
    if len(gradient):
        gradient[:] = own - shared_out(sets.cell_spans, logs, in_cell, by_cell)
        gradient -= shared_out(sets.death_spans, logs, surviving, by_death)
    return float(constant) + first + second


@allocation_free
def _carried(order: float, distance: float) -> float:
    """∫ exp(−order · s) ds over the distance."""
    return -math.expm1(-order * distance) / order if order > 0.0 else distance


@compiled
def _cells(
    density: JumpDensity, piece: Array, mass: Array, tilt: Array, log_risk: Array
) -> tuple[float, Array]:
    """−Σ mass · Φ, and minus its derivatives in log R."""
    total, pull = 0.0, np.zeros(len(mass))
    for k in range(len(mass)):
        if mass[k] > 0.0:
            cut, width = max(log_risk[k] - WIDEST_PREDICTOR, 0.0), mass[k] * density.decays
            risk = math.exp(min(log_risk[k], WIDEST_PREDICTOR))
            rise = risk * slope(density, piece[k], tilt[k], risk, width)
            value = primitive(density, piece[k], tilt[k], risk, width)
            total -= mass[k] * (value + rise * _carried(density.order, cut))
            pull[k] = mass[k] * rise * math.exp(-density.order * cut)
    return total, pull


@compiled
def _deaths(
    density: JumpDensity,
    layout: Layout,
    piece: Array,
    tilt: Array,
    eta: Array,
    log_risk: Array,
    work: Array,
) -> tuple[float, Array, Array]:
    """Σ `log_tie_integral`, minus its derivatives in log R⁺, and those in the deaths' own η."""
    total, pull, own = 0.0, np.zeros(len(log_risk)), np.zeros(len(eta))
    weights, order = np.empty(len(eta)), density.order
    for k in range(len(log_risk)):
        first, last, cell = layout.first_dead[k], layout.first_survivor[k], layout.death_cell[k]
        for_all = max(log_risk[k] - _MOST_SURVIVING, 0.0)
        for_dying = max(eta[first:last].min() - for_all - _MOST_FOR_LIGHTEST, 0.0)
        for i in range(first, last):
            left = eta[i] - for_all - for_dying
            total += layout.copies[i] * min(left + WIDEST_PREDICTOR, 0.0)
            weights[i] = math.exp(min(max(left, -WIDEST_PREDICTOR), WIDEST_PREDICTOR))
        risk, part = math.exp(min(log_risk[k], _MOST_SURVIVING)), own[first:last]
        tied, copies = weights[first:last], layout.copies[first:last]
        value, by_risk = log_tie_integral(
            density, piece[cell], tilt[cell], risk, tied, copies, work, part
        )
        growth = 1.0 + part.sum() * _carried(order, for_dying)
        total += value + math.log(growth) - order * for_all
        part *= math.exp(-order * for_dying) / growth
        pull[k] = order + part.sum() if for_all else -by_risk * risk / growth
    return total, pull, own
