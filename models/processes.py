"""The Lévy processes that `neutral_to_the_right` and `proportional_hazards` take."""

from ..core.parameters import Piecewise
from .levy.custom import CustomProcess
from .levy.processes import (
    BetaProcess,
    BetaStacyProcess,
    CompoundPoisson,
    GammaProcess,
    LevyProcess,
)

__all__ = [
    "BetaProcess",
    "BetaStacyProcess",
    "CompoundPoisson",
    "CustomProcess",
    "GammaProcess",
    "LevyProcess",
    "Piecewise",
]
