"""Whether this release draws the same paths from a seed as the one that made a fit."""

from functools import cache

import numpy as np

from ....core import schema
from ....core.bases.distributions import Family
from ....core.curves.interface import CurveRequest
from ....core.data.outcomes import NO_ENTRY, Outcome
from ....core.data.risk_sets import RiskSets
from ....core.numerics.streams import path_keys
from ..processes import BetaProcess, BetaStacyProcess, CompoundPoisson, GammaProcess
from .paths import Paths

_PATH_ALGORITHM = 1


@cache
def current_paths() -> schema.Paths:
    """Sums over a few paths on fixed data, which take every branch of the path algorithm."""
    time = np.array([1.0, 2, 2, 3, 4, 5, 6, 6])
    outcome = Outcome(np.full(8, NO_ENTRY), time, time, np.array([1, 1, 1, 0, 1, 0, 1, 1]))
    sets, base = RiskSets(outcome, np.zeros(8, np.int64), 1), Family("exponential", 4.0)
    keys = path_keys(np.arange(8.0), 0, 0)
    eta = np.outer(np.arange(8.0), np.linspace(-0.2, 0.2, 8))
    processes = [kind(2.0, base) for kind in (BetaProcess, GammaProcess, BetaStacyProcess)]
    values = []
    for process in (*processes, *(CompoundPoisson(None, a, 1.0, base) for a in (0.01, 0.5, 2.0))):
        paths = Paths(process, sets, 0, CurveRequest(0, 8))
        jumps = paths.draw({}, keys, paths.seen({}, keys, eta), np.ones(8))[0]
        values.append(float(np.log1p(jumps.size) @ jumps.time))
    return schema.Paths(_PATH_ALGORITHM, values)
