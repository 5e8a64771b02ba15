"""From a process and its draws to lists of jumps in real time."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ....core.bases.distributions import Base, StepHazard
from ....core.curves.interface import CurveRequest, PathTooLong
from ....core.curves.jumps import Jumps, merge, merge_shared
from ....core.data.risk_sets import RiskSets
from ....core.numerics.arrays import WIDEST_PREDICTOR, Array, Draws
from ....core.numerics.streams import branches
from ..processes import LevyProcess
from .jumps import Stretch, draw_death_jumps, draw_other_jumps, proposals_per_unit
from .marginal import LONGEST_DECAY

MOST_JUMPS = 5_000_000
"""The most jumps that one path may take."""
_SEARCH_JUMPS = 100_000
"""How many jumps past its horizon a path is followed in search of a quantile."""
_ROOM, _ABSURD = 40.0, 1e15
_ADDED_STREAM = 3


def _dense(values: Array) -> Array:
    return np.array(values, dtype=float, order="C")


def expected_jumps(
    process: LevyProcess, draws: Draws, request: CurveRequest, weight: float = 1.0
) -> int:
    """About how many jumps the longest of these paths takes; an error if that is too many."""
    window = np.array([request.start, request.until])
    start, horizon = process.base.at(draws).cumulative_hazard(window).T
    # A path ends early once its curve has fallen far enough, which takes about depth / weight.
    length = np.minimum(horizon, start + 2 * (request.depth / weight + 10)).max()
    rate = proposals_per_unit(process.density, *process.at(draws))
    count = rate * min(length, 25) + 10 * length if process.density.decays else rate * length
    if not count <= MOST_JUMPS:
        raise PathTooLong(
            f"A path up to time {request.until:.4g} has about {count:.2g} jumps; the limit is "
            f"{MOST_JUMPS:,}. It is about 50 × concentration × the base's cumulative hazard, "
            f"which reaches {horizon.max():.3g}. Check the base's unit of time, lower the "
            "concentration or the tail of its prior, or ask for earlier times."
        )
    return int(count + rate) + (_SEARCH_JUMPS // 50 if request.search else 0)


def within_range(predictor: Array, level: Array | float = 0.0) -> Array:
    """η less `level`, with values past ±300 drawn in, in order, so that jumps can be held.

    Beside the others, such rows die at once or never, whatever their exact weight.
    """
    eta = predictor - level if np.any(level) else predictor
    least, most = eta.min(), eta.max()
    if not -_ABSURD < least <= most < _ABSURD:
        raise ValueError(
            f"The log hazard ratios run from {least:.3g} to {most:.3g}, and must be within "
            f"±{_ABSURD:g}. Either a covariate is mistyped, or the fit is damaged."
        )
    if max(-least, most) <= WIDEST_PREDICTOR:
        return eta
    excess = np.log1p((np.abs(eta) - WIDEST_PREDICTOR).clip(0) / _ROOM)
    held = eta.clip(-WIDEST_PREDICTOR, WIDEST_PREDICTOR)
    return held + np.sign(eta) * _ROOM * excess / (1 + excess)


def _refuse_out_of_range(scale: Array, tilt: Array) -> None:
    """The rejection samplers would never finish."""
    if not all(((values > 1e-200) & (values < 1e200)).all() for values in (scale, tilt)):
        raise PathTooLong("The process's parameters are too near 0, or too large, to draw paths.")


class Seen(NamedTuple):
    """What the data give a stratum's paths, by draw: the deaths' jumps, and each cell's risk."""

    sizes: Array
    risk: Array


