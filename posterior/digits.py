"""Estimates and limits as text, with the digits that Monte Carlo error supports."""

import math

import numpy as np
import pandas as pd
import xarray as xr

from ..core.numerics.arrays import Array
from .fit import flat

NOT_REACHED = "not reached"
_BATCHES, _MOST_DIGITS = 40, 6


def quantile_errors(draws: xr.DataArray, prob: float) -> Array:
    """The Monte Carlo errors of the median and the limits, as (value, 3).

    Each is the error of its level, by batch means, times the slope of the quantiles around it. The
    slope is taken over a wide stretch, since draws of a time may have few distinct values.
    """
    values = np.ascontiguousarray(
        flat(draws).reshape(draws.sizes["chain"] * draws.sizes["draw"], -1).T
    )
    ordered, count, errors = np.sort(values), values.shape[1], []
    batches = min(_BATCHES, count)
    batched = values[:, : count - count % batches].reshape(len(values), batches, -1)
    for level in (0.5, (1 - prob) / 2, (1 + prob) / 2):
        reach = min(0.8 * level, 0.8 * (1 - level), 0.2)
        places = (np.array([level - reach, level, level + reach]) * (count - 1)).astype(int)
        low, middle, high = ordered[:, places].T
        variance = (batched <= middle[:, None, None]).mean(axis=2).var(axis=1) / batches
        with np.errstate(all="ignore"):
            sides = np.ma.masked_invalid([middle - low, high - middle]).mean(axis=0).filled(0)
            # For a ratio with a long tail, the slope is that of its log.
            sides = np.fmin(sides, np.where(low > 0, middle * np.log(high / low) / 2, np.inf))
        errors.append(sides / reach * np.sqrt(variance.clip(level * (1 - level) / count)))
    return np.stack(errors, axis=1)


def _written(value: float, error: float, largest: float, digits: int) -> str:
    """The last place is the one nearest the error.

    The three numbers share the coarsest, unless that leaves one of them under so many `digits`.
    """
    if not math.isfinite(value):
        return NOT_REACHED if math.isnan(value) else str(value)
    first = math.floor(math.log10(abs(value) or largest or 1.0))
    own, shared = (round(math.log10(x)) if x else -math.inf for x in (error, largest))
    place = max(own, min(shared, first + 1 - digits), first + 1 - _MOST_DIGITS)
    # However few the draws, a number keeps a digit unless its interval holds 0.
    place = int(min(place, first) if digits > 0 else place)
    rounded = round(value, -place) + 0.0
    if not value or abs(value) < 1e-12 * largest:
        return "0"
    if rounded and not -5 < first < 15:
        return f"{rounded:.{max(first - place, 0)}e}"
    is_exact = not error or value.is_integer()  # as a median at an observed time is
    return f"{rounded:.12g}" if is_exact else f"{rounded:.{max(-place, 0)}f}"


def in_words(table: pd.DataFrame, errors: Array) -> list[str]:
    """Each row's `estimate (lower to upper)`."""
    values = table[["estimate", "lower", "upper"]].to_numpy(float)
    largest = np.where(np.isfinite(values), errors, 0).max(axis=1).tolist()
    texts = []
    for row, own, most in zip(values.tolist(), errors.tolist(), largest, strict=True):
        digits = (
            -_MOST_DIGITS if row[1] < 0 < row[2] else 2
        )  # around 0, a small number is just small
        words = (
            _written(value, error, most, digits) for value, error in zip(row, own, strict=True)
        )
        texts.append("{} ({} to {})".format(*words))
    return texts


def chance_in_words(chance: float) -> str:
    if math.isnan(chance):
        return ""
    return "> 0.99" if chance > 0.99 else "< 0.01" if chance < 0.01 else f"{chance:.2f}"
