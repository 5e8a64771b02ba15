"""Curves and functionals of a fit, draw by draw.

Each takes the result of `bs.sample`, `pm.sample` or `pm.sample_prior_predictive`, and returns a
`DataArray` of (chain, draw, curve, …). Any time is exact, and draw k is one path in every call.

`newdata` is a frame or a dict with one curve for each row, or a `Population`, `CovariatePath` or
`Predictor`. Without it there is a curve for each stratum, at the reference covariates.
`given` conditions on survival past that time.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr

from ..core.arrays import Array
from ..core.columns import Frame, as_numbers
from ..core.curves import Curves, Reach
from ..core.notices import PriorWarning, some, warn
from ..core.outcomes import snap
from ..core.step_curves import StepCurves
from .evaluate import evaluate
from .fit import Fit, open_fit
from .newdata import Selection, select

_VANISHED = 800.0  # exp(−800) is 0
_MOST_DEFAULT_TIMES = 200


def read_numbers(name: str, values: Any) -> Array:
    if np.ndim(values) > 1 or not np.size(values):
        raise ValueError(f"{name} must be a number or a flat, non-empty list of numbers.")
    numbers = as_numbers(name, Frame({name: np.atleast_1d(values)}).read([name])[name])
    if (wrong := ~(np.isfinite(numbers) & (numbers >= 0))).any():
        raise ValueError(f"{name} must be finite and not negative, but has {some(numbers[wrong])}.")
    return numbers


class Query:
    """A fit, the curves asked of it, and the time that they are conditioned on."""

    def __init__(self, fit: Any, newdata: Any, given: float | None) -> None:
        self.fit = open_fit(fit)
        self.selection = select(self.fit, newdata)
        self.follow_up = self.selection.follow_up(self.fit)
        if given is not None and np.ndim(given):
            raise ValueError("The time to condition on must be one number.")
        self.given = None if given is None else float(self.snapped(read_numbers("given", given))[0])
        self.start = self.given or 0.0
        if self.selection.checked and not self.fit.is_prior and not self.fit.law.has_density:
            self.fit.law.data.warn_of_gaps(set(self.selection.rows.stratum.tolist()), self.start)

    def snapped(self, times: Array) -> Array:
        return snap(times, self.fit.law.data.observed_times)

    def times(self, name: str, times: Any) -> Array:
        if times is None:
            return default_times(self.fit, self.start, float(self.follow_up.min()))
        times = read_numbers(name, times)
        if (self.snapped(times) < self.start).any():
            raise ValueError(f"{name} must not be before given={self.start:g}.")
        self.warn_past_follow_up(
            self.snapped(times).max() > self.follow_up, f"Time {times.max():g} is"
        )
        return times

    def warn_past_follow_up(self, past: Array, subject: str) -> None:
        if past.any() and self.selection.checked and not self.fit.is_prior:
            pairs = zip(self.selection.labels, self.follow_up, past, strict=True)
            ends = some(f"{end:g} for {curve!r}" for curve, end, late in pairs if late)
            warn(
                f"{subject} past the end of follow-up ({ends}). There the prior decides.",
                PriorWarning,
            )

    def log_survival_at_start(self, curves: Curves) -> Array:
        return np.zeros(()) if self.given is None else curves.log_survival_given(self.given)

    def result(
        self,
        name: str,
        reach: Reach,
        compute: Callable[[Curves], Array],
        asked: Any,
        **coords: Any,
    ) -> xr.DataArray:
        """Run the query. The first of `coords` is dropped if `asked` was one number."""
        width = int(np.prod([len(labels) for labels in coords.values()]))
        values = evaluate(self.fit, self.selection, reach, width, lambda curves, _: compute(curves))
        result = self.fit.label(values, name, curve=self.selection.labels, **coords)
        result = result.assign_coords(follow_up=("curve", self.follow_up))
        is_scalar = asked is not None and np.ndim(asked) == 0
        return result.isel({next(iter(coords)): 0}) if is_scalar else result

    def refuse_average(self, what: str) -> None:
        if self.selection.averages:
            raise ValueError(
                f"The {what} of a population is not the average of its members'. Population "
                "works with survival, rmst, cumulative_incidence and density."
            )


def default_times(fit: Fit, start: float, end: float, most: int = _MOST_DEFAULT_TIMES) -> Array:
    """The observed times from `start` to `end`, thinned evenly by rank."""
    observed = fit.law.data.observed_times
    times = np.unique(np.append(start, observed[(observed >= start) & (observed <= end)]))
    return times[np.unique(np.linspace(0, len(times) - 1, most).round().astype(int))]


def _over_times(
    query: Query, name: str, times: Any, compute: Callable[[Curves, Array], Array], **more: Any
) -> xr.DataArray:
    asked = query.times("times", times)
    exact = query.snapped(asked)
    depth = _VANISHED if name in ("survival", "cumulative_incidence") else np.inf
    reach = Reach(query.start, float(exact.max()), depth)
    return query.result(
        name, reach, lambda curves: compute(curves, exact), times, time=asked, **more
    )


def survival(
    fit: Any, times: Any = None, newdata: Any = None, *, given: float | None = None
) -> xr.DataArray:
    """S(t) = P(X > t). The default times are the observed ones, while every curve is followed."""
    query = Query(fit, newdata, given)

    def compute(curves: Curves, times: Array) -> Array:
        return np.exp(curves.log_survival(times) - query.log_survival_at_start(curves))

    return _over_times(query, "survival", times, compute)


def cumulative_hazard(
    fit: Any, times: Any = None, newdata: Any = None, *, given: float | None = None
) -> xr.DataArray:
    """Λ(t), of all causes together. Where the curve jumps, S = Π(1 − dΛ) and Λ is not −log S."""
    query = Query(fit, newdata, given)
    query.refuse_average("cumulative hazard")

    def compute(curves: Curves, times: Array) -> Array:
        both = curves.cumulative_hazard(np.append(times, query.start))
        return both[..., :-1] - (0.0 if given is None else both[..., -1:])

    return _over_times(query, "cumulative_hazard", times, compute)


def cumulative_incidence(
    fit: Any, times: Any = None, newdata: Any = None, *, given: float | None = None
) -> xr.DataArray:
    """P(an event of each cause by t), with a last dimension `cause`. They sum to 1 − S(t)."""
    query = Query(fit, newdata, given)
    causes = list(query.fit.law.data.outcome.causes)
    if not causes:
        raise ValueError("cumulative_incidence needs a fit of CompetingRisks(time, cause).")

    def compute(curves: Curves, times: Array) -> Array:
        assert isinstance(curves, StepCurves)
        return curves.incidence(-1.0 if given is None else query.start, times)[..., : len(causes)]

    return _over_times(query, "cumulative_incidence", times, compute, cause=causes)


def censoring_survival(fit: Any, times: Any = None, newdata: Any = None) -> xr.DataArray:
    """P(censoring time > t), for `observable_dirichlet`. At a tie, events come first."""
    query = Query(fit, newdata, None)
    if query.fit.law.name != "Dirichlet on the observables":
        raise ValueError("Of the models, observable_dirichlet has a law for the censoring time.")

    def compute(curves: Curves, times: Array) -> Array:
        assert isinstance(curves, StepCurves)
        return np.exp(StepCurves(curves.jumps, 1 - curves.weights).log_survival(times))

    return _over_times(query, "censoring_survival", times, compute)


def _smooth_query(fit: Any, newdata: Any) -> Query:
    query = Query(fit, newdata, None)
    if not query.fit.law.has_density:
        raise ValueError(
            "This prior's curves fall by jumps, and have no density or hazard rate. Use "
            "cumulative_hazard, or fit polya_tree or stick_breaking with a kernel."
        )
    return query


def density(fit: Any, times: Any = None, newdata: Any = None) -> xr.DataArray:
    """The lifetime's density, for priors that have one."""

    def compute(curves: Curves, times: Array) -> Array:
        return np.exp(curves.log_hazard(times) + curves.log_survival(times))

    return _over_times(_smooth_query(fit, newdata), "density", times, compute)


