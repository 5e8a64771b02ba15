"""Plots of posterior curves. Each returns an ArviZ `PlotCollection`."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ...core.curves.interface import Tally
from ...core.data.outcomes import Outcome
from ...core.numerics.arrays import Array
from ...core.numerics.messages import amount
from .. import functionals
from ..bands import band, posterior_median
from ..classical import classical_curve, classical_tally, group_of
from ..fit import FitLike, open_fit
from ..newdata import NewData, as_plotted
from ..query import Query, default_times
from ..tallies import Tallied
from .canvas import (
    SHADE,
    Ax,
    Plot,
    colors_for,
    heading,
    legend,
    literal,
    mark_ends,
    panels,
    refuse_many_curves,
)

_MOST_MARKS = 300


class Style(NamedTuple):
    prob: float
    simultaneous: bool
    paths: int
    classical: bool
    censoring: bool
    at_risk: bool
    until: float | None
    given: float | None
    ax: Ax
    state: str | int | None = None


type _Estimate = Callable[[int, Array], tuple[str, Array] | None]
"""From a curve and times to the classical estimate's title and values."""


def plot_survival(
    fit: FitLike,
    newdata: NewData = None,
    *,
    prob: float = 0.95,
    simultaneous: bool = False,
    paths: int = 0,
    classical: bool = True,
    censoring: bool = True,
    at_risk: bool = True,
    until: float | None = None,
    given: float | None = None,
    relative: bool = False,
    new_cluster: bool = False,
    ax: Ax = None,
) -> Plot:
    """Plot the posterior median of S(t) with a credible band.

    Parameters
    ----------
    simultaneous
        Whether the band holds whole paths, and not each time separately.
    paths
        How many sample paths to show for each curve.
    classical
        Dash in Kaplan–Meier, or Turnbull's estimate, where a curve is that of a group of the data;
        otherwise the Cox model's estimate.
    censoring, at_risk
        Mark the censoring times, and tabulate those at risk, for curves of groups of the data.
    until
        Where to stop. By default each curve stops at the end of its own follow-up.
    given
        Condition on survival past this time.
    relative
        Plot `relative_survival`, which has no classical estimate here.
    new_cluster
        With a frailty, give the band for one new cluster, and not for the average over clusters.
    ax
        Matplotlib axes to draw in. The numbers at risk need a second, below the first.
    """
    style = Style(
        prob, simultaneous, paths, classical and not relative, censoring, at_risk, until, given, ax
    )
    functional = functionals.relative_survival if relative else functionals.survival
    return _plot_functional(plotted(fit, newdata, given, new_cluster), functional, style)


def plot_cumulative_hazard(
    fit: FitLike,
    newdata: NewData = None,
    *,
    prob: float = 0.95,
    simultaneous: bool = False,
    paths: int = 0,
    classical: bool = True,
    censoring: bool = True,
    at_risk: bool = True,
    until: float | None = None,
    given: float | None = None,
    new_cluster: bool = False,
    ax: Ax = None,
) -> Plot:
    """Plot Λ(t), with Nelson–Aalen as the classical estimate. Options are as in `plot_survival`."""
    style = Style(prob, simultaneous, paths, classical, censoring, at_risk, until, given, ax)
    fit = open_fit(fit)
    query, data = plotted(fit, newdata, given, new_cluster, not fit.law.has_lifetime), fit.law.data
    if data.outcome.is_multistate:
        tallied = Tallied.of_hazards(query)
        return plot_tallied(tallied, "cumulative_hazard", style, cause=list(data.outcome.causes))
    return _plot_functional(query, functionals.cumulative_hazard, style)


def plot_cumulative_incidence(
    fit: FitLike,
    newdata: NewData = None,
    *,
    prob: float = 0.95,
    simultaneous: bool = False,
    paths: int = 0,
    classical: bool = True,
    censoring: bool = True,
    at_risk: bool = True,
    until: float | None = None,
    given: float | None = None,
    new_cluster: bool = False,
    ax: Ax = None,
) -> Plot:
    """Plot each cause's incidence, with Aalen–Johansen. Options are as in `plot_survival`."""
    style = Style(prob, simultaneous, paths, classical, censoring, at_risk, until, given, ax)
    query = plotted(fit, newdata, given, new_cluster)
    tallied = Tallied.of_first_event(query, Tally.OCCUPANCY)
    return plot_tallied(tallied, "cumulative_incidence", style, cause=functionals.causes_of(query))


