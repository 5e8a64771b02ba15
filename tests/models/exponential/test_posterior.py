import numpy as np
import pytest
from helpers import SMALL, assert_mean, assert_moments, plain_pymc, sample

import bnpsurv as bs
from bnpsurv.models import exponential_gamma

pytestmark = pytest.mark.quick


@pytest.mark.parametrize("sampler", [sample, plain_pymc])
def test_exponential_gamma_is_conjugate(sampler):
    fit = sampler(exponential_gamma("Surv(t, e)", SMALL, shape=2, rate=3), 3000)
    assert_moments(fit["posterior"]["rate"], 6 / 44.3, np.sqrt(6) / 44.3)
    assert_mean(bs.survival(fit, 5), (44.3 / 49.3) ** 6)
