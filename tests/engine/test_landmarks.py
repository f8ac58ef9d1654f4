import numpy as np
from scipy.spatial.distance import cdist

from mercer.engine.landmarks import gaussian_ladder, squared_distances, tiles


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
    for tile in tiles(bins):
        sums[tile.bins] += tile.sums(values[tile.rows])
    np.testing.assert_allclose(sums[:, 0], np.bincount(bins, values[:, 0]))
