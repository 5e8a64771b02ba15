"""Each coefficient's prior against its posterior."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np
from scipy import stats

from ..core import schema
from ..core.numerics.arrays import Array
from ..core.numerics.messages import listing
from ..posterior.fit import FitLike, open_fit
from ..posterior.plots.canvas import COLORS, REFERENCE, Ax, Plot, legend_for_all, literal, wrapped

_MOST_WIDTHS = 2.0  # of the posterior, that a panel reaches to either side for the prior's sake


def plot_prior_posterior(
    fit: FitLike, coefficients: str | Sequence[str] | None = None, *, ax: Ax = None
) -> Plot:
    """Plot the prior density of each log hazard ratio, and a histogram of its posterior draws.

    `coefficients` names some coefficients or terms; the default is all.
    """
    fit = open_fit(fit)
    names, design = list(fit.law.predictor.names), fit.law.data.design
    if not names or fit.is_prior:
        raise ValueError("This plot needs the posterior of a model with log hazard ratios.")
    if len(fit.marginals) != len(names):
        raise ValueError("This fit was saved without its coefficients' prior densities. Refit it.")
    asked = {coefficients} if isinstance(coefficients, str) else set(coefficients or names)
    keys = list(zip(names, cycle(design.coefficients), cycle(design.term_of)))
    if unknown := asked.difference(*keys):
        raise ValueError(
            f"There is no {listing(map(repr, unknown))} among the coefficients {names}."
        )
    chosen = [k for k, own in enumerate(keys) if not asked.isdisjoint(own)]
    collection, axes = wrapped(len(chosen), "coefficients", ax)
    beta = fit.law.predictor.coefficients(fit.draws)
    for plot, k in zip(axes, chosen, strict=True):
        low, high = np.quantile(beta[:, k], [0.001, 0.999])
        points, density = _prior_density(fit.marginals[k], low, high)
        tally, edges = np.histogram(beta[:, k], 50, (low, high))
        heights = tally / np.diff(edges) / fit.count
        plot.stairs(heights, edges, fill=True, color=COLORS[0], alpha=0.5, label="Posterior")
        plot.plot(points, density, color=REFERENCE, label="Prior")
        bulk = points[density >= 0.05 * density.max()].clip(*_reach(low, high))
        left, right = min(low, bulk[0]), max(high, bulk[-1])
        plot.set_xlim(left - 0.05 * (right - left), right + 0.05 * (right - left))
        plot.set_ylim(0, 1.05 * np.clip(density.max(), heights.max(), 4 * heights.max()))
        plot.axvline(0, color="0.6", lw=0.6)
        plot.set(title=literal(names[k]), xlabel="Log hazard ratio")
        plot.locator_params(axis="x", nbins=5)
    axes[0].set_ylabel("Density")
    legend_for_all(axes, ax)
    return collection


def _reach(low: float, high: float, widths: float = _MOST_WIDTHS) -> tuple[float, float]:
    """It takes in no effect, about which most priors lie."""
    return min(low, 0) - widths * (high - low), max(high, 0) + widths * (high - low)


def _prior_density(marginal: schema.Marginal, low: float, high: float) -> tuple[Array, Array]:
    if isinstance(marginal, schema.Curve):
        return np.array(marginal.points), np.array(marginal.density)
    points = np.linspace(*_reach(low, high, 2 * _MOST_WIDTHS), 1000)
    return points, stats.norm.pdf(points, 0, marginal)
