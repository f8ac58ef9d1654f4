"""Rows against a few landmarks: Gaussian features at a ladder of bandwidths, and sums by bin."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from mercer.inputs import Floats, Integers

FEWEST_TILE_ROWS, MOST_TILE_ROWS = 128, 1024
# Summing a tile costs its rows times its bins, for each feature.
TILE_MEMBERS = 1 << 13
# For so few bins, a vector product each is quicker than one matrix product.
FEW_BINS = 6
# The fourth power of this is still a normal float32. Denormals are slow.
NEGLIGIBLE = 1e-9
LEAST_EXPONENT = -80


def distance_factors(rows: Floats, landmarks: Floats) -> tuple[Floats, Floats]:
    """Two matrices, in the landmarks' own precision, whose product is ‖row − landmark‖²."""
    left = np.ones((len(rows), rows.shape[1] + 2), landmarks.dtype, like=rows)
    left[:, :-2] = rows
    left[:, -2] = np.einsum("ij,ij->i", left[:, :-2], left[:, :-2])
    norms = np.einsum("ij,ij->i", landmarks, landmarks)
    return left, np.vstack([-2 * landmarks.T, np.ones_like(norms), norms])


def squared_distances(rows: Floats, landmarks: Floats) -> Floats:
    """‖row − landmark‖² in float32."""
    left, right = distance_factors(rows, landmarks)
    return (left @ right).astype(np.float32, copy=False)


def gaussian_ladder(squared: Floats, bandwidths: Sequence[float]) -> Iterator[Floats]:
    """exp(−squared / 2σ²) for each σ in turn, in one buffer that the next overwrites."""
    kernel, farthest = np.empty_like(squared), float(squared.max()) if squared.size else 0.0
    for rung, bandwidth in enumerate(bandwidths):
        slope = -0.5 / bandwidth**2
        underflows = farthest * slope < LEAST_EXPONENT
        # Halving σ takes the fourth power, of the rounding error too: start afresh now and then.
        if rung % 3 and bandwidths[rung - 1] == 2 * bandwidth:
            if underflows:
                kernel += NEGLIGIBLE
            np.square(np.square(kernel, out=kernel), out=kernel)
        else:
            np.multiply(squared, slope, out=kernel)
            if underflows:  # a row is quicker to compare with than a scalar
                least = np.full(squared.shape[1], LEAST_EXPONENT, squared.dtype)
                np.maximum(kernel, least, out=kernel)
            np.exp(kernel, out=kernel)
        yield kernel


@dataclass(frozen=True)
class Tile:
    """A few rows, the bins that they are in, and which is in which (bins × rows)."""

    rows: slice
    bins: slice
    members: Floats

    def sums(self, features: Floats) -> Floats:
        """The tile's rows × features, summed by bin."""
        if len(self.members) > FEW_BINS:
            return self.members @ features
        return (self.members[:, None] @ features)[:, 0]


def tiles(bins: Integers) -> Iterator[Tile]:
    """Cut rows, whose `bins` ascend without gaps, into tiles that fit the cache."""
    bin_size = len(bins) / (int(bins[-1]) + 1)
    step = int(np.clip((TILE_MEMBERS * bin_size) ** 0.5, FEWEST_TILE_ROWS, MOST_TILE_ROWS))
    for start in range(0, len(bins), step):
        rows = slice(start, start + step)
        first, last = int(bins[rows][0]), int(bins[rows][-1])
        members = np.arange(first, last + 1)[:, None] == bins[rows]
        yield Tile(rows, slice(first, last + 1), members.astype(np.float32))
