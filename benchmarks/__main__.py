"""Run bnpsurv beside its peers, on the same data in the same run, and print Markdown tables.

The sections "peers", "start", "evidence", "hard" and "sweep" need R with the survival package;
"peers" also needs uv, to run lifelines in an environment of its own. "smooth" needs R with
rstpm2, brms and splines2.
"""

import argparse
import importlib
import json
import os
import platform
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from . import cases
from .tables import show

HERE = Path(__file__).parent
# Idle BLAS threads spin, and would count as the peers' CPU time.
ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1"}
GROWTH = {
    "Cox": (100_000, 100),
    "Dirichlet": (10_000, 250),
    "Pólya tree": (10_000, 100),
    "1,000 strata": (10_000, 200),
    "200 covariates": (10_000, 200),
    "1,000 frailties": (2_000, 100),
}


def run(*command, **environment):
    """The JSON that a command prints last, with its wall time."""
    started = time.perf_counter()
    done = subprocess.run(
        list(map(str, command)), stdout=subprocess.PIPE, check=True, env=os.environ | environment
    )
    return {"whole": time.perf_counter() - started} | json.loads(done.stdout.splitlines()[-1])


def measure(function, *arguments, **environment):
    return run(sys.executable, "-m", "benchmarks", "--call", function, *arguments, **environment)


def peers(folder):
    table = {}
    for name in (*cases.REAL, "100000"):
        path = cases.write(name, folder)
        ours = measure("ours.cox", path)
        tuned = max(
            measure("pymc_peers.measure", m, path, **ONE_THREAD)["ess_per_cpu"]
            for m in ("partial_likelihood", "piecewise_exponential")
        )
        matrix = (
            measure("pymc_peers.measure", "poisson_matrix", path, **ONE_THREAD)["ess_per_cpu"]
            if name in cases.REAL
            else None
        )
        isolated = ("uv", "run", "-q", "--isolated", "--no-project", "--with", "lifelines")
        lifelines = run(*isolated, HERE / "lifelines_peer.py", path)
        coxph = run("Rscript", HERE / "coxph.R", path)
        table[name] = {
            "bnpsurv, ESS per CPU second": ours["ess_per_cpu"],
            "hand-tuned PyMC, the same": tuned,
            "Poisson matrix, the same": matrix,
            "bnpsurv / hand-tuned": ours["ess_per_cpu"] / tuned,
            "bnpsurv, seconds from frame to curves": ours["seconds"],
            "ESS reached in that time": ours["ess"],
            "lifelines, seconds": lifelines["seconds"],
            "coxph, seconds": coxph["seconds"],
            "coxph.fit, seconds": coxph["coxph.fit"],
            "bnpsurv / lifelines": ours["seconds"] / lifelines["seconds"],
            "bnpsurv / coxph": ours["seconds"] / coxph["seconds"],
            "bnpsurv / coxph.fit": ours["seconds"] / coxph["coxph.fit"],
        }
    show("Beside the peers", table, by_column=True)
    tied = measure("ours.cox", cases.write("100000-tied", folder))["ess_per_cpu"]
    print(
        f"Times in whole days cost {ours['ess_per_cpu'] / tied:.2f} times as much as untied ones.\n"
    )


def start(folder):
    table = {}
    for name in cases.REAL[:2]:
        path = cases.write(name, folder)
        # The first round fills the disk caches of both.
        rounds = [
            (
                measure("ours.from_start", path),
                measure("pymc_peers.measure", "partial_likelihood", path),
            )
            for _ in range(3)
        ]
        ours, tuned = (
            min(side[1:], key=lambda result: result["whole"]) for side in zip(*rounds, strict=True)
        )
        table[name] = {
            "bnpsurv": ours["seconds"],
            "hand-tuned": tuned["seconds"],
            "ratio": tuned["seconds"] / ours["seconds"],
            "ratio with imports": tuned["whole"] / ours["whole"],
        }
    show("Seconds from frame to result in a new process", table)
    cold = measure("ours.from_start", folder / "veteran.csv", NUMBA_CACHE_DIR=str(folder / "cache"))
    script = (
        "import pymc, arviz, json, time; started = time.perf_counter(); import bnpsurv; "
        "print(json.dumps({'added': time.perf_counter() - started}))"
    )
    added = min(run(sys.executable, "-c", script)["added"] for _ in range(3))
    print(
        f"The very first run takes {cold['whole']:.1f} s with imports. "
        f"Importing adds {added:.2f} s to PyMC and ArviZ.\n"
    )


