"""From draws to the log hazard of each baseline, in follow-up and past it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from ...core.curves.interface import CurveRequest
from ...core.data.survival_data import SurvivalData
from ...core.law import PATH_SEED
from ...core.numerics.arrays import Array, Draws, count_of, select_draws
from ...core.numerics.messages import listing
from ...core.numerics.streams import path_keys, uniforms
from . import tail
from .grid import Grid, log_hazards
from .settings import HALF_AN_EVENT
from .shapes import Shapes

_SHARE_NUMBER = np.array([100])
_CHECKED_DRAWS, _DOUBTFUL_SHARE = 500, 0.5


@dataclass(frozen=True)
class Baselines:
    """`exposure` is (cause, stratum, knot), and `shares` has the events as (cause, knot)."""

    data: SurvivalData
    grid: Grid
    shapes: Shapes
    exposure: Array
    shares: Array
    has_cure: bool

    @cached_property
    def _ends(self) -> Array:
        """When each state was last followed in each stratum, or else the stratum itself."""
        data = self.data
        ends = np.zeros((len(data.states), len(data.strata)))
        np.maximum.at(ends, (data.outcome.state, data.rows.stratum), data.outcome.last_seen)
        return np.where(ends > 0, ends, data.follow_up)[data.states.source]

    @cached_property
    def _first_knots(self) -> list[int]:
        """By cause, the knot before the first entry into its state, if there are several states."""
        outcome = self.data.outcome
        entries = (
            outcome.entry[outcome.exposed_to(k + 1)].min() for k in range(outcome.cause_count)
        )
        return [int(self.grid.segment_of(entry)) * outcome.is_multistate for entry in entries]

    def followed(self, cause: int, stratum: int) -> Grid:
        """The knots up to the baseline's own end. The later ones would carry its trend on."""
        last = max(int(np.searchsorted(self.grid.knots, self._ends[cause, stratum])), 1)
        return Grid(self.grid.knots[: last + 1], self.grid.shift)

    def _inside(self, draws: Draws, cause: int, stratum: int) -> tuple[Array, Array]:
        """The log hazard at the knots of `followed`, and the keys of what comes after."""
        own = (
            part[:, 0].copy() for part in self.shapes.of(draws, cause, slice(stratum, stratum + 1))
        )
        logs = log_hazards(self.grid.clock, self.exposure[cause, stratum], *own)
        # Carried back to before anyone was in a state, the trend would give absurd hazards.
        first = self._first_knots[cause]
        logs[:, :first] = logs[:, first, None]
        return logs[:, : len(self.followed(cause, stratum).knots)], path_keys(
            draws[PATH_SEED], stratum, cause
        )

    def _uncured(self, stratum: int, logs: Array, keys: Array) -> Array:
        grid = self.followed(0, stratum)
        events = self.shares[0, : len(grid.knots)].cumsum()
        middle = min(int(np.searchsorted(events, events[-1] / 2)), len(grid.knots) - 2)
        return tail.uncured_share(grid, logs, middle, keys)

    def _thinning(self, cause: int, stratum: int, share: float, keys: Array) -> Array:
        """An average over strata must not add up their half events, so a gamma level is thinned.

        Where events are common some stays, as S is convex in a small stratum's uncertain level.
        """
        outcome = self.data.outcome
        events = outcome.counts * (outcome.status == cause + 1)
        common = min(events.sum() / self.data.subject_counts.sum(), 1.0)
        dropped = (1 - share) * (HALF_AN_EVENT - common / 3)
        kept = events[self.data.members[stratum]].sum() + HALF_AN_EVENT - dropped
        return special.betaincinv(kept, dropped, uniforms(keys, _SHARE_NUMBER)).clip(1e-100)

    def lines_on(
        self, grid: Grid, draws: Draws, cause: int, stratum: int, request: CurveRequest
    ) -> Array:
        own, (inside, keys) = self.followed(cause, stratum), self._inside(draws, cause, stratum)
        logs = inside
        if request.share < 1 and not request.from_prior:
            logs = logs + np.log(self._thinning(cause, stratum, request.share, keys))
        step_sd = self.shapes.roughness(draws, cause, stratum) / np.sqrt(len(self.grid.widths))
        logs = tail.wandering(own, logs, step_sd, 1.0, keys)
        if self.has_cure:
            logs = tail.with_cure(own, logs, self._uncured(stratum, inside, keys))
        whole = tail.extended(own, self.has_cure)
        lines = grid.lines(whole.on(grid, logs))
        if self.has_cure:
            lines[:, 0, grid.knots >= whole.knots[-1]] = -np.inf
        return lines

    def doubt_of_cure(self, draws: Draws) -> str:
        some = select_draws(draws, slice(None, None, 1 + count_of(draws) // _CHECKED_DRAWS))
        strata = enumerate(self.data.strata)
        most = {
            name: np.quantile(self._uncured(k, *self._inside(some, 0, k)), 0.975)
            for k, name in strata
        }
        if not (unsure := [name for name, share in most.items() if share > _DOUBTFUL_SHARE]):
            return ""
        where = f" in {listing(map(repr, unsure))}" * (len(most) > 1)
        return (
            f"The data cannot tell a cured fraction from a slow tail{where}: survival has not "
            f"levelled off, and up to {max(most.values()):.0%} of those alive at the end of "
            "follow-up may not be cured. Compare the results without cure=True."
        )
