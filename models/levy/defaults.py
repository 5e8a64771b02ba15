"""Which law a Lévy process gets: the user's as it is, the reference prior, or a family's."""

from typing import Any

import msgspec
import numpy as np

from ...core.bases.pseudo_events import RULE
from ...core.cox import fit_cox
from ...core.curves.interface import CurveRequest
from ...core.data.survival_data import SurvivalData
from ...core.likelihoods.jump_density import COMPOUND
from ...core.numerics.arrays import Draws
from ...core.numerics.messages import PriorWarning, shortened, warn
from ...core.parameters import Piecewise
from ...core.subclasses import fields_of
from ...samplers.spec import ModelSpec
from ..cautions import (
    refuse_learning_from_fractions,
    warn_of_histories,
    warn_of_pull,
    warn_of_separation,
    warn_without_events,
)
from ..graph.priors import LearnedPriors
from ..predictor.linear import PriorChoices
from ..predictor.normal_prior import CoefficientPrior
from ..predictor.regression import Regression, terms_of
from .custom import CustomProcess
from .family import FamilyLaw
from .law import HazardLaw
from .processes import LevyProcess
from .reference import ReferenceLaw
from .settings import FamilySettings, HazardSettings, ReferenceSettings, saved_process

_MOST_DEFAULT_PULL = 0.3  # standard errors
_BIAS_THAT_MATTERS = 0.25  # standard errors
_SMALL_RISK_SET = 30


def hazard_spec(
    data: SurvivalData, process: Any, regression: Regression, choices: PriorChoices
) -> ModelSpec:
    learned, terms = LearnedPriors(), terms_of(data, regression)
    is_family = is_reference = False
    if isinstance(process, LevyProcess):
        fields_of(process)  # refuses a subclass that `completed` could not copy
        is_reference, process = process.is_unset, process.completed(data.outcome)
        # A Dirichlet process has a fixed total mass, so its own likelihood learns its base well.
        is_family = isinstance(process.base, str) and not process.density.decays
    elif not isinstance(process, CustomProcess):
        raise TypeError(f"process must be one of bs.processes, such as BetaProcess(): {process!r}.")
    saved = saved_process(process if is_reference else _for_data(process, data, learned))
    if is_family and regression.terms:
        raise ValueError(
            "A named family is learned at an estimate of the effects, which terms of your own do "
            "not have. Leave base unset, or pass a frozen scipy.stats distribution."
        )
    # A term whose level is not known cannot be checked for the pull below.
    is_plain = all(term.is_centred for term in terms)
    pieces = data.in_periods
    ranks = is_reference and (len(data.strata) > 1 or pieces.outcome.has_entry or not is_plain)
    choices = choices._replace(within_strata=is_family or ranks, has_other_terms=len(terms) > 1)
    priors = [term.prior(choices) for term in terms]
    slopes = next((prior for prior in priors if isinstance(prior, CoefficientPrior)), None)
    settings: dict[str, Any] = msgspec.structs.asdict(regression) | {"process": saved}
    if is_reference or is_family:
        settings |= {"rule": RULE, "estimate": slopes.mode.tolist() if slopes else []}
    law: HazardLaw
    if is_reference:
        law = ReferenceLaw(data, ReferenceSettings(**settings, ranks=ranks))
    elif is_family:
        law = FamilyLaw(data, FamilySettings(**settings))
    else:
        law = HazardLaw(data, HazardSettings(**settings))
    spec = ModelSpec(law, dict(learned), priors)
    _refuse_invalid(law.process, spec.centres)
    by_own_likelihood = law.process.base.learned if is_family else ()
    refuse_learning_from_fractions(data, [n for n in law.learned if n not in by_own_likelihood])
    law.work(spec.centres, 0, CurveRequest(0.0, float(data.follow_up.max())))
    warn_without_events(data)
    warn_of_histories(data)
    data.warn_of_gaps()
    _warn_of_jump_bias(law)
    if slopes:
        warn_of_separation(pieces)
        if law.by_ranks:
            _warn_of_ties_in_small_sets(pieces)
        elif is_plain and not law.learned:
            others = {name: np.zeros((1, *v.shape)) for name, v in law.variables.items()}
            pull = law.pull_at(slopes.mode, slopes.covariance, others)
            if not is_reference:
                warn_of_pull(law, pull)
            elif not np.abs(pull).max() <= _MOST_DEFAULT_PULL:
                spec.law = ReferenceLaw(data, ReferenceSettings(**settings, ranks=True))
    return spec


def _refuse_invalid(process: LevyProcess, centres: Draws) -> None:
    both, pieces = np.array(process.at(centres)), len(process.breaks) + 1
    if (
        both.shape not in ((2, 1, 1), (2, 1, pieces))
        or not (both > 0).all()
        or both.max() == np.inf
    ):
        raise ValueError(
            f"The scale and tilt of {type(process).__name__} must be positive, finite numbers, but "
            f"are {shortened(str(both.squeeze().tolist()))}. Only a Piecewise makes them vary."
        )


def _for_data(process: Any, data: SurvivalData, learned: LearnedPriors) -> LevyProcess:
    for name, value in getattr(process, "parameters", {}).items():
        is_stepped = isinstance(value, Piecewise) and name == "concentration"
        if not is_stepped and (value is not None or name != "rate"):
            process = process.changed(**{name: learned.number_or_prior(name, value)})
    process = process.for_data(data.outcome)
    process.base.check(data.outcome, data.positions)
    learned.add_base(process.base)
    return process


def _warn_of_ties_in_small_sets(data: SurvivalData) -> None:
    """There the ranks overstate an effect, and Efron's rule understates it."""
    for sets in data.risk_sets:
        tied = (sets.deaths + sets.survivors)[sets.tied > 1]
        if not len(tied) or np.median(tied) > _SMALL_RISK_SET:
            continue
        ranks, efron = (fit_cox(data, ties, sets) for ties in ("ranks", "efron"))
        apart = np.abs(ranks.coef - efron.coef) > 0.5 * np.sqrt(np.diag(ranks.covariance))
        if apart.any() and not ranks.infinite:
            first = int(np.argmax(apart))
            warn(
                f"Many events are tied in small risk sets, where no rule for ties is right. For "
                f"{ranks.names[first]!r} the ranks give {ranks.coef[first]:.3g}, which is too far "
                f"from 0, and Efron's rule {efron.coef[first]:.3g}, which is too near. Use finer "
                "times or larger strata, or frailty() in place of strata().",
                PriorWarning,
            )


def _warn_of_jump_bias(law: HazardLaw) -> None:
    if law.process.density.kind != COMPOUND:
        return
    a, bias = law.process.density.order, law.conditions().bias or 0
    if bias > _BIAS_THAT_MATTERS:
        warn(
            f"With Beta({a:g}, b) jumps the posterior tends to {1 + a:g} "
            f"times the true cumulative hazard. On these data that bias is {bias:.2g} standard "
            "errors, and it grows with the sample. Leave jump= unset for a consistent prior.",
            PriorWarning,
        )
