"""Bands, contrasts, standardised curves, tables and plots."""

import arviz as az
import numpy as np
import pytest
import xarray as xr
from every_model import FACTORIES
from helpers import axes_of, quick, sample

import bnpsurv as bs

ARMS = {"arm": ["6-MP", "placebo"]}


@pytest.fixture
def fit(leukemia):
    return sample(bs.models.beta_process("Surv(weeks, relapse) ~ arm", leukemia))


def test_a_band_is_equal_tailed_and_takes_infinite_draws():
    values = np.append(np.arange(1.0, 901), np.full(101, np.inf))
    bounds = bs.band(xr.DataArray(values[None, :, None], dims=("chain", "draw", "curve")))
    assert bounds.dims == ("curve", "bound")
    assert bounds.values.tolist() == [[26, np.inf]]
    assert bounds.attrs["prob"] == 0.95


def test_a_simultaneous_band_holds_95_percent_of_new_paths(veteran):
    fit = sample(bs.models.beta_process("Surv(time, status) ~ karno", veteran), 8000)
    paths = bs.survival(fit, np.arange(1, 500, 2), {"karno": [40, 80]})

    def held(**options):
        lower, upper = bs.band(paths.isel(chain=[0]), **options).transpose("bound", ...)
        return ((paths[1] >= lower) & (paths[1] <= upper)).all("time").mean("draw").values

    # The band and the share each have the error of 8,000 draws.
    np.testing.assert_allclose(
        held(simultaneous=True), 0.95, atol=4 * np.sqrt(2 * 0.95 * 0.05 / 8000)
    )
    assert (held() < 0.8).all()


def test_contrasts_are_draw_by_draw(fit):
    areas = bs.rmst(fit, 20, ARMS)
    difference = bs.contrast(areas, "arm=placebo")
    assert difference["curve"].values.tolist() == ["arm=6-MP − arm=placebo"]
    np.testing.assert_array_equal(difference[..., 0], areas.values[..., 0] - areas.values[..., 1])
    ratio = bs.contrast(np.log(bs.survival(fit, 10, ARMS)), ratio=True)
    np.testing.assert_allclose(ratio, np.exp(fit["posterior"]["beta"]))


def test_a_population_is_the_mean_of_its_members(veteran, monkeypatch):
    fit = quick(
        bs.models.beta_process(
            "Surv(time, status) ~ karno + trt + strata(celltype)", veteran, concentration=0.5
        )
    )
    direct = [bs.survival(fit, [30, 90], veteran.assign(trt=arm)).mean("curve") for arm in (1, 2)]
    monkeypatch.setattr(bs.posterior.evaluate, "_BATCH_VALUES", 10)
    for population in (
        bs.Population(vary={"trt": [1, 2]}),
        bs.Population(veteran, {"trt": [1, 2]}),
    ):
        np.testing.assert_allclose(bs.survival(fit, [30, 90], population), np.stack(direct, axis=2))
    with pytest.raises(ValueError, match="not the average"):
        bs.quantile(fit, 0.5, population)


def test_a_huge_request_is_refused_and_a_table_works_in_chunks(veteran_fit, monkeypatch):
    rows = {"karno": np.linspace(10, 90, 10_000), "age": 60, "trt": 1}
    with pytest.raises(
        ValueError, match=r"2,000 draws × 10,000 curves × 1,000 values.*160.0 GB.*survival_table"
    ):
        bs.survival(veteran_fit, np.arange(1000), rows)
    few = rows | {"karno": [20, 50, 80]}
    monkeypatch.setattr(bs.posterior.tables, "_CHUNK_VALUES", 1)
    table = bs.survival_table(veteran_fit, [30, 90], few)
    draws = bs.survival(veteran_fit, [30, 90], few)
    np.testing.assert_allclose(table["mean"], draws.mean(("chain", "draw")))
    np.testing.assert_allclose(table["upper"], bs.band(draws).sel(bound="upper"))


@pytest.mark.quick
def test_the_summary(fit):
    table, beta = bs.summary(fit, ARMS, tau=23), fit["posterior"]["beta"]
    ratio = table.loc["hazard ratio", "arm[placebo]"]
    np.testing.assert_allclose(ratio[["lower", "upper"]].astype(float), np.exp(bs.band(beta)[0]))
    assert ratio["P(HR < 1)"] == (beta < 0).mean()
    assert table.loc["events", "estimate"].tolist() == [9, 21]
    assert table.loc[("median", "arm=6-MP"), "text"].endswith("to not reached)")
    assert table.loc[("median", "arm=placebo"), "estimate"] == 8
    rare = sample(
        bs.models.dirichlet_process("Surv(t, e)", {"t": range(1, 41), "e": [1] * 3 + [0] * 37})
    )
    assert bs.summary(rare).loc[("median", "all"), "text"].startswith("not reached")


