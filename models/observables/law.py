"""A Dirichlet process on the observables (Z, Δ), mapped back to lifetime and censoring.

Z alone has a Dirichlet process, and so a path from the common engine. Each of its jumps is then
shared among the marks: the causes in order, and censoring last.
"""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from ...core import schema
from ...core.bases import pseudo_events
from ...core.bases.distributions import Minimum, base_from_record
from ...core.bases.pseudo_events import ReferenceEvents, dirichlet_bases
from ...core.curves.interface import CurveRequest
from ...core.curves.jumps import Jumps
from ...core.curves.steps import StepCurves
from ...core.data.design import Rows
from ...core.data.risk_sets import RiskSets
from ...core.data.survival_data import SurvivalData
from ...core.law import PATH_SEED, Law, SavedAs
from ...core.numerics.arrays import Array, Draws, count_of
from ...core.numerics.compiling import compiled
from ...core.numerics.streams import branch, log_gamma, path_keys, uniform_at
from ...core.parameters import parameter
from ...samplers.sticks import log_partition_odds
from ..levy.engine.path_check import current_paths
from ..levy.engine.paths import Paths, expected_jumps
from ..levy.processes import BetaStacyProcess, LevyProcess


class Settings(schema.Part, frozen=True):
    concentration: schema.Parameter
    first: schema.Base
    second: schema.Base


class ReferenceSettings(schema.Part, frozen=True):
    rule: schema.Rule


class _MarkedCurves(StepCurves):
    """The last label is censoring."""

    def of_censoring(self) -> StepCurves:
        return StepCurves(self.jumps, 1 - self.weights)


class ObservableLaw(Law):
    """The base is the law of (min(X, Y), X ≤ Y), with the causes of X equally likely."""

    name = "Dirichlet on the observables"
    saved_as: ClassVar[SavedAs] = name, Settings
    supports = frozenset({"causes", "fractions", "censoring"})
    base: Minimum

    def __init__(self, data: SurvivalData, settings: Any) -> None:
        super().__init__(data, settings)
        if self.is_users:
            self.parameters = {"concentration": settings.concentration}
            self.base = Minimum(base_from_record(settings.first), base_from_record(settings.second))
        outcome = data.outcome
        self.causes = outcome.cause_count
        everyone = replace(
            outcome, upper=outcome.time, status=np.ones(len(outcome), int), causes=()
        )
        self._sets = sets = RiskSets(everyone, data.rows.stratum, len(data.strata))
        marks = (outcome.status[sets.order] - 1) % (self.causes + 1)
        by_mark = [sets.sums(marks == mark)[0] for mark in range(self.causes + 1)]
        self._counts = np.column_stack(by_mark)

    def describe(self) -> dict[str, str]:
        bases = {"base": str(self.base.first), "censoring base": str(self.base.second)}
        return super().describe() | bases

    def paths(self) -> schema.Paths:
        return current_paths()

    def log_likelihood(self, draws: Draws) -> Array:
        """Pólya's urn: each distinct observation is one draw from the base."""
        base, times, seen = self.base.at(draws), self._sets.death_time, self._counts > 0
        c = parameter(self.settings.concentration, "concentration", draws)[:, 0]
        total = log_partition_odds(c, int(seen.sum()), self.data.sizes)
        for part, atoms in ((base.first, seen[:, :-1].sum(axis=1)), (base.second, seen[:, -1])):
            own = times[atoms > 0]
            terms = part.log_hazard(own) - base.cumulative_hazard(own)
            total = total + terms @ atoms[atoms > 0]
        return total

    def _process(self, stratum: int, request: CurveRequest) -> LevyProcess:
        return BetaStacyProcess(self.settings.concentration, self.base)

    def _extended(self, base: Minimum, draws: Draws, request: CurveRequest) -> CurveRequest:
        """Z's curve falls faster than the lifetime's, so its fall says nothing of when to stop."""
        until, lifetime = request.until, base.first.at(draws)
        if request.search:
            clock = lifetime.cumulative_hazard(np.array([until]))
            until = lifetime.time_at(clock + 30 + 2 * request.depth).max()
            # A lifetime base with a far longer tail than the censoring base's would never end.
            whole = base.at(draws)
            clock = whole.cumulative_hazard(np.array([request.until]))
            until = min(until, whole.time_at(clock + 2e3).min())
        return CurveRequest(request.start, until)

    def work(self, draws: Draws, stratum: int, request: CurveRequest) -> int:
        process = self._process(stratum, request)
        jumps = expected_jumps(process, draws, self._extended(process.base, draws, request))
        return 4 * (len(self.data.members[stratum]) + jumps)

    def curves(self, draws: Draws, rows: Rows, request: CurveRequest) -> StepCurves:
        stratum, seeds, prior = int(rows.stratum[0]), draws[PATH_SEED], request.from_prior
        process = self._process(stratum, request)
        keys, request = path_keys(seeds, stratum, 0), self._extended(process.base, draws, request)
        paths = Paths(process, self._sets, stratum, request)
        eta = np.zeros((len(seeds), len(self.data.members[stratum])))
        seen = None if prior else paths.seen(draws, keys, eta)
        jumps, known = paths.draw(draws, keys, seen, np.ones(len(seeds)))
        base = process.base.at({name: draws[name][jumps.draw] for name in process.base.learned})
        when = jumps.time[:, None]
        with np.errstate(invalid="ignore"):
            lifetime = np.exp(base.first.log_hazard(when) - base.log_hazard(when))[:, 0]
        own = slice(0, 0) if prior else self._sets.deaths_of(stratum)
        observed = self._sets.death_time[own], self._counts[own]
        marked = _share(jumps, path_keys(seeds, stratum, 1), lifetime, *observed)
        weights = np.ones((len(seeds), len(rows), self.causes + 1))
        weights[..., -1] = 0.0
        return _MarkedCurves(marked, weights, self.causes + 1, known)


