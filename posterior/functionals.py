"""Curves and functionals of a fit, draw by draw.

Each takes the result of `bs.sample`, `pm.sample` or `pm.sample_prior_predictive`, and returns a
`DataArray` of (chain, draw, curve, …). Any time is exact, and draw k is one path in every call.

`newdata` is a frame or a dict with one curve for each row, or a `Population`, `CovariatePath` or
`Predictor`. Without it there is a curve for each stratum, at the reference covariates.
`given` conditions on survival past that time, which may differ by row.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from ..core.curves.interface import VANISHED, CurveRequest, Curves, Tally
from ..core.data.frames import read_number, read_numbers
from ..core.law import Law
from ..core.numerics.arrays import Array, Times
from ..core.numerics.messages import DataWarning, PriorWarning, listing, warn
from .each_given import for_each_given
from .evaluate import Batch
from .fit import FitLike, open_fit
from .newdata import NewData, select
from .query import Given, Query
from .selection import Selection
from .tallies import Tallied

_FEWEST_INTERPOLATED_TIMES = 4
_STEEPEST_DISCOUNT = np.log(100)


def _over_times(
    query: Query, name: str, times: Any, compute: Callable[[Curves, Array], Array], **more: Any
) -> xr.DataArray:
    asked = query.times("times", times)
    exact = query.snapped(asked)
    depth = VANISHED if name == "survival" else np.inf
    request = CurveRequest(query.start, float(exact.max()), depth)
    # Λ of a curve with jumps takes a walk along them. The rest are quick for each row and time.
    is_walked = name == "cumulative_hazard" and not query.fit.law.has_density
    is_wide = query.selection.averages and len(exact) >= _FEWEST_INTERPOLATED_TIMES
    kinds = query.alike if is_walked or is_wide else None
    return query.result(
        name, request, lambda own, _: compute(own, exact), times, kinds, time=asked, **more
    )


def _surviving(query: Query, curves: Curves, times: Array) -> Array:
    return np.exp(curves.log_survival(times) - query.log_survival_at_start(curves))


@for_each_given
def survival(
    fit: FitLike, times: Times = None, newdata: NewData = None, *, given: Given = None
) -> xr.DataArray:
    """S(t) = P(X > t). The default times are the observed ones, while every curve is followed."""
    query = Query(fit, newdata, given)
    return _over_times(query, "survival", times, partial(_surviving, query))


@for_each_given
def cumulative_hazard(
    fit: FitLike, times: Times = None, newdata: NewData = None, *, given: Given = None
) -> xr.DataArray:
    """Λ(t), of all causes together. Where the curve jumps, S = Π(1 − dΛ) and Λ is not −log S.

    With several states, each transition has its own, along a last dimension `cause`.
    """
    query = Query(fit, newdata, given, histories=True)
    query.refuse_average("cumulative hazard")
    if query.fit.law.data.outcome.is_multistate:
        return Tallied.of_hazards(query).over("cumulative_hazard", times, cause=causes_of(query))

    def compute(curves: Curves, times: Array) -> Array:
        both = curves.cumulative_hazard(np.append(times, query.start))
        return both[..., :-1] - (0.0 if given is None else both[..., -1:])

    return _over_times(query, "cumulative_hazard", times, compute)


@for_each_given
def cumulative_incidence(
    fit: FitLike, times: Times = None, newdata: NewData = None, *, given: Given = None
) -> xr.DataArray:
    """P(an event of each cause by t), with a last dimension `cause`. They sum to 1 − S(t)."""
    query = Query(fit, newdata, given)
    tallied = Tallied.of_first_event(query, Tally.OCCUPANCY)
    return tallied.over("cumulative_incidence", times, cause=causes_of(query))


def causes_of(query: Query) -> list[str]:
    if not (causes := query.fit.law.data.outcome.causes):
        raise ValueError("cumulative_incidence needs a fit of CompetingRisks(time, cause).")
    return list(causes)


def censoring_survival(fit: FitLike, times: Times = None, newdata: NewData = None) -> xr.DataArray:
    """P(censoring time > t), for `observable_dirichlet`. At a tie, events come first."""
    query = Query(fit, newdata, None)
    query.fit.law.require("censoring", "This model has no law for the censoring time")

    def compute(curves: Curves, times: Array) -> Array:
        return np.exp(curves.of_censoring().log_survival(times))

    return _over_times(query, "censoring_survival", times, compute)


def _smooth_query(fit: FitLike, newdata: NewData, histories: bool = False) -> Query:
    query = Query(fit, newdata, None, histories)
    reason = "This prior's curves fall by jumps, so they have a cumulative_hazard but no density"
    query.fit.law.require("density", f"{reason} or hazard rate")
    return query


def density(fit: FitLike, times: Times = None, newdata: NewData = None) -> xr.DataArray:
    """The lifetime's density, for priors that have one."""

    def compute(curves: Curves, times: Array) -> Array:
        return np.exp(curves.log_hazard(times) + curves.log_survival(times))

    return _over_times(_smooth_query(fit, newdata), "density", times, compute)


