"""Expected values are from R's survival 3.5-3 and npsurv, and Therneau's validation vignette."""

import numpy as np
import pandas as pd
import pytest
from helpers import EXAMPLE_A, EXAMPLE_B, THERNEAU_2
from scipy import optimize, stats

import bnpsurv as bs
from bnpsurv.diagnostics import aalen_johansen, cox, kaplan_meier, nelson_aalen, turnbull

pytestmark = pytest.mark.quick


def test_kaplan_meier_and_nelson_aalen_against_r(leukemia):
    estimate = kaplan_meier("Surv(weeks, relapse) ~ arm", leukemia)
    expected = {
        "survival": [0.7529411765, 0.6274509804, 0.3809523810, 0.0952380952],
        "se": [0.0963496530, 0.1140538653, 0.1059711696, 0.0640564485],
        "lower": [0.5031995108, 0.3675108560, 0.1830665488, 0.0162592602],
        "upper": [0.889361835, 0.804912189, 0.577788678, 0.261249982],
    }
    for column, values in expected.items():
        np.testing.assert_allclose(estimate([10, 20], column).values.ravel(), values, atol=1e-8)
    hazard = nelson_aalen("Surv(weeks, relapse) ~ arm", leukemia)
    np.testing.assert_allclose(
        hazard([10, 20]).values.ravel(), [0.268347339, 0.442589763, 0.860515259, 2.027181925]
    )
    np.testing.assert_allclose(hazard(10, "se").values.ravel(), [0.121273959, 0.243577258])


def test_kaplan_meier_against_scipy(veteran):
    data = stats.CensoredData.right_censored(veteran["time"], veteran["status"] == 0)
    times = np.arange(0, 1100, 7)
    np.testing.assert_allclose(
        kaplan_meier("Surv(time, status)", veteran)(times)[0], stats.ecdf(data).sf.evaluate(times)
    )


def test_times_that_differ_by_rounding_are_tied():
    assert kaplan_meier("Surv(t, e)", {"t": [0.1 + 0.2, 0.3, 1], "e": [1, 0, 1]})(
        0.5
    ).item() == pytest.approx(2 / 3)
    assert kaplan_meier("Surv(t)", {"t": [0.1 + 0.2, 1]})(0.3).item() == 0.5
    assert kaplan_meier("Surv(t)", {"t": np.float32([0.1, 1])})(0.1).item() == 0.5


def test_a_subject_is_not_at_risk_at_entry():
    assert (
        kaplan_meier("Surv(a, b, e)", {"a": [0, 0, 2], "b": [2, 3, 4], "e": [1, 1, 1]})(2).item()
        == 0.5
    )


def test_aalen_johansen_against_r():
    found = aalen_johansen(
        "CompetingRisks(days, status, censored=2)", bs.datasets.load("melanoma")
    )([1000, 2000, 3000])
    np.testing.assert_allclose(found.sel(cause="1")[0], [0.127457, 0.230140, 0.309620], atol=1e-6)
    np.testing.assert_allclose(
        found.sel(cause="3")[0], [0.0342671, 0.0504564, 0.0581114], atol=1e-7
    )


def test_cox_against_therneau():
    data = {"t": [1, 1, 6, 6, 8, 9], "e": [1, 0, 1, 1, 0, 1], "x": [1, 1, 1, 0, 0, 0]}
    assert cox("Surv(t, e) ~ x", data, ties="breslow").coef[0] == pytest.approx(1.475285, abs=2e-5)
    assert cox("Surv(t, e) ~ x", data).coef[0] == pytest.approx(1.676857, abs=2e-5)
    assert cox("Surv(start, stop, event) ~ x", THERNEAU_2, ties="breslow").coef[0] == pytest.approx(
        -0.084526, abs=2e-5
    )


@pytest.mark.parametrize(
    ("name", "formula", "coef", "se"),
    [
        (
            "veteran",
            "Surv(time, status) ~ karno + age + trt",
            [-0.0344439, -0.00386442, 0.189546],
            [0.00523241, 0.00918738, 0.185531],
        ),
        (
            "heart",
            "Surv(start, stop, event) ~ age + year + surgery + transplant",
            [0.0271666, -0.146346, -0.637210, -0.0102508],
            [0.0137141, 0.070468, 0.367226, 0.313755],
        ),
        (
            "veteran",
            "Surv(time, status) ~ karno + trt + strata(celltype)",
            [-0.03580112, 0.2328347],
            [0.005530191, 0.2010987],
        ),
    ],
)
def test_cox_against_r(name, formula, coef, se):
    table = cox(formula, bs.datasets.load(name)).table
    np.testing.assert_allclose(table["coef"], coef, rtol=1e-5)
    np.testing.assert_allclose(table["se"], se, rtol=1e-5)


