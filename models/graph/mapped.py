"""A vector variable whose prior draws, and whose transform for the samplers, are plain Python."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform

from ...core.numerics.arrays import Array, Draws
from .callback import HeldCallback, call_handle, handle_of

_DRAW, _FREE, _LINEARISED = range(3)


class MappedPrior(Protocol):
    def log_prior_in_graph(self, values: Any, /) -> Any: ...

    def draw(self, normal: Array) -> Array:
        """A draw from the prior, as a function of standard normal numbers."""

    def to_free(self, values: Array, /) -> Array: ...

    def linearised(self, z: Array) -> tuple[Array, Array, float, Array]:
        """The values and their derivative in z; the log Jacobian and its gradient."""


@dataclass(frozen=True)
class _Calls:
    """One handle serves all, as a transform finds it among the variable's inputs."""

    prior: MappedPrior

    def __call__(self, state: Draws) -> Array:
        x, job = state["x"], int(state["job"])
        if job == _LINEARISED:
            return np.concatenate([np.ravel(part) for part in (x, *self.prior.linearised(x))])
        return self.prior.draw(x) if job == _DRAW else self.prior.to_free(x)


def _call(handle: Any, x: Any, job: int) -> Any:
    return call_handle(handle, x, pt.as_tensor(float(job)), op=HeldCallback)


class _Mapped(Transform):  # type: ignore[misc]
    """The callback has no derivative of its own, so each result gets its tangent added."""

    name = "standardised"
    ndim_supp = 1

    def __init__(self, size: int) -> None:
        self.size = size

    def _parts(self, z: Any, inputs: tuple[Any, ...]) -> tuple[Any, Any]:
        parts = _call(_handle(inputs), z, _LINEARISED)
        return parts[self.size :], z - parts[: self.size]

    def forward(self, value: Any, *inputs: Any) -> Any:
        return _call(_handle(inputs), value, _FREE).reshape((self.size,))

    def backward(self, value: Any, *inputs: Any) -> Any:
        (parts, nothing), size = self._parts(value, inputs), self.size
        derivative = parts[size : size + size**2].reshape((size, size))
        return parts[:size].reshape((size,)) + (derivative * nothing).sum(axis=1)

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        parts, nothing = self._parts(value, inputs)
        return parts[-self.size - 1] + (parts[-self.size :] * nothing).sum()


def _handle(inputs: tuple[Any, ...]) -> Any:
    return next(own for own in inputs if getattr(own, "dtype", "") == "int64" and not own.ndim)


def _draw(size: int, handle: Any, start: Any, _: Any) -> Any:
    return _call(handle, pm.Normal.dist(shape=size), _DRAW).reshape((size,))


def _log_density(prior: MappedPrior, value: Any, handle: Any, start: Any) -> Any:
    return prior.log_prior_in_graph(value)


def _start(variable: Any, size: Any, handle: Any, start: Any) -> Any:
    return start


def add_mapped_variable(name: str, prior: MappedPrior, start: Array, dim: str) -> Any:
    return pm.CustomDist(
        name,
        handle_of(_Calls(prior), {"x": start.shape, "job": ()}),
        pytensor.shared(start),
        dist=partial(_draw, len(start)),
        logp=partial(_log_density, prior),
        support_point=_start,
        signature="(),(p)->(p)",
        default_transform=_Mapped(len(start)),
        class_name="Coefficients",
        dims=dim,
    )
