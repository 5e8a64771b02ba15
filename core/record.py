"""From a law to its record and its tables."""

import json
import zlib
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from . import schema
from .data.columns import as_factor, holds_long_integers
from .data.survival_data import SurvivalData
from .law import Law
from .numerics.arrays import Array


def encode(
    law: Law, notes: dict[str, str], marginals: Sequence[schema.Marginal]
) -> tuple[str, Array, Array]:
    """The JSON text, the outcome table and the table of columns. `notes` describe other priors."""
    data, outcome = law.data, law.data.outcome
    fields = (outcome.entry, outcome.time, outcome.upper, outcome.status)
    more = more_fields(data)
    outcomes = np.array([*fields, data.subject, data.positions, *more.values()], dtype=float)
    columns = np.empty((len(data.columns), len(data)))
    integers = [name for name, column in data.columns.items() if holds_long_integers(column)]
    levels: dict[str, schema.Levels | None] = {}
    for row, (name, column) in zip(columns, data.columns.items(), strict=True):
        column = as_factor(column) if name in integers else column
        is_factor = isinstance(column, pd.Categorical)
        row[:] = column.codes if is_factor else column
        levels[name] = column.categories.tolist() if is_factor else None
    law_name, kind = law.saved_as
    record = schema.Record(
        format=schema.FORMAT_VERSION,
        formula=data.formula,
        names=data.syntax.columns,
        regression=bool(data.design.terms.covariates),
        levels=levels,
        integers=integers,
        causes=list(outcome.causes),
        coefficients=data.design.coefficients,
        design_spread=np.sqrt(np.diag(data.design.covariance)).tolist(),
        checksum=(checksum(outcomes), checksum(columns)),
        notes=notes,
        law=law_name,
        prior=msgspec.to_builtins(law.settings),
        paths=law.paths(),
        inputs=data.design.terms.columns("input"),
        matched=data.design.terms.columns("matched"),
        more_fields=list(more),
        counts=data.weighting.count_column,
        weights=data.weighting.weight_column,
        marginals=list(marginals),
        subject=data.weighting.subject_column,
        states=list(outcome.states.names) if outcome.states else [],
        moves=list(outcome.states.moves) if outcome.states else [],
    )
    # msgspec's own JSON has no infinity, which a level or a SciPy parameter may be.
    plain = msgspec.to_builtins(record)
    text = json.dumps(plain)
    try:
        if not schema.fits_limits(text):
            raise msgspec.ValidationError("its levels take too much room")
        msgspec.convert(msgspec.convert(plain, schema.Record).prior, kind)
    except msgspec.ValidationError as error:
        raise ValueError(f"A fit of this model could not be read back: {error}.") from None
    return text, outcomes, columns


def more_fields(data: SurvivalData) -> dict[Any, Array]:
    counts = data.outcome.counts if data.outcome.is_counted else None
    fields = {"count": counts, "weight": data.weighting.weights, "cluster": data.weighting.clusters}
    fields["state"] = data.outcome.state if data.outcome.states else None
    return {name: values for name, values in fields.items() if values is not None}


def checksum(table: Array) -> int:
    return zlib.crc32(np.ascontiguousarray(table, dtype="<f8").ravel().data)
