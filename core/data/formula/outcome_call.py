"""The left side of a formula: `Surv`, `Interval`, `CompetingRisks` and `Transition`."""

import re
from collections.abc import Collection, Mapping
from functools import partial
from typing import NoReturn

import numpy as np
import pandas as pd

from ...numerics.arrays import Array
from ...numerics.messages import DataWarning, listing, rows_at, shortened, warn
from ..columns import Column, as_numbers, is_text, label
from ..outcomes import MOST_CAUSES, NO_ENTRY, Outcome
from ..rounding import merge_ties, merge_within, rounding_error
from .gaps import missing_in, union
from .interpreter import Interpreter, check_functions
from .terms import factor_argument
from .transitions import read_transitions
from .tree import Call, Name, Node, columns_in

_COUNTS = {
    ("Surv", ""): (1, 2, 3),
    ("Surv", "right"): (1, 2),
    ("Surv", "counting"): (3,),
    ("Surv", "mstate"): (2, 3),
    ("Surv", "left"): (2,),
    ("Surv", "interval"): (3,),
    ("Surv", "interval2"): (2,),
    ("Interval", ""): (2, 3),
    ("CompetingRisks", ""): (2, 3),
    ("Transition", ""): (4,),
}
"""How many columns each form takes, by R's `type`."""
_CODED_INTERVALS = {"left": {"0": 2, "1": 1}, "interval": {"0": 0, "1": 1, "2": 2, "3": 3}}
"""R's codes, as 0 for right-censored, 1 for exact, 2 for left-censored and 3 for an interval."""
_NO_EVENT = re.compile(r"cnsr|censor|(?<![a-z])(cens|alive|survived)(?![a-z])")
_NEGATED = re.compile(r"(?<![a-z])(un|no[nt]?[^a-z]?)(cnsr|cens|alive)")


