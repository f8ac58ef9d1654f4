"""The ridge solver: the f that minimises the weighted mean of ‖y − f(x) − b‖², plus λ‖f‖².

With equal weights and no intercept b, its coefficients solve (K + nλI) β = y. Kernels are resolved,
rows are checked, weights are positive, and y is rows × outputs in float64.
"""

from dataclasses import dataclass, field, replace
from typing import TypeAlias

import numpy as np
from scipy import linalg

from mercer.embedding.nystrom import Basis, Sums, solve_lower
from mercer.embedding.smoother import RIDGES, Smoother, as_shares, spectrum
from mercer.engine.reductions import matrix, product
from mercer.inputs import Floats
from mercer.kernels.base import Kernel

Ridge: TypeAlias = float | Floats | None
"""One λ, several to choose from, or None for a choice among all that make sense."""

# A smaller λ, in units of k(x, x), is lost in the rounding of the system that it should steady.
LEAST_EXACT, LEAST_NYSTROM = 1e-14, 1e-12


@dataclass(frozen=True, eq=False)
class RidgeFit:
    """The function a ↦ k(a, centres) @ coefficients + intercept."""

    kernel: Kernel
    centres: Floats = field(repr=False)
    coefficients: Floats = field(repr=False)
    intercept: Floats
    ridge: float
    error: float | None
    """The cross-validated mean squared error, summed over outputs, if λ was chosen."""
    factors: tuple[Floats, ...] = field(repr=False)
    """Lower triangles whose product T has T Tᵀ equal to the system's matrix."""

    def __call__(self, x: Floats) -> Floats:
        return product(self.kernel, x, self.centres, self.coefficients) + self.intercept

    def solve(self, right: Floats) -> Floats:
        """(K + nλI)⁻¹ B, or with landmarks (KₘₙKₙₘ / n + λKₘₘ)⁻¹ B, for a fit with no intercept."""
        for factor in self.factors:
            right = solve_lower(factor, right)
        for factor in reversed(self.factors):
            right = solve_lower(factor, right, transposed=True)
        return right


def fit_ridge(
    kernel: Kernel,
    x: Floats,
    y: Floats,
    *,
    ridge: Ridge = None,
    landmarks: Floats | None = None,
    weights: Floats | None = None,
    intercept: bool = True,
) -> RidgeFit:
    """The exact fit, or Nyström's on the rows `landmarks`.

    λ is chosen by leave-one-out, or with landmarks by generalised cross-validation.
    """
    shares = as_shares(weights, len(x))
    offset = shares @ y if intercept else np.zeros(y.shape[1])
    if landmarks is None:
        fit = _fit_exactly(kernel, x, y - offset, shares, ridge, intercept)
    else:
        basis = Basis.among(kernel, landmarks)
        fit = fit_sums(basis, basis.sums(x, y - offset, weights), ridge=ridge, intercept=intercept)
    return replace(fit, intercept=fit.intercept + offset)


def fit_sums(basis: Basis, sums: Sums, *, ridge: Ridge = None, intercept: bool = True) -> RidgeFit:
    """Nyström's fit, from `basis.sums` added over all the rows."""
    total = sums.squares[-1, -1]
    covariance = basis.whiten(basis.whiten(sums.squares[:-1, :-1]).T) / total
    cross, spread = basis.whiten(sums.products[:-1]) / total, sums.target_squares / total
    size = float(np.trace(covariance)) or 1.0
    mean = intercept * basis.whiten(sums.squares[:-1, -1:])[:, 0] / total
    level = intercept * sums.products[-1] / total
    covariance -= np.outer(mean, mean)
    cross -= np.outer(mean, level)
    ridges, error = _candidates(ridge, size, LEAST_NYSTROM), None
    if not isinstance(ridge, float):
        values, vectors = spectrum(covariance.copy(), size)
        gains = values / (values + ridges[:, None])
        explained = (gains * (2 - gains)) @ (((vectors.T @ cross) ** 2).sum(axis=1) / values)
        left = np.maximum(spread - level @ level - explained, 1e-14 * spread)
        spare = np.maximum(1 - (gains.sum(axis=1) + intercept) / sums.count, 1e-9)
        ridges, error = _best(ridges, left / spare**2)
    factor = _cholesky(covariance, ridges[0], basis.kernel)
    slopes = solve_lower(factor, solve_lower(factor, cross), transposed=True)
    coefficients = solve_lower(basis.factor, slopes, transposed=True)
    parts = basis.kernel, basis.landmarks, coefficients, level - mean @ slopes
    return RidgeFit(*parts, float(ridges[0]), error, (basis.factor, factor))


def _fit_exactly(
    kernel: Kernel, x: Floats, y: Floats, shares: Floats, ridge: Ridge, intercept: bool
) -> RidgeFit:
    gram = matrix(kernel, x)
    ridges, error = _candidates(ridge, shares @ np.abs(gram.diagonal()) or 1.0, LEAST_EXACT), None
    if not isinstance(ridge, float):
        smoother = Smoother.from_gram(gram, shares, intercept=intercept)
        ridges, error = _best(ridges, smoother.errors(y, ridges).sum(axis=1))
    factor = _cholesky(gram, ridges[0] / shares, kernel)
    halves = solve_lower(factor, np.column_stack([y, np.ones(len(y))]))
    targets, ones = halves[:, :-1], halves[:, -1]
    level = intercept * (ones @ targets) / (ones @ ones)
    coefficients = solve_lower(factor, targets - np.outer(ones, level), transposed=True)
    return RidgeFit(
        kernel, x.astype(float), coefficients, level, float(ridges[0]), error, (factor,)
    )


def _candidates(ridge: Ridge, size: float, least: float) -> Floats:
    return np.maximum(RIDGES * size if ridge is None else np.atleast_1d(ridge), least * size)


def _best(ridges: Floats, errors: Floats) -> tuple[Floats, float]:
    return ridges[[errors.argmin()]], float(errors.min())


def _cholesky(system: Floats, ridge: float | Floats, kernel: Kernel) -> Floats:
    """The lower factor of `system` with `ridge` added to its diagonal, in its place."""
    np.fill_diagonal(system, system.diagonal() + ridge)
    factor, failed = linalg.lapack.dpotrf(system.T, lower=True, clean=False, overwrite_a=True)
    if failed:
        raise ValueError(
            f"kernel {kernel!r} is not positive definite on these rows, by more than the ridge "
            "makes up for; see mercer.check_kernel, or give a larger ridge"
        )
    return np.asarray(factor)
