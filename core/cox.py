"""The classical Cox model, fitted by maximum likelihood."""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import pandas as pd
from scipy import special

from .data.design import Rows
from .data.design_checks import unidentified
from .data.frames import FrameLike
from .data.intake import Missing, read
from .data.risk_sets import RiskSets
from .data.support import declare
from .data.survival_data import SurvivalData
from .estimators import Z95
from .likelihoods.classical import MANY_TIES, TIES, CoxLikelihood, CoxTerms
from .likelihoods.influence import Influence
from .numerics.arrays import Array
from .numerics.messages import DataWarning, ShownAsTable, listing, warn

_COX = declare(
    "diagnostics.cox", {"regression", "entry", "steps", "offset", "fractions", "weights", "cluster"}
)


@dataclass(frozen=True, repr=False)
class CoxFit(ShownAsTable):
    """A maximum likelihood fit. The baseline is at the covariates `reference`.

    `infinite` names the coefficients that have no finite estimate. With weights or clusters,
    `covariance` and all errors are robust, and `model_covariance` inverts the `information`.
    """

    names: list[str]
    coef: Array
    information: Array
    log_likelihood: float
    infinite: list[str]
    ties: str
    reference: Array
    strata: list[str]
    risk_sets: RiskSets
    terms: CoxTerms
    scores: Array | None = None  # (coefficient, sampled unit)
    influence: Influence | None = None  # on the jumps in −log S, at known coefficients

    @property
    def coef_influence(self) -> Array:
        return self.model_covariance @ cast(Array, self.scores)

    @property
    def covariance(self) -> Array:
        if self.scores is None:
            return self.model_covariance
        influence = self.coef_influence
        return influence @ influence.T

    @property
    def model_covariance(self) -> Array:
        scale = np.sqrt(np.abs(np.diag(self.information))) + 1e-300
        unit = np.outer(scale, scale)
        return np.linalg.pinv(self.information / unit, 1e-16, hermitian=True) / unit

    @property
    def table(self) -> pd.DataFrame:
        """Coefficients, standard errors, and hazard ratios with 95% Wald limits."""
        se = np.sqrt(np.diag(self.covariance))
        with np.errstate(over="ignore"):
            ratios = np.exp([self.coef, self.coef - Z95 * se, self.coef + Z95 * se])
        columns = dict(zip(("hazard_ratio", "lower", "upper"), ratios, strict=True))
        p = 2 * special.ndtr(-np.abs(self.coef / se))
        return pd.DataFrame({"coef": self.coef, "se": se, **columns, "p": p}, index=self.names)

    def hazard_steps(self, stratum: int) -> tuple[Array, Array, Array, Array]:
        """Death times, and at each the steps of Λ̂, of V₀ / n and of E₀."""
        part = self.risk_sets.deaths_of(stratum)
        size, variance, drift = (values[..., part] for values in self.terms[3:])
        if self.ties in ("grouped", "ranks"):
            kept = np.exp(-size)
            size, variance, drift = -np.expm1(-size), variance * kept**2, drift * kept
        return self.risk_sets.death_time[part], size, variance, drift

    @property
    def hazard_influence(self) -> Influence | None:
        """On the steps of Λ̂."""
        if self.influence and self.ties == "grouped":
            return self.influence.scaled(np.exp(-self.terms.size))
        return self.influence

    @property
    def baseline(self) -> pd.DataFrame:
        """The cumulative hazard at `reference`, its standard error, and the survival curve."""
        parts, covariance = [], self.covariance
        if influence := self.hazard_influence:
            robust = influence.running_variance()
            cross = [influence.covariance_with(own) for own in self.coef_influence]
            with_coef = np.reshape(cross, self.terms.drift.shape)
        for stratum, curve in enumerate(self.strata):
            time, size, variance, drift = self.hazard_steps(stratum)
            part = self.risk_sets.deaths_of(stratum)
            drift, variance = drift.cumsum(axis=1), variance.cumsum()
            if influence:
                shared = (drift * with_coef[:, part].cumsum(axis=1)).sum(axis=0)
                variance = robust[part] - 2 * shared
            se = np.sqrt((variance + (drift * (covariance @ drift)).sum(axis=0)).clip(0))
            survival = np.exp(-self.terms.size[part].cumsum())
            columns = {"cumulative_hazard": size.cumsum(), "se": se, "survival": survival}
            parts.append(pd.DataFrame({"curve": curve, "time": time, **columns}))
        return pd.concat(parts, ignore_index=True)


