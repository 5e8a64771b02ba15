"""Checks of a fitted model: its predictions, proportional hazards, and the prior's influence."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats

from ..core.arrays import Array
from ..core.cox import CoxLikelihood
from ..core.estimators import Z95, kaplan_meier_of
from ..core.outcomes import Outcome
from ..core.process_conditions import Conditions, check_conditions
from ..posterior.bands import band, posterior_median
from ..posterior.canvas import COLORS, REFERENCE, literal, panels
from ..posterior.fit import open_fit
from ..posterior.predictive import posterior_predictive
from ..posterior.sampling import sample
from ..samplers.laws.hazard import HazardLaw

_MOST_PANELS = 24


def _grid(count: int, what: str) -> tuple[Any, list[Any]]:
    if count > _MOST_PANELS:
        raise ValueError(
            f"{count} {what} are too many for one figure; the limit is {_MOST_PANELS}."
        )
    columns = min(count, 3)
    rows = -(-count // columns)
    collection, axes = panels(rows, columns, (1.2 + 3.4 * columns, 0.3 + 2.9 * rows))
    for spare in axes.flat[count:]:
        spare.set_axis_off()
    return collection, list(axes.flat[:count])


def _one_sample(outcome: Outcome) -> Any:
    return kaplan_meier_of(outcome, np.zeros(len(outcome), int), [""])


def _censoring_times(outcome: Outcome, rng: np.random.Generator) -> Array:
    """A row's own censoring time or, after an event, a later one from the reverse Kaplan–Meier."""
    censored = outcome.status == 0
    # Events come first at a tie, so they leave the censoring's risk set just before it.
    exits = np.where(censored, outcome.time, np.nextafter(outcome.time, -1).clip(0))
    table = _one_sample(Outcome(outcome.entry, exits, exits, censored.astype(int))).table
    left = np.append(1.0, table["survival"])
    levels = left[np.searchsorted(table["time"], outcome.time)] * rng.random(len(outcome))
    drawn = np.append(table["time"], outcome.time.max())[np.searchsorted(-left[1:], -levels)]
    return np.where(censored, outcome.time, np.maximum(drawn, outcome.time))


