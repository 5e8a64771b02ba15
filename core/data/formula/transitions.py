"""The last two columns of `Transition`, read as states and the moves between them."""

import re

import numpy as np
import pandas as pd
from scipy.sparse import csgraph

from ...numerics.arrays import Array
from ...numerics.messages import DataWarning, listing, warn
from ..columns import label
from ..outcomes import MOST_CAUSES
from ..spelling import refuse_near_twins
from ..states import States

_CENSORED = re.compile(r"cnsr|(?<![a-z])cens(or[a-z]*)?(?![a-z])")
_MAYBE_CENSORED = {"0", "none", "alive", "no event", "lost"}


def read_transitions(
    now: pd.Categorical, later: pd.Categorical, names: list[str], censored: object
) -> tuple[Array, States, Array]:
    """Each row's status, the states, and each row's state. `names` are those of the columns."""
    levels = [list(map(label, own.categories)) for own in (now, later)]
    if max(map(len, levels)) > MOST_CAUSES + 2:
        raise ValueError(
            f"{names[0]!r} and {names[1]!r} have {len(levels[0]):,} and {len(levels[1]):,} values; "
            f"the limit is {MOST_CAUSES} moves. The order is Transition(entry, exit, state, "
            "next_state). For repeated events of one kind, write Surv(start, stop, event)."
        )
    code = None if censored is None else label(censored)
    if code in levels[0]:
        raise ValueError(
            f"censored={censored!r} is a state that rows of {names[0]!r} are spent in."
        )
    found = [level for level in dict.fromkeys(levels[0] + levels[1]) if level != code]
    refuse_near_twins(" and ".join(names), found)
    state, target = (
        np.array([found.index(level) if level != code else -1 for level in own])[column.codes]
        for own, column in zip(levels, (now, later), strict=True)
    )
    target = np.where(target < 0, state, target)
    pairs = np.bincount(state * len(found) + target, None, len(found) ** 2).reshape(len(found), -1)
    if code not in levels[1]:
        _check_for_censoring(found[len(levels[0]) :], names[1], bool(pairs.trace()))
    np.fill_diagonal(pairs, 0)
    if not 1 <= (count := np.count_nonzero(pairs)) <= MOST_CAUSES:
        raise ValueError(
            f"The rows make {count} different moves from {names[0]!r} to {names[1]!r}, and "
            f"Transition takes from 1 to {MOST_CAUSES}." + " Merge some states." * bool(count)
        )
    order = _in_order_of_flow(pairs, np.bincount(state, minlength=len(found)))
    place, made = np.argsort(order), pairs[np.ix_(order, order)] > 0
    status = (made.cumsum().reshape(made.shape) * made)[place[state], place[target]]
    moves = tuple((int(a), int(b)) for a, b in np.argwhere(made))
    return status, States(tuple(found[k] for k in order), moves), place[state].astype(np.int8)


def _check_for_censoring(final: list[str], name: str, some_stay: bool) -> None:
    """R's multi-state data marks a row without a move by a code, which would pass for a state."""
    if marks := [level for level in final if _CENSORED.search(level.lower())]:
        raise ValueError(
            f"{name!r} has the value {marks[0]!r}, which would be a final state. If it marks "
            f"a row that ends without a move, write Transition(…, censored={marks[0]!r})."
        )
    if not some_stay and (len(final) > 1 or _MAYBE_CENSORED & set(map(str.lower, final))):
        warn(
            f"Every row ends in a move, and {listing(map(repr, final))} in {name!r} would be final "
            "states. If one marks censoring, name it: Transition(…, censored=…).",
            DataWarning,
        )


def _in_order_of_flow(pairs: Array, rows: Array) -> Array:
    """From the state that most is drawn from, to those that nobody leaves."""
    is_left = pairs.any(axis=1)
    steps = csgraph.shortest_path(pairs > 0, unweighted=True)
    start = np.lexsort((pairs.sum(axis=0) - rows, -np.isfinite(steps).sum(axis=1)))[0]
    return np.lexsort((np.where(is_left, steps[start], 0), rows == 0, ~is_left))
