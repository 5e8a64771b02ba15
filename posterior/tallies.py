"""Subjects followed through states: the one route to incidences, occupancies and mean counts."""

from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import xarray as xr

from ..core.curves.interface import VANISHED, CurveRequest, Curves, Tally
from ..core.data.frames import read_numbers
from ..core.data.outcomes import Outcome
from ..core.data.states import States
from ..core.estimators import product_integral
from ..core.numerics.arrays import Array
from ..core.numerics.messages import PriorWarning, listing, warn
from .evaluate import Batch
from .query import OfBatch, Query
from .starts import StartingMix

_UNSEEN_SHARE = 0.05
_MOST_CHECKED = 50  # strata and starting states


@dataclass(frozen=True)
class Tallied:
    """A question for `Curves.tally`. Without `initial` shares, subjects start as the data's do.

    `columns` is a matrix that makes those of the result from the states or the causes.
    """

    query: Query
    want: Tally
    states: States
    initial: Array | None
    columns: Array | None = None
    of_visits: bool = False

    @classmethod
    def of_first_event(cls, query: Query, want: Tally) -> Self:
        """With a column for each cause."""
        states = States.of_causes(query.fit.law.data.outcome.causes or [""])
        return cls(query, want, states, states.all_in(0), np.eye(len(states))[:, 1:])

    @classmethod
    def of_hazards(cls, query: Query) -> Self:
        """Each transition's cumulative hazard is its count where every state stays full."""
        query.refuse_average("cumulative hazard")
        states = query.fit.law.data.states
        return cls(query, Tally.MOVES, states.held(), np.ones((1, 1, len(states))))

    def unchecked(self) -> Self:
        """The same, for a caller that deals with the end of follow-up itself."""
        query = copy(self.query)
        query.selection = query.selection.unchecked()
        return replace(self, query=query)

    def _shown(self, values: Array) -> Array:
        if self.columns is None:
            return values
        return (values.reshape(-1, len(self.columns)) @ self.columns).reshape(
            *values.shape[:-1], -1
        )

    def over(self, name: str, times: Any, **last: list[str]) -> xr.DataArray:
        """The draws, at `times` or up to them. `last` labels the columns, if there are several."""
        query, is_area = self.query, self.want == Tally.TIME
        asked = (
            query.checked("tau", read_numbers("tau", times))
            if is_area
            else query.times("times", times)
        )
        ends, index = np.unique(query.snapped(asked), return_inverse=True)
        request, compute = self.job(ends, index)
        coords = {"tau" if is_area else "time": asked} | last
        kinds = self._mix.kinds if self._mix else query.alike
        return query.result(name, request, compute, times, kinds, **coords)

    @cached_property
    def _mix(self) -> StartingMix | None:
        return StartingMix(self.query.fit, self.query.selection) if self.initial is None else None

    def job(self, ends: Array, index: Array) -> tuple[CurveRequest, OfBatch]:
        """What `evaluate` needs, for some of these sorted times."""
        query, mix = self.query, self._mix

        def compute(curves: Curves, batch: Batch) -> Array:
            if self.states.is_one_step:
                query.log_survival_at_start(curves)
            initial: Any = mix.of(batch) if mix else self.initial
            found = curves.tally(self.want, self.states, initial, query.entry, ends)
            return self._shown(found).take(index, axis=2)

        depth = VANISHED if self.states.is_one_step else np.inf
        unit = ends[-1] if self.want == Tally.TIME else 1.0
        return CurveRequest(
            query.start, ends[-1], depth, of_visits=self.of_visits, unit=unit
        ), compute

    def _initial_of(self, row: int) -> Array | None:
        selection = self.query.selection
        if self.initial is not None or selection.states is None or selection.averages:
            return self.initial
        return self.states.all_in(selection.states[row]) if selection.states[row] >= 0 else None

    def classical(self, group: Outcome, curve: int, times: Array) -> Array:
        """The estimate from a group's rows, as (time, column)."""
        start, initial = self.query.entry, self._initial_of(curve)
        return self._shown(product_integral(group, self.states, self.want, initial, start, times))

    def warn_of_empty_states(self, until: float) -> None:
        """Where many would be in a state in which nobody is followed, the data cannot move them."""
        query, found = self.query, []
        data, names = query.fit.law.data, self.states.names
        if not (data.outcome.is_multistate and query.selection.checked) or query.fit.is_prior:
            return
        strata, named = query.selection.rows.stratum, query.selection.states
        kinds = strata * len(names) + (0 if named is None else named.clip(0))
        for row in np.unique(kinds, return_index=True)[1][:_MOST_CHECKED]:
            stratum = strata[row]
            group, end = (
                data.weighted[data.members[stratum]],
                min(until, data.informed_until[stratum]),
            )
            edges = np.unique(np.concatenate([[query.start, end], group.entry, group.time]))
            edges = edges[(edges >= query.start) & (edges <= end)]
            if len(edges) < 2:
                continue
            asked = Tally.OCCUPANCY, self._initial_of(row), query.entry, edges
            shares = product_integral(group, self.states, *asked)
            for state in np.flatnonzero(self.states.exits):
                is_empty = group[group.state == state].at_risk(edges[1:]) < 1e-9
                if (is_unseen := is_empty & (shares[:-1, state] > _UNSEEN_SHARE)).any():
                    first = np.argmax(is_unseen)
                    last = first + np.argmin(np.append(is_empty[first:], False))
                    of = f" in {data.strata[stratum]!r}" * (len(data.strata) > 1)
                    found.append(f"{names[state]!r} on ({edges[first]:g}, {edges[last]:g}]{of}")
        if found:
            warn(
                f"Nobody is at risk in {listing(dict.fromkeys(found))}, so the prior decides the "
                "moves out of it there, and with them every later result.",
                PriorWarning,
            )
