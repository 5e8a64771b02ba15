"""Plots of posterior curves. Each returns an ArviZ `PlotCollection`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from ...core.data.outcomes import Outcome
from ...core.numerics.arrays import Array
from .. import functionals
from ..bands import band, posterior_median
from ..classical import classical_curve, group_of
from ..query import Query, default_times
from .canvas import COLORS, literal, panels

_MOST_MARKS = 300


@dataclass(frozen=True)
class _Style:
    prob: float = 0.95
    simultaneous: bool = False
    paths: int = 0
    classical: bool = True
    censoring: bool = True
    at_risk: bool = True
    until: float | None = None
    given: float | None = None


def plot_survival(fit: Any, newdata: Any = None, **options: Any) -> Any:
    """Plot the posterior median of S(t) with a credible band.

    Parameters
    ----------
    prob : float, default 0.95
    simultaneous : bool, default False
        Whether the band holds whole paths, and not each time separately.
    paths : int, default 0
        How many sample paths to show for each curve.
    classical : bool, default True
        Dash in Kaplan–Meier, or Turnbull's estimate, where a curve is that of a group of the data;
        otherwise the Cox model's estimate.
    censoring, at_risk : bool, default True
        Mark the censoring times, and tabulate those at risk, for curves of groups of the data.
    until : float, optional
        Where to stop. By default each curve stops at the end of its own follow-up.
    given : float, optional
        Condition on survival past this time.
    """
    return _plot(fit, newdata, functionals.survival, "Survival probability", _Style(**options))


def plot_cumulative_hazard(fit: Any, newdata: Any = None, **options: Any) -> Any:
    """Plot Λ(t), with Nelson–Aalen as the classical estimate. Options are as in `plot_survival`."""
    return _plot(
        fit, newdata, functionals.cumulative_hazard, "Cumulative hazard", _Style(**options)
    )


def plot_cumulative_incidence(fit: Any, newdata: Any = None, **options: Any) -> Any:
    """Plot each cause's incidence, with Aalen–Johansen. Options are as in `plot_survival`."""
    return _plot(
        fit, newdata, functionals.cumulative_incidence, "Cumulative incidence", _Style(**options)
    )


def _plot(
    fit: Any, newdata: Any, functional: Callable[..., xr.DataArray], title: str, style: _Style
) -> Any:
    query = Query(fit, newdata, style.given)
    labels, data = query.selection.labels, query.fit.law.data
    if len(labels) > len(COLORS):
        raise ValueError(
            f"{len(labels)} curves are too many to plot. Choose up to {len(COLORS)} with newdata."
        )
    end = float(query.follow_up.max() if style.until is None else style.until)
    ends = query.follow_up if style.until is None else np.full(len(labels), end)
    times = np.union1d(
        default_times(query.fit, query.start, end, 300), np.linspace(query.start, end, 150)
    )
    query.warn_past_follow_up(ends > query.follow_up, f"Time {end:g} is")
    draws = functional(query.fit, times, query.selection.unchecked(), given=style.given)
    draws = draws if "cause" in draws.dims else draws.expand_dims(cause=[""], axis=-1)
    groups = [group_of(query, curve) for curve in range(len(labels))]
    tabulate = style.at_risk and all(g is not None and not g.has_intervals for g in groups)
    heights = [4.0, 0.3 + 0.22 * len(labels)][: 1 + tabulate]
    columns = draws.sizes["cause"]
    size = (7.0 if columns == 1 else 1.5 + 4.0 * columns, sum(heights) + 0.3)
    collection, axes = panels(
        len(heights), columns, size, sharex=True, sharey="row", height_ratios=heights
    )
    smooth = query.fit.law.has_density or data.outcome.has_intervals
    overlay = None
    for index, label in enumerate(labels):
        own = draws.isel(curve=index, time=times <= ends[index])
        found = (
            classical_curve(query, index, str(draws.name), own["time"].values)
            if style.classical
            else None
        )
        for column, plot in enumerate(axes[0]):
            curve = own.isel(cause=column)
            _draw_curve(plot, curve, literal(label), COLORS[index], style, smooth, groups[index])
            if found:
                overlay, steps = found[0], "default" if found[0] == "Turnbull" else "steps-post"
                plot.plot(
                    curve["time"],
                    found[1][:, column],
                    "--",
                    color=COLORS[index],
                    lw=1,
                    drawstyle=steps,
                )
    for plot, cause in zip(axes[0], draws["cause"].values, strict=True):
        plot.set(
            xlabel=literal(data.time_name), xlim=(query.start, end + 0.02 * (end - query.start))
        )
        plot.set_title(literal(f"cause {cause}") if cause else "", fontsize="medium")
        plot.tick_params(labelbottom=True)
    axes[0, 0].set_ylabel(
        title + ("" if style.given is None else f", given survival to {style.given:g}")
    )
    axes[0, 0].set_ylim(0, 1.02 if draws.name == "survival" else None)
    if overlay:
        axes[0, -1].plot([], [], "--", color="0.3", lw=1, label=overlay)
    kind = "simultaneous" if style.simultaneous else "pointwise"
    source = "Prior" if query.fit.is_prior else "Posterior"
    heading = f"{source} median, {100 * style.prob:g}% {kind} band\n{query.selection.note}".strip()
    axes[0, -1].legend(
        title=heading, frameon=False, fontsize="small", title_fontsize="small", alignment="left"
    )
    for table, plot in zip(axes[1] if tabulate else (), axes[0], strict=False):
        _draw_at_risk(table, plot.get_xticks(), (query.start, end), groups, labels)
    return collection


