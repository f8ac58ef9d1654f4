"""What is left of a Gram matrix without its rows' and columns' effects: a U-statistic's noise."""

from typing import NamedTuple

import numpy as np

from mercer.embedding.hsic import hsic_from_sums
from mercer.engine.reductions import has_shortcut, margins, moments, row_sums
from mercer.inputs import Floats
from mercer.kernels.base import Kernel
from mercer.kernels.distances import spaced

# Past so many pairs, squaring all of them costs more than a second pass over a subsample.
MOST_SQUARED = 1 << 22
SPREAD_ROWS = 512


class Spread(NamedTuple):
    """The sums of K's rows and columns, and an unbiased mean square of what those leave."""

    rows: Floats
    columns: Floats
    mean_square: float


def spread(kernel: Kernel, x: Floats, y: Floats | None = None) -> Spread:
    """Of x against y, or against itself without the diagonal."""
    if len(x) * len(x if y is None else y) <= MOST_SQUARED and not has_shortcut(kernel, x, y):
        return _of_all_pairs(kernel, x, y)
    chooser = np.random.default_rng(0)
    few = [subsample(rows, SPREAD_ROWS, chooser) for rows in (x, y) if rows is not None]
    rows, columns = [row_sums(kernel, x)] * 2 if y is None else margins(kernel, x, y)
    return Spread(rows, columns, _of_all_pairs(kernel, *few).mean_square)


def _of_all_pairs(kernel: Kernel, x: Floats, y: Floats | None = None) -> Spread:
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
    return Spread(rows + typical * m, columns + typical * n, max(float(mean_square), 0.0))


def u_centred(gram: Floats) -> Floats:
    """`gram`, in place, with a zero diagonal and zero row sums: what U-statistics depend on."""
    count = len(gram)
    np.fill_diagonal(gram, 0.0)
    effects = (gram.sum(axis=0) - gram.sum() / (2 * (count - 1))) / (count - 2)
    gram -= effects
    gram -= effects[:, None]
    np.fill_diagonal(gram, 0.0)
    return gram


def subsample(rows: Floats, count: int, rng: np.random.Generator) -> Floats:
    """`count` rows drawn without replacement, or all of them if there are no more."""
    return rows if len(rows) <= count else rows[rng.choice(len(rows), count, replace=False)]
