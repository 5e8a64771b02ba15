import numpy as np
import pytest
from helpers import assert_mean
from scipy import stats

from bnpsurv.core.numerics import streams
from bnpsurv.core.numerics.streams import binomial, new_stream

pytestmark = pytest.mark.quick


def test_the_generator_is_splitmix64():
    """The outputs that are published for the seed 1234567."""
    published = [6457827717110365317, 3203168211198807973, 9817491932198370423]
    key = np.array([1234567], np.uint64)
    assert [streams.branches(key, index)[0] for index in range(3)] == published


@pytest.mark.parametrize("shape", [0.01, 0.7, 1.0, 1.3, 500.0])
def test_log_gamma_has_its_law(shape):
    stream = streams.new_stream(np.random.default_rng(0))
    draws = [streams.log_gamma(stream, shape) for _ in range(20_000)]
    assert stats.kstest(draws, stats.loggamma(shape).cdf).pvalue > 1e-4


@pytest.mark.parametrize(
    ("trials", "chance"), [(7, 0.3), (60, 0.02), (40, 0.9), (5000, 0.6), (10**11, 1e-10)]
)
def test_binomial_draws_against_scipy(trials, chance):
    stream, law = new_stream(np.random.default_rng(1)), stats.binom(trials, chance)
    draws = np.array([[binomial(stream, trials, chance) for _ in range(20_000)]])
    cuts = law.ppf([0.05, 0.5, 0.9])
    assert_mean(draws[..., None] <= cuts, law.cdf(cuts))
