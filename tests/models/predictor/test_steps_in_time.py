"""tv(x, cuts=…), in every model that takes it."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from helpers import PAST_FOLLOW_UP, assert_same_mean, intake, sample
from scipy import stats

import bnpsurv as bs

FORMULA = "Surv(time, status) ~ trt + prior + tv(karno, cuts=[90, 180])"
IN_R = np.array([[-0.048755, 0.008050, -0.008349], [0.006222, 0.012823, 0.014620]])
"""karno's estimates and errors from coxph on survSplit's rows, in survival 3.5-3."""
MODELS = {
    "beta": bs.models.beta_process,
    "own base": partial(bs.models.gamma_process, concentration=1, base=stats.expon(scale=120)),
    "family": partial(bs.models.beta_process, base="weibull"),
    "bootstrap": bs.models.bayesian_bootstrap,
    "smooth": bs.models.smooth_hazard,
}


@pytest.mark.quick
def test_the_classical_fit_is_that_of_r(veteran):
    table = bs.diagnostics.cox(FORMULA, veteran).table[2:]
    assert table.index.tolist() == ["karno in (0, 90]", "karno in (90, 180]", "karno after 180"]
    np.testing.assert_allclose(table[["coef", "se"]].T, IN_R, atol=1e-6)


@pytest.mark.parametrize("name", MODELS)
@PAST_FOLLOW_UP
def test_effects_are_near_those_of_r_and_curves_follow_them(veteran, name):
    fit = sample(MODELS[name](FORMULA, veteran))
    beta = fit["posterior"]["beta"].values[..., 2:]
    assert (np.abs(beta.mean(axis=(0, 1)) - IN_R[0]) < 0.5 * IN_R[1]).all()
    rows, edges = {"trt": 1, "prior": 0, "karno": [60, 70]}, [0, 90, 180, 300]
    falls = np.diff(np.log(bs.survival(fit, edges, rows).values))
    np.testing.assert_allclose(falls[:, :, 1], falls[:, :, 0] * np.exp(10 * beta), rtol=1e-6)
    ratios = bs.hazard_ratio(fit, {"karno": 70}, {"karno": 60}, [90, 90.01, 300])
    np.testing.assert_allclose(ratios[:, :, 0], np.exp(10 * beta))
    few = fit.isel(draw=slice(5))
    np.testing.assert_allclose(
        bs.rmst(few, 300, bs.Population())[..., 0], bs.rmst(few, 300, veteran).mean("curve")
    )
    assert bs.summary(few).loc[("subjects", "all"), "estimate"] == 137
    assert bs.posterior_predictive(few).sizes["row"] == 137


def test_it_is_the_model_of_rows_split_by_hand(veteran):
    centred = veteran.assign(x=veteran["karno"] - veteran["karno"].mean(), id=veteran.index)
    late = centred[centred["time"] > 90]
    early = centred.assign(
        start=0,
        time=centred["time"].clip(upper=90),
        status=centred["status"] * (centred["time"] <= 90),
    )
    split = pd.concat([early.assign(a=early["x"], b=0), late.assign(start=90, a=0, b=late["x"])])
    ours = sample(
        bs.models.beta_process("Surv(time, status) ~ tv(x, cuts=90)", centred, coef_sd=0.02)
    )
    theirs = sample(
        bs.models.beta_process(
            "Surv(start, time, status) ~ a + b", split, coef_sd=0.02, subject="id"
        )
    )
    assert_same_mean(ours["posterior"]["beta"], theirs["posterior"]["beta"])
    path = bs.CovariatePath({"start": [0, 90], "a": [20, 0], "b": [0, 20]})
    assert_same_mean(bs.rmst(ours, 200, {"x": 20}), bs.rmst(theirs, 200, path))
    assert_same_mean(
        *(
            bs.compute_log_likelihood(fit)["log_likelihood"]["outcome"].sum("subject")
            for fit in (ours, theirs)
        )
    )
    assert bs.diagnostics.bernstein_von_mises(ours).applies


def test_the_check_names_the_remedy_and_the_remedy_passes(veteran_fit, veteran):
    assert "tv(karno)" in repr(bs.diagnostics.proportional_hazards(veteran_fit))
    check = bs.diagnostics.proportional_hazards(sample(bs.models.beta_process(FORMULA, veteran)))
    assert not check.remedy


def test_an_interaction_and_a_repeated_term(veteran):
    found = intake("Surv(time, status) ~ age + tv(age, c(50)) + tv(trt, 90):karno", veteran)
    assert found.design.coefficients == [
        "age in (0, 50]",
        "age after 50",
        "trt:karno in (0, 90]",
        "trt:karno after 90",
    ]


def test_a_cut_that_differs_from_a_time_by_rounding_is_at_that_time(veteran):
    tenths = veteran.assign(time=veteran["time"] * 0.1)
    assert 87 * 0.1 > 8.7
    first = bs.diagnostics.cox("Surv(time, status) ~ tv(karno, cuts=8.7)", tenths)
    np.testing.assert_allclose(
        first.coef, bs.diagnostics.cox("Surv(time, status) ~ tv(karno, cuts=87)", veteran).coef
    )


@pytest.mark.parametrize(
    ("term", "words"),
    [
        ("tv(age)", "These do: smooth_hazard"),
        ("tv(age, cuts=[90, 30])", "increasing order"),
        ("tv(age, cuts=['a'])", "increasing order"),
        ("tv(age, cuts=[1000])", "follow-up runs from 0 to 999"),
        ("tv(age, knots=3)", "must be tv"),
        ("tv(age, cuts=karno)", "must be tv"),
        ("tv(age + karno, 90)", "one covariate"),
        ("tv(strata(trt), 90)", "cannot be in tv"),
        ("log(tv(age, 90))", "term of its own"),
        ("tv(age, 90) + tv(age, 30)", "two tv"),
    ],
)
def test_a_wrong_term_is_refused(veteran, term, words):
    with pytest.raises(ValueError, match=words):
        bs.models.beta_process(f"Surv(time, status) ~ {term}", veteran)


def test_models_without_a_hazard_ratio_refuse_it(veteran):
    for name in ("dirichlet_process", "polya_tree"):
        with pytest.raises(ValueError, match="does not support tv"):
            getattr(bs.models, name)("Surv(time, status) ~ tv(trt, 90)", veteran)
