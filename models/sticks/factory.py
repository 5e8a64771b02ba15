"""The factories of the Dirichlet process and of its mixtures, and their defaults."""

from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
from scipy import special

from ...core.bases.choice import BaseChoice, choose_base, fitted_weibull, hazard_base
from ...core.bases.distributions import Family
from ...core.bases.pseudo_events import RULE, reference_dirichlet
from ...core.data.frames import FrameLike
from ...core.data.intake import Missing, read
from ...core.data.support import Method, declare, refuse_unsupported, supporting
from ...core.data.survival_data import SurvivalData
from ...core.likelihoods.interval_cells import IntervalCells
from ...core.numerics.messages import PriorWarning, rows_at, warn
from ...core.parameters import LEARNED, Learnable, positive
from ...samplers.spec import ModelSpec
from ...samplers.sticks import log_partition_odds, sticks_needed
from ..cautions import refuse_coarse_rounding, warn_of_separation, warn_without_events
from ..graph.assembly import build_model
from ..graph.priors import LearnedPriors
from ..levy.factory import hazard_model
from ..levy.processes import BetaStacyProcess
from ..predictor.linear import PriorChoices
from .groups import warn_of_groups_without_events
from .law import MOST_STICKS, AtomLaw, StickSettings
from .mixture import MixtureLaw, MixtureSettings
from .mixture_curves import KERNELS, Kernel
from .reference import ReferenceAtomLaw, ReferenceAtomSettings

_TOLERANCE, _LOOSEST_TOLERANCE, _MIXTURE_TOLERANCE = 1e-6, 0.1, 1e-3
_EARLY = 0.1  # of follow-up
_MIXTURE_CONCENTRATION, _SPREAD_SHAPE, _SPREAD_SCALE = 3.0, 1.0, 0.02
"""Chosen by coverage. Without narrow components a mixture misses a sharp rise in the hazard."""
_DIRICHLET = declare("dirichlet_process", {"entry", "intervals", "fractions"})
_STICKS = declare("stick_breaking", AtomLaw.supports)
_MIXTURE = declare("stick_breaking with a kernel", MixtureLaw.supports)


def dirichlet_process(
    formula: str,
    data: FrameLike,
    *,
    concentration: Learnable | None = None,
    base: BaseChoice | None = None,
    counts: str | None = None,
    weights: str | None = None,
    missing: Missing = "raise",
) -> pm.Model:
    """A Dirichlet process on the lifetime's distribution, for each group.

    Under right censoring and delayed entry the draws are exact and independent. With intervals
    they come from a Gibbs sampler, and are stored as sticks: so many that the chance of any
    observation lying beyond them is under 1e-6.

    Parameters
    ----------
    formula
        Such as "Surv(time, event) ~ arm" or "Interval(left, right) ~ 1".
    concentration
        The weight of the base in subjects: a number, or a `.dist()` to learn it. With
        intervals, a value below 1 is not neutral. Set neither this nor `base` to get the
        reference prior; beside a base of yours, the default is 1.
    base
        The prior mean: a frozen `scipy.stats` distribution, or a family's name to learn it. Beside
        a concentration of yours, the default is a hazard with up to five steps; with intervals,
        the best-fitting Weibull.
    counts, weights, missing
        As in `neutral_to_the_right`. With intervals, counts must be whole.
    """
    found = read(formula, data, _DIRICHLET, missing, counts=counts, weights=weights)
    if not found.outcome.has_intervals:
        if isinstance(concentration, tuple) or hasattr(concentration, "breaks"):
            raise ValueError("For a concentration that changes with time, use BetaStacyProcess.")
        concentration = 1.0 if concentration is None and base is not None else concentration
        return hazard_model(found, BetaStacyProcess(concentration, base), PriorChoices())
    refuse_unsupported(
        Method("With intervals, dirichlet_process", AtomLaw.supports), found.features
    )
    return _atom_model(found, concentration, base, None)


