"""The hazard level at which a default prior describes a baseline.

A concentration of 1/2 weighs like half a subject at η = 0. Strong effects leave only rows of low
risk at the end, and that half could outweigh them all. So η = 0 is moved to the lightest risk set.
"""

import numpy as np
from scipy import special

from ...core.data.outcomes import Outcome
from ...core.data.risk_sets import RiskSets
from ...core.numerics.arrays import WIDEST_PREDICTOR, Array, counted_quantile

_LOWEST = -100.0  # leaves room above for the other rows


def lightest_and_last(risk_sets: list[RiskSets], by_cause: Array, least_at_risk: int) -> Array:
    """The log mean weight of the lightest risk set, at most 0, and of the last.

    Each is (cause, stratum). `by_cause` is η as (cause, row), in the order of the data's rows.
    """
    strata = len(risk_sets[0].layout.stratum_rows) - 1
    levels = np.zeros((2, len(risk_sets), strata))
    for sets, eta, lightest, last in zip(risk_sets, by_cause, *levels, strict=True):
        if not eta.any():
            continue
        weights = np.exp(eta[sets.order].clip(-WIDEST_PREDICTOR, WIDEST_PREDICTOR))
        at_risk = sets.deaths + sets.survivors
        counted = at_risk >= least_at_risk
        logs = np.log(np.add(*sets.sums(weights)) / at_risk)[counted].clip(_LOWEST, -_LOWEST)
        stratum = np.repeat(np.arange(strata), np.diff(sets.layout.stratum_deaths))[counted]
        np.minimum.at(lightest, stratum, logs)
        is_last = np.diff(stratum, append=strata) > 0
        last[stratum[is_last]] = logs[is_last]
    return levels


def level_of_draws(predictor: Array, outcome: Outcome, least_at_risk: int) -> Array:
    """The same for (draw, row) values of a predictor that has no estimate, as (draw, 1)."""
    latest = np.argsort(-outcome.time)
    enough = np.searchsorted(np.cumsum(outcome.counts[latest])[:-1], least_at_risk)
    late, middle = outcome.time >= outcome.time[latest[enough]], median_of_draws(predictor, outcome)
    shares = outcome.counts[late] / outcome.counts[late].sum()
    last = special.logsumexp(predictor[:, late], 1, shares, keepdims=True)
    return np.clip(last, middle + _LOWEST, middle)


def median_of_draws(predictor: Array, outcome: Outcome) -> Array:
    if not outcome.is_counted:
        return np.median(predictor, axis=1, keepdims=True)
    return np.array([counted_quantile(eta, outcome.counts, [0.5]) for eta in predictor])
