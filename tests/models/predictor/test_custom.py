"""Terms of the predictor that the library does not have."""

import subprocess
import sys
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from helpers import assert_mean, assert_moments, plain_pymc, sample
from scipy import special, stats

import bnpsurv as bs
from bnpsurv.models import beta_process


@dataclass(frozen=True)
class Saturating(bs.CustomTerm):
    """An effect of dose that levels off."""

    columns: tuple[str]

    def priors(self):
        return {"height": pm.Normal.dist(0, 2), "half": pm.LogNormal.dist(0, 0.7)}

    def value(self, draws, dose):
        return draws["height"] * dose / (dose + draws["half"])


@dataclass(frozen=True)
class Linear(bs.CustomTerm):
    columns: tuple[str, ...]

    def priors(self):
        return {"slope": pm.Normal.dist(0, 10, shape=len(self.columns))}

    def value(self, draws, *columns):
        return draws["slope"] @ np.array(columns)


DOSE = [Saturating(("dose",))]


@pytest.fixture(scope="module")
def trial():
    rng = np.random.default_rng(0)
    dose = rng.choice([0, 0.5, 1, 2, 4, 8], 120)
    time = rng.exponential(np.exp(1.5 * dose / (dose + 1)))
    frame = pd.DataFrame({"t": time, "e": rng.random(120) < 0.85, "dose": dose})
    return frame.assign(age=rng.normal(60, 10, 120)).sort_values("t")


@pytest.fixture(scope="module")
def fit(trial):
    return sample(beta_process("Surv(t, e)", trial, terms=DOSE), 1500, target_accept=0.95)


def test_a_new_term_against_quadrature_of_the_partial_likelihood(trial, fit):
    height, log_half = np.mgrid[-7:2:150j, -4:4:100j].reshape(2, -1, 1)
    eta = height * trial["dose"].values / (trial["dose"].values + np.exp(log_half))
    at_risk = np.logaddexp.accumulate(eta[:, ::-1], axis=1)[:, ::-1]
    prior = stats.norm.logpdf(height, 0, 2) + stats.norm.logpdf(log_half, 0, 0.7)
    weight = special.softmax((eta - at_risk) @ trial["e"].values + prior[:, 0])
    assert_mean(fit["posterior"]["height"], weight @ height)
    assert_mean(np.log(fit["posterior"]["half"]), weight @ log_half)


def test_curves_follow_the_term_for_new_rows_and_after_saving(trial, fit, tmp_path):
    fit.to_netcdf(tmp_path / "fit.nc")
    loaded, posterior = xr.load_datatree(tmp_path / "fit.nc"), fit["posterior"]
    ratio = bs.contrast(np.log(bs.survival(loaded, 1, {"dose": [0, 3]})), ratio=True)[..., 0]
    np.testing.assert_allclose(np.log(ratio), posterior["height"] * 3 / (3 + posterior["half"]))
    average = bs.survival(loaded, 1, bs.Population())
    estimate = bs.diagnostics.kaplan_meier("Surv(t, e)", trial)(1).item()
    assert abs(average.mean() - estimate) < average.std()
    assert "Saturating" in bs.describe_prior(loaded)["height"]
    assert "does not apply" in repr(bs.diagnostics.bernstein_von_mises(loaded))
    with pytest.raises(ValueError, match="value is needed for the column 'dose'"):
        bs.survival(loaded, 1, {"age": 60})


def test_a_process_without_the_class_says_what_it_needs(fit, tmp_path):
    fit.to_netcdf(tmp_path / "fit.nc")
    script = "import xarray as xr, bnpsurv as bs; bs.survival(xr.load_datatree('fit.nc'), 1)"
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, cwd=tmp_path)
    assert b"'Saturating', a subclass of CustomTerm that is not defined here" in ran.stderr
    assert b"damaged" not in ran.stderr


def test_a_linear_term_gives_the_posterior_of_a_coefficient(leukemia):
    """The expected values are those of `~ arm`, by quadrature."""
    frame = leukemia.assign(placebo=leukemia["arm"] == "placebo")
    prior = {"concentration": 1, "base": stats.expon(scale=20)}
    model = beta_process("Surv(weeks, relapse)", frame, terms=[Linear(("placebo",))], **prior)
    fit = plain_pymc(model, 2000)
    assert_moments(fit["posterior"]["slope"], 1.70656, 0.42879)
    assert_mean(bs.survival(fit, 10, {"placebo": [False, True]}), [0.810628, 0.339153])


