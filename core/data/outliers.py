"""How much each row counts toward the covariates' centre and scale.

A saved fit's baselines are centred by this rule, so it is part of the file format.
"""

from collections.abc import Iterable

import numpy as np

from ..numerics.arrays import Array, counted_quantile

_FENCE = 7.5  # median distances from the median; five sd of a normal variable
_MOST_INFLATION = 3.0


def emphasis_of(measurements: Iterable[Array], counts: Array) -> Array:
    """1, except for far values of a variable whose sd they inflate over threefold.

    Those count as if they lay on the fence. Whole rows are weighted, and no value is changed, so
    that linear relations among the covariates are kept.
    """
    emphasis = np.ones(len(counts))
    for values in measurements:
        distance = np.abs(values - counted_quantile(values, counts, 0.5))
        # Values at the median are passed over, or a rare 1 among zeros would be an outlier.
        if not (away := distance > 0).any():
            continue
        scaled = distance / (_FENCE * counted_quantile(distance[away], counts[away], 0.5))
        if (counts * scaled) @ scaled > _MOST_INFLATION**2 * (
            counts @ np.minimum(scaled, 1.0) ** 2
        ):
            emphasis = np.minimum(emphasis, np.clip(scaled, 1.0, 1e100) ** -2)
    return emphasis
