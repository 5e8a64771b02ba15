"""Bayesian nonparametric survival analysis for PyMC."""

from . import diagnostics, models, samplers
from .core import datasets, processes
from .core.notices import DataWarning, PriorWarning, SamplingWarning
from .posterior.bands import band, contrast
from .posterior.fit import describe_prior
from .posterior.functionals import (
    censoring_survival,
    cumulative_hazard,
    cumulative_incidence,
    density,
    hazard,
    median_residual_life,
    quantile,
    rmst,
    survival,
)
from .posterior.newdata import CovariatePath, Population, Predictor
from .posterior.sampling import sample
