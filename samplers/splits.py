"""Beta-distributed splits, kept as logits: the branches of a tree, and the breaks of a stick.

With a small shape a beta variable is often exactly 0 or 1 in floating point. Its logit is not.
"""

from collections.abc import Callable

import numpy as np
from scipy import special

from ..core.law import Hyperpriors
from ..core.numerics.arrays import Array, Draws
from ..core.numerics.compiling import compiled
from ..core.numerics.streams import log_gamma, uniform

_LATTICE_POINTS = 32


@compiled
def draw_logits(alpha: Array, stream: Array) -> Array:
    """A logit for each row of shapes."""
    logits = np.empty(len(alpha))
    for node in range(len(alpha)):
        logits[node] = log_gamma(stream, alpha[node, 0]) - log_gamma(stream, alpha[node, 1])
    return logits


def log_shares(logits: Array) -> tuple[Array, Array]:
    return special.log_expit(logits), special.log_expit(-logits)


def log_density(logits: Array, alpha: Array) -> float:
    left, right = log_shares(logits)
    return float((alpha[:, 0] * left + alpha[:, 1] * right - special.betaln(*alpha.T)).sum())


def log_evidence(alpha: Array, counts: Array) -> Array:
    """The probability of counts (…, node, 2) with the splits integrated out, for each α."""
    after, before = (special.betaln(x[..., 0], x[..., 1]) for x in (alpha + counts, alpha))
    return (after - before).sum(axis=-1)


def move_parameters(
    names: list[str],
    state: Draws,
    log_likelihood: Callable[[Draws], Array],
    hyperpriors: Hyperpriors,
    stream: Array,
) -> Draws:
    """Update positive parameters in turn, each by an exact Gibbs step on a random lattice.

    The lattice passes through the current value at a random place, so the step is reversible.
    It needs one call of `log_likelihood` on all its points, and no tuning.
    """
    for name in names:
        spacing = 0.01 * 40 ** uniform(stream)
        offsets = np.arange(_LATTICE_POINTS) - int(uniform(stream) * _LATTICE_POINTS)
        logs = np.log(state[name]) + spacing * offsets
        points = {key: np.full(_LATTICE_POINTS, state[key]) for key in hyperpriors}
        with np.errstate(all="ignore"):
            density = log_likelihood(points | {name: np.exp(logs)})
            density = density + hyperpriors[name](logs[:, None])
        density = np.fmax(density, -np.inf)
        totals = np.cumsum(np.exp(density - density.max()))
        state = state | {name: np.exp(logs[np.searchsorted(totals, uniform(stream) * totals[-1])])}
    return state
