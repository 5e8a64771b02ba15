"""The likelihood of the ranks, which owes nothing to the baseline or to its prior.

Kalbfleisch and Prentice, *Marginal likelihoods based on Cox's regression and life model*. Each
death time gives the chance that those who die are the first of its risk set to do so:

    R⁺ ∫ Π_j (1 − e^{−y w_j})^{v_j} e^{−y R⁺} dy,   or 1 where nobody survives.

A row has the count v. Without ties that is Cox's partial likelihood.
"""

import math
from typing import NamedTuple

import numpy as np

from ..data.risk_sets import Layout, RiskSets, risk_scratch, risk_sums, spread_to_rows
from ..numerics.arrays import Array, Draws
from ..numerics.compiling import allocation_free, compiled
from ..numerics.log_spans import log_totals, shared_out
from ..numerics.vector_maths import clamped_exp, exponentiate, positive_log, total_of
from .jump_density import GAMMA, JumpDensity
from .tie_integral import log_tie_integral, workspace

_FLAT = JumpDensity(GAMMA, 1.0, 0.0)
_LOG_SURVIVING = 3.0  # ties are scaled to this log R⁺, from which the integral's series applies
_LEAST_RATIO, _MOST_RATIO = -100.0, 50.0  # past these, a factor is linear in w, or is 1


class RankLikelihood:
    """log L for one cause, as a function of η in the order of `risk_sets.order`."""

    def __init__(self, risk_sets: RiskSets) -> None:
        self.risk_sets = risk_sets

    def __call__(self, predictor: Array, draws: Draws, gradient: Array) -> Array:
        """For each draw of (draw, row). A `gradient` that is not empty gets that of the one."""
        sets = self.risk_sets
        values = _plain(_FLAT, sets.layout, sets.widest_plain_range, predictor, gradient)
        for draw in np.flatnonzero(np.isnan(values)):
            eta, values[draw] = predictor[draw], -np.inf
            if np.isfinite(eta).all():
                counted = eta + sets.log_copies
                logs = log_totals(sets.death_spans, counted)
                scratch = _scratch(len(logs), len(eta))
                values[draw] = _deaths(_FLAT, sets.layout, eta, logs, scratch, gradient)
                if len(gradient):
                    gradient -= shared_out(sets.death_spans, counted, logs, scratch.pull)
        return values


class _Scratch(NamedTuple):
    values: Array  # by death time
    pull: Array  # by death time: minus the derivative in log R⁺
    tied_weights: Array
    work: Array


@compiled
def _scratch(times: int, rows: int) -> _Scratch:
    return _Scratch(np.empty(times), np.empty(times), np.empty(rows), workspace(rows))


@allocation_free
def _deaths(
    flat: JumpDensity, layout: Layout, eta: Array, log_risk: Array, scratch: _Scratch, own: Array
) -> float:
    """log L. If `own` is not empty it gets the derivatives in the deaths' own η."""
    values, pull, tied_weights, work = scratch
    first_dead, first_survivor = layout.first_dead, layout.first_survivor
    for k in range(len(values)):
        pull[k] = eta[np.uint64(first_dead[k])] - log_risk[k]
    for k in range(len(values)):
        ratio = pull[k]
        odds = clamped_exp(-abs(ratio))
        values[k] = min(ratio, 0.0) - positive_log(1.0 + odds)
        pull[k] = (odds if ratio > 0.0 else 1.0) / (1.0 + odds)
    for k in range(len(values)):
        first, last = first_dead[k], first_survivor[k]
        if last - first == 1 and layout.copies[first] == 1.0:
            if len(own):
                own[first] = pull[k]
        elif log_risk[k] > -math.inf:
            tied, copies = tied_weights[: last - first], layout.copies[first:last]
            total = _LOG_SURVIVING + math.lgamma(total_of(copies) + 1.0)
            for j in range(len(tied)):
                ratio = eta[first + j] - log_risk[k]
                total += copies[j] * min(ratio - _LEAST_RATIO, 0.0)
                tied[j] = clamped_exp(min(max(ratio, _LEAST_RATIO), _MOST_RATIO) + _LOG_SURVIVING)
            surviving, part = math.exp(_LOG_SURVIVING), own[first:last]
            values[k] = (
                total + log_tie_integral(flat, 0, 0.0, surviving, tied, copies, work, part)[0]
            )
            pull[k] = total_of(part)
    return total_of(values)


@compiled
def _plain(
    flat: JumpDensity, layout: Layout, widest: float, predictor: Array, gradient: Array
) -> Array:
    """NaN for a draw whose η is further than `widest` / 2 from 0."""
    rows, strata = predictor.shape[1], len(layout.stratum_rows) - 1
    in_cell, own = np.zeros(len(layout.first_row)), np.zeros(len(gradient))
    count, result = len(layout.death_cell), np.full(len(predictor), math.nan)
    weights, sums, scratch = np.empty(rows), risk_scratch(rows), _scratch(count, rows)
    surviving, logs = np.empty(count), np.empty(count)
    for draw in range(len(predictor)):
        eta = predictor[draw]
        if not exponentiate(eta, weights, widest / 2):
            continue
        for stratum in range(strata):
            risk_sums(layout, stratum, weights, sums, in_cell, surviving)
        for k in range(count):
            logs[k] = positive_log(surviving[k]) if surviving[k] > 0.0 else -math.inf
        result[draw] = _deaths(flat, layout, eta, logs, scratch, own)
        if len(gradient):
            in_cell[:] = 0.0
            for k in range(count):
                logs[k] = -scratch.pull[k] / surviving[k] if surviving[k] > 0.0 else 0.0
            for stratum in range(strata):
                spread_to_rows(layout, stratum, in_cell, logs, gradient)
            for i in range(rows):
                gradient[i] = gradient[i] * weights[i] + own[i]
    return result
