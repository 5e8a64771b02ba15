"""Curves that are averaged over the law of a normal frailty."""

from collections.abc import Callable, Sequence
from typing import cast

import numpy as np
from scipy import special

from ..data.states import States
from ..numerics.arrays import Array
from .interface import CurveRequest, Curves, Powers, SmoothCurves, Tally

NODES = np.arange(-5, 7.1, 0.4)
"""In sds, for the trapezium rule. They reach further up, where the rare events are."""
NODE_CODES = -2 - np.arange(len(NODES))
"""What `Rows.cluster` has for a cluster whose frailty is at each node."""
LOG_WEIGHTS = special.log_softmax(-(NODES**2) / 2)[:, None, None]
_CENTRAL = int(np.argmax(LOG_WEIGHTS))


class AverageCurves(SmoothCurves):
    """Joined along their curves, the `parts` hold all the curves at one node after another.

    Frail clusters fail early, so what is conditioned on survival weighs the nodes anew.
    """

    def __init__(self, parts: Sequence[Curves], kinds: Array | None = None) -> None:
        self.parts, self.causes, self.kinds = parts, parts[0].causes, kinds

    @classmethod
    def of(cls, joined: Curves, is_named: Array) -> "AverageCurves":
        """A curve whose cluster `is_named` is the same at every node."""
        inner = 0 if joined.kinds is None else joined.kinds[: len(is_named)]
        return cls([joined], 2 * inner + is_named)

    def part(self, chosen: Array) -> "AverageCurves":
        (joined,), kinds = self.parts, cast(Array, self.kinds)
        places = np.add.outer(np.arange(len(NODES)) * len(kinds), chosen).ravel()
        return AverageCurves([joined.part(places)], kinds[chosen])

    def powers(self, request: CurveRequest) -> Powers:
        weights, totals, joined = self.parts[0].powers(request)
        weights = weights.reshape(len(weights), len(NODES), -1, weights.shape[2])
        factors = weights[:, :, :1] / weights[:, _CENTRAL, None, :1]

        def with_weights(central: Array) -> Curves:
            each = factors * central[:, None]
            return AverageCurves([joined(each.reshape(len(each), -1, each.shape[3]))])

        frail = factors[:, np.abs(NODES) < 4, 0].max(axis=1)
        return Powers(weights[:, _CENTRAL], totals * frail, with_weights)

    def _at_nodes(self, ask: Callable[[Curves], Array]) -> Array:
        values = np.concatenate([ask(part) for part in self.parts], axis=1)
        return values.reshape(len(values), len(NODES), -1, *values.shape[2:])

    def _log_masses(self, times: Array) -> Array:
        return LOG_WEIGHTS + self._at_nodes(lambda own: own.log_survival_from(times))

    def _weighed(self, log_masses: Array, ask: Callable[[Curves], Array]) -> Array:
        shares = special.softmax(log_masses, axis=1)
        return np.einsum("dnc,dnc...->dc...", shares[..., 0], self._at_nodes(ask))

    def _among_survivors(self, start: float | Array, ask: Callable[[Curves], Array]) -> Array:
        return self._weighed(self._log_masses(np.array(start, ndmin=1)), ask)

    def log_survival(self, times: Array) -> Array:
        return special.logsumexp(self._log_masses(times), axis=1).clip(max=0)

    def log_hazard(self, times: Array) -> Array:
        shares = special.log_softmax(self._log_masses(times), axis=1)
        return special.logsumexp(shares + self._at_nodes(lambda own: own.log_hazard(times)), axis=1)

    def crossing(self, levels: Array) -> Array:
        raise ValueError("An AverageCluster has no quantiles. Read them off its survival curve.")

    def area(self, start: float, ends: Array) -> Array:
        return self._among_survivors(start, lambda own: own.area(start, ends))

    def discounted_area(self, start: float, ends: Array, rate: float) -> Array:
        return self._among_survivors(start, lambda own: own.discounted_area(start, ends, rate))

    def tally(
        self, want: Tally, states: States, initial: Array, start: float | Array, times: Array
    ) -> Array:
        def ask(own: Curves) -> Array:
            return own.tally(want, states, initial, start, times)

        if states.is_one_step or np.all(np.less(start, 0)):
            return self._among_survivors(start, ask)
        first = np.reshape(states.first or states.all_in(0), (1, 1, -1))
        found = self._at_nodes(
            lambda own: own.tally(Tally.OCCUPANCY, states, first, -1.0, np.array([start]))
        )
        present = (found * initial[:, None, :, None]).sum(axis=-1)
        return self._weighed(LOG_WEIGHTS + np.log(present + 1e-300), ask)

    def only(self, kept: Array) -> "AverageCurves":
        return AverageCurves([part.only(kept) for part in self.parts])

    def without_background(self) -> "AverageCurves":
        return AverageCurves([part.without_background() for part in self.parts])
