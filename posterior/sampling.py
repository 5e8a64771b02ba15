"""`sample`: the posterior of a model by the fastest valid route."""

import numbers
import time
from functools import cache
from importlib.metadata import version
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from ..core.arrays import Array
from ..core.curves import Reach
from ..core.notices import SamplingWarning, warn
from ..samplers import record
from ..samplers.laws.law import GibbsLaw
from ..samplers.paths import PathTooLong
from ..samplers.plan import Plan
from .convergence import LARGEST_RHAT, convergence_problems, sampler_stat
from .evaluate import evaluate
from .fit import Fit, open_fit
from .newdata import select
from .routes import Run, Sampled, sample_gibbs, sample_marginal

_MOST_STORED_CURVES = 12


@cache
def _version() -> str:
    return version("bnpsurv")


def sample(
    model: Any = None,
    draws: int = 1000,
    chains: int = 4,
    random_seed: Any = None,
    progressbar: bool = True,
    *,
    curves: bool = True,
    tune: int | None = None,
    cores: int | None = None,
    **pymc_options: Any,
) -> xr.DataTree:
    """Draw from the posterior of a model of this library.

    Draws are independent where nothing is left to learn but the curve. Coefficients and
    hyperparameters get an independence sampler at the mode, and NUTS where the posterior is far
    from normal. Trees and sticks get their Gibbs sweeps. A model that the user has added to goes
    to `pm.sample`. Failed convergence gives a `SamplingWarning` on every route.

    Parameters
    ----------
    curves
        Whether to store `survival` at a few times, for up to 12 strata, for ArviZ to show.
    tune
        Draws to discard, where the route needs any.
    cores
        The threads or processes to use. The draws do not depend on it.
    **pymc_options
        Any other argument of `pm.sample`, such as `nuts_sampler`. It selects that route.

    Returns
    -------
    xarray.DataTree
        As from `pm.sample`. `posterior.attrs["route"]` names the sampler.
    """
    model = pm.modelcontext(model)
    if record.RECORD not in getattr(model, "named_vars", ()):
        raise TypeError("bs.sample takes a model from bs.models. For any other, use pm.sample.")
    for name, value, least in (("draws", draws, 1), ("chains", chains, 1), ("tune", tune or 0, 0)):
        if not isinstance(value, numbers.Integral) or value < least:
            raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    started, plan = time.perf_counter(), Plan.of(model)
    run = Run(chains, draws, tune, np.random.default_rng(random_seed), cores, progressbar)
    sampled = None
    if plan and not pymc_options:
        law = plan.law
        sampled = (
            sample_gibbs(plan, law, run)
            if isinstance(law, GibbsLaw)
            else sample_marginal(plan, run)
        )
    tree = _as_tree(model, sampled) if sampled else _sample_with_pymc(model, run, pymc_options)
    route = sampled.route if sampled else "pymc"
    fit = open_fit(tree, plan.law if plan else None)
    survival = _store_curves(fit, run) if curves else None
    problems = [] if route == "exact" else problems_of(fit, survival)
    if problems:
        warn(
            f"The chains have not converged: {'; '.join(problems)}. Do not report these results; "
            "raise draws and tune, or use a more informative prior.",
            SamplingWarning,
        )
    tree["posterior"].attrs.update(
        route=route,
        convergence="; ".join(problems) or "passed",
        sampling_time=time.perf_counter() - started,
        bnpsurv_version=_version(),
    )
    return tree


def _store_curves(fit: Fit, run: Run) -> xr.DataArray | None:
    """Put a few default curves into the posterior, unless the user's model has those names."""
    taken = "survival" in fit.group or {"time", "curve"} & set(fit.group.dims)
    if taken or len(fit.law.default_rows()[1]) > _MOST_STORED_CURVES:
        return None
    try:
        survival = survival_on_a_grid(fit, run.progressbar, run.cores)
    except PathTooLong as error:  # the parameters' draws are good, and must not be lost
        warn(f"The fit has draws of its parameters, but no curves. {error}", SamplingWarning)
        return None
    fit.tree["posterior"] = fit.group.assign(survival=survival)
    return survival


def _sample_with_pymc(model: Any, run: Run, options: dict[str, Any]) -> xr.DataTree:
    defaults: dict[str, Any] = {"compute_convergence_checks": False, "quiet": not run.progressbar}
    if "nuts" not in options and "step" not in options and "frailty" in model.named_vars:
        defaults["target_accept"] = 0.9
    return pm.sample(
        run.draws,
        tune=run.tune,
        chains=run.chains,
        cores=run.cores,
        random_seed=run.rng,
        progressbar=run.progressbar,
        model=model,
        **defaults | options,
    )


def _as_tree(model: Any, sampled: Sampled) -> xr.DataTree:
    def dataset(arrays: dict[str, Array], leading: tuple[str, ...]) -> xr.Dataset:
        dims = {name: (*leading, *model.named_vars_to_dims.get(name, ())) for name in arrays}
        sizes = {
            d: n for name, v in arrays.items() for d, n in zip(dims[name], v.shape, strict=True)
        }
        coords = {
            dim: np.asarray(model.coords.get(dim) or np.arange(n)) for dim, n in sizes.items()
        }
        return xr.Dataset({name: (dims[name], values) for name, values in arrays.items()}, coords)

    constants = {variable.name: variable.get_value() for variable in model.data_vars}
    groups = {"posterior": dataset(sampled.posterior, ("chain", "draw"))}
    if sampled.stats:
        groups["sample_stats"] = dataset(sampled.stats, ("chain", "draw"))
    return xr.DataTree.from_dict(groups | {"constant_data": dataset(constants, ())})


def survival_on_a_grid(
    fit: Fit, progressbar: bool = False, cores: int | None = None
) -> xr.DataArray:
    """The default curves at a few quantiles of the event times."""
    data, selection = fit.law.data, select(fit, None)
    outcome = data.outcome
    events = outcome.last_seen[outcome.status > 0] if outcome.status.any() else outcome.time
    inside = events[events < data.follow_up.min()]
    count = int(np.clip(16 // len(selection.labels), 3, 8))
    levels = (np.arange(count) + 0.75) / count
    times = np.unique(
        np.quantile(inside if len(inside) > count else events, levels, method="lower")
    )
    reach = Reach(0.0, float(times[-1]), 800.0)
    values = evaluate(
        fit,
        selection,
        reach,
        len(times),
        lambda c, _: np.exp(c.log_survival(times)),
        progressbar,
        cores,
    )
    return fit.label(values, "survival", curve=selection.labels, time=times)


def problems_of(
    fit: Fit, survival: xr.DataArray | None = None, largest_rhat: float = LARGEST_RHAT
) -> list[str]:
    """Convergence problems. Sticks swap places freely, so Gibbs laws are judged on their curves."""
    if (weights := sampler_stat(fit.tree, "log_weight")).size:
        return convergence_problems({"the sampler's weights": weights}, 0, largest_rhat)
    own = [*fit.law.latents, *fit.law.derived] if isinstance(fit.law, GibbsLaw) else []
    hidden = {"path_seed", "survival", "predictor", *own}
    names = [str(name) for name in fit.group if name not in hidden]
    monitored = {name: fit.group[name].transpose("chain", "draw", ...).values for name in names}
    if isinstance(fit.law, GibbsLaw) and not fit.law.independent:
        monitored["survival"] = (survival_on_a_grid(fit) if survival is None else survival).values
    divergences = int(sampler_stat(fit.tree, "diverging").sum())
    return convergence_problems(monitored, divergences, largest_rhat)
