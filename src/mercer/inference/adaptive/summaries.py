"""Numbers that sum up a row, to be tested as if they were columns."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mercer.inputs import Floats

LEADING = 3
TRAILING = 2
MOST_AXES = 128
FITTING_ROWS = 4096


@dataclass(frozen=True, eq=False)
class Summaries:
    """Distances from the centre and from other rows; the first and last principal components."""

    centre: Floats
    whitening: Floats  # coordinates × axes, by descending variance
    shown: tuple[int, ...]

    @classmethod
    def fit(cls, points: Floats) -> Self:
        """Fit to scaled rows in random order."""
        centre = points.mean(0)
        centred = points[:FITTING_ROWS] - centre
        span = np.eye(points.shape[1], dtype=np.float32)
        if points.shape[1] > MOST_AXES:
            # Power iterations from some of the rows find the leading subspace.
            span = centred[: MOST_AXES // 2].T
            for _ in range(2):
                span = np.linalg.qr(centred.T @ (centred @ span)).Q
            centred = centred @ span
        variances, axes = np.linalg.eigh(centred.T.astype(np.float64) @ centred / len(centred))
        kept = np.flatnonzero(variances > 1e-6 * variances.max(initial=0))[::-1]
        axes = span @ axes[:, kept]
        # An axis' sign is arbitrary, and must not hang on rounding or on the columns' order.
        axes *= np.where((points[0] - centre) @ axes < 0, -1, 1)
        whitening = (axes / np.sqrt(variances[kept])).astype(np.float32)
        shown = [axis for axis in range(len(kept)) if not LEADING <= axis < len(kept) - TRAILING]
        return cls(centre, whitening, tuple(shown))

    @property
    def names(self) -> list[str]:
        return [
            "distance from the centre",
            "Mahalanobis distance from the centre",
            "distance from other rows",
            *(f"principal component {axis + 1}" for axis in self.shown),
        ]

    def __call__(self, points: Floats, isolation: Floats) -> Floats:
        """Rows × summaries. `isolation` is the squared distance to the nearest other landmark."""
        centred = points - self.centre
        whitened = centred @ self.whitening
        squared = [*(np.einsum("ij,ij->i", one, one) for one in (centred, whitened)), isolation]
        return np.vstack([np.sqrt(squared), whitened.T[list(self.shown)]]).T
