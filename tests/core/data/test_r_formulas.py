"""A formula from R gives R's answer, or an error with our equivalent."""

import numpy as np
import pandas as pd
import pytest
from helpers import CLEAN, assert_same_mean, intake, quick, sample

import bnpsurv as bs

pytestmark = pytest.mark.quick

# coef(coxph(formula, data)), from R's survival 3.5-3.
FROM_R = [
    (
        "veteran",
        "Surv(time, status) ~ factor(trt == 2) / karno + (age > 60) * diagtime",
        [1.1166, 0.0341761, -0.00373034, -0.0239487, -0.0398812, 0.0141381],
    ),
    (
        "veteran",
        "Surv(time, status) ~ C(factor(celltype), contr.treatment(4, base = 2))",
        [0.917568, 0.771108, -0.230146],
    ),
    (
        "veteran",
        'Surv(time, status) ~ factor(trt, levels = 2:1) + I(factor(prior) == "10")',
        [-0.0260846, -0.14474],
    ),
    (
        "veteran",
        "survival::Surv(time = time, event = status == 1) ~ splines::ns(age, df = 3) + trt",
        [0.0414915, -1.45864, 0.918132, 0.0868],
    ),
    (
        "veteran",
        "Surv(time, status == 1 & time < 400) ~ "
        "pmin(karno, 70) + pmax(age, 50, karno) + (age > 65)",
        [-0.0366755, -0.0105403, 0.0872485],
    ),
    (
        "veteran",
        "Surv(time, !(status == 0)) ~ karno + I(karno^2) + factor(prior) + offset(age / 50)",
        [-0.0439942, 0.00011938, -0.0145317],
    ),
    ("veteran", "Surv(time, status) ~ karno:strata(trt)", [-0.0234811, -0.0420067]),
    (
        "veteran",
        "Surv(time, status) ~ age + karno * strata(trt, prior)",
        [-0.00682073, -0.0168241, -0.0389442, -0.0214371, -0.0375779],
    ),
    (
        "veteran",
        "Surv(time, status) ~ karno %in% celltype",
        [-0.0229506, -0.0358926, -0.0285922, -0.0417923],
    ),
    (
        "veteran",
        'Surv(time, status) ~ as.factor(trt) / karno + I(celltype %in% c("adeno", "smallcell"))',
        [1.21825, 0.761235, -0.0201757, -0.0362436],
    ),
    (
        "veteran",
        "Surv(time, status) ~ (karno + age + trt)^2 - karno:age",
        [-0.00820296, 0.00441407, 1.44707, -0.0164801, -0.00523686],
    ),
    (
        "veteran",
        'Surv(time, status) ~ relevel(factor(celltype), ref = "large") + relevel(factor(prior), 2)',
        [0.92735, 0.775888, -0.23246, -0.0436166],
    ),
    (
        "veteran",
        'Surv(time, status) ~ ifelse(karno > 60, "good", "poor") + cut(age, c(0, 55, 65, Inf))',
        [0.794301, 0.175647, 0.209419],
    ),
    (
        "veteran",
        "Surv(time, status) ~ poly(age, 2, raw = TRUE) + log(diagtime, 2) + I(-2^2 * karno %/% 30)",
        [-0.0793716, 0.000705962, -0.0357728, 0.222789],
    ),
    (
        "veteran",
        "Surv(time, status) ~ bs(age, knots = 55, Boundary.knots = c(30, 85))",
        [-0.996065, -2.40641, -0.101489, -0.330659],
    ),
    (
        "veteran",
        "Surv(time, status) ~ ns(karno, knots = c(40, 70), Boundary.knots = c(20, 90))",
        [-1.49255, -3.37527, -1.71254],
    ),
    (
        "veteran",
        "Surv(time, status) ~ interaction(trt, prior) + I((age > 60) + (karno < 50))",
        [0.185571, 0.143473, -0.127407, 0.601186],
    ),
    (
        "veteran",
        "Surv(time, status) ~ "
        'factor(prior, c(10, 0), c("y", "n")) + C(factor(celltype), contr.sum)',
        [-0.0436166, 0.559656, -0.367695, 0.408193],
    ),
    (
        "heart",
        "Surv(start, stop, event) ~ (age + surgery) * transplant",
        [0.0139091, -0.54654, 0.119504, 0.0346143, -0.292951],
    ),
    (
        "heart",
        'Surv(time = start, time2 = stop, event, type = "counting") ~ scale(age) + poly(year, 2)',
        [0.248368, -3.80815, 2.38411],
    ),
]


