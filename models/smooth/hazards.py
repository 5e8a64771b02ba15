"""Hazards whose log is piecewise linear in log time, laid out for the compiled loops."""

import math
from typing import NamedTuple

import numpy as np

from ...core.numerics.arrays import Array
from ...core.numerics.compiling import allocation_free, compiled
from ...core.numerics.vector_maths import one_minus_exp
from .grid import power_of

INTENSITY, POWER, BEFORE = range(3)
"""The rows of a table by cause and knot. Intensities are hazards for each unit of log time."""
PANEL = 0.7  # the most that a panel of a quadrature spans in log time, log hazard or log S
MOST_PANELS = 100_000  # to each end; only absurd draws, as from a damaged file, need more
_HIGHEST = 300.0  # of a log hazard in log time, so that its product with a weight is finite


class Hazards(NamedTuple):
    """`baseline` is (draw, cause, level or slope, knot), and `effects` has a column axis too.

    `covariates` is (curve, cause, column), and `weights` is (draw, curve, cause). After the last
    knot the hazard is constant, and its level may be −inf.
    """

    knots: Array
    shift: float
    baseline: Array
    effects: Array
    covariates: Array
    weights: Array


@compiled
def needs_own_table(covariates: Array) -> Array:
    """Whether each curve differs from the one before in more than its weights."""
    is_new = np.ones(len(covariates), np.bool_)
    for curve in range(1, len(covariates)):
        is_new[curve] = (covariates[curve] != covariates[curve - 1]).any()
    return is_new


@allocation_free
def fill_table(
    clock: Array, baseline: Array, effects: Array, covariates: Array, table: Array
) -> None:
    for cause in range(len(baseline)):
        before = 0.0
        for j in range(len(clock)):
            level, slope = baseline[cause, 0, j] + clock[j], baseline[cause, 1, j]
            for column in range(effects.shape[1]):
                level += covariates[cause, column] * effects[cause, column, 0, j]
                slope += covariates[cause, column] * effects[cause, column, 1, j]
            intensity, power = math.exp(min(level, _HIGHEST)), power_of(slope)
            table[INTENSITY, cause, j], table[POWER, cause, j] = intensity, power
            table[BEFORE, cause, j] = before
            if j + 1 < len(clock):
                before -= intensity * one_minus_exp(-power * (clock[j + 1] - clock[j])) / power


@allocation_free
def last_before(starts: Array, time: float) -> int:
    low, high = 0, len(starts)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if starts[middle] < time else (low, middle)
    return low
