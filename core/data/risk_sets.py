"""Who is at risk when, for sums over risk sets in time linear in the rows.

Each stratum's time axis is cut into cells (start, end] at every entry time, exit time and extra
break, so that the risk set is constant inside a cell. At risk at t means entry < t ≤ exit.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..numerics.arrays import Array
from ..numerics.compiling import compiled, inlined
from ..numerics.log_spans import Spans
from .outcomes import Outcome

# The rows of a scratch array: sums over the later rows by exit and by entry, and their rounding.
_EXITS, _EXIT_ERRORS, _ENTRIES, _ENTRY_ERRORS = range(4)


class Layout(NamedTuple):
    """Index arrays for the compiled sums. Rows are in the order of `RiskSets.order`."""

    stratum_rows: Array
    stratum_cells: Array
    stratum_deaths: Array
    first_row: Array  # by cell: the first row that exits at its end or later
    death_cell: Array  # by death time: its cell, first dying row, and first surviving row
    first_dead: Array
    first_survivor: Array
    by_entry: Array  # the rows sorted by stratum and entry; empty without delayed entry
    first_waiting: Array  # by cell: the first of `by_entry` that has not entered before its end
    entry_cell: Array  # by row: the first cell in which it is at risk
    copies: Array  # by row: its count times its weight. Every sum over rows includes it

    def of_stratum(self, stratum: int) -> "Layout":
        """As if there were no other."""
        ends = [own[stratum : stratum + 2] for own in self[:3]]
        rows, cells, deaths = (slice(*own) for own in ends)
        return Layout(
            stratum_rows=ends[0] - rows.start,
            stratum_cells=ends[1] - cells.start,
            stratum_deaths=ends[2] - deaths.start,
            first_row=self.first_row[cells] - rows.start,
            death_cell=self.death_cell[deaths] - cells.start,
            first_dead=self.first_dead[deaths] - rows.start,
            first_survivor=self.first_survivor[deaths] - rows.start,
            by_entry=self.by_entry[rows] - rows.start,
            first_waiting=self.first_waiting[cells] - rows.start,
            entry_cell=self.entry_cell[rows] - cells.start,
            copies=self.copies[rows],
        )

    def is_untied(self) -> Array:
        """Whether just one subject dies, by death time."""
        return (self.first_survivor - self.first_dead == 1) & (self.copies[self.first_dead] == 1)

    def sums(self, values: Array, cells: bool = True) -> tuple[Array, Array]:
        """Of (draw, row) values: over those at risk in any `cells`, and who survive each death."""
        in_cell = np.empty((len(values), len(self.first_row) * cells))
        surviving = np.empty((len(values), len(self.death_cell)))
        sum_up = _sums_with_entry if len(self.by_entry) else _sums_without_entry
        sum_up(self, values, in_cell, surviving)
        return in_cell, surviving

    def spread(self, by_death: Array, by_cell: Array | None = None) -> Array:
        """The transpose of `sums`."""
        result = np.empty((len(by_death), len(self.copies)))
        spread_to_rows(self, result[:, :0].copy() if by_cell is None else by_cell, by_death, result)
        return result


class RiskSets:
    """The risk sets of one cause. Causes that share a time act in the order of their codes.

    `deaths`, `survivors` and `at_risk` go by counts and weights. `tied` is the whole number of
    subjects who share each death time.
    """

    def __init__(
        self,
        outcome: Outcome,
        stratum: Array | int,
        strata: int,
        cause: int | None = None,
        breaks: Array | None = None,
        weights: Array | None = None,
    ) -> None:
        """`cause` is None for any event."""
        status = outcome.status
        fate = np.where(status == 0, 2, 1 if cause is None else np.sign(status - cause) + 1)
        extra = np.zeros(0) if breaks is None else breaks[breaks < outcome.time.max()]
        delayed = bool((outcome.entry >= 0).any())
        entry = outcome.entry[: len(outcome) if delayed else 0]
        times, rank = np.unique(np.concatenate([outcome.time, entry, extra]), return_inverse=True)
        # One integer key for (stratum, time) lets a single search serve all strata.
        span, count = len(times), len(outcome)
        exit_key = stratum * span + rank[:count]
        key = 3 * exit_key + fate
        self.order = np.argsort(key, kind="stable")
        key, exit_key = key[self.order], exit_key[self.order]
        entry_key = (stratum * span + rank[count : 2 * count])[self.order] if delayed else rank[:0]
        break_key = np.add.outer(np.arange(strata) * span, rank[count + len(entry) :]).ravel()
        cells = np.concatenate([exit_key, entry_key, break_key])
        cells = _distinct(np.sort(cells) if len(cells) > count else cells)
        cells = cells[times[cells % span] >= 0]
        deaths = _distinct(exit_key[key % 3 == 1])
        bounds = np.arange(strata + 1) * span
        by_entry = np.argsort(entry_key, kind="stable")
        counts = outcome.counts[self.order]
        copies = counts if weights is None else counts * weights[self.order]
        self.layout = layout = Layout(
            stratum_rows=np.searchsorted(exit_key, bounds),
            stratum_cells=np.searchsorted(cells, bounds),
            stratum_deaths=np.searchsorted(deaths, bounds),
            first_row=np.searchsorted(exit_key, cells),
            death_cell=np.searchsorted(cells, deaths),
            first_dead=np.searchsorted(key, 3 * deaths + 1),
            first_survivor=np.searchsorted(key, 3 * deaths + 2),
            by_entry=by_entry,
            first_waiting=np.searchsorted(entry_key[by_entry], cells if delayed else cells[:0]),
            entry_cell=np.searchsorted(cells, entry_key, side="right"),
            copies=copies.astype(float),
        )
        self.end = times[cells % span]
        self.start = np.append(0.0, self.end[:-1])
        self.start[layout.stratum_cells[:-1]] = 0.0
        self.death_time = self.end[layout.death_cell]
        self.deaths = self.tied = layout.first_survivor - layout.first_dead
        self.dead = key % 3 == 1
        stop = layout.first_waiting if delayed else layout.stratum_rows[cells // span + 1]
        self.at_risk = stop - layout.first_row
        self.survivors = stop[layout.death_cell] - layout.first_survivor
        self.is_counted = bool((copies != 1).any() or (counts != 1).any())
        if self.is_counted:
            ones = np.ones(count)
            sums = *self.sums(ones), layout.sums(ones[None])[0][0]
            totals = (part.astype(copies.dtype) for part in sums)
            self.deaths, self.survivors, self.at_risk = totals
            self.tied = np.bincount(self.death_of, np.ceil(counts[self.dead])).astype(np.int64)

    def among(self, rows: Array) -> "RiskSets":
        """Let `order` point into a larger table, of which the outcome had these rows."""
        self.order = rows[self.order]
        return self

    @cached_property
    def death_of(self) -> Array:
        """The number of each dying row's death time."""
        rows = self.layout.first_survivor - self.layout.first_dead
        return np.repeat(np.arange(len(rows)), rows)

    @cached_property
    def log_copies(self) -> Array:
        return np.log(self.layout.copies)

    def cells_of(self, stratum: int) -> slice:
        return slice(*self.layout.stratum_cells[stratum : stratum + 2])

    def deaths_of(self, stratum: int) -> slice:
        """The stratum's part of any array that runs over death times."""
        return slice(*self.layout.stratum_deaths[stratum : stratum + 2])

    def rows_of(self, stratum: int) -> slice:
        return slice(*self.layout.stratum_rows[stratum : stratum + 2])

    @property
    def widest_plain_range(self) -> float:
        """The range of η up to which plain sums of exp(η) neither overflow nor cancel."""
        return 40.0 if len(self.layout.by_entry) else 600.0

    @cached_property
    def cell_spans(self) -> Spans:
        """The cells in which each sorted row is at risk."""
        layout, rows = self.layout, np.arange(len(self.order))
        by_stratum = np.repeat(layout.stratum_cells[:-1], np.diff(layout.stratum_rows))
        first = layout.entry_cell if len(layout.by_entry) else by_stratum
        return Spans.of(first, np.searchsorted(layout.first_row, rows, "right"), len(self.end))

    @cached_property
    def death_spans(self) -> Spans:
        """The death times that each sorted row survives."""
        first = np.searchsorted(self.layout.death_cell, self.cell_spans.first)
        stop = np.searchsorted(self.layout.first_survivor, np.arange(len(self.order)), "right")
        return Spans.of(first, stop, len(self.deaths))

    def sums(self, values: Array) -> tuple[Array, Array]:
        """Sums of sorted rows' values at each death time: over those who die, and who survive."""
        values, layout = np.ascontiguousarray(values, dtype=float), self.layout
        (surviving,) = layout.sums(values[None], cells=False)[1]
        dying = values[self.dead] * layout.copies[self.dead]
        return np.bincount(self.death_of, dying, len(surviving)), surviving

    def spread(self, by_death: Array) -> Array:
        """The transpose of `sums`: for each sorted row, the total over death times it survives."""
        return self.layout.spread(np.ascontiguousarray(by_death, dtype=float)[None])[0]


