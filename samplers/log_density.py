"""A law's log density and its gradient as one flat vector, as optimisers and NUTS take them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ..core.numerics.arrays import Array, Draws


@dataclass(frozen=True)
class LogDensity:
    """`exact` gives the value and the gradient in some variables. The few positive scalars in
    `numeric` get central differences, and other variables get 0."""

    value: Callable[[Draws], Array]
    exact: Callable[[Draws], tuple[float, Draws]]
    numeric: Sequence[str] = ()

    def __call__(self, state: Draws) -> Array:
        draws = {name: np.asarray(value)[None] for name, value in state.items()}
        value, gradients = self.exact(draws)
        for name in self.numeric:
            pair = {key: np.repeat(values, 2, axis=0) for key, values in draws.items()}
            pair[name] = pair[name] * np.array([1 - 1e-5, 1 + 1e-5])
            gradients[name] = np.diff(self.value(pair)) / (2e-5 * state[name])
        parts = [gradients.get(name, np.zeros(np.size(values))) for name, values in state.items()]
        result = np.concatenate([[value], *parts])
        if not np.isfinite(result).all():
            result[0], result[1:] = -np.inf, 0.0
        return result
