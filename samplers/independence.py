"""Independence Metropolis–Hastings from a t distribution fitted to the posterior.

By the Bernstein–von Mises theorem the marginal posterior of the coefficients is close to normal,
so most proposals are accepted, and all can be evaluated in batches before the chain is run.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from ..core.numerics.arrays import Array
from ..core.numerics.compiling import compiled

_WARM_UP = 20
_MOST_RESCALING = 100.0
_MOST_ROUNDS = 8
_LEAST_EFFICIENCY = 0.2
_MOST_REFITTED = 30  # parameters; for more, the pilots say too little to mend a poor proposal
_LARGEST_WEIGHT = 8.0  # in mean weights, per step of the chain between draws
_TRIES, _HEAVY_TAILS = 4, 4.0


@dataclass(frozen=True)
class Proposal:
    centre: Array
    root: Array
    freedom: float

    @classmethod
    def near_normal(cls, centre: Array, root: Array) -> "Proposal":
        return cls(centre, root, 12.0 + 4 * len(centre))

    def draw(self, rng: np.random.Generator, count: int) -> tuple[Array, Array]:
        """Points, and their log density up to a constant."""
        size = len(self.centre)
        z = rng.standard_normal((count, size))
        z *= np.sqrt(self.freedom / rng.chisquare(self.freedom, (count, 1)))
        log_density = -0.5 * (self.freedom + size) * np.log1p((z * z).sum(axis=1) / self.freedom)
        return self.centre + np.einsum("ij,kj->ik", z, self.root), log_density


class Chains(NamedTuple):
    """Arrays that start with (chain, draw). `log_weight` is what such a chain mixes worst in."""

    points: Array
    log_density: Array
    log_weight: Array
    accepted: Array


def laplace(gradient: Callable[[Array], Array], start: Array) -> Proposal | None:
    """A t distribution at the mode. `gradient` gives the log density and then its gradient."""
    mode, root, size = start, np.eye(len(start)), len(start)

    def loss(step: Array) -> tuple[float, Array]:
        both = gradient(mode + root @ step)
        return min(-both[0], 1e300), -both[1:] @ root

    options = {"gtol": 0.01, "ftol": 0.0, "maxiter": 200}
    # The tolerance and the differences suit a posterior sd near 1, so rescale until it is.
    for left in range(_MOST_ROUNDS)[::-1]:
        found = minimize(loss, np.zeros(size), jac=True, method="L-BFGS-B", options=options)
        mode = mode + root @ found.x
        curvature = (np.array([loss(step)[1] for step in 0.01 * np.eye(size)]) - found.jac) / 0.01
        values, vectors = np.linalg.eigh((curvature + curvature.T) / 2)
        if not values.min() > 0:
            # An outlier can make the posterior so narrow that the differences step right over it.
            if not (left and _MOST_RESCALING < np.diag(curvature).max() < np.inf):
                return None
            root = root / np.sqrt(np.diag(curvature).clip(1))
            continue
        # The symmetric root does not turn when the eigenvalues are close, as eigenvectors do.
        root = root @ (vectors / np.sqrt(values)) @ vectors.T
        if 1 / _MOST_RESCALING < values.min() <= values.max() < _MOST_RESCALING:
            break
    return Proposal.near_normal(mode, root)


def _weights(log_weight: Array) -> Array:
    """Importance weights with mean 1."""
    weights = np.exp(log_weight - log_weight.max())
    return weights / weights.mean()


def sample(
    log_density: Callable[[Array], Array],
    proposal: Proposal,
    chains: int,
    draws: int,
    rng: np.random.Generator,
) -> Chains | None:
    """Run the chains, or return None if the posterior is too far from any t distribution."""
    size = len(proposal.centre)
    for attempt, count in enumerate((128, *[1000 + 20 * size] * 3)):
        points, proposed = proposal.draw(rng, count)
        log_weight = log_density(points) - proposed
        if not np.isfinite(log_weight.max()):
            return None
        weights = _weights(log_weight)
        efficiency = 1 / np.mean(weights**2)
        if size > _MOST_REFITTED and efficiency < _LEAST_EFFICIENCY:
            return None
        if efficiency > (0.85, 0.85, 0.6, 0.0)[attempt]:
            break
        if attempt:
            proposal = _refit(proposal, points, weights)
    if efficiency < _LEAST_EFFICIENCY:
        return None
    thin = math.ceil(0.8 / efficiency)
    for _ in range(_TRIES):
        points, proposed = proposal.draw(rng, chains * (_WARM_UP + draws) * thin)
        values = log_density(points)
        log_weight = values - proposed
        weights = _weights(log_weight)
        if weights.max() < _LARGEST_WEIGHT * thin:
            break
        # A long tail, as where a small group has one event, is too rare for the pilots to see.
        proposal = replace(_refit(proposal, points, weights), freedom=_HEAVY_TAILS)
        thin = 2 * thin + 1
    else:
        return None
    thresholds = -rng.standard_exponential(len(points))
    held = _accept(log_weight.reshape(chains, -1), thresholds.reshape(chains, -1))[:, ::thin]
    accepted, held = np.diff(held)[:, _WARM_UP - 1 :] > 0, held[:, _WARM_UP:]
    return Chains(points[held], values[held], log_weight[held], accepted)


def _refit(proposal: Proposal, points: Array, weights: Array) -> Proposal:
    """Move toward the weighted moments, as far as their effective sample size justifies."""
    size, effective = points.shape[1], len(weights) / np.mean(weights**2)
    mean = weights @ points / len(weights)
    spread = ((points - mean).T * weights) @ (points - mean) / len(weights)
    trust = effective / (effective + size**2)
    covariance = trust * spread + (1 - trust) * proposal.root @ proposal.root.T
    centre = proposal.centre + (mean - proposal.centre) * effective / (effective + size)
    return Proposal(centre, np.linalg.cholesky(covariance), 4.0 + 2 * size)


@compiled
def _accept(log_weight: Array, thresholds: Array) -> Array:
    """The flat index of the proposal that each chain holds at each step."""
    held = np.empty(log_weight.shape, np.int64)
    for chain in range(len(held)):
        current = 0
        for step in range(held.shape[1]):
            if not log_weight[chain, step] - log_weight[chain, current] < thresholds[chain, step]:
                current = step if log_weight[chain, step] > -math.inf else current
            held[chain, step] = chain * held.shape[1] + current
    return held
