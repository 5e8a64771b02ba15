"""A Lévy process whose base is named by its family.

On untied times the process's own likelihood wants concentration × A near the number of events, and
so makes the base a hundred times too steep. Here each part is learned from what speaks of it: the
coefficients from the ranks, and the family from its parametric likelihood.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import optimize

from ...core.bases import pseudo_events
from ...core.bases.distributions import Family, StepHazard
from ...core.bases.pseudo_events import ReferenceEvents
from ...core.curves.interface import CurveRequest
from ...core.data.survival_data import SurvivalData
from ...core.numerics.arrays import WIDEST_PREDICTOR, Array, Draws
from ..predictor.linear import Origin, sum_of
from .engine.marginal import MarginalLikelihood
from .law import HazardLaw
from .levels import lightest_and_last, median_of_draws
from .processes import DEFAULT_CONCENTRATION, LevyProcess
from .settings import FamilySettings


class FamilyLaw(HazardLaw):
    """The base describes the reference row when the coefficients are at `estimate`.

    As they move from there, the baseline turns about the mean row of the events, where its level
    says nothing of them. The reference prior's pseudo-events are added to the base.
    """

    saved_as = "neutral to the right, family", FamilySettings
    by_ranks = True

    def __init__(self, data: SurvivalData, settings: FamilySettings) -> None:
        self.rule, self._events = settings.rule, ReferenceEvents(data, settings.rule)
        super().__init__(data, settings)
        if not isinstance(self.base, Family):
            raise ValueError("its base is not a family")

    def describe(self) -> dict[str, str]:
        base = f"{self.process.base}, by its own likelihood"
        return super().describe() | {"base": base, "added": pseudo_events.describe(self.rule)}

    def _origins(self) -> list[Origin]:
        rows, emphasis = self.pieces.rows, self.pieces.design.emphasis
        offset = self.settings.reference_offset
        weights = emphasis * self.pieces.outcome.events
        pivot = np.average(rows.design, 1, weights) if weights.any() else self.reference
        estimate = np.reshape(self.settings.estimate, (self.causes, len(pivot)))
        lift = estimate @ (pivot - self.reference)[:, None]
        # An outlier counts as the pivot does.
        eta = estimate @ (rows.design - pivot[:, None]) * emphasis + lift
        self._estimated_predictor = eta = np.nan_to_num(eta + rows.offset - offset)
        # A concentration of the user's stays at the reference row.
        eta = eta * (DEFAULT_CONCENTRATION in self.parameters.values())
        self._lightest = lightest_and_last(self.risk_sets, eta, self.rule.least_at_risk)[0]
        return [Origin(pivot[:, None], own) for own in offset - lift + self._lightest]

    def _baseline(self, stratum: int, cause: int, request: CurveRequest) -> LevyProcess:
        base = replace(self.process.base, factor=float(np.exp(self._lightest[cause, stratum])))
        return self.process.changed(base=base)

    def _level(self, draws: Draws, stratum: int) -> Array | float:
        terms, data = self.predictor.uncentred, self.data
        return median_of_draws(sum_of(terms, draws, data.rows), data.outcome) if terms else 0.0

    def _added(self, stratum: int, cause: int, request: CurveRequest) -> StepHazard:
        return self._events.of(stratum, request.given, cause + 1).hazard(1 / request.share)

    @cached_property
    def _exposure(self) -> tuple[Array, ...]:
        """Distinct times; at each, the weight that leaves less that which enters, and deaths;
        and the places of the tied deaths and of the others."""
        outcome = self.pieces.outcome
        exposed = [outcome.exposed_to(cause + 1) for cause in range(self.causes)]
        weights = (np.exp(self._estimated_predictor.clip(max=WIDEST_PREDICTOR)) * exposed).sum(0)
        weights *= outcome.counts
        times, index = np.unique([outcome.entry.clip(0), outcome.time], return_inverse=True)
        entered, left = index.reshape(2, -1)
        net = np.bincount(left, weights, len(times)) - np.bincount(entered, weights, len(times))
        deaths = np.bincount(left, outcome.events, len(times))
        tied = np.flatnonzero(np.bincount(left, np.ceil(outcome.events))[1:] > 1) + 1
        return times, net, deaths, tied, np.setdiff1d(np.flatnonzero(deaths), tied)

    def _parametric(self, draws: Draws) -> Array:
        """Ties take the mean hazard since the time before, or the family would spike there."""
        (times, net, deaths, tied, alone), base = self._exposure, self.process.base.at(draws)
        clock = base.cumulative_hazard(times)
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
        process = self.process.changed(base=best)
        return [MarginalLikelihood(process, sets) for sets in self.risk_sets]

    def _of_the_baseline(self, draws: Draws) -> Array:
        total = self._parametric(draws)
        if len(self.learned) > len(self.process.base.learned):
            pairs = zip(self._at_the_best_base, self._estimated_predictor, strict=True)
            for likelihood, eta in pairs:
                rows = np.tile(eta[likelihood.risk_sets.order], (len(total), 1))
                total = total + likelihood(rows, draws)[0]
        return total

    def log_likelihood(self, draws: Draws) -> Array:
        return super().log_likelihood(draws) + self._of_the_baseline(draws)

    def gradient(self, draws: Draws) -> tuple[float, Draws]:
        value, gradients = super().gradient(draws)
        return value + float(self._of_the_baseline(draws)[0]), gradients
