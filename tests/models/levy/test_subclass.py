"""A Lévy process that the library does not have."""

from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytest
import xarray as xr
from helpers import SMALL, SMALL_BASE, assert_mean, plain_pymc, quick, sample
from scipy import special, stats

import bnpsurv as bs
from bnpsurv.models import neutral_to_the_right


@dataclass(frozen=True)
class SimpleHomogeneous(bs.processes.LevyProcess):
    """f(y) = intensity · e^(−cy) / (1 − e^(−y))."""

    name, learnable, density = "simple homogeneous", ("c",), bs.processes.BetaProcess.density
    c: object
    base: object
    intensity: float = 1.0

    def scale_and_tilt(self, values):
        return self.intensity, values["c"]


def log_likelihood(c, times, events):
    """Untied rows in order of time, at intensity 3 on a base of rate 0.12."""
    at_risk = np.arange(len(times), 0, -1)
    exponent = special.digamma(c[:, None] + at_risk) - special.digamma(c[:, None])
    return -0.36 * exponent @ np.diff(times, prepend=0) - np.log(c[:, None] + at_risk - 1) @ events


@pytest.mark.parametrize("sampler", [sample, plain_pymc])
def test_a_new_process_against_quadrature(sampler, tmp_path):
    process = SimpleHomogeneous(pm.Gamma.dist(3, 1), SMALL_BASE, intensity=3.0)
    sampler(neutral_to_the_right("Surv(t, e)", SMALL, process=process)).to_netcdf(tmp_path / "f.nc")
    fit, c = xr.load_datatree(tmp_path / "f.nc"), np.linspace(0.005, 40, 4000)
    seen = log_likelihood(c, SMALL["t"], SMALL["e"])
    weight = special.softmax(seen + stats.gamma.logpdf(c, 3))
    assert_mean(fit["posterior"]["c"], weight @ c)
    # E S(6) is the likelihood with one more subject who is censored at 6, over that without.
    more = log_likelihood(c, np.insert(SMALL["t"], 5, 6), np.insert(SMALL["e"], 5, 0))
    assert_mean(bs.survival(fit, 6), weight @ np.exp(more - seen))
    assert bs.describe_prior(fit)[["process", "intensity"]].tolist() == ["simple homogeneous", "3"]


@pytest.mark.parametrize("parent", [bs.processes.GammaProcess, bs.processes.CompoundPoisson])
@pytest.mark.parametrize("prior", [{}, {"base": "weibull"}, {"base": SMALL_BASE}])
def test_a_subclass_with_only_a_name_is_its_parent(leukemia, parent, prior):
    renamed = type("Renamed", (parent,), {"name": "mine"})
    ours, theirs = (
        quick(neutral_to_the_right("Surv(weeks, relapse) ~ arm", leukemia, process=kind(**prior)))
        for kind in (parent, renamed)
    )
    xr.testing.assert_equal(bs.rmst(ours, 20), bs.rmst(theirs, 20))
    assert bs.describe_prior(theirs)["process"] == "mine"


def test_without_the_class_or_with_another_of_its_name_the_error_says_so(monkeypatch):
    fit = quick(neutral_to_the_right("Surv(t, e)", SMALL, process=SimpleHomogeneous(2, SMALL_BASE)))
    expected = bs.rmst(fit, 5)
    doubled = {"scale_and_tilt": lambda self, values: (2 * self.intensity, values["c"])}
    namesake = type("SimpleHomogeneous", (SimpleHomogeneous,), doubled)
    xr.testing.assert_equal(bs.rmst(fit, 5), expected)
    for defined, message in (([], "is not defined here"), ([namesake], "gives other values")):
        monkeypatch.setattr("bnpsurv.core.subclasses._DEFINED", defined)
        with pytest.raises(ValueError, match=f"^This fit was made with 'SimpleH.*{message}"):
            bs.rmst(fit, 5)


@pytest.mark.parametrize("intensity", [0.0, -1.0, np.inf, np.nan, [1.0, 200.0]])
def test_an_invalid_scale_is_refused(intensity):
    with pytest.raises(ValueError, match="scale and tilt of SimpleHomogeneous must be positive"):
        neutral_to_the_right("Surv(t, e)", SMALL, process=SimpleHomogeneous(2, None, intensity))


def test_a_learned_tilt_that_outweighs_the_data_is_reported():
    process = SimpleHomogeneous(pm.Gamma.dist(400, 2), SMALL_BASE, intensity=200.0)
    with pytest.warns(bs.PriorWarning, match="learned concentration is about"):
        sample(neutral_to_the_right("Surv(t, e)", SMALL, process=process))
