"""Bernstein–von Mises diagnostics, model checks, simulation studies and classical estimators."""

from ..core.cox import cox
from ..core.estimators import aalen_johansen, kaplan_meier, nelson_aalen
from ..core.turnbull import turnbull
from .bvm.check import bernstein_von_mises
from .bvm.exponential_limit import exponential_total_variation, plot_exponential_limit
from .bvm.parametric import normal_limit
from .bvm.plots import plot_curve_limit, plot_normal_limit
from .concentration_path import plot_concentration_path
from .hazard_trend import proportional_hazards
from .imputations import (
    dirichlet_mixture,
    minimal_imputations,
    minimal_order,
    small_concentration_limit,
)
from .predictive_check import plot_predictive_survival
from .prior_checks import prior_sensitivity, process_conditions
from .prior_plot import plot_prior_posterior
from .simulation.scenario import Scenario
from .simulation.study import plot_study, simulation_study
from .susarla import susarla_van_ryzin
from .validation.folds import cross_validate
from .validation.report import validate

__all__ = [
    "Scenario",
    "aalen_johansen",
    "bernstein_von_mises",
    "cox",
    "cross_validate",
    "dirichlet_mixture",
    "exponential_total_variation",
    "kaplan_meier",
    "minimal_imputations",
    "minimal_order",
    "nelson_aalen",
    "normal_limit",
    "plot_concentration_path",
    "plot_curve_limit",
    "plot_exponential_limit",
    "plot_normal_limit",
    "plot_predictive_survival",
    "plot_prior_posterior",
    "plot_study",
    "prior_sensitivity",
    "process_conditions",
    "proportional_hazards",
    "simulation_study",
    "small_concentration_limit",
    "susarla_van_ryzin",
    "turnbull",
    "validate",
]
