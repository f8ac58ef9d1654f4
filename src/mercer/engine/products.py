"""Sums over the product of two Gram matrices, K of x and L of y, whose rows are paired.

Both have a zero diagonal. Results are float64, and memory is linear in the rows.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mercer.engine import explicit
from mercer.engine.explicit import PRODUCTS
from mercer.engine.reductions import diagonal, row_sums
from mercer.engine.tiles import Gram
from mercer.inputs import Floats, Integers, is_on_device
from mercer.kernels.bandwidth import FEW_COLUMNS
from mercer.kernels.base import Kernel, check_values
from mercer.kernels.formulas import Energy
from mercer.runtime.threads import run

SORT_FROM = 128
TILE_ROWS = 512


class Side(NamedTuple):
    """The sums of a matrix's rows, and the diagonal that they leave out."""

    rows: Floats
    own: Floats


class PairedSums(NamedTuple):
    """Σ KL, Σ K² and Σ L², and each matrix's own sums."""

    xy: float
    xx: float
    yy: float
    x: Side
    y: Side


def on_a_line(kernel_x: Kernel, x: Floats, kernel_y: Kernel, y: Floats) -> bool:
    """Whether `paired_sums` costs n log n."""
    return kernel_x == kernel_y == Energy() and x.shape[1] == y.shape[1] == 1


def paired_sums(
    kernel_x: Kernel, x: Floats, kernel_y: Kernel, y: Floats, *, squares: bool = True
) -> PairedSums:
    """The sums, in one pass. K may differ from the kernel by f(xᵢ) + f(xⱼ), which HSIC ignores.

    Without `squares`, Σ K² and Σ L² may be wrong.
    """
    if on_a_line(kernel_x, x, kernel_y, y) and len(x) >= SORT_FROM:
        return _distance_sums(x[:, 0].astype(np.float64), y[:, 0].astype(np.float64))
    if whole := explicit.paired_sums(kernel_x, x, kernel_y, y, squares=squares):
        totals, margins, own = whole
        with np.errstate(all="ignore"):
            totals, margins = totals - [own[a] @ own[b] for a, b in PRODUCTS], margins - own
    else:
        totals, margins = _tiled_sums(_gram(kernel_x, x), _gram(kernel_y, y), squares)
        own = np.array([diagonal(kernel_x, x), diagonal(kernel_y, y)])
    for side, kernel in enumerate((kernel_x, kernel_y)):
        check_values(np.append(margins[side], totals[1 + side]), kernel)
    xy, xx, yy = check_values(totals, kernel_x * kernel_y)
    return PairedSums(xy, xx, yy, *map(Side, margins, own))


def _gram(kernel: Kernel, rows: Floats) -> Gram:
    """Products of two kernels leave float32's range, and digits, sooner than one does."""
    if kernel.bound and 1e-12 < kernel.bound < 1e12 and len(rows) > 1024:
        return Gram(kernel, rows)
    is_dear = rows.shape[1] > FEW_COLUMNS and not is_on_device(rows)
    return Gram(kernel, rows if is_dear else rows.astype(np.float64), dtype=np.dtype(np.float64))


def _tiled_sums(of_x: Gram, of_y: Gram, squares: bool) -> tuple[Floats, Floats]:
    wanted = PRODUCTS if squares else PRODUCTS[:1]

    def add(left: Floats, rows: slice, columns: slice) -> tuple[Floats, Floats, Floats]:
        tiles = left, of_y.tile(rows, columns)
        products = [np.vecdot(tiles[a], tiles[b]) for a, b in wanted]
        height, width = left.shape
        return (
            np.sum(products, axis=1, dtype=np.float64),
            np.array([tile @ np.ones(width, tile.dtype) for tile in tiles]),
            np.array([np.ones(height, tile.dtype) @ tile for tile in tiles]),
        )

    totals, margins = np.zeros(3), np.zeros((2, len(of_x.x)))
    for (products, across, down), rows, columns in of_x.map(add, cost=of_y.x.shape[1]):
        totals[: len(wanted)] += products if rows == columns else 2 * products
        margins[:, rows] += across
        if rows != columns:
            margins[:, columns] += down
    return totals, margins


