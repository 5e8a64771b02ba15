import numpy as np
import pytest
import xarray as xr
from every_model import FACTORIES
from helpers import BIASED_JUMPS, NOBODY_AT_RISK, SEPARATION, axes_of, quick, sample
from scipy import integrate, stats

import bnpsurv as bs
from bnpsurv.diagnostics import (
    Scenario,
    bernstein_von_mises,
    exponential_total_variation,
    normal_limit,
)
from bnpsurv.diagnostics.bvm.curve_limit import supremum_point
from bnpsurv.diagnostics.report import THRESHOLDS


def fitted(name, observation="exact", size=4000, **prior):
    scenario = Scenario(
        "bathtub",
        (0.6,) * (name in ("beta", "gamma", "compound Poisson")),
        observation=observation,
        steps=5,
    )
    return sample(
        FACTORIES[name](scenario.formula, scenario.simulate(size, 1), **prior), 600, curves=False
    )


@pytest.mark.parametrize("observation", ["exact", "rounded"])
@pytest.mark.parametrize("name", ["beta", "gamma", "Dirichlet"])
def test_it_holds_for_consistent_priors(name, observation):
    report = bernstein_von_mises(fitted(name, observation))
    assert report.verdict == "holds", report
    assert (report.functionals["shift"][:2].abs() < 0.2).all()
    np.testing.assert_allclose(report.functionals["scale"][:2], 1, atol=0.12)


def test_breslows_reference_is_wrong_under_heavy_ties():
    report = bernstein_von_mises(fitted("beta", "rounded", 1500), ties="breslow")
    assert report.verdict == "fails"
    assert 'ties="grouped"' in repr(report)


def test_it_fails_for_the_posters_prior_and_for_a_tight_coefficient_prior():
    with pytest.warns(bs.PriorWarning, match="baseline moves|tends to"):
        poster = bernstein_von_mises(fitted("compound Poisson", rate=0.5, jump=(0.1, 0.2)))
    assert poster.verdict == "fails"
    assert "1.1 times" in " ".join(poster.reasons)
    tight = bernstein_von_mises(fitted("beta", coef_sd=0.02))
    assert tight.verdict == "fails"
    assert "coef_sd" in " ".join(tight.reasons)


def test_more_draws_do_not_make_it_stricter(veteran):
    fit = sample(
        bs.models.beta_process("Surv(time, status) ~ karno + age", veteran), 15_000, curves=False
    )
    few, many = (bernstein_von_mises(fit.isel(draw=slice(count))) for count in (1000, None))
    assert few.verdict == many.verdict == "holds"
    assert (many.coefficients["tv_floor"] < few.coefficients["tv_floor"] / 3).all()


@SEPARATION
def test_where_the_theorem_does_not_apply_it_says_so(veteran_fit, leukemia):
    fits = {
        "interval-censored": quick(
            bs.models.polya_tree("Interval(lower, upper)", bs.datasets.load("cosmesis"))
        ),
        "no finite MLE": sample(
            bs.models.beta_process("Surv(t, x) ~ x", {"t": range(1, 7), "x": [1, 1, 1, 0, 0, 0]})
        ),
        "too few events": sample(
            bs.models.dirichlet_process("Surv(weeks, relapse) ~ arm", leukemia)
        ),
        "not converged": veteran_fit.isel(draw=np.repeat(np.arange(20), 50)),
    }
    for words, fit in fits.items():
        report = bernstein_von_mises(fit)
        assert not report.applies
        assert report.verdict != "holds"
        assert words in " ".join(report.reasons)


@pytest.mark.parametrize(
    "name",
    ["observable Dirichlet", "sticks", "Pólya tree", "lognormal mixture", "compound Poisson"],
)
def test_every_right_censored_model_is_checked_by_stratum(name):
    frame = Scenario().simulate(400, 1).assign(g=["<i>", "b"] * 200)
    formula = (
        "Surv(time, event) ~ g" if name == "lognormal mixture" else "Surv(time, event) ~ strata(g)"
    )
    report = bernstein_von_mises(quick(FACTORIES[name](formula, frame), 400))
    assert report.curve.index.tolist() == ["g=<i>", "g=b"]
    assert (report.curve["drift"] < THRESHOLDS["drift"][1]).all()
    assert "<i>" not in report._repr_html_()


