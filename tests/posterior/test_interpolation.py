"""Questions about many rows, against the direct sum over each of them."""

import numpy as np
import pandas as pd
import pytest
from every_model import FACTORIES
from helpers import quick

import bnpsurv as bs
from bnpsurv.core.curves import interpolation
from bnpsurv.core.curves.interface import Family
from bnpsurv.core.numerics.messages import silenced
from bnpsurv.models.exponential.law import ExponentialCurves
from bnpsurv.posterior import evaluate, pooling

TIMES, ERROR = [0, 0.1, 0.5, 1, 2], 1e-6


def patients(rows, effect=1.0):
    rng = np.random.default_rng(rows)
    x, z, arm = rng.normal(size=rows), rng.normal(size=rows), rng.integers(2, size=rows)
    waits = rng.exponential(size=(3, rows)) / [
        np.full(rows, 0.3),
        np.exp(effect * x),
        np.exp(z / 2 - arm),
    ]
    frame = pd.DataFrame({"x": x, "z": z, "arm": arm, "site": np.arange(rows) % 20})
    cause = waits.argmin(axis=0)
    return frame.assign(t=waits.min(axis=0), cause=cause, e=cause > 0, start=0.0)


@pytest.fixture
def both_ways(monkeypatch):
    def compare(ask, scale=1.0):
        grids = []

        def noted(*arguments):
            grids.append(interpolation.grid_for(*arguments))
            return grids[-1]

        with silenced(), monkeypatch.context() as patch:
            patch.setattr(pooling, "grid_for", noted)
            found = ask()
            for module in (pooling, evaluate):
                patch.setattr(module, "FEWEST_ROWS", np.inf)
            np.testing.assert_allclose(found, ask(), rtol=0, atol=ERROR * scale)
        assert any(grids), "nothing was interpolated"
        return found

    return compare


@pytest.mark.parametrize("effect", [0.3, 3.0])
@pytest.mark.parametrize(
    "name", ["beta", "bootstrap", "smooth hazard", "lognormal mixture", "Weibull mixture"]
)
def test_one_event(name, effect, both_ways):
    rows = patients(1500, effect)
    with silenced():
        fit = quick(FACTORIES[name]("Surv(t, e) ~ x + arm", rows[:400]), 5)
    everyone = bs.Population(rows, {"arm": [0, 1]}, as_sample=True)
    curves = both_ways(lambda: bs.survival(fit, TIMES, everyone))
    np.testing.assert_allclose(curves[..., 0], 1, atol=1e-7)
    both_ways(lambda: bs.rmst(fit, [0.5, 1], rows))
    both_ways(lambda: bs.time_lost(fit, 1, everyone))
    if "mixture" not in name:
        both_ways(lambda: bs.rmst(fit, 1, everyone, given=0.2, discount=0.1))
    if name in ("beta", "bootstrap"):
        both_ways(lambda: bs.cumulative_hazard(fit, TIMES[:3], rows))
    else:  # a Weibull kernel may have no finite density at 0
        both_ways(lambda: bs.density(fit, TIMES[name != "lognormal mixture" :], everyone))


@pytest.mark.parametrize("name", ["beta", "smooth hazard"])
def test_competing_risks(name, both_ways):
    rows = patients(12_000)
    fit = quick(FACTORIES[name]("CompetingRisks(t, cause) ~ x + z + arm", rows), 2)
    both_ways(lambda: bs.cumulative_incidence(fit, TIMES, rows[:3000]))
    both_ways(lambda: bs.time_lost(fit, 1, bs.Population(rows[:3000]), given=0.1))
    both_ways(lambda: bs.compute_log_likelihood(fit)["log_likelihood"]["outcome"].values)


@pytest.mark.parametrize(
    ("name", "terms"),
    [
        ("beta", "x + tv(z, cuts=[0.4])"),
        ("beta", "x + frailty(site)"),
        ("smooth hazard", "x + tv(arm)"),
    ],
)
def test_effects_that_vary_and_frailties(name, terms, both_ways):
    rows = patients(1500)
    fit = quick(FACTORIES[name](f"Surv(t, e) ~ {terms}", rows[:400]), 3)
    everyone = bs.Population(rows[["x", "z", "arm"]])
    asked = bs.AverageCluster(everyone) if "frailty" in terms else everyone
    both_ways(lambda: bs.rmst(fit, 1, asked))
    both_ways(lambda: bs.survival(fit, TIMES, asked, given=0))


def test_rows_that_start_in_different_states(both_ways):
    rows = patients(2000).assign(state=lambda own: np.where(own["site"] < 12, "well", "ill"))
    rows["start"] = rows["t"] / 2 * (rows["site"] > 17)
    rows["next"] = np.where(
        rows["e"], np.where(rows["state"] == "well", "ill", "dead"), rows["state"]
    )
    with silenced():
        fit = quick(bs.models.beta_process("Transition(start, t, state, next) ~ z", rows[:400]), 3)
    both_ways(lambda: bs.state_occupancy(fit, TIMES, rows))
    both_ways(lambda: bs.time_in_state(fit, 1, bs.Population(rows[["z"]])))


@pytest.mark.parametrize("name", ["Pólya tree", "exponential", "Dirichlet"])
def test_a_sample_of_rows_that_are_all_alike(name, both_ways):
    fit = quick(FACTORIES[name]("Surv(t, e) ~ arm", patients(400)), 3)
    both_ways(lambda: bs.survival(fit, TIMES, bs.Population(as_sample=True)))


def test_rows_in_several_chunks(both_ways, monkeypatch):
    rows = patients(1500)
    fit = quick(bs.models.beta_process("Surv(t, e) ~ x", rows[:400]), 3)
    whole = bs.rmst(fit, 1, rows)
    monkeypatch.setattr(evaluate, "_BATCH_VALUES", 120)
    np.testing.assert_allclose(both_ways(lambda: bs.rmst(fit, 1, rows)), whole, atol=ERROR)
    np.testing.assert_allclose(
        bs.rmst(fit, 1, bs.Population(rows))[..., 0], whole.mean("curve"), atol=ERROR
    )


def test_a_mistyped_row_leaves_the_others_as_they_are():
    rows = patients(400)
    fit = quick(bs.models.beta_process("Surv(t, e) ~ x", rows), 3)
    with silenced():
        found = bs.rmst(fit, 1, {"x": [*rows["x"], 1e4, -1e4]})
    np.testing.assert_allclose(found[..., :400], bs.rmst(fit, 1, rows), rtol=0, atol=ERROR)


def test_a_grid_that_starts_too_coarse_is_refined():
    places = np.linspace(-4, 4, 500).reshape(1, -1, 1)
    family = Family(places, lambda at: ExponentialCurves(np.exp(at)), strip=50.0)

    def compute(curves):
        return np.exp(curves.log_survival(np.ones(1)))

    grid = interpolation.grid_for(family, compute, 1, 500, interpolation.TOLERANCE, 0.0)
    np.testing.assert_allclose(grid.at_rows(), np.exp(-np.exp(places)), rtol=0, atol=ERROR)
