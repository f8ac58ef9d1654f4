"""The gap between x's and y's sums of features, under every relabelling of the bins."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mercer.inputs import Floats


@dataclass(frozen=True, eq=False)
class Contrasts:
    """`sides` is relabellings × bins, 1 for x, the real one first. `mass` is each bin's rows."""

    sides: Floats
    mass: Floats

    def __len__(self) -> int:
        return len(self.sides)

    def centre(self, sums: Floats) -> Floats:
        """Bins × features to features × bins, less the pooled mean.

        The unit is such that `excess` has the feature's own variance when rows are independent.
        """
        total = self.mass.sum()
        centred = sums.T - sums.sum(0, dtype=float)[:, None] * (self.mass / total)
        centred /= np.sqrt(total * self._share * (1 - self._share))
        return np.ascontiguousarray(centred, dtype=np.float32)

    def excess(self, centred: Floats) -> Floats:
        """Features × relabellings: how much more of each feature x has than its rows' share."""
        return centred @ self.sides.T

    def scores(self, centred: Floats, excess: Floats | None = None) -> Floats:
        """The excess as a z-score among the relabellings, so that it allows for groups.

        An `excess` that is known already is overwritten.
        """
        scores = self.excess(centred) if excess is None else excess
        variances = np.einsum("ij,ij->i", scores, scores)[:, None] / len(self)
        # Less than a hundredth of what one row can do is rounding.
        floor = min(1e-8, 0.01 / float(self.mass.sum()))
        scores *= (variances > floor) / np.sqrt(np.maximum(variances, floor))
        if abs(1 - 2 * self._share) > 0.3:
            # A rare value that falls in a small sample has a huge z and is no great surprise.
            # This is close to the signed root of the Poisson deviance.
            scores *= (1 + np.maximum(scores * (self._skewness(centred) / 2.2), 0)) ** -0.35
        return scores

    @cached_property
    def _share(self) -> float:
        """x's share of the rows, over all relabellings: with groups, the real one's is a label."""
        return float(self._chances @ self.mass / self.mass.sum())

    def _skewness(self, centred: Floats) -> Floats:
        """The excess' skewness if each bin fell to x on its own, as often as it does."""
        chance = self._chances
        variance, squares = chance * (1 - chance), np.square(centred)
        third = (squares * centred) @ (variance * (1 - 2 * chance))
        skewness: Floats = third / ((squares @ variance) ** 1.5 + 1e-30)
        return skewness[:, None]

    @cached_property
    def _chances(self) -> Floats:
        chances: Floats = self.sides.mean(0)
        return chances
