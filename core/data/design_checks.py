"""Covariates that cannot be what the user meant: identifiers, numbers as text, collinear sets."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from ..numerics.arrays import MOST_COEFFICIENTS, MOST_VALUES, Array
from ..numerics.messages import listing
from .columns import Column, as_factor, is_flag, is_text, refuse_rounded_levels
from .design import Design, group_means, refuse_long_work
from .formula.factors import FACTORS
from .formula.interpreter import Interpreter
from .formula.terms import Terms, factor_argument, is_strata
from .formula.tree import Call, Name
from .outcomes import Outcome
from .support import supporting

_MOST_PLAIN_GROUPS = 20
_MISSING_CODES = {".", "NA", "N/A", "#N/A", "NAN", "NULL"}


def refuse_doubtful_factors(terms: Terms, columns: Mapping[str, Column], counts: Array) -> None:
    refuse_long_work(terms, len(counts))
    interpreter, count = Interpreter(), int(np.ceil(counts).sum())
    for node in terms.plain_groups:
        groups = as_factor(interpreter.rows(node, columns))
        levels, name = len(groups.categories), node.text
        if levels > _MOST_PLAIN_GROUPS and (not is_text(groups) or levels > count / 2):
            raise ValueError(
                f"{name!r} has {levels:,} values, and this model would fit a curve to each. "
                f"Write strata({name}) if that is meant. "
                f"Regression is in {supporting('regression')}."
            )
    for node in terms.special["strata"]:
        refuse_rounded_levels(node.text, interpreter.rows(node, columns))
    for node in terms.factors:
        is_plain = isinstance(node, Name) and isinstance(columns[node.name], pd.Categorical)
        if not is_plain and not (isinstance(node, Call) and node.function in FACTORS):
            continue
        factor = as_factor(interpreter.rows(node, columns))
        name = (factor_argument(node) or node).text
        levels = len(factor.categories)
        if levels == 1:
            raise ValueError(f"The covariate {name!r} is constant. Remove it from the formula.")
        if is_plain and is_text(factor):
            numeric = pd.to_numeric(factor.categories.str.replace(",", "."), errors="coerce")
            rest = set(factor.categories[numeric.isna()].str.strip().str.upper())
            if (levels > 5 and numeric.notna().mean() > 0.8) or (rest and rest <= _MISSING_CODES):
                raise ValueError(
                    f"{name!r} holds numbers as text: {listing(map(repr, factor.categories))}. "
                    f"Convert it with pd.to_numeric, or write C({name}) for a factor."
                )
        if levels > MOST_COEFFICIENTS or levels > max(count / 3, 10) or levels == count > 3:
            remedy = f"Remove it, or use frailty({name}) or strata({name})."
            raise ValueError(
                f"The factor {name!r} has {levels:,} levels in {count:,} rows, and looks like an "
                f"identifier. {'Remove its interaction.' if is_strata(node) else remedy}"
            )
        if not is_flag(factor):
            refuse_rounded_levels(name, factor)
    _refuse_ambiguous_conditions(terms, columns)


def _refuse_ambiguous_conditions(terms: Terms, columns: Mapping[str, Column]) -> None:
    """In x:flag without x, a factor gives two slopes, as in R, and a 0/1 number gives one."""
    present = {frozenset(node.source for node in term) for term in terms.covariates}
    rows = max(map(len, columns.values()), default=1)
    interpreter = Interpreter(min(MOST_COEFFICIENTS, MOST_VALUES // rows))
    is_condition: dict[str, bool] = {}
    for term in terms.covariates:
        for node in term:
            rest = [other for other in term if other is not node]
            if all(map(is_strata, rest)) or frozenset(other.source for other in rest) in present:
                continue
            if node.source not in is_condition:
                value = interpreter(node, columns)
                is_condition[node.source] = isinstance(value, np.ndarray) and value.dtype == bool
            if is_condition[node.source]:
                raise ValueError(
                    f"In {':'.join(part.text for part in term)!r}, {node.text!r} is true or false. "
                    f"Write factor({node.source}) for an effect in both cases, as R fits, or "
                    f"as.numeric({node.source}) for an effect only where it is true."
                )


def refuse_empty_periods(design: Design, outcome: Outcome) -> None:
    first, last = outcome.entry.min(), outcome.at_midpoints().time.max()
    if len(outside := design.cuts[(design.cuts <= first) | (design.cuts >= last)]):
        raise ValueError(
            f"tv() has a cut at {outside[0]:g}, but follow-up runs from {max(first, 0):g} to "
            f"{last:g}. Cuts are times on the outcome's scale, inside that range."
        )


def refuse_collinear(design: Design, outcome: Outcome) -> None:
    """Each stratum has its own baseline, so only variation among those at risk together counts."""
    rows, names = design.rows, np.array(design.coefficients)
    if not len(names):
        return
    constant = np.ptp(rows.design, axis=1) <= 1e-14 * np.abs(design.mean)
    if constant.any():
        raise ValueError(
            f"The covariate {listing(map(repr, names[constant].tolist()))} is constant"
            f"{' within each stratum' * design.by_stratum}. Remove it from the formula."
        )
    if involved := _constant_within(design, rows.stratum):
        raise ValueError(
            f"The covariates {listing(map(repr, involved), 12)} are collinear"
            f"{', with each other or with the strata' if len(design.strata) > 1 else ''}. Remove "
            "one of them. A spline such as cr(x, df=4) needs constraints='center'."
        )
    at_risk = outcome.time > outcome.entry
    if outcome.has_entry and (involved := unidentified(design, outcome, at_risk)):
        raise ValueError(
            f"No risk set can identify {listing(map(repr, involved), 12)}: those who are at risk "
            "at one time do not differ in it, so the baseline absorbs it. For an effect that "
            "differs by period, write tv(x, cuts=[…]), and leave out the period's own term."
        )


def unidentified(design: Design, outcome: Outcome, exits: Array) -> list[str]:
    """The coefficients in a combination of covariates that is constant in each of some risk sets.

    Those are at the exits of the rows that `exits` marks. A combination is constant in each if and
    only if it is constant in each chain of them that rows link.
    """
    stratum = design.rows.stratum
    times, strata = outcome.time[exits], stratum[exits]
    clock = np.unique(times)
    span = len(clock) + 1
    moments = np.unique(strata * span + np.searchsorted(clock, times))
    first, stop = (
        np.searchsorted(moments, stratum * span + np.searchsorted(clock, end, "right"))
        for end in (outcome.entry, outcome.time)
    )
    present = first < stop
    size = len(moments) + 1
    links = np.bincount(first[present] + 1, None, size) - np.bincount(stop[present], None, size)
    chain = np.cumsum(np.cumsum(links) == 0)
    return _constant_within(design, np.where(present, chain[first], -1))


def _constant_within(design: Design, group: Array) -> list[str]:
    """The coefficients in a combination that no group varies in. Rows of group −1 do not count."""
    counted = group >= 0
    codes, centred = pd.factorize(group[counted])[0], design.rows.design.compress(counted, 1)
    centred -= design.mean[:, None]
    for values, means in zip(centred, group_means(centred, codes), strict=True):
        values -= means[codes]
    spread = np.sqrt(np.diag(design.covariance))
    within = centred @ centred.T / len(group) / np.outer(spread, spread)
    values, vectors = np.linalg.eigh(within)
    involved = (np.abs(vectors[:, values < 1e-13]) > 1e-4).any(axis=1)
    return np.array(design.coefficients)[involved].tolist()
