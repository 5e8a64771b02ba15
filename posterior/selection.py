"""New rows, read and coded, and the curves that they make up."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ..core.data.columns import Column, as_numbers, label, match_levels, take
from ..core.data.design import Rows
from ..core.data.formula.outcome_call import OutcomeCall
from ..core.data.frames import Frame, FrameLike, size_of
from ..core.data.spelling import twins_of
from ..core.numerics.arrays import Array, Draws
from .fit import Fit


@dataclass(frozen=True)
class Selection:
    """Coded rows, and how they make up the labelled curves.

    `curve` gives each row's curve, where rows are averaged or form a path. `start` is set for a
    path, and `predictor` is (draw, row). `note` follows the curves' figures in tables and plots.
    An average has `weights` by row. `resampled` gives factors of those, as (draw, row), for some
    draws and rows. With `over_clusters`, a row that names no cluster gets the average over them.
    `states` has the state that each row says it is in, or −1.
    """

    rows: Rows
    labels: list[str]
    curve: Array | None = None
    start: Array | None = None
    predictor: Array | None = None
    checked: bool = True
    note: str = ""
    weights: Array | None = None
    resampled: Callable[[Draws, Array], Array] | None = None
    over_clusters: bool = False
    states: Array | None = None

    @property
    def averages(self) -> bool:
        return self.weights is not None

    def unchecked(self) -> "Selection":
        """The same curves, for a caller that deals with the end of follow-up itself."""
        return replace(self, checked=False)

    def part(self, chosen: slice | Array) -> "Selection":
        """Some of the curves, where each is one row."""
        predictor = None if self.predictor is None else self.predictor[:, chosen]
        rows, labels = self.rows[chosen], np.array(self.labels, object)[chosen].tolist()
        states = None if self.states is None else self.states[chosen]
        return replace(self, rows=rows, labels=labels, predictor=predictor, states=states)

    def same_covariates(self, rows: Rows, curve: int) -> Array:
        """Which of the given rows have exactly this curve."""
        own = self.rows[[curve]]
        same = (rows.stratum == own.stratum) & (rows.offset == own.offset)
        same &= (rows.inputs == own.inputs).all(axis=0)
        return same & (rows.cluster == own.cluster) & (rows.design == own.design).all(axis=0)

    def follow_up(self, fit: Fit) -> Array:
        """The time up to which the data speak of each curve."""
        by_row = fit.law.follow_up(self.rows)
        return by_row if self.curve is None else pd.Series(by_row).groupby(self.curve).min().values


def code_rows(
    fit: Fit, columns: Mapping[str, Column], count: int, new_clusters: bool = False
) -> Rows:
    if fit.law.predictor.is_supplied:
        raise ValueError("This model has a predictor of its own. Pass newdata=bs.Predictor(draws).")
    return fit.law.data.design.code(columns, count, new_clusters)


def spread_out(data: FrameLike) -> FrameLike:
    """In a dict, lone values are repeated."""
    if not isinstance(data, Mapping):
        return data
    lone = {k for k, v in data.items() if np.ndim(v) == 0}
    count = max((len(v) for k, v in data.items() if k not in lone), default=1)
    return {k: [np.asarray(v).item()] * count if k in lone else v for k, v in data.items()}


def read_new(fit: Fit, data: FrameLike, extra: Sequence[str] = ()) -> tuple[dict[str, Column], int]:
    """The formula's columns and any `extra`, and the number of rows."""
    columns, kept = read_new_rows(fit, spread_out(data), extra)
    return columns, int(kept.sum())


def read_new_rows(
    fit: Fit, data: FrameLike, extra: Sequence[str], needs_columns: bool = True
) -> tuple[dict[str, Column], Array]:
    """The same with a mask of the rows that were kept, as they are not empty."""
    frame = Frame(data)
    count = size_of(data)
    if not count:
        raise ValueError("The new data has no rows.")
    used = [name for name in fit.law.data.columns if name in frame.names]
    for name in fit.law.data.columns.keys() - set(used):
        if twins := twins_of(name, set(frame.names) - set(fit.law.data.syntax.columns)):
            raise ValueError(f"The new data has {twins[0]!r}, but the model's column is {name!r}.")
    if needs_columns and not fit.law.data.columns and frame.names and not extra:
        raise ValueError(
            f"The model {fit.law.data.formula!r} has no covariates or strata, so it cannot give "
            "curves for new data."
        )
    columns = frame.read([*used, *extra])
    # A row with nothing but a missing cluster is a question, where nothing else is needed.
    needs_values = fit.law.data.design.terms.columns("covariates", "offset", "input", "strata")
    if columns and needs_values and not isinstance(data, Mapping):
        kept = ~frame.empty_rows(columns)
        if 0 < kept.sum() < count:
            return {name: take(column, kept) for name, column in columns.items()}, kept
    return columns, np.full(count, True)


def start_columns(fit: Fit, data: FrameLike) -> tuple[list[str], list[str]]:
    """New data's columns for the outcome's entry time and for its state, if it has them."""
    fitted = fit.law.data
    if not fitted.has_histories:
        return [], []
    names, call = Frame(spread_out(data)).names, OutcomeCall(fitted.syntax.outcome)
    entry, state = ([name] if name and name in names else [] for name in call.start_columns)
    return entry, state * fitted.outcome.is_multistate


def states_in(
    fit: Fit, columns: Mapping[str, Column], entry: list[str], state: list[str]
) -> Array | None:
    """A later row of a history does not say where its subject started, and gets −1."""
    if not state:
        return None
    codes = match_levels(state[0], columns[state[0]], list(fit.law.data.states.names))
    if entry:
        codes[as_numbers(entry[0], columns[entry[0]]) > fit.law.data.outcome.entry.min()] = -1
    return codes


def labels_of(columns: Mapping[str, Column], count: int) -> list[str]:
    # A missing value gets this far only as a frailty's cluster.
    texts = {
        name: ["new" if pd.isna(value) else label(value) for value in np.asarray(v)]
        for name, v in columns.items()
    }
    # Name only what tells the rows apart, and number the rows that nothing does.
    varying = {name: values for name, values in texts.items() if len(set(values)) > 1} or texts
    labels = [", ".join(f"{k}={v[row]}" for k, v in varying.items()) for row in range(count)]
    if len(set(labels)) < count:
        return [f"{row}: {text}" for row, text in enumerate(labels)]
    return [text or "all" for text in labels]
