"""The one way in: a formula and a frame become checked `SurvivalData`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from ..numerics.arrays import Array
from ..numerics.messages import DataWarning, rows_at, warn
from .columns import Column, as_factor, refuse_rounded_levels, take
from .design import Design
from .design_checks import refuse_collinear, refuse_doubtful_factors, refuse_empty_periods
from .formula.interpreter import Interpreter
from .formula.outcome_call import OutcomeCall
from .formula.parser import Syntax, parse
from .formula.pitfalls import refuse_doubtful_comparisons, refuse_misleading_terms
from .formula.terms import Terms, kept_columns
from .formula.tree import columns_in
from .frames import Frame, FrameLike
from .outcomes import Outcome
from .support import Method, refuse_unsupported
from .survival_data import SurvivalData, features_of
from .weighting import Weighting, named_columns, read_amounts, require_same_within

type Missing = Literal["raise", "drop"]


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
    weighting = Weighting(
        counts, weights, amounts.get("weights"), _clusters(terms, columns, positions)
    )
    codes = pd.factorize(columns[subject])[0] if subject else np.arange(len(positions))
    if subject:
        refuse_rounded_levels(subject, columns[subject])
        _refuse_overlap(outcome, codes, subject, positions)
        require_same_within(codes, outcome.counts, "count", subject, positions)
        if weighting.clusters is not None:
            require_same_within(codes, weighting.clusters, "cluster", subject, positions)
    kept = {name: columns[name] for name in kept_columns(syntax.terms, terms)}
    return Observations(syntax, terms, outcome, kept, codes, positions, weighting)


def _clusters(terms: Terms, columns: Mapping[str, Column], positions: Array) -> Array | None:
    for node in terms.special["cluster"]:
        values = Interpreter().rows(node, columns)
        refuse_rounded_levels(node.text, values)
        codes = as_factor(values).codes.astype(np.int64)
        if (codes < 0).any():
            raise ValueError(f"{node.text!r} has no value in {rows_at(codes < 0, positions)}.")
        if not codes.any():
            raise ValueError(
                f"{node.text!r} has one value. A robust spread comes from how clusters differ."
            )
        return codes
    return None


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


def _refuse_overlap(outcome: Outcome, subject: Array, name: str, positions: Array) -> None:
    order = np.lexsort((outcome.time, outcome.entry, subject))
    earlier, later = order[:-1], order[1:]
    same = subject[earlier] == subject[later]
    overlap = outcome.entry[later] < outcome.time[earlier]
    if (wrong := same & (overlap | (outcome.status[earlier] > 0))).any():
        raise ValueError(
            f"Rows of one {name!r} overlap in time or follow its event, in "
            f"{rows_at(wrong, positions[later])}. A subject's rows must be successive periods "
            f"Surv(start, stop, event). For repeated events pass no subject, and write "
            f"frailty({name}) or, in bayesian_bootstrap, cluster({name})."
        )
