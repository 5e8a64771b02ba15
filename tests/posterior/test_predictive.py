import arviz as az
import numpy as np
import pytest
from every_model import FACTORIES
from helpers import PAST_FOLLOW_UP, assert_mean, quick, sample
from scipy import stats

import bnpsurv as bs
from bnpsurv.diagnostics import Scenario


@pytest.mark.parametrize(
    "name",
    ["beta", "observable Dirichlet", "sticks", "Pólya tree", "Weibull mixture", "exponential"],
)
@PAST_FOLLOW_UP
def test_predicted_times_follow_each_draws_curve(leukemia, name):
    fit = quick(FACTORIES[name]("Surv(weeks, relapse) ~ arm", leukemia), 300)
    times, curves = bs.posterior_predictive(fit, 1), bs.survival(fit, 10, leukemia)
    assert_mean(((times > 10).values - curves.values).mean(axis=-1), 0)


def test_predicted_times_follow_each_rows_own_given_and_say_when_the_prior_decides(leukemia):
    fit = quick(bs.models.beta_process("Surv(weeks, relapse) ~ arm", leukemia), 400)
    with pytest.warns(bs.PriorWarning, match="past the end of follow-up.*smooth_hazard"):
        times = bs.posterior_predictive(fit, 1, given=leukemia["weeks"] / 2)
    assert (times > leukemia["weeks"].values / 2).all()
    assert (times["follow_up"] == 35).all()
    with pytest.raises(ValueError, match="2 values, and the fit 42 rows"):
        bs.posterior_predictive(fit, given=[1, 2])


@PAST_FOLLOW_UP
def test_predicted_times_come_after_entry():
    heart = bs.datasets.load("heart")
    fit = quick(bs.models.beta_process("Surv(start, stop, event) ~ age", heart))
    assert (bs.posterior_predictive(fit, 1) > heart["start"].values).all()


@pytest.mark.parametrize("name", ["beta", "Pólya tree", "lognormal mixture"])
@PAST_FOLLOW_UP
def test_scores_are_probabilities_of_common_intervals(leukemia, name):
    fit = bs.compute_log_likelihood(quick(FACTORIES[name]("Surv(weeks, relapse) ~ arm", leukemia)))
    scores = fit["log_likelihood"]["outcome"]
    assert scores.attrs["edges"].tolist() == [8, 23]
    early, late = bs.survival(fit, [8, 23], leukemia).transpose("time", ...).values
    own = np.diagonal(bs.survival(fit, leukemia["weeks"], leukemia).values, axis1=2, axis2=3)
    expected = np.where(
        leukemia["relapse"] == 0, own, np.where(leukemia["weeks"] <= 8, 1 - early, early - late)
    )
    np.testing.assert_allclose(np.exp(scores), expected, atol=1e-12)


def test_a_cause_is_scored_by_its_incidence():
    frame = bs.datasets.load("melanoma")
    fit = bs.compute_log_likelihood(
        quick(bs.models.beta_process("CompetingRisks(days, status, censored=2) ~ ulc", frame))
    )
    scores = fit["log_likelihood"]["outcome"]
    row = frame.query("status == 3 and days > 1000").index[0]
    edges = scores.attrs["edges"]
    index = np.searchsorted(edges, frame["days"][row])
    expected = (
        bs.cumulative_incidence(fit, edges[index - 1 : index + 1], frame.loc[[row]])
        .sel(cause="3")
        .diff("time")
    )
    np.testing.assert_allclose(np.exp(scores.sel(subject=row)), expected[:, :, 0, 0])


@PAST_FOLLOW_UP
def test_loo_against_real_refits():
    frame = Scenario(coefficients=(0.7,)).simulate(60, 1)
    prior = {"base": stats.expon(), "coef_sd": 2, "reference": {"x1": 0}}
    fit = bs.compute_log_likelihood(
        sample(bs.models.beta_process("Surv(time, event) ~ x1", frame, **prior), 4000)
    )
    edges, refits = np.append(0, fit["log_likelihood"]["outcome"].attrs["edges"]), []
    for row, (time, event) in frame[["time", "event"]].iterrows():
        other = sample(
            bs.models.beta_process("Surv(time, event) ~ x1", frame.drop(row), **prior),
            curves=False,
            random_seed=row,
        )
        index = np.searchsorted(edges, time)
        curve = bs.survival(
            other, edges[index - 1 : index + 1] if event else [time], frame.loc[[row]]
        ).values[:, :, 0]
        refits.append(curve[..., 0] - curve[..., 1] * event if event else curve[..., 0])
    means = np.mean(refits, axis=(1, 2))
    errors = np.std(refits, axis=(1, 2)) / means / np.sqrt(1000)  # of the log, at ESS 1,000
    # Importance sampling has an error of its own, of about the same size.
    assert abs(az.loo(fit).elpd - np.log(means).sum()) < 4.5 * np.sqrt(2 * errors @ errors)


def test_loo_prefers_the_true_model_and_outcomes_cannot_be_mixed():
    frame = Scenario("bathtub", (0.8, 0.0)).simulate(400, 1)
    fits = {
        "true": sample(bs.models.beta_process("Surv(time, event) ~ x1", frame)),
        "wrong covariate": sample(bs.models.beta_process("Surv(time, event) ~ x2", frame)),
        "wrong shape": sample(bs.models.exponential_gamma("Surv(time, event)", frame)),
    }
    assert bs.compare(fits).index.tolist() == az.compare(fits).index.tolist() == list(fits)
    other = sample(bs.models.beta_process("Surv(time) ~ x1", frame))
    with pytest.raises(ValueError, match="different outcomes"):
        bs.compare(fits | {"other outcome": other})
