import numpy as np
import pytest
import textbook

import mercer
from mercer.embedding.interval import variance_terms
from mercer.engine.products import u_centred


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("offset", [0, 30])
@pytest.mark.parametrize("kernel", textbook.KERNELS, ids=textbook.kernel_id)
def test_mean_squares_are_those_of_the_centred_matrices(kernel, offset, dtype, rng):
    x, y = ((rng.normal(size=(n, 3)).round(1) + offset).astype(dtype) for n in (300, 40))
    within, between = textbook.gram(kernel, x, x), textbook.gram(kernel, x, y)
    found = variance_terms(kernel, x, y)
    np.testing.assert_allclose(found.columns, between.sum(axis=0), rtol=1e-4, atol=1e-3)
    between -= between.mean(axis=0)
    between -= between.mean(axis=1, keepdims=True)
    assert found.mean_square == pytest.approx(np.sum(between**2) / (299 * 39), rel=1e-4)
    want = np.sum(u_centred(within) ** 2) / (300 * 297)
    assert variance_terms(kernel, x).mean_square == pytest.approx(want, rel=1e-4)


def test_a_subsample_stands_for_many_rows(rng):
    x, kernel = rng.normal(size=(2100, 2)), mercer.Gaussian(1.0)
    many, few = variance_terms(kernel, x), variance_terms(kernel, x[:2000])
    assert many.mean_square == pytest.approx(few.mean_square, 0.1)
