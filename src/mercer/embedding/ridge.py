"""The ridge solver: the f that minimises the weighted mean of ‖y − f(x) − b‖², plus λ‖f‖².

With equal weights and no intercept b, its coefficients solve (K + nλI) β = y. Kernels are resolved,
weights are positive, and the checked rows x and y (rows × outputs) are float64. A fit may keep x.
"""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import linalg

from mercer.embedding.nystrom import Basis, NormalEquations, solve_lower
from mercer.embedding.smoother import RIDGES, Smoother, as_shares, spectrum
from mercer.engine.reductions import matrix, product
from mercer.inputs import Floats
from mercer.kernels.base import Kernel
from mercer.kernels.distances import central_row, squared_norms
from mercer.kernels.formulas import Linear
from mercer.runtime.threads import single_blas_thread

type Ridge = float | Floats | None
"""One λ, several to choose from, or None for a choice among all that make sense."""

# A smaller λ, in units of k(x, x), is lost in the rounding of the system that it regularises.
LEAST_EXACT, LEAST_NYSTROM = 1e-14, 1e-11
# From this many rows for each right-hand side, refining is quicker than a factor in float64.
REFINE_FROM = 1500
# Under this many operations, a solve can wait far longer for BLAS's threads than they save.
THREADED_FROM = 4e8
# With landmarks, leverages are computed for the outermost rows, and for a sample of the others.
OUTER_ROWS, INNER_ROWS = 1024, 3072


@dataclass(frozen=True, eq=False)
class RidgeFit:
    """The function a ↦ (k(a, centres) @ coefficients + intercept) × units."""

    kernel: Kernel
    centres: Floats = field(repr=False)
    coefficients: Floats = field(repr=False)
    intercept: Floats
    ridge: float
    error: float | None
    """The cross-validated mean squared error, summed over outputs, if λ was chosen."""
    freedom: float | None
    """The degrees of freedom, which are the hat matrix's trace, if λ was chosen."""
    factors: Sequence[Floats] = field(repr=False)
    """Lower triangles whose product T has T Tᵀ equal to the system's matrix."""
    units: Floats | float = 1.0

    def __call__(self, x: Floats) -> Floats:
        values = product(self.kernel, x, self.centres, self.coefficients)
        values += self.intercept
        values *= self.units
        return values

    def solve(self, right: Floats) -> Floats:
        """(K + nλI)⁻¹ B, or with landmarks (KₘₙKₙₘ / n + λKₘₘ)⁻¹ B, for a fit with no intercept."""
        return _solve(self.factors, right)


def fit_ridge(
    kernel: Kernel,
    x: Floats,
    y: Floats,
    *,
    ridge: Ridge = None,
    landmarks: Floats | None = None,
    weights: Floats | None = None,
    intercept: bool = True,
    keep_factors: bool = False,
) -> RidgeFit:
    """The exact fit, or Nyström's on the rows `landmarks`.

    λ is chosen by leave-one-out error, which with landmarks is estimated from the sums.
    The outputs' errors are added, so give them like spreads. `RidgeFit.solve` needs `keep_factors`.
    """
    shares = as_shares(weights, len(x))
    offset = intercept * (shares @ y)
    targets = y - offset if intercept else y
    order = len(x if landmarks is None else landmarks)
    by_columns = type(kernel) is Linear and x.shape[1] < order and not keep_factors
    order = x.shape[1] if by_columns else order
    small = len(x) * order * (order / 3 + 2 * y.shape[1]) < THREADED_FROM
    with single_blas_thread() if small else nullcontext():
        if by_columns:
            fit = _fit_columns(x, targets, shares, ridge, intercept)
        elif landmarks is None:
            fit = _fit_exactly(kernel, x, targets, shares, ridge, intercept, keep_factors)
        else:
            basis = Basis.among(kernel, landmarks, ridge=least_of(ridge))
            sums = basis.sums(x, targets, weights)
            fit = fit_sums(basis, sums, x, shares, ridge=ridge, intercept=intercept)
    factors = fit.factors if keep_factors else ()
    return replace(fit, intercept=fit.intercept + offset, factors=factors)


