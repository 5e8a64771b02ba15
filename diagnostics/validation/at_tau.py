"""The risk by tau, against the outcomes of those who are followed from the start."""

import numpy as np
import pandas as pd

from ...core.numerics.arrays import Array, counted_quantile, group_rows
from ...core.numerics.messages import amount
from .censoring import differs_by
from .concordance import Ranking
from .held_out import HeldOut
from .horizon import Horizon
from .limits import Score, Spread, wilson

_MOST_GROUPS, _EVENTS_PER_GROUP, _SUBJECTS_PER_CURVE = 10, 8, 50
_MOST_UNKNOWN = 0.01  # of the subjects, where the last few of a group are censored before tau


class AtTau:
    """A subject's prediction is that of its first row, and its outcome that of its last."""

    def __init__(self, rows: HeldOut, risk: Array, ranking: Ranking) -> None:
        outcome = rows.outcome
        first, last = outcome.first_and_last(rows.subject)
        first, last = (own[outcome.entry[first] <= (rows.given or 0)] for own in (first, last))
        if not len(first):
            raise ValueError(
                f"Nobody is followed from time {rows.given or 0:g}, from which the risk is "
                "predicted. Pass given= with a time at which many are at risk."
            )
        self.tau, self.time, self.counts = rows.tau, outcome.time[last], outcome.counts[first]
        self.status = np.where(
            outcome.status[last] == rows.cause, 1, 2 * (outcome.status[last] > 0)
        )
        self.weights, self.units = rows.weights[first] * self.counts, rows.units.in_order(first)
        self.risk, self.ranking = risk[first], Ranking(*(part[first] for part in ranking))
        self.notes = []
        if len(first) < len(rows.firsts):
            self.notes.append(
                f"Scores at tau use the {amount(self.counts.sum())} followed from the start."
            )
        self.horizon = horizon = self._weighted()
        cases, others = (
            self.counts[own].sum()
            for own in (horizon.is_case, (horizon.mass > 0) & ~horizon.is_case)
        )
        if not cases:
            raise ValueError(f"This data has no event to score by tau={self.tau:g}.")
        if not others:
            raise ValueError(f"Nobody in this data is free of the event at tau={self.tau:g}.")
        self.by_cases, self.by_both = (
            Spread(self.units, cases),
            Spread(self.units, min(cases, others)),
        )

    def _groups(self, count: float) -> Array:
        """By quantiles of the risk, or by its values if they are few."""
        count, cuts = int(np.clip(count, 2, _MOST_GROUPS)), np.unique(self.risk)
        if len(cuts) > _MOST_GROUPS:
            cuts = counted_quantile(self.risk, self.counts, np.arange(1, count) / count)
        return np.searchsorted(cuts, self.risk)

    def _weighted(self) -> Horizon:
        """The scores see the covariates through the risk alone, so its groups need own curves."""
        most = int(np.clip(self.counts.sum() // _SUBJECTS_PER_CURVE, 2, _MOST_GROUPS))
        is_lost = (self.status == 0) & (self.time < self.tau)
        differs = differs_by(self._groups(most), self.time.clip(max=self.tau), is_lost, self.counts)
        for count in range(most, 1, -1):  # a small group may run out of subjects by chance
            group = self._groups(count) * differs
            horizon = Horizon(self.time, self.status, self.weights, self.tau, group)
            if not differs or horizon.unknown <= _MOST_UNKNOWN:
                break
        if horizon.unknown > _MOST_UNKNOWN * differs:
            where = "for some levels of risk" if differs else "in this data"
            raise ValueError(
                f"tau={self.tau:g} is past the last time {where}, {horizon.known_until:g}."
            )
        if differs:
            self.notes.append(
                "Censoring differs with the risk, so it is estimated in groups of that."
            )
        return horizon

    def scores(self) -> dict[str, Score]:
        horizon, brier = self.horizon, self.by_both.positive(self.horizon.brier(self.risk))
        return {
            "uno_concordance": self.by_cases.ranking(horizon.uno(self.ranking)),
            "auc": self.by_both.ranking(horizon.auc(self.ranking)),
            "brier": brier._replace(upper=min(brier.upper, 1.0)),
            "observed_over_expected": self.by_both.positive(
                horizon.observed_over_expected(self.risk)
            ),
        }

    def slope(self) -> Score:
        return self.by_both.plain(self.horizon.slope(self.risk, self.ranking.fold))

    def calibration(self) -> pd.DataFrame:
        group, table = self._groups(self.by_both.events // _EVENTS_PER_GROUP), []
        for rows in filter(len, group_rows(group, 1)):
            own = Horizon(
                self.time[rows], self.status[rows], self.weights[rows], self.tau, group[rows]
            )
            observed, counts = own.mean(own.is_case), self.counts[rows]
            p, se = min(observed.value, 1.0), Spread(self.units.in_order(rows), 0).se(observed)
            limits = wilson(p, p * (1 - p) / se**2 if se > 1e-9 else counts[own.mass > 0].sum())
            figures = [np.nan] * 3 if own.unknown > _MOST_GROUPS * _MOST_UNKNOWN else (p, *limits)
            table.append(
                (counts.sum(), counts[own.is_case].sum(), own.weights @ self.risk[rows], *figures)
            )
        return pd.DataFrame(
            table, columns=["subjects", "events", "predicted", "observed", "lower", "upper"]
        )
