"""A Lévy process as the baseline of a Cox model: S_i(t) = S(t)^exp(η_i)."""

from copy import copy
from functools import cached_property, reduce
from typing import Any, Self

import numpy as np
from scipy.special import ndtri

from ...core import schema
from ...core.bases.distributions import StepHazard
from ...core.curves.interface import CurveRequest
from ...core.curves.steps import Jumps, StepCurves, merge
from ...core.data.columns import label
from ...core.data.design import Rows
from ...core.data.risk_sets import RiskSets
from ...core.data.survival_data import SurvivalData
from ...core.law import Law
from ...core.likelihoods.ranks import RankLikelihood
from ...core.numerics.arrays import Array, Draws
from ...core.numerics.streams import path_keys, uniforms
from ...core.numerics.vector_maths import times_design
from ...core.parameters import learned_among
from .custom import TabulatedProcess
from .engine.marginal import Cells, MarginalLikelihood
from .engine.paths import draw_path, expected_jumps, within_range
from .processes import BetaProcess, BetaStacyProcess, CompoundPoisson, GammaProcess, LevyProcess

PROCESSES: tuple[type[LevyProcess], ...] = (
    BetaProcess,
    GammaProcess,
    BetaStacyProcess,
    CompoundPoisson,
    TabulatedProcess,
)
_MOST_SHOWN_CLUSTERS = 20
_MOST_CELLS = 20_000_000
_NEW_CLUSTER_STREAM = -2


