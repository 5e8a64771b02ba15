"""Reading a `base` argument. Defaults follow the data, so a weak prior does not pull on them."""

from typing import Any, Literal

import numpy as np
from scipy import optimize, stats

from ..data.outcomes import Outcome
from ..data.risk_sets import RiskSets
from ..numerics.arrays import Array, counted_quantile
from .distributions import Base, Family, SciPyBase, StepHazard, log_mass

type BaseChoice = Literal["exponential", "weibull", "lognormal"] | stats.distributions.rv_frozen
"""A family whose parameters are learned, or a frozen distribution of `scipy.stats`."""

FAMILIES = {"exponential": "expon", "weibull": "weibull_min", "lognormal": "lognorm"}
_KNOTS = (0.25, 0.5, 0.75, 0.9)
_LEAST_EVENTS = 20


def choose_base(base: Any, rate: float, argument: str = "base") -> Base:
    """None is the exponential distribution with the data's crude rate."""
    if base is None:
        return Family("exponential", 1 / rate)
    if isinstance(base, Base):
        return base
    if isinstance(base, str) and base.lower() in FAMILIES:
        return Family(base.lower(), 1 / rate, learn=True, prefix=argument)
    family: Any = getattr(base, "dist", None)
    known = getattr(stats, getattr(family, "name", ""), None)
    if not isinstance(family, stats.rv_continuous) or type(family) is not type(known):
        raise ValueError(
            f"{argument} must be a frozen continuous distribution of scipy.stats, such as "
            f"stats.expon(scale=10), or one of {list(FAMILIES)}; got {base!r}."
        )
    family = base.dist
    names = [*(family.shapes.replace(",", " ").split() if family.shapes else ()), "loc", "scale"]
    given = dict(zip(names, base.args, strict=False)) | base.kwds
    if any(np.ndim(value) for value in given.values()) or not base.support()[0] >= 0:
        raise ValueError(
            f"{argument} must be one distribution on [0, ∞) with valid parameters, but "
            f"{family.name} with {given} has the support {base.support()}."
        )
    parameters = {name: float(value) for name, value in given.items()}
    for name, scipy_name in FAMILIES.items():
        if family.name == scipy_name and not parameters.get("loc"):
            shape = parameters[names[0]] if family.shapes else 1.0
            return Family(name, parameters.get("scale", 1.0), shape)
    return SciPyBase(family.name, parameters)


def fixed_base(base: Any) -> Base:
    if base is None or isinstance(base, str):
        raise ValueError("This needs a fixed base: pass a frozen scipy.stats distribution.")
    return choose_base(base, 1.0)


def hazard_base(base: object, outcome: Outcome) -> Base:
    """Read the `base` of a Lévy prior; by default a hazard with up to five steps, for each cause.

    Every unit by which the base's cumulative hazard exceeds the data's acts like `concentration`
    events that failed to happen. With a constant hazard that can move a coefficient by half a
    standard error, so the default follows the Nelson–Aalen estimate through a few quantiles.
    """
    causes, events = outcome.cause_count, outcome.time[outcome.status > 0]
    if outcome.states:
        causes = np.average(outcome.states.exits[outcome.state], weights=outcome.exposure)
    counts = outcome.counts[outcome.status > 0]
    if base is not None or counts.sum() < _LEAST_EVENTS or not events.max():
        return choose_base(base, outcome.crude_rate() / causes)
    sets, knots = (
        RiskSets(outcome, 0, 1),
        np.unique(counted_quantile(events, counts, _KNOTS, lower=True)),
    )
    knots = knots[(knots > 0) & (knots < events.max())]
    steps = sets.deaths / (sets.deaths + sets.survivors)
    rises = np.bincount(np.searchsorted(knots, sets.death_time), steps)
    starts = np.append(0.0, knots)
    return StepHazard(starts, rises / np.diff(starts, append=outcome.time.max()) / causes)


def fitted_weibull(outcome: Outcome) -> Family:
    """The Weibull distribution that fits best, drawn toward the exponential on little data."""
    unit = 1 / outcome.crude_rate()
    seen, rest = outcome[outcome.exact & (outcome.time > 0)], outcome[~outcome.exact]
    exact = seen.time / unit

    def loss(logs: Array) -> float:
        weibull = Family("weibull", *np.exp(logs))
        left, right = (weibull.cumulative_hazard(end / unit) for end in (rest.time, rest.upper))
        with np.errstate(divide="ignore", invalid="ignore"):
            total = (weibull.log_hazard(exact) - weibull.cumulative_hazard(exact))[0] @ seen.counts
            total += log_mass(left, right)[0] @ rest.counts
        return float(np.nan_to_num(logs[0] ** 2 / 8 + logs[1] ** 2 - total, nan=np.inf))

    simplex = {"initial_simplex": [[0, 0], [0.5, 0], [0, 0.5]], "xatol": 1e-6, "fatol": np.inf}
    # Rounded, so that the order of the rows and the unit of time leave no trace.
    best = optimize.minimize(loss, [0, 0], method="Nelder-Mead", options=simplex).x
    scale, shape = np.exp(best.round(3))
    return Family("weibull", float(scale * unit), float(shape))
