"""Turnbull's nonparametric maximum likelihood estimate for interval-censored data."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy.optimize import isotonic_regression

from .data.frames import FrameLike
from .data.intake import Missing, read
from .data.outcomes import Outcome
from .data.support import declare
from .estimators import StepEstimate
from .likelihoods.interval_cells import IntervalCells
from .numerics.arrays import Array, group_rows
from .numerics.messages import DataWarning, warn

_TOLERANCE = 1e-10
_MOST_STEPS = 20_000
_TURNBULL = declare("diagnostics.turnbull", {"intervals", "fractions"})


@dataclass(frozen=True, repr=False)
class TurnbullEstimate(StepEstimate):
    """Each row of `table` puts `mass` somewhere in (left, time]; the data do not say where.

    Called, the estimate falls at the right ends. `optimality` is the largest derivative of the
    mean log likelihood toward any one interval: 0 at the maximum, and a bound on the shortfall.
    """

    log_likelihood: dict[str, float]
    optimality: dict[str, float]


class _Problem:
    """Maximise Σ count · log(F[stop] − F[start]) over distribution functions F on m intervals."""

    def __init__(self, start: Array, stop: Array, count: Array) -> None:
        self.start, self.stop, self.share = start, stop, count / count.sum()
        self.size = int(stop.max()) + 1

    def value(self, cumulative: Array) -> float:
        held = cumulative[self.stop] - cumulative[self.start]
        return float(self.share @ np.log(held)) if held.min() > 0 else -np.inf

    def derivatives(self, cumulative: Array) -> tuple[Array, Array]:
        """The gradient in F, and minus the Hessian's diagonal."""
        held = cumulative[self.stop] - cumulative[self.start]
        first, second = self.share / held, self.share / held**2
        upper, lower = (
            partial(np.bincount, x, minlength=self.size) for x in (self.stop, self.start)
        )
        return upper(first) - lower(first), upper(second) + lower(second)

    def solve(self) -> tuple[Array, float]:
        """Wellner and Zhan's hybrid: an EM step, then an iterative convex minorant step."""
        cumulative = np.linspace(0, 1, self.size)
        for _ in range(_MOST_STEPS):
            by_mass = -np.cumsum(self.derivatives(cumulative)[0])[:-1]
            if (gap := by_mass.max() - 1) < _TOLERANCE:
                break
            cumulative = np.append(0.0, np.cumsum(np.diff(cumulative) * by_mass))
            cumulative /= cumulative[-1]
            gradient, curvature = (part[1:-1] for part in self.derivatives(cumulative))
            newton = cumulative[1:-1] + gradient / curvature
            target = isotonic_regression(newton, weights=curvature).x
            target = np.concatenate([[0.0], target.clip(0, 1), [1.0]])
            current = self.value(cumulative)
            for _ in range(20):
                if self.value(target) >= current - 1e-15:
                    cumulative = target
                    break
                target = (target + cumulative) / 2
        return cumulative, max(float(gap), 0.0)


def turnbull_of(
    outcome: Outcome, stratum: Array | int = 0, curves: Sequence[str] = ("all",)
) -> TurnbullEstimate:
    tables, values, gaps = [], {}, {}
    members = group_rows(np.broadcast_to(stratum, len(outcome)), len(curves))
    for curve, rows in zip(curves, members, strict=True):
        cells = IntervalCells(outcome[rows])
        first, last = cells.innermost()
        start, stop = np.searchsorted(first, cells.low), np.searchsorted(last, cells.high, "right")
        problem = _Problem(start, stop, cells.count)
        cumulative, gaps[curve] = problem.solve()
        values[curve] = problem.value(cumulative) * float(cells.count.sum())
        if gaps[curve] > 1e-6:
            warn(
                f"Turnbull's estimate for {curve!r} is short of the optimum by {gaps[curve]:.1g}.",
                DataWarning,
            )
        ends = {"left": cells.bounds(first)[0], "time": cells.bounds(last)[1]}
        table = pd.DataFrame({"curve": curve, **ends})
        table = table.assign(mass=np.diff(cumulative), survival=1 - cumulative[1:])
        tables.append(table[table["mass"] > 1e-9])
    whole = pd.concat(tables, ignore_index=True)
    return TurnbullEstimate("survival", whole, curves, 1.0, values, gaps)


def turnbull(
    formula: str, data: FrameLike, *, counts: str | None = None, missing: Missing = "raise"
) -> TurnbullEstimate:
    """Turnbull's estimate for each group, from any mix of exact and censored rows."""
    found = read(formula, data, _TURNBULL, missing, counts=counts)
    return turnbull_of(found.outcome, found.rows.stratum, found.strata)
