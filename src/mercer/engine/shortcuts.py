"""Exact sums of K that visit no pairs, under the kernels that allow it.

On one column, sorting gives those of `Laplace` and `Energy()` in n log n. `Linear` and `Delta` have
explicit features, K = Φ Φᵀ: the rows, and indicators of the distinct rows. A subclass may have
another formula, so these routes go by a kernel's exact type.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
lazy from scipy import sparse
lazy from scipy.linalg.lapack import dtbtrs

from mercer.inputs import Floats, Integers
from mercer.kernels.base import Kernel
from mercer.kernels.distances import row_codes, squared_norms
from mercer.kernels.formulas import Delta, Energy, Laplace, Linear
from mercer.runtime.cluster import total
from mercer.runtime.threads import run

# A step along the sorted column costs about as much as this many pairs in a tile.
STEP_COST = 64
# Fewer pairs are compared sooner than SciPy is imported.
COUNT_FROM = 1 << 25
CHUNK_CELLS = 1 << 17
PRODUCTS = (0, 1), (0, 0), (1, 1)
"""Which two of K and L each of Σ KL, Σ K² and Σ L² multiplies."""


def is_sortable(kernel: Kernel, columns: int) -> bool:
    """Whether there is a sorted route."""
    return columns == 1 and (type(kernel) is Laplace or kernel == Energy())


def suits_sorting(kernel: Kernel, x: Floats, y: Floats | None, vectors: int) -> bool:
    """Whether the sorted route applies, and beats the tiles for so many vectors."""
    if not is_sortable(kernel, x.shape[1]):
        return False
    if y is None:
        return len(x) > 2 * STEP_COST * (vectors + 1)
    return len(x) * len(y) > STEP_COST * (vectors + 1) * (len(x) + len(y))


def sorted_product(kernel: Kernel, x: Floats, y: Floats | None, vectors: Floats) -> Floats:
    """K(x, y) @ vectors; without `y`, K(x, x) @ vectors with a zero diagonal."""
    values = (x if y is None else np.concatenate([x, y]))[:, 0]
    order = np.argsort(values)
    ascending = _SortedColumn(kernel, values[order])
    descending = _SortedColumn(kernel, values[order[::-1]])

    def multiply(vector: Floats) -> Floats:
        weights = np.concatenate([np.zeros(len(values) - len(vector)), vector])[order]
        result = np.empty(len(values))
        result[order] = ascending.before(weights) + descending.before(weights[::-1])[::-1]
        return result[: len(x)]

    return np.stack(list(run(multiply, vectors.T)), axis=1)


def sorted_block_sums(kernel: Kernel, rows: Floats, edges: Integers) -> Floats:
    """The sums of k over each pair of blocks, leaving out each row against itself."""
    # Sorting is far quicker than argsort, which then has only a few runs to merge.
    values = np.concatenate([np.sort(rows[start:stop, 0]) for start, stop in pairwise(edges)])
    order = np.argsort(values, kind="stable")
    blocks = len(edges) - 1
    labels = np.repeat(np.arange(blocks, dtype=np.min_scalar_type(blocks)), np.diff(edges))[order]
    column = _SortedColumn(kernel, values[order])
    places = np.empty_like(order)
    places[order] = np.arange(len(order))

    def against(block: int) -> Floats:
        return np.add.reduceat(column.before(labels == block)[places], edges[:-1])

    half = np.stack(list(run(against, range(blocks))))
    return np.asarray(half + half.T)


def sorted_subset_sums(kernel: Kernel, rows: Floats, subsets: NDArray[np.bool_]) -> Floats:
    """The sum of k within each subset of the rows, leaving out each row against itself."""
    order = np.argsort(rows[:, 0])
    values = rows[order, 0]

    def within(subset: NDArray[np.bool_]) -> float:
        members = values.compress(subset[order])
        return 2 * float(_SortedColumn(kernel, members).before(np.ones(len(members))).sum())

    return np.array(list(run(within, subsets)))


class _SortedColumn:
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


def sorted_paired_sums(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Σ KL, Σ K² and Σ L², and the row sums, of K = |xᵢ − xⱼ| and L = |yᵢ − yⱼ|.

    As in a merge sort, the ranks of y are cut into blocks of 2, 4, 8, ... A pair first shares a
    block when one row is in each half of it, and there the sign of yᵢ − yⱼ is known.
    """
    n = len(x)
    by_x = np.argsort(x)
    x, y = x[by_x], y[by_x]
    by_y = np.argsort(y).astype(np.min_scalar_type(max(n, 1 << 16)))
    ranks = np.empty_like(by_y)
    ranks[by_y] = np.arange(n)
    levels = (n - 1).bit_length()

    def at(level: int) -> float:
        size, total = 1 << level, 0.0
        for blocks in _blocks(by_y, size):
            rows = np.sort(blocks)
            bits = ranks.take(rows) >> (level - 1) & 3
            # A distance counts at the level where its pair first meets, and is taken back above.
            signs = np.array([-1.0, 1.0] if level == levels else [0.0, 2.0, -2.0, 0.0]).take(bits)
            total += float(np.vdot(signs * y.take(rows), _distance_sums(x.take(rows))))
        return total

    margins = np.empty((2, n))
    margins[0][by_x], margins[1][by_x[by_y]] = _distance_sums(x), _distance_sums(y[by_y])
    xx, yy = (2 * n * n * float(values.var()) for values in (x, y))
    xy = 2 * sum(run(at, range(1, levels + 1)))
    return np.array([xy, xx, yy]), margins


