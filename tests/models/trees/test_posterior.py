import numpy as np
import pytest
from helpers import (
    EXAMPLE_A,
    PAST_FOLLOW_UP,
    SMALL,
    SMALL_BASE,
    SMALL_TIMES,
    assert_mean,
    assert_moments,
    plain_pymc,
    sample,
)
from scipy import stats

import bnpsurv as bs
from bnpsurv.core.numerics.messages import silenced
from bnpsurv.models import polya_tree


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
@PAST_FOLLOW_UP
def test_the_tree_against_enumeration(sampler, formula, data, base, times, expected):
    fit = sampler(polya_tree(formula, data, precision=1, depth=3, base=base), 4000)
    assert_mean(bs.survival(fit, times), expected)


@pytest.mark.quick
def test_cuts_at_the_censoring_times_are_conjugate():
    fit = sample(
        polya_tree("Surv(t, e)", SMALL, cuts=[1, 2, 2.7, 7, 8, 12.1], precision=8, base=SMALL_BASE),
        4000,
    )
    assert fit["posterior"].attrs["route"] == "exact"
    assert_moments(bs.survival(fit, [2, 8]), [0.826985, 0.440436], [0.092887, 0.129602])


@PAST_FOLLOW_UP
def test_a_far_censoring_time_lies_in_the_last_leaf():
    fit = sample(
        polya_tree(
            "Surv(t, e)", {"t": [0.1, 900], "e": [1, 0]}, precision=1, depth=1, base=stats.expon()
        ),
        3000,
    )
    assert_mean(bs.survival(fit, np.log(2)), 0.5)
    np.testing.assert_allclose(bs.survival(fit, 901, given=900), np.exp(-1))


def test_leaves_that_no_row_tells_apart_share_their_mass_evenly():
    """With so small an α, one of the two is often too light to show in a running sum."""
    cuts = -np.log1p(-np.array([0.01, 0.02, 0.5]))
    rows = {"left": [0.0] * 3, "right": [cuts[1]] * 3}
    with silenced():
        model = bs.models.polya_tree("Interval(left, right)", rows, cuts=cuts, base=stats.expon())
        curves = bs.survival(sample(model, 3000), cuts[:2])[:, :, 0]
    assert_mean((1 - curves[..., 0]) / (1 - curves[..., 1]), 0.5)
