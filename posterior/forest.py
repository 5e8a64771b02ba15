"""The table behind a forest plot: hazard ratios of terms or in subgroups, with events and sizes."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from ..core.data.columns import as_factor, label, level_codes
from ..core.data.design import group_means
from ..core.data.formula.interpreter import Interpreter, check_functions
from ..core.data.formula.parser import parse
from ..core.data.formula.terms import text_of
from ..core.data.formula.tree import columns_in
from ..core.data.frames import FrameLike
from ..core.numerics.arrays import Array
from ..core.numerics.messages import listing
from .fit import Fit, FitLike, open_fit
from .pairs import both_sides, differing, modifiers
from .selection import code_rows, labels_of
from .tables import coefficient_rows, rows_of, subjects_among

_MOST_LEVELS = 20
COUNTS = ["events", "subjects", "events_versus", "subjects_versus"]


def forest_table(
    fit: FitLike,
    newdata: FrameLike | None = None,
    versus: FrameLike | None = None,
    *,
    subgroups: str | Sequence[str] = (),
    terms: str | Sequence[str] = (),
    prob: float = 0.95,
) -> pd.DataFrame:
    """Hazard ratios with the events and subjects behind them, as `plot_forest` shows them.

    By default there is a row for each coefficient. With `newdata` and `versus`, there is the ratio
    between those two among all the fitted subjects, and in each subgroup.

    Parameters
    ----------
    subgroups
        Columns, or conditions such as "age > 60", that the compared columns interact with. Where a
        ratio differs among a subgroup's subjects, the row has its geometric mean over them.
    terms
        The terms or coefficients to keep; the default is all but splines.

    Returns
    -------
    pandas.DataFrame
        `group`, `label`, `estimate`, `lower`, `upper` and `text`; the `events` and `subjects` of
        the row's level, and of the level that it is compared with. A measurement has the totals.
    """
    fit = open_fit(fit)
    if not fit.law.predictor.names:
        raise ValueError("A forest plot needs a model with hazard ratios. See bs.summary.")
    subgroups, terms = ([own] if isinstance(own, str) else list(own) for own in (subgroups, terms))
    if newdata is not None and versus is not None and not terms:
        table = pd.concat(_of_subgroups(fit, newdata, versus, subgroups, prob))
    elif newdata is None and versus is None and not subgroups:
        table = _of_terms(fit, terms, prob)
    else:
        raise ValueError("Pass either terms, or newdata and versus with any subgroups.")
    columns = ["group", "label", "estimate", "lower", "upper", "text", *COUNTS]
    return table.rename(columns={"of": "label"})[columns].reset_index(drop=True)


def _tally(fit: Fit, cause: int, rows: Array, others: Array | None, period: Array) -> list[float]:
    """`COUNTS` of two masks of the rows, over a period of follow-up."""
    outcome, found = fit.law.data.outcome, []
    present = (outcome.last_seen > period[0]) & (outcome.entry < period[1])
    present &= outcome.exposed_to(cause + 1)
    is_event = (outcome.status == cause + 1) & (outcome.last_seen <= period[1])
    for own in (rows,) if others is None else (rows, others):
        found += [
            outcome.counts[own & present & is_event].sum(),
            subjects_among(fit, own & present),
        ]
    return [*found, np.nan, np.nan][:4]


def _of_terms(fit: Fit, chosen: list[str], prob: float) -> pd.DataFrame:
    table, data = coefficient_rows(fit, prob), fit.law.data
    if unknown := set(chosen) - {*table["term"], *table["of"]}:
        raise ValueError(
            f"There is no {listing(map(repr, unknown))} among the terms with a hazard ratio: "
            f"{listing(map(repr, table['term'].unique()), 30)}."
        )
    table = table[table["term"].isin(chosen) | table["of"].isin(chosen)] if chosen else table
    if table.empty:
        raise ValueError("Every term is a spline. See bs.plot_hazard_ratio.")
    design, term_of, counts = data.rows.design, np.array(data.design.term_of), []
    factors = {text_of(term): len(term) for term in data.design.terms.covariates}
    for cause, k in (divmod(place, len(design)) for place in table.index):
        own, period = design[term_of == term_of[k]], data.design.periods[k]
        zero = own.min() if factors[term_of[k]] == 1 else 0  # two levels may be coded 1 and 2
        own, column = own - zero, design[k] - zero
        is_level = np.isin(own, (0, 1)).all()
        others = ~own.any(axis=0) if is_level and factors[term_of[k]] == 1 else None
        counts.append(_tally(fit, cause, (column == 1) | ~is_level, others, period))
    return table.assign(group="").join(pd.DataFrame(counts, table.index, COUNTS))


def _levels(fit: Fit, text: str, effective: set[str], compared: set[str]) -> pd.Categorical:
    columns, first = fit.law.data.columns, listing(sorted(compared))
    try:
        node = parse(text, columns).outcome
    except ValueError as error:
        raise ValueError(f"A subgroup must come from the model's columns. {error}") from None
    check_functions(node)
    if not effective & set(columns_in(node)):
        raise ValueError(
            f"This model gives {first} one effect whatever {text!r} is, so its subgroups would "
            f"agree by construction. Add their interaction to the formula."
        )
    levels = as_factor(Interpreter().rows(node, columns))
    if len(levels.categories) > _MOST_LEVELS:
        raise ValueError(
            f"{text!r} has {len(levels.categories):,} values. Give a condition on it, or see "
            "bs.plot_hazard_ratio with within=."
        )
    return levels


def _of_subgroups(
    fit: Fit, newdata: FrameLike, versus: FrameLike, subgroups: list[str], prob: float
) -> Iterator[pd.DataFrame]:
    data, design = fit.law.data, fit.law.data.design
    sides, count = both_sides(fit, newdata, versus)
    compared, everyone = differing(sides), np.zeros(len(data), int)
    if count != 1 or not compared or compared != sides.keys():
        raise ValueError("newdata and versus must be one row each, and differ in every column.")
    above, below = (
        code_rows(fit, data.columns | {k: v[everyone + side] for k, v in sides.items()}, len(data))
        for side in (0, 1)
    )
    gaps = np.vstack([above.design - below.design, above.offset - below.offset])
    changes = gaps[:-1][design.is_stepped | design.is_smooth].any()
    if changes or compared & set(design.terms.columns("strata", "input", "frailty")):
        raise ValueError(
            "This ratio is not one of constant coefficients. See bs.plot_hazard_ratio."
        )
    matches = np.array([level_codes(data.columns[k], list(values)) for k, values in sides.items()])
    arms = [(matches == side).all(axis=0) for side in (0, 1)]
    # A measurement is compared at values that few subjects happen to have.
    is_measured = any(len(as_factor(data.columns[k]).categories) > _MOST_LEVELS for k in compared)
    weights = data.weighted.counts / np.bincount(data.subject)[data.subject]
    groupings = {" / ".join(labels_of(sides, 2)): pd.Categorical.from_codes(everyone, ["all"])}
    groupings |= {
        text: _levels(fit, text, modifiers(fit, compared), compared) for text in subgroups
    }
    beta = fit.law.predictor.coefficients(fit.draws).reshape(fit.count, -1, len(gaps) - 1)
    for cause, name in enumerate(data.outcome.cause_names or [""]):
        for group, levels in groupings.items():
            means, counts = group_means(gaps, levels.codes, weights), []
            logs = beta[:, cause] @ means[:-1] + means[-1]
            draws = fit.label(np.exp(logs), "ratio", level=list(map(label, levels.categories)))
            for inside in (levels.codes == code for code in range(len(levels.categories))):
                rows, others = (
                    (inside, None) if is_measured else (inside & arms[0], inside & arms[1])
                )
                counts.append(_tally(fit, cause, rows, others, np.array([-np.inf, np.inf])))
            table = rows_of("", draws, prob).assign(group=f"{group}, {name}" if name else group)
            yield table.join(pd.DataFrame(counts, columns=COUNTS))
