"""The forest plot."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ...core.data.frames import FrameLike
from ...core.numerics.messages import amount
from ..fit import FitLike, open_fit
from ..forest import COUNTS, forest_table
from .canvas import COLORS, Ax, Plot, literal, logarithmic, panels

_MOST_ROWS = 80
_LETTER = 5.4  # points, for the width of a column of small text
_WIDEST = 100.0  # a limit past this ratio from the estimates runs off the axis


def plot_forest(
    fit: FitLike,
    newdata: FrameLike | None = None,
    versus: FrameLike | None = None,
    *,
    subgroups: str | Sequence[str] = (),
    terms: str | Sequence[str] = (),
    prob: float = 0.95,
    ax: Ax = None,
) -> Plot:
    """Plot the hazard ratios of terms, or of one comparison in subgroups, with events and sizes.

    The arguments are those of `forest_table`. The text stands to the right of the axes, so give a
    figure of your own `layout="constrained"`.
    """
    fit = open_fit(fit)
    table = forest_table(fit, newdata, versus, subgroups=subgroups, terms=terms, prob=prob)
    if len(table) > _MOST_ROWS:
        raise ValueError(
            f"{len(table)} rows are too many for one figure. Choose up to {_MOST_ROWS}."
        )
    starts = (table["group"] != table["group"].shift()) & (table["group"] != "")
    places = np.arange(len(table)) + starts.cumsum().to_numpy()
    name = ("excess " * fit.law.has_background + "hazard ratio").capitalize()
    figures = table["text"].str.replace(r"\) .*", ") *", regex=True)
    columns = {
        f"{name} ({100 * prob:g}%)": figures,
        "Events / subjects": _fractions(table, COUNTS[:2]),
    }
    if table[COUNTS[2]].notna().any():
        columns["Compared with"] = _fractions(table, COUNTS[2:])
    widths = [_LETTER * max(map(len, [title, *own])) + 14 for title, own in columns.items()]
    labels = _LETTER * max(map(len, [*table["label"], *table["group"]]))
    size = 3.8 + (sum(widths) + labels) / 72, 1.3 + 0.27 * places[-1]
    collection, ((plot,),) = panels(1, 1, size, ax)
    _draw_intervals(plot, table, places)
    ticks = [*places, *places[starts] - 1]
    plot.set_yticks(
        ticks, list(map(literal, [*table["label"], *table["group"][starts]])), size="small"
    )
    for heading in plot.get_yticklabels()[len(table) :]:
        heading.set_fontweight("bold")
    for (title, texts), left in zip(columns.items(), np.cumsum([10, *widths]), strict=False):
        for place, text in zip([-1, *places], [title, *texts], strict=True):
            plot.annotate(
                text,
                (1, place),
                (left, 0),
                xycoords=plot.get_yaxis_transform(),
                textcoords="offset points",
                va="center",
                size="small",
                weight="bold" if place < 0 else "normal",
                annotation_clip=False,
            )
    notes = table["text"].str.extract(r"\) (.*)")[0].dropna().unique()
    plot.set(
        xlabel=name + f"\n* {'; or '.join(notes)}" * bool(len(notes)), ylim=(places[-1] + 0.7, -1.3)
    )
    plot.tick_params(axis="y", length=0)
    plot.spines[["left", "top", "right"]].set_visible(False)
    return collection


def _fractions(table: pd.DataFrame, names: list[str]) -> list[str]:
    pairs = table[names].to_numpy(float)
    return [
        "" if np.isnan(size) else f"{amount(events)} / {amount(size)}" for events, size in pairs
    ]


def _draw_intervals(plot: Any, table: pd.DataFrame, places: Any) -> None:
    estimate = table["estimate"].clip(1e-100, 1e100)
    reach = min(estimate.min(), 1) / _WIDEST, max(estimate.max(), 1) * _WIDEST
    lower, upper = (table[name].clip(*reach) for name in ("lower", "upper"))
    plot.hlines(places, lower, upper, color=COLORS[0])
    for ends, name, marker in ((lower, "lower", "<"), (upper, "upper", ">")):
        cut = (ends != table[name]).to_numpy()
        plot.plot(ends[cut], places[cut], marker, color=COLORS[0], ms=4)
    plot.plot(estimate, places, "s", color=COLORS[0], ms=5)
    plot.axvline(1, color="0.6", lw=0.8, zorder=0)
    logarithmic(plot, "x")
