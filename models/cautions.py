"""Checks of data against a prior, made when a model is built."""

import numpy as np
import pandas as pd

from ..core.cox import fit_cox
from ..core.data.design_checks import unidentified
from ..core.data.risk_sets import RiskSets
from ..core.data.survival_data import SurvivalData
from ..core.estimators import kaplan_meier_of
from ..core.numerics.arrays import Array
from ..core.numerics.messages import PriorWarning, listing, rows_at, warn
from ..core.turnbull import turnbull_of
from .levy.conditions import bias_in_standard_errors
from .levy.engine.wide_marginal import WIDEST_PREDICTOR
from .levy.law import HazardLaw
from .levy.processes import CompoundPoisson
from .sticks.groups import groups_by_term

_COARSEST_ROUNDING = 2.5  # posterior sd
_BIAS_THAT_MATTERS = 0.25  # standard errors
_SAMPLE_ROWS = 20_000
_SMALL_RISK_SET = 30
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
    elif len(data) == 1:
        warn("There is one row, so the prior decides most of the curve.", PriorWarning)


def warn_of_groups_without_events(data: SurvivalData) -> bool:
    """For a regression in which each group has a curve of its own. Says whether there is one."""
    events = data.outcome.status > 0
    for term, group, _ in groups_by_term(data.design, data.rows[:0]) if events.any() else ():
        if (empty := (np.bincount(group, events) == 0)[group]).any():
            warn(
                f"There are no events in a group of {term!r}, with {rows_at(empty, data.positions)}"
                ", so the prior decides how that curve falls.",
                PriorWarning,
            )
            return True
    return False


def refuse_offset_off_the_log_scale(data: SurvivalData) -> None:
    if (spread := np.ptp(data.rows.offset)) > 2 * WIDEST_PREDICTOR:
        raise ValueError(
            f"The offset varies by {spread:.3g}, and is added to the log hazard. If it is a rate "
            "or an exposure, write offset(log(…))."
        )


def _infinite(data: SurvivalData, cause: int, rows: Array | slice) -> list[str]:
    stratum = np.unique(data.rows.stratum[rows], return_inverse=True)[1]
    sets = RiskSets(data.outcome[rows], stratum, int(stratum.max()) + 1, cause)
    sets.order = np.arange(len(data))[rows][sets.order]
    # Under ties this is separated exactly when the ranks are, and is quicker.
    return fit_cox(data, "grouped" if (sets.deaths > 1).any() else "breslow", sets).infinite


def warn_of_separation(data: SurvivalData) -> None:
    outcome = data.outcome
    for cause, name in enumerate(outcome.causes or [""], start=1) if outcome.status.any() else ():
        # Data that are separated are so in every subset, so a finite MLE in one settles it.
        if len(data) > 2 * _SAMPLE_ROWS:
            rows = np.random.default_rng(0).choice(len(data), _SAMPLE_ROWS, replace=False)
            if not _infinite(data, cause, rows):
                continue
        if not (infinite := _infinite(data, cause, slice(None))):
            continue
        of_cause = f" (cause {name})" * bool(name)
        if flat := unidentified(data.design, outcome, outcome.status == cause):
            warn(
                f"No event's risk set can identify {listing(repr(own + of_cause) for own in flat)}, "
                "so the prior decides the effect. Remove the term, or merge its levels or periods.",
                PriorWarning,
            )
        if separated := [own + of_cause for own in infinite if own not in flat]:
            warn(
                f"The data show separation in {listing(map(repr, separated))}: the likelihood has no "
                "finite maximum, as when one group has no events. The posterior is proper, but "
                "the prior decides the size of the effect; set its scale (coef_sd, or a mixture's "
                "spread) to what is plausible.",
                PriorWarning,
            )


def warn_of_ties_in_small_sets(law: HazardLaw) -> None:
    """There the ranks overstate an effect, and Efron's rule understates it."""
    for sets in law.risk_sets:
        tied = (sets.deaths + sets.survivors)[sets.deaths > 1]
        if not len(tied) or np.median(tied) > _SMALL_RISK_SET:
            continue
        ranks, efron = (fit_cox(law.data, ties, sets) for ties in ("ranks", "efron"))
        apart = np.abs(ranks.coef - efron.coef) > 0.5 * np.sqrt(np.diag(ranks.covariance))
        if apart.any() and not ranks.infinite:
            first = int(np.argmax(apart))
            warn(
                f"Many events are tied in small risk sets, where no rule for ties is right. For "
                f"{ranks.names[first]!r} the ranks give {ranks.coef[first]:.3g}, which is too far "
                f"from 0, and Efron's rule {efron.coef[first]:.3g}, which is too near. Use finer "
                "times or larger strata, or frailty() in place of strata().",
                PriorWarning,
            )


def warn_of_jump_bias(law: HazardLaw) -> None:
    if not isinstance(law.process, CompoundPoisson):
        return
    bias = max(bias_in_standard_errors(law.process.a, sets) for sets in law.risk_sets)
    if bias > _BIAS_THAT_MATTERS:
        warn(
            f"With Beta({law.process.a:g}, b) jumps the posterior tends to {1 + law.process.a:g} "
            f"times the true cumulative hazard. On these data that bias is {bias:.2g} standard "
            "errors, and it grows with the sample. Leave jump= unset for a consistent prior.",
            PriorWarning,
        )


def _error_with_intervals(data: SurvivalData, exact: pd.DataFrame) -> Array:
    """Intervals around a tied time add to its step, so take the steps from Turnbull's estimate."""
    steps = turnbull_of(data.outcome, data.rows.stratum, data.strata).table
    both = exact[["curve", "time", "events"]].merge(steps, how="left", on=["curve", "time"])
    rows = both["curve"].map(dict(zip(data.strata, map(len, data.members), strict=True)))
    # A lone exact time can draw the mass of many intervals, which says nothing of rounding.
    events = np.minimum(both["mass"] * rows, 2 * both["events"]) * (both["events"] >= _FEW_TIES)
    kept = (both["survival"] * rows + 1) / ((both["survival"] + both["mass"]) * rows + 2)
    return np.sqrt(events / np.maximum(kept, 0.5)).to_numpy() / 2


def refuse_coarse_rounding(data: SurvivalData, model: str) -> None:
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
    if error.max() > _COARSEST_ROUNDING:
        worst = table.loc[error.idxmax()]
        raise ValueError(
            f"{worst['events']:,} events share the time {worst['time']:g}. {model} has a density "
            f"and takes times as exact, which moves S(t) there by {error.max():.1f} posterior sd. "
            "Write the rounded times as Interval(left, right) in polya_tree or stick_breaking, "
            "or use a prior with jumps, such as beta_process."
        )
