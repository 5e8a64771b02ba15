"""From a process and its draws to lists of jumps in real time."""

from typing import NamedTuple

import numpy as np

from ....core.bases.distributions import Base, StepHazard
from ....core.curves.interface import CurveRequest, PathTooLong
from ....core.curves.steps import Jumps, merge
from ....core.data.risk_sets import RiskSets
from ....core.numerics.arrays import WIDEST_PREDICTOR, Array, Draws
from ....core.numerics.streams import branches
from ..processes import LevyProcess
from .jumps import draw_death_jumps, draw_other_jumps, proposals_per_unit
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
    """What the data give a stratum's paths: jumps at `times`, and the weight at risk up to `ends`.

    `sizes` and `risk` have a row for each draw.
    """

    times: Array
    sizes: Array
    ends: Array
    risk: Array

    @classmethod
    def nothing(cls, draws: int) -> "Seen":
        return cls(np.zeros(0), np.zeros((draws, 0)), np.zeros(0), np.zeros((draws, 0)))


def draw_seen(
    process: LevyProcess,
    draws: Draws,
    keys: Array,
    sets: RiskSets,
    stratum: int,
    predictor: Array,
    request: CurveRequest,
) -> Seen:
    """From the exact posterior. `predictor` is η of the stratum's rows."""
    density, base = process.density, process.base.at(draws)
    scale, tilt = process.at(draws)
    times, ends = sets.death_time[sets.deaths_of(stratum)], sets.end[sets.cells_of(stratum)]
    _refuse_out_of_range(scale, tilt)
    # Among those at risk a curve falls far slower than its base, so no depth ends the path.
    if not base.cumulative_hazard(ends[-1:].clip(max=request.until)).max() < MOST_JUMPS / 10:
        expected_jumps(process, draws, CurveRequest(0.0, min(ends[-1], request.until)))
    piece = np.searchsorted(process.breaks, times)
    tilts = np.take(tilt, piece, axis=1, mode="clip")
    if density.decays:
        tilts = tilts * np.exp(-np.minimum(base.cumulative_hazard(times), LONGEST_DECAY))
    sizes, risk = draw_death_jumps(
        density, sets.layout, stratum, keys, predictor, piece, _dense(tilts)
    )
    return Seen(times, sizes, ends, risk)


def draw_path(
    process: LevyProcess,
    draws: Draws,
    keys: Array,
    seen: Seen,
    request: CurveRequest,
    lightest: Array,
    added: StepHazard | None = None,
) -> tuple[Jumps, Array]:
    """One stratum's path for each key, and the time up to which each is complete.

    `lightest` is the least weight that each path will be raised to. `added` counts further
    pseudo-events, up to its last step.
    """
    density, (scale, tilt), (times, sizes, ends, risk) = process.density, process.at(draws), seen
    expected_jumps(process, draws, request, float(lightest.min()))

    def others(base: Base, keys: Array, scale: Array, request: CurveRequest) -> tuple[Jumps, Array]:
        held = base.at(draws)
        piece_ends = held.cumulative_hazard(np.append(process.breaks, np.inf))
        scale, tilts, piece_ends = map(_dense, np.broadcast_arrays(scale, tilt, piece_ends))
        window = held.cumulative_hazard(np.array([request.start, request.until]))
        window = np.full((len(keys), 2), window)
        cell_ends, depth = _dense(held.cumulative_hazard(ends)), request.depth / lightest
        overtime = _SEARCH_JUMPS if request.search else 0
        offsets, clocks, sizes, cut_short = draw_other_jumps(
            density, keys, scale, tilts, piece_ends, cell_ends, risk, window, depth, overtime
        )
        owner = np.repeat(np.arange(len(keys)), np.diff(offsets))
        each = base.at({name: draws[name][owner] for name in base.learned})
        # No jump but a death's can fall on time 0, however small its clock value.
        when = np.maximum(each.time_at(clocks[:, None])[:, 0], 5e-324)
        jumps = Jumps(offsets, when, sizes, np.zeros(len(when), np.int16))
        return jumps, held.time_at(cut_short[:, None])[:, 0]

    jumps, known = others(process.base, keys, scale, request)
    if added is not None:
        end = float(added.starts[-1])
        more = others(added, branches(keys, _ADDED_STREAM), scale / tilt, CurveRequest(0.0, end))[0]
        jumps = merge(jumps, more._replace(size=more.size * (more.time <= end)))
    return merge(Jumps.from_matrix(times, sizes), jumps), known
