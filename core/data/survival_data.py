"""Checked observations, and what is computed once from them."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from ..numerics.arrays import Array, group_rows
from ..numerics.messages import PriorWarning, listing, warn
from .columns import Column, as_factor, take
from .design import Design, Rows
from .formula.outcome_call import OutcomeCall
from .formula.parser import Syntax
from .formula.terms import Terms
from .formula.tree import Call, Name
from .histories import Succession, followed_until, starting_shares
from .outcomes import Outcome
from .periods import PeriodDesign, split_at
from .risk_sets import RiskSets
from .rounding import snap
from .states import States
from .weighting import Units, Weighting, first_of_each

_MOST_CURVES, _FEWEST_FOR_A_CURVE = 20, 10
_MOST_GROUPS = 20


@dataclass(frozen=True)
class SurvivalData:
    """Checked observations.

    `columns` holds what the right side of the formula reads, `positions` the place of each row
    in the user's frame, and `subject` a code that start-stop rows of one subject share.
    """

    formula: str
    syntax: Syntax
    outcome: Outcome
    columns: dict[str, Column]
    design: Design
    subject: Array
    positions: Array
    weighting: Weighting

    def __len__(self) -> int:
        return len(self.outcome)

    @property
    def rows(self) -> Rows:
        return self.design.rows

    @property
    def strata(self) -> list[str]:
        return self.design.strata

    @property
    def features(self) -> set[str]:
        """Those of `support.DATA_FEATURES` that it has."""
        return features_of(self.outcome, self.design.terms, self.weighting.weights is not None)

    @property
    def has_periods(self) -> bool:
        """Whether some subject has several rows."""
        return bool(self.subject.max() + 1 < len(self))

    @cached_property
    def repeated(self) -> list[int]:
        """The places of the causes that a subject can have again. Those of a Transition are not."""
        outcome = self.outcome
        return (
            [] if outcome.states else Succession.of(outcome, self.subject).followed_causes(outcome)
        )

    @property
    def has_histories(self) -> bool:
        """Whether a subject's follow-up can go on after an event."""
        return self.outcome.is_multistate or bool(self.repeated)

    @cached_property
    def recurs(self) -> bool:
        """Whether a subject can have one event, or make one move, again."""
        outcome = self.outcome
        if not outcome.is_multistate:
            return bool(self.repeated)
        events = (self.subject * outcome.cause_count + outcome.status)[outcome.status > 0]
        return not pd.Index(events).is_unique

    @property
    def is_unlinked(self) -> bool:
        """Whether rows seem to continue one another, though nothing says whose they are."""
        return self.has_unlinked_events or (not self.has_periods and self.outcome.looks_split)

    @cached_property
    def has_unlinked_events(self) -> bool:
        """The same, where some seem to go on after an event."""
        return not self.has_periods and self.outcome.looks_repeated

    @cached_property
    def states(self) -> States:
        outcome = self.outcome
        if outcome.states is None:
            return States.of_causes(outcome.causes or ("event",), self.repeated)
        first = starting_shares(self.weighted, len(outcome.states))
        return replace(outcome.states, first=tuple(first))

    @cached_property
    def sizes(self) -> Array:
        """The rows of each stratum, by their counts."""
        counts = self.outcome.counts
        return np.bincount(self.rows.stratum, counts).astype(counts.dtype)

    @cached_property
    def subject_counts(self) -> Array:
        return first_of_each(self.subject, self.outcome.counts)

    @cached_property
    def weights(self) -> Array | None:
        """Sampling weights, with mean 1."""
        if self.weighting.weights is None:
            return None
        relative = self.weighting.weights / self.weighting.weights.max()
        return relative / np.average(relative, weights=self.outcome.counts)

    @cached_property
    def weighted(self) -> Outcome:
        """The outcome with weights as if they were counts, which is right for a point estimate."""
        outcome = self.outcome
        return (
            outcome
            if self.weights is None
            else replace(outcome, counts=outcome.counts * self.weights)
        )

    @property
    def needs_robust_errors(self) -> bool:
        return bool(self.features & {"weights", "cluster"})

    @cached_property
    def units(self) -> Units:
        """The clusters or, without any, the subjects."""
        if (clusters := self.weighting.clusters) is None:
            return Units(self.subject, self.subject_counts.astype(float))
        return Units(clusters, np.ones(clusters.max() + 1))

    @cached_property
    def members(self) -> list[Array]:
        """The rows of each stratum."""
        return group_rows(self.rows.stratum, len(self.strata))

    @cached_property
    def cuts(self) -> Array:
        """The design's, moved onto any observed time that they differ from by rounding alone."""
        cuts = self.design.cuts
        return snap(cuts, self.observed_times) if len(cuts) else cuts

    def period_starts(self, times: Array) -> Array:
        """For `Design.in_period`: the start of the period that follows each time."""
        return np.append(0.0, self.design.cuts)[np.searchsorted(self.cuts, times, "right")]

    @property
    def in_periods(self) -> "SurvivalData":
        """The rows as risk sets need them: split at any cuts, with intervals at their midpoints."""
        return self._in_periods if len(self.design.cuts) or self.outcome.has_intervals else self

    @cached_property
    def _in_periods(self) -> "SurvivalData":
        outcome = self.outcome.at_midpoints()
        if not len(self.design.cuts):
            return replace(self, outcome=outcome)
        outcome, row = split_at(outcome, self.cuts, len(self.rows.design))
        starts = self.period_starts(outcome.entry)
        return replace(
            self,
            outcome=outcome,
            columns={name: take(column, row) for name, column in self.columns.items()},
            design=PeriodDesign(self.design, row, starts),
            subject=self.subject[row],
            positions=self.positions[row],
            weighting=self.weighting.of_rows(row),
        )

    @cached_property
    def risk_sets(self) -> list[RiskSets]:
        """Those of each cause."""
        return self.risk_sets_cut_at(None)

    def risk_sets_cut_at(self, breaks: Array | None) -> list[RiskSets]:
        found = []
        for cause in range(1, self.outcome.cause_count + 1):
            rows, outcome = self.at_risk_of(cause)
            weights = None if self.weights is None else self.weights[rows]
            sets = RiskSets(
                outcome, self.rows.stratum[rows], len(self.strata), cause, breaks, weights
            )
            found.append(sets.among(rows))
        return found

    def at_risk_of(self, cause: int) -> tuple[Array, Outcome]:
        """The rows in the state that a cause leads out of, and their outcome.

        A stratum that has none lends a row that is never at risk, so that no stratum is empty.
        """
        if not self.outcome.is_multistate:
            return np.arange(len(self)), self.outcome
        exposed, stratum = self.outcome.exposed_to(cause), self.rows.stratum
        lent = first_of_each(stratum, np.arange(len(self)))[np.bincount(stratum, exposed) == 0]
        rows = np.union1d(np.flatnonzero(exposed), lent)
        return rows, self.outcome[rows].only_where(exposed[rows])

    @cached_property
    def follow_up(self) -> Array:
        """The last time observed in each stratum."""
        last_seen = self.outcome.last_seen
        return np.array([last_seen[rows].max() for rows in self.members])

    @cached_property
    def informed_until(self) -> Array:
        """The same, but only while discounted rows still add up to one subject, or states last."""
        if self.outcome.is_multistate:
            return np.array(
                [followed_until(self.outcome[rows], self.states) for rows in self.members]
            )
        if not self.outcome.has_fractions:
            return self.follow_up
        ends, last_seen = [], self.outcome.last_seen
        for rows in self.members:
            rows = rows[np.argsort(-last_seen[rows])]
            left = np.cumsum(self.outcome.counts[rows])
            ends.append(last_seen[rows[np.searchsorted(left, min(1, left[-1]) * (1 - 1e-9))]])
        return np.array(ends)

    @cached_property
    def observed_times(self) -> Array:
        """Every distinct entry time, exit time and interval end, sorted."""
        outcome = self.outcome
        return np.unique(np.concatenate([outcome.entry.clip(0), outcome.time, outcome.last_seen]))

    @cached_property
    def gaps(self) -> list[tuple[int, float, float]]:
        """The stratum, start and end of each stretch of follow-up in which nobody is at risk."""
        if not self.outcome.has_entry:
            return []
        outcome, gaps = self.outcome, []
        # An interval speaks of the hazard up to its right end.
        seen = replace(outcome, time=outcome.last_seen)
        sets = (
            RiskSets(seen, self.rows.stratum, len(self.strata))
            if outcome.has_intervals or outcome.is_multistate
            else self.risk_sets[0]
        )
        for stratum in range(len(self.strata)):
            cells = sets.cells_of(stratum)
            empty = np.concatenate([[False], sets.at_risk[cells] == 0, [False]])
            edges = np.append(0.0, sets.end[cells])[np.flatnonzero(np.diff(empty))].reshape(-1, 2)
            gaps += [(stratum, start, end) for start, end in edges.tolist() if end > start]
        return gaps

    def warn_of_gaps(self, strata: Collection[int] | None = None, after: float = 0.0) -> None:
        shown = [
            f"({start:g}, {end:g}]" + f" in {self.strata[stratum]!r}" * (len(self.strata) > 1)
            for stratum, start, end in self.gaps
            if end > after and (strata is None or stratum in strata)
        ]
        if shown:
            warn(
                f"Nobody is at risk on {listing(shown)}, so the prior decides the hazard there, "
                "and with it every later S(t). Pass given= to condition curves on a later time.",
                PriorWarning,
            )

    @property
    def is_matched(self) -> bool:
        """Whether it is a regression in many small strata, whose own curves are not the point."""
        is_many = len(self.strata) > _MOST_CURVES and np.median(self.sizes) < _FEWEST_FOR_A_CURVE
        return bool(self.design.coefficients and is_many)

    def grouped(self, over_clusters: bool = False) -> "SurvivalData | None":
        """The data with a stratum for each combination of covariates, if they are a few groups.

        With a frailty, those are groups only `over_clusters`.
        """
        return None if self.design.clusters and not over_clusters else self._grouped

    @cached_property
    def _grouped(self) -> "SurvivalData | None":
        used = self.design.terms.columns("covariates", "strata", "offset", "input")
        columns = {name: column for name, column in self.columns.items() if name in used}
        pairs = ((column, as_factor(column)) for column in columns.values())
        discrete = all(isinstance(c, pd.Categorical) or len(f.categories) <= 5 for c, f in pairs)
        if not self.design.has_covariates or not discrete:
            return None
        terms = Terms.of(Call("strata", tuple(map(Name, columns))), regression=False)
        design = Design(terms, columns, self.positions, self.outcome.counts)
        return replace(self, design=design) if len(design.strata) <= _MOST_GROUPS else None

    @property
    def time_name(self) -> str:
        return OutcomeCall(self.syntax.outcome).time_name


def features_of(outcome: Outcome, terms: Terms, has_weights: bool) -> set[str]:
    found = {
        "intervals": outcome.has_intervals,
        "entry": outcome.has_entry,
        "intervals after entry": outcome.has_intervals and outcome.has_entry,
        "steps": any(terms.varying.values()),
        "smooth effects": not all(terms.varying.values()),
        "causes": outcome.causes and not outcome.states,
        "states": outcome.states,
        "regression": terms.covariates or terms.special["input"],
        "offset": terms.special["offset"],
        "frailty": terms.special["frailty"],
        "fractions": outcome.has_fractions,
        "weights": has_weights,
        "cluster": terms.special["cluster"],
    }
    return {feature for feature, is_there in found.items() if is_there}
