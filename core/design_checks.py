"""Covariates that cannot be what the user meant: identifiers, numbers as text, collinear sets."""

import ast
from collections.abc import Mapping

import numpy as np
import pandas as pd

from .arrays import Array
from .columns import Column, as_factor, is_text
from .notices import some
from .terms import Terms, factor_argument

MOST_COEFFICIENTS = 2_000
_MOST_PLAIN_GROUPS = 20
REGRESSION_MODELS = "beta_process, gamma_process, compound_poisson and neutral_to_the_right"


def refuse_doubtful_factors(terms: Terms, columns: Mapping[str, Column], count: int) -> None:
    for node in terms.plain_groups:
        groups = as_factor(terms.syntax.evaluate(node, columns))
        levels, name = len(groups.categories), terms.syntax.readable(node)
        if levels > _MOST_PLAIN_GROUPS and (not is_text(groups) or levels > count / 2):
            raise ValueError(
                f"{name!r} has {levels:,} values, and this model would fit a curve to each. "
                f"Write strata({name}) if that is meant. Regression is in "
                f"{REGRESSION_MODELS}, and in stick_breaking with a kernel."
            )
    for node in terms.factors:
        wrapped = factor_argument(node)
        if wrapped is None and not isinstance(node, ast.Name):
            continue
        values = terms.syntax.evaluate(wrapped or node, columns)
        if wrapped is None and not isinstance(values, pd.Categorical):
            continue
        factor, name = as_factor(values), terms.syntax.readable(wrapped or node)
        levels = len(factor.categories)
        if levels == 1:
            raise ValueError(f"The covariate {name!r} is constant. Remove it from the formula.")
        if wrapped is None and is_text(factor) and levels > 5:
            numeric = pd.to_numeric(factor.categories.str.replace(",", "."), errors="coerce")
            if numeric.notna().mean() > 0.8:
                raise ValueError(
                    f"{name!r} holds numbers as text: {some(map(repr, factor.categories))}. "
                    f"Convert it with pd.to_numeric, or write C({name}) for a factor."
                )
        if levels > MOST_COEFFICIENTS or levels > max(count / 3, 10) or levels == count > 3:
            raise ValueError(
                f"The factor {name!r} has {levels:,} levels in {count:,} rows, and looks like "
                f"an identifier. Remove it, or use frailty({name}) or strata({name})."
            )


def refuse_collinear(
    design: Array, stratum: Array, coefficients: list[str], mean: Array, covariance: Array
) -> None:
    """Each stratum has its own baseline, so only variation inside strata counts."""
    names = np.array(coefficients)
    if not len(design):
        return
    constant = np.ptp(design, axis=1) <= 1e-14 * np.abs(mean)
    if constant.any():
        raise ValueError(
            f"The covariate {some(map(repr, names[constant].tolist()))} is constant. "
            "Remove it from the formula."
        )
    sizes = np.bincount(stratum)
    shifts = np.array(
        [np.bincount(stratum, x - m) / sizes for x, m in zip(design, mean, strict=True)]
    )
    within = covariance - (shifts * sizes) @ shifts.T / len(stratum)
    spread = np.sqrt(np.diag(covariance))
    values, vectors = np.linalg.eigh(within / np.outer(spread, spread))
    involved = (np.abs(vectors[:, values < 1e-13]) > 1e-4).any(axis=1)
    if involved.any():
        raise ValueError(
            f"The covariates {some(map(repr, names[involved].tolist()), 12)} are collinear"
            f"{', with each other or with the strata' if len(sizes) > 1 else ''}. Remove one "
            "of them. A spline such as cr(x, df=4) needs constraints='center'."
        )
