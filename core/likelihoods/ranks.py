"""The likelihood of the ranks, which owes nothing to the baseline or to its prior.

Kalbfleisch and Prentice, *Marginal likelihoods based on Cox's regression and life model*. Each
death time gives the chance that those who die are the first of its risk set to do so:

    R⁺ ∫ Π_j (1 − e^{−y w_j})^{v_j} e^{−y R⁺} dy,   or 1 where nobody survives.

A row has the count v. Without ties that is Cox's partial likelihood.
"""

import math

import numpy as np
from scipy.special import gammaln

from ..data.risk_sets import Layout, RiskSets
from ..numerics.arrays import Array, Draws
from ..numerics.compiling import reduction
from ..numerics.log_spans import log_totals, shared_out
from ..numerics.vector_maths import clamped_exp, exponentials, positive_log
from .jump_density import GAMMA, JumpDensity
from .tie_integral import tie_integrals, workspace

_FLAT = JumpDensity(GAMMA, 1.0, 0.0)
_LOG_SURVIVING = 3.0  # ties are scaled to this log R⁺, from which the integral's series applies
_LEAST_RATIO, _MOST_RATIO = -100.0, 50.0  # past these, a factor is linear in w, or is 1


class RankLikelihood:
    """log L for one cause, as a function of η in the order of `risk_sets.order`."""

    def __init__(self, risk_sets: RiskSets) -> None:
        self.risk_sets, self._is_untied = risk_sets, risk_sets.layout.is_untied()
        self._tied = np.flatnonzero(~self._is_untied)
        self._constants = _LOG_SURVIVING + gammaln(risk_sets.deaths[self._tied] + 1.0)

    @np.errstate(all="ignore")
    def __call__(
        self, predictor: Array, draws: Draws, gradient: bool = False
    ) -> tuple[Array, Array]:
        """For each draw of (draw, row), with the `gradient` or else an array without columns."""
        sets, layout = self.risk_sets, self.risk_sets.layout
        weights, is_wide = exponentials(predictor, sets.widest_plain_range / 2)
        surviving = layout.sums(weights, cells=False)[1]
        logs, is_finite = np.log(surviving), np.full(len(predictor), True)
        for draw in (wide := np.flatnonzero(is_wide)):
            is_finite[draw] = np.isfinite(predictor[draw]).all()
            logs[draw] = (
                log_totals(sets.death_spans, predictor[draw] + sets.log_copies)
                if is_finite[draw]
                else -np.inf
            )
        values, slopes = self._deaths(np.ascontiguousarray(predictor), logs, gradient)
        if gradient and logs.size:
            pull = np.add.reduceat(slopes, layout.first_dead, axis=1)  # minus the slope in log R⁺
            borne = weights * layout.spread(np.where(surviving > 0, pull / surviving, 0.0))
            for draw in wide[is_finite[wide]]:
                counted = predictor[draw] + sets.log_copies
                borne[draw] = shared_out(sets.death_spans, counted, logs[draw], pull[draw])
            slopes -= borne
        return np.where(is_finite, values, -np.inf), slopes

    def _deaths(self, eta: Array, log_risk: Array, gradient: bool) -> tuple[Array, Array]:
        """log L, and its derivatives in the deaths' own η."""
        layout, values = self.risk_sets.layout, np.zeros(len(eta))
        own, spare = np.zeros((len(eta), eta.shape[1] * gradient)), np.empty(log_risk.shape)
        _untied(layout.first_dead, self._is_untied, eta, log_risk, spare, values, own)
        if len(self._tied):
            is_wanted, scaled = (log_risk > -np.inf) & ~self._is_untied, np.empty(eta.shape)
            _scale_ties(layout, is_wanted, eta, log_risk, scaled, values)
            values += (is_wanted[:, self._tied] * self._constants).sum(axis=1)
            times, surviving = log_risk.shape[1], np.full(log_risk.shape, math.exp(_LOG_SURVIVING))
            flat = np.zeros(times, np.int64), np.zeros((1, times))
            work = workspace(layout)
            tie_integrals(
                _FLAT, layout, is_wanted, *flat, scaled, surviving, work, values, spare, own
            )
        return values, own


@reduction
def _untied(
    dead: Array,
    is_untied: Array,
    eta: Array,
    log_risk: Array,
    ratios: Array,
    totals: Array,
    own: Array,
) -> None:
    for draw in range(len(eta)):
        total = 0.0
        for k in range(len(dead)):
            ratios[draw, k] = eta[draw, np.uint64(dead[k])] - log_risk[draw, k]
        for k in range(len(dead)):
            ratio = ratios[draw, k]
            odds = clamped_exp(-abs(ratio))
            value = (ratio if ratio < 0.0 else 0.0) - positive_log(1.0 + odds)
            total += value if is_untied[k] else 0.0
            ratios[draw, k] = (odds if ratio > 0.0 else 1.0) / (1.0 + odds) * is_untied[k]
        totals[draw] = total
        for k in range(len(dead) if own.shape[1] else 0):
            own[draw, np.uint64(dead[k])] = ratios[draw, k]


@reduction
def _scale_ties(
    layout: Layout, is_wanted: Array, eta: Array, log_risk: Array, scaled: Array, totals: Array
) -> None:
    """Fill in the tied deaths' weights, and add to `totals` what keeping them in range drops."""
    for draw in range(len(eta)):
        total = 0.0
        for k in range(log_risk.shape[1]):
            if is_wanted[draw, k]:
                level = log_risk[draw, k]
                for i in range(
                    np.uint64(layout.first_dead[k]), np.uint64(layout.first_survivor[k])
                ):
                    ratio = eta[draw, i] - level
                    held = ratio if ratio > _LEAST_RATIO else _LEAST_RATIO
                    total += layout.copies[i] * (ratio - held)
                    scaled[draw, i] = clamped_exp(
                        (held if held < _MOST_RATIO else _MOST_RATIO) + _LOG_SURVIVING
                    )
        totals[draw] += total
