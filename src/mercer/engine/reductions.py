"""What methods ask for in place of a Gram matrix K. Memory is linear in the rows.

Kernels are resolved, rows are checked, and results are float64. Where there is no `y`, K is x
against itself with a zero diagonal; `diagonal` gives the rest.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mercer.engine import shortcuts, tiles
from mercer.engine.tiles import Gram
from mercer.inputs import Floats, Integers
from mercer.kernels.base import Kernel, check_values
lazy from mercer.engine.jit import loops


def diagonal(kernel: Kernel, x: Floats) -> Floats:
    """k(xᵢ, xᵢ)."""
    return check_values(kernel.diagonal(x), kernel)


def matrix(kernel: Kernel, x: Floats, y: Floats | None = None) -> Floats:
    """K itself, in float64 and with its diagonal, for the methods that factorise it."""
    wide = np.asarray(x, np.float64)
    gram = Gram(kernel, wide, y)
    whole = np.empty((len(gram.x), len(gram.y)))

    def store(tile: Floats, rows: slice, columns: slice) -> None:
        whole[rows, columns] = check_values(tile, kernel)
        if gram.symmetric:
            whole[columns, rows] = tile.T

    for _ in gram.map(store):
        pass
    if gram.symmetric:
        np.fill_diagonal(whole, diagonal(kernel, wide))
    return whole


def product(kernel: Kernel, x: Floats, y: Floats | None, vectors: Floats) -> Floats:
    """K @ vectors, for one vector or a matrix with one in each column."""
    stack = vectors.reshape(len(vectors), -1)
    if shortcuts.suits_sorting(kernel, x, y, stack.shape[1]):
        result = shortcuts.sorted_product(kernel, x, y, stack)
    elif shortcuts.suits_features(kernel, x, y):
        result = shortcuts.feature_product(kernel, x, x if y is None else y, stack)
        if y is None:
            result -= diagonal(kernel, x)[:, None] * stack
    else:
        gram = Gram(kernel, x, y)
        # Scaled, so that neither tiny nor huge weights leave float32's range.
        scale = float(np.abs(stack).max()) or 1.0
        factors = (stack / scale).astype(gram.dtype)

        def multiply(tile: Floats, rows: slice, columns: slice) -> tuple[Floats, Floats | None]:
            mirrored = gram.symmetric and rows != columns
            return tile @ factors[columns], tile.T @ factors[rows] if mirrored else None

        result = np.zeros((len(x), stack.shape[1]))
        for (across, down), rows, columns in gram.map(multiply, cost=stack.shape[1]):
            result[rows] += across
            if down is not None:
                result[columns] += down
        result *= scale
    return check_values(result, kernel).reshape(len(x), *vectors.shape[1:])


def row_sums(kernel: Kernel, x: Floats) -> Floats:
    """Σ k(xᵢ, xⱼ) over j ≠ i."""
    return product(kernel, x, None, np.ones(len(x)))


def margins(kernel: Kernel, x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """The sums of K's rows and of its columns."""
    if has_shortcut(kernel, x, y):
        return product(kernel, x, y, np.ones(len(y))), product(kernel, y, x, np.ones(len(x)))
    return moments(kernel, x, y)[:2]


def moments(
    kernel: Kernel, x: Floats, y: Floats | None, *, about: float | None = None
) -> tuple[Floats, Floats, float]:
    """The sums of K's rows and columns. If `about` is given, of K − about; then of its squares."""
    gram = Gram(kernel, x, y)

    def add(tile: Floats, rows: slice, columns: slice) -> tuple[Floats, Floats, float]:
        (height, width), squares = tile.shape, 0.0
        if about is not None:
            tile = np.subtract(tile, about, dtype=np.float64)
            if gram.symmetric and rows == columns:
                np.fill_diagonal(tile, 0.0)
            squares = float(np.vdot(tile, tile))
        return tile @ np.ones(width, tile.dtype), np.ones(height, tile.dtype) @ tile, squares

    of_rows, total = np.zeros(len(x)), 0.0
    of_columns = of_rows if y is None else np.zeros(len(y))
    for (across, down, squares), rows, columns in gram.map(add):
        mirrored = gram.symmetric and rows != columns
        of_rows[rows] += across
        total += squares * (1 + mirrored)
        if mirrored or not gram.symmetric:
            of_columns[columns] += down
    return check_values(of_rows, kernel), check_values(of_columns, kernel), total


def has_shortcut(kernel: Kernel, x: Floats, y: Floats | None) -> bool:
    """Whether K times a vector needs no pairs."""
    return shortcuts.suits_sorting(kernel, x, y, 1) or shortcuts.suits_features(kernel, x, y)


