"""Frames from other software's files give what the clean frame gives, or ask."""

import re
import struct

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest
import xarray as xr
from every_model import FACTORIES
from helpers import CLEAN, intake, quick
from pyarrow import parquet

import bnpsurv as bs

FORMULA = "Surv(time, status == 1) ~ celltype + age + dose + strata(prior)"


def through_transport(frame, path):
    pyreadstat.write_xport(frame, path, file_format_version=5)
    return pd.read_sas(path, format="xport", encoding=None)


def through_stata(frame, path):
    frame.astype({"dose": "float32", "celltype": "category"}).to_stata(path, write_index=False)
    return pd.read_stata(path)


def through_spss(frame, path):
    codes, levels = pd.factorize(frame["celltype"], sort=True)
    labels = {"celltype": dict(enumerate(levels))}
    pyreadstat.write_sav(frame.assign(celltype=codes), path, variable_value_labels=labels)
    return pd.read_spss(path)


def through_excel(frame, path):
    frame.reindex([*frame.index[:9], -1, -2, *frame.index[9:]]).to_excel(
        path, index=False, engine="openpyxl"
    )
    return pd.read_excel(path)


def through_parquet(read):
    def through(frame, path):
        frame.astype({"dose": "float32", "celltype": "category"}).to_parquet(path)
        return read(path)

    return through


@pytest.mark.parametrize(
    "through",
    [
        through_transport,
        through_stata,
        through_spss,
        through_excel,
        through_parquet(pd.read_parquet),
        through_parquet(lambda path: pd.read_parquet(path, dtype_backend="pyarrow")),
        through_parquet(lambda path: pd.read_parquet(path, dtype_backend="numpy_nullable")),
        through_parquet(pl.read_parquet),
        through_parquet(parquet.read_table),
    ],
)
def test_a_file_gives_the_clean_fit(veteran, through, tmp_path):
    veteran = veteran.assign(dose=veteran["karno"] / 100)
    held = through(veteran, tmp_path / "data")
    clean, found = (quick(bs.models.beta_process(FORMULA, data), 10) for data in (veteran, held))
    assert set(found["posterior"]["coef"].values) == set(clean["posterior"]["coef"].values)
    first, second = (bs.diagnostics.cox(FORMULA, data).log_likelihood for data in (veteran, held))
    assert second == pytest.approx(first, rel=1e-12)
    np.testing.assert_allclose(
        bs.rmst(found, 100, bs.Population(held)), bs.rmst(clean, 100, bs.Population()), rtol=1e-6
    )


def test_zero_in_a_transport_file_is_zero(tmp_path):
    frame = through_transport(pd.DataFrame(CLEAN).eval("CNSR = 1 - e"), tmp_path / "adtte.xpt")
    assert intake("Surv(t, CNSR == 0)", frame).outcome.status.tolist() == CLEAN["e"]


def test_an_spss_number_with_a_label_for_missing_stays_a_number(tmp_path):
    frame = pd.DataFrame(CLEAN | {"x": [*CLEAN["x"][:5], 999]})
    codes = {"variable_value_labels": {"x": {999: "unknown"}}, "missing_ranges": {"x": [999]}}
    pyreadstat.write_sav(frame, tmp_path / "data.sav", **codes)
    with pytest.warns(bs.DataWarning, match="'x' in 1 row"):
        found = intake("Surv(t, e) ~ x", pd.read_spss(tmp_path / "data.sav"), missing="drop")
    assert found.rows.design.tolist() == [CLEAN["x"][:5]]


def test_a_code_for_missing_among_numbers_is_not_a_level():
    with pytest.raises(ValueError, match="numbers as text: '1', '2', 'NA'"):
        intake("Surv(t, e) ~ g", CLEAN | {"g": ["1", "2", "NA"] * 2})


def test_bytes_are_text():
    data = CLEAN | {"s": [b"Dead", b"Alive", b"Dead", b"Dead", b"", b"Dead"]}
    with pytest.warns(bs.DataWarning, match="'s' in 1 row"):
        found = intake("Surv(t, s == 'Dead') ~ strata(s)", data, missing="drop")
    assert (found.outcome.status.tolist(), found.strata) == ([1, 0, 1, 1, 1], ["s=Alive", "s=Dead"])
    with pytest.raises(ValueError, match=r"not UTF-8.*encoding="):
        intake("Surv(t, e) ~ g", CLEAN | {"g": ["é".encode("latin-1"), b"a"] * 3})


