"""The classical Cox model, under three rules for tied times.

"breslow" and "efron" are partial likelihoods. "grouped" is the complementary log-log model with a
free hazard at each death time, which the Bayesian models tend to whatever the ties.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from .arrays import Array
from .data import SurvivalData, read
from .estimators import Z95
from .notices import DataWarning, some, warn
from .risk_sets import RiskSets

TIES = ("efron", "breslow", "grouped")


class _Terms(NamedTuple):
    log_likelihood: float
    score: Array
    information: Array
    size: Array  # by death time: the baseline's jump in −log S
    variance: Array  # of that jump, at known coefficients
    drift: Array  # minus its derivative in the coefficients, as (coefficient, death time)


@dataclass(frozen=True, repr=False)
class CoxFit:
    """A maximum likelihood fit. The baseline is at the covariates `reference`.

    `infinite` names the coefficients that have no finite estimate.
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
    terms: _Terms

    @property
    def covariance(self) -> Array:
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
        if self.ties == "grouped":
            kept = np.exp(-size)
            size, variance, drift = -np.expm1(-size), variance * kept**2, drift * kept
        return self.risk_sets.death_time[part], size, variance, drift

    @property
    def baseline(self) -> pd.DataFrame:
        """The cumulative hazard at `reference`, its standard error, and the survival curve."""
        parts = []
        for stratum, curve in enumerate(self.strata):
            time, size, variance, drift = self.hazard_steps(stratum)
            drift = drift.cumsum(axis=1)
            se = np.sqrt(variance.cumsum() + (drift * (self.covariance @ drift)).sum(axis=0))
            survival = np.exp(-self.terms.size[self.risk_sets.deaths_of(stratum)].cumsum())
            columns = {"cumulative_hazard": size.cumsum(), "se": se, "survival": survival}
            parts.append(pd.DataFrame({"curve": curve, "time": time, **columns}))
        return pd.concat(parts, ignore_index=True)

    def __repr__(self) -> str:
        return repr(self.table)

    def _repr_html_(self) -> str:
        return self.table._repr_html_()


class CoxLikelihood:
    """The likelihood and its derivatives. `design` and `offset` are in the risk sets' order."""

    def __init__(self, sets: RiskSets, design: Array, offset: Array, ties: str) -> None:
        self.sets, self.design, self.offset, self.ties = sets, design, offset, ties
        self.time = np.repeat(np.arange(len(sets.deaths)), sets.deaths)  # of each death
        self.dead_design = design[:, sets.dead]

    def __call__(self, coef: Array) -> _Terms:
        rule = self._grouped if self.ties == "grouped" else self._partial
        return rule(*self._moments(coef))

    def _moments(self, coef: Array) -> tuple[Array, Array, Array, Array]:
        """η, the weights, and the sums of w and w·x over the dying and over the surviving."""
        eta = np.clip(coef @ self.design + self.offset, -300, 300)
        weight = np.exp(eta)
        moments = np.empty((2, len(coef) + 1, len(self.sets.deaths)))
        for index, values in enumerate([1.0, *self.design]):
            moments[:, index] = self.sets.sums(weight * values)
        return eta, weight, moments[0], moments[1]

    def residuals_and_information(
        self, coef: Array, emphases: list[Array]
    ) -> tuple[Array, list[Array]]:
        """Schoenfeld's residuals, and the information with the death times weighted each way."""
        _, weight, dying, surviving = self._moments(coef)
        share, step, mean = self._risk_set_means(dying, surviving)
        matrices = [self._information(weight, share, step, mean, by_time) for by_time in emphases]
        return self.dead_design - mean, matrices

    def _risk_set_means(self, dying: Array, surviving: Array) -> tuple[Array, Array, Array]:
        """For each death: the share of its ties still at risk, 1 / total weight, the mean x."""
        deaths, time = self.sets.deaths, self.time
        rank = np.arange(len(time)) - (np.cumsum(deaths) - deaths)[time]
        share = 1 - rank / deaths[time] * (self.ties == "efron")
        sums = surviving[:, time] + share * dying[:, time]
        return share, 1 / sums[0], sums[1:] / sums[0]

    def _information(
        self, weight: Array, share: Array, step: Array, mean: Array, emphasis: Array
    ) -> Array:
        size, own = self._by_time(np.array([step, share * step])) * emphasis
        exposure = self.sets.spread(size)
        exposure[self.sets.dead] += own[self.time]
        return (self.design * (weight * exposure)) @ self.design.T - (
            mean * emphasis[self.time]
        ) @ mean.T

    def _by_time(self, values: Array) -> Array:
        totals = [np.bincount(self.time, row, len(self.sets.deaths)) for row in values]
        return np.reshape(totals, (len(values), len(self.sets.deaths)))

    def _partial(self, eta: Array, weight: Array, dying: Array, surviving: Array) -> _Terms:
        share, step, mean = self._risk_set_means(dying, surviving)
        size, variance = self._by_time(np.array([step, step**2]))
        information = self._information(weight, share, step, mean, np.ones(len(size)))
        value = float((eta[self.sets.dead] + np.log(step)).sum())
        score = (self.dead_design - mean).sum(axis=1)
        return _Terms(value, score, information, size, variance, self._by_time(mean * step))

    def _grouped(self, eta: Array, weight: Array, dying: Array, surviving: Array) -> _Terms:
        sets, time, own = self.sets, self.time, weight[self.sets.dead]
        # Where nobody survives, the hazard is 1 and says nothing of the coefficients.
        finite = sets.survivors > 0
        rest = np.where(finite, surviving[0], dying[0])
        size = np.log1p(dying[0] / rest) * sets.deaths / dying[0]  # exact for equal weights
        for _ in range(100):
            x = np.clip(size[time] * own, 1e-300, 700)
            pull = x / np.expm1(x) * finite[time]
            bend = pull * (pull + x - 1)
            total, curvature = self._by_time(np.array([pull, bend]))
            curvature += size * rest
            change = np.clip((total - size * rest) / curvature, -2, 2) * finite
            if np.abs(change).max(initial=0) < 1e-11:
                break
            size = size * np.exp(change)
        size = size * finite
        cross = self._by_time(self.dead_design * bend) + size * surviving[1:]
        exposure = weight * sets.spread(size)
        score = self.dead_design @ pull - self.design @ exposure
        exposure[sets.dead] += bend
        information = (self.design * exposure) @ self.design.T - (cross / curvature) @ cross.T
        value = float(np.log(-np.expm1(-x))[finite[time]].sum() - size @ rest)
        variance, drift = size**2 / curvature, size * cross / curvature
        return _Terms(value, score, information, np.where(finite, size, np.inf), variance, drift)


