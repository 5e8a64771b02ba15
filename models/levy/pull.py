"""How far the prior of a baseline moves the coefficients from where the ranks alone put them."""

import numpy as np

from ...core.numerics.arrays import Array, Draws, batches
from ...core.numerics.messages import PriorWarning, listing, warn
from .law import HazardLaw

PULL_THAT_MATTERS = 0.5  # standard errors
_REACH = 2.0  # standard errors, so that a cliff beside the estimate is seen
_BATCH_VALUES = 2_000_000


def baseline_pull(law: HazardLaw, centre: Array, covariance: Array, others: Draws) -> Array:
    """The shift of each coefficient in standard errors, with other variables fixed at `others`.

    To first order it is the covariance times the slope of the two log likelihoods' difference.
    """
    se = np.sqrt(np.diag(covariance))
    values, vectors = np.linalg.eigh(covariance / np.outer(se, se))
    root = (vectors * np.sqrt(values.clip(0))) @ vectors.T
    points = centre + _REACH * se * np.concatenate([root, -root])
    ranked, gaps = law.with_ranks(), []
    for part in batches(len(points), _BATCH_VALUES // len(law.data)):
        draws = {k: np.repeat(v, len(points[part]), axis=0) for k, v in others.items()}
        draws["beta"] = points[part]
        gaps.append(law.log_likelihood(draws) - ranked.log_likelihood(draws))
    above, below = np.concatenate(gaps).reshape(2, -1)
    return root @ (above - below) / (2 * _REACH)


def pull_in_draws(law: HazardLaw, draws: Draws) -> Array:
    """`baseline_pull` at a posterior; 0 where there is none, or too few draws to tell."""
    if (beta := draws.get("beta")) is None:
        return np.zeros(0)
    if law.by_ranks or len(beta) < 10 * beta.shape[1] or not (np.ptp(beta, axis=0) > 0).all():
        return np.zeros(beta.shape[1])
    others = {name: np.median(values, axis=0, keepdims=True) for name, values in draws.items()}
    return baseline_pull(law, beta.mean(axis=0), np.atleast_2d(np.cov(beta.T)), others)


def warn_of_pull(law: HazardLaw, pull: Array) -> None:
    if moved := np.array(law.coefficients)[np.abs(pull) > PULL_THAT_MATTERS].tolist():
        warn(
            f"Your prior for the baseline moves {listing(map(repr, moved))} by more than half a "
            "standard error from what the order of the events says, as happens in small strata. "
            "Leave concentration and base unset to take the coefficients from the ranks.",
            PriorWarning,
        )
