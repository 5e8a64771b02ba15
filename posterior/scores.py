"""Scores of the fitted subjects, for leave-one-out comparison."""

import zlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from ..core.curves.clusters import LOG_WEIGHTS, NODE_CODES
from ..core.curves.interface import CurveRequest, Curves
from ..core.curves.interpolation import Grid
from ..core.data.histories import spells
from ..core.data.outcomes import NO_ENTRY, Outcome
from ..core.data.survival_data import SurvivalData
from ..core.data.weighting import first_of_each
from ..core.numerics.arrays import Array, codes_of, counted_quantile
from ..core.numerics.messages import DataWarning, silenced, warn
from ..core.numerics.progress import tracked
from .evaluate import Batch, evaluate
from .fit import Fit, flat, group_of_fit, open_fit
from .newdata import own_rows
from .pooling import pieces
from .selection import Selection

_MOST_BINS, _EVENTS_PER_BIN = 10, 15
_LEAST_CHANCE = 1e-300
_FEWEST_TOGETHER, _TOLERANCE, _LEAST_INTERPOLATED = 8, 1e-9, 1e-3
_DIGEST = "footing"  # the attribute's name in saved fits
_MOST_REPEATED = 5_000  # subjects that counts may add to a table of draws
_MOST_COMPARED = 20_000_000  # the same, to one number each


def scoring_edges(outcome: Outcome, count: float | None = None, least: int = 2) -> Array:
    """The right ends of the intervals that exact events are scored on: quantiles of their times.

    Their number follows the `count` of events, which is by default that of all.
    """
    events = outcome[outcome.exact]
    bins = int(
        np.clip(
            (count if count is not None else events.total) // _EVENTS_PER_BIN, least, _MOST_BINS
        )
    )
    levels = np.arange(1, bins + 1) / bins
    if not len(events):
        return np.zeros(1)
    return np.unique(counted_quantile(events.time, events.counts, levels, lower=True))


def compute_log_likelihood(fit: xr.DataTree) -> xr.DataTree:
    """Add a `log_likelihood` group with one value for each subject, for `az.loo`. Returns `fit`.

    A prior with jumps has no density at an event time, so every model is scored on probabilities:
    a censored subject by that of surviving so long, an interval by its own, and an exact event by
    that of the interval it falls in (and of its cause). Up to ten intervals are cut at quantiles
    of the event times. They depend on the outcome alone, so all models of one outcome share them.
    A subject with several events gets the sum of their scores, each given the history before it.

    `az.loo` cannot weigh a value, so a row's is repeated by its count. Where counts are fractions
    or add over 5,000 subjects, it is held once, beside a variable `count`; use `bs.loo` then.
    """
    opened = open_fit(fit)
    scores, counts = _scores(opened), opened.law.data.subject_counts
    others = group_of_fit(fit, "log_likelihood").drop_dims("subject", errors="ignore")
    if counts.dtype.kind == "f" or counts.sum() - len(counts) > _MOST_REPEATED:
        # With two variables in the group, az.loo refuses to run.
        fit["log_likelihood"] = others.assign(outcome=scores, count=("subject", counts))
        warn("az.loo cannot allow for these counts. Use bs.loo or bs.compare.", DataWarning)
    else:
        each = np.repeat(np.arange(len(counts)), counts) if counts.max() > 1 else slice(None)
        fit["log_likelihood"] = others.assign(outcome=scores.isel(subject=each))
    return fit


def _scores(opened: Fit) -> xr.DataArray:
    data, outcome = opened.law.data, opened.law.data.outcome
    if opened.law.needs_robust_errors:
        raise ValueError(
            "With weights, clusters or resampled histories the draws do not come from a "
            "likelihood, so they cannot be reweighted to leave a subject out. Compare the models "
            "without those."
        )
    edges = scoring_edges(outcome)
    if data.has_histories:
        scores = _of_histories(opened, edges)
    else:
        scores = log_probabilities(opened, own_rows(opened), outcome, data.subject, edges)
    firsts = np.unique(data.subject, return_index=True)[1]
    result = opened.label(scores, "outcome", subject=data.positions[firsts])
    result.attrs = {"edges": edges, _DIGEST: _outcome_digest(data, edges)}
    return result


