"""Shared data, and assertions whose tolerance is the Monte Carlo error."""

import json

import numpy as np
import pymc as pm
import pytest
import xarray as xr
from arviz_stats.base import array_stats
from scipy import special, stats

import bnpsurv as bs
from bnpsurv.core.data.intake import read
from bnpsurv.core.data.outcomes import Outcome
from bnpsurv.core.data.support import Method
from bnpsurv.core.numerics.messages import silenced

SIGMAS = 4.5
"""A correct sampler fails one comparison in 150,000."""
LEAST_EFFECTIVE_SIZE = 100
"""Or the tolerance would grow as a chain mixed worse."""

PAST_FOLLOW_UP = pytest.mark.filterwarnings("ignore:.*past the end of follow-up")
NOBODY_AT_RISK = pytest.mark.filterwarnings("ignore:Nobody is at risk")
BIASED_JUMPS = pytest.mark.filterwarnings("ignore:With Beta.*the posterior tends to")
SEPARATION = pytest.mark.filterwarnings("ignore:The data show separation")
NOT_NEUTRAL = pytest.mark.filterwarnings("ignore:.*is not neutral")
"""Each marks a test whose design calls for that one warning."""

SMALL = {"t": [0.8, 1, 2.7, 3.1, 5.4, 7, 9.2, 12.1], "e": [1, 0, 0, 1, 1, 0, 1, 0]}
SMALL_BASE = stats.expon(scale=1 / 0.12)
SMALL_TIMES = [0.8, 2, 5.4, 8, 15]
TIED = {"t": [1, 2, 2, 2, 3], "e": [1, 1, 0, 1, 0]}
EXAMPLE_A = {"left": [1, 2, 0, 4], "right": [np.inf, np.inf, 3, np.inf]}
EXAMPLE_B = {"left": [0, 2, 0, 0, 5], "right": [1, np.inf, 3, 4, np.inf]}
THERNEAU_2 = {
    "start": [1, 2, 5, 2, 1, 7, 3, 4, 8, 8],
    "stop": [2, 3, 6, 7, 8, 9, 9, 9, 14, 17],
    "event": [1] * 7 + [0] * 3,
    "x": [1, 0, 0, 1, 0, 1, 1, 1, 0, 0],
}


MOVES = "Transition(tstart, tstop, state, next_state)"
ILLNESS = {
    "id": [1, 1, 2, 2, 3, 4, 4, 5, 6],
    "tstart": [0, 1, 0, 1, 0, 0, 2, 0, 0],
    "tstop": [1, 2, 1, 4, 1, 2, 3, 2, 3],
    "state": ["well", "ill", "well", "ill", "well", "well", "ill", "well", "well"],
    "next_state": ["ill", "dead", "ill", "ill", "dead", "ill", "dead", "well", "dead"],
}
"""At time 2 one subject falls ill as another dies of it, and a third is censored."""

CLEAN = {
    "t": [1.0, 2, 3, 4, 5, 6],
    "e": [1, 0, 1, 1, 0, 1],
    "x": [0.5, 1, -1, 2, 0, 3],
    "g": list("ababab"),
}


def intake(formula, data, **options):
    everything = {
        "fractions",
        "weights",
        "cluster",
        "regression",
        "entry",
        "intervals",
        "causes",
        "states",
        "offset",
        "frailty",
        "steps",
        "smooth effects",
        "intervals after entry",
    }
    return read(formula, data, Method("test", everything), **options)


def tied_rows(count, delayed, strata=1, digits=0):
    rng = np.random.default_rng(count)
    time, event = (1 + rng.exponential(4, count)).round(digits), rng.random(count) < 0.7
    entry = np.floor(time * rng.random(count)) if delayed else np.full(count, -1.0)
    outcome = Outcome(entry, time, np.where(event, time, np.inf), event.astype(int))
    return outcome, np.arange(count) % strata, rng.normal(size=count)


def with_gradient(likelihood, eta):
    (value,), (gradient,) = likelihood(eta[None], {}, True)
    return value, gradient


def axes_of(plot):
    return plot.viz["figure"].item().axes


def with_record(fit, **changes):
    tables = fit["constant_data"].to_dataset()
    record = json.loads(tables["bnpsurv_record_json"].item()) | changes
    fit["constant_data"] = tables.assign_coords(bnpsurv_record_json=[json.dumps(record)])
    return fit


def sample(model, draws=1000, chains=2, **options):
    return bs.sample(model, draws, chains, **{"random_seed": 1, "progressbar": False} | options)


def quick(model, draws=40):
    """A few draws, for tests of properties that hold draw by draw."""
    with silenced():
        return sample(model, draws, 1, tune=10)


def plain_pymc(model, draws=1000, **options):
    defaults = {"chains": 2, "cores": 1, "random_seed": 1, "quiet": True}
    return pm.sample(draws, model=model, compute_convergence_checks=False, **defaults | options)


def _values(draws):
    return (
        draws.transpose("chain", "draw", ...).values if isinstance(draws, xr.DataArray) else draws
    )


def mean_and_error(draws):
    values = _values(draws).astype(float)
    with np.errstate(all="ignore"):
        error = array_stats.mcse(values, chain_axis=0, draw_axis=1)
    error, spread = np.nan_to_num(error), values.std(axis=(0, 1))
    assert (error <= spread / np.sqrt(LEAST_EFFECTIVE_SIZE) + 1e-12).all(), (
        "too few effective draws"
    )
    return values.mean(axis=(0, 1)), error


def assert_mean(draws, expected, slack=1e-6):
    """`slack` is for the digits of the expected value."""
    mean, error = mean_and_error(draws)
    off = np.abs(mean - np.reshape(expected, mean.shape) if np.ndim(expected) else mean - expected)
    assert (off <= SIGMAS * error + slack).all(), (mean, expected, error)


def assert_moments(draws, mean, sd):
    values = _values(draws)
    assert_mean(values, mean)
    assert_mean((values - np.reshape(mean, values.shape[2:])) ** 2, np.square(sd))


def assert_same_mean(first, second):
    (one, first_error), (two, second_error) = mean_and_error(first), mean_and_error(second)
    assert (np.abs(one - two) <= SIGMAS * np.hypot(first_error, second_error) + 1e-9).all(), (
        one,
        two,
    )


def weighted_gbsg():
    """With w = 1 / P(own arm), from a logistic model."""
    frame = bs.datasets.load("gbsg")
    x, coef = np.c_[np.ones(len(frame)), frame[["age", "meno", "size", "nodes"]]], np.zeros(5)
    for _ in range(20):
        chance = special.expit(x @ coef)
        coef += np.linalg.solve((x.T * chance * (1 - chance)) @ x, x.T @ (frame["hormon"] - chance))
    return frame.assign(w=1 / np.where(frame["hormon"], chance, 1 - chance))


ROBUST_IN_R = {
    "gbsg": ("Surv(rfstime, status) ~ hormon", {"weights": "w"}, [-0.416698], [0.136366]),
    "diabetic": ("Surv(time, status) ~ trt + cluster(id)", {}, [-0.776637], [0.147461]),
    "bladder": (
        "Surv(start, stop, event) ~ rx + number + cluster(id)",
        {},
        [-0.464499, 0.181609],
        [0.268490, 0.0608777],
    ),
}
"""Estimates and robust errors from coxph in survival 3.5-3, with Efron's rule."""


def robust_case(name):
    formula, options, coef, se = ROBUST_IN_R[name]
    frame = weighted_gbsg() if name == "gbsg" else bs.datasets.load(name)
    return formula, frame, options, np.array(coef), np.array(se)
