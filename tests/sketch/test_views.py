import numpy as np
import pytest
from scipy.spatial.distance import cdist

from mercer.schema.schema import Column, Schema
from mercer.sketch.kernel import JITTER, KernelFeatures, gaussian_ladder, squared_distances
from mercer.sketch.ranks import Histograms
from mercer.sketch.scaling import RobustScaling
from mercer.sketch.sketch import VIEWS, FeatureSet
from mercer.sketch.view import Rows, tiles


def numbers(count):
    return [Column(str(index)) for index in range(count)]


def test_a_pixel_that_is_nearly_always_black_keeps_the_scale_of_the_others(rng):
    pixels = rng.uniform(100, 255, (2000, 3)) * (rng.random((2000, 3)) < [0.005, 0.1, 0.4])
    scales = RobustScaling.fit(pixels, numbers(3)).scales
    assert scales.max() < 1.25 * scales.min()


def test_wild_outliers_do_not_stretch_a_scale(rng):
    rows = np.repeat(rng.normal(size=(1000, 1)), 2, axis=1)
    rows[:20, 1] = 1e140
    clean, wild = RobustScaling.fit(rows, numbers(2)).scales
    assert wild < 1.1 * clean


def test_weighted_components_give_the_regularised_mmd(rng):
    points = rng.normal(size=(300, 2)).astype(np.float32)
    points[:150, 0] *= 1.5
    fitted = KernelFeatures.fit(points, landmarks=30)
    for spectrum, components in zip(fitted.spectra, fitted.components(points), strict=True):
        kernel, gram = (
            np.exp(-cdist(rows, fitted.landmarks, "sqeuclidean") / (2 * spectrum.bandwidth**2))
            for rows in (points, fitted.landmarks)
        )
        gram += JITTER * np.eye(30)
        gap, covariance = kernel[:150].mean(0) - kernel[150:].mean(0), np.cov(kernel.T, ddof=0)
        regularised = covariance + 0.01 * np.trace(np.linalg.solve(gram, covariance)) * gram
        freedom = np.trace(np.linalg.solve(regularised, covariance))
        ours = spectrum.weights(0.01) @ (components[:150].mean(0) - components[150:].mean(0)) ** 2
        np.testing.assert_allclose(ours, gap @ np.linalg.solve(regularised, gap) / freedom, 0.01)


def test_a_columns_features_are_orthonormal_or_zero(rng):
    rows = np.column_stack([rng.normal(size=900), rng.integers(3, size=900), np.ones(900)])
    rows[:90, 0] = np.nan
    features = Histograms.fit(rows).features(rows, 4)
    for column, live in enumerate([[1, 1, 1, 1, 1], [0, 1, 1, 0, 0], [0, 0, 0, 0, 0]]):
        own = features[:, column]
        np.testing.assert_allclose(own.T @ own / 900, np.diag(live), atol=1e-3)


def test_a_common_value_has_a_cell_to_itself(rng):
    rows = np.where(rng.random((1000, 1)) < 0.3, 0.5, rng.normal(size=(1000, 1)))
    [cells] = Histograms.fit(rows).cells(np.array([[0.5 - 1e-9], [0.5], [0.5 + 1e-9], [np.nan]]))
    assert (np.diff(cells.astype(int)) > 0).all()


@pytest.mark.parametrize("kind", VIEWS)
def test_sums_over_bins_are_those_of_their_rows(kind, rng):
    values = rng.normal(size=(1200, 3))
    features = FeatureSet.fit(values, Schema(tuple(numbers(3))))

    def sums(bins):
        rows = Rows(values, bins, features.schema.columns, features.scaling)
        return {type(view): view.sums(rows) for view in features.views}[kind]

    single = sums(np.arange(1200))
    expected = single.reshape(3, 400, *single.shape[1:]).sum(1, dtype=float)
    np.testing.assert_allclose(sums(np.arange(1200) // 400), expected, rtol=1e-4, atol=1e-3)


def test_ladder_matches_the_formula_whether_or_not_bandwidths_halve(rng):
    rows, landmarks = rng.normal(size=(50, 3)).astype(np.float32), rng.normal(size=(20, 3))
    bandwidths = [4, 2, 1, 0.5, 0.25, 0.1, 0.05]
    ladder = gaussian_ladder(squared_distances(rows, landmarks), bandwidths)
    for bandwidth, kernel in zip(bandwidths, ladder, strict=True):
        expected = np.exp(-cdist(rows, landmarks, "sqeuclidean") / (2 * bandwidth**2))
        np.testing.assert_allclose(kernel, expected, atol=1e-5)
        assert kernel.min() >= np.finfo(np.float32).smallest_normal


def test_tiles_add_up_each_bins_rows(rng):
    bins = np.repeat(np.arange(40), np.arange(1, 41) ** 2)
    values, sums = rng.normal(size=(len(bins), 1)), np.zeros((40, 1))
    for tile in tiles(bins, values):
        sums[tile.bins] += tile.sums(values[tile.rows])
    np.testing.assert_allclose(sums[:, 0], np.bincount(bins, values[:, 0]))
