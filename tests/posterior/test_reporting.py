"""Tables and plots for a report. R's figures are from survival 3.5-3."""

import inspect
import re
from functools import partial
from itertools import pairwise

import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr
from helpers import PAST_FOLLOW_UP, assert_mean, axes_of, quick, sample

import bnpsurv as bs
from bnpsurv.core.numerics.messages import silenced
from bnpsurv.posterior.digits import in_words, quantile_errors

TREATED, CONTROL = {"rx": "Lev+5FU"}, {"rx": "Obs"}
MELANOMA = "CompetingRisks(days, status, censored=2)"


def colon_fit(terms, draws=1000):
    return sample(
        bs.models.beta_process(f"Surv(time, status) ~ {terms}", bs.datasets.load("colon")), draws
    )


def assert_like_r(ratios, coef, se):
    logs = np.log(ratios)
    assert (abs(logs.mean(("chain", "draw")) - coef) < 0.2 * np.array(se)).all()
    np.testing.assert_allclose(logs.std(("chain", "draw")), se, rtol=0.1)


@pytest.mark.quick
def test_ratios_in_subgroups_and_their_forest():
    fit = colon_fit("rx * sex")
    ratios = bs.hazard_ratio(fit, TREATED, CONTROL, within={"sex": [0, 1]})
    assert_like_r(ratios, [-0.149458, -0.638521], [0.162262, 0.178498])
    table = bs.forest_table(fit, TREATED, CONTROL, subgroups="sex")
    limits = ["estimate", "lower", "upper"]
    np.testing.assert_allclose(table[limits][1:], bs.tidy(ratios)[limits])
    overall = np.exp((np.log(ratios) * [445, 484]).sum("curve") / 929)
    np.testing.assert_allclose(table[limits][:1], bs.tidy(overall)[limits])
    assert table.iloc[:, -4:].values.tolist() == [
        [123, 304, 168, 315],
        [75, 163, 77, 149],
        [48, 141, 91, 166],
    ]
    (plot,) = axes_of(bs.plot_forest(fit, TREATED, CONTROL, subgroups="sex"))
    np.testing.assert_allclose(
        [own[:, 0] for own in plot.collections[0].get_segments()], table[limits[1:]]
    )
    assert {"48 / 141", "91 / 166", table["text"][2]} <= {text.get_text() for text in plot.texts}
    terms = bs.forest_table(fit, terms="rx").set_index("label")
    assert terms.loc["rx[Obs]"].iloc[-4:].tolist() == [168, 315, 161, 310]
    assert terms["text"].str.endswith("where its interactions are 0").all()


def test_subgroups_that_agree_by_construction_are_refused():
    fit = colon_fit("rx * age + sex", 200)
    assert bs.forest_table(fit, TREATED, CONTROL, subgroups="age > 60")["label"].tolist() == [
        "all",
        "False",
        "True",
    ]
    for subgroup, message in (
        ("sex", "Add their interaction"),
        ("age", "Give a condition"),
        ("node4", "model's columns"),
    ):
        with pytest.raises(ValueError, match=message):
            bs.forest_table(fit, TREATED, CONTROL, subgroups=subgroup)


def test_a_spline_is_shown_as_a_curve_and_not_by_its_columns():
    fit, ages = colon_fit("ns(age, df=3)"), np.linspace(80, 30, 11)
    ratios = bs.hazard_ratio(fit, {"age": ages}, {"age": 60})
    assert_like_r(ratios[..., [-1, 0]], [0.353057, 0.141593], [0.205464, 0.219268])
    (plot,) = axes_of(bs.plot_hazard_ratio(fit, {"age": ages}, {"age": 60}))
    np.testing.assert_allclose(
        plot.lines[0].get_data(), [ages[::-1], bs.tidy(ratios)["estimate"][::-1]]
    )
    table = bs.summary(fit)
    assert "hazard ratio" not in table.index
    assert ("curved effect", "age") in table.index


def test_the_summary_has_the_contrasts_of_the_draws():
    fit, arms = colon_fit("rx"), {"rx": ["Lev", "Obs", "Lev+5FU"]}
    table, limits = (
        bs.summary(fit, arms, tau=1826, times=[365], baseline="rx=Obs"),
        ["estimate", "lower", "upper"],
    )
    for name, draws in (
        ("RMST to 1826", bs.rmst(fit, 1826, arms)),
        ("survival to 365", bs.survival(fit, 365, arms)),
    ):
        np.testing.assert_allclose(
            table.loc[f"difference in {name}", limits], bs.tidy(bs.contrast(draws, 1))[limits]
        )
    with pytest.warns(bs.PriorWarning):
        gaps = bs.tidy(bs.contrast(bs.quantile(fit, 0.5, arms), 1))
    known, unknown = (row for _, row in table.loc["difference in median"].iterrows())
    assert known["estimate"] == gaps["estimate"][0]
    assert 0 < unknown["lower"] <= gaps["lower"][1]
    assert re.fullmatch(r"at least \d+", unknown["text"])
    assert not re.search(r"\.\d{4}", repr(table) + table._repr_html_())


