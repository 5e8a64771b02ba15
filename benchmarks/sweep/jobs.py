"""A call of each public function. A key starts with the function's name."""

from functools import cached_property

import arviz as az
import numpy as np

import bnpsurv as bs
from bnpsurv import diagnostics as dg

from .designs import DEATH, TERMS, VISITS

TAU, TIMES = 7.0, np.linspace(0.5, 7, 10)


class Case:
    def __init__(self, design, frame, fit):
        self.design, self.frame, self.fit = design, frame, fit
        self.columns = [
            k
            for k in ("arm", "age", "nodes", "grade", "year", "pair")
            if k in design.formula.split("~")[1]
        ]
        row = frame[self.columns].iloc[0].to_dict() | (
            {"age": 50.0} if "age" in self.columns else {}
        )
        self.treated, self.control = (row | {"arm": arm} for arm in (1, 0))
        self.arms = row | {"arm": [0, 1]} if row else None
        self.everyone = bs.Population(vary={"arm": [0, 1]})
        self.rows = frame[self.columns]

    @cached_property
    def curves(self):
        return bs.survival(self.fit, None, self.arms)

    @cached_property
    def report(self):
        return dg.bernstein_von_mises(self.fit)


def _for_each_newdata(function, *arguments):
    name = function.__name__
    jobs = {name: lambda c: function(c.fit, *arguments, c.arms)}
    if not any(word in name for word in ("hazard", "quantile", "median")):  # no average has those
        jobs[f"{name}, Population"] = lambda c: function(c.fit, *arguments, c.everyone)
    return jobs


