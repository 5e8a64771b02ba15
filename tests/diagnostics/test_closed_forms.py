import itertools
from fractions import Fraction

import numpy as np
import pytest
from helpers import EXAMPLE_A, EXAMPLE_B, SMALL
from scipy import special, stats

import bnpsurv as bs
from bnpsurv.diagnostics import (
    dirichlet_mixture,
    minimal_imputations,
    minimal_order,
    small_concentration_limit,
)

pytestmark = pytest.mark.quick

FORMULA = "Interval(left, right)"


def test_the_papers_examples_as_exact_fractions():
    assert small_concentration_limit(FORMULA, EXAMPLE_A).cells["mass"].tolist() == [
        Fraction(k, 22) for k in (1, 2, 6, 0, 13)
    ]
    assert small_concentration_limit(FORMULA, EXAMPLE_B).cells["mass"].tolist() == [
        Fraction(k, 5) for k in (3, 0, 0, 0, 0, 2)
    ]
    assert minimal_imputations(FORMULA, EXAMPLE_A)["ways"].sum() == 7


def test_example_a_needs_equal_base_masses():
    limit = small_concentration_limit(FORMULA, EXAMPLE_A, base=stats.expon(scale=4))
    assert abs(limit.cells["mass"][0] - 1 / 22) > 0.01
    near = dirichlet_mixture(FORMULA, EXAMPLE_A, concentration=1e-7, base=stats.expon(scale=4))
    np.testing.assert_allclose(near.cells["mass"], limit.cells["mass"], atol=1e-6)


def test_the_mixture_against_listing_every_imputation():
    mixture = dirichlet_mixture(FORMULA, EXAMPLE_B, concentration=0.7)
    cells = mixture.cells
    options = [
        np.flatnonzero((cells["left"] >= a) & (cells["right"] <= b))
        for a, b in zip(*EXAMPLE_B.values(), strict=True)
    ]
    shapes = 0.7 / 6 + np.array(
        [np.bincount(choice, minlength=6) for choice in itertools.product(*options)]
    )
    assert sum(mixture.ways) == len(shapes)
    np.testing.assert_allclose(
        cells["mass"], special.softmax(special.gammaln(shapes).sum(axis=1)) @ shapes / 5.7
    )
    found = dirichlet_mixture(
        FORMULA, EXAMPLE_A, concentration=1, base=stats.expon(scale=4)
    ).survival([1, 2, 3, 4])
    np.testing.assert_allclose(found, [0.896889, 0.773504, 0.582568, 0.541225], atol=1e-6)


def test_example_1_under_right_censoring_the_limit_is_kaplan_meier(leukemia):
    for formula, data in (
        ("Surv(t, e)", SMALL),
        ("Surv(weeks, relapse)", leukemia.query("arm == '6-MP'")),
    ):
        estimate = bs.diagnostics.kaplan_meier(formula, data).table
        np.testing.assert_allclose(
            small_concentration_limit(formula, data).survival(estimate["time"]).astype(float),
            estimate["survival"],
        )


def test_example_2_current_status_has_minimal_order_at_most_two():
    scenario = bs.diagnostics.Scenario(observation="current status")
    assert {
        minimal_order(FORMULA, scenario.simulate(size, seed))
        for size in (2, 500)
        for seed in range(8)
    } == {1, 2}


@pytest.mark.parametrize("size", [60, 5000])
def test_what_is_too_large_is_refused_with_its_size(size):
    frame = bs.diagnostics.Scenario(observation="visits").simulate(size, 1)
    with pytest.raises(ValueError, match=rf"{size:,} rows on .* cells give up to 10\^\d+ terms"):
        dirichlet_mixture(FORMULA, frame, concentration=1)
    with pytest.raises(ValueError, match="the limits are"):
        small_concentration_limit(FORMULA, frame)


def test_the_plot_of_the_estimate_against_the_concentration():
    lines = {
        line.get_label(): line.get_ydata()
        for line in bs.diagnostics.plot_concentration_path(FORMULA, EXAMPLE_A)
        .viz["figure"]
        .item()
        .axes[0]
        .lines
    }
    np.testing.assert_allclose(lines["c → 0"], np.array([22, 21, 19, 13, 13]) / 22)
    np.testing.assert_allclose(lines["Turnbull"], [1, 1, 1, 0.5, 0.5], atol=1e-8)
