"""Plots of hazards against time, and of their ratios against time or a covariate."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...core.data.frames import FrameLike
from ...core.numerics.arrays import Array, group_rows
from ...core.numerics.messages import listing
from .. import functionals
from ..bands import band, posterior_median
from ..fit import Fit, FitLike, open_fit
from ..newdata import NewData
from ..pairs import Pairs, differing
from ..ratios import ratios_of
from ..selection import labels_of
from .canvas import (
    COLORS,
    SHADE,
    Ax,
    Plot,
    colors_for,
    heading,
    legend,
    literal,
    logarithmic,
    mark_ends,
    panels,
    refuse_many_curves,
)
from .curves import plotted

_POINTS, _RUG = 240, 300

type _Line = tuple[str, Array, xr.DataArray]
"""A label, the horizontal values, and the draws at them."""


def plot_hazard(
    fit: FitLike,
    newdata: NewData = None,
    *,
    prob: float = 0.95,
    until: float | None = None,
    excess: bool = False,
    log: bool = True,
    new_cluster: bool = False,
    ax: Ax = None,
) -> Plot:
    """Plot the hazard rate of a prior with a density: the median, with a pointwise band.

    Parameters
    ----------
    until, new_cluster, ax
        As in `plot_survival`.
    excess
        Whether to leave out the life table's hazard.
    log
        Whether the vertical axis is logarithmic, on which proportional hazards are parallel.
    """
    query = plotted(fit, newdata, None, new_cluster, histories=True)
    refuse_many_curves(len(query.selection.labels))
    times = _times(query.fit, float(query.follow_up.max() if until is None else until))
    if until is not None:
        query.checked("until", times)
    functional = functionals.excess_hazard if excess else functionals.hazard
    draws = functional(query.fit, times, query.selection.unchecked())
    collection, axes = _draw(query.fit, list(_over_time(draws, until)), prob, ax)
    _mark_time(query.fit, axes, draws, until)
    _finish(query.fit, axes, str(draws.name), prob, log, query.selection.note)
    return collection


def plot_hazard_ratio(
    fit: FitLike,
    newdata: FrameLike,
    versus: FrameLike,
    *,
    within: FrameLike | None = None,
    along: str | None = None,
    time: float | None = None,
    prob: float = 0.95,
    until: float | None = None,
    ax: Ax = None,
) -> Plot:
    """Plot `hazard_ratio` against time or a covariate: the median, with a pointwise band.

    Parameters
    ----------
    along
        The column of `newdata` or `within` for the horizontal axis, where ticks show its fitted
        values. The default is a number with over eight values there or, without one, time.
    time
        When to take a ratio that changes with time, to plot it against a covariate.
    until, ax
        As in `plot_survival`.
    """
    fit = open_fit(fit)
    pairs = Pairs.of(fit, newdata, versus, within)
    numbers = {k: v for k, v in pairs.columns.items() if not isinstance(v, pd.Categorical)}
    along = along or next((k for k, v in numbers.items() if len(set(v)) > len(COLORS)), None)
    if along is None:
        refuse_many_curves(len(pairs.labels))
        times = _times(fit, float(pairs.selection.follow_up(fit).min() if until is None else until))
        draws = ratios_of(fit, pairs, times)
        collection, axes = _draw(fit, list(_over_time(draws, until)), prob, ax)
        _mark_time(fit, axes, draws, until)
    else:
        if along not in numbers:
            raise ValueError(f"along must be a number that the rows name: {listing(numbers)}.")
        draws = ratios_of(fit, pairs, time)
        if "time" in draws.dims:
            raise ValueError("This ratio changes with time. Pass time= to plot it at one.")
        lines = _over_covariate(draws, pairs, along)
        collection, axes = _draw(fit, list(lines), prob, ax)
        _mark_covariate(fit, axes, along, numbers[along])
    for plot in axes:
        plot.axhline(1, color="0.6", lw=0.8, zorder=0)
    note = "" if along is None or time is None else f"at {fit.law.data.time_name} {time:g}"
    _finish(fit, axes, "excess " * fit.law.has_background + "hazard ratio", prob, True, note)
    return collection


def _times(fit: Fit, end: float) -> Array:
    """From the first entry, with a point on each side of a cut."""
    start, cuts = max(float(fit.law.data.outcome.entry.min()), 0.0), fit.law.data.cuts
    start, cuts = start if start < end else 0.0, cuts[cuts < end]
    return np.union1d(np.linspace(start, end, _POINTS + 1)[1:], [*cuts, *cuts * (1 + 1e-6)])


def _over_time(draws: xr.DataArray, until: float | None) -> Iterator[_Line]:
    for curve in draws.transpose("curve", ...):
        own = curve.isel(time=(curve["time"] <= (until or curve["follow_up"])).values)
        yield own["curve"].item(), own["time"].values, own


def _over_covariate(draws: xr.DataArray, pairs: Pairs, along: str) -> Iterator[_Line]:
    """The rows that differ in nothing else make one line."""
    sides = pairs.sides
    shown = differing(sides) | (pairs.columns.keys() - sides.keys())
    others = {k: v for k, v in pairs.columns.items() if k in shown - {along}}
    names = [
        ", ".join(parts) for parts in zip(*(_each(k, v) for k, v in others.items()), strict=True)
    ]
    codes, names = pd.factorize(np.array(names or [""] * len(pairs.labels)))
    refuse_many_curves(len(names))
    base = labels_of({k: v[-1:] for k, v in sides.items()}, 1)[0]
    for name, rows in zip(names, group_rows(codes, len(names)), strict=True):
        rows = rows[np.argsort(pairs.columns[along][rows])]
        yield f"{name} against {base}".strip(), pairs.columns[along][rows], draws.isel(curve=rows)


def _each(name: str, column: Any) -> list[str]:
    return [labels_of({name: column[[row]]}, 1)[0] for row in range(len(column))]


def _draw(fit: Fit, lines: list[_Line], prob: float, ax: Ax) -> tuple[Plot, Any]:
    """A panel for each cause."""
    causes = lines[0][2]["cause"].values if "cause" in lines[0][2].dims else [None]
    size = 7.0 if len(causes) == 1 else 1.5 + 4.0 * len(causes), 4.0
    collection, (axes,) = panels(1, len(causes), size, ax, sharey=True)
    for plot, cause in zip(axes, causes, strict=True):
        for (name, at, draws), color in zip(lines, colors_for(plot), strict=False):
            own = draws if cause is None else draws.sel(cause=cause)
            plot.fill_between(at, *band(own, prob).values.T, **SHADE | {"color": color})
            plot.plot(at, posterior_median(own), color=color, lw=1.8, label=literal(name))
        if cause is not None:
            outcome = fit.law.data.outcome
            plot.set_title(
                literal(outcome.cause_names[outcome.causes.index(cause)]), fontsize="medium"
            )
    return collection, axes


def _mark_time(fit: Fit, axes: Any, draws: xr.DataArray, until: float | None) -> None:
    times, ends = draws["time"].values, draws["follow_up"].values
    for plot in axes:
        mark_ends(plot, ends[ends < (until or 0)])
        plot.set(xlabel=literal(fit.law.data.time_name), xlim=(2 * times[0] - times[1], times[-1]))


def _mark_covariate(fit: Fit, axes: Any, name: str, at: Array) -> None:
    fitted = np.quantile(
        np.asarray(fit.law.data.columns[name], float), np.linspace(0, 1, _RUG), method="nearest"
    )
    for plot in axes:
        place = plot.get_xaxis_transform()
        plot.plot(fitted, np.full(_RUG, 0.015), "|", color="0.3", alpha=0.3, transform=place)
        plot.set(xlabel=literal(name), xlim=(at.min(), at.max()))


def _finish(fit: Fit, axes: Any, name: str, prob: float, log: bool, note: str) -> None:
    for plot in axes:
        if log:
            logarithmic(plot)
        else:
            plot.set_ylim(0)
    axes[0].set_ylabel(name.replace("_", " ").capitalize())
    legend(axes[-1], heading(fit.is_prior, prob, "pointwise", note))
