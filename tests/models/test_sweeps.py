"""Geweke's test: alternating a sweep with fresh data must leave the prior as it is."""

from dataclasses import replace

import numpy as np
import pymc as pm
import pytest
from helpers import assert_mean
from scipy import stats

import bnpsurv as bs
from bnpsurv.core.bases.distributions import Family
from bnpsurv.core.curves.interface import CurveRequest
from bnpsurv.core.data.outcomes import Outcome
from bnpsurv.core.numerics.streams import new_stream

ROWS, CHAINS, SWEEPS = 6, 300, 12
FRAME = {"l": [0.0, 1, 2, 0, 1, 2], "r": [1, 2, np.inf] * 2, "x": [-1.5, -0.5, 0.2, 0.4, 1, 2]}
BASE, LEARNED_BASE = stats.expon(), Family("weibull", 1.0, learn=True)
MODELS = {
    "conjugate tree": (bs.models.polya_tree, {"cuts": [0.5, 1, 2], "precision": 3, "base": BASE}),
    "censored tree": (bs.models.polya_tree, {"depth": 3, "precision": 0.4, "base": BASE}),
    "mixture of trees": (
        bs.models.polya_tree,
        {"depth": 2, "precision": pm.Gamma.dist(3, 3), "base": LEARNED_BASE},
    ),
    "sticks": (bs.models.stick_breaking, {"concentration": 1, "base": BASE}),
    "learned sticks": (
        bs.models.stick_breaking,
        {"concentration": pm.Gamma.dist(3, 3), "base": LEARNED_BASE},
    ),
    "lognormal": (
        bs.models.stick_breaking,
        {
            "kernel": "lognormal",
            "concentration": pm.Gamma.dist(3, 3),
            "base": LEARNED_BASE,
            "spread": 1,
            "truncation": 6,
        },
    ),
    "weibull": (
        bs.models.stick_breaking,
        {
            "kernel": "weibull",
            "concentration": 1,
            "base": stats.lognorm(1),
            "spread": 1,
            "truncation": 4,
        },
    ),
    "shared slopes": (
        bs.models.stick_breaking,
        {"kernel": "lognormal", "spread": 1, "truncation": 5},
    ),
    "exponential": (bs.models.exponential_gamma, {"shape": 2, "rate": 2}),
}


def curves_of(law, state):
    return law.curves(
        {name: np.asarray(value)[None] for name, value in state.items()},
        law.data.rows,
        CurveRequest(0, 1),
    )


def observe(name, lifetimes):
    """Two rows each: exact, right-censored, and seen at visits, as far as the law takes them."""
    limits = np.array(
        [np.inf, 2, 1, 0.5, 1, 2] if name == "conjugate tree" else [np.inf, 3, 1.3, 0.6, 1.7, 0.9]
    )
    left, right = np.minimum(lifetimes, limits), np.where(lifetimes <= limits, lifetimes, np.inf)
    if name not in ("conjugate tree", "exponential"):
        for row, visits in ((4, [0, 0.3, 1.7, np.inf]), (5, [0, 0.9, np.inf])):
            after = np.searchsorted(visits, lifetimes[row])
            left[row], right[row] = visits[after - 1], visits[after]
    return Outcome(np.full(ROWS, -1.0), left, right, np.isfinite(right).astype(int))


def statistics(law, state):
    curve = np.exp(curves_of(law, state).log_survival(np.array([0.4, 1.5])))[0, -1]
    logs = np.log([state[name] for name in law.learned])
    return np.concatenate([curve, curve**2, logs, logs**2])


def assert_prior_is_kept(name, distort=lambda hyperpriors: hyperpriors):
    """Each chain starts at a draw from the prior, so its mean change should be 0."""
    factory, prior = MODELS[name]
    formula = (
        "Surv(l)" if name == "exponential" else "Interval(l, r)" + " ~ x" * ("kernel" in prior)
    )
    formula += " + I(x^2) + I(x^3)" * (name == "shared slopes")
    spec, rng = factory(formula, FRAME, **prior).bnpsurv_spec, np.random.default_rng(1)
    law, stream, hyperpriors = spec.law, new_stream(rng), distort(spec.log_hyperpriors)
    learned = {
        k: pm.draw(own.given, CHAINS, random_seed=rng) for k, own in spec.hyperpriors.items()
    }
    changes = []
    for chain in range(CHAINS):
        state = {key: values[chain] for key, values in learned.items()}
        state |= {key: law.draw_prior(key, state, stream) for key in law.latents}
        start, later = statistics(law, state), []
        for _ in range(SWEEPS):
            lifetimes = curves_of(law, state).crossing(-rng.exponential(size=(1, ROWS, 1)))[0, :, 0]
            given = type(law)(replace(law.data, outcome=observe(name, lifetimes)), law.settings)
            state = given.sweep(state, stream, hyperpriors)
            later.append(statistics(law, state))
        changes.append(np.mean(later, axis=0) - start)
    assert_mean(np.array([changes]), 0)


@pytest.mark.parametrize("name", MODELS)
def test_joint_distribution(name):
    assert_prior_is_kept(name)


def test_a_missing_jacobian_is_detected():
    def without_jacobian(hyperpriors):
        return {k: lambda z, f=f: f(z) - z[:, 0] for k, f in hyperpriors.items()}

    with pytest.raises(AssertionError, match="array"):
        assert_prior_is_kept("learned sticks", without_jacobian)
