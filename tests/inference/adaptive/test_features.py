import numpy as np
from scipy.spatial.distance import cdist

from mercer.data.sample import Column
from mercer.inference.adaptive.features import Features
from mercer.inference.adaptive.histograms import Histograms
from mercer.inference.adaptive.scaling import Scaling
from mercer.inference.adaptive.spectral import JITTER, KernelFeatures


def numbers(count):
    return [Column(str(index)) for index in range(count)]


def test_a_pixel_that_is_nearly_always_black_keeps_the_scale_of_the_others(rng):
    pixels = rng.uniform(100, 255, (2000, 3)) * (rng.random((2000, 3)) < [0.005, 0.1, 0.4])
    scales = Scaling.fit(pixels, numbers(3)).scales
    assert scales.max() < 1.25 * scales.min()


def test_wild_outliers_do_not_stretch_a_scale(rng):
    rows = np.repeat(rng.normal(size=(1000, 1)), 2, axis=1)
    rows[:20, 1] = 1e140
    clean, wild = Scaling.fit(rows, numbers(2)).scales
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


def test_sums_over_bins_are_those_of_their_rows(rng):
    rows, bins = rng.normal(size=(1200, 3)), np.arange(1200) // 400
    features = Features.fit(rows, numbers(3))
    by_bin, by_row = features.sums(rows, bins), features.sums(rows, np.arange(1200))
    for binned, single in zip(by_bin, by_row, strict=True):
        expected = single.reshape(3, 400, *single.shape[1:]).sum(1, dtype=float)
        np.testing.assert_allclose(binned, expected, rtol=1e-4, atol=1e-3)
