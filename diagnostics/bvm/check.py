"""Bernstein–von Mises diagnostics: does the posterior agree with the classical answer?"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg

from ...core.cox import CoxFit, fit_cox, suited_ties
from ...core.data.frames import read_numbers
from ...core.data.survival_data import SurvivalData
from ...core.likelihoods.classical import TIES
from ...core.numerics.messages import listing
from ...posterior.fit import Fit, FitLike, open_fit
from ...posterior.overview import problems_of
from ...posterior.selection import Selection
from ..report import Report
from . import advice
from .curve_limit import LEAST_AT_RISK, CurveLimit, Functional, Reference
from .distances import compared
from .parametric import LARGEST_RHAT, LEAST_EVENTS, parametric_report, too_few_events, unconverged

EVENTS_PER_COEFFICIENT = 5
_MOST_CURVES = 50
_REFERENCES = {
    "breslow": "the Breslow estimate",
    "efron": "the Efron estimate",
    "grouped": "the grouped-time estimate",
    "ranks": "the estimate from the ranks",
}


def bernstein_von_mises(
    fit: FitLike,
    *,
    ties: str = "auto",
    time: float | None = None,
    t0: float = 0.0,
    functional: Functional | None = None,
) -> Report:
    """Compare a posterior with the normal limit that the classical estimates give.

    Coefficients are compared with N(β̂, I⁻¹), and each stratum's curve, at the mean covariates
    and with the coefficients' term removed, with Brownian motion. For `bayesian_bootstrap` the
    limit has the robust covariance, under which the curve's increments may be correlated.

    Parameters
    ----------
    ties
        The classical reference: "breslow", "efron", "grouped" or "ranks". The default is Breslow's
        without tied events. With them it is the grouped-time likelihood or, under strata or delayed
        entry, that of the ranks.
    time, t0
        Where to compare S(t) and RMST (by default at the last time with enough at risk), and the
        median residual life.
    functional
        A smooth function `f(times, survival)` to compare too. `survival` has the times on its last
        axis, and `f` must reduce that axis.
    """
    if ties not in ("auto", *TIES):
        raise ValueError(f"ties must be one of {('auto', *TIES)}, not {ties!r}.")
    fit = open_fit(fit)
    law, data = fit.law, fit.law.data
    if fit.is_prior:
        raise ValueError(
            "These are draws from the prior. Pass the result of bs.sample or pm.sample."
        )
    if data.design.coefficients and not law.predictor.names:
        data = data.grouped() or data
    if reason := _no_reference(fit, bool(data.design.coefficients)):
        return Report(obstacles=[reason])
    exact = fit.group.attrs.get("route") == "exact"
    obstacles = unconverged([] if exact else problems_of(fit, largest_rhat=LARGEST_RHAT), fit.count)
    if data.has_unlinked_events and not (data.outcome.states or data.needs_robust_errors):
        obstacles.append(
            "The rows look like repeated events of the same subjects, which the limit takes as "
            "independent. Refit with subject=."
        )
    if limit := law.parametric_limit():
        return parametric_report(fit, *limit, obstacles)
    data = data.in_periods
    size, sets = len(data.design.coefficients), data.risk_sets
    if ties == "auto":
        ties = suited_ties(data, law.is_robust)
    events = data.outcome.events_by_cause.min()
    if events < max(LEAST_EVENTS, EVENTS_PER_COEFFICIENT * size):
        obstacles.append(too_few_events(events))
    if not events:
        return Report(obstacles=obstacles)
    classical = [fit_cox(data, ties, own, robust=law.is_robust) for own in sets]
    if infinite := [name for cox in classical for name in cox.infinite]:
        reason = f"There is no finite MLE for {listing(infinite)} (separation), and so no limit."
        return Report(obstacles=[reason, *obstacles])
    time = None if time is None else float(read_numbers("time", time)[0])
    curves = _Curves(fit, data, classical)
    curves.check(time, t0, functional)
    report = Report(
        **_coefficients(fit, classical) if size else {},
        curve=pd.DataFrame.from_dict(curves.statistics, orient="index"),
        functionals=pd.DataFrame.from_dict(curves.functionals, orient="index"),
        obstacles=obstacles + curves.obstacles(),
        reference=_REFERENCES[ties] + " with robust errors" * law.is_robust,
        advice={"curve": advice.for_curves(fit, ties)},
        limits=curves.limits,
        time_name=data.time_name,
        is_smoothed=law.smooths_the_hazard,
    )
    if "coefficients" in report.parts_at_fault:
        report.advice["coefficients"] = advice.for_coefficients(fit, report.coefficients)
    return report


def _coefficients(fit: Fit, classical: list[CoxFit]) -> dict[str, Any]:
    names, values = list(fit.law.predictor.names), fit.coefficients.values
    covariance = linalg.block_diag(*(cox.covariance for cox in classical))
    if fit.law.is_robust:  # a cluster's causes are correlated too
        influence = np.vstack([cox.coef_influence for cox in classical])
        covariance = influence @ influence.T
    return compared(values, np.concatenate([cox.coef for cox in classical]), covariance, names)


class _Curves:
    """The checks of each stratum and cause; `classical` has a fit for each cause."""

    def __init__(self, fit: Fit, data: SurvivalData, classical: list[CoxFit]) -> None:
        self.fit, self.data, self.classical = fit, data, classical
        self.limits: dict[str, CurveLimit] = {}
        self.statistics: dict[str, dict[str, float]] = {}
        self.functionals: dict[tuple[str, str], dict[str, float]] = {}
        self.sparse: list[str] = []

    def check(self, time: float | None, t0: float, functional: Functional | None) -> None:
        fit, data, causes = self.fit, self.data, self.data.outcome.cause_names
        by_cause = np.split(fit.law.predictor.coefficients(fit.draws), len(self.classical), 1)
        by_size = np.argsort(-data.sizes, kind="stable")
        for stratum in sorted(by_size[:_MOST_CURVES].tolist()):
            first = data.positions[data.members[stratum][0]]
            selection = _mean_row(
                fit, np.searchsorted(fit.law.data.positions, first), data.strata[stratum]
            )
            for cause, (cox, beta) in enumerate(zip(self.classical, by_cause, strict=True)):
                name = data.strata[stratum] + (f", {causes[cause]}" if causes else "")
                reference = Reference(cox, stratum, fit.law.has_density)
                judged = reference.events >= LEAST_EVENTS
                if not judged:  # but it can still be plotted
                    self.sparse.append(name)
                    reference = Reference(cox, stratum, fit.law.has_density, least=2)
                if reference.events:
                    self.limits[name] = reference.limit(fit, selection, cause, beta - cox.coef)
                if judged:
                    chains = fit.group.sizes["chain"]
                    self.statistics[name] = self.limits[name].statistics(beta, chains)
                if judged and not (causes or data.repeated):
                    rows = reference.functionals(fit, selection, time, t0, functional)
                    self.functionals |= {(name, key): row for key, row in rows.items()}

    def obstacles(self) -> list[str]:
        found, strata = [], len(self.data.strata)
        if self.sparse:
            found.append(
                f"There are too few events to judge the curve {listing(map(repr, self.sparse))}: "
                f"it takes {LEAST_EVENTS}, while {LEAST_AT_RISK} subjects remain at risk."
            )
        if strata > _MOST_CURVES:
            found.append(f"Of {strata:,} strata, the {_MOST_CURVES} largest were checked.")
        return found


def _no_reference(fit: Fit, has_covariates: bool) -> str:
    if fit.law.data.outcome.has_intervals:
        return (
            "The theorem does not apply to interval-censored data, where the curve's estimate need "
            "not be normal or converge at the usual rate. Check coverage with simulation_study."
        )
    is_cox = fit.law.predictor.is_cox and not fit.law.has_background
    if not is_cox or (has_covariates and not fit.law.predictor.names):
        return (
            "The theorem does not apply: it is about the Cox model with fixed coefficients. If you "
            "have an MLE and its information matrix, use normal_limit."
        )
    return ""


def _mean_row(fit: Fit, member: Any, name: str) -> Selection:
    """Without coefficients, each stratum or group is like any of its members."""
    data = fit.law.data
    row = replace(data.rows[[member]], offset=np.array([data.design.mean_offset]))
    if fit.law.predictor.names:
        row = replace(row, design=data.design.centre[:, None])
    return Selection(row, [name]).unchecked()
