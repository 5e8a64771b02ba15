"""What a PyMC distribution's graph says of it: its parameters, and itself in words."""

from typing import Any

import numpy as np
from pymc.distributions.distribution import SymbolicRandomVariable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.op import RandomVariable

from ...core.numerics.arrays import Array
from ...core.numerics.messages import listing
from ...samplers.steps import INTERPRETED

_TAKE_A_RATE = ("Gamma", "Exponential")  # PyMC holds its reciprocal


def is_random(variable: Any) -> bool:
    return bool(variable.owner) and isinstance(
        variable.owner.op, RandomVariable | SymbolicRandomVariable
    )


def _is_fixed(variable: Any) -> bool:
    return not any(own.name or is_random(own) for own in ancestors([variable]))


def _value(variable: Any) -> Array:
    return np.asarray(
        variable.data if hasattr(variable, "data") else variable.eval(mode=INTERPRETED)
    )


def _parameters(variable: Any) -> list[Any]:
    node = variable.owner
    if not is_random(variable):
        return list(node.inputs)
    if isinstance(node.op, RandomVariable) or node.op.extended_signature:
        return list(node.op.dist_params(node))
    # All but the generators, and the size, which follows the first of them.
    return [own for own in node.inputs[2:] if hasattr(own, "dtype")]


def numbers_in(variable: Any) -> Array:
    """Those of all its parameters. Its modes and bounds are usually among them."""
    if _is_fixed(variable):
        return _value(variable).astype(float).ravel()
    parts = _parameters(variable) if variable.owner else ()
    return np.concatenate(
        [np.zeros(0), *(numbers_in(own) for own in parts if hasattr(own, "dtype"))]
    )


def describe_distribution(variable: Any) -> str:
    """As it would be written for PyMC, such as "Gamma(2, 0.5)" with its rate."""
    op = variable.owner.op
    name = getattr(op, "_print_name", [str(op)])[0]
    parts = _parameters(variable)
    if name.removeprefix("Truncated") in _TAKE_A_RATE:
        place = int("Gamma" in name)
        parts[place] = 1 / parts[place]
    return f"{name}({', '.join(map(_in_words, parts))})"


def _in_words(variable: Any) -> str:
    if variable.name:
        return str(variable.name)
    if _is_fixed(variable):
        numbers = [f"{value:.4g}" for value in _value(variable).ravel()]
        return numbers[0] if len(numbers) == 1 else f"[{listing(numbers, 8)}]"
    if is_random(variable):
        return describe_distribution(variable)
    sources = [own for own in ancestors([variable]) if own.name or is_random(own)]
    named = dict.fromkeys(own.name for own in sources if own.name)
    if named:
        return f"f({listing(named)})"
    return _in_words(sources[0]) if variable.owner.op.view_map else describe_distribution(variable)
