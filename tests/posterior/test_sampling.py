import signal
import threading
from functools import partial

import numpy as np
import pymc as pm
import pytest
from helpers import SMALL, assert_same_mean, plain_pymc, sample

import bnpsurv as bs
from bnpsurv.core.numerics import progress
from bnpsurv.core.numerics.messages import silenced
from bnpsurv.samplers import independence
from bnpsurv.samplers.convergence import convergence_problems


def test_routes(veteran, veteran_fit):
    assert veteran_fit["posterior"].attrs["route"] == "independence"
    assert veteran_fit["posterior"]["beta"].dims == ("chain", "draw", "coef")
    assert veteran_fit["sample_stats"]["accepted"].mean() > 0.8
    exact = sample(bs.models.beta_process("Surv(time, status)", veteran), 3, curves=False)[
        "posterior"
    ]
    assert (exact.attrs["route"], list(exact.data_vars)) == ("exact", ["path_seed"])


def test_a_posterior_far_from_normal_needs_no_graph_and_agrees_with_nuts():
    """Forty coefficients, each with two subjects and so a skewed posterior."""
    rng = np.random.default_rng(0)
    data = {
        "t": rng.exponential(size=130),
        "e": rng.random(130) < 0.3,
        "g": np.minimum(np.arange(130) // 2, 40),
    }
    with silenced():
        model = bs.models.beta_process("Surv(t, e) ~ C(g)", data, coef_sd=5)
        ours = sample(model)["posterior"]
    assert ours.attrs["route"] == "hamiltonian"
    theirs = plain_pymc(model)["posterior"]
    assert_same_mean(ours["beta"], theirs["beta"])
    assert_same_mean(ours["beta"] ** 2, theirs["beta"] ** 2)


@pytest.mark.parametrize("fault", ["level", "spread", "slow"])
@pytest.mark.quick
def test_one_bad_value_among_hundreds_is_found(fault):
    draws = np.random.default_rng(0).normal(size=(4, 1000, 500))
    assert not convergence_problems({"frailty": draws}, 0, 1.01)
    if fault == "slow":
        draws[..., 321] = draws[:, ::25, 321].repeat(25, axis=1)
    else:
        draws[0, :, 321] = draws[0, :, 321] + 0.5 if fault == "level" else draws[0, :, 321] * 2
    assert convergence_problems({"frailty": draws}, 0, 1.01)


def test_the_independence_sampler_corrects_a_wrong_proposal():
    proposal = independence.Proposal(np.array([2.0]), np.array([[2.0]]), 5.0)
    chains = independence.sample(
        lambda z: 3 * z[:, 0] - np.exp(z[:, 0]), proposal, 2, 5000, np.random.default_rng(0)
    )
    assert_same_mean(
        np.exp(chains.points[..., 0]), np.random.default_rng(1).gamma(3, size=(1, 100_000))
    )


@pytest.mark.parametrize("route", ["independence", "gibbs", "pymc"])
def test_failed_convergence_is_reported_on_every_route(leukemia, route):
    factory = bs.models.polya_tree if route == "gibbs" else bs.models.beta_process
    options = {"nuts_sampler": "nutpie"} if route == "pymc" else {}
    with pytest.warns(bs.SamplingWarning, match="not converged.*effective sample size"):
        fit = sample(factory("Surv(weeks, relapse) ~ arm", leukemia), 20, **options)
    assert fit["posterior"].attrs["route"] == route
    assert fit["posterior"].attrs["convergence"] != "passed"


def test_a_runaway_concentration_is_reported_and_loses_no_draws():
    scenario = bs.diagnostics.Scenario(coefficients=(0.5,))
    model = bs.models.beta_process(
        scenario.formula, scenario.simulate(200, 1), concentration=pm.LogNormal.dist(0, 4)
    )
    with (
        pytest.warns(bs.SamplingWarning, match="no curves.*the limit is"),
        pytest.warns(bs.PriorWarning, match="learned concentration is about|baseline moves"),
    ):
        fit = sample(model)
    assert set(fit["posterior"].data_vars) == {"beta", "concentration"}
    assert fit["posterior"]["path_seed"].shape == (2, 1000)


def test_progress_appears_in_a_terminal_unless_switched_off_and_never_in_a_log(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_PATIENCE", 0)
    model = bs.models.polya_tree("Surv(t, e)", SMALL)
    fit = sample(model, 500, progressbar=True)
    assert not capsys.readouterr().err.strip()
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "Console", partial(progress.Console, force_terminal=True))
    sample(model, 500)
    with bs.hide_progress():
        bs.survival(fit, 5)
    assert not capsys.readouterr().err
    sample(model, 500, progressbar=True)
    assert "Sampling" in capsys.readouterr().err
    bs.survival(fit, 5)
    assert "Drawing curves" in capsys.readouterr().err


def test_a_warning_points_at_the_users_line(veteran_fit):
    with pytest.warns(bs.PriorWarning, match="past the end") as caught:
        bs.summary(veteran_fit, tau=5000)
    assert {warning.filename for warning in caught} == {__file__}


def test_an_interrupt_stops_the_threads_and_leaves_the_model_usable():
    model = bs.models.polya_tree("Surv(t, e)", SMALL)
    before, threads = sample(model, 500), set(threading.enumerate())
    # A shell starts background jobs with the signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.3, signal.raise_signal, [signal.SIGINT])
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        sample(model, 10, tune=50_000)
    for thread in set(threading.enumerate()) - threads:
        thread.join(30)  # one that the interrupt caught starting still finishes its batch
        assert not thread.is_alive()
    assert sample(model, 500)["posterior"]["survival"].equals(before["posterior"]["survival"])


def test_bad_arguments():
    with pytest.raises(TypeError, match=r"use pm\.sample"):
        bs.sample(pm.Model())
    with pytest.raises(ValueError, match="draws must be"):
        bs.sample(bs.models.beta_process("Surv(t, e)", SMALL), draws=0)
    for value in (0, -1, np.nan, "1", pm.Normal.dist()):
        with pytest.raises(ValueError, match=r"concentration must"):
            bs.models.beta_process("Surv(t, e)", SMALL, concentration=value)
