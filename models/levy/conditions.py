"""Whether a Lévy prior meets conditions (a) and (b) of Timková's poster.

With the Lévy measure written g_t(x) φ(t) / x dx dt, the Bernstein–von Mises theorem asks that

(a) g_t(x) (1 − x)^(1 − ζ) is bounded for some ζ > 0, and
(b) g_t(x) = k(t) + O(x^α) near 0, with k bounded away from 0 and α > 1/2.

The poster prints α ≤ 1/2. The bias is of order n^−α, so it must be above 1/2.
"""

import numpy as np

from ...core.data.risk_sets import RiskSets
from ...core.law import Conditions
from ...core.likelihoods.jump_density import LOG_SIZES, TABLE, JumpDensity
from ...core.parameters import LEARNED
from .processes import LevyProcess

_LEAST_TABULATED_POWER = 1e-3  # a table cannot tell a smaller one from 0


def _bias_in_standard_errors(order: float, sets: RiskSets) -> float:
    """The worst bias of Λ, in Nelson–Aalen errors, from `order` extra deaths at each time."""
    at_risk, worst = sets.deaths + sets.survivors, 0.0
    for stratum in range(len(sets.layout.stratum_rows) - 1):
        part = sets.deaths_of(stratum)
        se = np.sqrt(np.cumsum(sets.deaths[part] / at_risk[part] ** 2.0))
        worst = max(worst, (np.cumsum(order / at_risk[part]) / se).max(initial=0))
    return float(worst)


def check_conditions(process: LevyProcess, sets: RiskSets) -> Conditions:
    density = process.density
    tilt = float(process.at({name: np.ones(1) for name in process.parameters})[1].min())
    zeta = _power_near_one(density, tilt)
    holds_a = zeta > _LEAST_TABULATED_POWER * (density.kind == TABLE)
    why_a = f"near 1, g(x) is like (1 − x)^(ζ − 1) with ζ = {zeta:.2g}"
    why_a += " (learned parameters at 1)" * (LEARNED in process.parameters.values())
    why_a += "." if holds_a else ", so no positive ζ bounds it."
    holds_b, why_b, bias = _near_zero(density, tilt, sets)
    return Conditions(holds_a, holds_b, why_a, why_b, bias)


def _power_near_one(density: JumpDensity, tilt: float) -> float:
    """The rate at which f falls for large y. A power of y fades as 1 / y, and is taken out."""
    if density.kind != TABLE:
        return tilt
    points = np.searchsorted(LOG_SIZES, np.log([12.0, 16.0, 20.0]))
    above, below = points + 1, points - 1
    rises = density.log_factor[:, above] - density.log_factor[:, below]
    rates = tilt - rises / (np.exp(LOG_SIZES[above]) - np.exp(LOG_SIZES[below]))
    limits = np.polyfit(np.exp(-LOG_SIZES[points]), rates.T, 2)[-1]
    return float(np.where(rates.min(axis=1) < 0.5, limits.round(3), rates.min(axis=1)).min())


def _near_zero(density: JumpDensity, tilt: float, sets: RiskSets) -> tuple[bool, str, float | None]:
    if density.order > _LEAST_TABULATED_POWER * (density.kind == TABLE):
        bias, a = _bias_in_standard_errors(density.order, sets), density.order
        shape = "x or faster" if density.kind == TABLE and a == 1 else f"x^{a:.3g}"
        why = (
            f"g(x) falls to 0 like {shape}, so at this fixed power the posterior tends to "
            f"{1 + a:.4g} times the true cumulative hazard. On these data the bias is {bias:.2g} "
            f"standard errors{', which is negligible' if bias < 0.1 else ''}."
        )
        return False, why, bias
    if density.kind != TABLE:
        return True, "g(0) > 0 and g is smooth there, so α = 1.", None
    # The power at which g leaves g(0), from its steps over three sizes a factor e² apart.
    points = np.searchsorted(LOG_SIZES, [-14.0, -12.0, -10.0])
    sizes = np.exp(LOG_SIZES[points])
    log_g = density.log_factor[:, points] + density.order * np.log(sizes) + (1 - tilt) * sizes
    steps = np.abs(np.diff(np.exp(log_g - log_g[:, :1])))
    resolved = steps[steps[:, 0] > 1e-7]
    power = min(np.log(resolved[:, 1] / resolved[:, 0]).min(initial=2.0) / 2, 1.0)
    if power > 0.51:
        return True, f"g(0) > 0, and g approaches it with α = {power:.2g}.", None
    why = (
        f"g approaches g(0) like x^{power:.2g}. The bias is then of order n^−{power:.2g}, which "
        "does not vanish against the standard error; α must exceed 1/2."
    )
    return False, why, None