def _forecast(case):
    future = bs.forecast(case.fit, dropout=0.02)
    return future.events([1, 2]), future.time_to(len(case.frame) // 20)


def _normal_limit(case):
    beta = az.extract(case.fit, var_names="beta").values
    return dg.normal_limit(case.fit, ["beta"], beta.mean(1), np.linalg.inv(np.cov(beta)))


_OVER_TIMES = (
    bs.survival,
    bs.cumulative_hazard,
    bs.cumulative_incidence,
    bs.censoring_survival,
    bs.density,
    bs.hazard,
    bs.excess_hazard,
    bs.relative_survival,
    bs.state_occupancy,
    bs.mean_events,
    bs.survival_table,
)
_PLOTS = (
    bs.plot_survival,
    bs.plot_cumulative_hazard,
    bs.plot_cumulative_incidence,
    bs.plot_hazard,
    bs.plot_mean_events,
    bs.plot_state_occupancy,
)
_OF_THE_FIT_ALONE = (
    bs.describe_prior,
    bs.forest_table,
    bs.plot_forest,
    bs.transition_table,
    bs.posterior_predictive,
    bs.loo,
    dg.bernstein_von_mises,
    dg.proportional_hazards,
    dg.plot_predictive_survival,
    dg.plot_prior_posterior,
)
QUERIES = {
    key: job
    for functions, arguments in (
        (_OVER_TIMES, [TIMES]),
        ((bs.rmst, bs.time_lost, bs.time_in_state), [TAU]),
        ((bs.quantile,), [0.25]),
        ((bs.median_residual_life,), [1.0]),
        ((bs.cure_fraction, bs.summary, *_PLOTS), []),
    )
    for function in functions
    for key, job in _for_each_newdata(function, *arguments).items()
} | {
    **{own.__name__: lambda c, own=own: own(c.fit) for own in _OF_THE_FIT_ALONE},
    "summary, default": lambda c: bs.summary(c.fit),
    "survival, each row": lambda c: bs.survival(c.fit, TAU, c.rows),
    "cumulative_hazard, each row": lambda c: bs.cumulative_hazard(c.fit, TAU, c.rows),
    "cumulative_incidence, each row": lambda c: bs.cumulative_incidence(c.fit, TAU, c.rows),
    "rmst, each row": lambda c: bs.rmst(c.fit, TAU, c.rows),
    "quantile, each row": lambda c: bs.quantile(c.fit, 0.25, c.rows),
    "survival, 50 rows given their own times": lambda c: bs.survival(
        c.fit, TAU, c.rows[:50], given=np.linspace(0, 5, 50)
    ),
    "rmst, AverageCluster": lambda c: bs.rmst(c.fit, TAU, bs.AverageCluster(c.arms)),
    "rmst, Population as a sample": lambda c: bs.rmst(c.fit, TAU, bs.Population(as_sample=True)),
    "survival, CovariatePath": lambda c: bs.survival(
        c.fit, TIMES, bs.CovariatePath((c.arms or {}) | {"start": [0, 2]})
    ),
    "band": lambda c: bs.band(c.curves, simultaneous=True),
    "contrast": lambda c: bs.contrast(c.curves),
    "tidy": lambda c: bs.tidy(c.curves),
    "hazard_ratio": lambda c: bs.hazard_ratio(c.fit, c.treated, c.control, TIMES),
    "plot_hazard_ratio": lambda c: bs.plot_hazard_ratio(c.fit, c.treated, c.control),
    "jumps": lambda c: bs.jumps(c.fit, TAU, above=0.01),
    "compute_log_likelihood": lambda c: bs.compute_log_likelihood(c.fit.copy()),
    "forecast": _forecast,
    "validate": lambda c: dg.validate(c.fit, c.frame, TAU),
    "plot_normal_limit": lambda c: dg.plot_normal_limit(c.report),
    "plot_curve_limit": lambda c: dg.plot_curve_limit(c.report),
}

_GROUPS, _SCENARIO = f"{DEATH} ~ arm", dg.Scenario(coefficients=(0.5,))
_BETA = bs.models.beta_process


def _study(frame):
    return dg.simulation_study(_BETA, _SCENARIO, [len(frame)], 2, progressbar=False)


ONCE = {
    "cox": lambda c: dg.cox(f"{DEATH} ~ {TERMS}", c.frame),
    "kaplan_meier": lambda c: dg.kaplan_meier(_GROUPS, c.frame),
    "nelson_aalen": lambda c: dg.nelson_aalen(_GROUPS, c.frame),
    "aalen_johansen": lambda c: dg.aalen_johansen("CompetingRisks(first, cause) ~ arm", c.frame),
    "turnbull": lambda c: dg.turnbull(f"{VISITS} ~ arm", c.frame),
    "susarla_van_ryzin": lambda c: dg.susarla_van_ryzin(_GROUPS, c.frame, TIMES),
    "minimal_order": lambda c: dg.minimal_order(VISITS, c.frame),
    **{
        f"{own.__name__}, 8 rows": lambda c, own=own: own(VISITS, c.frame[:8])
        for own in (
            dg.minimal_imputations,
            dg.small_concentration_limit,
            dg.plot_concentration_path,
        )
    },
    "dirichlet_mixture, 8 rows": lambda c: dg.dirichlet_mixture(
        VISITS, c.frame[:8], concentration=1.0
    ),
    "exponential_total_variation": lambda c: dg.exponential_total_variation(len(c.frame), 900.0),
    "plot_exponential_limit": lambda c: dg.plot_exponential_limit(),
    "normal_limit": _normal_limit,
    "process_conditions": lambda c: dg.process_conditions(c.design.model(c.frame)),
    "compare, two fits": lambda c: bs.compare({"one": c.fit.copy(), "two": c.fit.copy()}),
    "cross_validate, ten fits": lambda c: dg.cross_validate(_BETA, c.design.formula, c.frame, TAU),
    "prior_sensitivity, four fits": lambda c: dg.prior_sensitivity(
        _BETA, c.design.formula, c.frame, lambda fit: bs.rmst(fit, TAU)
    ),
    "simulation_study, two fits": lambda c: _study(c.frame),
    "plot_study, two fits": lambda c: dg.plot_study(_study(c.frame)),
}
"""Those that do not depend on the kind of model. They stand beside the first design's fit."""
