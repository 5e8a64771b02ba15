"""Whether a Lévy prior meets conditions (a) and (b) of Timková's poster.

With the Lévy measure written g_t(x) φ(t) / x dx dt, the Bernstein–von Mises theorem asks that

(a) g_t(x) (1 − x)^(1 − ζ) is bounded for some ζ > 0, and
(b) g_t(x) = k(t) + O(x^α) near 0, with k bounded away from 0 and α > 1/2.

The poster prints α ≤ 1/2. The bias is of order n^−α, so it must be above 1/2.
"""

from dataclasses import dataclass

import numpy as np

from ...core.data.risk_sets import RiskSets
from ...core.likelihoods.jump_density import COMPOUND, LOG_SIZES, TABLE
from .processes import LevyProcess


@dataclass(frozen=True)
class Conditions:
    """Which conditions hold, and why. `bias` is in standard errors on the data, where known."""

    a: bool
    b: bool
    why_a: str
    why_b: str
    bias: float | None = None

    def __repr__(self) -> str:
        pairs = (("a", self.a, self.why_a), ("b", self.b, self.why_b))
        return "\n".join(f"({n}) {'holds' if ok else 'fails'}: {why}" for n, ok, why in pairs)


def bias_in_standard_errors(order: float, sets: RiskSets) -> float:
    """The worst bias of Λ, in Nelson–Aalen errors, from `order` extra deaths at each time."""
    at_risk, worst = sets.deaths + sets.survivors, 0.0
    for stratum in range(len(sets.layout.stratum_rows) - 1):
        part = sets.deaths_of(stratum)
        se = np.sqrt(np.cumsum(sets.deaths[part] / at_risk[part] ** 2.0))
        worst = max(worst, (np.cumsum(order / at_risk[part]) / se).max(initial=0))
    return float(worst)


def check_conditions(process: LevyProcess, sets: RiskSets) -> Conditions:
    density = process.density
    why_a = "g(x) (1 − x)^(1 − ζ) is bounded for any ζ below the concentration."
    if density.kind == COMPOUND:
        why_a = "g(x) is a multiple of x^a (1 − x)^(b − 1), so ζ = b will do."
    if density.kind == TABLE:
        why_a = f"in the table, ζ = {process.scale_and_tilt({})[1].min():.3g} will do."
    if density.order > (1e-3 if density.kind == TABLE else 0):
        bias, a = bias_in_standard_errors(density.order, sets), density.order
        shape = "x or faster" if density.kind == TABLE and a == 1 else f"x^{a:.3g}"
        why_b = (
            f"g(x) falls to 0 like {shape}, so at this fixed power the posterior tends to "
            f"{1 + a:.4g} times the true cumulative hazard. On these data the bias is {bias:.2g} "
            f"standard errors{', which is negligible' if bias < 0.1 else ''}."
        )
        return Conditions(True, False, why_a, why_b, bias)
    if density.kind != TABLE:
        return Conditions(True, True, why_a, "g(0) > 0 and g is smooth there, so α = 1.")
    # The power at which g leaves g(0), from its steps over three sizes a factor e² apart.
    points = np.searchsorted(LOG_SIZES, [-14.0, -12.0, -10.0])
    sizes, tilt = np.exp(LOG_SIZES[points]), process.scale_and_tilt({})[1].min()
    log_g = density.log_factor[:, points] + density.order * np.log(sizes) + (1 - tilt) * sizes
    steps = np.abs(np.diff(np.exp(log_g - log_g[:, :1])))
    resolved = steps[steps[:, 0] > 1e-7]
    power = min(np.log(resolved[:, 1] / resolved[:, 0]).min(initial=2.0) / 2, 1.0)
    if power > 0.51:
        return Conditions(True, True, why_a, f"g(0) > 0, and g approaches it with α = {power:.2g}.")
    why_b = (
        f"g approaches g(0) like x^{power:.2g}. The bias is then of order n^−{power:.2g}, which "
        "does not vanish against the standard error; α must exceed 1/2."
    )
    return Conditions(True, False, why_a, why_b)
