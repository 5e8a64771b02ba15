"""Whether Markov chains have converged, judged on the quantities that matter."""

import math
from collections.abc import Collection

import numpy as np
import xarray as xr
from arviz_stats.base import array_stats

from ..core.numerics.arrays import Array, Draws

LARGEST_RHAT = 1.01
LEAST_ESS_PER_CHAIN = 100
_MOST_JUDGED = 12  # of one variable's values, by each of the quick measures


def sampler_stat(fit: xr.DataTree, name: str) -> Array:
    """A statistic as (chain, draw); empty if the sampler does not have it."""
    if "sample_stats" not in fit.children or name not in fit["sample_stats"]:
        return np.zeros((0, 0))
    return np.atleast_2d(fit["sample_stats"][name].values)


def convergence_problems(
    monitored: Draws, divergences: int, largest_rhat: float, free: Collection[str] = ()
) -> list[str]:
    """What is wrong with draws of shape (chain, draw, …), in words."""
    problems = [f"{divergences:,} transitions diverged"] if divergences else []
    for name, values in monitored.items():
        chains, draws = values.shape[:2]
        if draws < 8:
            return [f"{draws} draws a chain are too few to judge"]
        series = values.reshape(chains, draws, -1)
        # A constant, such as an S(t) of 0, is settled. A `free` one is stuck.
        series = series[..., (np.ptp(series, axis=(0, 1)) > 0) | (name in free)]
        if not series.size:
            continue
        series = _most_suspect(series)
        halves = series if chains > 1 else series[:, : draws // 2 * 2].reshape(2, draws // 2, -1)
        with np.errstate(all="ignore"):
            rhat = np.max(array_stats.rhat(halves, chain_axis=0, draw_axis=1))
            ess = np.min(array_stats.ess(series, chain_axis=0, draw_axis=1))
        if not rhat <= largest_rhat:
            problems.append(f"R-hat of {name} is {rhat:.3f}")
        if not ess >= LEAST_ESS_PER_CHAIN * chains:
            problems.append(f"the effective sample size of {name} is {ess:.0f}")
    return problems


def _most_suspect(series: Array) -> Array:
    """Ranking hundreds of frailties would outlast their sampling.

    So take those whose level or spread differs most between half chains, or between short batches.
    """
    if series.shape[2] <= 4 * _MOST_JUDGED:
        return series
    with np.errstate(all="ignore"):
        level = np.tanh((series - series.mean(axis=(0, 1))) / (2 * series.std(axis=(0, 1))))
        worst = []
        for values in (level, np.abs(level)):
            for length in (series.shape[1] // 2, math.isqrt(series.shape[1])):
                whole = values[:, : series.shape[1] // length * length]
                means = whole.reshape(-1, length, series.shape[2]).mean(axis=1)
                worst.append(
                    np.argsort(means.var(axis=0) / values.var(axis=(0, 1)))[-_MOST_JUDGED:]
                )
    return series[..., np.unique(worst)]
