"""Sampling algorithms that serve any law, and the PyMC step methods."""

from .steps import (
    BootstrapStep,
    CensoredPolyaTreeStep,
    ExponentialGammaStep,
    PathSeedStep,
    PolyaTreeStep,
    StickBreakingStep,
)
from .sticks import sticks_needed

__all__ = [
    "BootstrapStep",
    "CensoredPolyaTreeStep",
    "ExponentialGammaStep",
    "PathSeedStep",
    "PolyaTreeStep",
    "StickBreakingStep",
    "sticks_needed",
]
