"""The hazard level at which a default prior describes a baseline.

A concentration of 1/2 weighs like half a subject at η = 0. Strong effects leave only rows of low
risk at the end, and that half could outweigh them all. So η = 0 is moved to the lightest risk set.
"""

import numpy as np
from scipy import special

from ...core.data.risk_sets import RiskSets
from ...core.numerics.arrays import Array
from .engine.wide_marginal import WIDEST_PREDICTOR

_LOWEST = -100.0  # leaves room above for the other rows


def lightest_and_last(sets: RiskSets, eta: Array, least_at_risk: int) -> tuple[Array, Array]:
    """By stratum, the log mean weight of its lightest risk set, at most 0, and of its last.

    `eta` is in the order of the data's rows.
    """
    weights = np.exp(eta[sets.order].clip(-WIDEST_PREDICTOR, WIDEST_PREDICTOR))
    at_risk, bounds = sets.deaths + sets.survivors, sets.layout.stratum_deaths
    counted = at_risk >= least_at_risk
    logs = np.log(np.add(*sets.sums(weights)) / at_risk)[counted].clip(_LOWEST, -_LOWEST)
    stratum = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))[counted]
    lightest, last = np.zeros((2, len(bounds) - 1))
    np.minimum.at(lightest, stratum, logs)
    is_last = np.diff(stratum, append=len(bounds)) > 0
    last[stratum[is_last]] = logs[is_last]
    return lightest, last


def level_of_draws(predictor: Array, time: Array, least_at_risk: int) -> Array:
    """The same for (draw, row) values of a predictor that has no estimate, as (draw, 1)."""
    late = predictor[:, time >= np.sort(time)[-least_at_risk:][0]]
    middle = np.median(predictor, axis=1)
    last = special.logsumexp(late, axis=1) - np.log(late.shape[1])
    return np.clip(last, middle + _LOWEST, middle)[:, None]
