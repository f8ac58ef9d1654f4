"""The kernel for `kernel=None`: a scale for each column, then a shape and a bandwidth."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from mercer.embedding.relevance import UNIT, column_scales
from mercer.embedding.ridge import Ridge, RidgeFit, as_choice, fit_ridge
from mercer.inputs import Floats
from mercer.kernels.base import Kernel
from mercer.kernels.formulas import Gaussian, Matern
from mercer.learn.scaling import Scaling
from mercer.learn.training import Training
from mercer.runtime.threads import single_blas_thread

RELEVANCE_ROWS, RELEVANCE_LANDMARKS = 4096, 192
SEARCH_ROWS, SEARCH_LANDMARKS = 8192, (320, 640)
MOST_STEPS = 6
# Under this many rows to a column, scales that differ freely can fit the noise.
SCARCE_ROWS, FOLDS = 20, 3
SPREADS = (0.05, 0.6, 2.0)
LANDMARKS_PER_FREEDOM = 12


class Choice(NamedTuple):
    scaling: Scaling
    kernel: Kernel
    ridge: Ridge
    """The one that was given, or the search's λ if that holds for the final solve too."""
    enough: int


@single_blas_thread()  # NumPy's and SciPy's idle threads would slow each other's small products
def tune(data: Training, ridge: Ridge, landmarks: int | None) -> Choice:
    """The scaling and kernel with the least cross-validated error, on a sample of many rows."""
    count = min(landmarks or len(data.x), int(np.clip(len(data.x) // 12, *SEARCH_LANDMARKS)))
    rows = max(SEARCH_ROWS, len(data.x) // 32)

    @cache
    def trial(scaling: Scaling, kernel: Kernel) -> RidgeFit:
        return data.solve(kernel, as_choice(ridge), count, scaling=scaling, rows=rows)

    def error(scaling: Scaling, kernel: Kernel) -> float:
        return trial(scaling, kernel).error or 0.0

    standard = Scaling.standard(data.x)
    options = [_weighed(each, data) for each in (standard, standard.taming(data.x)) if each]
    if (width := np.count_nonzero(standard.scales)) > 1:
        options.append(standard.times(width**-0.5))
    scaling = min(options, key=lambda option: error(option, Matern(2.0)))
    smooth = _descend(Gaussian, 1.0, 1.5, lambda kernel: error(scaling, kernel))
    rough = _descend(Matern, 2.0, 2.5, lambda kernel: error(scaling, kernel))
    # Away from the data a Gaussian fit swings more, so it has to be clearly better.
    kernel = smooth if error(scaling, smooth) < 0.97 * error(scaling, rough) else rough
    best = trial(scaling, kernel)
    # A fit that leaves most of its landmarks' freedom unused is as good as exact.
    settled = landmarks is None and len(data.x) <= rows and (best.freedom or 0.0) < count / 2
    enough = enough_landmarks(best, len(data.x) / rows)
    return Choice(scaling, kernel, best.ridge if settled and ridge is None else ridge, enough)


def enough_landmarks(fit: RidgeFit, growth: float) -> int:
    """How many landmarks a fit like this can make use of, on `growth` times as many rows."""
    freedom = (fit.freedom or 0.0) * max(1, growth) ** 0.5
    return max(SEARCH_LANDMARKS[-1], int(LANDMARKS_PER_FREEDOM * freedom))


def _weighed(scaling: Scaling, data: Training) -> Scaling:
    """`scaling`, times each column's relevance."""
    rows = np.clip(len(data.x) // 32, RELEVANCE_ROWS, 8 * RELEVANCE_ROWS)
    x, y, weights = (part[:rows] for part in (data.x, data.y, data.weights))
    x, y, spread = scaling(x), y / data.units, SPREADS[-1]
    if len(x) < SCARCE_ROWS * x.shape[1] and x.shape[1] > 1:
        spread = min(SPREADS, key=lambda spread: _error_of_spread(x, y, weights, spread))
    scales = column_scales(
        x, y, weights=weights, landmarks=RELEVANCE_LANDMARKS, spread=spread, wake_all=True
    )
    return scaling.times(scales)


def _error_of_spread(x: Floats, y: Floats, weights: Floats, spread: float) -> float:
    """The error on rows that the scales have not seen, which leave-one-out error is not."""
    total = 0.0
    for fold in range(FOLDS if len(x) >= 2 * FOLDS else 0):
        out = np.arange(len(x)) % FOLDS == fold
        scales = column_scales(
            x[~out], y[~out], weights=weights[~out], spread=spread, wake_all=True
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
