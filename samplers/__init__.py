"""Sampling algorithms that serve any law, and the PyMC step methods."""

from .steps import (
    CensoredPolyaTreeStep,
    ExponentialGammaStep,
    PathSeedStep,
    PolyaTreeStep,
    StickBreakingStep,
)
from .sticks import sticks_needed

__all__ = [
    "CensoredPolyaTreeStep",
    "ExponentialGammaStep",
    "PathSeedStep",
    "PolyaTreeStep",
    "StickBreakingStep",
    "sticks_needed",
]
