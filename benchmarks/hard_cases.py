"""Designs and queries whose cost could grow out of hand. Each runs in a process of its own."""

import warnings
from functools import partial

import numpy as np
import pandas as pd

import bnpsurv as bs
from tests.every_model import FACTORIES

from .cases import formula_of, synthetic
from .ours import _least_ess, _timed, sample
from .sweep.run import cost

warnings.simplefilter("ignore")  # the tables show what short chains reached
_BETA = bs.models.beta_process


def _until(wanted, names, fit_with, counts, repeats=1):
    """The time for the fewest of some numbers of draws that reaches an ESS."""
    fit_with(10)
    for draws in counts:
        seconds, fit = _timed(partial(fit_with, draws), repeats)
        if (ess := min(_least_ess(fit, name) for name in names)) >= wanted:
            break
    return {"seconds": seconds, "ess": ess}, fit


def many_rows(rows, causes):
    frame = synthetic(int(rows), 5)
    formula = formula_of(frame)
    if is_split := int(causes) > 1:
        frame["event"] *= 1 + (np.random.default_rng(1).logistic(size=len(frame)) > frame["x0"])
        formula = formula.replace("Surv", "CompetingRisks")
    walk = bs.cumulative_incidence if is_split else bs.cumulative_hazard
    seconds, fit = _timed(lambda: sample(_BETA(formula, frame)), 3)
    jobs = {
        "RMST of a Population": lambda: bs.rmst(fit, 1000, bs.Population()),
        "RMST of each row": lambda: bs.rmst(fit, 1000, frame),
        f"{walk.__name__} of each row": lambda: walk(fit, 1000, frame),
    }
    if is_split:
        jobs["cumulative_incidence of a Population"] = lambda: walk(fit, 1000, bs.Population())
        jobs["log likelihood"] = lambda: bs.compute_log_likelihood(fit.copy())
    return {"fit": seconds} | {name: _timed(job, 2)[0] for name, job in jobs.items()}


def to_ess(path, terms, wanted, curves):
    frame, names = pd.read_csv(path), ["beta", *["frailty_sd"] * ("frailty" in terms)]
    formula = formula_of(frame) if terms == "." else f"Surv(time, event) ~ {terms}"

    def fit_with(draws):
        return sample(_BETA(formula, frame), draws, curves=bool(int(curves)))

    counts = (int(wanted) * np.array([0.35, 0.45, 0.6, 1, 2])).astype(int).tolist()
    found, fit = _until(int(wanted), names, fit_with, counts, 3 if frame.shape[1] < 100 else 1)
    return found | {"query": _timed(lambda: bs.survival(fit, [300, 1000]), 3)[0]}


def few_times(rows):
    """Ten times, which hold equal numbers of rows."""
    untied = synthetic(int(rows))
    tied = untied.assign(time=pd.qcut(untied["time"], 10, labels=False) + 1)
    frames = {"untied": untied, "tied": tied}
    return {k: _timed(lambda v=v: sample(_BETA(formula_of(v), v)), 3)[0] for k, v in frames.items()}


def mixture(name):
    frame = synthetic(5000, 2)
    model = partial(FACTORIES[name], formula_of(frame))
    jobs = {
        "RMST of a Population": lambda fit: bs.rmst(fit, 1000, bs.Population()),
        "curve of a Population": lambda fit: bs.survival(
            fit, np.arange(1, 21) * 50, bs.Population()
        ),
        "predictive draws": bs.posterior_predictive,
        "log likelihood": bs.compute_log_likelihood,
    }
    small = sample(model(frame[:500]), 10, tune=10)
    for job in jobs.values():
        job(small)
    seconds, fit = _timed(lambda: sample(model(frame)))
    return {"fit": seconds} | {name: _timed(partial(job, fit))[0] for name, job in jobs.items()}


def pairs(path, terms):
    frame, formula = pd.read_csv(path), f"Surv(time, event) ~ {terms}"
    seconds, fit = _timed(lambda: sample(_BETA(formula, frame[frame["pair"] < 1000])), 2)
    return {
        "fit": seconds,
        "summary": _timed(lambda: bs.summary(fit.copy()), 2)[0],
        "cox": _timed(lambda: bs.diagnostics.cox(formula, frame), 3)[0],
    }


def scores_memory():
    frame = synthetic(10_000)
    bs.compute_log_likelihood(sample(_BETA(formula_of(frame), frame[:500]), 50))
    fit = sample(_BETA(formula_of(frame), frame))
    added = cost(partial(bs.compute_log_likelihood, fit), 0)[0][1]
    return {"added": added, "result": fit["log_likelihood"]["outcome"].nbytes / 1e6}
