"""The future of a cohort, draw by draw: by each subject's own time, or by counts in large rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from ...core.curves.interface import CurveRequest, Curves
from ...core.numerics.arrays import Array, batches
from ...core.numerics.compiling import compiled, in_threads
from ...core.numerics.streams import binomial, branch, branches, uniform_at, uniforms
from ...core.numerics.vector_maths import positive_log
from ..evaluate import Batch, evaluate
from ..fit import Fit
from ..selection import Selection
from .cohort import Cohort

DROPPED, LASTED = 0, -1
"""A subject's fate, beside the codes of the causes."""
_DROPOUT, _ARRIVAL, _RATES, _COUNTS, _CAUSES = range(5)  # substreams
_HELD_VALUES, _BLOCK_VALUES, _DEEPEST = 50_000_000, 10_000_000, 40.0
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(4)
_PANELS = np.linspace(0, 1, 7) ** 2


class Fates(NamedTuple):
    """As (draw, subject): the own time at which each leaves, why, and `Cohort.offset`."""

    exit: Array
    fate: Array
    offset: Array


@dataclass(frozen=True)
class Future:
    """What does not depend on the subject. Rates and `keys` are by draw.

    `cause` is the code of the event that is counted, or 0 for any.
    """

    fit: Fit
    keys: Array
    dropout: Array
    arrival: Array
    max_time: float
    cause: int

    @classmethod
    def drawn(
        cls,
        fit: Fit,
        keys: Array,
        dropout: Callable[[Array], Array],
        arrival: Array,
        max_time: float,
        cause: int,
    ) -> "Future":
        """`dropout` is the rate's quantile function, and `arrival` has equally likely rates."""
        first, second = uniforms(branches(keys, _RATES), np.arange(2)).T
        return cls(
            fit, keys, dropout(first), arrival[(second * len(arrival)).astype(int)], max_time, cause
        )

    def part(self, draws: slice | Array) -> "Future":
        by_draw = self.keys[draws], self.dropout[draws], self.arrival[draws]
        return Future(self.fit.part(draws), *by_draw, self.max_time, self.cause)

    def evaluate(
        self, cohort: Cohort, width: int, compute: Callable[[Curves, Batch], Array]
    ) -> Array:
        """Paths with jumps stop at the end of follow-up, past which no forecast may use them."""
        law, first = self.fit.law, float(cohort.start.min())
        request = CurveRequest(
            max(first, 0.0), law.data.follow_up.max(), given=first if first > 0 else None
        )
        return evaluate(
            self.fit, Selection(cohort.rows, [""] * len(cohort)), request, width, compute
        )

    def _fates(self, cohort: Cohort, curves: Curves, batch: Batch) -> tuple[Array, Array | int]:
        keys, rows, start = self.keys[batch.draws], batch.rows, cohort.start[batch.rows]
        causes = self.fit.law.data.outcome.cause_count
        each = [curves.of_cause(k) for k in range(causes)] if causes > 1 else [curves]
        times = [
            own.lifetimes(start, _exponentials(branches(keys, _CAUSES + k), rows))
            for k, own in enumerate(each)
        ]
        exits = times[0]
        fate: Array | int = 1
        if causes > 1:
            exits, fate = np.min(times, axis=0), 1 + np.argmin(times, axis=0)
        if self.dropout.any():
            waits = _exponentials(branches(keys, _DROPOUT), rows) / self.dropout[batch.draws, None]
            leaves = start.clip(0) + waits
            exits, fate = np.minimum(exits, leaves), np.where(leaves < exits, DROPPED, fate)
        if self.max_time < np.inf:
            exits, fate = (
                exits.clip(max=self.max_time),
                np.where(exits > self.max_time, LASTED, fate),
            )
        return exits, fate

    def offsets(self, cohort: Cohort) -> Array:
        """Those without a time of their own arrive in turn, as a Poisson process."""
        offsets = np.broadcast_to(cohort.offset, (len(self.keys), len(cohort)))
        if not (is_random := np.isnan(cohort.offset)).any():
            return offsets
        gaps = _exponentials(branches(self.keys, _ARRIVAL), np.arange(is_random.sum()))
        offsets = offsets.copy()
        offsets[:, is_random] = gaps.cumsum(axis=1) / self.arrival[:, None]
        return offsets

    def fates(self, cohort: Cohort) -> Fates:
        def compute(curves: Curves, batch: Batch) -> Array:
            return np.dstack(np.broadcast_arrays(*self._fates(cohort, curves, batch)))

        found = self.evaluate(cohort, 2, compute)
        return Fates(found[..., 0], found[..., 1].astype(int), self.offsets(cohort))

    def is_counted(self, fate: Array | int) -> Array | bool:
        return fate == self.cause if self.cause else fate > 0

    def waits(self, cohort: Cohort) -> Array:
        """From the cut-off to each subject's event, as (draw, subject); infinite if it has none."""
        offsets, origin = self.offsets(cohort), cohort.start.clip(0)

        def compute(curves: Curves, batch: Batch) -> Array:
            exits, fate = self._fates(cohort, curves, batch)
            exits += np.take(offsets[batch.draws], batch.rows, axis=1) - origin[batch.rows]
            return np.where(self.is_counted(fate), exits, np.inf) if np.ndim(fate) else exits

        return self.evaluate(cohort, 1, compute)[..., 0]

    def chances(self, cohort: Cohort, waits: Array) -> Array:
        """P(a subject's event is seen within each sorted wait), as (draw, row, wait).

        The waits are shared by the rows, or are (row, wait).
        """
        origin = cohort.start.clip(0)[:, None]
        spans = (waits - cohort.offset[:, None]).clip(max=self.max_time - origin)
        has_begun, spans = spans >= 0, spans.clip(0)

        def risk(curves: Curves, rows: Array, spans: Array) -> Array:
            start, ends = cohort.start[rows], origin[rows] + spans
            if self.cause:
                return curves.incidence(start, ends)[..., self.cause - 1]
            return -np.expm1(curves.log_survival(ends) - curves.log_survival_from(start[:, None]))

        def compute(curves: Curves, batch: Batch) -> Array:
            own, rate = spans[batch.rows], self.dropout[batch.draws, None, None]
            seen = risk(curves, batch.rows, own) * np.exp(-rate * own)
            if self.dropout.any():  # by parts, add the risk up to the time of a dropout before then
                reach = own.clip(max=_DEEPEST / self.dropout.min())
                for share, weight in zip(*_quadrature(), strict=True):
                    at = share * reach
                    seen += (
                        risk(curves, batch.rows, at) * np.exp(-rate * at) * rate * weight * reach
                    )
            return np.maximum.accumulate(seen * has_begun[batch.rows], axis=2)

        return self.evaluate(cohort, spans.shape[1], compute)


