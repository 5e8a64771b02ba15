import mpmath as mp
import numpy as np
import pytest

from bnpsurv.core.likelihoods.jump_density import mean_digamma, mean_trigamma
from bnpsurv.core.numerics.vector_maths import clamped_exp, one_minus_exp, positive_log

pytestmark = pytest.mark.quick


def test_exp_and_log_match_the_c_library():
    rng = np.random.default_rng(0)
    for x in np.concatenate([rng.uniform(-700, 700, 300), rng.normal(size=300), [0.0, 1e-20]]):
        assert clamped_exp(x) == pytest.approx(np.exp(x), rel=5e-16, abs=0)
        assert one_minus_exp(x) == pytest.approx(-np.expm1(-x), rel=1e-15, abs=0)
        assert positive_log(np.exp(x)) == pytest.approx(np.log(np.exp(x)), rel=1e-15, abs=0)


@pytest.mark.parametrize("z", [1e-9, 0.3, 5.0, 12.0, 80.0, 1e7])
@pytest.mark.parametrize("width", [1e-12, 1e-5, 0.019, 0.1, 3.0])
def test_mean_digamma_against_high_precision(z, width):
    with mp.workdps(50):
        low, high = mp.mpf(z), mp.mpf(z) + mp.mpf(width)
        mean = float((mp.loggamma(high) - mp.loggamma(low)) / width)
        slope = float((mp.digamma(high) - mp.digamma(low)) / width)
    assert mean_digamma(z, width) == pytest.approx(mean, rel=1e-11)
    assert mean_trigamma(z, width) == pytest.approx(slope, rel=1e-9)
