"""Training rows in a shuffled order that does not depend on the order in which they came."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from mercer.embedding.ridge import Ridge, RidgeFit, fit_ridge
from mercer.inputs import Floats, Integers
from mercer.kernels.base import Kernel
from mercer.learn.scaling import Scaling

FEWEST_MERGED = 9


@dataclass(frozen=True, eq=False)
class Training:
    """Rows, targets and positive weights, of which any leading part is a random sample."""

    x: Floats
    y: Floats
    weights: Floats
    units: Floats | float
    """Each target's spread, in which its errors count, so that none drowns the others."""
    distinct: Integers
    """One row for each distinct x, in random order: the landmarks are drawn from these."""
    places: Integers
    """Where each of the given rows went; anywhere, if its weight was 0."""
    parts: Floats
    """Each given row's part of the weight in its place."""

    @classmethod
    def gather(cls, x: Floats, y: Floats, weights: Floats, rng: np.random.Generator) -> Self:
        """Drop rows of no weight, and merge copies of a row by adding their weights.

        A row that is left out for validation would otherwise be predicted by its copy.
        """
        kept = np.flatnonzero(weights)
        order = kept[np.argsort(x[kept, 0])]
        new_x = new_row = run_starts(x[order, :1])
        if not new_x.all():
            order = kept[np.lexsort([column[kept] for column in (*y.T[::-1], *x.T[::-1])])]
            new_x = run_starts(x[order])
            new_row = new_x | run_starts(y[order])
            # Discrete rows recur by chance, and each of those is evidence of its own.
            if not max(FEWEST_MERGED, len(order) / 5) <= new_row.sum() <= 1.1 * new_x.sum():
                new_row = np.ones(len(order), bool)
        shuffle = rng.permutation(np.count_nonzero(new_row))
        places = np.zeros(len(x), int)
        places[order] = np.argsort(shuffle)[np.cumsum(new_row) - 1]
        chosen = order[new_row][shuffle]
        distinct = np.flatnonzero(new_x[new_row][shuffle])
        merged = np.bincount(places, weights).astype(float)
        x, y = x[chosen], y[chosen]
        return cls(x, y, merged, spreads(y), distinct, places, weights / merged[places])

    def solve(
        self,
        kernel: Kernel,
        ridge: Ridge,
        landmarks: int | None,
        *,
        scaling: Scaling,
        rows: int | None = None,
        **options: bool,
    ) -> RidgeFit:
        """The ridge regression on the first `rows`, exact unless they outnumber `landmarks`."""
        x, y, weights = scaling(self.x[:rows]), self.y[:rows], self.weights[:rows]
        exact = landmarks is None or landmarks >= len(x)
        centres = None if exact else scaling(self.x[self.distinct[:landmarks]])
        return fit_ridge(
            kernel,
            x,
            y,
            ridge=ridge,
            landmarks=centres,
            weights=weights,
            units=self.units,
            **options,
        )


def spreads(y: Floats) -> Floats:
    """Each column's standard deviation, or 1 if it is constant."""
    deviations = y.std(axis=0)
    return np.where((np.ptp(y, axis=0) > 0) & (deviations > 0), deviations, 1.0)


def run_starts(rows: Floats) -> NDArray[np.bool_]:
    """Whether each row differs from the one before it."""
    return np.append(True, (rows[1:] != rows[:-1]).any(axis=1))
