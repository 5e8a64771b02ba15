"""Curves that are standardised: averaged over the rows of a population."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..core.data.columns import Column, as_numbers
from ..core.data.frames import Frame, FrameLike
from ..core.data.histories import starting_rows
from ..core.data.outcomes import Outcome
from ..core.data.weighting import Units, first_of_each, read_amounts
from ..core.numerics.arrays import Array, codes_of
from .fit import Fit
from .selection import (
    Selection,
    code_rows,
    labels_of,
    read_new,
    read_new_rows,
    spread_out,
    start_columns,
    states_in,
)

_NEW_ROWS = -4  # the substream of the random weights
_ONE_ROW_EACH = "With start-stop rows, pass the population with one row a subject."


@dataclass(frozen=True)
class Population:
    """The average curve over the rows of `data`, once for each row of `vary`.

    `Population(trial, vary={"arm": ["A", "B"]})` gives the curves that the trial's patients would
    have if all were in arm A, and if all were in arm B. `data` defaults to the fitted subjects.

    Parameters
    ----------
    counts
        How many subjects each row stands for: a column of `data`, or a number for each row. The
        default is the fit's own counts, or the column of their name if `data` has it.
    weights
        Sampling weights, in the same way. The default is those of a `bayesian_bootstrap`.
    as_sample
        Whether the rows are a sample of the population, and not all of it. Each draw then gives
        them random weights, so that the interval allows for who happened to be sampled.
    """

    data: FrameLike | None = None
    vary: FrameLike | None = None
    _: KW_ONLY
    counts: str | ArrayLike | None = None
    weights: str | ArrayLike | None = None
    as_sample: bool = False


def _amounts(argument: str, given: Any, default: str | None, data: FrameLike, kept: Array) -> Array:
    """A population's counts or weights, for the rows of `data` that are `kept`."""
    frame = Frame(data)
    if given is None and default not in frame.names:
        return np.ones(kept.sum())
    name = default if given is None else given
    if not isinstance(name, str):
        frame, name = Frame({argument: np.atleast_1d(given)}), argument
    elif not frame.names:
        raise ValueError(
            f"A fit keeps no unused column. For {argument}={name!r}, pass the data too."
        )
    column = frame.read([name])[name]
    if len(column) != len(kept):
        raise ValueError(f"The population has {len(kept):,} rows, but {len(column):,} {argument}.")
    return read_amounts(argument, name, column, ~kept)[kept]


def _subjects(columns: Mapping[str, Column], name: str, entry: list[str]) -> tuple[Array, Array]:
    """Each row's subject, and each subject's first row."""
    subject = pd.factorize(columns[name], use_na_sentinel=False)[0]
    order = (
        np.argsort(as_numbers(entry[0], columns[entry[0]])) if entry else np.arange(len(subject))
    )
    return subject, first_of_each(subject[order], order)


def _first_states(outcome: Outcome) -> Array | None:
    """Those of the rows that are there from the start."""
    if not outcome.is_multistate:
        return None
    return np.where(np.isin(np.arange(len(outcome)), starting_rows(outcome)), outcome.state, -1)


def _codes(column: Column) -> Array:
    return pd.factorize(column)[0]


def _merged(selection: Selection) -> Selection:
    """Equal rows as one, with their total weight."""
    rows, curve, states = selection.rows, selection.curve, selection.states
    parts = (
        curve,
        states,
        rows.stratum,
        rows.cluster,
        rows.offset,
        rows.design,
        rows.inputs,
        rows.matched,
    )
    kind = codes_of(np.vstack([part for part in parts if part is not None]))
    first = first_of_each(kind, np.arange(len(kind)))
    curve, states = (own if own is None else own[first] for own in (curve, states))
    weights = np.bincount(kind, selection.weights)
    return replace(selection, rows=rows[first], curve=curve, weights=weights, states=states)


def select_population(fit: Fit, population: Population) -> Selection:
    data, is_fitted = fit.law.data, population.data is None
    source: FrameLike = {}
    if population.data is None:
        if data.has_unlinked_events or (data.has_histories and data.is_unlinked):
            raise ValueError(_ONE_ROW_EACH)
        columns, kept = data.columns, np.full(len(data), True)
        firsts = data.outcome.first_and_last(data.subject)[0] if data.has_periods else None
        subject, states = data.subject, _first_states(data.outcome)
    else:
        source, name = spread_out(population.data), data.weighting.subject_column
        ids = [name] if name and data.has_histories and name in Frame(source).names else []
        entry, state = start_columns(fit, source)
        columns, kept = read_new_rows(fit, source, [*ids, *entry * bool(ids or state), *state])
        subject, firsts = _subjects(columns, ids[0], entry) if ids else (np.zeros(0), None)
        states = states_in(fit, columns, entry, state)
    counts = _amounts("counts", population.counts, data.weighting.count_column, source, kept)
    weights = _amounts("weights", population.weights, data.weighting.weight_column, source, kept)
    if is_fitted:
        counts = data.outcome.counts if population.counts is None else counts
        weights = (
            data.weights if population.weights is None and data.weights is not None else weights
        )
    members = np.flatnonzero(counts * weights)
    if firsts is not None:
        used = (columns[name] for name in data.columns.keys() & columns.keys())
        if any((own != own[firsts[subject]]).any() for own in map(_codes, used)):
            raise ValueError(_ONE_ROW_EACH)
        members = np.intersect1d(members, firsts)
    if not len(members):
        raise ValueError("Every row of the population has a count or a weight of 0.")
    varied, curves = read_new(fit, {} if population.vary is None else population.vary)
    if population.vary is not None and (unused := set(Frame(population.vary).names) - set(varied)):
        raise ValueError(f"vary names {sorted(unused)}, which the formula does not use.")
    row, curve = np.tile(members, curves), np.repeat(np.arange(curves), len(members))
    if is_fitted and population.vary is None:
        rows = data.rows[row]
    else:
        # Coding the first curve's rows alone lets an error name their true positions.
        for part in (slice(len(members)), slice(None)):
            own = {k: v[row[part]] for k, v in columns.items()}
            rows = code_rows(
                fit, own | {k: v[curve[part]] for k, v in varied.items()}, len(row[part])
            )
    labels = labels_of(varied, curves) if varied else ["population"]
    shares, states = counts * weights / weights.max(), None if states is None else states[row]
    selection = Selection(rows, labels, curve, weights=shares[row], states=states)
    if not population.as_sample:
        return selection if fit.law.predictor.is_supplied else _merged(selection)
    if is_fitted and population.counts is None:
        return replace(selection, resampled=lambda draws, at: fit.law.resampled(draws, row[at]))
    units = Units(np.arange(len(counts)), counts.astype(float))
    return replace(
        selection,
        resampled=lambda draws, at: units.resampled(fit.law.keys(draws, _NEW_ROWS), row[at]),
    )
