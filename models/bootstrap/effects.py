"""The coefficients of the Bayesian bootstrap: solved for random weights, or under a given prior."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import linalg
from scipy.special import ndtri

from ...core.data.design import group_means
from ...core.data.survival_data import SurvivalData
from ...core.likelihoods.classical import CoxLikelihood
from ...core.numerics.arrays import Array, Draws
from ...core.numerics.streams import take_uniforms
from ...samplers.log_density import LogDensity
from ..predictor.linear import stratum_means
from ..predictor.normal_prior import NormalPrior, zero_mean_prior
from .equations import HIGHEST, Equations, log_likelihood, scratch_for, solve
from .weights import Leverage, draw_pseudo_deaths, effective_weight, scarcity_of_clusters

_LEAST_VARIANCE = 1e-4  # of the model's
_REMEDY = "Look for a covariate with extreme values, and correct or transform it."


class WeightedCox:
    """The weighted equations of all causes, with the pseudo-deaths that keep rare events honest.

    `power` scales the weights, so that the log likelihood has about its effective sample size.
    """

    def __init__(self, data: SurvivalData, estimate: Array | None = None) -> None:
        """Without an `estimate`, there are no pseudo-deaths."""
        typical, heavy = (
            effective_weight(data, np.zeros(len(data), int), k).item() for k in (1, 2)
        )
        self.data, self.power = data, 1 / typical
        means, stratum = stratum_means(data), data.rows.stratum
        design, offset = (
            data.rows.design - means.design[:, stratum],
            data.rows.offset - means.offset[stratum],
        )
        coefs = np.zeros(len(data.risk_sets) * len(design)) if estimate is None else estimate
        weights = np.ones(len(data)) if data.weights is None else data.weights * heavy / typical
        self.pseudo_weights = [weights[sets.order] for sets in data.risk_sets]
        self.equations, self.leverage, self.pseudo = [], [], []
        for sets, coef in zip(data.risk_sets, np.split(coefs, len(data.risk_sets)), strict=True):
            own = Leverage.of(data, sets, coef @ design + offset)
            # A row that is never at risk says nothing, however wild its covariates.
            is_used = own.is_used[sets.order]
            rows = (
                np.take(part, sets.order, axis=-1) * is_used
                for part in (design, offset, own.exposure)
            )
            self.equations.append(Equations(sets.layout, sets.tied, *rows))
            self.leverage.append(own)
            self.pseudo.append(own.pseudo_deaths[sets.order] * (estimate is not None))
        self.scarcity = scarcity_of_clusters(data, self.leverage)

    def refuse_overflow(self, estimate: Array) -> None:
        """The equations are exact for one row at either end of their range, but not for two."""
        sets, coefs = self.data.risk_sets, np.split(estimate, len(self.equations))
        for own, rows, coef in zip(sets, self.equations, coefs, strict=True):
            eta = (coef @ rows.design + rows.offset) / (0.8 * HIGHEST)
            if max((eta > 1).sum(), (eta[own.dead] < -1).sum()) > 1:
                raise ValueError(f"Several rows have hazard ratios beyond any range. {_REMEDY}")

    def with_gradient(self, beta: Array) -> tuple[float, Array]:
        """At the full data's weights, and the expected pseudo-deaths."""
        total, slopes = 0.0, np.empty((len(self.equations), len(self.data.rows.design)))
        coefs = np.reshape(beta, slopes.shape)
        parts = self.equations, self.pseudo, self.pseudo_weights, coefs, slopes
        for own, deaths, weights, coef, slope in zip(*parts, strict=True):
            pseudo, factors = deaths * weights, np.ones(len(deaths))
            total += log_likelihood(
                own, coef.copy(), factors, pseudo, scratch_for(own.layout), slope
            )
        return self.power * total, self.power * slopes.ravel()


def as_density(with_gradient: Callable[[Array], tuple[float, Array]]) -> LogDensity:
    return LogDensity(partial(_values, with_gradient), partial(_exact, with_gradient))


def _values(with_gradient: Callable[[Array], tuple[float, Array]], draws: Draws) -> Array:
    return np.array([with_gradient(beta)[0] for beta in draws["beta"]])


def _exact(
    with_gradient: Callable[[Array], tuple[float, Array]], draws: Draws
) -> tuple[float, Draws]:
    value, slope = with_gradient(draws["beta"][0])
    return value, {"beta": slope}


