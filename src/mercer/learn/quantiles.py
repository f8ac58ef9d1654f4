"""From signed weights on the training rows to a proper distribution, for quantiles and samples."""

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.spatial import KDTree

from mercer.inputs import Floats, Integers
from mercer.learn.scaling import Scaling
from mercer.learn.training import run_starts
from mercer.learn.weighting import Weighting

MOST_CELLS, BLOCK_POINTS = 2048, 1024
CALIBRATION_ROWS, PRIOR_ROWS = 2048, 30
LEVELS = np.linspace(0, 1, 201)


class Path:
    """The training rows in an order that keeps like y together, cut into cells.

    The running sum of the weights along the path is made monotone, so a negative weight cancels
    its neighbours. Setting it to 0 would leave their excess in place, and widen the distribution.
    """

    def __init__(self, weighting: Weighting, y: Floats) -> None:
        self.weighting, self.order = weighting, _order(y)
        starts = np.flatnonzero(run_starts(y[self.order]))
        if len(starts) > MOST_CELLS:
            starts = starts[np.arange(MOST_CELLS) * len(starts) // MOST_CELLS]
        self.edges = np.append(starts, len(y))
        self.marginal = np.append(0.0, np.cumsum(weighting.shares[self.order]))
        self.coefficients = weighting.run_coefficients(self.order, self.edges)
        self.covered = self._covered()

    def rows_at(self, points: Floats, levels: Floats) -> Integers:
        """For each point, the rows at its `levels` of the conditional distribution."""
        levels = np.clip(np.interp(levels, self.covered, LEVELS), 1e-12, 1 - 1e-12)
        places, at_edges = np.empty(levels.shape), self.marginal[self.edges]
        for start in range(0, len(points), BLOCK_POINTS):
            for point, masses in enumerate(self._masses(points[start:][:BLOCK_POINTS]), start):
                places[point] = np.interp(levels[point], self._distribution(masses), at_edges)
        return self.order[np.searchsorted(self.marginal[1:-1], places)]

    def _masses(self, points: Floats) -> Floats:
        return self.weighting.similarities(points) @ self.coefficients

    def _distribution(self, masses: Floats) -> Floats:
        """The distribution function at each edge."""
        sums = np.cumsum(masses)
        sums += (1 - sums[-1]) * self.marginal[self.edges[1:]]
        return np.concatenate([[0.0], np.clip(isotonic_regression(sums).x[:-1], 0, 1), [1.0]])

    def _covered(self) -> Floats:
        """The share of left-out rows that fall under their own quantile, for each of LEVELS.

        Smoothing over x widens a distribution, and few rows narrow it. Inverting this undoes both.
        """
        count = min(len(self.order), CALIBRATION_ROWS)
        cells = np.searchsorted(self.edges, np.argsort(self.order)[:count], "right") - 1
        masses, own = self._masses(self.weighting.x[:count]), self.weighting.own_weights(count)
        masses[np.arange(count), cells] -= own
        masses /= np.maximum(1 - own, 1e-9)[:, None]
        spans = [
            self._distribution(each)[at : at + 2] for each, at in zip(masses, cells, strict=True)
        ]
        low, high = np.transpose(spans)
        # A row is spread evenly over its cell, which is what ties need.
        under = np.clip((LEVELS[1:-1, None] - low) / np.maximum(high - low, 1e-12), 0, 1)
        observed = np.average(under, axis=1, weights=self.weighting.shares[:count])
        steadied = (count * observed + PRIOR_ROWS * LEVELS[1:-1]) / (count + PRIOR_ROWS)
        return np.concatenate([[0.0], steadied, [1.0]])


def _order(y: Floats) -> Integers:
    """Sorted, or for several columns the leaves of a k-d tree."""
    if y.shape[1] == 1:
        return np.argsort(y[:, 0])
    return np.asarray(KDTree(Scaling.standard(y)(y), leafsize=1).indices)
