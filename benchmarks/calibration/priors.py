"""The models of simulation-based calibration, each as a function of the data.

Every prior is given in full, as defaults depend on the data.
"""

from functools import partial

import numpy as np
import pymc as pm
from scipy import stats

import bnpsurv as bs
from bnpsurv import models
from bnpsurv.core.bases.distributions import Family

CENSORED, COX, VISITS = "Surv(time, event)", "Surv(time, event) ~ x", "Interval(left, right)"
BASE, WEIGHT = stats.expon(), pm.Gamma.dist(4, 2)
EXPONENTIAL, WEIBULL = (Family(name, 1.0, learn=True) for name in ("exponential", "weibull"))
COMPONENTS = {"base": stats.lognorm(1), "spread": 1}


def _with_process(process):
    return partial(models.neutral_to_the_right, COX, process=process, coef_sd=1)


def _own_predictor(data):
    with pm.Model() as model:
        predictor = pm.Laplace("slope", 0, 1) * np.sin(3 * data["x"])
        process = bs.processes.BetaProcess(2, BASE)
        models.proportional_hazards(CENSORED, data, predictor, process=process)
    return model


CASES = {
    "beta": partial(models.beta_process, COX, concentration=WEIGHT, base=BASE, coef_sd=1),
    "gamma": partial(models.gamma_process, COX, concentration=2, base=EXPONENTIAL, coef_sd=1),
    "compound Poisson": partial(
        models.compound_poisson, COX, rate=WEIGHT, jump=(0.5, 1), coef_sd=1
    ),
    "beta-Stacy": _with_process(bs.processes.BetaStacyProcess(5, BASE)),
    "custom": _with_process(
        bs.processes.CustomProcess(lambda t, x: 3 * np.exp(-3 * x), 1, pieces=1)
    ),
    "two-mode coef_prior": partial(
        models.beta_process,
        COX,
        concentration=2,
        base=BASE,
        coef_prior={"x": pm.NormalMixture.dist([0.6, 0.4], [-0.4, 0.6], [0.05, 0.15])},
    ),
    "Student t coef_prior": partial(
        models.gamma_process,
        COX,
        concentration=WEIGHT,
        base=BASE,
        coef_prior=pm.StudentT.dist(4, mu=0.5, sigma=0.5),
    ),
    "frailty": partial(
        models.beta_process, f"{COX} + frailty(cluster)", concentration=2, base=BASE, coef_sd=1
    ),
    "own predictor": _own_predictor,
    "Dirichlet": partial(models.dirichlet_process, CENSORED, concentration=2, base=BASE),
    "Dirichlet, learned": partial(
        models.dirichlet_process, CENSORED, concentration=WEIGHT, base=BASE
    ),
    "Dirichlet, intervals": partial(models.dirichlet_process, VISITS, concentration=2, base=BASE),
    "observable Dirichlet": partial(
        models.observable_dirichlet, CENSORED, concentration=WEIGHT, base=BASE, censoring_base=BASE
    ),
    "sticks": partial(models.stick_breaking, CENSORED, concentration=WEIGHT, base=WEIBULL),
    "Pólya tree": partial(models.polya_tree, "Surv(lifetime)", precision=0.5, base=BASE, depth=3),
    "Pólya tree, intervals": partial(models.polya_tree, VISITS, precision=0.5, base=BASE, depth=3),
    "mixture of Pólya trees": partial(
        models.polya_tree, CENSORED, precision=WEIGHT, base=EXPONENTIAL, depth=3
    ),
    "lognormal mixture": partial(
        models.stick_breaking,
        COX,
        kernel="lognormal",
        concentration=WEIGHT,
        truncation=20,
        **COMPONENTS,
    ),
    "Weibull mixture": partial(
        models.stick_breaking,
        VISITS,
        kernel="weibull",
        concentration=1,
        truncation=12,
        **COMPONENTS,
    ),
    "exponential": partial(models.exponential_gamma, CENSORED, shape=3, rate=3),
}
NEED_NUTS = ("frailty", "own predictor")
"""`bs.sample` hands these to `pm.sample`."""
