"""Covariate terms as the columns of a matrix.

formulaic codes the factors and keeps the matrix of full rank. It gets values that are already
computed, under names and levels that we make up, so it has nothing to evaluate.
"""

import math
import re
from collections.abc import Iterator, Mapping
from itertools import combinations, pairwise
from typing import Any

import numpy as np
import pandas as pd
from formulaic import FactorValues, Formula, transforms
from formulaic.parser.types import Factor
from formulaic.parser.types import Term as FormulaicTerm

from ...numerics.arrays import Array
from ...numerics.messages import rows_at, shortened
from ..columns import Column, is_flag, label
from .factors import TREATMENT, position
from .interpreter import Interpreter
from .terms import Term, Terms, is_strata, text_of
from .tree import Call, Literal, Node
from .values import Basis, Coded, Value, examples, whole

_MOST_CROSSED_FACTORS, _MOST_MARGINS = 11, 64
_COLUMN = re.compile(r"f(\d+)(?:\[(?:T\.)?([SH]\.)?(?:L(\d+)|(\d+))\])?")


class Covariates:
    """Learns the coding from the first columns that it is called on, and applies it to others.

    `names` then has a name for each column of the matrix, and `term_of` its term's. An effect in
    steps has the same column for each of its `periods`; `is_smooth` marks those of a plain tv().
    `splines` has the terms that hold a basis.
    """

    def __init__(self, terms: Terms, most: int, counts: Array | None) -> None:
        self._terms, self._cuts_of, self._most = terms.covariates, terms.cuts_of, most
        self._factors = [node for node in terms.factors if not isinstance(node, Literal)]
        self._index = {node.source: index for index, node in enumerate(self._factors)}
        self._interpreter = Interpreter(most + 1, counts)
        # The baselines stand for the intercept and the strata. Those terms are there while coding,
        # so that factors lose a level, and their columns are dropped.
        margins = (tuple(filter(is_strata, term)) for term in self._terms)
        self._margins = list({frozenset(n.source for n in t): t for t in margins if t}.values())
        self._spec: Any = None
        self.names: list[str] = []
        self.term_of: list[str] = []
        self.periods: list[tuple[float, float]] = []
        self.is_smooth: list[bool] = []
        self.splines: list[Term] = []
        self._sources: list[int] = []

    def __call__(self, columns: Mapping[str, Column], positions: Array) -> Array:
        """The matrix, as (coefficient, row)."""
        if not self._terms:
            return np.zeros((0, len(positions)))
        columns = _flags_as_numbers(columns)
        values = [self._value(node, columns, positions) for node in self._factors]
        if self._spec is None:
            self._refuse_excess(values)
        context = {f"f{i}": _for_formulaic(self._factors[i], v) for i, v in enumerate(values)}
        options = {} if self._spec else {"na_action": "ignore", "output": "numpy"}
        with np.errstate(all="ignore"):
            blank = pd.DataFrame(index=range(len(positions)))
            coded = (self._spec or self._formula()).get_model_matrix(
                blank, context=context, **options
            )
        if self._spec is None:
            self._spec = coded.model_spec
            self._learn_names(values)
        return np.ascontiguousarray(np.asarray(coded).T[self._sources], dtype=float)

    def measurements(self, columns: Mapping[str, Column]) -> Iterator[Array]:
        """The numbers that the terms are made of. For a spline, those are its argument."""
        columns = _flags_as_numbers(columns)
        for node in self._factors:
            value = self._interpreter(node, columns)
            if isinstance(value, Basis) and isinstance(node, Call) and node.args:
                value = self._interpreter(node.args[0], columns)
            if isinstance(value, np.ndarray):
                yield np.nan_to_num(value.astype(float, copy=False))

    def _value(self, node: Node, columns: Mapping[str, Column], positions: Array) -> Value:
        value = self._interpreter(node, columns)
        value = Coded(value, TREATMENT) if isinstance(value, pd.Categorical) else value
        if isinstance(value, Coded) and (missing := value.factor.codes < 0).any():
            raise ValueError(f"{node.text!r} has no value in {rows_at(missing, positions)}.")
        if not isinstance(value, np.ndarray | Coded | Basis):
            raise ValueError(
                f"{shortened(node.text)!r} must give a value for each row, not {examples(value)}."
            )
        return value

    def _places(self, term: Term) -> list[int]:
        return [self._index[node.source] for node in term if not isinstance(node, Literal)]

    def _refuse_excess(self, values: list[Value]) -> None:
        """Count the columns before any is made."""
        widths, spans = zip(*map(_width, values), strict=True)
        seen: set[frozenset[int]] = {frozenset()}
        count = 0
        for number, term in enumerate((*self._margins, *self._terms)):
            optional = [place for place in self._places(term) if spans[place]]
            full, crossed = frozenset(self._places(term)), optional[: _MOST_CROSSED_FACTORS + 1]
            sizes = range(len(crossed) + 1)
            left_out = (part for size in sizes for part in combinations(crossed, size))
            parts = {full.difference(part) for part in left_out} - seen
            if len(parts) > _MOST_MARGINS:  # formulaic's work on them grows as their cube
                raise ValueError(
                    f"A term crosses {len(optional)} factors. Combine them with interaction(…)."
                )
            seen |= parts
            if number >= len(self._margins):
                periods = 1 + len(self._cuts_of(term) or ())
                count += periods * sum(math.prod(widths[place] for place in part) for part in parts)
            if count > self._most:
                raise ValueError(
                    f"The formula has {count:,} coefficients or more; the limit is {self._most:,}."
                )

    def _formula(self) -> Any:
        def factor(node: Node) -> Any:
            if not isinstance(node, Literal):
                return Factor(f"f{self._index[node.source]}", eval_method="lookup")
            if not isinstance(node.value, int | float) or not math.isfinite(node.value):
                raise ValueError(f"{shortened(node.text)} is not a term.")
            return Factor(repr(float(node.value)), eval_method="literal")

        terms = [FormulaicTerm(map(factor, term)) for term in (*self._margins, *self._terms)]
        return Formula(["1", *terms], _ordering="none")

    def _learn_names(self, values: list[Value]) -> None:
        def readable(found: re.Match[str]) -> str:
            node, value = self._factors[int(found[1])], values[int(found[1])]
            if found[3]:
                level = label(value.factor.categories[int(found[3])])
                return f"{node.text}[{found[2] or ''}{level}]"
            field = value.fields[int(found[4])] if isinstance(value, Basis) else found[4]
            return f"{node.text}[{field}]" if field else node.text

        structure = self._spec.structure[1 + len(self._margins) :]
        places = iter(range(-sum(len(coded.columns) for coded in structure), 0))
        for term, coded in zip(self._terms, structure, strict=True):
            cuts = self._cuts_of(term)
            if any(isinstance(values[place], Basis) for place in self._places(term)):
                self.splines += [term] * (len(coded.columns) > 1)
            for name, place in zip(coded.columns, places, strict=False):
                for period in pairwise([-math.inf, *(cuts or ()), math.inf]):
                    self.names.append(_COLUMN.sub(readable, name) + _in_words(*period))
                    self.term_of.append(text_of(term))
                    self.periods.append(period)
                    self.is_smooth.append(cuts == ())
                    self._sources.append(place)


