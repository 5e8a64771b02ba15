"""`validate`, and its result."""

import html
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from ...core.data.frames import FrameLike
from ...core.data.intake import Missing
from ...posterior.fit import FitLike, open_fit
from ...posterior.newdata import Predictor, select
from ...posterior.plots.canvas import COLORS, Ax, Plot, legend, literal, panels
from .held_out import HeldOut, Predictions, coded, predict, read_like
from .scoring import scores_of


@dataclass(frozen=True, repr=False)
class Validation:
    """`scores` has each `estimate`, its 95% limits `lower` and `upper`, and its `se`.

    `calibration` has the predicted and observed risk in groups. `predictions` has the `risk` and
    the `count` of each row, under the data's own index.
    """

    scores: pd.DataFrame
    calibration: pd.DataFrame
    predictions: pd.DataFrame
    note: str
    risk_name: str

    @classmethod
    def of(cls, rows: HeldOut, found: Predictions, data: FrameLike, time_name: str) -> Self:
        scores, groups, note = scores_of(rows, found)
        # A row with a count may be in several folds.
        positions, row = np.unique(rows.positions, return_inverse=True)
        counts = np.bincount(row, rows.outcome.counts)
        risk = np.bincount(row, rows.outcome.counts * found.risk) / counts
        index = data.index[positions] if isinstance(data, pd.DataFrame) else positions
        since = "" if rows.given is None else f" from {rows.given:g}"
        name = f"risk{rows.of_cause}{since} to {time_name} {rows.tau:g}"
        return cls(scores, groups, pd.DataFrame({"risk": risk, "count": counts}, index), note, name)

    def __repr__(self) -> str:
        return f"{self.scores.to_string(float_format='{:#.3g}'.format)}\n{self.note}"

    def _repr_html_(self) -> str:
        return (
            f"{self.scores.to_html(float_format='{:#.3g}'.format)}<p>{html.escape(self.note)}</p>"
        )

    def plot(self, *, ax: Ax = None) -> Plot:
        """The observed risk against the predicted one in groups, over a histogram of the latter."""
        if self.calibration.empty:
            raise ValueError("A calibration plot needs event times, and this data has intervals.")
        collection, ((plot,),) = panels(1, 1, (5.0, 4.8), ax)
        groups, (risk, counts) = self.calibration, self.predictions.to_numpy().T
        top = min(1.08 * np.nanmax([*groups["upper"], *groups["predicted"]]), 1.0)
        tally, edges = np.histogram(risk, 40, (0, top), weights=counts)
        plot.stairs(
            0.1 * top * tally / tally.max(), edges, fill=True, color="0.85", label="Predictions"
        )
        plot.axline((0, 0), slope=1, color="0.4", lw=0.9, ls="--", label="Perfect calibration")
        errors = np.abs(groups[["lower", "upper"]].to_numpy().T - groups["observed"].to_numpy())
        color = COLORS[len(plot.containers) % len(COLORS)]
        plot.errorbar(
            groups["predicted"],
            groups["observed"],
            errors,
            fmt="o-",
            color=color,
            clip_on=False,
            label="Groups, with 95% limits",
        )
        name = literal(self.risk_name)
        plot.set(xlabel=f"Predicted {name}", ylabel="Observed risk", xlim=(0, top), ylim=(0, top))
        legend(plot)
        return collection


def validate(
    fit: FitLike,
    data: FrameLike | Predictor,
    tau: float,
    *,
    cause: str | int | None = None,
    given: float | None = None,
    subject: str | None = None,
    counts: str | None = None,
    weights: str | None = None,
    missing: Missing = "raise",
) -> Validation:
    """Score a fit's predictions on new data, which the fit's own formula reads.

    The predictions are posterior means. The weights for censoring come from `data`, and the
    intervals are those of its sampling error.

    Parameters
    ----------
    data
        Outcomes and covariates. For a predictor of your own, pass `bs.Predictor(draws, data)`.
    tau
        The time by which the risk is predicted.
    cause
        Under competing risks, the one to score. The default is the first.
    given
        Predict from this time on, for those who are at risk then.
    subject, counts, weights, missing
        As in the factories. Counts and weights default to the columns that the fit used.

    Returns
    -------
    Validation
        Its `scores` are Harrell's `concordance` over all follow-up; `uno_concordance`, `auc`,
        `brier` and `observed_over_expected` at `tau`; the calibration `slope`; and the mean
        `log_score`. `plot` shows the calibration.
    """
    fit = open_fit(fit)
    frame = data.data if isinstance(data, Predictor) else data
    if frame is None:
        raise ValueError(
            "Give the Predictor the new rows' outcomes too: bs.Predictor(draws, data)."
        )
    seen = read_like(fit.law.data, frame, missing, subject, counts, weights)
    rows = HeldOut.of(fit.law.data, seen, tau, given, cause)
    if isinstance(data, Predictor):
        has_strata = bool(fit.law.data.columns)
        selection = select(fit, data if has_strata else Predictor(data.draws)).part(rows.positions)
    else:
        selection = coded(fit, rows)
    found = predict(fit, rows, selection, rows.edges(fit.law.data.outcome))
    return Validation.of(rows, found, frame, fit.law.data.time_name)