def growth(folder):
    table = {}
    for design, (rows, draws) in GROWTH.items():
        small, large = (measure("ours.growth", design, count, draws) for count in (rows, 10 * rows))
        table[design] = {
            "rows": rows,
            "draws": 2 * draws,
            "seconds": small["seconds"],
            "seconds at 10×": large["seconds"],
        }
        table[design]["ratio"] = large["seconds"] / small["seconds"]
        table[design] |= {"peak MB": small["peak MB"], "peak MB at 10×": large["peak MB"]}
        table[design] |= {"file MB at 10×": large["file MB"], "route at 10×": large["route"]}
    show("Growth with ten times the rows", table)


def models(folder):
    times = measure("ours.processes")
    del times["whole"]
    show(
        "Processes, 5,000 × 5",
        {k: {"seconds": v, "ratio to beta": v / times["beta"]} for k, v in times.items()},
    )
    small, cores = measure("ours.trial_sized"), measure("ours.threads_and_interrupt")
    print(
        f"On veteran, 4,000 draws take {small['Cox']:.2f} s (Cox) "
        f"and {small['Dirichlet']:.2f} s (Dirichlet curves).\n"
    )
    del cores["whole"]
    show("Threads, 100,000 × 10", {"Cox": cores})


def intervals(folder):
    names, table = ("Dirichlet", "Pólya tree", "lognormal mixture", "Weibull mixture"), {}
    for observation in ("current status", "visits"):
        for name in names:
            found = measure("ours.intervals", name, observation)
            table[f"{name}, {observation}"] = {
                "seconds": found["seconds"],
                "least ESS of S(t)": found["ess"],
                "R-hat": f"{found['rhat']:.3f}",
            }
    show("5,000 interval-censored rows, defaults", table)


def evidence(folder):
    table = {}
    for name in (*cases.REAL, "100000"):
        times = measure("ours.given_priors", cases.write(name, folder))
        del times["whole"]
        default = times.pop("default")
        table[name] = {"default, seconds": default} | {k: v / default for k, v in times.items()}
    show("The cost of a coef_prior, over the default's", table, by_column=True)
    path = cases.write("10000", folder)
    ours, refits = measure("ours.bootstrap", path), run("Rscript", HERE / "weighted_refits.R", path)
    del ours["whole"]
    table = {
        name: {"seconds": seconds}
        | {f"over {peer}": seconds / refits[peer] for peer in ("coxph", "coxph.fit")}
        for name, seconds in ours.items()
    }
    show("1,000 bootstrap draws on 10,000 × 10", table)
    print(f"R takes {refits['coxph']:.1f} s by coxph, {refits['coxph.fit']:.1f} s by coxph.fit.\n")


def smooth(folder):
    table, script = {}, HERE / "smooth_peers.R"
    for rows in (5_000, 10_000, 100_000):
        exact = cases.synthetic(rows, 5)
        for kind, frame in (("right-censored", exact), ("visits", cases.at_visits(exact))):
            frame.to_csv(path := folder / f"{kind} {rows}.csv", index=False)
            ours = measure("ours.smooth", path)
            row = {
                "seconds": ours["seconds"],
                "ESS": ours["ess"],
                "ESS per CPU second": ours["ess_per_cpu"],
                "peak MB": ours["peak MB"],
            }
            if rows == 5_000:
                row["pstpm2, seconds"] = run("Rscript", script, "rstpm2", path)["seconds"]
                row["over pstpm2"] = ours["seconds"] / row["pstpm2, seconds"]
            table[f"{kind}, {rows:,}"] = dict.fromkeys(next(iter(table.values()), row)) | row
    show("smooth_hazard to ESS 1,000, with five covariates", table)
    brms = run("Rscript", script, "brms", folder / "right-censored 5000.csv")["ess_per_cpu"]
    ratio = table["right-censored, 5,000"]["ESS per CPU second"] / brms
    print(f"On 5,000 rows brms has an ESS of {brms:.3g} a CPU second; ours is {ratio:.3g}×.\n")


def questions(folder):
    jobs = {
        f"validate {model}, {rows:,} rows": ("ours.validation", model, rows)
        for model in ("beta", "smooth hazard")
        for rows in (1_000, 100_000)
    } | {
        f"forecast {followed:,} subjects{', dropout' * bool(rate)}": (
            "ours.forecast",
            followed,
            rate,
        )
        for followed, rate in ((300, 0), (10_000, 0), (10_000, 0.001))
    }
    found = {name: measure(*job) for name, job in jobs.items()}
    table = {
        name: {
            "fit, seconds": own["fit"],
            "query, seconds": own["query"],
            "ratio": own["query"] / own["fit"],
        }
        for name, own in found.items()
    }
    show("Validation and forecasts beside the fit, at defaults", table)


