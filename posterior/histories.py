"""Questions about subjects who go on after an event: states, and counts of repeated events."""

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from numpy.typing import ArrayLike

from ..core.curves.interface import Tally
from ..core.data.histories import Succession
from ..core.data.states import States
from ..core.numerics.arrays import Array, Times
from ..core.numerics.messages import listing
from .description import law_of
from .each_given import for_each_given
from .fit import FitLike, open_fit
from .newdata import NewData, as_plotted
from .query import Given, Query
from .tallies import Tallied

type Label = str | int


def _initial(query: Query, state: Label | None) -> Array | None:
    """As `Tallied` takes it. A later start needs a state, which new rows may name themselves."""
    named = query.selection.states
    if state is None and named is not None and (query.given is None or named.min() >= 0):
        return None
    return query.fit.law.data.states.start_in(state, query.given)


def in_states(query: Query, want: Tally, state: Label | None) -> Tallied:
    data = query.fit.law.data
    is_named = query.selection.states is not None and not query.selection.averages
    is_placed = state is not None or query.given is not None or is_named
    of_visits = data.has_histories and (want == Tally.TIME or is_placed)
    return Tallied(query, want, data.states, _initial(query, state), None, of_visits)


@for_each_given
def state_occupancy(
    fit: FitLike,
    times: Times = None,
    newdata: NewData = None,
    *,
    given: Given = None,
    state: Label | None = None,
) -> xr.DataArray:
    """The probability of being in each state at each time, along a last dimension `state`.

    In every draw the states sum to 1. Under `CompetingRisks` they are "event-free" and the causes.

    Parameters
    ----------
    given, state
        Start at this time, in this state. By default subjects start at time 0, in the state or the
        mix of states in which the fitted ones did. New rows that have the outcome's column of
        states start in their own. A later start needs the Markov assumption.
    """
    tallied = in_states(Query(fit, newdata, given, histories=True), Tally.OCCUPANCY, state)
    result = tallied.over("state_occupancy", times, state=list(tallied.states.names))
    tallied.warn_of_empty_states(float(result["time"].max()))
    return result


@for_each_given
def time_in_state(
    fit: FitLike,
    tau: ArrayLike,
    newdata: NewData = None,
    *,
    given: Given = None,
    state: Label | None = None,
) -> xr.DataArray:
    """The mean time spent in each state before `tau`: the area under `state_occupancy`.

    The states sum to `tau`, or to the time from `given` to it.
    """
    tallied = in_states(Query(fit, newdata, given, histories=True), Tally.TIME, state)
    result = tallied.over("time_in_state", tau, state=list(tallied.states.names))
    tallied.warn_of_empty_states(float(result["tau"].max()))
    return result


def counted(query: Query, cause: Label | None, state: Label | None) -> Tallied:
    data = query.fit.law.data
    outcome, states = data.outcome, data.states
    if outcome.states and cause is None:
        raise ValueError(
            f"Say which move to count: cause= one of {listing(map(repr, outcome.causes), 20)}."
        )
    chosen = data.repeated if cause is None else [outcome.code_of(cause) - 1]
    if not outcome.states and not data.repeated:
        if outcome.status.any():
            raise ValueError(
                "mean_events needs repeated events, and no subject of this fit goes on after one. "
                "Fit start-stop rows with subject=. For one event each, see bs.survival or "
                "bs.cumulative_incidence."
            )
        states, chosen = States.of_causes([""], [0]), [0]
    columns = np.isin(np.arange(outcome.cause_count), chosen)[:, None] * 1.0
    initial = _initial(query, state) if outcome.states or state else states.all_in(0)
    return Tallied(query, Tally.MOVES, states, initial, columns, of_visits=True)


@for_each_given
def mean_events(
    fit: FitLike,
    times: Times = None,
    newdata: NewData = None,
    *,
    given: Given = None,
    cause: Label | None = None,
    state: Label | None = None,
    new_cluster: bool = False,
) -> xr.DataArray:
    """The expected number of repeated events for each subject by each time.

    Under `CompetingRisks(start, stop, cause)`, a cause after which no subject has a further row is
    terminal, as death is. It stops the count, and is not counted.

    Parameters
    ----------
    given
        Count from this time on, among those who have had no terminal event by then.
    cause
        The one kind of event to count. For a `Transition` it names a move, such as "up → down" or
        "up -> down", and `state` is as in `state_occupancy`.
    new_cluster
        With a frailty, give the count of one new subject, whose frailty is not known. The default
        is the mean over all subjects, wherever `newdata` names none.
    """
    fit = open_fit(fit)
    query = Query(fit, as_plotted(fit, newdata, new_cluster), given, histories=True)
    tallied = counted(query, cause, state)
    result = tallied.over("mean_events", times)
    tallied.warn_of_empty_states(float(result["time"].max()))
    return result


def transition_table(fit: FitLike | pm.Model) -> pd.DataFrame:
    """The moves in the data of a fit or a model, with a row for each state that time is spent in.

    The columns are the states moved to, or the causes; the subjects `censored` in the state; and
    the `time at risk` there. Each stratum has its own rows, as has each of a few groups.
    """
    data = law_of(fit).data
    outcome, states, groups = data.outcome, data.states, data.grouped(over_clusters=True) or data
    kinds = states.names if outcome.states else outcome.causes or ("event",)
    column = np.append(len(kinds), states.target if outcome.states else range(len(kinds)))
    counts = outcome.counts.copy()
    continued = Succession.of(outcome, data.subject).earlier
    counts[continued[outcome.status[continued] == 0]] = 0
    row, size = groups.rows.stratum * len(states) + outcome.state, len(groups.strata) * len(states)
    cells = np.bincount(
        row * (len(kinds) + 1) + column[outcome.status], counts, size * (len(kinds) + 1)
    )
    index = pd.MultiIndex.from_product([groups.strata, states.names], names=["group", "from"])
    names = pd.Index([*kinds, "censored"], name="to")
    table = pd.DataFrame(cells.reshape(size, -1).astype(counts.dtype), index, names)
    table = table.iloc[:, np.unique(column)].copy()
    table["time at risk"] = np.bincount(row, outcome.exposure, size)
    table = table[np.isin(np.arange(size) % len(states), outcome.state)]
    return table.droplevel("group") if len(groups.strata) == 1 else table