def _distinct(ordered: Array) -> Array:
    return ordered[np.append(True, ordered[1:] != ordered[:-1])] if len(ordered) else ordered


@compiled
def risk_sums(layout: Layout, values: Array, in_cell: Array, surviving: Array) -> None:
    """`Layout.sums`, for compiled callers. `in_cell` may have no columns."""
    if len(layout.by_entry):
        _sums_with_entry(layout, values, in_cell, surviving)
    else:
        _sums_without_entry(layout, values, in_cell, surviving)


@compiled
def _sums_without_entry(layout: Layout, values: Array, in_cell: Array, surviving: Array) -> None:
    first_row, first_survivor, copies = layout.first_row, layout.first_survivor, layout.copies
    rows, cells, deaths = layout.stratum_rows, layout.stratum_cells, layout.stratum_deaths
    later = np.empty(len(copies) + 1)
    for draw in range(len(values)):
        for stratum in range(len(rows) - 1):
            total = later[rows[stratum + 1]] = 0.0
            for i in range(rows[stratum + 1] - 1, rows[stratum] - 1, -1):
                total += values[draw, np.uint64(i)] * copies[np.uint64(i)]
                later[np.uint64(i)] = total
            for k in range(cells[stratum], cells[stratum + 1] if in_cell.shape[1] else 0):
                in_cell[draw, np.uint64(k)] = later[np.uint64(first_row[np.uint64(k)])]
            for k in range(deaths[stratum], deaths[stratum + 1]):
                surviving[draw, np.uint64(k)] = later[np.uint64(first_survivor[np.uint64(k)])]


