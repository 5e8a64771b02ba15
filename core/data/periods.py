"""Follow-up split at the cuts of `tv()`, so that each row has one η throughout."""

from dataclasses import replace

import numpy as np

from ..numerics.arrays import MOST_VALUES, Array
from .design import Design
from .outcomes import Outcome


def split_at(outcome: Outcome, cuts: Array, width: int) -> tuple[Outcome, Array]:
    """Right-censored rows in pieces, and the row of each. A row has `width` covariates."""
    first = np.searchsorted(cuts, outcome.entry, "right")
    last = np.maximum(np.searchsorted(cuts, outcome.time), first)
    pieces = last - first + 1
    if pieces.sum() * width > MOST_VALUES:
        raise ValueError(
            f"The cuts make {pieces.sum():,} rows of {width:,} covariates; the limit is "
            f"{MOST_VALUES:,} values. Use fewer cuts."
        )
    row = np.repeat(np.arange(len(outcome)), pieces)
    period = np.arange(len(row)) - (np.cumsum(pieces) - pieces - first)[row]
    own, edges = outcome[row], np.concatenate([[-np.inf], cuts, [np.inf]])
    status = own.status * (period == last[row])
    entry, time = np.maximum(own.entry, edges[period]), np.minimum(own.time, edges[period + 1])
    upper = np.where(status > 0, time, np.inf)
    return replace(own, entry=entry, time=time, upper=upper, status=status), row


class PeriodDesign(Design):
    """That of the pieces. A stepped column's scale is the one that it has within its period."""

    def __init__(self, whole: Design, row: Array, starts: Array) -> None:
        cached = {name for name, member in vars(Design).items() if hasattr(member, "attrname")}
        vars(self).update({k: v for k, v in vars(whole).items() if k not in cached})
        self.rows, self.counts = whole.in_period(whole.rows[row], starts), whole.counts[row]
        self.centre, self.emphasis = whole.centre, whole.emphasis[row]
        acts = whole.acts_after(starts)
        self.cuts = np.zeros(0)  # nothing is left to split
        self._root_share = np.sqrt(np.average(acts, axis=1, weights=self.typicality).clip(1e-300))

    def covariance_within(self, group: Array) -> Array:
        return super().covariance_within(group) / np.outer(self._root_share, self._root_share)
