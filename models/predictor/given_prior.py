"""One prior of `coef_prior`: any PyMC distribution of one number, checked and tabulated."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from pymc.logprob.utils import ParameterValueError
from pytensor.tensor import TensorVariable

from ...core import schema
from ...core.numerics.arrays import Array
from ...core.numerics.messages import shortened
from ...samplers.transport import Histogram
from ..graph.distributions import describe_distribution, numbers_in
from ..graph.priors import Density, is_continuous_dist

type CoefPrior = TensorVariable | Mapping[str, TensorVariable]

_MOST_CENTRES, _SHOWN_POINTS = 24, 120
_OFFSETS = np.geomspace(1e-9, 1e9, 55)  # from each centre, in standard errors
_MASS_ERROR = 0.02


class GivenPrior:
    """`scale` is a typical size of the coefficient's standard error."""

    def __init__(self, name: str, given: Any, scale: float) -> None:
        self.name, self.given = name, given
        if not is_continuous_dist(given) or given.ndim:
            raise ValueError(
                f"The coef_prior of {name!r} must be one continuous PyMC distribution, made with "
                f".dist() as in pm.Normal.dist(-0.2, 0.1), not {shortened(repr(given), 80)}."
            )
        try:
            self.log_density = Density(given)
            numbers = np.unique(numbers_in(given))
            centres = np.append(
                0.0, numbers[np.isfinite(numbers)][:: 1 + len(numbers) // _MOST_CENTRES]
            )
            edges = np.add.outer(centres, scale * np.concatenate([-_OFFSETS, [0.0], _OFFSETS]))
            self.table = Histogram.of(self.log_density, np.unique(edges))
        except (NotImplementedError, ValueError, ParameterValueError) as error:
            raise ValueError(
                f"The coef_prior of {name!r} has no usable density. {shortened(str(error))}"
            ) from None
        self.text = describe_distribution(given)
        if self.table.log_total < np.log1p(-_MASS_ERROR):
            raise ValueError(
                f"The density of {self.text}, the coef_prior of {name!r}, integrates to "
                f"{np.exp(self.table.log_total):.2g}. For a point mass, use a narrow normal."
            )

    def draw(self, normal: Array) -> Array:
        if self.table.log_total > np.log1p(_MASS_ERROR):
            raise ValueError(
                f"{self.text}, the coef_prior of {self.name!r}, is improper, and has no draws."
            )
        return self.table.from_normal(normal)[0]

    def curve(self, posterior: Histogram) -> schema.Curve:
        """The density where the posterior is, and in as much of its own bulk as a plot can show."""
        normal = np.linspace(-3, 3, _SHOWN_POINTS)
        own, near = (table.from_normal(normal)[0] for table in (self.table, posterior))
        width = np.ptp(near)
        low, high = np.clip(own[[0, -1]], near[0] - 10 * width, near[-1] + 10 * width)
        whole = np.linspace(
            min(low, near[0] - width), max(high, near[-1] + width), 2 * _SHOWN_POINTS
        )
        points = np.unique([*whole, *near, *own.clip(whole[0], whole[-1])])
        return schema.Curve(
            points.tolist(), np.exp(self.log_density(points).clip(max=700)).tolist()
        )
