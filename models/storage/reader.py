"""From a record and its tables to a law.

A file is not trusted: compiled code does not check its indices, so everything that it
relies on is checked here, sizes first. The checks of fresh input are not run, as they may tighten.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from ...core import schema
from ...core.data.columns import LARGEST_EXACT, Column
from ...core.data.design import Design
from ...core.data.formula.outcome_call import OutcomeCall
from ...core.data.formula.parser import parse
from ...core.data.formula.terms import Terms, kept_columns
from ...core.data.outcomes import NO_ENTRY, Outcome
from ...core.data.states import States
from ...core.data.survival_data import SurvivalData
from ...core.data.weighting import MOST_SUBJECTS, NEGLIGIBLE, Weighting
from ...core.law import LAWS, Law
from ...core.numerics.arrays import MOST_COEFFICIENTS, MOST_VALUES, Array
from ...core.numerics.messages import SamplingWarning, shortened, warn
from ...core.record import checksum
from ...core.subclasses import MissingClass
from .migrations import MIGRATIONS


@contextmanager
def reading() -> Iterator[None]:
    """Say of whatever is wrong inside that the fit is damaged."""
    try:
        yield
    except MissingClass:
        raise
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise ValueError(f"The fit is damaged: {shortened(str(error), 600).rstrip('.')}.") from None


def require(holds: Any, otherwise: str) -> None:
    if not np.all(holds):
        raise ValueError(otherwise)


def read_record(text: Any) -> schema.Record:
    with reading():
        require(isinstance(text, str), "its record is not text")
        require(schema.fits_limits(text), "its record is too large")
        plain = msgspec.convert(json.loads(text), dict)
        version: Any = plain.get("format")
        require(type(version) is int and version >= 1, "its record has no format version")
    if version > schema.FORMAT_VERSION:
        raise ValueError(
            f"The fit has format version {version}, and this release of bnpsurv reads up to "
            f"version {schema.FORMAT_VERSION}. Upgrade bnpsurv."
        )
    with reading():
        for older in range(version, schema.FORMAT_VERSION):
            plain = MIGRATIONS.get(older, dict)(plain)
        record = msgspec.convert(plain, schema.Record)
        require(record.law in LAWS, f"its record names the unknown model {record.law!r}")
    return record


def read_tables(record: schema.Record, outcomes: Any, columns: Any) -> tuple[Array, Array]:
    """Load the two tables, which may still be on disk, once their shapes are known to be right."""
    with reading():
        require(outcomes is not None and outcomes.ndim, "it has no table of outcomes")
        rows = outcomes.shape[-1]
        columns = np.zeros((0, rows)) if columns is None else columns
        require(rows * (len(record.levels) + 6) <= MOST_VALUES, "its tables are too large")
        heights = len(schema.OUTCOME_FIELDS) + len(record.more_fields), len(record.levels)
        for table, height in zip((outcomes, columns), heights, strict=True):
            is_sound = rows and table.shape == (height, rows) and table.dtype == float
            require(is_sound, "its tables in constant_data have been cut or changed")
    tables = np.asarray(outcomes), np.asarray(columns)
    if tuple(map(checksum, tables)) != record.checksum:
        raise ValueError(
            "The data in the fit is not the data that its model was built from. pm.set_data does "
            "not work on these models, and constant_data must stay whole; build a new model."
        )
    return tables


def decode(record: schema.Record, outcomes: Array, columns: Array) -> Law:
    with reading():
        kind = LAWS[record.law]
        settings = msgspec.convert(record.prior, kind.saved_as[1])
        data = _data(record, outcomes, columns)
        require(data.features <= kind.supports, "its data does not suit its model")
        law = kind(data, settings)
    if not _paths_reproduce(record.paths, law.paths()):
        warn(
            "This release cannot reproduce the paths of the release that made the fit. They were "
            "redrawn from the same posterior, so results differ by Monte Carlo error.",
            SamplingWarning,
        )
    return law


def _data(record: schema.Record, outcomes: Array, columns: Array) -> SurvivalData:
    syntax = parse(record.formula, record.names)
    OutcomeCall(syntax.outcome)
    terms = Terms.of(syntax.terms, record.regression, record.inputs, record.matched)
    needed = set(kept_columns(syntax.terms, terms))
    require(needed <= record.levels.keys(), "its formula lacks columns")
    held = {
        name: _column(row, levels, name in record.integers)
        for row, (name, levels) in zip(columns, record.levels.items(), strict=True)
    }
    more: dict[str, Array] = dict(
        zip(record.more_fields, outcomes[len(schema.OUTCOME_FIELDS) :], strict=True)
    )
    counts = more.get("count", np.ones(outcomes.shape[1]))
    require(counts.min() >= NEGLIGIBLE and counts.sum() <= MOST_SUBJECTS, "its counts are wrong")
    outcome = replace(_outcome(record, *outcomes[:4]), counts=counts)
    if record.states or record.moves or "state" in more:
        outcome = _with_states(record, outcome, more.get("state", np.full(len(outcome), -1)))
    weighting = _weighting(record, more, terms)
    subject = _codes(outcomes[4], len(outcome), "subjects")
    positions = _codes(outcomes[5], LARGEST_EXACT, "positions")
    require(np.bincount(subject) > 0, "its subjects are not numbered in turn")
    with np.errstate(all="ignore"):
        # The count that is made in advance is a bound, which custom contrasts do not reach.
        most = min(4 * len(record.coefficients), MOST_COEFFICIENTS)
        design = Design(terms, held, positions, outcome.counts, most)
        spread = design.rows.design.std(axis=1)
    is_same = len(spread) == len(record.coefficients) == len(record.design_spread)
    is_same = is_same and np.allclose(spread, record.design_spread, rtol=1e-6, atol=0)
    require(is_same, "its formula does not give the covariates that it was made with")
    design.coefficients = record.coefficients  # the draws keep the labels that they were given
    return SurvivalData(
        record.formula, syntax, outcome, held, design, subject, positions, weighting
    )


def _weighting(record: schema.Record, more: dict[str, Array], terms: Terms) -> Weighting:
    weights, clusters = more.get("weight"), more.get("cluster")
    if weights is not None:
        is_sound = weights.min() >= NEGLIGIBLE * weights.max() > 0 and weights.max() < np.inf
        require(is_sound, "its weights are wrong")
    require((clusters is not None) == bool(terms.special["cluster"]), "its clusters are wrong")
    if clusters is not None:
        clusters = _codes(clusters, len(clusters), "clusters")
        require(np.bincount(clusters) > 0, "its clusters are not numbered in turn")
    return Weighting(record.counts, record.weights, weights, clusters, record.subject)


def _codes(values: Array, count: int, name: str) -> Array:
    is_code = (values >= 0) & (values < count) & (values == np.floor(values))
    require(is_code, f"its {name} are wrong")
    return values.astype(np.int64)


def _column(row: Array, levels: schema.Levels | None, is_number: bool) -> Column:
    if levels is None:
        require(~np.isnan(row), "a column has missing values")
        return row
    codes, kinds = _codes(row, len(levels), "codes of levels"), set(map(type, levels))
    require(len(kinds) == 1 and (kinds == {int} or not is_number), "a column's levels are mixed")
    require(kinds != {int} or max(map(abs, levels)) < 1e300, "a level is too large")  # type: ignore[arg-type]
    return (
        np.array(levels, object)[codes] if is_number else pd.Categorical.from_codes(codes, levels)
    )


def _outcome(
    record: schema.Record, entry: Array, time: Array, upper: Array, status: Array
) -> Outcome:
    status = _codes(status, (len(record.causes) or 1) + 1, "event codes")
    event = status > 0
    require(np.isfinite(time) & (time >= 0) & (upper >= time), "its times are impossible")
    require(np.isfinite(upper) == event, "its times do not match its events")
    entered = (entry >= 0) & (entry <= time) & (entry < upper)
    require(entered.all() or (entry == NO_ENTRY).all(), "its entry times are impossible")
    return Outcome(entry, time, upper, status, tuple(record.causes))


def _with_states(record: schema.Record, outcome: Outcome, state: Array) -> Outcome:
    states, count = States(tuple(record.states), tuple(record.moves)), len(record.states)
    require(0 < len(record.moves) == len(record.causes), "its moves do not match its causes")
    require([0 <= a < count > b >= 0 and a != b for a, b in record.moves], "its moves are wrong")
    state, moved = _codes(state, count, "states").astype(np.int8), outcome.status > 0
    require(states.source[outcome.status[moved] - 1] == state[moved], "a move has the wrong state")
    require(np.isin(states.source, state[moved]), "a state is never left")
    require((outcome.entry >= 0).all() and not outcome.has_intervals, "its moves lack times")
    return replace(outcome, states=states, state=state)


def _paths_reproduce(saved: schema.Paths | None, ours: schema.Paths | None) -> bool:
    if saved is None or ours is None:
        return True
    same_kind = (saved.algorithm, len(saved.check)) == (ours.algorithm, len(ours.check))
    return same_kind and np.allclose(saved.check, ours.check, rtol=1e-9, atol=0)
