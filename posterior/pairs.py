"""The pairs of rows that hazard ratios compare."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..core.data.columns import Column, label
from ..core.data.formula.tree import columns_in
from ..core.data.frames import Frame, FrameLike
from ..core.numerics.arrays import Array
from ..core.numerics.messages import listing
from .fit import Fit
from .selection import Selection, code_rows, labels_of, read_new, spread_out


@dataclass(frozen=True)
class Pairs:
    """Each ratio has a row of `selection` `above` and one `below`.

    `columns` has the values that were named, for the row above. `sides` is from `both_sides`.
    """

    selection: Selection
    above: Array
    below: Array
    labels: list[str]
    columns: dict[str, Column]
    sides: dict[str, Column]

    @classmethod
    def of(cls, fit: Fit, newdata: FrameLike, versus: FrameLike, within: FrameLike | None) -> Self:
        data, (sides, count) = fit.law.data, both_sides(fit, newdata, versus)
        shared, groups = ({}, 1) if within is None else _read_all(fit, within)
        if twice := sorted(shared.keys() & sides.keys()):
            raise ValueError(f"within and versus both name {listing(map(repr, twice))}.")
        group, side = np.divmod(np.arange(groups * (count + 1)), count + 1)
        named = {k: v[side] for k, v in sides.items()} | {k: v[group] for k, v in shared.items()}
        _require_what_matters(fit, differing(sides), set(named))
        used = data.design.terms.columns("covariates", "offset", "input", "strata")
        filled = {name: data.columns[name][np.zeros_like(side)] for name in used} | named
        rows = code_rows(fit, filled, len(side))
        rows = replace(rows, matched=np.full_like(rows.matched, np.nan))
        *names, base = labels_of(sides, count + 1)
        places = [f" at {text}" for text in labels_of(shared, groups)] if shared else [""]
        above = np.flatnonzero(side < count)
        return cls(
            Selection(rows, labels_of(named, len(side))),
            above,
            above - side[above] + count,
            [f"{name} / {base}{place}" for place in places for name in names],
            {name: column[above] for name, column in named.items()},
            sides,
        )


def _read_all(fit: Fit, given: FrameLike) -> tuple[dict[str, Column], int]:
    used, count = read_new(fit, given)
    if not used or (isinstance(given, dict) and given.keys() - used.keys()):
        unused = [name for name in Frame(spread_out(given)).names if name not in used]
        raise ValueError(
            f"The model's columns are {listing(map(repr, fit.law.data.columns), 20)}, not "
            f"{listing(map(repr, unused)) or 'none'}."
        )
    return used, count


def both_sides(fit: Fit, newdata: FrameLike, versus: FrameLike) -> tuple[dict[str, Column], int]:
    """Columns with the rows of `newdata` and then `versus`, and the number of the first."""
    (new, count), (base, one) = _read_all(fit, newdata), _read_all(fit, versus)
    if one != 1:
        raise ValueError(f"versus must be one row, but has {one:,}.")
    if lacking := [name for name in new if name not in base]:
        raise ValueError(
            f"versus needs a value for {listing(map(repr, lacking))}, as newdata has one. For the "
            "ratio at each of its values, pass it in within=."
        )
    zeros = np.zeros(count, int)
    return {name: _joined(new.get(name, own[zeros]), own) for name, own in base.items()}, count


def differing(columns: dict[str, Column]) -> set[str]:
    return {name for name, own in columns.items() if len(set(map(label, own))) > 1}


def modifiers(fit: Fit, compared: set[str]) -> set[str]:
    """The other columns that a ratio between values of these depends on."""
    terms = fit.law.data.design.terms
    groups = [*terms.covariates, *((node,) for node in terms.special["offset"])]
    parts = [set(columns_in(*group)) for group in groups]
    parts += [set(terms.columns("input")), set(terms.columns("strata"))]
    if fit.law.has_density and not fit.law.predictor.variables:  # a mixture has no such structure
        parts.append(set(fit.law.data.columns))
    return {name for part in parts if part & compared for name in part} - compared


def _require_what_matters(fit: Fit, compared: set[str], named: set[str]) -> None:
    if needed := modifiers(fit, compared) - named:
        raise ValueError(
            f"The ratio depends on {listing(map(repr, sorted(needed)))}. Name a value in versus, "
            "which newdata then shares, or several in within=."
        )


def _joined(first: Column, second: Column) -> Column:
    values = np.concatenate([np.asarray(first, object), np.asarray(second, object)])
    return Frame({"both": values.tolist()}).read(["both"])["both"]
