"""The poster's parametric example: a gamma posterior against its normal limit, exactly."""

from collections.abc import Sequence

import numpy as np
from scipy import integrate, stats

from ...core.numerics.arrays import Seed
from ...posterior.plots.canvas import REFERENCE, Ax, Plot, panels


def exponential_total_variation(
    events: int, exposure: float, shape: float = 1.0, rate: float = 1.0
) -> float:
    """The exact distance of an exponential rate's gamma posterior from its normal limit."""
    posterior = stats.gamma(shape + events, scale=1 / (rate + exposure))
    limit = stats.norm(events / exposure, np.sqrt(events) / exposure)
    grid = limit.mean() + limit.std() * np.linspace(-7, 7, 20_001)
    return float(1 - integrate.trapezoid(np.minimum(posterior.pdf(grid), limit.pdf(grid)), grid))


def plot_exponential_limit(
    rates: Sequence[float] = (1.0, 3.0),
    sizes: Sequence[int] = (3, 10, 50, 100),
    random_seed: Seed = None,
    *,
    ax: Ax = None,
) -> Plot:
    """The poster's Figure 1: √n (λ − MLE) under a Gamma(1, 1) prior, and its normal limit."""
    rng = np.random.default_rng(random_seed)
    collection, axes = panels(
        len(rates), len(sizes), (0.4 + 2.4 * len(sizes), 2.3 * len(rates)), ax
    )
    for row, rate in zip(axes, rates, strict=True):
        totals = rng.exponential(1 / rate, max(sizes)).cumsum()
        for plot, size in zip(row, sizes, strict=True):
            mle, root = size / totals[size - 1], np.sqrt(size)
            grid = np.linspace(-4 * mle, 4 * mle, 300)
            posterior = stats.gamma.pdf(grid, 1 + size, -mle * root, root / (1 + totals[size - 1]))
            plot.plot(grid, posterior, color="black", label="Posterior")
            plot.plot(grid, stats.norm.pdf(grid, 0, mle), "--", color=REFERENCE, label="Limit")
            distance = exponential_total_variation(size, totals[size - 1])
            plot.set_title(f"λ = {rate:g}, n = {size}: TV {distance:.2f}", fontsize="medium")
            plot.set(xlabel="√n (λ − MLE)", ylim=(0, None))
        row[0].set_ylabel("Density")
    axes[0, 0].legend(frameon=False, fontsize="x-small", loc="upper right")
    return collection
