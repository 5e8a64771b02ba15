"""The term that a user's own PyMC model supplies, as a value for each fitted row."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm

from ...core.data.design import Rows
from ...core.data.survival_data import SurvivalData
from ...core.law import Variable
from ...core.numerics.arrays import Array, Draws
from ...samplers.spec import Prior
from .linear import PriorChoices, Term


class Supplied(Term):
    """It is 0 for new rows, whose draws the user passes as their offset."""

    is_supplied, is_centred = True, False

    def __init__(self, data: SurvivalData) -> None:
        self.variables = {"predictor": Variable.latent({"row": data.positions})}

    def add_to(self, eta: Array, draws: Draws, rows: Rows, cause: int) -> None:
        eta += draws["predictor"][:, rows.fitted] * (rows.fitted >= 0)

    def gradients(self, draws: Draws, rows: Rows, cause: int, by_row: Array) -> Draws:
        return {"predictor": np.array([np.bincount(rows.fitted, own) for own in by_row])}

    def prior(self, choices: PriorChoices) -> Prior:
        return _InTheModel(choices.supplied)


@dataclass
class _InTheModel(Prior):
    eta: Any

    def describe(self) -> dict[str, str]:
        return {}

    def add_to_model(self) -> dict[str, Any]:
        return {"predictor": pm.Deterministic("predictor", self.eta, dims="row")}
