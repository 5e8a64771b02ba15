"""A Lévy process whose base is named by its family.

On untied times the process's own likelihood wants concentration × A near the number of events, and
so makes the base a hundred times too steep. Here each part is learned from what speaks of it: the
coefficients from the ranks, and the family from its parametric likelihood.
"""

from dataclasses import replace
from functools import cached_property
from typing import Any, Self, cast

import numpy as np
from scipy import optimize

from ...core import schema
from ...core.bases import pseudo_events
from ...core.bases.distributions import Family, Scaled, StepHazard
from ...core.bases.pseudo_events import PseudoEvents
from ...core.curves.interface import CurveRequest
from ...core.data.survival_data import SurvivalData
from ...core.numerics.arrays import Array, Draws
from .engine.marginal import MarginalLikelihood
from .engine.wide_marginal import WIDEST_PREDICTOR
from .law import HazardLaw
from .levels import lightest_and_last
from .processes import DEFAULT_CONCENTRATION, LevyProcess


class FamilyLaw(HazardLaw):
    """The base describes the row `reference` when the coefficients are at `estimate`.

    As they move from there, the baseline turns about the mean row of the events, where its level
    says nothing of them. The reference prior's pseudo-events are added to the base.
    """

    by_ranks = True

    def __init__(self, law: HazardLaw, rule: schema.Rule, estimate: Any) -> None:
        super().__init__(law.data, law.process, law.reference, law.reference_offset, law.external)
        self.rule, self.estimate = rule, np.array(estimate, float).reshape(self.causes, -1)
        self._events: dict[tuple[int, int, float | None], PseudoEvents] = {}

    def to_record(self) -> Any:
        parts = self.process.to_record(), self.reference.tolist(), self.reference_offset
        return schema.FamilyPrior(*parts, self.external, self.rule, self.estimate.ravel().tolist())

    @classmethod
    def from_record(cls, data: SurvivalData, record: Any) -> Self:
        law = HazardLaw.from_record(data, record)
        if len(record.estimate) != len(law.coefficients) or not isinstance(
            law.process.base, Family
        ):
            raise ValueError("its family's base does not match its coefficients")
        return cls(law, record.rule, record.estimate)

    def describe(self) -> dict[str, str]:
        base = f"{self.process.base}, by its own likelihood"
        return super().describe() | {"base": base, "added": pseudo_events.describe(self.rule)}

    @cached_property
    def _pivot(self) -> Array:
        weights = self.data.design.emphasis * (self.data.outcome.status > 0)
        design = self.data.rows.design
        return np.average(design, axis=1, weights=weights) if weights.any() else self.reference

    @cached_property
    def _lightest(self) -> Array:
        """As (cause, stratum). A concentration of the user's stays at the reference row."""
        if DEFAULT_CONCENTRATION not in self.process.parameters.values():
            return np.zeros((self.causes, len(self.data.strata)))
        pairs = zip(self.risk_sets, self._estimated_predictor, strict=True)
        return np.array([lightest_and_last(*pair, self.rule.least_at_risk)[0] for pair in pairs])

    def _baseline(self, stratum: int, cause: int, request: CurveRequest) -> LevyProcess:
        base = Scaled(self.process.base, float(np.exp(self._lightest[cause, stratum])))
        return replace(cast(Any, self.process), base=base)

    def _origin(self, cause: int, stratum: Array) -> tuple[Array, Array | float]:
        lift = self.estimate[cause] @ (self._pivot - self.reference)
        return self._pivot[:, None], self.reference_offset - lift + self._lightest[cause, stratum]

    def _level(self, draws: Draws, stratum: int) -> Array | float:
        return np.median(draws["predictor"], axis=1, keepdims=True) if self.external else 0.0

    def _added(self, stratum: int, cause: int, request: CurveRequest) -> StepHazard:
        if (key := (stratum, cause, request.given)) not in self._events:
            self._events[key] = PseudoEvents.of(
                self.data, stratum, self.rule, request.given, cause + 1
            )
        return self._events[key].hazard(1 / request.share)

    @cached_property
    def _estimated_predictor(self) -> Array:
        """η at `estimate`, as (cause, row). An outlier counts as the pivot does."""
        rows = self.data.rows
        eta = self.estimate @ (rows.design - self._pivot[:, None]) * self.data.design.emphasis
        eta += self.estimate @ (self._pivot - self.reference)[:, None]
        return np.nan_to_num(eta + rows.offset - self.reference_offset)

    @cached_property
    def _exposure(self) -> tuple[Array, Array, Array]:
        """Distinct times; at each, the weight that leaves less that which enters, and deaths."""
        outcome = self.data.outcome
        weights = np.exp(self._estimated_predictor.clip(max=WIDEST_PREDICTOR)).sum(axis=0)
        times, index = np.unique([outcome.entry.clip(0), outcome.time], return_inverse=True)
        entered, left = index.reshape(2, -1)
        net = np.bincount(left, weights, len(times)) - np.bincount(entered, weights, len(times))
        return times, net, np.bincount(left, outcome.status > 0, len(times))

    def _parametric(self, draws: Draws) -> Array:
        """Ties take the mean hazard since the time before, or the family would spike there."""
        (times, net, deaths), base = self._exposure, self.process.base.at(draws)
        clock, tied = base.cumulative_hazard(times), np.flatnonzero(deaths[1:] > 1) + 1
        alone = np.setdiff1d(np.flatnonzero(deaths), tied, assume_unique=True)
        rises = np.log((clock[:, tied] - clock[:, tied - 1]).clip(1e-300))
        return base.log_hazard(times[alone]) @ deaths[alone] + rises @ deaths[tied] - clock @ net

    @cached_property
    def _at_the_best_base(self) -> list[MarginalLikelihood]:
        priors = self.process.base.learned
        mean, sd = np.array(list(priors.values())).T

        def at(logs: Array) -> Draws:
            return dict(zip(priors, np.exp(logs)[:, None], strict=True))

        def loss(logs: Array) -> float:
            return float(0.5 * (((logs - mean) / sd) ** 2).sum() - self._parametric(at(logs))[0])

        best = self.process.base.at(at(optimize.minimize(loss, mean, method="Powell").x))
        process: LevyProcess = replace(cast(Any, self.process), base=best)
        return [MarginalLikelihood(process, sets) for sets in self.risk_sets]

    def _of_the_baseline(self, draws: Draws) -> Array:
        total = self._parametric(draws)
        if len(self.learned) > len(self.process.base.learned):
            for likelihood, eta in zip(
                self._at_the_best_base, self._estimated_predictor, strict=True
            ):
                rows = np.tile(eta[likelihood.risk_sets.order], (len(total), 1))
                total = total + likelihood(rows, likelihood.cells(draws))
        return total

    def log_likelihood(self, draws: Draws) -> Array:
        return super().log_likelihood(draws) + self._of_the_baseline(draws)

    def gradient(self, draws: Draws) -> tuple[float, Draws]:
        value, gradients = super().gradient(draws)
        return value + float(self._of_the_baseline(draws)[0]), gradients
