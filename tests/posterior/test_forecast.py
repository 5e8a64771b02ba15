"""Forecasts against closed forms, against the curves, and by counts against one by one."""

import numpy as np
import pandas as pd
import pytest
from every_model import FACTORIES
from helpers import PAST_FOLLOW_UP, assert_mean, axes_of, quick, sample
from scipy import stats

import bnpsurv as bs
from bnpsurv.core.curves.interface import CurveRequest, Curves
from bnpsurv.posterior.fit import open_fit

pytestmark = PAST_FOLLOW_UP


@pytest.fixture
def trial():
    rng = np.random.default_rng(1)
    arm, limit = np.arange(120) % 2, rng.uniform(0.2, 2, 120).round(1)
    lifetime, leaves = rng.weibull(1.5, 120) * (1.5 + arm), rng.exponential(8, 120)
    time = np.minimum(np.minimum(lifetime, leaves), limit)
    columns = {"arm": np.array(["A", "B"])[arm], "time": time, "event": 1 * (lifetime == time)}
    return pd.DataFrame(columns | {"lost": 1 * (leaves == time)})


def exponential_fit(frame, **options):
    model = bs.models.exponential_gamma("Surv(time, event)", frame, shape=2, rate=3, **options)
    return sample(model, 2000)


def posterior_of(frame):
    counts = frame.get("n", 1)
    return 2 + (frame["event"] * counts).sum(), 3 + (frame["time"] * counts).sum()


@pytest.mark.quick
@pytest.mark.parametrize("copies", [1, 10**6])
def test_counts_have_the_moments_of_the_closed_form(trial, copies):
    trial["n"] = np.where(trial["event"], 1, copies)
    (a, b), size = posterior_of(trial), copies * (trial["event"] == 0).sum()
    times = np.array([0.5, 3.0]) * copies
    events = bs.forecast(exponential_fit(trial, counts="n"), random_seed=1).events(times)
    once, twice = (np.exp(-a * np.log1p(k * times / b)) for k in (1, 2))
    assert_mean(events, size * (1 - once))
    assert_mean(
        (events - size * (1 - once)) ** 2, size * (once - twice) + size**2 * (twice - once**2)
    )


@pytest.mark.parametrize("copies", [1, 500])
def test_waits_have_the_law_of_an_order_statistic(trial, copies):
    fit = exponential_fit(trial.assign(n=np.where(trial["event"], 1, copies)), counts="n")
    size, ranks = copies * (trial["event"] == 0).sum(), np.array([1, 40 * copies])
    waits = bs.forecast(fit, random_seed=1).time_to(ranks).values
    chances = -np.expm1(-waits * bs.hazard(fit, [1]).values[..., 0])
    levels = stats.beta.cdf(chances, ranks, size + 1 - ranks)
    assert_mean(np.concatenate([levels, levels**2], axis=-1), [1 / 2, 1 / 2, 1 / 3, 1 / 3])


def test_dropout_lag_enrolment_and_a_limit_against_the_closed_form(trial):
    fit, followed = exponential_fit(trial), trial[(trial["event"] == 0) & (trial["lost"] == 0)]
    rate = bs.hazard(fit, [1]).values[..., 0]
    future = bs.forecast(
        fit,
        trial,
        followed=trial["lost"] == 0,
        dropout=0.4,
        lag=0.3,
        max_time=2.5,
        enrol={"start": [0.5] * 30 + [9]},
        random_seed=1,
    )
    spans = np.append(np.minimum(1.3, 2.5 - followed["time"]), [0.5] * 30)
    expected = (rate / (rate + 0.4) * -np.expm1(-(rate + 0.4) * spans)).sum(axis=-1)
    assert_mean(future.events(1.0) - expected, 0)


def test_a_learned_dropout_rate_and_random_arrivals(trial):
    fit = exponential_fit(trial)
    rate, size = (
        bs.hazard(fit, [1]).values[..., 0, 0],
        ((trial["event"] | trial["lost"]) == 0).sum(),
    )
    leaving = (
        stats.gamma.ppf(np.linspace(0.0005, 0.9995, 1000), trial["lost"].sum() + 0.5)
        / trial["time"].sum()
    )
    ever = size * (rate[..., None] / (rate[..., None] + leaving)).mean(axis=-1)
    assert_mean(bs.forecast(fit, trial, dropout="lost", random_seed=1).events(1e4) - ever, 0)
    arrivals = bs.forecast(fit, followed=False, enrol=300, enrol_rate=[10, 30], random_seed=1)
    assert_mean(arrivals.events(2.0) - 20 * (2 + np.expm1(-2 * rate) / rate), 0)