@pytest.mark.quick
def test_the_gradient_of_all_kinds_of_term_together(trial):
    frame = trial.assign(cause=trial["e"] * (1 + np.arange(120) % 2), site=np.arange(120) % 7)
    formula = "CompetingRisks(t, cause) ~ age + offset(dose / 9) + frailty(site)"
    terms = [*DOSE, Linear(("dose", "site"))]
    law = beta_process(formula, frame, terms=terms, concentration=2).bnpsurv_spec.law
    rng = np.random.default_rng(0)
    draw = {k: rng.uniform(0.05, 0.2, (1, *v.shape)) for k, v in law.variables.items()}
    gradient = law.gradient(draw)[1]
    assert gradient.keys() == {"beta", "frailty", "height", "half", "slope"}
    for name, slope in gradient.items():
        step = 1e-6 * rng.normal(size=draw[name].shape)
        below, above = (law.log_likelihood(draw | {name: draw[name] + s}) for s in (-step, step))
        assert slope @ step.ravel() == pytest.approx((above - below).item() / 2, rel=1e-5)


class UsesTheMean(Saturating):
    def value(self, draws, dose):
        return draws["height"] * (dose - dose.mean())


class HasOneRow(Saturating):
    def value(self, draws, dose):
        return draws["height"]


class TakesTheLog(Saturating):
    def value(self, draws, dose):
        return draws["height"] * np.log(dose)


class IsNested(Saturating):
    def priors(self):
        return {"half": (sd := pm.HalfNormal.dist()), "height": pm.Normal.dist(0, sd)}


class TakesAName(Saturating):
    def priors(self):
        return super().priors() | {"time": pm.Normal.dist()}


class IsDiscrete(Saturating):
    def priors(self):
        return {"height": pm.Poisson.dist(1)}


@dataclass(frozen=True)
class HoldsCode(Saturating):
    link: object = np.log


@pytest.mark.parametrize(
    ("term", "message"),
    [
        (UsesTheMean(("dose",)), "depends on the other rows"),
        (HasOneRow(("dose",)), r"NumPy \(draw, row\)"),
        (TakesTheLog(("dose",)), r"not finite in \d+ rows"),
        (IsNested(("dose",)), "depends on no other"),
        (TakesAName(("dose",)), "'time' is taken"),
        (IsDiscrete(("dose",)), "continuous"),
        (HoldsCode(("dose",)), "numbers, text, or flat lists"),
        (Saturating(("Dose",)), "Did you mean 'dose'"),
        (Saturating(("t",)), "is the outcome"),
        (Saturating(("name",)), "must be numeric"),
        (Saturating(("gappy",)), "Values are missing"),
    ],
)
def test_a_term_that_cannot_work_is_refused_when_the_model_is_built(trial, term, message):
    frame = trial.assign(name="a", gappy=trial["dose"].where(trial["dose"] < 8))
    with pytest.raises(ValueError, match=message):
        beta_process("Surv(t, e)", frame, terms=[term])


def test_what_would_lose_part_of_the_model_is_refused(trial):
    class HidesItsPrior(Saturating):
        def __init__(self, sd=1.0):
            vars(self).update(columns=("dose",), sd=sd)

    with pytest.raises(TypeError, match="no __init__"):
        beta_process("Surv(t, e)", trial, terms=[HidesItsPrior(0.001)])
    with pytest.raises(ValueError, match="named family"):
        beta_process("Surv(t, e)", trial, terms=DOSE, base="weibull")
    with pytest.raises(ValueError, match="is taken"):
        beta_process("Surv(t, e)", trial, terms=[*DOSE, Saturating(("age",))])


@pytest.mark.filterwarnings("ignore:The effect of Potentials")
def test_a_class_that_is_defined_again_does_not_change_an_older_fit(trial):
    def define(bend):
        @dataclass(frozen=True)
        class Bent(bs.CustomTerm):
            columns = ("age",)

            def priors(self):
                standard = pm.Normal.dist()
                return {"slope": standard, "unused": standard, "knot": pm.Normal.dist(60, 5)}

            def value(self, draws, age):
                return draws["slope"] * bend(age - draws["knot"]) / 10

        return Bent()

    model = beta_process("Surv(t, e)", trial, terms=[define(partial(np.maximum, 0))])
    draws = pm.sample_prior_predictive(20, model=model, random_seed=1)
    assert (draws["prior"]["slope"] != draws["prior"]["unused"]).all()
    before = bs.survival(draws, 1, {"age": [40, 80]})
    define(np.abs)  # the same wherever the knot is below every age
    xr.testing.assert_equal(bs.survival(draws, 1, {"age": [40, 80]}), before)
