"""Views of the scaled points: their means, their correlations, and numbers that sum up a row."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mercer.inputs import Floats, Integers
from mercer.sketch.ranks import Histograms
from mercer.sketch.scaling import namespace
from mercer.sketch.view import Rows, View

MOST_PRODUCTS = 1024
MOST_COORDINATES = 512
FARTHEST = 3.5
LEADING, TRAILING = 3, 2
MOST_AXES = 128
FITTING_ROWS = 4096
# Equal rows' summaries can differ in their last bits, which must not decide their cells.
MARGIN = 3e-4


@dataclass(frozen=True, eq=False)
class Means(View):
    """The coordinates themselves."""

    @classmethod
    def fit(cls, pilot: Rows) -> Self:
        return cls()

    def sums(self, rows: Rows) -> Floats:
        return rows.sum_by_bin(rows.points)


@dataclass(frozen=True, eq=False)
class Correlations(View):
    """ab − ρ(a² + b²) / 2 for standardised terms a and b with pooled correlation ρ.

    To first order, its mean changes with the correlation alone. A term is a coordinate or its
    square. The most correlated pairs are kept, and squares only where they plainly matter.
    """

    linear: Integers
    squared: Integers
    centres: Floats
    scales: Floats
    left: Integers
    right: Integers
    correlations: Floats
    columns: Integers  # products × 2

    @classmethod
    def fit(cls, pilot: Rows) -> Self:
        points, owners = pilot.points, pilot.scaling.owners
        coordinates = np.arange(min(len(owners), MOST_COORDINATES))
        if len(owners) > MOST_COORDINATES:
            coordinates = np.argsort(-_shared_variance(points))[:MOST_COORDINATES]
        linear = points.T[coordinates]
        # A flag's square is the flag.
        squared = coordinates[np.abs(linear).max(1, initial=0) > 1]
        terms = _terms(points, coordinates, squared)
        centres, scales = terms.mean(1, keepdims=True), terms.std(1, keepdims=True)
        scales[scales < 1e-4] = np.inf
        terms = (terms - centres) / scales
        correlations = terms @ terms.T / len(points)
        owners = owners[np.concatenate([coordinates, squared])]
        left, right = np.nonzero(np.triu(owners[:, None] != owners))
        strength = np.abs(correlations[left, right]) * np.sqrt(len(points))
        strength[right >= len(coordinates)] -= 4
        kept = np.flatnonzero(strength >= 0)
        if len(kept) > MOST_PRODUCTS:
            kept = np.sort(kept[np.argpartition(-strength[kept], MOST_PRODUCTS)[:MOST_PRODUCTS]])
        left, right = left[kept], right[kept]
        columns = np.sort(np.column_stack([owners[left], owners[right]]))
        used = np.union1d(np.arange(len(coordinates)), np.append(left, right))
        squared = squared[used[len(coordinates) :] - len(coordinates)]
        lefts, rights = np.searchsorted(used, [left, right])
        pairs = lefts, rights, correlations[left, right]
        return cls(coordinates, squared, centres[used], scales[used], *pairs, columns)

    def sums(self, rows: Rows) -> Floats:
        terms, crossed = self._terms(rows.points), rows.zeros(len(self.columns))
        for tile in rows.tiles:
            crossed[tile.bins] += tile.sums(self._crossed(terms[:, tile.rows]).T)
        return self._combine(crossed, rows.sum_by_bin((terms * terms).T))

    def __call__(self, points: Floats) -> Floats:
        """Rows × products."""
        terms = self._terms(points)
        return self._combine(self._crossed(terms).T, terms.T**2)

    def _terms(self, points: Floats) -> Floats:
        """Terms × rows."""
        return (_terms(points, self.linear, self.squared) - self.centres) / self.scales

    def _crossed(self, terms: Floats) -> Floats:
        """Each ab, products × rows."""
        crossed = terms[self.left]
        crossed *= terms[self.right]
        return crossed

    def _combine(self, crossed: Floats, squares: Floats) -> Floats:
        """Rows × products, from each row's ab and each term's square, or from sums of those."""
        return crossed - (squares[:, self.left] + squares[:, self.right]) * (self.correlations / 2)


@dataclass(frozen=True, eq=False)
class Summaries(View):
    """Histograms of three distances, and of the first and last principal components."""

    centre: Floats
    whitening: Floats  # coordinates × axes, by descending variance
    shown: tuple[int, ...]
    histograms: Histograms

    @classmethod
    def fit(cls, pilot: Rows) -> Self:
        points = pilot.points
        centre = points.mean(0)
        centred = points[:FITTING_ROWS] - centre
        span: Floats = np.eye(points.shape[1], dtype=np.float32)
        if points.shape[1] > MOST_AXES:
            # Power iterations from some of the rows find the leading subspace.
            span = centred[: MOST_AXES // 2].T
            for _ in range(2):
                span = np.linalg.qr(centred.T @ (centred @ span)).Q
            centred = centred @ span
        variances, axes = np.linalg.eigh(centred.T.astype(np.float64) @ centred / len(centred))
        kept = np.flatnonzero(variances > 1e-6 * variances.max(initial=0))[::-1]
        axes = span @ axes[:, kept]
        # An axis' sign is arbitrary, and must not hang on rounding or on the columns' order.
        axes *= np.where((points[0] - centre) @ axes < 0, -1, 1)
        whitening = (axes / np.sqrt(variances[kept])).astype(np.float32)
        shown = [axis for axis in range(len(kept)) if not LEADING <= axis < len(kept) - TRAILING]
        summaries = _summaries(pilot, centre, whitening, shown)
        return cls(centre, whitening, tuple(shown), Histograms.fit(summaries, margin=MARGIN))

    def sums(self, rows: Rows) -> Floats:
        summaries = _summaries(rows, self.centre, self.whitening, list(self.shown))
        return self.histograms.counts(summaries, rows.bins)


def _summaries(rows: Rows, centre: Floats, whitening: Floats, shown: list[int]) -> Floats:
    """Euclidean and Mahalanobis distances from the centre, isolation, then the `shown` axes."""
    xp, centred = rows.xp, rows.points - centre
    whitened = centred @ whitening
    squared = [*(xp.einsum("ij,ij->i", one, one) for one in (centred, whitened)), rows.isolation]
    summaries: Floats = xp.vstack([xp.sqrt(xp.vstack(squared)), whitened.T[shown]]).T
    return summaries


def _terms(points: Floats, coordinates: Integers, squared: Integers) -> Floats:
    terms: Floats = points.T[namespace(points).concat([coordinates, squared])]
    terms = terms.clip(-FARTHEST, FARTHEST)
    terms[len(coordinates) :] **= 2
    return terms


def _shared_variance(points: Floats) -> Floats:
    """Each coordinate's squared covariances with all others, summed."""
    centred = points[:1024] - points.mean(0)
    shared: Floats = np.einsum("ij,ij->j", centred, (centred @ centred.T) @ centred)
    return shared