@pytest.mark.parametrize(
    ("name", "terms"),
    [
        *((name, "arm") for name in FACTORIES),
        ("smooth hazard", "tv(arm)"),
        ("beta", "frailty(arm)"),
    ],
)
def test_each_subject_goes_on_along_their_own_curve(trial, name, terms):
    fit = quick(FACTORIES[name](f"Surv(time, event) ~ {terms}", trial), 300)
    chosen = (trial["event"] == 0) & (trial["time"] < 1.5)
    future = bs.forecast(fit, followed=chosen, max_time=1.5, random_seed=1)
    # The default prior for curves with jumps adds its part of an event after the earliest start.
    starts = trial["time"][chosen].values
    curves = bs.survival(fit, [*starts, 1.5], trial[chosen], given=starts.min()).values
    risk = 1 - curves[..., -1] / np.diagonal(curves, axis1=2, axis2=3)
    assert_mean(future.events(5.0) - risk.sum(axis=-1), 0)
    np.testing.assert_array_equal(future.time_to(4) <= 0.2, future.events(0.2) >= 4)


@pytest.mark.parametrize(("terms", "cure"), [("arm", False), ("arm", True), ("tv(arm)", False)])
def test_the_closed_form_inverse_is_the_quantile_of_the_curve(trial, terms, cure):
    fit = open_fit(quick(bs.models.smooth_hazard(f"Surv(time, event) ~ {terms}", trial, cure=cure)))
    curves = fit.law.curves(fit.draws, fit.law.data.rows, CurveRequest(0, np.inf))
    starts = np.append(-1, trial["time"][1:] * 2)
    falls = np.random.default_rng(1).exponential(2, (fit.count, len(trial)))
    found = curves.lifetimes(starts, falls)
    np.testing.assert_allclose(found, Curves.lifetimes(curves, starts, falls), rtol=1e-6)
    assert np.isinf(found).any() == cure


def test_large_rows_agree_with_their_subjects_under_competing_risks(trial):
    trial["cause"] = trial["event"] + 2 * trial["lost"]
    fit = quick(bs.models.smooth_hazard("CompetingRisks(time, cause) ~ arm", trial), 400)
    rows = pd.DataFrame({"arm": ["A", "B"], "start": [0, 0.5]})
    options = {"followed": False, "dropout": 0.3, "cause": 2, "max_time": 1.8, "random_seed": 1}
    each = bs.forecast(fit, enrol=rows.loc[[0, 1] * 2600], **options).events([0.4, 2])
    counted = quick(
        bs.models.smooth_hazard("CompetingRisks(time, cause) ~ arm", trial.assign(n=1), counts="n"),
        400,
    )
    together = bs.forecast(counted, enrol=rows.assign(n=2600), **options).events([0.4, 2])
    assert_mean(each - together, 0)
    assert bs.forecast(fit, cause=2).events_so_far == trial["lost"].sum()


def test_warranty_returns_and_b10_life():
    rng, rows = np.random.default_rng(1), []
    for age in range(1, 25):
        month = np.ceil(70 * rng.weibull(1.5, 2000))
        rows += [(k - 1, k, (month == k).sum()) for k in range(1, age + 1)]
        rows.append((age, np.inf, (month > age).sum()))
    field = pd.DataFrame(rows, columns=["left", "right", "n"])
    fit = sample(bs.models.smooth_hazard("Interval(left, right)", field, counts="n"), 500, 4)
    working, life = field[np.isinf(field["right"])], stats.weibull_min(1.5, scale=70)
    true = working["n"] @ (
        1 - life.sf((working["left"] + 3).clip(upper=24)) / life.sf(working["left"])
    )
    future = bs.forecast(fit, field, max_time=24, random_seed=1)
    for draws, truth in ((future.events(3), true), (bs.quantile(fit, 0.1), life.ppf(0.1))):
        assert abs(draws.mean() - truth) < 3 * draws.std() < 0.2 * truth
    frame = next(future.completed(until=3))
    assert frame["n"].sum() == 48_000
    assert (frame["left"][np.isinf(frame["right"])].unique() == np.arange(4, 25)).all()


@pytest.mark.quick
def test_jumps_past_follow_up_are_refused_and_a_smooth_hazard_says_when_it_goes_there(trial):
    fit = quick(bs.models.beta_process("Surv(time, event)", trial))
    with pytest.raises(ValueError, match=r"at once.*smooth_hazard"):
        bs.forecast(fit)
    early = bs.forecast(fit, followed=trial["time"] < 1)
    assert early.events(0.9).max() > 0
    for question in (lambda: early.events(1.5), lambda: early.time_to(30)):
        with pytest.raises(ValueError, match="smooth_hazard"):
            question()
    smooth = bs.forecast(quick(bs.models.smooth_hazard("Surv(time, event)", trial)))
    with pytest.warns(bs.PriorWarning, match="of the events within 5 fall past"):
        smooth.events(5)


