"""The coefficients' normal prior with mean 0: the default, or that of `coef_sd`."""

from abc import abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pymc as pm
import pytensor
from pymc.logprob.transforms import Transform
from scipy import linalg

from ...core import schema
from ...core.data.design import whitening_of
from ...core.data.survival_data import SurvivalData
from ...core.numerics.arrays import Array, Draws
from ...core.numerics.messages import listing
from ...core.parameters import positive
from ...samplers.independence import laplace
from ...samplers.log_density import LogDensity
from ...samplers.spec import CompiledPrior
from ..graph.priors import normal_log_density

DEFAULT_SD = 2.5
"""The default prior sd of the log hazard ratio for one sd of any combination of covariates."""
_LEAST_SD, _SD_PER_EVENT = 1.0, 1 / 8
"""With few events that is too wide: 3 events against 0 would pass for an effect."""


class CoefficientPrior(CompiledPrior):
    """A prior on `beta`. `mode` and `covariance` are those of the posterior, roughly."""

    @property
    @abstractmethod
    def mode(self) -> Array: ...

    @property
    @abstractmethod
    def covariance(self) -> Array: ...


@dataclass
class NormalPrior(CoefficientPrior):
    """beta = basis @ z, with independent z ~ N(0, sd²). The posterior sd of z is near 1.

    `root` is a square root of the covariance of z about `start`.
    """

    basis: Array
    sd: Array
    start: Array
    root: Array
    text: str

    def describe(self) -> dict[str, str]:
        return {"coefficients": self.text}

    def values(self, z: Array) -> Draws:
        return {"beta": np.einsum("...j,kj->...k", z, self.basis)}

    def log_density(self, z: Array) -> Array:
        return normal_log_density(z, self.sd)

    def gradient(self, z: Array, slope: Array) -> Array:
        return slope @ self.basis - z / self.sd**2

    def gradients(self, z: Array, slopes: Array) -> Array:
        return self.gradient(z, slopes)

    @property
    def mode(self) -> Array:
        return self.basis @ self.start

    @property
    def covariance(self) -> Array:
        root = self.basis @ self.root
        return root @ root.T

    def marginals(self) -> list[schema.Marginal]:
        return np.linalg.norm(self.basis * self.sd, axis=1).tolist()

    def from_point(self, beta: Array) -> Self:
        return replace(self, start=np.linalg.solve(self.basis, beta))

    def near_the_mode(self, likelihood: LogDensity) -> Self:
        def with_gradient(z: Array) -> Array:
            value, slopes = likelihood.exact(self.values(z[None]))
            return np.append(value + self.log_density(z), self.gradient(z, slopes["beta"]))

        found = laplace(with_gradient, self.start)
        return replace(self, start=found.centre, root=found.root) if found else self

    def add_to_model(self) -> dict[str, Any]:
        scale = np.abs(self.basis).max(axis=1)
        inverse = np.linalg.inv(self.basis / scale[:, None]) / scale
        beta = pm.CustomDist(
            "beta",
            # Shared values stay out of PyTensor's cache key, so other data reuses the graph.
            *map(pytensor.shared, (self.basis, inverse, self.sd, self.mode)),
            dist=_draw,
            logp=_log_density,
            support_point=_start,  # from 0, pm.fit would stop far short of the mode
            signature="(p,p),(p,p),(p),(p)->(p)",
            default_transform=_Basis(),
            class_name="Coefficients",
            dims="coef",
        )
        return {"beta": beta}


def zero_mean_prior(
    data: SurvivalData,
    given: Mapping[int, Any] | None,
    within_strata: bool,
    hidden: Collection[int] = (),
) -> NormalPrior:
    """The prior for all causes. Its text leaves out the `hidden` coefficients.

    The default is N(0, 2.5² Cov(X)⁻¹). Unlike independent priors it is unchanged by shifting a
    covariate that is in an interaction, or by choosing another reference level. Outliers do not
    inflate Cov(X), and it is `within_strata` where the likelihood compares rows only there.
    """
    design, outcome = data.design, data.outcome
    covariance = (
        design.covariance_within(data.rows.stratum) if within_strata else design.typical_covariance
    )
    spread, blocks, sds, texts = np.sqrt(np.diag(covariance)), [], [], []
    by_cause = outcome.events_by_cause
    for events, places in zip(
        by_cause, np.arange(len(by_cause) * len(spread)).reshape(len(by_cause), -1), strict=True
    ):
        scale = min(max(events * _SD_PER_EVENT, _LEAST_SD), DEFAULT_SD)
        if given is None:
            basis, sd = whitening_of(covariance), np.full(len(spread), scale)
            shown, kind = scale * np.sqrt((basis**2).sum(axis=1)), f"N(0, {scale:g}² Cov(X)⁻¹)"
        else:
            chosen = map(given.get, places, scale / spread)
            shown, kind = (
                np.array([positive("coef_sd", own) for own in chosen]),
                "independent normal, mean 0",
            )
            basis, sd = np.diag(1 / spread), shown * spread
        unit = 1 / np.sqrt(events + 1 / sd**2)
        blocks.append(basis * unit)
        sds.append(sd / unit)
        rows = zip(places, design.coefficients, shown, strict=True)
        parts = [f"{name} {value:.4g}" for place, name, value in rows if place not in hidden]
        texts.append(f"{kind}; sd: {listing(parts, 50) or 'none left'}")
    if len(set(texts)) > 1:
        texts = [". ".join(map("{}: {}".format, outcome.cause_names, texts))]
    basis, sd = linalg.block_diag(*blocks), np.concatenate(sds)
    return NormalPrior(basis, sd, np.zeros(len(sd)), np.eye(len(sd)), texts[0])


class _Basis(Transform):  # type: ignore[misc]
    """Lets samplers work on z while the trace holds beta.

    The matrices are taken from the variable's inputs, which a copy of the model replaces.
    """

    name = "whitened"
    ndim_supp = 1

    def forward(self, value: Any, *inputs: Any) -> Any:
        return (_matrices(inputs)[1] * value[..., None, :]).sum(axis=-1)

    def backward(self, value: Any, *inputs: Any) -> Any:
        return (_matrices(inputs)[0] * value[..., None, :]).sum(axis=-1)

    def log_jac_det(self, value: Any, *_: Any) -> Any:
        return pm.math.zeros_like(value.sum(axis=-1))  # constant, so it can be left out


def _matrices(inputs: tuple[Any, ...]) -> list[Any]:
    """PyMC puts the size and the generators around a variable's parameters."""
    return [part for part in inputs if getattr(part, "ndim", 0) == 2]


def _draw(basis: Any, inverse: Any, sd: Any, start: Any, size: Any) -> Any:
    return (basis * pm.Normal.dist(0, sd)).sum(axis=-1)


def _log_density(value: Any, basis: Any, inverse: Any, sd: Any, start: Any) -> Any:
    return normal_log_density((inverse * value).sum(axis=-1), sd)


def _start(variable: Any, size: Any, basis: Any, inverse: Any, sd: Any, start: Any) -> Any:
    return start
