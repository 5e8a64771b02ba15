"""The classical Cox likelihood and its derivatives, under four rules for tied times.

"breslow" and "efron" are partial likelihoods. "grouped" is the complementary log-log model with a
free hazard at each death time, which the Bayesian models tend to in large risk sets whatever the
ties. "ranks" is the likelihood of `ranks`, which has no such parameters to bias it in small ones.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..data.risk_sets import RiskSets
from ..numerics.arrays import Array
from .efron import Slots, efron_slots
from .ranks import RankLikelihood
from .scaled_weights import Weights

TIES = ("efron", "breslow", "grouped", "ranks")
MANY_TIES = 10
"""From this many deaths at one time on, the grouped-time rule is less biased than Efron's."""


class CoxTerms(NamedTuple):
    log_likelihood: float
    score: Array
    information: Array
    size: Array  # by death time: the baseline's jump in −log S
    variance: Array  # of that jump, at known coefficients
    drift: Array  # minus its derivative in the coefficients, as (coefficient, death time)


class _Parts(NamedTuple):
    """`residuals` is (coefficient, death). `information` takes a weight for each death time.

    So does `scores`, which gives the score's derivative in the log of each row's case weight, as
    (coefficient, row). `own_step` is the jump's derivative in that of each death.
    """

    log_likelihood: float
    residuals: Array
    information: Callable[[Array], Array]
    size: Array
    variance: Array
    drift: Array
    scores: Callable[[Array], Array]
    own_step: Array