def histories(folder):
    table = {}
    jobs = [("states", model) for model in ("beta", "bootstrap", "smooth hazard")]
    for kind, model in (*jobs, ("counts", "bootstrap")):
        small, large = (measure("ours.histories", model, kind, rows) for rows in (10_000, 100_000))
        table[f"{kind}, {model}"] = {
            "fit, seconds": large["fit"],
            "query, seconds": large["query"],
            "query / fit": large["query"] / large["fit"],
            "the same at 10,000": small["query"] / small["fit"],
            "growth of the time": (large["fit"] + large["query"]) / (small["fit"] + small["query"]),
            "added MB": large["added MB"],
            "at 10,000": small["added MB"],
        }
    show("Event histories of 100,000 rows, and the growth from 10,000", table)


def populations(folder):
    table = {}
    for causes, prefix in ((1, ""), (2, "two causes: ")):
        small, large = (measure("hard_cases.many_rows", count, causes) for count in (1_000, 10_000))
        for job in (job for job in large if job not in ("whole", "fit")):
            table[prefix + job] = {
                "seconds": large[job],
                "over the fit": large[job] / large["fit"],
                "over that for 1,000 rows": large[job] / small[job],
            }
    show("Questions about 10,000 rows", table)


def hard(folder):
    table = {}

    def add(name, ours, theirs, beside, ess=None):
        table[name] = {
            "seconds": ours,
            "ESS": ess,
            "beside": beside,
            "its seconds": theirs,
            "ratio": ours / theirs,
        }

    def written(name, frame):
        frame.to_csv(path := folder / f"{name}.csv", index=False)
        return path

    large, frailty = cases.write("100000", folder), "x0 + x1 + frailty(group)"
    for name, path, terms, ess, curves in (
        ("Cox, 100,000 × 10, without curves", large, ".", 1000, 0),
        ("the same with curves", large, ".", 1000, 1),
        (
            "3,000 rows in 300 clusters",
            written("clusters", cases.clustered(3000, 300)),
            frailty,
            1000,
            1,
        ),
        ("5,000 × 500", written("wide", cases.synthetic(5000, 500)), ".", 400, 1),
    ):
        ours = measure("hard_cases.to_ess", path, terms, ess, curves)
        coxph = run(
            "Rscript", HERE / "coxph.R", path, terms.replace("(group)", "(group, 'gaussian')")
        )
        add(name, ours["seconds"], coxph["seconds"], "`coxph`", ours["ess"])
        if path == large and curves:
            add("a further query of that fit", ours["query"], ours["seconds"], "the fit")
    for count in (5_000, 50_000):
        found = measure("hard_cases.few_times", count)
        add(f"ten distinct times, {count:,} × 10", found["tied"], found["untied"], "untied times")
    frame, terms = cases.synthetic(100_000, 3), "x0 + x1 + x2 + strata(pair)"
    path = written("pairs", frame.assign(pair=frame.index // 2))
    ours, coxph = (
        measure("hard_cases.pairs", path, terms),
        run("Rscript", HERE / "coxph.R", path, terms),
    )
    add("`summary` of 1,000 pairs", ours["summary"], ours["fit"], "the fit")
    add("`diagnostics.cox`, 50,000 pairs", ours["cox"], coxph["seconds"], "`coxph`")
    show("Hard cases", table)
    found = measure("hard_cases.scores_memory")
    print(f"compute_log_likelihood adds {found['added']:.0f} MB for {found['result']:.0f} MB.\n")


def mixtures(folder):
    table = {
        name: measure("hard_cases.mixture", name)
        for name in ("lognormal mixture", "Weibull mixture")
    }
    for found in table.values():
        del found["whole"]
    show("Seconds for 5,000 right-censored rows with two covariates", table)


def sweep(folder):
    from .sweep import designs, report

    for name in ("rotterdam", "cgd"):
        cases.write(name, folder)
    report.show_worst(
        {name: measure("sweep.run.measure", name, folder) for name in designs.DESIGNS}
    )


def main():
    every = (
        peers,
        start,
        growth,
        models,
        intervals,
        evidence,
        smooth,
        questions,
        histories,
        populations,
        hard,
        mixtures,
        sweep,
    )
    sections = {section.__name__: section for section in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", choices=list(sections), help="the default is all")
    parser.add_argument("--call", nargs="+", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.call:
        module, name = arguments.call[0].rsplit(".", 1)
        function = getattr(importlib.import_module(f"benchmarks.{module}"), name)
        print(json.dumps(function(*arguments.call[1:])))
        return
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}\n")
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.sections or sections:
            sections[name](Path(folder))


if __name__ == "__main__":
    main()
