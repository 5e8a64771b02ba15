"""Tables for a report."""

from collections.abc import Iterator
from itertools import cycle

import numpy as np
import pandas as pd
import xarray as xr

from ..core.data.formula.terms import text_of
from ..core.data.formula.tree import columns_in
from ..core.data.frames import read_numbers
from ..core.numerics.arrays import Array, Times, batches
from ..core.numerics.messages import amount
from .bands import contrast, estimates, position_of, posterior_median
from .classical import group_of, members_of
from .digits import chance_in_words, in_words, quantile_errors
from .fit import Fit, FitLike, open_fit
from .functionals import cumulative_incidence, quantiles_of, rmst, survival, time_lost
from .histories import Label, mean_events, state_occupancy, time_in_state
from .newdata import NewData, as_plotted
from .query import Query

_CHUNK_VALUES = 20_000_000
_BENEFIT = "P(HR < 1)"
_OPEN_ENDED = {
    r"^not reached \(not reached to not reached\)": "not estimable",
    r"^not reached \((\S+) to not reached\)": r"at least \1",
    r"^not reached \(not reached to (\S+)\)": r"at most \1",
    r"^(\S+) \((\S+) to not reached\)": r"\1 (at least \2)",
    r"^(\S+) \(not reached to (\S+)\)": r"\1 (at most \2)",
    r"^(\S+) \(not reached to not reached\)": r"\1 (no limits)",
}


class Summary(pd.DataFrame):  # type: ignore[misc]
    """A frame that shows `text` in place of the unrounded `estimate`, `lower` and `upper`."""

    def _shown(self) -> pd.DataFrame:
        numbers = ["estimate", "lower", "upper"] if "text" in self else []
        shown = pd.DataFrame(self).drop(columns=numbers, errors="ignore")
        if _BENEFIT in shown:
            shown[_BENEFIT] = shown.pop(_BENEFIT).map(chance_in_words)
        return shown

    def __repr__(self) -> str:
        with pd.option_context("display.max_colwidth", None, "display.expand_frame_repr", False):
            return repr(self._shown())

    def _repr_html_(self) -> str | None:
        with pd.option_context("display.max_colwidth", None):
            return self._shown()._repr_html_()


def summary(
    fit: FitLike,
    newdata: NewData = None,
    *,
    tau: float | None = None,
    times: Times = None,
    baseline: str | int | None = 0,
    prob: float = 0.95,
    given: float | None = None,
    state: Label | None = None,
) -> pd.DataFrame:
    """One table of hazard ratios, subjects, events, medians, S(t), RMST and their differences.

    Estimates are posterior medians, with equal-tailed intervals. The table shows its `text` column,
    which has the digits that Monte Carlo error supports; `estimate`, `lower` and `upper` hold the
    numbers. A median or a limit beyond follow-up is NaN, and reads "not reached".

    Subjects and events are counted by curve where the curves are those of groups in the data, and
    otherwise by stratum. Competing risks add each cause's events, incidence and time lost. An
    average curve has no median. With repeated events or several states, the mean count, the
    occupancies and the times in the states take the place of the median, S(t) and RMST. Matched
    sets have curves only if some are asked for, by `newdata`, `tau`, `times` or `given`.

    Parameters
    ----------
    tau
        The end of the RMST. The default is the shortest follow-up among the curves.
    times
        Where to give S(t). The default is `tau`.
    baseline
        The curve that the others are compared with, as a label or a position, or None.
    given, state
        As in `state_occupancy`.
    """
    fit = open_fit(fit)
    if fit.law.data.is_matched and all(own is None for own in (newdata, tau, times, given, state)):
        return _table([*_hazard_ratios(fit, prob), _totals(fit)], prob)
    histories = fit.law.data.has_histories
    query = Query(fit, as_plotted(fit, newdata, not fit.law.data.repeated), given, histories)
    selection = query.selection
    tau = float(query.follow_up.min()) if tau is None else tau
    base = None if baseline is None else position_of(baseline, selection.labels)
    base = base if len(selection.labels) > 1 else None
    parts = [*_hazard_ratios(fit, prob), *_counts(query)]
    if not (selection.averages or selection.over_clusters or histories):
        parts += _medians(query, base, prob)
    if times is None:
        times = [tau if np.isfinite(tau) else query.follow_up.min()]
    else:
        times = query.checked("times", np.unique(read_numbers("times", times)))
    asked = (
        _of_histories(query, tau, times, state)
        if histories or state is not None
        else _functionals(query, tau, times)
    )
    for quantity, draws in asked:
        parts.append(rows_of(quantity, draws, prob, selection.note))
        if base is not None:
            parts.append(
                rows_of(f"difference in {quantity}", contrast(draws, base), prob, selection.note)
            )
    return _table(parts, prob)


