"""Training rows in a shuffled order that does not depend on the order in which they came."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from mercer.embedding.ridge import Ridge, RidgeFit, fit_ridge
from mercer.inputs import Floats, Integers
from mercer.kernels.bandwidth import fixed_direction
from mercer.kernels.base import Kernel
from mercer.learn.scaling import Scaling, deviations

FEWEST_MERGED = 9


@dataclass(frozen=True, eq=False)
class Training:
    """Rows, targets and positive weights, of which any leading part is a random sample."""

    x: Floats
    y: Floats
    weights: Floats
    units: Floats | float
    """Each target's spread, in which it is fitted, so that none underflows or drowns others."""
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
            tied = np.flatnonzero(~(new_x & np.append(new_x[1:], True)))
            some = order[tied]
            order[tied] = some[np.lexsort([*_keys(y[some]), *_keys(x[some]), x[some, 0]])]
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
        fit = fit_ridge(
            kernel, x, y / self.units, ridge=ridge, landmarks=centres, weights=weights, **options
        )
        return replace(fit, units=self.units)


def spreads(y: Floats) -> Floats:
    """Each column's standard deviation; if it is constant, its size or else 1."""
    spread = deviations(y)
    return np.where(spread > 0, spread, np.abs(y[0]) + (y[0] == 0))


def _keys(rows: Floats) -> list[Floats]:
    """Sort keys that only equal rows share. Their order by these ignores units and offsets."""
    moved = rows - rows.min(axis=0).astype(np.float64)
    spans = moved.max(axis=0)
    moved /= np.where(spans > 0, spans, 1)
    # einsum rounds a row alike wherever it stands, which BLAS does not promise.
    heights = np.einsum("ij,j->i", moved, fixed_direction(spans > 0))
    order = np.argsort(heights)
    ties = np.flatnonzero(np.diff(heights[order]) == 0)
    # Beside a fill value such as 1e20, the rest of its column is rounded away.
    return list(rows.T[::-1]) if (rows[order[ties]] != rows[order[ties + 1]]).any() else [heights]


def run_starts(rows: Floats) -> NDArray[np.bool_]:
    """Whether each row differs from the one before it."""
    return np.append(True, (rows[1:] != rows[:-1]).any(axis=1))
