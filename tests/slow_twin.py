"""The marginal likelihood written the obvious way, in high precision, from its definition."""

from itertools import pairwise

import mpmath as mp
import numpy as np

mp.mp.dps = 25


def levy_density(kind, c=1.0, a=None):
    """f(y) per unit of the base's cumulative hazard, for the default compound Poisson intensity."""
    return {
        "beta": lambda y: c * mp.exp(-c * y) / -mp.expm1(-y),
        "gamma": lambda y: c * mp.exp(-c * y) / y,
        "compound": lambda y: (
            (a + c) / a * (-mp.expm1(-y)) ** (a - 1) * mp.exp(-c * y) / mp.beta(a, c)
        ),
    }[kind]


def log_tie_integral(density, weights, survivors, copies=None):
    distinct, index = np.unique(weights, return_inverse=True)
    counts = np.bincount(index, copies)

    def log_integrand(s):
        y = mp.exp(s)
        ties = mp.fsum(
            float(n) * mp.log(-mp.expm1(-y * w)) for w, n in zip(distinct, counts, strict=True)
        )
        return ties - y * survivors + mp.log(density(y)) + s

    grid = np.arange(-60, 25, 0.25)
    values = np.array([float(log_integrand(s)) for s in grid])
    kept = grid[values > values.max() - 60]
    points = np.linspace(kept[0] - 0.25, kept[-1] + 0.25, 40)
    total = mp.quad(
        lambda s: mp.exp(log_integrand(s) - values.max()),
        points,
        method="gauss-legendre",
        maxdegree=4,
    )
    return float(mp.log(total)) + values.max()


def log_likelihood(density, base_rate, entry, time, event, weights):
    edges, total = np.unique(np.concatenate([[0], entry.clip(0), time])), 0.0
    for start, end in pairwise(edges):
        risk = weights[(entry < end) & (time >= end)].sum()
        if risk:
            total -= base_rate * (end - start) * np.exp(log_tie_integral(density, [risk], 0))
    for when in np.unique(time[event]):
        dying = event & (time == when)
        survivors = weights[(entry < when) & (time >= when) & ~dying].sum()
        total += np.log(base_rate) + log_tie_integral(density, weights[dying], survivors)
    return total
