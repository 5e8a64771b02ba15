"""The posterior of one curve against its limit, a Brownian motion on the clock V₀."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...core.cox import CoxFit
from ...core.curves.interface import CurveRequest, Curves
from ...core.data.rounding import TIE_TOLERANCE
from ...core.estimators import Z95
from ...core.numerics.arrays import Array
from ...posterior.evaluate import evaluate
from ...posterior.fit import Fit
from ...posterior.functionals import median_residual_life, rmst, survival
from ...posterior.selection import Selection
from .distances import effective_size, normal_distances

LEAST_AT_RISK = 20
_GRID, _BLOCKS = 100, 4

type Functional = Callable[[Array, Array], Array]


@dataclass(frozen=True)
class CurveLimit:
    """Λ and the standardised process W at `times`, as (draw, time), from just after `start`.

    W is (Λ − Λ̂ + E₀ᵀ(β − β̂)) / √V₀(τ), and `clock` is V₀ / V₀(τ). `critical` is the 95% point
    of sup |W| on that clock, and `events` are the event times. `influence` is set where
    the limit is the robust one: that of each unit on W, and then on the coefficients.
    """

    start: float
    times: Array
    hazard: Array
    estimate: Array
    process: Array
    clock: Array
    critical: float
    events: Array
    influence: Array | None = None

    def statistics(self, beta: Array, chains: int) -> dict[str, float]:
        """Effect sizes, each 0 in the limit (`supremum` is a ratio, and 1)."""
        process = self.process
        ends = np.unique(
            np.searchsorted(
                np.maximum.accumulate(self.clock), np.arange(1, _BLOCKS + 1) / _BLOCKS - 1e-9
            )
        )
        size = effective_size(process[:, -1].reshape(chains, -1))

        def correlations(values: Array) -> Array:
            steps, last = np.diff(values[:, ends], prepend=0.0), len(self.clock) - 1
            with np.errstate(all="ignore"):
                return np.atleast_2d(np.corrcoef(np.hstack([steps, values[:, last:]]).T))

        both, count = correlations(np.hstack([process, beta])), len(ends)
        both -= np.eye(len(both)) if self.influence is None else correlations(self.influence)
        return {
            "start": max(self.start, 0.0),
            "tau": self.times[-1],
            "drift": np.abs(process.mean(axis=0)).max(),
            "clock": np.abs(process.var(axis=0) - self.clock).max(),
            "increments": np.abs(both[:count, :count]).max(),
            "coupling": np.abs(both[count, count + 1 :]).max(initial=0.0),
            "supremum": float(np.quantile(np.abs(process).max(axis=1), 0.95)) / self.critical,
            "critical": self.critical,
            "floor": 1 / np.sqrt(size),
        }


class Reference:
    """The classical estimate of one stratum and cause, where enough subjects are at risk."""

    def __init__(self, cox: CoxFit, stratum: int, smooth: bool, least: int = LEAST_AT_RISK) -> None:
        sets, part = cox.risk_sets, cox.risk_sets.deaths_of(stratum)
        self.cox, self.times, self.deaths = cox, sets.death_time[part], sets.deaths[part]
        self.part, self.influence = part, cox.influence if smooth else cox.hazard_influence
        self.log_steps = [values[..., part] for values in cox.terms[3:]]
        # Where there is a density, Λ is −log S.
        self.steps = self.log_steps if smooth else list(cox.hazard_steps(stratum)[1:])
        left = sets.survivors[part]
        # Many rows of low risk can weigh as little as a few at the mean covariates.
        is_heavy = self.log_steps[0] * least <= self.deaths * (1 + 1e-9)
        enough = np.flatnonzero((left >= max(least, 0.1 * left.max(initial=0))) & is_heavy)
        self.window = slice(enough[0], enough[-1] + 1) if len(enough) else slice(0, 0)
        self.events = int(self.deaths[self.window].sum())

    def _start(self, fit: Fit) -> float:
        """Just before the window, or −1 for the very start.

        Under delayed entry, the prior alone speaks for the time before anyone is at risk.
        """
        late = self.window.start or fit.law.data.outcome.has_entry
        return float(self.times[self.window.start]) * (1 - 10 * TIE_TOLERANCE) if late else -1.0

    def limit(self, fit: Fit, selection: Selection, cause: int, beta_shift: Array) -> CurveLimit:
        times = self.times[self.window]
        estimate, variance, drift = (x[..., self.window].cumsum(axis=-1) for x in self.steps)
        kept = np.unique(np.searchsorted(variance, np.linspace(0, variance[-1], _GRID + 1)[1:]))
        start = self._start(fit)
        asked = np.append(max(start, 0.0), times[kept])

        def compute(curves: Curves, _: object) -> Array:
            return curves.of_cause(cause).cumulative_hazard(asked)

        values = evaluate(fit, selection, CurveRequest(0.0, asked[-1]), len(asked), compute)[:, 0]
        hazard = values[:, 1:] - values[:, :1] * (start >= 0)
        variance, influence = variance[kept], None
        covariance = np.minimum.outer(variance, variance)
        if self.influence:
            place, first = np.arange(len(self.times)), self.window.start
            sums = ((place >= first) & (place <= first + last) for last in kept)
            by_unit = np.array([self.influence.on(self._in_place(own)) for own in sums])
            covariance, influence = (
                by_unit @ by_unit.T,
                np.vstack([by_unit, self.cox.coef_influence]).T,
            )
        total = covariance[-1, -1]
        process = (hazard - estimate[kept] + beta_shift @ drift[:, kept]) / np.sqrt(total)
        clock, critical = np.diag(covariance) / total, supremum_point(covariance / total)
        return CurveLimit(
            start,
            times[kept],
            hazard,
            estimate[kept],
            process,
            clock,
            critical,
            self.times,
            influence,
        )

    def _in_place(self, gradient: Array) -> Array:
        """From the stratum's first death times to those of all strata."""
        whole = np.zeros(len(self.cox.risk_sets.deaths))
        whole[self.part][: len(gradient)] = gradient
        return whole

    def _se(self, gradient: Array) -> float:
        """The delta method, from a functional's derivatives in the first jumps of −log S."""
        _, variance, drift = (values[..., : len(gradient)] for values in self.log_steps)
        through_beta = drift @ gradient
        if self.cox.influence:
            direct = self.cox.influence.on(self._in_place(gradient))
            return float(np.linalg.norm(direct - through_beta @ self.cox.coef_influence))
        total = gradient**2 @ variance + through_beta @ self.cox.covariance @ through_beta
        return float(np.sqrt(total))

    def functionals(
        self, fit: Fit, selection: Selection, time: float | None, t0: float, own: Functional | None
    ) -> dict[str, dict[str, float]]:
        """S(t) and RMST to `time`, the median residual life at `t0`, and the user's function.

        Under delayed entry they are conditioned on reaching the window.
        """
        time = float(self.times[self.window][-1]) if time is None else time
        given = self._start(fit) if fit.law.data.outcome.has_entry else None
        t0, since = max(t0, given or 0.0), "" if given is None else f", from {given:g}"
        count, counted = np.searchsorted(self.times, time, "right"), self.times > (given or -1)
        curve = np.exp(-np.append(0.0, np.where(counted, self.log_steps[0], 0.0).cumsum()))
        edges = np.concatenate([[0.0], self.times[:count], [time]]).clip(given or 0.0)
        areas, counted = curve[: count + 1] * np.diff(edges), counted[:count]
        rows = {}
        for name, functional, estimate, slope in (
            (f"S({time:g})", survival, curve[count], curve[count]),
            (f"RMST to {time:g}", rmst, areas.sum(), areas[:0:-1].cumsum()[::-1]),
        ):
            draws = functional(fit, time, selection, given=given).values[..., 0]
            rows[name + since] = draws, estimate, self._se(slope * counted)
        if (median := self._median_residual_life(t0)) is not None:
            draws = median_residual_life(fit, t0, selection).values[..., 0]
            rows[f"median residual life at {t0:g}"] = (draws, *median)
        if own is not None and counted.any():
            kept = np.unique(np.linspace(counted.argmax(), count - 1, 200).astype(int))
            times, values = self.times[kept], curve[kept + 1]
            falls = 1e-5 * np.triu(np.ones((len(kept), len(kept))))
            lower, higher = (own(times, values * np.exp(step)) for step in (-falls, falls))
            slope = (lower - higher) / 2e-5
            draws = own(times, survival(fit, times, selection, given=given).values[:, :, 0])
            se = self._se(slope[np.searchsorted(kept, np.arange(count))] * counted)
            rows[getattr(own, "__name__", "functional")] = (draws, float(own(times, values)), se)
        return {name: normal_distances(*row) for name, row in rows.items()}

    def _median_residual_life(self, t0: float) -> tuple[float, float] | None:
        """The hazard at the median comes from the secant across its confidence interval."""
        later = self.times > t0
        fallen = np.cumsum(np.where(later, self.log_steps[0], 0.0))
        index = np.searchsorted(fallen, np.log(2))
        if index == len(fallen):
            return None
        se = self._se(later[: index + 1].astype(float))
        low, high = np.searchsorted(fallen, np.log(2) + Z95 * se * np.array([-1, 1]))
        if high == len(fallen) or low == high:
            return None
        return self.times[index] - t0, (self.times[high] - self.times[low]) / (2 * Z95)


def supremum_point(covariance: Array) -> float:
    """The 95% point of max |W|. For Brownian motion on a fine clock it tends to 2.2414."""
    values, vectors = np.linalg.eigh(covariance)
    noise = np.random.default_rng(0).standard_normal((10_000, len(values)))
    paths = noise @ (vectors * np.sqrt(values.clip(0))) @ vectors.T
    return float(np.quantile(np.abs(paths).max(axis=1), 0.95))