def plotted(
    fit: FitLike, newdata: NewData, given: float | None, new_cluster: bool, histories: bool = False
) -> Query:
    fit = open_fit(fit)
    return Query(fit, as_plotted(fit, newdata, new_cluster), given, histories)


def times_to_plot(query: Query, until: float | None) -> tuple[Array, Array]:
    """The times, and the last for each curve."""
    end = float(query.follow_up.max() if until is None else until)
    ends = query.follow_up if until is None else np.full(len(query.follow_up), end)
    query.warn_past_follow_up(ends > query.follow_up, f"Time {end:g} is")
    observed = default_times(query.fit, query.start, end, 300)
    return np.union1d(observed, np.linspace(query.start, end, 150)), ends


def _plot_functional(query: Query, functional: Callable[..., xr.DataArray], style: Style) -> Plot:
    refuse_many_curves(len(query.selection.labels))
    times, ends = times_to_plot(query, style.until)
    draws = functional(query.fit, times, query.selection.unchecked(), given=style.given)
    estimate = partial(classical_curve, query, str(draws.name))
    return _plot(query, draws, ends, estimate, style)


def plot_tallied(tallied: Tallied, name: str, style: Style, **last: list[str]) -> Plot:
    refuse_many_curves(len(tallied.query.selection.labels))
    times, ends = times_to_plot(tallied.query, style.until)
    draws = tallied.unchecked().over(name, times, **last)
    return _plot(tallied.query, draws, ends, partial(classical_tally, tallied), style)


def _panels_of(query: Query, draws: xr.DataArray) -> list[tuple[str, int | None]]:
    """Each one's title and, where there are several states, the one whose rows it shows."""
    data = query.fit.law.data
    if "state" in draws.dims:
        return [(name, state) for state, name in enumerate(data.states.names)]
    if "cause" not in draws.dims:
        return [("", None)]
    return list(zip(data.outcome.cause_names, data.states.source.tolist(), strict=True))


def _plot(
    query: Query, draws: xr.DataArray, ends: Array, estimate: _Estimate, style: Style
) -> Plot:
    labels, data, shown = query.selection.labels, query.fit.law.data, _panels_of(query, draws)
    times, columns = draws["time"].values, len(shown)
    draws, end = draws if draws.ndim > 4 else draws.expand_dims("panel", axis=-1), times[-1]
    groups = [group_of(query, curve) for curve in range(len(labels))]
    tabulate = style.at_risk and all(g is not None and not g.has_intervals for g in groups)
    tabulate &= style.ax is None or np.size(np.array(style.ax, object)) > columns
    heights = [4.0, 0.3 + 0.22 * len(labels)][: 1 + tabulate]
    size = (7.0 if columns == 1 else 1.5 + 4.0 * columns, sum(heights) + 0.3)
    shared = {"sharex": True, "sharey": "state" not in draws.dims and "row"}
    collection, axes = panels(
        len(heights), columns, size, style.ax, height_ratios=heights, **shared
    )
    by_panel = [
        [own if own is None or state is None else own[own.state == state] for own in groups]
        for _, state in shown
    ]
    smooth = query.fit.law.has_density or data.outcome.has_intervals
    overlay, colors = None, colors_for(axes[0, 0])
    for index in range(len(labels)):
        own = draws.isel(curve=index, time=times <= ends[index])
        found = estimate(index, own["time"].values) if style.classical else None
        for column, plot in enumerate(axes[0]):
            curve = own[..., column]
            _draw_curve(plot, curve, colors[index], style, smooth, by_panel[column][index])
            if found:
                overlay, steps = found[0], "default" if found[0] == "Turnbull" else "steps-post"
                line = {"color": colors[index], "lw": 1, "drawstyle": steps}
                plot.plot(curve["time"], found[1][:, column], "--", **line)
    for plot, (title, _) in zip(axes[0], shown, strict=True):
        plot.set_xlabel(literal(data.time_name))
        mark_ends(plot, query.follow_up[ends > query.follow_up])
        plot.set_xlim(query.start, max(end, plot.dataLim.xmax) + 0.02 * (end - query.start))
        if title:
            plot.set_title(literal(title), fontsize="medium")
        plot.tick_params(labelbottom=True)
    title = str(draws.name).replace("_", " ").replace("survival", "survival probability")
    axes[0, 0].set_ylabel(title.capitalize() + conditions(query, style.state))
    highest = 1.05 * max(plot.dataLim.ymax for plot in axes[0])
    for plot in axes[0]:
        top = min(1.05 * plot.dataLim.ymax, 1.02) if "state" in draws.dims else highest
        plot.set_ylim(0, 1.02 if "survival" in str(draws.name) else top or None)
    if overlay:
        axes[0, -1].plot([], [], "--", color="0.3", lw=1, label=overlay)
    kind = "simultaneous" if style.simultaneous else "pointwise"
    legend(axes[0, -1], heading(query.fit.is_prior, style.prob, kind, query.selection.note))
    for table, plot, present in zip(axes[1] if tabulate else (), axes[0], by_panel, strict=False):
        table.set_xlim(plot.get_xlim())
        _draw_at_risk(table, plot.get_xticks(), (query.start, end), present, labels, colors)
        table.set_visible(any(map(len, present)))  # type: ignore[arg-type]
    return collection


