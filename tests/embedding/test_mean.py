import matplotlib.pyplot as plt
import numpy as np
import pytest
import textbook
from textbook import KERNELS, kernel_id

from mercer import Gaussian, Linear, Polynomial, embed, feature_map, mmd2, mmd_test, witness


@pytest.mark.parametrize("kernel", KERNELS, ids=kernel_id)
def test_a_samples_mean_of_f_is_its_inner_product_with_the_embedding(kernel, rng):
    x, centres, weights = rng.normal(size=(40, 2)), rng.normal(size=(7, 2)), rng.random(7)
    f = weights.sum() * embed(centres, kernel, weights=weights)
    np.testing.assert_allclose(f(x), textbook.gram(kernel, x, centres) @ weights, atol=1e-12)
    assert f.inner(embed(x, kernel)) == pytest.approx(f(x).mean())


def test_a_mixture_of_embeddings_embeds_the_mixture(rng):
    x, y, kernel = rng.normal(size=30), rng.normal(size=70), Gaussian(1)
    mixed = 0.3 * embed(x, kernel) + np.float64(0.7) * embed(y, kernel)
    assert (mixed - embed(np.concatenate([x, y]), kernel)).norm() < 1e-7


def test_the_witness_attains_the_mmd_and_no_other_function_does(rng):
    x, y = rng.normal(size=(80, 2)), rng.normal(0.5, size=(50, 2))
    f = witness(x, y)
    distance = mmd2(x, y, estimator="biased") ** 0.5
    assert f.norm() == pytest.approx(1)
    assert f(x).mean() - f(y).mean() == pytest.approx(distance)
    rival = f + 0.3 * embed(rng.normal(size=(3, 2)), f.kernel)
    assert (rival(x).mean() - rival(y).mean()) / rival.norm() < distance


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_equal_samples_have_a_zero_witness(dtype, rng):
    x = rng.normal(size=(300, 4)).astype(dtype)
    assert not witness(x, x[::-1])(x).any()


def test_embeddings_under_different_kernels_refuse_to_combine(rng):
    x, y = rng.normal(size=(2, 20))
    with pytest.raises(ValueError, match=r"different kernels.*resolve"):
        embed(x, Gaussian()) - embed(y, Gaussian())
    with pytest.raises(ValueError, match="different kernels"):
        embed(x, Gaussian(1)).inner(embed(y, Linear()))


def test_an_embedding_keeps_its_value_when_the_array_changes():
    x = np.array([[1.0], [3.0]])
    p = embed(x, Linear())
    x[:] = 0
    assert p([1.0]) == [2.0]


@pytest.mark.parametrize("weights", [[1, 2], [1, -1, 0], [1, np.nan, 1]])
def test_bad_weights_are_refused(weights):
    with pytest.raises(ValueError, match="weights"):
        embed([1, 2, 3], Linear(), weights=weights)


def test_herding_beats_a_random_subset_by_far(rng):
    x = rng.normal(size=(600, 2))
    p = embed(x, Gaussian(1))
    at_random = [(p - embed(rng.choice(x, 30), p.kernel)).norm() for _ in range(20)]
    assert (p - embed(p.herd(30), p.kernel)).norm() < np.mean(at_random) / 2.5


def test_the_feature_map_is_exact_for_a_polynomial(rng):
    x, new = rng.normal(size=(2000, 3)), rng.normal(size=(9, 3))
    phi = feature_map(Polynomial(2), x, rank=50)
    assert len(phi.eigenvalues) == 10
    np.testing.assert_allclose(phi(new) @ phi(new).T, Polynomial(2)(new), atol=1e-9)


def test_the_feature_maps_eigenvalues_are_mercers(rng):
    # For N(0, 1) under Gaussian(1) they fall geometrically, in the golden ratio.
    golden = (5**0.5 - 1) / 2
    phi = feature_map(Gaussian(1), rng.normal(size=1000), rank=3)
    np.testing.assert_allclose(phi.eigenvalues, golden ** np.array([1, 3, 5]), rtol=0.1)


def test_plots_show_the_statistic_and_the_witness(rng):
    x, y = rng.normal([[[0]], [[1]]], size=(2, 50, 3))
    result = mmd_test(x, y, rng=0)
    assert result.plot().lines[0].get_xdata()[0] == result.statistic
    f = witness(x[:, 0], y[:, 0])
    ticks, values = f.plot().lines[-1].get_data()
    np.testing.assert_allclose(values, f(ticks))
    assert len(witness(x[:, :2], y[:, :2]).plot().collections) == 3
    with pytest.raises(ValueError, match="one or two columns"):
        witness(x, y).plot()
    plt.close("all")


def test_a_far_origin_leaves_the_linear_distance_and_witness_as_they_are(rng):
    x, y = rng.normal(size=(60, 3)), rng.normal(0.5, size=(45, 3))
    distance = np.linalg.norm(x.mean(axis=0) - y.mean(axis=0))
    x, y = x + 1e8, y + 1e8
    assert (embed(x, Linear()) - embed(y, Linear())).norm() == pytest.approx(distance)
    f = witness(x, y, kernel=Linear())
    assert f(x).mean() - f(y).mean() == pytest.approx(distance)


def test_a_longer_herd_starts_with_the_shorter_one(rng):
    p = embed(rng.normal(size=(200, 3)))
    np.testing.assert_array_equal(p.herd(100)[:10], p.herd(10))
