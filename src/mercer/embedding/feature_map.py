"""A kernel's explicit feature map, by Nyström's method."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy import linalg

from mercer.embedding.nystrom import pivoted_cholesky, solve_lower
from mercer.engine.reductions import matrix, product
from mercer.inputs import (
    Floats,
    Names,
    Numbers,
    as_rows,
    check_count,
    check_same_width,
    column_names,
)
from mercer.kernels.base import Kernel, KernelLike, as_kernel
from mercer.kernels.distances import subsample

LANDMARKS = 1024
MOST_FEATURES = 4096


@dataclass(frozen=True, eq=False)
class FeatureMap:
    """φ, with k(a, b) ≈ φ(a) · φ(b). Call it on rows to get one row of features for each.

    `eigenvalues` descend, and are those of Mercer's theorem: each feature's mean square.
    """

    kernel: Kernel
    eigenvalues: Floats
    landmarks: Floats = field(repr=False)
    projection: Floats = field(repr=False)
    columns: Names = field(default=None, repr=False)

    @classmethod
    def fit(cls, kernel: Kernel, candidates: Floats, rank: int) -> Self:
        """The principal components of Nyström's features on checked rows."""
        gram = matrix(kernel, candidates)
        features, order = pivoted_cholesky(gram)
        count = features.shape[1]
        squares = features.T @ features / len(candidates)
        leading = [max(0, count - rank), count - 1]
        values, vectors = linalg.eigh(squares, subset_by_index=leading, check_finite=False)
        kept = np.flatnonzero((values > 1e-15 * squares.trace()) & (gram.trace() > 0))[::-1]
        projection = solve_lower(features[:count], vectors[:, kept], transposed=True)
        return cls(kernel, values[kept], candidates[order[:count]].astype(np.float64), projection)

    def __call__(self, x: Numbers) -> Floats:
        rows = as_rows(x, "x", columns=self.columns)
        check_same_width({"x": rows, "the feature map": self.landmarks})
        return product(self.kernel, rows, self.landmarks, self.projection)


def feature_map(kernel: KernelLike, x: Numbers, *, rank: int = 100) -> FeatureMap:
    """The map φ(a) = Λ^−½ Uᵀ k(landmarks, a), from the leading eigenpairs of the landmarks' Gram.

    The landmarks are the rows of `x`, or max(1,024, 2 · rank) of them. There are fewer than
    `rank` features when the kernel's own rank is lower, and the map is then exact.

    Examples
    --------
    >>> from mercer import Polynomial
    >>> phi = feature_map(Polynomial(2), np.linspace(-1, 1, 9), rank=5)
    >>> len(phi.eigenvalues), (phi([2.0]) @ phi([3.0]).T).round(6)
    (3, array([[49.]]))
    """
    check_count(rank, "rank")
    rows = as_rows(x, "x")
    check_count(min(rank, len(rows)), "rank", maximum=MOST_FEATURES)
    kernel = as_kernel(kernel).fitted(rows)
    few = subsample(rows, max(LANDMARKS, 2 * rank), np.random.default_rng(0))
    fitted = FeatureMap.fit(kernel, few, rank)
    if len(fitted.eigenvalues) == 0:
        raise ValueError(f"kernel {kernel!r} has no positive eigenvalue on x, and so no features")
    return replace(fitted, columns=column_names(x))
