"""The reference prior of a Lévy process, for when the user sets neither concentration nor base."""

from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any, Self, cast

import numpy as np

from ...core import schema
from ...core.bases import pseudo_events
from ...core.bases.pseudo_events import PseudoEvents, dirichlet_bases
from ...core.curves.interface import CurveRequest
from ...core.data.design import group_means
from ...core.data.survival_data import SurvivalData
from ...core.numerics.arrays import Array, Draws
from .law import HazardLaw
from .levels import level_of_draws, lightest_and_last
from .processes import (
    DEFAULT_CONCENTRATION,
    BetaProcess,
    BetaStacyProcess,
    CompoundPoisson,
    GammaProcess,
    LevyProcess,
    default_shape,
)

_KINDS = {kind.name: kind for kind in (BetaProcess, GammaProcess, BetaStacyProcess)}


class ReferenceLaw(HazardLaw):
    """Each stratum and cause has its own base, at the stratum's own mean row, lowered to the
    lightest risk set that the coefficients `estimate` give.

    `reference` then only says which curve is the default one. `process` has no base.
    """

    is_users = False

    def __init__(
        self,
        data: SurvivalData,
        name: str,
        rule: schema.Rule,
        reference: Any = (),
        reference_offset: float = 0.0,
        external: bool = False,
        by_ranks: bool = False,
    ) -> None:
        shape = default_shape(data.outcome)
        process = _KINDS[name]() if name in _KINDS else CompoundPoisson(a=shape)
        super().__init__(data, process.completed(), reference, reference_offset, external)
        self.rule, self.by_ranks = rule, by_ranks
        self.estimate = np.zeros((self.causes, len(self.reference)))
        self._baselines: dict[tuple[int, int, float | None, float], LevyProcess] = {}

    def to_record(self) -> Any:
        name, reference = cast(Any, self.process.name), self.reference.tolist()
        rest = self.external, self.by_ranks, self.estimate.ravel().tolist()
        return schema.ReferencePrior(name, self.rule, reference, self.reference_offset, *rest)

    @classmethod
    def from_record(cls, data: SurvivalData, record: Any) -> Self:
        reference = cls.reference_in(record, data)
        if len(data.strata) > 1 and not record.ranks:
            raise ValueError("its strata need the likelihood of the ranks")
        law = cls(data, record.process, record.rule, *reference, record.external, record.ranks)
        return law.with_estimate(record.estimate)

    def with_estimate(self, estimate: Any) -> Self:
        twin = copy(self)
        for name in ("_levels", "_sorted_rows", "_likelihoods", "_fixed_cells"):
            vars(twin).pop(name, None)
        twin.estimate, twin._baselines = np.reshape(estimate, self.estimate.shape), {}
        return twin

    def describe(self) -> dict[str, str]:
        parts = super().describe() | {"base": pseudo_events.describe(self.rule)}
        if self.process.density.decays:
            parts["concentration"] = pseudo_events.TOTAL_MASS
        if "baseline at" in parts:
            own = "the mean hazard of each stratum's lightest risk set"
            parts |= {"baseline at": own, "default curves at": parts["baseline at"]}
        return parts

    @cached_property
    def learned(self) -> list[str]:
        return []

    @cached_property
    def _means(self) -> Array:
        rows = self.data.rows
        values = np.vstack([rows.design, rows.offset])
        return group_means(values, rows.stratum, self.data.design.emphasis)

    @cached_property
    def _levels(self) -> list[tuple[Array, Array]]:
        rows, strata = self.data.rows, len(self.data.strata)
        if not (self.estimate.any() or rows.offset.any()):
            return [(np.zeros(strata), np.zeros(strata))] * self.causes
        means = self.estimate @ self._means[:-1] + self._means[-1]
        eta = np.nan_to_num(self.estimate @ rows.design + rows.offset - means[:, rows.stratum])
        pairs = zip(self.risk_sets, eta, strict=True)
        return [lightest_and_last(sets, own, self.rule.least_at_risk) for sets, own in pairs]

    def _origin(self, cause: int, stratum: Array) -> tuple[Array, Array | float]:
        means = self._means if len(self.data.strata) == 1 else self._means[:, stratum]
        return means[:-1], means[-1] + self._levels[cause][0][stratum]

    def _level(self, draws: Draws, stratum: int) -> Array | float:
        if not self.external:
            return 0.0
        rows = self.data.members[stratum]
        time = self.data.outcome.time[rows]
        return level_of_draws(draws["predictor"][:, rows], time, self.rule.least_at_risk)

    def _baseline(self, stratum: int, cause: int, request: CurveRequest) -> LevyProcess:
        key = (stratum, cause, request.given, request.share)
        if key not in self._baselines:
            events = PseudoEvents.of(self.data, stratum, self.rule, request.given, cause + 1)
            lightest, last = self._levels[cause]
            rate = events.last_rate * np.exp(lightest[stratum] - last[stratum])
            events = replace(events, last_rate=float(rate))
            self._baselines[key] = self._with(events, request.share)
        return self._baselines[key]

    def _with(self, events: PseudoEvents, share: float) -> LevyProcess:
        """Scaling the concentration shares out both the pseudo-events and the prior's weight."""
        weight, base = DEFAULT_CONCENTRATION, events.hazard(DEFAULT_CONCENTRATION)
        if self.process.density.decays:
            weight, (base,) = dirichlet_bases(events)
        if isinstance(self.process, CompoundPoisson):
            return CompoundPoisson(None, self.process.a, weight * share, base)
        return _KINDS[self.process.name](weight * share, base)
