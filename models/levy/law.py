"""A Lévy process as the baseline of a Cox model: S_i(t) = S(t)^exp(η_i)."""

from functools import cached_property, reduce
from typing import Any, ClassVar

import numpy as np

from ...core import schema
from ...core.bases.distributions import StepHazard
from ...core.curves.interface import CurveRequest, Curves
from ...core.curves.jumps import Jumps, merge
from ...core.curves.steps import StepCurves
from ...core.data.design import Rows
from ...core.data.support import RANKED_FEATURES
from ...core.data.survival_data import SurvivalData
from ...core.law import PATH_SEED, Conditions, Law, SavedAs
from ...core.likelihoods.jump_density import COMPOUND
from ...core.likelihoods.ranks import RankLikelihood
from ...core.numerics.arrays import Array, Draws, batches, count_of, select_draws
from ...core.numerics.compiling import in_threads
from ...core.numerics.streams import path_keys
from ...core.parameters import described
from ..predictor.linear import LinearPredictor, Origin, RowLikelihood
from ..predictor.regression import terms_of
from .conditions import check_conditions
from .engine.jumps import LISTS_EVERY_JUMP_FROM
from .engine.marginal import MarginalLikelihood
from .engine.path_check import current_paths
from .engine.paths import Paths, Seen, expected_jumps, within_range
from .processes import LevyProcess
from .settings import HazardSettings, process_from

_MOST_CELLS = 20_000_000
_BATCH_VALUES = 600_000
_MOST_KEPT = 64  # `Paths`: enough for all the causes of the strata that threads are at
_PULL_REACH = 2.0  # standard errors, so that a cliff beside the estimate is seen


