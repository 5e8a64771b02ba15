"""Run the calibration studies, and print Markdown tables. The status is 1 if any fails."""

import argparse
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy import stats

from bnpsurv.core.numerics.progress import tracked
from bnpsurv.diagnostics.hazard_trend import holm
from tests.every_model import FACTORIES

from ..tables import show
from . import borrowing, coverage, forecasts, histories, ranks, validation
from .designs import DESIGNS
from .priors import CASES, NEED_NUTS


def _kept(arguments, name, compute):
    """A table from the folder of results, computed first if it is not there."""
    saved = arguments.keep / f"{name}.csv"
    if not saved.exists():
        saved.parent.mkdir(parents=True, exist_ok=True)
        compute().to_csv(saved, index=False)
    return pd.read_csv(saved)


def _p_values(arguments, pool, name, sampler):
    compute = partial(ranks.p_values, name, sampler, arguments.replicates, pool.map)
    return _kept(arguments, f"ranks/{sampler}/{name}/{arguments.replicates}", compute)


def _ranks(arguments, pool, sampler, names):
    names = [name for name in names if name in arguments.models]
    if not names:
        return True
    found = [
        _p_values(arguments, pool, name, sampler) for name in tracked(names, len(names), sampler)
    ]
    table = {
        name: {
            "route": part["route"][0],
            "parameters": ", ".join(part["quantity"][3:]),
            "smallest p": part["p"].min(),
        }
        for name, part in zip(names, found, strict=True)
    }
    show(f"Simulation-based calibration of {sampler}, {arguments.replicates} replicates", table)
    adjusted = holm(pd.concat(found)["p"].to_numpy())
    print(f"Of {len(adjusted)} p-values, the smallest is {adjusted.min():.2g} after Holm.\n")
    return adjusted.min() > 0.05


def planted_bugs(arguments, pool):
    table = {
        bug: dict(
            _p_values(arguments, pool, "Pólya tree, intervals", bug)[["quantity", "p"]].values
        )
        for bug in ranks.PLANTED_BUGS
    }
    show(f"p-values with a planted bug, {arguments.replicates} replicates", table)
    return all(min(row.values()) < 1e-3 for row in table.values())


def sbc(arguments, pool):
    direct = [name for name in CASES if name not in NEED_NUTS]
    return _ranks(arguments, pool, "bs.sample", direct)


def sbc_pymc(arguments, pool):
    return _ranks(arguments, pool, "pm.sample", CASES)


def sbc_nutpie(arguments, pool):
    """nutpie compiles for seconds at each fit, so it gets one model of each kind."""
    return _ranks(arguments, pool, "nutpie", ["beta", "own predictor"])


def default_priors(arguments, pool):
    jobs = [
        (kind, model, design, coverage.replicates_for(model, design, arguments.replicates))
        for kind in arguments.kinds
        for design in DESIGNS[kind]
        for model in design.models
        if model in arguments.models
    ]
    if not jobs:
        return True
    parts, mapper = [], partial(pool.map, chunksize=5)
    for kind, model, design, count in tracked(jobs, len(jobs), "Coverage"):
        compute = partial(coverage.cells, model, design, count, mapper)
        parts.append(_kept(arguments, f"{model}/{design.name}/{count}", compute).assign(kind=kind))
    table = coverage.judged(pd.concat(parts))
    show("Coverage by kind of design", coverage.digest(table, "kind"))
    show("Coverage by model", coverage.digest(table, "model"))
    equal, widening = 1 - table["coverage"][table["equal_arms"]], table["widening"]
    print(f"Equal arms are called different in {equal.min():.1%} to {equal.max():.1%} of trials.")
    ratios = f"{widening.min():.3f} to {widening.max():.3f}, and {widening.mean():.3f} on average"
    if compared := widening.count():
        print(f"Widths over those of a base that follows the data, {compared} cells: {ratios}.\n")
    missed = ["low", "called different", "wider"]
    for heading, chosen in (
        *((flag, table[flag]) for flag in missed),
        ("out of reach", ~table["in reach"]),
    ):
        if chosen.any():
            shown = table.loc[chosen, ["model", "design", "quantity", "coverage", "widening"]]
            print(f"{heading.capitalize()}:\n\n{shown.to_string(index=False)}\n")
    return not table[missed].any(axis=None)


