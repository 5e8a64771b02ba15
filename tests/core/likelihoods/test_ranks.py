"""The likelihood of the ranks, and every likelihood where exp(η) overflows."""

from itertools import permutations

import mpmath as mp
import numpy as np
import pytest
from helpers import intake, tied_rows, with_gradient
from scipy import special

import bnpsurv as bs
from bnpsurv.core.bases.distributions import Family
from bnpsurv.core.data.risk_sets import RiskSets
from bnpsurv.core.likelihoods.ranks import RankLikelihood
from bnpsurv.models.levy.engine.marginal import MarginalLikelihood
from bnpsurv.models.levy.engine.wide_marginal import wide_log_likelihood
from bnpsurv.models.levy.processes import (
    BetaProcess,
    BetaStacyProcess,
    CompoundPoisson,
    GammaProcess,
)

pytestmark = pytest.mark.quick

BASE = Family("exponential", 5.0)


def risk_sets(outcome, stratum):
    """The rows that die and that survive, at each death time of each stratum."""
    for group, time in {*zip(stratum[outcome.exact], outcome.time[outcome.exact], strict=True)}:
        at_risk = (stratum == group) & (outcome.entry < time) & (outcome.time >= time)
        dying = at_risk & outcome.exact & (outcome.time == time)
        yield np.flatnonzero(dying), np.flatnonzero(at_risk & ~dying)


def by_enumeration(outcome, stratum, eta):
    """Cox's partial likelihood, summed over every order of the tied deaths."""
    total = 0.0
    for dying, surviving in risk_sets(outcome, stratum):
        orders = [
            sum(
                eta[i] - special.logsumexp(eta[[*order[k:], *surviving]])
                for k, i in enumerate(order)
            )
            for order in permutations(dying)
        ]
        total += special.logsumexp(orders)
    return total


def differences(likelihood, eta):
    steps = 1e-4 * np.eye(len(eta))
    above, below = (likelihood(eta + step, {})[0] for step in (steps, -steps))
    return (above - below) / 2e-4


@pytest.mark.parametrize("delayed", [False, True])
@pytest.mark.parametrize("spread", [1, 30, 3000])
def test_ranks_against_enumeration(delayed, spread):
    outcome, stratum, eta = tied_rows(40, delayed, strata=2)
    eta = spread * eta.round() + np.sin(np.arange(40))
    sets = RiskSets(outcome, stratum, 2)
    assert sets.deaths.max() > 2
    likelihood = RankLikelihood(sets)
    value, gradient = with_gradient(likelihood, eta[sets.order])
    assert value == pytest.approx(by_enumeration(outcome, stratum, eta), rel=1e-12, abs=1e-8)
    np.testing.assert_allclose(gradient, differences(likelihood, eta[sets.order]), atol=2e-6)


@pytest.mark.parametrize("delayed", [False, True])
@pytest.mark.parametrize(("kind", "order"), [("beta", 0), ("gamma", 0), ("compound", 0.001)])
def test_the_marginal_likelihood_has_no_wall(kind, order, delayed):
    outcome, stratum, eta = tied_rows(12, delayed)
    eta = 320 * eta.round().clip(-1, 1) + np.sin(np.arange(12))
    process = {
        "beta": BetaProcess(1.5, BASE),
        "gamma": GammaProcess(1.5, BASE),
        "compound": CompoundPoisson(None, order, 1.5, BASE),
    }[kind]
    sets = RiskSets(outcome, stratum, 1)
    likelihood = MarginalLikelihood(process, sets)
    value, gradient = with_gradient(likelihood, eta[sets.order])

    def exponent(rows):
        risk, c = mp.fsum(mp.exp(eta[i]) for i in rows), mp.mpf(1.5)
        if kind == "compound":
            return (order + c) / order * (1 - mp.beta(order, c + risk) / mp.beta(order, c))
        return c * (mp.log1p(risk / c) if kind == "gamma" else mp.digamma(c + risk) - mp.digamma(c))

    def integral(dying, rest):
        if not dying:
            return -exponent(rest)
        return integral(dying[1:], rest) - integral(dying[1:], [*rest, dying[0]])

    with mp.workdps(700):  # the closed form is an alternating sum
        expected = sum(mp.log(integral([*d], [*r]) / 5) for d, r in risk_sets(outcome, stratum))
        for start, end in zip(sets.start, sets.end, strict=True):
            rows = np.flatnonzero((outcome.entry < end) & (outcome.time >= end))
            expected -= (end - start) / 5 * exponent(rows)
    assert value == pytest.approx(float(expected), rel=1e-11)
    numeric = differences(likelihood, eta[sets.order])
    np.testing.assert_allclose(gradient, numeric, atol=1e-6)


def test_sums_in_logs_agree_with_plain_sums_on_a_decaying_process():
    outcome, stratum, eta = tied_rows(200, True, strata=3)
    sets = RiskSets(outcome, stratum, 3)
    likelihood, found = MarginalLikelihood(BetaStacyProcess(2.0, BASE), sets), np.zeros(200)
    cells = likelihood.cells({})
    own = [cells.piece, *(part[0] for part in cells[1:])]
    value = wide_log_likelihood(likelihood.process.density, sets, own, eta, found)
    expected, gradient = with_gradient(likelihood, eta)
    assert value == pytest.approx(expected, abs=1e-8)
    np.testing.assert_allclose(found, gradient, atol=1e-8)


@pytest.mark.parametrize("ties", ["efron", "breslow", "grouped", "ranks"])
def test_the_classical_fit_has_no_wall(ties, veteran):
    """A row that dies first, whatever the coefficient, says nothing of it."""
    alone = bs.diagnostics.cox("Surv(time, status) ~ karno", veteran, ties=ties)
    veteran["time"] = veteran["time"].astype(float)
    veteran.loc[len(veteran)] = veteran.iloc[0].to_dict() | {"time": 0.5, "karno": -100_000}
    found = bs.diagnostics.cox("Surv(time, status) ~ karno", veteran, ties=ties)
    np.testing.assert_allclose(found.table[["coef", "se"]], alone.table[["coef", "se"]], rtol=1e-4)


def test_the_estimate_from_the_ranks_on_tied_data(leukemia):
    frame = leukemia.assign(x=(leukemia["arm"] == "placebo") * 1.0)
    outcome = intake("Surv(weeks, relapse)", frame).outcome
    fit = bs.diagnostics.cox("Surv(weeks, relapse) ~ x", frame, ties="ranks")
    below, at, above = (
        by_enumeration(outcome, np.zeros(42), (fit.coef[0] + step) * frame["x"].to_numpy())
        for step in (-1e-3, 0, 1e-3)
    )
    assert (above - below) / 2e-3 == pytest.approx(0, abs=1e-4)
    assert (2 * at - above - below) / 1e-6 == pytest.approx(fit.information[0, 0], rel=1e-4)
