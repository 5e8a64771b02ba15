"""Bernstein–von Mises diagnostics, model checks, simulation studies and classical estimators."""

from ..core.cox import cox
from ..core.estimators import aalen_johansen, kaplan_meier, nelson_aalen