@pytest.mark.parametrize("levels", [["low", "high", "mid"], [30, 10, 20]])
@pytest.mark.parametrize("hold", [lambda t: t, lambda t: t.to_pandas(types_mapper=pd.ArrowDtype)])
def test_an_arrow_dictionary_is_a_categorical(levels, hold):
    table = pa.table(CLEAN | {"g": pa.DictionaryArray.from_arrays([2, 1, 0, 0, 1, 2], levels)})
    assert intake("Surv(t, e) ~ g", hold(table)).design.coefficients == [
        f"g[{k}]" for k in levels[1:]
    ]


def test_the_missing_values_of_stata_are_missing(tmp_path):
    path = tmp_path / "data.dta"
    x = np.array([0.1, 12345, 0.3, np.nan, 0.7, 0.2], np.float32)
    pd.DataFrame(CLEAN | {"x": x}).to_stata(path)
    path.write_bytes(path.read_bytes().replace(struct.pack("<f", 12345), b"\x00\x08\x00\x7f"))
    frame = pd.read_stata(path, convert_missing=True)
    assert str(frame["x"][1]) == ".a"
    with pytest.warns(bs.DataWarning, match="'x' in 2 rows"):
        found = intake("Surv(t, e) ~ x", frame, missing="drop")
    assert found.rows.design.tolist() == [[0.1, 0.3, 0.7, 0.2]]


IDS = 2**60 + np.arange(76) // 2


@pytest.mark.parametrize(
    "ids", [IDS, IDS.astype(np.uint64) + 2**63, [10**30 + int(i) for i in IDS], pd.Categorical(IDS)]
)
def test_long_identifiers_stay_apart(ids, tmp_path):
    kidney = bs.datasets.load("kidney").assign(id=ids)
    assert len(intake("Surv(time, status) ~ frailty(id)", kidney).design.clusters) == 38
    quick(bs.models.beta_process("Surv(time, status) ~ strata(id)", kidney[:20]), 3).to_netcdf(
        tmp_path / "fit.nc"
    )
    fit = xr.load_datatree(tmp_path / "fit.nc")
    one = bs.survival(fit, 5, {"id": [int(ids[6])]})
    assert one["curve"].item() == f"id={ids[6]}"
    xr.testing.assert_equal(one, bs.survival(fit, 5).isel(curve=[3]))


@pytest.mark.parametrize("hold", [dict, pl.DataFrame, lambda d: pa.table(d)])
def test_a_missing_value_does_not_round_long_identifiers(hold):
    data = hold(CLEAN | {"id": [*IDS[:5].tolist(), None]})
    with pytest.warns(bs.DataWarning):
        assert intake("Surv(t, e) ~ frailty(id)", data, missing="drop").design.clusters == [
            *IDS[:5:2]
        ]


@pytest.mark.parametrize("term", ["strata(id)", "frailty(id)", "C(id)"])
@pytest.mark.parametrize(
    ("ids", "message"),
    [([1e18, 2e18] * 3, "rounded to one"), ([0.3, 0.1 + 0.2] * 3, "rounding error")],
)
def test_floats_that_cannot_tell_groups_apart_are_refused(term, ids, message):
    with pytest.raises(ValueError, match=message):
        intake(f"Surv(t, e) ~ {term}", CLEAN | {"id": ids})


@pytest.mark.parametrize(("kind", "origin"), [(np.float32, 60), (np.float64, 1.7e9)])
@pytest.mark.parametrize("durations", [[0.5, 1, 2.5, 7.1], [1 / 12, 2 / 12, 1 / 52, 4]])
def test_a_difference_is_tied_at_the_precision_of_its_parts(kind, origin, durations):
    entry, length = origin + np.random.default_rng(0).uniform(0, 30, 400), np.tile(durations, 100)
    data = {"a": entry.astype(kind), "b": (entry + length).astype(kind)}
    found = intake("Surv(b - a)", data).outcome.time
    assert len(np.unique(found)) == 4
    np.testing.assert_allclose(found, length, atol=2 * np.spacing(kind(origin + 40)))
    assert (found[length == 2.5] == 2.5).all()


