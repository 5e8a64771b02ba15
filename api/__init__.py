"""Bayesian nonparametric survival analysis for PyMC."""

from . import diagnostics, models, samplers
from .core import datasets
from .core.numerics.messages import DataWarning, PriorWarning, SamplingWarning
from .core.numerics.progress import hide_progress
from .models import processes
from .models.predictor.custom import CustomTerm
from .models.trees.distribution import PolyaTree
from .posterior.bands import band, contrast
from .posterior.description import describe_prior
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
from .posterior.jump_list import jumps
from .posterior.newdata import CovariatePath, Predictor
from .posterior.plots.curves import plot_cumulative_hazard, plot_cumulative_incidence, plot_survival
from .posterior.population import Population
from .posterior.predictive import posterior_predictive
from .posterior.sampling import sample
from .posterior.scores import compare, compute_log_likelihood, loo
from .posterior.tables import summary, survival_table

__all__ = [
    "CovariatePath",
    "CustomTerm",
    "DataWarning",
    "PolyaTree",
    "Population",
    "Predictor",
    "PriorWarning",
    "SamplingWarning",
    "band",
    "censoring_survival",
    "compare",
    "compute_log_likelihood",
    "contrast",
    "cumulative_hazard",
    "cumulative_incidence",
    "datasets",
    "density",
    "describe_prior",
    "diagnostics",
    "hazard",
    "hide_progress",
    "jumps",
    "loo",
    "median_residual_life",
    "models",
    "plot_cumulative_hazard",
    "plot_cumulative_incidence",
    "plot_survival",
    "posterior_predictive",
    "processes",
    "quantile",
    "rmst",
    "sample",
    "samplers",
    "summary",
    "survival",
    "survival_table",
]