class Paths:
    """A process beside one stratum's risk sets. It keeps what all batches of draws share.

    `added` counts further pseudo-events, up to its last step.
    """

    def __init__(
        self,
        process: LevyProcess,
        sets: RiskSets,
        stratum: int,
        request: CurveRequest,
        added: StepHazard | None = None,
    ) -> None:
        self.process, self.request, self.added = process, request, added
        self.layout, self.rows = sets.layout.of_stratum(stratum), sets.rows_of(stratum)
        self.times, self.ends = (
            sets.death_time[sets.deaths_of(stratum)],
            sets.end[sets.cells_of(stratum)],
        )
        self._piece, self._is_untied = (
            np.searchsorted(process.breaks, self.times),
            self.layout.is_untied(),
        )
        self._kept: dict[object, Array] = {}

    def _shared(self, key: object, compute: Callable[[], Array]) -> Array:
        if self.process.is_learned:
            return compute()
        if key not in self._kept:
            self._kept[key] = compute()
        return self._kept[key]

    def _tilts(self, draws: Draws) -> Array:
        """At the death times. A path that could not be drawn is refused here."""
        process, base, last = self.process, self.process.base.at(draws), self.ends[-1:]
        scale, tilt = process.at(draws)
        _refuse_out_of_range(scale, tilt)
        # Among those at risk a curve falls far slower than its base, so no depth ends the path.
        if not base.cumulative_hazard(last.clip(max=self.request.until)).max() < MOST_JUMPS / 10:
            expected_jumps(process, draws, CurveRequest(0.0, min(last[0], self.request.until)))
        tilts = np.take(tilt, self._piece, axis=1, mode="clip") if tilt.shape[1] > 1 else tilt
        if process.density.decays:
            return tilts * np.exp(-np.minimum(base.cumulative_hazard(self.times), LONGEST_DECAY))
        return tilts

    def seen(self, draws: Draws, keys: Array, predictor: Array) -> Seen:
        """From the exact posterior. `predictor` is η of the stratum's rows."""
        tilts, density = self._shared("tilts", lambda: self._tilts(draws)), self.process.density
        return Seen(
            *draw_death_jumps(
                density, self.layout, self._is_untied, keys, predictor, self._piece, tilts
            )
        )

    def draw(
        self, draws: Draws, keys: Array, seen: Seen | None, lightest: Array, label: int = 0
    ) -> tuple[Jumps, Array]:
        """A path for each key, and the time up to which each is complete. `seen` is None a priori.

        `lightest` is the least weight that each path will be raised to.
        """
        process, (scale, tilt) = self.process, self.process.at(draws)
        expected = expected_jumps(process, draws, self.request, float(lightest.min()))
        sizes, risk = seen or np.zeros((2, len(keys), 0))

        def others(
            base: Base, keys: Array, scale: Array, request: CurveRequest
        ) -> tuple[Jumps, Array]:
            held = base.at(draws)
            piece_ends = held.cumulative_hazard(np.append(process.breaks, np.inf))
            scale, tilts, piece_ends = map(_dense, np.broadcast_arrays(scale, tilt, piece_ends))
            ends = self.ends[: risk.shape[1]]
            cell_ends = self._shared(
                (id(base), len(ends)), lambda: _dense(held.cumulative_hazard(ends))
            )
            window = held.cumulative_hazard(np.array([request.start, request.until]))
            reach = (
                np.full((len(keys), 2), window),
                request.depth / lightest,
                _SEARCH_JUMPS * request.search,
            )
            stretch = Stretch(scale, tilts, piece_ends, cell_ends, risk, *reach)
            offsets, clocks, sizes, cut_short = draw_other_jumps(
                process.density, keys, stretch, expected
            )
            owner = np.repeat(np.arange(len(keys)), np.diff(offsets))
            each = base.at({name: draws[name][owner] for name in base.learned})
            # No jump but a death's can fall on time 0, however small its clock value.
            when = np.maximum(each.time_at(clocks[:, None])[:, 0], 5e-324)
            jumps = Jumps(offsets, when, sizes, np.zeros(len(when), np.int16))
            return jumps, held.time_at(cut_short[:, None])[:, 0]

        jumps, known = others(process.base, keys, scale, self.request)
        if self.added is not None:
            end = float(self.added.starts[-1])
            more = others(
                self.added, branches(keys, _ADDED_STREAM), scale / tilt, CurveRequest(0.0, end)
            )[0]
            jumps = merge(jumps, more._replace(size=more.size * (more.time <= end)))
        return merge_shared(self.times[: sizes.shape[1]], sizes, jumps, label), known
