"""Checks of data against a prior, which several models share."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..core.cox import fit_cox
from ..core.data.design_checks import unidentified
from ..core.data.risk_sets import RiskSets
from ..core.data.support import supporting
from ..core.data.survival_data import SurvivalData
from ..core.estimators import kaplan_meier_of
from ..core.law import Law
from ..core.numerics.arrays import Array
from ..core.numerics.messages import DataWarning, PriorWarning, listing, warn
from ..core.turnbull import turnbull_of

_COARSEST_ROUNDING = 2.5  # posterior sd
_PULL_THAT_MATTERS = 0.5  # standard errors
_SAMPLE_ROWS = 20_000
_FEW_TIES = 5
_MOST_NAMED_STRATA = 20


def warn_without_events(data: SurvivalData) -> None:
    events = np.bincount(data.rows.stratum, data.outcome.status > 0)
    if data.design.coefficients and len(events) > _MOST_NAMED_STRATA and events.any():
        return  # matched sets, whose own curves are not the point
    if empty := [name for name, count in zip(data.strata, events, strict=True) if not count]:
        where = f" in {listing(map(repr, empty))}" if len(events) > 1 else ""
        warn(
            f"There are no events{where}, so the prior decides how that curve falls.", PriorWarning
        )
    elif data.outcome.total <= 1:
        warn("There is one row, so the prior decides most of the curve.", PriorWarning)


def warn_of_histories(data: SurvivalData, is_robust: bool = False) -> None:
    """Under a likelihood, the rows of a Transition need no subject: the Markov property holds."""
    outcome = data.outcome
    is_grouped = data.design.clusters or data.weighting.clusters is not None
    if not is_grouped and (is_robust or not outcome.states) and data.has_unlinked_events:
        warn(
            "Each late row starts where another stops, and some at an event, so they look like "
            "histories of the same subjects. Taken as independent, they give intervals that are "
            "too narrow. Name the column that identifies a subject as subject=.",
            DataWarning,
        )
    if states := outcome.states:
        is_held = (np.bincount(outcome.state, outcome.exposure, len(states)) > 0) & (
            states.exits == 0
        )
        if names := [repr(name) for name, held in zip(states.names, is_held, strict=True) if held]:
            warn(
                f"Nobody is seen to leave {listing(names)}, so the model has no move out of it.",
                DataWarning,
            )


def refuse_learning_from_fractions(data: SurvivalData, learned: Sequence[str]) -> None:
    """Any event, however far discounted, shows that the curve has a jump at its time."""
    if (
        learned
        and data.outcome.has_fractions
        and any((own.deaths < 1).any() for own in data.risk_sets)
    ):
        raise ValueError(
            f"{listing(learned)} cannot be learned where counts are fractions: each event time "
            "would inform it in full, whatever its count. Fix it, or leave the prior unset."
        )


def _sampled_risk_sets(data: SurvivalData, cause: int) -> RiskSets:
    exposed = np.flatnonzero(data.outcome.exposed_to(cause))
    rows = np.random.default_rng(0).choice(exposed, min(_SAMPLE_ROWS, len(exposed)), replace=False)
    stratum = np.unique(data.rows.stratum[rows], return_inverse=True)[1]
    return RiskSets(data.outcome[rows], stratum, int(stratum.max()) + 1, cause).among(rows)


def _infinite(data: SurvivalData, sets: RiskSets) -> list[str]:
    # Under ties this is separated exactly when the ranks are, and is quicker.
    return fit_cox(data, "grouped" if (sets.tied > 1).any() else "breslow", sets).infinite


def warn_of_separation(data: SurvivalData) -> None:
    outcome = data.outcome
    for cause, name in enumerate(outcome.cause_names or [""], 1) if outcome.status.any() else ():
        # Data that are separated are so in every subset, so a finite MLE in one settles it.
        if len(data) > 2 * _SAMPLE_ROWS and not _infinite(data, _sampled_risk_sets(data, cause)):
            continue
        if not (infinite := _infinite(data, data.risk_sets[cause - 1])):
            continue
        of_cause = f" ({name})" * bool(name)
        exposed = outcome.only_where(outcome.exposed_to(cause))
        if flat := unidentified(data.design, exposed, outcome.status == cause):
            warn(
                f"No event's risk set can identify {listing(repr(own + of_cause) for own in flat)}"
                ", so the prior decides the effect. Remove it, or merge its levels or periods.",
                PriorWarning,
            )
        if separated := [own + of_cause for own in infinite if own not in flat]:
            warn(
                f"The data show separation in {listing(map(repr, separated))}: the likelihood has "
                "no finite maximum, as when one group has no events. The posterior is proper, but "
                "the prior decides the size of the effect; set it (coef_sd, coef_prior, or a "
                "mixture's spread) to what is plausible.",
                PriorWarning,
            )


def _error_with_intervals(data: SurvivalData, exact: pd.DataFrame) -> Array:
    """Intervals around a tied time add to its step, so take the steps from Turnbull's estimate."""
    steps = turnbull_of(data.outcome, data.rows.stratum, data.strata).table
    both = exact[["curve", "time", "events"]].merge(steps, how="left", on=["curve", "time"])
    rows = both["curve"].map(dict(zip(data.strata, data.sizes, strict=True)))
    # A lone exact time can draw the mass of many intervals, which says nothing of rounding.
    events = np.minimum(both["mass"] * rows, 2 * both["events"]) * (both["events"] >= _FEW_TIES)
    kept = (both["survival"] * rows + 1) / ((both["survival"] + both["mass"]) * rows + 2)
    return np.sqrt(events / np.maximum(kept, 0.5)).to_numpy() / 2


def refuse_coarse_rounding(
    data: SurvivalData, model: str, most: float = _COARSEST_ROUNDING
) -> None:
    """A smooth curve passes through the middle of each step, and so is off by half of it."""
    outcome = data.outcome
    if not outcome.exact.any():
        return
    table = kaplan_meier_of(outcome.without_intervals(), data.rows.stratum, data.strata).table
    by_curve = table.groupby("curve", sort=False)
    before, se_before = by_curve["survival"].shift(fill_value=1.0), by_curve["se"].shift()
    error = (before - table["survival"]) / 2 / np.fmax(table["se"], se_before)
    # Greenwood's error fails where few are at risk, but a step of d events is uncertain by 1 / √d.
    error = np.fmin(error, np.sqrt(table["events"]) / 2)
    if outcome.has_intervals and table["events"].max() >= _FEW_TIES:
        error = np.fmax(error, _error_with_intervals(data, table))
    if error.max() > most:
        worst = table.loc[error.idxmax()]
        raise ValueError(
            f"{worst['events']:,} events share the time {worst['time']:g}. {model} has a density "
            f"and takes times as exact, which moves S(t) there by {error.max():.1f} posterior sd. "
            f"Use a prior with jumps ({supporting('Lévy')}), or write the rounded times as "
            f"Interval(left, right) in one of {supporting('intervals', 'density')}."
        )


def warn_of_pull(law: Law, pull: Array) -> None:
    if moved := np.array(law.predictor.names)[np.abs(pull) > _PULL_THAT_MATTERS].tolist():
        warn(
            f"Your prior for the baseline moves {listing(map(repr, moved))} by more than half a "
            "standard error from what the order of the events says, as happens in small strata. "
            "Leave concentration and base unset to take the coefficients from the ranks.",
            PriorWarning,
        )