def plot_predictive_survival(fit: Any, replicates: int = 50, random_seed: Any = None) -> Any:
    """Kaplan–Meier curves of replicated data, censored like the real data, against the real one.

    There is a panel for each stratum or, in a regression on one factor, for each of its levels.
    """
    whole, rng = open_fit(fit), np.random.default_rng(random_seed)
    data = whole.law.data
    if data.outcome.has_intervals:
        raise ValueError(
            "Intervals do not record the visits that would censor a replicate. Use plot_survival."
        )
    step = max(whole.count // replicates, 1)
    times = posterior_predictive(
        open_fit(whole.tree.isel(draw=slice(None, None, step)), whole.law), rng
    )
    times = times.values.reshape(-1, len(data))[:replicates]
    groups = data.grouped() or data
    collection, axes = _grid(len(groups.strata), "strata")
    for plot, name, rows in zip(axes, groups.strata, groups.members, strict=True):
        outcome = data.outcome[rows]
        grid = np.linspace(0, outcome.time.max(), 300)
        for replicate in times[:, rows]:
            limit = _censoring_times(outcome, rng)
            exits = np.minimum(replicate, limit)
            curve = _one_sample(
                Outcome(outcome.entry, exits, exits, (replicate <= limit).astype(int))
            )
            plot.step(grid, curve(grid)[0], where="post", color=COLORS[0], lw=0.6, alpha=0.3)
        plot.step(
            grid, _one_sample(outcome)(grid)[0], where="post", color="black", lw=1.6, label="Data"
        )
        plot.set(title=literal(name), xlabel=literal(data.time_name), ylim=(0, 1.02))
    axes[0].plot([], [], color=COLORS[0], lw=0.8, label="Replicates")
    axes[0].set_ylabel("Kaplan–Meier estimate")
    axes[0].legend(frameon=False)
    return collection


@dataclass(frozen=True, repr=False)
class ProportionalHazardsCheck:
    """`table` has, by coefficient, its change over follow-up with a 95% interval, and a score test."""

    table: pd.DataFrame
    residuals: dict[str, pd.DataFrame]
    beta: xr.DataArray
    time_name: str

    def __repr__(self) -> str:
        return repr(self.table)

    def _repr_html_(self) -> str:
        return self.table._repr_html_()

    def plot(self) -> Any:
        """Each coefficient by period, from scaled Schoenfeld residuals, against its posterior."""
        collection, axes = _grid(len(self.residuals), "coefficients")
        bounds = band(self.beta)
        for plot, (name, found) in zip(axes, self.residuals.items(), strict=True):
            periods = found.groupby(
                pd.qcut(found["clock"].rank(), min(6, len(found) // 5 or 1), duplicates="drop")
            )
            means, errors = periods.mean(), Z95 * periods["effect"].sem()
            plot.axhspan(
                *bounds.sel(coef=name).values,
                color=COLORS[0],
                alpha=0.2,
                lw=0,
                label="Posterior, 95%",
            )
            plot.axhline(0, color="0.6", lw=0.6)
            plot.errorbar(
                means["clock"],
                means["effect"],
                errors,
                fmt="o-",
                color=REFERENCE,
                label="By period, 95%",
            )
            ticks = found.iloc[np.linspace(0, len(found) - 1, 5).astype(int)]
            plot.set_xticks(ticks["clock"], [f"{time:.4g}" for time in ticks["time"]])
            plot.set(
                title=literal(f"{name}, p = {self.table.loc[name, 'p']:.2g}"),
                xlabel=literal(self.time_name),
            )
        axes[0].set_ylabel("Log hazard ratio")
        axes[0].figure.legend(
            *axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False
        )
        return collection


def proportional_hazards(fit: Any, level: float = 0.05) -> ProportionalHazardsCheck:
    """Check each coefficient for a trend in time, as Grambsch and Therneau do.

    The trend is linear in 1 − Kaplan–Meier, and is scored at the posterior mean with the
    coefficients' own uncertainty allowed for. `flagged` is Holm's test at `level`.
    """
    fit = open_fit(fit)
    law, data = fit.law, fit.law.data
    if not isinstance(law, HazardLaw) or "beta" not in fit.draws:
        raise ValueError("The check of proportional hazards needs a Cox model with covariates.")
    offset = data.rows.offset - data.rows.offset.mean()
    if "frailty" in fit.draws:
        offset = offset + fit.draws["frailty"].mean(axis=0)[data.rows.cluster]
    spread, size = np.sqrt(np.diag(data.design.covariance)), len(law.reference)
    design = (data.rows.design - data.design.mean[:, None]) / spread[:, None]
    pooled, tables, residuals = _one_sample(data.outcome).table, [], {}
    for cause, sets in enumerate(law.risk_sets):
        own = slice(cause * size, (cause + 1) * size)
        if len(np.unique(sets.death_time)) < 3:
            raise ValueError("A trend in time needs events at three or more times, for each cause.")
        coef = fit.draws["beta"][:, own].mean(axis=0) * spread
        clock = (
            1 - np.append(1.0, pooled["survival"])[np.searchsorted(pooled["time"], sets.death_time)]
        )
        trend = clock - np.average(clock, weights=sets.deaths)
        likelihood = CoxLikelihood(sets, design[:, sets.order], offset[sets.order], "efron")
        found, (plain, cross, square) = likelihood.residuals_and_information(
            coef, [trend**0, trend, trend**2]
        )
        inverse = np.linalg.pinv(plain)
        score = found @ trend[likelihood.time] - cross @ inverse @ found.sum(axis=1)
        variance = np.diag(square - cross @ inverse @ cross)
        change, se = (np.ptp(clock) / spread * part for part in (score / variance, variance**-0.5))
        columns = {"change": change, "lower": change - Z95 * se, "upper": change + Z95 * se}
        tables.append(
            pd.DataFrame(columns | {"chi2": score**2 / variance}, index=law.coefficients[own])
        )
        effects = (coef[:, None] + found.shape[1] * inverse @ found) / spread[:, None]
        when = {"time": sets.death_time[likelihood.time], "clock": clock[likelihood.time]}
        for name, effect in zip(law.coefficients[own], effects, strict=True):
            residuals[name] = pd.DataFrame(when | {"effect": effect}).sort_values("time")
    table = pd.concat(tables)
    table["p"] = stats.chi2.sf(table["chi2"], 1)
    table["flagged"] = holm(table["p"].to_numpy()) < level
    return ProportionalHazardsCheck(table, residuals, fit.group["beta"], data.time_name)


def holm(p: Array) -> Array:
    """Holm's adjusted p-values."""
    order, adjusted = np.argsort(p), np.empty(len(p))
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)).clip(max=1)
    return adjusted


@dataclass(frozen=True, repr=False)
class Sensitivity:
    """`draws` has the estimand with a first dimension for the prior's parameter."""

    draws: xr.DataArray

    @property
    def table(self) -> pd.DataFrame:
        """The posterior median and the 95% interval."""
        columns = band(self.draws).to_dataset("bound").assign(estimate=posterior_median(self.draws))
        return columns.reset_coords(drop=True).to_dataframe()[["estimate", "lower", "upper"]]

    def __repr__(self) -> str:
        return repr(self.table)

    def _repr_html_(self) -> str:
        return self.table._repr_html_()

    def plot(self) -> Any:
        collection, ((plot,),) = panels(1, 1, (6.0, 3.6))
        table, name = self.table, str(self.draws.dims[0])
        others = [level for level in table.index.names if level != name]
        groups = list(table.groupby(others, sort=False)) if others else [((), table)]
        for index, (key, rows) in enumerate(groups):
            values = rows.index.get_level_values(name) * 1.12 ** (index - (len(groups) - 1) / 2)
            errors = np.abs(rows[["lower", "upper"]].to_numpy().T - rows["estimate"].to_numpy())
            style = {
                "color": COLORS[index % len(COLORS)],
                "label": literal(", ".join(map(str, key))),
            }
            plot.errorbar(values, rows["estimate"], errors, fmt="o-", **style)
        plot.set(
            xscale="log", xlabel=name, ylabel=literal(f"{self.draws.name}: median, 95% interval")
        )
        if others:
            plot.legend(frameon=False, fontsize="small")
        return collection


def prior_sensitivity(
    factory: Callable[..., Any],
    formula: str,
    data: Any,
    estimand: Callable[[xr.DataTree], xr.DataArray],
    values: Sequence[float] = (0.1, 1.0, 10.0, 100.0),
    *,
    random_seed: Any = None,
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


def process_conditions(model: Any) -> Conditions:
    """Check a model's (or a fit's) Lévy prior against conditions (a) and (b) of the theorem.

    Where (b) fails because g(0) = 0, as for any compound Poisson prior, the result has the bias
    on these data in standard errors.
    """
    plan = getattr(model, "bnpsurv_plan", None)
    law = plan.law if plan else open_fit(model).law
    if not isinstance(law, HazardLaw):
        raise ValueError(
            "The conditions are about Lévy priors, such as beta_process or compound_poisson."
        )
    return max(
        (check_conditions(law.process, sets) for sets in law.risk_sets), key=lambda c: c.bias or 0
    )
