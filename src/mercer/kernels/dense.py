"""Distances and products of rows in NumPy: every row against every row, or row by row."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mercer.inputs import Floats
from mercer.kernels.vocabulary import Array, Pairs

EVERY = slice(None)
WIDE = 128

# A dot-product distance has an error of a few ulps of the rows' squared norms. Where the distance
# is under this share of them, too few of its digits are right. Keyed by bytes per number.
TRUSTED_SHARE = {4: 2.0**-5, 8: 2.0**-9}


def squared_norms(rows: Floats) -> Floats:
    """‖row‖² of each row."""
    return np.asarray(np.einsum("ij,ij->i", rows, rows))


def spaced(rows: Floats, count: int) -> Floats:
    """At most `count` rows, from all over `rows`."""
    return rows[:: max(1, -(-len(rows) // count))]


def central_row(rows: Floats) -> Floats:
    """A point amid the rows, which outliers do not move."""
    few = np.asarray(spaced(rows, min(63, 5 + (1 << 14) // rows.shape[1])))
    return np.asarray(np.sort(few, axis=0)[len(few) // 2])


class Geometry:
    """The rows `x` and `y`, ready to give any block of their distances.

    Errors in a distance that are small beside `resolution` are taken to be harmless.
    """

    few_columns = 2
    """Up to this many columns, differences are quicker than a matrix product."""

    def __init__(self, x: Floats, y: Floats, resolution: float = 0.0) -> None:
        self.x, self.y, self.resolution = x, y, resolution

    def squared_distances(self, rows: slice = EVERY, columns: slice = EVERY) -> Floats:
        """‖x − y‖², exactly 0 between equal rows when the resolution is 0."""
        x, y = self.x[rows], self.y[columns]
        if x.shape[1] <= self.few_columns:
            return self.differences(x, y, squared=True)
        extended_x, extended_y = self._extended
        left, right = extended_x[rows], extended_y[columns]
        norms, own = left[:, -1], self.x is self.y and rows == columns
        if x.shape[1] > (WIDE if own else len(y)):
            # Wide rows are not worth a copy, and BLAS does half the work on a symmetric block.
            block = left[:, :-2] @ right[:, :-2].T
            block *= -2.0
            block += norms[:, None]
            block += right[:, -1].copy()
        else:
            left = left * -2.0
            left[:, -2], left[:, -1] = norms, 1.0
            block = left @ right.T  # [−2x, ‖x‖², 1] · [y, 1, ‖y‖²]
        if own:
            np.fill_diagonal(block, np.inf)  # which needs no repair
        self._repair(block, x, y, TRUSTED_SHARE[x.itemsize] * norms - self.resolution**2)
        if own:
            np.fill_diagonal(block, 0.0)
        return block

    def differences(self, x: Floats, y: Floats, *, squared: bool) -> Floats:
        """Σ (x − y)² or Σ |x − y| over columns, with no cancellation."""
        if x.shape[1] > 8:
            from scipy.spatial.distance import cdist

            metric = "sqeuclidean" if squared else "cityblock"
            return np.asarray(cdist(x, y, metric), dtype=x.dtype)
        size = np.square if squared else np.abs
        gaps = (a[:, None] - b for a, b in zip(x.T, y.T.copy(), strict=True))
        terms = (size(gap, out=gap) for gap in gaps)
        total: Floats = next(terms)
        for term in terms:
            total += term
        return total

    @cached_property
    def _extended(self) -> tuple[Floats, Floats]:
        centre = central_row(max(self.y, self.x, key=len))

        def extend(rows: Floats) -> Floats:
            extended = np.empty((len(rows), rows.shape[1] + 2), rows.dtype)
            centred = np.subtract(rows, centre, out=extended[:, :-2])
            extended[:, -2], extended[:, -1] = 1.0, squared_norms(centred)
            return extended

        extended_x = extend(self.x)
        return extended_x, extended_x if self.x is self.y else extend(self.y)

    def _repair(self, block: Floats, x: Floats, y: Floats, least: Floats) -> None:
        if least.max() <= 0:
            return
        doubtful = np.flatnonzero(block < least[:, None])
        if len(doubtful) > block.size // 8 + len(block):
            block[...] = self.differences(x, y, squared=True)
            return
        step = max(1, (1 << 18) // x.shape[1])
        for start in range(0, len(doubtful), step):
            i, j = np.divmod(doubtful[start : start + step], len(y))
            block[i, j] = squared_norms(x.take(i, axis=0) - y.take(j, axis=0))


@dataclass
class Block(Pairs):
    """Some rows of a geometry's x, each against some rows of its y."""

    geometry: Geometry
    rows: slice
    columns: slice

    @property
    def sides(self) -> tuple[Floats, Floats]:
        return self.geometry.x[self.rows], self.geometry.y[self.columns]

    def compute(self, name: str) -> Floats:
        if name == "squared_distance":
            return self.geometry.squared_distances(self.rows, self.columns)
        x, y = self.sides
        if name == "l1_distance":
            return self.geometry.differences(x, y, squared=False)
        if name == "dot":
            return x @ y.T
        return squared_norms(x)[:, None] if name == "left_squared_norm" else squared_norms(y)

    def apply(self, function: Callable[[Array, Array], Array]) -> Floats:
        return _checked_call(function, *self.sides)


@dataclass
class Matched(Pairs):
    """Each row of `x` against the row of `y` in the same place."""

    x: Floats
    y: Floats

    def compute(self, name: str) -> Array:
        if name == "squared_distance":
            return squared_norms(self.x - self.y)
        if name == "l1_distance":
            return np.einsum("ij->i", np.abs(self.x - self.y))
        if name == "dot":
            return np.einsum("ij,ij->i", self.x, self.y)
        return squared_norms(self.x if name == "left_squared_norm" else self.y)

    def apply(self, function: Callable[[Array, Array], Array]) -> Floats:
        spans = [slice(start, start + 64) for start in range(0, len(self.x), 64)]
        blocks = (_checked_call(function, self.x[span], self.y[span]) for span in spans)
        return np.concatenate([block.diagonal().copy() for block in blocks])


def _checked_call(function: Callable[[Array, Array], Array], x: Floats, y: Floats) -> Floats:
    # Copies, since the function may write to its arguments and we write to its result.
    gram = np.array(function(x.copy(), y.copy()), dtype=x.dtype, order="C")
    check_pairs_shape(gram.shape, len(x), len(y))
    return gram


def check_pairs_shape(shape: tuple[int, ...], n: int, m: int) -> None:
    """Refuse the result of a user's function, unless it has one value for each pair."""
    if shape != (n, m):
        raise ValueError(
            f"kernel must return one value for each pair of rows, shape {(n, m)}, "
            f"but returned shape {shape}"
        )