def test_covariance_and_baseline_variance_against_r_on_untied_data(veteran):
    veteran["time"] = veteran["time"] + np.arange(1, 138) / 1000
    fit = cox("Surv(time, status) ~ karno + age", veteran, ties="breslow")
    np.testing.assert_allclose(
        fit.covariance,
        [[2.70726287e-05, 9.78201127e-06], [9.78201127e-06, 8.23599710e-05]],
        rtol=1e-5,
    )
    times, _, variance, _ = fit.hazard_steps(0)
    rows = np.searchsorted(times, [30.5, 100.5, 200.5]) - 1
    assert variance[: rows[1] + 1].sum() == pytest.approx(0.0135824161, rel=1e-5)  # coxph.detail
    np.testing.assert_allclose(
        fit.baseline["cumulative_hazard"][rows], [0.327282376, 0.953625099, 1.840716835], rtol=1e-5
    )
    np.testing.assert_allclose(
        fit.baseline["se"][rows], [0.054239688, 0.117050781, 0.213169085], rtol=1e-5
    )


def test_grouped_cox_is_the_complementary_log_log_model():
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    lifetime = np.ceil(2 * rng.exponential(size=200) / np.exp(0.7 * x))
    frame = pd.DataFrame({"t": np.minimum(lifetime, 3), "e": lifetime <= 3, "x": x})

    def loss(point):
        hazard, period = np.exp(point[1:] + point[0] * x[:, None]), np.arange(1, 4)
        died = (frame["t"].values[:, None] == period) & frame["e"].values[:, None]
        return -np.where(died, np.log(-np.expm1(-hazard)), -hazard)[
            frame["t"].values[:, None] >= period
        ].sum()

    best = optimize.minimize(loss, np.zeros(4), method="BFGS", tol=1e-7).x
    steps = 1e-3 * np.eye(4)
    hessian = [
        [
            (loss(best + a + b) - loss(best + a - b) - loss(best - a + b) + loss(best - a - b))
            / 4e-6
            for a in steps
        ]
        for b in steps
    ]
    fit = cox("Surv(t, e) ~ x", frame, ties="grouped")
    assert fit.coef[0] == pytest.approx(best[0], abs=1e-5)
    assert fit.covariance[0, 0] == pytest.approx(np.linalg.inv(hessian)[0, 0], rel=1e-4)
    at_risk, deaths = kaplan_meier("Surv(t, e)", frame).table[["at_risk", "events"]].values.T
    np.testing.assert_allclose(
        cox("Surv(t, e)", frame, ties="grouped").hazard_steps(0)[2],
        deaths * (at_risk - deaths) / at_risk**3,
    )


@pytest.mark.parametrize("ties", ["efron", "grouped"])
def test_cox_reports_separation(ties):
    with pytest.warns(bs.DataWarning, match="not finite"):
        fit = cox("Surv(t, x) ~ x", {"t": range(1, 7), "x": [1, 1, 1, 0, 0, 0]}, ties=ties)
    assert fit.infinite == ["x"]


@pytest.mark.parametrize(
    ("data", "ends", "masses"),
    [
        (EXAMPLE_A, [3, np.inf], [1 / 2, 1 / 2]),
        (EXAMPLE_B, [1, 3, np.inf], [1 / 2, 1 / 6, 1 / 3]),
        ({"left": [0, 1, 1], "right": [1, 2, 2]}, [1, 2], [1 / 3, 2 / 3]),
        ({"left": [1, 2, 3], "right": [10, 11, np.inf]}, [10], [1]),
    ],
)
def test_turnbull_on_small_cases(data, ends, masses):
    estimate = turnbull("Interval(left, right)", data)
    assert estimate.table["time"].tolist() == ends
    np.testing.assert_allclose(estimate.table["mass"], masses, atol=1e-8)
    assert estimate(ends[0]).item() == pytest.approx(1 - masses[0], abs=1e-8)
    assert estimate(50).item() == pytest.approx(masses[-1] * np.isinf(ends[-1]), abs=1e-8)


def test_turnbull_against_npsurv():
    estimate = turnbull("Interval(lower, upper) ~ treat", bs.datasets.load("cosmesis"))
    mass = estimate.table.query("curve == 'treat=1'").set_index("time")["mass"]
    assert estimate.log_likelihood["treat=1"] == pytest.approx(-58.06, abs=0.005)
    np.testing.assert_allclose(mass[[5, 48]], [0.0463468, 0.4655581], atol=1e-6)
    assert max(estimate.optimality.values()) < 1e-9


def test_turnbull_is_isotonic_regression_for_current_status_and_kaplan_meier_for_right_censoring(
    veteran,
):
    frame = bs.diagnostics.Scenario(observation="current status").simulate(3000, 1)
    seen = frame.assign(time=frame["right"].where(frame["left"] == 0, frame["left"])).sort_values(
        "time"
    )
    expected = 1 - optimize.isotonic_regression(seen["left"] == 0).x
    np.testing.assert_allclose(
        turnbull("Interval(left, right)", frame)(seen["time"])[0], expected, atol=1e-7
    )
    times = [10, 100, 400]
    np.testing.assert_allclose(
        turnbull("Surv(time, status)", veteran)(times),
        kaplan_meier("Surv(time, status)", veteran)(times),
        atol=1e-8,
    )


def test_an_estimate_given_survival_to_a_time(leukemia):
    whole, later = (kaplan_meier("Surv(weeks, relapse)", leukemia, given=t) for t in (None, 6))
    np.testing.assert_allclose(later([6, 15]), whole([6, 15]) / whole(6).item())
