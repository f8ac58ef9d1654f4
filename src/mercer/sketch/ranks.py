"""Each column alone: cells of its pooled ranks, and orthonormal functions of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from statistics import NormalDist
from typing import NamedTuple, Self

import numpy as np

from mercer.inputs import Floats, Integers
from mercer.schema.schema import Column
from mercer.sketch.scaling import levels_by_frequency, namespace
from mercer.sketch.view import Rows, View

ROWS_TO_SPOT_A_MODE = 2048
COMPARISONS, COUNTS = 1 << 21, 1 << 16
SMOOTH = 12
"""How many smooth functions of the rank a column has: location, spread, then cosines."""
# How rough each function of a `number_basis` is: a trend; a spread and being blank; then cosines.
NUMBER_ROUGHNESS = np.array([0, 1, 1, 2, 2, 3, 3, 3, 3, 3, 3, 3])
FEWEST_IN_A_LEVEL = 3


@dataclass(frozen=True, eq=False)
class Histograms:
    """Cells of equal pooled mass that narrow towards both tails, and a last one for blanks.

    A category counts as a number: its level's place in the order of frequency.
    """

    knots: Floats  # knots × columns
    places: dict[int, Floats]  # by column: each level's number, and NaN for a blank at the end
    shares: Floats  # columns × cells
    smooth: Floats  # columns × cells × SMOOTH, orthonormal under the shares, or zero

    @classmethod
    def fit(cls, pilot: Floats, columns: Sequence[Column] = (), *, margin: float = 0) -> Self:
        """Fit to rows in random order. Each knot lies `margin` beyond a value."""
        quantiles = _quantiles(*pilot.shape)
        ordered = np.sort(pilot.T)
        known = np.count_nonzero(ordered == ordered, axis=1)
        rows = np.minimum(quantiles[:, None] * known, np.maximum(known - 1, 0)).astype(np.intp)
        if len(pilot) > ROWS_TO_SPOT_A_MODE:
            rows = np.sort(np.vstack([rows, np.tile(_modes(ordered), (2, 1))]), axis=0)
        knots = np.nan_to_num(ordered[np.arange(len(ordered)), rows])
        # A value on several knots gets a cell to itself, and so does whatever lies below them all.
        opens = np.vstack([knots[:-1] == knots[1:], np.zeros(len(ordered), dtype=bool)])
        opens[0] = True
        knots = np.where(opens, np.nextafter(knots - margin, -np.inf), knots + margin)
        places = {}
        for index, column in enumerate(columns):
            if column.kind == "category":
                places[index] = _places(pilot[:, index], len(column.levels), len(knots))
                knots[:, index] = np.arange(len(knots))
        counts = _count(_cells(pilot, knots, places), np.zeros(len(pilot), int), len(knots) + 2)
        shares = counts[0].astype(np.float64) / len(pilot)
        return cls(knots, places, shares, _smooth_basis(shares))

    def cells(self, values: Floats) -> Integers:
        """Each value's cell (columns × rows)."""
        return _cells(values, self.knots, self.places)

    def counts(self, values: Floats, bins: Integers) -> Floats:
        """Bins × columns × cells, for rows whose `bins` ascend from 0."""
        return _count(self.cells(values), bins, self.shares.shape[1])

    def features(self, values: Floats, count: int = SMOOTH) -> Floats:
        """Rows × columns × (1 + count): whether blank, then the first smooth functions.

        In the pilot, a column's features are uncorrelated with mean 0 and variance 1, or all zero.
        """
        blank = self.shares[:, -1:]
        is_blank = np.arange(self.shares.shape[1]) == self.shares.shape[1] - 1
        standard = (is_blank - blank) * (blank > 0) / np.sqrt(blank * (1 - blank) + 1e-12)
        table = np.dstack([standard.astype(np.float32), self.smooth[:, :, :count]])
        places = self.cells(values).T + np.arange(len(table)) * table.shape[1]
        features: Floats = table.reshape(-1, table.shape[2]).take(places, axis=0)
        return features


@dataclass(frozen=True, eq=False)
class Margins(View):
    """Each column's histogram."""

    histograms: Histograms

    @classmethod
    def fit(cls, pilot: Rows) -> Self:
        return cls(Histograms.fit(pilot.values, pilot.columns))

    def sums(self, rows: Rows) -> Floats:
        return self.histograms.counts(rows.values, rows.bins)


