import arviz as az
import numpy as np
import pymc as pm
import pytest
from every_model import FACTORIES
from helpers import (
    EXAMPLE_A,
    EXAMPLE_B,
    NOBODY_AT_RISK,
    NOT_NEUTRAL,
    PAST_FOLLOW_UP,
    SMALL,
    SMALL_BASE,
    SMALL_TIMES,
    TIED,
    assert_mean,
    assert_moments,
    plain_pymc,
    quick,
    sample,
)
from scipy import special, stats

import bnpsurv as bs
from bnpsurv.diagnostics import dirichlet_mixture, susarla_van_ryzin
from bnpsurv.models import dirichlet_process, observable_dirichlet, stick_breaking

# From enumeration of Theorem 2's product of beta variables.
CASES = [
    (
        SMALL,
        8,
        SMALL_BASE,
        SMALL_TIMES,
        [0.891732, 0.826985, 0.528147, 0.440436, 0.176456],
        [0.075360, 0.092887, 0.128392, 0.129602, 0.111664],
    ),
    (
        SMALL,
        1,
        SMALL_BASE,
        SMALL_TIMES,
        [0.878718, 0.863563, 0.526624, 0.502666, 0.183820],
        [0.103234, 0.109278, 0.176030, 0.177685, 0.176153],
    ),
    (
        TIED,
        2,
        stats.expon(scale=2),
        [1.5, 2, 2.5],
        [0.706390, 0.390823, 0.354178],
        [0.161014, 0.172511, 0.173520],
    ),
]


@pytest.mark.parametrize(("data", "c", "base", "times", "mean", "sd"), CASES)
@PAST_FOLLOW_UP
@pytest.mark.quick
def test_closed_form_and_all_three_constructions(data, c, base, times, mean, sd):
    closed = susarla_van_ryzin("Surv(t, e)", data, times, concentration=c, base=base)
    np.testing.assert_allclose(closed["mean"][0], mean, atol=1e-6)
    np.testing.assert_allclose(np.sqrt(closed["variance"][0]), sd, atol=1e-6)
    models = [
        factory("Surv(t, e)", data, concentration=c, base=base)
        for factory in (dirichlet_process, stick_breaking)
    ]
    models.append(
        bs.models.neutral_to_the_right(
            "Surv(t, e)", data, process=bs.processes.BetaStacyProcess(c, base)
        )
    )
    for model in models:
        assert_moments(bs.survival(sample(model, 3000), times), mean, sd)


@NOBODY_AT_RISK
def test_zhous_value_with_delayed_entry():
    """Zhou, NPBayes manual."""
    data = {"a": [0.2, 4, 10], "b": [9, 13, 15], "e": [1, 0, 0]}
    prior = {"concentration": 8, "base": SMALL_BASE}
    assert susarla_van_ryzin("Surv(a, b, e)", data, 3.2, **prior)["mean"].item() == pytest.approx(
        0.7146325, abs=1e-7
    )
    assert_mean(
        bs.survival(sample(dirichlet_process("Surv(a, b, e)", data, **prior), 5000), 3.2), 0.7146325
    )


@pytest.mark.parametrize("factory", [dirichlet_process, stick_breaking, observable_dirichlet])
@PAST_FOLLOW_UP
def test_a_vanishing_concentration_gives_kaplan_meier(leukemia, factory):
    formula, times = "Surv(weeks, relapse) ~ arm", [0, 1, 6, 10, 22, 23]
    fit = sample(factory(formula, leukemia, concentration=1e-8), 2000)
    assert fit["posterior"].attrs["convergence"] == "passed"
    assert_mean(
        bs.survival(fit, times), bs.diagnostics.kaplan_meier(formula, leukemia)(times).values
    )
    assert np.isfinite(bs.rmst(fit, 50)).all()


def test_sticks_agree_with_the_exact_process_on_veteran(veteran):
    fit = sample(stick_breaking("Surv(time, status)", veteran))
    exact = susarla_van_ryzin("Surv(time, status)", veteran, [100, 400])
    assert_moments(
        bs.survival(fit, [100, 400]), exact["mean"].values, np.sqrt(exact["variance"].values)
    )
    weights, atoms = fit["posterior"]["weight"], fit["posterior"]["atom"]
    np.testing.assert_allclose(
        weights.where(atoms > 100).sum("stick"), bs.survival(fit, 100), atol=1e-12
    )
    # Sticks come in size-biased order, so the first holds Σ w² on average.
    assert_mean(weights[..., 0] - (weights**2).sum("stick"), 0)


def test_a_truncation_that_is_too_small_is_refused_or_reported(veteran):
    with pytest.raises(ValueError, match="pin down 97 atoms"):
        stick_breaking("Surv(time, status)", veteran, truncation=22)
    with pytest.warns(bs.SamplingWarning, match="3 sticks is too small"):
        sample(
            stick_breaking("Surv(time, status)", veteran, kernel="lognormal", truncation=3), 1000
        )


