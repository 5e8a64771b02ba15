"""The reference prior of a Lévy process, for when the user sets neither concentration nor base."""

from dataclasses import replace
from typing import ClassVar

import numpy as np

from ...core.bases import pseudo_events
from ...core.bases.pseudo_events import ReferenceEvents, dirichlet_bases
from ...core.curves.interface import CurveRequest
from ...core.data.survival_data import SurvivalData
from ...core.law import SavedAs
from ...core.numerics.arrays import Array, Draws
from ..predictor.linear import Origin, stratum_means, sum_of
from .law import HazardLaw
from .levels import level_of_draws, lightest_and_last
from .processes import DEFAULT_CONCENTRATION, LevyProcess
from .settings import ReferenceSettings


class ReferenceLaw(HazardLaw):
    """Each stratum and cause has its own base, at the stratum's own mean row, lowered to the
    lightest risk set that the coefficients `estimate` give.

    The reference row then only says which curve is the default one. `process` has no base.
    """

    saved_as: ClassVar[SavedAs] = "neutral to the right, reference", ReferenceSettings
    is_users = False

    def __init__(self, data: SurvivalData, settings: ReferenceSettings) -> None:
        if len(data.strata) > 1 and not settings.ranks:
            raise ValueError("its strata need the likelihood of the ranks")
        self.rule, self.by_ranks = settings.rule, settings.ranks
        self._events = ReferenceEvents(data, settings.rule)
        super().__init__(data, settings)

    def describe(self) -> dict[str, str]:
        parts = super().describe() | {"base": pseudo_events.describe(self.rule)}
        if self.process.density.decays:
            parts["concentration"] = pseudo_events.TOTAL_MASS
        if "baseline at" in parts:
            own = "the mean hazard of each stratum's lightest risk set"
            parts |= {"baseline at": own, "default curves at": parts["baseline at"]}
        return parts

    def _origins(self) -> list[Origin]:
        rows, by_cause = self.pieces.rows, range(1, self.causes + 1)
        means = [stratum_means(self.pieces, cause) for cause in by_cause]
        estimate = np.reshape(self.settings.estimate, (self.causes, len(rows.design)))
        levels = np.array(
            [beta @ own.design + own.offset for beta, own in zip(estimate, means, strict=True)]
        )
        eta = np.nan_to_num(estimate @ rows.design + rows.offset - levels[:, rows.stratum])
        self._lightest, self._last = lightest_and_last(self.risk_sets, eta, self.rule.least_at_risk)
        return [
            Origin(own.design, own.offset + lightest)
            for own, lightest in zip(means, self._lightest, strict=True)
        ]

    def _level(self, draws: Draws, stratum: int) -> Array | float:
        if not self.predictor.uncentred:
            return 0.0
        members = self.data.members[stratum]
        eta = sum_of(self.predictor.uncentred, draws, self.data.rows[members])
        return level_of_draws(eta, self.data.outcome[members], self.rule.least_at_risk)

    def _baseline(self, stratum: int, cause: int, request: CurveRequest) -> LevyProcess:
        events = self._events.of(stratum, request.given, cause + 1)
        fall = self._lightest[cause, stratum] - self._last[cause, stratum]
        events = replace(events, last_rate=float(events.last_rate * np.exp(fall)))
        factor, added = self._events.for_visits(stratum, cause + 1) if request.of_visits else (1, 0)
        added *= np.exp(self._lightest[cause, stratum])
        weight, base = DEFAULT_CONCENTRATION, events.hazard(DEFAULT_CONCENTRATION, added)
        if self.process.density.decays:
            weight, (base,) = dirichlet_bases(events)
        # Scaling the concentration shares out both the pseudo-events and the prior's weight.
        weight *= request.share * factor
        return self.process.changed(base=base, **{str(self.process.weight): weight})
