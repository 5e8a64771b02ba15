"""Whole counts against repeated rows, and fractions against quadrature."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from every_model import COX_FACTORIES, FACTORIES
from helpers import SIGMAS, assert_moments, assert_same_mean, axes_of, quick, sample
from scipy import integrate, special, stats

import bnpsurv as bs
from bnpsurv.core.numerics.messages import silenced

ARMS = {"arm": ["6-MP", "placebo"]}
FORMULA = "Surv(weeks, relapse) ~ arm"
WHOLE_ONLY = ["sticks", "Pólya tree", "lognormal mixture", "Weibull mixture"]


def with_counts(frame, most=4):
    counted = frame.assign(n=np.random.default_rng(0).integers(0, most, len(frame)))
    return counted, counted.loc[counted.index.repeat(counted["n"])].reset_index(drop=True)


def field_returns(scale=5000):
    """24 monthly cohorts, each inspected once: 48 rows."""
    age = np.arange(1.0, 25)
    failed = np.round(scale * stats.weibull_min(1.5, scale=80).cdf(age))
    ends = {"left": [*0 * age, *age], "right": [*age, *np.inf * age]}
    return pd.DataFrame(ends).assign(n=[*failed, *scale - failed])


@pytest.mark.parametrize("name", FACTORIES)
def test_counts_are_repeated_rows(leukemia, name):
    counted, repeated = with_counts(leukemia)
    with silenced():
        first = sample(FACTORIES[name](FORMULA, counted, counts="n"), 600, tune=200)
        second = sample(FACTORIES[name](FORMULA, repeated), 600, tune=200, random_seed=2)
    assert bs.describe_prior(first).equals(bs.describe_prior(second))
    assert first["posterior"]["time"].equals(second["posterior"]["time"])
    tables = [bs.summary(fit, ARMS).loc[["subjects", "events"], "text"] for fit in (first, second)]
    assert tables[0].equals(tables[1])
    labels = [
        [t.get_text() for t in axes_of(bs.plot_survival(f, ARMS))[-1].texts]
        for f in (first, second)
    ]
    assert labels[0] == labels[1]
    for rows, given in ((ARMS, None), (ARMS, 4), (bs.Population(), None)):
        one, two = (bs.survival(fit, [6, 15], rows, given=given) for fit in (first, second))
        assert_same_mean(one, two)
        assert_same_mean(
            (one - one.mean(("chain", "draw"))) ** 2, (two - two.mean(("chain", "draw"))) ** 2
        )


@pytest.mark.parametrize("name", COX_FACTORIES)
@pytest.mark.parametrize(
    "terms",
    [
        "ns(age, df=3) + bs(karno, df=5) + strata(trt)",
        "poly(age, 3) + scale(karno) + cr(diagtime, df=3, constraints='center') + offset(prior/9)",
        "ifelse(age > 80, 9999, age) + karno:strata(trt)",
    ],
)
def test_the_log_posterior_and_what_formulas_learn_are_those_of_repeated_rows(veteran, name, terms):
    counted, repeated = with_counts(veteran)
    formula = f"Surv(time, status) ~ {terms}"
    with silenced():
        specs = [
            FACTORIES[name](formula, counted, counts="n").bnpsurv_spec,
            FACTORIES[name](formula, repeated).bnpsurv_spec,
        ]
    first, second = (spec.law for spec in specs)
    np.testing.assert_allclose(
        np.repeat(first.data.rows.design, first.data.outcome.counts, 1),
        second.data.rows.design,
        atol=1e-9,
    )
    np.testing.assert_allclose(
        specs[0].terms[0].marginals(), specs[1].terms[0].marginals(), rtol=1e-6
    )
    for factor in (1, 400):  # the second is past the range of plain sums
        draws = {"beta": factor * specs[0].terms[0].mode[None]}
        (one, slope), (two, other) = first.gradient(draws), second.gradient(draws)
        assert one == pytest.approx(two, rel=1e-6)
        np.testing.assert_allclose(slope["beta"], other["beta"], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", [*WHOLE_ONLY[:3], "Dirichlet"])
def test_many_copies_are_drawn_together_as_they_would_be_one_by_one(name):
    counted = pd.DataFrame(
        {"left": [0, 1, 0, 2, 3], "right": [2, 3, 1, np.inf, np.inf], "n": [300, 150, 90, 400, 200]}
    )
    # Times that differ a little keep the rows apart, so that each is drawn by itself.
    repeated = counted.loc[counted.index.repeat(counted["n"])].reset_index(drop=True)
    apart = 1e-7 * (np.arange(len(repeated)) % 60)
    repeated = repeated.assign(
        left=repeated["left"] * (1 + apart), right=repeated["right"] * (1 - apart)
    )
    prior = {"base": stats.expon(scale=3)} | ({"spread": 1} if "mixture" in name else {})
    with silenced():
        first = sample(FACTORIES[name]("Interval(left, right)", counted, counts="n", **prior), 700)
        second = sample(FACTORIES[name]("Interval(left, right)", repeated, **prior), 700)
        one, two = (bs.survival(fit, [1, 2, 3]) for fit in (first, second))
    assert_same_mean(one, two)
    assert_same_mean(
        (one - one.mean(("chain", "draw"))) ** 2, (two - two.mean(("chain", "draw"))) ** 2
    )


@pytest.mark.parametrize("name", ["sticks", "Pólya tree", "Weibull mixture"])
def test_billions_of_intervals_are_not_expanded(name):
    fit = quick(FACTORIES[name]("Interval(left, right)", field_returns(1e9), counts="n"), 5)
    assert bs.summary(fit).loc["subjects", "estimate"].item() == 24e9


@pytest.mark.parametrize(
    "name", [n for n in FACTORIES if n not in (*WHOLE_ONLY[1:], "exponential", "smooth hazard")]
)
def test_billions_of_subjects_give_the_product_limit(name):
    data = {"t": [1, 1, 2, 2], "e": [1, 0, 1, 0], "n": [1e9, 1e9, 2e9, 6e9]}
    fit = quick(FACTORIES[name]("Surv(t, e)", data, counts="n"), 400)
    assert_moments(bs.survival(fit, 1) * 1e5 - 9e4, 0, np.sqrt(0.9 * 0.1))
    np.testing.assert_allclose(bs.survival(fit, 2), 0.9 * 0.75, atol=1e-4)


DISCOUNTED = {
    "t": [1, 2, 2, 3, 4, 5],
    "e": [1, 1, 1, 0, 1, 0],
    "x": [1, 0, 1, 1, 0, 0],
    "n": [0.4, 1.5, 0.25, 0.7, 0.003, 2],
}
DENSITIES = {
    "beta": lambda y: 2 * np.exp(-2 * y) / -np.expm1(-y),
    "gamma": lambda y: 2 * np.exp(-2 * y) / y,
    "compound Poisson": lambda y: (
        2.3 / 0.3 * (-np.expm1(-y)) ** -0.7 * np.exp(-2 * y) / special.beta(0.3, 2)
    ),
}


def by_quadrature(density, order, beta, extra=0.0):
    """The power likelihood at one β, with a further weight `extra` censored at time 4.5."""
    t, e, x, n = (np.array(DISCOUNTED[key]) for key in "texn")
    s = np.linspace(-40, 5, 3001)
    y, w = np.exp(s), np.exp(beta * x)
    total = 0.0
    for start, end in zip([0, 1, 2, 3, 4, 4.5], [1, 2, 3, 4, 4.5, 5], strict=True):
        risk = (n * w)[t >= end].sum() + extra * (end <= 4.5)
        total -= (end - start) / 4 * integrate.trapezoid(-np.expm1(-risk * y) * density(y) * y, s)
    for time in (1, 2, 4):
        dying = (t == time) & (e == 1)
        left = (n * w)[(t >= time) & ~dying].sum() + extra
        inside = (
            np.prod((-np.expm1(-np.outer(y, w[dying]))) ** n[dying], 1)
            * np.exp(-left * y)
            * density(y)
            * y
        )
        total += np.log(integrate.trapezoid(inside, s) + inside[0] / (n[dying].sum() + order))
    return np.exp(total)


@pytest.mark.parametrize("name", DENSITIES)
def test_fractions_against_quadrature(name):
    prior = {"jump": (0.3, 2)} if name == "compound Poisson" else {"concentration": 2}
    with silenced():
        model = FACTORIES[name](
            "Surv(t, e) ~ x",
            DISCOUNTED,
            counts="n",
            base=stats.expon(scale=4),
            coef_sd=1,
            reference={"x": 0},
            **prior,
        )
        fit = sample(model, 10_000)
    grid, order = np.linspace(-5, 5, 81), prior.get("jump", [0])[0]
    plain, once, twice = (
        np.array([by_quadrature(DENSITIES[name], order, b, k) for b in grid]) * stats.norm.pdf(grid)
        for k in range(3)
    )
    mean, curve = grid @ plain / plain.sum(), once.sum() / plain.sum()
    assert_moments(
        fit["posterior"]["beta"], mean, np.sqrt((grid - mean) ** 2 @ plain / plain.sum())
    )
    assert_moments(
        bs.survival(fit, 4.5, {"x": [0]}), curve, np.sqrt(twice.sum() / plain.sum() - curve**2)
    )


def test_fractions_in_the_ranks_against_quadrature():
    law = bs.models.beta_process(
        "Surv(t, e) ~ x + strata(g)",
        pd.concat([pd.DataFrame(DISCOUNTED).assign(g=g) for g in "ab"]),
        counts="n",
    ).bnpsurv_spec.law
    t, e, x, n = (np.array(DISCOUNTED[key]) for key in "texn")
    w, expected = np.exp(0.8 * x), 0.0
    for time in (1, 2, 4):
        dying = (t == time) & (e == 1)
        left = (n * w)[(t >= time) & ~dying].sum()

        def inside(y, dying=dying, left=left):
            return left * np.prod((-np.expm1(-y * w[dying])) ** n[dying]) * np.exp(-y * left)

        expected += 2 * np.log(integrate.quad(inside, 0, np.inf, epsabs=1e-12)[0])
    assert law.log_likelihood({"beta": np.array([[0.8]])})[0] == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("name", ["Dirichlet", "observable Dirichlet", "beta-Stacy"])
def test_fractions_of_uncensored_rows_give_a_beta_law(name):
    data, base = {"t": [1, 2, 3, 4], "n": [0.3, 0.002, 1.6, 0.9]}, stats.expon(scale=4)
    prior = {"concentration": 2, "base": base}
    prior |= {"censoring_base": stats.expon(scale=1e12)} if "observable" in name else {}
    prior = {"process": bs.processes.BetaStacyProcess(**prior)} if "Stacy" in name else prior
    fit = sample(FACTORIES[name]("Surv(t)", data, counts="n", **prior), 10_000)
    law = stats.beta(2 * base.sf(2.5) + 2.5, 2 * base.cdf(2.5) + 0.302)
    assert_moments(bs.survival(fit, 2.5), law.mean(), law.std())


def test_fractions_in_the_exponential_model():
    fit = sample(
        bs.models.exponential_gamma("Surv(t, e)", DISCOUNTED, shape=2, rate=3, counts="n"), 4000
    )
    t, e, n = (np.array(DISCOUNTED[key]) for key in "ten")
    law = stats.gamma(2 + n @ e, scale=1 / (3 + n @ t))
    assert_moments(fit["posterior"]["rate"], law.mean(), law.std())


@pytest.mark.parametrize("name", [name for name in FACTORIES if name not in WHOLE_ONLY])
def test_rows_that_hardly_count_change_neither_the_curve_nor_its_follow_up(leukemia, name):
    faint = leukemia.assign(weeks=leukemia["weeks"] * 2.9, n=1e-7)
    first = sample(FACTORIES[name](FORMULA, pd.concat([leukemia.assign(n=1), faint]), counts="n"))
    second = sample(FACTORIES[name](FORMULA, leukemia))
    assert_same_mean(bs.survival(first, [5, 15], ARMS), bs.survival(second, [5, 15], ARMS))
    with pytest.warns(bs.PriorWarning, match="past the end of follow-up"):
        bs.survival(first, 40, ARMS)


@pytest.mark.filterwarnings("ignore:.*Pareto")
def test_loo_is_that_of_repeated_rows(veteran):
    counted, repeated = with_counts(veteran)
    formulas = {"karno": "Surv(time, status) ~ karno", "age": "Surv(time, status) ~ age"}
    first = {k: sample(bs.models.beta_process(f, counted, counts="n")) for k, f in formulas.items()}
    second = {k: sample(bs.models.beta_process(f, repeated)) for k, f in formulas.items()}
    own, plain = bs.loo(first["age"]), az.loo(bs.compute_log_likelihood(first["age"]))
    np.testing.assert_allclose(
        [own.elpd, own.se, own.p], [plain.elpd, plain.se, plain.p], rtol=1e-8
    )
    assert own.n_data_points == len(repeated)
    one, two = (
        bs.compare(fits, round_to="none")[["elpd", "p", "se", "dse"]] for fits in (first, second)
    )
    # Over 20 seeds, the Monte Carlo sd of each entry is under 0.09.
    np.testing.assert_allclose(
        one.astype(float), two.astype(float), atol=SIGMAS * 0.09 * np.sqrt(2)
    )


def test_large_counts_are_scored_once_and_az_loo_refuses_them(leukemia):
    fit = sample(bs.models.beta_process(FORMULA, leukemia.assign(n=3000), counts="n"))
    with pytest.warns(bs.DataWarning, match="bs.loo"):
        assert bs.compute_log_likelihood(fit)["log_likelihood"].sizes["subject"] == 42
    with pytest.raises(TypeError, match="several"):
        az.loo(fit)
    scores = fit["log_likelihood"]["outcome"].mean(("chain", "draw"))
    assert bs.loo(fit).elpd == pytest.approx(3000 * scores.sum().item(), rel=1e-3)


@pytest.mark.parametrize("name", FACTORIES)
@pytest.mark.quick
def test_bad_counts_and_weights_are_refused(leukemia, name):
    factory = FACTORIES[name]
    for value, words in ((-1, "negative"), (np.nan, "missing"), (np.inf, "infinite")):
        with pytest.raises(ValueError, match=rf"'n' are {words} in 1 row \(position 0"):
            factory(FORMULA, leukemia.assign(n=[value, *[1] * 41]), counts="n", missing="drop")
    with pytest.raises(TypeError, match="name of a column"):
        factory(FORMULA, leukemia, counts=leukemia["pair"])
    if name in WHOLE_ONLY:
        with pytest.raises(ValueError, match=r"fractions.*beta_process"):
            factory(FORMULA, leukemia.assign(n=0.5), counts="n")
    for formula, options in ((FORMULA, {"weights": "pair"}), (f"{FORMULA} + cluster(pair)", {})):
        if name != "bootstrap":
            with pytest.raises(ValueError, match=r"bayesian_bootstrap.*counts="):
                factory(formula, leukemia, **options)


def test_a_row_of_count_0_is_not_read(leukemia):
    junk = pd.DataFrame({"weeks": [-1, np.nan], "relapse": [7, 1], "arm": ["other", None], "n": 0})
    first = quick(
        bs.models.beta_process(FORMULA, pd.concat([junk, leukemia.assign(n=1)]), counts="n")
    )
    assert first["posterior"]["beta"].equals(
        quick(bs.models.beta_process(FORMULA, leukemia))["posterior"]["beta"]
    )


def test_a_subject_has_one_count_and_fractions_teach_no_concentration(leukemia):
    heart = bs.datasets.load("heart")
    with pytest.raises(ValueError, match="one 'id' must have the same count"):
        bs.models.beta_process(
            "Surv(start, stop, event)",
            heart.assign(n=1 + heart["transplant"]),
            subject="id",
            counts="n",
        )
    with pytest.raises(ValueError, match="concentration cannot be learned"):
        bs.models.beta_process(
            FORMULA, leukemia.assign(n=0.1), counts="n", concentration=pm.Gamma.dist(2, 1)
        )
