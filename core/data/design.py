"""The coding of rows as a design matrix, strata, offsets and clusters."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..numerics.arrays import MOST_COEFFICIENTS, MOST_VALUES, Array
from ..numerics.messages import listing, rows_at
from .columns import (
    Column,
    as_factor,
    as_numbers,
    combine,
    holds_long_integers,
    is_text,
    label,
    level_codes,
    match_levels,
    refuse_rounded_levels,
)
from .formula.interpreter import Interpreter
from .formula.matrix import Covariates
from .formula.terms import Terms, is_strata
from .formula.tree import walk
from .outliers import emphasis_of


@dataclass(frozen=True)
class Rows:
    """Rows as a model sees them. Each field has them along its last axis."""

    design: Array
    offset: Array
    stratum: Array
    cluster: Array  # −1 for a new one, and below that one of `curves.clusters.NODE_CODES`
    inputs: Array  # the columns that the user's own terms read
    matched: Array  # the columns that a life table reads, as numbers or codes; NaN if not given
    fitted: Array  # the row's place in the fitted data; negative for a new one

    def __len__(self) -> int:
        return len(self.stratum)

    def __getitem__(self, rows: Any) -> "Rows":
        """Compiled loops need each field to be contiguous."""
        parts = vars(self).values()
        if isinstance(rows, slice):
            return Rows(*(np.ascontiguousarray(part[..., rows]) for part in parts))
        return Rows(*(np.take(part, rows, axis=-1) for part in parts))


class Design:
    """The coding of rows, learned from the fitted data and applied unchanged to new data.

    Where an effect differs by stratum, `by_stratum` is set, and covariates are measured from their
    stratum's mean. Otherwise their origin would reach the priors, as a gap between the strata.
    """

    def __init__(
        self,
        terms: Terms,
        columns: Mapping[str, Column],
        positions: Array,
        counts: Array,
        most_coefficients: int = MOST_COEFFICIENTS,
    ) -> None:
        refuse_long_work(terms, len(positions))
        self.terms, self._columns, self.counts = terms, columns, counts
        unequal = counts if (counts != 1).any() else None
        self._interpreter = Interpreter(counts=unequal)
        most = min(most_coefficients, MOST_VALUES // len(positions))
        self._covariates = Covariates(terms, most, unequal)
        self._strata = {node.text: node for node in terms.special["strata"]}
        groups = [
            self._interpreter.factor(node, columns, positions) for node in self._strata.values()
        ]
        self._levels = [group.categories.tolist() for group in groups]
        stratum, firsts = combine(groups) if groups else (np.zeros(len(positions), np.int64), [0])
        codes = np.array([group.codes[firsts] for group in groups]).reshape(-1, len(firsts))
        self._combinations = list(map(tuple, codes.T.tolist()))
        self.strata = [self._stratum_label(codes) for codes in self._combinations]
        cluster, self.clusters = np.full(len(positions), -1), []
        for node in terms.special["frailty"]:
            members = self._interpreter.factor(node, columns, positions)
            cluster, self.clusters = members.codes.astype(np.int64), members.categories.tolist()
        design = self._matrix(columns, positions)
        self.coefficients, self.term_of = self._covariates.names, self._covariates.term_of
        self.splines = self._covariates.splines
        self.periods = np.reshape(self._covariates.periods, (-1, 2))
        self.is_stepped = np.isfinite(self.periods).any(axis=1)
        self.is_smooth = np.array(self._covariates.is_smooth, bool)
        self.cuts = np.unique(self.periods[np.isfinite(self.periods)])
        self.by_stratum = any(map(is_strata, terms.factors))
        if self.by_stratum:
            self._centres = group_means(design, stratum, unequal)
            design -= self._centres[:, stratum]
        offset, inputs = self._offset_and_inputs(columns, positions)
        matched = self._matched(columns, positions)
        self.rows = Rows(
            design, offset, stratum, cluster, inputs, matched, np.arange(len(positions))
        )
        self.has_covariates = bool(len(design) or len(inputs))

    def _stratum_label(self, codes: tuple[int, ...]) -> str:
        parts = zip(self._strata, self._levels, codes, strict=True)
        return ", ".join(f"{name}={label(levels[code])}" for name, levels, code in parts) or "all"

    def _matrix(self, columns: Mapping[str, Column], positions: Array) -> Array:
        design = self._covariates(columns, positions)
        for name, values in zip(self._covariates.names, design, strict=True):
            _require_finite(name, values, positions)
        return design

    def _offset_and_inputs(self, columns: Mapping[str, Column], positions: Array) -> list[Array]:
        offsets = self.terms.special["offset"]
        nodes = [*offsets, *self.terms.special["input"]]
        table = np.empty((len(nodes), len(positions)))
        for values, node in zip(table, nodes, strict=True):
            values[:] = as_numbers(node.text, self._interpreter.rows(node, columns))
            _require_finite(node.text, values, positions)
        return [table[: len(offsets)].sum(axis=0), table[len(offsets) :]]

    def _matched(self, columns: Mapping[str, Column], positions: Array) -> Array:
        names = self.terms.columns("matched")
        table = np.full((len(names), len(positions)), np.nan)
        for values, name in zip(table, names, strict=True):
            if name in columns:
                values[:] = getattr(columns[name], "codes", columns[name])
                _require_finite(name, values, positions)
        return table

    def acts_after(self, starts: Array | float) -> Array:
        """Whether each coefficient is in force just after each time."""
        return (self.periods[:, :1] <= starts) & (starts < self.periods[:, 1:])

    def in_period(self, rows: Rows, starts: Array | float) -> Rows:
        """The rows as they act just after these times.

        Outside its period a stepped column is at its centre, where it adds the same to every row.
        """
        if not len(self.cuts):
            return rows
        acts = self.acts_after(starts)
        return replace(rows, design=np.where(acts, rows.design, self.centre[:, None]))

    def rows_at(self, covariates: Array, offset: float = 0.0, inputs: ArrayLike = ()) -> Rows:
        """A new row for each stratum."""
        count = len(self.strata)
        design, own = (np.outer(np.array(x), np.ones(count)) for x in (covariates, inputs))
        new, unknown = np.full(count, -1), np.full((len(self.rows.matched), count), np.nan)
        return Rows(design, np.full(count, offset), np.arange(count), new, own, unknown, new)

    @cached_property
    def mean(self) -> Array:
        return np.average(self.rows.design, axis=1, weights=self.counts)

    @cached_property
    def covariance(self) -> Array:
        """Of the rows as they stand, whatever their counts."""
        centred = self.rows.design - self.rows.design.mean(axis=1, keepdims=True)
        return centred @ centred.T / len(self.rows)

    @cached_property
    def emphasis(self) -> Array:
        """1, unless a row is an outlier."""
        return emphasis_of(self._covariates.measurements(self._columns), self.counts)

    @cached_property
    def typicality(self) -> Array:
        """Each row's weight in `centre` and `typical_covariance`."""
        return self.emphasis * self.counts

    @cached_property
    def mean_offset(self) -> float:
        return float(np.average(self.rows.offset, weights=self.counts))

    @cached_property
    def centre(self) -> Array:
        """The mean row, which outliers do not move."""
        return np.average(self.rows.design, axis=1, weights=self.typicality)

    @cached_property
    def typical_covariance(self) -> Array:
        return self.covariance_within(np.zeros(len(self.rows), np.int64))

    @cached_property
    def spread(self) -> Array:
        """The sd of each covariate, which outliers do not inflate."""
        return np.sqrt(np.diag(self.typical_covariance))

    def covariance_within(self, group: Array) -> Array:
        rows, weights = self.rows, self.typicality
        centred = rows.design - group_means(rows.design, group, weights).take(group, 1)
        centred *= np.sqrt(weights)
        return (
            centred @ centred.T / (weights.sum() * (1 - group.max() / np.ceil(self.counts).sum()))
        )

    @cached_property
    def whitening(self) -> Array:
        return whitening_of(self.typical_covariance)

    def code(self, columns: Mapping[str, Column], count: int, new_clusters: bool = False) -> Rows:
        """Code new rows. A row whose cluster is absent or missing belongs to a new one.

        With `new_clusters`, so does one whose cluster is unknown.
        """
        columns, positions = dict(columns), np.arange(count)
        needed = self.terms.columns("covariates", "offset", "input", "strata")
        for name in (*needed, *(set(self.terms.columns("matched")) & columns.keys() - set(needed))):
            if name not in columns:
                raise ValueError(f"A value is needed for the column {name!r}{self._known(name)}.")
            if (missing := pd.isna(columns[name])).any():
                raise ValueError(f"{name!r} is missing in {rows_at(missing)}{self._known(name)}.")
            if isinstance(fitted := self._columns[name], pd.Categorical):
                codes = match_levels(name, columns[name], fitted.categories.tolist())
                columns[name] = pd.Categorical.from_codes(codes, fitted.categories)
            elif not (holds_long_integers(fitted) and holds_long_integers(columns[name])):
                columns[name] = as_numbers(name, columns[name])
        design, stratum = self._matrix(columns, positions), self._stratum(columns, count)
        if self.by_stratum:
            design -= self._centres[:, stratum]
        offset, inputs = self._offset_and_inputs(columns, positions)
        cluster = self._cluster(columns, count, new_clusters)
        matched = self._matched(columns, positions)
        return Rows(design, offset, stratum, cluster, inputs, matched, np.full(count, -1))

    def _known(self, name: str) -> str:
        if name not in self.terms.columns("strata") and not is_text(self._columns[name]):
            return ""
        levels = as_factor(self._columns[name]).categories
        return f"; its levels are {listing(map(label, levels), 30)}"

    def _stratum(self, columns: Mapping[str, Column], count: int) -> Array:
        if not self._strata:
            return np.zeros(count, np.int64)
        codes = [
            _match_groups(name, self._interpreter.rows(node, columns), levels)
            for (name, node), levels in zip(self._strata.items(), self._levels, strict=True)
        ]
        known = {combination: index for index, combination in enumerate(self._combinations)}
        wanted = list(zip(*(part.tolist() for part in codes), strict=True))
        if unseen := set(wanted) - known.keys():
            raise ValueError(
                f"The fitted data has no stratum {self._stratum_label(min(unseen))!r}. "
                f"The known strata are {listing(map(repr, self.strata), 30)}."
            )
        return np.array([known[combination] for combination in wanted])

    def _cluster(self, columns: Mapping[str, Column], count: int, may_be_new: bool) -> Array:
        cluster, names = np.full(count, -1), self.terms.columns("frailty")
        if self.clusters and all(name in columns for name in names):
            node = self.terms.special["frailty"][0]
            given = ~np.any([pd.isna(columns[name]) for name in names], axis=0)
            if given.any():
                values = self._interpreter.rows(node, {k: columns[k][given] for k in names})
                cluster[given] = _match_groups(node.text, values, self.clusters, may_be_new)
        return cluster


