import numpy as np
import pytest
from textbook import gram

from mercer import Gaussian
from mercer.engine.products import UCentredGram, bin_products, permuted_sums, u_centred


@pytest.mark.parametrize(("n", "bins"), [(24, 4), (27, 5), (603, 7)])
def test_sums_by_bins_are_those_of_the_permuted_matrices(n, bins, rng):
    kernel, (x, y) = Gaussian(1.5), rng.normal(size=(2, n, 2))
    k, m = (u_centred(gram(kernel, rows, rows)) for rows in (x, y))
    orders = np.array([rng.permutation(bins) for _ in range(5)])
    expected = []
    for order in orders:
        rows = np.arange(n)
        rows[: n - n % bins] = rows[: n - n % bins].reshape(-1, bins)[:, order].ravel()
        expected.append(np.vdot(k, m[np.ix_(rows, rows)]))
    table = bin_products(UCentredGram.of(kernel, x), UCentredGram.of(kernel, y), bins)
    np.testing.assert_allclose(permuted_sums(table, orders), expected, rtol=1e-9)
