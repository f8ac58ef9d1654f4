"""Pairs of columns: products of their coordinates, whose means are correlations."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mercer.inputs import Floats, Integers

MOST_PRODUCTS = 1024
MOST_COORDINATES = 512
FARTHEST = 3.5


@dataclass(frozen=True, eq=False)
class Products:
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
    def fit(cls, points: Floats, owners: Integers) -> Self:
        """Fit to scaled rows. `owners` gives each coordinate's column."""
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
        pairs = np.searchsorted(used, left), np.searchsorted(used, right), correlations[left, right]
        return cls(coordinates, squared, centres[used], scales[used], *pairs, columns)

    def __call__(self, points: Floats) -> Floats:
        """Rows × products."""
        terms = self.terms(points)
        return self.combine(self.crossed(terms).T, terms.T**2)

    def terms(self, points: Floats) -> Floats:
        """Terms × rows."""
        return (_terms(points, self.linear, self.squared) - self.centres) / self.scales

    def crossed(self, terms: Floats) -> Floats:
        """Each ab, products × rows."""
        crossed = terms[self.left]
        crossed *= terms[self.right]
        return crossed

    def combine(self, crossed: Floats, squares: Floats) -> Floats:
        """Rows × products, from each row's ab and each term's square, or from sums of those."""
        return crossed - (squares[:, self.left] + squares[:, self.right]) * (self.correlations / 2)


def _terms(points: Floats, coordinates: Integers, squared: Integers) -> Floats:
    terms: Floats = np.clip(points.T[np.concatenate([coordinates, squared])], -FARTHEST, FARTHEST)
    terms[len(coordinates) :] **= 2
    return terms


def _shared_variance(points: Floats) -> Floats:
    """Each coordinate's squared covariances with all others, summed."""
    centred = points[:1024] - points.mean(0)
    shared: Floats = np.einsum("ij,ij->j", centred, (centred @ centred.T) @ centred)
    return shared
