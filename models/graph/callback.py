"""The bridge from PyTensor graphs to the laws, which are plain Python over compiled loops.

The function to call is looked up by a handle at run time. PyTensor's disk cache therefore holds
only this small stub: it serves every model, and cannot go stale when a law changes.
"""

import math
import secrets
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache
from typing import Any
from weakref import WeakValueDictionary

import numba
import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType
from pytensor.graph import Apply, Op
from pytensor.raise_op import CheckAndRaise

from ...core.numerics.arrays import Array, Draws

type _OfState = Callable[[Draws], Any]

_CALLEES: WeakValueDictionary[int, "_Callee"] = WeakValueDictionary()
_NO_HESSIAN = CheckAndRaise(
    ValueError, "The likelihoods of bnpsurv have no second derivatives. Use bs.sample."
)
_NO_GRADIENT = CheckAndRaise(
    ValueError,
    "Trees, sticks and the bootstrap have no gradient, so pm.find_MAP, pm.fit and NUTS cannot be "
    "used on them. Use bs.sample, or pm.sample with its default step methods.",
)


class _Callee:
    """A function of a state, called on a flat vector. It registers itself again when unpickled."""

    function: _OfState
    shapes: dict[str, tuple[int, ...]]
    number: int

    def __init__(self, function: _OfState, shapes: Mapping[str, Any]) -> None:
        self.__setstate__({"function": function, "shapes": shapes, "number": secrets.randbits(62)})

    def __getstate__(self) -> dict[str, Any]:
        return {"function": self.function, "shapes": self.shapes, "number": self.number}

    def __setstate__(self, state: dict[str, Any]) -> None:
        _teach_numba()
        vars(self).update(state)
        first = _CALLEES.setdefault(self.number, self)
        # A copy in the same process keeps the first one alive, as the number points to that.
        self._first = None if first is self else first

    def __call__(self, flat: Array) -> Array:
        state, start = {}, 0
        for name, shape in self.shapes.items():
            state[name] = flat[start : start + math.prod(shape)].reshape(shape)
            start += math.prod(shape)
        with np.errstate(all="ignore"):  # samplers try wild values, and reject what comes of them
            return np.array(self.function(state), dtype=float).ravel()


class Callback(Op):  # type: ignore[misc]
    """A vector from a vector. For a log density the result is the value and then the gradient.

    `opaque` is a scalar made from the inputs that have no gradient. Asking for a derivative that
    does not exist raises an error when it is computed. One that was refused as the graph is built
    would send `pm.find_MAP` to a method that needs none, and reports a point in any case.
    """

    __props__ = ()

    def make_node(self, handle: Any, flat: Any, opaque: Any) -> Any:
        return Apply(self, [handle, flat, opaque], [pt.dvector()])

    def perform(self, node: Any, inputs: Sequence[Array], outputs: list[Any]) -> None:
        outputs[0][0] = run(int(inputs[0]), inputs[1])

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        of_value, of_gradient = cotangents[0][0], cotangents[0][1:]
        gradient = _NO_HESSIAN(of_value * outputs[0][1:], pt.eq(of_gradient, 0).all())
        return [DisconnectedType()(), gradient, _NO_GRADIENT(inputs[2], False)]

    def connection_pattern(self, node: Any) -> list[list[bool]]:
        return [[False], [True], [True]]

    def __str__(self) -> str:
        # This is all that PyTensor says of an Op that it cannot convert.
        return "Callback{bnpsurv's own code, which runs under PyMC's samplers and nutpie, not JAX}"


class HeldCallback(Callback):
    """A callback that counts as a constant. nutpie rewrites `disconnected_grad` away."""

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        return [DisconnectedType()() for _ in inputs]

    def connection_pattern(self, node: Any) -> list[list[bool]]:
        return [[False]] * len(node.inputs)


def run(handle: int, flat: Array) -> Array:
    return _CALLEES[handle](flat.copy())


@cache
def _teach_numba() -> None:
    """Done with the first model, since PyTensor's Numba back end is slow to import."""
    from pytensor.link.numba.dispatch import basic

    def callback(handle: Any, flat: Any, opaque: Any) -> Any:
        number = handle.item()
        with numba.objmode(result="float64[::1]"):
            result = run(number, flat)
        return result

    register = basic.register_funcify_default_op_cache_key(Callback)
    register(lambda op, **_: basic.numba_njit(callback))


def handle_of(function: _OfState, shapes: Mapping[str, tuple[int, ...]]) -> Any:
    """A variable that stands for a function of a state with these shapes, and keeps it alive."""
    callee = _Callee(function, shapes)
    handle = pytensor.shared(np.array(callee.number))
    handle.tag.callee = callee
    return handle


def call_handle(
    handle: Any, *inputs: Any, opaque: Sequence[Any] = (), op: type[Callback] = Callback
) -> Any:
    flat = pt.concatenate([value.ravel().astype("float64") for value in inputs])
    return op()(handle, flat, sum((value.sum() for value in opaque), pt.zeros((), "float64")))


def call(
    function: _OfState,
    inputs: Mapping[str, Any],
    shapes: Mapping[str, Any],
    opaque: Collection[str],
) -> Any:
    """The flattened result of `function` on the named tensors. The `opaque` have no gradient."""
    handle = handle_of(function, {name: shapes[name] for name in inputs})
    return call_handle(handle, *inputs.values(), opaque=[inputs[name] for name in opaque])
