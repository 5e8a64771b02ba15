"""Outcomes: `Surv`, `Interval` and `CompetingRisks`, checked in one place."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .arrays import Array
from .columns import Column, as_factor, as_numbers, is_text, label
from .notices import DataWarning, rows_at, some, warn
from .syntax import Syntax

TIE_TOLERANCE = 1e-10
"""Times that differ by less than this fraction are one time, as 0.1 + 0.2 and 0.3 are."""

NO_ENTRY = -1.0
"""The entry time of a subject who is at risk from the start, time 0 included."""

_FORMS = {"Surv": (1, 2, 3), "Interval": (2,), "CompetingRisks": (2, 3)}


@dataclass(frozen=True)
class Outcome:
    """What is known of each row's lifetime X.

    `status` is 0 for X > time, and k for an event of the k-th cause. An event lies in
    (time, upper], or at `time` exactly where `upper` equals it.
    """

    entry: Array
    time: Array
    upper: Array
    status: Array
    causes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: Any) -> "Outcome":
        fields = (self.entry, self.time, self.upper, self.status)
        return Outcome(*(field[rows] for field in fields), causes=self.causes)  # type: ignore[misc]

    @property
    def exact(self) -> Array:
        return self.upper == self.time

    @property
    def cause_count(self) -> int:
        """Without competing risks there is one cause, which has no name."""
        return len(self.causes) or 1

    @property
    def has_intervals(self) -> bool:
        return bool(((self.status > 0) & ~self.exact).any())

    @property
    def has_entry(self) -> bool:
        return bool((self.entry > 0).any())

    @property
    def last_seen(self) -> Array:
        """The latest time at which anything was observed of each row."""
        return np.where(self.status > 0, self.upper, self.time)

    def without_intervals(self) -> "Outcome":
        """The rows as right-censored data, with each interval censored at its left end."""
        exact = self.exact
        upper = np.where(exact, self.time, np.inf)
        return Outcome(self.entry, self.time, upper, self.status * exact, self.causes)

    def given(self, time: float | None) -> "Outcome":
        """The rows as at risk only after `time`. Those that left by then carry no information."""
        if time is None:
            return self
        status = self.status * (self.time > time)
        exits = np.maximum(self.time, time)
        upper = np.where(status > 0, self.upper, np.inf)
        return Outcome(np.maximum(self.entry, time), exits, upper, status, self.causes)

    def crude_rate(self) -> float:
        """Events per unit of time at risk: the scale that default priors are set on."""
        exposure = float(((self.time + self.last_seen) / 2 - np.maximum(self.entry, 0)).sum())
        return max(float(np.count_nonzero(self.status)), 0.5) / (exposure or 1.0)


class OutcomeCall:
    """The left side of a formula."""

    def __init__(self, syntax: Syntax) -> None:
        self.syntax = syntax
        call = syntax.tree(syntax.outcome or "None")
        self.form = ast.unparse(call.func) if isinstance(call, ast.Call) else ""
        if (
            not isinstance(call, ast.Call)
            or len(call.args) not in _FORMS.get(self.form, ())
            or any((self.form, key.arg) != ("CompetingRisks", "censored") for key in call.keywords)
            or not all(syntax.columns_in(argument) for argument in call.args)
        ):
            raise ValueError(
                f"The outcome {syntax.readable(syntax.outcome)!r} is not one of Surv(time), "
                "Surv(time, event), Surv(entry, exit, event), Interval(left, right) or "
                "CompetingRisks(time, cause, censored=0), with columns as its arguments."
            )
        self.arguments = call.args
        self.names = [syntax.readable(argument) for argument in call.args]
        self.censored = ast.literal_eval(call.keywords[0].value) if call.keywords else None

    def missing(self, columns: Mapping[str, Column]) -> dict[str, Array]:
        """Masks of missing values by column. One open end of an interval is not missing."""
        names = [self.syntax.columns_in(argument) for argument in self.arguments]
        masks = {name: pd.isna(columns[name]) for group in names for name in group}
        if self.form != "Interval":
            return masks
        left, right = (np.any([masks[name] for name in group], axis=0) for group in names)
        shared = {name: masks[name] for name in names[0] if name in names[1]}
        return shared | {" and ".join(self.names): left & right}

    def exit_columns(self) -> set[str]:
        """The columns that are themselves the time of the event or of censoring."""
        times = self.arguments if self.form == "Interval" else self.arguments[-2:][:1]
        names = [self.syntax.columns_in(argument) for argument in times]
        return {group[0] for group in names if len(group) == 1}

    def read(self, columns: Mapping[str, Column], positions: Array) -> Outcome:
        values = [self.syntax.evaluate(argument, columns) for argument in self.arguments]
        if self.form == "Interval":
            return self._intervals(values, positions)
        causes: tuple[str, ...] = ()
        if self.form == "CompetingRisks":
            status, causes = self._causes(values.pop())
        else:
            status = self._events(values.pop()) if len(values) > 1 else np.ones(len(positions), int)
        times = merge_ties([self._times(index, v, positions) for index, v in enumerate(values)])
        time = times[-1]
        entry = times[0] if len(times) == 2 else np.full(len(time), NO_ENTRY)
        if (late := entry > time).any():
            raise ValueError(
                f"{self.names[1]!r} is before {self.names[0]!r} in {rows_at(late, positions)}. "
                "The order is Surv(entry, exit, event); correct or remove those rows."
            )
        if (sudden := (entry == time) & (status > 0)).any():
            raise ValueError(
                f"{self.names[1]!r} equals {self.names[0]!r} for an event in "
                f"{rows_at(sudden, positions)}, so the subject was never at risk. Give the true "
                "earlier entry time, or use Surv(time, event) if all were at risk from the start."
            )
        return Outcome(entry, time, np.where(status > 0, time, np.inf), status, causes)

    def _times(self, index: int, values: Any, positions: Array, open_end: bool = False) -> Array:
        times = as_numbers(self.names[index], values)
        wrong = (times < 0) if open_end else ~(np.isfinite(times) & (times >= 0))
        if wrong.any():
            raise ValueError(
                f"{self.names[index]!r} is negative or not finite in {rows_at(wrong, positions)}: "
                f"{some(times[wrong][:5])}. Times count from 0; for a subject who never had the "
                "event, give the last time seen and mark the row as censored."
            )
        return times

    def _events(self, values: Any) -> Array:
        events = as_factor(values)
        meaning = {"0": 0, "False": 0, "1": 1, "True": 1}
        levels = [label(level) for level in events.categories]
        if set(levels) <= meaning.keys() and (events.codes >= 0).all():
            return np.array([meaning[level] for level in levels])[events.codes]
        name = self.names[-1]
        shown = [repr(level) for level in levels] if is_text(events) else levels
        raise ValueError(
            f"The event {name!r} must be 0/1 or True/False, but has the values {some(shown)}. "
            f"Say which of them is the event, as in Surv({', '.join(self.names[:-1])}, "
            f"{name} == {shown[-1]}), or use CompetingRisks for several causes."
        )

    def _causes(self, values: Any) -> tuple[Array, tuple[str, ...]]:
        codes = as_factor(values)
        levels = [label(level) for level in codes.categories]
        censored = label(0 if self.censored is None else self.censored)
        causes = tuple(level for level in levels if level != censored)
        if censored not in levels:
            message = (
                f"No row of {self.names[-1]!r} has the censoring code {censored}, so all of "
                f"{some(levels)} would be causes. Name the code with CompetingRisks(…, censored=…)."
            )
            if is_text(codes):
                raise ValueError(message)
            warn(message, DataWarning)
        if not 1 <= len(causes) <= 20 or (codes.codes < 0).any():
            raise ValueError(
                f"{self.names[-1]!r} must code from 1 to 20 causes, but has {some(levels)}."
            )
        recode = [causes.index(level) + 1 if level in causes else 0 for level in levels]
        return np.array(recode)[codes.codes], causes

    def _intervals(self, values: list[Any], positions: Array) -> Outcome:
        left = as_numbers(self.names[0], values[0])
        left = self._times(0, np.where(np.isnan(left) | (left == -np.inf), 0, left), positions)
        right = self._times(1, values[1], positions, open_end=True)
        left, right = merge_ties([left, np.where(np.isnan(right), np.inf, right)])
        if (backward := left > right).any():
            raise ValueError(
                f"{self.names[0]!r} exceeds {self.names[1]!r} in {rows_at(backward, positions)}. "
                "The order is Interval(left, right); leave the right end empty if it is open."
            )
        return Outcome(np.full(len(left), NO_ENTRY), left, right, np.isfinite(right).astype(int))


def merge_ties(times: list[Array]) -> list[Array]:
    """Give times that differ by rounding error alone the same value, across all the arrays."""
    distinct = np.unique(np.concatenate(times))
    apart = np.append(True, distinct[1:] * (1 - TIE_TOLERANCE) > distinct[:-1])
    if apart.all():
        return times
    kept = distinct[apart]
    return [kept[np.searchsorted(kept, part, side="right") - 1] for part in times]


def snap(times: Array, observed: Array) -> Array:
    """Move each time onto a sorted observed time that it differs from by rounding error alone."""
    index = np.searchsorted(observed, times * (1 - TIE_TOLERANCE))
    nearest = observed[np.minimum(index, len(observed) - 1)]
    return np.where(np.abs(nearest - times) <= TIE_TOLERANCE * times, nearest, times)
