"""Replicated data against the real data."""

import numpy as np

from ..core.data.outcomes import Outcome
from ..core.estimators import kaplan_meier_of
from ..core.numerics.arrays import Array, Seed
from ..posterior.fit import FitLike, open_fit
from ..posterior.plots.canvas import COLORS, Plot, literal, wrapped
from ..posterior.predictive import posterior_predictive


def _censoring_times(outcome: Outcome, rng: np.random.Generator) -> Array:
    """A row's own censoring time or, after an event, a later one from the reverse Kaplan–Meier."""
    censored = outcome.status == 0
    # Events come first at a tie, so they leave the censoring's risk set just before it.
    exits = np.where(censored, outcome.time, np.nextafter(outcome.time, -1).clip(0))
    table = kaplan_meier_of(Outcome(outcome.entry, exits, exits, censored.astype(int))).table
    left = np.append(1.0, table["survival"])
    levels = left[np.searchsorted(table["time"], outcome.time)] * rng.random(len(outcome))
    drawn = np.append(table["time"], outcome.time.max())[np.searchsorted(-left[1:], -levels)]
    return np.where(censored, outcome.time, np.maximum(drawn, outcome.time))


def plot_predictive_survival(
    fit: FitLike, replicates: int = 50, random_seed: Seed = None, *, given: float | None = None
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
    step = max(whole.count // replicates, 1)
    thinned = open_fit(whole.tree.isel(draw=slice(None, None, step)), whole.law)
    drawn = posterior_predictive(thinned, rng)
    times = drawn.values.reshape(-1, len(data))[:replicates]
    groups = data.grouped() or data
    collection, axes = wrapped(len(groups.strata), "strata")
    for plot, name, rows in zip(axes, groups.strata, groups.members, strict=True):
        outcome = data.outcome[rows]
        grid = np.linspace(given or 0, outcome.time.max(), 300)
        for replicate in times[:, rows]:
            limit = _censoring_times(outcome, rng)
            exits = np.minimum(replicate, limit)
            seen = Outcome(outcome.entry, exits, exits, (replicate <= limit).astype(int))
            curve = kaplan_meier_of(seen.given(given))
            plot.step(grid, curve(grid)[0], where="post", color=COLORS[0], lw=0.6, alpha=0.3)
        curve = kaplan_meier_of(outcome.given(given))
        plot.step(grid, curve(grid)[0], where="post", color="black", lw=1.6, label="Data")
        plot.set(title=literal(name), xlabel=literal(data.time_name), ylim=(0, 1.02))
    axes[0].plot([], [], color=COLORS[0], lw=0.8, label="Replicates")
    axes[0].set_ylabel("Kaplan–Meier estimate")
    axes[0].legend(frameon=False)
    return collection
