"""Expected values are from quadrature of the marginal likelihood, with no sampling."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from every_model import COX_FACTORIES
from helpers import (
    BIASED_JUMPS,
    NOBODY_AT_RISK,
    PAST_FOLLOW_UP,
    SEPARATION,
    SMALL,
    SMALL_BASE,
    SMALL_TIMES,
    THERNEAU_2,
    assert_mean,
    assert_moments,
    assert_same_mean,
    intake,
    plain_pymc,
    quick,
    sample,
)
from scipy import special, stats

import bnpsurv as bs
from bnpsurv.models import beta_process, compound_poisson, gamma_process, neutral_to_the_right

POSTER = {"rate": 0.5, "jump": (0.1, 0.2)}
ARMS = {"arm": ["6-MP", "placebo"]}
ONE_SAMPLE = {
    "beta": (
        beta_process,
        {"concentration": 2, "base": SMALL_BASE},
        [0.882885, 0.852234, 0.536290, 0.467722, 0.182763],
        [0.096172, 0.107076, 0.156417, 0.156750, 0.120186],
    ),
    "gamma": (
        gamma_process,
        {"concentration": 2, "base": SMALL_BASE},
        [0.888207, 0.859095, 0.559334, 0.494319, 0.221948],
        [0.092326, 0.102777, 0.152321, 0.153585, 0.126889],
    ),
    "compound": (
        compound_poisson,
        POSTER,
        [0.865253, 0.860870, 0.497427, 0.483863, 0.142233],
        [0.111934, 0.113883, 0.181443, 0.182512, 0.161472],
    ),
}
LEUKEMIA = {
    "beta": (
        beta_process,
        {"concentration": 1, "base": stats.expon(scale=20)},
        (1.70656, 0.42879),
        [0.917769, 0.810628, 0.640553, 0.643160, 0.339153, 0.103476],
    ),
    "gamma": (
        gamma_process,
        {"concentration": 1, "base": stats.expon(scale=20)},
        (1.70933, 0.43294),
        [0.918723, 0.813169, 0.647716, 0.645941, 0.343745, 0.108690],
    ),
    "compound": (
        compound_poisson,
        POSTER,
        (1.66749, 0.41494),
        [0.910968, 0.796364, 0.611340, 0.629493, 0.322582, 0.089489],
    ),
}
SAMPLERS = {
    "tuned": lambda model: sample(model, 10_000),
    "nuts": lambda model: plain_pymc(model, nuts_sampler="pymc", tune=300),
    "default": lambda model: plain_pymc(model, 2000),
}


@pytest.mark.parametrize(
    ("name", "route"), [*((name, "tuned") for name in ONE_SAMPLE), ("beta", "default")]
)
@PAST_FOLLOW_UP
@pytest.mark.quick
def test_one_sample(name, route):
    factory, prior, mean, sd = ONE_SAMPLE[name]
    fit = SAMPLERS[route](factory("Surv(t, e)", SMALL, **prior))
    assert_moments(bs.survival(fit, SMALL_TIMES), mean, sd)


@pytest.mark.parametrize(
    ("name", "route"),
    [*((name, "tuned") for name in LEUKEMIA), ("beta", "nuts"), ("beta", "default")],
)
@BIASED_JUMPS
def test_cox_model_on_tied_data(leukemia, name, route):
    factory, prior, beta, curves = LEUKEMIA[name]
    fit = SAMPLERS[route](factory("Surv(weeks, relapse) ~ arm", leukemia, coef_sd=10, **prior))
    assert_moments(fit["posterior"]["beta"], *beta)
    assert_mean(bs.survival(fit, [5, 10, 20], ARMS), curves)


@pytest.mark.parametrize("route", ["tuned", "default"])
@NOBODY_AT_RISK
def test_start_stop_rows(route):
    fit = SAMPLERS[route](
        beta_process(
            "Surv(start, stop, event) ~ x",
            THERNEAU_2,
            concentration=1,
            base=stats.expon(scale=5),
            coef_sd=1,
        )
    )
    assert_moments(fit["posterior"]["beta"], 0.21178, 0.63001)
    assert_mean(bs.survival(fit, [2.5, 7.5, 12], {"x": [0]}), [0.525120, 0.247183, 0.121234])


@pytest.mark.parametrize(
    "process",
    [
        bs.processes.BetaProcess(
            bs.processes.Piecewise([1.5, 3], [5, 0.01, 1]), stats.weibull_min(2, scale=3)
        ),
        bs.processes.GammaProcess(0.05, stats.gamma(2)),
        bs.processes.BetaStacyProcess(4, stats.lognorm(1, scale=2)),
        bs.processes.CompoundPoisson(None, 1e-3, 2, SMALL_BASE),
        bs.processes.CompoundPoisson(1.5, 3, 8),
        bs.processes.CustomProcess(
            lambda t, x: (1 + t * x) * np.exp(-4 * x), lambda t: 0.5 + t, pieces=4
        ),
    ],
    ids=lambda process: type(process).__name__,
)
@NOBODY_AT_RISK
@PAST_FOLLOW_UP
@BIASED_JUMPS
def test_paths_have_the_moments_that_likelihood_ratios_give(process):
    """E S(t)^w is L with one more subject of weight w censored at t, over L."""
    rng = np.random.default_rng(1)
    time = np.append(np.full(40, 2.0), rng.uniform(0.5, 4, 30).round(1))
    frame = pd.DataFrame(
        {
            "a": time * rng.uniform(0, 0.6, 70),
            "t": time,
            "e": rng.random(70) < 0.8,
            "o": rng.normal(0, 1.5, 70),
        }
    )
    formula = "Surv(a, t, e) ~ offset(o)"
    model = neutral_to_the_right(formula, frame, process=process)
    law, fit, seed = model.bnpsurv_spec.law, sample(model, 3000), {"path_seed": np.zeros(1)}
    for time, offset in [(1.0, 0.5), (2.0, -1.0), (3.5, -2.0), (5.0, -2.5)]:
        more = pd.concat(
            [frame, pd.DataFrame({"a": [0], "t": [time], "e": [False], "o": [offset]})]
        )
        longer = type(law)(intake(formula, more), law.settings)
        ratio = np.exp(longer.log_likelihood(seed) - law.log_likelihood(seed))
        assert_mean(bs.survival(fit, time, {"o": [offset]}), ratio, slack=2e-5)


@pytest.mark.filterwarnings("ignore:The effect of Potentials")
@pytest.mark.parametrize(
    ("factory", "prior", "exponent"),
    [
        (
            beta_process,
            {"concentration": 2, "base": SMALL_BASE},
            lambda r: 0.24 * (special.digamma(2 + r) - special.digamma(2)),
        ),
        (gamma_process, {"concentration": 2, "base": SMALL_BASE}, lambda r: 0.24 * np.log1p(r / 2)),
        (
            compound_poisson,
            POSTER,
            lambda r: 0.5 * (1 - special.beta(0.1, 0.2 + r) / special.beta(0.1, 0.2)),
        ),
        (
            compound_poisson,
            {"base": SMALL_BASE, "jump": (0.05, 1)},
            lambda r: 0.12 * 21 * (1 - special.beta(0.05, 1 + r) / special.beta(0.05, 1)),
        ),
    ],
)
def test_prior_draws_have_the_laplace_transform_of_the_exponent(factory, prior, exponent):
    draws = pm.sample_prior_predictive(
        8000, model=factory("Surv(t, e)", SMALL, **prior), random_seed=1
    )
    curve = bs.survival(draws, 4.0)
    for r in (0.3, 1.0, 20.0):
        assert_mean(curve**r, np.exp(-4 * exponent(r)))


def test_heavy_ties_do_not_shrink_the_coefficient():
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=2000)
    lifetime = np.ceil(rng.exponential(size=2000) / (0.6 * np.exp(x)))
    data = {"t": np.minimum(lifetime, 4), "e": lifetime <= 4, "x": x}
    beta = sample(beta_process("Surv(t, e) ~ x", data), 400, curves=False)["posterior"]["beta"]
    assert abs(beta.mean() - 1) < 3 * beta.std()
    assert (
        abs(bs.diagnostics.cox("Surv(t, e) ~ x", data, ties="breslow").coef[0] - 1) > 5 * beta.std()
    )


def test_the_posters_prior_is_biased_and_the_default_is_not():
    frame = bs.diagnostics.Scenario("exponential").simulate(5000, 1)
    classical = bs.diagnostics.nelson_aalen("Surv(time, event)", frame)(1.0).item()
    with pytest.warns(bs.PriorWarning, match=r"1.1 times.*bias is \d.\d standard errors"):
        poster = compound_poisson("Surv(time, event)", frame, **POSTER)
    for model, ratio in ((poster, 1.10), (compound_poisson("Surv(time, event)", frame), 1.00)):
        assert_mean(bs.cumulative_hazard(sample(model, 500), 1.0) / classical, ratio, slack=0.005)


def test_jumps_add_up_to_the_cumulative_hazard_and_have_the_right_number():
    fit = sample(compound_poisson("Surv(t, e)", SMALL, **POSTER), 2000)
    by_draw = bs.jumps(fit).groupby(["chain", "draw"], observed=False)["size"]
    np.testing.assert_allclose(by_draw.sum(), bs.cumulative_hazard(fit, 12.1).values.ravel())
    kept = special.beta(0.1, 0.2 + np.arange(8, 0, -1)) / special.beta(0.1, 0.2)
    assert_mean(by_draw.size().values.reshape(2, -1), 4 + 0.5 * np.diff([0, *SMALL["t"]]) @ kept)
    assert bs.jumps(quick(beta_process("Surv(t, e)", SMALL)))["size"].min() >= 1e-6


@pytest.mark.parametrize("c", [0.4, 1.0, 30.0])
def test_a_custom_copy_of_the_beta_process_equals_the_built_in(leukemia, c):
    copy = bs.processes.CustomProcess(lambda t, x: c * (1 - x) ** (c - 1), 0.05)
    formula = "Surv(weeks, relapse) ~ arm"
    models = (
        neutral_to_the_right(formula, leukemia, process=copy),
        beta_process(formula, leukemia, concentration=c, base=stats.expon(scale=20)),
    )
    custom, built_in = (model.bnpsurv_spec.law for model in models)
    assert custom.process.error["g"] < 1e-4
    draws = {"beta": np.array([[0.0], [1.7], [3.0]])}
    np.testing.assert_allclose(
        custom.log_likelihood(draws), built_in.log_likelihood(draws), atol=1e-3
    )
    assert_same_mean(*(bs.survival(sample(model), [5, 22, 30], ARMS) for model in models))


@pytest.mark.parametrize(
    ("g", "message"),
    [
        (lambda t, x: x**-0.5, "condition"),
        (lambda t, x: 1 / (1 - x), "condition"),
        (lambda t, x: x - 0.5, "not negative"),
    ],
)
def test_an_invalid_custom_process_is_refused(g, message):
    with pytest.raises(ValueError, match=message):
        neutral_to_the_right("Surv(t, e)", SMALL, process=bs.processes.CustomProcess(g, 1.0))


@pytest.mark.parametrize("route", ["tuned", "default"])
def test_a_learned_concentration_and_base_against_quadrature(leukemia, route):
    model = gamma_process(
        "Surv(weeks, relapse)", leukemia, concentration=pm.Gamma.dist(2, 0.5), base="exponential"
    )
    c, scale = (
        grid.ravel() for grid in np.meshgrid(np.geomspace(0.05, 80, 150), np.geomspace(1, 500, 150))
    )
    table = bs.diagnostics.kaplan_meier("Surv(weeks, relapse)", leukemia).table
    edges = np.unique([0, *leukemia["weeks"]])
    at_risk = (leukemia["weeks"].values >= edges[1:, None]).sum(axis=1)
    log_weight = (
        stats.gamma.logpdf(c, 2, scale=2)
        + np.log(c)
        + stats.norm.logpdf(np.log(scale), np.log(541 / 30), 2)
    )
    # The scale has the exponential likelihood, and the concentration the process's at its mode.
    by_scale = -30 * np.log(scale) - 541 / scale
    best = 541 / 30
    log_weight += by_scale - c / best * (np.log1p(at_risk / c[:, None]) @ np.diff(edges))
    for count, deaths in table[["at_risk", "events"]].values:
        k = np.arange(deaths + 1)
        integral = -np.log(c[:, None] + count - deaths + k) @ (
            (-1.0) ** k * special.comb(deaths, k)
        )
        log_weight += np.log(c * integral)
    weight, posterior = special.softmax(log_weight), SAMPLERS[route](model)["posterior"]
    assert_mean(np.log(posterior["concentration"]), weight @ np.log(c))
    assert_mean(np.log(posterior["base_scale"]), weight @ np.log(scale))


def test_units_shifts_and_reference_levels_change_no_conclusion(veteran):
    formula = "Surv(time, status) ~ age * C(trt) + karno"
    rows = {"age": np.array([50, 70]), "trt": [1, 2], "karno": np.array([60, 80])}
    plain = sample(beta_process(formula, veteran))
    moved = veteran.assign(
        time=veteran["time"] * 1e9,
        age=veteran["age"] + 1950,
        karno=veteran["karno"] * 1e-6 + 1e-3,
        trt=3 - veteran["trt"],
    )
    other = sample(beta_process(formula, moved))
    changed = {"age": rows["age"] + 1950, "trt": [2, 1], "karno": rows["karno"] * 1e-6 + 1e-3}
    assert_same_mean(
        bs.survival(plain, [30, 200], rows), bs.survival(other, [30e9, 200e9], changed)
    )
    far = sample(
        beta_process("Surv(time, status) ~ karno", veteran.assign(karno=veteran["karno"] + 1e9))
    )
    near = sample(beta_process("Surv(time, status) ~ karno", veteran))
    np.testing.assert_allclose(far["posterior"]["beta"], near["posterior"]["beta"], rtol=1e-4)


def test_coef_sd_by_term_and_reference(veteran):
    model = beta_process(
        "Surv(time, status) ~ celltype + karno",
        veteran,
        coef_sd={"celltype": 1e-4},
        reference={"celltype": "large", "karno": 60},
    )
    fit = sample(model)
    np.testing.assert_allclose(fit["posterior"]["beta"].std(("chain", "draw"))[:3], 1e-4, rtol=0.1)
    np.testing.assert_array_equal(
        bs.survival(fit, 50).values, bs.survival(fit, 50, {"celltype": "large", "karno": 60}).values
    )
    assert "karno = 60" in repr(bs.describe_prior(fit))
    assert bs.describe_prior(model).equals(bs.describe_prior(fit))
    with pytest.raises(ValueError, match="the terms are"):
        beta_process("Surv(time, status) ~ karno", veteran, coef_sd={"age": 1})


@pytest.mark.parametrize("factory", COX_FACTORIES.values(), ids=COX_FACTORIES)
def test_data_that_leave_things_to_the_prior_fit_with_a_warning(factory):
    with pytest.warns(bs.PriorWarning, match=r"Nobody is at risk on \(1, 2\]"):
        model = factory("Surv(a, b, e)", {"a": [0, 2, 2], "b": [1, 5, 6], "e": [1, 1, 0]})
    fit = quick(model)
    with pytest.warns(bs.PriorWarning, match="given="):
        both = bs.survival(fit, [2, 5.5])
    assert (bs.survival(fit, 5.5, given=2).mean() > both.isel(time=1).mean()).all()
    with pytest.warns(bs.PriorWarning, match="separation in 'x'"):
        factory("Surv(t, x) ~ x", {"t": range(1, 7), "x": [1, 1, 1, 0, 0, 0]})


def test_separation_is_found_in_a_small_group_of_a_large_sample():
    rare = np.arange(50_000) < 3
    with pytest.warns(bs.PriorWarning, match="separation in 'rare'"):
        beta_process("Surv(t, ~rare) ~ rare", {"t": np.arange(50_000) % 977 + 1, "rare": rare})


@SEPARATION
def test_separation_gives_the_posterior_that_quadrature_gives():
    model = beta_process("Surv(t, x) ~ x", {"t": range(1, 7), "x": [1, 1, 1, 0, 0, 0]}, coef_sd=5)
    grid = np.linspace(-15, 30, 2000)
    weight = special.softmax(
        model.bnpsurv_spec.law.log_likelihood({"beta": grid[:, None]}) - grid**2 / 50
    )
    mean = weight @ grid
    assert_moments(
        sample(model, 4000)["posterior"]["beta"], mean, np.sqrt(weight @ (grid - mean) ** 2)
    )


def test_a_death_at_time_zero_is_a_jump_at_zero():
    data = {"t": [0, 0, 1, 2, 3], "e": [1, 0, 1, 1, 0]}
    assert_mean(
        bs.survival(sample(beta_process("Surv(t, e)", data, concentration=1), 4000), 0), 5 / 6
    )
    for base in ("weibull", "lognormal", stats.weibull_min(2)):
        with pytest.raises(ValueError, match=r"event at time 0.*base=\"exponential\""):
            beta_process("Surv(t, e)", data, base=base)


def test_thousands_of_tied_deaths_and_a_far_censoring_time():
    data = {"t": [1.0] * 5000 + [40.0] * 100, "e": [1] * 5000 + [0] * 100}
    fit = sample(beta_process("Surv(t, e)", data, concentration=1, base=stats.expon()), 500)
    assert_mean(
        bs.survival(fit, [1, 40]), 101 / 5101 * np.exp(-1 / 5101) * np.array([1, np.exp(-39 / 101)])
    )


def test_a_base_in_the_wrong_unit_is_refused_at_once():
    with pytest.raises(ValueError, match="unit of time"):
        beta_process("Surv(t, e)", SMALL, base=stats.expon(scale=1e-9))