def conditions(query: Query, state: object) -> str:
    """The end of an axis's label."""
    if state is not None:
        return literal(f", from {state} at {query.start:g}")
    first = " (first event)" * (bool(query.fit.law.data.repeated) and not query.histories)
    if query.given is None:
        return first
    return f"{first}, {'from' if query.histories else 'given survival to'} {query.given:g}"


def _draw_curve(
    plot: Any, draws: xr.DataArray, color: str, style: Style, smooth: bool, group: Outcome | None
) -> None:
    times, label = draws["time"].values, literal(draws["curve"].item())
    median = posterior_median(draws)
    bounds = band(draws, style.prob, style.simultaneous)
    steps = "default" if smooth else "steps-post"
    shade = SHADE | {"color": color}
    plot.fill_between(times, *bounds.values.T, step=None if smooth else "post", **shade)
    paths = draws.values.reshape(-1, len(times))
    for path in paths[np.linspace(0, len(paths) - 1, style.paths).astype(int)]:
        plot.plot(times, path, color=color, lw=0.5, alpha=0.35, drawstyle=steps)
    plot.plot(times, median, color=color, lw=1.8, drawstyle=steps, label=label)
    if style.censoring and group is not None:
        is_marked = (group.status == 0) & (group.time > group.entry) & (group.time <= times[-1])
        marks = np.unique(group.time[is_marked])
        marks = marks[:: 1 + len(marks) // _MOST_MARKS]
        heights = median.values[np.searchsorted(times, marks, "right") - 1]
        plot.plot(marks, heights, "|", color=color, ms=7)


def _draw_at_risk(
    table: Any,
    ticks: Array,
    span: tuple[float, float],
    groups: list[Any],
    labels: list[str],
    colors: list[str],
) -> None:
    ticks = ticks[(ticks >= span[0]) & (ticks <= span[1])]
    for row, group in enumerate(groups):
        for tick in ticks:
            # At the very start, those who enter just then are counted.
            entered = (group.entry < tick) | ((group.entry == tick) & (tick == span[0]))
            count = group.counts[entered & (group.time >= tick) & (group.time > group.entry)].sum()
            table.text(
                tick, row, amount(count), ha="center", va="center", c=colors[row], size="small"
            )
    table.set_yticks(range(len(labels)), list(map(literal, labels)), fontsize="small")
    table.set_ylim(len(labels) - 0.5, -0.5)
    table.set_title("Number at risk", loc="left", fontsize="small")
    table.spines[:].set_visible(False)
    table.tick_params(length=0, labelbottom=False, pad=16)
