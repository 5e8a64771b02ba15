"""The Bernstein–von Mises check of a few finite parameters."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...core.numerics.arrays import Array
from ...core.numerics.messages import listing
from ...models.exponential.law import ExponentialLaw
from ...posterior.fit import Fit, flat
from ...samplers.convergence import convergence_problems, sampler_stat
from ..report import Report
from .distances import compare_with_normal

LEAST_EVENTS, LEAST_DRAWS = 20, 400
LARGEST_RHAT = 1.03
PRIOR_ADVICE = "The prior may be too tight, or the sample too small: widen the prior and compare."


def compared(values: Array, estimate: Array, covariance: Array, names: list[str]) -> dict[str, Any]:
    """The parts of a report that are about finite parameters."""
    table, joint = compare_with_normal(values, estimate, covariance, names)
    draws = dict(zip(names, values.reshape(-1, len(names)).T, strict=True))
    return {"coefficients": table, "joint": joint, "draws": draws}


def unconverged(problems: list[str], count: int) -> list[str]:
    if count < LEAST_DRAWS:
        problems = [*problems, f"there are {count} draws, and it takes {LEAST_DRAWS}"]
    return [f"The chains have not converged ({'; '.join(problems)}). Draw more."] * bool(problems)


def exponential_report(fit: Fit, law: ExponentialLaw, obstacles: list[str]) -> Report:
    """The parametric theorem: the MLE of a rate is events / exposure."""
    if not law.events.min():
        return Report(
            obstacles=["Without events the MLE of the rate is 0, and the theorem does not apply."]
        )
    if law.events.min() < LEAST_EVENTS:
        obstacles.append(
            f"There are too few events ({law.events.min():.0f}) for a large-sample limit to apply."
        )
    rates, names = law.events / law.exposure, [f"rate[{name}]" for name in law.data.strata]
    values = fit.draws["rate"].reshape(fit.group.sizes["chain"], -1, len(rates))
    return _parametric(values, rates, np.diag(rates**2 / law.events), names, obstacles)


def _parametric(
    values: Array, estimate: Array, covariance: Array, names: list[str], obstacles: list[str]
) -> Report:
    parts, advice = compared(values, estimate, covariance, names), {"coefficients": PRIOR_ADVICE}
    return Report(**parts, obstacles=obstacles, reference="the MLE", advice=advice)


def normal_limit(
    fit: xr.DataTree, var_names: str | Sequence[str], mle: Any, information: Any
) -> Report:
    """The same check for any PyMC posterior, against the normal limit at `mle`.

    `information` is that of the whole sample. Both follow the order of `var_names`, with each
    variable flattened.
    """
    columns, names = [], []
    for name in [var_names] if isinstance(var_names, str) else var_names:
        variable = fit["posterior"][name].transpose("chain", "draw", ...)
        columns.append(flat(variable).reshape(*variable.shape[:2], -1))
        labels = [variable[dim].values for dim in variable.dims[2:]]
        keys = pd.MultiIndex.from_product(labels) if labels else [()]
        names += [f"{name}[{', '.join(map(str, key))}]" if key else name for key in keys]
    values, mle = np.concatenate(columns, axis=-1), np.ravel(mle).astype(float)
    information = np.atleast_2d(information).astype(float)
    if mle.shape != (len(names),) or information.shape != (len(names), len(names)):
        raise ValueError(
            f"For {listing(names)}, mle needs {len(names)} values, and information as many rows."
        )
    if not (
        np.isfinite(mle).all()
        and np.isfinite(information).all()
        and np.linalg.eigvalsh(information).min() > 0
    ):
        return Report(
            obstacles=[
                "There is no finite MLE with positive definite information, and so no limit."
            ]
        )
    divergences = int(sampler_stat(fit, "diverging").sum())
    problems = convergence_problems({listing(names): values}, divergences, LARGEST_RHAT)
    return _parametric(
        values, mle, np.linalg.inv(information), names, unconverged(problems, values[..., 0].size)
    )
