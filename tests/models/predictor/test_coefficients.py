"""Coefficients under the default prior: small strata, outliers, skew, and a prior's pull."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from every_model import COX_FACTORIES
from helpers import assert_moments, assert_same_mean, quick, sample
from scipy import special

import bnpsurv as bs
from bnpsurv.diagnostics import bernstein_von_mises, cox, proportional_hazards
from bnpsurv.models import beta_process


def matched(sets, size, effect=0.7, confounding=0.0):
    rng, group = np.random.default_rng(1), np.arange(sets * size) // size
    shared = confounding * rng.standard_normal(sets)[group]
    x = rng.standard_normal(len(group)) + shared if confounding else np.arange(len(group)) % 2
    time = rng.exponential(size=len(group)) / np.exp(effect * x + shared)
    return pd.DataFrame({"t": time, "x": x, "set": group})


def assert_near_cox(model, formula, frame, within=0.2):
    posterior, table = sample(model, 2000)["posterior"], cox(formula, frame).table
    assert posterior.attrs["route"] == "independence"
    beta = posterior["beta"]
    assert (abs(beta.mean(("chain", "draw")) - table["coef"]) < within * table["se"]).all()
    np.testing.assert_allclose(beta.std(("chain", "draw")), table["se"], rtol=0.1)


def uses_ranks(model):
    return "ranks" in bs.describe_prior(model).get("likelihood", "")


@pytest.mark.parametrize("factory", COX_FACTORIES.values(), ids=COX_FACTORIES)
def test_pairs_against_the_binomial_posterior(factory):
    frame = matched(300, 2)
    wins = (np.diff(frame["t"].to_numpy().reshape(-1, 2)) < 0).sum()
    grid = np.linspace(-1, 2, 1000)
    weight = special.softmax(wins * grid - 300 * np.logaddexp(0, grid) - grid**2 / 2)
    model = factory("Surv(t) ~ x + strata(set)", frame, coef_sd=1)
    mean = weight @ grid
    assert_moments(sample(model)["posterior"]["beta"], mean, np.sqrt(weight @ (grid - mean) ** 2))
    assert uses_ranks(model)


@pytest.mark.parametrize(("sets", "size"), [(50, 2), (500, 2), (20, 5), (50, 20)])
@pytest.mark.parametrize(("effect", "confounding"), [(0.7, 0), (0, 1), (0.5, 10)])
def test_strata_of_any_size_agree_with_cox(sets, size, effect, confounding):
    frame, formula = matched(sets, size, effect, confounding), "Surv(t) ~ x + strata(set)"
    assert_near_cox(beta_process(formula, frame), formula, frame)


def test_one_baseline_keeps_the_exact_posterior_and_late_entry_does_not(leukemia):
    assert not uses_ranks(beta_process("Surv(weeks, relapse) ~ arm", leukemia))
    assert not uses_ranks(beta_process("Surv(0 * weeks, weeks, relapse) ~ arm", leukemia))
    assert uses_ranks(beta_process("Surv(start, stop, event) ~ age", bs.datasets.load("heart")))


def ages(outlier):
    rng = np.random.default_rng(1)
    age = rng.normal(60, 10, 500)
    frame = pd.DataFrame({"age": age, "t": rng.exponential(size=500) / np.exp(0.058 * (age - 60))})
    frame = frame.assign(e=1, arm=np.arange(500) % 2)
    frame.loc[500] = outlier, frame["t"].min() / 2, 0, 1
    return frame


@pytest.mark.parametrize("outlier", [9999, 99999, -99999])
@pytest.mark.parametrize("terms", ["age", "age * arm"])
def test_an_outlier_that_is_never_at_risk_changes_nothing(outlier, terms):
    frame, formula = ages(outlier), f"Surv(t, e) ~ {terms}"
    model = beta_process(formula, frame)
    assert_near_cox(model, formula, frame[:500])
    with_it, without = (sample(m) for m in (model, beta_process(formula, frame[:500])))
    first, second = (bs.survival(fit, 1).values.mean() for fit in (with_it, without))
    assert first == pytest.approx(second, abs=0.2 * bs.survival(without, 1).values.std())


def test_a_predictor_of_ones_own_need_not_be_centred():
    frame = ages(99999)
    with pm.Model() as model:
        slope = pm.Normal("slope", 0, 0.01)
        bs.models.proportional_hazards("Surv(t, e)", frame, slope * frame["age"].to_numpy())
    own, factory = sample(model), sample(beta_process("Surv(t, e) ~ age", frame, coef_sd=0.01))
    assert_same_mean(own["posterior"]["slope"], factory["posterior"]["beta"][..., 0])
    sixty = bs.Predictor(60 * own["posterior"]["slope"])
    assert_same_mean(bs.survival(own, 1, sixty), bs.survival(factory, 1, {"age": 60}))


@pytest.mark.parametrize("effect", [0.01, 0.05, -0.05, 0.5])
def test_a_very_skewed_covariate_agrees_with_cox(effect):
    rng = np.random.default_rng(1)
    x = rng.lognormal(0, 3, 500)
    frame = pd.DataFrame({"x": x, "t": np.log(rng.exponential(size=500)) - effect * x})
    frame["t"] = frame["t"].rank()
    assert_near_cox(beta_process("Surv(t) ~ x", frame), "Surv(t) ~ x", frame)


def test_the_reference_row_names_a_curve_and_moves_no_coefficient(veteran):
    formula = "Surv(time, status) ~ karno"
    plain, moved = (
        quick(beta_process(formula, veteran, reference=r)) for r in (None, {"karno": 0})
    )
    np.testing.assert_allclose(bs.survival(moved, 9), bs.survival(plain, 9, {"karno": 0}))
    listed = bs.jumps(moved, 9, above=1e-12).groupby("draw", observed=False)["size"]
    np.testing.assert_allclose(listed.agg(lambda x: (1 - x).prod()), bs.survival(moved, 9)[0, :, 0])


def test_an_offset_that_is_not_a_log_is_refused(veteran):
    with pytest.raises(ValueError, match=r"offset\(log"):
        beta_process("Surv(time, status) ~ offset(20 * age)", veteran)


def test_a_prior_of_ones_own_that_moves_a_coefficient_is_named_and_the_advice_works():
    frame, formula = matched(10, 40), "Surv(t) ~ x + strata(set)"
    quick(beta_process(formula, frame[:80], concentration=0.5))  # large strata give no warning
    frame = matched(200, 2)
    with pytest.warns(bs.PriorWarning, match="moves 'x' by more than half a standard error"):
        model = beta_process(formula, frame, concentration=0.5)
    with pytest.warns(bs.PriorWarning, match="moves 'x'"):
        fit = sample(model, curves=False)
    assert "Leave concentration and base unset" in bernstein_von_mises(fit).advice["coefficients"]
    assert not bernstein_von_mises(sample(beta_process(formula, frame))).parts_at_fault


def test_coarse_ties_in_pairs_are_named_and_the_report_uses_the_ranks():
    frame = matched(500, 2).assign(t=lambda frame: np.ceil(2 * frame["t"]))
    with pytest.warns(bs.PriorWarning, match="tied in small risk sets"):
        model = beta_process("Surv(t) ~ x + strata(set)", frame)
    report = bernstein_von_mises(sample(model))
    assert "ranks" in report.reference
    assert not report.parts_at_fault


def one_event_in_a_small_group(size=19):
    rng, rows = np.random.default_rng(0), np.arange(154)
    event = (rows == 0) | ((rows >= 19) & (rows < 66))
    frame = {"t": rng.exponential(size=154), "e": event, "small": rows < size, "x": np.sin(rows)}
    return beta_process("Surv(t, e) ~ small + x", frame)


def test_a_group_with_one_event_converges_on_every_seed():
    model, grid = one_event_in_a_small_group(), np.mgrid[-20:4:300j, -1.2:1.2:40j].reshape(2, -1).T
    spec = model.bnpsurv_spec
    z = np.linalg.solve(spec.terms[0].basis, grid.T).T / spec.terms[0].sd
    weight = special.softmax(spec.law.log_likelihood({"beta": grid}) - (z**2).sum(axis=1) / 2)
    fits = [
        sample(model, chains=4, random_seed=seed, curves=False)["posterior"] for seed in range(20)
    ]
    assert {(f.attrs["route"], f.attrs["convergence"]) for f in fits} == {
        ("independence", "passed")
    }
    mean, draws = weight @ grid, np.concatenate([fit["beta"].values for fit in fits])
    assert_moments(draws, mean, np.sqrt(weight @ (grid - mean) ** 2))


def test_a_skewed_likelihood_is_not_blamed_on_the_prior():
    report = bernstein_von_mises(sample(one_event_in_a_small_group(4), chains=4))
    assert "wider prior would not help" in report.advice["coefficients"]


def test_the_trend_check_holds_its_level_on_five_periods():
    scores = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        x = rng.standard_normal(5000)
        time = np.ceil(2.5 * rng.exponential(size=5000) / np.exp(0.7 * x))
        model = beta_process("Surv(t, e) ~ x", {"t": time.clip(max=5), "e": time <= 5, "x": x})
        scores.append(proportional_hazards(quick(model)).table["chi2"].item())
    assert abs(np.mean(scores) - 1) < 4.5 * np.sqrt(2 / 30)


@pytest.mark.parametrize("prior", [{}, {"base": "weibull"}])
@pytest.mark.parametrize("effect", [2, 5])
def test_strong_effects_leave_the_late_curve_of_a_low_risk_row_near_coxs(effect, prior):
    rng = np.random.default_rng(1)
    x = rng.normal(size=300)
    time = rng.exponential(np.exp(-effect * x))
    end = np.quantile(time, 0.9)
    frame = {"t": time.clip(max=end), "e": time <= end, "x": x + 1.2}
    classical = cox("Surv(t, e) ~ x", frame)
    hazard = classical.baseline["cumulative_hazard"].iloc[-1]
    expected = np.exp(-hazard * np.exp(-classical.coef @ classical.reference))
    found = bs.survival(sample(beta_process("Surv(t, e) ~ x", frame, **prior)), end, {"x": 0})
    assert abs(found.mean() - expected) < 0.4 * found.std()


def test_an_average_over_pairs_is_named_as_too_narrow():
    fit = quick(beta_process("Surv(t) ~ x + strata(set)", matched(30, 2)))
    with pytest.warns(bs.PriorWarning, match="strata of under 10 rows"):
        bs.survival(fit, 0, bs.Population())
