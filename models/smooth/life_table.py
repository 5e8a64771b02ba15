"""A user's life table, read and checked."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass

import numpy as np
import pandas as pd

from ...core.data.columns import Column, as_factor, as_numbers, label
from ...core.data.frames import Frame, FrameLike
from ...core.data.survival_data import SurvivalData
from ...core.data.weighting import first_of_each
from ...core.numerics.arrays import Array
from ...core.numerics.messages import DataWarning, amount, listing, rows_at, warn
from ...core.parameters import positive
from .background import MOST_RATES, Background, Table

_HUMAN_AGES, _LEAST_OLD_RATE = (80, 130), 0.003
_MOST_SHORTFALL = 3.0  # standard errors
_SHORT_FOLLOW_UP = 1 / 6  # years


@dataclass(frozen=True)
class LifeTable:
    """Death rates of the general population, for `smooth_hazard(background=…)`.

    Parameters
    ----------
    table
        A frame with the rate in a column "hazard" or "rate", which holds from each row's `age` on.
        With a column "time" in its place, it holds from that time after the outcome's time 0. Any
        other columns, such as "sex", are matched to the data's columns of those names.
    age
        The name of the table's column of attained ages, and of the data's column of ages at time 0.
    year
        The length of the table's unit of time in the outcome's: 365.25 for a table in years and
        times in days.
    """

    table: FrameLike
    _: KW_ONLY
    age: str = "age"
    year: float = 1.0


class TableReader:
    """`matched` names the columns that the data must have: any age, and then the factors."""

    def __init__(self, given: LifeTable | FrameLike, data: FrameLike) -> None:
        given = given if isinstance(given, LifeTable) else LifeTable(given)
        frame, self.year = Frame(given.table), positive("year", given.year)
        columns = frame.read(frame.names)
        if not columns or not (filled := ~frame.empty_rows(columns)).any():
            raise ValueError("The life table has no rows.")
        columns = {name: own for name, own in columns.items() if not pd.isna(own).all()}
        rates, clocks = (
            [n for n in columns if n in own] for own in (("hazard", "rate"), (given.age, "time"))
        )
        if len(rates) != 1 or len(clocks) != 1:
            raise ValueError(
                f"A life table needs one column 'hazard' or 'rate', and one column {given.age!r} "
                f"or 'time', but has {listing(map(repr, columns), 12)}."
            )
        self.by_age, self.factors = (
            clocks != ["time"],
            [n for n in columns if n not in (*rates, *clocks)],
        )
        self.matched = clocks * self.by_age + self.factors
        if absent := [name for name in self.matched if name not in Frame(data).names]:
            raise ValueError(
                f"The life table has {listing(map(repr, absent))}, which the data lacks. Give the "
                "columns the same names in both, and drop those that the rates do not depend on."
            )
        for name, column in columns.items():
            if (missing := pd.isna(column) & filled).any():
                raise ValueError(f"The life table's {name!r} is missing in {rows_at(missing)}.")
        self.columns = {name: column[filled] for name, column in columns.items()}
        self.rates, self.starts = (_not_negative(name, self.columns) for name in (*rates, *clocks))
        if (
            self.by_age
            and _HUMAN_AGES[0] <= self.starts.max() <= _HUMAN_AGES[1]
            and self.rates.max() < _LEAST_OLD_RATE
        ):
            raise ValueError(
                f"The life table runs to age {self.starts.max():g}, but no rate is above "
                f"{self.rates.max():.2g}. Give rates per year, as the ages are in years."
            )

    def _refuse_changing_age(self, data: SurvivalData) -> None:
        name = self.matched[0]
        age = as_numbers(name, data.columns[name])
        if (changed := age != first_of_each(data.subject, age)[data.subject]).any():
            raise ValueError(
                f"{name!r} changes within a subject, in {rows_at(changed, data.positions)}. Give "
                "the age at time 0 in every row, as the life table adds the time since then."
            )

    def table_for(self, data: SurvivalData) -> Table:
        if self.by_age:
            self._refuse_changing_age(data)
        if self.year > 1 and (end := data.follow_up.max()) < _SHORT_FOLLOW_UP * self.year:
            warn(
                f"With year={self.year:g}, follow-up lasts {end / self.year:.2g} years. If the "
                "outcome's times are in years already, leave year unset.",
                DataWarning,
            )
        keys = np.array(
            [_coded(name, self.columns[name], data.columns[name]) for name in self.factors]
        )
        keys = keys.reshape(len(self.factors), len(self.starts))
        if not (known := ~np.isnan(keys).any(axis=0)).any():
            raise ValueError(
                f"The life table and the data share no value of {listing(map(repr, self.factors))}."
            )
        groups, group = np.unique(np.vstack([keys, known])[:, known], axis=1, return_inverse=True)
        group = group.ravel()
        starts, place = np.unique(self.starts[known], return_inverse=True)
        if len(starts) * groups.shape[1] > MOST_RATES:
            raise ValueError(f"A life table takes up to {MOST_RATES:,} ages times groups.")
        if (twice := pd.Index(group * len(starts) + place).duplicated()).any():
            raise ValueError(
                f"The life table repeats an age or time in {rows_at(twice, np.flatnonzero(known))}"
                ". Keep the column that tells those rows apart, or choose one of them."
            )
        rates = np.full((groups.shape[1], len(starts)), np.nan)
        rates[group, place] = self.rates[known] / self.year
        if np.isnan(rates[:, 0]).any():
            raise ValueError("Every group of the life table must start at the same age or time.")
        filled = pd.DataFrame(rates).ffill(axis=1).to_numpy().tolist()
        year = self.year if self.by_age else None
        table = Table((starts * self.year).tolist(), filled, groups[:-1].T.tolist(), year)
        _refuse_too_few_deaths(Background(table, data), data)
        return table


def _not_negative(name: str, columns: Mapping[str, Column]) -> Array:
    values = as_numbers(name, columns[name])
    if not (np.isfinite(values) & (values >= 0)).all():
        raise ValueError(
            f"The life table's {name!r} must have finite values that are not negative."
        )
    return values


def _coded(name: str, column: Column, fitted: Column) -> Array:
    """As the data's rows hold it. A level that the data lacks is NaN."""
    if not isinstance(fitted, pd.Categorical):
        return as_numbers(name, column)
    codes, own = (
        {label(level): code for code, level in enumerate(fitted.categories)},
        as_factor(column),
    )
    return np.array([codes.get(label(level), np.nan) for level in own.categories], float)[own.codes]


def _refuse_too_few_deaths(background: Background, data: SurvivalData) -> None:
    """An excess hazard cannot be negative, so the fit would follow the table and not the data."""
    outcome = data.outcome.at_midpoints()
    at_exit, at_entry = (background.fitted(t)[1] for t in (outcome.time, outcome.entry.clip(0)))
    expected, seen = (at_exit - at_entry) @ outcome.counts, outcome.events.sum()
    if expected - seen > _MOST_SHORTFALL * np.sqrt(expected):
        remedy = (
            "The subjects are healthier than the table: multiply its rates by "
            f"{seen / expected:.2f} or less, or fit without it."
            if seen > expected / 3
            else "Check its units: for a table in years and times in days, pass "
            "bs.LifeTable(table, year=365.25). If the outcome's time is age itself, name the "
            "table's column 'time'."
        )
        raise ValueError(
            f"The life table alone expects {expected:,.0f} deaths, and the data have "
            f"{amount(seen)} events, which must include deaths from any cause. {remedy}"
        )
