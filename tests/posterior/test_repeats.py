"""Repeated events. Figures from R are those of survival 3.5-3."""

import numpy as np
import pandas as pd
import pytest
from helpers import assert_mean, axes_of, quick, sample
from scipy import special, stats

import bnpsurv as bs
from benchmarks.calibration.histories import COUNTS, Histories
from bnpsurv.core.numerics.arrays import select_draws
from bnpsurv.posterior.fit import open_fit

REPEATS, ARMS, DRAWS = "Surv(start, stop, event)", {"rx": [1, 2]}, ("chain", "draw")
MEANS = [[0.716828, 1.856293], [0.447374, 1.226777]]
ERRORS = np.array([[0.140584, 0.299620], [0.134774, 0.289960]])
WITH_DEATH = pd.DataFrame(
    {
        "id": [1, 1, 1, 2, 3, 3, 4, 4],
        "start": [0, 1, 2, 0, 0, 2, 0, 3],
        "stop": [1, 2, 4, 1, 2, 3, 3, 4],
        "kind": [
            "infection",
            "infection",
            "none",
            "death",
            "infection",
            "death",
            "infection",
            "none",
        ],
    }
)
KINDS = "CompetingRisks(start, stop, kind, censored='none')"


@pytest.fixture
def bladder():
    return bs.datasets.load("bladder")


def test_mean_counts_against_r(bladder):
    fit = sample(
        bs.models.bayesian_bootstrap(f"{REPEATS} ~ strata(rx)", bladder, subject="id"), 2000
    )
    counts = bs.mean_events(fit, [12, 30])
    assert (np.abs(counts.mean(DRAWS) - MEANS) < 0.25 * ERRORS).all()
    np.testing.assert_allclose(counts.std(DRAWS), ERRORS, rtol=0.1)
    plot, at_risk = axes_of(bs.plot_mean_events(fit, until=30, censoring=False))
    np.testing.assert_allclose(
        [line.get_ydata()[-1] for line in plot.lines[1:4:2]], np.array(MEANS)[:, 1], atol=1e-6
    )
    assert at_risk.texts[0].get_text() == "47"
    assert bs.summary(fit).loc["subjects", "estimate"].tolist() == [47, 38]
    for ask in (bs.survival, bs.quantile):
        with pytest.raises(ValueError, match=r"mean rate of repeated events.*mean_events"):
            ask(fit)
    with pytest.raises(ValueError, match="do not come from a likelihood"):
        bs.loo(fit)


def test_coefficients_against_r(bladder):
    fit = sample(
        bs.models.bayesian_bootstrap(f"{REPEATS} ~ rx + number", bladder, subject="id"), 2000
    )
    beta, errors = fit["posterior"]["beta"], np.array([0.268490, 0.0608777])
    assert (np.abs(beta.mean(DRAWS) - [-0.464499, 0.181609]) < 0.25 * errors).all()
    np.testing.assert_allclose(beta.std(DRAWS), errors, rtol=0.1)
    assert bs.diagnostics.bernstein_von_mises(fit).verdict == "holds"


def test_rows_that_look_like_histories_are_not_passed_off_as_subjects(bladder):
    with pytest.warns(bs.DataWarning, match="too narrow.*subject="):
        fit = sample(bs.models.beta_process(f"{REPEATS} ~ rx", bladder))
    assert bs.summary(fit).loc["rows", "estimate"].item() == 178
    report = bs.diagnostics.bernstein_von_mises(fit)
    assert (report.verdict, "Refit with subject=" in repr(report)) == ("doubtful", True)
    with pytest.raises(ValueError, match="Fit start-stop rows with subject="):
        bs.mean_events(fit, 12)


@pytest.mark.parametrize("first", ["infection", "death"])
def test_death_stops_the_count_whichever_acts_first_at_a_tie(first):
    """Of 4 subjects, 1 is infected at time 1; of the ¾ alive, ⅔ are at 2, and ⅓ at 3."""
    levels = list(dict.fromkeys([first, "infection", "death", "none"]))
    frame = WITH_DEATH.assign(kind=pd.Categorical(WITH_DEATH["kind"], levels), n=10**8)
    fit = quick(bs.models.bayesian_bootstrap(KINDS, frame, subject="id", counts="n"))
    np.testing.assert_allclose(
        bs.mean_events(fit, [1, 2, 3]).mean(DRAWS), [[1 / 4, 3 / 4, 1]], atol=1e-4
    )
    np.testing.assert_allclose(bs.mean_events(fit, 3, given=1).mean(), 1, atol=1e-4)
    np.testing.assert_allclose(bs.state_occupancy(fit, 3).mean(DRAWS), [[0.5, 0.5]], atol=1e-4)
    line = axes_of(bs.plot_mean_events(fit, censoring=False))[0].lines[1]
    assert line.get_ydata()[-1] == pytest.approx(1)
    assert bs.transition_table(fit).loc["at risk", "censored"] == 2 * 10**8


