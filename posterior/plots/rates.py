"""Plots of hazards and of their ratios against time."""

from typing import Any

import numpy as np
import xarray as xr

from ...core.data.frames import FrameLike
from ...core.numerics.arrays import Array
from .. import functionals
from ..bands import band, posterior_median
from ..fit import Fit, FitLike, open_fit
from ..newdata import NewData
from ..query import Query
from ..ratios import hazard_ratio
from .canvas import COLORS, SHADE, Plot, literal, mark_ends, panels, refuse_many_curves

_POINTS = 240


def plot_hazard(
    fit: FitLike,
    newdata: NewData = None,
    *,
    prob: float = 0.95,
    until: float | None = None,
    excess: bool = False,
    log: bool = True,
) -> Plot:
    """Plot the hazard rate of a prior with a density: the median, with a pointwise band.

    Parameters
    ----------
    until
        Where to stop. By default each curve stops at the end of its own follow-up.
    excess
        Whether to leave out the life table's hazard.
    log
        Whether the vertical axis is logarithmic, on which proportional hazards are parallel.
    """
    query = Query(fit, newdata, None)
    refuse_many_curves(len(query.selection.labels))
    times = _times(query.fit, float(query.follow_up.max() if until is None else until))
    if until is not None:
        query.checked("until", times)
    functional = functionals.excess_hazard if excess else functionals.hazard
    draws = functional(query.fit, times, query.selection.unchecked())
    return _plot(query.fit, draws, prob, until, log, query.selection.note)[0]


def plot_hazard_ratio(
    fit: FitLike,
    newdata: FrameLike,
    versus: FrameLike,
    *,
    prob: float = 0.95,
    until: float | None = None,
) -> Plot:
    """Plot `hazard_ratio` against time: the posterior median, with a pointwise band."""
    fit = open_fit(fit)
    follow_up = hazard_ratio(fit, newdata, versus, 0.0)["follow_up"].values
    refuse_many_curves(len(follow_up))
    times = _times(fit, float(follow_up.min() if until is None else until))
    draws = hazard_ratio(fit, newdata, versus, times)
    draws = draws.rename("excess_hazard_ratio") if fit.law.has_background else draws
    collection, axes = _plot(fit, draws, prob, until, True, "")
    for plot in axes:
        plot.axhline(1, color="0.6", lw=0.8, zorder=0)
    return collection


def _times(fit: Fit, end: float) -> Array:
    """From the first entry, with a point on each side of a cut."""
    start, cuts = max(float(fit.law.data.outcome.entry.min()), 0.0), fit.law.data.cuts
    start, cuts = start if start < end else 0.0, cuts[cuts < end]
    return np.union1d(np.linspace(start, end, _POINTS + 1)[1:], [*cuts, *cuts * (1 + 1e-6)])


def _plot(
    fit: Fit, draws: xr.DataArray, prob: float, until: float | None, log: bool, note: str
) -> tuple[Plot, Any]:
    draws = draws if "cause" in draws.dims else draws.expand_dims(cause=[""], axis=-1)
    columns, times, ends = draws.sizes["cause"], draws["time"].values, draws["follow_up"].values
    collection, (axes,) = panels(
        1, columns, (7.0 if columns == 1 else 1.5 + 4.0 * columns, 4.0), sharey=True
    )
    for plot, cause in zip(axes, draws["cause"].values, strict=True):
        for index, name in enumerate(draws["curve"].values):
            own = draws.sel(cause=cause).isel(curve=index, time=times <= (until or ends[index]))
            plot.fill_between(
                own["time"], *band(own, prob).values.T, **SHADE | {"color": COLORS[index]}
            )
            plot.plot(
                own["time"], posterior_median(own), color=COLORS[index], lw=1.8, label=literal(name)
            )
        mark_ends(plot, ends[ends < (until or 0)])
        plot.set(xlabel=literal(fit.law.data.time_name), xlim=(2 * times[0] - times[1], times[-1]))
        plot.set_title(literal(f"cause {cause}") if cause else "", fontsize="medium")
    if log:
        _logarithmic(axes[0])
    else:
        axes[0].set_ylim(0)
    axes[0].set_ylabel(str(draws.name).replace("_", " ").capitalize())
    source = "Prior" if fit.is_prior else "Posterior"
    heading = f"{source} median, {100 * prob:g}% pointwise band\n{literal(note)}"
    axes[-1].legend(
        title=heading.strip(),
        frameon=False,
        alignment="left",
        fontsize="small",
        title_fontsize="small",
    )
    return collection, axes


def _logarithmic(plot: Any) -> None:
    """With plain numbers. A band that runs to 0, as a cure's does, is cut off."""
    from matplotlib import ticker  # slow to import, and not needed until something is drawn

    plot.set_yscale("log")
    low, high = plot.get_ylim()
    plot.set_ylim(low := max(low, 1e-6 * high), high)
    decades = np.log10(high / low)
    places = (1,) if decades > 3 else (1, 2, 5) if decades > 1 else range(1, 10)
    plot.yaxis.set_major_locator(ticker.LogLocator(subs=list(places)))
    plot.yaxis.set_major_formatter("{x:g}")
    plot.yaxis.set_minor_formatter("")
