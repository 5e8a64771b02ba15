"""Standardised curves with counts, weights, and rows that are a sample."""

import numpy as np
import pytest
import xarray as xr
from every_model import FACTORIES
from helpers import assert_moments, quick, sample

import bnpsurv as bs

FORMULA = "Surv(time, status) ~ karno + trt"


@pytest.mark.quick
def test_counts_and_weights_give_the_weighted_mean_of_the_rows(veteran):
    frame = veteran.assign(n=np.arange(137) % 3, w=veteran["age"])
    fit, rows = quick(bs.models.beta_process(FORMULA, frame, counts="n")), frame["n"] > 0
    each = bs.survival(fit, 100, frame).values
    for population, weights in (
        (bs.Population(), frame["n"]),
        (bs.Population(frame), frame["n"]),
        (bs.Population(veteran), np.ones(137)),
        (bs.Population(frame, weights="w"), frame["n"] * frame["w"]),
        (bs.Population(weights=frame["w"][rows]), frame["n"] * frame["w"]),
        (bs.Population(veteran, counts="karno"), frame["karno"]),
    ):
        np.testing.assert_allclose(
            bs.survival(fit, 100, population)[..., 0], np.average(each, -1, weights)
        )


@pytest.mark.parametrize("data", [None, "the same"])
def test_a_sample_adds_the_variance_of_dirichlet_weights(veteran, data):
    frame = veteran.assign(n=1 + np.arange(137) % 3)
    fit = sample(bs.models.beta_process(FORMULA, frame, counts="n"), 3000)
    each = bs.survival(fit, 100, frame.assign(trt=1)).values
    mean = np.average(each, -1, frame["n"])
    variance = np.average((each - mean[..., None]) ** 2, -1, frame["n"]) / (frame["n"].sum() + 1)
    population = bs.Population(data and frame, {"trt": [1, 2]}, as_sample=True)
    drawn = bs.survival(fit, 100, population)
    assert_moments((drawn.values[..., 0] - mean) / np.sqrt(variance), 0, 1)
    # Both arms have the same weights, so their contrast hardly changes.
    fixed = bs.survival(fit, 100, bs.Population(vary={"trt": [1, 2]}))
    assert (bs.contrast(drawn) - bs.contrast(fixed)).std() < 0.2 * np.sqrt(variance.mean())


@pytest.mark.parametrize("name", FACTORIES)
def test_a_draw_keeps_its_weights(leukemia, name):
    fit, population = (
        quick(FACTORIES[name]("Surv(weeks, relapse) ~ arm", leukemia)),
        bs.Population(as_sample=True),
    )
    whole = bs.survival(fit, [5, 10], population)
    xr.testing.assert_allclose(
        whole.sel(draw=[9, 2], time=10), bs.survival(fit.sel(draw=[9, 2]), 10, population)
    )
    assert np.abs(whole - bs.survival(fit, [5, 10], bs.Population())).max() > 0.01


def test_a_bootstraps_population_has_its_weights(veteran):
    fit = quick(bs.models.bayesian_bootstrap(FORMULA, veteran, weights="age"))
    expected = np.average(bs.survival(fit, 100, veteran), -1, veteran["age"])
    for population in (bs.Population(), bs.Population(veteran)):
        np.testing.assert_allclose(bs.survival(fit, 100, population)[..., 0], expected)


def test_bad_weights_are_refused(veteran, veteran_fit):
    for population, words in (
        (bs.Population(weights="age"), "pass the data too"),
        (bs.Population(weights=[1, 2]), "137 rows, but 2 weights"),
        (bs.Population(veteran.assign(w=-1), weights="w"), "negative"),
    ):
        with pytest.raises(ValueError, match=words):
            bs.survival(veteran_fit, 100, population)
