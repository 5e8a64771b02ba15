"""`forecast`, and the questions that it answers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from scipy import special

from ...core.data.frames import FrameLike, as_pandas, read_number, read_numbers
from ...core.numerics.arrays import Array, Seed, batches
from ...core.numerics.progress import hide_progress, tracked
from ...core.numerics.streams import branches
from ...samplers.seeds import generator_for
from ..fit import Fit, FitLike, open_fit
from ..plots.canvas import Ax, Plot
from ..plots.counts import plot_counts
from ..query import refuse_histories
from .cohort import (
    ByRow,
    Cohort,
    by_row,
    enrolment_frame,
    last_rows,
    marks,
    refuse_unlinked_periods,
    require_fitted_frame,
    still_followed,
    yet_to_enrol,
)
from .completion import Completion
from .reach import TOLD_SHARE, Reach
from .simulation import Batches, Future, Subjects, time_to_by_counts

_STREAM = -5
_FEW_SUBJECTS, _LARGE_ROW, _MOST_COMPLETED = 5_000, 20, 2_000_000
_POINTS = 60


def forecast(
    fit: FitLike,
    data: FrameLike | None = None,
    *,
    followed: ByRow = None,
    dropout: float | ByRow = None,
    lag: float | ByRow = 0.0,
    enrol: int | FrameLike | None = None,
    enrol_rate: ArrayLike | None = None,
    max_time: float | None = None,
    cause: str | int | None = None,
    random_seed: Seed = None,
) -> "Forecast":
    """Continue each subject who is still followed, from their own time and covariates.

    By default every censored subject is still followed, and nobody drops out or enrols.

    Parameters
    ----------
    data
        The frame that was fitted. It lets the next three name columns, and is what gets completed.
    followed
        Whether each row is still followed: a column, or a value for each row.
    dropout
        A rate for each unit of time; or whether each row has dropped out, given in the same way.
        Those rows are then not followed, and their number gives the rate its posterior.
    lag
        How long before the cut-off each row was last seen. Events since then count at time 0.
    enrol
        The subjects yet to enrol: their number, or a frame with their covariates and any counts.
        Its column `start` has the time from the cut-off at which each enrols.
    enrol_rate
        In place of `start`, how many arrive in a unit of time, at random and in the frame's order.
        A list gives rates that are equally likely.
    max_time
        The subject's own time at which follow-up stops, such as the length of a warranty.
    cause
        Under competing risks, the event to count. The default is all.

    Returns
    -------
    Forecast
        It has `events`, `time_to`, `plot`, `completed` and `success`.
    """
    fit = open_fit(fit)
    outcome = fit.law.data.outcome
    refuse_histories(fit.law.data, "A forecast")
    if "cluster" in fit.law.data.features:
        raise ValueError("A forecast must know how a cluster's events go together. Fit frailty().")
    if data is not None:
        require_fitted_frame(fit, data)
    chosen = last_rows(fit) & (outcome.status == 0)
    dropped, rate = _dropout(fit, data, dropout, chosen)
    if followed is None:
        refuse_unlinked_periods(fit)
    else:
        chosen &= marks(fit, data, "followed", followed)
    limit = np.inf if max_time is None else read_number("max_time", max_time)
    chosen &= ~dropped & (outcome.time < limit)
    cohort, enrolled = still_followed(fit, chosen, by_row(fit, data, "lag", lag)), None
    if enrol is not None and not (np.isscalar(enrol) and enrol == 0):
        enrolled = enrolment_frame(enrol)
        cohort = cohort.joined(yet_to_enrol(fit, enrolled, enrol_rate is not None))
    elif enrol is None and enrol_rate is not None:
        raise ValueError("enrol_rate needs enrol, the subjects who are yet to come.")
    if not len(cohort):
        raise ValueError(
            "Nobody is still followed or yet to enrol, so there is nothing to forecast."
        )
    fit.law.data.warn_of_gaps(set(cohort.rows.stratum.tolist()), max(cohort.start.min(), 0))
    arrival = read_numbers("enrol_rate", 1.0 if enrol_rate is None else enrol_rate)
    if not arrival.all():
        raise ValueError("enrol_rate must be above 0.")
    code = 0 if cause is None else outcome.code_of(cause)
    keys = branches(
        fit.law.keys(fit.draws, _STREAM), int(generator_for(outcome, random_seed).integers(2**62))
    )
    future = Future.drawn(fit, keys, rate, arrival, limit, code)
    return Forecast(future, cohort, data, enrolled, dropout if isinstance(dropout, str) else None)


def _ranks(name: str, values: ArrayLike) -> Array:
    ranks = read_numbers(name, values)
    if (ranks % 1).any() or not ranks.all():
        raise ValueError(f"{name} counts further events, and must be a whole number from 1 on.")
    return ranks.astype(np.int64)


def _dropout(
    fit: Fit, data: FrameLike | None, dropout: float | ByRow, censored: Array
) -> tuple[Array, Callable[[Array], Array]]:
    """Who has dropped out, and the quantile function of the rate, under Jeffreys' prior."""
    outcome = fit.law.data.outcome
    if dropout is True:
        raise ValueError("dropout takes a rate, or says of each row whether it has dropped out.")
    if dropout is None or not (isinstance(dropout, str) or np.ndim(dropout)):
        rate = read_number("dropout", dropout or 0.0)
        return np.zeros(len(outcome), bool), partial(np.full_like, fill_value=rate)
    dropped = censored & marks(fit, data, "dropout", dropout)
    count, exposure = outcome.counts[dropped].sum(), outcome.at_midpoints().exposure.sum()
    return dropped, lambda levels: special.gammaincinv(count + 0.5, levels) / exposure


