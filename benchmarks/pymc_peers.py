"""Cox models written by hand in PyMC, and sampled by nutpie with low-rank adaptation."""

import time

import arviz as az
import numpy as np
import nutpie
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from .cases import covariates_of

_INTERVALS = 20


def _prepared(frame):
    """Latest first, so that risk sets are prefixes; covariates standardised."""
    frame = frame.sort_values("time", ascending=False)
    x = frame[covariates_of(frame)].to_numpy(float)
    return (x - x.mean(0)) / x.std(0), frame["time"].to_numpy(float), frame["event"].to_numpy(bool)


def _intervals(times, event):
    edges = np.unique(np.quantile(times[event], np.linspace(0, 1, _INTERVALS + 1)[1:-1]))
    edges = np.concatenate([[0.0], edges[edges > 0], [times.max()]])
    return edges, np.maximum(np.searchsorted(edges, times) - 1, 0)


def partial_likelihood(frame):
    x, times, event = _prepared(frame)
    last, deaths = np.unique(
        np.searchsorted(-times, -times[event], "right") - 1, return_counts=True
    )
    with pm.Model() as model:
        beta = pm.Normal("beta", 0, 2.5, shape=x.shape[1])
        at_risk = pt.cumsum(pt.exp(pm.Data("x", x) @ beta))[pm.Data("last", last)]
        pm.Potential(
            "partial", x[event].sum(0) @ beta - pm.Data("deaths", deaths * 1.0) @ pt.log(at_risk)
        )
    return model


def piecewise_exponential(frame):
    x, times, event = _prepared(frame)
    edges, interval = _intervals(times, event)
    deaths = np.bincount(interval[event], minlength=len(edges) - 1)
    with pm.Model() as model:
        beta = pm.Normal("beta", 0, 2.5, shape=x.shape[1])
        log_rate = pm.Normal("log_rate", np.log(event.sum() / times.sum()), 2, shape=len(deaths))
        rate, own = pt.exp(log_rate), pm.Data("interval", interval)
        before = pt.cumsum(rate * np.diff(edges)) - rate * np.diff(edges)
        hazard = before[own] + rate[own] * pm.Data("inside", times - edges[interval])
        exposure = hazard @ pt.exp(pm.Data("x", x) @ beta)
        pm.Potential("likelihood", x[event].sum(0) @ beta + deaths @ log_rate - exposure)
    return model


def poisson_matrix(frame):
    x, times, event = _prepared(frame)
    edges, interval = _intervals(times, event)
    exposure = np.clip(times[:, None] - edges[:-1], 0, np.diff(edges))
    died = event[:, None] & (interval[:, None] == np.arange(len(edges) - 1))
    with pm.Model() as model:
        beta = pm.Normal("beta", 0, 2.5, shape=x.shape[1])
        log_rate = pm.Normal("log_rate", np.log(event.sum() / times.sum()), 2, shape=len(edges) - 1)
        # Outside a subject's follow-up the mean would be 0, whose log has no gradient.
        mean = pt.exp((pm.Data("x", x) @ beta)[:, None] + log_rate) * pm.Data(
            "exposure", exposure + 1e-12
        )
        pm.Poisson("died", mean, observed=died.astype(int))
    return model


def measure(name, path):
    frame, started = pd.read_csv(path), time.perf_counter()
    compiled = nutpie.compile_pymc_model(globals()[name](frame))
    # One chain suffices for a rate, where four would take minutes.
    chains = 1 if len(frame) * (20 if name == "poisson_matrix" else 1) > 50_000 else 4
    cpu = time.process_time()
    fit = nutpie.sample(
        compiled, draws=1000, chains=chains, seed=1, adaptation="low_rank", progress_bar=False
    )
    cpu, seconds = time.process_time() - cpu, time.perf_counter() - started
    return {
        "seconds": seconds,
        "ess_per_cpu": float(az.ess(fit, var_names="beta")["beta"].min()) / cpu,
    }
