"""Coverage of forecasts, made part of the way through trials that no Weibull describes."""

import zlib
from functools import cache, partial

import numpy as np
import pandas as pd

import bnpsurv as bs
from bnpsurv.core.numerics.messages import silenced

from .coverage import IN_STEP
from .lifetime import CUMULATIVE, GRID

LEAST_COVERAGE = 0.90
CUT_OFFS = (0.25, 0.5, 0.75)
TRUTHS = {
    "hump": (CUMULATIVE["hump"], 2.0),
    "bathtub": (CUMULATIVE["bathtub"], 1.6),
    "plateau": (CUMULATIVE["slow cure"], 1.0),
    "late rise": (0.6 * GRID + 1.2 * (GRID - 0.35).clip(0), 1.0),
    "ageing": (0.16 * np.expm1(2.5 * GRID.clip(max=10)), 1.0),
    "early risk": (0.6 * GRID - 0.5 * np.expm1(-10 * GRID), 1.0),
}
"""The control arm's cumulative hazard, and the length of the trial on its clock."""
_SIZE, _ARRIVALS, _DROPOUT, _LOG_RATIO = 400, 800.0, 0.1, -0.3


def _trial(truth, rng):
    """Time is in lengths of the trial, so enrolment takes about half of it."""
    cumulative, length = TRUTHS[truth]
    arm = np.arange(_SIZE) % 2
    falls = rng.standard_exponential(_SIZE) / np.exp(_LOG_RATIO * arm)
    lifetime = np.interp(falls, cumulative, GRID / length, right=np.inf)
    entry, leaves = (
        rng.exponential(1 / _ARRIVALS, _SIZE).cumsum(),
        rng.exponential(1 / _DROPOUT, _SIZE),
    )
    dates = np.where(lifetime < leaves, entry + lifetime, np.inf)
    return pd.DataFrame(
        {"arm": arm, "entry": entry, "exit": np.minimum(lifetime, leaves), "date": dates}
    )


@cache
def _expected_after(truth, cut):
    dates = np.array([_trial(truth, np.random.default_rng(k))["date"] for k in range(200)])
    return ((dates > cut) & (dates <= 1)).sum(axis=1).mean()


def replicate(truth, cut, index):
    rng = np.random.default_rng([zlib.crc32(f"{truth}/{cut}".encode()), index])
    trial = _trial(truth, rng)
    seen, later = trial[trial["entry"] < cut], trial[trial["entry"] >= cut]
    event, is_over = seen["date"] <= cut, seen["entry"] + seen["exit"] <= cut
    frame = seen.assign(
        time=np.minimum(seen["exit"], cut - seen["entry"]), event=event, lost=is_over & ~event
    )
    enrolment = {"enrol": later[["arm"]], "enrol_rate": _ARRIVALS} if len(later) else {}
    waits = np.sort(trial["date"][trial["date"] > cut]) - cut
    ranks = np.ceil(_expected_after(truth, cut) * np.array([0.5, 1])).astype(int)
    horizons = (1 - cut) * np.array([0.5, 1])
    with silenced():
        model = bs.models.smooth_hazard("Surv(time, event) ~ arm", frame)
        fit = bs.sample(model, random_seed=rng, curves=False, **IN_STEP | {"draws": 250})
        future = bs.forecast(fit, frame, dropout="lost", random_seed=rng, **enrolment)
        limits = np.vstack([bs.band(future.events(horizons)), bs.band(future.time_to(ranks))])
    true = np.append(np.searchsorted(waits, horizons), waits[ranks - 1])
    names = ["events, half way", "events, by the end", "date, half way", "date, the last"]
    return dict(zip(names, (limits[:, 0] <= true) & (true <= limits[:, 1]), strict=True))


def covered(truth, cut, replicates, mapper=map):
    return pd.DataFrame(mapper(partial(replicate, truth, cut), range(replicates)))