class HazardLaw(Law):
    """Each cause has its own baseline in each stratum, and its own coefficients.

    η is 0 at the covariates `reference` and the offset `reference_offset`. With `external`, η is
    a variable of the user's model, stored as "predictor". With `by_ranks`, η is learned from the
    ranks alone, and the curves are drawn given η.
    """

    name = "neutral to the right"
    supports = frozenset({"regression", "entry", "causes", "offset", "frailty"})
    by_ranks = False

    def __init__(
        self,
        data: SurvivalData,
        process: LevyProcess,
        reference: Any = (),
        reference_offset: float = 0.0,
        external: bool = False,
    ) -> None:
        self.data, self.process, self.external = data, process, external
        self.reference, self.reference_offset = np.array(reference, float), reference_offset
        self.causes = data.outcome.cause_count
        if (cells := len(process.breaks) * len(data.strata) * self.causes) > _MOST_CELLS:
            raise ValueError(
                f"The prior's breaks, in all strata and causes, number {cells:,}; the limit is "
                f"{_MOST_CELLS:,}."
            )

    def to_record(self) -> Any:
        reference = self.reference.tolist(), self.reference_offset
        return schema.HazardPrior(self.process.to_record(), *reference, self.external)

    @classmethod
    def from_record(cls, data: SurvivalData, record: Any) -> Self:
        kind = next(kind for kind in PROCESSES if kind.saved_as is type(record.process))
        process = kind.from_record(record.process)
        return cls(data, process, *cls.reference_in(record, data), record.external)

    @staticmethod
    def reference_in(record: Any, data: SurvivalData) -> tuple[list[float], float]:
        if len(record.reference) != len(data.design.coefficients):
            raise ValueError("its reference row does not match its coefficients")
        return record.reference, record.reference_offset

    def describe(self) -> dict[str, str]:
        parts = self.process.describe()
        if self.by_ranks and self.dims.keys() & {"beta", "predictor", "frailty"}:
            parts["likelihood"] = "effects from the ranks (Cox's, if untied); curves given those"
        if self.data.design.by_stratum:
            return parts | {"baseline at": "each stratum's mean row"}
        pairs = zip(self.data.design.coefficients, self.reference, strict=True)
        reference = ", ".join(f"{name} = {value:.4g}" for name, value in pairs)
        return parts | ({"baseline at": reference} if reference else {})

    def with_ranks(self) -> Self:
        """The same law, with η learned from the ranks. It shares the sorted rows."""
        _ = self._sorted_rows
        twin = copy(self)
        twin.by_ranks = True
        return twin

    @property
    def coefficients(self) -> list[str]:
        names, causes = self.data.design.coefficients, self.data.outcome.causes
        return [f"{name} (cause {cause})" for cause in causes for name in names] or names

    @cached_property
    def learned(self) -> list[str]:
        return learned_among(self.process.parameters, self.process.base)

    @property
    def dims(self) -> dict[str, tuple[str, ...]]:
        dims: dict[str, tuple[str, ...]] = dict.fromkeys(("path_seed", *self.learned), ())
        if len(self.reference):
            dims["beta"] = ("coef",)
        if self.external:
            dims["predictor"] = ("row",)
        if self.data.design.clusters:
            dims |= {"frailty": ("cluster",), "frailty_sd": ()}
        return dims

    @property
    def positive(self) -> list[str]:
        return [*self.learned, "frailty_sd"]

    @property
    def inner(self) -> list[str]:
        many = ["frailty"] * (len(self.data.design.clusters) > _MOST_SHOWN_CLUSTERS)
        return ["path_seed", "predictor", "frailty_z", *many]

    @property
    def coords(self) -> dict[str, Any]:
        clusters = [label(level) for level in self.data.design.clusters]
        rows: Any = self.data.positions if self.external else []
        coords = {"coef": self.coefficients, "cluster": clusters, "row": rows}
        return {dim: labels for dim, labels in coords.items() if len(labels)}

    @cached_property
    def risk_sets(self) -> list[RiskSets]:
        rows, strata = self.data.rows, len(self.data.strata)
        return [
            RiskSets(self.data.outcome, rows.stratum, strata, cause + 1, self.process.breaks)
            for cause in range(self.causes)
        ]

    def _origin(self, cause: int, stratum: Array) -> tuple[Array, Array | float]:
        """The covariates, as (coefficient, row or 1), and the offset that η is measured from."""
        return self.reference[:, None], self.reference_offset

    def _level(self, draws: Draws, stratum: int) -> Array | float:
        """The η at which the prior describes the stratum's baseline, as (draw, 1)."""
        return 0.0

    def _baseline(self, stratum: int, cause: int, request: CurveRequest) -> LevyProcess:
        return self.process

    def _added(self, stratum: int, cause: int, request: CurveRequest) -> StepHazard | None:
        """Pseudo-events beside the base, as their cumulative number."""
        return None

    @cached_property
    def _likelihoods(self) -> list[MarginalLikelihood]:
        return [
            MarginalLikelihood(self._baseline(0, cause, CurveRequest(0.0, np.inf)), sets)
            for cause, sets in enumerate(self.risk_sets)
        ]

    @cached_property
    def _fixed_cells(self) -> list[Cells]:
        return [likelihood.cells({}) for likelihood in self._likelihoods]

    @cached_property
    def _sorted_rows(self) -> list[Rows]:
        rows = self.data.rows
        return [self._centred(rows, k, sets.order) for k, sets in enumerate(self.risk_sets)]

    def _centred(self, rows: Rows, cause: int, order: Array) -> Rows:
        design, stratum = np.take(rows.design, order, axis=1), rows.stratum[order]
        covariates, offset = self._origin(cause, stratum)
        design -= covariates
        return Rows(design, rows.offset[order] - offset, stratum, rows.cluster[order])

    def _cells(self, draws: Draws, cause: int) -> Cells:
        return self._likelihoods[cause].cells(draws) if self.learned else self._fixed_cells[cause]

    def _predictor(self, draws: Draws, cause: int, rows: Rows, part: slice) -> Array:
        """η of some centred rows, without a predictor of the user's."""
        count, size = len(next(iter(draws.values()))), len(self.reference)
        beta = draws["beta"][:, cause * size : (cause + 1) * size] if size else np.zeros((count, 0))
        beta = np.array(beta, dtype=float, order="C")
        eta = times_design(beta, rows.design, rows.offset, int(part.start), int(part.stop))
        if self.data.design.clusters:
            cluster = rows.cluster[part]
            eta += draws["frailty"][:, cluster] * (cluster >= 0)
            if (cluster < 0).any():
                keys = path_keys(draws["path_seed"], _NEW_CLUSTER_STREAM)
                new = draws["frailty_sd"][:, None] * ndtri(uniforms(keys, np.zeros(1, np.int64)))
                eta += new * (cluster < 0)
        return eta

    def fitted_predictor(self, draws: Draws, cause: int = 0, part: slice | None = None) -> Array:
        """η of the data's own rows, in the order of the cause's risk sets."""
        part = part or slice(0, len(self.data))
        eta = self._predictor(draws, cause, self._sorted_rows[cause], part)
        if self.external:
            eta += draws["predictor"][:, self.risk_sets[cause].order[part]]
        return eta

    def log_likelihood(self, draws: Draws) -> Array:
        parts = []
        for cause, sets in enumerate(self.risk_sets):
            eta = self.fitted_predictor(draws, cause)
            if self.by_ranks:
                parts.append(RankLikelihood(sets)(eta))
            else:
                parts.append(self._likelihoods[cause](eta, self._cells(draws, cause)))
        return np.sum(parts, axis=0)

    def gradient(self, draws: Draws) -> tuple[float, Draws]:
        total, by_beta, by_row = 0.0, [], np.zeros(len(self.data))
        for cause, sets in enumerate(self.risk_sets):
            eta = self.fitted_predictor(draws, cause)
            if self.by_ranks:
                value, gradient = RankLikelihood(sets).with_gradient(eta)
            else:
                cells = self._cells(draws, cause)
                value, gradient = self._likelihoods[cause].with_gradient(eta, cells)
            total += value
            by_beta.append(np.einsum("ij,j->i", self._sorted_rows[cause].design, gradient))
            by_row[sets.order] += gradient
        gradients = {"beta": np.concatenate(by_beta), "predictor": by_row}
        if self.data.design.clusters:
            gradients["frailty"] = np.bincount(self.data.rows.cluster, by_row)
        return total, gradients

    def weights(self, draws: Draws, rows: Rows) -> Array:
        """exp(η) of rows of one stratum, as (draw, row, cause).

        A user's own η is in "new_predictor".
        """
        order, whole, parts = np.arange(len(rows)), slice(0, len(rows)), []
        shift = draws.get("new_predictor", 0.0) - self._level(draws, int(rows.stratum[0]))
        for cause in range(self.causes):
            parts.append(self._predictor(draws, cause, self._centred(rows, cause, order), whole))
        return np.exp(within_range(np.stack(parts, -1) + np.expand_dims(shift, -1)))

    def curves(
        self, draws: Draws, rows: Rows, request: CurveRequest, prior: bool = False
    ) -> StepCurves:
        weights = self.weights(draws, rows)
        jumps, known_until = self.jumps(draws, int(rows.stratum[0]), request, weights, prior)
        return StepCurves(jumps, weights, self.causes, known_until)

    def jumps(
        self, draws: Draws, stratum: int, request: CurveRequest, weights: Array, prior: bool
    ) -> tuple[Jumps, Array]:
        """The baselines' jumps, labelled by cause, as far as curves of these weights need them."""
        parts, limits, level = [], [], self._level(draws, stratum)
        for cause, sets in enumerate(self.risk_sets):
            rows, eta = sets.rows_of(stratum), None
            if not prior:
                eta = within_range(self.fitted_predictor(draws, cause, rows), level)
            jumps, known = draw_path(
                self._baseline(stratum, cause, request),
                draws,
                path_keys(draws["path_seed"], stratum, cause),
                sets,
                stratum,
                eta,
                request,
                weights[:, :, cause].min(axis=1),
                self._added(stratum, cause, request),
            )
            jumps.label[:] = cause
            parts.append(jumps)
            limits.append(known)
        return reduce(merge, parts), np.min(limits, axis=0)

    def work(self, draws: Draws, stratum: int, request: CurveRequest) -> int:
        jumps = expected_jumps(self._baseline(stratum, 0, request), draws, request)
        return self.causes * (len(self.data.members[stratum]) + jumps)

    def default_rows(self) -> tuple[Rows, list[str]]:
        return self.rows_at(self.reference, self.reference_offset), self.data.strata
