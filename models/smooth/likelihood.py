"""The likelihood of one cause's hazard under any censoring, with its gradient.

Rows of one stratum that agree in the covariates of `tv()` share a profile: a hazard that their own
exp(η) multiplies. A cell is one segment of one profile, and a point is a distinct time in it.
"""

import math
from typing import NamedTuple

import numpy as np

from ...core.data.outcomes import Outcome
from ...core.numerics.arrays import Array
from ...core.numerics.compiling import allocation_free, compiled, reduction
from ...core.numerics.vector_maths import clamped_exp, dot, one_minus_exp, positive_log, total_of
from .grid import Grid, fill_log_hazard, power_of


class Profiles(NamedTuple):
    stratum: Array
    covariates: Array  # (profile, column)
    first_segment: Array
    first_cell: Array  # with the end of the last
    first_point: Array  # by cell, likewise
    along: Array  # by point: how far it is into its segment


class Observed(NamedTuple):
    """`exit` has each row's point. `late`, `exact` and `between` list the next fields' rows."""

    counts: Array
    exit: Array
    late: Array
    entry: Array
    exact: Array
    exact_cell: Array
    exact_background: Array  # the hazard at the event
    between: Array
    upper: Array
    between_background: Array  # the cumulative hazard over the interval


def lay_out(
    grid: Grid, outcome: Outcome, cause: int, stratum: Array, covariates: Array, background: Array
) -> tuple[Profiles, Observed]:
    """`covariates` is (column, row). `background` is by row; see `Observed`."""
    keys, profile = np.arange(stratum.max() + 1.0)[None], stratum
    if len(covariates):
        keys, profile = np.unique(np.vstack([stratum, covariates]), axis=1, return_inverse=True)
        profile = profile.ravel()  # NumPy 2.0.0 keeps the axis
    event, late = outcome.status == cause + 1, np.flatnonzero(outcome.entry > 0)
    exact, between = np.flatnonzero(event & outcome.exact), np.flatnonzero(event & ~outcome.exact)
    times = np.concatenate([outcome.time, outcome.entry[late], outcome.upper[between]])
    distinct, rank = np.unique(times, return_inverse=True)
    owners = np.concatenate([profile, profile[late], profile[between]])
    points, point = np.unique(owners * len(distinct) + rank, return_inverse=True)
    owner, when = points // len(distinct), distinct[points % len(distinct)]
    segment = grid.segment_of(when)
    first, last = np.full(keys.shape[1], len(grid.knots)), np.zeros(keys.shape[1], np.int64)
    np.minimum.at(first, profile, grid.segment_of(outcome.entry))
    np.maximum.at(last, owner, segment)
    first_cell = np.append(0, np.cumsum(last - first + 1))
    cell = first_cell[owner] + segment - first[owner]
    profiles = Profiles(
        keys[0].astype(np.int64),
        np.ascontiguousarray(keys[1:].T),
        first,
        first_cell,
        np.searchsorted(cell, np.arange(first_cell[-1] + 1)),
        grid.along(segment, when),
    )
    # Unsigned indices spare the compiled loops a check for negative ones.
    exits, entries, uppers = np.split(point.astype(np.uint32), np.cumsum([len(outcome), len(late)]))
    return profiles, Observed(
        counts=outcome.counts.astype(float),
        exit=exits,
        late=late.astype(np.uint32),
        entry=entries,
        exact=exact.astype(np.uint32),
        exact_cell=cell[exits[exact]].astype(np.uint32),
        exact_background=background[exact],
        between=between.astype(np.uint32),
        upper=uppers,
        between_background=background[between],
    )


# The rows of the scratch memory for cells, and for points.
_LEVEL, _POWER, _SIZE, _GROWTH, _WIDTH, _BY_LEVEL, _BY_SLOPE = range(7)
_RISE, _TOTAL, _BY_TOTAL = range(3)


