"""The jumps of posterior paths, one by one."""

from typing import Any

import numpy as np
import pandas as pd

from ..core.curves.interface import CurveRequest
from ..core.curves.steps import StepCurves
from ..core.numerics.arrays import batches
from ..models.levy.engine.jumps import LISTS_EVERY_JUMP_FROM
from ..models.levy.law import HazardLaw
from .query import Query

_MOST_LISTED = 20_000_000


def jumps(fit: Any, until: float | None = None, *, above: float | None = None) -> pd.DataFrame:
    """The jumps of each draw's baseline Λ: a row for each, with its `time` and `size`.

    A compound Poisson process with a ≥ 0.02 has few jumps, and by default all are listed. Other
    processes have countless tiny ones, and by default those `above` 1e-6 are. `until` defaults to
    the end of follow-up. The limits used are in `attrs`; count the jumps with
    `.groupby(["chain", "draw", "curve"], observed=False).size()`.
    """
    query = Query(fit, None, None)
    fit, law = query.fit, query.fit.law
    if not isinstance(law, HazardLaw):
        raise ValueError("jumps needs a fit of a Lévy process, such as compound_poisson.")
    complete = law.process.density.order >= LISTS_EVERY_JUMP_FROM
    above = (0.0 if complete else 1e-6) if above is None else above
    if not complete and not above >= 1e-12:
        raise ValueError(
            "This process has too many tiny jumps to list; above must be at least 1e-12."
        )
    until = float(
        query.follow_up.max() if until is None else query.snapped(query.times("until", until))[0]
    )
    request, parts, listed = CurveRequest(0.0, until), [], 0
    for stratum in range(len(law.data.strata)):
        for part in batches(fit.count, 1_000_000 // law.work(fit.draws, stratum, request)):
            draws = {name: values[part] for name, values in fit.draws.items()}
            draws["frailty_sd"] = np.zeros(part.stop - part.start)
            curves: StepCurves = law.curves(
                draws, query.selection.rows[[stratum]], request, fit.is_prior
            )
            found = curves.jumps
            size = -np.expm1(-found.size * curves.weights[found.draw, 0, found.label])
            kept = (size >= above) & (found.time <= until)
            columns = {
                "index": found.draw + part.start,
                "cause": found.label,
                "time": found.time,
                "size": size,
            }
            parts.append(pd.DataFrame(columns)[kept].assign(curve=stratum))
            if (listed := listed + int(kept.sum())) > _MOST_LISTED * part.stop / fit.count:
                raise ValueError(
                    f"There are over {_MOST_LISTED:,} jumps to list. Raise above, or thin the fit."
                )
    table = pd.concat(parts, ignore_index=True)
    chain, draw = np.divmod(table["index"], fit.group.sizes["draw"])
    codes = {"chain": chain, "draw": draw, "curve": table["curve"], "cause": table["cause"]}
    levels = {dim: fit.group[dim].values for dim in ("chain", "draw")}
    levels |= {"curve": law.data.strata, "cause": law.data.outcome.causes}
    labelled = {k: pd.Categorical.from_codes(codes[k], v) for k, v in levels.items() if len(v)}
    result = pd.DataFrame(labelled).assign(time=table["time"], size=table["size"])
    result.attrs = {"above": above, "until": until}
    return result