def _table(parts: list[pd.DataFrame], prob: float) -> Summary:
    table = pd.concat(parts).set_index(["quantity", "of"])
    table = table[["estimate", "lower", "upper", *[_BENEFIT] * (_BENEFIT in table), "text"]]
    return Summary(table.rename_axis(columns=f"median ({100 * prob:g}% interval)"))


def _functionals(query: Query, tau: float, times: Times) -> Iterator[tuple[str, xr.DataArray]]:
    fit, given, quiet = query.fit, query.given, query.selection.unchecked()
    causes, since = fit.law.data.outcome.cause_names, "" if given is None else f" from {given:g}"
    areas = rmst(fit, tau, query.selection, given=given)
    for own in survival(fit, times, quiet, given=given).transpose("time", ...):
        yield f"survival{since} to {own['time'].item():g}", own
    yield f"RMST{since} to {tau:g}", areas
    if not causes:
        return
    for own in cumulative_incidence(fit, times, quiet, given=given).transpose("time", ...):
        for place, cause in enumerate(causes):
            yield f"incidence{since} to {own['time'].item():g}, {cause}", own.isel(cause=place)
    if np.isfinite(tau):
        lost = time_lost(fit, tau, quiet, given=given)
        for place, cause in enumerate(causes):
            yield f"time lost{since} to {tau:g}, {cause}", lost.isel(cause=place)


def _of_histories(
    query: Query, tau: float, times: Times, state: Label | None
) -> Iterator[tuple[str, xr.DataArray]]:
    fit, given, quiet = query.fit, query.given, query.selection.unchecked()
    since = "" if given is None and state is None else f" from {query.start:g}"
    since += "" if state is None else f" in {state}"
    areas = time_in_state(fit, tau, query.selection, given=given, state=state)
    if fit.law.data.repeated:
        for own in mean_events(fit, times, quiet, given=given).transpose("time", ...):
            yield f"mean events{since} to {own['time'].item():g}", own
    if areas.sizes["state"] == 1:
        return
    for own in state_occupancy(fit, times, quiet, given=given, state=state).transpose("time", ...):
        for part in own.transpose("state", ...):
            yield f"occupancy{since} at {own['time'].item():g}, {part['state'].item()}", part
    for part in areas.transpose("state", ...):
        yield f"time in state{since} to {tau:g}, {part['state'].item()}", part


def rows_of(
    quantity: str,
    draws: xr.DataArray,
    prob: float,
    note: str = "",
    found: xr.Dataset | None = None,
) -> pd.DataFrame:
    """A row for each value along the last dimension. `found` stands in for the plain estimates."""
    found = estimates(draws, prob) if found is None else found
    table = pd.DataFrame({name: column.values for name, column in found.data_vars.items()})
    text = [f"{words} {note}".strip() for words in in_words(table, quantile_errors(draws, prob))]
    return table.assign(quantity=quantity, of=draws[draws.dims[-1]].values, text=text)


def _medians(query: Query, base: int | None, prob: float) -> Iterator[pd.DataFrame]:
    draws, note = quantiles_of(query, 0.5), query.selection.note
    found, ends = estimates(draws, prob), draws["follow_up"]
    found = found.where(found <= ends)
    yield rows_of("median", draws, prob, note, found)
    if base is None:
        return
    # A median past follow-up may be anywhere past it, and the limits hold wherever it is.
    least, most = draws.where(draws <= ends, ends), draws.where(draws <= ends, np.inf)
    is_base = ends["curve"] == query.selection.labels[base]
    gaps, known = contrast(draws, base), found["estimate"].notnull().values
    limits = {
        "estimate": posterior_median(gaps).where(np.delete(known, base) & known[base]),
        "lower": estimates(contrast(most.where(is_base, least), base), prob)["lower"],
        "upper": estimates(contrast(least.where(is_base, most), base), prob)["upper"],
    }
    found = xr.Dataset({name: own.where(np.isfinite(own)) for name, own in limits.items()})
    table = rows_of("difference in median", gaps, prob, note, found)
    yield table.assign(text=table["text"].replace(_OPEN_ENDED, regex=True))


