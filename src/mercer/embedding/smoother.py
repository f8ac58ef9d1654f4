"""Kernel ridge regression at its own rows, for every λ and every target from one factorisation."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg

from mercer.embedding.nystrom import pivoted_cholesky
from mercer.inputs import Floats

RIDGES = 10.0 ** np.arange(2, -11.01, -1 / 3)
"""The λ that are tried, in units of the mean of k(x, x)."""


@dataclass(frozen=True, eq=False)
class Smoother:
    """The hat matrix U diag(s / (s + λ)) Uᵀ, of rows times the `roots` of their weights' shares.

    Targets are rows × outputs. Where one λ is asked for, each output may have its own.
    """

    vectors: Floats
    values: Floats
    roots: Floats
    intercept: bool

    @classmethod
    def from_gram(
        cls, gram: Floats, weights: Floats | None = None, *, intercept: bool = True
    ) -> Self:
        """The smoother of a Gram matrix, which is left as it is."""
        features, order = pivoted_cholesky(gram)
        if features.shape[1] < 0.8 * len(gram):  # a smaller eigenproblem gives the same smoother
            return cls.from_features(features[np.argsort(order)], weights, intercept=intercept)
        shares = as_shares(weights, len(gram))
        roots = np.sqrt(shares)
        means = gram @ shares if intercept else np.zeros(len(gram))
        scaled = gram - means
        scaled -= (means - shares @ means)[:, None]
        scaled *= roots
        scaled *= roots[:, None]
        values, vectors = spectrum(scaled, float(shares @ gram.diagonal()))
        if intercept:
            vectors -= np.outer(roots, roots @ vectors)
        return cls(vectors, values, roots, intercept)

    @classmethod
    def from_features(
        cls, features: Floats, weights: Floats | None = None, *, intercept: bool = True
    ) -> Self:
        """The smoother of linear ridge regression on `features`."""
        shares = as_shares(weights, len(features))
        roots = np.sqrt(shares)
        scaled = (features - shares @ features if intercept else features) * roots[:, None]
        size = shares @ np.einsum("ij,ij->i", features, features)
        values, vectors = spectrum(scaled.T @ scaled, size)
        return cls(scaled @ (vectors / np.sqrt(values)), values, roots, intercept)

    def residuals(self, y: Floats, ridge: float | Floats) -> Floats:
        """y − ŷ, from the fit to all rows."""
        targets = self._scaled(y)
        fitted = self.vectors @ (self._gains(ridge) * (self.vectors.T @ targets))
        return np.asarray((targets - fitted) / self.roots[:, None])

    def leverages(self, ridge: float | Floats) -> Floats:
        """The hat matrix's diagonal, rows × ridges."""
        own = self.intercept * self.roots[:, None] ** 2
        return np.asarray(np.minimum(own + self.vectors**2 @ self._gains(ridge), 1 - 1e-15))

    def held_out(self, y: Floats, ridge: float | Floats) -> Floats:
        """Each row's residual from the fit to the other rows."""
        return self.residuals(y, ridge) / (1 - self.leverages(ridge))

    def errors(self, y: Floats, ridges: Floats) -> Floats:
        """The weighted mean square of `held_out`, ridges × outputs."""
        targets, gains = self._scaled(y), self._gains(ridges)
        inflation = (1 - self.leverages(ridges)) ** -2
        errors = np.empty((len(ridges), y.shape[1]))
        loadings = self.vectors.T @ targets
        # One product for each of the outputs or of the ridges, whichever are fewer.
        by_ridge = len(ridges) < y.shape[1]
        for at in range(min(errors.shape)):
            ridge, output = ([at], slice(None)) if by_ridge else (slice(None), [at])
            residuals = self.vectors @ (gains[:, ridge] * loadings[:, output])
            residuals -= targets[:, output]
            sums = np.einsum("ij,ij,ij->j", residuals, residuals, inflation[:, ridge])
            (errors if by_ridge else errors.T)[at] = sums
        return errors

    def _gains(self, ridge: float | Floats) -> Floats:
        return np.asarray(self.values[:, None] / (self.values[:, None] + ridge))

    def _scaled(self, y: Floats) -> Floats:
        return (y - self.roots**2 @ y if self.intercept else y) * self.roots[:, None]


def as_shares(weights: Floats | None, count: int) -> Floats:
    """Positive weights, or equal ones, divided by their sum."""
    return np.full(count, 1 / count) if weights is None else weights / weights.sum()


def spectrum(symmetric: Floats, size: float) -> tuple[Floats, Floats]:
    """The eigenpairs that stand above the rounding of numbers like `size`. Overwrites its input."""
    values, vectors = linalg.eigh(symmetric.T, overwrite_a=True, check_finite=False, driver="evd")
    first = np.searchsorted(values, 1e-15 * size, side="right")
    return values[first:], vectors[:, first:]