def hazard(fit: FitLike, times: Times = None, newdata: NewData = None) -> xr.DataArray:
    """The hazard rate, for priors that have a density.

    With several states, each transition has its own, along a last dimension `cause`.
    """
    query = _smooth_query(fit, newdata, histories=True)
    query.refuse_average("hazard")
    if (outcome := query.fit.law.data.outcome).is_multistate:
        if query.selection.over_clusters:
            raise ValueError(
                "A transition's hazard is that of one cluster. Name one or, in a plot, pass "
                "new_cluster=True."
            )

        def compute(curves: Curves, times: Array) -> Array:
            return np.exp(curves.log_hazards(times))

        return _over_times(query, "hazard", times, compute, cause=list(outcome.causes))
    return _over_times(query, "hazard", times, lambda curves, at: np.exp(curves.log_hazard(at)))


def _excess_query(fit: FitLike, newdata: NewData, given: Given) -> Query:
    query = Query(fit, newdata, given)
    if not query.fit.law.has_background:
        raise ValueError("This needs a fit of smooth_hazard with a life table as its background=.")
    return query


@for_each_given
def relative_survival(
    fit: FitLike, times: Times = None, newdata: NewData = None, *, given: Given = None
) -> xr.DataArray:
    """S(t) over the life table's survival: that under the excess hazard alone."""
    query = _excess_query(fit, newdata, given)

    def compute(curves: Curves, times: Array) -> Array:
        return _surviving(query, curves.without_background(), times)

    return _over_times(query, "relative_survival", times, compute)


def excess_hazard(fit: FitLike, times: Times = None, newdata: NewData = None) -> xr.DataArray:
    """The hazard rate less the life table's."""
    query = _excess_query(fit, newdata, None)
    query.refuse_average("hazard")

    def compute(curves: Curves, times: Array) -> Array:
        return np.exp(curves.without_background().log_hazard(times))

    return _over_times(query, "excess_hazard", times, compute)


@for_each_given
def cure_fraction(fit: FitLike, newdata: NewData = None, *, given: Given = None) -> xr.DataArray:
    """The share who never have the event or, with a background, who die at its rate alone."""
    query = Query(fit, newdata, given)
    if not query.fit.law.has_cure:
        raise ValueError("cure_fraction needs a fit of smooth_hazard with cure=True.")
    if not query.fit.is_prior and (doubt := query.fit.law.doubt_past_follow_up(query.fit.draws)):
        warn(doubt, PriorWarning)

    def compute(curves: Curves, _: Batch) -> Array:
        return _surviving(query, curves.without_background(), np.array([np.inf]))

    result = query.result(
        "cure_fraction", CurveRequest(query.start, np.inf), compute, 0, None, time=[np.inf]
    )
    return result.drop_vars("time")


def quantiles_of(query: Query, q: ArrayLike) -> xr.DataArray:
    query.refuse_average("quantile")
    levels = read_numbers("q", q)
    if not ((levels > 0) & (levels < 1)).all():
        raise ValueError(f"q must lie strictly between 0 and 1, but has {listing(levels)}.")
    falls = -np.log1p(-levels)
    until = max(float(query.follow_up.max()), query.start)

    def compute(curves: Curves, _: Batch) -> Array:
        return curves.crossing(query.log_survival_at_start(curves) - falls[None, None])

    request = CurveRequest(query.start, until, float(falls.max()) + 1e-6, search=True)
    return query.result("quantile", request, compute, q, None, q=levels)


