"""The knots of the log hazard, and its values at them.

Between knots it is linear in v = log(t + shift), so the cumulative hazard has a closed form.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...core.data.outcomes import Outcome
from ...core.numerics.arrays import Array, counted_quantile
from ...core.numerics.compiling import allocation_free, compiled, inlined
from ...core.numerics.vector_maths import clamped_exp

KNOTS = 40
_BY_EVENTS, _BY_TIME, _BY_LOG_TIME = 0.4, 0.24, 0.16
# The prior gives each segment the same variance. Few are followed to the end, so events alone would
# leave too little of it there, where forecasts depend on it.
_NEAR_THE_END = 0.2
_TIED = 2.0  # events to each distinct time, from which times count as rounded


@dataclass(frozen=True)
class Grid:
    knots: Array
    shift: float

    @cached_property
    def clock(self) -> Array:
        return np.log(self.knots + self.shift)

    @cached_property
    def widths(self) -> Array:
        return self.along(np.arange(len(self.knots) - 1), self.knots[1:])

    def along(self, segment: Array, times: Array) -> Array:
        """How far each time is into a segment, in v."""
        return np.log1p((times - self.knots[segment]) / (self.knots[segment] + self.shift))

    def segment_of(self, times: Array) -> Array:
        """A segment holds its right end, as the period of an effect does."""
        return np.searchsorted(self.knots[1:-1], times)

    @cached_property
    def middles(self) -> Array:
        return self.knots[:-1] + (self.knots[:-1] + self.shift) * np.expm1(self.widths / 2)

    def exposure(self, outcome: Outcome, weights: Array) -> Array:
        """The weighted time at risk that is nearest each knot."""
        edges, total = np.append(0.0, self.middles), np.zeros(len(self.knots))
        for sign, times in ((1, outcome.time), (-1, outcome.entry.clip(0))):
            cell = np.searchsorted(self.middles, times)
            passed = np.bincount(cell, weights, len(edges))[:0:-1].cumsum()[::-1]
            total += sign * np.bincount(cell, weights * (times - edges[cell]), len(edges))
            total[:-1] += sign * passed * np.diff(edges)
        return total.clip(0)

    def on(self, other: "Grid", values: Array) -> Array:
        """Values at these knots, along the last axis, at those of another grid. They end level."""
        times = other.knots.clip(max=self.knots[-1])
        segment = self.segment_of(times)
        part = self.along(segment, times) / self.widths[segment]
        return values[..., segment] * (1 - part) + values[..., segment + 1] * part

    def lines(self, values: Array) -> Array:
        """(…, 2, knot): the value at each knot, and the slope after it. The last slope is 0."""
        slopes = np.diff(values, append=values[..., -1:]) / np.append(self.widths, 1.0)
        return np.stack([values, slopes], axis=-2)


def grid_for(outcome: Outcome, cuts: Array) -> Grid:
    """Knots follow the events, time and log time, from the first entry to the last observation."""
    first, last = max(float(outcome.entry.min()), 0.0), float(outcome.last_seen.max()) or 1.0
    first = first if first < last else 0.0
    events = outcome.at_midpoints()[outcome.status > 0]
    events = events[events.time > first]
    times, index = np.unique(events.time, return_inverse=True)
    shift = last / 1000
    if len(times):
        early, median = counted_quantile(events.time, events.counts, [0.01, 0.5], lower=True)
        shift = min(median / 1000, early / 2)
    # With knots closer than the unit of rounding, the hazard would spike at each tied time.
    exact = np.unique(outcome.time[outcome.exact])
    is_rounded = len(exact) > 1 and outcome.counts[outcome.exact].sum() >= _TIED * len(exact)
    unit = float(np.diff(exact).min()) if is_rounded else 0.0
    shift = max(shift, unit / 2)
    share = np.cumsum(np.bincount(index, events.counts)) / max(events.total, 1e-300)
    logs = np.linspace(0, math.log1p((last - first) / shift), 400)
    fine = np.union1d(np.append(first + shift * np.expm1(logs[:-1]), last), times)
    place = _BY_EVENTS * np.interp(fine, np.append(first, times), np.append(0, share))
    place += _BY_TIME * (fine - first) / (last - first)
    place += _NEAR_THE_END * ((fine - first) / (last - first)) ** 4
    place += _BY_LOG_TIME * np.log1p((fine - first) / shift) / logs[-1]
    inner = np.interp(np.linspace(0, place[-1], KNOTS)[1:-1], place, fine)
    knots, fixed = [first], np.append(cuts, last)
    for knot in inner.tolist():
        gap = max(unit * (1 - 1e-6), 1e-3 * (knot - knots[-1]), 1e-9 * knot)
        if knot - knots[-1] >= gap and np.abs(fixed - knot).min() >= gap:
            knots.append(knot)
    return Grid(np.unique([0.0, *knots, *fixed]), float(shift))


@allocation_free
def fill_log_hazard(
    clock: Array,
    exposure: Array,
    events: float,
    trend: float,
    steps: Array,
    logs: Array,
    shares: Array,
) -> None:
    """A Weibull trend plus a random walk, at the level at which `exposure` expects `events`.

    `shares` gets each knot's part of those.
    """
    walk, largest, unit, total = 0.0, -math.inf, 1 / math.sqrt(len(steps)), 0.0
    for j in range(len(clock)):
        walk += unit * steps[j - 1] if j else 0.0
        logs[j] = trend * (clock[j] - clock[-1]) + walk
        largest = max(largest, logs[j]) if exposure[j] > 0 else largest
    for j in range(len(clock)):
        shares[j] = exposure[j] * clamped_exp(logs[j] - largest)
        total += shares[j]
    level = math.log(events / total) - largest
    for j in range(len(clock)):
        logs[j] += level
        shares[j] /= total


@compiled
def log_hazards(clock: Array, exposure: Array, events: Array, trend: Array, steps: Array) -> Array:
    """Those of one baseline, as (draw, knot)."""
    logs, shares = np.empty((len(events), len(clock))), np.empty(len(clock))
    for k in range(len(logs)):
        fill_log_hazard(clock, exposure, events[k], trend[k], steps[k], logs[k], shares)
    return logs


@inlined
def power_of(slope: float) -> float:
    """Along a segment the cumulative hazard grows as expm1(power · v) / power, so it is never 0."""
    return 1.0 + slope if abs(1.0 + slope) > 1e-9 else 1e-9
