"""The Bernstein–von Mises check of a few finite parameters."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from ...core.numerics.arrays import Array
from ...core.numerics.messages import amount, listing
from ...posterior.fit import Fit, flat
from ...samplers.convergence import convergence_problems, sampler_stat
from ..report import Report
from .distances import compared

LEAST_EVENTS, LEAST_DRAWS = 20, 400
LARGEST_RHAT = 1.03
PRIOR_ADVICE = "The prior may be too tight, or the sample too small: widen the prior and compare."


def unconverged(problems: list[str], count: int) -> list[str]:
    if count < LEAST_DRAWS:
        problems = [*problems, f"there are {count} draws, and it takes {LEAST_DRAWS}"]
    return [f"The chains have not converged ({'; '.join(problems)}). Draw more."] * bool(problems)


def too_few_events(count: float) -> str:
    return f"There are too few events ({amount(count)}) for a large-sample limit to apply."


def parametric_report(
    fit: Fit, name: str, mle: Array, variance: Array, events: Array, obstacles: list[str]
) -> Report:
    """The parametric theorem, for a law with one parameter in each stratum."""
    if not events.min():
        reason = f"Without events the MLE of the {name} is 0, and the theorem does not apply."
        return Report(obstacles=[reason])
    if events.min() < LEAST_EVENTS:
        obstacles.append(too_few_events(events.min()))
    values = fit.draws[name].reshape(fit.group.sizes["chain"], -1, len(mle))
    names = [f"{name}[{stratum}]" for stratum in fit.law.data.strata]
    return _parametric(values, mle, np.diag(variance), names, obstacles)


def _parametric(
    values: Array, estimate: Array, covariance: Array, names: list[str], obstacles: list[str]
) -> Report:
    parts, advice = compared(values, estimate, covariance, names), {"coefficients": PRIOR_ADVICE}
    return Report(**parts, obstacles=obstacles, reference="the MLE", advice=advice)


def normal_limit(
    fit: xr.DataTree, var_names: str | Sequence[str], mle: ArrayLike, information: ArrayLike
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
    is_finite = np.isfinite(mle).all() and np.isfinite(information).all()
    if not (is_finite and np.linalg.eigvalsh(information).min() > 0):
        reason = "There is no finite MLE with positive definite information, and so no limit."
        return Report(obstacles=[reason])
    divergences = int(sampler_stat(fit, "diverging").sum())
    problems = convergence_problems({listing(names): values}, divergences, LARGEST_RHAT)
    obstacles = unconverged(problems, values[..., 0].size)
    return _parametric(values, mle, np.linalg.inv(information), names, obstacles)
