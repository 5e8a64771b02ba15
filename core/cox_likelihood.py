"""The classical Cox likelihood and its derivatives, under three rules for tied times.

"breslow" and "efron" are partial likelihoods. "grouped" is the complementary log-log model with a
free hazard at each death time, which the Bayesian models tend to whatever the ties.
"""

from typing import NamedTuple

import numpy as np

from .arrays import Array
from .risk_sets import RiskSets

TIES = ("efron", "breslow", "grouped")


class CoxTerms(NamedTuple):
    log_likelihood: float
    score: Array
    information: Array
    size: Array  # by death time: the baseline's jump in −log S
    variance: Array  # of that jump, at known coefficients
    drift: Array  # minus its derivative in the coefficients, as (coefficient, death time)


class CoxLikelihood:
    """The likelihood and its derivatives. `design` and `offset` are in the risk sets' order."""

    def __init__(self, sets: RiskSets, design: Array, offset: Array, ties: str) -> None:
        self.sets, self.design, self.offset, self.ties = sets, design, offset, ties
        self.time = np.repeat(np.arange(len(sets.deaths)), sets.deaths)  # of each death
        self.dead_design = design[:, sets.dead]

    def __call__(self, coef: Array) -> CoxTerms:
        rule = self._grouped if self.ties == "grouped" else self._partial
        return rule(*self._moments(coef))

    def _moments(self, coef: Array) -> tuple[Array, Array, Array, Array]:
        """η, the weights, and the sums of w and w·x over the dying and over the surviving."""
        eta = np.clip(coef @ self.design + self.offset, -300, 300)
        weight = np.exp(eta)
        moments = np.empty((2, len(coef) + 1, len(self.sets.deaths)))
        for index, values in enumerate([1.0, *self.design]):
            moments[:, index] = self.sets.sums(weight * values)
        return eta, weight, moments[0], moments[1]

    def residuals_and_information(
        self, coef: Array, emphases: list[Array]
    ) -> tuple[Array, list[Array]]:
        """Schoenfeld's residuals, and the information with the death times weighted each way."""
        _, weight, dying, surviving = self._moments(coef)
        share, step, mean = self._risk_set_means(dying, surviving)
        matrices = [self._information(weight, share, step, mean, by_time) for by_time in emphases]
        return self.dead_design - mean, matrices

    def _risk_set_means(self, dying: Array, surviving: Array) -> tuple[Array, Array, Array]:
        """For each death: the share of its ties still at risk, 1 / total weight, the mean x."""
        deaths, time = self.sets.deaths, self.time
        rank = np.arange(len(time)) - (np.cumsum(deaths) - deaths)[time]
        share = 1 - rank / deaths[time] * (self.ties == "efron")
        sums = surviving[:, time] + share * dying[:, time]
        return share, 1 / sums[0], sums[1:] / sums[0]

    def _information(
        self, weight: Array, share: Array, step: Array, mean: Array, emphasis: Array
    ) -> Array:
        size, own = self._by_time(np.array([step, share * step])) * emphasis
        exposure = self.sets.spread(size)
        exposure[self.sets.dead] += own[self.time]
        return (self.design * (weight * exposure)) @ self.design.T - (
            mean * emphasis[self.time]
        ) @ mean.T

    def _by_time(self, values: Array) -> Array:
        totals = [np.bincount(self.time, row, len(self.sets.deaths)) for row in values]
        return np.reshape(totals, (len(values), len(self.sets.deaths)))

    def _partial(self, eta: Array, weight: Array, dying: Array, surviving: Array) -> CoxTerms:
        share, step, mean = self._risk_set_means(dying, surviving)
        size, variance = self._by_time(np.array([step, step**2]))
        information = self._information(weight, share, step, mean, np.ones(len(size)))
        value = float((eta[self.sets.dead] + np.log(step)).sum())
        score = (self.dead_design - mean).sum(axis=1)
        return CoxTerms(value, score, information, size, variance, self._by_time(mean * step))

    def _grouped(self, eta: Array, weight: Array, dying: Array, surviving: Array) -> CoxTerms:
        sets, time, own = self.sets, self.time, weight[self.sets.dead]
        # Where nobody survives, the hazard is 1 and says nothing of the coefficients.
        finite = sets.survivors > 0
        rest = np.where(finite, surviving[0], dying[0])
        size = np.log1p(dying[0] / rest) * sets.deaths / dying[0]  # exact for equal weights
        for _ in range(100):
            x = np.clip(size[time] * own, 1e-300, 700)
            pull = x / np.expm1(x) * finite[time]
            bend = pull * (pull + x - 1)
            total, curvature = self._by_time(np.array([pull, bend]))
            curvature += size * rest
            change = np.clip((total - size * rest) / curvature, -2, 2) * finite
            if np.abs(change).max(initial=0) < 1e-11:
                break
            size = size * np.exp(change)
        size = size * finite
        cross = self._by_time(self.dead_design * bend) + size * surviving[1:]
        exposure = weight * sets.spread(size)
        score = self.dead_design @ pull - self.design @ exposure
        exposure[sets.dead] += bend
        information = (self.design * exposure) @ self.design.T - (cross / curvature) @ cross.T
        value = float(np.log(-np.expm1(-x))[finite[time]].sum() - size @ rest)
        variance, drift = size**2 / curvature, size * cross / curvature
        return CoxTerms(value, score, information, np.where(finite, size, np.inf), variance, drift)