def _match_groups(name: str, values: Column, levels: list[Any], may_be_new: bool = False) -> Array:
    if not isinstance(levels[0], float):
        refuse_rounded_levels(name, values)
    elif holds_long_integers(values):
        values = as_numbers(name, values)
    return level_codes(values, levels) if may_be_new else match_levels(name, values, levels)


def refuse_long_work(terms: Terms, rows: int) -> None:
    if (steps := sum(1 for _ in walk(*terms.expressions))) * rows > MOST_VALUES:
        raise ValueError(
            f"The formula's {steps:,} parts on {rows:,} rows make more than {MOST_VALUES:,} "
            "values. Compute the covariates as columns."
        )


def group_means(design: Array, group: Array, weights: Array | None = None) -> Array:
    """As (coefficient, group)."""
    sizes = np.bincount(group, weights)
    if len(sizes) == 1:  # many times quicker than adding to one bin
        each = np.ones(len(group)) if weights is None else weights
        return np.einsum("ij,j->i", design, each)[:, None] / sizes
    totals = [np.bincount(group, x if weights is None else x * weights) for x in design]
    return np.reshape(totals, (len(design), len(sizes))) / sizes


def whitening_of(covariance: Array) -> Array:
    """A triangular B such that Bᵀ x has uncorrelated entries of variance 1."""
    spread = np.sqrt(np.diag(covariance))
    root = np.linalg.cholesky(covariance / np.outer(spread, spread))
    return np.linalg.inv(root).T / spread[:, None]


def _require_finite(name: str, values: Array, positions: Array) -> None:
    if (wrong := ~np.isfinite(values)).any():
        raise ValueError(
            f"{name!r} is infinite or undefined in {rows_at(wrong, positions)}. "
            "Correct those rows, or change the transformation."
        )
