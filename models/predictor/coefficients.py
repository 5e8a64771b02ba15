"""The term of regression coefficients, and their prior."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor
from pymc.logprob.transforms import Transform
from scipy import linalg

from ...core.data.design import Rows, whitening_of
from ...core.data.survival_data import SurvivalData
from ...core.law import Variable
from ...core.likelihoods.ranks import RankLikelihood
from ...core.numerics.arrays import Array, Draws
from ...core.numerics.messages import listing
from ...core.numerics.vector_maths import add_product
from ...core.parameters import positive
from ...samplers.independence import laplace
from ...samplers.spec import CompiledPrior
from ..graph.priors import normal_log_density
from .linear import LinearPredictor, PriorChoices, Term, stratum_means

DEFAULT_SD = 2.5
"""The default prior sd of the log hazard ratio for one sd of any combination of covariates."""
_LEAST_SD, _SD_PER_EVENT = 1.0, 1 / 8
"""With few events that is too wide: 3 events against 0 would pass for an effect."""


class Coefficients(Term):
    """βᵀx, with a β for each cause."""

    is_cox = True

    def __init__(self, data: SurvivalData) -> None:
        self.data, names = data, data.design.coefficients
        self.names = [f"{n} (cause {c})" for c in data.outcome.causes for n in names] or names
        self.variables = {"beta": Variable({"coef": self.names}, title="coefficients")}

    def coefficients(self, draws: Draws) -> Array:
        return draws["beta"]

    def _of(self, cause: int) -> slice:
        size = len(self.data.design.coefficients)
        return slice(cause * size, (cause + 1) * size)

    def add_to(self, eta: Array, draws: Draws, rows: Rows, cause: int) -> None:
        add_product(eta, np.array(draws["beta"][:, self._of(cause)], float, order="C"), rows.design)

    def gradient(self, draws: Draws, rows: Rows, cause: int, by_row: Array) -> Draws:
        slope = np.zeros(len(self.names))
        slope[self._of(cause)] = np.einsum("ij,j->i", rows.design, by_row)
        return {"beta": slope}

    def prior(self, choices: PriorChoices) -> "CoefficientPrior":
        """It starts at the mode that the ranks give."""
        data, prior = self.data, _zero_mean_prior(self.data, choices)
        alone = LinearPredictor(data, [self], [stratum_means(data)] * len(data.risk_sets))
        ranks = [RankLikelihood(sets) for sets in data.risk_sets]

        def with_gradient(z: Array) -> Array:
            value, slopes = alone.gradient(prior.values(z[None]), ranks)
            return np.append(value + prior.log_density(z), prior.gradient(z, slopes["beta"]))

        found = laplace(with_gradient, prior.start)
        return replace(prior, start=found.centre, root=found.root) if found else prior


@dataclass
class CoefficientPrior(CompiledPrior):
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

    @property
    def mode(self) -> Array:
        return self.basis @ self.start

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


def _zero_mean_prior(data: SurvivalData, choices: PriorChoices) -> CoefficientPrior:
    """The prior for all causes.

    The default is N(0, 2.5² Cov(X)⁻¹). Unlike independent priors it is unchanged by shifting a
    covariate that is in an interaction, or by choosing another reference level. Outliers do not
    inflate Cov(X), and it is `within_strata` where the likelihood compares rows only there.
    """
    design, causes = data.design, data.outcome.cause_count
    coef_sd, covariance = choices.coef_sd, design.typical_covariance
    if choices.within_strata:
        covariance = design.covariance_within(data.rows.stratum)
    spread, blocks, sds, texts = np.sqrt(np.diag(covariance)), [], [], []
    for events in np.bincount(data.outcome.status, minlength=causes + 1)[1:].tolist():
        scale = min(max(events * _SD_PER_EVENT, _LEAST_SD), DEFAULT_SD)
        if coef_sd is None:
            basis, sd = whitening_of(covariance), np.full(len(spread), scale)
            shown, kind = scale * np.sqrt((basis**2).sum(axis=1)), f"N(0, {scale:g}² Cov(X)⁻¹)"
        else:
            shown, kind = _given_sd(data, coef_sd, scale / spread), "independent normal, mean 0"
            basis, sd = np.diag(1 / spread), shown * spread
        unit = 1 / np.sqrt(events + 1 / sd**2)
        blocks.append(basis * unit)
        sds.append(sd / unit)
        pairs = zip(design.coefficients, shown, strict=True)
        texts.append(f"{kind}; sd: {listing((f'{name} {value:.4g}' for name, value in pairs), 50)}")
    if len(set(texts)) > 1:
        texts = [". ".join(map("cause {}: {}".format, data.outcome.causes, texts))]
    basis, sd = linalg.block_diag(*blocks), np.concatenate(sds)
    return CoefficientPrior(basis, sd, np.zeros(len(sd)), np.eye(len(sd)), texts[0])


def _given_sd(data: SurvivalData, coef_sd: Any, default: Array) -> Array:
    names, terms = data.design.coefficients, data.design.term_of
    if not isinstance(coef_sd, Mapping):
        return np.full(len(names), positive("coef_sd", coef_sd))
    if unknown := set(coef_sd) - {*names, *terms}:
        raise ValueError(
            f"coef_sd names {listing(map(repr, unknown))}, but the terms are "
            f"{list(dict.fromkeys(terms))} and the coefficients {names}."
        )
    chosen = zip(names, terms, default, strict=True)
    return np.array([positive("coef_sd", coef_sd.get(n, coef_sd.get(t, d))) for n, t, d in chosen])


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
