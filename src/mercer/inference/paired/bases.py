"""Orthonormal functions of one column, in tiers from the smoothest to the most detailed."""

from typing import NamedTuple

import numpy as np

from mercer.inference.adaptive.histograms import Histograms
from mercer.inference.adaptive.scaling import levels_by_frequency
from mercer.inputs import Floats, Integers

TIERS = 4
# A trend, a spread and being blank; then cosines of the rank.
NUMBER_TIERS = np.array([0, 1, 1, 2, 2, 3, 3, 3, 3, 3, 3, 3])
FEWEST_IN_A_LEVEL = 3


class ColumnBasis(NamedTuple):
    """A row's features are `table[cell]`. Over the rows, they are uncorrelated and standard."""

    cells: Integers
    table: Floats
    tiers: Integers


def number_basis(values: Floats, count: int = len(NUMBER_TIERS)) -> ColumnBasis:
    """At most `count` functions of a number's rank."""
    histograms = Histograms.fit(values[:, None])
    [cells], [smooth] = histograms.cells(values[:, None]), histograms.smooth
    blank = np.arange(len(smooth)) == len(smooth) - 1
    # Products of squared scores are too skewed for a normal limit, so spread is a score's size.
    functions = np.column_stack([smooth[:, 0], np.abs(smooth[:, 0]), blank, smooth[:, 2:]])
    functions[-1, 1] = np.average(functions[:-1, 1], weights=histograms.shares[0, :-1] + 1e-300)
    return _basis(cells, functions[:, :count], NUMBER_TIERS[:count])


def category_basis(codes: Floats, count: int) -> ColumnBasis:
    """Contrasts between the `count` commonest levels and the rest. A blank is a level."""
    filled = np.nan_to_num(codes + 1).astype(np.intp)
    levels = levels_by_frequency(filled.astype(np.float64))[:count]
    levels = levels[: max(2, np.count_nonzero(np.bincount(filled) >= FEWEST_IN_A_LEVEL))]
    cells = np.full(filled.max() + 1, len(levels))
    cells[levels] = np.arange(len(levels))
    return _basis(cells[filled], np.eye(len(levels) + 1, len(levels)), np.zeros_like(levels))


def _basis(cells: Integers, functions: Floats, tiers: Integers) -> ColumnBasis:
    shares = np.bincount(cells, minlength=len(functions)) / len(cells)
    table, kept = orthonormal(functions - shares @ functions, shares, floor=1e-10)
    return ColumnBasis(cells, table, tiers[kept])


def orthonormal(functions: Floats, shares: Floats, *, floor: float) -> tuple[Floats, list[int]]:
    """Gram-Schmidt under weights, and the functions kept: those that add more than `floor`."""
    basis, kept = np.empty(functions.shape[::-1]), list[int]()
    for index, function in enumerate(functions.T):
        known = basis[: len(kept)]
        rest = function - (known @ (shares * function)) @ known
        if (variance := shares @ rest**2) > floor:
            basis[len(kept)] = rest / variance**0.5
            kept.append(index)
    return basis[: len(kept)].T, kept
