"""`sample`: the posterior of a model by the fastest valid route."""

import json
import numbers
import time
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from arviz_base import from_dict

from ..core import schema
from ..core.law import Law
from ..core.numerics.arrays import Seed
from ..core.numerics.messages import PriorWarning, SamplingWarning, warn
from ..models.cautions import warn_of_pull
from ..samplers.routes import Run, Sampled, sample_directly
from ..samplers.seeds import generator_for
from ..samplers.spec import ModelSpec
from .description import CHANGES, changes_to, open_model
from .fit import open_fit
from .overview import hide_inner_variables, problems_of, store_curves
from .scores import compute_log_likelihood

_VERSION = version("bnpsurv")


def sample(
    model: pm.Model | None = None,
    draws: int = 1000,
    chains: int = 4,
    random_seed: Seed = None,
    progressbar: bool = True,
    *,
    curves: bool = True,
    tune: int | None = None,
    cores: int | None = None,
    var_names: Sequence[str] | None = None,
    **pymc_options: Any,
) -> xr.DataTree:
    """Draw from the posterior of a model of this library.

    Draws are independent where nothing is left to learn but the curve. Coefficients and
    hyperparameters get an independence sampler at the mode, and NUTS where the posterior is far
    from normal. Frailties and smooth hazards get Hamiltonian Monte Carlo, and trees and sticks
    their Gibbs sweeps. A model that the user has added to goes to `pm.sample`. Failed convergence
    gives a `SamplingWarning` on every route.

    Parameters
    ----------
    curves
        Whether to store `survival` at a few times, for up to 12 strata, for ArviZ to show. A
        fit without one stores `state_occupancy` or `mean_events`.
    tune
        Draws to discard, where the route needs any.
    cores
        The threads or processes to use. The draws do not depend on it.
    var_names
        The variables for ArviZ to show. By default those are the coefficients and the other
        parameters, without `path_seed`, splits, sticks, `predictor`, or over 20 frailties. The
        rest are coordinates of the posterior, so `fit["posterior"]["weight"]` finds them too.
    **pymc_options
        Any other argument of `pm.sample`, such as `nuts_sampler`. It selects that route.

    Returns
    -------
    xarray.DataTree
        As from `pm.sample`. `posterior.attrs["route"]` names the sampler.
    """
    model = pm.modelcontext(model)
    if schema.RECORD not in getattr(model, "named_vars", ()):
        raise TypeError("bs.sample takes a model from bs.models. For any other, use pm.sample.")
    for name, value, least in (("draws", draws, 1), ("chains", chains, 1), ("tune", tune or 0, 0)):
        if not isinstance(value, numbers.Integral) or value < least:
            raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    shown = [var_names] if isinstance(var_names, str) else list(var_names) if var_names else None
    _refuse_before_sampling(model, shown, pymc_options)
    idata_options = dict(pymc_options.pop("idata_kwargs", None) or {})
    scores = idata_options.pop("log_likelihood", False)
    pymc_options |= {"idata_kwargs": idata_options} if idata_options else {}
    started, spec = time.perf_counter(), ModelSpec.of(model)
    law = spec.law if spec else open_model(model)[0]
    changes = {} if spec else changes_to(model, law)
    run = Run(chains, draws, tune, generator_for(law.data.outcome, random_seed), cores, progressbar)
    sampled = sample_directly(spec, run) if spec and not pymc_options else None
    if shown and not sampled:
        stored = (variable.name for variable in model.unobserved_RVs)
        pymc_options["var_names"] = [name for name in stored if name in (*shown, *law.variables)]
    tree = _as_tree(model, sampled) if sampled else _sample_with_pymc(model, law, run, pymc_options)
    route = sampled.route if sampled else "pymc"
    fit = open_fit(tree, law)
    survival = store_curves(fit, progressbar, cores) if curves else None
    problems = [] if route == "exact" else problems_of(fit, survival)
    if problems:
        warn(
            f"The chains have not converged: {'; '.join(problems)}. Do not report these results; "
            "raise draws and tune, or use a more informative prior.",
            SamplingWarning,
        )
    warn_of_pull(law, law.pull(fit.draws))
    if doubt := law.doubt_past_follow_up(fit.draws):
        warn(doubt, PriorWarning)
    hide_inner_variables(fit, shown)
    if scores:
        compute_log_likelihood(tree)
    tree["posterior"].attrs.update(
        {CHANGES: json.dumps(changes)},
        route=route,
        convergence="; ".join(problems) or "passed",
        sampling_time=time.perf_counter() - started,
        bnpsurv_version=_VERSION,
    )
    return tree


def _refuse_before_sampling(
    model: Any, var_names: list[str] | None, options: dict[str, Any]
) -> None:
    if unknown := set(var_names or ()) - {
        *model.named_vars,
        "survival",
        "state_occupancy",
        "mean_events",
    }:
        known = [variable.name for variable in model.unobserved_RVs]
        raise ValueError(f"var_names has {sorted(unknown)}, but the model's variables are {known}.")
    if not options.get("return_inferencedata", True):
        raise ValueError(
            "bs.sample always returns a DataTree, from which the curves are made. For a "
            "MultiTrace, use pm.sample(model=model, return_inferencedata=False)."
        )
    if options.get("nuts_sampler") in ("numpyro", "blackjax") or options.get("backend") == "jax":
        raise ValueError(
            "These models run on Numba, which JAX cannot call. Leave nuts_sampler unset, "
            'or use "nutpie" or "pymc".'
        )


def _sample_with_pymc(model: Any, law: Law, run: Run, options: dict[str, Any]) -> xr.DataTree:
    defaults: dict[str, Any] = {"compute_convergence_checks": False, "quiet": not run.progressbar}
    if (
        "nuts" not in options
        and "step" not in options
        and (law.has_funnel or law.predictor.has_funnel)
    ):
        defaults["target_accept"] = 0.9
    sizes = {"tune": run.tune, "chains": run.chains, "cores": run.cores}
    options = sizes | defaults | {"progressbar": run.progressbar} | options
    return pm.sample(run.draws, random_seed=run.rng, model=model, **options)


def _as_tree(model: Any, sampled: Sampled) -> xr.DataTree:
    constants = {variable.name: variable.get_value() for variable in model.data_vars}
    groups = {"posterior": sampled.posterior, "sample_stats": sampled.stats}
    return from_dict(
        {name: arrays for name, arrays in groups.items() if arrays} | {"constant_data": constants},
        coords={dim: np.asarray(labels) for dim, labels in model.coords.items() if labels},
        dims={name: list(dims) for name, dims in model.named_vars_to_dims.items()},
        sample_dims=["chain", "draw"],
        index_origin=0,
        check_conventions=False,
    )
