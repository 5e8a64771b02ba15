"""Bayesian nonparametric survival analysis for PyMC."""

from . import diagnostics, models, samplers
from .core import datasets
from .core.numerics.messages import DataWarning, PriorWarning, SamplingWarning
from .core.numerics.progress import hide_progress
from .models import processes
from .models.predictor.custom import CustomTerm
from .models.smooth.life_table import LifeTable
from .models.trees.distribution import PolyaTree
from .posterior.bands import band, contrast, tidy
from .posterior.description import describe_prior
from .posterior.forecasts.forecast import forecast
from .posterior.forest import forest_table
from .posterior.functionals import (
    censoring_survival,
    cumulative_hazard,
    cumulative_incidence,
    cure_fraction,
    density,
    excess_hazard,
    hazard,
    median_residual_life,
    quantile,
    relative_survival,
    rmst,
    survival,
    time_lost,
)
from .posterior.histories import mean_events, state_occupancy, time_in_state, transition_table
from .posterior.jump_list import jumps
from .posterior.newdata import AverageCluster, CovariatePath, Predictor
from .posterior.plots.curves import plot_cumulative_hazard, plot_cumulative_incidence, plot_survival
from .posterior.plots.forest import plot_forest
from .posterior.plots.histories import plot_mean_events, plot_state_occupancy
from .posterior.plots.rates import plot_hazard, plot_hazard_ratio
from .posterior.population import Population
from .posterior.predictive import posterior_predictive
from .posterior.ratios import hazard_ratio
from .posterior.sampling import sample
from .posterior.scores import compare, compute_log_likelihood, loo
from .posterior.tables import summary, survival_table

__all__ = [
    "AverageCluster",
    "CovariatePath",
    "CustomTerm",
    "DataWarning",
    "LifeTable",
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
    "cure_fraction",
    "datasets",
    "density",
    "describe_prior",
    "diagnostics",
    "excess_hazard",
    "forecast",
    "forest_table",
    "hazard",
    "hazard_ratio",
    "hide_progress",
    "jumps",
    "loo",
    "mean_events",
    "median_residual_life",
    "models",
    "plot_cumulative_hazard",
    "plot_cumulative_incidence",
    "plot_forest",
    "plot_hazard",
    "plot_hazard_ratio",
    "plot_mean_events",
    "plot_state_occupancy",
    "plot_survival",
    "posterior_predictive",
    "processes",
    "quantile",
    "relative_survival",
    "rmst",
    "sample",
    "samplers",
    "state_occupancy",
    "summary",
    "survival",
    "survival_table",
    "tidy",
    "time_in_state",
    "time_lost",
    "transition_table",
]
