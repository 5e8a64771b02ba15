"""From predictions and outcomes to scores with 95% intervals."""

import numpy as np
import pandas as pd

from ...core.cox import fit_cox, suited_ties
from ...core.data.intake import read
from ...core.data.support import DATA_FEATURES, Method
from ...core.estimators import Z95
from ...core.numerics.messages import amount
from .at_tau import AtTau
from .concordance import Pairs, Ranking, concordance, order_keys
from .held_out import HeldOut, Predictions
from .horizon import Estimate
from .limits import Score, Spread

_IMPOSSIBLE = -600.0  # a log probability that only the floor under 0 gives


def _harrell(rows: HeldOut, ranking: Ranking) -> Estimate:
    """Over the pairs whose order is known. One with a competing event never has this one."""
    outcome, weights = rows.outcome, rows.weights * rows.outcome.counts
    entry, time, end = order_keys(outcome.entry, outcome.time, outcome.last_seen)
    is_event = outcome.status == rows.cause
    until = np.where((outcome.status > 0) & ~is_event, end.max() + 1, time + ~outcome.exact)
    sets = [Pairs(end + 1, weights * is_event, until, weights)]
    if outcome.has_entry:  # less those who have not entered yet
        sets.append(Pairs(end + 1, weights * is_event, entry + 1, -weights))
    found = concordance(ranking, *sets)
    return Estimate(found.estimate, found.influence)


def _cox_slope(rows: HeldOut, found: Predictions) -> Score:
    outcome, stratum = rows.outcome, found.stratum * (found.fold.max() + 1) + found.fold
    if not np.ptp(found.eta - pd.Series(found.eta).groupby(stratum).transform("first")):
        return Score(*[np.nan] * 4)
    columns = {"entry": outcome.entry, "time": outcome.time, "event": outcome.status}
    columns |= {"eta": found.eta, "stratum": stratum, "unit": rows.units.of_row}
    columns |= {"n": outcome.counts, "w": rows.weights}
    is_robust = rows.cluster is not None or bool(np.ptp(rows.weights))
    has_units = rows.cluster is not None or (
        is_robust and int(rows.subject.max()) + 1 < len(outcome)
    )
    formula = f"Surv({'entry, ' * outcome.has_entry}time, event) ~ eta + strata(stratum)"
    data = read(
        formula + " + cluster(unit)" * has_units,
        columns,
        Method("validate", DATA_FEATURES),
        counts="n",
        weights="w" if is_robust else None,
    )
    cox = fit_cox(data, suited_ties(data, robust=True), robust=is_robust)
    slope, se = (np.nan, np.nan) if cox.infinite else (cox.coef[0], np.sqrt(cox.covariance[0, 0]))
    return Score(slope, se, slope - Z95 * se, slope + Z95 * se)


def _log_score(rows: HeldOut, found: Predictions, spread: Spread) -> tuple[Score, str]:
    if impossible := rows.outcome.counts[found.log_score < _IMPOSSIBLE].sum():
        return Score(-np.inf, *[np.nan] * 3), (
            f"The fit gives no chance to the outcomes of {amount(impossible)} subjects, as a curve "
            "with jumps may where it saw no event; smooth_hazard does not."
        )
    weights = np.zeros(len(rows.outcome))
    weights[rows.firsts] = (rows.weights * rows.outcome.counts)[rows.firsts]
    mean = np.average(found.log_score, weights=weights)
    score = spread.plain(Estimate(mean, weights * (found.log_score - mean) / weights.sum()))
    return score._replace(upper=min(score.upper, 0.0)), ""


def scores_of(rows: HeldOut, found: Predictions) -> tuple[pd.DataFrame, pd.DataFrame, str]:
    """The scores, the groups of the calibration plot, and what they rest on in words."""
    outcome, is_proportional = rows.outcome, not np.isnan(found.eta).any()
    values = found.eta if is_proportional and not found.stratum.any() else found.risk
    ranking, events = (
        Ranking.of(values, found.fold),
        outcome.counts[outcome.status == rows.cause].sum(),
    )
    if not events:
        raise ValueError("This data has no event to score.")
    spread, groups = Spread(rows.units, events), pd.DataFrame()
    scores = {"concordance": spread.ranking(_harrell(rows, ranking))}
    size = outcome.counts[rows.firsts].sum()
    notes = [f"{amount(size)} subjects with {amount(events)} events{rows.of_cause}; 95% intervals."]
    if outcome.has_intervals:
        notes.append(
            "Intervals do not say who had the event by tau, so there are no scores at tau."
        )
    else:
        at_tau = AtTau(rows, found.risk, ranking)
        scores |= at_tau.scores()
        scores["slope"] = _cox_slope(rows, found) if is_proportional else at_tau.slope()
        groups, notes = at_tau.calibration(), [*notes, *at_tau.notes]
    scores["log_score"], caveat = _log_score(rows, found, spread)
    table = pd.DataFrame(scores.values(), index=list(scores))
    return table[["estimate", "lower", "upper", "se"]], groups, "\n".join([*notes, caveat]).strip()