class Solver:
    """Each draw maximises its weighted likelihood times the prior, about a draw from that prior."""

    def __init__(self, cox: WeightedCox, prior: NormalPrior) -> None:
        self.cox, prior = cox, prior.near_the_mode(as_density(cox.with_gradient))
        self.parts, size = [], len(cox.data.rows.design)
        for cause, (sets, own) in enumerate(zip(cox.data.risk_sets, cox.equations, strict=True)):
            at = slice(cause * size, (cause + 1) * size)
            root, mode = (prior.basis @ prior.root)[at, at], prior.mode[at]
            scaled = own._replace(design=root.T @ own.design, offset=own.offset + mode @ own.design)
            penalty, centre = prior.root[at, at] / prior.sd[at, None], -(prior.start / prior.sd)[at]
            rows = (
                cox.data.units.of_row[sets.order],
                cox.pseudo[cause].cumsum(),
                cox.pseudo_weights[cause],
            )
            self.parts.append((scaled, *rows, penalty, centre, mode, root))

    def __call__(self, factors: Array, stream: Array) -> Array:
        """From the random factors of the units."""
        found = []
        for own, units, running, weights, penalty, centre, mode, root in self.parts:
            pseudo = draw_pseudo_deaths(running, weights, stream)
            centre = centre + ndtri(take_uniforms(stream, len(centre)))
            z = solve(
                own,
                factors[units],
                pseudo,
                self.cox.power,
                penalty,
                centre,
                scratch_for(own.layout),
            )
            found.append(mode + np.einsum("ij,j->i", root, z))
        if not np.isfinite(beta := np.concatenate(found)).all():
            raise ValueError(f"The weighted equations could not be solved in some draw. {_REMEDY}")
        return beta


class RobustLikelihood:
    """The weighted likelihood, stretched about its peak until it has the robust covariance.

    This is Chandler and Bate's adjustment, with the tails of a t law where clusters are few. A
    prior can be far from the data, where no bootstrap draws would fall to be reweighted.
    """

    def __init__(self, cox: WeightedCox, estimate: Array) -> None:
        data, self.cox = cox.data, cox
        wide = zero_mean_prior(data, None, within_strata=True)
        wide = replace(wide, sd=1e3 * wide.sd).from_point(estimate)
        wide = wide.near_the_mode(as_density(cox.with_gradient))
        self.peak, root, self._highest = (
            wide.mode,
            wide.basis @ wide.root,
            cox.with_gradient(wide.mode)[0],
        )
        scores, pseudo, causes = [], [], len(cox.equations)
        for cause, coef in enumerate(np.split(self.peak, causes)):
            sets, own, leverage = data.risk_sets[cause], cox.equations[cause], cox.leverage[cause]
            by_row = CoxLikelihood(sets, own.design, own.offset, "efron").by_period(coef, [])[2]
            units = data.units.in_order(sets.order)
            scores.append(units.totals(by_row(np.ones(len(sets.deaths)))))
            stratum = data.rows.stratum[sets.order]
            centred = (
                own.design
                - group_means(own.design, stratum, leverage.share[sets.order] + 1e-300)[:, stratum]
            )
            pseudo.append(
                (centred * cox.pseudo[cause] * cox.pseudo_weights[cause] ** 2) @ centred.T
            )
        # From here on, the model's covariance is 1.
        influence, h = cox.power * root.T @ np.vstack(scores), cox.scarcity
        inflated = influence / np.sqrt(1 - (2 * h).clip(max=0.9)) if len(h) else influence
        added = cox.power**2 * root.T @ linalg.block_diag(*pseudo) @ root
        values, vectors = np.linalg.eigh(inflated @ inflated.T + added)
        values, inverse = values.clip(_LEAST_VARIANCE), np.linalg.inv(root)
        self._stretch = root @ (vectors / np.sqrt(values)) @ vectors.T @ inverse
        self._freedom = max(h.sum() / (h @ h) - 2, 1.0) if len(h) else np.inf
        self._influence = root @ influence * np.sqrt(data.units.copies)
        self._tilts = (
            inverse.T @ (vectors / values) @ vectors.T @ influence / np.sqrt(data.units.copies)
        )

    def with_gradient(self, beta: Array) -> tuple[float, Array]:
        value, slope = self.cox.with_gradient(self.peak + self._stretch @ (beta - self.peak))
        fall, slope, freedom = self._highest - value, slope @ self._stretch, self._freedom
        if freedom == np.inf:
            return -fall, slope
        power, ratio = (freedom + len(beta)) / 2, 1 + 2 * max(fall, 0.0) / freedom
        return -power * np.log(ratio), 2 * power / freedom / ratio * slope

    def tilted(self, factors: Array, beta: Array) -> Array:
        """The units' factors, as (draw, unit), moved so that to first order they give `beta`."""
        gap = beta - self.peak - np.einsum("du,pu->dp", factors - 1, self._influence)
        return factors * np.exp(np.einsum("dp,pu->du", gap, self._tilts).clip(-3, 3))
