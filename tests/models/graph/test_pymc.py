"""What PyMC and ArviZ do with any model of ours."""

import copy
import os
import subprocess
import sys
from functools import partial

import arviz as az
import numpy as np
import pymc as pm
import pytensor
import pytest
import xarray as xr
from every_model import COX_FACTORIES, FACTORIES
from helpers import assert_same_mean, plain_pymc, quick, sample
from pymc.blocking import DictToArrayBijection, RaveledVars
from scipy import optimize, stats

import bnpsurv as bs
from bnpsurv.core.numerics.messages import silenced

FORMULA = "Surv(weeks, relapse) ~ arm"
# ArviZ calls parts of xarray that are deprecated, and find_MAP announces its future defaults.
pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


def own_predictor(formula, data):
    with pm.Model() as model:
        effect = pm.StudentT("effect", nu=3)
        placebo = (data["arm"] == "placebo").to_numpy() - 0.5
        bs.models.proportional_hazards(formula.split("~")[0], data, effect * placebo)
    return model


MODELS = FACTORIES | {
    "frailty": lambda formula, data: bs.models.beta_process(formula + " + frailty(pair)", data),
    "learned": partial(bs.models.gamma_process, concentration=pm.Gamma.dist(2, 1), base="weibull"),
    "own predictor": own_predictor,
    "given prior": partial(bs.models.beta_process, coef_prior=pm.StudentT.dist(3, mu=1)),
}
NO_GRADIENT = ["bootstrap", "sticks", "Pólya tree", "lognormal mixture", "Weibull mixture"]
SMOOTH = [name for name in MODELS if name not in NO_GRADIENT]


def flattened(model, **options):
    """The log density and its gradient on a vector, and a point away from the start."""
    start = DictToArrayBijection.map(model.initial_point())
    value, gradient = model.compile_logp(**options), model.compile_dlogp(**options)

    def at(function, vector):
        return function(DictToArrayBijection.rmap(RaveledVars(vector, start.point_map_info)))

    point = start.data + np.random.default_rng(0).normal(0, 0.3, len(start.data))
    return partial(at, value), partial(at, gradient), point


@pytest.mark.parametrize("name", MODELS)
def test_a_copy_is_the_same_model(leukemia, name):
    model = MODELS[name](FORMULA, leukemia)
    point = model.initial_point()
    expected = model.compile_logp()(point)
    for other in (model.copy(), copy.deepcopy(model)):
        assert other.compile_logp()(point) == pytest.approx(expected, rel=1e-12)
        assert bs.describe_prior(other).equals(bs.describe_prior(model))


@pytest.mark.parametrize("name", ["beta", "Dirichlet", "Pólya tree", "exponential"])
def test_a_copy_outlives_its_model_and_has_its_posterior(leukemia, name):
    other = MODELS[name](FORMULA, leukemia).copy()
    first, second = sample(MODELS[name](FORMULA, leukemia)), sample(other, cores=1)
    assert_same_mean(bs.survival(first, 10), bs.survival(second, 10))


@pytest.mark.parametrize("name", MODELS)
def test_do_fixes_a_variable(leukemia, name):
    model = MODELS[name](FORMULA, leukemia)
    variable, point = model.free_RVs[0], model.initial_point()
    value = model.compile_fn(
        model.replace_rvs_by_values([variable]), inputs=model.value_vars, on_unused_input="ignore"
    )
    fixed = pm.do(model, {variable.name: value(point)[0]})
    rest = {v.name: point[v.name] for v in fixed.value_vars}
    others = [term for term in (*model.free_RVs, *model.potentials) if term is not variable]
    if others:
        assert fixed.compile_logp()(rest) == pytest.approx(model.compile_logp(others)(point))
    is_ours = name != "own predictor"
    assert any("fixed at" in text for text in bs.describe_prior(fixed)) == is_ours


def test_curves_at_a_fixed_coefficient(leukemia):
    fit = sample(pm.do(bs.models.beta_process(FORMULA, leukemia), {"beta": [0.7]}), cores=1)
    logs = np.log(bs.survival(fit, 10, {"arm": ["6-MP", "placebo"]}).values)
    np.testing.assert_allclose(logs[..., 1] / logs[..., 0], np.exp(0.7))
    assert bs.describe_prior(fit)["coefficients"] == "fixed at [0.7]"


