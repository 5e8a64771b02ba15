"""The one way in: a formula and a frame become checked `SurvivalData`."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd

from ..numerics.arrays import Array
from ..numerics.messages import DataWarning, rows_at, warn
from .columns import refuse_rounded_levels, take
from .design import Design
from .design_checks import refuse_collinear, refuse_doubtful_factors
from .formula.outcome_call import OutcomeCall
from .formula.parser import parse
from .formula.pitfalls import refuse_doubtful_comparisons, refuse_misleading_terms
from .formula.terms import Terms
from .formula.tree import columns_in
from .frames import Frame, FrameLike
from .outcomes import Outcome
from .support import DATA_FEATURES, Method, supporting
from .survival_data import SurvivalData, features_of

type Missing = Literal["raise", "drop"]


def read(
    formula: str,
    data: FrameLike,
    method: Method,
    missing: Missing = "raise",
    subject: str | None = None,
    inputs: Sequence[str] = (),
) -> SurvivalData:
    """Check a frame against a formula, and against what the caller's `method` supports.

    `inputs` are further columns, which the user's own terms read.
    """
    if missing not in ("raise", "drop"):
        raise ValueError(f'missing must be "raise" or "drop", not {missing!r}.')
    frame = Frame(data)
    syntax = parse(formula, frame.names)
    call = OutcomeCall(syntax.outcome)
    terms = Terms.of(syntax.terms, "regression" in method.supports, inputs)
    refuse_misleading_terms(syntax, terms)
    on_the_right = [*columns_in(syntax.terms), *inputs]
    if reused := call.exit_columns() & set(terms.columns("covariates", "offset", "input")):
        raise ValueError(
            f"{reused.pop()!r} is the outcome, so it cannot be a covariate: it is not known while "
            "the subject is at risk. For an effect that changes with time, split follow-up into "
            "Surv(start, stop, event) rows, and use start."
        )
    columns = frame.read([*syntax.columns, *inputs, *([subject] if subject else [])])
    empty = frame.empty_rows(columns)
    if empty.all():
        raise ValueError("The data has no rows.")
    others = (*on_the_right, *([subject] if subject else []))
    masks = call.missing(columns) | {name: pd.isna(columns[name]) for name in others}
    positions = _complete_rows(masks, empty, missing)
    refuse_doubtful_comparisons(syntax, terms, columns)
    if len(positions) < len(empty):
        columns = {name: take(column, positions) for name, column in columns.items()}
    outcome = call.read(columns, positions, frame.single)
    unsupported = features_of(outcome, terms) - set(method.supports)
    for feature, name in DATA_FEATURES.items():
        if feature in unsupported:
            raise ValueError(
                f"{method.name} does not support {name}. These do: {supporting(feature)}."
            )
    codes = pd.factorize(columns[subject])[0] if subject else np.arange(len(positions))
    if subject:
        refuse_rounded_levels(subject, columns[subject])
        _refuse_overlap(outcome, codes, subject, positions)
    kept = {name: columns[name] for name in on_the_right}
    refuse_doubtful_factors(terms, kept, len(positions))
    design = Design(terms, kept, positions)
    refuse_collinear(design, outcome)
    return SurvivalData(formula, syntax, outcome, kept, design, codes, positions)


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
            f"Surv(start, stop, event). For repeated events use frailty({name}) and no subject."
        )
