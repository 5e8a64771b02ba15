"""What all plots share: an ArviZ `PlotCollection` on Matplotlib, and one look."""

from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

if TYPE_CHECKING:
    from arviz_plots import PlotCollection

type Plot = PlotCollection

COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#7F7F7F", "#882255")
"""Okabe and Ito's palette, which stays distinct for colour-blind readers, and two more."""
REFERENCE = "#B2182B"
SHADE = {"color": COLORS[0], "alpha": 0.2, "lw": 0}
_MOST_PANELS = 24


def panels(rows: int, columns: int, size: tuple[float, float], **figure: Any) -> tuple[Plot, Any]:
    """A `PlotCollection` with a grid of empty plots, and those plots as a 2-D array."""
    import arviz_plots  # slow to import, and not needed until something is drawn

    coords = {"row": np.arange(rows), "column": np.arange(columns)}
    grid = xr.Dataset({"panel": (tuple(coords), np.zeros((rows, columns)))}, coords)
    options = {"figsize": size, "figsize_units": "inches", "layout": "constrained", **figure}
    collection = arviz_plots.PlotCollection.grid(
        grid, rows=["row"], cols=["column"], backend="matplotlib", figure_kwargs=options
    )
    axes = collection.viz["plot"].values.reshape(rows, columns)
    for plot in axes.flat:
        plot.spines[["top", "right"]].set_visible(False)
    return collection, axes


def wrapped(count: int, what: str) -> tuple[Plot, list[Any]]:
    """A collection of `count` plots, three to a row."""
    if count > _MOST_PANELS:
        raise ValueError(
            f"{count} {what} are too many for one figure; the limit is {_MOST_PANELS}."
        )
    columns = min(count, 3)
    rows = -(-count // columns)
    collection, axes = panels(rows, columns, (1.2 + 3.4 * columns, 0.3 + 2.9 * rows))
    for spare in axes.flat[count:]:
        spare.set_axis_off()
    return collection, list(axes.flat[:count])


def refuse_many_curves(count: int) -> None:
    if count > len(COLORS):
        raise ValueError(
            f"{count} curves are too many to plot. Choose up to {len(COLORS)} with newdata."
        )


def mark_ends(plot: Any, ends: Any) -> None:
    """Show where follow-up stops, in a plot that goes past it."""
    for index, end in enumerate(np.unique(ends)):
        plot.axvline(end, color="0.4", lw=0.9, ls=":", label=None if index else "End of follow-up")


def literal(text: object) -> str:
    """A user's text as Matplotlib must get it to show it unchanged.

    Dollar signs would start mathematics, and a leading underscore would hide a legend entry.
    """
    escaped = str(text).replace("$", r"\$")
    return f" {escaped}" if escaped.startswith("_") else escaped
