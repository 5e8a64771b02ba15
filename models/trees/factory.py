"""Priors with a density: the Pólya tree, and the exponential model."""

from typing import Any

import numpy as np

from ...core.bases.choice import choose_base, fitted_weibull
from ...core.bases.pseudo_events import RULE
from ...core.data.rounding import snap
from ...core.data.survival_data import read
from ...core.parameters import positive
from .. import cautions
from ..exponential.law import ExponentialLaw
from ..graph.assembly import Learned, gibbs_model
from .law import TreeLaw
from .partition import Partition
from .reference import ReferenceTreeLaw

DEFAULT_PRECISION, INTERVAL_PRECISION = 0.1, 0.03
"""Chosen by coverage on a bathtub hazard. Intervals say less, so the prior must be weaker."""
REFERENCE_PRECISION = 0.015
"""A larger one invents events in a long lull between two bursts."""
_LEAST_REFERENCE_DEPTH = 7


def polya_tree(
    formula: str,
    data: Any,
    *,
    precision: Any = None,
    base: Any = None,
    depth: int | None = None,
    cuts: Any = None,
    missing: str = "raise",
) -> Any:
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
    """
    found = read(formula, data, model="polya_tree", supports=TreeLaw.supports, missing=missing)
    cautions.refuse_coarse_rounding(found, "polya_tree")
    is_reference = precision is None and base is None and cuts is None
    if cuts is not None:
        cuts = snap(Partition(depth, cuts).cuts, found.observed_times)
    elif depth is None:
        depth = min(3 + int(np.ceil(np.log2(max(map(len, found.members))) / 2)), 12)
        # The first leaf holds the half event, and so must end early.
        depth = max(depth, _LEAST_REFERENCE_DEPTH) if is_reference else depth
    outcome, learned = found.outcome, Learned()
    if precision is None:
        dyadic = REFERENCE_PRECISION if is_reference else DEFAULT_PRECISION
        dyadic = INTERVAL_PRECISION if outcome.has_intervals else dyadic
        precision = dyadic if cuts is None else 1.0
    precision = learned.number_or_prior("precision", precision)
    fits_shape = base is None and not outcome.has_intervals
    base = fitted_weibull(outcome) if fits_shape else choose_base(base, outcome.crude_rate())
    base.check(outcome, found.positions, has_jumps=False)
    learned.add_base(base)
    cautions.warn_without_events(found)
    partition = Partition(depth, cuts)
    if is_reference and partition.depth:
        return gibbs_model(ReferenceTreeLaw(found, partition.depth, precision, base, RULE), learned)
    return gibbs_model(TreeLaw(found, partition, precision, base), learned)


def exponential_gamma(
    formula: str,
    data: Any,
    *,
    shape: float | None = None,
    rate: float | None = None,
    missing: str = "raise",
) -> Any:
    """Exponential lifetimes, with a Gamma(`shape`, `rate`) prior on each group's hazard `rate`.

    By default the prior is half an event in half of a row's time at risk, which is close to
    Jeffreys'. With a `shape` of yours, it is centred on the data's events per unit of time at risk.
    """
    found = read(
        formula, data, model="exponential_gamma", supports=ExponentialLaw.supports, missing=missing
    )
    cautions.refuse_coarse_rounding(found, "exponential_gamma")
    outcome, stratum = found.outcome, found.rows.stratum
    if shape is None and rate is None:
        by_row = np.bincount(stratum, outcome.time - outcome.entry.clip(0)) / np.bincount(stratum)
        rate = 0.5 * float(min(by_row[by_row > 0], default=1.0))
    shape = 0.5 if shape is None else positive("shape", shape)
    rate = shape / found.outcome.crude_rate() if rate is None else positive("rate", rate)
    cautions.warn_without_events(found)
    return gibbs_model(ExponentialLaw(found, shape, rate), Learned())
