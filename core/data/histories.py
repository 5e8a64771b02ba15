"""A subject's rows in turn: whether they make one history, and which events it goes on after."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..numerics.arrays import Array
from ..numerics.messages import rows_at
from .columns import Column, label
from .outcomes import Outcome
from .states import States

_LEAST_FOLLOWED = 0.25
_LITTLE_USED = 0.2  # of the time at risk


class Succession(NamedTuple):
    """Each pair of rows that follow one another within a subject."""

    earlier: Array
    later: Array

    @classmethod
    def of(cls, outcome: Outcome, subject: Array) -> "Succession":
        if subject.max() + 1 == len(subject):
            return cls(*np.zeros((2, 0), np.int64))
        order = np.lexsort((outcome.time, outcome.entry, subject))
        same = subject[order[:-1]] == subject[order[1:]]
        return cls(order[:-1][same], order[1:][same])

    def overlaps(self, outcome: Outcome) -> Array:
        return outcome.entry[self.later] < outcome.time[self.earlier]

    def followed_causes(self, outcome: Outcome) -> list[int]:
        """The places of the causes after which some subject has a further row."""
        return (np.setdiff1d(outcome.status[self.earlier], 0) - 1).tolist()


def spells(outcome: Outcome, subject: Array) -> tuple[Array, Array]:
    """A code for each run of a subject's rows up to an event, and whether a row is in the first."""
    order = np.lexsort((outcome.time, outcome.entry, subject))
    is_new = np.diff(subject[order], prepend=-1) > 0
    count = np.cumsum(is_new | np.append(False, outcome.status[order[:-1]] > 0)) - 1
    codes, is_first = np.empty_like(count), np.empty_like(is_new)
    codes[order], is_first[order] = count, np.isin(count, count[is_new])
    return codes, is_first


def starting_rows(outcome: Outcome) -> Array:
    """Those at risk from time 0 or, if all enter late, those at risk at the first event."""
    entry, is_followed = outcome.entry.clip(0), outcome.time > outcome.entry
    if (at_zero := is_followed & (entry == 0)).any():
        return np.flatnonzero(at_zero)
    first = outcome.time[outcome.status > 0].min(initial=outcome.time.max())
    return np.flatnonzero((entry < first) & (outcome.time >= first))


def starting_shares(outcome: Outcome, states: int) -> Array:
    rows = starting_rows(outcome)
    totals = np.bincount(outcome.state[rows], outcome.counts[rows], states)
    return totals / totals.sum() if len(rows) else np.eye(states)[0]


def followed_until(outcome: Outcome, states: States) -> float:
    """When the first of the states is no longer followed, unless it emptied or is little used."""
    ends = [outcome.time.max()]
    for own in (outcome[outcome.state == state] for state in np.flatnonzero(states.exits)):
        if own.exposure.sum() > _LITTLE_USED * outcome.exposure.sum() and not own.is_emptied:
            ends.append(own.time.max())
    return min(ends)


def are_histories(outcome: Outcome, group: Array) -> bool:
    """Whether each group's rows follow one another, and some an event, as a subject's would."""
    pairs = Succession.of(outcome, group)
    is_alike = (outcome.counts[pairs.earlier] == outcome.counts[pairs.later]).all()
    return bool(is_alike and pairs.followed_causes(outcome) and not pairs.overlaps(outcome).any())


type Naming = Callable[[Array], str]


def naming(name: str | None, column: Column, positions: Array) -> Naming:
    """A function that words where some rows are, with the first one's subject if that is known."""

    def where(rows: Array) -> str:
        text = rows_at(np.full(len(rows), True), positions[rows])
        return f"{text}, first for {name} = {label(column[rows[0]])}" if name else text

    return where


def refuse_sudden_events(outcome: Outcome, times: list[str], where: Naming) -> None:
    """`times` are the names of the entry and the exit."""
    rows = np.flatnonzero((outcome.entry == outcome.upper) & (outcome.status > 0))
    if len(rows) and outcome.states:
        raise ValueError(
            f"{times[1]!r} equals {times[0]!r} for a move in {where(rows)}, so no time was spent "
            "in the state. Make the earlier move a little earlier, such as by half a day, or join "
            "the two rows into one direct move."
        )
    if len(rows):
        raise ValueError(
            f"{times[1]!r} equals {times[0]!r} for an event in {where(rows)}, so the subject was "
            "never at risk. Give the true earlier entry time, or use Surv(time, event) if all were "
            "at risk from the start. In a history, move the event a little later."
        )


def refuse_broken_histories(outcome: Outcome, pairs: Succession, where: Naming) -> None:
    if (wrong := pairs.overlaps(outcome)).any():
        raise ValueError(
            f"A subject's rows overlap in time, in {where(pairs.later[wrong])}. They must be "
            "successive periods (start, stop] on one clock, each starting where the one before "
            "stops. Remove any duplicates, and add up times that restart at each event. For rows "
            "that run side by side, as two eyes do, pass no subject, and write frailty() or, in "
            "bayesian_bootstrap, cluster()."
        )
    if (states := outcome.states) is None:
        return
    reached = np.where(outcome.status > 0, states.target[outcome.status - 1], outcome.state)
    if (wrong := reached[pairs.earlier] != outcome.state[pairs.later]).any():
        before, after = (rows[wrong] for rows in pairs)
        raise ValueError(
            f"The state does not follow from the row before, in {where(after)}: one row ends in "
            f"{states.names[reached[before[0]]]!r} at {outcome.time[before[0]]:g}, and the next is "
            f"spent in {states.names[outcome.state[after[0]]]!r}. Correct the states, or add the "
            "row of the missing move."
        )


def refuse_doubtful_endings(outcome: Outcome, pairs: Succession, where: Naming) -> None:
    """One stray row after a death would make every death a repeated event."""
    for cause in pairs.followed_causes(outcome) if len(outcome.causes) > 1 else ():
        rows, events = (
            pairs.later[outcome.status[pairs.earlier] == cause + 1],
            (outcome.status == cause + 1).sum(),
        )
        if len(rows) < _LEAST_FOLLOWED * events:
            raise ValueError(
                f"Of {events:,} events of cause {outcome.causes[cause]}, all but {len(rows):,} end "
                f"the subject's rows. Follow-up goes on in {where(rows)}. If the cause is "
                "terminal, remove those. If it can repeat, add a censored row of length 0 after "
                "the others."
            )


def refuse_restarted_clocks(outcome: Outcome) -> None:
    """Without subjects, nothing else would show it."""
    states = outcome.states
    if states and not outcome.has_entry and np.isin(states.target, outcome.state).any():
        raise ValueError(
            "Every row starts at 0, though some are in states that subjects move to later. A "
            "subject's times must be on one clock, so start each row where the one before stops, "
            "and pass subject=."
        )