def coefficient_rows(fit: Fit, prob: float) -> pd.DataFrame:
    """A row for each hazard ratio, by its position. A spline's columns mean nothing one by one."""
    beta, design = fit.coefficients, fit.law.data.design
    with np.errstate(over="ignore", invalid="ignore"):
        table = rows_of(
            "excess " * fit.law.has_background + "hazard ratio",
            beta.copy(data=np.exp(beta.values)),
            prob,
        )
    table[_BENEFIT] = (beta < 0).mean(("chain", "draw")).values
    factors = {text_of(term): {node.source for node in term} for term in design.terms.covariates}
    margins = {name for name, own in factors.items() if any(own < x for x in factors.values())}
    term = pd.Series([name for name, _ in zip(cycle(design.term_of), table.index)])
    table.loc[np.resize(design.is_smooth, len(table)), "text"] += " on average over the events"
    table.loc[term.isin(margins), "text"] += " where its interactions are 0"
    return table.assign(term=term)[~term.isin(list(map(text_of, design.splines)))]


def _hazard_ratios(fit: Fit, prob: float) -> Iterator[pd.DataFrame]:
    if not fit.law.predictor.names:
        return
    yield coefficient_rows(fit, prob)
    if curved := dict.fromkeys(":".join(columns_in(*term)) for term in fit.law.data.design.splines):
        columns = {"quantity": "curved effect", "of": list(curved), "estimate": np.nan}
        yield pd.DataFrame(columns).assign(text="see bs.plot_hazard_ratio")


def _counts(query: Query) -> Iterator[pd.DataFrame]:
    groups, data = _groups(query), query.fit.law.data
    outcome = data.outcome.given(query.given)
    present = np.full(len(outcome), True) if query.given is None else outcome.time > query.given
    counts = {
        "rows" if data.is_unlinked else "subjects": [
            subjects_among(query.fit, rows[present[rows]]) for rows in groups.values()
        ],
        "events": [outcome.events[rows].sum() for rows in groups.values()],
    }
    for code, cause in enumerate(outcome.cause_names, start=1):
        own = outcome.counts * (outcome.status == code)
        counts[f"events, {cause}"] = [own[rows].sum() for rows in groups.values()]
    for name, values in counts.items():
        note = " in the fitted data" * query.selection.averages
        text = [amount(value).replace(",", "") + note for value in values]
        yield pd.DataFrame({"quantity": name, "of": list(groups), "estimate": values, "text": text})


def _totals(fit: Fit) -> pd.DataFrame:
    data = fit.law.data
    counts = {
        "strata": len(data.strata),
        "rows" if data.is_unlinked else "subjects": data.subject_counts.sum().item(),
        "events": data.outcome.events.sum().item(),
    }
    text = [amount(value).replace(",", "") for value in counts.values()]
    return pd.DataFrame(
        {"quantity": list(counts), "of": "all", "estimate": counts.values(), "text": text}
    )


def subjects_among(fit: Fit, rows: Array) -> float:
    data = fit.law.data
    return data.subject_counts[np.unique(data.subject[rows])].sum().item()


def _groups(query: Query) -> dict[str, Array]:
    """The rows behind the curves: each curve's own group if all have one, and else their strata."""
    data, selection = query.fit.law.data, query.selection
    if all(group_of(query, curve) is not None for curve in range(len(selection.labels))):
        curves = enumerate(selection.labels)
        return {name: np.flatnonzero(members_of(query, k)) for k, name in curves}
    return {data.strata[k]: data.members[k] for k in np.unique(selection.rows.stratum)}


def survival_table(
    fit: FitLike,
    times: Times = None,
    newdata: NewData = None,
    *,
    prob: float = 0.95,
    given: float | None = None,
) -> xr.Dataset:
    """The posterior `mean`, median (`estimate`), `lower` and `upper` of S(t), as (curve, time).

    It works through the curves in chunks, so it takes requests whose draws would not fit in memory.
    """
    query = Query(fit, newdata, given)
    times, whole = query.times("times", times), query.selection.unchecked()
    selections = [whole]
    if whole.curve is None:
        chunks = batches(len(whole.labels), _CHUNK_VALUES // (query.fit.count * len(times)))
        selections = [whole.part(chunk) for chunk in chunks]
    parts = []
    for selection in selections:
        draws = survival(query.fit, times, selection, given=given)
        parts.append(
            xr.Dataset({"mean": draws.mean(("chain", "draw")), **estimates(draws, prob).data_vars})
        )
    return xr.concat(parts, "curve").assign_attrs(prob=prob)