class HazardLaw(Law):
    """Each cause has its own baseline in each stratum. The prior describes it at the reference row.

    With `by_ranks`, η is learned from the ranks alone, and the curves are drawn given η.
    """

    name = "neutral to the right"
    saved_as: ClassVar[SavedAs] = name, HazardSettings
    supports = frozenset({*RANKED_FEATURES, "Lévy", "covariate paths"} - {"weights", "cluster"})
    by_ranks = False
    predictor: LinearPredictor

    def __init__(self, data: SurvivalData, settings: Any) -> None:
        super().__init__(data, settings)
        self.process = process = process_from(settings.process).completed(data.outcome)
        if (process.base is None) == self.is_users:
            raise ValueError("its base does not suit its model")
        self.parameters, self.base = process.parameters, process.base
        self.causes, self.reference = data.outcome.cause_count, np.array(settings.reference)
        self.lists_every_jump = process.density.order >= LISTS_EVERY_JUMP_FROM
        if (cells := len(process.breaks) * len(data.strata) * self.causes) > _MOST_CELLS:
            raise ValueError(
                f"The prior's breaks, in all strata and causes, number {cells:,}; the limit is "
                f"{_MOST_CELLS:,}."
            )
        self.pieces = pieces = data.in_periods
        self.work_per_row = 1 + len(data.cuts)
        self.risk_sets = pieces.risk_sets_cut_at(process.breaks) if cells else pieces.risk_sets
        self.predictor = LinearPredictor(pieces, terms_of(data, settings), self._origins())
        self.predictor.refuse_taken_names(self.learned)
        self._kept: dict[tuple[int, int], Paths] = {}

    def describe(self) -> dict[str, str]:
        parts = self.process.describe()
        if subclass := getattr(self.settings.process, "subclass", None):
            parts |= described(subclass.fields)
        if self.by_ranks and self.predictor.terms:
            parts["likelihood"] = "effects from the ranks (Cox's, if untied); curves given those"
        reference = self.settings.reference_in_words(self.data)
        return parts | ({"baseline at": reference} if reference else {})

    def default_rows(self) -> tuple[Rows, list[str]]:
        return self.settings.reference_rows(self.data), self.data.strata

    def _origins(self) -> list[Origin]:
        offset = np.full(len(self.data.strata), self.settings.reference_offset)
        return [Origin(self.reference[:, None], offset)] * self.causes

    def _level(self, draws: Draws, stratum: int) -> Array | float:
        """The η at which the prior describes the stratum's baseline, as (draw, 1)."""
        return 0.0

    def _baseline(self, stratum: int, cause: int, request: CurveRequest) -> LevyProcess:
        return self.process

    def _added(self, stratum: int, cause: int, request: CurveRequest) -> StepHazard | None:
        """Pseudo-events beside the base, as their cumulative number."""
        return None

    def _paths(self, stratum: int, cause: int, request: CurveRequest) -> Paths:
        found, key = self._kept.get((stratum, cause)), (stratum, cause, request)
        if found is None or found.request != request:
            if len(self._kept) > _MOST_KEPT:
                self._kept.clear()
            sets = self.risk_sets[cause]
            found = Paths(self._baseline(*key), sets, stratum, request, self._added(*key))
            self._kept[stratum, cause] = found
        return found

    def _seen(
        self, paths: Paths, draws: Draws, keys: Array, stratum: int, cause: int, eta: Array
    ) -> Seen:
        return paths.seen(draws, keys, eta)

    @cached_property
    def _ranks(self) -> list[RowLikelihood]:
        return [RankLikelihood(sets) for sets in self.risk_sets]

    @cached_property
    def _likelihoods(self) -> list[RowLikelihood]:
        if self.by_ranks:
            return self._ranks
        whole = CurveRequest(0.0, np.inf)
        by_cause = enumerate(self.risk_sets)
        return [MarginalLikelihood(self._baseline(0, k, whole), sets) for k, sets in by_cause]

    def log_likelihood(self, draws: Draws) -> Array:
        return self.predictor.log_likelihood(draws, self._likelihoods)

    def gradient(self, draws: Draws) -> tuple[float, Draws]:
        return self.predictor.gradient(draws, self._likelihoods)

    def gradients(self, draws: Draws) -> tuple[Array, Draws] | None:
        return None if self.learned else self.predictor.gradients(draws, self._likelihoods)

    def curves(
        self, draws: Draws, rows: Rows, request: CurveRequest, cox_only: bool = False
    ) -> StepCurves:
        if not len(self.data.cuts):
            return self._unchanging(draws, rows, request, cox_only)
        starts = np.append(0.0, self.data.cuts)
        each = rows[np.repeat(np.arange(len(rows)), len(starts))]
        return self._changing(draws, each, starts, request, cox_only)

    def _unchanging(
        self, draws: Draws, rows: Rows, request: CurveRequest, cox_only: bool
    ) -> StepCurves:
        """The jumps are labelled by cause, and go as far as the curves of these rows need them."""
        stratum = int(rows.stratum[0])
        parts, limits, level = [], [], self._level(draws, stratum)
        asked = self.predictor.of(draws, rows, cox_only)
        weights = np.exp(within_range(asked, np.expand_dims(level, -1)))
        for cause in range(self.causes):
            paths, seen = self._paths(stratum, cause, request), None
            keys, lightest = path_keys(draws[PATH_SEED], stratum, cause), weights[..., cause].min(1)
            if not request.from_prior:
                eta = within_range(self.predictor.fitted(draws, cause, paths.rows), level)
                seen = self._seen(paths, draws, keys, stratum, cause, eta)
            jumps, known = paths.draw(draws, keys, seen, lightest, cause)
            parts.append(jumps)
            limits.append(known)
        return StepCurves(reduce(merge, parts), weights, self.causes, np.min(limits, axis=0))

    def curve_along(self, draws: Draws, rows: Rows, starts: Array, request: CurveRequest) -> Curves:
        changes = np.union1d(starts, self.data.cuts)
        in_force = rows[np.searchsorted(starts, changes, "right") - 1]
        return self._changing(draws, in_force, changes, request, False)

    def _changing(
        self, draws: Draws, rows: Rows, starts: Array, request: CurveRequest, cox_only: bool
    ) -> StepCurves:
        """Each curve has a row for each start. A jump takes the weight of the one in force."""
        count = len(rows) // len(starts)
        rows = self.data.design.in_period(rows, np.tile(self.data.period_starts(starts), count))
        each = self._unchanging(draws, rows, request, cox_only)
        label = each.jumps.label + self.causes * np.searchsorted(starts[1:], each.jumps.time)
        jumps = each.jumps._replace(label=label.astype(np.int16))
        weights = each.weights.reshape(count_of(draws), count, -1)
        return StepCurves(jumps, weights, self.causes, each.known_until)

    def baseline_jumps(self, draws: Draws, stratum: int, request: CurveRequest) -> Jumps:
        curves = self.curves(draws, self.default_rows()[0][[stratum]], request, cox_only=True)
        jumps, weights = curves.jumps, curves.weights
        size = jumps.size * weights[jumps.draw, 0, jumps.label]
        return jumps._replace(size=size, label=jumps.label % self.causes)

    def work(self, draws: Draws, stratum: int, request: CurveRequest) -> int:
        each = (self._baseline(stratum, cause, request) for cause in range(self.causes))
        jumps = sum(expected_jumps(process, draws, request) for process in each)
        return self.causes * len(self.pieces.members[stratum]) + jumps

    def _learned_weight(self, draws: Draws) -> Array | float:
        tilt = self.process.at(draws)[1]
        return tilt if np.ptp(tilt, axis=0).any() else 0.0

    def paths(self) -> schema.Paths:
        return current_paths()

    def conditions(self) -> Conditions:
        found = (check_conditions(self.process, sets) for sets in self.risk_sets)
        return max(found, key=lambda conditions: conditions.bias or 0)

    def known_bias(self) -> str:
        a = self.process.density.order
        if self.process.density.kind != COMPOUND or a <= 2 / self.data.outcome.total:
            return ""
        return (
            f"Beta({a:g}, b) jumps make the posterior tend to {1 + a:g} times the true cumulative "
            "hazard. Leave jump= unset, or use beta_process."
        )

    def pull(self, draws: Draws) -> Array:
        beta = self.predictor.coefficients(draws)
        can_tell = 0 < 10 * beta.shape[1] <= len(beta) and (np.ptp(beta, axis=0) > 0).all()
        if self.by_ranks or not (self.is_users and can_tell):
            return super().pull(draws)
        others = {name: np.median(values, axis=0, keepdims=True) for name, values in draws.items()}
        return self.pull_at(beta.mean(axis=0), np.atleast_2d(np.cov(beta.T)), others)

    def pull_at(self, centre: Array, covariance: Array, others: Draws) -> Array:
        """How far the baseline's prior moves each coefficient from where the ranks put it.

        To first order that is the covariance times the slope of the log likelihoods' difference.
        """
        se = np.sqrt(np.diag(covariance))
        values, vectors = np.linalg.eigh(covariance / np.outer(se, se))
        root = (vectors * np.sqrt(values.clip(0))) @ vectors.T
        points = centre + _PULL_REACH * se * np.concatenate([root, -root])
        ranks, likelihoods = self._ranks, self._likelihoods

        def gap(part: slice) -> Array:
            draws = select_draws(others, [0] * len(points[part])) | {"beta": points[part]}
            own, ranked = (self.predictor.log_likelihood(draws, x) for x in (likelihoods, ranks))
            return own - ranked

        gaps = list(in_threads(gap, batches(len(points), _BATCH_VALUES // len(self.pieces))))
        above, below = np.concatenate(gaps).reshape(2, -1)
        return root @ (above - below) / (2 * _PULL_REACH)
