"""Measurements of bnpsurv. Each runs in a process of its own, and returns a dict."""

import resource
import signal
import tempfile
import threading
import time
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm

import bnpsurv as bs
from tests.every_model import FACTORIES

from .calibration.histories import Histories
from .cases import covariates_of, formula_of, synthetic

sample = partial(bs.sample, random_seed=1, progressbar=False)


def _least_ess(fit, name):
    return float(az.ess(fit, var_names=name)[name].min())


def _timed(work, repeats=1, clock=time.perf_counter):
    """The least time over some repeats, and the last result."""
    times = []
    for _ in range(repeats):
        started = clock()
        result = work()
        times.append(clock() - started)
    return min(times), result


def _warm(factory, formula, frame):
    """Load the kernels from disk, which a session does once."""
    with warnings.catch_warnings(action="ignore"):
        sample(factory(formula, frame.iloc[:2000]), draws=10, chains=1, tune=0)


def cox(path):
    frame = pd.read_csv(path)
    formula, repeats = formula_of(frame), 1 if len(frame) > 50_000 else 3
    _warm(bs.models.beta_process, formula, frame)
    seconds, short = _timed(
        lambda: sample(bs.models.beta_process(formula, frame), draws=375), repeats
    )
    model = bs.models.beta_process(formula, frame)
    cpu, fit = _timed(lambda: sample(model, curves=False), repeats, time.process_time)
    return {
        "seconds": seconds,
        "ess": _least_ess(short, "beta"),
        "ess_per_cpu": _least_ess(fit, "beta") / cpu,
    }


def from_start(path):
    frame = pd.read_csv(path)
    return {"seconds": _timed(lambda: sample(bs.models.beta_process(formula_of(frame), frame)))[0]}


def growth(design, rows, draws):
    rows = int(rows)
    covariates = {"Cox": 10, "200 covariates": 200, "1,000 strata": 10, "1,000 frailties": 2}.get(
        design, 0
    )
    frame, factory = synthetic(rows, covariates), FACTORIES.get(design, bs.models.beta_process)
    formula = formula_of(frame)
    _warm(factory, formula, frame)
    if design.startswith("1,000"):
        frame["group"] = np.arange(rows) % 1000
        formula += " + strata(group)" if "strata" in design else " + frailty(group)"
    tune = {"tune": 150} if design in ("1,000 frailties", "Pólya tree") else {}
    with warnings.catch_warnings(action="ignore"):  # short chains
        seconds, fit = _timed(
            lambda: sample(factory(formula, frame), draws=int(draws), chains=2, **tune)
        )
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    with tempfile.TemporaryDirectory() as folder:
        fit.to_netcdf(file := Path(folder, "fit.nc"))
        size = file.stat().st_size / 1e6
    return {
        "seconds": seconds,
        "peak MB": memory,
        "file MB": size,
        "route": fit.posterior.attrs["route"],
    }


def processes():
    frame, result = synthetic(5000, 5), {}
    for name in ("beta", "gamma", "compound Poisson", "beta-Stacy"):
        _warm(FACTORIES[name], formula_of(frame), frame)
        result[name] = _timed(
            lambda name=name: sample(FACTORIES[name](formula_of(frame), frame)), 2
        )[0]
    return result


def given_priors(path):
    """From frame to curves. Each repeat has a prior of its own, so that nothing is reused."""
    frame, rng = pd.read_csv(path), np.random.default_rng(1)
    formula, first = formula_of(frame), covariates_of(frame)[0]
    priors = {
        "default": lambda sd: None,
        "a normal on one": lambda sd: {first: pm.Normal.dist(-0.2, sd)},
        "a mixture on one": lambda sd: {first: pm.NormalMixture.dist([0.5, 0.5], [0, 0], [sd, 2])},
        "Student t on all": lambda sd: pm.StudentT.dist(3, sigma=sd),
    }

    def fit(prior):
        model = bs.models.beta_process(formula, frame, coef_prior=prior(rng.uniform(0.3, 0.4)))
        return sample(model)

    repeats = 2 if len(frame) > 50_000 else 7
    return {name: _timed(partial(fit, prior), repeats)[0] for name, prior in priors.items()}


def bootstrap(path):
    frame, factory = pd.read_csv(path), bs.models.bayesian_bootstrap
    formula = formula_of(frame)
    frame["w"] = np.random.default_rng(1).lognormal(0, 0.5, len(frame))

    def fit(curves):
        return sample(factory(formula, frame, weights="w"), draws=250, curves=curves)

    _warm(factory, formula, frame)
    return {
        "coefficients": _timed(partial(fit, False), 3)[0],
        "with curves": _timed(partial(fit, True), 3)[0],
    }


