"""The prior on regression coefficients, and the row at which the baseline is described."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor
from pymc.logprob.transforms import Transform
from scipy import linalg

from ...core.data.design import whitening_of
from ...core.data.frames import Frame
from ...core.data.survival_data import SurvivalData
from ...core.numerics.arrays import Array, Draws
from ...core.numerics.messages import listing
from ...core.parameters import positive
from ...samplers.independence import laplace
from ...samplers.spec import CoefficientPrior
from ..levy.law import HazardLaw

DEFAULT_SD = 2.5
"""The default prior sd of the log hazard ratio for one sd of any combination of covariates."""
_LEAST_SD, _SD_PER_EVENT = 1.0, 1 / 8
"""With few events that is too wide: 3 events against 0 would pass for an effect."""


def coefficient_prior(
    data: SurvivalData, coef_sd: Any, within_strata: bool
) -> tuple[CoefficientPrior, str]:
    """The prior for all causes, and its description.

    The default is N(0, 2.5² Cov(X)⁻¹). Unlike independent priors it is unchanged by shifting a
    covariate that is in an interaction, or by choosing another reference level. Outliers do not
    inflate Cov(X), and it is `within_strata` where the likelihood compares rows only there.
    """
    design, causes = data.design, data.outcome.cause_count
    covariance = (
        design.covariance_within(data.rows.stratum) if within_strata else design.typical_covariance
    )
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
    whole = np.concatenate(sds)
    return CoefficientPrior(linalg.block_diag(*blocks), whole, np.zeros(len(whole))), texts[0]


def rank_posterior(
    law: HazardLaw, prior: CoefficientPrior, others: Draws
) -> tuple[CoefficientPrior, Array]:
    """The prior, to start at the mode that the ranks give, and the covariance of beta there."""
    ranked = law.with_ranks()

    def with_gradient(z: Array) -> Array:
        value, gradients = ranked.gradient(others | {"beta": (prior.basis @ z)[None]})
        slope = gradients["beta"] @ prior.basis - z / prior.sd**2
        return np.append(value - 0.5 * ((z / prior.sd) ** 2).sum(), slope)

    found = laplace(with_gradient, prior.start)
    root = prior.basis @ found.root if found else prior.basis
    return replace(prior, start=found.centre if found else prior.start), root @ root.T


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


def reference_row(data: SurvivalData, reference: Any) -> tuple[Array, float]:
    """The covariates and the offset at which η is 0."""
    design, offset = data.design, float(data.rows.offset.mean())
    if reference is None:
        return design.centre, offset
    if design.by_stratum:
        raise ValueError(
            "With an effect that differs by stratum, each baseline is at its stratum's mean row. "
            "Leave reference unset, and pass new data to get the curve at other covariates."
        )
    if isinstance(reference, list | tuple | np.ndarray):
        row = np.array(reference, dtype=float)
        if row.shape != design.mean.shape or not np.isfinite(row).all():
            raise ValueError(f"reference needs a finite number for each of {design.coefficients}.")
        return row, offset
    frame = Frame(reference)
    if unknown := set(frame.names) - data.columns.keys():
        raise ValueError(f"reference names {listing(map(repr, unknown))}, which the formula lacks.")
    given = frame.read(frame.names)
    if any(len(column) != 1 for column in given.values()):
        raise ValueError("reference must be one row.")
    # Strata and offsets need not be named: any stratum will do, and the offset keeps its mean.
    optional = set(design.terms.columns("strata", "offset")) - set(
        design.terms.columns("covariates")
    )
    rows = design.code({name: data.columns[name][:1] for name in optional} | given, 1)
    named = given.keys() >= set(design.terms.columns("offset"))
    return rows.design[:, 0], float(rows.offset[0]) if named else offset


class _Basis(Transform):  # type: ignore[misc]
    """Lets samplers work on z while the trace holds beta.

    The matrices are taken from the variable's inputs, which a copy of the model replaces.
    """

    name = "whitened"
    ndim_supp = 1

    def forward(self, value: Any, *inputs: Any) -> Any:
        inverse = _matrices(inputs)[1]
        return (inverse * value[..., None, :]).sum(axis=-1)

    def backward(self, value: Any, *inputs: Any) -> Any:
        basis = _matrices(inputs)[0]
        return (basis * value[..., None, :]).sum(axis=-1)

    def log_jac_det(self, value: Any, *_: Any) -> Any:
        return pm.math.zeros_like(value.sum(axis=-1))  # constant, so it can be left out


def _matrices(inputs: tuple[Any, ...]) -> list[Any]:
    """PyMC puts the size and the generators around a variable's parameters."""
    return [part for part in inputs if getattr(part, "ndim", 0) == 2]


def _draw(basis: Any, inverse: Any, sd: Any, start: Any, size: Any) -> Any:
    return (basis * pm.Normal.dist(0, sd)).sum(axis=-1)


def _log_density(value: Any, basis: Any, inverse: Any, sd: Any, start: Any) -> Any:
    return -0.5 * (((inverse * value).sum(axis=-1) / sd) ** 2).sum()


def _start(variable: Any, size: Any, basis: Any, inverse: Any, sd: Any, start: Any) -> Any:
    return start


def add_coefficients(prior: CoefficientPrior, names: list[str]) -> Any:
    # Shared values stay out of PyTensor's cache key, so other data reuses the compiled graph.
    scale = np.abs(prior.basis).max(axis=1)
    inverse = np.linalg.inv(prior.basis / scale[:, None]) / scale
    start = prior.basis @ prior.start  # from 0, pm.fit would stop far short of the mode
    parameters = [pytensor.shared(values) for values in (prior.basis, inverse, prior.sd, start)]
    pm.modelcontext(None).add_coord("coef", names)
    return pm.CustomDist(
        "beta",
        *parameters,
        dist=_draw,
        logp=_log_density,
        support_point=_start,
        signature="(p,p),(p,p),(p),(p)->(p)",
        default_transform=_Basis(),
        class_name="Coefficients",
        dims="coef",
    )