def false_alarms(arguments, pool):
    table = coverage.false_alarms(arguments.replicates, pool)
    show(f"False alarms of bernstein_von_mises, {arguments.replicates} replicates", table)
    return all(float(share.rstrip("%")) <= 5 for row in table.values() for share in row.values())


def historical_controls(arguments, pool):
    table, mapper = {}, partial(pool.map, chunksize=5)
    for truth in tracked(borrowing.TRUTHS, len(borrowing.TRUTHS), "Borrowing"):
        compute = partial(borrowing.successes, truth, arguments.replicates, mapper)
        found = _kept(arguments, f"borrowing/{truth}/{arguments.replicates}", compute)
        table[truth] = {method: f"{share:.1%}" for method, share in found.mean().items()}
    show(f"Trials that succeed, of {arguments.replicates:,}", table)
    return True  # it describes a trade, and has no target


def _coverage_rows(arguments, pool, title, jobs, least):
    """`jobs` has, by row, a function that gives each replicate's hits."""
    count, mapper, table = arguments.replicates, partial(pool.map, chunksize=5), {}
    for name, job in tracked(jobs.items(), len(jobs), title):
        table[name] = _kept(
            arguments, f"{title}/{name}/{count}", partial(job, count, mapper)
        ).mean()
    show(
        f"{title}, {count} replicates", {k: dict(v.map("{:.1%}".format)) for k, v in table.items()}
    )
    shares = np.concatenate(list(table.values()))
    low = holm(stats.binom.cdf((shares * count).round(), count, least)) < 0.05
    print(
        f"The mean is {shares.mean():.1%}; {low.sum()} cells are significantly under {least:.0%}.\n"
    )
    return not low.any()


def forecast_intervals(arguments, pool):
    jobs = {
        f"{truth}, at {cut:g}": partial(forecasts.covered, truth, cut)
        for truth in forecasts.TRUTHS
        for cut in forecasts.CUT_OFFS
    }
    return _coverage_rows(arguments, pool, "Forecasts", jobs, forecasts.LEAST_COVERAGE)


def validation_intervals(arguments, pool):
    jobs = {name: partial(validation.covered, name) for name in validation.DESIGNS}
    return _coverage_rows(arguments, pool, "Validation", jobs, coverage.LEAST_COVERAGE)


def event_histories(arguments, pool):
    passed = True
    for title, designs in (("States", histories.STATES), ("Counts", histories.COUNTS)):
        jobs = {
            f"{name}, {model}": partial(histories.covered, model, name)
            for name, design in designs.items()
            for model in design.models
            if model in arguments.models
        }
        if jobs:
            passed &= _coverage_rows(arguments, pool, title, jobs, coverage.LEAST_COVERAGE)
    return passed


def main():
    every = (sbc, sbc_pymc, sbc_nutpie, planted_bugs, default_priors, false_alarms)
    every += (historical_controls, forecast_intervals, validation_intervals, event_histories)
    studies = {study.__name__: study for study in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", choices=list(studies), help="the default is all")
    parser.add_argument("--replicates", type=int, default=400)
    parser.add_argument("--kinds", nargs="+", choices=list(DESIGNS), default=list(DESIGNS))
    models = sorted({*CASES, *FACTORIES})
    parser.add_argument("--models", nargs="+", choices=models, default=models)
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    parser.add_argument("--keep", type=Path, help="a folder of results, to resume a stopped run")
    arguments = parser.parse_args()
    # Replicates fill the cores, so each stays on one thread.
    os.environ.update(NUMBA_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    with (
        ProcessPoolExecutor(
            arguments.workers, multiprocessing.get_context("spawn"), coverage.prepare_worker
        ) as pool,
        TemporaryDirectory() as scratch,
    ):
        arguments.keep = arguments.keep or Path(scratch)
        passed = [studies[name](arguments, pool) for name in arguments.studies or studies]
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
