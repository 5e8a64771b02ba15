"""Coverage of the intervals of `validate`, for one fixed model on samples of new subjects."""

import zlib
from functools import cache, partial

import numpy as np
import pandas as pd

import bnpsurv as bs
from bnpsurv.core.numerics.messages import silenced

_UNEVEN = "1,000 rows, censoring by risk"
DESIGNS = {
    "100 rows": (100, 1.0, 0.5, False),
    "1,000 rows, heavy censoring": (1000, 1.0, 2.0, False),
    "400 rows, 15 events": (400, 0.035, 0.5, False),
    "300 rows, two causes": (300, 1.0, 0.5, True),
    _UNEVEN: (1000, 1.0, 0.8, False),
}
"""The rows, the rates of the event and of censoring, and whether another cause competes."""
_TAU, _MANY = 0.8, 400_000


def _sample(design, size, rng, even=False):
    _, rate, censoring, competes = DESIGNS[design]
    x = rng.standard_normal(size)
    rates = [
        censoring * np.exp(0.6 * x * (design == _UNEVEN and not even)),
        rate * np.exp(0.9 * x),
        np.full(size, 0.7 * competes + 1e-9),
    ]
    times = rng.standard_exponential((3, size)) / rates
    times[0] = times[0].clip(max=1)
    return pd.DataFrame({"x": x, "time": times.min(axis=0), "status": times.argmin(axis=0)})


@cache
def _fit_and_truth(design):
    """The truth is the score on so many rows that its own error is negligible."""
    rng, outcome = np.random.default_rng(1), "CompetingRisks" if DESIGNS[design][3] else "Surv"
    model = bs.models.beta_process(f"{outcome}(time, status) ~ x", _sample(design, 500, rng))
    fit = bs.sample(model, 50, random_seed=rng, cores=1)
    truth, as_censored = (
        bs.diagnostics.validate(fit, _sample(design, _MANY, rng, even), _TAU).scores["estimate"]
        for even in (True, False)
    )
    by_design = ["concordance", "log_score"]  # these depend on the censoring
    truth[by_design] = as_censored[by_design]
    return fit, truth


def replicate(design, index):
    rng = np.random.default_rng([zlib.crc32(design.encode()), index])
    with silenced():
        fit, truth = _fit_and_truth(design)
        found = bs.diagnostics.validate(fit, _sample(design, DESIGNS[design][0], rng), _TAU).scores
    return dict((found["lower"] <= truth) & (truth <= found["upper"]))


def covered(design, replicates, mapper=map):
    return pd.DataFrame(mapper(partial(replicate, design), range(replicates)))
