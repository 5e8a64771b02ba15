import numpy as np
import pytest
from every_model import FACTORIES
from helpers import quick
from scipy import integrate, special

import bnpsurv as bs

pytestmark = pytest.mark.quick

SMOOTH = ["Pólya tree", "lognormal mixture", "Weibull mixture", "exponential"]


@pytest.mark.parametrize("name", SMOOTH)
def test_density_and_hazard_belong_to_the_survival_curve(leukemia, name):
    fit = quick(FACTORIES[name]("Surv(weeks, relapse) ~ arm", leukemia), 5)
    times = np.linspace(1, 20, 20_001)
    curves, density = bs.survival(fit, times), bs.density(fit, times)
    np.testing.assert_allclose(
        integrate.trapezoid(density, times), curves[..., 0] - curves[..., -1], atol=1e-3
    )
    np.testing.assert_allclose(bs.hazard(fit, times) * curves, density)
    np.testing.assert_allclose(np.exp(-bs.cumulative_hazard(fit, times)), curves)
    assert np.isfinite(bs.survival(fit, 0)).all()


@pytest.mark.parametrize("name", SMOOTH)
def test_coarse_rounding_asks_for_intervals(name):
    times = np.ceil(special.ndtri(np.linspace(0.51, 0.9999, 2000)))
    with pytest.raises(ValueError, match=r"share the time 1.*Interval\(left, right\)"):
        FACTORIES[name]("Surv(t)", {"t": times})


def test_jump_priors_have_no_density(veteran_fit):
    with pytest.raises(ValueError, match="no density"):
        bs.hazard(veteran_fit, 10)
