"""How much the prior matters: in these data, and in the limit."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from ..core.data.frames import FrameLike
from ..core.law import Conditions
from ..core.numerics.arrays import Seed
from ..core.numerics.messages import ShownAsTable
from ..posterior.bands import band, estimates
from ..posterior.description import law_of
from ..posterior.fit import FitLike
from ..posterior.plots.canvas import COLORS, Ax, Plot, literal, panels
from ..posterior.sampling import sample


@dataclass(frozen=True, repr=False)
class Sensitivity(ShownAsTable):
    """`draws` has the estimand with a first dimension for the prior's parameter."""

    draws: xr.DataArray

    @property
    def table(self) -> pd.DataFrame:
        """The posterior median and the 95% interval."""
        return estimates(self.draws, 0.95).reset_coords(drop=True).to_dataframe()

    @property
    def _is_log(self) -> bool:
        values = self.draws[self.draws.dims[0]]
        return bool(0 < 10 * values.min() <= values.max())

    def tipping_points(self, null: float = 0.0, prob: float = 0.95) -> pd.DataFrame:
        """The values at which a limit of the interval passes `null`.

        There is a row for each, with the `bound` and the two values that it lies between. It is
        interpolated, in logs if the values span a factor of ten; closer values refine it.
        """
        name = str(self.draws.dims[0])
        gaps = (band(self.draws, prob) - null).sortby(name).reset_coords(drop=True).to_series()
        others, rows = [level for level in gaps.index.names if level != name], []
        for key, own in gaps.reset_index(name="gap").groupby(others, sort=False):
            for (low, before), (high, after) in pairwise(own[[name, "gap"]].to_numpy()):
                if (before > 0) != (after > 0):
                    part = before / (before - after)
                    at = low * (high / low) ** part if self._is_log else low + (high - low) * part
                    rows.append((*key, at, low, high))
        return pd.DataFrame(rows, columns=[*others, name, "above", "below"])

    def plot(self, *, ax: Ax = None) -> Plot:
        collection, ((plot,),) = panels(1, 1, (6.0, 3.6), ax)
        table, name = self.table, str(self.draws.dims[0])
        others = [level for level in table.index.names if level != name]
        groups = list(table.groupby(others, sort=False)) if others else [((), table)]
        is_log = self._is_log
        for index, (key, rows) in enumerate(groups):
            values, nudge = rows.index.get_level_values(name), index - (len(groups) - 1) / 2
            values = values * 1.12**nudge if is_log else values + 0.015 * np.ptp(values) * nudge
            errors = np.abs(rows[["lower", "upper"]].to_numpy().T - rows["estimate"].to_numpy())
            color, label = COLORS[index % len(COLORS)], literal(", ".join(map(str, key)))
            plot.errorbar(values, rows["estimate"], errors, fmt="o-", color=color, label=label)
        ylabel = literal(f"{self.draws.name}: median, 95% interval")
        plot.set(xscale="log" if is_log else "linear", xlabel=literal(name), ylabel=ylabel)
        if is_log:
            plot.set_xticks(self.draws[name], [f"{value:.3g}" for value in self.draws[name].values])
            plot.minorticks_off()
        if others:
            plot.legend(frameon=False, fontsize="small")
        return collection


def prior_sensitivity(
    factory: Callable[..., pm.Model],
    formula: str,
    data: FrameLike,
    estimand: Callable[[xr.DataTree], xr.DataArray],
    values: Sequence[float] = (0.1, 1.0, 10.0, 100.0),
    *,
    vary: Callable[[float], Mapping[str, object]] | None = None,
    random_seed: Seed = None,
    **options: Any,
) -> Sensitivity:
    """Refit at each of some values of the prior, and collect an estimand.

    Parameters
    ----------
    estimand
        Maps a fit to draws, such as `lambda fit: bs.rmst(fit, 23)`.
    vary
        Maps a value to arguments of the factory, which may include `data`, as in
        `lambda sd: {"coef_prior": {"arm": pm.Normal.dist(0, sd)}}`. Its argument's name labels the
        values. By default they are the concentration or, for `polya_tree`, the precision.
    **options
        For the factory.

    Returns
    -------
    Sensitivity
        It shows as a table, and has `plot` and `tipping_points`.
    """
    if vary is not None and not callable(vary):
        raise TypeError(
            "vary takes a function from a value to the factory's arguments, as in "
            'lambda sd: {"coef_sd": sd}.'
        )
    own = {"concentration", "precision"} & inspect.signature(factory).parameters.keys()
    if not (names := list(inspect.signature(vary).parameters if vary else own)):
        raise ValueError("The factory must have a concentration or a precision, or pass vary=.")
    name, rng = names[0], np.random.default_rng(random_seed)
    changes = (vary(value) if vary else {name: value} for value in values)
    arguments = ({"data": data, **options, **change} for change in changes)
    models = (factory(formula, each.pop("data"), **each) for each in arguments)
    draws = [estimand(sample(model, random_seed=rng, curves=False)) for model in models]
    return Sensitivity(xr.concat(draws, pd.Index(values, name=name)))


def process_conditions(model: pm.Model | FitLike) -> Conditions:
    """Check a model's (or a fit's) Lévy prior against conditions (a) and (b) of the theorem.

    Where (b) fails because g(0) = 0, as for any compound Poisson prior, the result has the bias
    on these data in standard errors.
    """
    law = law_of(model)
    law.require("Lévy", "The conditions are about Lévy priors")
    return law.conditions()