def _quadrature() -> tuple[Array, Array]:
    widths = np.diff(_PANELS)[:, None]
    return (_PANELS[:-1, None] + widths * (_NODES + 1) / 2).ravel(), (widths * _WEIGHTS / 2).ravel()


@compiled
def _exponentials(keys: Array, subjects: Array) -> Array:
    result = np.empty((len(keys), len(subjects)))
    for draw in range(len(keys)):
        key, row = keys[draw], result[draw]
        for i in range(len(subjects)):
            row[i] = -positive_log(uniform_at(key, subjects[i]))
    return result


@dataclass(frozen=True)
class Subjects:
    """Subjects who each get a time of their own, which is the same in every question."""

    future: Future
    cohort: Cohort

    @cached_property
    def _held(self) -> Array:
        return self.future.waits(self.cohort)

    def _blocks(self) -> Iterator[Array]:
        count, size = self.future.fit.count, len(self.cohort)
        if count * size <= _HELD_VALUES:
            yield self._held
            return
        for draws in batches(count, _BLOCK_VALUES // size):
            yield self.future.part(draws).waits(self.cohort)

    def _reduced(self, reduce: Callable[[Array], Array]) -> Array:
        """Over slices of the draws that stay in the cache."""
        size = max(200_000 // len(self.cohort), 1)
        pieces = (
            in_threads(reduce, [own[at] for at in batches(len(own), size)])
            for own in self._blocks()
        )
        return np.concatenate([piece for block in pieces for piece in block])

    def events(self, waits: Array) -> Array:
        return self._reduced(lambda own: _tally(own, waits))

    def time_to(self, ranks: Array) -> Array:
        def nth(own: Array) -> Array:
            return np.sort(np.partition(own, ranks.max() - 1)[:, : ranks.max()])[:, ranks - 1]

        return self._reduced(nth).clip(0)


@compiled
def _tally(waits: Array, limits: Array) -> Array:
    result = np.zeros((len(waits), len(limits)), np.int64)
    for draw in range(len(waits)):
        own = waits[draw]
        for k in range(len(limits)):
            count, limit = 0, limits[k]
            for i in range(len(own)):
                count += own[i] <= limit
            result[draw, k] = count
    return result


@dataclass(frozen=True)
class Batches:
    """Rows of many subjects, whose events are counted by binomial draws and have no times."""

    future: Future
    cohort: Cohort

    def events(self, waits: Array) -> Array:
        """One path of the count through the sorted waits, for each draw."""
        found = []
        for draws in batches(
            self.future.fit.count, _BLOCK_VALUES // len(self.cohort) // len(waits)
        ):
            own = self.future.part(draws)
            chances, keys = own.chances(self.cohort, waits), branches(own.keys, _COUNTS)
            found.append(_counted(keys, self.cohort.counts, chances))
        return np.concatenate(found)


@compiled
def _counted(keys: Array, sizes: Array, chances: Array) -> Array:
    result, stream = np.zeros((len(keys), chances.shape[2]), np.int64), np.empty(1, np.uint64)
    for draw in range(len(keys)):
        for row in range(len(sizes)):
            stream[0], count, before = branch(keys[draw], row), 0, 0.0
            for k in range(chances.shape[2]):
                chance = chances[draw, row, k]
                if chance > before:
                    count += binomial(stream, sizes[row] - count, (chance - before) / (1 - before))
                result[draw, k], before = result[draw, k] + count, chance
    return result


def time_to_by_counts(
    events: Callable[[Array], Array], ranks: Array, scale: float, keys: Array
) -> Array:
    """The waits for some counts, from their paths on a grid that is fine where they cross.

    Within a cell of the grid, events are taken to be spread evenly.
    """
    coarse = np.append(0.0, scale * 2.0 ** np.arange(-14, 11))
    cell = (events(coarse)[..., None] < ranks).sum(axis=1)
    if not (inside := cell[(cell > 0) & (cell < len(coarse))]).size:
        return np.where(cell == 0, 0.0, np.inf)
    low, high = np.quantile(inside, [0.005, 0.995], method="nearest")
    ends = coarse[low - 1] or coarse[low] / 64, coarse[high]
    grid = np.union1d(coarse, np.geomspace(*ends, max(33, 8 * (high - low + 1) + 1))[1:-1])
    counts, draws = events(grid), np.arange(len(keys))[:, None]
    cell = (counts[..., None] < ranks).sum(axis=1)
    at = cell.clip(1, len(grid) - 1)
    before, after = counts[draws, at - 1], counts[draws, at]
    chance = uniforms(branches(keys, _RATES), np.array([2]))
    part = special.betaincinv(ranks - before, after - ranks + 1, chance)
    waits = grid[at - 1] + part * (grid[at] - grid[at - 1])
    return np.where(cell == 0, 0.0, np.where(cell == len(grid), np.inf, waits))
