"""Users' subclasses in a saved fit, which holds their names and fields, and never their code."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields, is_dataclass
from inspect import signature
from typing import Any, cast

import msgspec
import numpy as np

from . import schema
from .numerics.arrays import Array
from .numerics.messages import shortened

_DEFINED: list[type] = []


class MissingClass(ValueError):
    """The fit is sound, but its curves need code that this process does not have."""


class Extensible:
    """A kind of part that users may subclass."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if not cls.__module__.startswith("bnpsurv."):
            _DEFINED.append(cls)


def fields_of(part: Any) -> dict[str, Any]:
    """All that it takes to make the part again, with NumPy's values as Python's."""
    is_frozen = is_dataclass(part) and cast(Any, part).__dataclass_params__.frozen
    values = {own.name: getattr(part, own.name) for own in fields(part)} if is_frozen else {}
    if not is_frozen or signature(type(part)).parameters.keys() != values.keys():
        raise TypeError(
            f"Define {type(part).__name__} with @dataclass(frozen=True) and no __init__ of its "
            "own, so that a fit can hold its fields."
        )
    return {k: v.tolist() if hasattr(v, "tolist") else v for k, v in values.items()}


def _summed(values: Array) -> tuple[float, float, float]:
    flat = np.arcsinh(np.nan_to_num(np.ravel(values).astype(float)))  # so that none hides the rest
    weights = np.linspace(1, 2, len(flat))
    return float(len(flat)), float(weights @ flat), float(weights @ flat**2)


def saved_class[T](
    part: T, values: dict[str, Any], behaviour: Callable[[T], Array]
) -> schema.OwnClass:
    """`behaviour` is what the part computes at some fixed arguments."""
    kind = type(part)
    _DEFINED.append(_DEFINED.pop(_DEFINED.index(kind)))  # ahead of any namesake
    try:
        plain = msgspec.convert(values, schema.Fields)
    except msgspec.ValidationError:
        raise ValueError(
            f"A fit can hold fields of {kind.__name__} that are numbers, text, or flat lists of "
            f"those; got {shortened(repr(values))}. A process lists a .dist() in `learnable`."
        ) from None
    return schema.OwnClass(kind.__name__, plain, _summed(behaviour(part)))


def rebuilt[T](
    parent: type[T], saved: schema.OwnClass, behaviour: Callable[[T], Array], **more: Any
) -> T:
    """An instance of the latest subclass that has the saved name and computes the same."""
    namesakes = [k for k in _DEFINED if k.__name__ == saved.name and issubclass(k, parent)]
    for kind in reversed(namesakes):
        with suppress(TypeError, KeyError, ValueError):  # it has other fields or variables
            part = kind(**saved.fields, **more)
            if np.allclose(_summed(behaviour(part)), saved.check, rtol=1e-8, atol=1e-8):
                return part
    found = "has other fields or gives other values" if namesakes else "is not defined here"
    raise MissingClass(
        f"This fit was made with {shortened(saved.name)!r}, a subclass of {parent.__name__} that "
        f"{found}. A fit holds no code. Import or define the class as it was, and ask again."
    )
