"""Efron's sum over the tied deaths, at a cost that grows with the log of their number."""

from typing import NamedTuple

import numpy as np

from ..numerics.arrays import Array

_EXACT, _NODES = 32, 8


class Slots(NamedTuple):
    """The terms of a partial likelihood: at `time`, `share` of those who die are still at risk."""

    time: Array
    share: Array
    size: Array  # the part of the time's deaths that the term stands for


def _ranks_within(lengths: Array) -> tuple[Array, Array]:
    owner = np.repeat(np.arange(len(lengths)), lengths)
    return owner, np.arange(len(owner)) - (np.cumsum(lengths) - lengths)[owner]


def efron_slots(tied: Array) -> Slots:
    """For the mean over k = 1, …, `tied` of a function of k / `tied`, at each death time.

    Past the first few, each run from k to 2k gets Gauss's rule for equally spaced points. The
    summand's pole is at a negative k, so the relative error is under 1e-11.
    """
    time, rank = _ranks_within(np.minimum(tied, _EXACT))
    owner, run = _ranks_within(np.ceil(np.log2(tied / _EXACT)).clip(0).astype(np.int64))
    before = _EXACT * 2.0**run
    length, order = np.minimum(before, tied[owner] - before)[:, None], np.arange(1, _NODES)
    jacobi = np.zeros((len(owner), _NODES, _NODES))
    jacobi[:, order, order - 1] = order * np.sqrt(
        (length**2 - order**2).clip(0) / (16 * order**2 - 4)
    )
    nodes, vectors = np.linalg.eigh(jacobi)
    time = np.append(time, np.repeat(owner, _NODES))
    points = np.append(rank + 1.0, before[:, None] + (length + 1) / 2 + nodes)
    sizes = np.append(np.ones(len(rank)), length * vectors[:, 0] ** 2)
    return Slots(time, points / tied[time], sizes / tied[time])