@compiled
def log_likelihood(
    clock: Array,
    exposure: Array,
    early: Array,
    profiles: Profiles,
    observed: Observed,
    events: Array,
    trend: Array,
    steps: Array,
    lines: Array,
    eta: Array,
) -> tuple[Array, ...]:
    """Its value by draw, and its gradients in `events`, `trend`, `steps`, `lines` and `eta`.

    The first three are by draw and stratum. `lines` has the effects that change with time, as
    (draw, column, level or slope, segment). `early` has pseudo-events by stratum and knot, which
    speak of the shape alone.
    """
    values, by_events, by_trend = np.empty(len(eta)), np.empty(events.shape), np.empty(trend.shape)
    by_steps, by_lines, by_eta = np.empty(steps.shape), np.zeros(lines.shape), np.empty(eta.shape)
    logs, shares, by_logs = (
        np.empty(exposure.shape),
        np.empty(exposure.shape),
        np.empty(exposure.shape),
    )
    cells, points = np.empty((7, profiles.first_cell[-1])), np.empty((3, len(profiles.along)))
    weights, spare = np.empty(eta.shape[1]), np.empty((3, len(observed.between)))
    for k in range(len(eta)):
        for s in range(len(logs)):
            fill_log_hazard(
                clock, exposure[s], events[k, s], trend[k, s], steps[k, s], logs[s], shares[s]
            )
        _fill_cells(clock, profiles, logs, lines[k], cells)
        _fill_points(profiles, cells, points)
        values[k] = _of_survival(observed, points, eta[k], weights, by_eta[k])
        values[k] += _of_exact_events(observed, profiles.along, cells, eta[k], by_eta[k])
        values[k] += _of_intervals(observed, points, weights, by_eta[k], spare)
        _to_cells(profiles, cells, points)
        _to_knots(profiles, cells, by_logs, by_lines[k])
        for s in range(len(logs)):
            by_events[k, s] = total_of(by_logs[s]) / events[k, s]
            values[k] += dot(early[s], logs[s]) - total_of(early[s]) * math.log(events[k, s])
            by_logs[s] += early[s]
            total, later, by_trend[k, s] = total_of(by_logs[s]), 0.0, 0.0
            for j in range(len(clock) - 1, 0, -1):
                later += by_logs[s, j] - total * shares[s, j]
                by_steps[k, s, j - 1] = later / math.sqrt(len(clock) - 1)
                by_trend[k, s] += later * (clock[j] - clock[j - 1])
    return values, by_events, by_trend, by_steps, by_lines, by_eta


@allocation_free
def _fill_cells(clock: Array, own: Profiles, logs: Array, lines: Array, cells: Array) -> None:
    level, power, size, growth, width = (
        cells[_LEVEL],
        cells[_POWER],
        cells[_SIZE],
        cells[_GROWTH],
        cells[_WIDTH],
    )
    for profile in range(len(own.stratum)):
        at, first = own.first_cell[profile], own.first_segment[profile]
        part = slice(at, own.first_cell[profile + 1])
        start, slope, base, ticks = (
            level[part],
            power[part],
            logs[own.stratum[profile], first:],
            clock[first:],
        )
        origin, length = size[part], width[part]
        for j in range(len(start)):
            origin[j], length[j] = ticks[j], ticks[j + 1] - ticks[j]
            start[j], slope[j] = base[j], (base[j + 1] - base[j]) / length[j]
        for column in range(len(lines)):
            x, levels, slopes = (
                own.covariates[profile, column],
                lines[column, 0, first:],
                lines[column, 1, first:],
            )
            for j in range(len(start)):
                start[j] += x * levels[j]
                slope[j] += x * slopes[j]
    for i in range(len(level)):
        power[i] = power_of(power[i])
    for i in range(len(level)):
        size[i] = clamped_exp(level[i] + size[i]) / power[i]
    for i in range(len(level)):
        growth[i] = -one_minus_exp(-power[i] * width[i])


@allocation_free
def _fill_points(own: Profiles, cells: Array, points: Array) -> None:
    """The cumulative hazard from the profile's first segment."""
    for profile in range(len(own.stratum)):
        before = 0.0
        for cell in range(own.first_cell[profile], own.first_cell[profile + 1]):
            part = slice(own.first_point[cell], own.first_point[cell + 1])
            size, power = cells[_SIZE, cell], cells[_POWER, cell]
            if part.stop > part.start:
                along, rise, total = own.along[part], points[_RISE, part], points[_TOTAL, part]
                for i in range(len(along)):
                    rise[i] = -one_minus_exp(-power * along[i])
                    total[i] = before + size * rise[i]
            before += size * cells[_GROWTH, cell]


@allocation_free
def _of_survival(own: Observed, points: Array, eta: Array, weights: Array, by_eta: Array) -> float:
    """The log chance of surviving from entry to exit. It starts the gradients."""
    total, by_total = points[_TOTAL], points[_BY_TOTAL]
    by_total[:] = 0.0
    for i in range(len(eta)):
        weights[i] = clamped_exp(eta[i]) * own.counts[i]
    for i in range(len(eta)):
        by_eta[i] = -weights[i] * total[own.exit[i]]
        by_total[own.exit[i]] -= weights[i]
    for k in range(len(own.late)):
        i = own.late[k]
        by_eta[i] = -weights[i] * (total[own.exit[i]] - total[own.entry[k]])
        by_total[own.entry[k]] += weights[i]
    return total_of(by_eta)