@PAST_FOLLOW_UP
def test_a_far_censoring_time():
    data, prior = {"t": [1, 40], "e": [1, 0]}, {"base": stats.expon(), "concentration": 2}
    exact = susarla_van_ryzin("Surv(t, e)", data, [20, 40, 41], **prior)["mean"].values
    for factory in (dirichlet_process, stick_breaking):
        assert_mean(
            bs.survival(sample(factory("Surv(t, e)", data, **prior), 2000), [20, 40, 41]), exact
        )


@pytest.mark.parametrize(
    ("factory", "sampler"),
    [
        (dirichlet_process, sample),
        (stick_breaking, sample),
        (observable_dirichlet, sample),
        (stick_breaking, plain_pymc),
    ],
)
def test_a_learned_concentration_has_antoniaks_posterior(factory, sampler):
    times = [1, 1, 1, 2, 2, 3, 3, 3, 3, 5, 8, 8]
    fit = sampler(
        factory("Surv(t)", {"t": times}, concentration=pm.Gamma.dist(2, 1)),
        700,
        **({"tune": 200} if sampler is plain_pymc else {}),
    )
    c = np.linspace(0.01, 40, 4000)
    weight = special.softmax(
        stats.gamma.logpdf(c, 2) + 5 * np.log(c) + special.gammaln(c) - special.gammaln(c + 12)
    )
    assert_mean(fit["posterior"]["concentration"], weight @ c)


@pytest.mark.parametrize("sampler", [sample, plain_pymc])
def test_intervals_against_enumeration(sampler):
    model = dirichlet_process(
        "Interval(left, right)", EXAMPLE_A, concentration=1, base=stats.expon(scale=4)
    )
    assert_mean(
        bs.survival(sampler(model, 3000), [1, 2, 3, 4]), [0.896889, 0.773504, 0.582568, 0.541225]
    )


@pytest.mark.parametrize(
    ("data", "times", "expected"),
    [(EXAMPLE_A, [1, 2, 3, 4], np.array([21, 19, 13, 13]) / 22), (EXAMPLE_B, [1, 3, 5], [0.4] * 3)],
)
def test_the_sampler_reaches_the_papers_limits(data, times, expected):
    with pytest.warns(bs.PriorWarning, match="not neutral"):
        model = dirichlet_process(
            "Interval(left, right)", data, concentration=0.001, base=stats.uniform(0, 6)
        )
    assert_mean(
        bs.survival(sample(model, 1500), times), expected, slack=1e-3
    )  # the limit is off by O(c)


@pytest.mark.parametrize("c", [0.001, 0.3, 10])
@NOT_NEUTRAL
def test_mixed_censoring_against_the_exact_mixture(c):
    data = {
        "l": [0, 0, 1, 1, 2, 2, 3, 3, 4, 0, 2.5],
        "r": [2, 3, 4, 3, np.inf, 5, 3, np.inf, np.inf, 1, 6],
    }
    prior, times = {"concentration": c, "base": stats.expon(scale=3)}, [1, 2, 2.5, 3, 4, 5]
    expected = dirichlet_mixture("Interval(l, r)", data, **prior).survival(times)
    assert_mean(
        bs.survival(sample(stick_breaking("Interval(l, r)", data, **prior), 3000), times),
        expected,
        slack=2e-4 * (c < 0.01),
    )


@pytest.mark.parametrize("name", ["Dirichlet", "sticks", "Pólya tree", "lognormal mixture"])
def test_right_censoring_written_as_intervals_is_the_same(leukemia, name):
    leukemia["upper"] = leukemia["weeks"].where(leukemia["relapse"] == 1)
    first, second = (
        quick(FACTORIES[name](f"{outcome} ~ arm", leukemia))
        for outcome in ("Surv(weeks, relapse)", "Interval(weeks, upper)")
    )
    np.testing.assert_array_equal(bs.survival(first, 10), bs.survival(second, 10))


def _heavily_censored():
    return "Surv(time, event)", bs.diagnostics.Scenario(censoring=0.9).simulate(300, 1)


STUDIES = {
    "veteran": lambda: ("Surv(time, status)", bs.datasets.load("veteran")),
    "leukemia": lambda: ("Surv(weeks, relapse) ~ arm", bs.datasets.load("leukemia")),
    "censored": _heavily_censored,
    "cosmesis": lambda: ("Interval(lower, upper) ~ treat", bs.datasets.load("cosmesis")),
}


@pytest.mark.parametrize("study", STUDIES)
@pytest.mark.parametrize("name", ["sticks", "Pólya tree", "lognormal mixture", "Weibull mixture"])
def test_defaults_converge(name, study):
    fit = sample(FACTORIES[name](*STUDIES[study]()), chains=4)
    assert az.rhat(fit, var_names="survival")["survival"].max() <= 1.01
    assert az.ess(fit, var_names="survival")["survival"].min() >= 400


@pytest.mark.parametrize("c", [0.001, 0.1, 100])
@NOT_NEUTRAL
def test_the_interval_sampler_mixes_at_any_concentration(c):
    fit = sample(
        dirichlet_process(*STUDIES["cosmesis"](), concentration=c),
        1000 if c < 1 else 400,
        4,
        tune=100,
    )
    assert az.rhat(fit, var_names="survival")["survival"].max() <= 1.01
    assert az.ess(fit, var_names="survival")["survival"].min() >= 400