def _in_words(start: float, end: float) -> str:
    if end < math.inf:
        return f" in ({max(start, 0):.12g}, {end:.12g}]"
    return f" after {start:.12g}" if start > 0 else ""


def _flags_as_numbers(columns: Mapping[str, Column]) -> dict[str, Column]:
    """True and False code as the same data held as numbers does."""
    return {k: np.asarray(v, float) if is_flag(v) else v for k, v in columns.items()}


def _width(value: Value) -> tuple[int, bool]:
    """The columns that a factor adds to the intercept, and whether it spans that too."""
    if isinstance(value, np.ndarray):
        return 1, False
    count = len(value.fields if isinstance(value, Basis) else value.factor.categories)
    return max(count - value.spans_intercept, 1), value.spans_intercept


def _for_formulaic(node: Node, value: Value) -> Any:
    if isinstance(value, np.ndarray):
        return value.astype(float, copy=False)
    if isinstance(value, Basis):
        fields = dict(enumerate(value.matrix.T))
        return FactorValues(
            fields, kind="numerical", spans_intercept=value.spans_intercept, drop_field=0
        )
    levels = [f"L{code}" for code in range(len(value.factor.categories))]
    options = dict(value.contrast.options)
    try:
        if "base" in options:
            options["base"] = levels[position(options["base"], value.factor)]
        if "position" in options:
            options["base"] = levels[whole("base", options.pop("position"), 1, len(levels)) - 1]
        if "contrasts" in options:
            rows, width = options["contrasts"].shape
            if not 0 < width < rows == len(levels):
                raise ValueError("the contrasts need a row for each level, and fewer columns")
    except (ValueError, TypeError) as error:
        raise ValueError(f"Cannot code {shortened(node.text)!r}: {error}.") from None
    return transforms.C(
        pd.Categorical.from_codes(value.factor.codes, levels),
        getattr(transforms.ContrastsRegistry, value.contrast.kind)(**options),
        levels=levels,
        spans_intercept=value.spans_intercept,
    )
