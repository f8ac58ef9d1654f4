import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import kernel_ridge, linear_model
from sklearn.datasets import load_diabetes, make_friedman1
from sklearn.model_selection import cross_val_score

from mercer import Gaussian, KernelRidge, Laplace, Linear, Polynomial


def wave(rng, rows, columns=4):
    x = rng.normal(size=(rows, columns))
    return x, np.sin(2 * x[:, 0]) + x[:, 1] + rng.normal(size=rows) / 10


def held_out_score(x, y, rows, **options):
    return KernelRidge(**options).fit(x[:rows], y[:rows]).score(x[rows:], y[rows:])


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("kernel", "theirs"),
    [
        (Gaussian(2.0), {"kernel": "rbf", "gamma": 1 / 8}),
        (Laplace(2.0), {"kernel": "laplacian", "gamma": 1 / 2}),
        (Polynomial(), {"kernel": "poly"}),
        (lambda x, y: x @ y.T, {"kernel": "linear"}),
    ],
)
def test_predictions_equal_scikit_learns(rng, kernel, theirs, weighted):
    x, y, new = rng.normal(size=(80, 3)), rng.normal(size=(80, 2)), rng.normal(size=(9, 3))
    weights = rng.integers(0, 4, 80) / 3 if weighted else np.ones(80)
    ours = KernelRidge(kernel, ridge=1e-3, fit_intercept=False).fit(x, y, weights)
    peer = kernel_ridge.KernelRidge(alpha=1e-3 * weights.sum(), **theirs).fit(x, y, weights)
    assert_allclose(ours.predict(new), peer.predict(new), atol=1e-8)


@pytest.mark.parametrize("landmarks", [None, 20])
def test_linear_kernel_is_ridge_regression_even_far_from_the_origin(rng, landmarks):
    x, y = wave(rng, 60)
    ours = KernelRidge(Linear(), ridge=0.1, landmarks=landmarks).fit(x + 1e8, y)
    assert_allclose(ours.predict(x + 1e8), linear_model.Ridge(6).fit(x, y).predict(x), atol=1e-6)


def test_a_list_of_ridges_gives_scikit_learns_leave_one_out_choice(rng):
    x, y = wave(rng, 40, 15)
    ridges = np.logspace(-3, 1, 17)
    peer = linear_model.RidgeCV(40 * ridges).fit(x, y)
    assert KernelRidge(Linear(), ridge=ridges).fit(x, y).ridge_ == pytest.approx(peer.alpha_ / 40)


@pytest.mark.parametrize("landmarks", [None, 50])
def test_defaults_ignore_units_offsets_constant_columns_and_row_order(rng, landmarks):
    x, y = wave(rng, 200)
    odd = np.column_stack([x * [1e-9, 1e9, 1, 1] + [0, 0, 1e6, 0], np.full(200, 7)])
    plain = KernelRidge(landmarks=landmarks).fit(x, y).predict(x)
    moved = KernelRidge(landmarks=landmarks).fit(odd[::-1], 1e3 * y[::-1] + 1e9).predict(odd)
    assert_allclose((moved - 1e9) / 1e3, plain, atol=0.02)


def test_defaults_see_past_irrelevant_columns_and_outliers(rng):
    x, y = wave(rng, 700, 15)
    x[:3, 0], x[3, 1] = 1e7, -1e4
    assert held_out_score((x + 1e3).astype(np.float32), y, 400) > 0.97


@pytest.mark.parametrize("landmarks", [None, 80])
def test_an_output_in_large_units_does_not_drown_the_others(rng, landmarks):
    x, y = wave(rng, 400)
    assert held_out_score(x, np.column_stack([y, 1e6 * x[:, 2]]), 250, landmarks=landmarks) > 0.97


@pytest.mark.parametrize("landmarks", [None, 3])
def test_a_kernel_that_is_zero_everywhere_predicts_the_mean(landmarks):
    model = KernelRidge(Linear(), landmarks=landmarks).fit(np.zeros((7, 2)), np.arange(7))
    assert model.predict([[1, 2]]) == pytest.approx([3])


def test_defaults_draw_in_long_tails(rng):
    x = rng.lognormal(0, 2, (600, 2))
    assert held_out_score(x, np.log1p(x).sum(axis=1) + rng.normal(size=600) / 10, 200) > 0.97


def test_scales_are_not_overfitted_when_columns_are_many(rng):
    x = rng.normal(size=(600, 60))
    y = x.sum(axis=1) + rng.normal(size=600)
    linear = linear_model.RidgeCV().fit(x[:100], y[:100]).score(x[100:], y[100:])
    assert held_out_score(x, y, 100) > linear - 0.03


