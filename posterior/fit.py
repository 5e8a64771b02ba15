"""A result of sampling, opened: its law, rebuilt from the record, and its draws as arrays."""

import weakref
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from ..core import schema
from ..core.law import PATH_SEED, Law
from ..core.numerics.arrays import Array, Draws, select_draws
from ..core.numerics.messages import listing
from ..models.storage.migrations import are_respelled_strata
from ..models.storage.reader import decode, read_record, read_tables, reading, require

_MOST_VALUES = 1_000_000_000
_SAMPLE_DIMS = ("chain", "draw")
_LAST_OPENED: dict[tuple[int, str], Law] = {}


@dataclass(frozen=True)
class Fit:
    """`draws` has chains and draws flattened into its first axis; `group` is their source."""

    law: Law
    group: xr.Dataset
    draws: Draws
    is_prior: bool
    notes: dict[str, str]
    tree: xr.DataTree
    marginals: list[schema.Marginal]

    @property
    def count(self) -> int:
        return self.group.sizes["chain"] * self.group.sizes["draw"]

    def label(self, values: Array, name: str, **coords: Any) -> xr.DataArray:
        """Give values whose first axis is the draws their chain, draw and further dimensions."""
        coords = {dim: self.group[dim].values for dim in _SAMPLE_DIMS} | coords
        shape = [len(labels) for labels in coords.values()]
        return xr.DataArray(values.reshape(shape), coords, tuple(coords), name)

    def spaced(self, most: int) -> Array:
        """The positions of up to so many draws, spread evenly."""
        return np.linspace(0, self.count - 1, min(most, self.count)).round().astype(int)

    def part(self, chosen: slice | Array) -> "Fit":
        """Some of the draws, as one chain. `tree` stays whole."""
        group = xr.Dataset(coords={"chain": [0], "draw": np.arange(self.count)[chosen]})
        return replace(self, group=group, draws=select_draws(self.draws, chosen))

    @property
    def coefficients(self) -> xr.DataArray:
        """The log hazard ratios; there may be none."""
        effects = self.law.predictor
        return self.label(effects.coefficients(self.draws), "beta", coef=list(effects.names))


type FitLike = xr.DataTree | Fit
"""A result of sampling. Inside the library, it may be open already."""


def group_of_fit(fit: xr.DataTree, name: str) -> xr.Dataset:
    return fit[name].to_dataset() if name in fit.children else xr.Dataset()


def flat(variable: xr.DataArray, *dims: str) -> Array:
    values = variable.transpose(*_SAMPLE_DIMS, *dims, ...).values
    return np.asarray(values, dtype=float).reshape(-1, *values.shape[2:])


def open_fit(fit: FitLike, law: Law | None = None) -> Fit:
    """Read the posterior, or the prior if the result has no posterior."""
    if isinstance(fit, Fit):
        return fit
    constants = _constants(fit)
    record = read_record(text := constants[schema.RECORD_TEXT].item())
    stored = (_one_copy(constants, name) for name in (schema.OUTCOME, schema.COLUMNS))
    tables = read_tables(record, *stored)
    law = (
        law or _LAST_OPENED.get((id(fit), text)) or _remembered(fit, text, decode(record, *tables))
    )
    name = "posterior" if "posterior" in fit.children else "prior"
    group = _with_all_variables(group_of_fit(fit, name), constants, law)
    _require_whole(group, law, record.format)
    draws = {key: flat(group[key], *variable.coords) for key, variable in law.variables.items()}
    _require_possible(draws, law)
    if name == "posterior":
        law.check_draws(draws)
    return Fit(law, group, draws, name == "prior", record.notes, fit, record.marginals)


def _remembered(fit: xr.DataTree, text: str, law: Law) -> Law:
    """Keep the law for the next question, until the fit is gone or another is opened.

    A class of the user's may be redefined by then, and must be checked again.
    """
    _LAST_OPENED.clear()
    if '"subclass"' in text:
        return law
    _LAST_OPENED[key := (id(fit), text)] = law
    weakref.finalize(fit, _LAST_OPENED.pop, key, None)
    return law