@pytest.mark.parametrize(
    "outcome",
    ["Surv(time, event)", "Surv(days / 365, state == 'dead')", "Surv(end - day, CNSR == 0)"],
)
def test_completed_data_is_the_users_frame_carried_on(trial, outcome):
    trial = trial.assign(days=trial["time"] * 365, day=np.arange(120.0), CNSR=1 - trial["event"])
    trial = trial.assign(
        end=trial["day"] + trial["time"], state=np.where(trial["event"], "dead", "alive")
    )
    trial.index = trial.index[::-1]
    fit = quick(bs.models.smooth_hazard(outcome, trial))
    new = {"arm": ["B"] * 8, "day": 200.0, "start": np.arange(8) / 10}
    future = bs.forecast(fit, trial, dropout="lost", enrol=new, random_seed=1)
    is_over = ((trial["event"] | trial["lost"]) == 1).values
    for frame, wait in zip(future.completed(events=9), future.time_to(9).values[0], strict=True):
        assert len(frame) == 120 + (new["start"] < wait).sum()
        old = frame[:120]
        pd.testing.assert_frame_equal(
            old[is_over], trial.reset_index(drop=True)[is_over], check_dtype=False
        )
        assert (
            bs.diagnostics.kaplan_meier(outcome, frame).table["events"].sum()
            == future.events_so_far + 9
        )
        if outcome == "Surv(time, event)":
            going = (old["event"] | old["lost"]).values == 0
            np.testing.assert_allclose(old["time"][going], trial["time"][going] + wait)


def test_the_probability_of_success_is_the_share_of_futures_that_pass(trial):
    future = bs.forecast(
        quick(bs.models.smooth_hazard("Surv(time, event) ~ arm", trial), 100), trial
    )
    share = future.success(
        lambda frame: frame["event"].sum() >= future.events_so_far + 14, until=0.4
    )
    assert 0 < share == (future.events(0.4) >= 14).mean() < 1
    with pytest.raises(TypeError, match="True or False"):
        future.success(lambda frame: 0.03, until=1)


def test_the_plot_shows_the_total_and_the_wait_for_a_target(trial):
    future = bs.forecast(quick(bs.models.smooth_hazard("Surv(time, event)", trial), 100))
    (plot,) = axes_of(future.plot(3, target=future.events_so_far + 10))
    times, median = plot.lines[0].get_data()
    np.testing.assert_array_equal(
        median, future.events_so_far + bs.tidy(future.events(times))["estimate"]
    )
    np.testing.assert_allclose(plot.lines[2].get_xdata(), bs.band(future.time_to(10)))
    assert "past follow-up" in plot.get_legend().get_texts()[-1].get_text()


def test_periods_of_one_subject_are_continued_once():
    heart, formula = bs.datasets.load("heart"), "Surv(start, stop, event) ~ transplant"
    assert "for 28 subjects" in repr(
        bs.forecast(quick(bs.models.smooth_hazard(formula, heart, subject="id")))
    )
    with pytest.raises(ValueError, match="subject="):
        bs.forecast(quick(bs.models.smooth_hazard(formula, heart)))


def test_rows_that_the_fit_dropped_do_not_shift_the_others(trial):
    trial.loc[:9, "arm"] = None
    with pytest.warns(bs.DataWarning):
        fit = quick(bs.models.smooth_hazard("Surv(time, event) ~ arm", trial, missing="drop"))
    size = ((trial["event"] | trial["lost"]) == 0)[10:].sum()
    for options in ({"data": trial, "dropout": "lost"}, {"followed": trial["lost"] == 0}):
        assert f"for {size} subjects" in repr(bs.forecast(fit, **options))


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda f, d: bs.forecast(f, d.sort_values("time")), "in the same order"),
        (lambda f, d: bs.forecast(f, d.assign(arm="A")), "differs in 60 rows"),
        (lambda f, d: bs.forecast(f, d, dropout=d["lost"].sort_values()), "index of dropout"),
        (lambda f, d: bs.forecast(f, d, dropout=True), "takes a rate"),
        (lambda f, d: bs.forecast(f, dropout="lost"), "pass the frame"),
        (lambda f, d: bs.forecast(f, d, followed="arm"), "holds text"),
        (lambda f, d: bs.forecast(f, d, followed="time"), "0/1"),
        (lambda f, d: bs.forecast(f, followed=[True] * 5), "5 values"),
        (lambda f, d: bs.forecast(f, followed=False), "Nobody"),
        (lambda f, d: bs.forecast(f, dropout=-1), "not negative"),
        (lambda f, d: bs.forecast(f, lag=-1), "lag is negative"),
        (lambda f, d: bs.forecast(f, enrol={"arm": "A"}), "Say when they enrol"),
        (lambda f, d: bs.forecast(f, enrol=5, enrol_rate=1), "column 'arm'"),
        (lambda f, d: bs.forecast(f, cause=2), "no cause"),
        (lambda f, d: bs.forecast(f).time_to(120), "Count from the cut-off"),
        (lambda f, d: bs.forecast(f).time_to(0), "whole number"),
        (lambda f, d: bs.forecast(f).completed(until=1), "data="),
        (lambda f, d: bs.forecast(f, d).completed(), "Say when"),
    ],
)
def test_errors_name_the_cause(trial, ask, message):
    fit = quick(bs.models.exponential_gamma("Surv(time, event) ~ arm", trial))
    with pytest.raises(ValueError, match=message):
        ask(fit, trial)
