"""The reference prior for curves: where its few pseudo-events lie.

Between events, −log S gains a gamma variable whose shape is the pseudo-events there, and whose rate
is the number at risk. Half an event at the start gives Jeffreys' interval on uncensored data. A
little more is added as censoring thins the risk set, since those who left could have had events.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..data.outcomes import Outcome
from ..data.survival_data import SurvivalData
from ..numerics.arrays import Array
from ..schema import Rule
from .distributions import Base, StepHazard, log_mass

RULE = Rule(at_start=0.5, per_fall=0.25, most_for_falls=0.75, least_at_risk=5, cause_power=0.25)
"""For new fits. A saved fit holds its own, and the code below is part of the file format."""
BEYOND = 0.5
"""A Dirichlet process's or a tree's mass past the end of follow-up."""
TOTAL_MASS = f"the base's events, and {BEYOND:g} beyond follow-up"

_QUANTUM = 0.01  # of an event, so that the steps are few however many rows there are
_THIN = 1e-3  # "just after" a time is this share of the wait until the risk set next changes
_FLOOR = 1e-9  # events over all of follow-up, as the likelihood has the base's log hazard
_LAST_EVENTS, _MOST_LATER_HAZARD = 10, 10.0
# A state's turnover is its cumulative hazard over follow-up. These keep a bias under 0.2 errors.
_TURNOVER_PER_ERROR, _HARMLESS_TURNOVER = 0.4, 5.0
_MOST_PER_VISIT = 20.0  # of added cumulative hazard, as a path's jumps grow with it


class _Profile(NamedTuple):
    """The start, and each time at which the risk set changes. `at_risk` is between those."""

    times: Array
    at_risk: Array
    deaths: Array
    own_deaths: Array

    @classmethod
    def of(cls, outcome: Outcome, start: float, cause: int | None) -> "_Profile":
        entry, time = np.maximum(outcome.entry, start), outcome.at_midpoints().time
        present = time > entry
        entry, time, status = entry[present], time[present], outcome.status[present]
        counts = outcome.counts[present]
        times, index = np.unique(np.concatenate([[start], entry, time]), return_inverse=True)
        entered, left = index[1:].reshape(2, -1)
        change = np.bincount(entered, counts, len(times)) - np.bincount(left, counts, len(times))
        deaths = np.bincount(left, counts * (status > 0), len(times))
        own = deaths if cause is None else np.bincount(left, counts * (status == cause), len(times))
        # Where follow-up is only split, nothing changes.
        kept = np.append(True, ((change != 0) | (deaths > 0))[1:])
        # Sums of fractions can cancel to a little under 0.
        at_risk = np.cumsum(change)[kept][:-1].clip(1e-100)
        return cls(times[kept], at_risk, deaths[kept], own[kept])

    def last_rate(self) -> float:
        """Events per time at risk over the last tenth of the events, or the last ten."""
        deaths = self.own_deaths[1:]
        later = np.cumsum(deaths[::-1])[::-1] - deaths
        late = later < max(_LAST_EVENTS, deaths.sum() / 10)
        exposure = float((self.at_risk * np.diff(self.times))[late].sum())
        return max(float(deaths[late].sum()), 0.5) / (exposure or 1.0)


@dataclass(frozen=True)
class PseudoEvents:
    """`events[j]` are spread from `edges[j]` to the next edge. The last edge ends follow-up, and
    the hazard goes on from there at `last_rate`."""

    edges: Array
    events: Array
    last_rate: float

    def before(self, times: Array) -> Array:
        """How many there are up to each time."""
        return np.interp(times, self.edges, np.append(0.0, np.cumsum(self.events)))

    def on(self, edges: Array) -> "PseudoEvents":
        """The same events between finer edges."""
        piece = np.searchsorted(self.edges, edges[:-1], "right") - 1
        density = np.append(self.events / np.diff(self.edges), _FLOOR / (edges[-1] or 1.0))
        return PseudoEvents(edges, density[piece] * np.diff(edges), self.last_rate)

    def hazard(self, concentration: float, added: float = 0.0) -> StepHazard:
        """The base of a Lévy process, whose pseudo-events are concentration × dA."""
        rates = self.events / np.diff(self.edges) / concentration
        return StepHazard(self.edges, np.append(rates + added, max(self.last_rate, added)))


class ReferenceEvents:
    """A data set's pseudo-events under a rule. Each batch of a query asks for the same ones."""

    def __init__(self, data: SurvivalData, rule: Rule) -> None:
        self.data, self.rule = data, rule
        self._found: dict[tuple[int, float | None, int | None], PseudoEvents] = {}
        self._for_visits: dict[tuple[int, int], tuple[float, float]] = {}

    def of(
        self, stratum: int, given: float | None = None, cause: int | None = None
    ) -> PseudoEvents:
        """Those after `given`, of one cause or of all. Cause 0 is censoring, as the event."""
        if (key := (stratum, given, cause)) not in self._found:
            self._found[key] = self._compute(*key)
        return self._found[key]

    def _compute(self, stratum: int, given: float | None, cause: int | None) -> PseudoEvents:
        data, rule = self.data, self.rule
        outcome = data.outcome[data.members[stratum]]
        outcome, cause = (outcome.swapped(), 1) if cause == 0 else (outcome, cause)
        rivals = outcome.rivals(cause or 1)
        if cause and outcome.states:
            outcome = outcome[outcome.exposed_to(cause)]
        whole = _Profile.of(outcome, 0.0, cause)
        times, at_risk, deaths, _ = _Profile.of(outcome, given, cause) if given else whole
        events = _by_rule(at_risk, deaths[:-1], rule) * rivals**-rule.cause_power
        events *= rivals if cause is None else 1
        starts, gaps = times[:-1][events > 0], np.diff(times)[events > 0]
        # A state that has emptied may fill again, so this is a gap and not the end of follow-up.
        goes_on = (
            outcome.is_emptied and outcome.states and outcome.state[0] in outcome.states.target
        )
        end = max(times[-1], data.follow_up[stratum] if goes_on else 0.0)
        edges = np.unique(np.concatenate([[0.0], starts, starts + _THIN * gaps, [end]]))
        spread = _FLOOR * np.diff(edges) / edges[-1]
        spread[np.searchsorted(edges, starts)] += events[events > 0]
        # A pair that died at once must not have countless jumps by the time that others are seen.
        wait = max(float(data.follow_up.max() - whole.times[-1]), 1e-300)
        rate = whole.last_rate() if len(outcome) else self._rates(stratum, cause or 1)[0]
        return PseudoEvents(edges, spread, min(rate, _MOST_LATER_HAZARD / wait))

    def _rates(self, stratum: int, cause: int) -> tuple[float, float, float]:
        """In a cause's state: its crude rate, that of all causes, and the stratum's events."""
        whole = self.data.outcome
        group = whole[self.data.members[stratum]]
        group = group[group.exposed_to(cause)]
        own = group if group.exposure.any() else whole[whole.exposed_to(cause)]
        rate, events = own.crude_rate(), max(own.events.sum(), 0.5)
        return rate * max(own.events_by_cause[cause - 1], 0.5) / events, rate, group.events.sum()

    def for_visits(self, stratum: int, cause: int) -> tuple[float, float]:
        """A factor of the prior's weight, and a hazard to add to its base, where visits are brief.

        The prior's half subject stays in a state throughout. That is right for the share who are
        in it at one time. Summed over many visits, it would outgrow the estimate's error.
        """
        if (key := (stratum, cause)) not in self._for_visits:
            states, (own, rate, visits) = self.data.states, self._rates(stratum, cause)
            is_entered = states.source[cause - 1] in states.target
            turnover = rate * self.data.follow_up[stratum] * is_entered
            harmless = max(_TURNOVER_PER_ERROR * np.sqrt(visits), _HARMLESS_TURNOVER)
            factor = harmless / max(turnover, harmless)
            slowed = min(_MOST_PER_VISIT * (visits + 1) / max(turnover, 1.0), 1.0)
            self._for_visits[key] = factor, own * (1 - factor) * slowed
        return self._for_visits[key]


