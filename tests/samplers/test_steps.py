import numpy as np
import pymc as pm
import pytest
from every_model import FACTORIES
from helpers import SMALL, SMALL_BASE, assert_mean, assert_same_mean, plain_pymc, sample
from pymc.sampling.mcmc import assign_step_methods
from scipy import special

import bnpsurv as bs
from bnpsurv.samplers import (
    CensoredPolyaTreeStep,
    ExponentialGammaStep,
    PathSeedStep,
    PolyaTreeStep,
    StickBreakingStep,
)


@pytest.mark.parametrize(
    ("name", "prior", "steps"),
    [
        ("Dirichlet", {}, {PathSeedStep}),
        ("Pólya tree", {"cuts": [1, 2.7, 7, 12.1]}, {PolyaTreeStep}),
        (
            "Pólya tree",
            {"precision": pm.Gamma.dist(2, 2), "base": "weibull"},
            {CensoredPolyaTreeStep, pm.NUTS},
        ),
        ("Weibull mixture", {"concentration": pm.Gamma.dist(2, 2)}, {StickBreakingStep, pm.NUTS}),
        ("exponential", {}, {ExponentialGammaStep}),
    ],
)
@pytest.mark.quick
def test_steps_assign_themselves(name, prior, steps):
    assert set(assign_step_methods(FACTORIES[name]("Surv(t, e)", SMALL, **prior))[1]) == steps


@pytest.mark.filterwarnings("ignore:.*fork")
def test_processes_give_the_same_draws_beside_nuts():
    model = bs.models.polya_tree("Surv(t, e)", SMALL, precision=pm.Uniform.dist(0.2, 3), depth=3)
    alone, *others = (
        plain_pymc(model, 30, tune=30, **how)
        for how in ({}, {"cores": 2, "mp_ctx": "fork"}, {"cores": 2, "mp_ctx": "spawn"})
    )
    for other in others:
        np.testing.assert_allclose(
            other["posterior"]["split_logit"], alone["posterior"]["split_logit"]
        )
    assert np.ptp(alone["posterior"]["precision"].values) > 0.5


@pytest.mark.parametrize("name", ["Pólya tree", "lognormal mixture"])
def test_both_samplers_agree_on_learned_parameters(name):
    key = "precision" if name == "Pólya tree" else "concentration"
    model = FACTORIES[name]("Surv(t, e)", SMALL, base="exponential", **{key: pm.Gamma.dist(3, 3)})
    plain, tuned = plain_pymc(model, 400, tune=150), sample(model, 2000, tune=150)
    assert not plain["sample_stats"]["diverging"].any()
    assert_same_mean(bs.survival(plain, [3, 8]), bs.survival(tuned, [3, 8]))
    for variable in (key, "base_scale"):
        assert_same_mean(np.log(plain["posterior"][variable]), np.log(tuned["posterior"][variable]))


@pytest.mark.parametrize("sampler", [sample, plain_pymc])
@pytest.mark.parametrize(
    ("name", "variable"),
    [("Pólya tree", "split_logit"), ("sticks", "weight"), ("exponential", "rate")],
)
def test_breaking_conjugacy_is_an_error(sampler, name, variable):
    with FACTORIES[name]("Surv(t, e)", SMALL) as model:
        pm.Normal("extra", model[variable].sum(), observed=1.0)
    with pytest.raises(ValueError, match="'extra' depends on"):
        sampler(model)


def test_an_added_term_on_the_coefficients_is_honoured(leukemia):
    with bs.models.beta_process("Surv(weeks, relapse) ~ arm", leukemia, coef_sd=10) as model:
        pm.Normal("earlier_trial", model["beta"][0], 0.3, observed=0.5)
    grid = np.linspace(-1, 3, 500)
    likelihood = model.bnpsurv_spec.law.log_likelihood({"beta": grid[:, None]})
    fit = sample(model)
    assert fit["posterior"].attrs["route"] == "pymc"
    assert_mean(
        fit["posterior"]["beta"],
        special.softmax(likelihood - grid**2 / 200 - (grid - 0.5) ** 2 / 0.18) @ grid,
    )


@pytest.mark.filterwarnings("ignore:The effect of Potentials")
@pytest.mark.parametrize(
    ("name", "prior"),
    [
        ("Dirichlet", {}),
        ("observable Dirichlet", {}),
        ("sticks", {}),
        ("Pólya tree", {"precision": pm.Gamma.dist(2, 2)}),
    ],
)
def test_prior_curves_are_centred_on_the_base(name, prior):
    draws = pm.sample_prior_predictive(
        2000, model=FACTORIES[name]("Surv(t, e)", SMALL, base=SMALL_BASE, **prior), random_seed=1
    )
    assert_mean(bs.survival(draws, [2, 8, 20]), SMALL_BASE.sf([2, 8, 20]))
