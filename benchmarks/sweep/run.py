"""Time each job of a design, with the memory that it adds. The latter needs Linux."""

import re
import signal
import time
import warnings
from contextlib import suppress
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import pymc as pm

import bnpsurv as bs

from .designs import DESIGNS
from .jobs import ONCE, QUERIES, Case

SIZES, FIT, BY_PYMC = (500, 5_000), "bs.sample", "pm.sample"
_MOST_SECONDS = 60


def _memory(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1e3


def _out_of_time(*_):
    raise TimeoutError


def cost(work, most):
    """Seconds and added MB, and the result. A job is cut off after `most` seconds, unless 0."""
    Path("/proc/self/clear_refs").write_text("5")
    before, started, result = _memory("VmRSS"), time.perf_counter(), None
    signal.signal(signal.SIGALRM, _out_of_time)
    signal.alarm(most)
    try:
        with suppress(TimeoutError):
            result = work()
    finally:
        signal.alarm(0)
    return (time.perf_counter() - started, _memory("VmHWM") - before), result


def _at_size(design, frame, draws, jobs, most):
    options = {"draws": draws, "random_seed": 1, "progressbar": False}
    found, fit = cost(lambda: bs.sample(design.model(frame), **options), 0)
    costs, case = {FIT: found}, Case(design, frame, fit)
    costs["route"] = fit["posterior"].attrs["route"]
    for name, job in jobs.items():
        with suppress(ValueError):  # this model does not answer that question
            costs[name] = cost(partial(job, case), most)[0]
        plt.close("all")
    return costs


def _by_pymc(case):
    draws = case.fit["posterior"].sizes["draw"]
    return pm.sample(
        draws, chains=4, model=case.design.model(case.frame), random_seed=1, quiet=True
    )


def measure(name, folder, draws=250, wanted="", most=_MOST_SECONDS):
    """By size and job. A small case loads the compiled code, and finds the jobs that apply."""
    plt.switch_backend("agg")
    design, jobs = DESIGNS[name], QUERIES | (ONCE if name == next(iter(DESIGNS)) else {})
    jobs = {k: job for k, job in (jobs | {BY_PYMC: _by_pymc}).items() if re.search(wanted, k)}
    with warnings.catch_warnings(action="ignore"), bs.hide_progress():
        light = {k: job for k, job in jobs.items() if job is not _by_pymc}
        _at_size(design, design.source(Path(folder), 300), 25, light, 0)
        return {
            rows: _at_size(design, design.source(Path(folder), rows), int(draws), jobs, most)
            for rows in SIZES
        }