def fit_sums(
    basis: Basis,
    sums: NormalEquations,
    x: Floats,
    shares: Floats,
    *,
    ridge: Ridge = None,
    intercept: bool = True,
) -> RidgeFit:
    """Nyström's fit, from `basis.sums` added over all the rows.

    `x` is the rows, or a uniform sample of them, and `shares` each one's part of all the weight.
    """
    total = sums.squares[-1, -1]
    covariance = basis.whiten(basis.whiten(sums.squares[:-1, :-1]).T) / total
    cross, squares = basis.whiten(sums.products[:-1]) / total, sums.target_squares / total
    size = float(np.trace(covariance)) or 1.0
    mean = intercept * basis.whiten(sums.squares[:-1, -1:])[:, 0] / total
    level = intercept * sums.products[-1] / total
    covariance -= np.outer(mean, mean)
    cross -= np.outer(mean, level)

    def validate(ridges: Floats) -> tuple[Floats, Floats]:
        values, vectors = spectrum(covariance.copy(), size)
        gains = values / (values + ridges[:, None])
        explained = (gains * (2 - gains)) @ ((vectors.T @ cross) ** 2 / values[:, None])
        residual = np.maximum(squares - level**2 - explained, 1e-14 * squares)
        order = np.argsort(-squared_norms(x - central_row(x)))
        outer, rest = order[:OUTER_ROWS], order[OUTER_ROWS:]
        inner = rest[:: -(-len(x) // INNER_ROWS)]
        rows = np.append(outer, inner)
        counts = np.repeat([1.0, len(rest) / max(1, len(inner))], [len(outer), len(inner)])
        axes = solve_lower(basis.factor, vectors, transposed=True)
        components = matrix(basis.kernel, x[rows], basis.landmarks) @ axes - mean @ vectors
        leverages = shares[rows, None] * (intercept + components**2 @ (gains / values).T)
        average = (intercept + gains.sum(axis=1)) / sums.count
        return residual * _inflation(leverages, counts, average)[:, None], values

    ridge, error, freedom = _choose(ridge, size, LEAST_NYSTROM, validate)
    np.fill_diagonal(covariance, covariance.diagonal() + ridge)
    factor = _cholesky(covariance, basis.kernel)
    slopes = _solve([factor], cross)
    coefficients = solve_lower(basis.factor, slopes, transposed=True)
    parts = basis.kernel, basis.landmarks, coefficients, level - mean @ slopes
    return RidgeFit(*parts, ridge, error, freedom, (basis.factor, factor))


def _inflation(leverages: Floats, counts: Floats, average: Floats) -> Floats:
    """The expected ratio of leave-one-out error to training error: mean(1 / (1 − h)) / (1 − h̄).

    Each leverage h stands for `counts` rows. Generalised cross-validation takes every h to be the
    average, and so cannot see that a small λ lets the fit swing wildly near outlying rows.
    """
    spare = np.maximum(1 - average, 1e-9)
    uneven = counts @ ((leverages - average) ** 2 / np.maximum(1 - leverages, 1e-9)) / counts.sum()
    return np.asarray((1 + uneven / spare) / spare**2)


def _fit_exactly(
    kernel: Kernel, x: Floats, y: Floats, shares: Floats, ridge: Ridge, intercept: bool, keep: bool
) -> RidgeFit:
    def validate(ridges: Floats) -> tuple[Floats, Floats]:
        smoother = Smoother.from_gram(system, shares, intercept=intercept)
        return smoother.errors(y, ridges), smoother.values

    system = matrix(kernel, x)
    size = float(shares @ np.abs(system.diagonal())) or 1.0
    ridge, error, freedom = _choose(ridge, size, LEAST_EXACT, validate)
    np.fill_diagonal(system, system.diagonal() + ridge / shares)
    right = np.column_stack([y, np.ones(len(y))])
    single = not keep and len(x) > REFINE_FROM * right.shape[1] and ridge > 2e-7 * size
    solution, factors = _refined(system, right) if single else None, []
    if solution is None:
        factors = [_cholesky(system, kernel)]
        solution = _solve(factors, right)
    of_targets, of_ones = solution[:, :-1], solution[:, -1]
    level = intercept * of_targets.sum(axis=0) / of_ones.sum()
    coefficients = of_targets - np.outer(of_ones, level)
    return RidgeFit(kernel, x, coefficients, level, ridge, error, freedom, factors)


def _fit_columns(x: Floats, y: Floats, shares: Floats, ridge: Ridge, intercept: bool) -> RidgeFit:
    """The exact fit under `Linear`, whose features are the columns. `y` is already centred."""

    def validate(ridges: Floats) -> tuple[Floats, Floats]:
        smoother = Smoother.from_features(x, shares, intercept=intercept)
        return smoother.errors(y, ridges), smoother.values

    size = float(shares @ squared_norms(x)) or 1.0
    ridge, error, freedom = _choose(ridge, size, LEAST_EXACT, validate)
    centre, roots, axes = intercept * (shares @ x), np.sqrt(shares)[:, None], np.eye(x.shape[1])
    scaled = x - centre
    scaled *= roots
    factor = _cholesky(scaled.T @ scaled + ridge * axes, Linear())
    slopes = _solve([factor], scaled.T @ (y * roots))
    return RidgeFit(Linear(), axes, slopes, -centre @ slopes, ridge, error, freedom, ())


def _refined(system: Floats, right: Floats) -> Floats | None:
    """The solution in float64, by iterative refinement from a float32 factor, in half the time.

    None if the system is too near singular for that.
    """
    size = system.diagonal().max()
    if not 1e-20 < size < 1e20:
        return None
    # The constant is below float32's precision, and keeps slow denormals out of the factor.
    single = np.add(system, 1e-10 * size, out=np.empty(system.shape, np.float32))
    factor, failed = linalg.lapack.spotrf(single.T, lower=True, clean=False, overwrite_a=True)
    solution, residual, previous = np.zeros_like(right), right, np.inf
    while not failed:
        heights = np.abs(residual).max(axis=0) + np.finfo(float).tiny
        step = _solve([factor], (residual / heights).astype(np.float32)) * heights
        solution += step
        change = (np.abs(step).max(axis=0) / (np.abs(solution).max(axis=0) + 1e-300)).max()
        if change < 1e-11 or not change < previous / 4:
            return solution if change < 1e-9 else None
        residual, previous = right - np.column_stack([system @ one for one in solution.T]), change
    return None


def _solve(factors: Sequence[Floats], right: Floats) -> Floats:
    for factor in factors:
        right = solve_lower(factor, right)
    for factor in reversed(factors):
        right = solve_lower(factor, right, transposed=True)
    return right


def as_grid(ridge: Ridge) -> Floats | None:
    """`ridge` in a form that makes a fit report its error, even for one λ."""
    return None if ridge is None else np.atleast_1d(ridge)


def least_of(ridge: Ridge) -> float:
    """The least λ that a fit may use."""
    return 0.0 if ridge is None else float(np.min(ridge))


def _choose(
    ridge: Ridge, size: float, least: float, validate: Callable[[Floats], tuple[Floats, Floats]]
) -> tuple[float, float | None, float | None]:
    """λ, at least `least` × `size`. Unless it was fixed, also its error and degrees of freedom.

    `validate` gives the errors, candidates × outputs, and the eigenvalues of the covariance.
    """
    ridges = np.maximum(RIDGES * size if ridge is None else np.atleast_1d(ridge), least * size)
    if isinstance(ridge, float):
        return float(ridges[0]), None, None
    errors, eigenvalues = validate(ridges)
    totals = errors.sum(axis=1)
    best = float(ridges[totals.argmin()])
    return best, float(totals.min()), float((eigenvalues / (eigenvalues + best)).sum())


def _cholesky(system: Floats, kernel: Kernel) -> Floats:
    """The lower factor of `system`, in its place."""
    factor, failed = linalg.lapack.dpotrf(system.T, lower=True, clean=False, overwrite_a=True)
    if failed:
        raise ValueError(
            f"kernel {kernel!r} is not positive definite on these rows, by more than the ridge "
            "makes up for; see mercer.check_kernel, or give a larger ridge"
        )
    return np.asarray(factor)
