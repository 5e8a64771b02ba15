"""One factory for each prior. Each takes a formula and a frame, and returns a `pm.Model`."""

from .bootstrap.factory import bayesian_bootstrap
from .exponential.factory import exponential_gamma
from .levy.factory import (
    beta_process,
    compound_poisson,
    gamma_process,
    neutral_to_the_right,
    proportional_hazards,
)
from .observables.factory import observable_dirichlet
from .smooth.factory import smooth_hazard
from .sticks.factory import dirichlet_process, stick_breaking
from .trees.factory import polya_tree

__all__ = [
    "bayesian_bootstrap",
    "beta_process",
    "compound_poisson",
    "dirichlet_process",
    "exponential_gamma",
    "gamma_process",
    "neutral_to_the_right",
    "observable_dirichlet",
    "polya_tree",
    "proportional_hazards",
    "smooth_hazard",
    "stick_breaking",
]
