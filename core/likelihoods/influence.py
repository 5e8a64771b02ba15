"""Robust variances of a curve, from each sampled unit's influence on its steps.

This is the infinitesimal jackknife: the derivative in the log of a unit's weight, squared and
summed over the units.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..data.risk_sets import RiskSets
from ..data.weighting import Units
from ..numerics.arrays import Array


@dataclass(frozen=True)
class Influence:
    """A death adds `own_step` to the step at its time. A survivor takes off `risk` · `per_risk`.

    `risk` is one subject's exp(η), by sorted row, and `per_risk` is by death time.
    """

    sets: RiskSets
    sampled: Units
    own_step: Array
    risk: Array
    per_risk: Array

    @property
    def units(self) -> Units:
        """For the sorted rows."""
        return self.sampled.in_order(self.sets.order)

    def scaled(self, factor: Array) -> "Influence":
        """For steps that are a function of these, with the derivative `factor`."""
        own_step = self.own_step * factor[self.sets.death_of]
        return replace(self, own_step=own_step, per_risk=self.per_risk * factor)

    def on(self, gradient: Array) -> Array:
        """Each unit's influence on Σ `gradient` · step, whose squares sum to its variance."""
        by_row = -self.risk * self.sets.spread(gradient * self.per_risk)
        by_row[self.sets.dead] += self.own_step * gradient[self.sets.death_of]
        return self.units.totals(by_row)

    def covariance_with(self, by_unit: Array) -> Array:
        """Of each step with another estimate, whose influence is `by_unit`."""
        sets, units = self.sets, self.units
        by_row = (by_unit / np.sqrt(units.copies))[units.of_row]
        own = np.bincount(sets.death_of, self.own_step * by_row[sets.dead], len(sets.deaths))
        return own - self.per_risk * sets.sums(self.risk * by_row)[1]

    def running_variance(self) -> Array:
        """Of the sum of each stratum's steps up to each death time.

        A unit's influence is a + b · clock, where a and b change only as its rows enter and leave.
        So the sums of a², ab and b² over the units can be carried along.
        """
        sets, units, count = self.sets, self.units, len(self.per_risk)
        stratum = np.repeat(
            np.arange(len(sets.layout.stratum_rows) - 1), np.diff(sets.layout.stratum_deaths)
        )
        clock = running_totals(self.per_risk, stratum)
        rows = np.flatnonzero(sets.death_spans.level >= 0)
        first, last = sets.death_spans.first[rows], sets.death_spans.last[rows]
        rate = (self.risk * sets.layout.copies)[rows]
        time = np.concatenate([first, last, sets.death_of])
        unit = np.concatenate([units.of_row[rows], units.of_row[rows], units.of_row[sets.dead]])
        a = np.concatenate(
            [rate * (clock - self.per_risk)[first], -rate * clock[last], self.own_step]
        )
        b = np.concatenate([-rate, rate, np.zeros(len(self.own_step))])
        order, scale = np.argsort(time, kind="stable"), np.sqrt(units.copies[unit])
        time, da, db = time[order], (a / scale)[order], (b / scale)[order]
        unit_in_stratum = unit[order] * len(sets.order) + stratum[time]
        a, b = running_totals(da, unit_in_stratum), running_totals(db, unit_in_stratum)
        aa, ab, bb = (
            running_totals(np.bincount(time, change, count), stratum)
            for change in (da * (2 * a - da), a * db + da * (b - db), db * (2 * b - db))
        )
        return (aa + clock * (2 * ab + clock * bb)).clip(0)


def running_totals(values: ArrayLike, group: ArrayLike) -> Array:
    return pd.Series(values).groupby(group, sort=False).cumsum().to_numpy()
