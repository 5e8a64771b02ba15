"""The groups that a regression's discrete terms make, such as the arms of a trial."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ...core.data.design import Design, Rows
from ...core.data.survival_data import SurvivalData
from ...core.numerics.arrays import Array
from ...core.numerics.messages import PriorWarning, rows_at, warn

_MOST_VALUES = 5


def groups_by_term(design: Design, rows: Rows) -> Iterator[tuple[str, Array, Array]]:
    """For each discrete term: its name, and the group of each fitted row and of each of `rows`.

    Groups are within strata. One that the fitted rows lack has a code past theirs.
    """
    terms, fitted = np.array(design.term_of), design.rows
    for term in dict.fromkeys(design.term_of):
        own = terms == term
        if all(len(pd.unique(values)) <= _MOST_VALUES for values in fitted.design[own]):
            table = np.hstack([np.vstack([r.design[own], r.stratum]) for r in (fitted, rows)])
            frame = pd.DataFrame(table.T)
            codes = frame.groupby(list(frame), sort=False).ngroup().to_numpy()
            yield term, codes[: len(fitted)], codes[len(fitted) :]


def warn_of_groups_without_events(data: SurvivalData) -> bool:
    """For a regression in which each group has a curve of its own. Says whether there is one."""
    events = data.outcome.status > 0
    for term, group, _ in groups_by_term(data.design, data.rows[:0]) if events.any() else ():
        if (empty := (np.bincount(group, events) == 0)[group]).any():
            warn(
                f"There are no events in a group of {term!r}, with {rows_at(empty, data.positions)}"
                ", so the prior decides how that curve falls.",
                PriorWarning,
            )
            return True
    return False
