"""Multi-state models. Figures from R are those of survival 3.5-3."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import (
    ILLNESS,
    MOVES,
    PAST_FOLLOW_UP,
    assert_mean,
    assert_moments,
    axes_of,
    quick,
    sample,
)
from scipy import stats

import bnpsurv as bs
from benchmarks.calibration.histories import Histories
from bnpsurv.core.curves.clusters import NODES
from bnpsurv.core.numerics.messages import silenced

JUMPS = [bs.models.beta_process, bs.models.bayesian_bootstrap]
ALL = [*JUMPS, bs.models.smooth_hazard]
ARMS, DRAWS = {"trt": ["A", "B"]}, ("chain", "draw")
AT_365 = [[0.301909, 0.374156, 0.323935], [0.403391, 0.378085, 0.218524]]
ERRORS = [[0.0267181, 0.0281558, 0.0272150], [0.0273661, 0.0270970, 0.0230981]]
DAYS = [[348.725, 295.112, 356.164], [417.720, 317.631, 264.648]]
SPELLS = Histories((), 40, ((0, 1, 5.0, 1.0), (0, 2, 0.7, 1.0), (1, 0, 150.0, 1.0)))


@pytest.fixture
def myeloid():
    return bs.datasets.load("myeloid")


def assert_near(draws, estimate, error):
    """Within a quarter of a standard error, and with a spread within a tenth of it."""
    assert (np.abs(draws.mean(DRAWS) - estimate) < 0.25 * np.array(error)).all()
    np.testing.assert_allclose(draws.std(DRAWS), error, rtol=0.1)


def test_three_states_with_ties_by_hand():
    """With c = 1 and no base, each jump has the mean d / (Y + 1), and all are independent."""
    prior = {"concentration": 1, "base": stats.expon(scale=1e9)}
    fit = sample(bs.models.beta_process(MOVES, ILLNESS, subject="id", **prior), 10_000)
    by_hand = np.array([[4 / 7, 2 / 7, 1 / 7], [3 / 7, 1 / 3, 5 / 21], [3 / 14, 2 / 9, 71 / 126]])
    assert_mean(bs.state_occupancy(fit, [1, 2, 3]), by_hand)
    assert_mean(bs.time_in_state(fit, 3), np.eye(3)[0] + by_hand[:2].sum(axis=0))
    assert_mean(bs.state_occupancy(fit, 3, given=1, state="ill"), [0, 4 / 9, 5 / 9])
    assert_mean(bs.mean_events(fit, 3, cause="well -> ill"), 3 / 7)
    with silenced():
        assert_mean(bs.cumulative_hazard(fit, 3), [2 / 7 + 1 / 4, 1 / 7 + 1 / 2, 2 / 3])


@pytest.mark.parametrize("factory", JUMPS)
def test_groups_against_r(myeloid, factory):
    fit = sample(factory(f"{MOVES} ~ strata(trt)", myeloid, subject="id"), 2000)
    shares, days = bs.state_occupancy(fit, 365), bs.time_in_state(fit, 1000)
    assert shares.dims == (*DRAWS, "curve", "state")
    assert shares["state"].values.tolist() == ["entry", "transplanted", "dead"]
    assert_near(shares, AT_365, ERRORS)
    assert (np.abs(days.mean(DRAWS) - DAYS) < 0.25 * days.std(DRAWS)).all()
    later = bs.state_occupancy(fit, 1000, given=200, state="transplanted")
    assert_near(later.sel(state="transplanted"), [0.486588, 0.541554], [0.0410868, 0.0394475])
    assert bs.diagnostics.bernstein_von_mises(fit).verdict == "holds"


@pytest.mark.parametrize("factory", ALL)
def test_regression_against_r(myeloid, factory):
    fit = sample(factory(f"{MOVES} ~ trt", myeloid, subject="id"), 1000, 4)
    beta = fit["posterior"]["beta"]
    assert beta["coef"].values[2] == "trt[B] (transplanted → dead)"
    assert_near(beta, [-0.141585, -0.390337, -0.262072], [0.105059, 0.169838, 0.149700])
    shares = bs.state_occupancy(fit, 365, ARMS)
    of_coxph = [[0.316407, 0.37309, 0.310503], [0.390905, 0.378882, 0.230213]]
    assert (np.abs(shares.mean(DRAWS) - of_coxph) < 0.25 * shares.std(DRAWS)).all()
    table = bs.summary(fit, ARMS, tau=1000)["estimate"]
    assert table["subjects"].tolist() == [317, 329]
    assert table["events, transplanted → dead"].tolist() == [96, 84]
    assert bs.forest_table(fit)["subjects_versus"].tolist() == [317, 317, 175]


@pytest.mark.parametrize("factory", ALL)
def test_two_states_are_surv_and_one_start_is_competing_risks(factory):
    frame = bs.datasets.load("melanoma").assign(start=0, now=2)
    frame["dead"] = np.where(frame["status"] == 2, 2, 1)

    def fitted(outcome):
        return quick(factory(f"{outcome} ~ ulc + strata(sex)", frame))

    plain, moves = (
        fitted("Surv(start, days, status != 2)"),
        fitted("Transition(start, days, now, dead)"),
    )
    np.testing.assert_allclose(
        bs.state_occupancy(moves, [500, 3000]).sel(state="2"), bs.survival(plain, [500, 3000])
    )
    np.testing.assert_allclose(bs.time_in_state(moves, 3000).sel(state="2"), bs.rmst(plain, 3000))
    plain = fitted("CompetingRisks(start, days, status, censored=2)")
    moves = fitted("Transition(start, days, now, status)")
    np.testing.assert_allclose(
        bs.state_occupancy(moves, 3000, given=90).sel(state=["1", "3"]),
        bs.cumulative_incidence(plain, 3000, given=90),
    )
    np.testing.assert_allclose(bs.time_in_state(moves, 3000)[..., 1:], bs.time_lost(plain, 3000))


@PAST_FOLLOW_UP
@pytest.mark.parametrize("factory", ALL)
def test_states_that_are_revisited_hold_shares_in_every_draw(factory, tmp_path):
    design = Histories(
        (), 150, ((0, 1, 2.0, 1.0), (0, 2, 0.5, 1.0), (1, 0, 2.0, 1.0), (1, 2, 1.0, 1.0))
    )
    frame = design.simulate(np.random.default_rng(1))
    if factory in JUMPS:  # coarse ties, with one move at most to a period
        periods = np.ceil((frame["stop"] - frame["start"]) * 8)
        frame["stop"] = periods.groupby(frame["id"]).cumsum() / 8
        frame["start"] = frame["stop"] - periods / 8
    fit = quick(factory("Transition(start, stop, state, later) ~ x", frame, subject="id"), 20)
    fit.to_netcdf(tmp_path / "fit.nc")
    times, rows = np.linspace(0, 2, 8001), {"x": [0, 1, 30]}
    shares = bs.state_occupancy(xr.load_datatree(tmp_path / "fit.nc"), times, rows)
    assert 0 <= shares.min() <= shares.max() <= 1
    np.testing.assert_allclose(shares.sum("state"), 1, rtol=1e-12)
    np.testing.assert_allclose(
        shares[..., [900], :], bs.state_occupancy(fit, times[[900]], rows), atol=1e-8
    )
    areas = bs.time_in_state(fit, 2, rows)
    np.testing.assert_allclose(areas, shares[..., :-1, :].sum("time") / 4000, atol=1e-3)
    np.testing.assert_allclose(areas.sum("state"), 2, rtol=1e-12)


@pytest.mark.parametrize("factory", JUMPS)
def test_the_prior_does_not_add_to_the_time_in_brief_spells(factory):
    frame, formula = SPELLS.simulate(np.random.default_rng(1)), SPELLS.formula("")
    down = bs.time_in_state(sample(factory(formula, frame, subject="id")), 1).sel(state="1")
    steps = bs.diagnostics.aalen_johansen(formula, frame).table.query("state == '1'")
    estimate = steps["state_occupancy"] @ np.diff(steps["time"], append=1)
    # Half a subject who stayed down throughout would add over three times the spread.
    assert abs(down.mean() - estimate) < 0.5 * down.std()


@pytest.mark.parametrize("factory", JUMPS)
@pytest.mark.parametrize("terms", ["strata(trt)", "trt"])
def test_groups_start_in_their_own_mix_of_states(myeloid, factory, terms):
    early = (myeloid["id"] % np.where(myeloid["trt"] == "A", 2, 9) == 0) & (myeloid["tstart"] > 0)
    frame = myeloid.assign(tstart=myeloid["tstart"] * ~early)[
        early | ~myeloid["id"].isin(myeloid["id"][early])
    ]
    fit = sample(factory(f"{MOVES} ~ {terms}", frame, subject="id"), 2000)
    a, n = early.groupby(myeloid["trt"]).sum().to_numpy() + 0.5, np.array([317, 329]) + 1
    start = bs.state_occupancy(fit, 0, ARMS).sel(state="transplanted")
    assert_moments(start, a / n, stats.beta.std(a, n - a))
    for rows in (None, frame[::-1], frame[frame["tstart"] == 0].drop(columns="id")):
        everyone = bs.state_occupancy(fit.isel(draw=slice(3)), 0, bs.Population(rows, vary=ARMS))
        np.testing.assert_allclose(everyone.sel(state="transplanted"), early.sum() / 646)


def test_new_rows_start_in_the_states_and_at_the_times_that_they_name(myeloid):
    fit = quick(bs.models.beta_process(f"{MOVES} ~ trt", myeloid, subject="id"), 5)
    states, times = ["entry", "transplanted"], [100, 200]
    both = bs.state_occupancy(fit, 365, {"trt": "A", "state": states}, given=times)
    for row, (state, time) in enumerate(zip(states, times, strict=True)):
        alone = bs.state_occupancy(fit, 365, {"trt": "A"}, given=time, state=state)
        np.testing.assert_allclose(both.isel(curve=[row]), alone)


def test_a_population_counts_each_subject_once(myeloid):
    fit = quick(bs.models.beta_process(f"{MOVES} ~ trt", myeloid, subject="id"), 5)
    expected = (bs.time_in_state(fit, 500, ARMS) * [[317 / 646], [329 / 646]]).sum("curve")
    for data in (
        None,
        myeloid,
        myeloid.drop_duplicates("id")[["trt"]],
        myeloid.drop_duplicates("id", keep="last"),
    ):
        np.testing.assert_allclose(
            bs.time_in_state(fit, 500, bs.Population(data))[:, :, 0], expected
        )
    with pytest.raises(ValueError, match="one row a subject"):
        bs.time_in_state(fit, 500, bs.Population(myeloid.assign(trt=np.resize(["A", "B"], 1009))))


def test_an_average_cluster_is_weighed_by_who_is_in_the_state(myeloid):
    """By Chapman and Kolmogorov, which a prior of one's own leaves exact."""
    model = bs.models.beta_process(
        f"{MOVES} ~ frailty(id %% 5)", myeloid, subject="id", concentration=1
    )
    fit, average = quick(model, 4), bs.AverageCluster()
    fit["posterior"]["frailty_sd"].values[:] = 4 / NODES[-1]
    halfway = bs.state_occupancy(fit, 200, average)
    later = sum(
        halfway.values[..., [k]]
        * bs.state_occupancy(fit, 900, average, given=200, state=name).values
        for k, name in enumerate(halfway["state"].values)
    )
    np.testing.assert_allclose(later, bs.state_occupancy(fit, 900, average))


