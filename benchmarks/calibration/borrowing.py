"""A trial that borrows historical controls: the power gained, and the cost if they drift."""

from functools import partial

import numpy as np
import pandas as pd
import pymc as pm

import bnpsurv as bs
from bnpsurv.core.numerics.messages import silenced

TREATED, CONTROLS, HISTORICAL = 160, 80, 240
EFFECT = 0.7
DRIFTS = (1.0, 1.25, 1.5, 2.0, 3.0)
"""The historical hazard over the controls' own. A higher one flatters the treatment."""
FORMULA = "Surv(time, event) ~ treated"
ALIKE_OR_NOT = pm.NormalMixture.dist([0.5, 0.5], [0, 0], [0.05, 1])


def _discounted(share, frame):
    frame = frame.assign(n=np.where(frame["historical"], share, 1))
    return bs.models.beta_process(FORMULA, frame, counts="n")


def _dynamic(frame):
    prior = {"historical": ALIKE_OR_NOT}
    return bs.models.beta_process(f"{FORMULA} + historical", frame, coef_prior=prior)


METHODS = {
    "no borrowing": partial(_discounted, 0),
    "power prior, 1/4": partial(_discounted, 0.25),
    "pooled": partial(_discounted, 1),
    "dynamic": _dynamic,
}
TRUTHS = {
    "power": (EFFECT, 1.0),
    **{f"false positives, drift {drift:g}": (1.0, drift) for drift in DRIFTS},
}


def replicate(effect, drift, index):
    """Whether each method gives the treatment a probability of benefit above 97.5%."""
    rng = np.random.default_rng([round(100 * effect), round(100 * drift), index])
    arm = np.repeat([0, 1, 2], [CONTROLS, TREATED, HISTORICAL])
    hazard = np.array([1, effect, drift])[arm]
    lifetime = (rng.standard_exponential(len(arm)) / hazard) ** (1 / 1.3)
    limit = rng.uniform(0.7, 1.7, len(arm))
    frame = pd.DataFrame({"time": np.minimum(lifetime, limit), "event": lifetime <= limit})
    frame = frame.assign(treated=1 * (arm == 1), historical=1 * (arm == 2))
    options = {"chains": 1, "curves": False, "progressbar": False, "random_seed": rng}
    with silenced():
        fits = {name: bs.sample(build(frame), **options) for name, build in METHODS.items()}
    effects = {name: fit["posterior"]["beta"].sel(coef="treated") for name, fit in fits.items()}
    return {name: (draws < 0).mean().item() > 0.975 for name, draws in effects.items()}


def successes(truth, replicates, mapper=map):
    """A row for each trial, and a column for each method."""
    return pd.DataFrame(mapper(partial(replicate, *TRUTHS[truth]), range(replicates)))
