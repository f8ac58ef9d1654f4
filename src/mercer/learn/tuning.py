"""The kernel for `kernel=None`: a scale for each column, then a shape and a bandwidth."""

from collections.abc import Callable
from functools import cache

import numpy as np

from mercer.embedding.relevance import column_scales
from mercer.embedding.ridge import Ridge
from mercer.kernels.base import Kernel
from mercer.kernels.formulas import Gaussian, Matern
from mercer.learn.scaling import Scaling
from mercer.learn.training import Training

RELEVANCE_ROWS, RELEVANCE_LANDMARKS = 4096, 192
SEARCH_ROWS, SEARCH_LANDMARKS = 8192, 1024
MOST_STEPS = 6


def tune(data: Training, ridge: Ridge, landmarks: int | None) -> tuple[Scaling, Kernel]:
    """The scaling and kernel with the least cross-validated error, on a sample of many rows."""
    standard = Scaling.standard(data.x)
    few = slice(RELEVANCE_ROWS)
    relevance = column_scales(
        standard(data.x[few]), data.y[few], weights=data.weights[few], landmarks=RELEVANCE_LANDMARKS
    )
    fitted = standard.times(relevance)
    # With many columns and few rows, equal scales can beat fitted ones.
    equal = standard.times(
        np.full_like(relevance, max(1, np.count_nonzero(standard.scales)) ** -0.5)
    )
    ridges = None if ridge is None else np.atleast_1d(ridge)
    count = min(landmarks or SEARCH_LANDMARKS, SEARCH_LANDMARKS)
    rows = max(SEARCH_ROWS, len(data.x) // 16)

    @cache
    def error(scaling: Scaling, kernel: Kernel) -> float:
        scaled = data.replace(x=scaling(data.x))
        return scaled.solve(kernel, ridges, count, rows=rows).error or 0.0

    smooth = Gaussian(descend(lambda width: error(fitted, Gaussian(width)), 1.0, 1.5))
    rough = Matern(
        descend(lambda width: error(fitted, Matern(width)), 2 * float(smooth.bandwidth), 2.5)
    )
    return min([(fitted, smooth), (fitted, rough), (equal, Matern(2.0))], key=lambda c: error(*c))


def descend(error: Callable[[float], float], start: float, factor: float) -> float:
    """The value reached from `start` by steps of `factor`, while they lower `error` by 0.2%."""
    for step in (1 / factor, factor):
        at = start
        for _ in range(MOST_STEPS):
            if not error(at * step) < 0.998 * error(at):
                break
            at *= step
        if at != start:
            return at
    return start
