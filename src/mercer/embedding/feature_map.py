"""A kernel's explicit feature map, by Nyström's method."""

from dataclasses import dataclass, field

import numpy as np

from mercer.embedding.interval import subsample
from mercer.engine.reductions import matrix, product
from mercer.inputs import Data, Floats, Names, as_rows, check_count, check_same_width, column_names
from mercer.kernels.base import Kernel, KernelLike, as_kernel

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

    def __call__(self, x: Data) -> Floats:
        rows = as_rows(x, "x", columns=self.columns)
        check_same_width({"x": rows, "the feature map": self.landmarks})
        return product(self.kernel, rows, self.landmarks, self.projection)


def feature_map(kernel: KernelLike, x: Data, *, rank: int = 100) -> FeatureMap:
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
    landmarks = few.astype(np.float64)
    values, vectors = np.linalg.eigh(matrix(kernel, landmarks))
    above_rounding = values > values[-1] * len(values) * np.finfo(float).eps
    kept = np.flatnonzero(above_rounding)[::-1][:rank]
    if len(kept) == 0:
        raise ValueError(f"kernel {kernel!r} has no positive eigenvalue on x, and so no features")
    projection = vectors[:, kept] / np.sqrt(values[kept])
    return FeatureMap(kernel, values[kept] / len(landmarks), landmarks, projection, column_names(x))
