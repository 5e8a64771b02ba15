"""Every factory with its defaults, by the name that the tests and the benchmarks give it."""

from functools import partial

import bnpsurv as bs

COX_FACTORIES = {
    "beta": bs.models.beta_process,
    "gamma": bs.models.gamma_process,
    "compound Poisson": bs.models.compound_poisson,
    "beta-Stacy": partial(bs.models.neutral_to_the_right, process=bs.processes.BetaStacyProcess()),
}
FACTORIES = COX_FACTORIES | {
    "Dirichlet": bs.models.dirichlet_process,
    "observable Dirichlet": bs.models.observable_dirichlet,
    "bootstrap": bs.models.bayesian_bootstrap,
    "sticks": bs.models.stick_breaking,
    "Pólya tree": bs.models.polya_tree,
    "lognormal mixture": partial(bs.models.stick_breaking, kernel="lognormal"),
    "Weibull mixture": partial(bs.models.stick_breaking, kernel="weibull"),
    "exponential": bs.models.exponential_gamma,
    "smooth hazard": bs.models.smooth_hazard,
}
