"""Exact sums over all pairs of one column in n log n, for the kernels that allow it."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from mercer.inputs import Floats, Integers
from mercer.kernels.base import Kernel
from mercer.kernels.formulas import Energy, Laplace
from mercer.runtime.threads import run

# A step along the sorted column costs about as much as this many pairs in a tile.
STEP_COST = 64


def applies(kernel: Kernel, columns: int) -> bool:
    """Whether there is a sorted route."""
    return columns == 1 and (type(kernel) is Laplace or kernel == Energy())


def suits(kernel: Kernel, x: Floats, y: Floats | None, vectors: int) -> bool:
    """Whether the sorted route applies, and beats the tiles for so many vectors."""
    if not applies(kernel, x.shape[1]):
        return False
    if y is None:
        return len(x) > 2 * STEP_COST * (vectors + 1)
    return len(x) * len(y) > STEP_COST * (vectors + 1) * (len(x) + len(y))


def product(kernel: Kernel, x: Floats, y: Floats | None, vectors: Floats) -> Floats:
    """K(x, y) @ vectors; without `y`, K(x, x) @ vectors with a zero diagonal."""
    values = (x if y is None else np.concatenate([x, y]))[:, 0]
    order = np.argsort(values)
    ascending = _Line(kernel, values[order])
    descending = _Line(kernel, values[order[::-1]])

    def multiply(vector: Floats) -> Floats:
        weights = np.concatenate([np.zeros(len(values) - len(vector)), vector])[order]
        result = np.empty(len(values))
        result[order] = ascending.before(weights) + descending.before(weights[::-1])[::-1]
        return result[: len(x)]

    return np.stack(list(run(multiply, vectors.T)), axis=1)


def block_sums(kernel: Kernel, rows: Floats, edges: Integers) -> Floats:
    """The sums of k over each pair of blocks, leaving out each row against itself."""
    # Sorting is far quicker than argsort, which then has only a few runs to merge.
    values = np.concatenate([np.sort(rows[start:stop, 0]) for start, stop in pairwise(edges)])
    order = np.argsort(values, kind="stable")
    blocks = len(edges) - 1
    labels = np.repeat(np.arange(blocks, dtype=np.min_scalar_type(blocks)), np.diff(edges))[order]
    line = _Line(kernel, values[order])
    places = np.empty_like(order)
    places[order] = np.arange(len(order))

    def against(block: int) -> Floats:
        return np.add.reduceat(line.before(labels == block)[places], edges[:-1])

    half = np.stack(list(run(against, range(blocks))))
    return np.asarray(half + half.T)


def subset_sums(kernel: Kernel, rows: Floats, subsets: NDArray[np.bool_]) -> Floats:
    """The sum of k within each subset of the rows, leaving out each row against itself."""
    order = np.argsort(rows[:, 0])
    values = rows[order, 0]

    def within(subset: NDArray[np.bool_]) -> float:
        members = values.compress(subset[order])
        return 2 * float(_Line(kernel, members).before(np.ones(len(members))).sum())

    return np.array(list(run(within, subsets)))


class _Line:
    """Values in order, up or down."""

    def __init__(self, kernel: Kernel, values: Floats) -> None:
        self.kernel, self.values = kernel, np.asarray(values, np.float64)
        if isinstance(kernel, Laplace):
            column = self.values[:, None]
            self.steps = kernel.matched(column[1:], column[:-1])
        else:
            self.steps = np.abs(np.diff(self.values))

    def before(self, weights: Floats) -> Floats:
        """bᵢ = Σ k(zᵢ, zⱼ) wⱼ over j < i."""
        sums = np.zeros(len(weights))
        if isinstance(self.kernel, Laplace):
            from scipy.linalg.lapack import dtbtrs

            # bᵢ = kᵢ (bᵢ₋₁ + wᵢ₋₁), with kᵢ the kernel between neighbours: a bidiagonal system.
            sums[1:] = self.steps * weights[:-1]
            bands = np.zeros((2, len(weights)), order="F")
            bands[1, :-1] = -self.steps
            return np.asarray(dtbtrs(bands, sums, uplo="L", diag="U", overwrite_b=True)[0])
        sizes = np.abs(self.values)
        mass = np.cumsum(weights[:-1], dtype=np.float64)
        # Σ |zⱼ| wⱼ, less Σ |zᵢ − zⱼ| wⱼ, which grows by each gap times the mass behind it.
        np.cumsum(sizes[:-1] * weights[:-1] - self.steps * mass, out=sums[1:])
        sums[1:] += sizes[1:] * mass
        return sums
