"""What a fresh fit shows to ArviZ, and is judged on: its parameters and a few values of S(t)."""

from collections.abc import Collection

import numpy as np
import xarray as xr

from ..core.curves.interface import VANISHED, CurveRequest, PathTooLong, Tally
from ..core.law import Law
from ..core.numerics.arrays import Array, counted_quantile
from ..core.numerics.messages import SamplingWarning, warn
from ..samplers.convergence import LARGEST_RHAT, convergence_problems, sampler_stat
from .evaluate import evaluate
from .fit import Fit
from .histories import counted, in_states
from .newdata import select
from .query import OfBatch, Query

_MOST_STORED_CURVES = 12


def shown_curve(law: Law) -> str:
    """The functional that stands for the curves."""
    if law.has_lifetime:
        return "survival"
    return "state_occupancy" if law.data.outcome.states else "mean_events"


def store_curves(fit: Fit, progressbar: bool, cores: int | None) -> xr.DataArray | None:
    """Put a few default curves into the posterior, unless the user's model has those names."""
    name = shown_curve(fit.law)
    if name in fit.group or {"time", "curve"} & set(fit.group.dims):
        return None
    has_more_to_show = set(fit.group) - _inner(fit)
    if len(fit.law.default_rows()[1]) > _MOST_STORED_CURVES and has_more_to_show:
        return None
    # The convergence of a Gibbs law is judged on all its curves.
    most = None if fit.law.is_judged_on_curves else _MOST_STORED_CURVES
    try:
        survival = curves_on_a_grid(fit, progressbar, cores, most)
    except PathTooLong as error:  # the parameters' draws are good, and must not be lost
        warn(f"The fit has draws of its parameters, but no curves. {error}", SamplingWarning)
        return None
    shown = survival.isel(curve=slice(_MOST_STORED_CURVES))
    fit.tree["posterior"] = fit.tree["posterior"].to_dataset().assign({name: shown})
    return survival


def hide_inner_variables(fit: Fit, shown: Collection[str] | None) -> None:
    """Make them coordinates, which ArviZ passes over, and which follow any selection of draws."""
    group = fit.tree["posterior"].to_dataset()
    names = set(group) - {shown_curve(fit.law)}
    hidden = names & _inner(fit) if shown is None else names - set(shown)
    if len(hidden) < len(group):
        fit.tree["posterior"] = group.set_coords(hidden)


def _inner(fit: Fit) -> set[str]:
    return {name for name, variable in fit.law.stored.items() if not variable.shown}


def _rounded(times: Array) -> Array:
    """Short enough for a label, and still apart."""
    spread = np.ptp(times) or times[0] or 1.0
    digits = 2 - np.floor(np.log10(np.minimum(np.where(times > 0, times, spread), spread)))
    pairs = zip(times.tolist(), digits.tolist(), strict=True)
    return np.unique([round(time, int(count)) for time, count in pairs])


def curves_on_a_grid(
    fit: Fit, progressbar: bool = False, cores: int | None = None, most: int | None = None
) -> xr.DataArray:
    """The default curves at a few quantiles of the event times."""
    data, selection = fit.law.data, select(fit, None).part(slice(most))
    outcome = data.outcome
    events = outcome[outcome.status > 0] if outcome.status.any() else outcome
    inside = events[events.last_seen < data.follow_up.min()]
    count = int(np.clip((8 if outcome.is_multistate else 16) // len(selection.labels), 2, 8))
    levels = (np.arange(count) + 0.75) / count
    events = inside if inside.total > count else events
    times = _rounded(counted_quantile(events.last_seen, events.counts, levels, lower=True))
    job: tuple[CurveRequest, OfBatch] = (
        CurveRequest(0.0, float(times[-1]), VANISHED),
        lambda curves, _: np.exp(curves.log_survival(times)),
    )
    last = {"state": list(data.states.names)} if outcome.is_multistate else {}
    if not fit.law.has_lifetime:
        query = Query(fit, selection.unchecked(), None, histories=True)
        tallied = in_states(query, Tally.OCCUPANCY, None) if last else counted(query, None, None)
        job = tallied.job(times, np.arange(len(times)))
    width = len(times) * (len(data.states) if last else 1)
    values = evaluate(fit, selection, job[0], width, job[1], progressbar, cores)
    return fit.label(values, shown_curve(fit.law), curve=selection.labels, time=times, **last)


def problems_of(
    fit: Fit, survival: xr.DataArray | None = None, largest_rhat: float = LARGEST_RHAT
) -> list[str]:
    """What is wrong with the chains, in words."""
    if (weights := sampler_stat(fit.tree, "log_weight")).size:
        return convergence_problems({"the sampler's weights": weights}, 0, largest_rhat)
    hidden = {
        shown_curve(fit.law),
        *(name for name, own in fit.law.stored.items() if not own.judged),
    }
    sampled = fit.tree["posterior"].variables
    names = [str(name) for name in fit.group if name in sampled and name not in hidden]
    monitored = {name: fit.group[name].transpose("chain", "draw", ...).values for name in names}
    if fit.law.is_judged_on_curves:
        curves = curves_on_a_grid(fit) if survival is None else survival
        monitored[str(curves.name)] = curves.values
    divergences = int(sampler_stat(fit.tree, "diverging").sum())
    return convergence_problems(monitored, divergences, largest_rhat, fit.law.variables)
