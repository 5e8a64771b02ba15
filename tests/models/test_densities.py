import numpy as np
import pytest
from helpers import (
    EXAMPLE_A,
    SMALL,
    SMALL_BASE,
    SMALL_TIMES,
    assert_mean,
    assert_moments,
    plain_pymc,
    quick,
    sample,
)
from scipy import integrate, special, stats

import bnpsurv as bs
from benchmarks.factories import FACTORIES
from bnpsurv.models import exponential_gamma, polya_tree, stick_breaking

pytestmark = pytest.mark.filterwarnings("ignore::bnpsurv.PriorWarning")
SMOOTH = ["Pólya tree", "lognormal mixture", "Weibull mixture", "exponential"]


@pytest.mark.parametrize("sampler", [sample, plain_pymc])
@pytest.mark.parametrize(
    ("formula", "data", "base", "times", "expected"),
    [
        (
            "Surv(t, e)",
            SMALL,
            SMALL_BASE,
            SMALL_TIMES,
            [0.920996, 0.822542, 0.550168, 0.411386, 0.176340],
        ),
        (
            "Interval(left, right)",
            EXAMPLE_A,
            stats.expon(scale=4),
            [1, 2, 3, 4],
            [0.840201, 0.704141, 0.583617, 0.458476],
        ),
    ],
)
def test_the_tree_against_enumeration(sampler, formula, data, base, times, expected):
    fit = sampler(polya_tree(formula, data, precision=1, depth=3, base=base), 4000)
    assert_mean(bs.survival(fit, times), expected)


def test_cuts_at_the_censoring_times_are_conjugate():
    fit = sample(
        polya_tree("Surv(t, e)", SMALL, cuts=[1, 2, 2.7, 7, 8, 12.1], precision=8, base=SMALL_BASE),
        4000,
    )
    assert fit["posterior"].attrs["route"] == "exact"
    assert_moments(bs.survival(fit, [2, 8]), [0.826985, 0.440436], [0.092887, 0.129602])


def test_a_far_censoring_time_lies_in_the_last_leaf():
    fit = sample(
        polya_tree(
            "Surv(t, e)", {"t": [0.1, 900], "e": [1, 0]}, precision=1, depth=1, base=stats.expon()
        ),
        3000,
    )
    assert_mean(bs.survival(fit, np.log(2)), 0.5)
    np.testing.assert_allclose(bs.survival(fit, 901, given=900), np.exp(-1))


@pytest.mark.parametrize("kernel", ["lognormal", "weibull"])
def test_the_mixture_against_importance_sampling_from_its_prior(kernel):
    data = {"l": [1, 0, 2, 0.5], "r": [1, 1.5, np.inf, 3]}
    with bs.core.numerics.messages.silenced():
        fit = sample(
            stick_breaking(
                "Interval(l, r)",
                data,
                kernel=kernel,
                concentration=1,
                base=stats.lognorm(1),
                spread=1,
                truncation=3,
            ),
            3000,
        )
        found = bs.survival(fit, [0.7, 2.5])
    rng, shape = np.random.default_rng(0), (200_000, 3)
    weights = rng.beta(1, 1, shape)
    weights[:, -1] = 1
    weights[:, 1:] *= np.cumprod(1 - weights[:, :-1], axis=1)
    scale, spread = np.exp(rng.normal(size=shape)), np.sqrt(0.02 / rng.gamma(1, size=shape))
    parts = (
        stats.lognorm(spread, scale=scale)
        if kernel == "lognormal"
        else stats.weibull_min(1 / spread, scale=scale)
    )
    beyond = {t: (weights * parts.sf(t)).sum(axis=1) for t in (0.5, 0.7, 1.5, 2, 2.5, 3)}
    likelihood = (
        (weights * parts.pdf(1)).sum(axis=1)
        * (1 - beyond[1.5])
        * beyond[2]
        * (beyond[0.5] - beyond[3])
    )
    share = likelihood / likelihood.sum()
    for draws, values in zip(found.values.T[:, 0], (beyond[0.7], beyond[2.5]), strict=True):
        error = np.sqrt(share**2 @ (values - share @ values) ** 2)
        assert_mean(draws.T, share @ values, slack=3 * error)


@pytest.mark.parametrize("sampler", [sample, plain_pymc])
def test_exponential_gamma_is_conjugate(sampler):
    fit = sampler(exponential_gamma("Surv(t, e)", SMALL, shape=2, rate=3), 3000)
    assert_moments(fit["posterior"]["rate"], 6 / 44.3, np.sqrt(6) / 44.3)
    assert_mean(bs.survival(fit, 5), (44.3 / 49.3) ** 6)


@pytest.mark.parametrize("name", SMOOTH)
def test_density_and_hazard_belong_to_the_survival_curve(leukemia, name):
    fit = quick(FACTORIES[name]("Surv(weeks, relapse) ~ arm", leukemia), 5)
    times = np.linspace(1, 20, 20_001)
    curves, density = bs.survival(fit, times), bs.density(fit, times)
    np.testing.assert_allclose(
        integrate.trapezoid(density, times), curves[..., 0] - curves[..., -1], atol=1e-3
    )
    np.testing.assert_allclose(bs.hazard(fit, times) * curves, density)
    np.testing.assert_allclose(np.exp(-bs.cumulative_hazard(fit, times)), curves)
    assert np.isfinite(bs.survival(fit, 0)).all()


@pytest.mark.parametrize("name", SMOOTH)
def test_coarse_rounding_asks_for_intervals(name):
    times = np.ceil(special.ndtri(np.linspace(0.51, 0.9999, 2000)))
    with pytest.raises(ValueError, match=r"share the time 1.*Interval\(left, right\)"):
        FACTORIES[name]("Surv(t)", {"t": times})


def test_jump_priors_have_no_density(veteran_fit):
    with pytest.raises(ValueError, match="no density"):
        bs.hazard(veteran_fit, 10)


def test_a_kernel_cannot_give_a_death_at_zero():
    with pytest.raises(ValueError, match="time 0"):
        stick_breaking("Surv(t)", {"t": [0, 1, 2]}, kernel="weibull")
