"""From signed weights on the training rows to a proper distribution, for quantiles and samples."""

from collections.abc import Iterator, Sequence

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


class Paths:
    """A calibrated `Path` through each of several targets. They share the work on the weights."""

    def __init__(self, weighting: Weighting, targets: Sequence[Floats]) -> None:
        self.weighting = weighting
        self.paths = [Path(weighting, y) for y in targets]
        compact = weighting.compact(weighting.x[:CALIBRATION_ROWS])
        own = weighting.own_weights(compact)
        self.covered = [path.covered(compact, own) for path in self.paths]

    def rows_at(self, points: Floats, levels: Floats) -> Integers:
        """The rows at each point's `levels` of its distribution: points × levels × paths."""
        rows = np.empty((*levels.shape, len(self.paths)), np.intp)
        for start in range(0, len(points), BLOCK_POINTS):
            block = slice(start, start + BLOCK_POINTS)
            compact = self.weighting.compact(points[block])
            for at, (path, covered) in enumerate(zip(self.paths, self.covered, strict=True)):
                rows[block, :, at] = path.rows_at(
                    compact, np.interp(levels[block], covered, LEVELS)
                )
        return rows


class Path:
    """The training rows in an order that keeps like y together, cut into cells.

    The running sum of the weights along the path is made monotone, so a negative weight cancels
    its neighbours. Setting it to 0 would leave their excess in place, and widen the distribution.
    """

    def __init__(self, weighting: Weighting, y: Floats) -> None:
        self.shares, self.order = weighting.shares, _order(y)
        starts = np.flatnonzero(run_starts(y[self.order]))
        if len(starts) > MOST_CELLS:
            starts = starts[np.arange(MOST_CELLS) * len(starts) // MOST_CELLS]
        self.edges = np.append(starts, len(y))
        self.marginal = np.append(0.0, np.cumsum(weighting.shares[self.order]))
        self.at_edges = self.marginal[self.edges]
        self.coefficients = (
            None if weighting.exact else weighting.run_coefficients(self.order, self.edges)
        )

    def rows_at(self, compact: Floats, levels: Floats) -> Integers:
        """For each point of `Weighting.compact`, the rows at its `levels`, not calibrated."""
        levels = np.clip(levels, 1e-12, 1 - 1e-12)
        places = [
            np.interp(wanted, self._distribution(sums), self.at_edges)
            for wanted, sums in zip(levels, self._running_sums(compact), strict=True)
        ]
        return self.order[np.searchsorted(self.marginal[1:-1], places)]

    def covered(self, compact: Floats, own: Floats) -> Floats:
        """The share of the first rows, each left out, under their own quantile at each of LEVELS.

        Smoothing over x widens a distribution, and few rows narrow it. Inverting this undoes both.
        """
        count = len(own)
        cells = np.searchsorted(self.edges, np.argsort(self.order)[:count], "right") - 1
        spans = np.empty((count, 2))
        for row, (cell, sums) in enumerate(zip(cells, self._running_sums(compact), strict=True)):
            sums[cell:] -= own[row]
            spans[row] = self._distribution(sums / max(1 - own[row], 1e-9))[cell : cell + 2]
        low, high = spans.T
        # A row is spread evenly over its cell, which is what ties need.
        under = np.clip((LEVELS[1:-1, None] - low) / np.maximum(high - low, 1e-12), 0, 1)
        observed = np.average(under, axis=1, weights=self.shares[:count])
        steadied = (count * observed + PRIOR_ROWS * LEVELS[1:-1]) / (count + PRIOR_ROWS)
        return np.concatenate([[0.0], steadied, [1.0]])

    def _running_sums(self, compact: Floats) -> Iterator[Floats]:
        """For each point, the sum of β up to the end of each cell."""
        if self.coefficients is not None:
            return (masses.cumsum() for masses in compact @ self.coefficients)
        ends = self.edges[1:] - 1
        return (weights.take(self.order).cumsum().take(ends) for weights in compact)

    def _distribution(self, sums: Floats) -> Floats:
        """The distribution function at each edge."""
        monotone = isotonic_regression(sums + (1 - sums[-1]) * self.at_edges[1:]).x
        return np.concatenate([[0.0], monotone[:-1].clip(0, 1), [1.0]])


def _order(y: Floats) -> Integers:
    """Sorted, or for several columns the leaves of a k-d tree."""
    if y.shape[1] == 1:
        return np.argsort(y[:, 0])
    return np.asarray(KDTree(Scaling.standard(y)(y), leafsize=1).indices)
