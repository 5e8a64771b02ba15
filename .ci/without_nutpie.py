"""Where nutpie is absent, plain pm.sample must agree with the fit that the example saved."""

from importlib.util import find_spec

import arviz as az
import pymc as pm
import xarray as xr

import bnpsurv as bs

if __name__ == "__main__":
    assert find_spec("nutpie") is None
    model = bs.models.beta_process(
        "Surv(time, status) ~ karno + age + trt", bs.datasets.load("veteran")
    )
    fits = xr.load_datatree("veteran.nc"), pm.sample(model=model, random_seed=1, quiet=True)
    first, second = (
        bs.survival(fit, [30, 200], {"karno": [40, 80], "age": 60, "trt": 1}) for fit in fits
    )
    gap = abs(first.mean(("chain", "draw")) - second.mean(("chain", "draw")))
    assert (gap < 4.5 * (az.mcse(first) ** 2 + az.mcse(second) ** 2) ** 0.5).all(), gap
