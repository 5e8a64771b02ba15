"""The states that a subject can be in, and the move that each cause makes between them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ..numerics.arrays import Array
from ..numerics.messages import listing
from .columns import label


@dataclass(frozen=True)
class States:
    """`moves` has each cause's source and target. A repeated event leads back to its source.

    `first` has the share of the subjects that starts in each state, if not all do in state 0.
    """

    names: tuple[str, ...]
    moves: tuple[tuple[int, int], ...]
    first: tuple[float, ...] = ()

    @classmethod
    def of_causes(cls, causes: Sequence[str], repeated: Collection[int] = ()) -> Self:
        """One starting state, and a last state for each cause but those at `repeated` places."""
        final = [k for k in range(len(causes)) if k not in repeated]
        moves = ((0, 0 if k in repeated else 1 + final.index(k)) for k in range(len(causes)))
        start = "at risk" if repeated else "event-free"
        return cls((start, *(causes[k] for k in final)), tuple(moves))

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def source(self) -> Array:
        return np.array(self.moves)[:, 0].copy()

    @cached_property
    def target(self) -> Array:
        return np.array(self.moves)[:, 1].copy()

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(f"{self.names[a]} → {self.names[b]}" for a, b in self.moves)

    @property
    def exits(self) -> Array:
        """How many causes compete in each state."""
        return np.bincount(self.source, minlength=len(self))

    @property
    def is_one_step(self) -> bool:
        """Whether all moves leave state 0 for good, as under competing risks."""
        return not self.source.any() and bool(self.target.all())

    def all_in(self, state: int) -> Array:
        """The starting shares, as (draw, curve, state), of subjects who are in one state."""
        return np.eye(len(self))[None, None, state]

    def start_in(self, state: str | int | None, given: float | None) -> Array | None:
        """The shares by state at a question's start; None where they are to come from the data."""
        left = [repr(name) for name, exits in zip(self.names, self.exits, strict=True) if exits]
        if state is None and given is not None and len(left) > 1:
            raise ValueError(
                f"With given=, say where the subject is then: state= one of {listing(left, 20)}."
            )
        if state is None:
            first = np.flatnonzero(self.first or [1]) if given is None else self.source[:1]
            return self.all_in(first[0]) if len(first) == 1 else None
        if label(state) not in self.names:
            known = listing(map(repr, self.names), 20)
            raise ValueError(f"There is no state {state!r}. The states are {known}.")
        return self.all_in(self.names.index(label(state)))

    def held(self) -> "States":
        """The same causes, where nobody leaves. Their counts are then cumulative hazards."""
        return States(self.names, tuple((source, source) for source, _ in self.moves))
