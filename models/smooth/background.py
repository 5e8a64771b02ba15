"""The hazard of the general population, which a model of the excess hazard adds to its own."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta
from scipy import special

from ...core import schema
from ...core.data.design import Rows
from ...core.data.survival_data import SurvivalData
from ...core.numerics.arrays import Array, batches, group_rows
from ...core.numerics.messages import listing, rows_at

START, RATE, TOTAL = range(3)
MOST_RATES = 200_000
_COHORT_STEPS, _LEAST_COHORT = 400, 20


class Table(schema.Part, frozen=True):
    """Each group's `rates` hold from each of `starts` on, in the outcome's unit of time.

    With a `year`, those are ages, and the first matched column is the age in years at time 0. The
    other matched columns have the values in `groups`, with codes for the levels of a factor.
    """

    starts: Annotated[list[schema.NotNegative], Meta(min_length=1, max_length=MOST_RATES)]
    rates: Annotated[list[list[schema.NotNegative]], Meta(min_length=1)]
    groups: list[list[schema.Finite]]
    year: schema.Positive | None

    def __post_init__(self) -> None:
        is_whole = len(self.groups) == len(self.rates) and {*map(len, self.rates)} == {
            len(self.starts)
        }
        if not is_whole or (np.diff(self.starts) <= 0).any():
            raise ValueError("its life table needs a rate for each group and increasing age")


class Backgrounds(NamedTuple):
    """Each curve's columns of `steps`, from `first` to `stop`, and its place in them at time 0."""

    steps: Array
    first: Array
    stop: Array
    age: Array

    @classmethod
    def nothing(cls, curves: int) -> "Backgrounds":
        return cls(
            np.zeros((3, 1)),
            np.zeros(curves, np.int64),
            np.ones(curves, np.int64),
            np.zeros(curves),
        )


def _steps(starts: Array, rates: Array) -> Array:
    return np.array([starts, rates, np.append(0.0, np.cumsum(rates[:-1] * np.diff(starts)))])


def _at(steps: Array, ages: Array) -> tuple[Array, Array]:
    """The rate just before each age, and the total up to it."""
    start, rate, total = steps[:, np.searchsorted(steps[START, 1:], ages)]
    return rate, total + rate * (ages - start)


@dataclass
class Background:
    table: Table
    data: SurvivalData

    def __post_init__(self) -> None:
        self.names, self._by_age = self.data.design.terms.columns("matched"), bool(self.table.year)
        if {*map(len, self.table.groups)} != {len(self.names) - self._by_age}:
            raise ValueError("its life table does not match its columns")
        starts = np.array(self.table.starts)
        self._groups = [_steps(starts, np.array(rates)) for rates in self.table.rates]
        self._places = {tuple(key): place for place, key in enumerate(self.table.groups)}
        self._fitted = self._matched(self.data.rows.matched, self.data.positions)
        self._cohorts: dict[int, Array] = {}

    def _matched(self, values: Array, positions: Array | None = None) -> tuple[Array, Array]:
        """Each row's group, and its age at time 0."""
        keys = values[int(self._by_age) :].T.tolist()
        group = np.array([self._places.get(tuple(key), -1) for key in keys])
        if (group < 0).any():
            factors, where = self.names[self._by_age :], rows_at(group < 0, positions)
            raise ValueError(
                f"The life table has no rates for the {listing(map(repr, factors))} of {where}."
            )
        age = values[0] * self.table.year if self.table.year else np.zeros(len(group))
        if (young := age < self.table.starts[0]).any():
            raise ValueError(
                f"The life table starts at {self.table.starts[0] / (self.table.year or 1):g}, "
                f"which is too late for {rows_at(young, positions)}."
            )
        return group, age

    def fitted(self, times: Array) -> tuple[Array, Array]:
        """The rate at a time for each fitted row, and its total from time 0."""
        (group, age), found = self._fitted, np.empty((2, len(times)))
        for steps, rows in zip(self._groups, group_rows(group, len(self._groups)), strict=True):
            found[:, rows] = _at(steps, age[rows] + times[rows])
            found[1, rows] -= _at(steps, age[rows])[1]
        return found[0], found[1]

    def of(self, rows: Rows) -> Backgrounds:
        """For rows of one stratum. Without age and factors, they get its subjects' mean."""
        unknown = np.isnan(rows.matched).any(axis=1)
        if unknown.any() and not unknown.all():
            lacking = np.array(self.names)[unknown].tolist()
            raise ValueError(
                f"The life table also needs a value for {listing(map(repr, lacking))}."
            )
        if unknown.any():
            steps = self._cohort(int(rows.stratum[0]))
            return Backgrounds.nothing(len(rows))._replace(
                steps=steps, stop=np.full(len(rows), steps.shape[1])
            )
        group, age = self._matched(rows.matched)
        used, index = np.unique(group, return_inverse=True)
        steps, size = np.hstack([self._groups[k] for k in used]), len(self.table.starts)
        return Backgrounds(steps, index * size, (index + 1) * size, age)

    def _cohort(self, stratum: int) -> Array:
        """Steps that give the mean of the subjects' expected survival at each of their starts."""
        if stratum in self._cohorts:
            return self._cohorts[stratum]
        members = self.data.members[stratum]
        members = members[np.argsort(self.data.outcome.entry[members], kind="stable")]
        members = members[np.unique(self.data.subject[members], return_index=True)[1]]
        # Rows that join later, as a registry's do, are not the cohort that the curve starts with.
        from_the_start = members[self.data.outcome.entry[members] <= 0]
        if self.data.outcome.counts[from_the_start].sum() >= _LEAST_COHORT:
            members = from_the_start
        pairs, index = np.unique(
            [own[members] for own in self._fitted], axis=1, return_inverse=True
        )
        counts = np.bincount(index.ravel(), self.data.outcome.counts[members])
        end = max(self.table.starts[-1] - pairs[1].min(), self.data.follow_up[stratum]) or 1.0
        times = 1.25 * end * np.linspace(0, 1, _COHORT_STEPS) ** 2
        logs = np.full(len(times), -np.inf)
        for group, rows in enumerate(group_rows(pairs[0].astype(int), len(self._groups))):
            for part in batches(len(rows), 2_000):
                totals = _at(self._groups[group], pairs[1, rows[part], None] + times)[1]
                each = np.log(counts[rows[part], None]) + totals[:, :1] - totals
                logs = np.logaddexp(logs, special.logsumexp(each, axis=0))
        rates = (-np.diff(logs) / np.diff(times)).clip(0)
        return self._cohorts.setdefault(stratum, _steps(times[:-1], rates))
