"""A study's frame as it may stand at a later analysis."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ...core.data.formula.interpreter import Interpreter
from ...core.data.formula.outcome_call import OutcomeCall
from ...core.data.formula.tree import Name, Node, columns_in
from ...core.data.survival_data import SurvivalData
from ...core.numerics.arrays import Array
from .cohort import START, Cohort
from .simulation import DROPPED, LASTED


@dataclass(frozen=True)
class Completion:
    """Writes outcomes back in the user's own columns and codes. `cohort` has a row a subject."""

    fitted: SurvivalData
    data: pd.DataFrame
    enrolled: pd.DataFrame
    cohort: Cohort
    dropout: str | None

    @cached_property
    def _call(self) -> OutcomeCall:
        call = OutcomeCall(self.fitted.syntax.outcome)
        if call.type in ("left", "interval") or len(call.arguments) == 1:
            raise ValueError(
                "To complete the data, write the outcome as Surv(time, event) or "
                "Interval(left, right)."
            )
        return call

    @cached_property
    def _over(self) -> pd.DataFrame:
        return self.data.drop(index=self.cohort.source[~self.cohort.enrols])

    @cached_property
    def _order(self) -> Array:
        """From the template back to the user's order, with those who enrol last."""
        sources = self.cohort.source + len(self.data) * self.cohort.enrols
        return np.argsort(np.append(self._over.index, sources), kind="stable")

    @cached_property
    def _template(self) -> pd.DataFrame:
        """The rows that are over, and then one for each subject of the cohort."""
        cohort, count = self.cohort, self.fitted.weighting.count_column
        old, new = cohort.source[~cohort.enrols], cohort.source[cohort.enrols]
        if len(np.unique(old)) < len(old) and self.fitted.has_periods:
            raise ValueError(
                "Start-stop rows with counts cannot be completed. Give each its own row."
            )
        parts = [self._over, self.data.iloc[old]]
        if len(new):
            added = self.enrolled.drop(columns=START, errors="ignore").iloc[new]
            parts.append(added.assign(**dict.fromkeys(self._entry_columns, 0)))
        frame = pd.concat(parts, ignore_index=True)
        frame = frame.astype({k: "category" for k, v in self.data.items() if v.dtype == "category"})
        for name, own in self.data.select_dtypes("category").items():
            extra = frame[name].cat.categories.difference(own.cat.categories)
            frame[name] = frame[name].cat.set_categories([*own.cat.categories, *extra])
        for name in filter(None, (count, self.fitted.weighting.weight_column)):
            own = frame[name].iloc[-len(cohort) :]
            frame.loc[own.index, name] = 1 if name == count else own.fillna(self.data[name].mean())
        return frame

    @property
    def _entry_columns(self) -> list[str]:
        times = self._call.times
        return columns_in(times[0]) if len(times) > 1 + (self._call.form == "Interval") else []

    @cached_property
    def _codes(self) -> pd.DataFrame:
        """The event's columns as a fitted row of each status has them."""
        call, outcome = self._call, self.fitted.outcome
        if call.form == "Interval":
            return pd.DataFrame()
        statuses, firsts = np.unique(outcome.status, return_index=True)
        node = call.arguments[-1]
        if len(statuses) > outcome.cause_count and not {*columns_in(node)} & {
            *columns_in(*call.times)
        }:
            return self.data[columns_in(node)].iloc[self.fitted.positions[firsts]]
        if outcome.causes or not isinstance(node, Name):
            raise ValueError(
                f"Cannot tell how to write an event in {node.text!r}. To complete the data, fit a "
                "column of 0 and 1."
            )
        return pd.DataFrame({node.name: [0, 1]}).astype(self.data[node.name].dtype)

    def _line(self, node: Node) -> tuple[str, Array | float, Array | float]:
        """A time's first column, with the intercept and slope of the time in it, by subject."""
        name, *others = columns_in(node)
        if isinstance(node, Name):
            return name, 0.0, 1.0
        own = self._template.iloc[-len(self.cohort) :]
        columns = {k: own[k].to_numpy(float) for k in others}
        with np.errstate(all="ignore"):
            zero, one, far = (
                Interpreter().rows(node, columns | {name: np.full(len(own), at)})
                for at in (0.0, 1.0, 7.3)
            )
        if not (np.allclose(far, zero + 7.3 * (one - zero)) and (one != zero).all()):
            raise ValueError(
                f"Cannot write a time in {node.text!r}. To complete the data, fit a plain column."
            )
        return name, zero, one - zero

    @cached_property
    def _lines(self) -> list[tuple[str, Array | float, Array | float]]:
        return [
            self._line(node) for node in self._call.times[-1 - (self._call.form == "Interval") :]
        ]

    def frame(self, exits: Array, fate: Array, offset: Array, wait: float) -> pd.DataFrame:
        """At an analysis so long after the cut-off, from one draw's fates."""
        cohort, frame = self.cohort, self._template.copy()
        origin, over = cohort.start.clip(0), len(frame) - len(cohort)
        is_seen = exits + (offset - origin) <= wait
        exits = np.where(is_seen, exits, origin + wait - offset)
        fate = np.where(is_seen, fate, LASTED)

        def write(name: str, values: Array | pd.Series) -> None:
            parts = self._over[name], pd.Series(values)
            frame[name] = pd.concat(parts if over else parts[1:], ignore_index=True)

        for (name, zero, slope), times in zip(
            self._lines, (exits, np.where(fate > 0, exits, np.inf)), strict=False
        ):
            write(name, (times - zero) / slope)
        for name, codes in self._codes.items():
            write(name, codes.iloc[fate.clip(0)])
        if self.dropout and self.dropout not in self._codes:
            write(self.dropout, (fate == DROPPED).astype(self.data[self.dropout].dtype.kind))
        has_come = np.append(np.full(over, True), ~cohort.enrols | (offset < wait))
        return frame.iloc[self._order[has_come[self._order]]].reset_index(drop=True)