@pytest.mark.parametrize("name", SMOOTH)
def test_the_gradient_is_that_of_the_density(leukemia, name):
    # A given prior's Jacobian is a step function, and its gradient is smoothed on purpose.
    model = MODELS[name](FORMULA, leukemia)
    value, gradient, point = flattened(model, jacobian=name != "given prior")
    steps = 1e-5 * np.eye(len(point))
    differences = [(value(point + step) - value(point - step)) / 2e-5 for step in steps]
    np.testing.assert_allclose(gradient(point), differences, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("name", NO_GRADIENT)
def test_a_gradient_that_does_not_exist_is_refused(leukemia, name):
    model = MODELS[name](FORMULA, leukemia)
    for ask in (
        lambda: model.compile_dlogp()(model.initial_point()),
        lambda: pm.find_MAP(model=model, progressbar=False),
    ):
        with pytest.raises(ValueError, match="have no gradient"):
            ask()


def test_variational_inference_is_refused_on_a_tree_and_moves_on_the_exponential(leukemia):
    with pytest.raises(ValueError, match="no gradient"):
        pm.fit(10, model=bs.models.polya_tree(FORMULA, leukemia, depth=2), progressbar=False)
    model = bs.models.exponential_gamma(FORMULA, leukemia, shape=1, rate=1)
    found = pm.fit(
        8000, model=model, progressbar=False, random_seed=1, start={"rate": [0.06, 0.06]}
    )
    exact = stats.gamma([10, 22], scale=1 / np.array([360, 183]))
    assert (np.abs(exact.cdf(np.exp(found.mean.eval())) - 0.5) < 0.25).all()


def test_variational_inference_reaches_the_coefficients(veteran):
    model = bs.models.beta_process("Surv(time, status) ~ karno", veteran)
    found, exact = pm.fit(model=model, progressbar=False, random_seed=1), sample(model)
    first, second = (fit["posterior"]["beta"] for fit in (found.sample(2000, random_seed=1), exact))
    assert abs(first.mean() - second.mean()) < 0.25 * second.std()


@pytest.mark.filterwarnings("ignore:The effect of Potentials")
def test_pymc_reads_the_inner_variables_once_they_are_data_again(leukemia):
    model = bs.models.stick_breaking(FORMULA, leukemia)
    whole = sample(model, 5)["posterior"].to_dataset().reset_coords()
    with model:
        pm.Deterministic("first", model["weight"][:, 0])
        found = pm.compute_deterministics(whole, var_names=["first"], progressbar=False)
    np.testing.assert_allclose(found["first"], whole["weight"][..., 0])


def test_second_derivatives_are_refused(leukemia):
    model = bs.models.beta_process(FORMULA, leukemia)
    with pytest.raises(ValueError, match="no second derivatives"):
        model.compile_d2logp(negate_output=False)(model.initial_point())


@pytest.mark.parametrize("name", [name for name in SMOOTH if name != "frailty"])
def test_find_map_finds_the_mode(leukemia, name):
    model = MODELS[name](FORMULA, leukemia)
    found, density = pm.find_MAP(model=model, progressbar=False), model.compile_logp(jacobian=False)
    start = DictToArrayBijection.map(model.initial_point())
    best = optimize.minimize(
        lambda x: -density(DictToArrayBijection.rmap(RaveledVars(x, start.point_map_info))),
        start.data + 0.1,
        method="Powell",
    )
    assert density({v.name: found[v.name] for v in model.value_vars}) > -best.fun - 1e-5


def test_the_exponential_mode_has_its_closed_form(leukemia):
    model = bs.models.exponential_gamma(FORMULA, leukemia, shape=2, rate=5)
    found = pm.find_MAP(model=model, progressbar=False)["rate"]
    np.testing.assert_allclose(found, [10 / 364, 22 / 187], rtol=1e-4)


@pytest.mark.parametrize("name", MODELS)
def test_two_runs_can_be_joined(leukemia, name, tmp_path):
    model = MODELS[name](FORMULA, leukemia)
    with silenced():
        runs = [sample(model, 10, tune=10, random_seed=seed, cores=1) for seed in (1, 2)]
    xr.concat(runs, "chain").to_netcdf(tmp_path / "fit.nc")
    np.testing.assert_array_equal(
        bs.survival(xr.load_datatree(tmp_path / "fit.nc"), 10),
        np.concatenate([bs.survival(run, 10) for run in runs]),
    )


def test_runs_of_different_models_cannot_be_joined(leukemia):
    runs = [quick(factory(FORMULA, leukemia)) for factory in list(COX_FACTORIES.values())[:2]]
    with pytest.raises(ValueError, match="records of 2 models"):
        bs.survival(xr.concat(runs, "chain", join="outer"), 10)


@pytest.mark.parametrize("name", MODELS)
def test_arviz_shows_the_parameters_and_the_curve(leukemia, name):
    with silenced():
        fit = sample(MODELS[name](FORMULA, leukemia), 20, tune=20, cores=1)
    rows = az.summary(fit).index
    shown = {"beta", "survival", "rate", "effect", "frailty_sd", "concentration", "roughness"}
    assert {row.split("[")[0] for row in rows} - {"base_scale", "base_shape"} <= shown
    assert any(row.startswith("survival[") for row in rows)
    assert max(map(len, rows)) < 32
    assert set(az.plot_trace(fit).viz["plot"].data_vars) == set(fit["posterior"].data_vars)
    assert set(az.plot_forest(fit).viz["trunk"].data_vars) == set(fit["posterior"].data_vars)


def test_many_groups_and_long_decimals_still_give_a_short_summary():
    rng = np.random.default_rng(0)
    data = {"t": rng.exponential(size=600), "g": np.arange(600) % 15}
    rows = az.summary(quick(bs.models.dirichlet_process("Surv(t) ~ g", data))).index
    assert len(rows) == 24
    assert max(map(len, rows)) < 26


@pytest.mark.parametrize("options", [{}, {"nuts_sampler": "pymc", "cores": 1}])
def test_var_names_choose_what_is_shown_and_lose_no_curve(leukemia, options):
    fit = sample(bs.models.beta_process(FORMULA, leukemia), var_names=["survival"], **options)
    assert set(fit["posterior"].data_vars) == {"survival"}
    assert bs.survival(fit, 10).size == 2000


def test_inner_variables_can_be_read_and_shown(leukemia):
    model = bs.models.stick_breaking(FORMULA, leukemia)
    np.testing.assert_allclose(sample(model, 5)["posterior"]["weight"].sum("stick"), 1)
    assert "weight" in sample(model, 5, var_names=["weight"])["posterior"].data_vars


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"var_names": ["betas"]}, "the model's variables are"),
        ({"return_inferencedata": False}, "always returns a DataTree"),
        ({"nuts_sampler": "numpyro"}, "JAX cannot call"),
    ],
)
def test_options_that_cannot_work_are_refused_before_sampling(leukemia, options, message):
    with pytest.raises(ValueError, match=message):
        sample(bs.models.beta_process(FORMULA, leukemia), 10**12, **options)


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_asking_either_sampler_for_the_log_likelihood_allows_a_comparison(leukemia):
    model, asked = bs.models.beta_process(FORMULA, leukemia), {"log_likelihood": True}
    ours = sample(model, idata_kwargs=asked)
    assert ours["log_likelihood"]["outcome"].sizes["subject"] == 42
    with model:
        pm.Normal("earlier", model["beta"][0], 10, observed=1.0)
    theirs = plain_pymc(model, 300, nuts_sampler="pymc", idata_kwargs=asked)
    assert len(bs.compare({"ours": ours, "theirs": theirs})) == 2
    assert set(theirs["log_likelihood"].data_vars) == {"earlier", "outcome"}