def test_a_frailty_gives_the_mean_over_subjects_and_scores_each_once(bladder):
    model = bs.models.smooth_hazard(f"{REPEATS} ~ rx + frailty(id)", bladder, subject="id")
    fit = sample(model, 1000, 4)
    some = fit.isel(draw=slice(20))
    posterior, one = some["posterior"], {"rx": 1, "id": 1}
    factor = np.exp(posterior["frailty_sd"] ** 2 / 2 - posterior["frailty"].values[..., 0])
    expected = bs.cumulative_hazard(some, 30, one).values[..., 0] * factor
    np.testing.assert_allclose(bs.mean_events(some, 30, {"rx": 1})[..., 0], expected, rtol=1e-5)
    assert bs.summary(some, ARMS).loc["subjects", "estimate"].tolist() == [47, 38]
    # The first subject is followed to time 1 without an event.
    scores = bs.compute_log_likelihood(some)["log_likelihood"]["outcome"]
    np.testing.assert_allclose(
        np.exp(scores[..., :1]), bs.survival(some, 1, bs.AverageCluster({"rx": 1}))
    )
    found = bs.loo(fit.isel(draw=slice(None, None, 4)))
    assert (found.n_data_points, found.pareto_k.max() < found.good_k) == (85, True)


def test_survival_under_a_frailty_is_that_of_the_first_event(bladder):
    fit = quick(bs.models.beta_process(f"{REPEATS} ~ rx + frailty(id)", bladder, subject="id"))
    line = axes_of(bs.plot_survival(fit, ARMS, until=30, censoring=False))[0].lines[1]
    first = bs.diagnostics.kaplan_meier("Surv(stop, event) ~ rx", bladder[bladder["enum"] == 1])
    assert line.get_ydata()[-1] == pytest.approx(first(30)[0].item())


@pytest.mark.parametrize("factory", [bs.models.beta_process, bs.models.smooth_hazard])
def test_the_gradient_in_a_frailty_and_its_power_on_death(factory):
    design = COUNTS["with death"]
    model = factory(design.formula(""), design.simulate(np.random.default_rng(1)), subject="id")
    fit = open_fit(quick(model, 2))
    draws = select_draws(fit.draws, [0])
    slopes = fit.law.gradient(draws)[1]
    for name in ("frailty", "frailty_power"):
        step = 1e-5 * np.cos(np.arange(draws[name].size))
        above, below = (
            fit.law.log_likelihood(draws | {name: draws[name] + s}) for s in (step, -step)
        )
        assert (above - below).item() / 2 == pytest.approx(slopes[name] @ step, rel=1e-5)


def test_the_prior_does_not_shrink_the_counts_of_a_few_busy_machines():
    design = Histories((), 8, ((0, 0, 80.0, 1.0),), dropout=0, variance=0.01)
    frame = design.simulate(np.random.default_rng(1))
    counts = bs.mean_events(sample(bs.models.bayesian_bootstrap(REPEATS, frame, subject="id")), 1)
    each = frame.groupby("id")["event"].sum()
    # Half a machine that never failed would take off about two standard errors.
    assert abs(counts.mean() - each.mean()) < 0.25 * each.sem()
    width = np.diff(stats.t.interval(0.95, 7, scale=each.sem())).item()
    assert 0.9 * width < np.diff(bs.band(counts).values).item() < 1.25 * width
    with pytest.raises(ValueError, match="one subject"):
        bs.models.bayesian_bootstrap(REPEATS, frame[frame["id"] == 0], subject="id")


def test_no_events_in_any_subject_give_jeffreys_interval():
    frame = {"id": range(200), "start": [0] * 200, "stop": [1] * 200, "event": [0] * 200}
    with pytest.warns(bs.PriorWarning, match="no events"):
        fit = sample(bs.models.bayesian_bootstrap(REPEATS, frame, subject="id"), 4000)
    upper = stats.gamma.ppf(0.9, 0.5) / 200
    assert_mean(bs.mean_events(fit, 1) < upper, special.gammainc(0.5, 200 * upper))
