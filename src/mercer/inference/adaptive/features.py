"""Every view's features, fitted to one pilot, and their sums over bins of rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from mercer.data.sample import Column
from mercer.engine.landmarks import distance_factors, gaussian_ladder, squared_distances, tiles
from mercer.inference.adaptive.histograms import Histograms
from mercer.inference.adaptive.products import Products
from mercer.inference.adaptive.scaling import Scaling
from mercer.inference.adaptive.spectral import LANDMARKS, KernelFeatures
from mercer.inference.adaptive.summaries import Summaries
from mercer.inputs import Floats, Integers

# Equal rows' summaries can differ in their last bits, which must not decide their cells.
MARGIN = 3e-4


class Sums(NamedTuple):
    """What is kept of the rows. The first axis of each is the bin."""

    rows: Floats
    points: Floats  # × coordinates
    kernels: Floats  # × bandwidths × landmarks
    products: Floats  # × products
    columns: Floats  # × columns × cells
    summaries: Floats  # × summaries × cells


@dataclass(frozen=True, eq=False)
class Features:
    """`columns` reads rows as they are; the other parts read the points that `scaling` gives."""

    scaling: Scaling
    kernels: KernelFeatures
    products: Products
    columns: Histograms
    summaries: Summaries
    summary_cells: Histograms

    @classmethod
    def fit(cls, pilot: Floats, columns: Sequence[Column]) -> Self:
        """Fit to pooled rows in random order."""
        scaling = Scaling.fit(pilot, columns)
        points = scaling(pilot)
        landmarks = LANDMARKS if points.shape[1] > 1 else LANDMARKS // 2
        kernels = KernelFeatures.fit(points, landmarks=landmarks)
        summaries = Summaries.fit(points)
        isolation = _isolation(squared_distances(points, kernels.landmarks), kernels)
        return cls(
            scaling,
            kernels,
            Products.fit(points, scaling.owners),
            Histograms.fit(pilot, columns),
            summaries,
            Histograms.fit(summaries(points, isolation), margin=MARGIN),
        )

    def sums(self, values: Floats, bins: Integers) -> Sums:
        """Sum over rows whose `bins` ascend from 0 without gaps."""
        count, bandwidths = int(bins[-1]) + 1, self.kernels.bandwidths
        points = self.scaling(values)
        terms = self.products.terms(points)
        left, right = distance_factors(points, self.kernels.landmarks)
        linear = np.concatenate([points, np.square(terms).T], axis=1)
        plain = np.zeros((count, linear.shape[1]), np.float32)
        crossed = np.zeros((count, len(self.products.columns)), np.float32)
        kernels = np.zeros((count, len(bandwidths), len(self.kernels.landmarks)), np.float32)
        isolation = np.empty(len(points), np.float32)
        for tile in tiles(bins):
            plain[tile.bins] += tile.sums(linear[tile.rows])
            crossed[tile.bins] += tile.sums(self.products.crossed(terms[:, tile.rows]).T)
            squared = (left[tile.rows] @ right).astype(np.float32, copy=False)
            isolation[tile.rows] = _isolation(squared, self.kernels)
            for rung, kernel in enumerate(gaussian_ladder(squared, bandwidths)):
                # Uncentred, float32 sums have a bias that 10⁸ nearly equal rows would show.
                kernels[tile.bins, rung] += tile.sums(kernel - self.kernels.spectra[rung].mean)
        coordinates, squares = np.split(plain, [points.shape[1]], axis=1)
        return Sums(
            np.bincount(bins).astype(np.float32),
            coordinates,
            kernels,
            self.products.combine(crossed, squares),
            self.columns.counts(values, bins),
            self.summary_cells.counts(self.summaries(points, isolation), bins),
        )


def _isolation(squared: Floats, kernels: KernelFeatures) -> Floats:
    """The squared distance to the nearest landmark other than the row itself."""
    least = 1e-3 * min(kernels.bandwidths, default=1) ** 2
    nearest: Floats = squared[np.arange(len(squared)), squared.argmin(1)]
    if nearest.min() < least:
        squared = squared + (squared < least) * np.float32(1e9)
        nearest = squared[np.arange(len(squared)), squared.argmin(1)]
    return nearest
