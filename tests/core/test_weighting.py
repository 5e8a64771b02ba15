"""Counts, weights and clusters in the classical estimators."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from helpers import ROBUST_IN_R, robust_case, weighted_gbsg

import bnpsurv as bs
from bnpsurv.core.likelihoods.efron import efron_slots
from bnpsurv.core.numerics.arrays import counted_quantile

pytestmark = pytest.mark.quick
cox, kaplan_meier = bs.diagnostics.cox, bs.diagnostics.kaplan_meier


@pytest.mark.parametrize("name", ROBUST_IN_R)
def test_cox_against_r(name):
    formula, frame, options, coef, se = robust_case(name)
    table = cox(formula, frame, **options).table
    np.testing.assert_allclose(table[["coef", "se"]].T, [coef, se], atol=1.5e-6)


def test_weighted_kaplan_meier_against_r():
    found = kaplan_meier("Surv(rfstime, status) ~ hormon", weighted_gbsg(), weights="w")
    np.testing.assert_allclose(found(1500).values.ravel(), [0.503, 0.631], atol=5e-4)
    np.testing.assert_allclose(found(1500, "se").values.ravel(), [0.0276, 0.0372], atol=5e-5)


@pytest.fixture
def clustered():
    """Heavy ties, late entry, strata that clusters cross, and counts beside weights."""
    rng = np.random.default_rng(3)
    time = rng.integers(2, 7, 60)
    columns = {
        "t": time,
        "a": rng.integers(0, time),
        "e": rng.random(60) < 0.6,
        "x": rng.normal(size=60),
    }
    groups = {
        "g": rng.integers(0, 2, 60),
        "id": rng.integers(0, 9, 60),
        "n": rng.integers(1, 4, 60),
    }
    frame = pd.DataFrame(columns | groups).assign(w=rng.lognormal(0, 0.5, 60))
    return frame.assign(e=frame["e"] & (time < 6))


def jackknife(estimate, frame):
    """By differences in the log of each cluster's weight."""
    slopes = [
        (
            estimate(frame.assign(w=frame["w"] * np.where(frame["id"] == k, 1.0001, 1)))
            - estimate(frame.assign(w=frame["w"] / np.where(frame["id"] == k, 1.0001, 1)))
        )
        / (2 * np.log(1.0001))
        for k in frame["id"].unique()
    ]
    return np.linalg.norm(slopes, axis=0)


@pytest.mark.parametrize("ties", ["efron", "breslow", "grouped"])
def test_robust_errors_of_cox_and_its_baseline_are_the_jackknifes(clustered, ties):
    def fitted(frame):
        return cox(
            "Surv(a, t, e) ~ x + strata(g) + cluster(id)", frame, ties=ties, weights="w", counts="n"
        )

    def estimate(frame):
        return np.append(fitted(frame).coef, fitted(frame).baseline["cumulative_hazard"])

    found = np.append(fitted(clustered).table["se"], fitted(clustered).baseline["se"])
    np.testing.assert_allclose(found, jackknife(estimate, clustered), rtol=2e-3)


@pytest.mark.parametrize("estimator", [kaplan_meier, bs.diagnostics.nelson_aalen])
def test_robust_errors_of_curves_are_the_jackknifes(clustered, estimator):
    def fitted(frame):
        return estimator("Surv(a, t, e) ~ g + cluster(id)", frame, weights="w", counts="n")

    expected = jackknife(lambda frame: fitted(frame).table[fitted(frame).name].values, clustered)
    np.testing.assert_allclose(fitted(clustered).table["se"], expected, rtol=1e-6)


@pytest.mark.parametrize("options", [{}, {"weights": "w"}])
def test_counts_are_repeated_rows(clustered, options):
    counted = clustered.assign(n=7 * clustered["n"], k=clustered["e"] * (1 + clustered["id"] % 2))
    repeated = counted.loc[counted.index.repeat(counted["n"])]
    calls = [
        partial(cox, "Surv(a, t, e) ~ x + strata(g)", ties=ties)
        for ties in ("efron", "breslow", "grouped", "ranks")[: 4 - len(options)]
    ]
    calls += [
        partial(own, "Surv(a, t, e) ~ g") for own in (kaplan_meier, bs.diagnostics.nelson_aalen)
    ]
    calls += [partial(bs.diagnostics.aalen_johansen, "CompetingRisks(t, k) ~ g")]
    calls += [partial(bs.diagnostics.turnbull, "Interval(a, t) ~ g")] * (not options)
    for call in calls:
        first, second = call(counted, counts="n", **options), call(repeated, **options)
        pd.testing.assert_frame_equal(first.table, second.table, rtol=1e-5)


def test_efrons_sum_is_exact_for_any_number_of_ties():
    tied = np.array([1, 2, 32, 33, 36, 65, 1000, 123_457])
    time, share, size = efron_slots(tied)
    expected = [np.mean(1 / (1e-9 + np.arange(1, d + 1) / d)) for d in tied]
    np.testing.assert_allclose(np.bincount(time, size / (1e-9 + share)), expected, rtol=1e-11)
    assert len(efron_slots(np.array([10**12])).time) < 400


@pytest.mark.parametrize("lower", [False, True])
def test_quantiles_are_those_of_repeated_values(lower):
    values, counts, levels = np.array([3.0, 1, 7, 2]), np.array([2, 5, 1, 3]), np.linspace(0, 1, 23)
    expected = np.quantile(values.repeat(counts), levels, method="lower" if lower else "linear")
    np.testing.assert_allclose(counted_quantile(values, counts, levels, lower), expected)
