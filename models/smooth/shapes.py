"""The shapes of the strata's log hazards: one that they share, and each one's departure from it.

Without the shared part, the prior would bend many small strata in the same way, and their average
would be confidently wrong.
"""

import numpy as np
from scipy import linalg

from ...core.law import Variable
from ...core.numerics.arrays import Array, Draws

_TREND_PER_STEP = 0.25  # so that two strata's trends may differ as independent ones would


class Shapes:
    """`weights` are by cause and stratum. Departures sum to 0 under them, so that the data tell
    them apart from the shared shape, and from each other."""

    def __init__(self, causes: list[str], strata: list[str], steps: int, weights: Array) -> None:
        by_cause = {"event_type": causes}
        by_step, self.has_strata = by_cause | {"step": np.arange(steps)}, len(strata) > 1
        self.variables = {
            "expected_events": Variable(
                by_cause | {"stratum": strata}, positive=True, shown=False, judged=len(strata) <= 12
            ),
            "trend": Variable(by_cause, shown=False),
            "roughness": Variable(by_cause, positive=True),
            "steps": Variable.latent(by_step),
            "steps_z": Variable.latent(by_step, needed=False),
        }
        if self.has_strata:
            apart = by_cause | {
                "contrast": np.arange(len(strata) - 1),
                "trend_and_step": np.arange(steps + 1),
            }
            self.variables |= {
                "strata_sd": Variable(by_cause, positive=True),
                "departures": Variable.latent(apart),
                "departures_z": Variable.latent(apart, needed=False),
            }
        self._mixing = [_contrasts(own / own.sum()) for own in weights]

    def of(
        self, draws: Draws, cause: int, strata: slice = slice(None)
    ) -> tuple[Array, Array, Array]:
        """The expected events, the trend and the steps, each by draw and stratum."""
        events, trend, steps = (
            draws[name][:, cause] for name in ("expected_events", "trend", "steps")
        )
        trend, steps = trend[:, None], steps[:, None]
        if self.has_strata:
            apart = self._mixing[cause][strata] @ draws["departures"][:, cause]
            trend, steps = trend + _TREND_PER_STEP * apart[..., 0], steps + apart[..., 1:]
        return events[:, strata].copy(), trend.copy(), steps.copy()

    def slopes(self, cause: int, events: Array, trend: Array, steps: Array) -> Draws:
        """From the gradients in those three to the gradients in the variables."""
        if not self.has_strata:
            return {"expected_events": events, "trend": trend, "steps": steps}
        apart = self._mixing[cause].T @ np.dstack([_TREND_PER_STEP * trend, steps])
        return {
            "expected_events": events,
            "trend": trend.sum(axis=1, keepdims=True),
            "steps": steps.sum(axis=1),
            "departures": apart,
        }

    def roughness(self, draws: Draws, cause: int, stratum: int) -> Array:
        apart = draws["strata_sd"][:, cause] if self.has_strata else 0.0
        return np.hypot(
            draws["roughness"][:, cause], apart * linalg.norm(self._mixing[cause][stratum])
        )


def _contrasts(weights: Array) -> Array:
    """Helmert's, as (stratum, contrast): each stratum against the mean of those before it."""
    count, before = len(weights), np.cumsum(weights)[:-1]
    matrix = (
        np.triu(np.ones((count, count - 1))) / before - np.eye(count, count - 1, -1) / weights[1:]
    )
    return matrix / np.sqrt(count * (weights @ matrix**2))
