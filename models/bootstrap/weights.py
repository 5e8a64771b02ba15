"""The bootstrap's random weights. A saved fit regenerates them, so this is part of the format.

A unit's weight is a gamma variable, so the weights' shares are Dirichlet. With few clusters that is
too narrow, as a normal interval is where a t interval is due. So a cluster with G peers gets the
shape (χ² − 1) / G, on G − 2 degrees of freedom, at a quantile that each draw takes afresh. The
mean of equal clusters then has the variance that gives Student's t.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...core.data.design import group_means
from ...core.data.risk_sets import RiskSets
from ...core.data.survival_data import SurvivalData
from ...core.data.weighting import random_factor
from ...core.numerics.arrays import WIDEST_PREDICTOR, Array, counted_quantile
from ...core.numerics.compiling import compiled
from ...core.numerics.streams import branch, exponential, gamma, normal, uniform
from ...core.numerics.vector_maths import one_minus_exp

_LEAST_SHAPE, _LEAST_FREEDOM = 0.05, 0.5
_LEAST_PSEUDO_SHARE = 1e-3
_FEWEST_ROWS = 100


class Leverage(NamedTuple):
    """What one cause's fitted model expects of each row, in the order of the data."""

    is_used: Array  # whether it is ever at risk of an event
    exposure: Array  # the row's weight, times the baseline's hazard while it is at risk
    share: Array  # of the expected events
    whitened: Array  # covariates within strata, with covariance 1 under `share`

    @classmethod
    def of(cls, data: SurvivalData, sets: RiskSets, eta: Array) -> "Leverage":
        """An event that was certain says nothing of the coefficients, and is not counted.

        Such are those that nobody survives, and those of an outlier who outweighs all other rows.
        Pseudo-deaths there would pin the coefficients to their estimate.
        """
        risk, counts = np.exp(eta.clip(-WIDEST_PREDICTOR, WIDEST_PREDICTOR)), data.outcome.counts
        steps = sets.deaths / np.add(*sets.sums(risk[sets.order]))
        is_used = _exposure(sets, np.ones(len(steps)), len(data)) > 0
        distance = np.abs(eta - counted_quantile(eta, counts, np.array([0.5]), lower=True))
        is_near = distance < np.log(max(counts.sum(), _FEWEST_ROWS))
        exposure = _exposure(sets, steps * (sets.survivors > 0), len(data)) * is_near * is_used
        if not exposure.any():
            is_near &= np.isin(np.arange(len(data)), sets.order)
            exposure = data.weighted.counts * data.design.emphasis * is_near
            is_used |= is_near
        share = exposure * risk / (exposure @ risk)
        stratum, design = data.rows.stratum, data.rows.design / data.design.spread[:, None]
        centred = design - group_means(design, stratum, share + 1e-300)[:, stratum]
        values, vectors = np.linalg.eigh((centred * share) @ centred.T)
        return cls(is_used, exposure, share, (vectors / np.sqrt(values.clip(1e-12))).T @ centred)

    @property
    def pseudo_deaths(self) -> Array:
        """Half of each row's leverage, as in Firth's correction. Each arm gets half a death."""
        return 0.5 * self.share * (1 + (self.whitened**2).sum(axis=0))


def _exposure(sets: RiskSets, steps: Array, rows: int) -> Array:
    """Each row's weight, times the sum of `steps` over the death times at which it is at risk."""
    by_row, exposure = sets.spread(steps).clip(0), np.zeros(rows)
    by_row[sets.dead] += steps[sets.death_of] * sets.layout.copies[sets.dead]
    exposure[sets.order] = by_row
    return exposure


def scarcity_of_clusters(data: SurvivalData, by_cause: Sequence[Leverage]) -> Array:
    """For each cluster, 1 / the effective number of its peers. Empty if each is one subject.

    A subject whose events recur is a cluster of them.

    Its peers are all clusters or, if fewer, twice those of its group, as a contrast has two. In a
    regression the groups are the sides of each covariate with two values, and otherwise the strata.
    """
    cluster = data.weighting.clusters
    if data.recurs and not data.outcome.is_counted:
        cluster = data.units.of_row
    elif cluster is None or cluster.max() + 1 == np.ceil(data.subject_counts).sum():
        return np.zeros(0)
    events = data.outcome.events_by_cause
    size = np.average([own.share for own in by_cause], axis=0, weights=events + 0.5)
    size += 1e-9 * data.weighted.counts / data.weighted.total  # for a group without events

    def within(group: Array) -> Array:
        share = size / np.bincount(group, size)[group]
        pair = pd.factorize(cluster * (group.max() + 1) + group)[0]
        by_group = np.bincount(group, share * np.bincount(pair, share)[pair])
        return np.bincount(cluster, size * by_group[group]) / np.bincount(cluster, size)

    sides = (1 * (x > x.min()) for x in data.rows.design if ((x == x.min()) | (x == x.max())).all())
    groups = sides if data.design.coefficients else [data.rows.stratum]
    return np.max([within(0 * cluster), *(within(group) / 2 for group in groups)], axis=0)


@compiled
def cluster_factors(keys: Array, clusters: Array, scarcity: Array) -> Array:
    """As `random_factors`, but with the random shapes that allow for few clusters."""
    factors, stream = np.empty((len(keys), len(clusters))), np.empty(1, np.uint64)
    for draw in range(len(keys)):
        stream[0] = branch(keys[draw], -2)
        score = normal(stream)
        for i in range(len(clusters)):
            h = scarcity[clusters[i]]
            freedom = max(1.0 / h - 2.0, _LEAST_FREEDOM)
            spread = math.sqrt(2.0 / (9.0 * freedom))  # Wilson and Hilferty's quantile
            shape = max(h * (freedom * (1.0 - spread**2 + score * spread) ** 3 - 1.0), _LEAST_SHAPE)
            factors[draw, i] = random_factor(keys[draw], clusters[i], shape, stream)
    return factors


@compiled
def draw_pseudo_deaths(running: Array, weights: Array, stream: Array) -> Array:
    """A gamma process on the rows, whose expectation has these `running` totals, by its sticks."""
    deaths, total = np.zeros(len(running)), running[-1]
    whole, left = gamma(stream, total), 1.0
    while left > 0.0:
        taken = (
            left * one_minus_exp(exponential(stream) / total)
            if left > _LEAST_PSEUDO_SHARE
            else left
        )
        row = np.searchsorted(running, uniform(stream) * total)
        deaths[row], left = deaths[row] + whole * taken * weights[row], left - taken
    return deaths


def effective_weight(data: SurvivalData, stratum: Array, power: int = 1) -> Array:
    """Σw^(power + 1) / Σw^power in each stratum.

    At 1 it is the weight of a subject, had all been sampled alike. At 2 it is the weight of the
    events that make up the variance, which are those that a small sample is likely to lack.
    Rows count by their time at risk, so that splitting follow-up changes nothing.
    """
    outcome, weights = data.outcome, np.ones(len(data)) if data.weights is None else data.weights
    time = outcome.time - outcome.entry.clip(0)
    mass = weights**power * outcome.counts * (time / (time.max() or 1.0) + 1e-12)
    return np.bincount(stratum, mass * weights) / np.bincount(stratum, mass)
