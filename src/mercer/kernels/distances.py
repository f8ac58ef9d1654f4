"""Distances and products of rows in NumPy: every row against every row, or row by row."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from scipy.spatial.distance import cdist

from mercer.inputs import Floats, Integers
from mercer.kernels.vocabulary import Array, Pairs
from mercer.runtime.threads import spans

EVERY = slice(None)
WIDE = 256
DIFFERENCED_COLUMNS = 32

# A dot-product distance has an error of a few ulps of the rows' squared norms. Where the distance
# is under this share of them, too few of its digits are right. Keyed by bytes per number.
TRUSTED_SHARE = {4: 2.0**-5, 8: 2.0**-9}


def squared_norms(rows: Floats) -> Floats:
    """‖row‖² of each row."""
    return np.asarray(np.einsum("ij,ij->i", rows, rows))


def spaced(rows: Floats, count: int) -> Floats:
    """At most `count` rows, from all over `rows`."""
    return rows[:: max(1, -(-len(rows) // count))]


def subsample(rows: NDArray[Any], count: int, rng: np.random.Generator) -> NDArray[Any]:
    """`count` rows drawn without replacement, or all of them if there are no more."""
    return rows if len(rows) <= count else rows[rng.choice(len(rows), count, replace=False)]


def central_row(rows: Floats) -> Floats:
    """A point amid the rows, which outliers do not move."""
    few = _few(rows)
    return np.asarray(np.sort(few, axis=0)[len(few) // 2])


def far_offset(rows: Floats) -> Floats | None:
    """The central row, unless the origin is so near that products lose only two bits by it."""
    centre = central_row(few := _few(rows))
    with np.errstate(over="ignore"):
        spread = np.sort(squared_norms(few - centre))[len(few) // 2]
        return None if np.square(centre).sum() < 4 * spread < np.inf else centre


def _few(rows: Floats) -> Floats:
    return np.asarray(spaced(rows, min(63, 5 + (1 << 14) // rows.shape[1])))


def as_bytes(rows: Floats) -> NDArray[np.void]:
    """Each row as one value, which sorts quickly."""
    return np.ascontiguousarray(rows).view(f"V{rows.shape[1] * rows.itemsize}")[:, 0]


def row_codes(*samples: Floats) -> list[Integers]:
    """A number for each row of each sample, from 0 without gaps, that only equal rows share."""
    rows = np.concatenate(samples) + 0.0  # which turns −0 into 0
    codes = np.unique(rows[:, 0] if rows.shape[1] == 1 else as_bytes(rows), return_inverse=True)[1]
    return np.split(codes, np.cumsum(list(map(len, samples)))[:-1])


class Geometry:
    """The rows `x` and `y`, ready to give any block of their distances.

    Errors in a distance that are small beside `resolution` are taken to be harmless.
    """

    few_columns = 2
    """Up to this many columns, differences are quicker than a matrix product."""

    def __init__(self, x: Floats, y: Floats, resolution: float = 0.0) -> None:
        self.x, self.y, self.resolution = x, y, resolution

    def squared_distances(
        self, rows: slice = EVERY, columns: slice = EVERY, pairs: Pairs | None = None
    ) -> Floats:
        """‖x − y‖², exactly 0 between equal rows when the resolution is 0.

        `pairs` are the same ones, and share their dot products if those serve.
        """
        if self.x is self.y and isinstance(self.x, CachedDistances):
            return self.x.squared_distances[rows, columns]
        x, y = self.x[rows], self.y[columns]
        if x.shape[1] <= self.few_columns:
            return self.differences(x, y, squared=True)
        own = self.x is self.y and rows == columns
        if x.shape[1] > min(WIDE, len(self.x), len(self.y)):
            moved = self._moved or self
            shared = pairs.dot if pairs and moved is self else None
            dot = moved.x[rows] @ moved.y[columns].T if shared is None else shared
            norms = moved.norms[0][rows]
            block = _from_products(dot, norms, moved.norms[1][columns])
        else:
            extended_x, extended_y = self._extended
            left, norms = extended_x[rows] * -2.0, extended_x[rows, -1]
            left[:, -2], left[:, -1] = norms, 1.0
            block = left @ extended_y[columns].T  # [−2x, ‖x‖², 1] · [y, 1, ‖y‖²]
        if own:
            np.fill_diagonal(block, np.inf)  # which needs no repair
        self._repair(block, x, y, norms)
        if own:
            np.fill_diagonal(block, 0.0)
        return block

    def differences(self, x: Floats, y: Floats, *, squared: bool) -> Floats:
        """Σ (x − y)² or Σ |x − y| over columns, with no cancellation."""
        if x.shape[1] > 8:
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

    @cached_property
    def norms(self) -> tuple[Floats, Floats]:
        """The squared norms of x's rows and of y's."""
        of_x = squared_norms(self.x)
        return of_x, of_x if self.x is self.y else squared_norms(self.y)

    @cached_property
    def _moved(self) -> Geometry | None:
        """The rows near the origin, if they are far from it. A copy can cost like the product."""
        if (offset := far_offset(max(self.y, self.x, key=len))) is None:
            return None
        x = self.x - offset
        return Geometry(x, x if self.x is self.y else self.y - offset)

    def _repair(self, block: Floats, x: Floats, y: Floats, norms: Floats) -> None:
        """Redo the distances that a product of rows with these squared `norms` cannot give."""
        least, width = TRUSTED_SHARE[x.itemsize] * norms - self.resolution**2, x.shape[1]
        if least.max() <= 0 or not (inexact := block < least[:, None]).any():
            return
        if width > DIFFERENCED_COLUMNS:  # a product about a cluster's own member is accurate
            for leader, i, j in _clusters(inexact, (1 << 15) // width + 2):
                near_x, near_y = x[i] - y[leader], y[j] - y[leader]
                near_norms = squared_norms(near_x)
                part = _from_products(near_x @ near_y.T, near_norms, squared_norms(near_y))
                self._repair(part, x[i], y[j], near_norms)
                block[np.ix_(i, j)], inexact[i] = part, False
        places = np.flatnonzero(inexact)
        if len(places) > block.size // 8 + len(block):
            block[...] = self.differences(x, y, squared=True)
            return
        step = max(1, (1 << 18) // width)
        for start in range(0, len(places), step):
            i, j = np.divmod(places[start : start + step], len(y))
            block[i, j] = squared_norms(x.take(i, axis=0) - y.take(j, axis=0))


def _from_products(dot: Floats, x_norms: Floats, y_norms: Floats) -> Floats:
    block: Floats = dot * -2.0
    block += x_norms[:, None]
    block += y_norms
    return block


def _clusters(close: NDArray[np.bool_], fewest: int) -> Iterator[tuple[int, Integers, Integers]]:
    """Groups of at least `fewest` close pairs: a leading column, the rows and the columns."""
    leaders, counts = close.argmax(axis=1), np.count_nonzero(close, axis=1)
    for leader in np.flatnonzero(np.bincount(leaders, counts) >= fewest).tolist():
        rows = np.flatnonzero((leaders == leader) & (counts > 0))
        yield leader, rows, np.flatnonzero(close[rows].any(axis=0))


class CachedDistances(np.ndarray[Any, Any]):
    """A view of a few wide rows that keeps their distances, so that a median's serve again."""

    @cached_property
    def squared_distances(self) -> Floats:
        """All of them. They are rounded alike in any order of the rows."""
        rows = np.asarray(self)
        order = np.argsort(as_bytes(rows))
        ordered, places = rows.take(order, axis=0), np.argsort(order)
        with np.errstate(all="ignore"):
            squared = Geometry(ordered, ordered).squared_distances()
        if rows.itemsize == 4 and not 1e-18 < squared.max() < 1e30:
            ordered = ordered.astype(np.float64)
            squared = Geometry(ordered, ordered).squared_distances()
        return squared.take(places, axis=0).take(places, axis=1)


@dataclass
class TilePairs(Pairs):
    """Some rows of a geometry's x, each against some rows of its y."""

    geometry: Geometry
    rows: slice
    columns: slice

    @property
    def sides(self) -> tuple[Floats, Floats]:
        return self.geometry.x[self.rows], self.geometry.y[self.columns]

    def compute(self, name: str) -> Floats:
        if name == "squared_distance":
            return self.geometry.squared_distances(self.rows, self.columns, self)
        x, y = self.sides
        if name == "l1_distance":
            return self.geometry.differences(x, y, squared=False)
        if name == "dot":
            return x @ y.T
        left, right = self.geometry.norms
        return (
            left[self.rows, None] if name == "left_squared_norm" else right[self.columns]
        ).copy()

    def apply(self, function: Callable[[Array, Array], Array]) -> Floats:
        return _checked_call(function, *self.sides)


@dataclass
class MatchedPairs(Pairs):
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
        blocks = (_checked_call(function, self.x[at], self.y[at]) for at in spans(len(self.x), 64))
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
