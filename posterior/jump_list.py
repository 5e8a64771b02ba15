"""The jumps of posterior paths, one by one."""

from typing import Any

import numpy as np
import pandas as pd

from ..core.curves.interface import CurveRequest
from ..core.numerics.arrays import batches, select_draws
from .fit import FitLike
from .query import Query

_MOST_LISTED = 20_000_000


def jumps(fit: FitLike, until: float | None = None, *, above: float | None = None) -> pd.DataFrame:
    """The jumps of each draw's baseline Λ: a row for each, with its `time` and `size`.

    A compound Poisson process with a ≥ 0.02 has few jumps, and by default all are listed. Other
    processes have countless tiny ones, and by default those `above` 1e-6 are. `until` defaults to
    the end of follow-up. The limits used are in `attrs`; count the jumps with
    `.groupby(["chain", "draw", "curve"], observed=False).size()`.
    """
    query = Query(fit, None, None, histories=True)
    fit, law = query.fit, query.fit.law
    law.require("Lévy", "jumps needs a fit of a Lévy process")
    complete = law.lists_every_jump
    above = (0.0 if complete else 1e-6) if above is None else above
    if not complete and not above >= 1e-12:
        raise ValueError(
            "This process has too many tiny jumps to list; above must be at least 1e-12."
        )
    ends = query.follow_up if until is None else query.snapped(query.times("until", until))
    until = float(ends.max())
    request, parts, listed = CurveRequest(0.0, until, from_prior=fit.is_prior), [], 0
    for stratum in range(len(law.data.strata)):
        for part in batches(fit.count, 1_000_000 // law.work(fit.draws, stratum, request)):
            found = law.baseline_jumps(select_draws(fit.draws, part), stratum, request)
            size = -np.expm1(-found.size)
            kept = (size >= above) & (found.time <= until)
            columns = {"index": found.draw + part.start, "cause": found.label, "time": found.time}
            parts.append(pd.DataFrame(columns).assign(size=size, curve=stratum)[kept])
            if (listed := listed + int(kept.sum())) > _MOST_LISTED * part.stop / fit.count:
                raise ValueError(
                    f"There are over {_MOST_LISTED:,} jumps to list. Raise above, or thin the fit."
                )
    table = pd.concat(parts, ignore_index=True)
    chain, draw = np.divmod(table["index"], fit.group.sizes["draw"])
    codes = {"chain": chain, "draw": draw, "curve": table["curve"], "cause": table["cause"]}
    levels: dict[str, Any] = {dim: fit.group[dim].values for dim in ("chain", "draw")}
    levels |= {"curve": law.data.strata, "cause": law.data.outcome.causes}
    labelled = {k: pd.Categorical.from_codes(codes[k], v) for k, v in levels.items() if len(v)}
    result = pd.DataFrame(labelled).assign(time=table["time"], size=table["size"])
    result.attrs = {"above": above, "until": until}
    return result
