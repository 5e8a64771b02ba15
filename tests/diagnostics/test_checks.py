import re

import numpy as np
import pytest
from helpers import BIASED_JUMPS, PAST_FOLLOW_UP, SMALL, assert_mean, quick
from scipy import stats

import bnpsurv as bs
from bnpsurv.diagnostics import Scenario, process_conditions, proportional_hazards
from bnpsurv.posterior.fit import open_fit


def test_karnofsky_score_is_flagged_as_by_cox_zph(veteran_fit):
    check = proportional_hazards(veteran_fit)
    assert check.table["flagged"].tolist() == [True, False, False]
    np.testing.assert_allclose(check.table["chi2"], [12.002957, 2.099518, 0.283547], rtol=0.02)
    assert check.plot().viz["figure"].item().axes[0].get_title().startswith("karno, p = 0.0005")


def test_the_check_is_quiet_on_proportional_data():
    scenario = Scenario("bathtub", (0.7, -0.3))
    tables = [
        proportional_hazards(
            quick(bs.models.beta_process(scenario.formula, scenario.simulate(200, seed)))
        ).table
        for seed in range(60)
    ]
    assert stats.kstest(np.concatenate([table["p"] for table in tables]), "uniform").pvalue > 1e-3
    assert stats.binom.sf(sum(table["flagged"].any() for table in tables) - 1, 60, 0.05) > 1e-3


@PAST_FOLLOW_UP
def test_replicates_are_censored_like_the_data():
    frame = Scenario(censoring=0.5).simulate(3000, 1)
    fit = quick(bs.models.dirichlet_process("Surv(time, event)", frame))
    limits = bs.diagnostics.predictive_check._censoring_times(
        open_fit(fit).law.data.outcome, np.random.default_rng(0)
    )
    times = bs.posterior_predictive(fit, 1)
    assert (times > limits).mean() == pytest.approx(
        1 - frame["event"].mean(), abs=4.5 * 0.5 / np.sqrt(3000)
    )
    lines = bs.diagnostics.plot_predictive_survival(fit, 10, 1).viz["figure"].item().axes[0].lines
    assert np.abs(lines[0].get_ydata()[:100] - lines[10].get_ydata()[:100]).max() < 0.08


def test_prior_sensitivity(leukemia):
    formula = "Surv(weeks, relapse) ~ arm"
    found = bs.diagnostics.prior_sensitivity(
        bs.models.dirichlet_process,
        formula,
        leukemia,
        lambda fit: bs.survival(fit, 10),
        [0.1, 30],
        random_seed=1,
    )
    for c in (0.1, 30):
        assert_mean(
            found.draws.sel(concentration=c),
            bs.diagnostics.susarla_van_ryzin(formula, leukemia, 10, concentration=c)["mean"].values,
        )
    assert found.table.shape == (4, 3)
    assert len(found.plot().viz["figure"].item().axes[0].containers) == 2


@pytest.mark.parametrize(
    ("process", "holds"),
    [
        (bs.processes.BetaProcess(), True),
        (bs.processes.GammaProcess(), True),
        (bs.processes.CompoundPoisson(0.5, 0.1, 0.2), False),
        (bs.processes.CustomProcess(lambda t, x: 1 + x**0.3, 1), False),
        (bs.processes.CustomProcess(lambda t, x: 1 + x**0.5, 1), False),
        (bs.processes.CustomProcess(lambda t, x: 1 + x**0.7, 1), True),
        (bs.processes.CustomProcess(lambda t, x: 2 * (1 - x), 1), True),
        (bs.processes.CustomProcess(lambda t, x: x**0.2, 1), False),
    ],
)
def test_conditions(process, holds):
    conditions = process_conditions(
        bs.models.neutral_to_the_right("Surv(t, e)", SMALL, process=process)
    )
    assert conditions.b == holds


@pytest.mark.parametrize(
    ("g", "zeta"),
    [
        (lambda t, x: (1 - x) ** -0.7, 0.3),
        (lambda t, x: (1 - x) ** -0.95 / (1 - np.log1p(-x)), 0.05),
        (lambda t, x: 2 * (1 - x), 2),
        # A Lévy measure, as it is integrable at 1; but no power of 1 − x bounds it.
        (lambda t, x: 1 / (1 - x) / (1 - np.log1p(-x)) ** 2, 0),
    ],
)
def test_condition_a_is_computed_from_the_largest_jumps(g, zeta):
    process = bs.processes.CustomProcess(g, 0.1, pieces=1)
    found = process_conditions(bs.models.neutral_to_the_right("Surv(t, e)", SMALL, process=process))
    assert found.a == (zeta > 0)
    assert float(re.search(r"ζ = (-?\d+\.?\d*)", found.why_a)[1]) == pytest.approx(zeta, abs=0.002)


@BIASED_JUMPS
def test_the_bias_of_compound_poisson_in_standard_errors():
    frame = Scenario().simulate(2000, 1)
    table = bs.diagnostics.nelson_aalen("Surv(time, event)", frame).table
    poster = process_conditions(
        bs.models.compound_poisson("Surv(time, event)", frame, rate=1, jump=(0.1, 0.2))
    )
    assert poster.bias == pytest.approx((0.1 * table["cumulative_hazard"] / table["se"]).max())
    assert "negligible" in repr(
        process_conditions(bs.models.compound_poisson("Surv(time, event)", frame))
    )
