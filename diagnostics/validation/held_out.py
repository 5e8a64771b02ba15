"""Rows that a fit has not seen, and what it predicts for them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from ...core.data.columns import Column, as_factor, take
from ...core.data.formula.interpreter import Interpreter
from ...core.data.frames import Frame, FrameLike, read_numbers
from ...core.data.histories import Succession
from ...core.data.intake import Missing, Observations, observe
from ...core.data.outcomes import Outcome
from ...core.data.rounding import snap
from ...core.data.support import DATA_FEATURES, Method
from ...core.data.survival_data import SurvivalData
from ...core.data.weighting import Units, first_of_each
from ...core.law import Law
from ...core.numerics.arrays import Array, batches
from ...core.numerics.messages import listing
from ...posterior.fit import Fit
from ...posterior.functionals import cumulative_incidence, survival
from ...posterior.query import Query, refuse_histories
from ...posterior.scores import log_probabilities, scoring_edges
from ...posterior.selection import Selection, code_rows

_VALUES, _LEAST_DRAWS = 20_000_000, 200
_LEAST_CLUSTERS = 10


@dataclass(frozen=True)
class HeldOut:
    """`outcome` has the fit's causes, of which `cause` is the code to score.

    `weights` are sampling weights with mean 1, and `cluster` has codes of rows that go together.
    """

    outcome: Outcome
    columns: dict[str, Column]
    subject: Array
    cluster: Array | None
    weights: Array
    positions: Array
    tau: float
    given: float | None
    cause: int

    @classmethod
    def of(
        cls,
        fitted: SurvivalData,
        seen: Observations,
        tau: float,
        given: float | None,
        cause: str | int | None,
    ) -> Self:
        causes, outcome = fitted.outcome.causes, seen.outcome
        if unknown := [name for name in outcome.causes if name not in causes]:
            raise ValueError(f"The fit has no cause {listing(unknown)}, only {listing(causes)}.")
        code = 1 if cause is None else fitted.outcome.code_of(cause)
        recode = np.array(
            [0, *(1 + causes.index(name) for name in outcome.causes)] if causes else [0, 1]
        )
        outcome = replace(outcome, status=recode[outcome.status], causes=causes)
        if np.ndim(tau) or np.ndim(given or 0):
            raise ValueError("tau and given must each be one number.")
        times = np.append(read_numbers("given", given or 0), read_numbers("tau", tau))
        start, tau = snap(times, np.unique(np.append(outcome.time, outcome.entry)))
        if tau <= start or (given is not None and outcome.has_intervals):
            raise ValueError(f"tau must be after {start:g}, and intervals cannot be cut at given=.")
        weights = (
            np.ones(len(outcome)) if seen.weighting.weights is None else seen.weighting.weights
        )
        found = cls(
            outcome,
            seen.columns,
            seen.subject,
            _sampled_clusters(seen),
            weights / np.average(weights, weights=outcome.counts),
            seen.positions,
            tau,
            None if given is None else start,
            code,
        )
        if given is None:
            return found
        if not (outcome.time > start).any():
            raise ValueError(f"Nobody is followed past given={start:g}.")
        return replace(found, outcome=outcome.given(start))[np.flatnonzero(outcome.time > start)]

    def __getitem__(self, rows: Array) -> Self:
        return replace(
            self,
            outcome=self.outcome[rows],
            columns={name: take(column, rows) for name, column in self.columns.items()},
            subject=pd.factorize(self.subject[rows])[0],
            cluster=None if self.cluster is None else pd.factorize(self.cluster[rows])[0],
            weights=self.weights[rows],
            positions=self.positions[rows],
        )

    @cached_property
    def units(self) -> Units:
        if self.cluster is not None:
            return Units(self.cluster, np.ones(self.cluster.max() + 1))
        return Units(self.subject, first_of_each(self.subject, self.outcome.counts).astype(float))

    @cached_property
    def scored(self) -> Outcome:
        """Censored at tau, so that no model's log score rests on what it says past follow-up."""
        own, tau = self.outcome, self.tau
        if own.has_intervals:
            return own
        status, time = own.status * (own.time <= tau), own.time.clip(max=tau)
        upper = np.where(status > 0, time, np.inf)
        return replace(own, entry=own.entry.clip(max=tau), time=time, upper=upper, status=status)

    @cached_property
    def firsts(self) -> Array:
        """One row of each subject."""
        return np.unique(self.subject, return_index=True)[1]

    @property
    def of_cause(self) -> str:
        return f" of cause {self.outcome.causes[self.cause - 1]}" if self.outcome.causes else ""

    def edges(self, fitted: Outcome) -> Array:
        """The ends of the log score's intervals, from the fitted events of the rarest cause."""
        end = max(self.tau, self.scored.time.max())
        seen = fitted.at_midpoints()
        events = seen[(seen.status > 0) & (seen.time > (self.given or -1)) & (seen.time < end)]
        return np.append(scoring_edges(events, events.events_by_cause.min(), 1)[:-1], end)


