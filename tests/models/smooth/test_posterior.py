import arviz as az
import msgspec
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from helpers import (
    PAST_FOLLOW_UP,
    SEPARATION,
    assert_mean,
    assert_moments,
    assert_same_mean,
    plain_pymc,
    sample,
)
from scipy import stats

import bnpsurv as bs
from bnpsurv.models.smooth.factory import Level, smooth_model
from bnpsurv.models.smooth.law import SmoothLaw
from bnpsurv.samplers.spec import ModelSpec

smooth = bs.models.smooth_hazard
NO_EVENTS = pytest.mark.filterwarnings("ignore:There are no events")


def limits(draws):
    return bs.band(draws).values.reshape(-1, 2).squeeze()


@pytest.mark.parametrize(
    "sampler", [sample, lambda model, draws: plain_pymc(model, draws, target_accept=0.95)]
)
def test_a_small_case_against_quadrature(sampler):
    """With two knots the hazard is k (t + c)^s, and s is the trend plus one step."""
    rows = {"entry": [0, 0, 0.5, 1, 0.2], "left": [1, 0, 2, 4, 3], "right": [1, 2, 3.5, np.inf, 3]}
    law = ModelSpec.of(smooth("Interval(entry, left, right)", rows)).law
    fixed = {"exposure": [[2.0, 8.0]], "shares": [[0.5, 0.5]], "early": [[0.5, 0.0]]}
    law = SmoothLaw(
        law.data, msgspec.structs.replace(law.settings, knots=[0.0, 4.0], shift=0.5, **fixed)
    )
    fit = sampler(smooth_model(law, Level(law, 2, 0.5), pm.Gamma.dist(3, 1.5), []), 3000)

    events, slope = np.linspace(0.01, 30, 1500)[:, None], np.linspace(-12, 12, 1200)
    sd = np.linspace(0.005, 15, 1500)[:, None]
    of_slope = stats.gamma.pdf(sd, 3, scale=1 / 1.5) * stats.norm.pdf(
        slope, 0, np.hypot(1, sd / np.log(9))
    )
    scale = events / (2 * 0.5**slope + 8 * 4.5**slope)

    def alive(t):
        return np.exp(-scale * ((t + 0.5) ** (slope + 1) - 0.5 ** (slope + 1)) / (slope + 1))

    chance = scale**2 * (1.5 * 3.5) ** slope * alive(1) * alive(3) * alive(4)
    chance *= (
        (1 - alive(2)) * (alive(2) - alive(3.5)) / (alive(0.5) * alive(1) * alive(0.2)).clip(1e-300)
    )
    weight = chance * np.sqrt(scale * 0.5**slope / events) * stats.gamma.pdf(events, 2, scale=2)
    weight /= (weight * of_slope.sum(axis=0)).sum()
    mean, square = ((weight * of_slope.sum(axis=0) * alive(2) ** k).sum() for k in (1, 2))
    assert_moments(bs.survival(fit, 2), mean, np.sqrt(square - mean**2))
    assert_mean(fit["posterior"]["roughness"], (weight * (sd * of_slope).sum(axis=0)).sum())


@pytest.mark.parametrize(
    ("study", "formula", "coef", "se"),
    [
        (
            "gbsg",
            "Surv(rfstime, status) ~ hormon + age + size + nodes + strata(meno)",
            [-0.376634, -0.0124611, 0.00772346, 0.0526375],
            [0.128605, 0.00895525, 0.00388299, 0.0073934],
        ),
        (
            "veteran",
            "Surv(time, status) ~ karno + age + trt",
            [-0.0344439, -0.00386442, 0.189546],
            [0.00523241, 0.00918738, 0.185531],
        ),
    ],
)
def test_coefficients_are_near_those_of_coxph(study, formula, coef, se):
    fit = sample(smooth(formula, bs.datasets.load(study)), chains=4)
    beta = fit["posterior"]["beta"]
    assert (np.abs(beta.mean(("chain", "draw")) - coef) < 0.3 * np.array(se)).all()
    np.testing.assert_allclose(beta.std(("chain", "draw")), se, rtol=0.1)
    assert fit["posterior"].attrs["route"] == "hamiltonian"