def test_dense_times_are_not_chained_into_one():
    entry = np.full(20_000, 60.1, np.float32)
    data = {"a": entry, "b": (61 + np.arange(20_000) * 4e-6).astype(np.float32)}
    exact = data["b"].astype(float) - entry
    np.testing.assert_allclose(intake("Surv(b - a)", data).outcome.time, exact, atol=2e-5)


def test_a_step_is_not_taken_for_rounding_error():
    data = {"a": np.float32([0.5, 1.5, 0.25, 0.5]), "b": np.float32([2.5, 4.5, 1.5, 9.5])}
    assert intake("Surv(floor(b - a))", data).outcome.time.tolist() == [2, 3, 1, 9]


@pytest.mark.parametrize("hold", [pd.DataFrame, pl.DataFrame, dict])
def test_empty_rows_are_passed_over_unless_another_column_has_a_value(hold):
    data = {name: [None, *values, None] for name, values in CLEAN.items()} | {"note": [" "] * 8}
    assert intake("Surv(t, e) ~ g", hold(data)).positions.tolist() == [1, 2, 3, 4, 5, 6]
    with pytest.raises(ValueError, match=r"'t' in 1 row \(position 7\)"):
        intake("Surv(t, e) ~ g", hold(data | {"note": [""] * 7 + ["lost"]}))


@pytest.mark.parametrize("kind", [object, "string[python]", "string[pyarrow]"])
@pytest.mark.parametrize(
    "twin",
    [
        "placebo.",
        "placebo\tmore",
        "**placebo**",
        "<b>placebo</b>",
        "pla\tcebo",
        "placebo\0",
        "pla\0cebo",
        "\ufeffPlacebo",
        '"placebo"',
    ],
)
def test_a_near_twin_among_levels_is_named(twin, kind):
    levels = pd.Series(["placebo", "drug", twin] * 2, dtype=kind)
    with pytest.raises(ValueError, match=re.escape(f"'placebo' and {twin!r}")):
        intake("Surv(t, e) ~ g", CLEAN | {"g": levels})


@pytest.mark.parametrize(
    "levels",
    [["ER+", "ER-", "<1.5", ">1.5", "1 11", "11 1"], ["A", "A*", "15", "1.5", "x\nb", "x\nc"]],
)
def test_levels_that_differ_by_a_sign_are_not_twins(levels):
    assert len(intake("Surv(t, e) ~ strata(g)", CLEAN | {"g": levels}).strata) == 6


@pytest.mark.parametrize("header", ["X", " x ", "\ufeffx"])
def test_a_near_twin_among_headers_is_named(header):
    data = CLEAN | {f"other {index}": CLEAN["x"] for index in range(40)} | {header: CLEAN["x"]}
    del data["x"]
    with pytest.raises(ValueError, match=re.escape(f"Did you mean {header!r}")):
        intake("Surv(t, e) ~ x", data)


def test_a_misspelt_cluster_column_is_not_taken_for_a_new_cluster():
    fit = quick(bs.models.beta_process("Surv(t, e) ~ frailty(g)", CLEAN), 3)
    with pytest.raises(ValueError, match="has 'G', but the model's column is 'g'"):
        bs.survival(fit, 2, {"G": "a"})


@pytest.mark.parametrize("name", ["CNSR", "censored", "is_censored", "osCens", "PFSCNSR", "alive"])
@pytest.mark.parametrize("codes", [[0, 1, 0, 0, 1, 0], [0, 1, 0, 0, 2, 0], [False, True] * 3])
def test_a_flag_of_censoring_is_not_taken_for_the_event(name, codes):
    data = CLEAN | {name: codes}
    for factory in (*FACTORIES.values(), bs.diagnostics.kaplan_meier):
        with pytest.raises(ValueError, match=rf"event: Surv\(t, {name} == 0\)"):
            factory(f"Surv(t, {name})", data)
    with pytest.raises(ValueError, match="censored="):
        intake(f"CompetingRisks(t, {name})", data)
    assert intake(f"Surv(t, {name} == 0)", data).outcome.status.tolist() == [not c for c in codes]


@pytest.mark.parametrize("name", ["uncensored", "not_censored", "licensed", "census_death"])
def test_other_names_are_taken_as_the_event(name):
    assert (
        intake(f"Surv(t, {name})", CLEAN | {name: CLEAN["e"]}).outcome.status.tolist() == CLEAN["e"]
    )
