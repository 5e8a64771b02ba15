"""What to try when a posterior is far from its limit. It depends on the cause."""

import numpy as np
import pandas as pd

from ...core.cox import suited_ties
from ...core.numerics.arrays import Array, select_draws
from ...posterior.fit import Fit

_PULL = 0.25  # standard errors
_NARROWED = 0.87  # of the standard error
_DRAWS = 200
_UNSET = "Leave concentration and base unset, and refit."


def for_coefficients(fit: Fit, table: pd.DataFrame) -> str:
    law = fit.law
    if np.abs(law.pull(fit.draws)).max() > _PULL:
        return f"Your prior for the baseline moves the coefficients. {_UNSET}"
    if table["scale"].min() < _NARROWED or np.abs(_pull_of_their_prior(fit)).max() > _PULL:
        also = " If that does not help, leave concentration and base unset." * law.is_users
        if any(not isinstance(own, float) for own in fit.marginals):
            return (
                "Your coef_prior moves the coefficients, as it is meant to, so their intervals are "
                "not confidence intervals. To check the likelihood alone, refit without it."
            )
        return f"The coefficients' own prior holds them back: raise coef_sd.{also}"
    return (
        "The likelihood itself is skewed, as where a group has few events, and a wider prior would "
        "not help. Report the posterior's interval, which allows for that, and not Wald's."
    )


def _pull_of_their_prior(fit: Fit) -> Array:
    """In posterior sd. Over the posterior, the likelihood's slope balances the prior's."""
    coefficients, slopes = fit.law.predictor.coefficients, []
    beta = coefficients(fit.draws)
    chosen = np.unique(np.linspace(0, fit.count - 1, _DRAWS).astype(int))
    for index in chosen:
        by_variable = fit.law.gradient(select_draws(fit.draws, [index]))[1]
        slopes.append(coefficients({k: v[None] for k, v in by_variable.items()})[0])
    shift = np.atleast_2d(np.cov(beta.T)) @ np.mean(slopes, axis=0)
    # To first order the slope falls with the draw, so this takes out most of the Monte Carlo error.
    return (shift + beta[chosen].mean(axis=0) - beta.mean(axis=0)) / beta.std(axis=0)


def for_curves(fit: Fit, ties: str) -> str:
    law = fit.law
    advice = f"Your prior weighs on the curve. {_UNSET}"
    if bias := law.known_bias():
        advice = bias
    elif law.has_density:
        advice = (
            "A prior with a density smooths the curve, so it need not follow the steps. For "
            "intervals that match the classical ones, use dirichlet_process or beta_process."
        )
    elif not law.is_users:
        advice = (
            "The default prior is already weak, and a weaker one would not help. The limit needs "
            "many events of like size, and fails on few, or where a few rows carry the risk."
        )
    if ties in ("breslow", "efron") and (better := suited_ties(law.data, law.is_robust)) not in (
        "breslow",
        "efron",
    ):
        advice += f' With tied events the reference itself may be at fault: try ties="{better}".'
    return advice