@NOBODY_AT_RISK
def test_causes_and_delayed_entry():
    rng = np.random.default_rng(0)
    frame = (
        Scenario(coefficients=(0.5,)).simulate(3000, 1).assign(entry=rng.uniform(0.1, 0.5, 3000))
    )
    frame = frame.assign(cause=frame["event"] * rng.integers(1, 3, 3000)).query("time > entry")
    report = bernstein_von_mises(
        sample(
            bs.models.beta_process("CompetingRisks(entry, time, cause) ~ x1", frame), curves=False
        )
    )
    assert report.verdict == "holds", report
    assert report.curve.index.tolist() == ["all, cause 1", "all, cause 2"]
    one = sample(bs.models.dirichlet_process("Surv(entry, time, event)", frame))
    assert (bernstein_von_mises(one).functionals["shift"][:2].abs() < 0.2).all()


@pytest.mark.quick
def test_the_delta_method_agrees_with_r_and_takes_a_users_function(veteran):
    veteran["time"] = veteran["time"] + np.arange(1, 138) / 1000

    def log_odds(times, survival):
        return np.log(survival[..., -1] / (1 - survival[..., -1]))

    fit = sample(bs.models.beta_process("Surv(time, status) ~ karno + age", veteran))
    table = bernstein_von_mises(fit, time=100.5, functional=log_odds).functionals.loc["all"]
    value = np.exp(-0.953625099)  # survfit's cumulative hazard, and its error below
    np.testing.assert_allclose(
        table.loc["S(100.5)", ["estimate", "se"]], [value, value * 0.117050781], rtol=1e-5
    )
    assert table.loc["log_odds", "se"] == pytest.approx(0.117050781 / (1 - value), rel=1e-5)
    np.testing.assert_allclose(table["scale"], 1, atol=0.3)


def test_rmst_has_the_error_that_r_gives(leukemia):
    """Five copies of the data give enough subjects at risk, and a fifth of the variance."""
    fit = sample(
        bs.models.dirichlet_process(
            "Surv(weeks, relapse) ~ arm", leukemia.iloc[np.tile(np.arange(42), 5)]
        )
    )
    table = bernstein_von_mises(fit, time=23).functionals.xs("RMST to 23", level=1)
    np.testing.assert_allclose(table["estimate"], [17.90924, 8.66667], atol=1e-5)
    np.testing.assert_allclose(table["se"] * np.sqrt(5), [1.55319, 1.37739], atol=1e-5)


def test_the_supremum_tends_to_that_of_brownian_motion():
    assert supremum_point(np.ones((1, 1))) == pytest.approx(1.96, abs=0.08)
    clock = np.arange(1, 1001) / 1000
    assert supremum_point(np.minimum.outer(clock, clock)) == pytest.approx(2.2414, abs=0.08)


def test_the_exponential_examples_total_variation():
    distances = []
    for size in (25, 100, 400):
        posterior, limit = stats.gamma(size + 1, scale=1 / (size + 1)), stats.norm(1, size**-0.5)
        exact = integrate.quad(
            lambda x, p=posterior, q=limit: abs(p.pdf(x) - q.pdf(x)) / 2,
            -1,
            4,
            points=[0.8, 1, 1.2],
            limit=200,
        )[0]
        assert exponential_total_variation(size, size) == pytest.approx(exact, rel=1e-3)
        model = bs.models.exponential_gamma(
            "Surv(t)", {"t": np.linspace(0.5, 1.5, size)}, shape=1, rate=1
        )
        row = bernstein_von_mises(sample(model, 15_000, curves=False)).coefficients.iloc[0]
        assert abs(row["tv"] - exact) < 1.5 * row["tv_floor"]
        distances.append(exact)
    np.testing.assert_allclose(np.divide(distances[:-1], distances[1:]), 2, rtol=0.03)


