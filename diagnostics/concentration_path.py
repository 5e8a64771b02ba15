"""A plot of what a falling concentration does to an estimate from intervals."""

from collections.abc import Sequence

import numpy as np

from ..core.bases.choice import BaseChoice
from ..core.data.frames import FrameLike
from ..core.turnbull import turnbull_of
from ..posterior.plots.canvas import REFERENCE, Ax, Plot, panels
from .imputations import Imputations


def plot_concentration_path(
    formula: str,
    data: FrameLike,
    *,
    concentrations: Sequence[float] = (10, 1, 0.1, 0.01),
    base: BaseChoice | None = None,
    ax: Ax = None,
) -> Plot:
    """The Dirichlet process's Bayes estimate as the concentration falls, beside Turnbull's.

    The sample must be small enough for `dirichlet_mixture`. Points are at the intervals' ends.
    """
    from matplotlib import colormaps

    found = Imputations("plot_concentration_path", formula, data, base, "raise")
    terms, ends = found.all(), found.data.observed_times
    collection, ((plot,),) = panels(1, 1, (6.5, 4.0), ax)
    shades = colormaps["Blues"](np.linspace(0.35, 0.9, len(concentrations)))
    for value, shade in zip(concentrations, shades, strict=True):
        mean = found.mixture(*terms, value).survival(ends)
        plot.plot(ends, mean, "o-", ms=4, color=shade, label=f"c = {value:g}")
    plot.plot(ends, found.limit().survival(ends).astype(float), "x:", color="black", label="c → 0")
    estimate = turnbull_of(found.data.outcome)
    plot.plot(ends, estimate(ends)[0], "s--", ms=4, color=REFERENCE, label="Turnbull")
    plot.set(xlabel="time", ylabel="Estimate of S(t)", ylim=(0, 1.03))
    plot.legend(frameon=False, fontsize="small")
    return collection
