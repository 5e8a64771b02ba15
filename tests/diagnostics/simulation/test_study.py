from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import xarray as xr
from every_model import FACTORIES
from helpers import axes_of

import bnpsurv as bs
from bnpsurv.diagnostics import Scenario, simulation_study

QUIET = {"random_seed": 1, "progressbar": False, "draws": 200, "chains": 2, "tune": 50}


@pytest.mark.parametrize("observation", ["exact", "rounded", "grouped", "current status", "visits"])
@pytest.mark.parametrize("lifetime", ["bathtub", "two waves"])
def test_simulated_data_have_the_stated_truth(lifetime, observation):
    scenario = Scenario(lifetime, censoring=0.7, observation=observation)
    frame, times = scenario.simulate(20_000, 1), scenario.horizon * np.array([0.25, 0.5, 0.75])
    estimator = bs.diagnostics.kaplan_meier if "event" in frame else bs.diagnostics.turnbull
    np.testing.assert_allclose(
        estimator(scenario.formula, frame)(times)[0], scenario.survival(times), atol=0.04
    )
    if observation == "exact":
        assert frame["event"].mean() == pytest.approx(0.3, abs=0.015)


@pytest.mark.parametrize("name", ["Dirichlet", "observable Dirichlet", "Pólya tree"])
def test_the_posterior_is_consistent(name):
    """With 36 times the rows, the distance to the truth should fall to about a sixth."""
    study = simulation_study(
        FACTORIES[name], Scenario("bathtub"), (50, 1800), 4, normality=False, **QUIET
    )
    small, large = study["sup_distance"].mean("replicate")
    assert large < small / 3


def test_results_do_not_depend_on_the_executor():
    from distributed import Client

    def run(executor):
        return simulation_study(
            bs.models.beta_process,
            Scenario(coefficients=(0.5,)),
            (60, 120),
            2,
            executor=executor,
            **QUIET,
        )

    alone = run(None)
    assert alone["tv"].notnull().all()
    with ThreadPoolExecutor(2) as threads:
        xr.testing.assert_identical(run(threads), alone)
    with Client(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as client:
        xr.testing.assert_identical(run(client.get_executor()), alone)
    distance, _, coverage = axes_of(bs.diagnostics.plot_study(alone))
    np.testing.assert_allclose(
        distance.lines[0].get_ydata(), alone["sup_distance"].median("replicate")
    )
    drawn = [line.get_ydata() for line in coverage.lines[:-1]]
    np.testing.assert_allclose(drawn, alone["covered"].mean("replicate").T)


def test_a_failed_replicate_loses_no_others():
    def fragile(formula, data):
        if len(data) == 30:
            raise RuntimeError("no luck")
        return bs.models.dirichlet_process(formula, data)

    with pytest.warns(bs.SamplingWarning, match="2 of 4 replicates failed.*no luck"):
        study = simulation_study(fragile, Scenario(), (30, 40), 2, **QUIET)
    assert study["error"].values.tolist() == [["RuntimeError: no luck"] * 2, [""] * 2]
    assert study["covered"].notnull().all(("replicate", "quantity")).values.tolist() == [
        False,
        True,
    ]
