"""The classical estimate that belongs beside a posterior curve."""

import numpy as np

from ..core.arrays import Array
from ..core.cox import fit_cox
from ..core.estimators import aalen_johansen_of, kaplan_meier_of, nelson_aalen_of
from ..core.outcomes import Outcome
from ..core.turnbull import turnbull_of
from ..samplers.laws.hazard import HazardLaw
from .query import Query


def group_of(query: Query, curve: int) -> Outcome | None:
    """The fitted rows that have exactly this curve's covariates, if those define a group."""
    data, selection = query.fit.law.data, query.selection
    if selection.curve is not None or "predictor" in query.fit.draws or query.fit.is_prior:
        return None
    same = selection.same_covariates(data.rows, curve)
    # With a continuous covariate, those who happen to match it are no group.
    if not same.any() or (data.design.coefficients and data.grouped() is None):
        return None
    outcome = data.outcome[same]
    return None if outcome.has_intervals and query.given is not None else outcome.given(query.given)


def classical_curve(query: Query, curve: int, name: str, times: Array) -> tuple[str, Array] | None:
    """The estimate's name, and its values as (time, cause)."""
    law, group = query.fit.law, group_of(query, curve)
    if group is not None and group.has_intervals:
        estimate = turnbull_of(group).table
        # Inside an innermost interval the estimate is not determined; a line stands for that.
        finite = estimate[np.isfinite(estimate["time"])]
        ends = np.stack(
            [np.minimum(finite["left"], np.nextafter(finite["time"], 0)), finite["time"]], 1
        )
        heights = np.stack([finite["survival"] + finite["mass"], finite["survival"]], 1)
        values = np.interp(times, np.append(0, ends), np.append(1, heights))[:, None]
        return "Turnbull", values if name == "survival" else -np.log(
            np.where(values > 1e-9, values, np.nan)
        )
    if group is not None:
        title, estimator = {
            "survival": ("Kaplan–Meier", kaplan_meier_of),
            "cumulative_hazard": ("Nelson–Aalen", nelson_aalen_of),
            "cumulative_incidence": ("Aalen–Johansen", aalen_johansen_of),
        }[name]
        values = estimator(group)(times).values[0].reshape(len(times), -1)
        return title, np.where(times[:, None] <= group.time.max(), values, np.nan)
    plain = (
        isinstance(law, HazardLaw)
        and len(law.reference)
        and law.causes == 1
        and not query.fit.is_prior
    )
    if (
        not plain
        or law.data.design.clusters
        or query.selection.curve is not None
        or name == "cumulative_incidence"
    ):
        return None
    row = query.selection.rows[[curve]]
    cox = fit_cox(law.data, "grouped", reference=row.design[:, 0], reference_offset=row.offset[0])
    when, steps = cox.hazard_steps(int(row.stratum[0]))[:2]
    steps = steps * (when > (-1 if query.given is None else query.given))
    totals = (
        np.append(1, np.cumprod(1 - steps))
        if name == "survival"
        else np.append(0, np.cumsum(steps))
    )
    return "Cox estimate", totals[np.searchsorted(when, times, "right"), None]
