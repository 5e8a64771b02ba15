"""Effects that change with time, as a level and a slope in each segment of a grid."""

import numpy as np

from ...core.data.design import Rows
from ...core.data.survival_data import SurvivalData
from ...core.law import PATH_SEED, Variable
from ...core.numerics.arrays import Array, Draws
from ...core.numerics.streams import path_keys
from ...core.numerics.vector_maths import dots
from ...samplers.spec import Prior
from ..graph.priors import GammaPrior, NotCentred, PositivePrior
from ..predictor.coefficients import Coefficients
from ..predictor.linear import PriorChoices, Term
from .grid import Grid
from .tail import extended, wandering

_TAIL_STREAM = -6


class Wandering(Term):
    """How each smooth β(t) departs from its coefficient: a random walk, less its mean over events.

    `shares` has the events' shares by cause and knot, and `scales` each covariate's sd. It adds
    nothing to the constant part of η.
    """

    def __init__(self, data: SurvivalData, grid: Grid, shares: Array, scales: Array) -> None:
        self.grid, self.scales, count = grid, scales, len(grid.widths)
        names = np.reshape(Coefficients(data).names, (len(shares), -1))[:, data.design.is_smooth]
        by_effect = {"tv_coef": names.ravel().tolist()}
        coords = by_effect | {"step": np.arange(count)}
        self.variables = {
            "tv_sd": Variable(by_effect, positive=True),
            "tv_steps": Variable.latent(coords),
            "tv_steps_z": Variable.latent(coords, needed=False),
        }
        walk = np.tri(count + 1, count, -1) / np.sqrt(count)
        self._walks = [walk - own @ walk for own in shares]
        in_lines = (grid.lines(own.T).reshape(count, -1) for own in self._walks)
        self._maps = [(np.ascontiguousarray(own.T), own) for own in in_lines]

    def add_to(self, eta: Array, draws: Draws, rows: Rows, cause: int) -> None:
        pass

    def gradients(self, draws: Draws, rows: Rows, cause: int, by_row: Array) -> Draws:
        return {}

    def prior(self, choices: PriorChoices) -> Prior:
        given = choices.tv_sd
        sd = GammaPrior("tv_sd", 1.0, 1.0) if given is None else PositivePrior("tv_sd", given)
        effects, steps = self.variables["tv_steps"].shape
        return NotCentred("tv_steps", sd, (effects, 1, steps), ("tv_coef", "step"), by_group=True)

    def _places(self, cause: int) -> slice:
        return slice(cause * len(self.scales), (cause + 1) * len(self.scales))

    def _times(self, draws: Draws, cause: int, matrix: Array) -> Array:
        steps = draws["tv_steps"][:, self._places(cause)] / self.scales[:, None]
        return dots(steps.reshape(-1, steps.shape[2]), matrix).reshape(*steps.shape[:2], -1)

    def lines(self, draws: Draws, cause: int) -> Array:
        """On its own grid, as (draw, column, level or slope, knot)."""
        flat = self._times(draws, cause, self._maps[cause][0])
        return flat.reshape(*flat.shape[:2], 2, -1)

    def steps_gradient(self, by_lines: Array, cause: int) -> Array:
        """As (draw, column and step)."""
        flat = dots(by_lines.reshape(-1, 2 * by_lines.shape[3]), self._maps[cause][1])
        return (flat.reshape(*by_lines.shape[:2], -1) / self.scales[:, None]).reshape(
            len(by_lines), -1
        )

    def lines_on(self, other: Grid, draws: Draws, cause: int) -> Array:
        """The same on a finer grid, which may go past follow-up."""
        inside, whole = self._times(draws, cause, self._walks[cause]), []
        step_sd = (
            draws["tv_sd"][:, self._places(cause)] / self.scales / np.sqrt(len(self.grid.widths))
        )
        for column in range(len(self.scales)):
            keys = path_keys(draws[PATH_SEED], _TAIL_STREAM, cause, column)
            whole.append(wandering(self.grid, inside[:, column], step_sd[:, column], 0.0, keys))
        return other.lines(extended(self.grid).on(other, np.stack(whole, axis=1)))