def stick_breaking(
    formula: str,
    data: FrameLike,
    *,
    concentration: Learnable | None = None,
    base: BaseChoice | None = None,
    truncation: int | None = None,
    kernel: Kernel | None = None,
    spread: float | None = None,
    coef_prior: None = None,
    counts: str | None = None,
    weights: str | None = None,
    missing: Missing = "raise",
) -> pm.Model:
    """Sethuraman's construction, truncated, with `weight` and `atom` in the posterior.

    Parameters
    ----------
    kernel
        None for the Dirichlet process itself, one for each group. "lognormal" or "weibull" gives
        a smooth mixture, in which each component has its own coefficients for the formula's
        terms (the ANOVA dependent Dirichlet process), so curves can cross. `strata(g)` gives
        separate mixtures.
    concentration, base
        As in `dirichlet_process`. With a kernel the default concentration is 3, and `base` is
        the law of the components' scales, and must be exponential, Weibull or lognormal.
    spread
        With a kernel: the sd of log time, which scales the priors of the components' spreads and
        coefficients. The default is that of the best-fitting Weibull distribution.
    coef_prior
        An error: each component has its own slopes on log time, so there is no one effect.
    truncation
        The number of sticks. The default comes from `bs.samplers.sticks_needed`. One that is too
        small is refused, or reported by the posterior mass that is left for the last stick.
    counts, weights, missing
        As in `neutral_to_the_right`, but counts must be whole.
    """
    if coef_prior is not None:
        raise ValueError(
            "A mixture has no hazard ratio to put a coef_prior on: each component has its own "
            "slopes on log time, whose scale spread= sets. Use one of "
            f"{supporting('covariate paths')}."
        )
    if kernel is not None and kernel not in KERNELS:
        raise ValueError(f"kernel must be None or one of {KERNELS}, not {kernel!r}.")
    if truncation is not None and (not isinstance(truncation, int | np.integer) or truncation < 2):
        raise ValueError(f"truncation must be a whole number of at least 2, not {truncation!r}.")
    found = read(
        formula, data, _MIXTURE if kernel else _STICKS, missing, counts=counts, weights=weights
    )
    if kernel is None:
        if spread is not None:
            raise ValueError("spread needs a kernel.")
        return _atom_model(found, concentration, base, truncation)
    return _mixture_model(found, concentration, base, truncation, kernel, spread)


def _atom_model(
    data: SurvivalData, concentration: Any, base: Any, truncation: int | None
) -> pm.Model:
    outcome, learned = data.outcome, LearnedPriors()
    rows = int(data.sizes.max())
    is_reference = concentration is None and base is None
    concentration = learned.number_or_prior("concentration", concentration, 1.0)
    fits_shape = base is None and outcome.has_intervals
    base = fitted_weibull(outcome) if fits_shape else hazard_base(base, outcome)
    base.check(outcome, data.positions, has_jumps=not fits_shape)
    learned.add_base(base)
    cells = [IntervalCells(outcome[members]) for members in data.members]
    least = max(len(part.minimal_cells()) for part in cells)
    likely = least
    if outcome.has_intervals:
        # Intervals can favour more atoms than they force, though hardly more than the NPMLE has.
        innermost = max(len(part.innermost()[0]) for part in cells)
        likely = min(innermost, 2 * least + int(3 * rows ** (1 / 3)))
        _explain_small_concentration(concentration)
    largest = _largest_concentration(concentration, learned, likely, rows)
    if is_reference:
        guide = base if fits_shape else None
        largest = max(reference_dirichlet(data, k, RULE, guide)[0] for k in range(len(cells)))
    if truncation and truncation < (
        needed := sticks_needed(least, rows, largest, _LOOSEST_TOLERANCE)
    ):
        raise ValueError(
            f"truncation={truncation} is too small. The data pin down {least} atoms, and with "
            f"room for the rest that takes at least {needed} sticks. Leave truncation unset."
        )
    sticks = _within_limit(truncation or sticks_needed(likely, rows, largest, _TOLERANCE))
    warn_without_events(data)
    if is_reference:
        settings = ReferenceAtomSettings(RULE, sticks, guide and guide.to_record())
        return build_model(ModelSpec(ReferenceAtomLaw(data, settings)))
    law = AtomLaw(data, StickSettings(concentration, sticks, base.to_record()))
    return build_model(ModelSpec(law, dict(learned)))


