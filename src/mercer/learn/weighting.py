"""The conditional embedding's signed weights on the training rows."""

from dataclasses import dataclass, replace

import numpy as np

from mercer.embedding.ridge import RidgeFit
from mercer.engine.reductions import group_sums, matrix, product
from mercer.inputs import Floats, Integers
from mercer.learn.scaling import target_units

BLOCK_POINTS = 1024


@dataclass(frozen=True, eq=False)
class Weighting:
    """β(x) on the rows `x`, from a fit to them that has no intercept and kept its factors."""

    fit: RidgeFit
    x: Floats
    shares: Floats

    @property
    def exact(self) -> bool:
        return len(self.fit.factors) == 1

    def compact(self, points: Floats) -> Floats:
        """β in one number for each centre: itself if exact, or else k(points, landmarks)."""
        values = matrix(self.fit.kernel, points, self.fit.centres)
        return self.fit.solve(values.T).T if self.exact else values

    def weights(self, points: Floats) -> Floats:
        """β, points × rows."""
        compact = self.compact(points)
        if self.exact:
            return compact
        solved = self.fit.solve(compact.T)
        return product(self.fit.kernel, self.x, self.fit.centres, solved).T * self.shares

    def own_weights(self, compact: Floats) -> Floats:
        """βᵢ(xᵢ), from `compact` of the first rows."""
        if self.exact:
            return compact.diagonal()
        solved, shares = self.fit.solve(compact.T), self.shares[: len(compact)]
        return np.asarray(np.einsum("ij,ji,i->i", compact, solved, shares))

    def regression(self, values: Floats) -> RidgeFit:
        """The function that sums `values` under β, once that is corrected to sum to 1."""
        mean, units = self.shares @ values, target_units(values)
        right: Floats = (values - mean) / units
        if not self.exact:
            right = product(self.fit.kernel, self.fit.centres, self.x, right * self.shares[:, None])
        return replace(
            self.fit, coefficients=self.fit.solve(right), intercept=mean / units, units=units
        )

    def run_coefficients(self, order: Integers, edges: Integers) -> Floats:
        """With landmarks, what turns `compact` into sums of β over runs of the rows in `order`."""
        kernel, centres, shares = self.fit.kernel, self.fit.centres, self.shares[order]
        return self.fit.solve(group_sums(kernel, self.x[order], edges, centres, weights=shares).T)
