"""The map for shrunk effects and the Hamiltonian sampler, on a hierarchy with a closed form."""

from dataclasses import dataclass

import numpy as np
import pytest
from helpers import assert_mean, assert_same_mean, plain_pymc, sample
from scipy import stats

import bnpsurv as bs
from bnpsurv.samplers import hamiltonian
from bnpsurv.samplers.shrinkage import LOG_SDS, Group, backward, fit_map, forward

SEEN = np.array([2.1, -0.4, 0.3, 1.2, -1.5, 0.8])


def log_prior(log_sd):
    return log_sd - np.exp(log_sd)


@dataclass
class Hierarchy:
    """SEEN is normal about a mean plus an effect, with a known `error`. The mean is N(0, 1)."""

    error: float
    layout: tuple
    size, is_rough = 8, False

    def __post_init__(self):
        group = Group(*self.layout, log_prior(LOG_SDS))
        self.map = fit_map(self.density, np.zeros(1), np.array([False]), [group])

    def density(self, points):
        mean, pulls = points[:, :1], (SEEN - points[:, :1] - points[:, 1:7]) / self.error**2
        value = -0.5 * (mean[:, 0] ** 2 + ((pulls * self.error) ** 2).sum(axis=1))
        return value, np.hstack([pulls.sum(axis=1, keepdims=True) - mean, pulls])

    def with_value(self, z):
        points, logs = forward(self.map, z)
        value, slopes = self.density(points)
        return logs + value + log_prior(points[:, 7]), backward(self.map, z, slopes)

    def gradient(self, z):
        return self.with_value(z)[1]


@pytest.mark.quick
@pytest.mark.parametrize("layout", [(1, 6), (3, 2)])
def test_the_gradient_through_the_map(layout):
    target, z = Hierarchy(0.7, layout), np.random.default_rng(0).normal(size=(1, 8))
    above, below = (target.with_value(z + step * np.eye(8))[0] for step in (1e-6, -1e-6))
    # The slope of σ's prior comes from a table.
    np.testing.assert_allclose(target.gradient(z)[0], (above - below) / 2e-6, atol=3e-3)


@pytest.mark.parametrize("layout", [(1, 6), (6, 1)])
@pytest.mark.parametrize("error", [0.2, 5.0])
def test_strong_and_weak_data_against_quadrature(error, layout):
    target, sds = Hierarchy(error, layout), np.linspace(0.005, 15, 1500)
    found = hamiltonian.sample(target, 4, 1500, 150, np.random.default_rng(1), False)
    points = forward(target.map, found.points.reshape(-1, 8))[0].reshape(4, -1, 8)
    covariances = 1 + np.eye(6) * (sds**2 + error**2)[:, None, None]
    weights = np.exp(-sds) * [stats.multivariate_normal(cov=own).pdf(SEEN) for own in covariances]
    means = np.linalg.solve(covariances, SEEN).sum(axis=1)
    assert_mean(np.exp(points[..., 7]), np.average(sds, weights=weights))
    assert_mean(points[..., 0], np.average(means, weights=weights))
    assert not found.diverging.any()


def test_a_frailty_needs_no_graph_and_agrees_with_nuts():
    model = bs.models.beta_process(
        "Surv(time, status) ~ sex + frailty(id)", bs.datasets.load("kidney")
    )
    ours, theirs = sample(model)["posterior"], plain_pymc(model, target_accept=0.9)["posterior"]
    assert ours.attrs["route"] == "hamiltonian"
    for name in ("beta", "frailty_sd", "frailty", "frailty_z"):
        assert_same_mean(ours[name], theirs[name])