def test_interval_data_converge_and_both_samplers_agree():
    model = smooth("Interval(lower, upper) ~ treat", bs.datasets.load("cosmesis"))
    fit, other = sample(model, chains=4), plain_pymc(model, target_accept=0.9)
    assert az.ess(fit).to_dataset().to_dataarray().min() > 400
    assert not fit["sample_stats"]["diverging"].any()
    for name in ("beta", "roughness", "trend"):
        assert_same_mean(fit["posterior"][name], other["posterior"][name])
    assert_same_mean(bs.survival(fit, [5, 30]), bs.survival(other, [5, 30]))


def test_the_report_applies_under_right_censoring():
    frame = bs.datasets.load("gbsg")
    report = bs.diagnostics.bernstein_von_mises(
        sample(smooth("Surv(rfstime, status) ~ hormon + age", frame))
    )
    assert report.verdict == "holds"
    held = sample(smooth("Surv(rfstime, status) ~ hormon", frame, coef_sd=0.05))
    assert bs.diagnostics.bernstein_von_mises(held).verdict == "fails"


def test_counts_and_split_follow_up_change_nothing(veteran):
    frame = veteran.assign(n=1 + veteran.index % 3, start=0.0)
    late = frame[frame["time"] > 50]
    split = pd.concat(
        [frame.drop(late.index), late.assign(time=50, status=0), late.assign(start=50.0)]
    )
    first, *others = (
        sample(smooth("Surv(start, time, status) ~ karno", rows, counts=counts))
        for rows, counts in (
            (frame, "n"),
            (frame.loc[frame.index.repeat(frame["n"])], None),
            (split, "n"),
        )
    )
    for other in others:
        assert_same_mean(first["posterior"]["beta"], other["posterior"]["beta"])
        assert_same_mean(*(bs.survival(fit, [20, 200], {"karno": 50}) for fit in (first, other)))


def test_a_prior_with_two_modes_weighs_them_rightly(veteran):
    formula, modes = "Surv(time, status) ~ trt", np.array([-0.25, 0.15])
    wide = sample(smooth(formula, veteran, coef_sd=100), 4000)["posterior"]["beta"].values[..., 0]
    prior = pm.NormalMixture.dist([0.5, 0.5], modes, [0.05, 0.05])
    found = sample(smooth(formula, veteran, coef_prior=prior))["posterior"]["beta"].values[..., 0]
    weights = stats.norm.pdf(wide[..., None], modes, 0.05).sum(axis=-1)
    share = np.average(wide > -0.05, weights=weights)
    assert_same_mean(
        1.0 * (found > -0.05), share + weights * ((wide > -0.05) - share) / weights.mean()
    )


@NO_EVENTS
def test_no_events_give_jeffreys_limit():
    fit = sample(smooth("Surv(t, e)", {"t": [12] * 100, "e": [0] * 100}))
    assert_mean(1.0 * (1 - bs.survival(fit, 12) > stats.beta(0.5, 100.5).ppf(0.9)), 0.1)


@NO_EVENTS
@SEPARATION
@pytest.mark.parametrize("term", ["x", "strata(x)"])
def test_three_events_against_none_are_no_clear_effect(term):
    frame = {"t": [3, 7, 10] + [12] * 197, "e": [1] * 3 + [0] * 197, "x": [1] * 100 + [0] * 100}
    fit = sample(smooth(f"Surv(t, e) ~ {term}", frame), chains=4)
    assert (bs.contrast(bs.survival(fit, 12, {"x": [0, 1]})) > 0).mean() > 0.02


def test_a_smooth_effect_follows_the_steps_of_coxph(veteran):
    """coxph has −0.0488 (0.0062) for karno up to day 90, and 0.0081 (0.0128) to day 180."""
    fit = sample(smooth("Surv(time, status) ~ trt + prior + tv(karno)", veteran))
    early, late = np.log(limits(bs.hazard_ratio(fit, {"karno": 61}, {"karno": 60}, [20, 130])))
    assert early[0] < -0.0488 < early[1] < -0.02 < 0.0081 < late[1]
    assert "on average" in bs.summary(fit).loc[("hazard ratio", "karno"), "text"]
    assert "karno" not in bs.diagnostics.proportional_hazards(fit).table.index


