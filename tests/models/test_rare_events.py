"""The reference prior for curves: few events, given=, averages over strata, and causes."""

import arviz as az
import numpy as np
import pandas as pd
import pytest
from every_model import COX_FACTORIES, FACTORIES
from helpers import assert_mean, assert_moments, intake, quick, sample
from scipy import special, stats

import bnpsurv as bs
from bnpsurv.core.bases.pseudo_events import RULE, ReferenceEvents
from bnpsurv.core.curves.interface import CurveRequest

pytestmark = pytest.mark.filterwarnings("ignore:There are no events", "ignore:The data show sep")
DIRICHLET = ("Dirichlet", "observable Dirichlet", "sticks")


def cohort(size, *event_times):
    """Followed to 12, with events in the last rows."""
    rows = np.arange(size)
    time = np.append(np.full(size - len(event_times), 12.0), event_times)
    x = stats.norm.ppf((rows * 37 % size + 0.5) / size)
    return pd.DataFrame(
        {"t": time, "e": time < 12, "x": x, "arm": 2 * rows // size, "site": rows % 5}
    )


def upper_risk(curves):
    return np.quantile(1 - curves.values, 0.975)


@pytest.mark.parametrize("name", FACTORIES)
def test_no_events_and_one_late_event_give_about_jeffreys_limit(name):
    none, one = (sample(FACTORIES[name]("Surv(t, e)", cohort(100, *times))) for times in ([], [11]))
    assert 0.018 < upper_risk(bs.survival(none, 12)) < 0.05
    assert 0.018 < upper_risk(bs.survival(one, 10)) < 0.05


@pytest.mark.parametrize("name", ["beta", "Pólya tree", "lognormal mixture"])
def test_the_limit_falls_as_one_over_n(name):
    fit = sample(FACTORIES[name]("Surv(t, e)", cohort(20_000)))
    assert 1.8 < 20_000 * upper_risk(bs.survival(fit, 12)) < 5


@pytest.mark.parametrize("factory", COX_FACTORIES.values(), ids=COX_FACTORIES)
@pytest.mark.parametrize("terms", ["x + arm", "x + strata(site)"])
def test_the_average_curve_of_a_cox_fit_without_events(factory, terms):
    fit = sample(factory(f"Surv(t, e) ~ {terms}", cohort(100)), 2000)
    assert 0.018 < upper_risk(bs.survival(fit, 12, bs.Population())) < 0.05


@pytest.mark.parametrize("name", ["Dirichlet", "sticks"])
def test_the_dirichlet_process_gives_jeffreys_beta_distribution(name):
    fit = sample(FACTORIES[name]("Surv(t, e)", cohort(30, 2, 5, 5, 9)), 4000)
    for time, deaths in ((1, 0), (5, 3), (12, 4)):
        exact = stats.beta(30.5 - deaths, deaths + 0.5)
        assert_moments(bs.survival(fit, time), exact.mean(), exact.std())
    exact = stats.beta(26.5, 1.5)  # of the 27 who pass time 6
    assert_moments(bs.survival(fit, 10, given=6), exact.mean(), exact.std())


@pytest.mark.parametrize("name", [*COX_FACTORIES, *DIRICHLET, "Pólya tree"])
def test_given_has_a_half_event_of_its_own(name):
    fit = sample(FACTORIES[name]("Surv(t, e)", cohort(103, 1, 2, 3)), 2000)
    assert 0.018 < upper_risk(bs.survival(fit, 12, given=6)) < 0.05
    np.testing.assert_allclose(bs.survival(fit, 6, given=6), 1)


@pytest.mark.parametrize("name", ["beta", "compound Poisson", *DIRICHLET])
def test_an_average_over_strata_has_one_half_event_in_all(name):
    fit = sample(FACTORIES[name]("Surv(t, e) ~ strata(site)", cohort(500)), 2000)
    assert_mean(500 * (1 - bs.survival(fit, 12, bs.Population())), 0.5, slack=0.005)


def test_a_trees_average_does_not_add_up_the_strata():
    fit = sample(bs.models.polya_tree("Surv(t, e) ~ strata(site)", cohort(500)))
    assert 1.8 < 500 * upper_risk(bs.survival(fit, 12, bs.Population())) < 5


@pytest.mark.parametrize("name", ["beta", "Dirichlet", "Pólya tree", "lognormal mixture"])
def test_three_events_against_none_is_no_difference(name):
    fit = sample(FACTORIES[name]("Surv(t, e) ~ arm", cohort(200, 3, 6, 9)), 3000)
    risk = 1 - bs.survival(fit, 12, {"arm": [0, 1]}).values
    assert (risk[..., 1] < risk[..., 0]).mean() > 0.025


@pytest.mark.parametrize("name", ["beta", "observable Dirichlet"])
def test_a_cause_that_one_arm_lacks(name):
    frame = cohort(200, 3, 6, 9).assign(cause=lambda frame: 2 * frame["e"])
    frame.loc[[0, 1, 100], ["t", "cause"]] = 7, 1
    fit = sample(FACTORIES[name]("CompetingRisks(t, cause) ~ strata(arm)", frame), 2000)
    assert 0.018 < upper_risk(1 - bs.cumulative_incidence(fit, 12)[..., 0, 1]) < 0.05


def test_pseudo_events_of_a_case_worked_by_hand():
    """50 enter at 0 and 50 at 1. At 2, 20 die and 40 are censored; at 3, 38 of 40 are."""
    time = np.repeat([2.0, 2, 3, 4], [20, 40, 38, 2])
    data = intake("Surv(a, t, e)", {"a": np.arange(100) % 2, "t": time, "e": np.arange(100) < 20})
    times = np.array([0, 0.5, 1, 1.5, 2, 2.5, 4])
    found = ReferenceEvents(data, RULE).of(0).before(times)
    np.testing.assert_allclose(found, [0, 0.25, 0.25, 0.5, 0.5, 0.67, 0.67], atol=1e-8)
    found = ReferenceEvents(data, RULE).of(0, given=2.0).before(times)
    np.testing.assert_allclose(found, [0, 0, 0, 0, 0, 0.5, 0.5], atol=1e-8)


def test_a_tree_puts_no_events_between_two_bursts():
    fit = sample(
        bs.models.polya_tree(
            "Surv(t, e)", cohort(2000, *np.linspace(0.02, 0.33, 20), *np.linspace(9.9, 10.8, 20))
        )
    )
    curves = bs.survival(fit, [0.33, 9.87])
    assert 2000 * (curves[..., 0] - curves[..., 1]).mean() < 3


def test_a_short_arm_beside_a_long_one_has_its_own_follow_up():
    lifetime = np.tile(stats.expon.ppf((np.arange(100) + 0.5) / 100, scale=8), 2)
    limit = np.repeat([1.0, 10.0], 100)
    frame = {"t": np.minimum(lifetime, limit), "e": lifetime < limit, "arm": limit > 1}
    fit = quick(bs.models.stick_breaking("Surv(t, e) ~ arm", frame, kernel="weibull"), 200)
    short, long = bs.summary(fit).loc["median", "text"]
    assert short.startswith("not reached")
    assert long[0].isdigit()
    with pytest.warns(bs.PriorWarning, match=r"past the end of follow-up \(1 for 'arm=False'\)"):
        bs.survival(fit, 5)


def test_a_mixture_names_a_group_without_events_and_separation():
    with pytest.warns(bs.PriorWarning, match="no events in a group of 'arm'"):
        bs.models.stick_breaking("Surv(t, e) ~ arm + x", cohort(200, 3, 6), kernel="weibull")
    with pytest.warns(bs.PriorWarning, match="separation in 'x'"):
        bs.models.stick_breaking("Surv(t) ~ x", {"t": range(1, 9), "x": range(8)}, kernel="weibull")


def test_rounded_times_among_intervals_are_refused():
    counts = [12, 6, 2, 3, 3, 2, 3, 2, 4, 2, 5]
    left = np.repeat([1, 2, 3, 4, 1, 2, 4, 0, 0, 0, 0], counts)
    right = np.repeat([1, 2, 3, 4, np.inf, np.inf, np.inf, 1, 2, 3, 4], counts)
    with pytest.raises(ValueError, match="12 events share the time 1"):
        bs.models.polya_tree("Interval(left, right)", {"left": left, "right": right})


def test_rows_censored_before_the_first_event_do_not_alarm_loo(veteran):
    veteran["time"] = veteran["time"].astype(float)
    veteran.loc[:9, ["time", "status"]] = 0.5, 0
    fit = bs.compute_log_likelihood(
        sample(bs.models.beta_process("Surv(time, status) ~ trt", veteran))
    )
    assert (az.loo(fit, pointwise=True).pareto_k[:10] < 0.7).all()


@pytest.mark.parametrize("name", ["beta", "Dirichlet", "Pólya tree", "exponential"])
def test_two_data_sets_with_one_seed_get_independent_draws(name, veteran):
    first, second = (
        bs.survival(sample(FACTORIES[name]("Surv(time, status)", rows)), 100).values.ravel()
        for _, rows in veteran.groupby("trt")
    )
    assert abs(np.corrcoef(first, second)[0, 1]) < 4.5 / np.sqrt(len(first) / 2)


@pytest.mark.parametrize("name", ["beta", "gamma", "compound Poisson"])
@pytest.mark.parametrize("terms", ["arm", "strata(arm)"])
def test_a_named_family_does_not_bend_a_plateau(name, terms):
    rng, arm = np.random.default_rng(1), np.arange(600) % 2
    lifetime = -np.log1p(-np.minimum(rng.exponential(size=600) / (0.6 + 0.3 * arm), 0.999999))
    limit = rng.uniform(5, 9, 600)
    frame = {"t": np.minimum(lifetime, limit), "e": lifetime < limit, "arm": arm}
    fit = sample(FACTORIES[name](f"Surv(t, e) ~ {terms}", frame, base="weibull"))
    curves = bs.survival(fit, 8, {"arm": [0, 1]})
    classical = bs.diagnostics.kaplan_meier("Surv(t, e) ~ arm", frame)([8]).values[:, 0]
    assert (
        abs(curves.mean(("chain", "draw")) - classical) < 0.75 * curves.std(("chain", "draw"))
    ).all()
    assert 3 < fit["posterior"]["base_scale"].median() < 30


def test_the_default_tree_against_importance_sampling_from_its_prior():
    frame = {"l": [1, 0, 2, 0.5, 4], "r": [1, 1.5, np.inf, 3, np.inf]}
    model = bs.models.polya_tree("Interval(l, r)", frame, depth=3)
    law, count = model.bnpsurv_spec.law, 200_000
    alpha, rng = law._alpha({})[0], np.random.default_rng(0)
    logs = (
        np.log(rng.gamma(alpha + 1, size=(count, 7, 2)))
        - rng.exponential(size=(count, 7, 2)) / alpha
    )
    draws = {"split_logit": (logs[..., 0] - logs[..., 1])[:, None]}
    with np.errstate(all="ignore"):
        share = special.softmax(law.log_likelihood(draws))
    curves = law.curves(draws, law.data.rows[:1], CurveRequest(0, 3))
    values = np.exp(curves.log_survival(np.array([2.5])))[:, 0, 0]
    error = np.sqrt(share**2 @ (values - share @ values) ** 2)
    assert_mean(bs.survival(sample(model, 3000), 2.5), share @ values, slack=3 * error)


def test_the_rate_past_follow_up_does_not_depend_on_given(veteran):
    data = intake("Surv(time, status)", veteran)
    rates = {ReferenceEvents(data, RULE).of(0, given).last_rate for given in (None, 998, 999, 2000)}
    assert len(rates) == 1


def test_a_family_does_not_spike_where_every_event_is_tied():
    fit = sample(bs.models.beta_process("Surv(t)", {"t": [5.0] * 30}, base="weibull"))
    assert fit["posterior"].attrs["route"] == "independence"
    assert fit["posterior"]["base_shape"].median() < 2
