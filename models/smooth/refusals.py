"""Data on which a smooth hazard would be wrong, or too large."""

import numpy as np

from ...core.data.support import supporting
from ...core.data.survival_data import SurvivalData
from ...core.numerics.arrays import Array
from ...core.numerics.messages import rows_at
from ..cautions import refuse_coarse_rounding
from .settings import MOST_BASELINES

_MOST_SMOOTH_EFFECTS = 20
_FEW_TIMES, _MANY_TIES = 12, 3
_COARSEST_ROUNDING = 1.5  # posterior sd
_ABSURD_FALL = 8.0  # the log of an outlier's cumulative hazard


def refuse_unsuited(data: SurvivalData, is_for_deaths: bool, has_tv_sd: bool) -> None:
    outcome, smooth = data.outcome, data.design.is_smooth.sum() * data.outcome.cause_count
    if (baselines := len(data.strata) * outcome.cause_count) > MOST_BASELINES:
        raise ValueError(
            f"The strata and causes make {baselines:,} baselines; smooth_hazard takes up to "
            f"{MOST_BASELINES}. Write frailty() in place of strata(), or use beta_process."
        )
    if smooth > _MOST_SMOOTH_EFFECTS:
        raise ValueError(
            f"{smooth:,} effects are in tv(); the limit without cuts is {_MOST_SMOOTH_EFFECTS}."
        )
    if has_tv_sd and not smooth:
        raise ValueError("tv_sd needs a term tv(x), without cuts, in the formula.")
    if is_for_deaths and (outcome.cause_count > 1 or data.has_histories):
        raise ValueError(
            "cure and background are for one kind of event that happens once, and not for "
            "CompetingRisks, several transitions or repeated events."
        )
    if outcome.has_intervals and data.repeated:
        raise ValueError("Repeated events need their times. Write Surv(start, stop, event).")
    exact = outcome[outcome.exact]
    distinct = len(np.unique(exact.time))
    if 0 < distinct <= _FEW_TIMES and exact.total >= _MANY_TIES * max(distinct, 2):
        raise ValueError(
            f"{exact.total:,.0f} events share {distinct} times, and smooth_hazard takes times as "
            "exact. Write the rounded times as Interval(left, right), or use a prior with jumps "
            f"({supporting('Lévy')})."
        )
    refuse_coarse_rounding(data, "smooth_hazard", _COARSEST_ROUNDING)


def refuse_impossible_survivors(data: SurvivalData, estimate: Array) -> None:
    """The ranks pass over an outlier who is at risk at no event. It would flatten a smooth fit."""
    pieces = data.in_periods
    if not (is_outlier := pieces.design.emphasis < 1).any():
        return
    outcome = pieces.outcome
    for cause, eta in enumerate(estimate @ pieces.rows.design + pieces.rows.offset, start=1):
        events = outcome.events_by_cause[cause - 1]
        with np.errstate(divide="ignore"):
            logs = eta + np.log(outcome.exposure * outcome.exposed_to(cause))
        falls = logs + np.log(events + 1) - np.logaddexp.reduce(logs[~is_outlier])
        if (wrong := is_outlier & (falls > _ABSURD_FALL + np.log(events + 1))).any():
            raise ValueError(
                f"The covariates of {rows_at(wrong, pieces.positions)} are so extreme that nobody "
                "with them would survive so long, and they alone would decide the effects. Correct "
                "them, as they may be codes for missing values, or transform the covariate."
            )
