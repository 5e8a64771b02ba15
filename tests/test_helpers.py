"""The shared assertions can fail, and the list of models is whole."""

import numpy as np
import pytest
from every_model import FACTORIES
from helpers import assert_mean

import bnpsurv as bs

pytestmark = pytest.mark.quick


@pytest.mark.parametrize("expected", [0.2, 0.7, 1.2])
def test_chains_that_are_stuck_pass_for_no_mean(expected):
    stuck = np.array([[0.5], [0.9]]) + np.random.default_rng(0).normal(0, 0.01, (2, 1000))
    with pytest.raises(AssertionError, match="too few effective draws"):
        assert_mean(stuck, expected)


def test_a_mean_is_held_to_its_monte_carlo_error():
    draws = np.random.default_rng(0).normal(size=(2, 5000))
    assert_mean(draws, 0)
    with pytest.raises(AssertionError):
        assert_mean(draws, 0.1)


def test_every_factory_is_in_the_contract_tests():
    names = {getattr(factory, "func", factory).__name__ for factory in FACTORIES.values()}
    assert names == set(bs.models.__all__) - {"proportional_hazards"}
