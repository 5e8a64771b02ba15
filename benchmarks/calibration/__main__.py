"""Run the calibration studies, and print Markdown tables. The status is 1 if any fails."""

import argparse
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from bnpsurv.diagnostics.hazard_trend import holm
from bnpsurv.posterior.progress import tracked

from ..tables import show
from . import coverage, ranks


def _ranks(arguments, pool, route):
    names = [name for name in ranks.CASES if name in (arguments.models or ranks.CASES)]
    found = {name: ranks.p_values(name, route, arguments.replicates, pool.map) for name in names}
    table = {
        name: {"quantities": ", ".join(p), "smallest p": min(p.values())}
        for name, p in found.items()
    }
    show(f"Simulation-based calibration of {route}, {arguments.replicates} replicates", table)
    adjusted = holm(np.array([value for p in found.values() for value in p.values()])).min()
    print(f"The smallest p after Holm's adjustment is {adjusted:.2g}.\n")
    return adjusted > 0.05


def sbc(arguments, pool):
    planted = min(
        ranks.p_values("Pólya tree", "planted bug", arguments.replicates, pool.map).values()
    )
    print(f"With a planted bug, the Pólya tree has p = {planted:.1g}.\n")
    return _ranks(arguments, pool, "bs.sample") and planted < 1e-3


def sbc_pymc(arguments, pool):
    return _ranks(arguments, pool, "pm.sample")


def _coverage(arguments, pool, title, cases, least):
    designs = [
        (model, scenario, size, arguments.replicates)
        for model, scenario in cases
        if model in (arguments.models or [model])
        for size in arguments.sizes
    ]
    parts = []
    for design in tracked(designs, len(designs), title):
        saved = arguments.keep / f"{coverage.design_of(*design)}.csv"
        if not saved.exists():
            saved.parent.mkdir(parents=True, exist_ok=True)
            coverage.cells(*design, pool).to_csv(saved, index=False)
        parts.append(pd.read_csv(saved))
    table = coverage.judged(pd.concat(parts), least)
    show(title, coverage.digest(table))
    if table["low"].any():
        print(table[table["low"]].to_string(), "\n")
    return not table["low"].any() and table["fits"].min() == arguments.replicates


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
    studies = {
        study.__name__: study for study in (sbc, sbc_pymc, right_censored, intervals, false_alarms)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", choices=list(studies), help="the default is all")
    parser.add_argument("--replicates", type=int, default=400)
    parser.add_argument("--sizes", type=int, nargs="+", default=[50, 200, 1000])
    parser.add_argument("--models", nargs="+", help="as the tables name them; the default is all")
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    parser.add_argument("--keep", type=Path, help="a folder of results, to resume a stopped run")
    arguments = parser.parse_args()
    # Replicates fill the cores, so each stays on one thread.
    os.environ.update(NUMBA_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    with (
        ProcessPoolExecutor(arguments.workers, multiprocessing.get_context("spawn")) as pool,
        TemporaryDirectory() as scratch,
    ):
        arguments.keep = arguments.keep or Path(scratch)
        passed = [studies[name](arguments, pool) for name in arguments.studies or studies]
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