@compiled
def _sums_with_entry(layout: Layout, values: Array, in_cell: Array, surviving: Array) -> None:
    """Those at risk are those yet to exit less those yet to enter.

    The difference can cancel, so each sum carries its rounding error along.
    """
    rows, cells, deaths = layout.stratum_rows, layout.stratum_cells, layout.stratum_deaths
    sums = np.empty((_ENTRY_ERRORS + 1, len(layout.copies) + 1))
    for draw in range(len(values)):
        for stratum in range(len(rows) - 1):
            own, last, positive = values[draw], rows[stratum + 1], True
            for row, errors in ((_EXITS, _EXIT_ERRORS), (_ENTRIES, _ENTRY_ERRORS)):
                high, low = 0.0, 0.0
                sums[row, last], sums[errors, last] = 0.0, 0.0
                for i in range(last - 1, rows[stratum] - 1, -1):
                    place = np.uint64(layout.by_entry[i] if row == _ENTRIES else i)
                    value = own[place] * layout.copies[place]
                    positive &= value > 0.0
                    total = high + value
                    rounded = total - high
                    low += (high - (total - rounded)) + (value - rounded)
                    high = total
                    sums[row, np.uint64(i)], sums[errors, np.uint64(i)] = high, low
            for k in range(cells[stratum], cells[stratum + 1] if in_cell.shape[1] else 0):
                in_cell[draw, k] = _entered(
                    layout, own, sums, layout.first_row[k], k, last, positive
                )
            for k in range(deaths[stratum], deaths[stratum + 1]):
                first, cell = layout.first_survivor[k], layout.death_cell[k]
                surviving[draw, k] = _entered(layout, own, sums, first, cell, last, positive)


@inlined
def _entered(
    layout: Layout, values: Array, sums: Array, row: int, cell: int, last: int, positive: bool
) -> float:
    """The sum over rows from `row` on that have entered by `cell`."""
    waiting = layout.first_waiting[cell]
    if waiting == row:
        return 0.0
    total = sums[_EXITS, row] - sums[_ENTRIES, waiting]
    total += sums[_EXIT_ERRORS, row] - sums[_ENTRY_ERRORS, waiting]
    # Weights are positive. Signed values may rightly sum to 0, and are never summed again.
    if not positive or total >= 1e-16 * sums[_EXITS, row]:
        return total
    total = 0.0
    for i in range(row, last):
        if layout.entry_cell[i] <= cell:
            total += values[i] * layout.copies[i]
    return total


@compiled
def spread_to_rows(layout: Layout, by_cell: Array, by_death: Array, result: Array) -> None:
    """The transpose of `risk_sums`. `by_cell` may have no columns."""
    rows, cells, deaths = layout.stratum_rows, layout.stratum_cells, layout.stratum_deaths
    delayed, copies = len(layout.by_entry) > 0, layout.copies
    joins, leaves = np.empty(len(copies) + 1), np.empty(len(copies) + 1)
    for draw in range(len(result)):
        for stratum in range(len(rows) - 1):
            first, last = np.uint64(rows[stratum]), np.uint64(rows[stratum + 1])
            for i in range(first, last):
                joins[i] = leaves[i] = 0.0
            for k in range(cells[stratum], cells[stratum + 1] if by_cell.shape[1] else 0):
                joins[layout.first_row[k]] += by_cell[draw, k]
                if delayed:
                    leaves[layout.first_waiting[k]] += by_cell[draw, k]
            for k in range(np.uint64(deaths[stratum]), np.uint64(deaths[stratum + 1])):
                joins[np.uint64(layout.first_survivor[k])] += by_death[draw, k]
                if delayed:
                    leaves[layout.first_waiting[layout.death_cell[k]]] += by_death[draw, k]
            total = 0.0
            for i in range(first, last):
                total += joins[i]
                result[draw, i] = total * copies[i]
            total = 0.0
            for i in range(first, last if delayed else first):
                total += leaves[i]
                result[draw, layout.by_entry[i]] -= total * copies[layout.by_entry[i]]
