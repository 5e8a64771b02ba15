import numpy as np
import pytest
from helpers import assert_mean, sample
from scipy import stats

import bnpsurv as bs
from bnpsurv.core.numerics.messages import silenced
from bnpsurv.models import stick_breaking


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
