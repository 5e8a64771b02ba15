"""How much the prior matters: in these data, and in the limit."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from ..core.data.frames import FrameLike
from ..core.law import Conditions
from ..core.numerics.arrays import Seed
from ..core.numerics.messages import ShownAsTable
from ..posterior.bands import band, posterior_median
from ..posterior.description import law_of
from ..posterior.fit import FitLike
from ..posterior.plots.canvas import COLORS, Plot, literal, panels
from ..posterior.sampling import sample


@dataclass(frozen=True, repr=False)
class Sensitivity(ShownAsTable):
    """`draws` has the estimand with a first dimension for the prior's parameter."""

    draws: xr.DataArray

    @property
    def table(self) -> pd.DataFrame:
        """The posterior median and the 95% interval."""
        columns = band(self.draws).to_dataset("bound").assign(estimate=posterior_median(self.draws))
        return columns.reset_coords(drop=True).to_dataframe()[["estimate", "lower", "upper"]]

    def plot(self) -> Plot:
        collection, ((plot,),) = panels(1, 1, (6.0, 3.6))
        table, name = self.table, str(self.draws.dims[0])
        others = [level for level in table.index.names if level != name]
        groups = list(table.groupby(others, sort=False)) if others else [((), table)]
        for index, (key, rows) in enumerate(groups):
            values = rows.index.get_level_values(name) * 1.12 ** (index - (len(groups) - 1) / 2)
            errors = np.abs(rows[["lower", "upper"]].to_numpy().T - rows["estimate"].to_numpy())
            color, label = COLORS[index % len(COLORS)], literal(", ".join(map(str, key)))
            plot.errorbar(values, rows["estimate"], errors, fmt="o-", color=color, label=label)
        ylabel = literal(f"{self.draws.name}: median, 95% interval")
        plot.set(xscale="log", xlabel=name, ylabel=ylabel)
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
    random_seed: Seed = None,
    **options: Any,
) -> Sensitivity:
    """Refit at each concentration (for `polya_tree`, precision), and collect an estimand.

    `estimand` maps a fit to draws, such as `lambda fit: bs.rmst(fit, 23)`. `options` go to the
    factory. The result shows as a table, and has `plot`.
    """
    names = {"concentration", "precision"} & inspect.signature(factory).parameters.keys()
    if not names:
        raise ValueError("The factory must have a concentration or a precision.")
    name, rng = names.pop(), np.random.default_rng(random_seed)
    models = (factory(formula, data, **options, **{name: value}) for value in values)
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
