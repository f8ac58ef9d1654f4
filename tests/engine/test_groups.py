import numpy as np
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import rbf_kernel

from mercer import Gaussian
from mercer.engine.reductions import group_sums


def test_group_sums_are_sums_of_the_dense_matrix(engine, rng):
    x, y, weights = rng.normal(size=(900, 3)), rng.normal(size=(600, 3)), rng.random(900)
    edges, y_edges = np.array([0, 1, 2, 256, 700, 900]), np.array([0, 300, 599, 600])
    dense = np.add.reduceat(weights[:, None] * rbf_kernel(x, y, gamma=0.5), edges[:-1])
    assert_allclose(group_sums(Gaussian(1.0), x, edges, y, weights=weights), dense)
    both = group_sums(Gaussian(1.0), x, edges, y, y_edges=y_edges, weights=weights)
    assert_allclose(both, np.add.reduceat(dense, y_edges[:-1], axis=1))
