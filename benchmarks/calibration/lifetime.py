"""Designs whose truth goes on past follow-up, and whose effect may change with time."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

import bnpsurv as bs

from .design import Design

GRID = np.append(0.0, np.geomspace(1e-8, 40, 8000))
_MIDDLES = (GRID[1:] + GRID[:-1]) / 2
CUMULATIVE = {
    "constant": 1.2 * GRID,
    "rising": 1.2 * GRID**1.5,
    "falling": 1.2 * GRID**0.6,
    "hump": -stats.lognorm(1.2, scale=0.5).logsf(GRID),
    "bathtub": 0.7 * GRID**0.5 + (GRID / 1.6) ** 4,
    "cure": -np.log(0.4 + 0.6 * np.exp(-((5 * GRID) ** 1.3))),
    "slow cure": -np.log(0.4 + 0.6 * stats.lognorm(1, scale=0.15).sf(GRID)),
}
"""Cumulative hazards at x = 0."""
EFFECTS = {
    "constant": lambda t: -0.4 + 0 * t,
    "fading": lambda t: -1.0 * np.exp(-4 * t),
    "crossing": lambda t: 0.8 - 2.0 * np.minimum(t, 0.8),
}
_LIFE_TABLE = pd.DataFrame(
    {"age": np.arange(40, 111), "hazard": 2e-5 * np.exp(0.1 * np.arange(40, 111))}
)
_YEARS = 10  # in the follow-up from 0 to 1


@dataclass(frozen=True)
class Lifetime(Design):
    """Half of the rows have x = 1, and the log hazard ratio `change`, which `tv` lets vary.

    With `background`, subjects aged 50 to 80 also die at a life table's rate, and the questions are
    about relative survival.
    """

    change: str = "constant"
    tv: bool = False
    background: bool = False

    def _of_both_arms(self):
        rises = np.diff(CUMULATIVE[self.truth]) * np.exp(
            np.outer([0, 1], EFFECTS[self.change](_MIDDLES))
        )
        return np.pad(rises.cumsum(axis=1), ((0, 0), (1, 0)))

    def simulate(self, rng):
        x, falls, zeros = (
            np.arange(self.size) % 2,
            rng.standard_exponential(self.size),
            np.zeros(self.size),
        )
        lifetime = np.choose(
            x, [np.interp(falls, own, GRID, right=np.inf) for own in self._of_both_arms()]
        )
        age, ages = rng.uniform(50, 80, self.size), _LIFE_TABLE["age"].to_numpy()
        if self.background:
            totals = np.append(0, _LIFE_TABLE["hazard"].cumsum()[:-1])
            reached = np.interp(age, ages, totals) + rng.standard_exponential(self.size)
            lifetime = np.minimum(lifetime, (np.interp(reached, totals, ages) - age) / _YEARS)
        limit = np.minimum(rng.standard_exponential(self.size) / max(self.dropout, 1e-9), 1.0)
        return pd.DataFrame(
            {"x": x, "age": age, "entry": zeros, **self._observe(lifetime, 1, limit, zeros, rng)}
        )

    @property
    def options(self):
        table = bs.LifeTable(_LIFE_TABLE, year=1 / _YEARS) if self.background else None
        return {"cure": "cure" in self.truth, "background": table}

    def formula(self):
        return super().formula().replace("~ 1", "~ tv(x)" if self.tv else "~ x")

    def questions(self, fit, frame):
        arms, cumulative, found = {"x": [0, 1]}, self._of_both_arms(), {}
        if self.tv:
            times = np.linspace(0.05, 0.95, 10)
            ratios = bs.hazard_ratio(fit, {"x": 1}, {"x": 0}, times).values.reshape(fit.count, -1)
            found["β(t), on average"] = np.log(ratios), EFFECTS[self.change](times), 0.5
        else:
            found["β"] = fit.draws["beta"][:, 0], EFFECTS[self.change](0), 1.0
        times = (*self.times, 2, 4)
        functional = bs.relative_survival if self.background else bs.survival
        curves = functional(fit, times, arms).values.reshape(fit.count, 2, -1)
        for k, time in enumerate(times):
            for arm in range(1 + (self.tv and time <= 1)):
                truth = np.exp(-np.interp(time, GRID, cumulative[arm]))
                found[f"S({time:.2g})" + ", treated" * arm] = curves[:, arm, k], truth, time
        if not self.background:
            areas = bs.rmst(fit, 1, arms).values.reshape(fit.count, 2)
            truth = np.trapezoid(np.exp(-cumulative), GRID.clip(max=1))
            found["RMST difference"] = areas[:, 1] - areas[:, 0], truth[1] - truth[0], 1.0
        if self.options["cure"]:
            found["cured"] = bs.cure_fraction(fit, {"x": 0}).values.ravel(), 0.4, 1.0
        return found
