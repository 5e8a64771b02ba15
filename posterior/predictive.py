"""Predictions for the fitted rows: new event times, and scores for leave-one-out comparison."""

import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..core.curves.interface import CurveRequest, Curves
from ..core.data.outcomes import NO_ENTRY
from ..core.data.survival_data import SurvivalData
from ..core.numerics.arrays import Array, Seed
from ..samplers.seeds import generator_for
from .evaluate import Batch, evaluate, refuse_if_too_large
from .fit import FitLike, group_of_fit, open_fit
from .newdata import own_rows

_MOST_BINS, _EVENTS_PER_BIN = 10, 15
_DIGEST = "footing"  # the attribute's name in saved fits


def _log_survival(curves: Curves, times: Array) -> Array:
    """log S at (curve, k) times, where a negative time is "before 0"."""
    return curves.log_survival(times.clip(0)) * (times >= 0)


def posterior_predictive(fit: FitLike, random_seed: Seed = None) -> xr.DataArray:
    """A new, uncensored event time for each row and draw, from that draw's posterior curve.

    A row with an entry time is conditioned on survival to it. The result is (chain, draw, row).
    """
    fit = open_fit(fit)
    data, entry = fit.law.data, fit.law.data.outcome.entry
    refuse_if_too_large(fit, len(data), 1)
    falls = generator_for(data.outcome, random_seed).standard_exponential((fit.count, len(data)))

    def compute(curves: Curves, batch: Batch) -> Array:
        start = _log_survival(curves, entry[batch.rows, None])
        return curves.crossing(start - falls[batch.draws, batch.rows, None])

    start, depth = max(entry.max(), 0.0), falls.max() + 1e-6
    request = CurveRequest(start, data.follow_up.max(), depth, search=True)
    times = evaluate(fit, own_rows(fit), request, 1, compute)
    return fit.label(times, "event_time", row=data.positions)


def scoring_edges(data: SurvivalData) -> Array:
    """The right ends of the intervals that exact events are scored on: quantiles of their times."""
    times = data.outcome.time[data.outcome.exact]
    bins = int(np.clip(len(times) // _EVENTS_PER_BIN, 2, _MOST_BINS))
    levels = np.arange(1, bins + 1) / bins
    return np.unique(np.quantile(times, levels, method="lower")) if len(times) else np.zeros(1)


def compute_log_likelihood(fit: xr.DataTree) -> xr.DataTree:
    """Add a `log_likelihood` group with one value for each subject, for `az.loo`. Returns `fit`.

    A prior with jumps has no density at an event time, so every model is scored on probabilities:
    a censored subject by that of surviving so long, an interval by its own, and an exact event by
    that of the interval it falls in (and of its cause). Up to ten intervals are cut at quantiles
    of the event times. They depend on the outcome alone, so all models of one outcome share them.
    """
    opened = open_fit(fit)
    data, outcome = opened.law.data, opened.law.data.outcome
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
        falls = -np.diff(_log_survival(curves, times[batch.rows]))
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
    others = group_of_fit(fit, "log_likelihood")
    fit["log_likelihood"] = others.drop_dims("subject", errors="ignore").assign(outcome=result)
    return fit


def _outcome_digest(data: SurvivalData, edges: Array) -> str:
    """A digest of what was scored: each subject's entry and outcome, and the intervals."""
    outcome, by_subject = data.outcome, pd.Series(data.outcome.time).groupby(data.subject)
    first, last = by_subject.idxmin().to_numpy(), by_subject.idxmax().to_numpy()
    ends = outcome[last]
    parts = [edges, outcome.entry[first].clip(0), ends.time, ends.upper, ends.status]
    digest = zlib.crc32(np.concatenate(parts).astype("<f8").tobytes())
    return f"{len(last)} subjects, {np.count_nonzero(outcome.status)} events, outcome {digest:08x}"


def compare(fits: Mapping[str, xr.DataTree], **options: Any) -> pd.DataFrame:
    """`az.compare`, after making sure that all the fits score the same events of the same subjects.

    Missing `log_likelihood` groups are computed. `az.compare` itself checks only that the numbers
    of subjects agree.
    """
    import arviz_stats

    digests = {}
    for name, fit in fits.items():
        # PyMC's own group of that name lacks the survival data, whose likelihood is a Potential.
        if "outcome" not in getattr(fit, "children", {}).get("log_likelihood", ()):
            compute_log_likelihood(fit)
        digests[name] = fit["log_likelihood"]["outcome"].attrs.get(_DIGEST)
    if len(set(digests.values())) > 1 or None in digests.values():
        raise ValueError(
            f"The fits score different outcomes: {digests}. Compare bnpsurv fits of one "
            "outcome, with the same subjects in the same order."
        )
    return arviz_stats.compare(dict(fits), **{"var_name": "outcome"} | options)
