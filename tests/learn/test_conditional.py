import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.exceptions import NotFittedError
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import mean_pinball_loss

from mercer import ConditionalEmbedding, Gaussian, embed

GRID = np.linspace(-1, 1, 9)[:, None]


def heteroscedastic(x, rng):
    return np.sin(2 * x) + rng.normal(0, 0.1 + 0.25 * np.abs(x))


def two_branches(x, rng):
    return rng.normal(rng.choice([-1, 1], len(x)) * (1 + x**2), 0.1)


def draw(noisy, rows, rng):
    x = rng.uniform(-2, 2, (rows, 1))
    return x, noisy(x[:, 0], rng)


def test_weights_are_the_textbook_ones_and_reproduce_kernel_ridge(rng):
    x, y = draw(heteroscedastic, 60, rng)
    x[50:], y[50:] = x[:10], y[:10]
    beta = ConditionalEmbedding(Gaussian(1.0), ridge=1e-3).fit(x, y).weights(GRID)
    kernel = Gaussian(1.0)
    assert_allclose(beta.T, np.linalg.solve(kernel(x) + 0.06 * np.eye(60), kernel(x, GRID)))
    peer = KernelRidge(alpha=0.06, kernel="rbf", gamma=0.5).fit(x, y)
    assert_allclose(beta @ y, peer.predict(GRID), atol=1e-8)


def test_enough_landmarks_give_the_exact_answers(rng):
    (x, y), weights = draw(heteroscedastic, 300, rng), rng.integers(0, 3, 300)
    exact, rough = (
        ConditionalEmbedding(Gaussian(1.0), ridge=1e-3, landmarks=landmarks).fit(x, y, weights)
        for landmarks in (None, 60)
    )
    assert not exact.weights(GRID)[:, weights == 0].any()
    assert_allclose(rough.weights(GRID), exact.weights(GRID), atol=1e-6)
    assert_allclose(rough.predict(GRID), exact.predict(GRID), atol=1e-6)
    assert_allclose(rough.quantile(GRID, [0.1, 0.7]), exact.quantile(GRID, [0.1, 0.7]))


def test_results_move_with_the_offset_of_y(rng):
    x, y = draw(heteroscedastic, 200, rng)
    plain, moved = ConditionalEmbedding().fit(x, y), ConditionalEmbedding().fit(x, y + 1e6)
    assert_allclose(moved.predict(GRID) - 1e6, plain.predict(GRID), atol=1e-6)
    assert_allclose(moved.quantile(GRID, 0.3) - 1e6, plain.quantile(GRID, 0.3), atol=1e-6)
    assert_allclose(moved.expect(np.ones_like, GRID), 1)


def test_linear_gaussian_model_approaches_its_closed_form(rng):
    def errors(rows):
        x = rng.normal(size=(rows, 1))
        model = ConditionalEmbedding(landmarks=100).fit(x, rng.normal(2 * x[:, 0], 0.5))
        mean = model.predict(GRID)
        levels = [0.1, 0.5, 0.9]
        gaps = (
            mean - 2 * GRID[:, 0],
            model.expect(np.square, GRID) - mean**2 - 0.25,
            model.quantile(GRID, levels) - stats.norm.ppf(levels, 2 * GRID, 0.5),
        )
        return np.array([np.abs(gap).mean() for gap in gaps])

    few, many = errors(200), errors(20_000)
    assert (many < np.minimum(few / 2, 0.025)).all()


@pytest.mark.parametrize("noisy", [heteroscedastic, two_branches])
def test_intervals_cover_and_are_as_sharp_as_gradient_boostings(rng, noisy):
    (x, y), (new_x, new_y) = draw(noisy, 2000, rng), draw(noisy, 4000, rng)
    low, high = ConditionalEmbedding().fit(x, y).quantile(new_x, [0.05, 0.95]).T
    assert 0.87 <= np.mean((low <= new_y) & (new_y <= high)) <= 0.93
    ours = boosted = 0
    for q, bound in ((0.05, low), (0.95, high)):
        peer = GradientBoostingRegressor(loss="quantile", alpha=q).fit(x, y)
        ours += mean_pinball_loss(new_y, bound, alpha=q)
        boosted += mean_pinball_loss(new_y, peer.predict(new_x), alpha=q)
    assert ours <= boosted


def test_calibration_mends_the_coverage_of_a_bandwidth_that_is_too_wide(rng):
    (x, y), (new_x, new_y) = draw(two_branches, 1000, rng), draw(two_branches, 4000, rng)
    model = ConditionalEmbedding(Gaussian(0.5), ridge=1e-2, landmarks=50).fit(x, y)
    levels = [0.1, 0.3, 0.9]
    assert_allclose(np.mean(new_y[:, None] < model.quantile(new_x, levels), 0), levels, atol=0.03)


def test_samples_fall_on_both_branches_and_seldom_off_them(rng):
    model = ConditionalEmbedding().fit(*draw(two_branches, 800, rng))
    (samples,) = model.sample([[1.0]], 2000, rng=0)
    assert 0.35 < np.mean(samples > 0) < 0.65
    assert np.mean(np.abs(np.abs(samples) - 2) < 0.5) > 0.95
    assert_array_equal(pickle.loads(pickle.dumps(model)).sample([[1.0]], 2000, rng=0)[0], samples)