def _blocks(values: Integers, size: int) -> Iterator[Integers]:
    """Blocks of `size` values, one in each row and a cache's worth at a time; then the rest."""
    whole, step = len(values) // size * size, max(size, 1 << 15)
    for start in range(0, whole, step):
        yield values[start : min(start + step, whole)].reshape(-1, size)
    if whole < len(values):
        yield values[None, whole:]


def _distance_sums(ascending: Floats) -> Floats:
    """Σⱼ |vᵢ − vⱼ| along the last axis."""
    count, before = ascending.shape[-1], ascending.cumsum(-1)
    ranks = np.arange(2.0 - count, count + 1, 2)
    return np.asarray(ascending * ranks - 2 * before + before[..., -1:])


def suits_features(kernel: Kernel, x: Floats, y: Floats | None = None) -> bool:
    """Whether the kernel has explicit features, and they beat the tiles."""
    many = len(x) * len(x if y is None else y) >= COUNT_FROM
    return type(kernel) is Linear or (type(kernel) is Delta and many)


def feature_product(kernel: Kernel, x: Floats, y: Floats, vectors: Floats) -> Floats:
    """K(x, y) @ vectors."""
    if type(kernel) is Delta:
        left, right = row_codes(x, y)
        sums = [np.bincount(right, vector, minlength=left.max() + 1) for vector in vectors.T]
        return np.array(sums, np.float64).T[left]
    inner, spans = _weighted_sums(y, vectors), _spans(x, vectors.shape[1])
    return np.concatenate(list(run(lambda span: np.asarray(x[span], np.float64) @ inner, spans)))


def feature_block_sums(kernel: Kernel, blocks: Sequence[Floats]) -> tuple[Floats, Floats]:
    """The sum of K over each pair of blocks, and of its diagonal in each."""
    sizes = np.array(list(map(len, blocks)))
    if type(kernel) is Delta:
        codes = np.concatenate(row_codes(*blocks))
        counts = sparse.csr_array(
            (np.ones(len(codes)), (np.arange(len(sizes)).repeat(sizes), codes))
        )
        return (counts @ counts.T).toarray(), sizes.astype(np.float64)

    def of(piece: Floats) -> Floats:
        rows = np.asarray(piece, np.float64)
        return np.append(np.ones(len(rows)) @ rows, np.vdot(rows, rows))

    pieces = [(at, block[span]) for at, block in enumerate(blocks) for span in _spans(block)]
    each = run(of, [piece for _, piece in pieces], cost=sizes.mean() * blocks[0].shape[1])
    totals = np.zeros((len(blocks), blocks[0].shape[1] + 1))
    for (at, _), sums in zip(pieces, each, strict=True):
        totals[at] += sums
    return totals[:, :-1] @ totals[:, :-1].T, totals[:, -1]


def feature_paired_sums(
    kernel_x: Kernel, x: Floats, kernel_y: Kernel, y: Floats, *, squares: bool
) -> tuple[Floats, Floats, Floats] | None:
    """Σ KL, Σ K² and Σ L², the sums of K's and L's rows, and their diagonals, which all include.

    None unless both kernels are of one kind, and this beats the tiles.
    """
    if type(kernel_x) is type(kernel_y) is Delta:
        return _label_sums(x, y)
    is_long = x.shape[1] + y.shape[1] < len(x)
    if type(kernel_x) is type(kernel_y) is Linear and is_long:
        return _moment_sums(x, y, PRODUCTS if squares else PRODUCTS[:1])
    return None


def _label_sums(x: Floats, y: Floats) -> tuple[Floats, Floats, Floats]:
    [left], [right] = row_codes(x), row_codes(y)
    joint = np.unique(left * len(x) + right, return_counts=True)[1]
    margins = np.array([np.bincount(codes)[codes] for codes in (left, right)], np.float64)
    return np.array([joint @ joint, *margins.sum(axis=1)]), margins, np.ones_like(margins)


def _moment_sums(
    x: Floats, y: Floats, wanted: Sequence[tuple[int, int]]
) -> tuple[Floats, Floats, Floats]:
    """About the means, where the rows of K and L sum to 0."""
    sides = [Linear().widened(rows, rows)[0] for rows in (x, y)]
    shares = np.full((len(x), 1), 1 / len(x))
    means = [_weighted_sums(rows, shares).T.astype(rows.dtype) for rows in sides]
    own = np.empty((2, len(x)))

    def multiply(span: slice) -> list[Floats]:
        centred = [rows[span] - mean for rows, mean in zip(sides, means, strict=True)]
        own[:, span] = list(map(squared_norms, centred))
        with np.errstate(all="ignore"):
            return [centred[a].T @ centred[b] for a, b in wanted]

    totals = [np.zeros((sides[a].shape[1], sides[b].shape[1])) for a, b in wanted]
    for products in run(multiply, _spans(max(sides, key=np.size), 1024)):
        for sums, part in zip(totals, products, strict=True):
            sums += part
    norms = [float(np.vdot(sums, sums)) for sums in totals]
    return np.resize(norms, 3), np.zeros_like(own), own


def _weighted_sums(rows: Floats, vectors: Floats) -> Floats:
    spans = _spans(rows, vectors.shape[1])
    return total(run(lambda span: np.asarray(rows[span], np.float64).T @ vectors[span], spans))


def _spans(rows: Floats, fewest: int = 1) -> list[slice]:
    step = max(fewest, CHUNK_CELLS // rows.shape[1])
    return [slice(start, start + step) for start in range(0, len(rows), step)]
