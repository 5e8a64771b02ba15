"""A prior's positive parameters: fixed, changing with time, or learned."""

import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .bases.distributions import Base
from .numerics.arrays import Array, Draws

LEARNED = "learned"
"""Stands for a parameter that has a prior of its own, and whose values are in the draws."""


@dataclass(frozen=True)
class Piecewise:
    """A concentration that is `values[0]` up to and at `breaks[0]`, then `values[1]`, and so on."""

    breaks: Sequence[float]
    values: Sequence[float]

    def __post_init__(self) -> None:
        breaks = [positive("Each break", time) for time in self.breaks]
        values = [positive("Each concentration", value) for value in self.values]
        if len(values) != len(breaks) + 1 or (np.diff(breaks) <= 0).any():
            raise ValueError(
                "Piecewise needs increasing breaks, and one more value than breaks; "
                f"got breaks {breaks} and values {values}."
            )
        object.__setattr__(self, "breaks", breaks)
        object.__setattr__(self, "values", values)


def positive(name: str, value: Any) -> float:
    if (
        isinstance(value, bool)
        or not isinstance(value, numbers.Real)
        or not 0 < float(value) < np.inf
    ):
        raise ValueError(f"{name} must be a positive, finite number, not {value!r}.")
    return float(value)


def parameter(value: Any, name: str, draws: Draws) -> Array:
    """A number, a `Piecewise` or a learned parameter, as (draws or 1, pieces or 1)."""
    if isinstance(value, Piecewise):
        return np.array([value.values])
    return np.reshape(draws[name] if value == LEARNED else value, (-1, 1)).astype(float)


def learned_among(values: Mapping[str, Any], base: Base) -> list[str]:
    """The names of the values that are learned, and then of the base's learned parameters."""
    return [*(name for name, value in values.items() if value == LEARNED), *base.learned]


def describe_parameter(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)
