"""What every functional is asked: a fit, some curves, some times, and a time to condition on."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from ..core.curves.interface import CurveRequest, Curves
from ..core.data.frames import read_numbers
from ..core.data.outcomes import NO_ENTRY
from ..core.data.rounding import snap
from ..core.data.survival_data import SurvivalData
from ..core.numerics.arrays import Array
from ..core.numerics.messages import PriorWarning, listing, warn
from .evaluate import Batch, evaluate
from .fit import Fit, FitLike, open_fit
from .newdata import NewData, select

type OfBatch = Callable[[Curves, Batch], Array]
type Given = ArrayLike | None

_MOST_DEFAULT_TIMES, _LEAST_TO_AVERAGE = 200, 10


class Query:
    """A fit, the curves asked of it, and the time that they are conditioned on.

    It is about the first event, unless it is about whole `histories`.
    """

    def __init__(
        self, fit: FitLike, newdata: NewData, given: Given, histories: bool = False
    ) -> None:
        self.fit, self.histories = open_fit(fit), histories
        if not histories:
            require_lifetime(self.fit)
        self.selection = select(self.fit, newdata)
        self.follow_up = self.selection.follow_up(self.fit)
        if given is not None and np.ndim(given):
            raise ValueError("Here the time to condition on must be one number.")
        self.given = None if given is None else float(self.snapped(read_numbers("given", given))[0])
        self.start = self.given or 0.0
        self.entry = NO_ENTRY if self.given is None else self.given
        if self.selection.checked and not self.fit.is_prior and not self.fit.law.parametric_limit():
            self.fit.law.data.warn_of_gaps(set(self.selection.rows.stratum.tolist()), self.start)
        if self.selection.averages and not self.fit.is_prior:
            self._warn_of_tiny_strata()

    def _warn_of_tiny_strata(self) -> None:
        sizes = self.fit.law.data.sizes
        is_tiny = sizes[self.selection.rows.stratum] < _LEAST_TO_AVERAGE
        if len(sizes) > 1 and np.average(is_tiny, weights=self.selection.weights) > 0.5:
            warn(
                f"Most of this population is in strata of under {_LEAST_TO_AVERAGE} rows, which "
                "cannot show how uncertain their curves are, so its intervals are too narrow. For "
                "the average curve, fit frailty() in place of strata().",
                PriorWarning,
            )

    def snapped(self, times: Array) -> Array:
        return snap(times, self.fit.law.data.observed_times)

    def times(self, name: str, times: Any) -> Array:
        if times is None:
            return default_times(self.fit, self.start, float(self.follow_up.min()))
        return self.checked(name, read_numbers(name, times))

    def checked(self, name: str, times: Array) -> Array:
        exact = self.snapped(times)
        if (exact < self.start).any():
            raise ValueError(f"{name} must not be before given={self.start:g}.")
        past = exact.max() > self.follow_up
        self.warn_past_follow_up(past, f"Time {times.max():g} is")
        return times

    def warn_past_follow_up(self, past: Array, subject: str) -> None:
        if past.any() and self.selection.checked and not self.fit.is_prior:
            pairs = zip(self.selection.labels, self.follow_up, past, strict=True)
            ends = listing(
                dict.fromkeys(f"{end:g} for {curve!r}" for curve, end, late in pairs if late)
            )
            doubt = self.fit.law.doubt_past_follow_up(self.fit.draws)
            message = f"{subject} past the end of follow-up ({ends}). There the prior decides."
            warn(f"{message} {doubt}".strip(), PriorWarning)

    def log_survival_at_start(self, curves: Curves) -> Array:
        return np.zeros(()) if self.given is None else curves.log_survival_given(self.given)

    @property
    def alike(self) -> Array:
        """The `kinds` of `evaluate`, for a question that is the same for every row."""
        return np.zeros(len(self.selection.rows), np.int64)

    def result(
        self,
        name: str,
        request: CurveRequest,
        compute: OfBatch,
        asked: Any,
        kinds: Array | None,
        **coords: Any,
    ) -> xr.DataArray:
        """Run the query. The first of `coords` is dropped if `asked` was one number."""
        width = int(np.prod([len(labels) for labels in coords.values()]))
        request = replace(request, given=self.given)
        values = evaluate(self.fit, self.selection, request, width, compute, kinds=kinds)
        result = self.fit.label(values, name, curve=self.selection.labels, **coords)
        result = result.assign_coords(follow_up=("curve", self.follow_up))
        is_scalar = asked is not None and np.ndim(asked) == 0
        return result.isel({next(iter(coords)): 0}) if is_scalar else result

    def refuse_average(self, what: str) -> None:
        if self.selection.averages:
            raise ValueError(
                f"The {what} of a population is not the average of its members'. Population "
                "works with survival, rmst, cumulative_incidence, time_lost, density, "
                "state_occupancy, time_in_state and mean_events."
            )


def require_lifetime(fit: Fit) -> None:
    if fit.law.data.outcome.is_multistate:
        raise ValueError(
            "This is about the time to one event, and the fit has several states. Ask for "
            "bs.state_occupancy or bs.time_in_state: survival is the sum over the living states."
        )
    if not fit.law.has_lifetime:
        raise ValueError(
            "This is about the time to one event, and the fit has the mean rate of repeated "
            "events, which does not say how they fall to subjects. Ask for bs.mean_events, or fit "
            "the rows up to each subject's first event."
        )


def refuse_histories(data: SurvivalData, what: str) -> None:
    if data.has_histories:
        raise ValueError(
            f"{what} takes one event for each subject, and these subjects go on after theirs. "
            "Fit the time to one event, such as the first, or death."
        )


def default_times(fit: Fit, start: float, end: float, most: int = _MOST_DEFAULT_TIMES) -> Array:
    """The observed times from `start` to `end`, thinned evenly by rank."""
    observed = fit.law.data.observed_times
    times = np.unique(np.append(start, observed[(observed >= start) & (observed <= end)]))
    return times[np.unique(np.linspace(0, len(times) - 1, most).round().astype(int))]
