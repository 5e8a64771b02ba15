"""Replicated data against the real data."""

from dataclasses import replace

import numpy as np

from ..core.data.outcomes import Outcome
from ..core.estimators import kaplan_meier_of
from ..core.numerics.arrays import Array, Seed, group_rows
from ..posterior.fit import FitLike, open_fit
from ..posterior.plots.canvas import COLORS, Ax, Plot, literal, wrapped
from ..posterior.predictive import event_times

_MOST_SIMULATED = 1_000_000


def _censoring_times(outcome: Outcome, rng: np.random.Generator) -> Array:
    """A row's own censoring time or, after an event, a later one from the reverse Kaplan–Meier."""
    censored = outcome.status == 0
    # Events come first at a tie, so they leave the censoring's risk set just before it.
    exits = np.where(censored, outcome.time, np.nextafter(outcome.time, -1).clip(0))
    table = kaplan_meier_of(replace(outcome.swapped(), time=exits, upper=exits)).table
    left = np.append(1.0, table["survival"])
    levels = left[np.searchsorted(table["time"], outcome.time)] * rng.random(len(outcome))
    drawn = np.append(table["time"], outcome.time.max())[np.searchsorted(-left[1:], -levels)]
    return np.where(censored, outcome.time, np.maximum(drawn, outcome.time))


def plot_predictive_survival(
    fit: FitLike,
    replicates: int = 50,
    random_seed: Seed = None,
    *,
    given: float | None = None,
    ax: Ax = None,
) -> Plot:
    """Kaplan–Meier curves of replicated data, censored like the real data, against the real one.

    There is a panel for each stratum or, in a regression on one factor, for each of its levels.
    `given` conditions all the curves on survival past that time.
    """
    whole, rng = open_fit(fit), np.random.default_rng(random_seed)
    data = whole.law.data
    if data.outcome.has_intervals:
        raise ValueError(
            "Intervals do not record the visits that would censor a replicate. Use plot_survival."
        )
    if data.outcome.total - len(data) > _MOST_SIMULATED:
        raise ValueError(
            f"This plot simulates each subject, and takes counts up to {_MOST_SIMULATED:,} in all. "
            "Use plot_survival."
        )
    whole_counts = np.ceil(data.outcome.counts).astype(np.int64)
    subjects = np.repeat(np.arange(len(data)), whole_counts)
    each = replace(data.weighted, counts=data.weighted.counts / whole_counts)[subjects]
    times = event_times(whole.part(whole.spaced(replicates)), subjects, each.entry, rng)
    groups = data.grouped() or data
    collection, axes = wrapped(len(groups.strata), "strata", ax)
    members = group_rows(groups.rows.stratum[subjects], len(groups.strata))
    for plot, name, rows in zip(axes, groups.strata, members, strict=True):
        outcome = each[rows]
        grid = np.linspace(given or 0, outcome.time.max(), 300)
        for replicate in times[:, rows]:
            limit = _censoring_times(outcome, rng)
            exits = np.minimum(replicate, limit)
            seen = replace(
                outcome, time=exits, upper=exits, status=(replicate <= limit) * 1, causes=()
            )
            curve = kaplan_meier_of(seen.given(given))
            plot.step(grid, curve(grid)[0], where="post", color=COLORS[0], lw=0.6, alpha=0.3)
        curve = kaplan_meier_of(outcome.given(given))
        plot.step(grid, curve(grid)[0], where="post", color="black", lw=1.6, label="Data")
        plot.set(title=literal(name), xlabel=literal(data.time_name), ylim=(0, 1.02))
    axes[0].plot([], [], color=COLORS[0], lw=0.8, label="Replicates")
    axes[0].set_ylabel("Kaplan–Meier estimate")
    axes[0].legend(frameon=False)
    return collection