def clusters_of(seen: Observations) -> Array | None:
    """The codes of a frailty() or a cluster()."""
    for node in seen.terms.special["frailty"]:
        return as_factor(Interpreter().rows(node, seen.columns)).codes.astype(np.int64)
    return seen.weighting.clusters


def _sampled_clusters(seen: Observations) -> Array | None:
    """A few clusters with frailties stand for themselves, and are no sample."""
    codes = clusters_of(seen)
    is_few = codes is not None and codes.max() + 1 < _LEAST_CLUSTERS
    return None if is_few and seen.terms.special["frailty"] else codes


def read_like(
    fitted: SurvivalData,
    data: FrameLike,
    missing: Missing,
    subject: str | None,
    counts: str | None,
    weights: str | None,
) -> Observations:
    """By the fit's formula. Counts and weights default to the columns of the fit's names."""
    names, terms, own = Frame(data).names, fitted.design.terms, fitted.weighting
    refuse_histories(fitted, "Validation")
    if subject is None and fitted.has_periods:
        raise ValueError("The fit has several rows for a subject. Name their column as subject=.")
    counts = counts or (own.count_column if own.count_column in names else None)
    weights = weights or (own.weight_column if own.weight_column in names else None)
    method = Method("validate", DATA_FEATURES.keys() - {"regression"} | fitted.features)
    inputs, matched = terms.columns("input"), terms.columns("matched")
    seen = observe(fitted.formula, data, method, missing, subject, inputs, counts, weights, matched)
    if Succession.of(seen.outcome, seen.subject).followed_causes(seen.outcome):
        raise ValueError(
            "Validation takes one event for each subject. Leave out the rows after it."
        )
    if subject is None and seen.outcome.looks_split:
        raise ValueError(
            "Each late row starts where another stops, so they look like periods of the same "
            "subjects. Name the column that identifies a subject as subject=."
        )
    return seen


class Predictions(NamedTuple):
    """Posterior means by row. A subject's log score is in its first row, and the rest have 0.

    `eta` is NaN unless hazards are proportional in each `stratum`.
    """

    risk: Array
    eta: Array
    stratum: Array
    log_score: Array
    fold: Array


def coded(fit: Fit, rows: HeldOut) -> Selection:
    """A cluster that the fit lacks is a new one."""
    found = code_rows(fit, rows.columns, len(rows.outcome), new_clusters=True)
    return Selection(found, np.array(fit.law.data.strata, object)[found.stratum].tolist())


def _is_proportional(law: Law) -> bool:
    is_cox = law.predictor.is_cox and bool(law.predictor.names) and not law.has_background
    return is_cox and not law.data.features & {"causes", "steps", "smooth effects"}


def predict(fit: Fit, rows: HeldOut, selection: Selection, edges: Array) -> Predictions:
    """On many rows, means are over fewer of the draws, spread evenly."""
    law, count = fit.law, len(rows.outcome)
    Query(fit, selection, rows.given).checked("tau", np.array([rows.tau]))
    chosen = fit.spaced(max(_VALUES // count, _LEAST_DRAWS))
    risk, log_score = np.zeros(count), np.full(rows.subject.max() + 1, -np.inf)
    for part in batches(len(chosen), _VALUES // count):
        own, asked = fit.part(chosen[part]), selection.unchecked()
        if selection.predictor is not None:
            asked = replace(asked, predictor=selection.predictor[chosen[part]])
        if rows.outcome.causes:
            draws = cumulative_incidence(own, rows.tau, asked, given=rows.given).values[
                ..., rows.cause - 1
            ]
            risk += draws.sum(axis=(0, 1))
        else:
            risk += own.count - survival(own, rows.tau, asked, given=rows.given).values.sum(
                axis=(0, 1)
            )
        logs = log_probabilities(own, asked, rows.scored, rows.subject, edges)
        most = logs.max(axis=0)
        logs -= most
        log_score = np.logaddexp(log_score, most + np.log(np.exp(logs, out=logs).sum(axis=0)))
    eta, by_row = np.full(count, np.nan), np.zeros(count)
    if _is_proportional(law):
        means = {name: values.mean(axis=0, keepdims=True) for name, values in fit.draws.items()}
        eta = law.predictor.of(means, selection.rows)[0, :, 0]
    by_row[rows.firsts] = log_score - np.log(len(chosen))
    return Predictions(
        (risk / len(chosen)).clip(0, 1), eta, selection.rows.stratum, by_row, np.zeros(count, int)
    )