def fit_cox(
    data: SurvivalData,
    ties: str = "efron",
    sets: RiskSets | None = None,
    at: Rows | None = None,
    robust: bool = False,
) -> CoxFit:
    """Newton's method with step halving. `sets` selects a cause, and `at` the baseline's row."""
    if ties not in TIES:
        raise ValueError(f"ties must be one of {TIES}, not {ties!r}.")
    if robust and ties == "ranks":
        raise ValueError('ties="ranks" takes no weights or clusters. Use "efron" or "grouped".')
    rows, names = data.rows, data.design.coefficients
    sets = sets or data.risk_sets[0]
    centre, spread = data.design.centre, data.design.spread
    design = np.take(rows.design, sets.order, axis=1)
    design -= centre[:, None]
    design /= spread[:, None]
    likelihood = CoxLikelihood(
        sets, design, rows.offset[sets.order] - data.design.mean_offset, ties
    )
    coef = np.zeros(len(names))
    terms = likelihood(coef)
    # Large enough to outlast rounding, so that a flat direction leaves the matrix invertible.
    ridge = (1e-11 + 1e-14 * np.abs(terms.information).max(initial=0)) * np.eye(len(names))

    def errors() -> Array:
        return np.sqrt(np.abs(np.diag(np.linalg.inv(terms.information + ridge))))

    # On the way to an infinite estimate the information dies out, and so the error explodes.
    by_one_event = np.sqrt(((data.design.whitening * spread[:, None]) ** 2).sum(axis=1))
    flat = 1e3 * np.clip(errors(), by_one_event / np.sqrt(max(data.outcome.total, 1)), by_one_event)
    for _ in range(100):
        step = np.linalg.solve(terms.information + ridge, terms.score)
        if not step @ terms.score > 1e-10:
            break
        for _ in range(30):
            trial = likelihood(coef + step)
            if trial.log_likelihood >= terms.log_likelihood - 1e-9 * abs(terms.log_likelihood):
                coef, terms = coef + step, trial
                break
            step = step / 2
        else:
            break
    infinite = [name for name, far in zip(names, ~(errors() < flat), strict=True) if far]
    standardised, coef, reference = coef, coef / spread, centre if at is None else at.design[:, 0]
    shift = 0.0 if at is None else at.offset[0] - data.design.mean_offset
    factor = np.exp(np.clip(coef @ (reference - centre) + shift, -300, 300))
    moved = np.outer(reference - centre, np.nan_to_num(terms.size, posinf=0))
    drift = (terms.drift * spread[:, None] - moved) * factor
    terms = terms._replace(
        size=terms.size * factor, variance=terms.variance * factor**2, drift=drift
    )
    information = terms.information * np.outer(spread, spread)
    value = terms.log_likelihood
    fit = CoxFit(
        names, coef, information, value, infinite, ties, reference, data.strata, sets, terms
    )
    if not robust:
        return fit
    scores, own_step = likelihood.influence(standardised)
    risk = np.exp((standardised @ design + likelihood.offset).clip(-300, 300)) / factor
    influence = Influence(sets, data.units, own_step * factor, risk, terms.variance)
    return replace(
        fit, scores=influence.units.totals(scores) * spread[:, None], influence=influence
    )


def suited_ties(data: SurvivalData, robust: bool = False) -> str:
    """The rule that ties do not bias. A hazard for each time is too many in small risk sets."""
    if all((own.tied == 1).all() for own in data.risk_sets):
        return "breslow"
    if robust:
        tied = np.concatenate([own.tied for own in data.risk_sets])
        return "grouped" if np.average(tied >= MANY_TIES, weights=tied) > 0.5 else "efron"
    return "ranks" if len(data.strata) > 1 or data.outcome.has_entry else "grouped"


def cox(
    formula: str,
    data: FrameLike,
    *,
    ties: str = "efron",
    counts: str | None = None,
    weights: str | None = None,
    missing: Missing = "raise",
) -> CoxFit:
    """Fit the Cox model by maximum likelihood; `ties` is one of four rules.

    They are "efron", "breslow", "grouped" (complementary log-log, with a hazard at each time) and
    "ranks" (Kalbfleisch and Prentice's exact marginal likelihood).
    The result has `coef`, `information`, `covariance`, `table`, and `baseline` at the mean row.
    `counts` names a column of the subjects that each row stands for. A column of sampling
    `weights`, or a term `cluster(id)`, makes the errors robust.
    """
    found = read(formula, data, _COX, missing, counts=counts, weights=weights).in_periods
    fit, events = fit_cox(found, ties, robust=found.needs_robust_errors), found.outcome.status > 0
    can_tell = fit.infinite and events.any()
    flat = unidentified(found.design, found.outcome, events) if can_tell else []
    if flat:
        warn(f"No event's risk set can identify {listing(map(repr, flat))}.", DataWarning)
    if separated := [name for name in fit.infinite if name not in flat]:
        warn(
            f"The estimate for {listing(map(repr, separated))} is not finite: the events are "
            "separated from the rest, or there are too few.",
            DataWarning,
        )
    return fit
