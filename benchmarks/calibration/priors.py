"""The models of simulation-based calibration, each as a function of the data.

Every prior is given in full, as defaults depend on the data.
"""

from functools import partial

import msgspec
import numpy as np
import pymc as pm
from scipy import stats

import bnpsurv as bs
from bnpsurv import models
from bnpsurv.core.bases.distributions import Family
from bnpsurv.core.data.intake import read
from bnpsurv.core.data.support import Method
from bnpsurv.models.predictor.linear import PriorChoices
from bnpsurv.models.predictor.regression import regression_for
from bnpsurv.models.smooth.factory import Level, smooth_model
from bnpsurv.models.smooth.law import SmoothLaw
from bnpsurv.models.smooth.settings import settings_for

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


def _smooth(formula, data):
    """The knots, the origin and the exposure are fixed, as they would follow the data."""
    found = read(formula, data, Method("", SmoothLaw.supports))
    knots, regression = (
        [0.0, *np.geomspace(0.02, 1.1, 14).tolist(), 2.0],
        regression_for(found, None, (), False),
    )
    each = {"origins": [0.0, 0.0], "shares": [1 / 16] * 16, "early": [0.0] * 16}
    each["exposure"], causes = (15 * np.gradient(knots)).tolist(), found.outcome.cause_count
    fixed = {"knots": knots, "shift": 0.01} | {key: [own] * causes for key, own in each.items()}
    settings = settings_for(found, regression, np.zeros((causes, 1)), False, None)
    law = SmoothLaw(found, msgspec.structs.replace(settings, **fixed))
    terms = [term.prior(PriorChoices(coef_sd=1)) for term in law.predictor.terms]
    return smooth_model(law, Level(law, 6, 0.25), pm.Gamma.dist(2, 1), terms)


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
    "smooth hazard": partial(_smooth, COX),
    "smooth hazard, intervals and tv": partial(_smooth, f"{VISITS} ~ tv(x)"),
}
LATE, CAUSES = "Surv(entry, time, event) ~ x", "CompetingRisks(entry, time, event) ~ x"
STATES = "Transition(entry, time, state, later) ~ x"
_AT_ZERO = {"concentration": 4, "base": BASE, "coef_sd": 1, "reference": {"x": 0.0}}
LATE_CASES = {
    "beta, delayed entry": partial(
        models.beta_process, LATE, **_AT_ZERO | {"concentration": WEIGHT}
    ),
    "gamma, delayed entry and causes": partial(models.gamma_process, CAUSES, **_AT_ZERO),
    "beta, illness and death": partial(models.beta_process, STATES, **_AT_ZERO),
    "smooth hazard, delayed entry and causes": partial(_smooth, CAUSES),
    "smooth hazard, illness and death": partial(_smooth, STATES),
}
"""Two thirds of their subjects enter late."""
CASES |= LATE_CASES
NEED_NUTS = ("own predictor",)
"""`bs.sample` hands these to `pm.sample`."""
