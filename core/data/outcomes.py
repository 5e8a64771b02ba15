"""What is known of each row's lifetime."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from ..numerics.arrays import Array
from ..numerics.messages import listing
from .columns import label
from .states import States
from .weighting import MOST_SUBJECTS

NO_ENTRY = -1.0
"""The entry time of a subject who is at risk from the start, time 0 included."""

MOST_CAUSES = 20


@dataclass(frozen=True)
class Outcome:
    """What is known of each row's lifetime X.

    `status` is 0 for X > time, and k for an event of the k-th cause. An event lies in
    (time, upper], or at `time` exactly where `upper` equals it. A row stands for `counts`
    subjects, 1 by default; the array holds integers unless there are fractions. In a
    `Transition`, the causes are the moves of `states`, and each row is spent in its `state`.
    """

    entry: Array
    time: Array
    upper: Array
    status: Array
    causes: tuple[str, ...] = ()
    counts: Array = field(default_factory=lambda: np.zeros(0))
    states: States | None = None
    state: Array = field(default_factory=lambda: np.zeros(0))

    def __post_init__(self) -> None:
        counts = self.counts if len(self.counts) else np.ones(len(self), np.int64)
        if (
            counts.dtype.kind == "f"
            and ((counts == counts.round()) & (counts <= MOST_SUBJECTS)).all()
        ):
            counts = counts.astype(np.int64)
        object.__setattr__(self, "counts", counts)
        if not len(self.state):
            object.__setattr__(self, "state", np.zeros(len(self), np.int8))

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: Any) -> "Outcome":
        ends = self.entry[rows], self.time[rows], self.upper[rows]
        events = self.status[rows], self.causes, self.counts[rows]
        return Outcome(*ends, *events, self.states, self.state[rows])

    @property
    def is_counted(self) -> bool:
        return bool((self.counts != 1).any())

    @property
    def has_fractions(self) -> bool:
        return self.counts.dtype.kind == "f"

    @property
    def total(self) -> Any:
        """The rows, by their counts."""
        return self.counts.sum().item()

    @property
    def events(self) -> Array:
        """The number of events in each row."""
        return self.counts * (self.status > 0)

    @property
    def events_by_cause(self) -> Array:
        return np.bincount(self.status, self.counts, self.cause_count + 1)[1:]

    @property
    def exposure(self) -> Array:
        """The time at risk of each row's subjects, up to `time`."""
        return (self.time - self.entry.clip(0)) * self.counts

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

    @property
    def is_multistate(self) -> bool:
        """Whether time is spent in several states."""
        return bool(self.state.any())

    @property
    def is_emptied(self) -> bool:
        """Whether the last rows end in events, so that nobody is left who was censored then."""
        return bool(len(self) and self.status[self.time == self.time.max()].all())

    @property
    def cause_names(self) -> list[str]:
        """As tables and labels give them."""
        return [name if self.states else f"cause {name}" for name in self.causes]

    def exposed_to(self, cause: int) -> Array:
        """Which rows are spent in the state that a cause, given by its `status`, leads out of."""
        return self.state == (self.states.source[cause - 1] if self.states else 0)

    def rivals(self, cause: int) -> int:
        """How many causes lead out of that state."""
        own = self.states
        return int(own.exits[own.source[cause - 1]]) if own else self.cause_count

    def at_risk(self, times: Array) -> Array:
        """How many have entered before each time, and have not left before it."""
        totals = []
        for ends in (self.entry, self.time):
            order = np.argsort(ends)
            passed = np.searchsorted(ends[order], times)
            totals.append(np.append(0, self.counts[order].cumsum())[passed])
        return (totals[0] - totals[1]).clip(0)

    def only_where(self, kept: Array) -> "Outcome":
        """The same rows, where those that are not kept are never at risk."""
        entry, time = (np.where(kept, own, 0.0) for own in (self.entry, self.time))
        upper, status = np.where(kept, self.upper, np.inf), self.status * kept
        return Outcome(entry, time, upper, status, self.causes, self.counts)

    @property
    def looks_split(self) -> bool:
        """Whether each late row starts where another stops, and some where one is censored."""
        return self._goes_on_after(self.status == 0)

    @property
    def looks_repeated(self) -> bool:
        """The same, where some start at an event."""
        return self._goes_on_after(self.status > 0)

    def _goes_on_after(self, chosen: Array) -> bool:
        if not self.has_entry:
            return False
        starts, entries = np.unique(self.entry[self.entry > 0], return_counts=True)

        def stopping(times: Array) -> Array:
            ordered = np.sort(times)
            return np.searchsorted(ordered, starts, "right") - np.searchsorted(ordered, starts)

        after_others = stopping(self.time[~chosen])
        return bool((entries <= stopping(self.time)).all() and (entries > after_others).any())

    def code_of(self, cause: str | int) -> int:
        """The `status` of a cause that the user names."""
        cause = label(cause).replace("->", "→") if self.states else label(cause)
        if cause not in self.causes:
            raise ValueError(
                f"There is no cause {cause!r}; the fit has {listing(self.causes) or 'one event'}."
            )
        return 1 + self.causes.index(cause)

    def first_and_last(self, subject: Array) -> tuple[Array, Array]:
        """Those rows of each subject, in time."""
        by_subject = pd.Series(self.time).groupby(subject)
        return by_subject.idxmin().to_numpy(), by_subject.idxmax().to_numpy()

    def without_intervals(self) -> "Outcome":
        """The rows as right-censored data, with each interval censored at its left end."""
        exact = self.exact
        upper = np.where(exact, self.time, np.inf)
        return replace(self, upper=upper, status=self.status * exact)

    def at_midpoints(self) -> "Outcome":
        """The rows as right-censored data, with each interval's event at its middle."""
        time = (self.time + self.last_seen) / 2
        upper = np.where(self.status > 0, time, np.inf)
        return replace(self, time=time, upper=upper)

    def swapped(self) -> "Outcome":
        """Right-censored rows as observations of the censoring time."""
        censored = self.status == 0
        upper = np.where(censored, self.time, np.inf)
        return replace(self, upper=upper, status=censored.astype(int), causes=())

    def given(self, time: float | None) -> "Outcome":
        """The rows as at risk only after `time`. Those that left by then carry no information."""
        if time is None:
            return self
        status = self.status * (self.time > time)
        exits = np.maximum(self.time, time)
        upper = np.where(status > 0, self.upper, np.inf)
        entry = np.maximum(self.entry, time)
        return replace(self, entry=entry, time=exits, upper=upper, status=status)

    def crude_rate(self) -> float:
        """Events per unit of time at risk: the scale that default priors are set on."""
        exposure = float(self.at_midpoints().exposure.sum())
        return max(float(self.events.sum()), 0.5) / (exposure or 1.0)
