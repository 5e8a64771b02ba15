"""Who is still followed at the cut-off, and who is yet to enrol."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ...core.data.columns import Column, as_numbers, is_text
from ...core.data.design import Rows
from ...core.data.frames import Frame, FrameLike, read_numbers, size_of
from ...core.data.intake import observe
from ...core.data.outcomes import NO_ENTRY
from ...core.data.support import Method
from ...core.data.weighting import read_amounts
from ...core.numerics.arrays import Array
from ...core.numerics.messages import listing, rows_at, silenced
from ..fit import Fit
from ..selection import code_rows, read_new_rows, spread_out

type ByRow = str | ArrayLike | None
"""A column of the fitted frame, or a value for each of its rows."""

START = "start"
_MOST_ENROLLED = 1_000_000


@dataclass(frozen=True)
class Cohort:
    """Rows that may yet have an event. Each is known to be free of it up to its own time `start`.

    That time falls `offset` after the cut-off: before it for a subject last seen earlier, and NaN
    for one who arrives at a random time. `source` is the row of the fitted frame or, for those
    who `enrol`, of theirs.
    """

    rows: Rows
    start: Array
    offset: Array
    counts: Array
    source: Array
    enrols: Array

    def __len__(self) -> int:
        return len(self.start)

    def __getitem__(self, chosen: Array) -> "Cohort":
        return Cohort(*(part[chosen] for part in vars(self).values()))

    def joined(self, other: Self) -> "Cohort":
        def join(first: Array, second: Array) -> Array:
            return np.concatenate([first, second], axis=-1)

        (mine, *rest), (theirs, *more) = vars(self).values(), vars(other).values()
        rows = Rows(*map(join, vars(mine).values(), vars(theirs).values()))
        return Cohort(rows, *map(join, rest, more))

    def on_schedule(self, rate: float) -> "Cohort":
        """With random arrivals at their expected times."""
        is_random = np.isnan(self.offset)
        return replace(self, offset=np.where(is_random, is_random.cumsum() / rate, self.offset))

    def one_by_one(self) -> "Cohort":
        each = self[np.repeat(np.arange(len(self)), self.counts)]
        return replace(each, counts=np.ones_like(each.counts))


def require_fitted_frame(fit: Fit, data: FrameLike) -> None:
    """Rows are matched by position, so a frame that was sorted or filtered would mislead."""
    fitted, terms = fit.law.data, fit.law.data.design.terms
    method, weighting = Method("forecast", fit.law.supports), fitted.weighting
    with silenced():
        seen = observe(
            fitted.formula,
            data,
            method,
            "drop",
            None,
            terms.columns("input"),
            weighting.count_column,
            weighting.weight_column,
            terms.columns("matched"),
        )
    at = np.searchsorted(seen.positions, fitted.positions).clip(max=len(seen.positions) - 1)
    own, same = seen.outcome[at], seen.positions[at] == fitted.positions
    same &= np.isclose(own.time, fitted.outcome.time, 1e-6, 0) & (
        own.status == fitted.outcome.status
    )
    for name, column in fitted.columns.items():
        same &= _agree(seen.columns[name][at], column)
    if not same.all():
        raise ValueError(
            "data must be the frame that was fitted, in the same order, but it differs in "
            f"{rows_at(~same, fitted.positions)}."
        )


def _agree(given: Column, fitted: Column) -> Array:
    if is_text(given) or is_text(fitted):
        return np.asarray(given, object) == np.asarray(fitted, object)
    return np.isclose(np.asarray(given, float), np.asarray(fitted, float), 1e-6, 0)


def by_row(fit: Fit, data: FrameLike | None, name: str, given: ByRow) -> Array:
    """As numbers, for each fitted row."""
    positions = fit.law.data.positions
    if isinstance(given, str) and data is None:
        raise ValueError(f"For {name}={given!r}, pass the frame that was fitted as data=.")
    if (
        isinstance(given, pd.Series)
        and isinstance(data, pd.DataFrame)
        and not given.index.equals(data.index)
    ):
        raise ValueError(f"The index of {name} is not that of data. Assign it as a column first.")
    source = data
    if not isinstance(given, str):
        source, given = {name: given if np.ndim(given) else [given]}, name  # type: ignore[arg-type]
    column = Frame(source).read([given])[given]
    if is_text(column):
        raise ValueError(
            f"{given!r} holds text, {listing(map(repr, column.categories))}. Give {name} a "
            "condition on it, as True or False for each row."
        )
    values = as_numbers(given, column)
    if len(values) in (1, len(positions)):
        return np.broadcast_to(values, len(positions))
    # The frame has more rows than the fit where some were empty, dropped or counted as 0.
    size = positions[-1] + 1 if data is None else size_of(data)
    if len(values) != size:
        raise ValueError(
            f"{name} has {len(values):,} values, and the fitted data {size:,} rows. Pass that "
            "frame as data=, and give a value for each of its rows."
        )
    return values[positions]


def marks(fit: Fit, data: FrameLike | None, name: str, given: ByRow) -> Array:
    """Whether each censored row is marked. What the other rows hold does not matter."""
    values, censored = by_row(fit, data, name, given), fit.law.data.outcome.status == 0
    if (wrong := censored & ~np.isin(values, (0, 1))).any():
        raise ValueError(
            f"{name} must be 0/1 or True/False, but is not in "
            f"{rows_at(wrong, fit.law.data.positions)}."
        )
    return censored & (values == 1)


def last_rows(fit: Fit) -> Array:
    """A mask of each subject's last row."""
    data, is_last = fit.law.data, np.zeros(len(fit.law.data), bool)
    is_last[data.outcome.first_and_last(data.subject)[1]] = True
    return is_last


