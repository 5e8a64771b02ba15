"""A check of proportional hazards."""

import html
from dataclasses import dataclass
from itertools import cycle

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats

from ..core.estimators import Z95, kaplan_meier_of
from ..core.likelihoods.classical import CoxLikelihood
from ..core.numerics.arrays import Array, counted_quantile
from ..core.numerics.messages import ShownAsTable, listing
from ..posterior.bands import band
from ..posterior.fit import FitLike, open_fit
from ..posterior.plots.canvas import REFERENCE, SHADE, Ax, Plot, legend_for_all, literal, wrapped

_LETTERS = 56  # twice as many as fit along a panel


@dataclass(frozen=True, repr=False)
class ProportionalHazardsCheck(ShownAsTable):
    """`table` has each coefficient's change over follow-up, its 95% interval, and a score test.

    `remedy` says what to fit instead, if any is flagged.
    """

    table: pd.DataFrame
    residuals: dict[str, pd.DataFrame]
    beta: xr.DataArray
    time_name: str
    remedy: str

    def __repr__(self) -> str:
        return f"{super().__repr__()}\n{self.remedy}".rstrip()

    def _repr_html_(self) -> str:
        return f"{super()._repr_html_()}<p>{html.escape(self.remedy)}</p>"

    def plot(self, *, ax: Ax = None) -> Plot:
        """Each coefficient by period, from scaled Schoenfeld residuals, against its posterior."""
        collection, axes = wrapped(len(self.residuals), "coefficients", ax)
        bounds = band(self.beta)
        for plot, (name, found) in zip(axes, self.residuals.items(), strict=True):
            when, means, errors = _by_period(found)
            plot.axhspan(*bounds.sel(coef=name).values, **SHADE, label="Posterior, 95%")
            plot.axhline(0, color="0.6", lw=0.6)
            style = {"fmt": "o-", "color": REFERENCE, "label": "By period, 95%"}
            plot.errorbar(when, means, Z95 * errors, **style)
            plot.set_xticks(*_ticks(found))
            title = f"{name}, p = {self.table.loc[name, 'p']:.2g}"
            plot.set(title=literal(title), xlabel=literal(self.time_name))
        axes[0].set_ylabel("Log hazard ratio")
        legend_for_all(axes, ax)
        return collection


def _ticks(found: pd.DataFrame) -> tuple[list[float], list[str]]:
    """Event times that are spread over the clock, each clear of the label before it."""
    clock, time = found.drop_duplicates("time")[["clock", "time"]].to_numpy().T
    places, labels = list[float](), list[str]()
    for k in np.searchsorted(clock, np.linspace(clock[0], clock[-1], 5)).clip(max=len(clock) - 1):
        text = f"{time[k]:.4g}" if time[k] < 1e4 else f"{time[k]:.0f}"
        room = np.ptp(clock) * (len(text) + len(labels[-1]) + 2) / _LETTERS if labels else 0
        if not places or clock[k] - places[-1] >= room:
            places, labels = [*places, clock[k]], [*labels, text]
    return places, labels


