"""Stick-breaking without a kernel, under the reference prior."""

from functools import cached_property
from typing import Any

import numpy as np

from ...core import schema
from ...core.bases import pseudo_events
from ...core.bases.distributions import Base
from ...core.bases.pseudo_events import reference_dirichlet
from ...core.curves.interface import CurveRequest, Curves
from ...core.data.design import Rows
from ...core.law import PATH_SEED
from ...core.numerics.arrays import Draws
from ..levy.reference import ReferenceLaw
from ..levy.settings import ReferenceSettings
from .law import AtomLaw, Truncation


class ReferenceAtomSettings(schema.Part, frozen=True):
    rule: schema.Rule
    truncation: Truncation
    base: schema.FamilyBase | None
    concentration = None


class ReferenceAtomLaw(AtomLaw):
    """Each group has its own α. Under interval censoring that includes one subject from `base`."""

    saved_as = "stick-breaking, reference", ReferenceAtomSettings
    is_users = False

    def describe(self) -> dict[str, str]:
        guide = f"; one from {self.base}" if self.base else ""
        base = pseudo_events.describe(self.settings.rule) + guide
        return super().describe() | {"concentration": pseudo_events.TOTAL_MASS, "base": base}

    @cached_property
    def _priors(self) -> list[tuple[float, Base]]:
        strata = range(len(self.data.strata))
        return [reference_dirichlet(self.data, k, self.settings.rule, self.base) for k in strata]

    def concentration_in(self, state: Draws, stratum: int = 0) -> float:
        return self._priors[stratum][0]

    def base_in(self, state: Draws, stratum: int) -> Base:
        return self._priors[stratum][1]

    @cached_property
    def _untruncated(self) -> ReferenceLaw:
        no_terms: Any = {"reference": [], "reference_offset": 0.0, "external": False}
        settings = ReferenceSettings("beta-Stacy", self.settings.rule, True, [], **no_terms)
        return ReferenceLaw(self.data, settings)

    def _has_another_prior(self, request: CurveRequest) -> bool:
        is_other = request.given is not None or request.share < 1
        return is_other and not self.data.outcome.has_intervals

    def work(self, draws: Draws, stratum: int, request: CurveRequest) -> int:
        if self._has_another_prior(request):
            return self._untruncated.work(draws, stratum, request)
        return super().work(draws, stratum, request)

    def curves(self, draws: Draws, rows: Rows, request: CurveRequest) -> Curves:
        """A question with a prior of its own gets a fresh, exact path for each stored draw."""
        if not self._has_another_prior(request):
            return super().curves(draws, rows, request)
        seeds = {PATH_SEED: np.array(draws["stick_logit"][:, 0, 0])}
        return self._untruncated.curves(seeds, rows, request)
