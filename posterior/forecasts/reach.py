"""How far a forecast rests on the hazard past the end of follow-up."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...core.data.support import supporting
from ...core.numerics.arrays import Array
from ...core.numerics.messages import PriorWarning, warn
from .cohort import Cohort
from .simulation import Future

TOLD_SHARE = 0.2  # of the events; somebody is always at the end of follow-up, so a few always are
_STRAY_SHARE = 0.01  # of the draws
_SAMPLED_DRAWS, _SAMPLED_ROWS = 50, 200


@dataclass(frozen=True)
class Reach:
    future: Future
    cohort: Cohort

    @cached_property
    def _room(self) -> Array:
        """The time that each row has left before its curve's follow-up ends."""
        ends = self.future.fit.law.follow_up(self.cohort.rows)
        return np.where(ends < self.future.max_time, ends - self.cohort.start.clip(0), np.inf)

    @cached_property
    def shortest(self) -> float:
        """The wait after which a subject may be past it."""
        return float((self._room + np.nan_to_num(self.cohort.offset)).min())

    def refuse_jumps(self, is_past: bool) -> None:
        if is_past and not self.future.fit.law.has_density:
            when = f"after {self.shortest:g}" if self.shortest > 0 else "at once"
            raise ValueError(
                "This forecast depends on the hazard past the end of follow-up, which a subject "
                f"reaches {when}. There a prior with jumps gives many subjects their event at one "
                f"instant. Fit a model that goes on past it: {supporting('extrapolation')}."
            )

    def shares(self, waits: Array) -> Array:
        """Of the events within each sorted wait, those past follow-up; on some rows and draws."""
        fit = self.future.fit
        if waits[-1] <= self.shortest or fit.is_prior or not fit.law.has_density:
            return np.zeros(len(waits))
        future = self.future.part(fit.spaced(_SAMPLED_DRAWS))
        cohort = self.cohort.on_schedule(self.future.arrival.mean())
        room = self._room + cohort.offset
        order = np.argsort(room)
        totals = np.cumsum(cohort.counts[order])
        places = (np.arange(_SAMPLED_ROWS) + 0.5) / _SAMPLED_ROWS * totals[-1]
        rows, weights = np.unique(order[np.searchsorted(totals, places)], return_counts=True)
        inside, everything = (
            weights @ future.chances(cohort[rows], own).mean(axis=0)
            for own in (np.minimum(room[rows, None], waits), waits)
        )
        return (everything - inside) / everything.clip(1e-300)

    def check(self, wait: float) -> None:
        self.refuse_jumps(wait > self.shortest * (1 + 1e-9))
        if (share := self.shares(np.array([wait]))[0]) > TOLD_SHARE:
            fit = self.future.fit
            message = (
                f"About {share:.0%} of the events within {wait:.4g} fall past the end of "
                "follow-up, on the subjects' own clocks. There the prior decides."
            )
            warn(f"{message} {fit.law.doubt_past_follow_up(fit.draws)}".strip(), PriorWarning)

    def check_draws(self, waits: Array) -> None:
        self.refuse_jumps(float((waits > self.shortest).mean()) > _STRAY_SHARE)
        if (finite := waits[np.isfinite(waits)]).size:
            self.check(np.median(finite))
