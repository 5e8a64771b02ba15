"""Validation against R (survival 3.5-3), scikit-survival, and sums over all pairs."""

from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from every_model import FACTORIES
from helpers import PAST_FOLLOW_UP, axes_of, quick, sample

import bnpsurv as bs
from bnpsurv.diagnostics import cross_validate, validate
from bnpsurv.diagnostics.validation.concordance import Ranking
from bnpsurv.diagnostics.validation.horizon import Horizon

PBC = "Surv(time, status == 2) ~ age + edema + log(bili) + log(albumin) + log(protime)"


@pytest.fixture
def pbc():
    return bs.datasets.load("pbc")


@pytest.mark.quick
def test_pbc_outside_the_trial(pbc):
    """The references are for the maximum likelihood fit, so a tenth of an error is allowed."""
    fit = sample(bs.models.beta_process(PBC, pbc[pbc["id"] <= 312]))
    found = validate(fit, pbc[pbc["id"] > 312], 1826)
    scores = found.scores.loc[["concordance", "slope", "brier", "auc"]]
    assert (abs(scores["estimate"] - [0.786, 0.85656, 0.14723, 0.84790]) < 0.1 * scores["se"]).all()
    np.testing.assert_allclose(scores["se"][:2], [0.0366, 0.154431], rtol=0.03)
    (plot,) = axes_of(found.plot())
    np.testing.assert_array_equal(
        plot.containers[0][0].get_xydata(), found.calibration[["predicted", "observed"]]
    )


def test_concordance_is_that_of_r_on_tied_data(veteran):
    veteran["month"] = np.ceil(veteran["time"] / 30)
    fit = quick(bs.models.beta_process("Surv(month, status) ~ karno", veteran))
    scores = validate(fit, veteran, 9).scores
    np.testing.assert_allclose(
        scores.loc["concordance", ["estimate", "se"]],
        [0.733140907898189, 0.0270260630037991],
        1e-12,
    )
    assert scores.loc["uno_concordance", "estimate"] == pytest.approx(0.726880987856733, 1e-12)
    weighted = validate(fit, veteran, 9, weights="age").scores.loc[
        "concordance", ["estimate", "se"]
    ]
    np.testing.assert_allclose(weighted, [0.73118043875668, 0.0276020220015147], 1e-12)
    colon = bs.datasets.load("colon").assign(year=lambda frame: np.ceil(frame["time"] / 365))
    scores = validate(
        quick(bs.models.beta_process("Surv(year, status) ~ extent", colon)), colon, 7
    ).scores
    np.testing.assert_allclose(
        scores["estimate"][:2], [0.553952927798338, 0.553577606114972], 1e-12
    )


def test_concordance_is_that_of_r_on_start_stop_rows():
    heart = bs.datasets.load("heart")
    fit = quick(bs.models.beta_process("Surv(start, stop, event) ~ age", heart, subject="id"))
    found = validate(fit, heart, 365, subject="id").scores.loc["concordance", ["estimate", "se"]]
    np.testing.assert_allclose(found, [0.575459172383271, 0.0364389983088519], 1e-12)
    with pytest.raises(ValueError, match="subject="):
        validate(fit, heart, 365)
    with pytest.raises(ValueError, match="periods of the same subjects"):
        cross_validate(bs.models.beta_process, "Surv(start, stop, event) ~ age", heart, 365)


def tied_causes(size=60):
    rng = np.random.default_rng(1)
    return rng.integers(1, 9, size) * 1.0, rng.integers(0, 3, size), rng.integers(1, 9, size) / 10


def test_scores_at_tau_are_their_sums_over_pairs():
    time, status, risk = tied_causes()
    lost = [
        ((time == s) & (status == 0)).sum() / ((time > s) | ((time == s) & (status == 0))).sum()
        for s in range(1, 6)
    ]
    kept = np.cumprod([1, *(1 - np.array(lost))])[np.minimum(time, 6).astype(int) - 1]
    mass, case = ((status > 0) | (time >= 6)) / kept, (status == 1) & (time <= 6)
    order = (1 + np.sign(risk[:, None] - risk)) / 2
    later = (time[:, None] < time) | ((time[:, None] == time) & (status == 0))
    competing = (time[:, None] >= time) & (status == 2)
    uno = (case / kept)[:, None] * (later / kept[:, None] + competing / kept)
    own, rank = (
        Horizon(time, status, np.ones(60), 6, np.zeros(60)),
        Ranking.of(risk, np.zeros(60, int)),
    )
    assert own.uno(rank).value == pytest.approx(np.average(order, weights=uno))
    assert own.auc(rank).value == pytest.approx(
        np.average(order, weights=np.outer(mass * case, mass * ~case))
    )
    assert own.brier(risk).value == pytest.approx((mass * (case - risk) ** 2).mean())
    incidence = bs.diagnostics.aalen_johansen("CompetingRisks(t, s)", {"t": time, "s": status})(6)
    assert own.observed_over_expected(risk).value == pytest.approx(incidence[0, 0, 0] / risk.mean())


