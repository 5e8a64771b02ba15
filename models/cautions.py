"""Checks of data against a prior, made when a model is built."""

import numpy as np

from ..core.cox import CoxFit, fit_cox
from ..core.data import SurvivalData
from ..core.design_checks import unidentified
from ..core.estimators import kaplan_meier_of
from ..core.notices import PriorWarning, some, warn
from ..core.process_conditions import bias_in_standard_errors
from ..core.processes import CompoundPoisson
from ..core.risk_sets import RiskSets
from ..samplers.laws.hazard import HazardLaw

_COARSEST_ROUNDING = 2.5  # posterior sd
_BIAS_THAT_MATTERS = 0.25  # standard errors
_SAMPLE_ROWS = 20_000


def warn_without_events(data: SurvivalData) -> None:
    events = np.bincount(data.rows.stratum, data.outcome.status > 0)
    if empty := [name for name, count in zip(data.strata, events, strict=True) if not count]:
        where = f" in {some(map(repr, empty))}" if len(events) > 1 else ""
        warn(
            f"There are no events{where}, so the prior decides how that curve falls.", PriorWarning
        )
    elif len(data) == 1:
        warn("There is one row, so the prior decides most of the curve.", PriorWarning)


def _fit_of_a_sample(data: SurvivalData, cause: int) -> CoxFit | None:
    """Data that are separated are so in every subset, so a finite MLE in one settles it."""
    rows = np.random.default_rng(0).choice(len(data), _SAMPLE_ROWS, replace=False)
    sets = RiskSets(data.outcome[rows], data.rows.stratum[rows], len(data.strata), cause)
    sets.order = rows[sets.order]
    fit = fit_cox(data, "grouped", sets) if sets.deaths.any() else None
    return None if fit and fit.infinite else fit


def rough_cox_fits(law: HazardLaw) -> list[CoxFit]:
    """One for each cause, on a sample of many rows; none if there are no events."""
    if not law.data.outcome.status.any():
        return []
    is_large = len(law.data) > 2 * _SAMPLE_ROWS
    return [
        (is_large and _fit_of_a_sample(law.data, cause + 1)) or fit_cox(law.data, "grouped", sets)
        for cause, sets in enumerate(law.risk_sets)
    ]


def warn_of_separation(law: HazardLaw, fits: list[CoxFit]) -> None:
    size = len(law.reference)
    for cause, fit in enumerate(fits):
        if not fit.infinite:
            continue
        names = dict(zip(fit.names, law.coefficients[cause * size :], strict=False))
        flat = unidentified(law.data.design, law.data.outcome, law.data.outcome.status == cause + 1)
        if flat:
            warn(
                f"No event's risk set can identify {some(repr(names[own]) for own in flat)}, so "
                "the prior decides the effect. Remove the term, or merge its levels or periods.",
                PriorWarning,
            )
        if separated := [names[own] for own in fit.infinite if own not in flat]:
            warn(
                f"The data show separation in {some(map(repr, separated))}: the likelihood has no "
                "finite maximum, as when one group has no events. The posterior is proper, but "
                "the prior decides the size of the effect; set coef_sd to what is plausible.",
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
    if error.max() > _COARSEST_ROUNDING:
        worst = table.loc[error.idxmax()]
        raise ValueError(
            f"{worst['events']:,} events share the time {worst['time']:g}. {model} has a density "
            f"and takes times as exact, which moves S(t) there by {error.max():.1f} posterior sd. "
            "Write the rounded times as Interval(left, right) in polya_tree or stick_breaking, "
            "or use a prior with jumps, such as beta_process."
        )