def _of_histories(fit: Fit, edges: Array) -> Array:
    """The sum over a subject's spells, each of which is scored as a lifetime from its own start.

    A frailty of the subject's own is integrated out. Nothing else speaks of it, so its draws could
    not be reweighted to leave the subject out.
    """
    data, own = fit.law.data, own_rows(fit)
    spell = spells(data.outcome, data.subject)[0]
    firsts = np.flatnonzero(np.diff(first_of_each(spell, data.subject), prepend=-1))

    def by_subject(selection: Selection) -> Array:
        logs = log_probabilities(fit, selection, data.outcome, spell, edges)
        return np.add.reduceat(logs, firsts, axis=1)

    if not (
        data.design.clusters and np.array_equal(pd.factorize(data.rows.cluster)[0], data.subject)
    ):
        return by_subject(own)
    total = np.full((), -np.inf)
    for code, weight in tracked(
        zip(NODE_CODES, LOG_WEIGHTS.ravel(), strict=True), len(NODE_CODES), "Scoring"
    ):
        rows = replace(own.rows, cluster=np.full(len(data), code))
        with silenced():
            total = np.logaddexp(total, weight + by_subject(replace(own, rows=rows)))
    return total


def log_probabilities(
    fit: Fit, selection: Selection, outcome: Outcome, subject: Array, edges: Array
) -> Array:
    """Of each subject's outcome, as (draw, subject). `selection` has a curve for each row."""
    event, subjects = outcome.status > 0, subject.max() + 1
    index = np.searchsorted(edges, outcome.time).clip(max=len(edges) - 1)
    left = np.where(outcome.time > 0, outcome.time, NO_ENTRY)
    left = np.where(outcome.exact, np.append(NO_ENTRY, edges)[index], left)
    end = np.where(outcome.exact, edges[index], outcome.last_seen)
    # A subject's last interval may begin in one of its earlier start-stop rows.
    opens, cause = np.full(subjects, np.inf), np.zeros(subjects, int)
    opens[subject[event]], cause[subject[event]] = left[event], outcome.status[event] - 1
    middle = np.clip(opens[subject], outcome.entry, end)
    times, is_split = np.stack([outcome.entry, middle, end], axis=1), subjects < len(outcome)

    def compute(curves: Curves, batch: Batch) -> Array:
        rows = batch.rows
        if outcome.states and outcome.is_multistate:
            curves = curves.only(outcome.states.source == outcome.state[rows, None])
        logs = curves.log_survival_from(times[rows, 0 if outcome.has_entry else 1 :])
        survived = logs[..., -2] - logs[..., 0] if outcome.has_entry else logs[..., 0]
        passed = logs[..., -2] - logs[..., -1]
        if outcome.causes:
            inside, own = np.zeros(passed.shape), np.flatnonzero(end[rows] > middle[rows])
            if len(own):
                asked = (x[rows[own]] for x in (middle, end, cause[subject], outcome.state))
                inside[:, own] = _incidences(curves.part(own), *asked)
        else:
            inside = -np.expm1(-passed)
        if is_split:
            return np.dstack([survived, passed, inside])
        return survived + np.log(np.maximum(inside, np.where(event[rows], _LEAST_CHANCE, 1.0)))

    values = evaluate(fit, selection, CurveRequest(0.0, end.max()), 3 if is_split else 1, compute)
    if not is_split:
        return values[..., 0]
    survived, passed, chance = np.zeros((3, fit.count, subjects))
    turn = pd.Series(outcome.time).groupby(subject).rank(method="first").to_numpy()
    for number in np.unique(turn):
        own, who = values[:, turn == number], subject[turn == number]
        chance[:, who] += np.exp(-passed[:, who]) * own[..., 2]
        survived[:, who] += own[..., 0]
        passed[:, who] += own[..., 1]
    return survived + np.log(np.where(np.isfinite(opens), np.maximum(chance, _LEAST_CHANCE), 1.0))


def _incidences(curves: Curves, starts: Array, ends: Array, causes: Array, states: Array) -> Array:
    """Of each curve's own cause in its own interval, as (draw, curve). Most share an interval."""
    kinds, found = codes_of([starts, ends, states]), []
    is_common = np.bincount(kinds) >= _FEWEST_TOGETHER
    if len(rest := np.flatnonzero(~is_common[kinds])):
        found.append((rest, curves.part(rest).incidence(starts[rest], ends[rest, None])[:, :, 0]))
    for rows in (np.flatnonzero(kinds == kind) for kind in np.flatnonzero(is_common)):
        own, start, end = curves.part(rows), starts[rows[0]], ends[rows[:1]]

        def compute(some: Curves, _: Array, start: float = start, end: Array = end) -> Array:
            return some.incidence(start, end)[:, :, 0]

        request = CurveRequest(max(start, 0.0), end[0])
        for piece in pieces(
            own, kinds[rows], request, compute, curves.causes, len(rows), _TOLERANCE
        ):
            values, chosen = piece.values(), piece.chosen
            least = values[:, np.arange(len(chosen)), causes[rows[chosen]]].min(axis=0)
            # The log of a small chance needs more digits than the interpolation has.
            if isinstance(piece.found, Grid) and (is_small := least < _LEAST_INTERPOLATED).any():
                values[:, is_small] = compute(own.part(chosen[is_small]), chosen)
            found.append((rows[chosen], values))
    result = np.empty((len(found[0][1]), len(starts)))
    for rows, values in found:
        result[:, rows] = values[:, np.arange(len(rows)), causes[rows]]
    return result


