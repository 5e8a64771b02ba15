"""The one way in: a formula and a frame become checked `SurvivalData`."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..numerics.arrays import Array, group_rows
from ..numerics.messages import DataWarning, PriorWarning, listing, rows_at, warn
from .columns import Column, as_factor, refuse_rounded_levels, take
from .design import Design, Rows
from .design_checks import REGRESSION_MODELS, refuse_collinear, refuse_doubtful_factors
from .formula.outcome_call import OutcomeCall
from .formula.parser import Syntax, parse
from .formula.pitfalls import refuse_doubtful_comparisons, refuse_misleading_terms
from .formula.terms import Terms
from .formula.tree import Call, Name, columns_in
from .frames import Frame
from .outcomes import Outcome
from .risk_sets import RiskSets

_MOST_GROUPS = 20
_SUPPORTED_BY = {
    "intervals": (
        "interval-censored rows",
        "dirichlet_process, polya_tree, stick_breaking and diagnostics.turnbull",
    ),
    "entry": (
        "delayed entry",
        f"dirichlet_process (without intervals), exponential_gamma, {REGRESSION_MODELS}",
    ),
    "causes": (
        "CompetingRisks",
        f"observable_dirichlet, {REGRESSION_MODELS}, and diagnostics.aalen_johansen",
    ),
    "offset": ("offset()", REGRESSION_MODELS),
    "frailty": ("frailty()", REGRESSION_MODELS),
}


@dataclass(frozen=True)
class SurvivalData:
    """Checked observations.

    `columns` holds what the right side of the formula reads, `positions` the place of each row
    in the user's frame, and `subject` a code that start-stop rows of one subject share.
    """

    formula: str
    syntax: Syntax
    outcome: Outcome
    columns: dict[str, Column]
    design: Design
    subject: Array
    positions: Array

    def __len__(self) -> int:
        return len(self.outcome)

    @property
    def rows(self) -> Rows:
        return self.design.rows

    @property
    def strata(self) -> list[str]:
        return self.design.strata

    @property
    def features(self) -> set[str]:
        """Which of "regression", "intervals", "entry", "causes", "offset" and "frailty" it has."""
        return _features(self.outcome, self.design.terms)

    @cached_property
    def members(self) -> list[Array]:
        """The rows of each stratum."""
        return group_rows(self.rows.stratum, len(self.strata))

    @cached_property
    def follow_up(self) -> Array:
        """The last time observed in each stratum."""
        last_seen = self.outcome.last_seen
        return np.array([last_seen[rows].max() for rows in self.members])

    @cached_property
    def observed_times(self) -> Array:
        """Every distinct entry time, exit time and interval end, sorted."""
        outcome = self.outcome
        return np.unique(np.concatenate([outcome.entry.clip(0), outcome.time, outcome.last_seen]))

    @cached_property
    def gaps(self) -> list[tuple[int, float, float]]:
        """The stratum, start and end of each stretch of follow-up in which nobody is at risk."""
        if not self.outcome.has_entry:
            return []
        sets, gaps = RiskSets(self.outcome, self.rows.stratum, len(self.strata)), []
        for stratum in range(len(self.strata)):
            cells = sets.cells_of(stratum)
            empty = np.concatenate([[False], sets.at_risk[cells] == 0, [False]])
            edges = np.append(0.0, sets.end[cells])[np.flatnonzero(np.diff(empty))].reshape(-1, 2)
            gaps += [(stratum, start, end) for start, end in edges.tolist() if end > start]
        return gaps

    def warn_of_gaps(self, strata: Collection[int] | None = None, after: float = 0.0) -> None:
        shown = [
            f"({start:g}, {end:g}]" + f" in {self.strata[stratum]!r}" * (len(self.strata) > 1)
            for stratum, start, end in self.gaps
            if end > after and (strata is None or stratum in strata)
        ]
        if shown:
            warn(
                f"Nobody is at risk on {listing(shown)}, so the prior decides the hazard there, and "
                "with it every later S(t). Pass given= to condition curves on a later time.",
                PriorWarning,
            )

    def grouped(self) -> "SurvivalData | None":
        """The data with a stratum for each combination of covariates, if they are a few groups."""
        factors = [as_factor(column) for column in self.columns.values()]
        pairs = zip(self.columns.values(), factors, strict=True)
        discrete = all(isinstance(c, pd.Categorical) or len(f.categories) <= 5 for c, f in pairs)
        if not self.design.coefficients or not discrete or self.design.clusters:
            return None
        terms = Terms.of(Call("strata", tuple(map(Name, self.columns))), regression=False)
        design = Design(terms, self.columns, self.positions)
        return replace(self, design=design) if len(design.strata) <= _MOST_GROUPS else None

    @property
    def time_name(self) -> str:
        return OutcomeCall(self.syntax.outcome).time_name


def read(
    formula: str,
    data: Any,
    *,
    model: str,
    supports: Collection[str] = (),
    missing: str = "raise",
    subject: str | None = None,
) -> SurvivalData:
    """Check a frame against a formula.

    `supports` lists what the caller, named `model`, can do with it, among
    `SurvivalData.features`. Anything else is an error.
    """
    if missing not in ("raise", "drop"):
        raise ValueError(f'missing must be "raise" or "drop", not {missing!r}.')
    frame = Frame(data)
    syntax = parse(formula, frame.names)
    call, terms = OutcomeCall(syntax.outcome), Terms.of(syntax.terms, "regression" in supports)
    refuse_misleading_terms(syntax, terms)
    on_the_right = columns_in(syntax.terms)
    if reused := call.exit_columns() & set(terms.columns("covariates", "offset")):
        raise ValueError(
            f"{reused.pop()!r} is the outcome, so it cannot be a covariate: it is not known while "
            "the subject is at risk. For an effect that changes with time, split follow-up into "
            "Surv(start, stop, event) rows, and use start."
        )
    columns = frame.read([*syntax.columns, *([subject] if subject else [])])
    empty = frame.empty_rows(columns)
    if empty.all():
        raise ValueError("The data has no rows.")
    masks = call.missing(columns) | {
        name: pd.isna(columns[name]) for name in (*on_the_right, *([subject] if subject else []))
    }
    positions = _complete_rows(masks, empty, missing)
    refuse_doubtful_comparisons(syntax, terms, columns)
    if len(positions) < len(empty):
        columns = {name: take(column, positions) for name, column in columns.items()}
    outcome = call.read(columns, positions, frame.single)
    unsupported = _features(outcome, terms) - set(supports)
    for feature, (name, models) in _SUPPORTED_BY.items():
        if feature in unsupported:
            raise ValueError(f"{model} does not support {name}. These do: {models}.")
    codes = pd.factorize(columns[subject])[0] if subject else np.arange(len(positions))
    if subject:
        refuse_rounded_levels(subject, columns[subject])
        _refuse_overlap(outcome, codes, subject, positions)
    kept = {name: columns[name] for name in on_the_right}
    refuse_doubtful_factors(terms, kept, len(positions))
    design = Design(terms, kept, positions)
    refuse_collinear(design, outcome)
    return SurvivalData(formula, syntax, outcome, kept, design, codes, positions)


def _features(outcome: Outcome, terms: Terms) -> set[str]:
    found: dict[str, Any] = {
        "intervals": outcome.has_intervals,
        "entry": outcome.has_entry,
        "causes": outcome.causes,
    }
    found |= {
        "regression": terms.covariates,
        **{k: terms.special[k] for k in ("offset", "frailty")},
    }
    return {feature for feature, is_there in found.items() if is_there}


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
