"""One factory for each prior. Each takes a formula and a frame, and returns a `pm.Model`."""

from .hazard import (
    beta_process,
    compound_poisson,
    gamma_process,
    neutral_to_the_right,
    proportional_hazards,
)

__all__ = [
    "beta_process",
    "compound_poisson",
    "gamma_process",
    "neutral_to_the_right",
    "proportional_hazards",
]