@pytest.mark.parametrize("factory", ALL)
def test_a_group_in_which_nobody_reaches_a_state(myeloid, factory):
    gone = myeloid["id"][(myeloid["trt"] == "B") & (myeloid["next_state"] == "transplanted")]
    model = factory(f"{MOVES} ~ strata(trt)", myeloid[~myeloid["id"].isin(gone)], subject="id")
    fit = sample(model, 1000, 4)
    upper = bs.band(bs.state_occupancy(fit, 200)).sel(curve="trt=B", state="transplanted")[1]
    assert 1 / 140 < upper < 4 / 140
    with pytest.warns(bs.PriorWarning, match=r"in 'transplanted' on \(100, 365\] in 'trt=B'"):
        bs.state_occupancy(fit, 365, given=100, state="transplanted")


def test_each_spell_is_scored_by_the_moves_out_of_its_own_state():
    frame = pd.DataFrame(ILLNESS)
    fit = quick(bs.models.beta_process(MOVES, frame, subject="id", concentration=1))
    scores = bs.compute_log_likelihood(fit)["log_likelihood"]["outcome"]
    assert scores.sizes["subject"] == 6
    assert scores.attrs["edges"].tolist() == [2, 3]
    with silenced():
        stays = bs.state_occupancy(fit, 4, given=1, state="ill").sel(state="ill")
    falls_ill = bs.mean_events(fit, 2, cause="well → ill")
    np.testing.assert_allclose(np.exp(scores.isel(subject=[1])), falls_ill * stays.values)


