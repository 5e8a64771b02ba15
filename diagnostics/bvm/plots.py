"""Plots of a Bernstein–von Mises report."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from arviz_stats.base import array_stats
from scipy import stats

from ...core.estimators import Z95
from ...posterior.bands import band, posterior_median
from ...posterior.fit import FitLike
from ...posterior.plots.canvas import COLORS, REFERENCE, SHADE, Ax, Plot, literal, panels
from ..report import Report
from .check import bernstein_von_mises

_MOST_COEFFICIENTS = 12


def _report(fit: Report | FitLike) -> Report:
    return fit if isinstance(fit, Report) else bernstein_von_mises(fit)


def plot_normal_limit(
    report: Report | FitLike, coefficients: Sequence[str] | None = None, *, ax: Ax = None
) -> Plot:
    """Each coefficient's posterior against its normal limit, as density and QQ. Takes a fit too."""
    report = _report(report)
    names = list(report.draws if coefficients is None else coefficients)
    if not 0 < len(names) <= _MOST_COEFFICIENTS or not set(names) <= set(report.draws):
        raise ValueError(
            f"Choose from 1 to {_MOST_COEFFICIENTS} of the coefficients {list(report.draws)}. "
            + " ".join(report.obstacles)
        )
    collection, axes = panels(len(names), 2, (7.5, 0.3 + 2.3 * len(names)), ax)
    levels = np.linspace(0.005, 0.995, 100)
    for (density, qq), name in zip(axes, names, strict=True):
        row, draws = report.coefficients.loc[name], report.draws[name]
        limit = stats.norm(row["estimate"], row["se"])
        grid = row["estimate"] + row["se"] * np.linspace(-3.5, 3.5, 200)
        density.plot(*array_stats.kde(draws)[:2], color=COLORS[0], label="Posterior")
        density.plot(grid, limit.pdf(grid), "--", color=REFERENCE, label="Normal limit")
        density.set(xlabel=literal(name), ylabel="Density", ylim=(0, None))
        density.locator_params(axis="x", nbins=5)
        qq.axline((0, 0), slope=1, ls="--", color=REFERENCE)
        quantiles = (np.quantile(draws, levels) - row["estimate"]) / row["se"]
        qq.plot(stats.norm.ppf(levels), quantiles, ".", color=COLORS[0])
        qq.set(xlabel="Normal quantile", ylabel="Posterior quantile (se)")
    axes[0, 0].legend(frameon=False, fontsize="small")
    return collection


def plot_curve_limit(
    report: Report | FitLike, curve: str | None = None, paths: int = 12, *, ax: Ax = None
) -> Plot:
    """The four panels of the poster's Figure 2, for one curve of a report or a fit.

    They show paths of Λ, its pointwise band, paths of the standardised process, and that
    process's bands against Brownian motion's.
    """
    report = _report(report)
    if not report.limits or (curve is not None and curve not in report.limits):
        raise ValueError(
            f"The report has the curves {list(report.limits)}. " + " ".join(report.obstacles)
        )
    limit = report.limits[curve or next(iter(report.limits))]
    collection, axes = panels(2, 2, (9.0, 6.2), ax, sharex=True, sharey="row")
    times = np.append(max(limit.start, 0.0), limit.times)

    def step(plot: Any, values: Any, **style: Any) -> None:
        plot.step(times, np.append(0.0, values), where="post", **style)

    for (left, right), draws in zip(axes, (limit.hazard, limit.process), strict=True):
        for path in draws[np.linspace(0, len(draws) - 1, paths).astype(int)]:
            step(left, path, color=COLORS[0], lw=0.7, alpha=0.6)
        labelled = xr.DataArray(draws[None], dims=("chain", "draw", "time"))
        bounds = band(labelled).pad(time=(1, 0), constant_values=0).values.T
        right.fill_between(times, *bounds, step="post", **SHADE, label="95% pointwise band")
        step(right, posterior_median(labelled), color=COLORS[0], label="Posterior median")
    events = limit.events[(limit.events >= times[0]) & (limit.events <= times[-1])]
    for plot in axes[0]:
        step(plot, limit.estimate, color=REFERENCE, lw=1.2, label="Classical estimate")
        marks = events[:: 1 + len(events) // 200]
        plot.plot(marks, np.zeros(len(marks)), ".", color="black", ms=3)
    names = "Limit, pointwise", "Limit, Kolmogorov–Smirnov type"
    for sign, (pointwise, whole) in ((1, names), (-1, (None, None))):
        step(axes[1, 1], sign * Z95 * np.sqrt(limit.clock), c=REFERENCE, ls=":", label=pointwise)
        axes[1, 1].axhline(sign * limit.critical, color=REFERENCE, ls="--", label=whole)
    titles = ("Posterior paths", "Posterior band", "Standardised paths", "Standardised band")
    for plot, title in zip(axes.flat, titles, strict=True):
        plot.set_title(title, fontsize="medium")
    axes[0, 0].set_ylabel("Cumulative hazard")
    axes[1, 0].set(ylabel="Standardised process", xlabel=literal(report.time_name))
    axes[1, 1].set(xlabel=literal(report.time_name))
    low, high = axes[1, 1].get_ylim()
    axes[1, 1].set_ylim(low, high + 0.25 * (high - low))
    for plot, columns in zip(axes[:, 1], (1, 2), strict=True):
        plot.legend(frameon=False, fontsize="x-small", loc="upper left", ncols=columns)
    return collection
