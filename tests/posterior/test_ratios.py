"""Hazard ratios between rows, discounting, and the plots of rates."""

import numpy as np
import pytest
from every_model import FACTORIES
from helpers import PAST_FOLLOW_UP, axes_of, quick

import bnpsurv as bs


@pytest.mark.parametrize("name", ["beta", "bootstrap", "smooth hazard"])
def test_a_ratio_within_a_subgroup(veteran, name):
    fit = quick(FACTORIES[name]("Surv(time, status) ~ trt * age + karno + strata(prior)", veteran))
    trt, _, _, both = fit["posterior"]["beta"].transpose("coef", ...).values
    ratio = bs.hazard_ratio(fit, {"trt": 2}, {"trt": 1, "age": 70})
    assert ratio.dims == ("chain", "draw", "curve")
    assert ratio["curve"].item() == "trt=2 / trt=1"
    np.testing.assert_allclose(ratio[..., 0], np.exp(trt + 70 * both))
    for newdata, versus, words in (
        ({"trt": 2}, {"trt": 1}, "depends on 'age'"),
        ({"karno": 2}, {"karno": [1, 2]}, "one row"),
        ({"karno": 2, "age": 1}, {"karno": 1}, "needs a value for 'age'"),
        ({"karno": 2, "weight": 1}, {"karno": 1}, "not 'weight'"),
    ):
        with pytest.raises(ValueError, match=words):
            bs.hazard_ratio(fit, newdata, versus)


@pytest.mark.parametrize("name", ["smooth hazard", "lognormal mixture", "exponential"])
def test_separate_curves_have_the_ratio_of_their_hazards(leukemia, name):
    term = "strata(arm)" if name == "smooth hazard" else "arm"
    fit = quick(FACTORIES[name](f"Surv(weeks, relapse) ~ {term}", leukemia))
    rates = bs.hazard(fit, [3, 9], {"arm": ["6-MP", "placebo"]}).values
    ratio = bs.hazard_ratio(fit, {"arm": "6-MP"}, {"arm": "placebo"}, [3, 9])
    np.testing.assert_allclose(ratio[:, :, 0], rates[:, :, 0] / rates[:, :, 1])


def test_separate_curves_with_jumps_have_none(leukemia):
    fit = quick(bs.models.dirichlet_process("Surv(weeks, relapse) ~ arm", leukemia))
    with pytest.raises(ValueError, match="no hazard ratio"):
        bs.hazard_ratio(fit, {"arm": "6-MP"}, {"arm": "placebo"})


@PAST_FOLLOW_UP
def test_each_cause_has_a_ratio_and_a_panel():
    frame = bs.datasets.load("melanoma").assign(ulcer=lambda own: np.where(own["ulc"], "$1$", "_0"))
    fit = quick(
        bs.models.smooth_hazard("CompetingRisks(days, status, censored=2) ~ tv(ulcer)", frame)
    )
    asked = {"ulcer": "$1$"}, {"ulcer": "_0"}
    assert bs.hazard_ratio(fit, *asked).dims == ("chain", "draw", "curve", "time", "cause")
    first, second = axes_of(bs.plot_hazard_ratio(fit, *asked, until=8000))
    legend = [text.get_text() for text in second.get_legend().get_texts()]
    assert legend == [r"ulcer=\$1\$ / ulcer=_0", "End of follow-up"]
    times, median = first.lines[0].get_data()
    expected = bs.hazard_ratio(fit, *asked, times)[..., 0, :, 0].quantile(
        0.5, ("chain", "draw"), method="lower"
    )
    np.testing.assert_allclose(median, expected)
    (plot,) = axes_of(bs.plot_hazard(fit, asked[0]))
    assert (plot.get_yscale(), plot.get_ylabel()) == ("log", "Hazard")


@pytest.mark.parametrize("name", FACTORIES)
def test_discounting_against_a_sum(leukemia, name):
    fit, times = (
        quick(FACTORIES[name]("Surv(weeks, relapse)", leukemia), 6),
        np.linspace(2, 20, 36_001),
    )
    curves = bs.survival(fit, times, given=2)[..., :-1] * np.exp(-0.05 * (times[:-1] - 2))
    found = bs.rmst(fit, 20, given=2, discount=0.05)
    np.testing.assert_allclose(found, curves.sum("time") * 5e-4, atol=5e-4)


def test_a_mean_needs_a_model_for_it_and_a_yearly_rate_on_days_is_noticed(veteran_fit):
    with pytest.raises(ValueError, match="smooth_hazard"):
        bs.rmst(veteran_fit, np.inf)
    with pytest.warns(bs.DataWarning, match="365.25"):
        bs.rmst(veteran_fit, 100, discount=0.035)