def hazard(fit: Any, times: Any = None, newdata: Any = None) -> xr.DataArray:
    """The hazard rate, for priors that have a density."""
    query = _smooth_query(fit, newdata)
    query.refuse_average("hazard")
    return _over_times(query, "hazard", times, lambda curves, at: np.exp(curves.log_hazard(at)))


def quantiles_of(query: Query, q: Any) -> xr.DataArray:
    query.refuse_average("quantile")
    levels = read_numbers("q", q)
    if not ((levels > 0) & (levels < 1)).all():
        raise ValueError(f"q must lie strictly between 0 and 1, but has {some(levels)}.")
    falls = -np.log1p(-levels)
    until = max(float(query.follow_up.max()), query.start)

    def compute(curves: Curves) -> Array:
        return curves.crossing(query.log_survival_at_start(curves) - falls[None, None])

    reach = Reach(query.start, until, float(falls.max()) + 1e-6, search=True)
    return query.result("quantile", reach, compute, q, q=levels)


def _warn_of_late_quantiles(query: Query, times: xr.DataArray) -> xr.DataArray:
    share = (times > times["follow_up"]).mean(("chain", "draw")).values
    share = share.reshape(len(share), -1).max(axis=1)
    query.warn_past_follow_up(share > 0.025, f"Up to {share.max():.0%} of the draws are")
    return times


def quantile(
    fit: Any, q: Any = 0.5, newdata: Any = None, *, given: float | None = None
) -> xr.DataArray:
    """The first time at which S(t) ≤ 1 − q.

    It is infinite in a draw that has not got there 100,000 jumps past the end of follow-up.
    """
    query = Query(fit, newdata, given)
    return _warn_of_late_quantiles(query, quantiles_of(query, q))


def median_residual_life(fit: Any, t0: Any, newdata: Any = None) -> xr.DataArray:
    """The median of X − t0 among those with X > t0."""
    opened, parts = open_fit(fit), []
    selection: Selection = select(opened, newdata)
    for start in read_numbers("t0", t0):
        life = quantile(opened, 0.5, selection, given=start).drop_vars("q") - start
        parts.append(life.assign_coords(t0=start).rename("median_residual_life"))
    return xr.concat(parts, "t0").transpose(..., "t0") if np.ndim(t0) else parts[0]


def rmst(fit: Any, tau: Any, newdata: Any = None, *, given: float | None = None) -> xr.DataArray:
    """The restricted mean survival time ∫ S(t) dt up to `tau`, from 0 or from `given`."""
    query = Query(fit, newdata, given)
    asked = query.times("tau", read_numbers("tau", tau))
    ends, index = np.unique(query.snapped(asked), return_inverse=True)

    def compute(curves: Curves) -> Array:
        query.log_survival_at_start(curves)
        return curves.area(-1.0 if given is None else query.start, ends)[..., index]

    return query.result("rmst", Reach(query.start, ends[-1], _VANISHED), compute, tau, tau=asked)