@pytest.mark.parametrize("name", ["brier", "observed_over_expected", "slope", "auc", "uno"])
def test_an_influence_is_the_derivative_in_the_subjects_weight(name):
    time, status, risk = tied_causes()
    group, fold = np.arange(60) % 2, np.arange(60) // 30
    ranked = [Ranking.of(risk, fold)]
    # The folds' means are held fixed in the slope's influence, so it gets one fold.
    arguments = {"auc": ranked, "uno": ranked, "slope": [risk, 0 * fold]}.get(name, [risk])

    def score(weights):
        return getattr(Horizon(time, status, weights, 6, group), name)(*arguments)

    slopes = [
        (score(np.exp(step)).value - score(np.exp(-step)).value) / 2e-4
        for step in 1e-4 * np.eye(60)
    ]
    np.testing.assert_allclose(score(np.ones(60)).influence, slopes, atol=1e-7)


def test_the_log_score_is_that_of_the_mean_probability(leukemia):
    fit = quick(bs.models.beta_process("Surv(weeks, relapse) ~ arm", leukemia))
    new = {"arm": ["6-MP", "placebo", "6-MP"], "weeks": [7, 4, 30], "relapse": [0, 1, 1]}
    curves = bs.survival(fit, [7, 20, 20], new).mean(("chain", "draw")).values.diagonal()
    found = validate(fit, new, 20).scores.loc["log_score", "estimate"]
    # The fit has under 30 events by then, which make one interval.
    assert found == pytest.approx(np.log([curves[0], 1 - curves[1], curves[2]]).mean())


@pytest.mark.parametrize("name", FACTORIES)
def test_every_model_predicts_its_mean_risk(leukemia, name):
    fit = quick(FACTORIES[name]("Surv(weeks, relapse) ~ arm", leukemia))
    found = validate(fit, leukemia, 12)
    risk = 1 - bs.survival(fit, 12, leukemia).mean(("chain", "draw"))
    np.testing.assert_allclose(found.predictions["risk"], risk)
    assert found.scores.loc["concordance", "estimate"] == pytest.approx(0.69, abs=0.005)
    assert (found.scores["lower"] < found.scores["upper"]).all()


def test_a_right_model_is_calibrated_for_each_cause_and_a_new_sample_may_lack_one():
    rng = np.random.default_rng(1)
    x = rng.normal(size=6000)
    times = rng.standard_exponential((3, 6000)) / np.exp(np.outer([0, 0.8, -0.8], x))
    frame = pd.DataFrame({"x": x, "t": times.min(axis=0), "s": times.argmin(axis=0)})
    fit = quick(bs.models.beta_process("CompetingRisks(t, s) ~ x", frame[:5000]), 100)
    for cause in (1, 2):
        scores = validate(fit, frame[5000:], 0.6, cause=cause).scores
        both = scores.loc[["slope", "observed_over_expected"]]
        assert (abs(both["estimate"] - 1) < 3.3 * both["se"]).all()
        assert scores.loc["auc", "lower"] > 0.7
    assert validate(fit, frame[frame["s"] != 1], 0.6, cause=2).scores.loc["auc", "lower"] > 0.6


def test_counts_split_rows_and_order_change_nothing(veteran):
    veteran = veteran.assign(start=0.0, id=range(137), n=1 + veteran.index % 3)
    fit = quick(bs.models.beta_process("Surv(start, time, status) ~ karno + celltype", veteran))
    expected = validate(fit, veteran, 200, counts="n").scores
    each = veteran.loc[veteran.index.repeat(veteran["n"])].sample(frac=1, random_state=1)
    halves = (
        veteran.assign(time=veteran["time"] / 3, status=0),
        veteran.assign(start=veteran["time"] / 3),
    )
    for found in (
        validate(fit, each, 200),
        validate(fit, pd.concat(halves), 200, subject="id", counts="n"),
    ):
        pd.testing.assert_frame_equal(found.scores, expected, rtol=1e-7)