def _by_period(found: pd.DataFrame) -> tuple[Array, Array, Array]:
    """In up to six periods of about equal events: the mean clock, the effect, and its error."""
    clock, effect, count, mass = found[["clock", "effect", "count", "mass"]].to_numpy(float).T
    periods = int(np.clip(count.sum() // 5, 1, 6))
    cuts = counted_quantile(clock, count, np.arange(1, periods) / periods)
    period = np.unique(np.searchsorted(cuts, clock), return_inverse=True)[1]
    share, events = mass / np.bincount(period, mass)[period], np.bincount(period, count)
    when, means = (np.bincount(period, share * values) for values in (clock, effect))
    squares = np.bincount(period, (share * (effect - means[period])) ** 2 / count)
    return when, means, np.sqrt(squares * events / np.where(events > 1, events - 1, np.nan))


def proportional_hazards(fit: FitLike, level: float = 0.05) -> ProportionalHazardsCheck:
    """Check each coefficient for a trend in time, as Grambsch and Therneau do.

    The trend is linear in 1 − Kaplan–Meier, and is scored at the posterior mean with the
    coefficients' own uncertainty allowed for. `flagged` is Holm's test at `level`. With weights
    or clusters its variance is the robust one. Smooth effects, from `tv(x)`, are left out.
    """
    fit = open_fit(fit)
    law, data = fit.law, fit.law.data.in_periods
    if not law.predictor.names or fit.is_prior:
        raise ValueError("The check of proportional hazards needs the posterior of a Cox model.")
    if data.design.is_smooth.all():
        raise ValueError("Every effect is in tv() already. See bs.plot_hazard_ratio.")
    if fit.law.data.outcome.has_intervals or law.has_background:
        raise ValueError(
            "This check needs exact times and no life table. Write tv(x) in the formula, and see "
            "whether bs.plot_hazard_ratio is level."
        )
    offset = data.rows.offset - data.design.mean_offset
    offset += law.predictor.mean_of_other_terms(fit.draws)
    spread, beta = data.design.spread, fit.coefficients
    means = beta.mean(("chain", "draw")).values.reshape(-1, len(spread))
    design = (data.rows.design - data.design.centre[:, None]) / spread[:, None]
    pooled, tables, residuals = kaplan_meier_of(data.weighted).table, [], {}
    labels = beta["coef"].values.reshape(means.shape).tolist()
    for sets, coef, names in zip(data.risk_sets, means * spread, labels, strict=True):
        if len(np.unique(sets.death_time)) < 3:
            raise ValueError("A trend in time needs events at three or more times, for each cause.")
        before = np.searchsorted(pooled["time"], sets.death_time)
        clock = 1 - np.append(1.0, pooled["survival"])[before]
        trend = clock - np.average(clock, weights=sets.deaths)
        likelihood = CoxLikelihood(sets, design[:, sets.order], offset[sets.order], "efron")
        powers = [trend**0, trend, trend**2]
        found, (plain, cross, square), scores = likelihood.by_period(coef, powers)
        inverse = np.linalg.pinv(plain)
        score = found @ trend[likelihood.time] - cross @ inverse @ found.sum(axis=1)
        information = variance = np.diag(square - cross @ inverse @ cross)
        if law.needs_robust_errors:
            by_row = scores(trend) - cross @ inverse @ scores(trend**0)
            variance = (data.units.in_order(sets.order).totals(by_row) ** 2).sum(axis=1)
        change, se = (np.ptp(clock) / spread / information * x for x in (score, np.sqrt(variance)))
        columns = {"change": change, "lower": change - Z95 * se, "upper": change + Z95 * se}
        tables.append(pd.DataFrame(columns | {"chi2": score**2 / variance}, index=names))
        effects = (
            coef[:, None] + sets.deaths.sum() * inverse @ found / likelihood.copies
        ) / spread[:, None]
        when = {"time": sets.death_time[likelihood.time], "clock": clock[likelihood.time]}
        when |= {"count": data.outcome.counts[sets.order][sets.dead], "mass": likelihood.copies}
        for name, effect in zip(names, effects, strict=True):
            residuals[name] = pd.DataFrame(when | {"effect": effect}).sort_values("time")
    table = pd.concat(tables)
    table = table[~np.resize(data.design.is_smooth, len(table))].copy()
    residuals = {name: residuals[name] for name in table.index}
    table["p"] = stats.chi2.sf(table["chi2"], 1)
    table["flagged"] = holm(table["p"].to_numpy()) < level
    terms = dict(zip(beta["coef"].values, cycle(data.design.term_of)))
    flagged = dict.fromkeys(terms[name] for name in table.index[table["flagged"]])
    return ProportionalHazardsCheck(table, residuals, beta, data.time_name, _remedy(list(flagged)))


def _remedy(terms: list[str]) -> str:
    if not terms:
        return ""
    return (
        f"The effect of {listing(map(repr, terms))} changes with time. Write tv({terms[0]}) in "
        f"smooth_hazard, or tv({terms[0]}, cuts=[…]) in any Cox model, and then see "
        "bs.plot_hazard_ratio. If its effect is of no interest, strata() also allows for that."
    )


def holm(p: Array) -> Array:
    """Holm's adjusted p-values."""
    order, adjusted = np.argsort(p), np.empty(len(p))
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)).clip(max=1)
    return adjusted
