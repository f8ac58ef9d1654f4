import tracemalloc

import dcor
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_iris
from textbook import KERNELS, gram, kernel_id

from mercer import Delta, Energy, Gaussian, Linear, hsic

ENERGY = {"kernel_x": Energy(), "kernel_y": Energy()}


def textbook(k, m, biased):
    n = len(k)
    if biased:
        centring = np.eye(n) - 1 / n
        return np.trace(k @ centring @ m @ centring) / (n - 1) ** 2
    k, m = k - np.diag(k.diagonal()), m - np.diag(m.diagonal())
    sums = np.trace(k @ m) + k.sum() * m.sum() / (n - 1) / (n - 2) - 2 * (k @ m).sum() / (n - 2)
    return sums / n / (n - 3)


def test_shoguns_value():
    x = np.arange(12).reshape(4, 3)
    value = hsic(x, x + 10, kernel_x=Gaussian(2), kernel_y=Gaussian(3), estimator="biased")
    assert value * 9 / 16 == pytest.approx(0.164761446385339, rel=1e-12)


def test_the_distance_covariance_of_irises_is_rs():
    iris = load_iris().data
    value = hsic(iris[:50], iris[50:100], estimator="biased", **ENERGY)
    assert value**0.5 * 49 / 50 == pytest.approx(0.1025087, rel=1e-6)


def test_the_value_in_dcors_manual():
    assert hsic(np.arange(1, 17).reshape(4, 4), [1, 0, 0, 1], **ENERGY) == pytest.approx(-8 / 3)


@pytest.mark.parametrize("kernel", KERNELS, ids=kernel_id)
@pytest.mark.parametrize("estimator", ["unbiased", "biased"])
def test_every_kernel_matches_the_dense_formula(kernel, estimator, rng):
    x = rng.normal(size=(40, 3)).round()
    y = x[:, :2] ** 2 + rng.normal(size=(40, 2))
    k, m, biased = gram(kernel, x, x), gram(Gaussian(2), y, y), estimator == "biased"
    options = {"kernel_x": kernel, "kernel_y": Gaussian(2), "estimator": estimator}
    value = textbook(k, m, biased)
    assert hsic(x, y, **options) == pytest.approx(value, rel=1e-8)
    scale = (textbook(k, k, biased) * textbook(m, m, biased)) ** 0.5
    assert hsic(x, y, normalize=True, **options) == pytest.approx(value / scale, rel=1e-8)


def test_many_tiles_match_the_dense_formula(engine, rng):
    x, y = rng.normal(size=(2, 700, 2))
    expected = textbook(gram(Gaussian(1.5), x, x), gram(Gaussian(1.5), x + y, x + y), False)
    value = hsic(x, x + y, kernel_x=Gaussian(1.5), kernel_y=Gaussian(1.5))
    assert value == pytest.approx(expected, rel=1e-9)


@given(st.integers(120, 600), st.integers(0, 3), st.sampled_from([0, 1e6]))
def test_the_sorted_route_matches_dcor_with_ties_and_offsets(n, decimals, offset):
    x, noise = np.random.default_rng(n).normal(size=(2, n)).round(decimals)
    y = x**2 + noise
    covariance = dcor.u_distance_covariance_sqr(x, y, method="naive")
    assert hsic(x + offset, y - offset, **ENERGY) == pytest.approx(covariance, rel=1e-7)
    correlation = dcor.distance_correlation_sqr(x, y, method="naive")
    assert hsic(x, y, estimator="biased", normalize=True, **ENERGY) == pytest.approx(correlation)


def test_many_independent_pairs_do_not_overflow(rng):
    x, y = rng.integers(10**12, 10**12 + 1000, size=(2, 100_000))
    assert abs(hsic(x, y, normalize=True, **ENERGY)) < 1e-4


def test_linear_kernels_give_the_squared_correlation(rng):
    x, noise = rng.normal(1e6, size=(2, 50))
    options = {"kernel_x": Linear(), "kernel_y": Linear(), "estimator": "biased"}
    expected = np.corrcoef(x, x + noise)[0, 1] ** 2
    assert hsic(x, x + noise, normalize=True, **options) == pytest.approx(expected)


def test_float32_far_from_the_origin_is_as_float64(rng):
    x, y = (rng.normal(size=(2, 1500, 3)) + 1e4).astype(np.float32)
    assert hsic(x, y) == pytest.approx(hsic(x.astype(float), y.astype(float)), rel=1e-3)


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_each_variable_has_its_own_bandwidth(unit, rng):
    x, y = rng.normal(size=(2, 50))
    assert hsic(x, (x + y) * unit) == pytest.approx(hsic(x, x + y))


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("x", [np.full(20, 0.1), np.r_[9, np.ones(19)]], ids=["equal", "one off"])
def test_a_variable_without_variation_gives_zero(x, normalize, rng):
    assert hsic(x, rng.normal(size=20), normalize=normalize) == 0


def test_memory_is_linear_in_the_rows(rng):
    x, y = rng.normal(size=(2, 4000, 2))
    tracemalloc.start()
    hsic(x, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4000**2 * 8 / 4


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        ([1, 2, 3], [1, 2, 3], "needs at least 4"),
        (range(5), range(6), "x has 5, y has 6"),
        (range(4), [0, 1, np.nan, 3], "y has a missing value .* row 2"),
    ],
)
def test_bad_rows_are_refused(x, y, message):
    with pytest.raises(ValueError, match=message):
        hsic(x, y)


@pytest.mark.parametrize("kernel", [Linear(), Delta(), Energy()], ids=kernel_id)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(300, 1), (1500, 4), (60, 300)])
def test_labels_moments_and_wide_rows_match_the_dense_formula(kernel, dtype, shape, rng):
    x = (rng.normal(size=shape).round() + 1000).astype(dtype)
    x[::3] = x[0]
    y = np.abs(x[:, :2] - 1000) + (rng.random((len(x), 1)) < 0.3).astype(dtype)
    k, m = (gram(kernel, rows - rows[0], rows - rows[0]) for rows in (x, y))
    for estimator in "unbiased", "biased":
        xy, xx, yy = (textbook(*pair, estimator == "biased") for pair in ((k, m), (k, k), (m, m)))
        options = {"kernel_x": kernel, "kernel_y": kernel, "estimator": estimator}
        scale = (xx * yy) ** 0.5
        assert hsic(x, y, **options) == pytest.approx(xy, abs=1e-6 * scale)
        assert hsic(x, y, **options, normalize=True) == pytest.approx(xy / scale, abs=1e-6)


def test_linear_hsic_of_a_million_float32_rows_keeps_its_noise(rng):
    x, y = (rng.normal(1.5, size=(2, 10**6, 2))).astype(np.float32)
    got, want = (
        hsic(a, b, kernel_x=Linear(), kernel_y=Linear()) for a, b in ((x, y), np.float64([x, y]))
    )
    centred = [rows - rows.mean(axis=0, dtype=float) for rows in (x, y)]
    own = np.prod([np.square(rows).sum(axis=1) for rows in centred], axis=0).sum()
    plain = (np.square(centred[0].T @ centred[1]).sum() - own) / 1e12
    assert [got, want] == pytest.approx([plain] * 2, abs=1e-9)
