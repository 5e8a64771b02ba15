"""The bootstrap against R's robust errors, classical refits, and closed forms."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from helpers import (
    ROBUST_IN_R,
    SEPARATION,
    SIGMAS,
    assert_moments,
    assert_same_mean,
    axes_of,
    intake,
    plain_pymc,
    quick,
    robust_case,
    sample,
    weighted_gbsg,
)
from scipy import stats

import bnpsurv as bs
from bnpsurv.models.bootstrap.effects import WeightedCox
from bnpsurv.posterior.fit import open_fit

bootstrap = bs.models.bayesian_bootstrap


@pytest.mark.parametrize("prior", [{}, {"coef_sd": 10}])
@pytest.mark.parametrize("name", ROBUST_IN_R)
def test_coefficients_against_r(name, prior):
    formula, frame, options, coef, se = robust_case(name)
    fit = sample(bootstrap(formula, frame, **options, **prior), 3000)
    beta = fit["posterior"]["beta"]
    assert (np.abs(beta.median(("chain", "draw")) - coef) < 0.2 * se).all()
    np.testing.assert_allclose(beta.std(("chain", "draw")), se, rtol=0.1)
    report = bs.diagnostics.bernstein_von_mises(fit)
    assert (report.verdict, "robust" in report.reference) == ("holds", True)
    np.testing.assert_allclose(report.coefficients["se"], se, rtol=0.02)


def test_weighted_curves_against_r():
    fit = sample(bootstrap("Surv(rfstime, status) ~ strata(hormon)", weighted_gbsg(), weights="w"))
    curves, se = bs.survival(fit, 1500), np.array([0.0276, 0.0372])
    assert (np.abs(curves.mean(("chain", "draw")) - [0.503, 0.631]) < 0.2 * se).all()
    np.testing.assert_allclose(curves.std(("chain", "draw")), se, rtol=0.1)
    dashed = [line for line in axes_of(bs.plot_survival(fit))[0].lines if line.get_ls() == "--"]
    assert np.interp(1500, *dashed[1].get_data()) == pytest.approx(0.631, abs=0.006)


def test_doubled_rows_in_one_cluster_are_no_more_evidence(veteran):
    single = sample(bootstrap("Surv(time, status) ~ karno", veteran))
    double = sample(
        bootstrap(
            "Surv(time, status) ~ karno + cluster(id)",
            pd.concat([veteran.assign(id=range(137))] * 2),
        )
    )
    for draws in (lambda fit: fit["posterior"]["beta"], lambda fit: bs.survival(fit, 100)):
        assert draws(double).std() / draws(single).std() == pytest.approx(1, abs=0.1)


def test_uncensored_rows_give_jeffreys_beta_law():
    fit = sample(bootstrap("Surv(t)", {"t": np.arange(1.0, 41)}), 10_000)
    for time in (0.5, 3, 39):
        law = stats.beta(40.5 - int(time), int(time) + 0.5)
        assert_moments(bs.survival(fit, time), law.mean(), law.std())


@pytest.mark.parametrize(("ties", "periods"), [("efron", 400), ("grouped", 4)])
def test_the_equations_are_the_classical_ones(ties, periods):
    frame = bs.diagnostics.Scenario(
        coefficients=(0.8, -0.3), observation="rounded", steps=periods
    ).simulate(600, 1)
    frame = frame.assign(w=np.random.default_rng(1).lognormal(0, 0.5, 600), g=np.arange(600) % 2)
    late = frame["time"] > frame["time"].quantile(0.8)
    frame = frame.assign(
        event=frame["event"] * ~late, entry=frame["time"] * (np.arange(600) % 5 == 0) / 2
    )
    formula = "Surv(entry, time, event) ~ x1 + x2 + strata(g)"
    classical, equations = (
        bs.diagnostics.cox(formula, frame, weights="w", ties=ties),
        WeightedCox(intake(formula, frame, weights="w")),
    )
    value, slope = equations.with_gradient(classical.coef)
    assert value / equations.power == pytest.approx(classical.log_likelihood, rel=1e-10)
    np.testing.assert_allclose(slope, 0, atol=1e-3)


def test_each_draw_is_the_classical_fit_at_its_weights():
    """On many events, where the prior and the pseudo-events are negligible."""
    frame = bs.diagnostics.Scenario(coefficients=(0.8, -0.3)).simulate(5000, 1)
    formula = "Surv(time, event) ~ x1 + x2"
    tree = quick(bootstrap(formula, frame), 3)
    fit, curves = open_fit(tree), bs.survival(tree, 0.8).values.ravel()
    for weights, beta, curve in zip(
        fit.law.resampled(fit.draws, np.arange(5000)), fit.draws["beta"], curves, strict=True
    ):
        classical = bs.diagnostics.cox(formula, frame.assign(w=weights), weights="w")
        assert (np.abs(beta - classical.coef) < 0.15 * classical.table["se"] / np.sqrt(2)).all()
        assert curve == pytest.approx(
            np.interp(0.8, *classical.baseline[["time", "survival"]].values.T), abs=1e-3
        )


@pytest.mark.parametrize("terms", ["hormon + age", "strata(hormon)"])
def test_the_weights_have_no_unit(terms):
    frame = weighted_gbsg()
    first, second = (
        quick(
            bootstrap(
                f"Surv(rfstime, status) ~ {terms}", frame.assign(w=frame["w"] * k), weights="w"
            )
        )
        for k in (1, 1000)
    )
    xr.testing.assert_allclose(
        first["posterior"]["survival"], second["posterior"]["survival"], rtol=1e-6
    )


def test_splitting_follow_up_changes_nothing(veteran):
    whole = veteran.assign(id=range(137), start=0.0, w=1 + veteran["karno"] / 30)
    parts = [whole.assign(time=whole["time"] / 2, status=0), whole.assign(start=whole["time"] / 2)]
    formula = "Surv(start, time, status) ~ trt"
    first = sample(bootstrap(formula, whole, weights="w"))
    second = sample(bootstrap(formula, pd.concat(parts), weights="w", subject="id"))
    for power in (1, 2):
        assert_same_mean(first["posterior"]["beta"] ** power, second["posterior"]["beta"] ** power)
        assert_same_mean(bs.rmst(first, 200) ** power, bs.rmst(second, 200) ** power)


@SEPARATION
def test_three_events_against_none_is_no_finding():
    frame = pd.DataFrame(
        {"t": [1, 2, 3, *[12] * 197], "e": [1] * 3 + [0] * 197, "x": [1] * 100 + [0] * 100}
    )
    fit = sample(bootstrap("Surv(t, e) ~ x", frame))
    assert (fit["posterior"]["beta"] < 0).mean() > 0.02
    assert 0.015 < 1 - bs.band(bs.survival(fit, 12, {"x": [0]})).min() < 0.04


def with_outliers(veteran, ranks, values):
    frame = veteran.assign(time=veteran["time"] + np.linspace(0, 0.5, 137), w=1)
    frame = frame.sort_values("time", ignore_index=True).astype({"karno": float})
    frame.loc[ranks, "karno"] = values
    return frame.assign(start=frame["time"] / 2 * (frame.index % 3 == 0))


@pytest.mark.parametrize("prior", [{}, {"coef_sd": 1}])
@pytest.mark.parametrize(("rank", "value"), [(0, -9999), (0, -1e6), (136, 999), (136, 1e6)])
def test_an_outlier_whose_fate_was_certain_changes_nothing(veteran, rank, value, prior):
    """The worst patient dies first, or the best last, at any plausible coefficient."""
    formula, frame = "Surv(start, time, status) ~ karno + trt", with_outliers(veteran, rank, value)
    beta = sample(bootstrap(formula, frame, weights="w", **prior))["posterior"]["beta"][..., 0]
    classical = bs.diagnostics.cox(formula, frame, weights="w").table.loc["karno"]
    assert beta.mean() == pytest.approx(classical["coef"], abs=0.2 * classical["se"])
    assert beta.std() == pytest.approx(classical["se"], rel=0.1)


@pytest.mark.parametrize("prior", [{}, {"coef_sd": 1}])
def test_an_outlier_that_decides_a_coefficient_leaves_the_others_alone(veteran, prior):
    formula, frame = "Surv(time, status) ~ karno + trt", with_outliers(veteran, 60, 1e6)
    beta = sample(bootstrap(formula, frame, weights="w", **prior))["posterior"]["beta"]
    assert np.abs(beta[..., 0]).max() < 1e-4
    se = bs.diagnostics.cox(formula, frame, weights="w").table.loc["trt", "se"]
    assert beta[..., 1].std() == pytest.approx(se, rel=0.1)
    with pytest.raises(ValueError, match="extreme values"):
        bootstrap(formula, with_outliers(veteran, [0, 1, 2], [-1e6, -1e5, -1e4]), **prior)


def test_incidences_against_aalen_johansen():
    melanoma, formula = bs.datasets.load("melanoma"), "CompetingRisks(days, status, censored=2)"
    fit = sample(bootstrap(formula, melanoma, weights="no"))
    incidence = bs.cumulative_incidence(fit, [1000, 3000])
    np.testing.assert_allclose(incidence.sum("cause") + bs.survival(fit, [1000, 3000]), 1)
    expected = bs.diagnostics.aalen_johansen(formula, melanoma, weights="no")([1000, 3000])
    assert (
        np.abs(incidence.median(("chain", "draw")) - expected)
        < 0.4 * incidence.std(("chain", "draw"))
    ).all()


def test_a_sceptical_prior_is_weighed_against_the_robust_error():
    formula, frame, _, coef, se = robust_case("diabetic")
    beta = sample(bootstrap(formula, frame, coef_prior=pm.Normal.dist(0, 0.1)))["posterior"]["beta"]
    precision = se.item() ** -2 + 100
    assert beta.mean() == pytest.approx(
        coef.item() / se.item() ** 2 / precision, abs=0.2 * se.item()
    )
    assert beta.std() == pytest.approx(precision**-0.5, rel=0.1)


def test_curves_under_a_weak_given_prior_are_those_of_the_solved_draws():
    """The treated have heavy weights, so the baseline and the coefficient are correlated."""
    frame = bs.diagnostics.Scenario(coefficients=(0.0,)).simulate(1500, 1)
    frame = frame.assign(x=1 * (frame["x1"] > 1), w=np.where(frame["x1"] > 1, 6, 1))
    solved, given = (
        bs.survival(
            sample(bootstrap("Surv(time, event) ~ x", frame, weights="w", **prior), 2000),
            0.8,
            {"x": [0, 1]},
        ).std(("chain", "draw"))
        for prior in ({}, {"coef_sd": 5})
    )
    np.testing.assert_allclose(given, solved, rtol=SIGMAS / np.sqrt(3000))


def test_plain_pymc_has_the_same_posterior_and_refuses_an_added_term():
    formula, frame, *_ = robust_case("diabetic")
    model = bootstrap(formula, frame)
    first, second = sample(model), plain_pymc(model, 500)
    for power in (1, 2):
        assert_same_mean(
            bs.survival(first, 40, {"trt": [1]}) ** power,
            bs.survival(second, 40, {"trt": [1]}) ** power,
        )
    with model:
        pm.Potential("belief", -(model["beta"] ** 2).sum())
    with pytest.raises(ValueError, match="'belief' depends on"):
        plain_pymc(model, 5)


def test_the_check_of_proportional_hazards_allows_for_clusters(veteran):
    frame = veteran.assign(id=range(137), time=veteran["time"] + np.linspace(0, 0.5, 137), w=1)
    single = bs.diagnostics.proportional_hazards(
        sample(bootstrap("Surv(time, status) ~ karno", frame, weights="w"))
    )
    many = bs.diagnostics.proportional_hazards(
        sample(bootstrap("Surv(time, status) ~ karno + cluster(id)", pd.concat([frame] * 4)))
    )
    assert many.table["chi2"].item() == pytest.approx(single.table["chi2"].item(), rel=0.1)


def test_a_file_holds_no_cluster_names(leukemia, tmp_path):
    frame = leukemia.assign(site="hospital " + leukemia["pair"].astype(str))
    quick(bootstrap("Surv(weeks, relapse) ~ arm + cluster(site)", frame)).to_netcdf(
        tmp_path / "fit.nc"
    )
    assert b"hospital" not in (tmp_path / "fit.nc").read_bytes()


@pytest.mark.quick
def test_too_few_clusters_and_scores_are_not_passed_off(leukemia):
    with pytest.warns(bs.PriorWarning, match="too few clusters"):
        fit = quick(bootstrap("Surv(weeks, relapse) ~ arm + cluster(arm)", leukemia), 400)
    assert (fit["posterior"]["beta"] < 0).mean() > 0.025
    with pytest.raises(ValueError, match="do not come from a likelihood"):
        bs.compute_log_likelihood(fit)
    with pytest.raises(ValueError, match="has one value"):
        bootstrap("Surv(weeks, relapse) ~ cluster(site)", leukemia.assign(site=1))
