"""The one way in: a formula and a frame become checked `SurvivalData`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from ..numerics.arrays import Array
from ..numerics.messages import DataWarning, rows_at, warn
from .columns import Column, refuse_rounded_levels, take
from .design import Design
from .design_checks import refuse_collinear, refuse_doubtful_factors, refuse_empty_periods
from .formula.interpreter import Interpreter
from .formula.outcome_call import OutcomeCall
from .formula.parser import Syntax, parse
from .formula.pitfalls import refuse_doubtful_comparisons, refuse_misleading_terms
from .formula.terms import Terms, factor_argument, kept_columns
from .formula.tree import Name, columns_in
from .frames import Frame, FrameLike
from .histories import (
    Succession,
    are_histories,
    naming,
    refuse_broken_histories,
    refuse_doubtful_endings,
    refuse_restarted_clocks,
    refuse_sudden_events,
)
from .outcomes import Outcome
from .support import Method, refuse_unsupported
from .survival_data import SurvivalData, features_of
from .weighting import Weighting, named_columns, read_amounts, require_same_within

type Missing = Literal["raise", "drop"]
_GROUPINGS = ("cluster", "frailty")


@dataclass(frozen=True)
class Observations:
    """Checked rows that have no coding of their own yet. The fields are as in `SurvivalData`."""

    syntax: Syntax
    terms: Terms
    outcome: Outcome
    columns: dict[str, Column]
    subject: Array
    positions: Array
    weighting: Weighting


def read(
    formula: str,
    data: FrameLike,
    method: Method,
    missing: Missing = "raise",
    subject: str | None = None,
    inputs: Sequence[str] = (),
    counts: str | None = None,
    weights: str | None = None,
    matched: Sequence[str] = (),
) -> SurvivalData:
    """Check a frame against a formula, and against what the caller's `method` supports.

    `inputs` are further columns, which the user's own terms read, and `matched` a life table's.
    """
    seen = observe(formula, data, method, missing, subject, inputs, counts, weights, matched)
    outcome, columns = seen.outcome, seen.columns
    refuse_doubtful_factors(seen.terms, columns, outcome.counts)
    design = Design(seen.terms, columns, seen.positions, outcome.counts)
    found = SurvivalData(
        formula, seen.syntax, outcome, columns, design, seen.subject, seen.positions, seen.weighting
    )
    if len(design.cuts):
        refuse_empty_periods(design, outcome)
    refuse_collinear(found.in_periods.design, found.in_periods.outcome)
    return found


def observe(
    formula: str,
    data: FrameLike,
    method: Method,
    missing: Missing = "raise",
    subject: str | None = None,
    inputs: Sequence[str] = (),
    counts: str | None = None,
    weights: str | None = None,
    matched: Sequence[str] = (),
) -> Observations:
    """The part of `read` that also holds for rows which a fitted model is to judge."""
    if missing not in ("raise", "drop"):
        raise ValueError(f'missing must be "raise" or "drop", not {missing!r}.')
    frame = Frame(data)
    syntax = parse(formula, frame.names)
    call = OutcomeCall(syntax.outcome)
    terms = Terms.of(syntax.terms, "regression" in method.supports, inputs, matched)
    asked = {"weights": weights is not None, "cluster": terms.special["cluster"]}
    refuse_unsupported(method, [feature for feature, is_there in asked.items() if is_there])
    refuse_misleading_terms(syntax, terms)
    on_the_right = [*columns_in(syntax.terms), *inputs, *matched]
    if reused := call.exit_columns() & set(terms.columns("covariates", "offset", "input")):
        raise ValueError(
            f"{reused.pop()!r} is the outcome, so it cannot be a covariate: it is not known while "
            "the subject is at risk. For an effect that changes with time, write tv(x)."
        )
    if reused := call.state_columns() & set(on_the_right):
        raise ValueError(
            f"{reused.pop()!r} is part of the outcome, so leave it out of the terms. Each "
            "transition has its own baseline and coefficients already."
        )
    named = named_columns(counts=counts, weights=weights)
    columns = frame.read(
        [*syntax.columns, *inputs, *matched, *([subject] if subject else []), *named.values()]
    )
    empty = frame.empty_rows(columns)
    if empty.all():
        raise ValueError("The data has no rows.")
    amounts = {key: read_amounts(key, name, columns[name], empty) for key, name in named.items()}
    empty = np.any([empty, *(values == 0 for values in amounts.values())], axis=0)
    if empty.all():
        raise ValueError("Every row has a count or a weight of 0.")
    others = (*on_the_right, *([subject] if subject else []))
    masks = call.missing(columns) | {name: pd.isna(columns[name]) for name in others}
    positions = _complete_rows(masks, empty, missing)
    refuse_doubtful_comparisons(syntax, terms, columns)
    if len(positions) < len(empty):
        columns = {name: take(column, positions) for name, column in columns.items()}
    amounts = {key: values[positions] for key, values in amounts.items()}
    outcome = call.read(columns, positions, frame.single)
    outcome = replace(outcome, counts=amounts.get("counts", outcome.counts))
    refuse_unsupported(method, features_of(outcome, terms, weights is not None))
    clusters, frailties = (_groups(terms, job, columns, positions) for job in _GROUPINGS)
    if clusters is not None and not clusters.any():
        raise ValueError(
            f"{terms.special['cluster'][0].text!r} has one value. A robust spread comes from how "
            "clusters differ."
        )
    subject = subject or _subject_in(terms, outcome, clusters, frailties)
    where = naming(subject, columns.get(subject or ""), positions)
    refuse_sudden_events(outcome, call.names, where)
    codes = pd.factorize(columns[subject])[0] if subject else np.arange(len(positions))
    if subject:
        refuse_rounded_levels(subject, columns[subject])
        pairs = Succession.of(outcome, codes)
        refuse_broken_histories(outcome, pairs, where)
        if not outcome.states and pairs.followed_causes(outcome):
            refuse_doubtful_endings(outcome, pairs, where)
            _require_dependence(method, subject, codes, frailties)
        require_same_within(codes, outcome.counts, "count", subject, positions)
        if clusters is not None:
            require_same_within(codes, clusters, "cluster", subject, positions)
    else:
        refuse_restarted_clocks(outcome)
    weighting = Weighting(counts, weights, amounts.get("weights"), clusters, subject)
    kept = {name: columns[name] for name in kept_columns(syntax.terms, terms)}
    return Observations(syntax, terms, outcome, kept, codes, positions, weighting)


def _groups(
    terms: Terms, job: str, columns: Mapping[str, Column], positions: Array
) -> Array | None:
    for node in terms.special[job]:
        groups = Interpreter().factor(node, columns, positions)
        refuse_rounded_levels(node.text, groups)
        return groups.codes.astype(np.int64)
    return None


def _subject_in(terms: Terms, outcome: Outcome, *groups: Array | None) -> str | None:
    """The column of a cluster() or a frailty() whose groups can only be subjects."""
    for job, codes in zip(_GROUPINGS, groups, strict=True):
        if codes is not None and outcome.has_entry and are_histories(outcome, codes):
            node = terms.special[job][0]
            node = factor_argument(node) or node
            return node.name if isinstance(node, Name) else None
    return None


def _require_dependence(method: Method, name: str, subject: Array, frailties: Array | None) -> None:
    """Events clump in some subjects, and a model that denies it gives intervals too narrow."""
    if {"cluster", "own predictor"} & set(method.supports):
        return
    if frailties is None or not np.array_equal(pd.factorize(frailties)[0], subject):
        raise ValueError(
            f"Some rows of one {name!r} follow its event. The repeated events of a subject are "
            f"not independent, so add frailty({name}) to the formula of a Cox model, or fit "
            "bayesian_bootstrap, which resamples subjects. For the time to the first event, "
            "leave out the rows after it."
        )


def _complete_rows(masks: dict[str, Array], empty: Array, missing: str) -> Array:
    masks = {name: mask & ~empty for name, mask in masks.items()}
    incomplete = np.any(list(masks.values()), axis=0)
    if incomplete.any():
        counts = "; ".join(f"{name!r} in {rows_at(m)}" for name, m in masks.items() if m.any())
        if (incomplete | empty).all():
            raise ValueError(f"Every row has a missing value: {counts}.")
        if missing == "raise":
            raise ValueError(
                f'Values are missing: {counts}. Fill them in, or pass missing="drop" to leave '
                "those rows out."
            )
        warn(
            f"Dropped {incomplete.sum():,} of {(~empty).sum():,} rows with missing values: "
            f"{counts}.",
            DataWarning,
        )
    return np.flatnonzero(~incomplete & ~empty)
