"""A prior's positive parameters: fixed, changing with time, or learned."""

import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from msgspec import Meta

from .numerics.arrays import Array, Draws

if TYPE_CHECKING:
    from pytensor.tensor import TensorVariable

type Learnable = float | TensorVariable
"""A positive number, or a PyMC `.dist()` to learn it."""


class Learned(Enum):
    """Stands for a parameter that has a prior of its own, and whose values are in the draws."""

    LEARNED = "learned"


LEARNED = Learned.LEARNED


@dataclass(frozen=True)
class Piecewise:
    """A concentration that is `values[0]` up to and at `breaks[0]`, then `values[1]`, and so on."""

    breaks: Annotated[Sequence[float], Meta(max_length=100_000)]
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
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not is_number or not 0 < float(value) < np.inf:
        raise ValueError(f"{name} must be a positive, finite number, not {value!r}.")
    return float(value)


def parameter(value: Any, name: str, draws: Draws) -> Array:
    """A number, a `Piecewise` or a learned parameter, as (draws or 1, pieces or 1)."""
    if isinstance(value, Piecewise):
        return np.array([value.values])
    return np.reshape(draws[name] if value is LEARNED else value, (-1, 1)).astype(float)


def described(values: Mapping[str, object]) -> dict[str, str]:
    shown = {name: "learned" if value is LEARNED else value for name, value in values.items()}
    return {name: f"{v:.4g}" if isinstance(v, float) else str(v) for name, v in shown.items()}