def test_questions_about_one_lifetime_are_refused(myeloid):
    fit = quick(bs.models.beta_process(f"{MOVES} ~ trt", myeloid, subject="id"), 5)
    for ask in (
        bs.survival,
        bs.quantile,
        bs.cumulative_incidence,
        bs.plot_survival,
        bs.posterior_predictive,
    ):
        with pytest.raises(ValueError, match=r"several states.*state_occupancy"):
            ask(fit)
    for ask in (bs.forecast, lambda fit: bs.diagnostics.validate(fit, myeloid, 365, subject="id")):
        with pytest.raises(ValueError, match="one event for each subject"):
            ask(fit)
    with pytest.raises(ValueError, match="state= one of 'entry', 'transplanted'"):
        bs.state_occupancy(fit, 365, given=100)
    with pytest.raises(ValueError, match="no state 'ill'"):
        bs.time_in_state(fit, 365, state="ill")


def test_plots_show_the_states_beside_the_classical_estimate(myeloid):
    frame = myeloid.replace("dead", "$dead$")
    fit = quick(bs.models.beta_process(f"{MOVES} ~ trt", frame, subject="id"))
    stacked = axes_of(bs.plot_state_occupancy(fit, ARMS, until=365))
    for plot, expected in zip(stacked, AT_365, strict=True):
        tops = [line.get_ydata()[-1] for line in plot.lines[:2]]
        np.testing.assert_allclose(tops, np.cumsum(expected)[:2], atol=1e-6)
    entries = [text.get_text() for text in stacked[0].figure.legends[0].texts]
    assert entries == ["entry", "transplanted", r"\$dead\$", "Aalen–Johansen"]
    apart = axes_of(bs.plot_state_occupancy(fit, ARMS, stacked=False))
    assert [table.texts[0].get_text() for table in apart[3:5]] == ["317", "0"]
    hazards = axes_of(bs.plot_cumulative_hazard(fit, ARMS, until=365, censoring=False))
    found = [plot.lines[1].get_ydata()[-1] for plot in hazards[:3]]
    np.testing.assert_allclose(found, [0.847894, 0.343518, 0.374185], atol=1e-6)