def _warn_of_late_quantiles(query: Query, times: xr.DataArray) -> xr.DataArray:
    share = (times > times["follow_up"]).mean(("chain", "draw")).values
    share = share.reshape(len(share), -1).max(axis=1)
    query.warn_past_follow_up(share > 0.025, f"Up to {share.max():.0%} of the draws are")
    return times


@for_each_given
def quantile(
    fit: FitLike, q: ArrayLike = 0.5, newdata: NewData = None, *, given: Given = None
) -> xr.DataArray:
    """The first time at which S(t) ≤ 1 − q.

    It is infinite in a draw that has not got there 100,000 jumps past the end of follow-up.
    """
    query = Query(fit, newdata, given)
    return _warn_of_late_quantiles(query, quantiles_of(query, q))


def median_residual_life(fit: FitLike, t0: ArrayLike, newdata: NewData = None) -> xr.DataArray:
    """The median of X − t0 among those with X > t0."""
    opened, parts = open_fit(fit), []
    selection: Selection = select(opened, newdata)
    for start in read_numbers("t0", t0):
        life = quantile(opened, 0.5, selection, given=start).drop_vars("q") - start
        parts.append(life.assign_coords(t0=start).rename("median_residual_life"))
    return xr.concat(parts, "t0").transpose(..., "t0") if np.ndim(t0) else parts[0]


def _refuse_endless(law: Law, rate: float) -> None:
    law.require("extrapolation", "tau=np.inf needs a model that is made to go on past follow-up")
    if law.has_cure and not (law.has_background or rate):
        raise ValueError(
            "The cured never have the event, so the mean is infinite. Give the model a "
            "background=, or pass a finite tau or a discount."
        )


@for_each_given
def rmst(
    fit: FitLike,
    tau: ArrayLike,
    newdata: NewData = None,
    *,
    given: Given = None,
    discount: float = 0.0,
) -> xr.DataArray:
    """The restricted mean survival time ∫ S(t) dt up to `tau`, from 0 or from `given`.

    With `tau=np.inf` it is the mean, whose posterior has a long tail: report its median.
    `discount` is a rate r for each unit of time, and weighs a time t after the start by exp(−r t).
    For 3.5% a year and times in years, it is `np.log(1.035)`.
    """
    query = Query(fit, newdata, given)
    rate, asked = read_number("discount", discount), read_numbers("tau", tau, endless=True)
    if np.isinf(asked).any():
        _refuse_endless(query.fit.law, rate)
    if rate * (query.follow_up.max() - query.start) > _STEEPEST_DISCOUNT:
        warn(
            f"A discount of {rate:g} for each unit of time leaves under 1% of the value by the end "
            "of follow-up. For a yearly rate and times in days, divide it by 365.25.",
            DataWarning,
        )
    ends, index = np.unique(query.snapped(query.checked("tau", asked)), return_inverse=True)

    def compute(curves: Curves, _: Batch) -> Array:
        query.log_survival_at_start(curves)
        start = query.entry
        areas = curves.discounted_area(start, ends, rate) if rate else curves.area(start, ends)
        return areas.take(index, axis=2)

    request = CurveRequest(query.start, ends[-1], VANISHED)
    return query.result("rmst", request, compute, tau, query.alike, tau=asked)


@for_each_given
def time_lost(
    fit: FitLike, tau: ArrayLike, newdata: NewData = None, *, given: Given = None
) -> xr.DataArray:
    """The mean time lost before `tau`: the area under each cause's cumulative incidence.

    Under competing risks it has a last dimension `cause`. With `rmst`, they add up to `tau`, or to
    the time from `given` to it.
    """
    query = Query(fit, newdata, given)
    causes, tallied = query.fit.law.data.outcome.causes, Tallied.of_first_event(query, Tally.TIME)
    return tallied.over("time_lost", tau, **{"cause": list(causes)} if causes else {})
