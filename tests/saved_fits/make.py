"""Write one small fit of each kind, with its answers, into the folder given as an argument.

Run it once for each new format version. A file that exists is never written again.
"""

import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pymc as pm
import xarray as xr
from scipy import stats

import bnpsurv as bs
from bnpsurv.core.numerics.messages import silenced

ARMS = ("leukemia", "Surv(weeks, relapse) ~ arm")
GROUPS = ("melanoma", "Surv(days, status == 1) ~ ulc")
CAUSES = ("melanoma", "CompetingRisks(days, status, censored=2) ~ ulc")
CLUSTERS = ("kidney", "Surv(time, status) ~ sex + age + cluster(id)")
MOVES = "Transition(tstart, tstop, state, next_state)"
LIFE_TABLE = bs.LifeTable(
    {"age": [30, 60, 30], "prior": [0, 0, 10], "hazard": [0.01, 0.05, 0.02]}, year=365.25
)


def discounted(formula, data):
    prior = pm.NormalMixture.dist([0.5, 0.5], [0, 1], [0.1, 1])
    return bs.models.gamma_process(
        formula, data.assign(n=data["pair"] / 15), counts="n", coef_prior=prior
    )


def own_predictor(formula, data):
    with pm.Model() as model:
        effect = pm.Normal("effect")
        bs.models.proportional_hazards(formula, data, effect * (data["karno"].to_numpy() / 20 - 3))
    return model


@dataclass(frozen=True)
class Tilted(bs.processes.GammaProcess):
    name = "tilted gamma"
    extra: float = 0.0

    def scale_and_tilt(self, values):
        return values["concentration"], values["concentration"] + self.extra


@dataclass(frozen=True)
class Hinge(bs.CustomTerm):
    columns = ("karno",)
    knot: float

    def priors(self):
        return {"slope": pm.Normal.dist(0, 0.1)}

    def value(self, draws, karno):
        return draws["slope"] * np.maximum(self.knot - karno, 0)


CASES = {
    "beta": (
        bs.models.beta_process,
        "veteran",
        "Surv(time, status) ~ bs(age, df=3) + celltype + strata(trt)",
    ),
    "gamma": (
        partial(bs.models.gamma_process, concentration=pm.Gamma.dist(2, 1), base="weibull"),
        *ARMS,
    ),
    "compound": (bs.models.compound_poisson, *CAUSES),
    "frailty": (bs.models.beta_process, "kidney", "Surv(time, status) ~ sex + frailty(id)"),
    "custom": (
        partial(
            bs.models.neutral_to_the_right,
            process=bs.processes.CustomProcess(lambda t, x: 1.0, 0.05),
        ),
        *ARMS,
    ),
    "dirichlet": (bs.models.dirichlet_process, "heart", "Surv(start, stop, event) ~ surgery"),
    "observable": (bs.models.observable_dirichlet, *ARMS),
    "sticks": (
        partial(bs.models.stick_breaking, concentration=1),
        "cosmesis",
        "Interval(lower, upper) ~ treat",
    ),
    "mixture": (partial(bs.models.stick_breaking, kernel="weibull"), *ARMS),
    "tree": (partial(bs.models.polya_tree, depth=4), *ARMS),
    "exponential": (bs.models.exponential_gamma, *ARMS),
    "scipy_base": (partial(bs.models.beta_process, base=stats.gamma(2, scale=8)), *ARMS),
    "open_scipy_base": (
        partial(bs.models.dirichlet_process, base=stats.truncnorm(0, np.inf, scale=20)),
        *ARMS,
    ),
    "piecewise": (
        partial(bs.models.gamma_process, concentration=bs.processes.Piecewise([10], [20, 1])),
        *ARMS,
    ),
    "cuts": (partial(bs.models.polya_tree, cuts=[6, 10, 20], base="exponential"), *ARMS),
    "offset": (bs.models.beta_process, "veteran", "Surv(time, status) ~ age + offset(-karno / 30)"),
    "predictor": (own_predictor, "veteran", "Surv(time, status) ~ strata(trt)"),
    "incidence": (bs.models.beta_process, *CAUSES),
    "censoring": (partial(bs.models.observable_dirichlet, censoring_base="weibull"), *CAUSES),
    "jump_rate": (partial(bs.models.compound_poisson, rate=0.5, jump=(0.01, 0.2)), *ARMS),
    "transforms": (
        bs.models.beta_process,
        "veteran",
        "Surv(time, status == 1) ~ cr(age, df=3, constraints='center') + poly(karno, 2)"
        " + C(celltype, Treatment('large')) * scale(np.log(diagtime))"
        " + C(prior, contr.sum):as.numeric(trt == 2) + strata((age > 60) & (karno < 80))",
    ),
    "outlier": (
        bs.models.beta_process,
        "veteran",
        "Surv(time, status) ~ ifelse(age > 80, 9999, age) + karno + strata(trt)",
    ),
    "slopes": (
        partial(bs.models.stick_breaking, kernel="lognormal"),
        "veteran",
        "Surv(time, status) ~ age + karno",
    ),
    "own_process": (
        partial(bs.models.neutral_to_the_right, process=Tilted(pm.Gamma.dist(2, 1), extra=3.0)),
        *ARMS,
    ),
    "own_term": (
        partial(bs.models.neutral_to_the_right, process=Tilted(), terms=[Hinge(50)]),
        "veteran",
        "Surv(time, status) ~ age",
    ),
    "counts": (
        partial(bs.models.beta_process, counts="pair"),
        "leukemia",
        "Surv(weeks, relapse) ~ arm + ns(pair, df=2)",
    ),
    "tree_counts": (
        partial(bs.models.polya_tree, counts="treat"),
        "cosmesis",
        "Interval(lower, upper) ~ treat",
    ),
    "fractions": (discounted, *ARMS),
    "bootstrap_questions": (
        partial(bs.models.bayesian_bootstrap, weights="thick"),
        "melanoma",
        "CompetingRisks(days, status, censored=2) ~ strata(ulc)",
    ),
    "bootstrap_clusters": (partial(bs.models.bayesian_bootstrap, weights="age"), *CLUSTERS),
    "bootstrap_prior": (
        partial(bs.models.bayesian_bootstrap, coef_prior={"sex": pm.StudentT.dist(3)}),
        *CLUSTERS,
    ),
    "steps_in_time": (bs.models.beta_process, "veteran", "Surv(time, status) ~ tv(karno, [9, 90])"),
    "smooth_questions": (
        bs.models.smooth_hazard,
        "melanoma",
        "CompetingRisks(days, status, censored=2) ~ tv(thick) + tv(sex, 2000) + strata(ulc)",
    ),
    "smooth_lifetime": (
        partial(bs.models.smooth_hazard, cure=True, background=LIFE_TABLE),
        "veteran",
        "Interval(pmin(age / 50, time / 4), time / 2, time) ~ karno + frailty(trt)",
    ),
    "tree_questions": (bs.models.polya_tree, *GROUPS),
    "sticks_questions": (bs.models.stick_breaking, *GROUPS),
    "observable_questions": (bs.models.observable_dirichlet, *GROUPS),
    "family_questions": (partial(bs.models.beta_process, base="weibull"), *CAUSES),
    "states": (partial(bs.models.beta_process, subject="id"), "myeloid", f"{MOVES} ~ trt"),
    "states_smooth": (
        partial(bs.models.smooth_hazard, subject="id"),
        "myeloid",
        f"{MOVES} ~ strata(trt)",
    ),
    "states_revisited": (
        partial(bs.models.bayesian_bootstrap, subject="id"),
        "bladder",
        "Transition(start, stop, (id + enum) %% 2, (id + enum + event) %% 2) ~ strata(rx)",
    ),
    "repeats": (
        partial(bs.models.bayesian_bootstrap, subject="id"),
        "bladder",
        "Surv(start, stop, event) ~ rx",
    ),
    "repeats_until_death": (
        partial(bs.models.beta_process, subject="id"),
        "bladder",
        "CompetingRisks(start, stop, event * (1 + (enum == 4))) ~ rx + frailty(id)",
    ),
}
MISREAD_IN_VERSION_2 = {
    "nested": "Surv(time, status) ~ karno %in% celltype",
    "square": "Surv(time, status) ~ age + age^2",
    "third_argument": "Surv(time, status) ~ maximum(age, karno, diagtime)",
    "conditions": "Surv(time, status) ~ I(isin(celltype, ['large']) + (age > 60))"
    " + I(-(karno > 50)) + I((age > 50) & (trt == 1) == False) + 2:diagtime + {prior / 10}",
    "unidentified": "Surv(100 * trt, 100 * trt + time / 10, status) ~ age + trt",
}
"""Formulas that now mean something else, or are refused. Their fits keep the meaning they had."""
FURTHER = {
    "incidence": [bs.cumulative_incidence],
    "censoring": [bs.cumulative_incidence, bs.censoring_survival],
}


