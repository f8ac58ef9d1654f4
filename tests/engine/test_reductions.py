import tracemalloc
from functools import partial

import numpy as np
import pytest
import textbook
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics.pairwise import rbf_kernel
from textbook import KERNELS, kernel_id

import mercer
from mercer.engine import reductions, shortcuts

TOLERANCE = {np.float32: 2e-5, np.float64: 1e-11}


@pytest.fixture
def features_on_few_rows(monkeypatch):
    """Send a few rows through the explicit features, in several chunks."""
    monkeypatch.setattr(shortcuts, "COUNT_FROM", 0)
    monkeypatch.setattr(shortcuts, "CHUNK_CELLS", 64)


def off_diagonal(kernel, x):
    gram = textbook.gram(kernel, x, x)
    np.fill_diagonal(gram, 0)
    return gram


def check_reductions(kernel, x, y, rng):
    tolerance = TOLERANCE[x.dtype.type]

    def check(got, want, size):
        np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * np.max(size) + 1e-30)

    own, cross = off_diagonal(kernel, x), textbook.gram(kernel, x, y)
    diagonal = textbook.gram(kernel, x, x).diagonal()
    own_size, cross_size = np.abs(own).sum(axis=1), np.abs(cross).sum()
    v, w = rng.normal(size=(len(x), 2)), rng.normal(size=len(y))
    check(reductions.matrix(kernel, x), own + np.diag(diagonal), np.abs(diagonal))
    check(reductions.product(kernel, x, None, v), own @ v, own_size)
    check(reductions.product(kernel, x, y, w), cross @ w, np.abs(cross).sum(axis=1))
    for got, axis in zip(reductions.margins(kernel, x, y), (1, 0), strict=True):
        check(got, cross.sum(axis), cross_size / len(got))
    subsets = v.min(axis=0)[:, None] / 4 < v.T
    within = [own[np.ix_(subset, subset)].sum() for subset in subsets]
    check(reductions.subset_sums(kernel, x, subsets), within, own_size.sum())
    edges = np.unique([0, 1, len(x) // 3, len(x)])
    sums = np.add.reduceat(np.add.reduceat(own, edges[:-1], axis=0), edges[:-1], axis=1)
    check(reductions.block_sums(kernel, x, edges), sums, own_size.sum())


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kernel", KERNELS, ids=kernel_id)
def test_reductions_match_the_double_loop(engine, kernel, dtype, rng):
    for width in (3, 21):
        x, y = ((rng.normal(size=(n, width)) * 2 / width**0.5).astype(dtype) for n in (290, 70))
        x[5] = x[280] = y[3]
        check_reductions(kernel, x, y, rng)


@given(
    kernel=st.sampled_from(KERNELS),
    dtype=st.sampled_from([np.float32, np.float64]),
    shape=st.tuples(st.integers(2, 300), st.integers(1, 40), st.integers(1, 20)),
    decimals=st.integers(0, 3),
    seed=st.integers(0, 99),
)
def test_reductions_match_at_any_shape_and_with_ties(kernel, dtype, shape, decimals, seed):
    rng = np.random.default_rng(seed)
    x, y = (rng.normal(size=(n, shape[2])).round(decimals).astype(dtype) for n in shape[:2])
    check_reductions(kernel, x, y, rng)


@pytest.mark.parametrize("kernel", [mercer.Energy(), mercer.Laplace(3.0)], ids=kernel_id)
def test_the_sorted_route_matches_the_double_loop(kernel, rng):
    x, y = rng.normal(size=(600, 1)).round(2), rng.normal(1, 30, size=(500, 1))
    assert shortcuts.suits_sorting(kernel, x, None, 3)
    assert shortcuts.suits_sorting(kernel, x, y, 1)
    check_reductions(kernel, x, y, rng)


@pytest.mark.parametrize("width", [3, 30])
@pytest.mark.parametrize("kernel", [mercer.Gaussian(1.5), mercer.Matern(1.5)], ids=kernel_id)
def test_far_apart_clusters_keep_their_precision(engine, kernel, width, rng):
    x = (rng.normal(size=(300, width)) / 3 + 1e4 * rng.integers(3, size=(300, 1))).astype("f4")
    check_reductions(kernel, x, x[::2].copy(), rng)


def test_memory_stays_flat_when_pairs_grow_hundredfold(rng):
    def peak(count):
        rows = rng.normal(size=(count, 4))
        tracemalloc.start()
        reductions.row_sums(mercer.Gaussian(1.0), rows)
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(10_000) < peak(1_000) + 16e6  # the matrix would take 800 MB


def test_a_kernel_that_overflows_is_an_error(engine):
    rows = np.arange(8.0).reshape(4, 2) * 1e120
    with pytest.raises(ValueError, match="NaN or infinity"):
        reductions.row_sums(mercer.Polynomial(gamma=0.2), rows)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kernel", [mercer.Gaussian(1.5), mercer.Energy()], ids=kernel_id)
def test_wide_rows_match_the_double_loop(kernel, dtype, rng):
    x, y = ((rng.normal(size=(n, 300)) / 9 + 1).astype(dtype) for n in (270, 30))
    x[5] = x[9] = x[260] = y[3]
    check_reductions(kernel, x, y, rng)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("width", [40, 300])
def test_clumps_within_clumps_keep_their_precision(dtype, width, rng):
    def centres(count, scale):
        return scale * rng.normal(size=(count, width))[rng.integers(count, size=330)]

    x = (centres(3, 1e4) + centres(2, 30) + centres(250, 0.1)).astype(dtype)
    kernel = mercer.Matern(1.5, nu=0.5)
    for y in x, x[::-2].copy():
        want = textbook.gram(kernel, x, y)
        np.testing.assert_allclose(kernel(x, y), want, rtol=0, atol=TOLERANCE[dtype])


@pytest.mark.parametrize("kernel", [mercer.Delta(), mercer.Linear()], ids=kernel_id)
@pytest.mark.parametrize("width", [1, 4])
def test_routes_without_pairs_match_the_double_loop(kernel, width, rng, features_on_few_rows):
    x, y = ((rng.normal(size=(n, width)) / 2).round() for n in (200, 70))  # with both 0 and −0
    assert shortcuts.suits_features(kernel, x, y)
    check_reductions(kernel, x, y, rng)


def test_group_sums_are_sums_of_the_dense_matrix(engine, rng):
    x, y, weights = rng.normal(size=(900, 3)), rng.normal(size=(600, 3)), rng.random(900)
    edges, y_edges = np.array([0, 1, 2, 256, 700, 900]), np.array([0, 300, 599, 600])
    sums = partial(reductions.group_sums, mercer.Gaussian(1.0), x, edges, y, weights=weights)
    dense = np.add.reduceat(weights[:, None] * rbf_kernel(x, y, gamma=0.5), edges[:-1])
    np.testing.assert_allclose(sums(), dense)
    np.testing.assert_allclose(sums(y_edges=y_edges), np.add.reduceat(dense, y_edges[:-1], axis=1))
