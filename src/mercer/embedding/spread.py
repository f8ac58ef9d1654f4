"""The terms of a U-statistic's variance: K's row and column effects, and what they leave."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mercer.embedding.estimators import hsic_from_sums
from mercer.engine.reductions import has_shortcut, margins, moments, row_sums
from mercer.inputs import Floats
from mercer.kernels.base import Kernel
from mercer.kernels.distances import spaced

# Past so many pairs, squaring all of them costs more than a second pass over a subsample.
MOST_SQUARED = 1 << 22
SQUARED_ROWS = 512


class VarianceTerms(NamedTuple):
    """The sums of K's rows and columns, and an unbiased mean square of what those leave."""

    rows: Floats
    columns: Floats
    mean_square: float


def variance_terms(kernel: Kernel, x: Floats, y: Floats | None = None) -> VarianceTerms:
    """Of x against y, or against itself without the diagonal."""
    if len(x) * len(x if y is None else y) <= MOST_SQUARED and not has_shortcut(kernel, x, y):
        return _of_all_pairs(kernel, x, y)
    chooser = np.random.default_rng(0)
    few = [subsample(rows, SQUARED_ROWS, chooser) for rows in (x, y) if rows is not None]
    rows, columns = [row_sums(kernel, x)] * 2 if y is None else margins(kernel, x, y)
    return VarianceTerms(rows, columns, _of_all_pairs(kernel, *few).mean_square)


def _of_all_pairs(kernel: Kernel, x: Floats, y: Floats | None = None) -> VarianceTerms:
    other = x if y is None else y
    n, m = len(x) - (y is None), len(other) - (y is None)
    # Squares are taken about a typical value, so that little cancels.
    left, right = spaced(x[1:], 7), spaced(other[:-1], 7)
    typical = float(np.median(kernel.matched(left[: len(right)], right[: len(left)])))
    rows, columns, squares = moments(kernel, x, y, about=typical)
    with np.errstate(all="ignore"):
        if y is None:
            mean_square = hsic_from_sums(squares, rows, rows)
        else:
            squares += rows.sum() ** 2 / (n * m) - rows @ rows / m - columns @ columns / n
            mean_square = squares / ((n - 1) * (m - 1))
    return VarianceTerms(rows + typical * m, columns + typical * n, max(float(mean_square), 0.0))


def subsample(rows: NDArray[Any], count: int, rng: np.random.Generator) -> NDArray[Any]:
    """`count` rows drawn without replacement, or all of them if there are no more."""
    return rows if len(rows) <= count else rows[rng.choice(len(rows), count, replace=False)]
