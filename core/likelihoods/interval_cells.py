"""Observations of any censoring, as ranges of the cells that their end points make."""

import numpy as np

from ..data.outcomes import Outcome
from ..numerics.arrays import Array


class IntervalCells:
    """Cell 2j is the point ends[j], and cell 2j + 1 is the open interval after it.

    `count[i]` observations lie in the cells from `low[i]` to `high[i]`, both included. The ranges
    are distinct and sorted. A left-censored observation includes time 0.
    """

    def __init__(self, outcome: Outcome) -> None:
        self.ends = np.unique(np.concatenate([[0.0], outcome.time, outcome.last_seen]))
        self.size = 2 * len(self.ends)
        closed = outcome.exact | ((outcome.time == 0) & (outcome.status > 0))
        low = self.cell_of(outcome.time) + ~closed
        high = self.cell_of(outcome.upper)
        keys, index = np.unique(low * self.size + high, return_inverse=True)
        self.count = np.bincount(index, outcome.counts).astype(outcome.counts.dtype)
        self.low, self.high = np.divmod(keys, self.size)

    def cell_of(self, times: Array) -> Array:
        before = np.searchsorted(self.ends, times, side="right") - 1
        return 2 * before + (times > self.ends[before])

    def bounds(self, cells: Array) -> tuple[Array, Array]:
        """The left and right end of each cell."""
        return self.ends[cells // 2], np.append(self.ends, np.inf)[(cells + 1) // 2]

    def innermost(self) -> tuple[Array, Array]:
        """The ranges of cells that start at a range's start and stop at the next range's end."""
        lows, highs = np.unique(self.low), np.unique(self.high)
        stops = highs[np.searchsorted(highs, lows)]
        last = np.append(stops[1:] != stops[:-1], True)
        return lows[last], stops[last]

    def minimal_cells(self) -> Array:
        """One choice of the fewest cells that between them can hold every observation."""
        cells = [-1]
        for high, low in sorted(zip(self.high.tolist(), self.low.tolist(), strict=True)):
            if low > cells[-1]:
                cells.append(high)
        return np.array(cells[1:])
