"""The chance of being uncensored so long, whose inverse stands in for those who are censored."""

import numpy as np
from scipy import special

from ...core.numerics.arrays import Array

_LEVEL = 0.001


def _after(values: Array) -> Array:
    return np.append(values[:0:-1].cumsum()[::-1], 0.0)


class Censoring:
    """Kaplan–Meier's curve, at each subject's `place` among the times. At a tie, events come first.

    It is that of the subjects whose `weights` are above 0, and `uncensored` is infinite past them.
    """

    def __init__(self, place: Array, is_lost: Array, weights: Array) -> None:
        self._place, self._is_lost, self._weights = place, is_lost, weights
        self.lost = np.bincount(place, weights * is_lost)
        staying = _after(np.bincount(place, weights))
        self.at_risk, self._staying = staying + self.lost, np.where(staying > 0, staying, np.inf)
        self.steps = self.lost / np.where(self.lost > 0, self.at_risk, 1.0)
        kept = np.append(1.0, (1 - self.steps).cumprod())[place]
        self.uncensored = np.where(kept > 0, kept, np.inf)

    def influence(self, by_inverse: Array) -> Array:
        """Each subject's by way of this curve, from that of each 1 / `uncensored`."""
        per_loss = _after(np.bincount(self._place, by_inverse)) / self._staying
        steps = per_loss * self.steps
        exposed = steps.cumsum()[self._place] - steps[self._place] * ~self._is_lost
        return self._weights * (per_loss[self._place] * self._is_lost - exposed)


def differs_by(group: Array, time: Array, is_lost: Array, counts: Array) -> bool:
    """Whether the log-rank test, in Peto's conservative form, shows that censoring differs."""
    place, codes = np.unique(time, return_inverse=True)[1], np.unique(group)
    steps = Censoring(place, is_lost, counts).steps
    each = (Censoring(place, is_lost, counts * (group == code)) for code in codes)
    seen, expected = np.array([(own.lost.sum(), own.at_risk @ steps) for own in each]).T
    statistic = ((seen - expected) ** 2 / (expected + 1)).sum()  # the 1 steadies small counts
    return len(codes) > 1 and bool(special.chdtrc(len(codes) - 1, statistic) < _LEVEL)
