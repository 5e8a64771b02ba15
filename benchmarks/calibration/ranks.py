"""Simulation-based calibration (Talts, Betancourt, Simpson, Vehtari and Gelman).

Draw a truth from the prior and data from that truth. If the sampler is right, the truth's rank
among the posterior draws is uniform.
"""

import warnings
from contextlib import nullcontext
from functools import cache, partial
from unittest import mock

import numpy as np
import pymc as pm
from scipy import special, stats

import bnpsurv as bs
from bnpsurv.core.base import Family
from bnpsurv.core.curves import Reach
from bnpsurv.core.step_curves import StepCurves
from bnpsurv.posterior.fit import open_fit
from bnpsurv.samplers.tree_sweep import TreeData

ROWS, END, TIMES = 30, 2.0, [0.4, 1.2]
X = np.linspace(-1, 1, ROWS)
BASE, LEARNED_BASE = stats.expon(), Family("weibull", 1.0, learn=True)
COX, VISITS = "Surv(time, event) ~ x", "Interval(left, right)"


def _learned():
    return pm.Gamma.dist(4, 2)


# Every prior is given in full, as defaults depend on the data.
CASES = {
    "beta": lambda: (
        bs.models.beta_process,
        COX,
        {"concentration": _learned(), "base": BASE, "coef_sd": 1},
    ),
    "gamma": lambda: (
        bs.models.gamma_process,
        COX,
        {"concentration": 2, "base": Family("exponential", 1.0, learn=True), "coef_sd": 1},
    ),
    "compound Poisson": lambda: (
        bs.models.compound_poisson,
        COX,
        {"rate": _learned(), "jump": (0.5, 1), "coef_sd": 1},
    ),
    "beta-Stacy": lambda: (
        bs.models.neutral_to_the_right,
        COX,
        {"process": bs.processes.BetaStacyProcess(5, BASE), "coef_sd": 1},
    ),
    "Dirichlet": lambda: (
        bs.models.dirichlet_process,
        "Surv(time, event)",
        {"concentration": _learned(), "base": BASE},
    ),
    "observable Dirichlet": lambda: (
        bs.models.observable_dirichlet,
        "Surv(time, event)",
        {"concentration": _learned(), "base": BASE, "censoring_base": BASE},
    ),
    "Dirichlet, intervals": lambda: (
        bs.models.dirichlet_process,
        VISITS,
        {"concentration": 2, "base": BASE},
    ),
    "sticks": lambda: (
        bs.models.stick_breaking,
        "Surv(time, event)",
        {"concentration": _learned(), "base": LEARNED_BASE},
    ),
    "Pólya tree": lambda: (
        bs.models.polya_tree,
        VISITS,
        {"precision": 0.5, "base": BASE, "depth": 3},
    ),
    "mixture of Pólya trees": lambda: (
        bs.models.polya_tree,
        "Surv(time, event)",
        {"precision": _learned(), "base": Family("exponential", 1.0, learn=True), "depth": 3},
    ),
    "lognormal mixture": lambda: (
        partial(bs.models.stick_breaking, kernel="lognormal"),
        COX,
        {"concentration": _learned(), "base": stats.lognorm(1), "spread": 1, "truncation": 20},
    ),
    "Weibull mixture": lambda: (
        partial(bs.models.stick_breaking, kernel="weibull"),
        VISITS,
        {"concentration": 1, "base": stats.lognorm(1), "spread": 1, "truncation": 12},
    ),
    "exponential": lambda: (
        bs.models.exponential_gamma,
        "Surv(time, event)",
        {"shape": 3, "rate": 3},
    ),
}


def _observe(lifetimes, limits, rng):
    visits = np.pad(
        rng.uniform(0.2, 0.9, (ROWS, 2)).cumsum(axis=1),
        ((0, 0), (1, 1)),
        constant_values=(0, np.inf),
    )
    after, rows = (visits[:, :-1] < lifetimes[:, None]).sum(axis=1), np.arange(ROWS)
    exact = {"time": np.minimum(lifetimes, limits), "event": lifetimes <= limits}
    return exact | {"left": visits[rows, after - 1], "right": visits[rows, after], "x": X}


def _quantities(fit):
    fit = open_fit(fit)
    curve = bs.survival(fit, TIMES, {"x": [0.5]} if fit.law.data.columns else None).values.reshape(
        -1, 2
    )
    named = {
        name: fit.draws[name].ravel() for name in (*fit.law.learned, "beta") if name in fit.draws
    }
    return {"early S": curve[:, 0], "late S": curve[:, 1]} | named


@cache
def _truths(name, count):
    factory, formula, prior = CASES[name]()
    rng = np.random.default_rng(0)
    template = factory(formula, _observe(rng.exponential(size=ROWS), END, rng), **prior)
    return pm.sample_prior_predictive(count, model=template, random_seed=rng)


def _rounding_to_a_leaf(of):
    """A planted bug: an observation that ends inside a leaf is counted in its first leaf."""

    def wrong(*arguments):
        data = of(*arguments)
        leaves = len(data.known) // 2 + data.low
        known = data.known + np.bincount(leaves, data.copies, len(data.known))
        return TreeData(known, *(part[:0] for part in data[1:]))

    return mock.patch.object(TreeData, "of", wrong)


def ranks(name, route, count, index):
    """For each quantity, where truth number `index` lies among the draws, as a number in (0, 1)."""
    rng = np.random.default_rng([count, index])
    with warnings.catch_warnings(action="ignore"):
        truth = open_fit(_truths(name, count).isel(draw=[index]))
        lifetimes, limits = (
            bs.posterior_predictive(truth, rng).values.ravel(),
            rng.exponential(2, ROWS).clip(max=END),
        )
        if name.startswith("observable"):  # its censoring times come from the same random law
            own = truth.law.curves(truth.draws, truth.law.data.rows, Reach(0, 60), prior=True)
            limits = (
                StepCurves(own.jumps, 1 - own.weights)
                .crossing(-rng.exponential(size=(1, ROWS, 1)))
                .ravel()
            )
        factory, formula, prior = CASES[name]()
        with _rounding_to_a_leaf(TreeData.of) if route == "planted bug" else nullcontext():
            model = factory(formula, _observe(lifetimes, limits, rng), **prior)
        options = {"draws": 200, "tune": 100, "chains": 1, "cores": 1, "random_seed": rng}
        if route == "pm.sample":
            fit = pm.sample(model=model, quiet=True, compute_convergence_checks=False, **options)
        else:
            fit = bs.sample(model, progressbar=False, curves=False, **options)
        draws, result = _quantities(fit.isel(draw=slice(None, None, 4))), {}
        for key, (value,) in _quantities(truth).items():
            # Curves that agree to rounding error are tied, and ties are broken at random.
            gap = np.round(draws[key] - value, 10)
            result[key] = ((gap < 0).sum() + rng.random() * ((gap == 0).sum() + 1)) / (len(gap) + 1)
    return result


def uniformity(values):
    """The p-value of Neyman's smooth test, which sees shifts, wrong spreads and skew."""
    scores = [
        np.sqrt(2 * k + 1) * special.eval_legendre(k, 2 * np.asarray(values) - 1).sum()
        for k in range(1, 5)
    ]
    return stats.chi2.sf(np.sum(np.square(scores)) / len(values), 4)


def p_values(name, route, count, mapper=map):
    results = list(mapper(partial(ranks, name, route, count), range(count)))
    return {key: uniformity([result[key] for result in results]) for key in results[0]}