def _sounds_like_no_event(name: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
    return bool(_NO_EVENT.search(words)) and not _NEGATED.search(words)


class OutcomeCall:
    """`arguments` are the times in order, and then any event, cause or states."""

    def __init__(self, call: Node) -> None:
        if not isinstance(call, Call):
            _refuse_form(call)
        self.form, keywords = call.function, dict(call.keywords)
        names_censoring = self.form in ("CompetingRisks", "Transition")
        option = keywords.pop("censored" if names_censoring else "type", None)
        check_functions(*call.children)
        if option and columns_in(option):
            _refuse_form(call)
        given = option and Interpreter()(option, {})
        if not isinstance(given, str | int | float | None):
            _refuse_form(call)
        self.censored = given if names_censoring else None
        self.type = "" if names_censoring else str(given or "")
        rest = list(call.args)
        slots = ("time", "time2", "event") if self.form == "Surv" else ()
        named = [keywords.pop(slot, None) or (rest.pop(0) if rest else None) for slot in slots]
        self.arguments = [*filter(None, named), *rest]
        is_counted = len(self.arguments) in _COUNTS.get((self.form, self.type), ())
        names_columns = all(map(columns_in, self.arguments))
        if keywords or (named and not named[0]) or not (is_counted and names_columns):
            _refuse_form(call)
        if self.type == "interval2":
            self.form, self.type = "Interval", ""
        self.names = [argument.text for argument in self.arguments]
        has_code = self.form != "Interval" and len(self.arguments) > 1
        self.times = self.arguments[: 2 if self.form == "Transition" else -1 if has_code else None]

    @property
    def time_name(self) -> str:
        """What the user calls time, for the axis of a plot."""
        return self.names[0] if len(self.times) == 1 else "time"

    def missing(self, columns: Mapping[str, Column]) -> dict[str, Array]:
        """Masks of missing values by column. One open end of an interval is not missing."""
        needed = self.arguments[::2] if self.type == "interval" else self.arguments
        # Rows without a next state may be the censored ones, and must not be dropped.
        needed = needed[:-1] if self.form == "Transition" else needed
        parts = [missing_in(argument, columns) for argument in needed]
        if self.form != "Interval":
            return union(parts)
        entry, ends = parts[:-2], parts[-2:]
        left, right = (np.any([*part.values()], axis=0) for part in ends)
        shared = {k: mask for k, mask in union(ends).items() if all(k in p for p in ends)}
        return union([shared, *entry]) | {" and ".join(self.names[-2:]): left & right}

    def exit_columns(self) -> set[str]:
        """The columns that are themselves the time of the event or of censoring."""
        both = self.form == "Interval" or self.type == "interval"
        names = [columns_in(argument) for argument in self.times[-2 if both else -1 :]]
        return {group[0] for group in names if len(group) == 1}

    @property
    def start_columns(self) -> list[str | None]:
        """Those that are themselves a row's entry time and its state."""
        nodes = [self.times[0] if len(self.times) > 1 else None]
        nodes.append(self.arguments[2] if self.form == "Transition" else None)
        return [node.name if isinstance(node, Name) else None for node in nodes]

    def state_columns(self) -> set[str]:
        """The columns that are themselves a row's state or its next."""
        nodes = self.arguments[2:] if self.form == "Transition" else ()
        return {node.name for node in nodes if isinstance(node, Name)}

    def read(
        self, columns: Mapping[str, Column], positions: Array, single: Collection[str] = ()
    ) -> Outcome:
        """`single` names the columns that were held in single precision."""
        times = self._read_times(columns, single)
        if self.form == "Interval":
            return self._intervals(times[-2], times[-1], positions, *times[:-2])
        status, causes = np.ones(len(positions), int), tuple[str, ...]()
        states, state = None, np.zeros(0)
        if self.form == "Transition":
            now = Interpreter().factor(self.arguments[2], columns, positions)
            advice = f" Where a row ends without a move, give it the value of {self.names[2]!r}."
            later = Interpreter().factor(self.arguments[3], columns, positions, advice)
            status, states, state = read_transitions(now, later, self.names[2:], self.censored)
            causes = states.labels
        elif len(self.arguments) > 1:
            codes = Interpreter().factor(self.arguments[-1], columns, positions)
            self._refuse_censoring_flag(codes)
            if self.type in _CODED_INTERVALS:
                return self._coded_intervals(times, codes, positions)
            has_causes = self._has_causes(codes)
            status, causes = self._causes(codes) if has_causes else (self._events(codes), ())
        times = merge_ties([self._checked(index, v, positions) for index, v in enumerate(times)])
        time = times[-1]
        entry = times[0] if len(times) == 2 else np.full(len(time), NO_ENTRY)
        if (late := entry > time).any():
            raise ValueError(
                f"{self.names[1]!r} is before {self.names[0]!r} in {rows_at(late, positions)}. "
                f"The order is {self.form}(entry, exit, …); correct or remove those rows."
            )
        upper = np.where(status > 0, time, np.inf)
        return Outcome(entry, time, upper, status, causes, states=states, state=state)

    def _read_times(self, columns: Mapping[str, Column], single: Collection[str]) -> list[Array]:
        def compute(node: Node, given: Mapping[str, Column]) -> Array:
            return as_numbers(node.text, Interpreter().rows(node, given))

        used = {node: {k: columns[k] for k in columns_in(node)} for node in self.times}
        errors = [rounding_error(partial(compute, t), used[t], single) for t in self.times]
        return merge_within([compute(node, columns) for node in self.times], errors)

    def _checked(self, index: int, times: Array, positions: Array, open_end: bool = False) -> Array:
        wrong = (times < 0) if open_end else ~(np.isfinite(times) & (times >= 0))
        if wrong.any():
            raise ValueError(
                f"{self.names[index]!r} is negative or not finite in {rows_at(wrong, positions)}: "
                f"{listing(times[wrong][:5])}. Times count from 0; for a subject who never had the "
                "event, give the last time seen and mark the row as censored."
            )
        return times

    def _rewritten(self, code: str, form: str = "Surv") -> str:
        """The outcome with another last argument."""
        kind = f", type={self.type!r}" * (self.type in _CODED_INTERVALS)
        return f"{form}({', '.join(node.source for node in self.times)}, {code}{kind})"

    def _refuse_censoring_flag(self, codes: pd.Categorical) -> None:
        """ADaM's CNSR is 0 for an event, and R's gehan$cens is 1. A name cannot say which."""
        node = self.arguments[-1]
        while isinstance(node, Call) and len(node.children) == len(node.args) == 1:
            node = node.args[0]
        is_stated = self.censored is not None or self.type == "interval"
        if is_stated or not isinstance(node, Name) or not _sounds_like_no_event(node.name):
            return
        levels = _shown(codes)
        first, second = (levels[0], levels[-1]) if is_text(codes) else ("0", "1")
        raise ValueError(
            f"The name {node.name!r} suggests that it marks those without the event, and it has "
            f"the values {listing(levels)}. Say which value is the event: "
            f"{self._rewritten(f'{node.source} == {first}')} where that is {first}"
            f"{', as in ADaM data' * (first == '0')}, or "
            f"{self._rewritten(f'{node.source} == {second}')} where it is {second}. For several "
            "causes, name the code of censoring with CompetingRisks(…, censored=…)."
        )

    def _has_causes(self, codes: pd.Categorical) -> bool:
        """R takes a factor's first level for censoring. We do so where that level says it is."""
        node, levels = self.arguments[-1], [label(level) for level in codes.categories]
        is_factor = isinstance(node, Call) and node.function in ("factor", "as.factor")
        if self.form == "CompetingRisks":
            return True
        if self.type != "mstate" and (not is_factor or set(levels) <= {"0", "1", "False", "True"}):
            return False
        if levels[0] != "0" and not _sounds_like_no_event(levels[0]):
            cause = f"{(factor_argument(node) or node).source}, censored={_shown(codes)[0]}"
            raise ValueError(
                f"{self.names[-1]!r} has the levels {listing(levels)}, and R would take the first "
                f"for censoring. Name that code, as in {self._rewritten(cause, 'CompetingRisks')}."
            )
        self.censored = levels[0]
        return True

    def _events(self, events: pd.Categorical) -> Array:
        meaning = {"0": 0, "False": 0, "1": 1, "True": 1}
        levels = [label(level) for level in events.categories]
        if set(levels) <= meaning.keys():
            return np.array([meaning[level] for level in levels])[events.codes]
        shown, name = _shown(events), self.arguments[-1].source
        options = " or ".join(self._rewritten(f"{name} == {level}") for level in shown[:3])
        raise ValueError(
            f"The event {self.names[-1]!r} must be 0/1 or True/False, but has the values "
            f"{listing(shown)}. Say which of them is the event, as in {options}, or use "
            "CompetingRisks for several causes."
        )

    def _causes(self, codes: pd.Categorical) -> tuple[Array, tuple[str, ...]]:
        levels = [label(level) for level in codes.categories]
        censored = label(0 if self.censored is None else self.censored)
        causes = tuple(level for level in levels if level != censored)
        if censored not in levels:
            message = (
                f"No row of {self.names[-1]!r} has the censoring code {censored}, so all of "
                f"{listing(levels)} would be causes. Name the code: CompetingRisks(…, censored=…)."
            )
            if is_text(codes):
                raise ValueError(message)
            warn(message, DataWarning)
        if not 1 <= len(causes) <= MOST_CAUSES:
            raise ValueError(
                f"{self.names[-1]!r} must code from 1 to {MOST_CAUSES} causes, but has "
                f"{listing(levels)}."
            )
        recode = [causes.index(level) + 1 if level in causes else 0 for level in levels]
        return np.array(recode)[codes.codes], causes

    def _coded_intervals(
        self, times: list[Array], codes: pd.Categorical, positions: Array
    ) -> Outcome:
        meaning = _CODED_INTERVALS[self.type]
        if self.type == "left":
            levels, rows = ["0", "1"], self._events(codes)
        else:
            levels, rows = [label(level) for level in codes.categories], codes.codes
        if not set(levels) <= meaning.keys():
            raise ValueError(
                f"With type='interval', {self.names[-1]!r} must be 0, 1, 2 or 3, but has the "
                f"values {listing(levels)}. Or write Interval(left, right), with no codes."
            )
        kind = np.array([meaning[level] for level in levels])[rows]
        time = self._checked(0, times[0], positions)
        end = self._checked(len(times) - 1, np.where(kind == 3, times[-1], time), positions)
        return self._intervals(np.where(kind == 2, 0, time), np.where(kind, end, np.inf), positions)

    def _intervals(self, left: Array, right: Array, positions: Array, *entries: Array) -> Outcome:
        first = len(entries)
        left = np.where(np.isnan(left) | (left == -np.inf), 0, left)
        left, right = (
            self._checked(first, left, positions),
            self._checked(first + 1, right, positions, open_end=True),
        )
        entries = tuple(self._checked(0, entry, positions) for entry in entries)
        left, right, *late = merge_ties([left, np.where(np.isnan(right), np.inf, right), *entries])
        if (backward := left > right).any():
            raise ValueError(
                f"{self.names[first]!r} exceeds {self.names[first + 1]!r} in "
                f"{rows_at(backward, positions)}. The order is Interval({'entry, ' * first}left, "
                "right); leave the right end empty if it is open."
            )
        entry = np.full(len(left), NO_ENTRY)
        if late and late[0].any():
            entry = late[0]
            if (early := ((left > 0) & (left < entry)) | (right <= entry)).any():
                raise ValueError(
                    f"The interval is not after {self.names[0]!r} in {rows_at(early, positions)}. "
                    "The order is Interval(entry, left, right), and an event must follow the entry."
                )
        return Outcome(entry, np.maximum(left, entry), right, np.isfinite(right).astype(int))


def _shown(codes: pd.Categorical) -> list[str]:
    return [repr(level) if is_text(codes) else label(level) for level in codes.categories]


def _refuse_form(call: Node) -> NoReturn:
    raise ValueError(
        f"The outcome {shortened(call.text)!r} is not one of Surv(time), Surv(time, event), "
        "Surv(entry, exit, event), Interval(left, right), Interval(entry, left, right), "
        "CompetingRisks(time, cause, censored=0) or Transition(entry, exit, state, next_state), "
        "with columns as its arguments. Surv also takes R's time=, time2=, event= and type=."
    )
