"""Frequentist coverage of 95% intervals under the default priors."""

import gc
import zlib
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats

import bnpsurv as bs
from bnpsurv.core.numerics.messages import silenced
from bnpsurv.diagnostics import Scenario, simulation_study
from bnpsurv.diagnostics.hazard_trend import holm
from bnpsurv.posterior.fit import open_fit
from tests.every_model import COX_FACTORIES, FACTORIES

from .designs import SMOOTH

LEAST_COVERAGE, MOST_CALLED_DIFFERENT, MOST_WIDENING = 0.92, 0.07, 1.05
LEAST_WHEN_SMOOTH_AND_RARE = 0.88
# On average, the 5th and 196th of 200 independent draws enclose 95% of the posterior.
OPTIONS = {"draws": 200, "chains": 1, "tune": 50, "cores": 1, "progressbar": False}
IN_STEP = OPTIONS | {"draws": 100, "chains": 4, "tune": 60}
"""Four Hamiltonian chains cost little more than one. Every second draw is kept."""
FOLLOWING_THE_DATA = {
    "beta": {"concentration": 0.5},
    "Dirichlet": {"concentration": 1},
    "Pólya tree": {"precision": 0.1},
    "lognormal mixture": {"concentration": 3},
}
"""Priors whose base follows the data. Where events are many they cover, and set the width."""
_COMPARED = 100


def prepare_worker():
    """Keep the collector off PyMC's many objects, which it would scan again with each fit."""
    gc.freeze()


def replicates_for(model, design, replicates):
    has_sweeps = model in SMOOTH or design.observation not in ("exact", "rounded")
    return round(replicates * 3 / 8) if has_sweeps and model != "smooth hazard" else replicates


def _intervals(model, design, frame, rng, **prior):
    with silenced(), np.errstate(all="ignore"):
        built = FACTORIES[model](design.formula(), frame, **design.options, **prior)
        options = IN_STEP if model == "smooth hazard" else OPTIONS
        fit = bs.sample(built, random_seed=rng, curves=False, **options)
        fit = open_fit(
            fit.isel(draw=slice(None, None, options["draws"] * options["chains"] // 200))
        )
        found = design.questions(fit, frame)
    return {
        name: (*np.sort(draws, axis=0)[[4, -5]], *rest) for name, (draws, *rest) in found.items()
    }


def replicate(model, design, index):
    """A row for each quantity. The first replicates are also fitted with the other prior."""
    rng = np.random.default_rng([zlib.crc32(f"{model}/{design.name}".encode()), index])
    frame, rows = design.simulate(rng), []
    found, other = _intervals(model, design, frame, rng), {}
    is_common = design.hazard * design.size >= 20 and design.observation in ("exact", "rounded")
    if index < _COMPARED and is_common and model in FOLLOWING_THE_DATA:
        other = _intervals(model, design, frame, rng, **FOLLOWING_THE_DATA[model])
    for name, (lower, upper, truth, time) in found.items():
        row = dict(zip(("events", "at risk"), design.counts(frame, time), strict=True))
        row |= {
            "quantity": name,
            "covered": np.mean((lower - 1e-9 <= truth) & (truth <= upper + 1e-9)),
        }
        if name in other:
            low, high = other[name][:2]
            if 0 < min(upper - lower, high - low) <= max(upper - lower, high - low) < np.inf:
                row["widening"] = np.log((upper - lower) / (high - low))
            row["other covered"] = float(low - 1e-9 <= truth <= high + 1e-9)
        rows.append(row)
    return rows


def cells(model, design, replicates, mapper=map):
    """A row for each quantity, with the mean number of events and at risk at its time."""
    found = mapper(partial(replicate, model, design), range(replicates))
    rows = pd.DataFrame([row for part in found for row in part])
    measured = ["covered", "events", "at risk", "other covered", "widening"]
    by_quantity = rows.reindex(columns=["quantity", *measured]).groupby("quantity", sort=False)
    table = by_quantity.mean().assign(error=by_quantity["widening"].sem(), fits=replicates)
    table = table.reset_index().assign(widening=lambda table: np.exp(table["widening"]))
    is_equal = design.x in ("arm", "treated") and not design.effect
    contrast = table["quantity"].str.contains("risk|difference|β")
    return table.assign(design=design.name, model=model, equal_arms=is_equal & contrast)


def _significant(p, chosen):
    """Holm's test at 5% among the chosen cells."""
    flags = np.zeros(len(p), bool)
    flags[chosen] = holm(p[chosen]) < 0.05
    return flags


def judged(table):
    """Mark the cells that miss a target by more than Monte Carlo error."""
    table = table.reset_index(drop=True).rename(columns={"covered": "coverage"})
    table["in reach"] = (table["at risk"] >= 5) | (table["quantity"] == "β")
    covered = (table["coverage"] * table["fits"]).round()
    is_rare = table.get("kind") == "smooth, rare events"
    for flag, least, chosen in (
        ("low", np.where(is_rare, LEAST_WHEN_SMOOTH_AND_RARE, LEAST_COVERAGE), table["in reach"]),
        ("called different", 1 - MOST_CALLED_DIFFERENT, table["equal_arms"]),
    ):
        table[flag] = _significant(stats.binom.cdf(covered, table["fits"], least), chosen)
    is_compared = (table["events"] >= 20) & (table["other covered"] >= 0.88) & table["in reach"]
    table["widening"] = table["widening"].where(is_compared & (table["error"] > 0))
    excess = np.log(table["widening"] / MOST_WIDENING) / table["error"]
    return table.assign(wider=_significant(stats.norm.sf(excess), table["widening"].notna()))


def digest(table, by):
    """The range of coverage over the cells of each group."""
    return {
        name: {
            "cells": len(part),
            "lowest": f"{part['coverage'].min():.1%}",
            "mean": f"{part['coverage'].mean():.1%}",
            "highest": f"{part['coverage'].max():.1%}",
            "too low": part["low"].sum(),
        }
        for name, part in table[table["in reach"]].groupby(by, sort=False)
    }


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
