"""`coef_prior`, against quadrature on a grid of the likelihood times SciPy's density."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
import xarray as xr
from every_model import COX_FACTORIES, FACTORIES
from helpers import (
    SEPARATION,
    SIGMAS,
    assert_mean,
    assert_moments,
    assert_same_mean,
    axes_of,
    plain_pymc,
    quick,
    sample,
)
from scipy import stats

import bnpsurv as bs
from bnpsurv.core.numerics.messages import silenced
from bnpsurv.posterior.fit import open_fit

FORMULA = "Surv(time, status) ~ trt"


def two_modes(x):
    return 0.8 * stats.norm.pdf(x, -0.2, 0.02) + 0.2 * stats.norm.pdf(x, 0.4, 0.03)


TWO_MODES = pm.NormalMixture.dist([0.8, 0.2], [-0.2, 0.4], [0.02, 0.03])
PRIORS = {
    "normal": (pm.Normal.dist(-0.2, 0.1), stats.norm(-0.2, 0.1).pdf),
    "in conflict": (pm.Normal.dist(3, 0.1), stats.norm(3, 0.1).pdf),
    "Student t": (pm.StudentT.dist(3, mu=0.8, sigma=0.05), stats.t(3, 0.8, 0.05).pdf),
    "two modes": (TWO_MODES, two_modes),
    "spike and slab": (
        pm.Mixture.dist([0.5, 0.5], [pm.Normal.dist(0.3, 0.002), pm.Laplace.dist(0, 1)]),
        lambda x: stats.norm.pdf(x, 0.3, 0.002) + stats.laplace.pdf(x),
    ),
    "bounded": (pm.Uniform.dist(0.5, 2), stats.uniform(0.5, 1.5).pdf),
    "on the hazard ratio": (pt.log(pm.Gamma.dist(8, 10)), stats.loggamma(8, -np.log(10)).pdf),
}


def moments(model, density):
    grid = np.arange(-2, 4, 4e-4) + 2e-4
    logs = model.bnpsurv_spec.law.log_likelihood({"beta": grid[:, None]})
    weights = np.exp(logs - logs.max()) * density(grid)
    mean = np.average(grid, weights=weights)
    return mean, np.sqrt(np.average((grid - mean) ** 2, weights=weights))


@pytest.mark.parametrize("name", PRIORS)
def test_one_coefficient_against_quadrature(veteran, name):
    model = bs.models.beta_process(FORMULA, veteran, coef_prior={"trt": PRIORS[name][0]})
    fit = sample(model, 4000)
    assert fit["posterior"].attrs["route"] == "independence"
    assert_moments(fit["posterior"]["beta"], *moments(model, PRIORS[name][1]))


@pytest.mark.parametrize("name", [*list(COX_FACTORIES)[1:], "bootstrap"])
def test_two_modes_in_every_regression(veteran, name):
    model = FACTORIES[name](FORMULA, veteran, coef_prior=TWO_MODES)
    fit = sample(model, 2000)
    assert fit["posterior"].attrs["route"] == "independence"
    assert_moments(fit["posterior"]["beta"], *moments(model, two_modes))


@pytest.mark.parametrize("sampler", ["pymc", "nutpie"])
def test_nuts_passes_between_two_modes(veteran, sampler):
    model = bs.models.beta_process(FORMULA, veteran, coef_prior=TWO_MODES)
    fit = plain_pymc(model, tune=300, nuts_sampler=sampler)
    assert_moments(fit["posterior"]["beta"], *moments(model, two_modes))


@pytest.mark.parametrize("both", [False, True])
def test_correlated_coefficients_against_quadrature(veteran, both):
    frame = veteran.assign(near=veteran["trt"] + np.random.default_rng(0).normal(0, 0.2, 137))
    priors = {"trt": TWO_MODES} | ({"near": pm.Laplace.dist(0.2, 0.3)} if both else {})
    model = bs.models.beta_process(f"{FORMULA} + near", frame, coef_prior=priors, coef_sd=0.5)
    grid = np.stack(
        np.meshgrid(np.arange(-0.4, 0.6, 0.005), np.arange(-1.5, 1.5, 0.02)), -1
    ).reshape(-1, 2)
    logs = model.bnpsurv_spec.law.log_likelihood({"beta": grid})
    other = stats.laplace(0.2, 0.3) if both else stats.norm(0, 0.5)
    weights = np.exp(logs - logs.max()) * two_modes(grid[:, 0]) * other.pdf(grid[:, 1])
    mean = np.average(grid, 0, weights)
    fit = sample(model, 4000)
    assert fit["posterior"].attrs["route"] == "independence"
    assert_moments(
        fit["posterior"]["beta"], mean, np.sqrt(np.average((grid - mean) ** 2, 0, weights))
    )


@SEPARATION
def test_under_separation_the_posterior_has_the_priors_tail(leukemia):
    frame = leukemia.assign(relapse=leukemia["relapse"] * (leukemia["arm"] == "placebo"))
    model = bs.models.beta_process(
        "Surv(weeks, relapse) ~ arm", frame, coef_prior=pm.Cauchy.dist(0, 2.5)
    )
    grid = stats.cauchy.ppf((np.arange(20_000) + 0.5) / 20_000, 0, 2.5)
    logs = model.bnpsurv_spec.law.log_likelihood({"beta": grid[:, None]})
    fit = sample(model, 3000, curves=False)
    assert fit["posterior"].attrs["route"] == "independence"
    assert_mean(
        fit["posterior"]["beta"] > 20, np.average(grid > 20, weights=np.exp(logs - logs.max()))
    )
    with pytest.raises(ValueError, match="do not bound"):
        bs.models.beta_process("Surv(weeks, relapse) ~ arm", frame, coef_prior=pm.Flat.dist())


def test_a_normal_prior_is_coef_sd_beside_a_learned_concentration_and_causes():
    melanoma, formula = (
        bs.datasets.load("melanoma"),
        "CompetingRisks(days, status, censored=2) ~ ulc + sex",
    )
    prior = {"concentration": pm.Gamma.dist(2, 1)}
    given = {"ulc": pm.Normal.dist(0, 0.3), "ulc (cause 3)": pm.Normal.dist(0, 0.1)}
    with silenced():
        first = sample(
            bs.models.gamma_process(formula, melanoma, coef_prior=given, coef_sd=1, **prior)
        )
        second = sample(
            bs.models.gamma_process(
                formula, melanoma, coef_sd={"ulc": 0.3, "ulc (cause 3)": 0.1, "sex": 1}, **prior
            )
        )
    assert first["posterior"].attrs["route"] == "independence"
    for power in (1, 2):
        assert_same_mean(first["posterior"]["beta"] ** power, second["posterior"]["beta"] ** power)


def test_prior_draws_follow_the_given_priors_and_the_default(veteran):
    model = bs.models.beta_process(
        f"{FORMULA} + age", veteran, coef_prior={"trt": pm.Gamma.dist(3, 2)}
    )
    draws = pm.draw(model["beta"], 4000, random_seed=1)[None]
    default = open_fit(quick(bs.models.beta_process(f"{FORMULA} + age", veteran))).marginals[1]
    assert_moments(draws, [1.5, 0], [np.sqrt(3) / 2, default])


@pytest.mark.quick
def test_the_prior_is_described_and_plotted_from_a_file(veteran, tmp_path):
    priors = {"celltype": pm.Gamma.dist(2, 0.5), "trt": TWO_MODES}
    sample(
        bs.models.beta_process(f"{FORMULA} + celltype + age", veteran, coef_prior=priors)
    ).to_netcdf(tmp_path / "fit.nc")
    fit = xr.load_datatree(tmp_path / "fit.nc")
    described = bs.describe_prior(fit)
    assert described["coefficient celltype[large]"] == "Gamma(2, 0.5)"
    assert described["coefficient trt"] == "Mixture([0.8, 0.2], Normal([-0.2, 0.4], [0.02, 0.03]))"
    assert "trt" not in described["other coefficients"]
    first, second = axes_of(bs.diagnostics.plot_prior_posterior(fit, ["trt", "age"]))
    x, y = first.lines[0].get_data()
    np.testing.assert_allclose(y, two_modes(x), rtol=1e-6, atol=1e-300)
    x, y = second.lines[0].get_data()
    sd = float(described["other coefficients"].split()[-1])
    np.testing.assert_allclose(y, stats.norm.pdf(x, 0, sd), rtol=1e-3)


def test_the_tipping_point_is_where_the_limit_passes_no_effect(leukemia):
    formula = "Surv(weeks, relapse) ~ arm"
    found = bs.diagnostics.prior_sensitivity(
        bs.models.beta_process,
        formula,
        leukemia,
        lambda fit: fit["posterior"]["beta"],
        [-1.0, -0.5, 0.0, 0.5],
        vary=lambda mean: {"coef_prior": pm.Normal.dist(mean, 0.25)},
        random_seed=1,
    )
    (point,) = found.tipping_points().query("bound == 'lower'")["mean"]
    model = bs.models.beta_process(formula, leukemia, coef_prior=pm.Normal.dist(point, 0.25))
    # The point has the Monte Carlo error of a 2.5% quantile of 4,000 draws, as a share of them.
    assert_mean(sample(model, 2000)["posterior"]["beta"] < 0, 0.025, slack=SIGMAS * 0.0025)
    assert axes_of(found.plot())[0].get_xscale() == "linear"


@pytest.mark.quick
@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"coef_prior": {"arm": pm.Normal.dist()}}, "names 'arm', but the terms are"),
        ({"coef_prior": {"trt": 0.3}}, "one continuous PyMC distribution"),
        ({"coef_prior": pm.Poisson.dist(1)}, "one continuous PyMC distribution"),
        ({"coef_prior": pm.Normal.dist([0, 1])}, "one continuous PyMC distribution"),
        ({"coef_prior": pm.Normal.dist(0, pm.HalfNormal.dist())}, "parameters must be numbers"),
        ({"coef_prior": pm.Normal.dist(0, -1)}, "sigma > 0"),
        (
            {
                "coef_prior": pm.Mixture.dist(
                    [0.5, 0.5], [pm.DiracDelta.dist(0.0), pm.Normal.dist()]
                )
            },
            "point mass",
        ),
        ({"coef_prior": {"trt": pm.Normal.dist()}, "coef_sd": {"trt": 1}}, "in both"),
    ],
)
def test_what_is_refused(veteran, options, words):
    with pytest.raises(ValueError, match=words):
        bs.models.beta_process(FORMULA, veteran, **options)


def test_a_model_without_hazard_ratios_refuses_it(veteran):
    with pytest.raises(ValueError, match="needs a covariate"):
        bs.models.beta_process("Surv(time, status) ~ strata(trt)", veteran, coef_prior=TWO_MODES)
    with pytest.raises(ValueError, match=r"no hazard ratio.*beta_process"):
        bs.models.stick_breaking(FORMULA, veteran, kernel="weibull", coef_prior=TWO_MODES)
