"""The compiled likelihood and curves, against plain integration of the hazard."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from helpers import PAST_FOLLOW_UP, quick
from scipy import integrate

import bnpsurv as bs
from bnpsurv.core.numerics.messages import silenced
from bnpsurv.posterior.fit import open_fit

pytestmark = PAST_FOLLOW_UP

TABLE = pd.DataFrame(
    {"age": [50, 61.5, 63] * 2, "sex": list("fffmmm"), "hazard": [0.01, 0.05, 0.1, 0.02, 0.07, 0.2]}
)
INTERVALS = "Interval(entry, left, right) ~ "
DESIGNS = {
    "plain": ("Surv(time, event) ~ x + offset(z / 3)", {}),
    "intervals": (INTERVALS + "x + strata(sex)", {"counts": "n"}),
    "changing": (INTERVALS + "tv(x) + tv(z, cuts=[1, 2.5]) + frailty(site)", {}),
    "causes": ("CompetingRisks(entry, time, cause) ~ tv(x) + tv(z, cuts=2) + strata(sex)", {}),
    "background": (INTERVALS + "tv(x)", {"background": TABLE, "cure": True, "counts": "n"}),
}


def cohort(size=40):
    rng, row = np.random.default_rng(1), np.arange(size)
    entry, cause = rng.uniform(-1, 1, size).clip(0), row % 3
    time = entry + rng.uniform(0.05, 4, size)
    width = np.where(row % 2, 0, rng.uniform(0.1, 1.5, size))
    ends = {"left": np.maximum(time - width, entry), "right": np.where(cause, time, np.inf)}
    others = {"x": rng.normal(size=size), "z": row % 4 // 2, "site": row % 5, "n": 0.5 + row % 4}
    people = {"age": rng.uniform(59, 63, size), "sex": np.where(row % 5 < 2, "f", "m")}
    return pd.DataFrame(
        {"entry": entry, "time": time, "event": cause > 0, "cause": cause} | ends | others | people
    )


def fitted(name, draws=3):
    formula, options = DESIGNS[name]
    with silenced():
        return open_fit(quick(bs.models.smooth_hazard(formula, cohort(), **options), draws))


def integral(function, fit, start, end):
    """Gauss–Legendre on fine pieces in log time, cut wherever a hazard may bend or jump."""
    law = fit.law
    ages = (TABLE["age"].to_numpy()[:, None] - cohort()["age"].to_numpy()).ravel()
    ends = law.grid.knots[np.searchsorted(law.grid.knots, law.data.follow_up), None]
    tail = ends * 2 ** (np.arange(1, 41) / 4)
    edges = [
        law.grid.knots,
        tail.ravel(),
        np.geomspace(1e-7, end, 60),
        ages[: 999 * law.has_background],
    ]
    edges = np.unique(np.concatenate([[start], *edges]).clip(start, end))
    nodes, weights = np.polynomial.legendre.leggauss(30)
    times = edges[:-1, None] + np.diff(edges)[:, None] * (nodes + 1) / 2
    return function(times.ravel()) @ np.outer(np.diff(edges), weights / 2).ravel()


@pytest.mark.parametrize("name", DESIGNS)
def test_the_gradient_is_that_of_finite_differences(name):
    fit = fitted(name)
    slopes, rng = fit.law.gradients(fit.draws)[1], np.random.default_rng(0)
    assert {"expected_events", "trend", "steps", "beta"} <= slopes.keys()
    for key, slope in slopes.items():
        step = 1e-6 * rng.normal(size=fit.draws[key].shape)
        above, below = (
            fit.law.log_likelihood(fit.draws | {key: fit.draws[key] + s}) for s in (step, -step)
        )
        np.testing.assert_allclose(
            (above - below) / 2, (slope * step.reshape(slope.shape)).sum(axis=1), 1e-5, 1e-12
        )


@pytest.mark.parametrize("name", ["plain", "intervals", "changing", "background"])
def test_the_likelihood_is_that_of_the_curves(name):
    fit, frame = fitted(name), cohort()
    law, outcome = fit.law, fit.law.data.outcome
    law.early[:] = 0
    own = np.arange(len(frame))
    entry, left, right, rate = (
        ask(fit, times, frame).values[0][:, own, own]
        for ask, times in (
            (bs.survival, outcome.entry.clip(0)),
            (bs.survival, outcome.time),
            (bs.survival, outcome.last_seen),
            (bs.hazard, outcome.time),
        )
    )
    chance = np.select([outcome.exact, outcome.status > 0], [left * rate, left - right], left)
    expected = np.log(chance / entry) @ outcome.counts
    # The background's own survival is the same in every draw, and is left out.
    found = law.log_likelihood(fit.draws)
    if law.has_background:
        found, expected = np.diff(found), np.diff(expected)
    np.testing.assert_allclose(found, expected, rtol=1e-9)


def test_the_likelihood_of_causes_is_that_of_their_incidences():
    fit, frame = fitted("causes"), cohort()
    fit.law.early[:], total = 0, 0.0
    for index, row in frame.iterrows():
        new, time, given = frame.loc[[index]], row["time"], row["entry"]
        chance = bs.survival(fit, time, new, given=given).values.ravel()
        if row["cause"]:
            both = bs.cumulative_incidence(fit, [time - 1e-6, time], new, given=given)
            chance = both.diff("time").values[..., row["cause"] - 1].ravel() / 1e-6
        total += np.log(chance)
    np.testing.assert_allclose(fit.law.log_likelihood(fit.draws), total, atol=2e-3)


@pytest.mark.parametrize("name", DESIGNS)
def test_curves_are_integrals_of_the_hazard(name):
    fit, rows = fitted(name), cohort().iloc[:2]
    fall = integral(lambda t: bs.hazard(fit, t, rows).values, fit, 0, 7)
    np.testing.assert_allclose(bs.cumulative_hazard(fit, 7, rows), fall, rtol=1e-7)
    for given, rate in ((None, 0), (0.7, 0.2)):
        start = given or 0

        def worth(times, given=given, rate=rate, start=start):
            return bs.survival(fit, times, rows, given=given).values * np.exp(
                -rate * (times - start)
            )

        found = bs.rmst(fit, 9, rows, given=given, discount=rate)
        np.testing.assert_allclose(found, integral(worth, fit, start, 9), rtol=1e-6)
    np.testing.assert_allclose(
        bs.rmst(fit, np.inf, rows, discount=0.5), bs.rmst(fit, 200, rows, discount=0.5)
    )
    late = bs.quantile(fit, 0.9, rows).values[0, :, 0]
    np.testing.assert_allclose(np.diag(bs.survival(fit, late, rows).values[0, :, 0]), 0.1)


def test_incidences_and_survival_sum_to_one():
    fit, rows, times = fitted("causes"), cohort().iloc[:3], [3, 0.4, 30]
    total = bs.cumulative_incidence(fit, times, rows).sum("cause") + bs.survival(fit, times, rows)
    np.testing.assert_allclose(total, 1, rtol=1e-10)


def test_the_mean_is_the_whole_area():
    fit, row = fitted("plain"), cohort().iloc[:1]
    times = np.append(0, np.geomspace(1e-6, 1e7, 20_001))
    area = integrate.simpson(bs.survival(fit, times, row).values, x=times)
    np.testing.assert_allclose(bs.rmst(fit, np.inf, row), area, rtol=1e-5)


def test_the_background_is_the_life_tables():
    fit, row = fitted("background"), {"x": 0, "age": 61, "sex": "m"}
    ratio = bs.survival(fit, [0.25, 3], row) / bs.relative_survival(fit, [0.25, 3], row)
    np.testing.assert_allclose(ratio[0, 0, 0], np.exp([-0.005, -0.01 - 0.105 - 0.2]))
    np.testing.assert_allclose(bs.hazard(fit, 1, row) - bs.excess_hazard(fit, 1, row), 0.07)
    np.testing.assert_allclose(bs.hazard(fit, 1e4, row), 0.2)
    everybody = bs.Population(cohort().query("entry == 0"), {"x": 0}, counts="n")
    np.testing.assert_allclose(
        bs.survival(fit, [1, 6], {"x": 0}), bs.survival(fit, [1, 6], everybody), rtol=1e-4
    )


def test_a_path_joins_the_hazards_of_its_rows():
    fit = fitted("changing")
    path = {"start": [0, 1.7], "x": [1, -0.5], "z": [1, 0], "site": [1, 1]}
    rows = bs.cumulative_hazard(fit, [1.7, 6], pd.DataFrame(path)).values
    joined = rows[..., 0, 0] + rows[..., 1, 1] - rows[..., 1, 0]
    np.testing.assert_allclose(bs.cumulative_hazard(fit, 6, bs.CovariatePath(path))[..., 0], joined)


@pytest.mark.filterwarnings("ignore:The effect of Potentials")
def test_draws_from_the_prior_have_curves():
    with silenced():
        model = bs.models.smooth_hazard(DESIGNS["causes"][0], cohort())
    prior = pm.sample_prior_predictive(20, model=model, random_seed=1)
    assert (bs.survival(prior, [0.01, 1]).diff("time") <= 0).all()
