import numpy as np
import pytest
from helpers import SIGMAS, assert_mean, quick, sample
from scipy import stats

import bnpsurv as bs
from bnpsurv.core.numerics.messages import silenced
from bnpsurv.core.numerics.streams import path_keys
from bnpsurv.models import stick_breaking
from bnpsurv.models.sticks import mixture_allocation, noise


@pytest.mark.parametrize("kernel", ["lognormal", "weibull"])
def test_the_mixture_against_importance_sampling_from_its_prior(kernel):
    data = {"l": [1, 0, 2, 0.5], "r": [1, 1.5, np.inf, 3]}
    with silenced():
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


def test_a_kernel_cannot_give_a_death_at_zero():
    with pytest.raises(ValueError, match="time 0"):
        stick_breaking("Surv(t)", {"t": [0, 1, 2]}, kernel="weibull")


def test_the_mixture_regression_recovers_a_crossing():
    rng, arm = np.random.default_rng(0), np.arange(600) % 2
    lifetime = rng.weibull(np.where(arm, 3.0, 0.8))  # both curves pass through (1, 1/e)
    left = np.floor(lifetime * 5) / 5
    data = {
        "left": left.clip(max=2),
        "right": np.where(left < 2, left + 0.2, np.inf),
        "arm": arm,
        "age": rng.normal(size=600),
    }
    with silenced():
        fit = sample(
            stick_breaking("Interval(left, right) ~ arm + age", data, kernel="weibull"),
            300,
            tune=200,
        )
    gap = bs.contrast(bs.survival(fit, np.linspace(0.4, 1.6, 61), {"arm": [0, 1], "age": 0}))[
        :, :, 0
    ]
    assert (gap[..., 0] > 0).mean() > 0.99
    assert (gap[..., -1] < 0).mean() > 0.99
    crossing = gap["time"].values[(gap < 0).argmax("time").values]
    assert abs(crossing.mean() - 1) < 3 * crossing.std() < 0.3


def test_the_normal_tail_against_scipy():
    z = np.linspace(-8, 36, 441)
    np.testing.assert_allclose([noise.survival(False, x) for x in z], stats.norm.sf(z), rtol=1e-12)


@pytest.mark.parametrize("ends", [(0.3, 0.3), (0.3, 0.31), (-1.0, 2.0), (2.0, np.inf)])
@pytest.mark.parametrize("copies", [1, 20])
def test_rows_go_to_heavy_and_light_components_by_their_chances(ends, copies):
    weights = np.append([0.5, 0.3], np.full(25, 0.008))
    means, sds, (left, right) = np.linspace(-2, 3, 27), np.resize([0.3, 1, 2], 27), ends
    law, rows = stats.norm(means, sds), 40_000 // copies
    chances = weights * (law.pdf(left) if left == right else law.cdf(right) - law.cdf(left))
    kind = 0 if left == right else 1 if np.isinf(right) else 2
    data = mixture_allocation.MixtureData(False, np.tile([[copies], [kind], [left], [right]], rows))
    scratch, components = (
        mixture_allocation.scratch_for(data, 27),
        np.column_stack([means, np.log(sds)]),
    )
    found = mixture_allocation.allocate(data, weights, components, scratch, path_keys(np.ones(1)))
    _, taken, component = scratch.drawn[:found].T
    expected = 40_000 * chances / chances.sum()
    assert (
        np.abs(np.bincount(component, taken, 27) - expected) < SIGMAS * np.sqrt(expected + 1)
    ).all()


@pytest.mark.parametrize("kernel", ["lognormal", "weibull"])
def test_predictive_times_follow_each_rows_curve(kernel, veteran):
    fit = quick(stick_breaking("Surv(time, status) ~ karno", veteran, kernel=kernel), 300)
    with silenced():
        times, curves = bs.posterior_predictive(fit, 1), bs.survival(fit, [20, 200], veteran)
    gaps = (times.values[..., None] > [20, 200]) - curves.values
    for rows in (veteran["karno"] < 50, veteran["karno"] >= 50):
        assert_mean(gaps[:, :, rows].mean(axis=2), 0.0)