@pytest.mark.parametrize("name", MODELS)
def test_single_precision_is_refused_plainly(leukemia, name):
    with pytensor.config.change_flags(floatX="float32"), pytest.raises(ValueError, match="floatX"):
        MODELS[name](FORMULA, leukemia)


def test_the_prior_in_force_includes_the_users_terms(leukemia):
    assert "StudentT(3" in bs.describe_prior(own_predictor(FORMULA, leukemia))["effect"]
    with bs.models.beta_process(FORMULA, leukemia) as model:
        pm.Potential("sceptic", -(model["beta"][0] ** 2))
    for described in (model, sample(model, cores=1)):
        assert bs.describe_prior(described)["sceptic"] == "a Potential; it depends on beta"
    assert "Describe the model" in repr(bs.describe_prior(plain_pymc(model, 10, tune=10)))


@pytest.mark.parametrize("name", ["Dirichlet", "Pólya tree", "sticks", "exponential"])
def test_a_step_goes_back_to_its_saved_state(leukemia, name):
    model = MODELS[name](FORMULA, leukemia)
    ((kind, variables),) = pm.sampling.mcmc.assign_step_methods(model)[1].items()
    step, point = kind(variables, model=model), model.initial_point()
    state, first = step.sampling_state, step.step(point)[0]
    step.sampling_state = state
    np.testing.assert_equal(step.step(point)[0], first)


def test_the_library_works_where_no_cache_can_be_written():
    """Numba is told to look in one place alone, which is a file and no folder."""
    places = {
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
        "NUMBA_CACHE_DIR": os.devnull,
    }
    script = (
        "import bnpsurv as bs; "
        "print(bs.diagnostics.cox('Surv(weeks, relapse) ~ arm', bs.datasets.load('leukemia')).coef)"
    )
    ran = subprocess.run(
        [sys.executable, "-c", script], env=os.environ | places, capture_output=True
    )
    assert ran.stdout.startswith(b"[1.5721"), ran.stderr
