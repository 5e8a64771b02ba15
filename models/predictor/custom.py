"""Terms that users write."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Annotated, Any

import numpy as np
import pymc as pm
from msgspec import Meta
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from ...core import schema
from ...core.data.design import Rows
from ...core.data.survival_data import SurvivalData
from ...core.law import Variable
from ...core.numerics.arrays import Array, Draws, count_of, select_draws, stacked
from ...core.numerics.messages import rows_at
from ...core.subclasses import Extensible, fields_of, rebuilt, saved_class
from ...samplers.spec import Prior
from ...samplers.steps import INTERPRETED
from ..graph.distributions import describe_distribution
from ..graph.priors import add_variable, is_continuous_dist
from .linear import PriorChoices, Term

_CHECKED_DRAWS, _CHECKED_ROWS = 20, 2_000


class CustomTerm(Extensible, ABC):
    """A term of your own in the log hazard: subclass it as a frozen dataclass.

    `columns` names the numeric columns that it reads. Its value at the reference row is taken
    off, and it acts on all causes alike. A fit holds its fields, and needs the class to reopen.
    """

    columns: Sequence[str]

    @abstractmethod
    def priors(self) -> Mapping[str, TensorVariable]:
        """A `.dist()` for each of its variables, by name: a scalar, or a vector of known size."""

    @abstractmethod
    def value(self, draws: Draws, *columns: Array) -> Array:
        """η as NumPy (draw, row). Each variable is (draw, size or 1), and each column (row,)."""

    def gradient(self, draws: Draws, by_row: Array, *columns: Array) -> Draws:
        """For one draw, Σ `by_row` · ∂η by variable. The default is by central differences."""
        slopes = {}
        for name, (values,) in draws.items():
            step = 1e-6 * np.where(values, np.abs(values), 1.0)
            moved = {k: np.repeat(v, 2 * len(step), axis=0) for k, v in draws.items()}
            moved[name] += np.vstack([np.diag(step), -np.diag(step)])
            above, below = (self.value(moved, *columns) @ by_row).reshape(2, -1)
            slopes[name] = (above - below) / (2 * step)
        return slopes


def inputs_of(terms: Sequence[CustomTerm]) -> list[str]:
    is_list = isinstance(terms, Sequence) and all(isinstance(own, CustomTerm) for own in terms)
    if not is_list or any(isinstance(own.columns, str) for own in terms):
        raise TypeError(f"terms takes a list of bs.CustomTerm, with lists of columns: {terms!r}.")
    return [name for own in terms for name in own.columns]


class SavedTerm(schema.Part, frozen=True):
    """`draws` are from its prior. A class that was changed would give other values at them."""

    subclass: schema.OwnClass
    draws: dict[str, Annotated[list[list[schema.Finite]], Meta(min_length=1, max_length=100)]]


def saved_term(term: CustomTerm, data: SurvivalData) -> SavedTerm:
    values, given, name = fields_of(term), term.priors(), type(term).__name__
    for key, prior in given.items():
        is_plain = is_continuous_dist(prior) and prior.ndim < 2 and None not in prior.type.shape
        if not is_plain or set(given.values()) & set(ancestors(prior.owner.inputs)):
            raise ValueError(
                f"The prior of {key} must be a continuous .dist() that depends on no other: a "
                "scalar, or a vector whose shape= is a number. Multiply by any scale in value()."
            )
    drawn = pm.draw(list(given.values()), _CHECKED_DRAWS, random_seed=0, mode=INTERPRETED)
    draws = {k: np.nan_to_num(x).reshape(len(x), -1) for k, x in zip(given, drawn, strict=True)}
    columns = _columns(term, data, data.rows.inputs)
    with np.errstate(all="ignore"):
        whole = term.value(draws, *columns)
        if not (draws and columns) or getattr(whole, "shape", 0) != (_CHECKED_DRAWS, len(data)):
            raise ValueError(f"{name} needs a column, and a value that is a NumPy (draw, row).")
        if (wrong := ~np.isfinite(whole).any(axis=0)).any():
            raise ValueError(f"{name} is not finite in {rows_at(wrong, data.positions)}.")
        for row in (columns[0].argmin(), columns[0].argmax()):
            alone = term.value(select_draws(draws, [1]), *(x[[row]] for x in columns))
            if not np.allclose(alone, whole[1, row], equal_nan=True):
                raise ValueError(
                    f"The value of {name} for a row depends on the other rows or draws, so it "
                    "would be wrong for new data. Make any mean or knot a field."
                )
    plain = {key: x.tolist() for key, x in draws.items()}
    return SavedTerm(saved_class(term, values, partial(_behaviour, data, plain)), plain)


def _behaviour(data: SurvivalData, draws: Mapping[str, Any], term: CustomTerm) -> Array:
    inputs = data.rows.inputs[:, :: 1 + len(data) // _CHECKED_ROWS]
    own = {name: np.array(draws[name]) for name in term.priors()}
    with np.errstate(all="ignore"):
        return term.value(own, *_columns(term, data, inputs))


def _columns(term: CustomTerm, data: SurvivalData, inputs: Array) -> list[Array]:
    by_name = dict(zip(data.design.terms.columns("input"), inputs.copy(), strict=True))
    return [by_name[name] for name in term.columns]


class Custom(Term, Prior):
    """A `CustomTerm` from its record, less its value at the `reference` inputs."""

    is_centred = False

    def __init__(self, data: SurvivalData, saved: SavedTerm, reference: list[float]) -> None:
        self.term = rebuilt(CustomTerm, saved.subclass, partial(_behaviour, data, saved.draws))  # type: ignore[type-abstract]
        self.data, self.reference, self.given = data, np.array(reference), self.term.priors()
        self.variables = {
            name: Variable({f"{name}_dim_0": np.arange(size) for size in given.type.shape})
            for name, given in self.given.items()
        }

    def _arguments(self, draws: Draws, rows: Rows) -> tuple[Draws, list[Array]]:
        own = {name: np.array(draws[name]).reshape(count_of(draws), -1) for name in self.given}
        return own, _columns(self.term, self.data, np.column_stack([rows.inputs, self.reference]))

    def add_to(self, eta: Array, draws: Draws, rows: Rows, cause: int) -> None:
        own, columns = self._arguments(draws, rows)
        values = self.term.value(own, *columns)
        eta += values[:, :-1] - values[:, -1:]

    def gradients(self, draws: Draws, rows: Rows, cause: int, by_row: Array) -> Draws:
        each = enumerate(by_row)
        return stacked([self._of_one(select_draws(draws, [k]), rows, own) for k, own in each])

    def _of_one(self, draws: Draws, rows: Rows, by_row: Array) -> Draws:
        own, columns = self._arguments(draws, rows)
        return self.term.gradient(own, np.append(by_row, -by_row.sum()), *columns)

    def prior(self, choices: PriorChoices) -> Prior:
        return self

    def describe(self) -> dict[str, str]:
        where = f" in {self.term!r}"
        return {name: describe_distribution(given) + where for name, given in self.given.items()}

    def add_to_model(self) -> dict[str, Any]:
        dims = {name: tuple(variable.coords) for name, variable in self.variables.items()}
        return {name: add_variable(name, given, dims[name]) for name, given in self.given.items()}
