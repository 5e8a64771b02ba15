"""The plot of a forecast."""

import numpy as np
import xarray as xr

from ...core.numerics.arrays import Array
from ..bands import band, posterior_median
from .canvas import REFERENCE, SHADE, Ax, Plot, colors_for, legend, literal, panels


def plot_counts(
    draws: xr.DataArray,
    target: int | None,
    waits: xr.DataArray | None,
    late: Array,
    time_name: str,
    prob: float,
    ax: Ax,
) -> Plot:
    """`waits` are those for the `target`, and from any time `late` the prior has a large say."""
    collection, ((plot,),) = panels(1, 1, (7.0, 4.0), ax)
    times, color = draws["time"].values, colors_for(plot)[0]
    plot.fill_between(times, *band(draws, prob).values.T, **SHADE | {"color": color})
    plot.plot(times, posterior_median(draws), color=color, lw=1.8, label="Forecast")
    if waits is not None:
        figures = np.array([posterior_median(waits), *band(waits, prob).values])
        words = ["never" if wait == np.inf else f"{float(f'{wait:.3g}'):g}" for wait in figures]
        text = f"{target:,} events at {words[0]} ({words[1]} to {words[2]})"
        plot.axhline(target, color="0.6", lw=0.8, zorder=0)
        plot.plot(
            figures[1:].clip(max=2 * times[-1]), [target] * 2, color=REFERENCE, lw=2, label=text
        )
        plot.plot(figures[0], target, "o", color=REFERENCE)
    for time in late:
        plot.axvline(
            time, color="0.4", lw=0.9, ls=":", label="Over a fifth of the events are past follow-up"
        )
    plot.set(
        xlabel=f"{literal(time_name)} after the cut-off",
        ylabel="Events in all",
        xlim=(0, times[-1]),
    )
    plot.locator_params(axis="y", integer=True)
    legend(plot, f"Predictive median, {100 * prob:g}% pointwise band")
    return collection