def _outcome_digest(data: SurvivalData, edges: Array) -> str:
    """A digest of what was scored: each subject's entry and outcome, and the intervals."""
    outcome = data.outcome
    first, last = outcome.first_and_last(data.subject)
    ends = outcome[last]
    parts = [edges, outcome.entry[first].clip(0), ends.time, ends.upper, ends.status]
    parts += [np.sort(outcome.time[outcome.status > 0])] if data.has_histories else []
    parts += [ends.counts] if outcome.is_counted else []
    digest = zlib.crc32(np.concatenate(parts).astype("<f8").tobytes())
    return f"{ends.total:.12g} subjects, {outcome.events.sum():.12g} events, outcome {digest:08x}"


def _weighed_loo(fit: Fit, scores: xr.DataArray) -> Any:
    """A subject who counts for a fraction is left out, and scored, by that fraction."""
    import arviz_stats

    counts = xr.DataArray(fit.law.data.subject_counts, dims="subject")
    tree = fit.tree.copy()
    tree["log_likelihood"] = (scores * counts.clip(max=1)).to_dataset(name="outcome")
    found = arviz_stats.loo(tree, pointwise=True)
    if not fit.law.data.outcome.is_counted:
        return found
    log_weights, values = (flat(own, "subject") for own in (found.log_weights, scores))
    each = special.logsumexp(values + special.log_softmax(log_weights, axis=0), axis=0)
    fitted = special.logsumexp(values, axis=0) - np.log(fit.count)
    found.elpd, found.p = counts.values @ each, counts.values @ (fitted - each)
    found.n_data_points = counts.sum().item()
    subjects = found.n_data_points
    squares = counts.values @ (each - found.elpd / subjects) ** 2
    found.se = np.sqrt(squares * subjects / max(subjects - 1, 1))
    found.elpd_i = found.elpd_i.copy(data=each).assign_coords(count=counts)
    return found


def loo(fit: xr.DataTree) -> object:
    """`az.loo` on the scores of `compute_log_likelihood`, with each row weighed by its count.

    `elpd_i` and `pareto_k` are for one subject of each distinct row.
    """
    opened = open_fit(fit)
    return _weighed_loo(opened, _scores(opened))


def _by_subject(found: Any) -> Any:
    """`az.compare` needs a value for each subject. A fraction of one scales its value."""
    counts = found.elpd_i["count"].values
    whole = np.ceil(counts).astype(np.int64)
    if whole.sum() > _MOST_COMPARED:
        raise ValueError(f"compare takes up to {_MOST_COMPARED:,} subjects. Use bs.loo.")
    values = np.repeat(found.elpd_i.values * counts / whole, whole)
    return replace(found, elpd_i=xr.DataArray(values, dims="subject"))


def compare(fits: Mapping[str, xr.DataTree], **options: Any) -> pd.DataFrame:
    """`az.compare`, after making sure that all the fits score the same events of the same subjects.

    Missing `log_likelihood` groups are computed, and counts are allowed for. `az.compare` itself
    checks only that the numbers of subjects agree.
    """
    import arviz_stats

    digests, scored = {}, dict[str, Any](fits)
    for name, fit in fits.items():
        if (opened := open_fit(fit)).law.data.outcome.is_counted:
            scores = _scores(opened)
            scored[name] = _by_subject(_weighed_loo(opened, scores))
        else:
            # PyMC's own group of that name lacks the survival data, which are in a Potential.
            if "outcome" not in fit.children.get("log_likelihood", ()):
                compute_log_likelihood(fit)
            scores = group_of_fit(fit, "log_likelihood")["outcome"]
        digests[name] = scores.attrs.get(_DIGEST)
    if len(set(digests.values())) > 1 or None in digests.values():
        raise ValueError(
            f"The fits score different outcomes: {digests}. Compare bnpsurv fits of one "
            "outcome, with the same subjects and counts in the same order."
        )
    return arviz_stats.compare(scored, **{"var_name": "outcome"} | options)
