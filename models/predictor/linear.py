"""η as an offset plus a list of terms."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...core.data.design import Rows, group_means
from ...core.data.survival_data import SurvivalData
from ...core.law import PATH_SEED, Effects
from ...core.numerics.arrays import Array, Draws, batches, count_of, select_draws
from ...core.numerics.messages import listing
from ...samplers.spec import LIKELIHOOD, Prior

_TAKEN = (PATH_SEED, LIKELIHOOD, "chain", "draw", "time", "curve", "survival", "coef", "cluster")


class PriorChoices(NamedTuple):
    """What the user asked of the terms' priors, and whether rows are compared `within_strata`."""

    coef_sd: float | Mapping[str, float] | None = None
    frailty_sd: Any = None
    coef_prior: Any = None
    tv_sd: Any = None
    supplied: Any = None
    within_strata: bool = False
    has_other_terms: bool = False

    @property
    def has_coef_prior(self) -> bool:
        return (
            bool(self.coef_prior)
            if isinstance(self.coef_prior, Mapping)
            else self.coef_prior is not None
        )

    def require_terms(self, data: SurvivalData) -> None:
        if self.frailty_sd is not None and not data.design.clusters:
            raise ValueError("frailty_sd needs a frailty(cluster) term in the formula.")
        if self.has_coef_prior and not data.design.coefficients:
            raise ValueError("coef_prior needs a covariate, and this formula has none.")


class Origin(NamedTuple):
    """Where η is 0: covariates as (coefficient, stratum or 1), and an offset by stratum."""

    design: Array
    offset: Array


class Term(Effects, ABC):
    """One part of η, with its variables, its prior and its gradient."""

    is_cox = False
    is_centred = True
    """Whether its level is known before sampling, so that a default baseline can allow for it."""

    @abstractmethod
    def prior(self, choices: PriorChoices) -> Prior: ...

    @abstractmethod
    def add_to(self, eta: Array, draws: Draws, rows: Rows, cause: int) -> None:
        """Add its values to `eta`, which is (draw, row)."""

    @abstractmethod
    def gradients(self, draws: Draws, rows: Rows, cause: int, by_row: Array) -> Draws:
        """A function's gradient in the variables, as (draw, size), from that in (draw, row) η."""


type RowLikelihood = Callable[[Array, Draws, bool], tuple[Array, Array]]
"""One cause's log likelihood, of η in the order of its risk sets; see `RankLikelihood`."""


class LinearPredictor(Effects):
    """Each cause has its own `Origin`."""

    def __init__(self, data: SurvivalData, terms: Sequence[Term], origins: list[Origin]) -> None:
        self.data, self.terms, self.origins = data, terms, origins
        self.variables = {name: v for term in terms for name, v in term.variables.items()}
        self.names = [name for term in terms for name in term.names]
        self.is_cox = all(term.is_cox for term in terms)
        self.is_supplied = any(term.is_supplied for term in terms)
        self.has_funnel = any(term.has_funnel for term in terms)
        self.uncentred = [term for term in terms if not term.is_centred]

    def refuse_taken_names(self, of_the_law: Iterable[str]) -> None:
        names = [*_TAKEN, *of_the_law, *(name for term in self.terms for name in term.variables)]
        if twice := {name for name in names if names.count(name) > 1}:
            raise ValueError(
                f"The name {listing(map(repr, twice))} is taken. Give your variable another; one "
                "that is made from a field lets a class be used twice."
            )

    def coefficients(self, draws: Draws) -> Array:
        parts = [term.coefficients(draws) for term in self.terms]
        return np.hstack([super().coefficients(draws), *parts])

    def mean_of_other_terms(self, draws: Draws) -> Array | float:
        others = [term for term in self.terms if not term.is_cox]
        rows, count = self.data.rows, count_of(draws)
        parts = batches(count, 1_000_000 // len(rows)) if others else ()
        return sum(sum_of(others, select_draws(draws, p), rows).sum(axis=0) for p in parts) / count

    def centred(self, rows: Rows, cause: int) -> Rows:
        design, offset = self.origins[cause]
        design = design if design.shape[1] == 1 else np.take(design, rows.stratum, axis=1)
        return replace(rows, design=rows.design - design, offset=rows.offset - offset[rows.stratum])

    @cached_property
    def _sorted_rows(self) -> list[Rows]:
        rows = self.data.rows
        return [self.centred(rows[sets.order], k) for k, sets in enumerate(self.data.risk_sets)]

    def of(self, draws: Draws, rows: Rows, cox_only: bool = False) -> Array:
        """η as (draw, row, cause). The rows' offset may differ by draw."""
        terms, parts = [term for term in self.terms if term.is_cox or not cox_only], []
        for cause in range(len(self.origins)):
            own = self.centred(rows, cause)
            parts.append(sum_of(terms, draws, own, cause, own.offset))
        return np.stack(parts, axis=-1)

    def fitted(self, draws: Draws, cause: int, part: slice = slice(None)) -> Array:
        """η of the data's own rows as (draw, row), in the order of the cause's risk sets."""
        rows = self._sorted_rows[cause][part]
        return sum_of(self.terms, draws, rows, cause, rows.offset)

    def log_likelihood(self, draws: Draws, by_cause: Sequence[RowLikelihood]) -> Array:
        parts = [own(self.fitted(draws, k), draws, False)[0] for k, own in enumerate(by_cause)]
        return np.sum(parts, axis=0)

    def gradients(self, draws: Draws, by_cause: Sequence[RowLikelihood]) -> tuple[Array, Draws]:
        total, slopes = np.zeros(count_of(draws)), dict[str, Array]()
        for cause, (likelihood, rows) in enumerate(zip(by_cause, self._sorted_rows, strict=True)):
            values, by_row = likelihood(self.fitted(draws, cause), draws, True)
            total += values
            add_gradients(slopes, self.terms, draws, rows, cause, by_row)
        return total, slopes

    def gradient(self, draws: Draws, by_cause: Sequence[RowLikelihood]) -> tuple[float, Draws]:
        values, slopes = self.gradients(draws, by_cause)
        return float(values[0]), select_draws(slopes, 0)


def add_gradients(
    slopes: Draws, terms: Iterable[Term], draws: Draws, rows: Rows, cause: int, by_row: Array
) -> None:
    for term in terms:
        for name, slope in term.gradients(draws, rows, cause, by_row).items():
            slopes[name] = slopes[name] + slope if name in slopes else slope


def sum_of(
    terms: Iterable[Term], draws: Draws, rows: Rows, cause: int = 0, offset: Array | float = 0.0
) -> Array:
    eta = np.full((count_of(draws), len(rows)), offset)
    for term in terms:
        term.add_to(eta, draws, rows, cause)
    return eta


def stratum_means(data: SurvivalData, cause: int | None = None) -> Origin:
    """Each stratum's mean row, which outliers do not move, among any at risk of a `cause`."""
    rows, weights = data.rows, data.design.typicality
    if cause and data.outcome.is_multistate:
        weights = weights * np.where(data.outcome.exposed_to(cause), 1.0, 1e-30)
    means = group_means(np.vstack([rows.design, rows.offset]), rows.stratum, weights)
    return Origin(means[:-1], means[-1])