def smooth(path):
    """From frame to curves, with the fewest draws that give each β and S(t) an ESS of 1,000."""
    frame, factory = pd.read_csv(path), bs.models.smooth_hazard
    formula, repeats = formula_of(frame), 1 if len(frame) > 50_000 else 3
    _warm(factory, formula, frame)
    for draws in (250, 300, 400, 500, 700, 1000, 2000):
        with warnings.catch_warnings(action="ignore"):  # short chains
            seconds, fit = _timed(lambda n=draws: sample(factory(formula, frame), n), repeats)
        if (ess := min(_least_ess(fit, name) for name in ("beta", "survival"))) >= 1000:
            break
    cpu, fit = _timed(lambda: sample(factory(formula, frame)), 1, time.process_time)
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    return {
        "seconds": seconds,
        "ess": ess,
        "ess_per_cpu": _least_ess(fit, "beta") / cpu,
        "peak MB": memory,
    }


def trial_sized():
    frame, cox = bs.datasets.load("veteran"), "Surv(time, status) ~ karno + age + trt"
    dirichlet = _timed(
        lambda: bs.survival(
            sample(bs.models.dirichlet_process("Surv(time, status)", frame), curves=False)
        ),
        3,
    )
    return {
        "Dirichlet": dirichlet[0],
        "Cox": _timed(lambda: sample(bs.models.beta_process(cox, frame)), 3)[0],
    }


def intervals(name, observation):
    scenario = bs.diagnostics.Scenario("bathtub", observation=observation)
    frame = scenario.simulate(5000, 1)
    _warm(FACTORIES[name], scenario.formula, frame)
    with warnings.catch_warnings(action="ignore"):  # the table shows convergence
        seconds, fit = _timed(lambda: sample(FACTORIES[name](scenario.formula, frame)))
    rhat = float(az.rhat(fit, var_names="survival")["survival"].max())
    return {"seconds": seconds, "ess": _least_ess(fit, "survival"), "rhat": rhat}


def threads_and_interrupt():
    frame = synthetic(100_000)
    _warm(bs.models.beta_process, formula_of(frame), frame)
    model = bs.models.beta_process(formula_of(frame), frame)
    (one, first), (two, second) = (_timed(partial(sample, model, 200, cores=n)) for n in (1, 2))
    signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
    threading.Timer(2, signal.raise_signal, [signal.SIGINT]).start()
    started = time.perf_counter()
    try:
        sample(model, draws=100_000)
    except KeyboardInterrupt:
        stopped = time.perf_counter() - started - 2
    same = all(
        first.posterior[name].equals(second.posterior[name]) for name in ("beta", "survival")
    )
    return {"speed-up on two cores": one / two, "same draws": same, "seconds to stop": stopped}


def validation(model, rows):
    """A fit, and its validation on as many new rows."""
    frame, factory = synthetic(2 * int(rows)), FACTORIES[model]
    train, test, formula = frame.iloc[::2], frame.iloc[1::2], formula_of(frame)
    bs.diagnostics.validate(sample(factory(formula, train.iloc[:2000])), test.iloc[:2000], 500)
    seconds, fit = _timed(lambda: sample(factory(formula, train)))
    return {"fit": seconds, "query": _timed(lambda: bs.diagnostics.validate(fit, test, 500))[0]}


def histories(model, kind, rows):
    """A fit of about so many rows, and two groups' occupancy or mean count at 20 times."""
    moves = {"states": ((0, 1, 1.0, 0.8), (0, 2, 0.5, 1.0), (1, 2, 1.0, 1.5))}.get(kind)
    design = Histories(
        (), 500, moves or ((0, 0, 2.0, 1.3),), variance=0.5 * (not moves), effect=0.4
    )
    ask, rng = bs.state_occupancy if moves else bs.mean_events, np.random.default_rng(1)

    def fitted(frame):
        return sample(FACTORIES[model](design.formula(model), frame, subject="id"))

    def both(fit):
        return ask(fit, np.linspace(0.05, 0.95, 20), {"x": [0, 1]})

    both(fitted(small := design.simulate(rng)))
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    frame = replace(design, size=int(rows) * design.size // len(small)).simulate(rng)
    seconds, fit = _timed(lambda: fitted(frame))
    query = _timed(lambda: both(fit))[0]
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    return {"rows": len(frame), "fit": seconds, "query": query, "added MB": memory - before}


def forecast(followed, dropout):
    """A trial with staggered entry. The query is for counts and for a date."""

    def both(fit):
        future = bs.forecast(fit, dropout=float(dropout))
        return future.events([30, 90, 180]), future.time_to(int(followed) // 10)

    frame = synthetic(3 * int(followed), 5)
    limit = np.random.default_rng(1).uniform(0, 500, len(frame))
    frame = frame.assign(
        event=frame["event"] * (frame["time"] < limit), time=frame["time"].clip(upper=limit)
    )
    frame = frame[(frame["event"] == 0).cumsum() <= int(followed)]
    model = partial(bs.models.smooth_hazard, formula_of(frame))
    with warnings.catch_warnings(action="ignore"):  # it goes past follow-up
        both(sample(model(frame.iloc[: len(frame) // 3])))
        seconds, fit = _timed(lambda: sample(model(frame)), 3)
        return {"fit": seconds, "query": _timed(lambda: both(fit), 3)[0], "rows": len(frame)}
