"""What all plots share: an ArviZ `PlotCollection` on Matplotlib, and one look."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from ...core.numerics.arrays import Array

if TYPE_CHECKING:
    from arviz_plots import PlotCollection
    from matplotlib.axes import Axes

type Plot = PlotCollection
type Ax = Axes | Sequence[Axes] | Array | None
"""Matplotlib axes to draw in: one for each panel, row by row."""

COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#7F7F7F", "#882255")
"""Okabe and Ito's palette, which stays distinct for colour-blind readers, and two more."""
REFERENCE = "#B2182B"
SHADE = {"color": COLORS[0], "alpha": 0.2, "lw": 0}
_MOST_PANELS = 24
_SHARED = (
    "End of follow-up",
    "Kaplan–Meier",
    "Nelson–Aalen",
    "Aalen–Johansen",
    "Ghosh–Lin",
    "Turnbull",
    "Cox estimate",
)


def panels(
    rows: int, columns: int, size: tuple[float, float], ax: Ax = None, **figure: Any
) -> tuple[Plot, Any]:
    """A `PlotCollection` with a grid of plots, the user's or empty ones, and that grid."""
    import arviz_plots  # slow to import, and not needed until something is drawn

    coords = {"row": np.arange(rows), "column": np.arange(columns)}
    grid = xr.Dataset({"panel": (tuple(coords), np.zeros((rows, columns)))}, coords)
    if ax is not None:
        axes = _exactly(rows * columns, ax).reshape(rows, columns)
        drawn = {"figure": np.array(axes[0, 0].figure.figure), "plot": (tuple(coords), axes)}
        return arviz_plots.PlotCollection(
            grid, xr.DataTree(xr.Dataset(drawn, coords)), backend="matplotlib"
        ), axes
    options = {"figsize": size, "figsize_units": "inches", "layout": "constrained", **figure}
    collection = arviz_plots.PlotCollection.grid(
        grid, rows=["row"], cols=["column"], backend="matplotlib", figure_kwargs=options
    )
    axes = collection.viz["plot"].values.reshape(rows, columns)
    for plot in axes.flat:
        plot.spines[["top", "right"]].set_visible(False)
    return collection, axes


def _exactly(count: int, ax: Ax) -> Array:
    axes = np.array(ax, object).ravel()
    if not all(hasattr(plot, "fill_between") for plot in axes):
        raise TypeError(f"ax takes Matplotlib axes, not a {type(axes[0]).__name__}.")
    if len(axes) != count:
        raise ValueError(
            f"This plot needs {count} axes in ax, one for each panel; got {len(axes)}."
        )
    return axes


def wrapped(count: int, what: str, ax: Ax = None) -> tuple[Plot, list[Any]]:
    """A collection of `count` plots, three to a row."""
    if count > _MOST_PANELS:
        raise ValueError(
            f"{count} {what} are too many for one figure; the limit is {_MOST_PANELS}."
        )
    columns = min(count, 3) if ax is None else count
    rows = -(-count // columns)
    collection, axes = panels(rows, columns, (1.2 + 3.4 * columns, 0.3 + 2.9 * rows), ax)
    for spare in axes.flat[count:]:
        spare.set_axis_off()
    return collection, list(axes.flat[:count])


def colors_for(plot: Any) -> list[str]:
    """Those that no band of an earlier call on these axes has taken come first."""
    return np.roll(COLORS, -len(plot.collections)).tolist()


def heading(is_prior: bool, prob: float, kind: str, note: str) -> str:
    """The title of a legend, which says what its lines and bands are."""
    lines = literal(note).replace(", ", ",\n")
    return f"{'Prior' if is_prior else 'Posterior'} median, {100 * prob:g}% {kind} band\n{lines}"


def legend(plot: Any, title: str = "", beside: bool = False) -> None:
    """In the plot or, where that is full, `beside` its figure's panels."""
    handles, labels = plot.get_legend_handles_labels()
    entries = {
        (text, text if text in _SHARED else k): own
        for k, (own, text) in enumerate(zip(handles, labels, strict=True))
    }
    style = {"fontsize": "small", "title_fontsize": "small", "frameon": False, "alignment": "left"}
    place = partial(plot.figure.legend, loc="outside right center") if beside else plot.legend
    place(entries.values(), [text for text, _ in entries], title=title.strip(), **style)


def legend_for_all(axes: list[Any], ax: Ax) -> None:
    """Below our own figure. The user's has no room there."""
    if ax is None:
        entries = axes[0].get_legend_handles_labels()
        axes[0].figure.legend(*entries, loc="outside lower center", ncols=2, frameon=False)
    else:
        legend(axes[0])


def logarithmic(plot: Any, axis: str = "y") -> None:
    """With plain numbers. A band that runs to 0, as a cure's does, is cut off."""
    from matplotlib import ticker  # slow to import, and not needed until something is drawn

    plot.set(**{f"{axis}scale": "log"})
    low, high = getattr(plot, f"get_{axis}lim")()
    plot.set(**{f"{axis}lim": (low := max(low, 1e-6 * high), high)})
    decades, own = np.log10(high / low), getattr(plot, f"{axis}axis")
    room = decades if axis == "y" else 1.5 * decades
    places = [1] if room > 3 else [1, 2, 5] if room > 1.6 else [1, 1.5, 2, 3, 5, 7]
    own.set_major_locator(ticker.LogLocator(subs=places) if room > 0.6 else ticker.MaxNLocator(5))
    own.set_major_formatter("{x:g}")
    own.set_minor_formatter("")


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
