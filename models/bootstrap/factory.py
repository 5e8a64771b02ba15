"""The factory of the Bayesian bootstrap."""

from collections.abc import Mapping

import msgspec
import numpy as np
import pymc as pm

from ...core.bases.pseudo_events import RULE
from ...core.data.frames import FrameLike
from ...core.data.intake import Missing, read
from ...core.data.support import declare
from ...core.numerics.messages import DataWarning, PriorWarning, rows_at, warn
from ...samplers.log_density import LogDensity
from ...samplers.spec import ModelSpec
from ..cautions import warn_of_histories, warn_of_separation, warn_without_events
from ..graph.assembly import build_model
from ..levy.settings import ReferenceSettings
from ..predictor.coefficients import Coefficients
from ..predictor.given_prior import CoefPrior
from ..predictor.linear import PriorChoices
from ..predictor.normal_prior import zero_mean_prior
from ..predictor.regression import ReferenceRow, regression_for
from .effects import WeightedCox, as_density
from .law import BootstrapLaw, SolvedBootstrapLaw

_BOOTSTRAP = declare("bayesian_bootstrap", BootstrapLaw.supports)
_SHARED_RULE = msgspec.structs.replace(RULE, at_start=0.75)
"""Chosen by coverage. The arms of a regression share it, and their events may be heavy or clump."""
_FEWEST_CLUSTERS = 5
_LARGEST_SHARE, _LARGE_GROUP = 1 / 3, 50


def bayesian_bootstrap(
    formula: str,
    data: FrameLike,
    *,
    weights: str | None = None,
    counts: str | None = None,
    coef_sd: float | Mapping[str, float] | None = None,
    coef_prior: CoefPrior | None = None,
    reference: ReferenceRow | None = None,
    subject: str | None = None,
    missing: Missing = "raise",
) -> pm.Model:
    """A Dirichlet process on whole subjects or clusters, whose spread is the robust one.

    Each draw gives every subject or cluster a random weight, and takes the weighted Cox
    coefficients and product limit. The hazard ratios compare populations, and not the members of
    one cluster.

    Parameters
    ----------
    formula
        Such as "Surv(time, event) ~ arm + cluster(site)" for a regression, or "~ strata(arm)" for
        a curve in each group. The outcome may have entry times, or be `CompetingRisks` or
        `Transition`.
    weights
        The column of sampling or propensity weights. Only their ratios matter, and they are taken
        as known.
    counts
        The column that says how many subjects each row stands for.
    subject
        The column that ties a subject's start-stop rows together, so that they share one weight.
        Events may then repeat, and depend on each other in any way.
    coef_sd, coef_prior, reference, missing
        As in `neutral_to_the_right`.
    """
    found = read(formula, data, _BOOTSTRAP, missing, subject, counts=counts, weights=weights)
    if found.recurs and found.subject_counts.sum() <= 1:
        raise ValueError(
            "There is one subject, and a robust spread comes from how subjects differ. For the "
            "events of one unit as a Poisson process, fit smooth_hazard without subject=."
        )
    choices = PriorChoices(coef_sd, coef_prior=coef_prior, within_strata=True)
    choices.require_terms(found)
    regression = msgspec.structs.asdict(regression_for(found, reference, (), external=False))
    warn_without_events(found)
    warn_of_histories(found, is_robust=True)
    found.warn_of_gaps()
    estimate = []
    if found.design.coefficients:
        pieces = found.in_periods
        warn_of_separation(pieces)
        plain, prior = WeightedCox(pieces), zero_mean_prior(pieces, None, within_strata=True)
        mode = prior.near_the_mode(as_density(plain.with_gradient)).mode
        plain.refuse_overflow(mode)
        estimate = mode.tolist()
    rule = _SHARED_RULE if estimate and (found.needs_robust_errors or found.recurs) else RULE
    settings = ReferenceSettings("beta", rule, True, estimate, **regression)
    law = BootstrapLaw(found, settings)
    spec = ModelSpec(law)
    if estimate and (coef_sd is not None or choices.has_coef_prior):
        likelihood = LogDensity(law.log_likelihood, law.gradient)
        spec.terms = [Coefficients(found).prior_beside(likelihood, choices, law.estimate)]
    elif estimate:
        law = SolvedBootstrapLaw(found, settings)
        spec = ModelSpec(law, in_the_law=[law.prior])
    _warn_of_few_units(law)
    return build_model(spec)


def _warn_of_few_units(law: BootstrapLaw) -> None:
    data, scarcity = law.data, law.cox.scarcity
    units = "subjects" if data.weighting.clusters is None else "clusters"
    if len(scarcity) and scarcity.max() > 1 / _FEWEST_CLUSTERS:
        warn(
            f"Some group has too few {units} to show how they differ, so the prior decides much "
            "of its spread. With so few, fit frailty() in a Cox model.",
            PriorWarning,
        )
    if data.weights is not None:
        shares = (
            data.weights / np.bincount(data.rows.stratum, data.weighted.counts)[data.rows.stratum]
        )
        is_large = data.sizes[data.rows.stratum] > _LARGE_GROUP
        if (heavy := is_large & (shares > _LARGEST_SHARE)).any():
            warn(
                f"One weight is over a third of its group's total, in "
                f"{rows_at(heavy, data.positions)}. No interval is reliable then. Trim or "
                "stabilise the weights.",
                DataWarning,
            )
