"""The factory of the exponential model."""

import numpy as np
import pymc as pm

from ...core.data.frames import FrameLike
from ...core.data.intake import Missing, read
from ...core.data.support import declare
from ...core.parameters import positive
from ...samplers.spec import ModelSpec
from ..cautions import refuse_coarse_rounding, warn_without_events
from ..graph.assembly import build_model
from .law import ExponentialLaw, ExponentialSettings

_EXPONENTIAL = declare("exponential_gamma", ExponentialLaw.supports)


def exponential_gamma(
    formula: str,
    data: FrameLike,
    *,
    shape: float | None = None,
    rate: float | None = None,
    counts: str | None = None,
    weights: str | None = None,
    missing: Missing = "raise",
) -> pm.Model:
    """Exponential lifetimes, with a Gamma(`shape`, `rate`) prior on each group's hazard `rate`.

    By default the prior is half an event in half of a row's time at risk, which is close to
    Jeffreys'. With a `shape` of yours, it is centred on the data's events per unit of time at risk.
    `counts` is as in `neutral_to_the_right`.
    """
    found = read(formula, data, _EXPONENTIAL, missing, counts=counts, weights=weights)
    refuse_coarse_rounding(found, _EXPONENTIAL.name)
    outcome, stratum = found.outcome, found.rows.stratum
    if shape is None and rate is None:
        by_row = np.bincount(stratum, outcome.exposure) / found.sizes
        rate = 0.5 * float(min(by_row[by_row > 0], default=1.0))
    shape = 0.5 if shape is None else positive("shape", shape)
    rate = shape / found.outcome.crude_rate() if rate is None else positive("rate", rate)
    warn_without_events(found)
    return build_model(ModelSpec(ExponentialLaw(found, ExponentialSettings(shape, rate))))
