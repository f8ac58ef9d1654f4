"""Signed weights on the training rows, and the proper distributions that are nearest to them."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.spatial import KDTree

from mercer.embedding.ridge import RidgeFit
from mercer.engine.groups import group_sums
from mercer.engine.reductions import matrix, product
from mercer.inputs import Floats, Integers
from mercer.learn.scaling import Scaling
from mercer.learn.training import run_starts

MOST_CELLS = 2048
BLOCK_POINTS = 1024


@dataclass(frozen=True)
class Cells:
    """The training rows in an order that keeps like y together, cut into runs at `edges`."""

    order: Integers
    edges: Integers
    coefficients: Floats
    """k(x, centres) @ coefficients is the sum of β(x) over each cell."""


@dataclass(frozen=True, eq=False)
class Weighting:
    """β(x) on the rows `x`, from a fit to them that has no intercept and kept its factors."""

    fit: RidgeFit
    x: Floats
    y: Floats
    shares: Floats
    known_cells: dict[int | None, Cells] = field(default_factory=dict)

    @property
    def exact(self) -> bool:
        return len(self.fit.factors) == 1

    def weights(self, points: Floats) -> Floats:
        """β, points × rows."""
        kernel, centres = self.fit.kernel, self.fit.centres
        solved = self.fit.solve(matrix(kernel, centres, points))
        return solved.T if self.exact else product(kernel, self.x, centres, solved).T * self.shares

    def regression(self, values: Floats) -> RidgeFit:
        """The function that sums `values` under β, once that is corrected to sum to 1."""
        mean = self.shares @ values
        right = values - mean
        if not self.exact:
            right = product(self.fit.kernel, self.fit.centres, self.x, right * self.shares[:, None])
        return replace(self.fit, coefficients=self.fit.solve(right), intercept=mean)

    def rows_at(self, points: Floats, levels: Floats, column: int | None) -> Integers:
        """For each point, the rows at its `levels` of the distribution along a column of y.

        With no column, the rows lie along a path through all of y's columns. The running sum of
        the weights is made monotone, so a negative weight cancels its neighbours. Setting it to 0
        would leave their excess in place, and widen the distribution.
        """
        cells = self._cells(0 if self.y.shape[1] == 1 else column)
        marginal = np.append(0.0, np.cumsum(self.shares[cells.order]))
        at_edges = marginal[cells.edges]
        levels = np.clip(levels, 1e-12, 1 - 1e-12)
        places = np.empty(levels.shape)
        for start in range(0, len(points), BLOCK_POINTS):
            block = matrix(self.fit.kernel, points[start : start + BLOCK_POINTS], self.fit.centres)
            for point, sums in enumerate(np.cumsum(block @ cells.coefficients, axis=1), start):
                sums += (1 - sums[-1]) * at_edges[1:]
                monotone = np.append(0.0, np.clip(isotonic_regression(sums).x, 0, 1))
                monotone[-1] = 1.0
                places[point] = np.interp(levels[point], monotone, at_edges)
        return cells.order[np.searchsorted(marginal[1:-1], places)]

    def _cells(self, column: int | None) -> Cells:
        if column not in self.known_cells:
            values = self.y if column is None else self.y[:, [column]]
            order = _path(values)
            starts = np.flatnonzero(run_starts(values[order]))
            if len(starts) > MOST_CELLS:
                starts = starts[np.arange(MOST_CELLS) * len(starts) // MOST_CELLS]
            edges = np.append(starts, len(order))
            if self.exact:
                right = np.zeros((len(order), len(starts)))
                right[order, np.repeat(np.arange(len(starts)), np.diff(edges))] = 1.0
            else:
                kernel, centres, shares = self.fit.kernel, self.fit.centres, self.shares[order]
                right = group_sums(kernel, self.x[order], edges, centres, weights=shares).T
            self.known_cells[column] = Cells(order, edges, self.fit.solve(right))
        return self.known_cells[column]


def _path(values: Floats) -> Integers:
    """An order of the rows in which neighbours are close: sorted, or the leaves of a k-d tree."""
    if values.shape[1] == 1:
        return np.argsort(values[:, 0])
    return np.asarray(KDTree(Scaling.standard(values)(values), leafsize=1).indices)
