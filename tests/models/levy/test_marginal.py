import numpy as np
import pytest
import slow_twin
from helpers import tied_rows, with_gradient
from scipy import special

from bnpsurv.core.bases.distributions import Family
from bnpsurv.core.data.outcomes import Outcome
from bnpsurv.core.data.risk_sets import RiskSets
from bnpsurv.core.likelihoods.tie_integral import log_tie_integral, workspace
from bnpsurv.core.parameters import Piecewise
from bnpsurv.models.levy.engine.marginal import MarginalLikelihood, _single_death
from bnpsurv.models.levy.processes import (
    BetaProcess,
    BetaStacyProcess,
    CompoundPoisson,
    GammaProcess,
)

BASE = Family("exponential", 5.0)


def workspace_for(ties):
    time = np.ones(ties)
    return workspace(RiskSets(Outcome(-time, time, time, time.astype(int)), 0, 1).layout)


def process_of(kind, c):
    if kind == "compound":
        return CompoundPoisson(None, 0.3, c, BASE)
    return {"beta": BetaProcess, "gamma": GammaProcess}[kind](c, BASE)


@pytest.mark.parametrize("kind", ["beta", "gamma", "compound"])
@pytest.mark.parametrize(
    ("ties", "survivors", "c"),
    [
        (1, 0, 1e-6),
        (1, 3, 1),
        (1, 1e9, 1),
        (2, 0, 0.1),
        (3, 40, 2),
        (50, 5, 1),
        (50, 3e4, 1),
        (5000, 0, 1e-3),
        (5000, 4000, 1),
        (5000, 3e6, 1),
    ],
)
def test_tie_integral_against_high_precision(kind, ties, survivors, c):
    weights = np.random.default_rng(ties).choice([0.2, 1.0, 3.5], ties)
    process = process_of(kind, float(c))
    value = log_tie_integral(
        process.density,
        0,
        float(c),
        float(survivors),
        weights,
        np.ones(ties),
        workspace_for(ties),
        np.zeros(0),
    )[0]
    value += np.log(process.at({})[0].item()) + special.gammaln(ties + process.density.order)
    expected = slow_twin.log_tie_integral(slow_twin.levy_density(kind, c, 0.3), weights, survivors)
    assert value == pytest.approx(expected, rel=1e-12, abs=1e-10)


@pytest.mark.parametrize("survivors", [30.0, 150.0, 600.0, 4000.0])
def test_many_distinct_ties_and_their_gradient(survivors):
    """From none of them in the power sums, to all."""
    weights, copies = np.exp(np.random.default_rng(0).normal(size=40)), 1.0 + np.arange(40) % 3

    def at(weights, survivors, own=None):
        asked = weights, copies, workspace_for(40), np.zeros(0) if own is None else own
        return log_tie_integral(BetaProcess.density, 0, 1.0, survivors, *asked)

    value, by_risk = at(weights, survivors, own := np.zeros(40))
    expected = slow_twin.log_tie_integral(
        slow_twin.levy_density("beta"), weights, survivors, copies
    )
    assert value + special.gammaln(copies.sum()) == pytest.approx(expected, abs=1e-10)
    rises = [
        at(weights * step, survivors)[0] - at(weights / step, survivors)[0]
        for step in np.exp(1e-4 * np.eye(40))
    ]
    np.testing.assert_allclose(own, np.array(rises) / 2e-4, atol=1e-7)
    assert by_risk == pytest.approx(
        (at(weights, survivors + 1e-3)[0] - at(weights, survivors - 1e-3)[0]) / 2e-3
    )


@pytest.mark.parametrize("kind", ["beta", "gamma", "compound"])
def test_the_vectorised_series_of_untied_deaths_against_the_general_one(kind):
    density, own = process_of(kind, 1.0).density, np.zeros(1)
    for weight, survivors in ((1.0, 30.0), (0.01, 30.0), (40.0, 1200.0), (2.0, 1e6)):
        value, by_risk = log_tie_integral(
            density, 0, 1.0, survivors, np.array([weight]), np.ones(1), workspace_for(1), own
        )
        found = _single_death(1 + density.order, density.power, weight, survivors + 1)
        assert found[0] == pytest.approx(value, abs=1e-11)
        np.testing.assert_allclose(found[1:], [by_risk, own[0]], rtol=1e-8)


def likelihood_of(process, outcome, stratum):
    sets = RiskSets(outcome, stratum, stratum.max() + 1, breaks=process.breaks)
    return MarginalLikelihood(process, sets), sets.order


@pytest.mark.parametrize(
    ("kind", "delayed"), [("beta", True), ("gamma", False), ("compound", True)]
)
def test_likelihood_against_its_definition(kind, delayed):
    outcome, stratum, eta = tied_rows(12, delayed, strata=2)
    likelihood, order = likelihood_of(process_of(kind, 1.5), outcome, stratum)
    density, expected = slow_twin.levy_density(kind, 1.5, 0.3), 0
    for rows in (stratum == 0, stratum == 1):
        part = outcome[rows]
        expected += slow_twin.log_likelihood(
            density, 0.2, part.entry, part.time, part.status > 0, np.exp(eta[rows])
        )
    assert likelihood(eta[None, order], {})[0][0] == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    "process",
    [
        BetaProcess(Piecewise([2.5, 6], [1, 20, 0.1]), BASE),
        GammaProcess(0.5, BASE),
        BetaStacyProcess(3.0, BASE),
        CompoundPoisson(None, 1e-4, 1.0, BASE),
        CompoundPoisson(None, 2.0, 0.2, BASE),
    ],
    ids=lambda process: process.name,
)
@pytest.mark.parametrize(("delayed", "digits"), [(False, 6), (True, 0), (True, 1)])
def test_gradient_against_finite_differences(process, delayed, digits):
    outcome, stratum, eta = tied_rows(300, delayed, 2, digits)
    likelihood, _ = likelihood_of(process, outcome, stratum)
    value, gradient = with_gradient(likelihood, eta)
    assert likelihood(eta[None], {})[0][0] == pytest.approx(value, abs=1e-8)
    steps = 1e-4 * np.eye(len(eta))
    numeric = (likelihood(eta + steps, {})[0] - likelihood(eta - steps, {})[0]) / 2e-4
    np.testing.assert_allclose(gradient, numeric, atol=1e-6)


def test_late_entrants_of_huge_weight_do_not_cancel_the_risk_set():
    outcome = Outcome(
        np.array([0.0, 0, 5, 5]),
        np.array([1.0, 2, 6, 7]),
        np.full(4, np.inf),
        np.array([1, 1, 1, 1]),
    )
    sets = RiskSets(outcome, np.zeros(4, int), 1)
    for huge in (1e20, 1e60):
        surviving = sets.sums(np.array([0.3, 0.7, huge / 3, huge / 7]))[1]
        np.testing.assert_allclose(surviving, [0.7, 0, huge / 7, 0], rtol=1e-14)