def of_histories(name, fit, rows):
    with silenced():
        parts = [bs.state_occupancy(fit, [17, 400], rows), bs.time_in_state(fit, 400, rows)]
        parts += [bs.mean_events(fit, 17, rows)] if name.startswith("repeats") else []
    return np.concatenate([part.values.ravel() for part in parts])


def answers(name, fit):
    rows = bs.datasets.load(CASES[name][1] if name in CASES else "veteran").iloc[[0, -1]]
    if name == "predictor":
        rows = bs.Predictor(fit["posterior"]["effect"] * xr.DataArray([-1, 1], dims="new"), rows)
    if name.startswith(("states", "repeats")):
        return of_histories(name, fit, rows.drop(columns="id"))
    parts = [bs.survival(fit, [5, 17], rows), bs.rmst(fit, 20), bs.quantile(fit, 0.1, rows)]
    parts += [curve(fit, [1000, 3000], rows) for curve in FURTHER.get(name, ())]
    if name == "outlier" or name.endswith("_questions"):  # where the question changes the prior
        parts += [bs.rmst(fit, 500, rows, given=100), bs.survival(fit, 500, bs.Population())]
    if name.startswith("smooth"):  # the tail is drawn from the seed
        with silenced():
            parts += [bs.rmst(fit, np.inf, rows), bs.hazard(fit, [1500, 9000], rows)]
    if name in ("counts", "bootstrap_clusters"):
        parts.append(bs.survival(fit, 17, bs.Population(as_sample=True)))
    return np.concatenate([part.values.ravel() for part in parts])


if __name__ == "__main__":
    for name, (factory, study, formula) in CASES.items():
        if (path := Path(sys.argv[1], f"{name}.nc")).exists():
            continue
        with silenced():
            fit = bs.sample(factory(formula, bs.datasets.load(study)), 4, 1, 1, False, tune=50)
        fit["answers"] = xr.Dataset({"values": ("answer", answers(name, fit))})
        fit.to_netcdf(path)
