"""Frequentist coverage of 95% intervals under the default priors."""

import gc
import zlib

import numpy as np
import pandas as pd
from scipy import stats

from bnpsurv.diagnostics import Scenario, simulation_study
from bnpsurv.diagnostics.hazard_trend import holm

from ..factories import COX_FACTORIES, FACTORIES

TRUTHS = ("bathtub", "two waves")
SMOOTH = ("Pólya tree", "lognormal mixture", "Weibull mixture")
MODELS = tuple(name for name in FACTORIES if name != "exponential")
INTERVAL_MODELS = ("Dirichlet", *SMOOTH)
# On average, the 5th and 196th of 200 independent draws enclose 95% of the posterior.
OPTIONS = {"draws": 200, "chains": 1, "tune": 50, "cores": 1, "progressbar": False}


def prepare_worker():
    """Keep the collector off PyMC's many objects, which it would scan again with each fit."""
    gc.freeze()


def scenarios(model):
    """Each truth at two levels of censoring, untied and tied."""
    tied = "grouped" if model in SMOOTH else "rounded"
    return [
        Scenario(truth, (0.5,) * (model in COX_FACTORIES), share, kind)
        for truth in TRUTHS
        for kind in ("exact", tied)
        for share in (0.3, 0.7)
    ]


def interval_scenarios():
    return [Scenario("bathtub", observation=kind) for kind in ("current status", "visits")]


def design_of(model, scenario, size, replicates):
    """The name of a group of cells that share their fits. It also seeds them."""
    parts = (model, scenario.lifetime, scenario.observation, scenario.censoring, size, replicates)
    return "/".join(map(str, parts))


def cells(model, scenario, size, replicates, executor=None):
    """A row for each quantity."""
    design = design_of(model, scenario, size, replicates)
    study = simulation_study(
        FACTORIES[model],
        scenario,
        [size],
        replicates,
        executor=executor,
        random_seed=zlib.crc32(design.encode()),
        normality=False,
        **OPTIONS,
    ).isel(size=0)
    if errors := set(study["error"].values) - {""}:
        raise RuntimeError(f"Fits of {design} failed: {errors}")
    widths = (study["upper"] - study["lower"]).fillna(np.inf)
    columns = {
        "quantity": study["quantity"],
        "covered": study["covered"].sum("replicate"),
        "fits": study["covered"].count("replicate"),
        "width": widths.median("replicate"),
    }
    return pd.DataFrame({"design": design, "model": model, "size": size, **columns})


def judged(table, least):
    """From n = 200 on, mark the cells `low` under `least` and `high` over 97%, by Holm at 5%."""
    table = table.reset_index(drop=True)
    table = table.assign(coverage=table["covered"] / table["fits"], low=False, high=False)
    large = table["size"] >= 200
    covered, fits = table.loc[large, "covered"], table.loc[large, "fits"]
    table.loc[large, "low"] = holm(stats.binom.cdf(covered, fits, least)) < 0.05
    table.loc[large, "high"] = holm(stats.binom.sf(covered - 1, fits, 0.97)) < 0.05
    return table


def digest(table):
    """For each model and size: the range of coverage over cells, and the intervals' width."""
    rows = {}
    for (model, size), part in table.groupby(["model", "size"], sort=False):
        curve = part[part["quantity"].str.startswith("S(")]
        rows[f"{model}, n = {size:,}"] = {
            "cells": len(part),
            "lowest": f"{part['coverage'].min():.1%}",
            "mean": f"{part['coverage'].mean():.1%}",
            "highest": f"{part['coverage'].max():.1%}",
            "mean width of S(t)": curve["width"].mean(),
            "cells too low": part["low"].sum() if size >= 200 else None,
        }
    return rows


def false_alarms(replicates, executor=None):
    """The share of well-specified fits whose Bernstein–von Mises verdict is not "holds"."""
    rows = {}
    for model, observation in (("beta", "exact"), ("gamma", "rounded"), ("Dirichlet", "exact")):
        scenario = Scenario("bathtub", (0.5, -0.3) * (model in COX_FACTORIES), 0.3, observation)
        options = OPTIONS | {"draws": 500, "chains": 2}
        study = simulation_study(
            FACTORIES[model],
            scenario,
            (200, 1000),
            replicates,
            executor=executor,
            random_seed=1,
            **options,
        )
        alarms = (study["verdict"] != "holds").mean("replicate").to_series()
        rows[f"{model}, {observation}"] = {
            f"n = {size:,}": f"{share:.1%}" for size, share in alarms.items()
        }
    return rows
