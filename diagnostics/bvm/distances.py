"""How far draws are from a normal limit, and how far Monte Carlo error alone would put them."""

from typing import Any

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from scipy import special, stats

from ...core.numerics.arrays import Array

_BINS = 20


def effective_size(values: Array) -> float:
    """Of (chain, draw) values."""
    with np.errstate(all="ignore"):
        size = array_stats.ess(values, chain_axis=0, draw_axis=1)
    return float(np.nan_to_num(size, nan=values.size))


def kolmogorov(levels: Array) -> float:
    return float(stats.kstest(levels.ravel(), "uniform", method="asymp").statistic)


def normal_distances(values: Array, estimate: float, se: float) -> dict[str, float]:
    """Compare (chain, draw) values with N(estimate, se²).

    Total variation is taken over 20 bins of equal limiting probability, which bounds the true
    one from below. Each floor is the mean distance of exact draws at this effective sample size.
    """
    with np.errstate(all="ignore"):
        z = (values - estimate) / se
        shift, scale = z.mean(), z.std()
    size, levels = effective_size(values), special.ndtr(z)
    shares = np.histogram(levels, _BINS, (0, 1))[0] / z.size
    return {
        "estimate": estimate,
        "se": se,
        "shift": shift,
        "scale": scale,
        "tv": np.abs(shares - 1 / _BINS).sum() / 2,
        "ks": kolmogorov(levels),
        "shift_floor": np.sqrt(2 / np.pi / size),
        "scale_floor": np.sqrt(1 / np.pi / size),
        "tv_floor": np.sqrt((_BINS - 1) / (2 * np.pi * size)),
        "ks_floor": np.sqrt(np.pi / 2 / size) * np.log(2),
    }


def compared(values: Array, estimate: Array, covariance: Array, names: list[str]) -> dict[str, Any]:
    """The parts of a report that are about values of (chain, draw, parameter).

    The joint check is the Kolmogorov distance of the squared Mahalanobis distances from χ².
    """
    se = np.sqrt(np.diag(covariance))
    rows = [normal_distances(values[..., j], estimate[j], se[j]) for j in range(len(se))]
    z = (values - estimate) / se
    squares = (z @ np.linalg.pinv(covariance / np.outer(se, se), hermitian=True) * z).sum(axis=-1)
    joint = {
        "mahalanobis": kolmogorov(stats.chi2.cdf(squares, len(se))),
        "mahalanobis_floor": float(np.sqrt(np.pi / 2 / effective_size(squares)) * np.log(2)),
        "mean_square_ratio": float(squares.mean() / len(se)),
    }
    table = pd.DataFrame(rows, index=pd.Index(names, name="coef"))
    draws = dict(zip(names, values.reshape(-1, len(names)).T, strict=True))
    return {"coefficients": table, "joint": joint, "draws": draws}