def test_a_landmark_scores_those_at_risk_then(veteran, veteran_fit):
    found = validate(veteran_fit, veteran, 200, given=30)
    alive = veteran[veteran["time"] > 30]
    risk = 1 - bs.survival(veteran_fit, 200, alive, given=30).mean(("chain", "draw"))
    pd.testing.assert_series_equal(
        found.predictions["risk"], pd.Series(risk, alive.index, name="risk")
    )
    observed = 1 - bs.diagnostics.kaplan_meier("Surv(time, status)", alive)(200).item()
    assert found.scores.loc["observed_over_expected", "estimate"] == pytest.approx(
        observed / risk.mean()
    )


def test_intervals_are_scored_on_the_pairs_of_known_order():
    frame = bs.datasets.load("cosmesis")
    found = validate(
        quick(bs.models.smooth_hazard("Interval(lower, upper) ~ treat", frame)), frame, 24
    )
    lower, upper, treat = frame[["lower", "upper", "treat"]].to_numpy().T
    known = (upper[:, None] < lower) | ((upper[:, None] == lower) & (lower != upper))
    assert found.scores.index.tolist() == ["concordance", "log_score"]
    assert found.scores["estimate"].iloc[0] == pytest.approx(
        (1 + np.sign(treat[:, None] - treat))[known].mean() / 2
    )


def test_a_cluster_that_the_fit_lacks_is_a_new_one():
    kidney = bs.datasets.load("kidney")
    fit = quick(bs.models.beta_process("Surv(time, status) ~ sex + frailty(id)", kidney[:40]))
    risk = 1 - bs.survival(fit, 100, kidney[40:][["sex"]]).mean(("chain", "draw"))
    np.testing.assert_allclose(validate(fit, kidney[40:], 100).predictions["risk"], risk)


def test_a_predictor_of_ones_own(veteran):
    with pm.Model() as model:
        eta = pm.Normal("b", 0, 0.1) * (veteran["karno"].values - 60)
        bs.models.proportional_hazards("Surv(time, status)", veteran, eta)
    fit = quick(model, 100)
    draws = fit["posterior"]["b"] * (veteran["karno"] - 60).to_xarray()
    scores = validate(fit, bs.Predictor(draws, veteran), 100).scores
    assert scores.loc["concordance", "estimate"] == pytest.approx(0.7093, abs=1e-4)


@PAST_FOLLOW_UP
def test_a_perfect_order_of_few_events_is_no_certainty():
    frame = pd.DataFrame({"x": np.arange(50.0), "t": [1, 2, 3] + [9] * 47, "e": [1] * 3 + [0] * 47})
    fit = quick(
        bs.models.exponential_gamma("Surv(t, e) ~ I(x < 3)", frame.assign(e=frame["x"] < 4))
    )
    scores = validate(fit, frame, 9).scores
    assert scores.loc["auc", "estimate"] == 1
    assert scores.loc["auc", "lower"] < 0.6
    assert np.isnan(scores.loc["slope", "estimate"])


@pytest.mark.parametrize(
    ("tau", "options", "message"),
    [
        (0.5, {}, "no event to score by"),
        (400, {}, "past the last time in this data"),
        (50, {"given": 60}, "must be after 60"),
        (50, {"cause": 2}, "no cause"),
        ([50, 60], {}, "one number"),
    ],
)
def test_errors_name_the_cause(veteran, veteran_fit, tau, options, message):
    short = veteran.assign(
        status=veteran["status"] * (veteran["time"] < 300), time=veteran["time"].clip(upper=300)
    )
    with pytest.raises(ValueError, match=message):
        validate(veteran_fit, short, tau, **options)


def noise(size=120, covariates=25):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.normal(size=(size, covariates))).add_prefix("x")
    return f"Surv(t, e) ~ {' + '.join(frame)}", frame.assign(t=rng.exponential(size=size), e=1)


