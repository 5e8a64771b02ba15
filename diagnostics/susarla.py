"""The Dirichlet process's posterior moments under right censoring, in closed form."""

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from ..core.bases.choice import BaseChoice, fixed_base, hazard_base
from ..core.bases.pseudo_events import RULE, reference_dirichlet
from ..core.data.frames import FrameLike, read_numbers
from ..core.data.intake import Missing, read
from ..core.data.risk_sets import RiskSets
from ..core.data.rounding import snap
from ..core.data.support import Method
from ..core.numerics.arrays import Array
from ..core.parameters import positive


def susarla_van_ryzin(
    formula: str,
    data: FrameLike,
    times: ArrayLike,
    *,
    concentration: float | None = None,
    base: BaseChoice | None = None,
    counts: str | None = None,
    missing: Missing = "raise",
) -> xr.Dataset:
    """The posterior `mean` and `variance` of S(t) under a Dirichlet process, as (curve, time).

    By Theorem 2, S is a product of independent beta variables. The defaults are those of
    `bs.models.dirichlet_process`, and the data may have delayed entry.
    """
    found = read(
        formula, data, Method("susarla_van_ryzin", {"entry", "fractions"}), missing, counts=counts
    )
    asked = read_numbers("times", times)
    if concentration is None and base is None:
        priors = [reference_dirichlet(found, k, RULE) for k in range(len(found.strata))]
    else:
        weight = 1.0 if concentration is None else positive("concentration", concentration)
        shared = weight, hazard_base(base and fixed_base(base), found.outcome)
        priors = [shared] * len(found.strata)
    times = snap(asked, found.observed_times)
    sets = RiskSets(found.outcome, found.rows.stratum, len(found.strata), breaks=times)
    deaths = np.bincount(sets.layout.death_cell, sets.deaths, len(sets.end))

    def log_total(at: Array, count: Array) -> Array:
        """log(α(t, ∞) + count), which must not underflow where nobody is at risk."""
        weight, base = priors[stratum]
        with np.errstate(divide="ignore"):
            return np.logaddexp(np.log(weight) - base.cumulative_hazard(at)[0], np.log(count))

    moments = np.empty((2, len(found.strata), len(times)))
    for stratum, power in np.ndindex(len(found.strata), 2):
        cells = sets.cells_of(stratum)
        end, at_risk = sets.end[cells], sets.at_risk[cells] + power
        steps = log_total(end, at_risk - deaths[cells]) - log_total(sets.start[cells], at_risk)
        last = np.minimum(times, end[-1])
        beyond = log_total(times, np.array(power)) - log_total(last, np.array(power))
        moments[power, stratum] = np.cumsum(steps)[np.searchsorted(end, last)] + beyond
    mean, dims = np.exp(moments[0]), ("curve", "time")
    variance = np.maximum(mean * (np.exp(moments[1]) - mean), 0.0)
    coords = {"curve": found.strata, "time": asked}
    return xr.Dataset({"mean": (dims, mean), "variance": (dims, variance)}, coords)
