"""Data as users hold it gives the same result as clean data, or an error that names the cause."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from every_model import COX_FACTORIES, FACTORIES
from helpers import CLEAN, intake, quick
from hypothesis import given, settings
from hypothesis import strategies as st

import bnpsurv as bs

pytestmark = pytest.mark.quick

BAD_OUTCOMES = [
    ({"e": [1, 2, 1, 2, 1, 2]}, r"values 1, 2.*Surv\(t, e == 2\)"),
    ({"e": [0, 1, 2, 0, 1, 2]}, "values 0, 1, 2.*CompetingRisks"),
    ({"e": ["dead", "alive"] * 3}, "e == 'dead'"),
    ({"e": [1, None, 1, 0, 1, 1]}, r"'e' in 1 row \(position 1\).*drop"),
    ({"t": [1, 2, np.nan, np.nan, 5, 6]}, "'t' in 2 rows"),
    ({"g": ["a", "b", "", "b", "a", "b"]}, "'g' in 1 row"),
    ({"g": ["a", "b", "a ", "b", "a", "b"]}, "differ only in spaces"),
    ({"t": ["1,5", "2", "3", "4", "5", "6"]}, "'t' must be numeric.*decimal commas"),
    ({"t": pd.date_range("2020", periods=6)}, "dates or durations.*Timedelta"),
    ({"t": pd.to_timedelta(range(6), "D")}, "dates or durations"),
    ({"t": [1, -2, 3, 4, 5, 6]}, "'t' is negative.*position 1"),
    ({"t": [1, 2, np.inf, 4, 5, 6]}, "not finite.*position 2"),
    ({"t": [], "e": [], "g": []}, "no rows"),
    ({"t": [1, 2]}, "differ in length"),
]


@pytest.mark.parametrize(("change", "message"), BAD_OUTCOMES)
def test_every_model_refuses_bad_outcomes(change, message):
    for factory in (*FACTORIES.values(), bs.diagnostics.cox, bs.diagnostics.kaplan_meier):
        with pytest.raises(ValueError, match=message):
            factory("Surv(t, e) ~ g", CLEAN | change)


@pytest.mark.parametrize(
    ("formula", "change", "message"),
    [
        ("Surv(t, e == 2)", {"e": [1, 2, None, 2, 1, 2]}, "'e' in 1 row"),
        ("Surv(t, g == 2)", {}, "values like 'a', 'b', not 2"),
        ("Surv(t, x == 'a')", {}, "values like .*, not 'a'"),
        ("Surv(t, g != 'A')", {}, "no row matches.*'a', 'b', not 'A'"),
        ("Surv(t, g != 'A')", {"g": ["a"] * 6}, "no row matches"),
        ("Surv(t, (g == 'a') | ('B' == g))", {}, "not 'B'"),
        ("Surv(t, e) ~ isin(g, ['a', 'c'])", {}, "not 'c'"),
        ("Surv(t, e) ~ strata(g >= 'b')", {}, "by the alphabet"),
        ("Surv(t, e) ~ I(g >= 'b')", {}, "by the alphabet"),
        ("Surv(a, t, e)", {"a": [0, 3, 0, 0, 0, 0]}, "'t' is before 'a'"),
        ("Surv(a, t, e)", {"a": [1, 0, 0, 0, 0, 0]}, "never at risk"),
        ("Interval(t, r)", {"r": [2, 1, 4, 5, 6, 7]}, "'t' exceeds 'r'"),
        (
            "Interval(t, r)",
            {"t": [None, 2, 3, 4, 5, 6], "r": [None, 3, 4, 5, 6, 7]},
            "'t and r' in 1 row",
        ),
        ("Surv(t, e) ~ x + k", {"k": [0.1] * 6}, "'k' is constant"),
        ("Surv(t, e) ~ x + k", {"k": ["u"] * 6}, "'k' is constant"),
        ("Surv(t, e) ~ x + k", {"k": [2, 3, -1, 5, 1, 7]}, "'x', 'k' are collinear"),
        ("Surv(t, e) ~ g + strata(g)", {}, "collinear, with each other or with the strata"),
        ("Surv(t, e) ~ id", {"id": list("uvwxyz")}, "'id' has 6 levels.*identifier"),
        ("Surv(t, e) ~ k", {"k": ["1,5", "2,5", "3", "4", "5", "6"]}, "numbers as text"),
        ("Surv(t, e) ~ log(x)", {}, r"'log\(x\)' is infinite or undefined"),
        ("Surv(t, e) ~ age", {}, "'age', which is not a column"),
        ("Surv(t, e) ~ x:frailty(g)", {}, "term of its own"),
        ("Surv(t, e) ~ x | g", {}, "Cannot read"),
        ("Surv(t, e) ~ I(x - np.mean(x))", {}, "not allowed"),
        ("Surv(t, e) ~ x:cluster(g)", {}, "term of its own"),
        ("Surv(t, e) ~ I(__import__('os'))", {}, "not allowed"),
        ("Surv(t, e) ~ I(x * 9**9**9)", {}, "not allowed"),
        ("Surv(t, I(e).tofile('f'))", {}, "not allowed"),
        ("Surv(t, e) ~ x:log(t)", {}, "'t' is the outcome"),
        ("Surv(t, 0 < x < 2)", {}, "in parentheses"),
        ("Surv(t, e) ~ .", {}, "List the covariates"),
        ("t ~ x", {}, "not one of Surv"),
        ("CompetingRisks(t, g)", {}, "censoring code 0"),
    ],
)
def test_errors_name_the_cause(formula, change, message):
    with pytest.raises(ValueError, match=message):
        intake(formula, CLEAN | change)


def test_a_group_without_events_may_name_the_events_code():
    assert not intake("Surv(t, g == 'dead')", CLEAN | {"g": ["alive"] * 6}).outcome.status.any()


@pytest.mark.parametrize(
    "events",
    [
        np.array(CLEAN["e"], bool),
        np.array(CLEAN["e"], float),
        pd.array(CLEAN["e"], "Int64"),
        pd.array(CLEAN["e"], "boolean"),
        pd.array(CLEAN["e"], "int8[pyarrow]"),
        pd.array(np.array(CLEAN["e"], bool), "bool[pyarrow]"),
        pd.Categorical(CLEAN["e"], [1, 0]),
        pd.Categorical(list(map(str, CLEAN["e"]))),
        np.array(CLEAN["e"], object),
    ],
)
def test_event_types_agree(events):
    assert (
        intake("Surv(t, e)", pd.DataFrame(CLEAN | {"e": events})).outcome.status.tolist()
        == CLEAN["e"]
    )


@pytest.mark.parametrize(
    "hold",
    [
        pd.DataFrame,
        pl.DataFrame,
        lambda d: pl.DataFrame(d).with_columns(
            pl.col("g").cast(pl.Categorical), pl.col("e").cast(pl.Boolean)
        ),
        lambda d: pl.DataFrame(d).with_columns(
            pl.col("g").cast(pl.Enum(["a", "b", "c"])), pl.col("t").cast(pl.Float32)
        ),
        lambda d: pd.DataFrame(d).convert_dtypes(dtype_backend="pyarrow"),
        lambda d: pd.DataFrame(d, index=[5, 5, 1, 0, 2, 2]),
        lambda d: pd.DataFrame(d).assign(unused=[None, pd.Timestamp(0), 1, "x", None, None]),
        lambda d: d | {"x": pd.Series(d["x"], index=range(6, 0, -1))},
    ],
)
def test_frames_agree(hold):
    clean, held = (intake("Surv(t, e) ~ x + g", data) for data in (CLEAN, hold(CLEAN)))
    assert held.design.coefficients == ["x", "g[b]"]
    np.testing.assert_array_equal(held.rows.design, clean.rows.design)
    np.testing.assert_array_equal(held.outcome.upper, clean.outcome.upper)


def test_dropping_reports_and_keeps_positions():
    with pytest.warns(bs.DataWarning, match="Dropped 2 of 6 rows.*'e' in 1 row.*'x' in 1 row"):
        found = intake(
            "Surv(t, e) ~ x",
            CLEAN | {"e": [1, None, 1, 1, 0, 1], "x": [0, 1, 2, None, 4, 1]},
            missing="drop",
        )
    assert found.positions.tolist() == [0, 2, 4, 5]


def test_a_negated_event():
    found = intake("Surv(t, ~alive) ~ x", CLEAN | {"alive": np.array(CLEAN["e"]) == 0})
    assert found.outcome.status.tolist() == CLEAN["e"]


def test_interval_ends():
    found = intake(
        "Interval(l, r)", {"l": [0, None, 2, 2, 3, 1], "r": [1, 1, np.inf, None, 3, 2]}
    ).outcome
    assert found.time.tolist() == [0, 0, 2, 2, 3, 1]
    assert found.upper.tolist() == [1, 1, np.inf, np.inf, 3, 2]
    assert found.exact.tolist() == [False, False, False, False, True, False]


def test_awkward_names_need_no_renaming():
    data = CLEAN | {
        "ph.ecog": CLEAN["x"],
        "dose mg/dl": [1, 4, 2, 9, 3, 3],
        "âge": [5, 3, 8, 1, 1, 2],
        "lambda": [1, 2, 4, 8, 9, 3],
    }
    found = intake("Surv(t, e) ~ ph.ecog + log(`dose mg/dl`) + âge + sqrt(lambda)", data)
    assert found.design.coefficients == ["ph.ecog", "log(dose mg/dl)", "âge", "sqrt(lambda)"]


def test_an_id_factor_is_refused_before_it_is_coded():
    rows = np.arange(200_000)
    with pytest.raises(ValueError, match="200,000 levels"):
        intake("Surv(t) ~ C(id)", {"t": rows + 1.0, "id": rows})


@pytest.mark.parametrize(
    ("name", "formula", "message"),
    [
        (
            "beta",
            "Interval(a, t)",
            "beta_process does not support interval-.* These do: dirichlet_process",
        ),
        ("Pólya tree", "Surv(a, t, e)", "delayed entry. These do: .*beta_process"),
        ("observable Dirichlet", "Surv(a, t, e)", "delayed entry"),
        ("Dirichlet", "CompetingRisks(t, e)", "These do: .*observable_dirichlet"),
        ("sticks", "Surv(t, e) ~ frailty(g)", "frailty"),
        ("lognormal mixture", "Surv(t, e) ~ offset(x)", "offset"),
    ],
)
def test_unsupported_designs_name_the_models_that_support_them(name, formula, message):
    with pytest.raises(ValueError, match=message):
        FACTORIES[name](formula, CLEAN | {"a": [0.5] * 6})


def test_a_continuous_covariate_is_not_taken_for_groups(veteran):
    with pytest.raises(ValueError, match=r"'age' has 40 values.*Regression is in .*beta_process"):
        bs.models.dirichlet_process("Surv(time, status) ~ age", veteran)


def test_start_stop_rows_must_not_overlap():
    data = {"a": [0, 1], "b": [2, 3], "e": [0, 1], "id": [7, 7]}
    with pytest.raises(ValueError, match="overlap"):
        bs.models.beta_process("Surv(a, b, e)", data, subject="id")


@pytest.mark.parametrize("factory", COX_FACTORIES.values(), ids=COX_FACTORIES)
def test_censoring_at_entry_carries_no_information(factory):
    rows = {"a": [0, 0, 1.0], "b": [2, 3, 4.0], "e": [1, 0, 1]}
    more = {"a": [0, 0, 1, 2.5], "b": [2, 3, 4, 2.5], "e": [1, 0, 1, 0]}
    first, second = (
        bs.survival(quick(factory("Surv(a, b, e)", data)), [1, 3.5]) for data in (rows, more)
    )
    np.testing.assert_allclose(first, second, rtol=1e-12)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(
    st.lists(
        st.tuples(st.integers(0, 5), st.integers(1, 6), st.booleans(), st.sampled_from("ab")),
        min_size=1,
        max_size=25,
    ),
    st.sampled_from([1e-6, 0.1, 1.0, 1e9]),
    st.sampled_from([dict, pd.DataFrame, pl.DataFrame]),
)
def test_kaplan_meier_of_any_rows_in_any_unit_equals_a_direct_count(rows, unit, hold):
    entry, length, event, group = map(np.array, zip(*rows, strict=True))
    data = hold({"a": entry * unit, "b": entry * unit + length * unit, "e": event, "g": group})
    found = bs.diagnostics.kaplan_meier("Surv(a, b, e) ~ g", data)(np.arange(12) * unit)
    for curve, level in zip(found, np.unique(group), strict=True):
        own, times = group == level, np.arange(12)[:, None]
        deaths = (own & event & (entry + length == times)).sum(axis=1)
        at_risk = (own & (entry < times) & (entry + length >= times)).sum(axis=1)
        np.testing.assert_allclose(curve, np.cumprod(1 - deaths / at_risk.clip(1)))


def test_datasets_are_credited_and_explained():
    for name, rows in dict(
        cosmesis=95, heart=172, kidney=76, leukemia=42, melanoma=205, veteran=137
    ).items():
        frame = bs.datasets.load(name)
        assert len(frame) == rows
        assert all(word in bs.datasets.describe(name) for word in (*frame.columns, "R package"))
    with pytest.raises(ValueError, match="Choose from"):
        bs.datasets.load("lung")
