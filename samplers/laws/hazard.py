"""A Lévy process as the baseline of a Cox model: S_i(t) = S(t)^exp(η_i)."""

from functools import cached_property, reduce
from typing import Any, Self

import numpy as np
from scipy.special import ndtri

from ...core import schema
from ...core.arrays import Array, Draws
from ...core.columns import label
from ...core.curves import Reach
from ...core.custom_process import TabulatedProcess
from ...core.data import SurvivalData
from ...core.design import Rows
from ...core.marginal import Cells, MarginalLikelihood
from ...core.parameters import learned_among
from ...core.processes import (
    BetaProcess,
    BetaStacyProcess,
    CompoundPoisson,
    GammaProcess,
    LevyProcess,
)
from ...core.risk_sets import RiskSets
from ...core.special import linear_predictor
from ...core.step_curves import Jumps, StepCurves, merge
from ..paths import draw_path, expected_jumps
from ..streams import path_keys, uniforms
from .law import Law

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
    a variable of the user's model, stored as "predictor".
    """

    name = "neutral to the right"
    supports = frozenset({"regression", "entry", "causes", "offset", "frailty"})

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

    def to_record(self) -> schema.HazardPrior:
        reference = self.reference.tolist(), self.reference_offset
        return schema.HazardPrior(self.process.to_record(), *reference, self.external)

    @classmethod
    def from_record(cls, data: SurvivalData, record: schema.HazardPrior) -> Self:
        if len(record.reference) != len(data.design.coefficients):
            raise ValueError("its reference row does not match its coefficients")
        kind = next(kind for kind in PROCESSES if kind.saved_as is type(record.process))
        process = kind.from_record(record.process)
        return cls(data, process, record.reference, record.reference_offset, record.external)

    def describe(self) -> dict[str, str]:
        parts = self.process.describe()
        if self.data.design.by_stratum:
            return parts | {"baseline at": "each stratum's mean row"}
        pairs = zip(self.data.design.coefficients, self.reference, strict=True)
        reference = ", ".join(f"{name} = {value:.4g}" for name, value in pairs)
        return parts | ({"baseline at": reference} if reference else {})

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

    @cached_property
    def _likelihoods(self) -> list[MarginalLikelihood]:
        return [MarginalLikelihood(self.process, sets) for sets in self.risk_sets]

    @cached_property
    def _fixed_cells(self) -> list[Cells]:
        return [likelihood.cells({}) for likelihood in self._likelihoods]

    @cached_property
    def _sorted_rows(self) -> list[Rows]:
        return [self._centred(self.data.rows, sets.order) for sets in self.risk_sets]

    def _centred(self, rows: Rows, order: Array) -> Rows:
        design = np.take(rows.design, order, axis=1)
        design -= self.reference[:, None]
        offset = rows.offset[order] - self.reference_offset
        return Rows(design, offset, rows.stratum[order], rows.cluster[order])

    def _cells(self, draws: Draws, cause: int) -> Cells:
        return self._likelihoods[cause].cells(draws) if self.learned else self._fixed_cells[cause]

    def _predictor(self, draws: Draws, cause: int, rows: Rows, part: slice) -> Array:
        """η of some centred rows, without a predictor of the user's."""
        count, size = len(next(iter(draws.values()))), len(self.reference)
        beta = draws["beta"][:, cause * size : (cause + 1) * size] if size else np.zeros((count, 0))
        beta = np.array(beta, dtype=float, order="C")
        eta = linear_predictor(beta, rows.design, rows.offset, int(part.start), int(part.stop))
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
        parts = [
            likelihood(self.fitted_predictor(draws, cause), self._cells(draws, cause))
            for cause, likelihood in enumerate(self._likelihoods)
        ]
        return np.sum(parts, axis=0)

    def gradient(self, draws: Draws) -> tuple[float, Draws]:
        total, by_beta, by_row = 0.0, [], np.zeros(len(self.data))
        for cause, likelihood in enumerate(self._likelihoods):
            eta, cells = self.fitted_predictor(draws, cause), self._cells(draws, cause)
            value, gradient = likelihood.with_gradient(eta, cells)
            total += value
            by_beta.append(np.einsum("ij,j->i", self._sorted_rows[cause].design, gradient))
            by_row[self.risk_sets[cause].order] += gradient
        gradients = {"beta": np.concatenate(by_beta), "predictor": by_row}
        if self.data.design.clusters:
            gradients["frailty"] = np.bincount(self.data.rows.cluster, by_row)
        return total, gradients

    def weights(self, draws: Draws, rows: Rows) -> Array:
        """exp(η) of any rows, as (draw, row, cause). A user's own η is in "new_predictor"."""
        centred, whole = self._centred(rows, np.arange(len(rows))), slice(0, len(rows))
        eta = np.stack([self._predictor(draws, k, centred, whole) for k in range(self.causes)], -1)
        if "new_predictor" in draws:
            eta += draws["new_predictor"][..., None]
        return np.exp(np.clip(eta, -690, 690))

    def curves(self, draws: Draws, rows: Rows, reach: Reach, prior: bool = False) -> StepCurves:
        weights = self.weights(draws, rows)
        jumps, known_until = self.jumps(draws, int(rows.stratum[0]), reach, weights, prior)
        return StepCurves(jumps, weights, self.causes, known_until)

    def jumps(
        self, draws: Draws, stratum: int, reach: Reach, weights: Array, prior: bool
    ) -> tuple[Jumps, Array]:
        """The baselines' jumps, labelled by cause, as far as curves of these weights need them."""
        parts, limits = [], []
        for cause, sets in enumerate(self.risk_sets):
            eta = None if prior else self.fitted_predictor(draws, cause, sets.rows_of(stratum))
            keys = path_keys(draws["path_seed"], stratum, cause)
            lightest = weights[:, :, cause].min(axis=1)
            jumps, known = draw_path(self.process, draws, keys, sets, stratum, eta, reach, lightest)
            jumps.label[:] = cause
            parts.append(jumps)
            limits.append(known)
        return reduce(merge, parts), np.min(limits, axis=0)

    def work(self, draws: Draws, stratum: int, reach: Reach) -> int:
        jumps = expected_jumps(self.process, draws, reach)
        return self.causes * (len(self.data.members[stratum]) + jumps)

    def default_rows(self) -> tuple[Rows, list[str]]:
        rows, labels = super().default_rows()
        design = np.repeat(self.reference[:, None], len(rows), axis=1)
        return Rows(design, rows.offset + self.reference_offset, rows.stratum, rows.cluster), labels
