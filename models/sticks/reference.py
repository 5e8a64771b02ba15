"""Stick-breaking without a kernel, under the reference prior."""

from functools import cached_property
from typing import Any, Self

import numpy as np

from ...core import schema
from ...core.bases import pseudo_events
from ...core.bases.distributions import Base, base_from_record
from ...core.bases.pseudo_events import reference_dirichlet
from ...core.curves.interface import CurveRequest, Curves
from ...core.data.design import Rows
from ...core.data.survival_data import SurvivalData
from ...core.numerics.arrays import Draws
from ..levy.processes import BetaStacyProcess
from ..levy.reference import ReferenceLaw
from .law import AtomLaw


class ReferenceAtomLaw(AtomLaw):
    """Each group has its own α. Under interval censoring that includes one subject from `base`."""

    is_users = False

    def __init__(
        self, data: SurvivalData, rule: schema.Rule, base: Base | None, truncation: int
    ) -> None:
        super().__init__(data, None, base, truncation)
        self.rule = rule

    def to_record(self) -> Any:
        base: Any = self.base and self.base.to_record()
        return schema.AtomReferencePrior(self.rule, self.truncation, base)

    @classmethod
    def from_record(cls, data: SurvivalData, record: Any) -> Self:
        return cls(
            data, record.rule, record.base and base_from_record(record.base), record.truncation
        )

    def describe(self) -> dict[str, str]:
        base = pseudo_events.describe(self.rule) + f"; one from {self.base}" * bool(self.base)
        return super().describe() | {"concentration": pseudo_events.TOTAL_MASS, "base": base}

    @cached_property
    def learned(self) -> list[str]:
        return []

    @cached_property
    def _priors(self) -> list[tuple[float, Base]]:
        strata = range(len(self.data.strata))
        return [reference_dirichlet(self.data, k, self.rule, self.base) for k in strata]

    def concentration_in(self, state: Draws, stratum: int = 0) -> float:
        return self._priors[stratum][0]

    def base_in(self, state: Draws, stratum: int) -> Base:
        return self._priors[stratum][1]

    @cached_property
    def _untruncated(self) -> ReferenceLaw:
        return ReferenceLaw(self.data, BetaStacyProcess.name, self.rule, by_ranks=True)

    def _has_another_prior(self, request: CurveRequest) -> bool:
        is_other = request.given is not None or request.share < 1
        return is_other and not self.data.outcome.has_intervals

    def work(self, draws: Draws, stratum: int, request: CurveRequest) -> int:
        if self._has_another_prior(request):
            return self._untruncated.work(draws, stratum, request)
        return super().work(draws, stratum, request)

    def curves(
        self, draws: Draws, rows: Rows, request: CurveRequest, prior: bool = False
    ) -> Curves:
        """A question with a prior of its own gets a fresh, exact path for each stored draw."""
        if not self._has_another_prior(request):
            return super().curves(draws, rows, request, prior)
        seeds = {"path_seed": np.array(draws["stick_logit"][:, 0, 0])}
        return self._untruncated.curves(seeds, rows, request, prior)
