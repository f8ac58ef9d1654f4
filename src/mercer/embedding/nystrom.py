"""Nyström's features (Williams and Seeger, 2001), and the normal equations of a fit to them."""

from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Self

import numpy as np
from scipy import linalg

from mercer.engine.reductions import matrix
from mercer.engine.tiles import Gram
from mercer.inputs import Floats, Integers
from mercer.kernels.base import Kernel, check_values
from mercer.runtime.threads import run, spans

BLOCK_ROWS, TILE_LANDMARKS = 2048, 128
# A row whose features lie this close to the others' span, in squared distance, adds nothing.
NEGLIGIBLE = 1e-13
# Kernel values are squared and summed, so they must be within this factor of 1.
LARGEST_VALUE = 1e140


@dataclass(frozen=True, eq=False)
class NormalEquations:
    """Weighted sums over some rows. Those of disjoint sets of rows add up."""

    count: int
    squares: Floats
    """Σ w v vᵀ, where v is a row's partly whitened kernel values and then 1."""
    products: Floats
    """Σ w v yᵀ."""
    target_squares: Floats
    """Σ w y², for each output."""

    def __add__(self, other: Self) -> Self:
        return type(self)(*map(add, vars(self).values(), vars(other).values(), strict=True))


@dataclass(frozen=True, eq=False)
class Basis:
    """φ(a) = L⁻¹ k(landmarks, a), where L Lᵀ is the landmarks' Gram matrix.

    Whitening every row would double the cost of a regression, and whitening only the sums squares
    their rounding error. So the first few features are whitened in each row, the rest as sums.
    """

    kernel: Kernel
    landmarks: Floats
    factor: Floats
    head: Floats
    """The inverse of the corner of L that is applied to each row."""

    @classmethod
    def among(cls, kernel: Kernel, candidates: Floats, *, ridge: float = 0.0) -> Self:
        """The basis on those of `candidates` that add something to the others.

        A regression whose λ is at least `ridge` bears more rounding, and whitens fewer features.
        """
        features, order = pivoted_cholesky(matrix(kernel, candidates))
        rank = features.shape[1]
        factor = np.ascontiguousarray(features[:rank])
        pivots = (factor.diagonal() / factor[0, 0]) ** 2
        slack = max(1e3, 1e11 * ridge / factor[0, 0] ** 2)
        # The sums' error grows as the square of the first pivot left in, over the last pivot.
        first = int(np.count_nonzero(pivots**2 > slack * pivots[-1]))
        head = solve_lower(factor[:first, :first], np.eye(first))
        return cls(kernel, candidates[order[:rank]].astype(np.float64), factor, head)

    def features(self, x: Floats) -> Floats:
        """φ of each row."""
        return solve_lower(self.factor, matrix(self.kernel, x, self.landmarks).T).T

    def sums(self, x: Floats, y: Floats, weights: Floats | None = None) -> NormalEquations:
        """The sums over these rows. Subtract a rough mean from `y` first, if it is far from 0."""
        if not 1 / LARGEST_VALUE < (size := self.factor[0, 0] ** 2) < LARGEST_VALUE:
            raise ValueError(
                f"kernel {self.kernel!r} has values near {size:.0e} on these rows, whose squares "
                "float64 cannot sum; rescale the rows"
            )
        gram = Gram(self.kernel, self.landmarks, x)
        rank, first = len(self.landmarks), len(self.head)

        def over(rows: slice) -> NormalEquations:
            targets = y[rows]
            values = np.empty((rank + 1, len(targets)))
            for some in spans(rank, TILE_LANDMARKS):
                values[some] = gram.tile(some, rows)
            values[rank] = 1.0
            if weights is not None and (weights[rows] != 1).any():
                roots = np.sqrt(weights[rows])
                values *= roots
                targets = targets * roots[:, None]
            if first:
                values[:first] = self.head @ values[:first]
                for some in spans(rank, TILE_LANDMARKS, first):
                    values[some] -= self.factor[some, :first] @ values[:first]
            products = check_values(values @ targets, self.kernel)
            return NormalEquations(
                len(targets), values @ values.T, products, (targets**2).sum(axis=0)
            )

        return reduce(add, run(over, spans(len(x), BLOCK_ROWS)))

    def whiten(self, sums: Floats) -> Floats:
        """Sums of partly whitened values, one feature to a row, as sums of φ."""
        first = len(self.head)
        return np.vstack([sums[:first], solve_lower(self.factor[first:, first:], sums[first:])])


def pivoted_cholesky(gram: Floats) -> tuple[Floats, Integers]:
    """F with as few columns as will do, and an order of the rows in which `gram` is F Fᵀ."""
    largest = gram.diagonal().max()
    if largest <= 0:  # every feature is 0, and so is every fit on this one
        return np.eye(len(gram), 1), np.arange(len(gram))
    factor, order, rank, _ = linalg.lapack.dpstrf(gram.T, tol=NEGLIGIBLE * largest, lower=True)
    return np.tril(factor[:, :rank]), order - 1


def solve_lower(factor: Floats, right: Floats, *, transposed: bool = False) -> Floats:
    """L⁻¹ B or L⁻ᵀ B."""
    return np.asarray(
        linalg.solve_triangular(
            factor, right, trans=int(transposed), lower=True, check_finite=False
        )
    )
