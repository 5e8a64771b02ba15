import numpy as np
import pytest
from scipy import stats

from bnpsurv.core.numerics import streams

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