def test_the_generic_form_and_its_floors():
    covariance = np.array([[1, 0.8], [0.8, 1]])
    values = np.random.default_rng(0).multivariate_normal([1, 2], covariance, (4, 1000))
    fit = xr.DataTree.from_dict(
        {"posterior": xr.Dataset({"theta": (("chain", "draw", "k"), values)})}
    )
    report = normal_limit(fit, "theta", [1, 2], np.linalg.inv(covariance))
    assert report.verdict == "holds"
    assert (report.coefficients["tv"] / report.coefficients["tv_floor"]).between(0.4, 1.7).all()
    shifted = normal_limit(fit, "theta", [0, 2], np.linalg.inv(covariance))
    assert shifted.coefficients["tv"].iloc[0] == pytest.approx(
        2 * stats.norm.cdf(0.5) - 1, abs=0.04
    )
    # Right margins with the wrong correlation are caught by the joint check alone.
    crossed = normal_limit(fit, "theta", [1, 2], np.linalg.inv(covariance * [[1, -1], [-1, 1]]))
    assert crossed.verdict != "holds"
    assert "joint limit" in crossed.reasons[0]


@BIASED_JUMPS
def test_a_sample_too_small_to_judge_can_be_plotted():
    data = {"t": range(1, 26)}
    model = bs.models.compound_poisson("Surv(t)", data, rate=1, jump=(0.1, 0.2))
    report = bernstein_von_mises(sample(model))
    assert report.curve.empty
    classical = axes_of(bs.diagnostics.plot_curve_limit(report))[0].lines[-2]
    times, drawn = classical.get_data()
    np.testing.assert_allclose(drawn, bs.diagnostics.nelson_aalen("Surv(t)", data)(times)[0])


def test_the_normal_limit_is_drawn_at_coxs_estimate(veteran_fit, veteran):
    density, qq = axes_of(bs.diagnostics.plot_normal_limit(veteran_fit, ["karno"]))
    cox = bs.diagnostics.cox("Surv(time, status) ~ karno + age + trt", veteran, ties="grouped")
    limit = stats.norm(*cox.table.loc["karno", ["coef", "se"]])
    (grid, posterior), (points, dashed) = (line.get_data() for line in density.lines)
    np.testing.assert_allclose(dashed, limit.pdf(points), rtol=1e-6)
    draws = veteran_fit["posterior"]["beta"].sel(coef="karno")
    assert integrate.trapezoid(grid * posterior, grid) == pytest.approx(
        float(draws.mean()), rel=0.01
    )
    normal, found = qq.lines[-1].get_data()
    expected = (draws.quantile(stats.norm.cdf(normal)) - limit.mean()) / limit.std()
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_the_curves_limit_is_drawn_with_its_band_and_critical_value(veteran_fit):
    report = bernstein_von_mises(veteran_fit)
    limit, axes = report.limits["all"], axes_of(bs.diagnostics.plot_curve_limit(report))
    median = np.quantile(limit.hazard, 0.5, axis=0, method="lower")
    np.testing.assert_allclose(axes[1].lines[0].get_ydata()[1:], median)
    top = axes[1].collections[0].get_paths()[0].vertices[:, 1].max()
    assert (limit.hazard[:, -1] > top).mean() == pytest.approx(0.025, abs=0.001)
    assert axes[3].lines[2].get_ydata()[0] == report.curve.loc["all", "critical"]


def test_the_exponential_figure_states_the_distance_between_its_lines():
    for plot in axes_of(bs.diagnostics.plot_exponential_limit(sizes=(10, 50), random_seed=1)):
        (grid, posterior), (_, limit) = (line.get_data() for line in plot.lines)
        distance = 1 - integrate.trapezoid(np.minimum(posterior, limit), grid)
        assert float(plot.get_title().split()[-1]) == pytest.approx(distance, abs=0.006)
