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
from bnpsurv.models.trees.observations import TreeData
from bnpsurv.posterior.fit import open_fit

from .priors import CASES, LATE_CASES

ROWS, END, TIMES = 30, 2.0, [0.4, 1.2]
OPTIONS = {"draws": 200, "tune": 100, "chains": 1, "cores": 1}
THINNING = 4
_SUBJECTS = pd.DataFrame({"x": np.linspace(-1, 1, ROWS), "entry": np.arange(ROWS) % 3 / 4})
_TEMPLATE = _SUBJECTS.assign(
    time=END,
    event=np.arange(ROWS) % 3,
    state=np.arange(ROWS) % 3 // 2,
    later=np.resize([1, 2, 2], ROWS),
)
"""It has every cause and move. Its rows are otherwise of no account."""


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
    frame = _TEMPLATE if name in LATE_CASES else _observe(rng.exponential(size=ROWS), END, rng)
    if name == "beta, delayed entry":
        frame = frame.assign(event=1)
    template = CASES[name](frame)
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


def _simulate_histories(truth, rng):
    """Each cause has a clock of its own. At a tie the first of them acts, as in the model."""
    law, parts = truth.law, []
    curves = law.curves(truth.draws, law.data.rows, CurveRequest(0, END, from_prior=True))
    states, frame = law.data.states, _SUBJECTS.assign(state=0)
    limit = (frame["entry"].to_numpy() + rng.exponential(2, ROWS)).clip(max=END)
    while (is_followed := states.exits[frame["state"]] * (frame["entry"] < limit) > 0).any():
        times = [
            curves.of_cause(k).lifetimes(
                frame["entry"].to_numpy(), rng.exponential(size=(1, ROWS))
            )[0]
            for k in range(len(states.moves))
        ]
        times = np.where(states.source[:, None] == frame["state"].to_numpy(), times, np.inf)
        first, seen = times.argmin(axis=0), times.min(axis=0) <= limit
        later = np.where(seen, states.target[first], frame["state"])
        frame = frame.assign(
            time=np.minimum(times.min(axis=0), limit), event=(first + 1) * seen, later=later
        )
        parts.append(frame[is_followed])
        frame = frame.assign(entry=frame["time"], state=later)
    return pd.concat(parts)


def _quantities(fit, outcome):
    newdata = {"x": [0.5]} if fit.law.data.columns else None
    shares = bs.state_occupancy(fit, TIMES, newdata).values.reshape(fit.count, 2, -1)
    curve, outcome = shares[..., 0], outcome[outcome.state == 0]
    # Draws from the prior would rank uniformly on anything that does not involve the data.
    dead, alive = outcome.upper[:, None] <= TIMES, outcome.time[:, None] > TIMES
    brier = curve**2 @ dead.sum(axis=0) + (1 - curve) ** 2 @ alive.sum(axis=0)
    scalars = (*fit.law.learned, "beta", "frailty_sd", "slope", "trend", "roughness", "tv_sd")
    names = [name for name in scalars if name in fit.group]
    parameters = {
        name + f" {k + 1}" * bool(k): values
        for name in names
        for k, values in enumerate(fit.group[name].values.reshape(fit.count, -1).T)
    }
    parameters |= {"second state": shares[:, 1, 1]} if shares.shape[2] > 2 else {}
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
    """For each quantity, where truth number `index` lies among the draws, as a number in (0, 1).

    None where the data lack one of the model's causes.
    """
    rng = np.random.default_rng([count, index])
    with warnings.catch_warnings(action="ignore"):
        truth = open_fit(_truths(name, count).isel(draw=[index]))
        frame = (_simulate_histories if name in LATE_CASES else _simulate)(truth, rng)
        # Passing over some data leaves the ranks uniform, as long as the truth has no say in it.
        if (causes := truth.law.data.outcome.causes) and len({0, *frame["event"]}) <= len(causes):
            return None
        fit, route = SAMPLERS[sampler](partial(CASES[name], frame), rng)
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
    found = pd.DataFrame(filter(None, mapper(partial(ranks, name, sampler, count), range(count))))
    routes = ", ".join(found.pop("route").value_counts().index)
    p = found.apply(uniformity)
    return pd.DataFrame({"model": name, "route": routes, "quantity": p.index, "p": p.values})
