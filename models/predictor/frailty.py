"""The term of a normal log frailty for each cluster, which acts on all causes alike."""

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
from ...samplers.spec import Prior
from ..graph.priors import NotCentred, PositivePrior
from .linear import PriorChoices, Term

_MOST_SHOWN_CLUSTERS = 20
_MOST_RELATED = 150  # clusters; among more, each is a small part of every risk set
_NEW_CLUSTER_STREAM = -2


class Frailty(Term):
    has_funnel = True

    def __init__(self, data: SurvivalData) -> None:
        coords = {"cluster": [label(level) for level in data.design.clusters]}
        self.variables = {
            "frailty": Variable(coords, shown=len(data.design.clusters) <= _MOST_SHOWN_CLUSTERS),
            "frailty_sd": Variable(positive=True),
            "frailty_z": Variable(coords, shown=False, needed=False),
        }

    def add_to(self, eta: Array, draws: Draws, rows: Rows, cause: int) -> None:
        eta += draws["frailty"][:, rows.cluster.clip(0)] * (rows.cluster >= 0)
        if (rows.cluster == -1).any():
            keys = path_keys(draws[PATH_SEED], _NEW_CLUSTER_STREAM)
            new = draws["frailty_sd"][:, None] * ndtri(uniforms(keys, np.zeros(1, np.int64)))
            eta += new * (rows.cluster == -1)
        if (at_node := rows.cluster < -1).any():
            nodes = NODES[NODE_CODES[0] - rows.cluster[at_node]]
            eta[:, at_node] += draws["frailty_sd"][:, None] * nodes

    def gradient(self, draws: Draws, rows: Rows, cause: int, by_row: Array) -> Draws:
        return {"frailty": np.bincount(rows.cluster, by_row)}

    def prior(self, choices: PriorChoices) -> Prior:
        given = pm.HalfNormal.dist(1.0) if choices.frailty_sd is None else choices.frailty_sd
        count = self.variables["frailty"].shape[0]
        layout = (1, 1, count) if count <= _MOST_RELATED else (1, count, 1)
        return NotCentred(
            "frailty", PositivePrior("frailty_sd", pt.as_tensor(given)), layout, ("cluster",)
        )
