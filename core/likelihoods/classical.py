"""The classical Cox likelihood and its derivatives, under four rules for tied times.

"breslow" and "efron" are partial likelihoods. "grouped" is the complementary log-log model with a
free hazard at each death time, which the Bayesian models tend to in large risk sets whatever the
ties. "ranks" is the likelihood of `ranks`, which has no such parameters to bias it in small ones.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..data.risk_sets import RiskSets
from ..numerics.arrays import Array
from .ranks import RankLikelihood
from .scaled_weights import Weights

TIES = ("efron", "breslow", "grouped", "ranks")
_MANY_TIES = 10


class CoxTerms(NamedTuple):
    log_likelihood: float
    score: Array
    information: Array
    size: Array  # by death time: the baseline's jump in −log S
    variance: Array  # of that jump, at known coefficients
    drift: Array  # minus its derivative in the coefficients, as (coefficient, death time)


class _Parts(NamedTuple):
    """`residuals` is (coefficient, death). `information` takes a weight for each death time."""

    log_likelihood: float
    residuals: Array
    information: Callable[[Array], Array]
    size: Array
    variance: Array
    drift: Array


class CoxLikelihood:
    """The likelihood and its derivatives. `design` and `offset` are in the risk sets' order."""

    def __init__(self, sets: RiskSets, design: Array, offset: Array, ties: str) -> None:
        self.sets, self.design, self.offset, self.ties = sets, design, offset, ties
        self.time = np.repeat(np.arange(len(sets.deaths)), sets.deaths)  # of each death
        self.dead_design = design[:, sets.dead]

    def __call__(self, coef: Array) -> CoxTerms:
        moments = self._moments(coef)
        parts = (self._grouped if self.ties in ("grouped", "ranks") else self._partial)(*moments)
        terms = parts.residuals.sum(axis=1), parts.information(np.ones(len(parts.size)))
        value, per_unit = parts.log_likelihood, np.exp(-moments[0].log_unit.clip(-300))
        if self.ties == "ranks":
            value, *rest = self._ranks(coef, terms[1])
            terms = rest[0], rest[1]
        steps = parts.size * per_unit, parts.variance * per_unit**2, parts.drift * per_unit
        return CoxTerms(value, *terms, *steps)

    def residuals_and_information(
        self, coef: Array, emphases: list[Array]
    ) -> tuple[Array, list[Array]]:
        """Schoenfeld's residuals, and the information with the death times weighted each way.

        Many ties bias a partial likelihood's, so there they are the grouped-time likelihood's.
        """
        moments, many = self._moments(coef), self.sets.deaths >= _MANY_TIES
        few = self._partial(*moments)
        rest = self._grouped(*moments) if many.any() else few
        matrices = [few.information(w * ~many) + rest.information(w * many) for w in emphases]
        return np.where(many[self.time], rest.residuals, few.residuals), matrices

    def _moments(self, coef: Array) -> tuple[Weights, Array, Array]:
        """The weights, and the sums of w and w·x over the dying and over the surviving."""
        weights = Weights(self.sets, coef @ self.design + self.offset, self.time)
        moments = np.empty((2, len(coef) + 1, len(self.sets.deaths)))
        for index, values in enumerate([np.ones(len(self.offset)), *self.design]):
            moments[:, index] = weights.sums(values)
        return weights, moments[0], moments[1]

    def _by_time(self, values: Array) -> Array:
        totals = [np.bincount(self.time, row, len(self.sets.deaths)) for row in values]
        return np.reshape(totals, (len(values), len(self.sets.deaths)))

    def _second_moment(self, weights: Weights, by_death_time: Array, by_death: Array) -> Array:
        exposure = weights.exposure(by_death_time)
        exposure[self.sets.dead] += by_death
        return (self.design * exposure) @ self.design.T

    def _partial(self, weights: Weights, dying: Array, surviving: Array) -> _Parts:
        deaths, time = self.sets.deaths, self.time
        rank = np.arange(len(time)) - (np.cumsum(deaths) - deaths)[time]
        share = 1 - rank / deaths[time] * (self.ties == "efron")  # of its ties, still at risk
        sums = surviving[:, time] + share * dying[:, time]
        step, mean = 1 / sums[0], sums[1:] / sums[0]
        size, variance, own = self._by_time(np.array([step, step**2, share * step]))

        def information(emphasis: Array) -> Array:
            by_death = weights.own * (own * emphasis)[time]
            second = self._second_moment(weights, size * emphasis, by_death)
            return second - (mean * emphasis[time]) @ mean.T

        value = float((weights.eta[self.sets.dead] - weights.log_unit[time] + np.log(step)).sum())
        drift = self._by_time(mean * step)
        return _Parts(value, self.dead_design - mean, information, size, variance, drift)

    def _grouped(self, weights: Weights, dying: Array, surviving: Array) -> _Parts:
        sets, time, own = self.sets, self.time, weights.own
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

        def information(emphasis: Array) -> Array:
            second = self._second_moment(weights, size * emphasis, bend * emphasis[time])
            return second - (cross * emphasis / curvature) @ cross.T

        value = float(np.log(-np.expm1(-x))[finite[time]].sum() - size @ rest)
        residuals = (self.dead_design - (surviving[1:] / rest)[:, time]) * pull
        steps = np.where(finite, size, np.inf), size**2 / curvature, size * cross / curvature
        return _Parts(value, residuals, information, *steps)

    def _ranks(self, coef: Array, rough: Array) -> tuple[float, Array, Array]:
        """The information is by differences, with steps that suit a `rough` value of it."""

        def at(point: Array) -> tuple[float, Array]:
            eta, gradient = point @ self.design + self.offset, np.zeros(len(self.offset))
            (value,) = RankLikelihood(self.sets)(eta[None], {}, gradient)
            return value, self.design @ gradient

        steps = 1e-3 / np.sqrt(np.abs(np.diag(rough)) + 1.0)
        changes = [at(coef - step)[1] - at(coef + step)[1] for step in np.diag(steps)]
        information = np.reshape(changes, rough.shape) / (2 * steps[:, None])
        return *at(coef), (information + information.T) / 2
