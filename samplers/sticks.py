"""Sethuraman's sticks: their weights, their order, and how many are enough."""

import math

import numpy as np
from scipy.special import gammaln

from ..core.numerics.arrays import Array
from ..core.numerics.compiling import compiled
from ..core.numerics.streams import exponential, gamma, log_gamma, uniform
from .splits import log_shares


def sticks_needed(clusters: int, rows: int, concentration: float, tolerance: float) -> int:
    """A truncation with room for `clusters` atoms that the data pin down.

    Beyond those, m sticks leave an expected share (c / (c + 1))^m of the prior's mass. Here
    rows · max(c, 1) times that share is at most `tolerance`.
    """
    spare = math.log(rows * max(concentration, 1.0) / tolerance) / math.log1p(1 / concentration)
    return clusters + 1 + math.ceil(spare)


def log_partition_odds(concentration: Array, clusters: int, rows: Array) -> Array:
    """The part of a partition's probability that depends on c; `rows` has each stratum's size."""
    c = concentration[:, None]
    return clusters * np.log(concentration) + (gammaln(c) - gammaln(c + rows)).sum(axis=1)


def log_weights(logits: Array) -> Array:
    """From the logits of K − 1 breaks; the last stick takes what is left."""
    taken, left = log_shares(logits)
    zero = np.zeros((*logits.shape[:-1], 1))
    return np.concatenate([taken, zero], -1) + np.concatenate([zero, np.cumsum(left, -1)], -1)


@compiled
def stick_shapes(counts: Array, concentration: float) -> Array:
    """The beta shapes of the breaks, given how many observations each stick holds."""
    shapes, later = np.empty((len(counts) - 1, 2)), 0.0
    for stick in range(len(counts) - 2, -1, -1):
        later += counts[stick + 1]
        shapes[stick, 0], shapes[stick, 1] = 1.0 + counts[stick], concentration + later
    return shapes


@compiled
def size_biased_labels(sizes: Array, concentration: float, sticks: int, stream: Array) -> Array:
    """A stick for each cluster, from the untruncated law of the labels given the partition.

    Empty clusters get −1. The result is empty if a cluster would land on the last stick or later.
    """
    labels, weights = np.full(len(sizes), -1), np.zeros(len(sizes))
    arrivals, occupied = np.full(len(sizes), math.inf), 0
    for cluster in range(len(sizes)):
        if sizes[cluster] > 0:
            weights[cluster] = gamma(stream, float(sizes[cluster]))
            arrivals[cluster], occupied = exponential(stream) / weights[cluster], occupied + 1
    order = np.argsort(arrivals)[:occupied]
    waiting = np.zeros(occupied + 1)
    for rank in range(occupied - 1, -1, -1):
        waiting[rank] = waiting[rank + 1] + weights[order[rank]]
    unseen, stick = math.exp(log_gamma(stream, concentration)), 0
    for rank in range(occupied):
        while uniform(stream) * (unseen + waiting[rank]) < unseen:
            unseen, stick = unseen * math.exp(-exponential(stream) / concentration), stick + 1
        if stick >= sticks - 1:
            return labels[:0]
        labels[order[rank]], stick = stick, stick + 1
    return labels