def _draw_curve(
    plot: Any,
    draws: xr.DataArray,
    label: str,
    color: str,
    style: _Style,
    smooth: bool,
    group: Outcome | None,
) -> None:
    times = draws["time"].values
    median = posterior_median(draws)
    bounds = band(draws, style.prob, style.simultaneous)
    steps = "default" if smooth else "steps-post"
    plot.fill_between(
        times, *bounds.values.T, step=None if smooth else "post", color=color, alpha=0.18, lw=0
    )
    paths = draws.values.reshape(-1, len(times))
    for path in paths[np.linspace(0, len(paths) - 1, style.paths).astype(int)]:
        plot.plot(times, path, color=color, lw=0.5, alpha=0.35, drawstyle=steps)
    plot.plot(times, median, color=color, lw=1.8, drawstyle=steps, label=label)
    if style.censoring and group is not None:
        marks = np.unique(
            group.time[(group.status == 0) & (group.time > group.entry) & (group.time <= times[-1])]
        )
        marks = marks[:: 1 + len(marks) // _MOST_MARKS]
        plot.plot(
            marks, median.values[np.searchsorted(times, marks, "right") - 1], "|", color=color, ms=7
        )


def _draw_at_risk(
    table: Any, ticks: Array, span: tuple[float, float], groups: list[Any], labels: list[str]
) -> None:
    ticks = ticks[(ticks >= span[0]) & (ticks <= span[1])]
    for row, group in enumerate(groups):
        for tick in ticks:
            # At the very start, those who enter just then are counted.
            entered = (group.entry < tick) | ((group.entry == tick) & (tick == span[0]))
            count = np.sum(entered & (group.time >= tick) & (group.time > group.entry))
            table.text(
                tick,
                row,
                f"{count:,}",
                ha="center",
                va="center",
                color=COLORS[row],
                fontsize="small",
            )
    table.set_yticks(range(len(labels)), list(map(literal, labels)), fontsize="small")
    table.set_ylim(len(labels) - 0.5, -0.5)
    table.set_title("Number at risk", loc="left", fontsize="small")
    table.spines[:].set_visible(False)
    table.tick_params(length=0, labelbottom=False, pad=16)
