import numpy as np
import pytest
from helpers import SMALL, SMALL_BASE
from scipy import stats

import bnpsurv as bs

pytestmark = pytest.mark.quick


def test_proposition_1_adds_one_to_a_node_and_its_ancestors():
    prior = bs.PolyaTree.dyadic(stats.uniform(0, 8), depth=2)
    np.testing.assert_allclose(prior.intervals, [[0, 4, np.inf], [0, 2, 4], [4, 6, np.inf]])
    np.testing.assert_allclose(prior.alpha, [[1, 1], [4, 4], [4, 4]])
    posterior = prior.update(values=[1, 3, 3.5], nodes=[(4, np.inf), (4, 6)])
    np.testing.assert_allclose(posterior.alpha - prior.alpha, [[3, 2], [1, 2], [1, 0]])
    np.testing.assert_allclose(prior.mean_survival([1, 5]), [7 / 8, 3 / 8])
    with pytest.raises(ValueError, match="not a node"):
        prior.update(nodes=[(2, np.inf)])


def test_theorem_2_a_comb_at_the_censoring_times_is_the_dirichlet_posterior():
    time, event = np.array(SMALL["t"]), np.array(SMALL["e"], bool)
    tree = bs.PolyaTree.comb(SMALL_BASE, [*time[~event], 2, 8], precision=8)
    tree = tree.update(time[event], [(z, np.inf) for z in time[~event]])
    np.testing.assert_allclose(tree.mean_survival([2, 8]), [0.826985, 0.440436], atol=1e-6)
