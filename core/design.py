"""The coding of rows as a design matrix, strata, offsets and clusters."""

import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from formulaic import Formula
from formulaic.errors import DataMismatchWarning, FormulaicError

from .arrays import Array
from .columns import Column, as_factor, as_numbers, is_text, label, match_levels
from .design_checks import MOST_COEFFICIENTS, refuse_collinear, refuse_doubtful_factors
from .notices import rows_at, some
from .syntax import FUNCTIONS, alias
from .terms import Terms, factor_argument


@dataclass(frozen=True)
class Rows:
    """Rows as a model sees them. `design` is (coefficient, row); a new cluster is negative."""

    design: Array
    offset: Array
    stratum: Array
    cluster: Array

    def __len__(self) -> int:
        return len(self.stratum)

    def __getitem__(self, rows: Any) -> "Rows":
        return Rows(self.design[:, rows], self.offset[rows], self.stratum[rows], self.cluster[rows])


class Design:
    """The coding of rows, learned from the fitted data and applied unchanged to new data."""

    def __init__(self, terms: Terms, columns: Mapping[str, Column], positions: Array) -> None:
        self.terms, self._syntax, self._columns = terms, terms.syntax, columns
        self._spec: Any = None
        self.coefficients: list[str] = []
        self.term_of: list[str] = []
        count = len(positions)
        self._strata = {self._syntax.readable(node): node for node in terms.special["strata"]}
        refuse_doubtful_factors(terms, columns, count)
        groups = [as_factor(self._syntax.evaluate(n, columns)) for n in self._strata.values()]
        self._levels = [group.categories.tolist() for group in groups]
        stratum = np.zeros(count, np.int64)
        for name, group in zip(self._strata, groups, strict=True):
            if (group.codes < 0).any():
                raise ValueError(f"{name!r} has no value in {rows_at(group.codes < 0, positions)}.")
            stratum = pd.factorize(stratum * len(group.categories) + group.codes, sort=True)[0]
        firsts = np.unique(stratum, return_index=True)[1]
        self._combinations = [tuple(int(group.codes[row]) for group in groups) for row in firsts]
        self.strata = [self._stratum_label(codes) for codes in self._combinations]
        cluster, self.clusters = np.full(count, -1), []
        for node in terms.special["frailty"]:
            members = as_factor(self._syntax.evaluate(node, columns))
            cluster, self.clusters = members.codes.astype(np.int64), members.categories.tolist()
        design = self._matrix(columns, positions)
        self.rows = Rows(design, self._offset(columns, positions), stratum, cluster)
        refuse_collinear(design, stratum, self.coefficients, self.mean, self.covariance)

    def _stratum_label(self, codes: tuple[int, ...]) -> str:
        parts = zip(self._strata, self._levels, codes, strict=True)
        return ", ".join(f"{name}={label(levels[code])}" for name, levels, code in parts) or "all"

    def _matrix(self, columns: Mapping[str, Column], positions: Array) -> Array:
        if not self.terms.covariates:
            return np.zeros((0, len(positions)))
        frame = pd.DataFrame(
            {
                alias(self._syntax.columns.index(name)): _for_formulaic(columns[name])
                for name in self.terms.columns("covariates")
            },
            copy=False,
        )
        # The intercept stays while coding, so that factors lose a level, and is dropped below.
        source = self._spec or Formula(["1", *self.terms.covariates], _ordering="none")
        options = {} if self._spec else {"na_action": "ignore", "output": "numpy"}
        try:
            with np.errstate(all="ignore"), warnings.catch_warnings():
                warnings.simplefilter("error", DataMismatchWarning)
                coded = source.get_model_matrix(frame, context=FUNCTIONS, **options)
        except (FormulaicError, DataMismatchWarning, ValueError, TypeError) as error:
            reason = self._syntax.readable(str(error)).split(" They are being")[0]
            if "extrapolation" in reason:
                reason = (
                    "A value lies outside the range that its spline was fitted on. Refit with "
                    "bs(…, lower_bound=…, upper_bound=…), or with cr(…, constraints='center')."
                )
            raise ValueError(f"Cannot code the covariates. {reason}") from None
        if self._spec is None:
            self._learn_names(coded.model_spec)
        design = np.ascontiguousarray(np.asarray(coded)[:, 1:].T, dtype=float)
        for name, values in zip(self.coefficients, design, strict=True):
            _require_finite(name, values, positions)
        return design

    def _learn_names(self, spec: Any) -> None:
        self._spec = spec
        for term, indices in list(spec.term_indices.items())[1:]:
            for index in indices:
                name = re.sub(r"\[(?:T\.)?(-?\d+)\.0\]", r"[\1]", spec.column_names[index])
                self.coefficients.append(self._syntax.readable(name.replace("[T.", "[")))
                self.term_of.append(self._syntax.readable(str(term)))
        if len(self.coefficients) > MOST_COEFFICIENTS:
            raise ValueError(
                f"The formula has {len(self.coefficients):,} coefficients; the limit is "
                f"{MOST_COEFFICIENTS:,}."
            )

    def _offset(self, columns: Mapping[str, Column], positions: Array) -> Array:
        total = np.zeros(len(positions))
        for node in self.terms.special["offset"]:
            name = self._syntax.readable(node)
            total += as_numbers(name, self._syntax.evaluate(node, columns))
            _require_finite(name, total, positions)
        return total

    @cached_property
    def mean(self) -> Array:
        return self.rows.design.mean(axis=1)

    @cached_property
    def covariance(self) -> Array:
        centred = self.rows.design - self.mean[:, None]
        return centred @ centred.T / len(self.rows)

    @cached_property
    def whitening(self) -> Array:
        """A triangular B such that Bᵀ x has uncorrelated entries of variance 1 in the data."""
        spread = np.sqrt(np.diag(self.covariance))
        root = np.linalg.cholesky(self.covariance / np.outer(spread, spread))
        return np.linalg.inv(root).T / spread[:, None]

    def code(self, columns: Mapping[str, Column], count: int) -> Rows:
        """Code new rows. A row whose cluster is absent or missing belongs to a new one."""
        columns, positions = dict(columns), np.arange(count)
        for name in self.terms.columns("covariates", "offset", "strata"):
            if name not in columns:
                raise ValueError(f"A value is needed for the column {name!r}{self._known(name)}.")
            if (missing := pd.isna(columns[name])).any():
                raise ValueError(f"{name!r} is missing in {rows_at(missing)}{self._known(name)}.")
            if isinstance(self._columns[name], pd.Categorical):
                levels = self._columns[name].categories
                codes = match_levels(name, columns[name], levels.tolist())
                columns[name] = pd.Categorical.from_codes(codes, levels)
            else:
                columns[name] = as_numbers(name, columns[name])
        for node in self.terms.factors:
            if (wrapped := factor_argument(node)) is not None:
                levels = as_factor(self._syntax.evaluate(wrapped, self._columns)).categories
                values = self._syntax.evaluate(wrapped, columns)
                match_levels(self._syntax.readable(wrapped), values, levels.tolist())
        design, offset = self._matrix(columns, positions), self._offset(columns, positions)
        return Rows(design, offset, self._stratum(columns, count), self._cluster(columns, count))

    def _known(self, name: str) -> str:
        if name not in self.terms.columns("strata") and not is_text(self._columns[name]):
            return ""
        return f"; its levels are {some(map(label, as_factor(self._columns[name]).categories), 30)}"

    def _stratum(self, columns: Mapping[str, Column], count: int) -> Array:
        if not self._strata:
            return np.zeros(count, np.int64)
        codes = [
            match_levels(name, self._syntax.evaluate(node, columns), levels)
            for (name, node), levels in zip(self._strata.items(), self._levels, strict=True)
        ]
        known = {combination: index for index, combination in enumerate(self._combinations)}
        wanted = list(zip(*(part.tolist() for part in codes), strict=True))
        if unseen := set(wanted) - known.keys():
            raise ValueError(
                f"The fitted data has no stratum {self._stratum_label(min(unseen))!r}. "
                f"The known strata are {some(map(repr, self.strata), 30)}."
            )
        return np.array([known[combination] for combination in wanted])

    def _cluster(self, columns: Mapping[str, Column], count: int) -> Array:
        if self.clusters and all(name in columns for name in self.terms.columns("frailty")):
            node = self.terms.special["frailty"][0]
            values = self._syntax.evaluate(node, columns)
            given, cluster = ~pd.isna(values), np.full(count, -1)
            cluster[given] = match_levels(self._syntax.readable(node), values[given], self.clusters)
            return cluster
        return np.full(count, -1)


def _for_formulaic(column: Column) -> Column:
    """True and False count as 1 and 0, so that they code as the same data held as numbers does."""
    is_flag = isinstance(column, pd.Categorical) and column.categories.dtype == bool
    return np.asarray(column, dtype=float) if is_flag else column


def _require_finite(name: str, values: Array, positions: Array) -> None:
    if (wrong := ~np.isfinite(values)).any():
        raise ValueError(
            f"{name!r} is infinite or undefined in {rows_at(wrong, positions)}. "
            "Correct those rows, or change the transformation."
        )