@dataclass(frozen=True, repr=False)
class Forecast:
    """Times count from the cut-off, and events are those after it. Each draw is one future."""

    _future: Future
    _cohort: Cohort
    _data: FrameLike | None
    _enrolled: FrameLike | None
    _dropout: str | None

    def __post_init__(self) -> None:
        self._reach.refuse_jumps(self._reach.shortest <= 0)

    @cached_property
    def _reach(self) -> Reach:
        return Reach(self._future, self._cohort)

    def __repr__(self) -> str:
        counts, enrols = self._cohort.counts, self._cohort.enrols
        return (
            f"A forecast for {counts[~enrols].sum():,} subjects who are still followed and "
            f"{counts[enrols].sum():,} yet to enrol, after {self.events_so_far:,.0f} events."
        )

    @property
    def events_so_far(self) -> float:
        """The events in the fitted data, of the cause that is counted."""
        outcome = self._future.fit.law.data.outcome
        return outcome.counts[self._future.is_counted(outcome.status)].sum().item()

    @cached_property
    def _groups(self) -> tuple[Subjects | None, Batches | None]:
        cohort = self._cohort
        is_large = (cohort.counts > _LARGE_ROW) & (cohort.counts.sum() > _FEW_SUBJECTS)
        few, many = cohort[np.flatnonzero(~is_large)], cohort[np.flatnonzero(is_large)]
        subjects = Subjects(self._future, few.one_by_one()) if len(few) else None
        return subjects, Batches(self._future, many) if len(many) else None

    def _counts(self, waits: Array) -> Array:
        return np.sum([own.events(waits) for own in self._groups if own], axis=0)

    def events(self, times: ArrayLike) -> xr.DataArray:
        """Draws of the number of further events within each time, as (chain, draw, time)."""
        asked = read_numbers("times", times)
        waits, index = np.unique(asked, return_inverse=True)
        self._reach.check(waits[-1])
        result = self._future.fit.label(self._counts(waits)[:, index], "events", time=asked)
        return result if np.ndim(times) else result.isel(time=0)

    def time_to(self, n: ArrayLike) -> xr.DataArray:
        """Draws of the wait for n more events, as (chain, draw, n); infinite if they never come."""
        ranks, fit, (subjects, large) = _ranks("n", n), self._future.fit, self._groups
        self._require_enough(ranks.max())
        if subjects and not large:
            waits = subjects.time_to(ranks)
        else:
            waits = time_to_by_counts(
                self._counts, ranks, fit.law.data.follow_up.max(), self._future.keys
            )
        self._reach.check_draws(waits.max(axis=1))
        result = fit.label(waits, "time_to", n=ranks)
        return result if np.ndim(n) else result.isel(n=0)

    def _require_enough(self, events: int) -> None:
        if events > (size := self._cohort.counts.sum()):
            raise ValueError(
                f"{size:,} subjects cannot have {events:,} more events. Count from the cut-off, "
                f"at which there were {self.events_so_far:,.0f}."
            )

    def plot(
        self,
        until: float | None = None,
        *,
        target: int | None = None,
        prob: float = 0.95,
        ax: Ax = None,
    ) -> Plot:
        """Plot the number of events, those so far included, with a pointwise band.

        `target` marks a total and the time that it takes. `until` defaults to a little past that
        time, or else to half the length of follow-up.
        """
        fit, so_far = self._future.fit, self.events_so_far
        if target is not None and target <= so_far:
            raise ValueError(f"target is a total, and there are {so_far:,.0f} events already.")
        waits = None if target is None else self.time_to(np.ceil(target - so_far))
        if until is None:
            end = (
                np.inf
                if waits is None
                else 1.15 * np.quantile(waits, (1 + prob) / 2, method="lower")
            )
            until = end if 0 < end < np.inf else fit.law.data.follow_up.max() / 2
            until = until if fit.law.has_density else min(until, self._reach.shortest)
        draws = so_far + self.events(np.linspace(0, read_number("until", until), _POINTS + 1))
        times = draws["time"].values
        late = times[self._reach.shares(times) > TOLD_SHARE]
        return plot_counts(draws, target, waits, late[:1], fit.law.data.time_name, prob, ax)

    def completed(
        self, *, until: float | None = None, events: int | None = None, draws: int = 1000
    ) -> Iterator[pd.DataFrame]:
        """The data as it stands at a later analysis, in each of up to `draws` futures.

        The analysis is `until` after the cut-off, or at so many further `events`, whichever comes
        first. Each frame is `data` with the outcomes carried on, and then those who have enrolled.
        In a future without so many events or an `until`, it is when the last subject leaves.
        """
        if self._data is None:
            raise ValueError("To complete the data, pass the frame that was fitted as data=.")
        if until is None and events is None and self._future.max_time == np.inf:
            raise ValueError("Say when the analysis is: until= a time, or at so many more events=.")
        if (size := self._cohort.counts.sum()) > _MOST_COMPLETED:
            raise ValueError(
                f"{size:,} subjects are too many; the limit here is {_MOST_COMPLETED:,}."
            )
        if events is not None:
            self._require_enough(_ranks("events", read_number("events", events))[0])
        if draws < 1:
            raise ValueError(f"draws must be at least 1, not {draws}.")
        limit, cohort = (
            np.inf if until is None else read_number("until", until),
            self._cohort.one_by_one(),
        )
        future = self._future.part(self._future.fit.spaced(draws))
        waits = np.full(future.fit.count, limit)
        if events is not None:
            waits = waits.clip(max=Subjects(future, cohort).time_to(np.array([int(events)]))[:, 0])
        self._reach.check_draws(waits)
        frames = as_pandas(self._data), as_pandas({} if self._enrolled is None else self._enrolled)
        return _frames(
            Completion(future.fit.law.data, *frames, cohort, self._dropout), future, waits
        )

    def success(
        self,
        rule: Callable[[pd.DataFrame], bool],
        *,
        until: float | None = None,
        events: int | None = None,
        draws: int = 1000,
    ) -> float:
        """The predictive probability that `rule`, your final analysis, returns True.

        It is called on each frame of `completed`. The Monte Carlo error is at most 0.5 / √draws.
        """
        frames, verdicts = self.completed(until=until, events=events, draws=draws), []
        for frame in tracked(frames, min(draws, self._future.fit.count), "Final analyses"):
            with hide_progress():
                verdict = np.asarray(rule(frame))
            if verdict.dtype != bool or verdict.size != 1:
                raise TypeError(f"rule must return True or False, as p < 0.05 does, not {verdict}.")
            verdicts.append(verdict.item())
        return float(np.mean(verdicts))


def _frames(completion: Completion, future: Future, waits: Array) -> Iterator[pd.DataFrame]:
    cohort = completion.cohort
    for draws in batches(len(waits), _MOST_COMPLETED // len(cohort)):
        for exits, fate, offset, wait in zip(
            *future.part(draws).fates(cohort), waits[draws], strict=True
        ):
            if wait == np.inf:  # the events never come, so the study ends when the last one leaves
                ends = exits + (offset - cohort.start.clip(0))
                wait = ends[np.isfinite(ends)].max(initial=0)
            yield completion.frame(exits, fate, offset, wait)
