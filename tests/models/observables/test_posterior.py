import numpy as np
import pytest
from helpers import TIED, assert_same_mean, sample
from scipy import stats

import bnpsurv as bs
from bnpsurv.models import observable_dirichlet

pytestmark = pytest.mark.quick


def test_prior_on_the_observables_against_its_definition():
    """With a uniform clock, S and the censoring curve are products over a fine Dirichlet grid."""
    fit = sample(
        observable_dirichlet(
            "Surv(t, e)",
            TIED,
            concentration=3,
            base=stats.expon(scale=2),
            censoring_base=stats.expon(scale=4),
        ),
        4000,
    )
    edges = np.linspace(0, 2.5, 251)
    shapes = 3 * np.outer(-np.diff(np.exp(-0.75 * edges)), [2 / 3, 1 / 3])
    shapes[[99, 199, 199], [0, 0, 1]] += [1, 2, 1]
    masses = np.random.default_rng(0).gamma(
        np.append(shapes, 3 * np.exp(-1.875) + 1), size=(1, 8000, 501)
    )
    tails = masses[..., ::-1].cumsum(axis=-1)[..., ::-1]
    kept = tails[..., 1:] / tails[..., :-1]
    assert_same_mean(bs.survival(fit, 2.5)[..., 0], kept[..., 0::2].prod(axis=-1))
    assert_same_mean(bs.censoring_survival(fit, 2.5)[..., 0], kept[..., 1::2].prod(axis=-1))


def test_incidences_on_melanoma_match_r():
    fit = sample(
        observable_dirichlet(
            "CompetingRisks(days, status, censored=2)", bs.datasets.load("melanoma")
        )
    )
    incidence = bs.cumulative_incidence(fit, [1000, 2000, 3000])
    expected = [[0.127457, 0.0342671], [0.230140, 0.0504564], [0.309620, 0.0581114]]
    np.testing.assert_allclose(incidence.mean(("chain", "draw"))[0], expected, atol=0.01)
    np.testing.assert_allclose(incidence.sum("cause") + bs.survival(fit, [1000, 2000, 3000]), 1)