def sample_sums(kernel: Kernel, samples: Sequence[Floats], *, with_diagonal: bool) -> Floats:
    """`block_sums`, with each sample as a block."""
    if shortcuts.suits_features(kernel, max(samples, key=len)):
        sums, own = shortcuts.feature_block_sums(kernel, samples)
        return check_values(sums if with_diagonal else sums - np.diag(own), kernel)
    sums = block_sums(kernel, np.concatenate(samples), np.cumsum([0, *map(len, samples)]))
    if with_diagonal:
        sums += np.diag([diagonal(kernel, rows).sum() for rows in samples])
    return sums


def block_sums(kernel: Kernel, x: Floats, edges: Integers) -> Floats:
    """The sum of K over each pair of blocks. Block b is the rows from edges[b] to edges[b + 1].

    No block is empty.
    """
    blocks = len(edges) - 1
    if shortcuts.suits_sorting(kernel, x, None, blocks):
        return check_values(shortcuts.sorted_block_sums(kernel, x, edges), kernel)
    if shortcuts.suits_features(kernel, x):
        sums, own = shortcuts.feature_block_sums(kernel, np.split(x, edges[1:-1]))
        return check_values(sums - np.diag(own), kernel)
    labels = np.repeat(np.arange(blocks), np.diff(edges))

    def add(tile: Floats, rows: slice, columns: slice) -> Floats:
        sums = np.add.reduceat(tile, groups_in(edges, columns)[1], axis=1, dtype=np.float64)
        return sums / 2 if rows == columns else sums

    half = np.zeros((blocks, blocks))
    for sums, rows, columns in Gram(kernel, x).map(add, runs=labels):
        half[groups_in(edges, rows)[0], groups_in(edges, columns)[0]] += sums
    return check_values(half + half.T, kernel)


def subset_sums(kernel: Kernel, x: Floats, subsets: NDArray[np.bool_]) -> Floats:
    """The sum of K within each subset of the rows. `subsets` is subsets × rows."""
    if shortcuts.suits_sorting(kernel, x, None, len(subsets) // 64):
        return check_values(shortcuts.sorted_subset_sums(kernel, x, subsets), kernel)
    sum_tile = _multiply_subsets
    if len(x) ** 2 * len(subsets) >= 128 * tiles.COMPILE_FROM:
        sum_tile = loops.subset_sums

    def add(tile: Floats, rows: slice, columns: slice) -> Floats:
        return sum_tile(tile, subsets[:, rows], subsets[:, columns]) * (1 if rows == columns else 2)

    total = np.zeros(len(subsets))
    for sums, _, _ in Gram(kernel, x).map(add, cost=len(subsets)):
        total += sums
    return check_values(total, kernel)


def _multiply_subsets(
    tile: Floats, of_rows: NDArray[np.bool_], of_columns: NDArray[np.bool_]
) -> Floats:
    images = of_columns.astype(tile.dtype) @ tile.T  # subsets × rows
    return np.asarray(np.einsum("si,si->s", of_rows.astype(tile.dtype), images), np.float64)


def group_sums(
    kernel: Kernel,
    x: Floats,
    edges: Integers,
    y: Floats,
    *,
    y_edges: Integers | None = None,
    weights: Floats | None = None,
) -> Floats:
    """Σ wᵢ k(xᵢ, yⱼ) over each group of x, for each row of y or summed over each group of y.

    Group g is the rows from edges[g] to edges[g + 1], and is not empty.
    """
    y_edges = np.arange(len(y) + 1) if y_edges is None else y_edges

    def add(tile: Floats, of_y: slice, of_x: slice) -> Floats:
        if weights is not None:
            tile *= weights[of_x]
        sums = np.add.reduceat(tile, groups_in(edges, of_x)[1], axis=1)
        starts = groups_in(y_edges, of_y)[1]
        return sums if len(starts) == len(sums) else np.add.reduceat(sums, starts)

    total = np.zeros((len(edges) - 1, len(y_edges) - 1))
    for sums, of_y, of_x in Gram(kernel, np.asarray(y, np.float64), x).map(add):
        total[groups_in(edges, of_x)[0], groups_in(y_edges, of_y)[0]] += sums.T
    return check_values(total, kernel)


def groups_in(edges: Integers, span: slice) -> tuple[slice, Integers]:
    """The groups that have rows in `span`, and where in it each starts."""
    groups = slice(edges.searchsorted(span.start, "right") - 1, edges.searchsorted(span.stop))
    return groups, np.maximum(edges[groups] - span.start, 0)
