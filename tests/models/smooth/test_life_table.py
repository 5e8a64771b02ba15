import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from helpers import PAST_FOLLOW_UP, SIGMAS, quick, sample

import bnpsurv as bs

AGES = np.arange(40, 100)
TABLE = pd.DataFrame({"age": np.tile(AGES, 2), "sex": np.repeat(["f", "m"], 60)})
TABLE["hazard"] = np.where(TABLE["sex"] == "m", 4e-5, 2e-5) * np.exp(0.1 * TABLE["age"])
FORMULA = "Surv(years, dead) ~ x"


@pytest.fixture(scope="module")
def patients():
    """The excess hazard is 0.1 exp(−x / 2)."""
    rng, rows = np.random.default_rng(1), np.arange(3000)
    frame = pd.DataFrame(
        {"x": rows % 2, "sex": np.where(rows % 3, "m", "f"), "age": rng.uniform(55, 85, 3000)}
    )
    years = rng.exponential(10 * np.exp(frame["x"] / 2))
    for sex, rates in TABLE.groupby("sex"):
        totals, own = np.append(0, rates["hazard"].cumsum()[:-1]), frame[frame["sex"] == sex]
        reached = np.interp(own["age"], AGES, totals) + rng.standard_exponential(len(own))
        years[own.index] = np.minimum(
            years[own.index], np.interp(reached, totals, AGES) - own["age"]
        )
    return frame.assign(years=years.clip(max=10), dead=years < 10)


def test_the_excess_hazard_is_recovered(patients):
    fit = sample(bs.models.smooth_hazard(FORMULA, patients, background=TABLE))
    for draws, truth in (
        (fit["posterior"]["beta"], -0.5),
        (bs.relative_survival(fit, 5, {"x": 0}), np.exp(-0.5)),
        (bs.survival(fit, 5, {"x": 0}), (patients.query("x == 0")["years"] > 5).mean()),
    ):
        assert abs(draws.mean() - truth) < SIGMAS * draws.std()
    assert "excess hazard ratio" in bs.summary(fit).index
    assert not bs.diagnostics.bernstein_von_mises(fit).applies
    assert np.isfinite(bs.loo(fit).elpd)


@PAST_FOLLOW_UP
def test_units_order_and_saving_change_nothing(patients, tmp_path):
    few, row = patients.iloc[:200], {"x": 1, "age": 70.5, "sex": "m"}
    plain = quick(bs.models.smooth_hazard(FORMULA, few, background=TABLE, cure=True), 5)
    other = (
        pd.concat([TABLE, TABLE[:3].assign(sex="x")])
        .assign(blank=np.nan)
        .sample(frac=1, random_state=0)
    )
    other = bs.LifeTable(pl.from_pandas(other.rename(columns={"hazard": "rate"})), year=365.25)
    days = quick(
        bs.models.smooth_hazard("Surv(years * 365.25, dead) ~ x", few, background=other, cure=True),
        5,
    )
    days.to_netcdf(tmp_path / "fit.nc")
    found = bs.rmst(xr.load_datatree(tmp_path / "fit.nc"), np.inf, row) / 365.25
    np.testing.assert_allclose(found, bs.rmst(plain, np.inf, row), rtol=1e-3)
    with pytest.raises(ValueError, match="also needs a value for 'sex'"):
        bs.survival(plain, 1, {"x": 1, "age": 70})


@pytest.mark.parametrize(
    ("table", "words"),
    [
        (TABLE.drop(columns="hazard"), "needs one column 'hazard'"),
        (TABLE[:0], "no rows"),
        (TABLE.drop(columns="sex"), "repeats an age"),
        (TABLE.assign(country="here"), "'country', which the data lacks"),
        (TABLE[TABLE["sex"] == "m"], "no rates for the 'sex' of 1,000 rows"),
        (TABLE.assign(sex=TABLE["sex"].str.upper()), "share no value"),
        (TABLE[TABLE["age"] > 60], "starts at 61"),
        (TABLE[1:], "must start at the same age"),
        (TABLE.assign(hazard=-TABLE["hazard"]), "not negative"),
        (TABLE.assign(hazard=TABLE["hazard"].where(TABLE["age"] != 50)), "is missing in 2 rows"),
        (TABLE.assign(hazard=TABLE["hazard"] / 365.25), "rates per year"),
        (bs.LifeTable(TABLE, year=1 / 12), "Check its units"),
        (TABLE.assign(hazard=4 * TABLE["hazard"]), "healthier than the table"),
    ],
)
def test_a_table_that_cannot_be_right_is_refused(patients, table, words):
    with pytest.raises(ValueError, match=words):
        bs.models.smooth_hazard(FORMULA, patients, background=table)


def test_a_registry_is_not_part_of_the_default_mix_of_ages(patients):
    trial = patients[:300].assign(entry=0, age=56, sex="f", n=1)
    trial = trial.assign(left=trial["years"], right=trial["years"].where(trial["dead"]))
    registry = trial[:2].assign(entry=10, left=[10, 12], right=[12, np.inf], age=70, n=[900, 2000])
    rows, formula = pd.concat([trial, registry]), "Interval(entry, left, right) ~ x"
    fit = quick(bs.models.smooth_hazard(formula, rows, background=TABLE, counts="n"))
    named = bs.survival(fit, 8, {"x": 0, "age": 56, "sex": "f"})
    np.testing.assert_allclose(bs.survival(fit, 8, {"x": 0}), named, rtol=1e-4)
    assert bs.summary(fit, {"x": 0})["text"].iloc[-1].endswith("for the pooled mix of age and sex")


def test_an_age_that_is_brought_up_to_date_is_refused(patients):
    first = patients[patients["years"] > 1].reset_index()
    split = pd.concat(
        [first.assign(start=0, years=1, dead=False), first.assign(start=1, age=first["age"] + 1)]
    )
    with pytest.raises(ValueError, match="'age' changes within a subject"):
        bs.models.smooth_hazard(
            "Surv(start, years, dead)", split, background=TABLE, subject="index"
        )


def test_a_table_for_days_beside_times_in_years_is_noticed(patients):
    with pytest.warns(bs.DataWarning, match="lasts 0.027 years"):
        bs.models.smooth_hazard(FORMULA, patients, background=bs.LifeTable(TABLE, year=365.25))