def test_defaults_match_a_linear_model_on_the_diabetes_data():
    x, y = load_diabetes(return_X_y=True)
    ours, linear = (cross_val_score(m, x, y, cv=3) for m in (KernelRidge(), linear_model.RidgeCV()))
    assert ours.mean() > linear.mean() - 0.01


def test_landmarks_take_over_without_a_drop(monkeypatch):
    monkeypatch.setattr("mercer.learn.kernel_ridge.LANDMARKS", 300)
    x, y = make_friedman1(3000, noise=1, random_state=0)
    exact, just_past, far_past = (held_out_score(x, y, rows) for rows in (300, 301, 1500))
    assert 0.93 < exact < min(just_past + 0.005, far_past)


def test_copies_of_rows_do_not_make_it_interpolate_the_noise(rng):
    x, y = wave(rng, 100)
    doubled = KernelRidge().fit(np.tile(x, (2, 1)), np.tile(y, 2))
    assert_allclose(doubled.predict(x), KernelRidge().fit(x, y).predict(x), atol=1e-8)


def test_discrete_rows_that_recur_are_each_evidence(rng):
    x = rng.integers(0, 2, (300, 2))
    assert held_out_score(x, x[:, 0] ^ x[:, 1], 200) > 0.999


def test_rows_of_no_weight_change_nothing(rng):
    x, y = wave(rng, 100)
    x[50:], y[50:] = 1e9 * x[50:], 1e9
    weighted = KernelRidge().fit(x, y, sample_weight=0.3 * (np.arange(100) < 50))
    expected = KernelRidge().fit(x[:50], y[:50]).predict(x[:50])
    assert_allclose(weighted.predict(x[:50]), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("x", "y", "expected"),
    [
        ([[1.0]], [5.0], 5),
        ([[1.0]] * 6, range(6), 2.5),
        ([[0], [1], [2], [3], [4], [5], [6]], [7] * 7, 7),
        ([[0], [2], [3], [4], [5]], [0, 4, 6, 8, 10], 2),
    ],
)
def test_tiny_and_constant_data_give_the_plain_answer(x, y, expected):
    assert KernelRidge().fit(x, y).predict([[1.0]]) == pytest.approx([expected], abs=0.01)


def test_a_fit_keeps_no_reference_to_its_input(rng):
    x, y = wave(rng, 30)
    model, new = KernelRidge(Gaussian()).fit(x, y), x.copy()
    before = model.predict(new)
    x[:], y[:] = 0, 0
    assert_allclose(model.predict(new), before)


def test_a_small_design_that_is_repeated_is_learnt():
    corners, parity = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    assert_allclose(KernelRidge().fit(corners * 3, parity * 3).predict(corners), parity, atol=1e-3)


@pytest.mark.parametrize("noise", [0.0, 0.3])
def test_the_ridge_from_a_search_on_landmarks_is_as_good_as_the_exact_choice(rng, noise):
    x = rng.normal(size=(1200, 3))
    truth = np.abs(x).sum(axis=1)
    y = truth[:700] + rng.normal(0, noise, 700)
    model = KernelRidge().fit(x[:700], y)
    exact = KernelRidge(model.kernel_).fit(x[:700] * model.scales_, y)
    predictions = model.predict(x[700:]), exact.predict(x[700:] * model.scales_)
    ours, best = (np.mean((each - truth[700:]) ** 2) for each in predictions)
    assert ours < 1.05 * best


@pytest.mark.parametrize("outputs", [2, 12])
def test_linear_kernel_chooses_as_ridge_cv_does_for_any_number_of_outputs(rng, outputs):
    x, ridges = rng.normal(size=(60, 5)), np.logspace(-3, 1, 7)
    y = x @ rng.normal(size=(5, outputs)) + rng.normal(0, 3, (60, outputs))
    y /= y.std(axis=0)
    ours, theirs = KernelRidge(Linear(), ridge=ridges), linear_model.RidgeCV(60 * ridges)
    assert_allclose(ours.fit(x, y).predict(x), theirs.fit(x, y).predict(x), atol=1e-9)


@pytest.mark.parametrize("fill", [1e20, -3.4e38])
def test_the_order_of_tied_rows_changes_nothing_beside_a_fill_value(rng, fill):
    x = np.column_stack([rng.integers(0, 3, 200), rng.normal(size=200)])
    y = x[:, 0] + (x[:, 1] > 0)
    x[0, 1] = fill
    first, second = (
        KernelRidge(landmarks=20, random_state=0).fit(x[order], y[order]).predict(x)
        for order in (np.arange(200), rng.permutation(200))
    )
    np.testing.assert_array_equal(first, second)