def fit_cox(
    data: SurvivalData,
    ties: str = "efron",
    sets: RiskSets | None = None,
    reference: Array | None = None,
    reference_offset: float | None = None,
) -> CoxFit:
    """Newton's method with step halving. `sets` selects a cause; the default is any event."""
    if ties not in TIES:
        raise ValueError(f"ties must be one of {TIES}, not {ties!r}.")
    rows, names = data.rows, data.design.coefficients
    sets = sets or RiskSets(data.outcome, rows.stratum, len(data.strata))
    centre, spread = data.design.mean, np.sqrt(np.diag(data.design.covariance))
    design = np.take(rows.design, sets.order, axis=1)
    design -= centre[:, None]
    design /= spread[:, None]
    likelihood = CoxLikelihood(sets, design, rows.offset[sets.order] - rows.offset.mean(), ties)
    coef = np.zeros(len(names))
    terms, ridge = likelihood(coef), 1e-11 * np.eye(len(names))

    def errors() -> Array:
        return np.sqrt(np.abs(np.diag(np.linalg.inv(terms.information + ridge))))

    # On the way to an infinite estimate the information dies out, and so the error explodes.
    flat = 1e3 * np.minimum(
        errors(), np.sqrt(((data.design.whitening * spread[:, None]) ** 2).sum(axis=1))
    )
    for _ in range(60):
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
    coef, reference = coef / spread, centre if reference is None else reference
    shift = 0.0 if reference_offset is None else reference_offset - rows.offset.mean()
    factor = np.exp(np.clip(coef @ (reference - centre) + shift, -300, 300))
    moved = np.outer(reference - centre, np.nan_to_num(terms.size, posinf=0))
    terms = terms._replace(
        size=terms.size * factor,
        variance=terms.variance * factor**2,
        drift=(terms.drift * spread[:, None] - moved) * factor,
    )
    information = terms.information * np.outer(spread, spread)
    value = terms.log_likelihood
    return CoxFit(
        names, coef, information, value, infinite, ties, reference, data.strata, sets, terms
    )


def cox(formula: str, data: Any, *, ties: str = "efron", missing: str = "raise") -> CoxFit:
    """Fit the Cox model by maximum likelihood; `ties` is "efron", "breslow" or "grouped".

    The result has `coef`, `information`, `covariance`, `table`, and `baseline` at the mean row.
    """
    supports = {"regression", "entry", "offset"}
    fit = fit_cox(read(formula, data, model="cox", supports=supports, missing=missing), ties)
    if fit.infinite:
        warn(
            f"The estimate for {some(map(repr, fit.infinite))} is not finite: the events are "
            "separated from the rest, or there are too few.",
            DataWarning,
        )
    return fit
