"""Simulation studies: consistency, normality and coverage against the sample size."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from ...core.numerics.arrays import Array
from ...core.numerics.messages import SamplingWarning, listing, silenced, warn
from ...core.numerics.progress import tracked
from ...posterior.bands import band, posterior_median
from ...posterior.fit import open_fit
from ...posterior.functionals import quantile, rmst, survival
from ...posterior.plots.canvas import COLORS, SHADE, Ax, Plot, literal, panels
from ...posterior.sampling import sample
from ..bvm.check import bernstein_von_mises
from .scenario import Scenario

_SHARES = (1 / 12, 1 / 2, 1.0)  # of the horizon, at which S(t) is followed
_GRID = 24


@dataclass(frozen=True)
class _Replicate:
    factory: Callable[..., pm.Model]
    scenario: Scenario
    normality: bool
    options: dict[str, Any]

    @property
    def truth(self) -> dict[str, float]:
        scenario, horizon = self.scenario, self.scenario.horizon
        times = [share * horizon for share in _SHARES]
        truth = {f"S({time:.3g})": scenario.survival(time)[0] for time in times}
        truth |= {"median": scenario.median()} if scenario.median() < horizon else {}
        truth["RMST"] = scenario.rmst(horizon)
        return truth | dict(zip(scenario.covariates, scenario.coefficients, strict=True))

    def __call__(self, size: int, seed: np.random.SeedSequence) -> dict[str, Any]:
        try:
            with silenced():
                return self._measure(size, np.random.default_rng(seed))
        except Exception as error:
            return {"error": f"{type(error).__name__}: {error}"}

    def _measure(self, size: int, rng: np.random.Generator) -> dict[str, Any]:
        scenario, horizon = self.scenario, self.scenario.horizon
        model = self.factory(scenario.formula, scenario.simulate(size, rng))
        tree = sample(model, random_seed=rng, progressbar=False, curves=False, **self.options)
        fit, origin = open_fit(tree), dict.fromkeys(scenario.covariates, 0.0) or None
        grid = horizon * np.arange(1, _GRID + 1) / _GRID
        curves = survival(fit, grid, origin).values[:, :, 0]
        columns = [curves[..., [round(share * _GRID) - 1 for share in _SHARES]]]
        if scenario.median() < horizon:
            columns.append(quantile(fit, 0.5, origin).values)
        columns.append(rmst(fit, horizon, origin).values)
        if origin:
            absent = np.full((*curves.shape[:2], len(origin)), np.nan)
            columns.append(fit.coefficients.values if fit.law.predictor.names else absent)
        draws = xr.DataArray(np.concatenate(columns, axis=-1), dims=("chain", "draw", "quantity"))
        lower, upper = band(draws).values.T
        result = {"estimate": posterior_median(draws).values, "lower": lower, "upper": upper}
        result["sup_distance"] = np.abs(curves - scenario.survival(grid)).max(axis=-1).mean()
        result["converged"] = tree["posterior"].attrs["convergence"] == "passed"
        if self.normality:
            report = bernstein_von_mises(fit)
            table = report.coefficients if len(report.coefficients) else report.functionals.head(2)
            result["verdict"] = report.verdict
            result |= {k: table[k].max() for k in ("tv", "tv_floor") if len(table)}
        return result


def simulation_study(
    factory: Callable[..., pm.Model],
    scenario: Scenario,
    sizes: Sequence[int] = (50, 200, 1000),
    replicates: int = 20,
    *,
    executor: Executor | None = None,
    random_seed: int | Sequence[int] | None = None,
    normality: bool = True,
    progressbar: bool = True,
    **sample_options: Any,
) -> xr.Dataset:
    """Fit a model to many simulated data sets, and compare each posterior with the truth.

    Parameters
    ----------
    factory
        Called as `factory(formula, data)`; use `functools.partial` to set its prior.
    executor
        Any `concurrent.futures` executor, such as a Dask client's `get_executor()`. Each replicate
        has its own seed, so the results do not depend on it.
    normality
        Whether to run `bernstein_von_mises` on each fit.
    **sample_options
        For `bs.sample`, such as `draws`.

    Returns
    -------
    xarray.Dataset
        By `size` and `replicate`: `sup_distance`, the posterior mean of the largest distance from
        the true S up to the horizon; `tv`, the largest distance from the normal limit among the
        coefficients (without any, of S(t) and RMST), and its `tv_floor`;
        `verdict`; `converged`; and `error`, which is
        empty unless the replicate failed. By `quantity` too: `estimate`, the 95% limits `lower`
        and `upper`, and `covered`.
    """
    run = _Replicate(factory, scenario, normality, sample_options)
    root = np.random.SeedSequence(random_seed)
    keys = [(size, replicate) for size in sizes for replicate in range(replicates)]
    jobs = [partial(run, k[0], np.random.SeedSequence(root.entropy, spawn_key=k)) for k in keys]
    truth = run.truth
    futures = [executor.submit(job) for job in jobs] if executor else []
    pending: list[Callable[[], dict[str, Any]]] = [future.result for future in futures] or [*jobs]
    results = []
    try:
        for finish in tracked(pending, len(jobs), "Replicates", progressbar):
            try:
                results.append(finish())
            except Exception as error:  # a worker died, or the job could not be sent to it
                results.append({"error": f"{type(error).__name__}: {error}"})
    finally:
        for future in futures:
            future.cancel()

    def gather(name: str, absent: Any) -> tuple[tuple[str, ...], Array]:
        values = np.array([result.get(name, absent) for result in results])
        dims = ("size", "replicate", "quantity")[: values.ndim + 1]
        return dims, values.reshape(len(sizes), replicates, *values.shape[1:])

    unknown = np.full(len(truth), np.nan)
    absent: dict[str, Any] = dict.fromkeys(("estimate", "lower", "upper"), unknown)
    absent |= dict.fromkeys(("sup_distance", "tv", "tv_floor"), np.nan)
    absent |= {"verdict": "", "converged": False, "error": ""}
    coords = {"size": list(sizes), "replicate": np.arange(replicates), "quantity": list(truth)}
    study = xr.Dataset({name: gather(name, value) for name, value in absent.items()}, coords)
    study["truth"] = "quantity", list(truth.values())
    inside = study["lower"] <= study["truth"] * (1 + 1e-9)
    inside &= study["truth"] <= study["upper"] + 1e-9 * abs(study["upper"])
    study["covered"] = inside.where(study["lower"].notnull())
    if errors := [result["error"] for result in results if "error" in result]:
        warn(
            f"{len(errors)} of {len(jobs)} replicates failed; see `error`. "
            f"{listing(dict.fromkeys(errors), 2)}",
            SamplingWarning,
        )
    return study


def plot_study(study: xr.Dataset, *, ax: Ax = None) -> Plot:
    """Distance to the truth, distance from normality, and coverage, against the sample size."""
    collection, ((distance, normality, coverage),) = panels(1, 3, (11.0, 3.4), ax)
    sizes = study["size"].values
    for plot, name, title in (
        (distance, "sup_distance", "Sup-distance to the truth"),
        (normality, "tv", "Total variation from the limit"),
    ):
        plot.set_title(title, fontsize="medium")
        if study[name].notnull().any("replicate").all():
            lower, median, upper = study[name].quantile([0.1, 0.5, 0.9], "replicate").values
            plot.fill_between(sizes, lower, upper, **SHADE, label="10% to 90%")
            plot.plot(sizes, median, "o-", color=COLORS[0], label="Median")
            rate = median[0] * np.sqrt(sizes[0] / sizes)
            plot.plot(sizes, rate, ":", color="0.3", label="1 / √n")
            plot.set_yscale("log")
    floor = study["tv_floor"].mean("replicate")
    normality.plot(sizes, floor, "--", color="0.3", label="Monte Carlo floor")
    for plot in (distance, normality):
        plot.legend(frameon=False, fontsize="small")
    for index, name in enumerate(study["quantity"].values):
        rates = study["covered"].sel(quantity=name).mean("replicate")
        coverage.plot(sizes, rates, "o-", color=COLORS[index % len(COLORS)], label=literal(name))
    coverage.axhline(0.95, ls=":", color="0.3")
    coverage.set_title("Coverage of 95% intervals", fontsize="medium")
    coverage.set_ylim(min(0.6, coverage.get_ylim()[0]), 1.02)
    coverage.legend(frameon=False, fontsize="small", ncols=2)
    for plot in (distance, normality, coverage):
        plot.set(xscale="log", xlabel="Sample size")
        plot.set_xticks(sizes, [f"{size:,}" for size in sizes])
        plot.tick_params(axis="x", which="minor", bottom=False, labelbottom=False)
    return collection
