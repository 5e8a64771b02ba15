"""The forward equations, against the matrix exponential and SciPy's solver."""

import numpy as np
import pytest
from scipy import integrate, linalg

from bnpsurv.core.curves.interface import Tally
from bnpsurv.core.data.states import States
from bnpsurv.models.smooth.curves import PiecewiseCurves
from bnpsurv.models.smooth.grid import Grid
from bnpsurv.models.smooth.hazards import Hazards

STATES = States(("up", "down", "scrapped"), ((0, 0), (0, 1), (0, 2), (1, 0), (1, 2)))
GRID, TIMES = Grid(np.array([0, 0.1, 0.5, 2.0]), 0.01), np.array([0.3, 0.31, 1.7, 6.0])


def curves_of(logs):
    """From each move's log hazard at the knots."""
    effects, covariates = np.zeros((1, 5, 0, 2, 4)), np.zeros((1, 5, 0))
    lines = GRID.lines(logs)[None]
    return PiecewiseCurves(
        Hazards(GRID.knots, GRID.shift, lines, effects, covariates, np.ones((1, 1, 5)))
    )


def generator(rates):
    """Of the shares, the times in the states and the counts, as one row."""
    matrix = np.zeros((11, 11))
    matrix[:3, 3:6] = np.eye(3)
    for cause, (rate, (source, target)) in enumerate(zip(rates, STATES.moves, strict=True)):
        matrix[source, source] -= rate
        matrix[source, target] += rate
        matrix[source, 6 + cause] = rate
    return matrix


def found(curves, state, start):
    parts = [curves.tally(want, STATES, STATES.all_in(state), start, TIMES)[0, 0] for want in Tally]
    return np.hstack(parts)


@pytest.mark.parametrize("state", [0, 1])
@pytest.mark.parametrize(
    "rates",
    [(2, 1, 0.3, 3, 0.5), (2, 5, 0.1, 1e4, 1), (1, 3e4, 0.2, 1e5, 2), (1, 1e6, 4e5, 1, 0.1)],
)
def test_constant_hazards_however_fast(rates, state):
    curves = curves_of(np.log(rates)[:, None] * np.ones(4))
    expected = [linalg.expm(generator(rates) * (time - 0.2))[state] for time in TIMES]
    np.testing.assert_allclose(found(curves, state, 0.2), expected, rtol=1e-7, atol=1e-8)


def test_hazards_that_change():
    curves = curves_of(np.random.default_rng(1).normal(0, 1.5, (5, 4)))

    def slope(time, row):
        return row @ generator(np.exp(curves.log_hazards(np.array([time]))[0, 0, 0]))

    solved = integrate.solve_ivp(
        slope, (0, 6), np.eye(11)[0], "DOP853", TIMES, rtol=1e-11, atol=1e-12
    )
    np.testing.assert_allclose(found(curves, 0, -1.0), solved.y.T, rtol=1e-7, atol=1e-8)


def test_absurd_hazards_still_give_shares():
    shares = found(curves_of(np.array([[0, 200, -5, 190, 0]]).T * np.ones(4)), 0, -1.0)[:, :3]
    assert shares.min() >= 0
    np.testing.assert_allclose(shares.sum(axis=1), 1)
