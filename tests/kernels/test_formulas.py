import pickle

import numpy as np
import pytest
import textbook
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.spatial.distance import pdist
from sklearn.gaussian_process import kernels as sklearn_kernels
from textbook import KERNELS, kernel_id

import mercer
from mercer import Delta, Energy, Gaussian, Laplace, Linear, Matern, MultiScale, Polynomial


@pytest.mark.parametrize("kernel", KERNELS, ids=kernel_id)
@given(
    rows=arrays(np.int16, st.tuples(st.integers(2, 9), st.integers(1, 5))),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_gram_matches_the_double_loop(kernel, rows, dtype):
    x = (rows / 8192).astype(dtype)
    expected = textbook.gram(kernel, x, x[1:])
    tolerance = 1e-10 if dtype is np.float64 else 1e-4
    floor = tolerance * np.abs(expected).max() / 100
    np.testing.assert_allclose(kernel(x, x[1:]), expected, rtol=tolerance, atol=floor)


@pytest.mark.parametrize("nu", [0.5, 1.5, 2.5])
def test_matern_is_scikit_learns(nu, rng):
    x = rng.normal(size=(20, 4))
    np.testing.assert_allclose(Matern(2.0, nu=nu)(x), sklearn_kernels.Matern(2.0, nu=nu)(x), 1e-12)


@pytest.mark.parametrize("kernel", KERNELS, ids=kernel_id)
def test_every_kernel_meets_mercers_conditions_and_its_bound(kernel, rng):
    x = rng.normal(size=(60, 3)).round(1)
    assert mercer.check_kernel(kernel, x)
    assert kernel.bound is None or 0 <= kernel(x).min() <= kernel(x).max() <= kernel.bound
    assert pickle.loads(pickle.dumps(kernel)) == kernel


def test_check_kernel_finds_each_fault(rng):
    x = rng.normal(size=(40, 2))
    sigmoid = mercer.check_kernel(lambda a, b: np.tanh(a @ b.T - 1), x)
    assert sigmoid.symmetric
    assert sigmoid.least_eigenvalue == pytest.approx(np.linalg.eigvalsh(np.tanh(x @ x.T - 1))[0])
    assert not sigmoid
    assert not mercer.check_kernel(lambda a, b: a @ (b + 1).T, x).symmetric


@pytest.mark.parametrize(
    ("kernel", "expected"),
    [
        (Gaussian() + Linear(), True),
        (2 * Laplace() * Gaussian(), True),
        (np.float64(3) * Energy(), True),
        (Energy(2), False),
        (Polynomial(9) + Linear(), False),
        (Polynomial() * Linear(), False),
    ],
)
def test_kernels_know_whether_they_are_characteristic(kernel, expected):
    assert kernel.characteristic is expected


@pytest.mark.parametrize(("kind", "metric"), [(Gaussian, "euclidean"), (Laplace, "cityblock")])
def test_the_median_is_of_positive_pooled_distances_in_the_kernels_norm(kind, metric, rng):
    x, y = rng.poisson(0.4, size=(300, 4)), rng.normal(size=(201, 4))
    distances = pdist(np.concatenate([x, y]), metric)
    assert kind().resolve(x, y).bandwidth == pytest.approx(np.median(distances[distances > 0]))


@pytest.mark.parametrize("kernel", [Gaussian(), Laplace(), MultiScale()])
def test_the_subsample_ignores_order_side_and_constant_columns(kernel, rng):
    x, y = rng.normal(size=(3000, 3)).astype("f4"), rng.normal(2, size=(900, 3)).astype("f4")
    chosen = kernel.resolve(x, y)
    assert kernel.resolve(rng.permutation(y), x[::-1]) == chosen
    assert kernel.resolve(*(np.insert(rows, 1, 7, axis=1) for rows in (x, y))) == chosen


def test_the_subsample_is_close_to_the_whole_and_sees_a_rare_value(rng):
    x = rng.normal(size=(3000, 5))
    assert Gaussian().resolve(x).bandwidth == pytest.approx(np.median(pdist(x)), rel=0.03)
    assert Gaussian().resolve(3.0 * (np.arange(50_000) == 123)).bandwidth == 3


def test_a_kernel_reused_on_other_data_keeps_no_state(rng):
    kernel, x = Gaussian(), rng.normal(size=(9, 2))
    first = kernel(x)
    kernel(1000 * x)
    assert kernel == Gaussian()
    np.testing.assert_array_equal(kernel(x), first)


def test_close_float32_points_far_from_the_origin():
    value = Gaussian(100)(np.float32([512695]), np.float32([512804]))
    assert value.item() == pytest.approx(0.5521, abs=5e-5)


def test_delta_tells_the_closest_numbers_apart():
    np.testing.assert_array_equal(Delta()([1.0, np.nextafter(1, 2), 1e-200, 0.0]), np.eye(4))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Gaussian(0), "bandwidth must be above 0"),
        (lambda: Gaussian(np.nan), "bandwidth must be above 0"),
        (lambda: Gaussian("mean"), "number or 'median'"),
        (lambda: MultiScale([]), "empty"),
        (lambda: Matern(nu=1), "nu must be"),
        (lambda: Energy(3), "at most 2"),
        (lambda: Polynomial(2.5), "whole number"),
        (lambda: Polynomial(coef0=-1), "coef0"),
        (lambda: -1 * Gaussian(), "factor must be above 0"),
        (lambda: mercer.mmd2([1, 2], [3, 4], kernel="rbf"), "mercer.Gaussian"),
        (lambda: mercer.mmd2([1, 2], [3, 4], kernel=Gaussian), "pass an instance"),
        (lambda: mercer.mmd2([1, 2], [3, 4], kernel=lambda a, b: 1.0), "one value for each pair"),
    ],
)
def test_a_bad_kernel_is_refused_with_its_cause(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


@pytest.mark.parametrize("shape", [(1000, 3), (200, 300)])
def test_the_median_is_exact_for_long_and_for_wide_rows_with_copies(shape, rng):
    x = rng.normal(50, size=shape)
    x[:40], x[:, 0] = x[-1], np.arange(len(x)) == len(x) - 2
    distances = pdist(x)
    assert Gaussian().resolve(x).bandwidth == pytest.approx(np.median(distances[distances > 0]))