@pytest.mark.parametrize(("study", "formula", "expected"), FROM_R)
def test_coefficients_are_those_of_r(study, formula, expected):
    found = bs.diagnostics.cox(formula, bs.datasets.load(study))
    errors = np.abs(found.coef - expected) / found.table["se"]
    assert errors.max() < 1e-4  # six digits, of up to ten standard errors


@pytest.mark.parametrize(("study", "formula"), [case[:2] for case in FROM_R])
def test_a_new_row_alone_is_coded_as_it_was_in_the_data(study, formula):
    frame = bs.datasets.load(study)
    found = intake(formula, frame)
    for row in (0, 70, len(frame) - 1):
        columns = bs.core.data.frames.Frame(frame.iloc[[row]]).read(found.columns)
        alone = found.design.code(columns, 1)
        np.testing.assert_allclose(alone.design, found.rows[[row]].design, atol=1e-12)
        assert (alone.stratum, alone.offset) == (found.rows.stratum[row], found.rows.offset[row])


def test_a_natural_spline_goes_on_as_a_line(veteran):
    design = intake("Surv(time, status) ~ ns(age, 3)", veteran).design
    beyond = design.code({"age": np.array([81.0, 91, 101])}, 3).design
    np.testing.assert_allclose(np.diff(beyond, 2), 0, atol=1e-12)
    assert np.abs(np.diff(beyond)).min() > 0.01


def test_an_effect_by_stratum_does_not_depend_on_the_origin(veteran):
    formula, rows = "Surv(time, status) ~ karno:strata(trt)", {"karno": 40, "trt": [1, 2]}
    near, far = (
        sample(bs.models.beta_process(formula, veteran.assign(karno=veteran["karno"] + shift)))
        for shift in (0, 2000)
    )
    assert near["posterior"]["coef"].values.tolist() == [f"karno:strata(trt)[{g}]" for g in (1, 2)]
    assert_same_mean(near["posterior"]["beta"], far["posterior"]["beta"])
    assert_same_mean(bs.survival(near, 50, rows), bs.survival(far, 50, rows | {"karno": 2040}))
    means = veteran.groupby("trt", as_index=False)["karno"].mean()
    np.testing.assert_allclose(bs.survival(near, 50), bs.survival(near, 50, means))


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("Surv(l, r, type = 'interval2')", "Interval(l, r)"),
        ("Surv(a, b, k, type = 'interval')", "Interval(l, r)"),
        ("Surv(a, e, type = 'left')", "Interval(a * e, a)"),
        ("Surv(a, factor(k))", "CompetingRisks(a, k)"),
        ("Surv(a, k, type = 'mstate')", "CompetingRisks(a, k)"),
        ("Surv(a, factor(e))", "Surv(a, e)"),
        ("Surv(event = e, a)", "Surv(a, e)"),
        ("Surv(ifelse(k == 2, r, l), e)", "Surv(a, e)"),
        ("Surv(pmin(l, r, na.rm = TRUE), e)", "Surv(a, e)"),
    ],
)
def test_outcomes_mean_what_they_do_in_r(theirs, ours):
    data = {"l": [1, 2, None, 4], "r": [None, 2, 3, 5], "e": [1, 0, 1, 1]}
    data |= {"a": [1, 2, 3, 4], "b": [None, None, 9, 5], "k": [0, 1, 2, 3]}
    first, second = (vars(intake(formula, data).outcome) for formula in (theirs, ours))
    np.testing.assert_equal(first, second)


@pytest.mark.parametrize(
    "term", ["frailty(g, dist = 'gaussian')", "frailty.gaussian(g)", "(1 | g)"]
)
def test_a_normal_frailty_has_several_spellings(term):
    assert intake(f"Surv(t, e) ~ x + {term}", CLEAN).design.clusters == ["a", "b"]


def test_the_extreme_of_three_columns_leaves_them_alone():
    frame = pd.DataFrame(CLEAN).assign(a=[9, 0, 0, 0, 0, 0.0], c=[0, 0, 7, 0, 0, 1.0])
    found = intake("Surv(t, e) ~ maximum(a, x, c) + c", frame)
    assert found.rows.design.tolist() == [[9, 1, 7, 2, 0, 3], [0, 0, 7, 0, 0, 1]]


