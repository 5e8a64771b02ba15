"""Run the calibration studies, and print Markdown tables. The status is 1 if any fails."""

import argparse
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from bnpsurv.diagnostics.hazard_trend import holm
from bnpsurv.posterior.progress import tracked

from ..tables import show
from . import coverage, ranks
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


def _coverage(arguments, pool, title, cases, least):
    designs = [
        (model, scenario, size, arguments.replicates)
        for model, scenario in cases
        if model in arguments.models and scenario.lifetime in arguments.truths
        for size in arguments.sizes
    ]
    if not designs:
        return True
    parts = [
        _kept(arguments, coverage.design_of(*design), partial(coverage.cells, *design, pool))
        for design in tracked(designs, len(designs), title)
    ]
    table = coverage.judged(pd.concat(parts), least)
    show(f"{title}, {arguments.replicates} replicates", coverage.digest(table))
    for flag, heading in (("low", "Too low"), ("high", "Significantly above 97%")):
        if table[flag].any():
            shown = table.loc[table[flag], ["design", "quantity", "coverage", "width"]]
            print(f"{heading}:\n\n{shown.to_string(index=False)}\n")
    return not table["low"].any()


def right_censored(arguments, pool):
    cases = [
        (model, scenario) for model in coverage.MODELS for scenario in coverage.scenarios(model)
    ]
    return _coverage(arguments, pool, "Coverage under right censoring", cases, 0.93)


def intervals(arguments, pool):
    cases = [
        (model, scenario)
        for model in coverage.INTERVAL_MODELS
        for scenario in coverage.interval_scenarios()
    ]
    return _coverage(arguments, pool, "Coverage under interval censoring", cases, 0.90)


def false_alarms(arguments, pool):
    table = coverage.false_alarms(arguments.replicates, pool)
    show(f"False alarms of bernstein_von_mises, {arguments.replicates} replicates", table)
    return all(float(share.rstrip("%")) <= 5 for row in table.values() for share in row.values())


def main():
    every = (sbc, sbc_pymc, sbc_nutpie, planted_bugs, right_censored, intervals, false_alarms)
    studies = {study.__name__: study for study in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", choices=list(studies), help="the default is all")
    parser.add_argument("--replicates", type=int, default=400)
    parser.add_argument("--sizes", type=int, nargs="+", default=[50, 200, 1000])
    parser.add_argument("--truths", nargs="+", choices=coverage.TRUTHS, default=coverage.TRUTHS)
    models = sorted({*CASES, *coverage.MODELS})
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