def _explain_small_concentration(concentration: Any) -> None:
    if concentration is not LEARNED and concentration < 1:
        warn(
            f"Under interval censoring a concentration of {concentration:g} is not neutral. As it "
            "falls, the posterior crowds the observations onto the fewest possible times, and does "
            "not approach Turnbull's estimate (Ghosh, Ramamoorthi and Srikanth, Proposition 2). "
            "Credible intervals then cover too rarely. Leave concentration unset.",
            PriorWarning,
        )


def _largest_concentration(
    concentration: Any, learned: LearnedPriors, clusters: int, rows: int
) -> float:
    """The 99.9% point of a learned concentration, given this many clusters."""
    if concentration is not LEARNED:
        return float(concentration)
    logs = np.linspace(-20, 14, 3401)
    values = np.exp(logs)
    density = learned["concentration"].log_density(logs[:, None])
    density += log_partition_odds(values, clusters, np.array([rows]))
    totals = np.cumsum(np.exp(density - density.max()))
    return float(values[np.searchsorted(totals, 0.999 * totals[-1])])


def _within_limit(sticks: int) -> int:
    if sticks > MOST_STICKS:
        raise ValueError(
            f"This takes {sticks:,} sticks; the limit is {MOST_STICKS:,}. Lower the concentration, "
            "use a kernel or polya_tree, or use dirichlet_process if the data are right-censored."
        )
    return int(sticks)


def _reaching_follow_up(base: Family, data: SurvivalData) -> Family:
    """The lognormal base, widened until half an event falls early in the shortest follow-up."""
    early = _EARLY * min(data.follow_up[data.follow_up > 0], default=base.scale)
    width = np.log(early / base.scale) / special.ndtri(RULE.at_start / _MIXTURE_CONCENTRATION)
    return replace(base, shape=max(base.shape, float(width)))


def _mixture_model(
    data: SurvivalData,
    concentration: Any,
    base: Any,
    truncation: int | None,
    kernel: Kernel,
    spread: float | None,
) -> pm.Model:
    outcome, learned = data.outcome, LearnedPriors()
    if (at_zero := outcome.exact & (outcome.time == 0)).any():
        raise ValueError(
            f"There is an event at time 0 in {rows_at(at_zero, data.positions)}, which a {kernel} "
            "kernel cannot give. Write it as an Interval from 0, or use a prior with jumps."
        )
    refuse_coarse_rounding(data, _MIXTURE.name)
    is_reference = concentration is None and base is None
    concentration = learned.number_or_prior("concentration", concentration, _MIXTURE_CONCENTRATION)
    weibull = fitted_weibull(outcome)
    spread = positive("spread", np.pi / np.sqrt(6) / weibull.shape if spread is None else spread)
    centre = Family("lognormal", weibull.scale * np.log(2) ** (1 / weibull.shape), 1.5 * spread)
    centre = _reaching_follow_up(centre, data) if is_reference else centre
    base = centre if base is None else choose_base(base, 1 / centre.scale)
    if not isinstance(base, Family):
        raise ValueError(
            "With a kernel, base must be exponential, Weibull or lognormal, with loc=0."
        )
    learned.add_base(base)
    rows = int(data.sizes.max())
    largest = _largest_concentration(concentration, learned, min(rows, 15), rows)
    sticks = _within_limit(truncation or sticks_needed(0, rows, largest, _MIXTURE_TOLERANCE))
    warn_without_events(data)
    if data.design.coefficients and not warn_of_groups_without_events(data):
        warn_of_separation(replace(data, outcome=outcome.at_midpoints()))
    # Were each component to pay for many coefficients of its own, the posterior would have few
    # components, and modes that a chain seldom passes between.
    correlation = 1 - max(len(data.design.coefficients), 1) ** -2.0 if is_reference else 0.0
    spreads = spread, _SPREAD_SHAPE, _SPREAD_SCALE * spread**2
    slopes = data.design.centre.tolist(), correlation
    settings = MixtureSettings(concentration, sticks, base.to_record(), kernel, *spreads, *slopes)
    return build_model(ModelSpec(MixtureLaw(data, settings), dict(learned)))
