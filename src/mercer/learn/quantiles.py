"""From signed weights on the training rows to a proper distribution, for quantiles and samples."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.spatial import KDTree

from mercer.inputs import Floats, Integers
from mercer.learn.scaling import Scaling
from mercer.learn.training import run_starts
from mercer.learn.weighting import BLOCK_POINTS, Weighting
from mercer.runtime.threads import spans

MOST_CELLS = 2048
CACHED_SUMS = 1 << 15
"""How many running sums are worked on at once, to stay in the processor's cache."""
# Coverage is measured on so many rows, and shrunk towards the nominal level by a prior of so many.
CALIBRATION_ROWS, PRIOR_ROWS = 2048, 30
LARGEST_SUM = 64.0
"""Running sums, which should lie between 0 and 1, are clipped here to keep the points' apart."""
LEVELS = np.linspace(0, 1, 201)


class Paths:
    """A calibrated `Path` through each of several targets. They share the work on the weights.

    A `ConditionalEmbedding` keeps these once it has given a quantile, so pickles name both classes.
    """

    def __init__(self, weighting: Weighting, targets: Sequence[Floats]) -> None:
        self.weighting = weighting
        self.paths = [Path(weighting, y) for y in targets]
        compact = weighting.compact(weighting.x[:CALIBRATION_ROWS])
        own = weighting.own_weights(compact)
        self.covered = [path.covered(compact, own) for path in self.paths]

    def rows_at(self, points: Floats, levels: Floats) -> Integers:
        """The rows at each point's `levels` of its distribution: points × levels × paths."""
        rows = np.empty((*levels.shape, len(self.paths)), np.intp)
        for block in spans(len(points), BLOCK_POINTS):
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
        masses, places = self._masses(compact), np.clip(levels, 1e-9, 1 - 1e-9)
        for some in spans(len(masses), CACHED_SUMS // len(self.edges)):
            shares = self._distributions(masses[some])
            # Each point's function starts where the last one ended, so that one search does all.
            starts = np.arange(len(shares))[:, None]
            shares += starts
            known = shares.ravel(), np.tile(self.at_edges, len(shares))
            places[some] = np.interp(places[some] + starts, *known)
        return self.order[np.searchsorted(self.marginal[1:-1], places)]

    def covered(self, compact: Floats, own: Floats) -> Floats:
        """The share of the first rows, each left out, under their own quantile at each of LEVELS.

        Smoothing over x widens a distribution, and few rows narrow it. Inverting this undoes both.
        """
        count = len(own)
        cells = np.searchsorted(self.edges, np.argsort(self.order)[:count], "right") - 1
        masses, rows = self._masses(compact), np.arange(count)
        masses[rows, cells] -= own
        masses /= np.maximum(1 - own, 1e-9)[:, None]
        parts = spans(count, CACHED_SUMS // len(self.edges))
        shares = np.concatenate([self._distributions(masses[some]) for some in parts])
        low, high = shares[rows, cells], shares[rows, cells + 1]
        # A row is spread evenly over its cell, which is what ties need.
        under = np.clip((LEVELS[1:-1, None] - low) / np.maximum(high - low, 1e-12), 0, 1)
        observed = np.average(under, axis=1, weights=self.shares[:count])
        shrunk = (count * observed + PRIOR_ROWS * LEVELS[1:-1]) / (count + PRIOR_ROWS)
        return np.concatenate([[0.0], shrunk, [1.0]])

    def _masses(self, compact: Floats) -> Floats:
        """The sum of β over each cell, points × cells."""
        if self.coefficients is not None:
            return compact @ self.coefficients
        masses, starts = compact.take(self.order, axis=1), self.edges[:-1]
        return masses if len(starts) == len(self.order) else np.add.reduceat(masses, starts, axis=1)

    def _distributions(self, masses: Floats) -> Floats:
        """The distribution functions, points × edges."""
        sums = masses.cumsum(axis=1)
        sums += (1 - sums[:, -1:]) * self.at_edges[1:]
        # Each point's sums lie above the last one's, so that one regression does all.
        lifts = 2 * LARGEST_SUM * np.arange(len(sums))[:, None]
        sums.clip(-LARGEST_SUM, LARGEST_SUM, out=sums)
        sums += lifts
        shares = np.empty((len(sums), len(self.edges)))
        np.subtract(isotonic_regression(sums.ravel()).x.reshape(sums.shape), lifts, shares[:, 1:])
        shares[:, 0], shares[:, -1] = 0, 1
        return shares.clip(0, 1, out=shares)


def _order(y: Floats) -> Integers:
    """Sorted, or for several columns the leaves of a k-d tree."""
    if y.shape[1] == 1:
        return np.argsort(y[:, 0])
    return np.asarray(KDTree(Scaling.standard(y)(y), leafsize=1).indices)
