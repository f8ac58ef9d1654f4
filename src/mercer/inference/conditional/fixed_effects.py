"""The terms of a regression that are not penalised: means of cells, and sparse functions."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse

from mercer.inputs import Floats, Integers

# A function this close to the others' span, in squared distance, adds nothing.
NEGLIGIBLE = 1e-6


@dataclass(frozen=True, eq=False)
class FixedEffects:
    """`cells` numbers each row's cell from 0, and `basis` is rows × functions."""

    cells: Integers
    basis: sparse.csr_array

    @classmethod
    def of(cls, cells: Integers) -> Self:
        """A mean for each cell."""
        return cls(cells, sparse.csr_array((len(cells), 0)))

    def among(self, rows: NDArray[np.bool_] | slice) -> Self:
        """The same terms on some of the rows."""
        return type(self)(numbered(self.cells[rows]), self.basis[rows])

    def with_cells(self, cells: Integers) -> Self:
        """These terms, and the means of a second partition."""
        # Cells cost next to nothing, and functions the cube of their number.
        fewer, more = sorted([self.cells, cells], key=np.max)
        own = type(self)(more, self.basis)
        return own._with(indicators(fewer, np.ones(len(fewer)))) if fewer.any() else own

    def with_slopes(self, column: Floats) -> Self:
        """These terms, and a slope along `column` for each cell."""
        return self._with(indicators(self.cells, column))

    def with_spline(self, column: Floats, knots: Floats) -> Self:
        """These terms, and a cubic spline along `column`."""
        from scipy.interpolate import BSpline

        distinct = np.unique(np.append(knots, [column.min(), column.max()]))
        return self._with(BSpline.design_matrix(column, np.pad(distinct, 3, "edge"), 3))

    def remove(self, values: Floats) -> tuple[Floats, int]:
        """The residuals of least squares, and the degrees of freedom that it took."""
        left, sizes = within(values, self.cells), np.bincount(self.cells)
        if not self.basis.shape[1]:
            return left, len(sizes)
        sums = indicators(self.cells, sizes[self.cells] ** -0.5).T @ self.basis
        gram = (self.basis.T @ self.basis - sums.T @ sums).toarray()
        if gram.max() <= NEGLIGIBLE:
            return left, len(sizes)
        factor, order, rank, _ = linalg.lapack.dpstrf(gram, tol=NEGLIGIBLE, lower=True)
        kept = self.basis[:, order[:rank] - 1]
        slopes = linalg.cho_solve((factor[:rank, :rank], True), kept.T @ left, check_finite=False)
        return within(left - kept @ slopes, self.cells), len(sizes) + rank

    def _with(self, more: sparse.csr_array) -> Self:
        return type(self)(self.cells, sparse.hstack([self.basis, more], format="csr"))


def numbered(*columns: Floats | Integers) -> Integers:
    """A number from 0 for each distinct row of these columns. A blank is a value."""
    cells = np.unique(columns[0], return_inverse=True)[1]
    for column in columns[1:]:
        if cells.max() < len(cells) - 1:
            codes = numbered(column)
            cells = np.unique(cells * (codes.max() + 1) + codes, return_inverse=True)[1]
    return cells


def indicators(cells: Integers, heights: Floats) -> sparse.csr_array:
    """Rows × cells, with each row's height in its own cell."""
    return sparse.csr_array((heights, cells, np.arange(len(cells) + 1)), copy=True)


def cell_sums(values: Floats, cells: Integers) -> Floats:
    """Cells × columns."""
    return np.column_stack([np.bincount(cells, column) for column in values.T])


def within(values: Floats, cells: Integers) -> Floats:
    """`values` less the mean of each row's cell."""
    if not cells.any():
        return np.asarray(values - values.mean(axis=0))
    return np.asarray(values - (cell_sums(values, cells) / np.bincount(cells)[:, None])[cells])
