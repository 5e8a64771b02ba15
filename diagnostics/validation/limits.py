"""95% limits of a score, from its influence."""

from typing import NamedTuple

import numpy as np
from scipy import special

from ...core.data.weighting import Units
from ...core.estimators import Z95
from .horizon import Estimate

_MOST_PER_EVENT = 4.0  # a ranking says about as much as this many trials for each event
_FARTHEST = 3.0  # standard errors; about that of the exact Poisson limits on one or two events


class Score(NamedTuple):
    estimate: float
    se: float
    lower: float
    upper: float


class Spread(NamedTuple):
    """The independent units, and the `events` (or non-events, if fewer) that a score rests on."""

    units: Units
    events: float

    def se(self, found: Estimate) -> float:
        return float(np.sqrt((self.units.totals(found.influence) ** 2).sum()))

    @property
    def reach(self) -> float:
        """In standard errors, which few events or few clusters leave uncertain and too small."""
        units = self.units.copies[np.unique(self.units.of_row)].sum()
        return max(min(_student(self.events), _FARTHEST), _student(units))

    def plain(self, found: Estimate) -> Score:
        se = self.se(found) if np.isfinite(found.value) else np.nan
        half = self.reach * se
        return Score(found.value, se, found.value - half, found.value + half)

    def positive(self, found: Estimate) -> Score:
        se = self.se(found)
        factor = np.exp(min(self.reach * se / (found.value or np.inf), 700))
        return Score(found.value, se, found.value / factor, found.value * factor)

    def ranking(self, found: Estimate) -> Score:
        p, se = np.clip(found.value, 0, 1), self.se(found)
        trials = p * (1 - p) / se**2 if se > 1e-12 else self.events
        # Where the events happen to be in order, the error is near 0 and says nothing.
        trials = min(trials, _MOST_PER_EVENT * self.events) if se > 1e-12 or p != 0.5 else np.inf
        return Score(p, se, *wilson(p, trials * (Z95 / self.reach) ** 2))


def _student(count: float) -> float:
    return special.stdtrit(max(count - 1, 1), 0.975) * np.sqrt(count / max(count - 1, 0.5))


def wilson(p: float, trials: float) -> tuple[float, float]:
    pull = Z95**2 / trials if trials else np.inf
    if pull == np.inf:
        return 0.0, 1.0
    centre, half = p + pull / 2, np.sqrt(pull * p * (1 - p) + pull**2 / 4)
    return max((centre - half) / (1 + pull), 0.0), min((centre + half) / (1 + pull), 1.0)
