"""Bernstein–von Mises diagnostics: does the posterior agree with the classical answer?"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import linalg

from ..core.arrays import Array
from ..core.cox import TIES, CoxFit, fit_cox
from ..core.data import SurvivalData
from ..core.design import Rows
from ..core.notices import some
from ..core.processes import CompoundPoisson
from ..core.risk_sets import RiskSets
from ..posterior.convergence import convergence_problems, sampler_stat
from ..posterior.fit import Fit, flat, open_fit
from ..posterior.functionals import read_numbers
from ..posterior.newdata import Selection
from ..posterior.sampling import problems_of
from ..samplers.laws.exponential import ExponentialLaw
from ..samplers.laws.hazard import HazardLaw
from .curve_limit import LEAST_AT_RISK, CurveLimit, Functional, Reference
from .distances import compare_with_normal
from .report import Report

LEAST_EVENTS, EVENTS_PER_COEFFICIENT, LEAST_DRAWS = 20, 5, 400
_LARGEST_RHAT = 1.03
_MOST_CURVES = 50
_PRIOR_ADVICE = "The prior may be too tight, or the sample too small: widen the prior and compare."


def bernstein_von_mises(
    fit: Any,
    *,
    ties: str = "auto",
    time: float | None = None,
    t0: float = 0.0,
    functional: Functional | None = None,
) -> Report:
    """Compare a posterior with the normal limit that the classical estimates give.

    Coefficients are compared with N(β̂, I⁻¹), and each stratum's curve, at the mean covariates
    and with the coefficients' term removed, with Brownian motion.

    Parameters
    ----------
    ties
        The classical reference: "breslow", "efron" or "grouped". The default is Breslow's without
        tied events, and else the grouped-time likelihood, as the others are biased under ties.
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
    if not isinstance(law, HazardLaw) and data.design.coefficients:
        data = data.grouped() or data
    if reason := _no_reference(fit, bool(data.design.coefficients)):
        return Report(obstacles=[reason])
    exact = fit.group.attrs.get("route") == "exact"
    obstacles = _unconverged(
        [] if exact else problems_of(fit, largest_rhat=_LARGEST_RHAT), fit.count
    )
    if isinstance(law, ExponentialLaw):
        return _exponential(fit, law, obstacles)
    causes, size = data.outcome.causes, len(data.design.coefficients)
    sets = [
        RiskSets(data.outcome, data.rows.stratum, len(data.strata), k + 1)
        for k in range(len(causes) or 1)
    ]
    if ties == "auto":
        ties = "grouped" if any((own.deaths > 1).any() for own in sets) else "breslow"
    if (events := min(own.deaths.sum() for own in sets)) < max(
        LEAST_EVENTS, EVENTS_PER_COEFFICIENT * size
    ):
        obstacles.append(f"There are too few events ({events}) for a large-sample limit to apply.")
    if not events:
        return Report(obstacles=obstacles)
    classical = [fit_cox(data, ties, own) for own in sets]
    if infinite := [name for cox in classical for name in cox.infinite]:
        reason = f"There is no finite MLE for {some(infinite)} (separation), and so no limit."
        return Report(obstacles=[reason, *obstacles])
    time = None if time is None else float(read_numbers("time", time)[0])
    curves = _Curves(fit, data, classical)
    curves.check(time, t0, functional)
    return Report(
        **_coefficients(fit, classical) if size else {},
        curve=pd.DataFrame.from_dict(curves.statistics, orient="index"),
        functionals=pd.DataFrame.from_dict(curves.functionals, orient="index"),
        obstacles=obstacles + curves.obstacles(),
        reference=f"the {'grouped-time' if ties == 'grouped' else ties.title()} estimate",
        advice=_advice(fit, ties),
        limits=curves.limits,
        time_name=data.time_name,
    )


def _coefficients(fit: Fit, classical: list[CoxFit]) -> dict[str, Any]:
    names = fit.law.coords["coef"]
    values = fit.draws["beta"].reshape(fit.group.sizes["chain"], -1, len(names))
    covariance = linalg.block_diag(*(cox.covariance for cox in classical))
    return _compared(values, np.concatenate([cox.coef for cox in classical]), covariance, names)


def _compared(
    values: Array, estimate: Array, covariance: Array, names: list[str]
) -> dict[str, Any]:
    """The parts of a report that are about finite parameters."""
    table, joint = compare_with_normal(values, estimate, covariance, names)
    draws = dict(zip(names, values.reshape(-1, len(names)).T, strict=True))
    return {"coefficients": table, "joint": joint, "draws": draws}