class CoxLikelihood:
    """The likelihood and its derivatives. `design` and `offset` are in the risk sets' order."""

    def __init__(self, sets: RiskSets, design: Array, offset: Array, ties: str) -> None:
        self.sets, self.design, self.offset, self.ties = sets, design, offset, ties
        self.time = sets.death_of
        self.dead_design, self.copies = design[:, sets.dead], sets.layout.copies[sets.dead]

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

    def by_period(
        self, coef: Array, emphases: list[Array]
    ) -> tuple[Array, list[Array], Callable[[Array], Array]]:
        """Schoenfeld's residuals, the information with death times weighted each way, and `scores`.

        Many ties bias a partial likelihood's, so there they are the grouped-time likelihood's.
        """
        moments, many = self._moments(coef), self.sets.tied >= MANY_TIES
        few = self._partial(*moments)
        rest = self._grouped(*moments) if many.any() else few
        matrices = [few.information(w * ~many) + rest.information(w * many) for w in emphases]
        residuals = np.where(many[self.time], rest.residuals, few.residuals)
        return residuals, matrices, lambda w: few.scores(w * ~many) + rest.scores(w * many)

    def influence(self, coef: Array) -> tuple[Array, Array]:
        """The `scores` of the rows, and the `own_step` of the deaths."""
        moments = self._moments(coef)
        parts = (self._grouped if self.ties == "grouped" else self._partial)(*moments)
        per_unit = np.exp(-moments[0].log_unit.clip(-300))
        return parts.scores(np.ones(len(parts.size))), parts.own_step * per_unit[self.time]

    def _moments(self, coef: Array) -> tuple[Weights, Array, Array]:
        """The weights, and the sums of w and w·x over the dying and over the surviving."""
        weights = Weights(self.sets, coef @ self.design + self.offset)
        moments = np.empty((2, len(coef) + 1, len(self.sets.deaths)))
        for index, values in enumerate([np.ones(len(self.offset)), *self.design]):
            moments[:, index] = weights.sums(values)
        return weights, moments[0], moments[1]

    def _by_time(self, values: Array, time: Array) -> Array:
        totals = [np.bincount(time, row, len(self.sets.deaths)) for row in values]
        return np.reshape(totals, (len(values), len(self.sets.deaths)))

    def _scores(self, weights: Weights, size: Array, moment: Array, by_death: Array) -> Array:
        """At each time a survivor adds w · (`moment` − `size` · x)."""
        scores = np.reshape([weights.exposure(own) for own in moment], self.design.shape)
        scores -= self.design * weights.exposure(size)
        scores[:, self.sets.dead] += by_death
        return scores

    @cached_property
    def _slots(self) -> Slots:
        tied = self.sets.tied
        return efron_slots(tied if self.ties == "efron" else np.ones_like(tied))

    def _second_moment(self, weights: Weights, by_death_time: Array, by_death: Array) -> Array:
        exposure = weights.exposure(by_death_time)
        exposure[self.sets.dead] += by_death
        return (self.design * exposure) @ self.design.T

    def _partial(self, weights: Weights, dying: Array, surviving: Array) -> _Parts:
        (slot, share, part), time, own = self._slots, self.time, weights.own * self.copies
        deaths = self.sets.deaths[slot] * part
        sums = surviving[:, slot] + share * dying[:, slot]
        step, mean = deaths / sums[0], sums[1:] / sums[0]
        size, variance, borne = self._by_time(np.array([step, step / sums[0], share * step]), slot)
        drift, centre = (self._by_time(mean * factor, slot) for factor in (step, part))
        residuals = (self.dead_design - centre[:, time]) * self.copies

        def information(emphasis: Array) -> Array:
            second = self._second_moment(weights, size * emphasis, own * (borne * emphasis)[time])
            return second - (mean * (deaths * emphasis[slot])) @ mean.T

        def scores(emphasis: Array) -> Array:
            expected = (
                self.dead_design * borne[time] - self._by_time(mean * share * step, slot)[:, time]
            )
            by_death = (residuals - own * expected) * emphasis[time]
            return self._scores(weights, size * emphasis, drift * emphasis, by_death)

        value = self.copies @ (weights.eta[self.sets.dead] - weights.log_unit[time])
        value -= deaths @ np.log(sums[0])
        lost = np.bincount(slot, share * step / sums[0], len(size))
        own_step = self.copies * (size / self.sets.deaths)[time] - own * lost[time]
        return _Parts(float(value), residuals, information, size, variance, drift, scores, own_step)

    def _grouped(self, weights: Weights, dying: Array, surviving: Array) -> _Parts:
        sets, time, own = self.sets, self.time, weights.own
        # Where nobody survives, the hazard is 1 and says nothing of the coefficients.
        finite = sets.survivors > 0
        rest = np.where(finite, surviving[0], dying[0])
        size = np.log1p(dying[0] / rest) * sets.deaths / dying[0]  # exact for equal weights
        for _ in range(100):
            x = np.clip(size[time] * own, 1e-300, 700)
            each = x / np.expm1(x) * finite[time]
            pull, bend = self.copies * each, self.copies * each * (each + x - 1)
            total, curvature = self._by_time(np.array([pull, bend]), time)
            curvature += size * rest
            change = np.clip((total - size * rest) / curvature, -2, 2) * finite
            if np.abs(change).max(initial=0) < 1e-11:
                break
            size = size * np.exp(change)
        size = size * finite
        cross = self._by_time(self.dead_design * bend, time) + size * surviving[1:]

        def information(emphasis: Array) -> Array:
            second = self._second_moment(weights, size * emphasis, bend * emphasis[time])
            return second - (cross * emphasis / curvature) @ cross.T

        def scores(emphasis: Array) -> Array:
            centre = cross / curvature
            by_death = (self.dead_design - centre[:, time]) * pull * emphasis[time]
            return self._scores(weights, size * emphasis, centre * size * emphasis, by_death)

        value = float(np.log(-np.expm1(-x)) @ (self.copies * finite[time]) - size @ rest)
        residuals = (self.dead_design - (surviving[1:] / rest)[:, time]) * pull
        steps = np.where(finite, size, np.inf), size**2 / curvature, size * cross / curvature
        return _Parts(
            value, residuals, information, *steps, scores, pull * (size / curvature)[time]
        )

    def _ranks(self, coef: Array, rough: Array) -> tuple[float, Array, Array]:
        """The information is by differences, with steps that suit a `rough` value of it."""
        ranks = RankLikelihood(self.sets)

        def at(point: Array) -> tuple[float, Array]:
            (value,), (gradient,) = ranks((point @ self.design + self.offset)[None], {}, True)
            return value, self.design @ gradient

        steps = 1e-3 / np.sqrt(np.abs(np.diag(rough)) + 1.0)
        changes = [at(coef - step)[1] - at(coef + step)[1] for step in np.diag(steps)]
        information = np.reshape(changes, rough.shape) / (2 * steps[:, None])
        return *at(coef), (information + information.T) / 2
