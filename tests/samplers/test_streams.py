import numpy as np
import pytest
from scipy import stats

from bnpsurv.core.numerics import streams


def test_the_generator_is_splitmix64():
    """The first outputs for the seed 1234567, by the algorithm's definition in Python integers."""
    state, mask = 1234567, 2**64 - 1
    for index in range(3):
        z = state = (state + 0x9E3779B97F4A7C15) & mask
        z = ((z ^ z >> 30) * 0xBF58476D1CE4E5B9) & mask
        z = ((z ^ z >> 27) * 0x94D049BB133111EB) & mask
        assert streams.branches(np.array([1234567], np.uint64), index)[0] == z ^ z >> 31


@pytest.mark.parametrize("shape", [0.01, 0.7, 1.0, 1.3, 500.0])
def test_log_gamma_has_its_law(shape):
    stream = streams.new_stream(np.random.default_rng(0))
    draws = [streams.log_gamma(stream, shape) for _ in range(20_000)]
    assert stats.kstest(draws, stats.loggamma(shape).cdf).pvalue > 1e-4
