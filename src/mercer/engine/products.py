"""Sums over the product of two Gram matrices, K of x and L of y, whose rows are paired.

Both have a zero diagonal. Results are float64, and memory is linear in the rows.
"""

from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np

from mercer.engine import shortcuts
from mercer.engine.reductions import diagonal, row_sums
from mercer.engine.shortcuts import PRODUCTS
from mercer.engine.tiles import Gram
from mercer.inputs import Floats, Integers
from mercer.kernels.bandwidth import FEW_COLUMNS
from mercer.kernels.base import Kernel, check_values
from mercer.kernels.formulas import Energy
from mercer.kernels.vocabulary import Array
from mercer.runtime.threads import run

SORT_FROM = 128
TILE_ROWS = 512


class PairedSums(NamedTuple):
    """Σ KL, Σ K² and Σ L²; K's and L's row sums; and the diagonals that all these leave out."""

    totals: Array
    margins: Array
    diagonals: Array


def is_sortable_pair(kernel_x: Kernel, x: Floats, kernel_y: Kernel, y: Floats) -> bool:
    """Whether `paired_sums` costs n log n."""
    return kernel_x == kernel_y == Energy() and x.shape[1] == y.shape[1] == 1


def paired_sums(
    kernel_x: Kernel, x: Floats, kernel_y: Kernel, y: Floats, *, squares: bool = True
) -> PairedSums:
    """The sums, in one pass. K may differ from the kernel by f(xᵢ) + f(xⱼ), which HSIC ignores.

    Without `squares`, Σ K² and Σ L² may be wrong.
    """
    if is_sortable_pair(kernel_x, x, kernel_y, y) and len(x) >= SORT_FROM:
        columns = (rows[:, 0].astype(np.float64) for rows in (x, y))
        return PairedSums(*shortcuts.sorted_paired_sums(*columns), np.zeros((2, len(x))))
    if whole := shortcuts.feature_paired_sums(kernel_x, x, kernel_y, y, squares=squares):
        totals, margins, own = whole
        with np.errstate(all="ignore"):
            totals, margins = totals - [own[a] @ own[b] for a, b in PRODUCTS], margins - own
    else:
        totals, margins = _tiled_sums(_gram(kernel_x, x), _gram(kernel_y, y), squares)
        own = np.array([diagonal(kernel_x, x), diagonal(kernel_y, y)])
    for side, kernel in enumerate((kernel_x, kernel_y)):
        check_values(np.append(margins[side], totals[1 + side]), kernel)
    return PairedSums(check_values(totals, kernel_x * kernel_y), margins, own)


def _gram(kernel: Kernel, rows: Floats) -> Gram:
    """Mostly with float64 tiles: a product of two kernels soon overflows or rounds in float32."""
    if kernel.bound and 1e-12 < kernel.bound < 1e12 and len(rows) > 1024:
        return Gram(kernel, rows)
    is_wide = rows.shape[1] > FEW_COLUMNS
    return Gram(kernel, rows if is_wide else rows.astype(np.float64), dtype=np.dtype(np.float64))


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


def row_effects(sums: Floats) -> Floats:
    """From K's row sums, the e for which the rows of Kᵢⱼ − eᵢ − eⱼ sum to 0 off the diagonal."""
    n = len(sums)
    return np.asarray((sums - sums.sum() / (2 * (n - 1))) / (n - 2))


def u_centred(gram: Floats) -> Floats:
    """`gram` U-centred in place (Székely and Rizzo, 2014): its diagonal and row sums are 0."""
    np.fill_diagonal(gram, 0.0)
    effects = row_effects(gram.sum(axis=0))
    gram -= effects
    gram -= effects[:, None]
    np.fill_diagonal(gram, 0.0)
    return gram


@dataclass
class UCentredGram:
    """`u_centred` a tile at a time, of either engine's `gram` with its `row_effects`."""

    gram: Any
    effects: Array

    @classmethod
    def of(cls, kernel: Kernel, rows: Floats) -> UCentredGram:
        gram = _gram(kernel, rows)
        return cls(gram, row_effects(row_sums(kernel, gram.x)).astype(gram.dtype))

    def tile(self, rows: slice, columns: slice) -> Array:
        """A new array with one block, which is on the diagonal or clear of it."""
        tile = self.gram.tile(rows, columns)
        tile -= self.effects[rows, None]
        tile -= self.effects[columns]
        if rows == columns:
            tile[(np.arange(len(tile)),) * 2] = 0.0
        return tile


def bin_products(left: UCentredGram, right: UCentredGram, bins: int) -> Array:
    """Σ KL of K's block for each pair of bins with L's for each pair, as bins² × bins².

    Row i is in bin i mod `bins`, and the last n mod `bins` rows keep their partner.
    """
    n = len(left.effects)
    moving, step = n // bins * bins, TILE_ROWS // bins * bins
    spans = [slice(start, min(start + step, moving)) for start in range(0, moving, step)]

    def by_pairs_of_bins(tile: Array) -> Array:
        return tile.reshape(len(tile) // bins, bins, -1, bins).swapaxes(1, 2).reshape(-1, bins**2)

    def multiply(place: tuple[slice, slice]) -> Array:
        k, m = (by_pairs_of_bins(side.tile(*place)) for side in (left, right))
        return k.T @ (m if place[0] == place[1] else m * 2)

    places = combinations_with_replacement(spans, 2)
    products = run(multiply, places, total=len(spans) * (len(spans) + 1) // 2)
    table: Array = sum(products, np.float64(0))  # the start widens float32 products
    if moving < n:
        rest, own = slice(moving, n), slice(None, None, bins + 1)
        for columns in spans:
            k, m = (side.tile(rest, columns).reshape(-1, bins) for side in (left, right))
            table[own, own] += 2 * k.T @ m
        table += left.tile(rest, rest).ravel() @ right.tile(rest, rest).ravel() / bins**2
    return table


def permuted_sums(table: Floats, orders: Integers) -> Floats:
    """From `bin_products`, Σ KL when x's bin a is paired with y's bin `order[a]`, by order."""
    bins = orders.shape[1]

    def add(some: Integers) -> Floats:
        partners = (some[:, :, None] * bins + some[:, None, :]).reshape(len(some), -1)
        return np.asarray(table.take(partners + np.arange(bins**2) * bins**2).sum(axis=1))

    return np.concatenate(list(run(add, np.array_split(orders, len(orders) // 256 + 1))))
