"""Strata, start-stop rows, frailty, competing risks, and a predictor of the user's own."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from every_model import COX_FACTORIES
from helpers import PAST_FOLLOW_UP, assert_mean, assert_moments, assert_same_mean, quick, sample
from scipy import stats

import bnpsurv as bs
from bnpsurv.models import beta_process


@pytest.mark.parametrize(
    ("name", "formula"),
    [
        ("heart", "Surv(start, stop, event) ~ age + year + surgery + transplant"),
        ("heart", "Surv(start, stop, event) ~ age + transplant + surgery"),
        ("veteran", "Surv(time, status) ~ karno + trt + strata(celltype)"),
        ("veteran", "Surv(time, status) ~ bs(karno, df=3) + age + offset(diagtime / 100)"),
    ],
)
def test_the_posterior_is_near_the_partial_likelihood_fit(name, formula):
    frame = bs.datasets.load(name)
    table = bs.diagnostics.cox(formula, frame).table
    beta = sample(beta_process(formula, frame))["posterior"]["beta"]
    assert (
        abs(beta.mean(("chain", "draw")) - table["coef"].values) < 0.3 * table["se"].values
    ).all()
    np.testing.assert_allclose(beta.std(("chain", "draw")), table["se"], rtol=0.12)


def test_rmst_tends_to_that_of_kaplan_meier(leukemia):
    fit = sample(
        beta_process("Surv(weeks, relapse) ~ strata(arm)", leukemia, concentration=1e-8), 5000
    )
    assert_mean(bs.rmst(fit, 23), [17.90924, 8.66667], slack=1e-5)  # R's survfit


@pytest.mark.parametrize("factory", COX_FACTORIES.values(), ids=COX_FACTORIES)
def test_splitting_follow_up_changes_nothing(leukemia, factory):
    whole = leukemia.assign(start=0.0, id=range(42))
    late = whole[:2].assign(start=0.5, id=[42, 43], arm=["6-MP", "placebo"])
    split = pd.concat(
        [
            whole.assign(weeks=whole["weeks"] * 0.4, relapse=0),
            whole.assign(start=whole["weeks"] * 0.4),
        ]
    )
    prior = {"jump": (0.01, 1)} if factory is bs.models.compound_poisson else {}
    # The default takes the coefficients from the ranks once anyone enters late.
    whole, split = (pd.concat([data, late]) for data in (whole, split))
    formula = "Surv(start, weeks, relapse) ~ arm"
    first, second = (
        quick(factory(formula, data, subject="id", **prior)) for data in (whole, split)
    )
    np.testing.assert_allclose(first["posterior"]["beta"], second["posterior"]["beta"], rtol=1e-6)
    np.testing.assert_allclose(bs.rmst(first, 20), bs.rmst(second, 20), rtol=1e-6)
    one, two = (
        bs.compute_log_likelihood(fit)["log_likelihood"]["outcome"] for fit in (first, second)
    )
    np.testing.assert_allclose(one, two, rtol=1e-5)


def test_a_covariate_path_joins_the_curves_of_its_periods():
    fit = quick(
        beta_process(
            "Surv(start, stop, event) ~ age + transplant",
            bs.datasets.load("heart"),
            subject="id",
            concentration=0.5,
        )
    )
    path = bs.CovariatePath({"start": [0, 40], "age": 2.0, "transplant": [0, 1]})
    before, after = ({"age": 2.0, "transplant": value} for value in (0, 1))
    joined = bs.survival(fit, 40, before).values * bs.survival(fit, 300, after, given=40).values
    np.testing.assert_allclose(bs.survival(fit, 300, path), joined)
    area = (
        bs.rmst(fit, 40, before).values
        + bs.survival(fit, 40, before).values * bs.rmst(fit, 300, after, given=40).values
    )
    np.testing.assert_allclose(bs.rmst(fit, 300, path), area)
    with pytest.raises(ValueError, match="begin at 0"):
        bs.survival(
            fit, 300, bs.CovariatePath({"start": [5, 40], "age": 2.0, "transplant": [0, 1]})
        )


@pytest.mark.parametrize("factory", COX_FACTORIES.values(), ids=COX_FACTORIES)
@PAST_FOLLOW_UP
def test_incidences_and_survival_sum_to_one(factory):
    fit = quick(
        factory(
            "CompetingRisks(days, status, censored=2) ~ ulc + sex", bs.datasets.load("melanoma")
        )
    )
    assert fit["posterior"]["coef"].values.tolist() == [
        "ulc (cause 1)",
        "sex (cause 1)",
        "ulc (cause 3)",
        "sex (cause 3)",
    ]
    times, rows = [0, 232, 2000, 9000], {"ulc": [0, 1], "sex": [1, 1]}
    total = bs.cumulative_incidence(fit, times, rows).sum("cause") + bs.survival(fit, times, rows)
    np.testing.assert_allclose(total, 1, atol=1e-12)


def test_causes_that_share_a_time_act_in_code_order():
    data = {"t": [1] * 7 + [2] * 3, "cause": [1, 1, 1, 2, 2, 2, 2, 0, 0, 0]}
    fit = sample(beta_process("CompetingRisks(t, cause)", data, concentration=1e-8), 4000)
    assert_mean(bs.cumulative_incidence(fit, 1), [0.3, 0.4])
    assert_mean(bs.cumulative_hazard(fit, 1), 0.7)


def test_cause_specific_coefficients_are_those_of_separate_fits():
    frame = bs.datasets.load("melanoma")
    prior = {"base": stats.expon(scale=10_000), "coef_sd": 2}
    joint = sample(beta_process("CompetingRisks(days, status, censored=2) ~ ulc", frame, **prior))
    alone = sample(beta_process("Surv(days, status == 1) ~ ulc", frame, **prior))
    assert_same_mean(joint["posterior"]["beta"][..., :1], alone["posterior"]["beta"])


def test_frailty_on_kidney_converges_and_agrees_with_r():
    fit = sample(
        beta_process("Surv(time, status) ~ age + sex + frailty(id)", bs.datasets.load("kidney")),
        chains=4,
    )
    posterior = fit["posterior"]
    assert posterior.attrs["convergence"] == "passed"
    # coxph with a Gaussian frailty: age, sex, and the frailties' sd.
    for draws, expected in (
        (posterior["beta"], [0.004713, -1.4108]),
        (posterior["frailty_sd"], 0.56912**0.5),
    ):
        assert (abs(draws.mean(("chain", "draw")) - expected) < draws.std(("chain", "draw"))).all()
    curves = bs.survival(fit, 100, {"age": 40, "sex": 2, "id": [21, 7, None]})
    effects = np.log(-np.log(curves.values))
    frailty = posterior["frailty"].sel(cluster=["21", "7"]).values
    np.testing.assert_allclose(
        effects[..., 0] - effects[..., 1], frailty[..., 0] - frailty[..., 1], atol=1e-8
    )
    assert_moments(
        (effects[..., 2] - effects[..., 0] + frailty[..., 0]) / posterior["frailty_sd"].values, 0, 1
    )
    np.testing.assert_array_equal(
        curves[..., 2], bs.survival(fit, 100, {"age": 40, "sex": 2})[..., 0]
    )
    with pytest.raises(ValueError, match="known levels"):
        bs.survival(fit, 100, {"age": 40, "sex": 2, "id": 99})


def test_the_building_block_gives_the_factorys_posterior(leukemia):
    z = (leukemia["arm"] == "placebo") - 0.5
    with pm.Model() as model:
        effect = pm.Normal("effect", 0, 10)
        process = bs.processes.BetaProcess(1, stats.expon(scale=20))
        bs.models.proportional_hazards(
            "Surv(weeks, relapse)", leukemia, effect * z.values, process=process
        )
    fit = sample(model, 2000)
    assert_moments(fit["posterior"]["effect"], 1.70656, 0.42879)
    new = bs.Predictor(
        fit["posterior"]["effect"] * xr.DataArray([-0.5, 0.5], {"arm": ["6-MP", "placebo"]})
    )
    assert_mean(bs.survival(fit, 10, new), [0.810628, 0.339153])
    assert_mean(bs.survival(fit, 10, bs.Population()), (0.810628 + 0.339153) / 2)
    assert bs.compute_log_likelihood(fit)["log_likelihood"].sizes["subject"] == 42
    with pytest.raises(ValueError, match="Predictor"):
        bs.survival(fit, 10, {})
    with pm.Model(), pytest.raises(ValueError, match="one entry for each of the 42 rows"):
        bs.models.proportional_hazards("Surv(weeks, relapse)", leukemia, np.zeros(5))
