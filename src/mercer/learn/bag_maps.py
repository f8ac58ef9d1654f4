"""Bags of rows as vectors whose dot products are those of their mean embeddings."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mercer.embedding.bags import Bags
from mercer.embedding.mmd import inner_products
from mercer.embedding.nystrom import Basis, pivoted_cholesky, solve_lower
from mercer.engine.reductions import group_sums
from mercer.inputs import Floats
from mercer.kernels.base import Kernel
from mercer.kernels.distances import squared_norms
from mercer.learn.scaling import Scaling, deviations

SHARED_ROWS = 256
FAR_APART = 0.5
"""Centring is tried if, in some column, the bags' means spread this much of what their rows do."""

type BagMap = Callable[[Bags], Floats]


@dataclass(frozen=True, eq=False)
class BagScaling:
    """How bags are shown to a kernel. With `of_means`, each is first centred on its own mean.

    Where bags lie far apart, no bandwidth both joins them and resolves the shape of each.
    """

    of_rows: Scaling
    of_means: Scaling | None = None

    @classmethod
    def centring(cls, bags: Bags) -> Self | None:
        """The scaling of centred bags, or None if their means vary little beside their rows."""
        centred, means = bags.centred()
        within, between = deviations(centred.rows), deviations(means)
        if not ((within > 0) & (between > FAR_APART * within)).any():
            return None
        return cls(Scaling.standard(centred.rows), Scaling.standard(means))

    def __call__(self, bags: Bags) -> tuple[Bags, Floats]:
        """The scaled bags, and the scaled means that were taken out of them, if any."""
        means: Floats = np.empty((len(bags), 0))
        if self.of_means:
            bags, means = bags.centred()
            means = self.of_means(means)
        return replace(bags, rows=self.of_rows(bags.rows)), means


@dataclass(frozen=True, eq=False)
class LandmarkMap:
    """Each bag's mean of Nyström's features. Its cost is rows × landmarks."""

    basis: Basis

    @classmethod
    def fit(cls, kernel: Kernel, bags: Bags, count: int, rng: np.random.Generator) -> Self:
        """Landmarks drawn evenly from the bags, so that a few large ones cannot take them all."""
        odds = np.repeat(1 / bags.sizes, bags.sizes) / len(bags)
        chosen = rng.choice(len(odds), min(count, len(odds)), replace=False, p=odds)
        return cls(Basis.among(kernel, bags.rows[chosen]))

    def __call__(self, bags: Bags) -> Floats:
        sums = group_sums(self.basis.kernel, bags.rows, bags.edges, self.basis.landmarks)
        return solve_lower(self.basis.factor, sums.T / bags.sizes).T


@dataclass(frozen=True, eq=False)
class ExactMap:
    """Coordinates in the span of the training bags' embeddings, then the distance from that span.

    Products with a training bag's vector, and distances from it, are exact.
    """

    kernel: Kernel
    spanning: Bags
    factor: Floats

    @classmethod
    def fit(cls, kernel: Kernel, bags: Bags) -> tuple[Self, Floats]:
        """The map, and the vectors of `bags` themselves."""
        features, order = pivoted_cholesky(inner_products(kernel, bags))
        rank = features.shape[1]
        vectors = np.pad(features[np.argsort(order)], [(0, 0), (0, 1)])
        return cls(kernel, bags.take(order[:rank]), features[:rank]), vectors

    def __call__(self, bags: Bags) -> Floats:
        known = self.spanning
        sums = group_sums(self.kernel, bags.rows, bags.edges, known.rows, y_edges=known.edges)
        inside = solve_lower(self.factor, sums.T / np.outer(known.sizes, bags.sizes)).T
        # Small bags share a pass for their own squared norms.
        cuts = np.flatnonzero(np.diff(bags.edges[1:] // SHARED_ROWS)) + 1
        parts = map(bags.take, np.split(np.arange(len(bags)), cuts))
        own = np.concatenate([inner_products(self.kernel, part).diagonal() for part in parts])
        outside = np.maximum(own - squared_norms(inside), 0)
        return np.column_stack([inside, np.sqrt(outside)])


View = BagScaling  # its name in the pickles of release 0.2.0
