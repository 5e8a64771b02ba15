"""The factory of Pólya trees, and its defaults."""

from typing import Any, cast

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike

from ...core.bases.choice import BaseChoice, choose_base, fitted_weibull
from ...core.bases.pseudo_events import RULE
from ...core.data.frames import FrameLike
from ...core.data.intake import Missing, read
from ...core.data.rounding import snap
from ...core.data.support import declare
from ...core.parameters import Learnable
from ...samplers.spec import ModelSpec
from ..cautions import refuse_coarse_rounding, warn_without_events
from ..graph.assembly import build_model
from ..graph.priors import LearnedPriors
from .law import TreeLaw, TreeSettings
from .partition import Partition
from .reference import ReferenceTreeLaw, ReferenceTreeSettings

DEFAULT_PRECISION, INTERVAL_PRECISION = 0.1, 0.03
"""Chosen by coverage on a bathtub hazard. Intervals say less, so the prior must be weaker."""
REFERENCE_PRECISION = 0.015
"""A larger one invents events in a long lull between two bursts."""
_LEAST_REFERENCE_DEPTH = 7
_MOST_IMPUTED = 10_000
_TREE = declare("polya_tree", TreeLaw.supports)


def polya_tree(
    formula: str,
    data: FrameLike,
    *,
    precision: Learnable | None = None,
    base: BaseChoice | None = None,
    depth: int | None = None,
    cuts: ArrayLike | None = None,
    counts: str | None = None,
    weights: str | None = None,
    missing: Missing = "raise",
) -> pm.Model:
    """A Pólya tree for each group, exact under any censoring. Inside a leaf it follows `base`.

    Without `precision`, `base` and `cuts`, each group's tree splits first at the end of its
    follow-up, and has the reference prior's pseudo-events.

    Parameters
    ----------
    precision
        α is precision · level². A number, or a `.dist()` to learn it. The default is 0.015;
        beside a base of yours it is 0.1, and with interval-censored rows 0.03.
    base
        The prior mean, at whose dyadic quantiles the tree splits: a frozen `scipy.stats`
        distribution, or a family's name to learn it. The default is the best-fitting Weibull;
        with interval-censored rows, which say little of early times, it is exponential.
    depth
        The number of levels. The default is 3 + log₂(rows) / 2, rounded up, and at most 12. With
        the reference prior it is at least 7.
    cuts
        Times z₁ < z₂ < … for a partition that splits off (0, z₁], then (z₁, z₂], and so on.
        Right censoring at these times is conjugate. α is then precision (default 1) times the
        base's mass.
    counts, weights, missing
        As in `neutral_to_the_right`, but counts must be whole.
    """
    found = read(formula, data, _TREE, missing, counts=counts, weights=weights)
    refuse_coarse_rounding(found, _TREE.name)
    is_reference = precision is None and base is None and cuts is None
    if cuts is not None:
        cuts = np.unique(snap(Partition(depth, cuts).cuts, found.observed_times))
    elif depth is None:
        depth = min(3 + int(np.ceil(np.log2(found.sizes.max()) / 2)), 12)
        # The first leaf holds the half event, and so must end early.
        depth = max(depth, _LEAST_REFERENCE_DEPTH) if is_reference else depth
    outcome, learned = found.outcome, LearnedPriors()
    if precision is None:
        dyadic = REFERENCE_PRECISION if is_reference else DEFAULT_PRECISION
        dyadic = INTERVAL_PRECISION if outcome.has_intervals else dyadic
        precision = dyadic if cuts is None else 1.0
    weight = learned.number_or_prior("precision", precision)
    fits_shape = base is None and not outcome.has_intervals
    base = fitted_weibull(outcome) if fits_shape else choose_base(base, outcome.crude_rate())
    base.check(outcome, found.positions, has_jumps=False)
    learned.add_base(base)
    if (
        base.learned
        and (added := outcome.counts[~outcome.exact].sum() - len(outcome)) > _MOST_IMPUTED
    ):
        raise ValueError(
            f"To learn its base, a tree draws a time for each censored subject. The counts add "
            f"{added:,} of those; the limit is {_MOST_IMPUTED:,}. Leave base unset, or fix it."
        )
    warn_without_events(found)
    depth, saved = Partition(depth, cuts).depth, base.to_record()
    law: TreeLaw
    if is_reference and depth and isinstance(weight, float):
        law = ReferenceTreeLaw(found, ReferenceTreeSettings(depth, weight, cast(Any, saved), RULE))
    else:
        listed = None if depth else np.array(cuts).tolist()
        law = TreeLaw(found, TreeSettings(depth, listed, weight, saved))
    return build_model(ModelSpec(law, dict(learned)))
