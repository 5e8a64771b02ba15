"""The share of comparable pairs that a score puts in the right order, and each row's influence."""

from typing import NamedTuple

import numpy as np

from ...core.numerics.arrays import Array, group_rows
from ...core.numerics.compiling import compiled


class Ranking(NamedTuple):
    """Each row's place by its prediction, and its fold. Rows of different folds make no pair.

    Their predictions come from different fits, and a fit moves against the outcomes that it lacks.
    """

    rank: Array
    fold: Array

    @classmethod
    def of(cls, values: Array, fold: Array) -> "Ranking":
        return cls(np.unique(values, return_inverse=True)[1], fold)


class Pairs(NamedTuple):
    """Each event is paired with each row whose `until` is not below its `time`.

    All have a value for each row, and a weight of 0 leaves the row out of that role.
    """

    time: Array
    as_event: Array
    until: Array
    as_other: Array


class Concordance(NamedTuple):
    """The influences are derivatives in the log of a weight, as (set of pairs, row)."""

    estimate: float
    of_events: Array
    of_others: Array

    @property
    def influence(self) -> Array:
        return (self.of_events + self.of_others).sum(axis=0)


def order_keys(*times: Array) -> Array:
    """Even whole numbers in the order of the times. One more stands for "just after"."""
    return 2 * np.unique(np.concatenate(times), return_inverse=True)[1].reshape(len(times), -1)


def concordance(ranking: Ranking, *sets: Pairs) -> Concordance:
    """A pair is in order if the event has the higher rank. A tie counts for half."""
    by_event, by_other = np.empty((2, len(sets), 2, len(ranking.rank)))
    for rows in filter(len, group_rows(ranking.fold, 1)):
        rank = ranking.rank[rows]
        for k, whole in enumerate(sets):
            time, as_event, until, as_other = (part[rows] for part in whole)
            by_event[k][:, rows] = as_event * _sums(until, rank, as_other, time)
            by_other[k][:, rows] = as_other * _sums(-time, rank.max() - rank, as_event, -until)
    ordered, total = by_event.sum(axis=(0, 2))
    with np.errstate(all="ignore"):
        estimate = ordered / total if total > 1e-12 * np.abs(by_event).max() else np.nan
        return Concordance(
            estimate, *((own[:, 0] - estimate * own[:, 1]) / total for own in (by_event, by_other))
        )


def _sums(keys: Array, rank: Array, weights: Array, asked: Array) -> Array:
    return _sweep(keys, rank, weights, asked, np.argsort(-keys), np.argsort(-asked))


@compiled
def _sweep(
    keys: Array, rank: Array, weights: Array, asked: Array, by_key: Array, by_asked: Array
) -> Array:
    """For each row, over those whose key is not below its own `asked`: the weight of those of lower
    rank with half of those tied, and the weight of all. The sums by rank are in a Fenwick tree.
    """
    result, tree = np.empty((2, len(rank))), np.zeros(rank.max() + 2)
    tied, total, added = np.zeros(len(tree)), 0.0, 0
    for row in by_asked:
        while added < len(keys) and keys[by_key[added]] >= asked[row]:
            weight, node = weights[by_key[added]], rank[by_key[added]] + 1
            tied[node - 1] += weight
            total, added = total + weight, added + 1
            while weight and node < len(tree):
                tree[node] += weight
                node += node & -node
        below, node = tied[rank[row]] / 2, rank[row]
        while node:
            below += tree[node]
            node -= node & -node
        result[0, row], result[1, row] = below, total
    return result
