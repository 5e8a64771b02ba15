"""Scores of the risk by one time, with weights that stand in for those censored before it."""

from typing import NamedTuple

import numpy as np

from ...core.data.design import group_means
from ...core.numerics.arrays import Array
from .censoring import Censoring
from .concordance import Pairs, Ranking, concordance, order_keys

_LEAST_RISK = 1e-12


class Estimate(NamedTuple):
    """`influence` is the derivative in the log of each subject's weight."""

    value: float
    influence: Array


class Horizon:
    """Subjects up to `tau`. `status` is 0 if censored, 1 for the event and 2 for a competing one.

    `mass` is a subject's weight over the chance in its `group` of being uncensored so long, and is
    0 where the outcome is unknown. A group's last subjects are taken to reach `tau`, and `unknown`
    is the mass of those who do not.
    """

    def __init__(
        self, time: Array, status: Array, weights: Array, tau: float, group: Array
    ) -> None:
        self.status = status = status * (time <= tau)
        self.is_case, self.weights = status == 1, weights / weights.sum()
        self._members = [group == code for code in np.unique(group)]
        ends = sum(own * time[own].max() for own in self._members)
        is_left = (status == 0) & (time == ends) & (time < tau)
        self.time = np.where(is_left, tau, time.clip(max=tau))
        place, is_lost = (
            np.unique(self.time, return_inverse=True)[1],
            (status == 0) & (self.time < tau),
        )
        self._curves = [Censoring(place, is_lost, self.weights * own) for own in self._members]
        self.mass = (
            self.weights
            * ~is_lost
            / np.select(self._members, [own.uncensored for own in self._curves])
        )
        self.unknown, self.known_until = self.mass @ is_left, time[is_left].min(initial=tau)

    def through_censoring(self, by_mass: Array) -> Array:
        """The influence by way of the censoring curves, from that of each subject's `mass`."""
        pairs = zip(self._curves, self._members, strict=True)
        return np.sum([curve.influence(by_mass * own) for curve, own in pairs], axis=0)

    def mean(self, values: Array) -> Estimate:
        """Of a function of the outcome."""
        parts = self.mass * values
        return Estimate(
            parts.sum(), parts + self.through_censoring(parts) - self.weights * parts.sum()
        )

    def brier(self, risk: Array) -> Estimate:
        return self.mean((self.is_case - risk) ** 2)

    def observed_over_expected(self, risk: Array) -> Estimate:
        observed, expected = self.mean(self.is_case), self.weights @ risk
        ratio = observed.value / expected
        return Estimate(
            ratio, (observed.influence - ratio * self.weights * (risk - expected)) / expected
        )

    def auc(self, ranking: Ranking) -> Estimate:
        """Cases against all who do not have the event by then."""
        same = np.zeros(len(self.time), np.int64)
        found = concordance(
            ranking, Pairs(same, self.mass * self.is_case, same, self.mass * ~self.is_case)
        )
        return Estimate(found.estimate, found.influence + self.through_censoring(found.influence))

    def uno(self, ranking: Ranking) -> Estimate:
        """An event is also compared with the competing events before it."""
        (key,), cases = order_keys(self.time), self.mass * self.is_case
        sets = [
            Pairs(key + 1, cases / curve.uncensored, key + (self.status == 0), self.weights * own)
            for curve, own in zip(self._curves, self._members, strict=True)
        ]
        found = concordance(
            ranking, Pairs(-key, cases, -key, self.mass * (self.status == 2)), *sets
        )
        influence = found.influence + self.through_censoring(
            found.of_events.sum(axis=0) + found.of_others[0]
        )
        for curve, own in zip(self._curves, found.of_events[1:], strict=True):
            influence += curve.influence(own)
        return Estimate(found.estimate, influence)

    def slope(self, risk: Array, fold: Array) -> Estimate:
        """In a regression of the outcome on the risk, both on the complementary log-log scale.

        It is the slope within folds, whose means are an offset.
        """
        x = np.log(-np.log1p(-risk.clip(_LEAST_RISK, 1 - _LEAST_RISK)))
        fold = np.unique(fold, return_inverse=True)[1]
        means = group_means(x[None], fold, self.weights)[0, fold]
        design, offset = np.stack([np.ones(len(x)), x - means]), means - self.weights @ x
        coef = np.array([np.log(-np.log1p(-min(self.mass @ self.is_case, 0.99))), 0.0])
        for _ in range(50 * bool(np.ptp(design[1]) > 1e-9)):
            hazard = np.exp((coef @ design + offset).clip(-30, 6))
            pull = hazard / np.expm1(hazard)
            parts = design * self.mass * np.where(self.is_case, pull, -hazard)
            bend = np.where(self.is_case, pull * (hazard + pull - 1), hazard)
            inverse = np.linalg.pinv((design * self.mass * bend) @ design.T)
            step = inverse @ parts.sum(axis=1)
            coef += step / max(1.0, np.abs(step).max())
            if np.abs(step).max() < 1e-8 and np.linalg.cond(inverse) < 1e10:
                influence = inverse[1] @ parts
                return Estimate(coef[1], influence + self.through_censoring(influence))
        return Estimate(np.nan, np.zeros(len(x)))
