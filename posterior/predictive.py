"""New event times for the fitted rows."""

import numpy as np
import xarray as xr

from ..core.curves.interface import CurveRequest, Curves
from ..core.data.frames import read_numbers
from ..core.data.rounding import snap
from ..core.data.support import supporting
from ..core.numerics.arrays import Array, Seed
from ..core.numerics.messages import PriorWarning, warn
from ..samplers.seeds import generator_for
from .evaluate import Batch, evaluate, refuse_if_too_large
from .fit import Fit, FitLike, open_fit
from .query import Given, require_lifetime
from .selection import Selection


def posterior_predictive(
    fit: FitLike, random_seed: Seed = None, *, given: Given = None
) -> xr.DataArray:
    """A new, uncensored event time for each row and draw, from that draw's posterior curve.

    A row is conditioned on survival past its entry time, and past `given`, which is one number or
    one for each fitted row. The result is (chain, draw, row), with one time a row whatever its
    count, and with each row's `follow_up`. To continue a study, use `forecast`.
    """
    fit = open_fit(fit)
    data, starts = fit.law.data, fit.law.data.outcome.entry
    if given is not None:
        asked = snap(read_numbers("given", given), data.observed_times)
        if np.ndim(given) and len(asked) != len(data):
            raise ValueError(f"given has {len(asked):,} values, and the fit {len(data):,} rows.")
        starts = np.maximum(starts, asked)
    rng, ends = generator_for(data.outcome, random_seed), fit.law.follow_up(data.rows)
    times = event_times(fit, np.arange(len(data)), starts, rng)
    if not fit.is_prior and (share := (times > ends).mean()):
        lumps = (
            " A prior with jumps gives many rows one and the same time there, so do not count "
            f"those events. These models go on past follow-up: {supporting('extrapolation')}."
        )
        warn(
            f"{100 * share:.2g}% of these times are past the end of follow-up. There the prior "
            f"decides.{'' if fit.law.has_density else lumps}",
            PriorWarning,
        )
    return fit.label(times, "event_time", row=data.positions).assign_coords(follow_up=("row", ends))


def event_times(fit: Fit, rows: Array, starts: Array, rng: np.random.Generator) -> Array:
    """For fitted rows, which may repeat, each from its own start, as (draw, row)."""
    data = fit.law.data
    require_lifetime(fit)
    refuse_if_too_large(fit, len(rows), 1)
    falls = rng.standard_exponential((fit.count, len(rows)))

    def compute(curves: Curves, batch: Batch) -> Array:
        return curves.lifetimes(starts[batch.rows], falls[batch.draws, batch.rows])

    start, depth = max(starts.max(), 0.0), falls.max() + 1e-6
    request = CurveRequest(start, max(data.follow_up.max(), start), depth, search=True)
    return evaluate(fit, Selection(data.rows[rows], [""] * len(rows)), request, 1, compute)[..., 0]
