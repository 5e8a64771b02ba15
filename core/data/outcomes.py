"""What is known of each row's lifetime."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..numerics.arrays import Array

NO_ENTRY = -1.0
"""The entry time of a subject who is at risk from the start, time 0 included."""

MOST_CAUSES = 20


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

    def at_midpoints(self) -> "Outcome":
        """The rows as right-censored data, with each interval's event at its middle."""
        time = (self.time + self.last_seen) / 2
        upper = np.where(self.status > 0, time, np.inf)
        return Outcome(self.entry, time, upper, self.status, self.causes)

    def swapped(self) -> "Outcome":
        """Right-censored rows as observations of the censoring time."""
        censored = self.status == 0
        upper = np.where(censored, self.time, np.inf)
        return Outcome(self.entry, self.time, upper, censored.astype(int))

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
        exposure = float((self.at_midpoints().time - np.maximum(self.entry, 0)).sum())
        return max(float(np.count_nonzero(self.status)), 0.5) / (exposure or 1.0)