def _distance_sums(x: Floats, y: Floats) -> PairedSums:
    """The sums of |xᵢ − xⱼ| and |yᵢ − yⱼ|, as a merge sort would find them.

    Cut the ranks of y into blocks of 2, 4, 8, ... A pair first shares a block when one row is in
    its upper half and one in its lower, and there the sign of yᵢ − yⱼ is known.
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
            total += float(np.vdot(signs * y.take(rows), _distances(x.take(rows))))
        return total

    rows_x, rows_y = np.empty((2, n))
    rows_x[by_x], rows_y[by_x[by_y]] = _distances(x), _distances(y[by_y])
    xx, yy = (2 * n * n * float(values.var()) for values in (x, y))
    xy = 2 * sum(run(at, range(1, levels + 1)))
    return PairedSums(xy, xx, yy, Side(rows_x, np.zeros(n)), Side(rows_y, np.zeros(n)))


def _blocks(values: Integers, size: int) -> Iterator[Integers]:
    """Blocks of `size` values, one in each row and a cache's worth at a time; then the rest."""
    whole, step = len(values) // size * size, max(size, 1 << 15)
    for start in range(0, whole, step):
        yield values[start : min(start + step, whole)].reshape(-1, size)
    if whole < len(values):
        yield values[None, whole:]


def _distances(ascending: Floats) -> Floats:
    """Σⱼ |vᵢ − vⱼ| along the last axis."""
    count, before = ascending.shape[-1], ascending.cumsum(-1)
    ranks = np.arange(2.0 - count, count + 1, 2)
    return np.asarray(ascending * ranks - 2 * before + before[..., -1:])


class Centred:
    """A Gram matrix less the row effects that make its rows sum to zero, with a zero diagonal."""

    def __init__(self, kernel: Kernel, rows: Floats) -> None:
        self._gram, n = _gram(kernel, rows), len(rows)
        sums = row_sums(kernel, self._gram.x)
        self._effects = ((sums - sums.sum() / (2 * (n - 1))) / (n - 2)).astype(self._gram.dtype)

    def tile(self, rows: slice, columns: slice) -> Floats:
        """A new array with one block, which is on the diagonal or clear of it."""
        tile = self._gram.tile(rows, columns)
        tile -= self._effects[rows, None]
        tile -= self._effects[columns]
        if rows == columns:
            np.fill_diagonal(tile, 0.0)
        return tile


def sums_by_bins(left: Centred, right: Centred, n: int, bins: int, orders: Integers) -> Floats:
    """Σ KL when x's bin a is paired with y's bin `order[a]`, for each of `orders`.

    Row i is in bin i mod `bins`, and the last n mod `bins` rows keep their partner. One matrix
    product gives every block of K times every block of L, and each order adds up some of them.
    """
    moving = n // bins * bins
    step = TILE_ROWS // bins * bins
    spans = [slice(start, min(start + step, moving)) for start in range(0, moving, step)]

    def multiply(place: tuple[slice, slice]) -> Floats:
        k, m = (_by_pairs_of_bins(side.tile(*place), bins) for side in (left, right))
        return k.T @ (m if place[0] == place[1] else m * 2)

    places = ((rows, columns) for at, rows in enumerate(spans) for columns in spans[at:])
    products = run(multiply, places, total=len(spans) * (len(spans) + 1) // 2)
    table = np.asarray(sum(products, np.zeros((bins**2, bins**2))))
    if moving < n:
        rest, own = slice(moving, n), np.arange(bins) * (bins + 1)
        for columns in spans:
            k, m = (side.tile(rest, columns).reshape(-1, bins) for side in (left, right))
            table[np.ix_(own, own)] += 2 * k.T @ m
        table += np.vdot(left.tile(rest, rest), right.tile(rest, rest)) / bins**2

    def add(some: Integers) -> Floats:
        partners = (some[:, :, None] * bins + some[:, None, :]).reshape(len(some), -1)
        return np.asarray(table.take(partners + np.arange(bins**2) * bins**2).sum(axis=1))

    return np.concatenate(list(run(add, np.array_split(orders, len(orders) // 256 + 1))))


def _by_pairs_of_bins(tile: Floats, bins: int) -> Floats:
    """Pairs of places within a bin × pairs of bins."""
    blocks = tile.reshape(len(tile) // bins, bins, -1, bins)
    return blocks.transpose(0, 2, 1, 3).reshape(-1, bins**2)