class ReferenceObservableLaw(ObservableLaw):
    """Each group's α is the reference prior's pseudo-events, for events and for censoring alike."""

    saved_as = "Dirichlet on the observables, reference", ReferenceSettings
    is_users = False

    @cached_property
    def _events(self) -> ReferenceEvents:
        return ReferenceEvents(self.data, self.settings.rule)

    def describe(self) -> dict[str, str]:
        base = pseudo_events.describe(self.settings.rule)
        parts = {"prior": self.name, "concentration": pseudo_events.TOTAL_MASS}
        return parts | {"base": base, "censoring base": "the same, with the two roles swapped"}

    def log_likelihood(self, draws: Draws) -> Array:
        return np.zeros(count_of(draws))

    def _process(self, stratum: int, request: CurveRequest) -> LevyProcess:
        marks = (self._events.of(stratum, request.given, cause) for cause in (None, 0))
        concentration, bases = dirichlet_bases(*marks)
        return BetaStacyProcess(concentration * request.share, Minimum(*bases))


@compiled
def _share(jumps: Jumps, keys: Array, lifetime: Array, observed: Array, counts: Array) -> Jumps:
    """Split each observed jump by a Dirichlet draw, and give each other jump one mark."""
    marks = counts.shape[1]
    room = len(jumps.time) * marks
    time, size, label = np.empty(room), np.empty(room), np.empty(room, np.int16)
    offsets = np.zeros(len(keys) + 1, np.int64)
    later, logs = np.zeros(marks + 1), np.empty(marks)
    stream = np.empty(1, np.uint64)
    at = 0
    for draw in range(len(keys)):
        seen, others = 0, 0
        for i in range(jumps.offsets[draw], jumps.offsets[draw + 1]):
            if seen == len(observed) or jumps.time[i] != observed[seen]:
                place = uniform_at(branch(keys[draw], 0), others) / lifetime[i]
                time[at], size[at] = jumps.time[i], jumps.size[i]
                label[at] = int(place * (marks - 1)) if place < 1.0 else marks - 1
                at, others = at + 1, others + 1
                continue
            stream[0] = branch(branch(keys[draw], 1), seen)
            # In logs, since the gamma variable of a small fraction underflows.
            for mark in range(marks - 1, -1, -1):
                count = counts[seen, mark]
                logs[mark] = log_gamma(stream, count) if count else -math.inf
            largest = logs.max()
            for mark in range(marks - 1, -1, -1):
                later[mark] = later[mark + 1] + math.exp(logs[mark] - largest)
            fallen = 0.0
            for mark in range(marks):
                if counts[seen, mark]:
                    total = jumps.size[i]
                    if later[mark + 1] > 0.0:
                        total = -math.log1p(math.expm1(-total) * (1.0 - later[mark + 1] / later[0]))
                    time[at], size[at], label[at] = jumps.time[i], max(total - fallen, 0.0), mark
                    at, fallen = at + 1, total
            seen += 1
        offsets[draw + 1] = at
    return Jumps(offsets, time[:at].copy(), size[:at].copy(), label[:at].copy())
