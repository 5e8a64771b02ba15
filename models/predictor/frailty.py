"""A normal log frailty for each cluster. It acts on all causes alike, but for terminal events."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.special import ndtri

from ...core.curves.clusters import NODE_CODES, NODES
from ...core.data.columns import label
from ...core.data.design import Rows
from ...core.data.survival_data import SurvivalData
from ...core.law import PATH_SEED, Variable
from ...core.numerics.arrays import Array, Draws
from ...core.numerics.streams import path_keys, uniforms
from ...samplers.spec import CompiledPrior, Prior
from ..graph.priors import HalfNormalPrior, NotCentred, PositivePrior, normal_log_density
from .linear import PriorChoices, Term

_MOST_SHOWN_CLUSTERS = 20
_MOST_RELATED = 150  # clusters; among more, each is a small part of every risk set
_NEW_CLUSTER_STREAM = -2
_POWER = "frailty_power"
_POWER_MEAN = 0.5  # between a death that is unrelated, and one that shares all of the frailty


class Frailty(Term):
    has_funnel = True

    def __init__(self, data: SurvivalData) -> None:
        coords = {"cluster": [label(level) for level in data.design.clusters]}
        self.variables = {
            "frailty": Variable(coords, shown=len(data.design.clusters) <= _MOST_SHOWN_CLUSTERS),
            "frailty_sd": Variable(positive=True),
            "frailty_z": Variable(coords, shown=False, judged=False, needed=False),
        }

    def add_to(self, eta: Array, draws: Draws, rows: Rows, cause: int) -> None:
        eta += self.of_rows(draws, rows)

    def of_rows(self, draws: Draws, rows: Rows) -> Array:
        if rows.cluster.min() >= 0:
            return draws["frailty"].take(rows.cluster, axis=1)
        eta = draws["frailty"][:, rows.cluster.clip(0)] * (rows.cluster >= 0)
        if (rows.cluster == -1).any():
            keys = path_keys(draws[PATH_SEED], _NEW_CLUSTER_STREAM)
            new = draws["frailty_sd"][:, None] * ndtri(uniforms(keys, np.zeros(1, np.int64)))
            eta += new * (rows.cluster == -1)
        if (at_node := rows.cluster < -1).any():
            nodes = NODES[NODE_CODES[0] - rows.cluster[at_node]]
            eta[:, at_node] += draws["frailty_sd"][:, None] * nodes
        return eta

    def gradients(self, draws: Draws, rows: Rows, cause: int, by_row: Array) -> Draws:
        (size,) = self.variables["frailty"].shape
        return {"frailty": np.array([np.bincount(rows.cluster, own, size) for own in by_row])}

    def prior(self, choices: PriorChoices) -> Prior:
        name, given = "frailty_sd", choices.frailty_sd
        sd = (
            HalfNormalPrior(name, 1.0)
            if given is None
            else PositivePrior(name, pt.as_tensor(given))
        )
        count = self.variables["frailty"].shape[0]
        layout = (1, 1, count) if count <= _MOST_RELATED else (1, count, 1)
        return NotCentred("frailty", sd, layout, ("cluster",))


class TerminalFrailty(Term):
    """Makes the frailty of repeated events act on each terminal cause by a power that is learned.

    Those with many events may or may not die sooner, and the mean count depends on which.
    """

    def __init__(self, data: SurvivalData, frailty: Frailty) -> None:
        self.frailty, causes = frailty, data.outcome.causes
        self.causes = [k for k in range(len(causes)) if k not in data.repeated]
        self.variables = {_POWER: Variable({"terminal": [causes[k] for k in self.causes]})}

    def add_to(self, eta: Array, draws: Draws, rows: Rows, cause: int) -> None:
        if cause in self.causes:
            power = draws[_POWER][:, self.causes.index(cause), None]
            eta += (power - 1) * self.frailty.of_rows(draws, rows)

    def gradients(self, draws: Draws, rows: Rows, cause: int, by_row: Array) -> Draws:
        if cause not in self.causes:
            return {}
        by_cluster = self.frailty.gradients(draws, rows, cause, by_row)["frailty"]
        place, by_power = self.causes.index(cause), np.zeros(draws[_POWER].shape)
        by_power[:, place] = (draws["frailty"] * by_cluster).sum(axis=1)
        return {"frailty": (draws[_POWER][:, place, None] - 1) * by_cluster, _POWER: by_power}

    def prior(self, choices: PriorChoices) -> Prior:
        return _PowerPrior(np.zeros(len(self.causes)))


@dataclass
class _PowerPrior(CompiledPrior):
    """The joint mode is far out, where frailties foretell each death, so it is not sought."""

    start: Array
    is_standardised = True

    def describe(self) -> dict[str, str]:
        return {_POWER: f"Normal({_POWER_MEAN:g}, 1)"}

    def values(self, z: Array) -> Draws:
        return {_POWER: _POWER_MEAN + z}

    def log_density(self, z: Array) -> Array:
        return normal_log_density(z, 1.0)

    def gradient(self, z: Array, slope: Array) -> Array:
        return slope - z

    def add_to_model(self) -> dict[str, Any]:
        return {_POWER: pm.Normal(_POWER, _POWER_MEAN, 1.0, dims="terminal")}