def _constants(fit: object) -> xr.Dataset:
    if not isinstance(fit, xr.DataTree) or (not fit.children and "draw" in fit.dims):
        got = "one group of it" if isinstance(fit, xr.DataTree) else f"a {type(fit).__name__}"
        raise TypeError(
            "Expected the whole result of bs.sample or pm.sample, or of "
            f'xr.load_datatree("fit.nc"), but got {got}. az.thin and az.extract leave out the '
            "model and its data; to thin a fit, use fit.sel(draw=slice(None, None, 10))."
        )
    constants = group_of_fit(fit, "constant_data")
    if schema.RECORD_TEXT not in constants.variables:
        raise ValueError(
            "This is not a fit of a bnpsurv model: its constant_data group has no record of one."
        )
    if (count := constants[schema.RECORD_TEXT].size) != 1:
        raise ValueError(
            f"The fit has the records of {count:,} models. Fits can be joined only if they have "
            "the same formula, data and prior."
        )
    return constants


def _one_copy(constants: xr.Dataset, name: str) -> xr.DataArray | None:
    """xr.concat repeats what is constant along the dimension that it joins fits on."""
    if name not in constants:
        return None
    table = constants[name]
    return table.isel({dim: 0 for dim in _SAMPLE_DIMS if table.sizes.get(dim)})


def _with_all_variables(group: xr.Dataset, constants: xr.Dataset, law: Law) -> xr.Dataset:
    """The group with each of the law's variables along chain, draw and its own dimensions."""
    if group.variables and not set(_SAMPLE_DIMS) <= set(group.coords):
        raise ValueError(
            "These are not draws: the fit has no chain or no draw coordinate, as after a mean over "
            "them. Ask the whole fit for the curves, and then summarise those."
        )
    hidden = (k for k, v in group.coords.items() if k not in group.dims and v.ndim > 1)
    group = group.reset_coords({*hidden, *law.variables} & set(group.coords))
    selected = [dim for dim in _SAMPLE_DIMS if dim in group and dim not in group.dims]
    group = group.expand_dims(selected)
    for name in law.variables.keys() - {PATH_SEED, *group}:
        if name in constants and group.variables:  # fixed by pm.do
            group[name] = _one_copy(constants, name).expand_dims(group[list(_SAMPLE_DIMS)].coords)  # type: ignore[union-attr]
    if absent := [name for name in law.variables if name not in group]:
        raise ValueError(
            f"The fit has no draws of {listing(absent)}, which its curves are made from."
        )
    return group


def _require_whole(group: xr.Dataset, law: Law, version: int) -> None:
    """Selecting or sorting along any dimension but chain and draw would give other curves."""
    coords = {dim: v for own in law.variables.values() for dim, v in own.coords.items()}
    for dim, labels in coords.items():
        stored = group[dim].values if group.sizes.get(dim) == len(labels) else None
        may_differ = stored is not None and dim == "stratum" and version < 3
        if may_differ and are_respelled_strata(list(map(str, group[dim].values)), labels):
            continue
        if stored is None or not np.array_equal(stored, labels):
            raise ValueError(
                f"The fit was cut or reordered along {dim!r}. Curves need all of it; only chains "
                "and draws can be selected."
            )
    with reading():
        for name, own in law.variables.items():
            variable, dims = group[name], {*_SAMPLE_DIMS, *own.coords}
            require(set(variable.dims) == dims, f"{name} has other dimensions")
            require(variable.dtype.kind in "fiu" and variable.size, f"{name} holds no numbers")
        size = sum(group[name].size for name in law.variables)
        require(size <= _MOST_VALUES, "its draws are too large")


def _require_possible(draws: Draws, law: Law) -> None:
    """The samplers of paths would never finish on such values."""
    for name, values in draws.items():
        least, most = values.min(), values.max()
        if np.isnan(least):
            raise ValueError(
                f"Some draws of {name} are missing. If fits were joined along chain, they must "
                "have the same number of draws."
            )
        with reading():
            is_possible = least >= 0 if law.variables[name].positive else np.isfinite([least, most])
            require(is_possible, f"some draws of {name} are impossible")
