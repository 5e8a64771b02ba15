"""New event times for the fitted rows."""

import numpy as np
import xarray as xr

from ..core.curves.interface import CurveRequest, Curves
from ..core.numerics.arrays import Array, Seed
from ..samplers.seeds import generator_for
from .evaluate import Batch, evaluate, refuse_if_too_large
from .fit import Fit, FitLike, open_fit
from .selection import Selection


def log_survival_from(curves: Curves, times: Array) -> Array:
    """log S at (curve, k) times, where a negative time is "before 0"."""
    return curves.log_survival(times.clip(0)) * (times >= 0)


def posterior_predictive(fit: FitLike, random_seed: Seed = None) -> xr.DataArray:
    """A new, uncensored event time for each row and draw, from that draw's posterior curve.

    A row with an entry time is conditioned on survival to it. The result is (chain, draw, row),
    with one time a row whatever its count.
    """
    fit = open_fit(fit)
    data = fit.law.data
    times = event_times(fit, np.arange(len(data)), generator_for(data.outcome, random_seed))
    return fit.label(times, "event_time", row=data.positions)


def event_times(fit: Fit, rows: Array, rng: np.random.Generator) -> Array:
    """For fitted rows, which may repeat, as (draw, row)."""
    data, entry = fit.law.data, fit.law.data.outcome.entry[rows]
    refuse_if_too_large(fit, len(rows), 1)
    falls = rng.standard_exponential((fit.count, len(rows)))

    def compute(curves: Curves, batch: Batch) -> Array:
        start = log_survival_from(curves, entry[batch.rows, None])
        return curves.crossing(start - falls[batch.draws, batch.rows, None])

    start, depth = max(entry.max(), 0.0), falls.max() + 1e-6
    request = CurveRequest(start, data.follow_up.max(), depth, search=True)
    return evaluate(fit, Selection(data.rows[rows], [""] * len(rows)), request, 1, compute)[..., 0]
