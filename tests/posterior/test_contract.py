"""What every model's curves obey."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from every_model import FACTORIES
from helpers import PAST_FOLLOW_UP, assert_same_mean, quick, sample
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import bnpsurv as bs
from bnpsurv.core.numerics.messages import silenced

pytestmark = pytest.mark.parametrize("name", FACTORIES)
ARMS = {"arm": ["6-MP", "placebo"]}
FORMULA = "Surv(weeks, relapse) ~ arm"


def answers(fit, newdata=ARMS):
    return [
        bs.survival(fit, [0, 6, 7.77, 50], newdata),
        bs.cumulative_hazard(fit, [6, 7.77], newdata),
        bs.quantile(fit, [0.1, 0.9], newdata),
        bs.median_residual_life(fit, 3, newdata),
        bs.rmst(fit, 20.5, newdata),
    ]


@PAST_FOLLOW_UP
def test_each_draw_is_one_path(leukemia, name):
    fit, times = quick(FACTORIES[name](FORMULA, leukemia), 12), np.linspace(0, 30, 30_001)
    curves = bs.survival(fit, times, ARMS)
    assert curves.dims == ("chain", "draw", "curve", "time")
    assert curves["curve"].values.tolist() == ["arm=6-MP", "arm=placebo"]
    np.testing.assert_allclose(
        bs.rmst(fit, 30, ARMS), curves[..., :-1].sum("time") * 1e-3, atol=1e-3
    )
    later = bs.survival(fit, times[3000:], ARMS, given=3)
    np.testing.assert_allclose(
        bs.rmst(fit, 30, ARMS, given=3), later[..., :-1].sum("time") * 1e-3, atol=1e-3
    )
    for found, path, start in (
        (bs.quantile(fit, 0.5, ARMS), curves, 0),
        (bs.median_residual_life(fit, 3, ARMS), later, 3),
    ):
        np.testing.assert_allclose(
            np.minimum(found + start, 30),
            start + (path[..., :-1] > 0.5).sum("time") * 1e-3,
            atol=1.1e-3,
        )
    np.testing.assert_allclose(
        bs.survival(fit, [times[7770]], ARMS), curves[..., [7770]], rtol=1e-13
    )


def test_given_is_a_ratio_under_a_prior_of_ones_own(leukemia, name):
    if name == "bootstrap":
        pytest.skip("its base is always the reference prior's")
    factory, base = FACTORIES[name], stats.expon(scale=20)
    prior = {
        "exponential": {},
        "smooth hazard": {},
        "beta-Stacy": {"process": bs.processes.BetaStacyProcess(1, base)},
    }
    fit = quick(factory(FORMULA, leukemia, **prior.get(name, {"base": base})), 12)
    curves = bs.survival(fit, [3, 15], ARMS)
    np.testing.assert_allclose(bs.survival(fit, 15, ARMS, given=3), curves[..., 1] / curves[..., 0])


@PAST_FOLLOW_UP
def test_answers_survive_saving_selecting_and_other_rows(leukemia, name, tmp_path):
    fit = quick(FACTORIES[name](FORMULA, leukemia))
    fit.to_netcdf(tmp_path / "fit.nc")
    loaded, thinned = xr.load_datatree(tmp_path / "fit.nc"), fit.sel(draw=[31, 4, 7])
    for whole, again, part, alone in zip(
        answers(fit),
        answers(loaded),
        answers(thinned),
        answers(fit, {"arm": "placebo"}),
        strict=True,
    ):
        xr.testing.assert_identical(whole, again)
        xr.testing.assert_allclose(whole.sel(draw=[31, 4, 7]), part, rtol=1e-13)
        xr.testing.assert_allclose(whole.isel(curve=[1]), alone, rtol=1e-13)
    assert bs.survival(fit.isel(chain=0, draw=3), 5).sizes["draw"] == 1


def test_seeds_reproduce_on_any_number_of_threads(leukemia, name):
    model = FACTORIES[name](FORMULA, leukemia)
    with silenced():
        one, two, other = (
            sample(model, 300, tune=5, cores=cores, random_seed=seed)["posterior"]
            for cores, seed in ((1, 1), (2, 1), (2, 2))
        )
    xr.testing.assert_equal(one.to_dataset(), two.to_dataset())
    assert not one["survival"].equals(other["survival"])


@pytest.mark.parametrize("unit", [1e-6, 1e9])
def test_row_order_and_units_do_not_matter(leukemia, name, unit):
    other = leukemia.assign(weeks=leukemia["weeks"] * unit).sample(frac=1, random_state=0)
    with silenced():
        first, second = (
            sample(FACTORIES[name](FORMULA, data), 400, tune=100, curves=False)
            for data in (leukemia, other)
        )
    assert_same_mean(
        bs.survival(first, [6, 15], ARMS), bs.survival(second, [6 * unit, 15 * unit], ARMS)
    )
    assert_same_mean(bs.rmst(first, 20, ARMS), bs.rmst(second, 20 * unit, ARMS) / unit)


@pytest.mark.parametrize(
    ("formula", "data"),
    [
        ("Surv(t, e)", {"t": [1, 2, 3], "e": [0, 0, 0]}),
        ("Surv(t, e)", {"t": [2], "e": [1]}),
        ("Surv(t, e) ~ strata(g)", {"t": [1, 2, 3, 4], "e": [1, 0, 1, 0], "g": list("abab")}),
    ],
)
def test_too_little_data_fits_with_a_warning(name, formula, data):
    with pytest.warns(bs.PriorWarning, match="the prior decides"):
        model = FACTORIES[name](formula, data)
    assert np.isfinite(bs.rmst(quick(model), 2)).all()


def test_new_data_must_have_known_levels(leukemia, name):
    fit = quick(FACTORIES[name](FORMULA, leukemia), 5)
    for newdata in ({"arm": ["6-MP", "aspirin"]}, {"arm": ["6-MP", None]}, {"pair": [1]}):
        with pytest.raises(ValueError, match="levels are 6-MP, placebo"):
            bs.survival(fit, 5, newdata)


def test_the_user_is_told_when_the_prior_answers(leukemia, name):
    with pytest.warns(bs.PriorWarning, match="past the end of follow-up"):
        bs.survival(quick(FACTORIES[name](FORMULA, leukemia), 5), 36)


def test_awkward_names_and_levels_save_and_reload(veteran, name, tmp_path):
    frame = veteran.rename(columns={"time": "durée (j)", "status": "is.dead"}).set_index(
        veteran["trt"]
    )
    frame["dose mg/dl"] = pd.cut(frame["karno"], [0, 50, 100])
    fit = quick(FACTORIES[name]("Surv(`durée (j)`, is.dead) ~ `dose mg/dl`", frame), 5)
    fit.to_netcdf(tmp_path / "fit.nc")
    before, after = (
        bs.survival(f, 30, frame.iloc[:6]) for f in (fit, xr.load_datatree(tmp_path / "fit.nc"))
    )
    xr.testing.assert_identical(before, after)


@settings(derandomize=True, max_examples=12, deadline=None, database=None)
@given(
    st.lists(
        st.tuples(st.sampled_from([1e-3, 0.5, 1, 1, 2, 7, 300]), st.booleans()),
        min_size=1,
        max_size=12,
    )
)
def test_curves_are_monotone_probabilities(name, rows):
    time, event = zip(*rows, strict=True)
    with silenced():
        fit = quick(FACTORIES[name]("Surv(t, e)", {"t": time, "e": event}), 10)
        times = np.geomspace(1e-5, 3 * max(time), 60)
        curves = bs.survival(fit, times)
        hazard = bs.cumulative_hazard(fit, times)
        quantiles = bs.quantile(fit, [0.2, 0.6])
    assert ((curves >= 0) & (curves <= 1)).all()
    assert (curves.diff("time") <= 1e-14).all()
    assert (hazard >= 0).all()
    assert (hazard[..., 1:].values >= hazard[..., :-1].values - 1e-12).all()
    assert (quantiles[..., 0] <= quantiles[..., 1]).all()
