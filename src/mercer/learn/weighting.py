"""The conditional embedding's signed weights on the training rows."""

from dataclasses import dataclass, replace

import numpy as np

from mercer.embedding.ridge import RidgeFit
from mercer.engine.groups import group_sums
from mercer.engine.reductions import matrix, product
from mercer.inputs import Floats, Integers


@dataclass(frozen=True, eq=False)
class Weighting:
    """β(x) on the rows `x`, from a fit to them that has no intercept and kept its factors."""

    fit: RidgeFit
    x: Floats
    shares: Floats

    @property
    def exact(self) -> bool:
        return len(self.fit.factors) == 1

    def similarities(self, points: Floats) -> Floats:
        """k(points, centres)."""
        return matrix(self.fit.kernel, points, self.fit.centres)

    def weights(self, points: Floats) -> Floats:
        """β, points × rows."""
        solved = self.fit.solve(self.similarities(points).T)
        if self.exact:
            return solved.T
        return product(self.fit.kernel, self.x, self.fit.centres, solved).T * self.shares

    def own_weights(self, count: int) -> Floats:
        """βᵢ(xᵢ) for the first `count` rows."""
        similarities = self.similarities(self.x[:count])
        solved = self.fit.solve(similarities.T)
        if self.exact:
            return solved.diagonal()
        return np.asarray(np.einsum("ij,ji,i->i", similarities, solved, self.shares[:count]))

    def regression(self, values: Floats) -> RidgeFit:
        """The function that sums `values` under β, once that is corrected to sum to 1."""
        mean = self.shares @ values
        right: Floats = values - mean
        if not self.exact:
            right = product(self.fit.kernel, self.fit.centres, self.x, right * self.shares[:, None])
        return replace(self.fit, coefficients=self.fit.solve(right), intercept=mean)

    def run_coefficients(self, order: Integers, edges: Integers) -> Floats:
        """What turns `similarities` into the sums of β over runs of the rows in `order`."""
        if self.exact:
            right = np.zeros((len(order), len(edges) - 1))
            right[order, np.repeat(np.arange(len(edges) - 1), np.diff(edges))] = 1.0
            return self.fit.solve(right)
        kernel, centres, shares = self.fit.kernel, self.fit.centres, self.shares[order]
        return self.fit.solve(group_sums(kernel, self.x[order], edges, centres, weights=shares).T)
