"""Simulation-based calibration (Talts, Betancourt, Simpson, Vehtari and Gelman).

Draw a truth from the prior and data from that truth. If the sampler is right, the truth's rank
among the posterior draws is uniform.
"""

import warnings
from functools import cache, partial
from unittest import mock

import numpy as np
import pandas as pd
import pymc as pm
from pymc.sampling.mcmc import assign_step_methods
from scipy import special, stats

import bnpsurv as bs
from bnpsurv.core.curves.interface import CurveRequest
from bnpsurv.models.trees.sweep import TreeData
from bnpsurv.posterior.fit import open_fit

from .priors import CASES

ROWS, END, TIMES = 30, 2.0, [0.4, 1.2]
OPTIONS = {"draws": 200, "tune": 100, "chains": 1, "cores": 1}
THINNING = 4


def _observe(lifetimes, limits, rng):
    visits = rng.uniform(0.2, 0.9, (ROWS, 2)).cumsum(axis=1)
    visits = np.pad(visits, ((0, 0), (1, 1)), constant_values=(0, np.inf))
    after, rows = (visits[:, :-1] < lifetimes[:, None]).sum(axis=1), np.arange(ROWS)
    return {
        "lifetime": lifetimes,
        "time": np.minimum(lifetimes, limits),
        "event": lifetimes <= limits,
        "left": visits[rows, after - 1],
        "right": visits[rows, after],
        "x": np.linspace(-1, 1, ROWS),
        "cluster": rows % 5,
    }


@cache
def _truths(name, count):
    rng = np.random.default_rng(0)
    template = CASES[name](_observe(rng.exponential(size=ROWS), END, rng))
    return pm.sample_prior_predictive(count, model=template, random_seed=rng)


def _simulate(truth, rng):
    lifetimes = bs.posterior_predictive(truth, rng).values.ravel()
    limits = rng.exponential(2, ROWS).clip(max=END)
    if "censoring" in truth.law.supports:  # its censoring times come from the same random law
        own = truth.law.curves(
            truth.draws, truth.law.data.rows, CurveRequest(0, 60, from_prior=True)
        )
        limits = own.of_censoring().crossing(-rng.exponential(size=(1, ROWS, 1))).ravel()
    return _observe(lifetimes, limits, rng)


def _quantities(fit, outcome):
    newdata = {"x": [0.5]} if fit.law.data.columns else None
    curve = bs.survival(fit, TIMES, newdata).values.reshape(-1, 2)
    # Draws from the prior would rank uniformly on anything that does not involve the data.
    dead, alive = outcome.upper[:, None] <= TIMES, outcome.time[:, None] > TIMES
    brier = curve**2 @ dead.sum(axis=0) + (1 - curve) ** 2 @ alive.sum(axis=0)
    scalars = (*fit.law.learned, "beta", "frailty_sd", "slope", "trend", "roughness", "tv_sd")
    names = [name for name in scalars if name in fit.group]
    parameters = {name: fit.group[name].values.ravel() for name in names}
    return {"early S": curve[:, 0], "late S": curve[:, 1], "Brier score": brier} | parameters


def _by_bnpsurv(build, rng):
    fit = bs.sample(build(), random_seed=rng, progressbar=False, curves=False, **OPTIONS)
    return fit, fit["posterior"].attrs["route"]


def _by_pymc(nuts_sampler, build, rng):
    options = OPTIONS | {"quiet": True, "compute_convergence_checks": False}
    model = build()
    fit = pm.sample(model=model, random_seed=rng, nuts_sampler=nuts_sampler, **options)
    steps = [nuts_sampler]
    if nuts_sampler == "pymc":
        steps = sorted(step.__name__ for step in assign_step_methods(model)[1])
    return fit, " + ".join(steps)


def _with_a_bug(counts, build, rng):
    """Sample a tree whose censored observations are replaced by `counts` of them."""
    right = TreeData.of

    def wrong(*arguments):
        data = right(*arguments)
        return TreeData(counts(data), *(part[:0] for part in data[1:]))

    with mock.patch.object(TreeData, "of", wrong):
        return _by_bnpsurv(build, rng)


def _in_the_first_leaf(data):
    return data.known + np.bincount(len(data.known) // 2 + data.low, data.copies, len(data.known))


PLANTED_BUGS = {
    "an interval counts in its first leaf": partial(_with_a_bug, _in_the_first_leaf),
    "the data are ignored": partial(_with_a_bug, lambda data: 0 * data.known),
}
SAMPLERS = PLANTED_BUGS | {
    "bs.sample": _by_bnpsurv,
    "pm.sample": partial(_by_pymc, "pymc"),
    "nutpie": partial(_by_pymc, "nutpie"),
}


def ranks(name, sampler, count, index):
    """For each quantity, where truth number `index` lies among the draws, as a number in (0, 1)."""
    rng = np.random.default_rng([count, index])
    with warnings.catch_warnings(action="ignore"):
        truth = open_fit(_truths(name, count).isel(draw=[index]))
        fit, route = SAMPLERS[sampler](partial(CASES[name], _simulate(truth, rng)), rng)
        fit = open_fit(fit.isel(draw=slice(None, None, THINNING)))
        draws, true = (_quantities(source, fit.law.data.outcome) for source in (fit, truth))
    result = {"route": route}
    for key, values in draws.items():
        # Curves that agree to rounding error are tied, and ties are broken at random.
        gap = np.round(values - true[key], 10)
        result[key] = ((gap < 0).sum() + rng.random() * ((gap == 0).sum() + 1)) / (len(gap) + 1)
    return result


def uniformity(values):
    """The p-value of Neyman's smooth test, which sees shifts, wrong spreads and skew."""
    scores = [
        np.sqrt(2 * k + 1) * special.eval_legendre(k, 2 * np.asarray(values) - 1).sum()
        for k in range(1, 5)
    ]
    return stats.chi2.sf(np.sum(np.square(scores)) / len(values), 4)


def p_values(name, sampler, count, mapper=map):
    """A row for each quantity, with its `p` and the routes that the fits took."""
    found = pd.DataFrame(mapper(partial(ranks, name, sampler, count), range(count)))
    routes = ", ".join(found.pop("route").value_counts().index)
    p = found.apply(uniformity)
    return pd.DataFrame({"model": name, "route": routes, "quantity": p.index, "p": p.values})