def test_samples_of_several_columns_keep_their_dependence(rng):
    x, (first, noise) = rng.uniform(-1, 1, (1000, 1)), rng.normal(size=(2, 1000))
    y = np.column_stack([first, 1e4 * (x[:, 0] * first + np.sqrt(1 - x[:, 0] ** 2) * noise)])
    model = ConditionalEmbedding().fit(x, y)
    samples = model.sample([[-0.8], [0.8]], 3000, rng=0)
    assert_allclose([np.corrcoef(at.T)[0, 1] for at in samples], [-0.8, 0.8], atol=0.15)
    assert_allclose(
        model.quantile([[0.0]], [0.16, 0.84]) / [1, 1e4], [[[-1, -1], [1, 1]]], atol=0.2
    )


@given(rows=st.integers(1, 40), ridge=st.sampled_from([1e-12, 1e-3, "auto"]), ties=st.booleans())
def test_quantiles_never_cross_or_leave_the_range_of_y(rows, ridge, ties):
    x, y = draw(two_branches, rows, np.random.default_rng(rows))
    y = y.round() if ties else y
    model = ConditionalEmbedding(Gaussian(0.5), ridge=ridge).fit(x, y)
    quantiles = model.quantile(5 * GRID, np.linspace(0, 1, 21))
    assert (np.diff(quantiles) >= 0).all()
    assert np.isin(quantiles, y).all()


def test_far_from_the_data_the_conditional_is_the_marginal(rng):
    x, y = draw(heteroscedastic, 101, rng)
    model = ConditionalEmbedding(Gaussian(0.5)).fit(x, y)
    assert_allclose(model.predict([[99.0]]), y.mean())
    assert (model.embedding([99.0]) - embed(y, model.output_kernel_)).norm() < 1e-7


def test_embeddings_tell_conditionals_with_equal_means_apart(rng):
    model = ConditionalEmbedding().fit(*draw(two_branches, 600, rng))
    left, middle, right = (model.embedding([at]) for at in (-1.5, 0.0, 1.5))
    assert (left - middle).norm() > 2 * (left - right).norm()
    at_one = model.expect(lambda y: model.output_kernel_(y, [1.0]), [[0.0]])
    assert_allclose(middle([1.0]), at_one[0])


def test_plot_draws_two_bands_and_names_the_axes(rng):
    table = pd.DataFrame(rng.normal(size=(30, 2)), columns=["time", "cost in $"])
    ax = ConditionalEmbedding().fit(table[["time"]], table["cost in $"]).plot()
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("time", r"cost in \$")
    assert ax.get_legend_handles_labels()[1] == ["90%", "50%", "median"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.quantile(GRID, 95), "q must be between 0 and 1"),
        (lambda model: model.quantile(GRID, np.nan), "q has a missing value"),
        (lambda model: model.sample(GRID, 0), "count must be at least 1"),
        (lambda model: model.expect(np.mean, GRID), "one result for each"),
        (lambda model: model.embedding(GRID), "once for each"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(ConditionalEmbedding().fit(GRID, GRID[:, 0]))


def test_a_trend_is_found_when_rows_are_few_for_their_columns():
    scores = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(600, 50))
        y = x[:, :4].sum(axis=1) + rng.normal(size=600)
        scores.append(ConditionalEmbedding().fit(x[:100], y[:100]).score(x[100:], y[100:]))
    assert min(scores) > 0.6  # the truth has 0.8


@pytest.mark.parametrize("landmarks", [None, 30])
def test_each_columns_quantiles_are_those_of_a_fit_to_it_alone(rng, monkeypatch, landmarks):
    monkeypatch.setattr("mercer.learn.quantiles.BLOCK_POINTS", 4)
    x = rng.uniform(-1, 1, (200, 1))
    y = x * [1, -2, 3] + rng.normal(size=(200, 3))
    model = ConditionalEmbedding(Gaussian(0.5), ridge=1e-3, landmarks=landmarks)
    alone = [model.fit(x, column).quantile(GRID, [0.1, 0.6]) for column in y.T]
    assert_array_equal(model.fit(x, y).quantile(GRID, [0.1, 0.6]), np.stack(alone, axis=-1))


def test_an_exact_fit_stores_no_square_matrix_for_each_column_of_y(rng):
    model = ConditionalEmbedding(Gaussian(0.5), ridge=1e-3)
    model.fit(rng.normal(size=(200, 1)), rng.normal(size=(200, 10)))
    before = len(pickle.dumps(model))
    model.quantile(GRID, 0.5)
    assert len(pickle.dumps(model)) < 2 * before


def test_a_row_of_a_table_is_embedded_by_its_names(rng):
    x = pd.DataFrame({"a": rng.normal(size=50), "b": rng.random(50) < 0.5})
    model = ConditionalEmbedding(Gaussian(1.0)).fit(x, x.a)
    assert_allclose(model.embedding(x.iloc[0][["b", "a"]])(GRID), model.embedding(x[:1])(GRID))


def test_swapped_arguments_and_an_early_plot_are_named():
    with pytest.raises(NotFittedError):
        ConditionalEmbedding().plot()
    with pytest.raises(TypeError, match="function must be callable"):
        ConditionalEmbedding().fit(GRID, GRID).expect(GRID, np.sin)


def test_a_pickle_after_quantiles_names_the_classes_that_releases_stored(rng):
    model = ConditionalEmbedding().fit(rng.normal(size=(20, 1)), rng.normal(size=20))
    model.quantile([0.0], 0.5)
    stored = pickle.dumps(model, protocol=0)
    assert b"mercer.learn.quantiles\nPaths\n" in stored
    assert b"mercer.learn.quantiles\nPath\n" in stored