def _quantiles(rows: int, width: int) -> Floats:
    """More cells for more rows, and fewer for many columns."""
    body = int(np.clip(min(rows // 32, 4096 // width), 16, 64))
    ratio = 2.0 if width <= 128 else 4.0
    tail = ratio ** -np.arange(int(np.log(rows / body / 2) / np.log(ratio)), 0, -1) / body
    return np.concatenate([[0], tail, np.arange(1, body) / body, 1 - tail[::-1], [1]])


def _modes(ordered: Floats) -> Integers:
    """Where each sorted column's commonest value is. A default that fills in is often rare."""
    places = np.arange(ordered.shape[1])
    starts = np.where(ordered != np.roll(ordered, 1, axis=1), places, 0)
    modes: Integers = np.argmax(places - np.maximum.accumulate(starts, axis=1), axis=1)
    return modes


def _places(codes: Floats, levels: int, cells: int) -> Floats:
    """Common levels have a cell each, rare ones share the rest, and unseen ones take the last."""
    seen = levels_by_frequency(codes)
    own = cells // 2
    order = np.arange(len(seen))
    shared = own + (order - own) * (cells - own) // max(len(seen) - own, 1)
    places = np.append(np.full(levels, float(cells)), np.nan)
    places[seen] = np.minimum(order, np.maximum(shared, own))
    return places


def _cells(values: Floats, knots: Floats, places: dict[int, Floats]) -> Integers:
    xp = namespace(values)
    by_column = xp.empty(values.T.shape, dtype=knots.dtype, device=values.device)
    by_column[...] = values.T
    for index, numbers in places.items():
        by_column[index] = numbers[np.nan_to_num(by_column[index], nan=-1).astype(np.intp)]
    # Counting the knots below vectorises, and beats a binary search several times over.
    cells: Integers = xp.zeros_like(by_column, dtype=xp.uint8)
    step = max(1, COMPARISONS // (len(knots) * len(values) + 1))
    for start in range(0, len(cells), step):
        own = slice(start, start + step)
        above = (by_column[own] > knots[:, own, None]).view(xp.uint8)
        cells[own] = xp.sum(above, axis=0, dtype=xp.uint8)
    cells[xp.isnan(by_column)] = len(knots) + 1
    return cells


def _count(cells: Integers, bins: Integers, size: int) -> Floats:
    xp, device = namespace(cells), cells.device
    shape, bins = (int(bins[-1]) + 1, len(cells), size), xp.asarray(bins, device=device)
    counts: Floats = xp.empty(shape, dtype=xp.float32, device=device)
    step = max(1, COUNTS // max(len(counts) * size, len(bins)))
    for start in range(0, len(cells), step):
        own = counts[:, start : start + step]
        slots = (bins * own.shape[1] + xp.arange(own.shape[1], device=device)[:, None]) * size
        slots = (slots + cells[start : start + step]).ravel()
        own[...] = xp.bincount(slots, minlength=math.prod(own.shape)).reshape(own.shape)
    return counts


def _smooth_basis(shares: Floats) -> Floats:
    """The normal score, its square and cosines of the mid-rank, made orthonormal in that order."""
    known = shares[:, :-1]
    ranks = (known.cumsum(1) - known / 2) / np.maximum(known.sum(1, keepdims=True), 1e-12)
    score = np.interp(ranks, *_normal_scores())[:, :, None]
    cosines = np.cos(np.pi * ranks[:, :, None] * np.arange(3, SMOOTH + 1))
    basis = np.dstack([np.ones_like(score), score, score**2, cosines])
    # A column of k values has only k − 1 functions. The ridge sends the others to zero.
    gram = basis.mT @ (known[:, :, None] * basis) + 1e-9 * np.eye(SMOOTH + 1)
    basis = basis @ np.linalg.inv(np.linalg.cholesky(gram)).mT
    basis *= (known[:, None, :] @ basis**2 > 0.5) * (known[:, :, None] > 0)
    return np.pad(basis[:, :, 1:], ((0, 0), (0, 1), (0, 0))).astype(np.float32)


@cache
def _normal_scores() -> tuple[Floats, Floats]:
    scores = np.linspace(-4, 4, 161)
    return np.array([NormalDist().cdf(score) for score in scores]), scores


class ColumnBasis(NamedTuple):
    """A row's features are `table[cell]`. Over the rows, they are uncorrelated and standard."""

    cells: Integers
    table: Floats
    roughness: Integers


def number_basis(values: Floats, count: int = len(NUMBER_ROUGHNESS)) -> ColumnBasis:
    """At most `count` functions of a number's rank."""
    histograms = Histograms.fit(values[:, None])
    [cells], [smooth] = histograms.cells(values[:, None]), histograms.smooth
    blank = np.arange(len(smooth)) == len(smooth) - 1
    # Products of squared scores are too skewed for a normal limit, so spread is a score's size.
    functions = np.column_stack([smooth[:, 0], np.abs(smooth[:, 0]), blank, smooth[:, 2:]])
    functions[-1, 1] = np.average(functions[:-1, 1], weights=histograms.shares[0, :-1] + 1e-300)
    return _basis(cells, functions[:, :count], NUMBER_ROUGHNESS[:count])


def category_basis(codes: Floats, count: int) -> ColumnBasis:
    """Contrasts between the `count` commonest levels and the rest. A blank is a level."""
    filled = np.nan_to_num(codes + 1).astype(np.intp)
    levels = levels_by_frequency(filled.astype(np.float64))[:count]
    levels = levels[: max(2, np.count_nonzero(np.bincount(filled) >= FEWEST_IN_A_LEVEL))]
    cells = np.full(filled.max() + 1, len(levels))
    cells[levels] = np.arange(len(levels))
    return _basis(cells[filled], np.eye(len(levels) + 1, len(levels)), np.zeros_like(levels))


def _basis(cells: Integers, functions: Floats, roughness: Integers) -> ColumnBasis:
    shares = np.bincount(cells, minlength=len(functions)) / len(cells)
    table, kept = orthonormal(functions - shares @ functions, shares, floor=1e-10)
    return ColumnBasis(cells, table, roughness[kept])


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
