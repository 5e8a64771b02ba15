"""Sums over risk sets in logs, for weights that differ too much to be added as they are.

Each row is at risk in a run of slots. A run is cut at the point where its ends first differ in
binary, so that both parts are running sums from that point, and nothing is ever subtracted.
"""

import math
from typing import NamedTuple

import numpy as np

from .arrays import Array
from .compiling import compiled, inlined


class Spans(NamedTuple):
    """Row i covers the slots from `first[i]` to `last[i]`. `level` is −1 where it covers none."""

    first: Array
    last: Array
    level: Array
    slots: int

    @classmethod
    def of(cls, first: Array, stop: Array, slots: int) -> "Spans":
        level = np.where(first < stop, np.frexp(first ^ (stop - 1))[1], -1)
        return cls(first.astype(np.int64), stop.astype(np.int64) - 1, level.astype(np.int64), slots)


@inlined
def _add(a: float, b: float) -> float:
    high, low = max(a, b), min(a, b)
    return high + math.log1p(math.exp(low - high)) if low > high - 40.0 else high


@compiled
def log_totals(spans: Spans, by_row: Array) -> Array:
    """For each slot, the log of the sum of exp(`by_row`) over the rows that cover it."""
    result = np.full(spans.slots, -math.inf)
    for level in range(spans.level.max() + 1):
        marks, half = np.full(spans.slots, -math.inf), (1 << level) >> 1
        for i in range(len(by_row)):
            if spans.level[i] == level:
                own = marks if level else result
                own[spans.first[i]] = _add(own[spans.first[i]], by_row[i])
                marks[spans.last[i]] = _add(marks[spans.last[i]], by_row[i])
        for middle in range(half, spans.slots if level else 0, 1 << level):
            for start, stop, step in (
                (middle - half, middle, 1),
                (min(middle + half, spans.slots) - 1, middle - 1, -1),
            ):
                total = -math.inf
                for k in range(start, stop, step):
                    total = _add(total, marks[k])
                    result[k] = _add(result[k], total)
    return result


@compiled
def log_along(spans: Spans, by_slot: Array) -> Array:
    """The transpose: for each row, the log of the sum of exp(`by_slot`) over its slots."""
    result = np.full(len(spans.first), -math.inf)
    for level in range(spans.level.max() + 1):
        sums, half = by_slot.copy(), (1 << level) >> 1
        for middle in range(half, spans.slots if level else 0, 1 << level):
            for k in range(middle - 2, middle - half - 1, -1):
                sums[k] = _add(sums[k], sums[k + 1])
            for k in range(middle + 1, min(middle + half, spans.slots)):
                sums[k] = _add(sums[k], sums[k - 1])
        for i in range(len(result)):
            if spans.level[i] == level:
                result[i] = _add(sums[spans.first[i]], sums[spans.last[i]] if level else -math.inf)
    return result


def shared_out(spans: Spans, eta: Array, log_total: Array, amounts: Array) -> Array:
    """Each row's part of the slots' amounts, which are not negative, in proportion to exp(η)."""
    with np.errstate(divide="ignore", invalid="ignore"):
        per_weight = np.where(np.isfinite(log_total), np.log(amounts.clip(0)) - log_total, -np.inf)
    return np.exp(eta + log_along(spans, per_weight))
