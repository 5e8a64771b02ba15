"""Write one small fit of each kind, with its answers, into the folder given as an argument.

Run it once for each new format version. Files of released versions are never written again.
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import pymc as pm
import xarray as xr

import bnpsurv as bs
from bnpsurv.core.notices import silenced

ARMS = ("leukemia", "Surv(weeks, relapse) ~ arm")
CASES = {
    "beta": (
        bs.models.beta_process,
        "veteran",
        "Surv(time, status) ~ bs(age, df=3) + celltype + strata(trt)",
    ),
    "gamma": (
        partial(bs.models.gamma_process, concentration=pm.Gamma.dist(2, 1), base="weibull"),
        *ARMS,
    ),
    "compound": (
        bs.models.compound_poisson,
        "melanoma",
        "CompetingRisks(days, status, censored=2) ~ ulc",
    ),
    "frailty": (bs.models.beta_process, "kidney", "Surv(time, status) ~ sex + frailty(id)"),
    "custom": (
        partial(
            bs.models.neutral_to_the_right,
            process=bs.processes.CustomProcess(lambda t, x: 1.0, 0.05),
        ),
        *ARMS,
    ),
    "dirichlet": (bs.models.dirichlet_process, "heart", "Surv(start, stop, event) ~ surgery"),
    "observable": (bs.models.observable_dirichlet, *ARMS),
    "sticks": (
        partial(bs.models.stick_breaking, concentration=1),
        "cosmesis",
        "Interval(lower, upper) ~ treat",
    ),
    "mixture": (partial(bs.models.stick_breaking, kernel="weibull"), *ARMS),
    "tree": (partial(bs.models.polya_tree, depth=4), *ARMS),
    "exponential": (bs.models.exponential_gamma, *ARMS),
}


def answers(name, fit):
    rows = bs.datasets.load(CASES[name][1]).iloc[[0, -1]]
    parts = [bs.survival(fit, [5, 17], rows), bs.rmst(fit, 20), bs.quantile(fit, 0.1, rows)]
    return np.concatenate([part.values.ravel() for part in parts])


if __name__ == "__main__":
    for name, (factory, study, formula) in CASES.items():
        with silenced():
            fit = bs.sample(factory(formula, bs.datasets.load(study)), 4, 1, 1, False, tune=50)
        fit["answers"] = xr.Dataset({"values": ("answer", answers(name, fit))})
        fit.to_netcdf(Path(sys.argv[1], f"{name}.nc"), mode="w-")
