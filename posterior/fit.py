"""A result of sampling, opened: its law, rebuilt from the record, and its draws as arrays."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..core.arrays import Array, Draws
from ..core.notices import SamplingWarning, some, warn
from ..samplers import record
from ..samplers.laws.law import Law


@dataclass(frozen=True)
class Fit:
    """`draws` has chains and draws flattened into its first axis; `group` is their source."""

    law: Law
    group: xr.Dataset
    draws: Draws
    is_prior: bool
    notes: dict[str, str]
    tree: xr.DataTree

    @property
    def count(self) -> int:
        return self.group.sizes["chain"] * self.group.sizes["draw"]

    def label(self, values: Array, name: str, **coords: Any) -> xr.DataArray:
        """Give values whose first axis is the draws their chain, draw and further dimensions."""
        coords = {dim: self.group[dim].values for dim in ("chain", "draw")} | coords
        shape = [len(labels) for labels in coords.values()]
        return xr.DataArray(values.reshape(shape), coords, tuple(coords), name)


def flat(variable: xr.DataArray) -> Array:
    values = variable.transpose("chain", "draw", ...).values
    return np.asarray(values, dtype=float).reshape(-1, *values.shape[2:])


def _record_of(fit: Any) -> dict[str, Any]:
    if not isinstance(fit, xr.DataTree):
        raise TypeError(
            "Expected the whole result of bs.sample or pm.sample, or of "
            f'xr.load_datatree("fit.nc"), but got a {type(fit).__name__}.'
        )
    if "constant_data" not in fit.children or record.RECORD not in fit["constant_data"]:
        raise ValueError(
            "This is not a fit of a bnpsurv model: its constant_data group has no record of one."
        )
    return record.read_record(fit["constant_data"].coords[f"{record.RECORD}_json"].item())


def open_fit(fit: Any, law: Law | None = None) -> Fit:
    """Read the posterior, or the prior if the result has no posterior."""
    if isinstance(fit, Fit):
        return fit
    recorded = _record_of(fit)
    tables = fit["constant_data"]
    outcomes = tables[record.OUTCOME].values
    columns = tables[record.COLUMNS].values if recorded["levels"] else outcomes[:0]
    record.check_tables(recorded, outcomes, columns)
    law = law or record.decode(recorded, outcomes, columns)
    name = "posterior" if "posterior" in fit.children else "prior"
    group = fit[name].to_dataset() if name in fit.children else xr.Dataset()
    if absent := [variable for variable in law.variables if variable not in group]:
        raise ValueError(f"The fit has no draws of {some(absent)}, which its curves are made from.")
    group = group.expand_dims([dim for dim in ("chain", "draw") if dim not in group.dims])
    _require_whole(group, law)
    if not record.paths_reproduce(recorded):
        warn(
            "This release cannot reproduce the paths of the release that made the fit. They were "
            "redrawn from the same posterior, so results differ by Monte Carlo error.",
            SamplingWarning,
        )
    draws = {variable: flat(group[variable]) for variable in law.variables}
    if name == "posterior":
        law.check_draws(draws)
    return Fit(law, group, draws, name == "prior", recorded["notes"], fit)


def _require_whole(group: xr.Dataset, law: Law) -> None:
    """Selecting or sorting along any dimension but chain and draw would give other curves."""
    for dim, labels in law.coords.items():
        if dim not in group.dims or not np.array_equal(group[dim].values, labels):
            raise ValueError(
                f"The fit was cut or reordered along {dim!r}. Curves need all of it; only chains "
                "and draws can be selected."
            )


def law_and_notes(model_or_fit: Any) -> tuple[Law, dict[str, str]]:
    """The law, and the descriptions of its parameters' priors."""
    plan = getattr(model_or_fit, "bnpsurv_plan", None)
    if plan is None:
        fit = open_fit(model_or_fit)
        return fit.law, fit.notes
    return plan.law, record.read_record(model_or_fit.coords[f"{record.RECORD}_json"][0])["notes"]


def describe_prior(fit: Any) -> pd.Series:
    """The prior that a fit or a model was built with, defaults filled in."""
    law, notes = law_and_notes(fit)
    return _Description({"formula": law.data.formula} | law.describe() | notes, name="prior")


class _Description(pd.Series):  # type: ignore[misc]
    """A series that prints its long entries whole."""

    def __repr__(self) -> str:
        width = max(map(len, self.index))
        return "\n".join(f"{name:<{width}}  {text}" for name, text in self.items())
