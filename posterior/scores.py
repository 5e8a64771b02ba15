"""Scores of the fitted subjects, for leave-one-out comparison."""

import zlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from ..core.curves.interface import CurveRequest, Curves
from ..core.data.outcomes import NO_ENTRY
from ..core.data.survival_data import SurvivalData
from ..core.numerics.arrays import Array, counted_quantile
from ..core.numerics.messages import DataWarning, warn
from .evaluate import Batch, evaluate
from .fit import Fit, flat, group_of_fit, open_fit
from .newdata import own_rows
from .predictive import log_survival_from

_MOST_BINS, _EVENTS_PER_BIN = 10, 15
_DIGEST = "footing"  # the attribute's name in saved fits
_MOST_REPEATED = 5_000  # subjects that counts may add to a table of draws
_MOST_COMPARED = 20_000_000  # the same, to one number each


def scoring_edges(data: SurvivalData) -> Array:
    """The right ends of the intervals that exact events are scored on: quantiles of their times."""
    events = data.outcome[data.outcome.exact]
    bins = int(np.clip(events.total // _EVENTS_PER_BIN, 2, _MOST_BINS))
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
    if data.needs_robust_errors:
        raise ValueError(
            "With weights or clusters the draws do not come from a likelihood, so they cannot be "
            "reweighted to leave a subject out. Compare the models without those."
        )
    edges, event = scoring_edges(data), outcome.status > 0
    index = np.searchsorted(edges, outcome.time).clip(max=len(edges) - 1)
    left = np.where(outcome.time > 0, outcome.time, NO_ENTRY)
    left = np.where(outcome.exact, np.append(NO_ENTRY, edges)[index], left)
    end = np.where(outcome.exact, edges[index], outcome.last_seen)
    # A subject's last interval may begin in one of its earlier start-stop rows.
    subjects = data.subject.max() + 1
    opens, cause = np.full(subjects, np.inf), np.zeros(subjects, int)
    opens[data.subject[event]], cause[data.subject[event]] = left[event], outcome.status[event] - 1
    middle = np.clip(opens[data.subject], outcome.entry, end)
    times = np.stack([outcome.entry, middle, end], axis=1)

    def compute(curves: Curves, batch: Batch) -> Array:
        falls = -np.diff(log_survival_from(curves, times[batch.rows]))
        if not outcome.causes:
            return falls
        by_cause = curves.incidence(middle[batch.rows], end[batch.rows, None])[:, :, 0]
        own = by_cause[:, np.arange(len(batch.rows)), cause[data.subject[batch.rows]]]
        return np.dstack([falls, own])

    width = 2 + bool(outcome.causes)
    values = evaluate(opened, own_rows(opened), CurveRequest(0.0, float(end.max())), width, compute)
    survived, passed, chance = np.zeros((3, opened.count, subjects))
    turn = pd.Series(outcome.time).groupby(data.subject).rank(method="first").to_numpy()
    for number in np.unique(turn):
        own, who = values[:, turn == number], data.subject[turn == number]
        inside = own[..., 2] if outcome.causes else -np.expm1(-own[..., 1])
        chance[:, who] += np.exp(-passed[:, who]) * inside
        survived[:, who] -= own[..., 0]
        passed[:, who] += own[..., 1]
    scores = survived + np.log(np.where(np.isfinite(opens), np.maximum(chance, 1e-300), 1.0))
    firsts = np.unique(data.subject, return_index=True)[1]
    result = opened.label(scores, "outcome", subject=data.positions[firsts])
    result.attrs = {"edges": edges, _DIGEST: _outcome_digest(data, edges)}
    return result


def _outcome_digest(data: SurvivalData, edges: Array) -> str:
    """A digest of what was scored: each subject's entry and outcome, and the intervals."""
    outcome, by_subject = data.outcome, pd.Series(data.outcome.time).groupby(data.subject)
    first, last = by_subject.idxmin().to_numpy(), by_subject.idxmax().to_numpy()
    ends = outcome[last]
    parts = [edges, outcome.entry[first].clip(0), ends.time, ends.upper, ends.status]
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
