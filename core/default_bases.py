"""Bases set to the data, so that a weak prior does not pull against them."""

import numpy as np
from scipy import optimize

from .arrays import Array
from .base import Base, Family, StepHazard, choose_base, log_mass
from .outcomes import Outcome
from .risk_sets import RiskSets

_KNOTS = (0.25, 0.5, 0.75, 0.9)
_LEAST_EVENTS = 20


def hazard_base(base: object, outcome: Outcome) -> Base:
    """Read the `base` of a Lévy prior; by default a hazard with up to five steps, for each cause.

    Every unit by which the base's cumulative hazard exceeds the data's acts like `concentration`
    events that failed to happen. With a constant hazard that can move a coefficient by half a
    standard error, so the default follows the Nelson–Aalen estimate through a few quantiles.
    """
    causes, events = max(len(outcome.causes), 1), outcome.time[outcome.status > 0]
    if base is not None or len(events) < _LEAST_EVENTS or not events.max():
        return choose_base(base, outcome.crude_rate() / causes)
    sets, knots = RiskSets(outcome, 0, 1), np.unique(np.quantile(events, _KNOTS, method="lower"))
    knots = knots[(knots > 0) & (knots < events.max())]
    rises = np.bincount(
        np.searchsorted(knots, sets.death_time), sets.deaths / (sets.deaths + sets.survivors)
    )
    starts = np.append(0.0, knots)
    return StepHazard(starts, rises / np.diff(starts, append=outcome.time.max()) / causes)


def fitted_weibull(outcome: Outcome) -> Family:
    """The Weibull distribution that fits best, drawn toward the exponential on little data."""
    unit = 1 / outcome.crude_rate()
    exact = outcome.time[outcome.exact & (outcome.time > 0)] / unit
    rest = outcome[~outcome.exact]

    def loss(logs: Array) -> float:
        weibull = Family("weibull", *np.exp(logs))
        left, right = (weibull.cumulative_hazard(end / unit) for end in (rest.time, rest.upper))
        with np.errstate(divide="ignore", invalid="ignore"):
            total = (weibull.log_hazard(exact) - weibull.cumulative_hazard(exact)).sum()
            total += log_mass(left, right).sum()
        return float(np.nan_to_num(logs[0] ** 2 / 8 + logs[1] ** 2 - total, nan=np.inf))

    simplex = {"initial_simplex": [[0, 0], [0.5, 0], [0, 0.5]], "xatol": 1e-6, "fatol": np.inf}
    # Rounded, so that the order of the rows and the unit of time leave no trace.
    scale, shape = np.exp(
        optimize.minimize(loss, [0, 0], method="Nelder-Mead", options=simplex).x.round(3)
    )
    return Family("weibull", float(scale * unit), float(shape))