@pytest.mark.quick
@pytest.mark.parametrize(
    ("count", "repeats", "places"),
    [(100, 1, 1), (10_000, 1, 2), (1_000_000, 1, 3), (100, 10_000, 1)],
)
def test_digits_follow_the_monte_carlo_error(count, repeats, places):
    """The limits' error is 0.8 / √count, however often each draw is repeated."""
    values = np.random.default_rng(1).normal(5, 0.3, count).repeat(repeats)
    draws = xr.DataArray(values.reshape(1, -1, 1), dims=("chain", "draw", "k"))
    (text,) = in_words(bs.tidy(draws), quantile_errors(draws, 0.95))
    assert [len(part) for part in re.findall(r"\.(\d+)", text)] == [places] * 3


def test_a_ratio_with_a_long_tail_keeps_its_first_digits():
    draws = xr.DataArray(
        np.random.default_rng(1).lognormal(0, 6, (1, 400, 1)), dims=("chain", "draw", "k")
    )
    (text,) = in_words(table := bs.tidy(draws), quantile_errors(draws, 0.95))
    shown = [float(number) for number in re.findall(r"[\d.]+(?:e-\d+)?", text)]
    np.testing.assert_allclose(shown, table.iloc[0, 1:].tolist(), rtol=0.5)


@pytest.mark.parametrize("factory", ["beta_process", "observable_dirichlet", "smooth_hazard"])
@PAST_FOLLOW_UP
def test_time_lost_is_the_area_under_the_incidence(factory):
    fit = quick(getattr(bs.models, factory)(MELANOMA, bs.datasets.load("melanoma")), 400)
    if factory != "smooth_hazard":  # which does not aim at Aalen and Johansen's steps
        lost, sample_dims = bs.time_lost(fit, 3000), ("chain", "draw")
        assert (
            abs(lost.mean(sample_dims) - [517.432, 122.045]) < 0.25 * lost.std(sample_dims)
        ).all()
    few, times = fit.isel(draw=slice(5)), np.linspace(500, 30_000, 59_001)
    lost = bs.time_lost(few, [30_000, 2000], given=500)
    areas = bs.cumulative_incidence(few, times, given=500).cumulative_integrate("time")
    np.testing.assert_allclose(
        lost, areas.sel(time=[30_000, 2000]), atol=1e-2 if "smooth" in factory else 0.25
    )
    np.testing.assert_allclose(
        lost.sum("cause") + bs.rmst(few, [30_000, 2000], given=500) - lost["tau"], -500
    )
    table = bs.summary(fit, tau=3000)["estimate"].droplevel("of")
    assert table[["events, cause 1", "events, cause 3"]].tolist() == [57, 14]
    assert table["time lost to 3000, cause 3"] == bs.tidy(bs.time_lost(fit, 3000))["estimate"][1]


def test_tidy_has_a_row_for_each_value(veteran_fit):
    draws = bs.survival(veteran_fit, [30, 90], {"karno": [40, 80], "age": 60, "trt": 1})
    table = bs.tidy(draws, 0.8)
    assert table.columns.tolist() == ["curve", "time", "estimate", "lower", "upper", "follow_up"]
    assert table.iloc[1, :2].tolist() == ["karno=40", 90]
    np.testing.assert_allclose(
        table.iloc[1, 2:5].tolist(), np.quantile(draws[..., 0, 1], [0.5, 0.1, 0.9]), atol=1e-3
    )


def test_given_takes_a_value_for_each_row(veteran, veteran_fit):
    rows, given = veteran[:4], [50, 0, 10, 50]
    for ask in (
        lambda new, start: bs.survival(veteran_fit, [60, 90], new, given=start),
        lambda new, start: bs.rmst(veteran_fit, 100, new, given=start),
        lambda new, start: bs.quantile(veteran_fit, 0.2, new, given=start),
    ):
        alone = [ask(rows[k : k + 1], start) for k, start in enumerate(given)]
        np.testing.assert_allclose(ask(rows, given), np.concatenate(alone, axis=2))
    assert (bs.survival(veteran_fit, 20, rows, given=given)[..., [0, 3]] == 1).all()
    with pytest.raises(ValueError, match="one for each row"):
        bs.survival(veteran_fit, 20, rows, given=[1, 2])