@pytest.mark.filterwarnings("ignore:Dataset.to_array is deprecated")
def test_arviz_reads_the_fit(fit):
    assert az.summary(fit, var_names="beta").index.tolist() == ["beta[arm[placebo]]"]
    beta = fit["posterior"]["beta"].values[..., 0]
    traces = axes_of(az.plot_trace(fit, var_names="beta"))[0].lines
    np.testing.assert_array_equal([line.get_ydata() for line in traces], beta)
    forest = axes_of(az.plot_forest(fit, var_names="beta", combined=True, point_estimate="mean"))
    assert forest[-1].collections[-1].get_offsets()[0, 0] == pytest.approx(beta.mean())


@pytest.mark.quick
def test_the_plot_shows_the_posterior_the_classical_estimate_and_those_at_risk(fit, leukemia):
    main, table = bs.plot_survival(fit, ARMS, paths=3).viz["figure"].item().axes
    lines = {line.get_label(): line for line in main.lines}
    times, median = lines["arm=placebo"].get_data()
    np.testing.assert_allclose(
        median,
        bs.survival(fit, times, ARMS)[:, :, 1].quantile(0.5, ("chain", "draw"), method="lower"),
    )
    times, dashed = next(line for line in main.lines if line.get_linestyle() == "--").get_data()
    np.testing.assert_allclose(
        dashed, bs.diagnostics.kaplan_meier("Surv(weeks, relapse) ~ arm", leukemia)(times)[0]
    )
    assert [text.get_text() for text in table.texts[:3]] == ["21", "21", "15"]
    assert "95% pointwise" in main.get_legend().get_title().get_text()


@pytest.mark.parametrize("name", FACTORIES)
def test_every_model_plots_with_any_label(leukemia, name):
    leukemia["_arm"] = leukemia["arm"].map({"6-MP": r"$5 \or $6", "placebo": "<b>x</b>"})
    fit = quick(FACTORIES[name]("Surv(weeks, relapse) ~ _arm", leukemia))
    rows = {"_arm": leukemia["_arm"].unique()}
    for plot in (bs.plot_survival, bs.plot_cumulative_hazard):
        figure = plot(fit, rows, given=2).viz["figure"].item()
        figure.canvas.draw()  # fails on bad mathtext
        assert len(figure.axes[0].get_legend().get_texts()) == 3
    assert "<b>x" not in bs.summary(fit, rows).to_html()


def test_other_overlays(veteran_fit):
    melanoma = quick(
        bs.models.observable_dirichlet(
            "CompetingRisks(days, status, censored=2)", bs.datasets.load("melanoma")
        )
    )
    cosmesis = quick(
        bs.models.dirichlet_process("Interval(lower, upper) ~ treat", bs.datasets.load("cosmesis"))
    )
    plots = {
        "Aalen–Johansen": bs.plot_cumulative_incidence(melanoma),
        "Turnbull": bs.plot_survival(cosmesis),
        "Cox estimate": bs.plot_survival(veteran_fit, simultaneous=True, prob=0.8),
    }
    for name, plot in plots.items():
        legend = next(
            axes.get_legend() for axes in plot.viz["figure"].item().axes if axes.get_legend()
        )
        assert legend.get_texts()[-1].get_text() == name


def test_a_curve_at_the_reference_covariates_says_so(veteran):
    for terms, first, noted in (
        ("karno", "reference", True),
        ("karno + strata(trt)", "trt=1", True),
        ("strata(trt)", "trt=1", False),
    ):
        fit = quick(bs.models.beta_process(f"Surv(time, status) ~ {terms}", veteran))
        assert ("reference" in bs.summary(fit).loc[("median", first), "text"]) == noted
        legend = bs.plot_survival(fit).viz["figure"].item().axes[0].get_legend()
        assert ("reference" in legend.get_title().get_text()) == noted


def test_rows_that_happen_to_match_a_continuous_covariate_are_no_group(veteran):
    fit = quick(bs.models.beta_process("Surv(time, status) ~ karno", veteran))
    rows = {"karno": [60]}
    assert bs.summary(fit, rows).loc["subjects", "estimate"].to_dict() == {"all": 137}
    (plot,) = bs.plot_survival(fit, rows).viz["figure"].item().axes
    assert plot.get_legend().get_texts()[-1].get_text() == "Cox estimate"