def dirichlet_bases(*marks: PseudoEvents) -> tuple[float, list[StepHazard]]:
    """The concentration of the Dirichlet process with these α, and the hazard of each mark."""
    edges = np.unique(np.concatenate([mark.edges for mark in marks]))
    marks = tuple(mark.on(edges) for mark in marks)
    events = np.sum([mark.events for mark in marks], axis=0)
    later = BEYOND + np.append(np.cumsum(events[::-1])[::-1], 0.0)
    per_event = np.log1p(events / later[1:]) / events / np.diff(edges)
    bases = [StepHazard(edges, np.append(m.events * per_event, m.last_rate)) for m in marks]
    return float(later[0]), bases


def reference_dirichlet(
    data: SurvivalData, stratum: int, rule: Rule, guide: Base | None = None
) -> tuple[float, Base]:
    """The concentration and the base of one group's Dirichlet process.

    Intervals leave open where the events lie, so there `guide` adds one subject's worth of α.
    """
    found = ReferenceEvents(data, rule).of(stratum)
    if guide is not None:
        outcome = data.outcome[data.members[stratum]]
        found = found.on(np.unique(np.concatenate([found.edges, outcome.time, outcome.last_seen])))
        clock = guide.cumulative_hazard(found.edges)[0]
        events = found.events + np.exp(log_mass(clock[:-1], clock[1:]))
        found = PseudoEvents(found.edges, events, found.last_rate)
    concentration, (base,) = dirichlet_bases(found)
    return concentration, base


def describe(rule: Rule) -> str:
    return (
        f"reference: {rule.at_start:g} events at each curve's start, up to "
        f"{rule.most_for_falls:g} more as censoring thins its risk set"
    )


def _by_rule(at_risk: Array, deaths: Array, rule: Rule) -> Array:
    """The events just after each time, from the deaths at it and the number at risk after it."""
    if not len(at_risk):
        return np.zeros(0)
    so_far, to_come = np.maximum.accumulate(at_risk), np.maximum.accumulate(at_risk[::-1])[::-1]
    left_by_deaths = np.append(to_come[0], to_come[:-1] - deaths[1:])
    falls = np.log(np.maximum(left_by_deaths / to_come, 1.0)) * (at_risk >= rule.least_at_risk)
    totals = (
        rule.at_start * so_far / so_far[-1],
        np.minimum(rule.per_fall * np.cumsum(falls), rule.most_for_falls),
    )
    quanta = sum(np.floor(total / _QUANTUM + 1e-9) for total in totals)
    return _QUANTUM * np.diff(quanta, prepend=0.0)