@pytest.mark.parametrize(
    "factory", [partial(bs.models.beta_process, concentration=0.5), bs.models.smooth_hazard]
)
def test_a_frailty_plot_shows_the_average_over_clusters_and_says_so(factory):
    fit = quick(factory("Surv(time, status) ~ sex + frailty(id)", bs.datasets.load("kidney")), 400)
    women, times = {"sex": [2]}, np.linspace(0, 300, 601)
    average = bs.survival(fit, times, bs.AverageCluster(women))
    assert_mean((average - bs.survival(fit, times, women))[..., [100, 600]], 0)
    later = bs.survival(fit, times[100:], bs.AverageCluster(women), given=50)
    np.testing.assert_allclose(later, average[..., 100:] / average[..., 100])
    np.testing.assert_allclose(
        bs.rmst(fit, 300, bs.AverageCluster(women), given=50), later.integrate("time"), atol=0.25
    )
    path = bs.CovariatePath({"start": [0, 100], "sex": 2})
    np.testing.assert_allclose(bs.survival(fit, times, bs.AverageCluster(path)), average, atol=1e-9)
    for new, rows, words in (
        (False, bs.AverageCluster(women), "averaged over clusters"),
        (True, women, "in a new cluster"),
    ):
        plot = axes_of(bs.plot_survival(fit, women, new_cluster=new))[0]
        at, median = plot.lines[0].get_data()
        np.testing.assert_allclose(median, bs.tidy(bs.survival(fit, at, rows))["estimate"])
        assert words in plot.get_legend().get_title().get_text()


def test_every_plot_takes_axes():
    for module in (bs, bs.diagnostics):
        for name in (name for name in module.__all__ if name.startswith("plot_")):
            assert "ax" in inspect.signature(getattr(module, name)).parameters, name


@PAST_FOLLOW_UP
def test_plots_draw_in_the_axes_that_they_are_given(leukemia):
    fit = quick(bs.models.smooth_hazard("Surv(weeks, relapse) ~ arm", leukemia))
    figure, axes = plt.subplots(2, 3)
    for arm in ("6-MP", "placebo"):
        bs.plot_survival(fit, {"arm": arm}, ax=axes[0, 0], until=40)
    bs.plot_survival(fit, {"arm": "6-MP"}, ax=axes[:, 1])
    bs.plot_hazard(fit, ax=axes[0, 2])
    bs.plot_forest(fit, ax=axes[1, 0])
    found = bs.diagnostics.proportional_hazards(fit).plot(ax=axes[1, 2])
    assert plt.get_fignums() == [figure.number]
    assert found.viz["figure"].item() is figure
    assert all(plot.lines or plot.texts for plot in figure.axes)
    assert len({tuple(band.get_facecolor()[0]) for band in axes[0, 0].collections}) == 2
    assert [text.get_text() for text in axes[0, 0].get_legend().get_texts()].count(
        "End of follow-up"
    ) == 1
    with pytest.raises(ValueError, match="needs 1 axes"):
        bs.plot_hazard(fit, ax=axes)


@pytest.mark.parametrize("unit", [1e-4, 1, 1e4])
def test_ticks_of_the_proportional_hazards_plot_are_apart(veteran, unit):
    veteran["time"] = (
        np.where(veteran["time"] < 100, np.ceil(veteran["time"] / 60), veteran["time"]) * unit
    )
    fit = quick(bs.models.beta_process("Surv(time, status) ~ karno + age + trt", veteran))
    plot = axes_of(bs.diagnostics.proportional_hazards(fit).plot())[0]
    plot.figure.canvas.draw()
    boxes = [label.get_window_extent() for label in plot.get_xticklabels()]
    assert len(boxes) > 1
    assert all(left.x1 < right.x0 for left, right in pairwise(boxes))


def test_matched_sets_are_summarised_without_their_curves(veteran):
    frame = veteran[:136].assign(pair=np.arange(136) % 68)
    with silenced():
        fit = quick(bs.models.beta_process("Surv(time, status) ~ karno + strata(pair)", frame))
        asked = bs.summary(fit, tau=5)
    table = bs.summary(fit)["estimate"].droplevel("of")
    assert table.iloc[1:].to_dict() == {
        "strata": 68,
        "subjects": 136,
        "events": frame["status"].sum(),
    }
    assert len(asked.loc["RMST to 5"]) == 68
    assert asked["estimate"].iloc[0] == table["hazard ratio"]