def test_cross_validation_removes_the_optimism_of_noise():
    formula, frame = noise()
    apparent = validate(quick(bs.models.beta_process(formula, frame), 200), frame, 1).scores
    held_out = cross_validate(
        bs.models.beta_process, formula, frame, 1, folds=5, random_seed=1
    ).scores
    assert held_out.loc["concordance", "lower"] < 0.5 < apparent.loc["concordance", "lower"]
    assert held_out.loc["slope", "upper"] < 0.6


def test_a_model_of_nothing_is_at_chance_however_the_folds_differ(veteran):
    found = cross_validate(
        bs.models.beta_process,
        "Surv(time, status)",
        veteran,
        100,
        groups="celltype",
        folds=4,
        random_seed=1,
    )
    np.testing.assert_allclose(
        found.scores["estimate"][["concordance", "uno_concordance", "auc"]], 0.5
    )
    assert np.isnan(found.scores.loc["slope", "estimate"])


def test_an_arm_that_is_censored_sooner_gets_weights_of_its_own():
    rng, arm = np.random.default_rng(1), np.arange(8000) % 2
    lifetime = rng.exponential(10 / (1 + 3 * arm))

    def until(limit):
        return {"t": np.minimum(lifetime, limit), "e": lifetime < limit, "arm": arm}

    fit = quick(bs.models.exponential_gamma("Surv(t, e) ~ arm", until(99)))
    whole = validate(fit, until(99), 5).scores[1:-1]
    found = validate(fit, until(rng.exponential(np.where(arm, 3, 50))), 5).scores[1:-1]
    assert (abs(found["estimate"] - whole["estimate"]) < 3.3 * found["se"]).all()
    with pytest.raises(ValueError, match="past the last time for some levels of risk, 2"):
        validate(fit, until(np.where(arm, 2, 10)), 5)


def test_events_before_any_that_the_fit_saw_have_a_log_score_and_bounded_limits():
    gbsg = bs.datasets.load("gbsg")
    fit = quick(bs.models.beta_process("Surv(rfstime, status) ~ hormon", gbsg[::2]), 400)
    scores = validate(fit, gbsg[1::2], 150).scores
    assert -0.1 < scores.loc["log_score", "estimate"] < scores.loc["log_score", "upper"] <= 0
    assert scores.loc["brier", "upper"] < 0.1


def test_any_executor_gives_the_same(leukemia):
    run = partial(
        cross_validate,
        bs.models.beta_process,
        "Surv(weeks, relapse) ~ arm",
        leukemia,
        10,
        folds=3,
        random_seed=1,
    )
    with (
        ThreadPoolExecutor(2) as threads,
        ProcessPoolExecutor(1, get_context("spawn")) as processes,
    ):
        for executor in (threads, processes):
            pd.testing.assert_frame_equal(run(executor=executor).scores, run().scores)


def recording(frames):
    def factory(formula, data, **options):
        frames.append(data)
        return bs.models.beta_process(formula, data, **options)

    return factory


@pytest.mark.parametrize("options", [{"subject": "id"}, {"subject": "id", "groups": "site"}])
def test_a_subjects_rows_are_left_out_together_and_once(options):
    heart, frames = bs.datasets.load("heart").assign(site=lambda frame: frame["id"] % 7), []
    formula = "Surv(start, stop, event) ~ age + transplant"
    cross_validate(recording(frames), formula, heart, 365, folds=4, random_seed=1, **options)
    left_out = [heart.drop(index=frame.index) for frame in frames[1:]]
    assert sorted(pd.concat(left_out).index) == heart.index.tolist()
    name = options.get("groups", "id")
    assert sum(part[name].nunique() for part in left_out) == heart[name].nunique()


def test_the_subjects_of_a_row_are_dealt_among_the_folds():
    cells, frames = (
        {
            "x": [0, 0, 0, 1, 1, 1],
            "t": [1, 2, 3] * 2,
            "e": [1, 1, 0] * 2,
            "n": [21, 30, 500, 43, 70, 400],
        },
        [],
    )
    found = cross_validate(
        recording(frames), "Surv(t, e) ~ x", cells, 2, folds=5, counts="n", random_seed=1
    )
    left_out = np.array([cells["n"] - frame["n"] for frame in frames[1:]])
    assert (left_out.sum(axis=0) == cells["n"]).all()
    assert np.ptp(left_out, axis=0).max() == 1
    assert found.note.startswith("1,064 subjects with 164 events")
    assert found.scores.loc["observed_over_expected", "estimate"] == pytest.approx(1, abs=0.02)