class _Curves:
    """The checks of each stratum and cause; `classical` has a fit for each cause."""

    def __init__(self, fit: Fit, data: SurvivalData, classical: list[CoxFit]) -> None:
        self.fit, self.data, self.classical = fit, data, classical
        self.limits: dict[str, CurveLimit] = {}
        self.statistics: dict[str, dict[str, float]] = {}
        self.functionals: dict[tuple[str, str], dict[str, float]] = {}
        self.sparse: list[str] = []

    def check(self, time: float | None, t0: float, functional: Functional | None) -> None:
        fit, data, causes = self.fit, self.data, self.data.outcome.causes
        by_cause = np.split(fit.draws.get("beta", np.zeros((fit.count, 0))), len(self.classical), 1)
        by_size = np.argsort([-len(rows) for rows in data.members], kind="stable")
        for stratum in sorted(by_size[:_MOST_CURVES].tolist()):
            selection = _mean_row(fit, data.members[stratum][0], data.strata[stratum])
            for cause, (cox, beta) in enumerate(zip(self.classical, by_cause, strict=True)):
                name = data.strata[stratum] + (f", cause {causes[cause]}" if causes else "")
                reference = Reference(cox, stratum, fit.law.has_density)
                judged = reference.events >= LEAST_EVENTS
                if not judged:  # but it can still be plotted
                    self.sparse.append(name)
                    reference = Reference(cox, stratum, fit.law.has_density, least=2)
                if reference.events:
                    self.limits[name] = reference.limit(fit, selection, cause, beta - cox.coef)
                if judged:
                    self.statistics[name] = self.limits[name].statistics(
                        beta, fit.group.sizes["chain"]
                    )
                if judged and not causes:
                    rows = reference.functionals(fit, selection, time, t0, functional)
                    self.functionals |= {(name, key): row for key, row in rows.items()}

    def obstacles(self) -> list[str]:
        found, strata = [], len(self.data.strata)
        if self.sparse:
            found.append(
                f"There are too few events to judge the curve {some(map(repr, self.sparse))}: it "
                f"takes {LEAST_EVENTS}, while {LEAST_AT_RISK} subjects remain at risk."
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
    if (
        "frailty" in fit.draws
        or "predictor" in fit.draws
        or (has_covariates and "beta" not in fit.draws)
    ):
        return (
            "The theorem does not apply: it is about the Cox model with fixed coefficients. If you "
            "have an MLE and its information matrix, use normal_limit."
        )
    return ""


def _unconverged(problems: list[str], count: int) -> list[str]:
    if count < LEAST_DRAWS:
        problems = [*problems, f"there are {count} draws, and it takes {LEAST_DRAWS}"]
    return [f"The chains have not converged ({'; '.join(problems)}). Draw more."] * bool(problems)


def _mean_row(fit: Fit, member: int, name: str) -> Selection:
    data = fit.law.data
    row = data.rows[[member]]
    if isinstance(fit.law, HazardLaw):
        row = Rows(
            data.design.mean[:, None],
            data.rows.offset.mean(keepdims=True),
            row.stratum,
            row.cluster,
        )
    return Selection(row, [name]).unchecked()


def _advice(fit: Fit, ties: str) -> dict[str, str]:
    process = getattr(fit.law, "process", None)
    curve = (
        "The prior weighs on the curve: lower the concentration, or choose a base nearer the data."
    )
    if isinstance(process, CompoundPoisson) and process.a > 2 / len(fit.law.data):
        curve = (
            f"Beta({process.a:g}, b) jumps make the posterior tend to {1 + process.a:g} times "
            "the true cumulative hazard. Leave jump= unset, or use beta_process."
        )
    elif fit.law.has_density:
        curve = (
            "A prior with a density smooths the curve, so it need not follow the steps. For "
            "intervals that match the classical ones, use dirichlet_process or beta_process."
        )
    if ties != "grouped" and len(
        np.unique(times := fit.law.data.outcome.time[fit.law.data.outcome.exact])
    ) < len(times):
        curve += ' With tied events the reference itself may be at fault: try ties="grouped".'
    return {"coefficients": f"{_PRIOR_ADVICE} Try coef_sd, concentration and base.", "curve": curve}


def _exponential(fit: Fit, law: ExponentialLaw, obstacles: list[str]) -> Report:
    """The parametric theorem: the MLE of a rate is events / exposure."""
    if not law.events.min():
        return Report(
            obstacles=["Without events the MLE of the rate is 0, and the theorem does not apply."]
        )
    if law.events.min() < LEAST_EVENTS:
        obstacles.append(
            f"There are too few events ({law.events.min():.0f}) for a large-sample limit to apply."
        )
    rates, names = law.events / law.exposure, [f"rate[{name}]" for name in law.data.strata]
    values = fit.draws["rate"].reshape(fit.group.sizes["chain"], -1, len(rates))
    return _parametric(values, rates, np.diag(rates**2 / law.events), names, obstacles)


def _parametric(
    values: Array, estimate: Array, covariance: Array, names: list[str], obstacles: list[str]
) -> Report:
    compared, advice = (
        _compared(values, estimate, covariance, names),
        {"coefficients": _PRIOR_ADVICE},
    )
    return Report(**compared, obstacles=obstacles, reference="the MLE", advice=advice)


def normal_limit(
    fit: xr.DataTree, var_names: str | Sequence[str], mle: Any, information: Any
) -> Report:
    """The same check for any PyMC posterior, against the normal limit at `mle`.

    `information` is that of the whole sample. Both follow the order of `var_names`, with each
    variable flattened.
    """
    columns, names = [], []
    for name in [var_names] if isinstance(var_names, str) else var_names:
        variable = fit["posterior"][name].transpose("chain", "draw", ...)
        columns.append(flat(variable).reshape(*variable.shape[:2], -1))
        labels = [variable[dim].values for dim in variable.dims[2:]]
        keys = pd.MultiIndex.from_product(labels) if labels else [()]
        names += [f"{name}[{', '.join(map(str, key))}]" if key else name for key in keys]
    values, mle = np.concatenate(columns, axis=-1), np.ravel(mle).astype(float)
    information = np.atleast_2d(information).astype(float)
    if mle.shape != (len(names),) or information.shape != (len(names), len(names)):
        raise ValueError(
            f"For {some(names)}, mle needs {len(names)} values, and information as many rows."
        )
    if not (
        np.isfinite(mle).all()
        and np.isfinite(information).all()
        and np.linalg.eigvalsh(information).min() > 0
    ):
        return Report(
            obstacles=[
                "There is no finite MLE with positive definite information, and so no limit."
            ]
        )
    divergences = int(sampler_stat(fit, "diverging").sum())
    problems = convergence_problems({some(names): values}, divergences, _LARGEST_RHAT)
    return _parametric(
        values, mle, np.linalg.inv(information), names, _unconverged(problems, values[..., 0].size)
    )