@pytest.mark.parametrize(
    ("terms", "advice"),
    [
        ("pspline(x, df = 4)", r"Write ns\(x, df=4\)"),
        ("x + tt(x)", r"tv\(x, cuts"),
        ("frailty(g, dist = 'gamma')", "The frailty is normal"),
        ("ridge(x, theta = 1)", "coef_sd"),
        ("I(x - mean(x))", r"center\(x\)"),
        ("i.g", r"C\(g\)"),
        (".", "which are x, g"),
        ("x + x^2", r"write I\(x\^2\)"),
        ("x + x**2", r"write I\(x \*\* 2\)"),
        ("x * x", r"write I\(x \* x\)"),
        ("x:x", r"write I\(x \* x\)"),
        ("x / 10", r"write I\(x / 10\)"),
        ("x - 5", r"write I\(… - 5\)"),
        ("x - e", r"write I\(… - e\)"),
        ("g + x > 1", "takes in a whole sum"),
        ("exp(x, x)", "too many positional arguments. exp takes x"),
        ("log(x + 2, x)", "base must be one number"),
        ("maximum(x, 1, out=x)", "unexpected keyword argument 'out'"),
        ("as.numeric(factor(x))", "position of each level"),
        ("relevel(g, 'c')", "not one of the levels a, b"),
        ("factor(g, levels = c('a'))", "value b, which levels= does not list"),
        ("cut(x, c(0, 1, 5))", "no value in 2 rows"),
        ("isin(x, x)", "list of values written out"),
        ("x:(g == 'a')", r"factor\(g == 'a'\) for an effect in both.*as.numeric"),
        ("C(g, contr.treatment(2))", "is for 2 levels"),
        ("x + T", "Did you mean 't'"),
    ],
)
def test_the_error_gives_our_equivalent(terms, advice):
    with pytest.raises(ValueError, match=advice):
        intake(f"Surv(t, e) ~ {terms}", CLEAN)


def test_a_missing_value_in_the_chosen_branch_is_missing():
    with pytest.raises(ValueError, match=r"'a' in 1 row \(position 2\)"):
        intake("Surv(ifelse(e == 1, a, t), e)", CLEAN | {"a": [1, None, None, 4, None, 6]})


def test_a_factor_as_the_event_must_show_which_level_is_censoring():
    with pytest.raises(ValueError, match=r"CompetingRisks\(days, status, censored=1\)"):
        intake("Surv(days, factor(status))", bs.datasets.load("melanoma"))


@pytest.fixture
def epochs(veteran):
    parts = [
        veteran.assign(start=start, stop=veteran["time"].clip(upper=stop), epoch=epoch)
        for epoch, (start, stop) in enumerate([(0, 90), (90, 180), (180, 1000)], start=1)
    ]
    return pd.concat(parts).query("stop > start").eval("event = status * (stop == time)")


@pytest.mark.parametrize("fit", [bs.diagnostics.cox, bs.models.beta_process])
def test_a_period_has_no_effect_of_its_own(epochs, fit):
    with pytest.raises(ValueError, match=r"No risk set can identify 'C\(epoch\)\[2\]', '[^']*3]':"):
        fit("Surv(start, stop, event) ~ karno * C(epoch)", epochs)


def test_an_effect_by_period_is_that_of_r(epochs):
    found = bs.diagnostics.cox(
        "Surv(start, stop, event) ~ trt + prior + karno:strata(epoch)", epochs
    )
    np.testing.assert_allclose(found.coef[2:], [-0.048755, 0.008050, -0.008349], atol=1e-6)


def test_an_effect_in_a_period_without_events_is_not_called_separation(epochs):
    data = epochs.assign(event=epochs["event"] * (epochs["epoch"] < 3))
    formula = "Surv(start, stop, event) ~ karno:C(epoch)"
    message = r"No event's risk set can identify 'karno:C\(epoch\)\[3\]'"
    with pytest.warns(bs.DataWarning, match=message):
        bs.diagnostics.cox(formula, data)
    with pytest.warns(bs.PriorWarning, match=message):
        quick(bs.models.beta_process(formula, data))
