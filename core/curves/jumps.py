"""Lists of the jumps of some draws' curves."""

import math
from typing import NamedTuple

import numpy as np

from ..numerics.arrays import Array
from ..numerics.compiling import allocation_free, compiled

LARGEST_JUMP = 1e6
"""Larger jumps in −log S are cut to this. S is 0 either way, and later sums keep their digits."""


class Jumps(NamedTuple):
    """Jumps of −log S in time order. Those of draw i are at offsets[i] up to offsets[i + 1].

    A jump's label picks the weight that multiplies it. Jumps at one time act one after another.
    """

    offsets: Array
    time: Array
    size: Array
    label: Array

    @classmethod
    def from_matrix(cls, time: Array, size: Array, label: Array | int = 0) -> "Jumps":
        """From sizes as (draw, jump), and times and labels that broadcast to that."""
        offsets = np.arange(len(size) + 1) * size.shape[1]
        times, labels = (np.broadcast_to(part, size.shape) for part in (time, label))
        return cls(offsets, times.flatten(), size.ravel(), labels.astype(np.int16).ravel())

    @property
    def draw(self) -> Array:
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))


@compiled
def merge(first: Jumps, second: Jumps) -> Jumps:
    """Both lists in time order. At equal times `first` acts first."""
    count = len(first.time) + len(second.time)
    time, size, label = np.empty(count), np.empty(count), np.empty(count, np.int16)
    at = np.uint64(0)
    for draw in range(len(first.offsets) - 1):
        i, last = np.uint64(first.offsets[draw]), np.uint64(first.offsets[draw + 1])
        for j in range(second.offsets[draw], second.offsets[draw + 1] + 1):
            more = j < second.offsets[draw + 1]
            limit = second.time[j] if more else math.inf
            while i < last and not first.time[i] > limit:
                time[at], size[at], label[at] = first.time[i], first.size[i], first.label[i]
                i, at = i + np.uint64(1), at + np.uint64(1)
            if more:
                time[at], size[at], label[at] = limit, second.size[j], second.label[j]
                at += np.uint64(1)
    return Jumps(first.offsets + second.offsets, time, size, label)


def merge_shared(time: Array, size: Array, others: Jumps, label: int) -> Jumps:
    """The same, where the first jumps are at times that all draws share, and all have one label."""
    count = size.size + len(others.time)
    offsets = others.offsets + len(time) * np.arange(len(others.offsets))
    merged = Jumps(offsets, np.empty(count), np.empty(count), np.full(count, label, np.int16))
    before = np.searchsorted(time, others.time, "right")
    _interleave(time[None], others.time, others.offsets, before, merged.time)
    _interleave(size, others.size, others.offsets, before, merged.size)
    return merged


@allocation_free
def _interleave(shared: Array, others: Array, offsets: Array, before: Array, out: Array) -> None:
    at = 0
    for draw in range(len(offsets) - 1):
        own, done = shared[draw % len(shared)], 0
        for j in range(offsets[draw], offsets[draw + 1] + 1):
            is_last = j == offsets[draw + 1]
            stop = len(own) if is_last else max(before[j], done)
            for i in range(stop - done):
                out[np.uint64(at + i)] = own[np.uint64(done + i)]
            at, done = at + stop - done, stop
            if not is_last:
                out[at], at = others[j], at + 1
