"""Plots of state occupancy, and of the mean count of repeated events."""

import numpy as np

from ...core.curves.interface import Tally
from ..classical import classical_tally
from ..fit import FitLike
from ..histories import Label, counted, in_states
from ..newdata import NewData
from ..tallies import Tallied
from .canvas import COLORS, Ax, Plot, legend, literal, mark_ends, wrapped
from .curves import Style, conditions, plot_tallied, plotted, times_to_plot

_HATCHES = ("", "//", "..", "xx", "oo", "||")  # for more states than colours


def plot_state_occupancy(
    fit: FitLike,
    newdata: NewData = None,
    *,
    stacked: bool = True,
    prob: float = 0.95,
    simultaneous: bool = False,
    classical: bool = True,
    at_risk: bool = True,
    until: float | None = None,
    given: float | None = None,
    state: Label | None = None,
    new_cluster: bool = False,
    ax: Ax = None,
) -> Plot:
    """Plot `state_occupancy`, with the Aalen–Johansen estimate dashed in for groups of the data.

    Parameters
    ----------
    stacked
        Whether each curve gets a panel in which the states' posterior means are stacked to 1.
        Otherwise each state gets a panel, with the curves' medians, bands and numbers at risk.
    given, state
        As in `state_occupancy`.
    prob, simultaneous, classical, at_risk, until, new_cluster, ax
        As in `plot_survival`.
    """
    query = plotted(fit, newdata, given, new_cluster, histories=True)
    tallied = in_states(query, Tally.OCCUPANCY, state)
    tallied.warn_of_empty_states(np.inf if until is None else until)
    style = Style(prob, simultaneous, 0, classical, False, at_risk, until, given, ax, state)
    if stacked:
        return _stack(tallied, style)
    return plot_tallied(tallied, "state_occupancy", style, state=list(tallied.states.names))


def _stack(tallied: Tallied, style: Style) -> Plot:
    query, names = tallied.query, list(tallied.states.names)
    fit, labels = query.fit, query.selection.labels
    collection, axes = wrapped(len(labels), "curves", style.ax)
    times, ends = times_to_plot(query, style.until)
    means = tallied.unchecked().over("", times, state=names).mean(("chain", "draw")).values
    step = None if fit.law.has_density else "post"
    for curve, plot in enumerate(axes):
        at, line = times[times <= ends[curve]], {"color": "black", "lw": 0.9, "ls": "--"}
        tops = np.pad(means[curve, : len(at)].cumsum(axis=1), ((0, 0), (1, 0)))
        for k, name in enumerate(names):
            turn, color = divmod(k, len(COLORS))
            look = {"facecolor": COLORS[color], "hatch": _HATCHES[turn], "alpha": 0.6, "lw": 0}
            plot.fill_between(at, *tops.T[k : k + 2], step=step, label=literal(name), **look)
        if found := style.classical and classical_tally(tallied, curve, at):
            plot.plot(at, found[1].cumsum(axis=1)[:, :-1], drawstyle="steps-post", **line)
            axes[0].plot([], [], label=found[0], **line)
        mark_ends(plot, query.follow_up[curve : curve + (ends[curve] > query.follow_up[curve])])
        plot.set(xlabel=literal(fit.law.data.time_name), xlim=(query.start, times[-1]), ylim=(0, 1))
        plot.set_title(literal(labels[curve]), fontsize="medium")
    axes[0].set_ylabel("State occupancy" + conditions(query, style.state).replace(", ", ",\n", 1))
    note = literal(query.selection.note).replace(", ", ",\n")
    title = f"{'Prior' if fit.is_prior else 'Posterior'} mean\n{note}"
    legend(axes[0], title, beside=style.ax is None)
    return collection


def plot_mean_events(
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
    cause: Label | None = None,
    state: Label | None = None,
    new_cluster: bool = False,
    ax: Ax = None,
) -> Plot:
    """Plot `mean_events`. Options are as there and in `plot_survival`.

    The classical estimate is Nelson–Aalen's or, with a terminal event, Ghosh and Lin's.
    """
    tallied = counted(plotted(fit, newdata, given, new_cluster, histories=True), cause, state)
    tallied.warn_of_empty_states(np.inf if until is None else until)
    style = Style(prob, simultaneous, paths, classical, censoring, at_risk, until, given, ax, state)
    return plot_tallied(tallied, "mean_events", style)
