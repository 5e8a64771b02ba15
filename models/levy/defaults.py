"""Which law a Lévy process gets: the user's as it is, the reference prior, or a family's."""

from dataclasses import replace
from typing import Any, cast

import numpy as np

from ...core.bases.pseudo_events import RULE
from ...core.curves.interface import CurveRequest
from ...core.data.survival_data import SurvivalData
from ...core.numerics.arrays import Draws
from ...core.parameters import Piecewise
from ...samplers.spec import ModelSpec
from .. import cautions
from ..graph.assembly import Learned
from ..predictor.coefficients import coefficient_prior, rank_posterior, reference_row
from .custom import CustomProcess
from .family import FamilyLaw
from .law import PROCESSES, HazardLaw
from .pull import baseline_pull, warn_of_pull
from .reference import ReferenceLaw

_MOST_DEFAULT_PULL = 0.3  # standard errors


def hazard_spec(
    data: SurvivalData,
    process: Any,
    coef_sd: Any = None,
    reference: Any = None,
    external: bool = False,
) -> tuple[ModelSpec, dict[str, str]]:
    """The spec, and the description of the coefficients' prior."""
    # A subclass would be saved as its parent, and so reopen as another prior.
    if type(process) not in PROCESSES and not isinstance(process, CustomProcess):
        raise TypeError(
            f"process must be one of bs.processes, such as BetaProcess(); got {process!r}."
        )
    cautions.refuse_offset_off_the_log_scale(data)
    learned, row = Learned(), reference_row(data, reference)
    # A Dirichlet process has a fixed total mass, so its own likelihood learns its base well.
    is_family = isinstance(getattr(process, "base", None), str) and process.name != "beta-Stacy"
    law: HazardLaw
    if getattr(process, "is_unset", False):
        # A predictor of the user's cannot be checked for the pull below.
        by_ranks = len(data.strata) > 1 or data.outcome.has_entry or external
        law = ReferenceLaw(data, process.name, RULE, *row, external, by_ranks)
    else:
        law = HazardLaw(data, _for_data(process, data, learned), *row, external)
    centres = {name: np.array([prior.centre]) for name, prior in learned.items()}
    law.work(centres, 0, CurveRequest(0.0, float(data.follow_up.max())))
    cautions.warn_without_events(data)
    data.warn_of_gaps()
    cautions.warn_of_jump_bias(law)
    spec, notes = ModelSpec(law, dict(learned)), {}
    if data.design.coefficients:
        cautions.warn_of_separation(data)
        spec.law = law.with_ranks() if is_family else law
        notes["coefficients"] = _add_coefficients(spec, coef_sd, centres)
    if is_family:
        estimate = spec.coefficients.basis @ spec.coefficients.start if spec.coefficients else ()
        spec.law = FamilyLaw(law, RULE, estimate)
    return spec, notes


def _for_data(process: Any, data: SurvivalData, learned: Learned) -> Any:
    process = process if isinstance(process, CustomProcess) else process.completed()
    for name, value in getattr(process, "parameters", {}).items():
        is_stepped = isinstance(value, Piecewise) and name == "concentration"
        if not is_stepped and (value is not None or name != "rate"):
            process = replace(process, **{name: learned.number_or_prior(name, value)})
    process = process.for_data(data.outcome)
    process.base.check(data.outcome, data.positions)
    learned.add_base(process.base)
    return process


def _add_coefficients(spec: ModelSpec, coef_sd: Any, others: Draws) -> str:
    law = cast(HazardLaw, spec.law)
    if clusters := len(law.data.design.clusters):
        others = others | {"frailty": np.zeros((1, clusters))}
    prior, description = coefficient_prior(law.data, coef_sd, within_strata=law.by_ranks)
    spec.coefficients, covariance = rank_posterior(law, prior, others)
    mode = prior.basis @ spec.coefficients.start
    if isinstance(law, ReferenceLaw):
        spec.law = law = law.with_estimate(mode)
    if law.by_ranks:
        cautions.warn_of_ties_in_small_sets(law)
    elif not law.learned:
        pull = baseline_pull(law, mode, covariance, others)
        if law.is_users:
            warn_of_pull(law, pull)
        elif not np.abs(pull).max() <= _MOST_DEFAULT_PULL:
            spec.law = law.with_ranks()
    return description
