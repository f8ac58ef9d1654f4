import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Ridge

from mercer import Gaussian, Linear, Matern
from mercer.embedding.nystrom import Basis
from mercer.embedding.relevance import column_scales
from mercer.embedding.ridge import fit_ridge, fit_sums
from mercer.embedding.smoother import Smoother


def waves(rng, rows, columns=3):
    x = rng.normal(size=(rows, columns))
    return x, np.sin(2 * x[:, :2]) + rng.normal(size=(rows, 1)) / 5


@given(
    rows=st.integers(3, 30),
    kernel=st.sampled_from([Gaussian(1.0), Matern(2.0), Linear()]),
    ridge=st.sampled_from([1e-4, 1e-2, 1.0]),
    intercept=st.booleans(),
)
def test_held_out_residuals_are_those_of_refitting(rows, kernel, ridge, intercept):
    rng = np.random.default_rng(rows)
    (x, y), weights = waves(rng, rows), rng.uniform(0.2, 3, rows)

    def refitted(row):
        rest = np.arange(rows) != row
        same_penalty = ridge * weights.sum() / weights[rest].sum()
        options = {"ridge": same_penalty, "weights": weights[rest], "intercept": intercept}
        return y[row] - fit_ridge(kernel, x[rest], y[rest], **options)(x[[row]])[0]

    expected = np.array([refitted(row) for row in range(rows)])
    smoother = Smoother.from_gram(kernel(x, x), weights, intercept=intercept)
    assert_allclose(smoother.held_out(y, ridge), expected, atol=1e-8)
    errors = np.average(expected**2, axis=0, weights=weights)
    assert_allclose(smoother.errors(y, np.array([ridge]))[0], errors)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("bandwidth", [0.5, 1.7])
def test_landmarks_give_scikit_learns_nystroem(engine, rng, intercept, bandwidth):
    (x, y), weights = waves(rng, 5000), rng.uniform(0.2, 3, 5000)
    features = Nystroem(gamma=0.5 / bandwidth**2, n_components=150).fit(x[:150]).transform(x)
    peer = Ridge(1e-7 * weights.sum(), fit_intercept=intercept).fit(features, y, weights)
    options = {"landmarks": x[:150], "weights": weights, "intercept": intercept}
    fit = fit_ridge(Gaussian(bandwidth), x, y, ridge=1e-7, **options)
    assert_allclose(fit(x), peer.predict(features), atol=1e-4)


def test_sums_of_parts_give_the_fit_of_the_whole(rng):
    x, y = waves(rng, 500)
    basis = pickle.loads(pickle.dumps(Basis.among(Gaussian(1.0), x[:50])))
    sums = basis.sums(x[:7], y[:7]) + basis.sums(x[7:], y[7:])
    fit = fit_sums(basis, sums, x, np.full(500, 1 / 500))
    assert_allclose(fit(x), fit_ridge(Gaussian(1.0), x, y, landmarks=x[:50])(x), atol=1e-9)


def test_error_with_landmarks_is_close_to_leave_one_out(rng):
    x, y = waves(rng, 2000)
    fit = fit_ridge(Gaussian(1.0), x, y, landmarks=x[:200])
    features = Basis.among(Gaussian(1.0), x[:200]).features(x)
    exact = Smoother.from_features(features).errors(y, np.array([fit.ridge]))
    assert fit.error == pytest.approx(exact.sum(), rel=0.05)


def test_chosen_ridge_does_not_let_the_fit_swing_at_outlying_rows(rng):
    x, new_x = rng.standard_t(3, (2, 3000, 3))
    y = np.abs(x[:, :1]) + rng.normal(size=(3000, 1)) / 10
    fit = fit_ridge(Gaussian(3.0), x, y, landmarks=x[:400])
    assert np.mean((fit(new_x) - np.abs(new_x[:, :1])) ** 2) < np.var(y) / 2


def test_error_with_landmarks_counts_a_lone_outlier_among_many_rows(rng):
    x, y = waves(rng, 20_000, 2)
    x[-1] = 7.0
    options = {"ridge": np.array([1e-11]), "landmarks": x[:100]}
    with_it, without = (fit_ridge(Gaussian(3.0), x[:n], y[:n], **options) for n in (None, -1))
    assert with_it.error > 1.5 * without.error


@pytest.mark.parametrize("ridge", [1e-2, 3e-7, 1e-10])
@pytest.mark.parametrize("bandwidth", [0.05, 4.0])
def test_refining_a_single_precision_factor_loses_nothing(rng, monkeypatch, ridge, bandwidth):
    x, y = waves(rng, 400)
    plain = fit_ridge(Gaussian(bandwidth), x, y, ridge=ridge)
    monkeypatch.setattr("mercer.embedding.ridge.REFINE_FROM", 0)
    assert_allclose(fit_ridge(Gaussian(bandwidth), x, y, ridge=ridge)(x), plain(x), atol=1e-9)


@pytest.mark.parametrize("on_landmarks", [False, True])
@pytest.mark.parametrize("ridge", [0.0, 1e-300])
def test_singular_system_averages_the_duplicate_rows(ridge, on_landmarks):
    x, y = np.repeat([[0.0], [1.0], [2.0]], 2, axis=0), np.arange(6.0)[:, None]
    fit = fit_ridge(Gaussian(1.0), x, y, ridge=ridge, landmarks=x if on_landmarks else None)
    assert_allclose(fit(x[::2])[:, 0], [0.5, 2.5, 4.5], atol=1e-2)


def test_memory_does_not_grow_with_rows_times_landmarks(rng, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    x, y = waves(rng, 100_000)
    tracemalloc.start()
    fit_ridge(Gaussian(1.0), x, y, ridge=1e-4, landmarks=x[:200])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100_000 * 200 * 8 / 5


def test_scales_find_a_quick_wave_in_one_column_of_twenty(rng):
    x = rng.normal(size=(300, 20))
    scales = column_scales(x, np.sin(4 * x[:, [7]]) + rng.normal(size=(300, 1)) / 5)
    assert scales[7] > 10 * np.delete(scales, 7).max()
