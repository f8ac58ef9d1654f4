"""Ridge fits to shuffled training rows, and the search among them for the default kernel."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Self

import numpy as np
from numpy.typing import NDArray

from mercer.embedding.relevance import UNIT, column_scales
from mercer.embedding.ridge import Ridge, RidgeFit, as_grid, fit_ridge
from mercer.inputs import Floats, Integers
from mercer.kernels.bandwidth import fixed_direction
from mercer.kernels.base import Kernel
from mercer.kernels.formulas import Gaussian, Matern
from mercer.learn.scaling import Scaling, target_units
from mercer.runtime.threads import single_blas_thread

FEWEST_MERGED = 9
"""Copies are not merged if that would leave fewer rows than this to validate on."""
# The search runs on a sample and on few landmarks, as it makes many fits.
RELEVANCE_ROWS, RELEVANCE_LANDMARKS = 4096, 192
SEARCH_ROWS, SEARCH_LANDMARKS, MOST_STEPS = 8192, (320, 640), 6
# Under this many rows to a column, scales that differ freely can fit the noise. The prior spread
# of their logarithms is then chosen by cross-validation.
SCARCE_ROWS, PRIOR_SPREADS, FOLDS = 20, (0.05, 0.6, 2.0), 3
LANDMARKS_PER_FREEDOM = 12
"""Nyström's fit is near the exact one once its landmarks far outnumber its degrees of freedom."""


@dataclass(frozen=True, eq=False)
class TrainingRows:
    """Rows, targets and positive weights, shuffled so that any leading part is a random sample.

    Their order does not depend on the one in which they came.
    """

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
        return cls(x, y, merged, target_units(y), distinct, places, weights / merged[places])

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


def _keys(rows: Floats) -> list[Floats]:
    """Sort keys that only equal rows share. Their order by these ignores units and offsets."""
    moved = rows - rows.min(axis=0).astype(np.float64)
    spans = moved.max(axis=0)
    moved /= np.where(spans > 0, spans, 1)
    # einsum rounds a row alike wherever it stands, which BLAS does not promise.
    projections = np.einsum("ij,j->i", moved, fixed_direction(spans > 0))
    order = np.argsort(projections)
    ties = np.flatnonzero(np.diff(projections[order]) == 0)
    # Beside a fill value such as 1e20, the rest of its column is rounded away.
    collide = (rows[order[ties]] != rows[order[ties + 1]]).any()
    return list(rows.T[::-1]) if collide else [projections]


def run_starts(rows: Floats) -> NDArray[np.bool_]:
    """Whether each row differs from the one before it."""
    return np.append(True, (rows[1:] != rows[:-1]).any(axis=1))


@single_blas_thread()  # NumPy's and SciPy's idle threads would slow each other's small products
def tune(
    data: TrainingRows, ridge: Ridge, landmarks: int | None
) -> tuple[Scaling, Kernel, Ridge, int]:
    """The scaling and kernel of least cross-validated error, their ridge, and `enough_landmarks`.

    The ridge is the one that was given, or the search's λ if that holds for the final solve too.
    """
    count = min(landmarks or len(data.x), int(np.clip(len(data.x) // 12, *SEARCH_LANDMARKS)))
    rows = max(SEARCH_ROWS, len(data.x) // 32)

    @cache
    def trial(scaling: Scaling, kernel: Kernel) -> RidgeFit:
        return data.solve(kernel, as_grid(ridge), count, scaling=scaling, rows=rows)

    def error(scaling: Scaling, kernel: Kernel) -> float:
        return trial(scaling, kernel).error or 0.0

    standard = Scaling.standard(data.x)
    starts = filter(None, [standard, standard.with_asinh(data.x)])
    options = [_by_relevance(start, data) for start in starts]
    if (width := np.count_nonzero(standard.scales)) > 1:
        options.append(standard.times(width**-0.5))
    scaling = min(options, key=lambda option: error(option, Matern(2.0)))
    smooth = _descend(Gaussian, 1.0, 1.5, partial(error, scaling))
    rough = _descend(Matern, 2.0, 2.5, partial(error, scaling))
    # Away from the data a Gaussian fit swings more, so it has to be clearly better.
    kernel = smooth if error(scaling, smooth) < 0.97 * error(scaling, rough) else rough
    best = trial(scaling, kernel)
    # A fit that leaves most of its landmarks' freedom unused is as good as exact.
    settled = landmarks is None and len(data.x) <= rows and (best.freedom or 0.0) < count / 2
    enough = enough_landmarks(best, len(data.x) / rows)
    return scaling, kernel, best.ridge if settled and ridge is None else ridge, enough


def enough_landmarks(fit: RidgeFit, growth: float) -> int:
    """How many landmarks a fit like this can make use of, on `growth` times as many rows."""
    freedom = (fit.freedom or 0.0) * max(1, growth) ** 0.5
    return max(SEARCH_LANDMARKS[-1], int(LANDMARKS_PER_FREEDOM * freedom))


def _by_relevance(scaling: Scaling, data: TrainingRows) -> Scaling:
    """`scaling`, times each column's relevance."""
    rows = np.clip(len(data.x) // 32, RELEVANCE_ROWS, 8 * RELEVANCE_ROWS)
    x, y, weights = (part[:rows] for part in (data.x, data.y, data.weights))
    x, y, spread = scaling(x), y / data.units, PRIOR_SPREADS[-1]
    if len(x) < SCARCE_ROWS * x.shape[1] and x.shape[1] > 1:
        spread = min(PRIOR_SPREADS, key=partial(_error_of_spread, x, y, weights))
    scales = column_scales(
        x, y, weights=weights, landmarks=RELEVANCE_LANDMARKS, spread=spread, floor_start=True
    )
    return scaling.times(scales)


def _error_of_spread(x: Floats, y: Floats, weights: Floats, spread: float) -> float:
    """The error on rows that the scales have not seen, which leave-one-out error is not."""
    total = 0.0
    for fold in range(FOLDS if len(x) >= 2 * FOLDS else 0):
        out = np.arange(len(x)) % FOLDS == fold
        scales = column_scales(
            x[~out], y[~out], weights=weights[~out], spread=spread, floor_start=True
        )
        points = x * scales
        seen = points[~out]
        centres = seen[:512] if len(seen) > 512 else None
        fit = fit_ridge(UNIT, seen, y[~out], landmarks=centres, weights=weights[~out])
        total += weights[out] @ ((fit(points[out]) - y[out]) ** 2).sum(axis=1)
    return total


def _descend(
    family: Callable[[float], Kernel], start: float, factor: float, error: Callable[[Kernel], float]
) -> Kernel:
    """The kernel reached by steps of `factor` in bandwidth, while they lower `error` by 0.3%."""
    for step in (1 / factor, factor):
        at = start
        for _ in range(MOST_STEPS):
            if not error(family(at * step)) < 0.997 * error(family(at)):
                break
            at *= step
        if at != start:
            break
    return family(at)