def test_a_rare_levels_effect_may_change_no_more_than_a_common_ones(veteran):
    frame = veteran.assign(rare=veteran.index == 5)
    fit = sample(smooth("Surv(time, status) ~ tv(rare)", frame), chains=4)
    change = np.log(bs.hazard_ratio(fit, {"rare": 1}, {"rare": 0}, [1, 900])).diff("time")
    # The prior gives an sd of 2 √2.
    assert change.std() < 4


@PAST_FOLLOW_UP
def test_uncertainty_widens_past_each_stratums_own_follow_up():
    time, arm = np.random.default_rng(1).exponential(5, 1000), np.arange(1000) % 2
    limit = np.where(arm, 10, 1)
    fit = sample(
        smooth(
            "Surv(t, e) ~ strata(arm)",
            {"t": np.minimum(time, limit), "e": time < limit, "arm": arm},
        )
    )
    short, long = np.log(bs.hazard(fit, [0.5, 2, 4, 40])).std(("chain", "draw")).values
    assert short[0] < 0.3 < np.sqrt(np.log(1.5)) < short[1] < short[2]
    assert long[2] < 0.3 < 1 < long[3]


def plateau(end):
    rng = np.random.default_rng(1)
    time = np.where(np.arange(600) % 5 < 2, np.inf, rng.exponential(1, 600))
    return {"t": time.clip(max=end), "e": time < end}


@PAST_FOLLOW_UP
def test_a_plateau_gives_the_cured_fraction():
    fit = sample(smooth("Surv(t, e)", plateau(12), cure=True))
    low, high = limits(cured := bs.cure_fraction(fit))
    assert 0.33 < low < 0.4 < high < 0.45
    np.testing.assert_allclose(bs.survival(fit, 1e9), cured)
    assert np.isinf(bs.quantile(fit, 0.8)).mean() > 0.95
    with pytest.raises(ValueError, match="the mean is infinite"):
        bs.rmst(fit, np.inf)


def test_the_user_is_told_when_a_cure_cannot_be_seen():
    model, doubt = smooth("Surv(t, e)", plateau(0.7), cure=True), "cannot tell a cured fraction"
    with pytest.warns(bs.PriorWarning, match=doubt):
        fit = sample(model)
    with pytest.warns(bs.PriorWarning, match=doubt):
        low, high = limits(bs.cure_fraction(fit))
    assert low < 0.05 < 0.4 < high
    with pytest.warns(bs.PriorWarning, match=doubt):
        bs.rmst(fit, 5)


@pytest.mark.parametrize(("size", "steps"), [(40, 4), (2000, 40)])
def test_rounded_times_are_refused_and_their_intervals_are_right(size, steps):
    rounded, grouped = (
        bs.diagnostics.Scenario("weibull", (0.5,), 0.2, way, steps)
        for way in ("rounded", "grouped")
    )
    with pytest.raises(ValueError, match=r"Interval\(left, right\)"):
        smooth(rounded.formula, rounded.simulate(size, 1))
    beta = sample(smooth(grouped.formula, grouped.simulate(size, 1)), chains=4)["posterior"]["beta"]
    assert abs(beta.mean() - 0.5) < 3 * beta.std()


def test_an_outlier_that_the_ranks_pass_over_is_named(veteran):
    odd = pd.DataFrame({"time": [0.5], "status": [0], "karno": [-9999]})
    with pytest.raises(ValueError, match=r"1 row \(position 137\) are so extreme"):
        smooth("Surv(time, status) ~ karno", pd.concat([veteran, odd]))


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("Surv(time, status) ~ strata(time)", {}, "takes up to 60"),
        ("Surv(time, status) ~ age", {"tv_sd": pm.Exponential.dist(1)}, "needs a term tv"),
        ("CompetingRisks(time, status * trt) ~ age", {"cure": True}, "one kind of event"),
        ("Surv(time, status) ~ age + cluster(trt)", {}, "bayesian_bootstrap"),
        ("Interval(time, time / 2, time * 2)", {}, "not after 'time'"),
    ],
)
def test_what_cannot_be_fitted_is_refused(veteran, formula, options, words):
    with pytest.raises(ValueError, match=words):
        smooth(formula, veteran, **options)


def test_other_models_name_this_one_for_intervals_after_entry(veteran):
    for factory in (bs.models.dirichlet_process, bs.models.beta_process):
        with pytest.raises(ValueError, match="smooth_hazard"):
            factory("Interval(time / 4, time / 2, time)", veteran)