@allocation_free
def _of_exact_events(own: Observed, along: Array, cells: Array, eta: Array, by_eta: Array) -> float:
    by_level, by_slope, level, power = (
        cells[_BY_LEVEL],
        cells[_BY_SLOPE],
        cells[_LEVEL],
        cells[_POWER],
    )
    by_level[:], by_slope[:], value = 0.0, 0.0, 0.0
    for k in range(len(own.exact)):
        i, cell = own.exact[k], own.exact_cell[k]
        into, count = along[own.exit[i]], own.counts[i]
        log_hazard, share = level[cell] + (power[cell] - 1.0) * into + eta[i], count
        if own.exact_background[k] > 0:
            excess = clamped_exp(log_hazard)
            whole = excess + own.exact_background[k]
            log_hazard, share = positive_log(whole), count * excess / whole
        value += count * log_hazard
        by_level[cell] += share
        by_slope[cell] += share * into
        by_eta[i] += share
    return value


@allocation_free
def _of_intervals(
    own: Observed, points: Array, weights: Array, by_eta: Array, spare: Array
) -> float:
    total, by_total, counts, falls, logs = (
        points[_TOTAL],
        points[_BY_TOTAL],
        spare[0],
        spare[1],
        spare[2],
    )
    for k in range(len(falls)):
        i = own.between[k]
        counts[k] = own.counts[i]
        falls[k] = weights[i] * (total[own.upper[k]] - total[own.exit[i]])
    for k in range(len(falls)):
        fall = falls[k] / counts[k] + own.between_background[k]
        chance = one_minus_exp(fall if fall > 1e-300 else 1e-300)
        logs[k], falls[k] = positive_log(chance), (1.0 - chance) / chance
    for k in range(len(falls)):
        i = own.between[k]
        pull = weights[i] * falls[k]
        by_eta[i] += pull * (total[own.upper[k]] - total[own.exit[i]])
        by_total[own.upper[k]] += pull
        by_total[own.exit[i]] -= pull
    return dot(counts, logs)


@reduction
def _sums(by_total: Array, rise: Array, along: Array) -> tuple[float, float, float]:
    plain, of_rise, of_slope = 0.0, 0.0, 0.0
    for i in range(len(along)):
        plain += by_total[i]
        of_rise += by_total[i] * rise[i]
        of_slope += by_total[i] * along[i] * (1.0 + rise[i])
    return plain, of_rise, of_slope


@allocation_free
def _to_cells(own: Profiles, cells: Array, points: Array) -> None:
    for profile in range(len(own.stratum)):
        later = 0.0
        for cell in range(own.first_cell[profile + 1] - 1, own.first_cell[profile] - 1, -1):
            part, growth = (
                slice(own.first_point[cell], own.first_point[cell + 1]),
                cells[_GROWTH, cell],
            )
            of_rise, of_slope = later * growth, later * cells[_WIDTH, cell] * (1.0 + growth)
            if part.stop > part.start:
                sums = _sums(points[_BY_TOTAL, part], points[_RISE, part], own.along[part])
                later, of_rise, of_slope = later + sums[0], of_rise + sums[1], of_slope + sums[2]
            cells[_BY_LEVEL, cell] += cells[_SIZE, cell] * of_rise
            cells[_BY_SLOPE, cell] += cells[_SIZE, cell] * (
                of_slope - of_rise / cells[_POWER, cell]
            )


@allocation_free
def _to_knots(own: Profiles, cells: Array, by_logs: Array, by_lines: Array) -> None:
    by_logs[:] = 0.0
    for profile in range(len(own.stratum)):
        part, first = (
            slice(own.first_cell[profile], own.first_cell[profile + 1]),
            own.first_segment[profile],
        )
        by_level, by_slope, width = (
            cells[_BY_LEVEL, part],
            cells[_BY_SLOPE, part],
            cells[_WIDTH, part],
        )
        left, right = (
            by_logs[own.stratum[profile], first:],
            by_logs[own.stratum[profile], first + 1 :],
        )
        for j in range(len(width)):
            left[j] += by_level[j] - by_slope[j] / width[j]
        for j in range(len(width)):
            right[j] += by_slope[j] / width[j]
        for column in range(len(by_lines)):
            x, levels, slopes = (
                own.covariates[profile, column],
                by_lines[column, 0, first:],
                by_lines[column, 1, first:],
            )
            for j in range(len(width)):
                levels[j] += x * by_level[j]
                slopes[j] += x * by_slope[j]