def refuse_unlinked_periods(fit: Fit) -> None:
    """Without subject=, every earlier period of a subject would be continued as a subject too."""
    data = fit.law.data
    if not data.has_periods and data.outcome.looks_split:
        raise ValueError(
            "Each late row starts where another stops, so they look like periods of the same "
            "subjects. Fit the model with subject=, or say which rows go on with followed=."
        )


def still_followed(fit: Fit, chosen: Array, lag: Array) -> Cohort:
    data, rows = fit.law.data, np.flatnonzero(chosen)
    counts = data.outcome.counts[rows]
    if (wrong := counts % 1 > 0).any():
        raise ValueError(
            f"A fraction of a subject cannot be followed, as in "
            f"{rows_at(wrong, data.positions[rows])}. Leave discounted rows out with followed=."
        )
    if (wrong := ~(np.isfinite(lag[rows]) & (lag[rows] >= 0))).any():
        raise ValueError(f"lag is negative or missing in {rows_at(wrong, data.positions[rows])}.")
    start, is_new = data.outcome.time[rows], np.zeros(len(rows), bool)
    return Cohort(
        data.rows[rows], start, -lag[rows], counts.astype(np.int64), data.positions[rows], is_new
    )


def enrolment_frame(enrol: int | FrameLike) -> FrameLike:
    if not isinstance(enrol, int | float | np.number):
        return spread_out(enrol)
    if enrol != int(enrol) or not 0 < enrol <= _MOST_ENROLLED:
        raise ValueError(f"enrol takes a frame, or a whole number up to {_MOST_ENROLLED:,}.")
    return pd.DataFrame(index=range(int(enrol)))


def yet_to_enrol(fit: Fit, frame: FrameLike, has_rate: bool) -> Cohort:
    fitted, names = fit.law.data, Frame(frame).names
    if (START in names) == has_rate:
        raise ValueError(
            f"Say when they enrol, in one way: by a column {START!r} of enrol with the time after "
            "the cut-off, or by enrol_rate."
        )
    count = fitted.weighting.count_column
    extra = [name for name in (START, count) if name in names]
    columns, kept = read_new_rows(fit, frame, extra, needs_columns=False)
    size = int(kept.sum())
    offset = np.full(size, np.nan) if has_rate else read_numbers(START, columns[START])
    counts = read_amounts("counts", count, columns[count]) if count in extra else np.ones(size)
    if (counts % 1).any() or (has_rate and counts.sum() > _MOST_ENROLLED):
        raise ValueError(
            "The counts in enrol must be whole numbers. With enrol_rate, the limit on their sum is "
            f"{_MOST_ENROLLED:,}."
        )
    rows, start = code_rows(fit, columns, size), np.full(size, NO_ENTRY)
    found = Cohort(
        rows, start, offset, counts.astype(np.int64), np.flatnonzero(kept), np.full(size, True)
    )
    return found.one_by_one() if has_rate else found[np.flatnonzero(counts)]
