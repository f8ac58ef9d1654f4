"""The Fréchet inception distance (Heusel et al., 2017), and its limit for infinite samples.

With Σa = AᵀA and Σb = BᵀB, tr √(Σa Σb) is the sum of the singular values of ABᵀ. No matrix root
is taken, so the result is real and symmetric at any rank.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
from scipy import linalg

from mercer.embedding.interval import Uncertainty
from mercer.features.files import model_of
from mercer.inputs import Floats, as_number, as_rows, check_same_width, first_column_names, is_dask
from mercer.scores.score import FEWEST_ROWS, TOO_FEW_ROWS, Estimate, Rows, Score, open_samples
from mercer.scores.statistics import (
    FeatureStatistics,
    check_same_resizing,
    chunks,
    common_columns,
    gather_statistics,
)

LARGEST_SVD = 512
# Many products of float32 features are taken in float32, unless the features are collinear.
SINGLE_FROM, LEAST_SINGLE_PIVOT = 1 << 31, 0.03


def fid(
    a: Rows | FeatureStatistics, b: Rows | FeatureStatistics, *, confidence: float = 0.95
) -> Score:
    """FID = ‖μa − μb‖² + tr Σa + tr Σb − 2 tr √(Σa Σb), from the features' means and covariances.

    The `value` is never negative, and is too high by an amount that depends on the samples' sizes.
    The `estimate` is extrapolated to infinite samples; it and the `interval` are computed on first
    use. With no more than twice as many rows as features, the interval is very wide: use `kid`.

    Parameters
    ----------
    a, b : array, table, FeatureStatistics, or the path of a .npy or .npz file
        One row of features for each item. Statistics have no rows to vary, so they are taken as
        exact, and the interval covers the other sample's noise alone.
    confidence : float
        The coverage of `interval`.

    Examples
    --------
    >>> round(fid([-1, 0, 1], [-1, 1, 3]).value, 9)
    2.0
    >>> a, b = np.random.default_rng(0).normal(size=(2, 1000, 100))
    >>> score = fid(a, b)
    >>> round(score.value, 1), score.interval.low < 0 < score.interval.high
    (5.2, True)
    """
    confidence = as_number(confidence, "confidence", below=1.0)
    opened = open_samples(a=a, b=b)
    check_same_resizing(opened, [model.name for model in map(model_of, opened.values()) if model])
    columns = common_columns(*opened.values()) or first_column_names(a, b)
    fits, counts = {}, []
    for name, data in opened.items():
        if is_dask(data):
            data = gather_statistics(data, name, minimum=2, columns=columns)
        if isinstance(data, FeatureStatistics):
            fits[name] = GaussianFit(data.mean, _factorise(data))
            counts.append(data.count)
        else:
            # A copy, as the caller may reuse the array before the interval is asked for.
            rows = as_rows(data, name, minimum=2, columns=columns).copy()
            fits[name] = replace(GaussianFit.of(rows), rows=rows)
            counts.append(len(rows))
    check_same_width({name: fit.factor for name, fit in fits.items()})
    distance = Frechet(*fits.values())
    score = partial(Score, "FID", distance.value, (counts[0], counts[1]), confidence)
    sizes = [len(fit.rows) for fit in fits.values() if fit.rows is not None]
    if is_dask(a) or is_dask(b):
        return score("an interval needs the rows in memory, and Dask's workers send only sums")
    if not sizes:
        return score("an interval needs the rows of at least one sample, not only statistics")
    if min(sizes) < FEWEST_ROWS:
        return score(TOO_FEW_ROWS)
    return score(partial(_extrapolate, distance, list(fits.values()), confidence))


def can_extrapolate(rows: int, features: int) -> bool:
    """Whether half of the rows give a covariance of full rank."""
    return rows // 2 > features


def _extrapolate(distance: Frechet, fits: list[GaussianFit], confidence: float) -> Estimate:
    """Remove the bias that theory predicts, then extrapolate in 1 / rows from random halves.

    The influences' variance counts the statistic's second-order noise twice, and so does
    extrapolating from one pair of halves: it is the right variance even for equal populations.
    """
    sampled = [(fit, fit.rows) for fit in fits if fit.rows is not None]
    fewest, width = min(rows.shape for _, rows in sampled)
    halves = [Frechet(*pair) for pair in zip(*(fit.halves() for fit in fits), strict=True)]
    full_rank = can_extrapolate(fewest, width)

    def corrected(one: Frechet) -> float:
        return one.value - one.spectral_bias() if full_rank else one.value

    whole = corrected(distance)
    step = whole - (corrected(halves[0]) + corrected(halves[1])) / 2
    noise = Uncertainty.of(distance.influence(fit, rows) for fit, rows in sampled)
    margin = noise.margin(confidence)
    if not full_rank:
        # No series holds here, and the covariances' term could be bias from end to end.
        margin += distance.covariance_term
    else:
        # The variance grows with the FID, so it is larger at the interval's upper end.
        growth = margin * (margin / max(2 * distance.value, 1e-9 * distance.unit))
        next_term = 2 * step * width / fewest  # of the series in features / rows
        margin = math.hypot(margin, growth, next_term)
    return Estimate(whole + step, noise.standard_error, margin)


def random_halves(rows: Floats, rng: np.random.Generator) -> list[Floats]:
    """The rows, dealt at random into two halves."""
    return [rows[np.sort(half)] for half in np.array_split(rng.permutation(len(rows)), 2)]


@dataclass(frozen=True, eq=False)
class GaussianFit:
    """A Gaussian with covariance `factor.T @ factor`, from `degrees` + 1 rows (∞ if given)."""

    mean: Floats
    factor: Floats
    degrees: float = np.inf
    rows: Floats | None = None
    """Kept where an interval is to cover their noise. Without them, the fit is taken as exact."""

    @classmethod
    def of(cls, sample: Floats) -> Self:
        degrees = len(sample) - 1
        count, width = sample.shape
        if sample.dtype == np.float32 and count * width**2 >= SINGLE_FROM and count >= 2 * width:
            with np.errstate(all="ignore"):
                statistics = FeatureStatistics().add_checked(sample, width=np.float32)
                factor = _plain_factor(statistics, LEAST_SINGLE_PIVOT)
            if factor is not None and factor.diagonal().min() > 1e-12:
                return cls(statistics.mean, factor, degrees)
        if count > width:
            statistics = FeatureStatistics().add_checked(sample)
            return cls(statistics.mean, _factorise(statistics), degrees)
        mean = sample.mean(axis=0, dtype=np.float64)
        # A reflection sends the centred rows to one fewer with the same products, of full rank.
        reflected = sample[1:] - (mean + (sample[0] - mean) / (count**0.5 + 1))
        return cls(mean, reflected / np.sqrt(degrees), degrees)

    def halves(self) -> list[Self]:
        """The fits to two halves of the rows."""
        if self.rows is None:
            return [self, self]
        # Files are often sorted by class, and their first half is no sample of the whole.
        return [self.of(half) for half in random_halves(self.rows, np.random.default_rng(0))]

    @cached_property
    def trace(self) -> float:
        return float(np.einsum("ij,ij", self.factor, self.factor))


class Frechet:
    """‖μa − μb‖² + tr Σa + tr Σb − 2 tr √(Σa Σb), and how it depends on the rows."""

    def __init__(self, a: GaussianFit, b: GaussianFit) -> None:
        # The smaller factor comes first, as its side of ABᵀ has no zero singular values to spare.
        self.a, self.b = sorted((a, b), key=lambda fit: len(fit.factor))
        # Lengths in this unit can be raised to the fourth power without overflow.
        self.unit = max(a.trace, b.trace) or 1.0
        self.roots = _singular_values(self._product())
        spread = a.trace + b.trace - 2 * self.unit * float(self.roots.sum())
        self.covariance_term = max(spread, 0.0)
        self.value = float(np.sum((a.mean - b.mean) ** 2)) + self.covariance_term

    def spectral_bias(self) -> float:
        """How far the spread of sample eigenvalues raises the value, by random matrix theory.

        With f(t) = Σ λ / (λ + t) over the eigenvalues of the sample Σa Σb, the populations have
        the same f at t / (1 − f/n)(1 − f/m), and tr √(Σa Σb) is (2/π) ∫ √t |df|. This holds for
        Gaussian rows at any ratio of features to rows below one.
        """
        step = 0.5
        t = np.exp(np.arange(-70, 20, step))
        shares = self.roots**2 / (self.roots**2 + t[:, None])
        f, slope = shares.sum(axis=1), (shares * (1 - shares)).sum(axis=1)
        stretch = ((1 - f / self.a.degrees) * (1 - f / self.b.degrees)) ** -0.5
        lost = 2 / np.pi * step * np.sum(np.sqrt(t) * (stretch - 1) * slope)
        return float(2 * self.unit * lost)

    def influence(self, fit: GaussianFit, rows: Floats) -> Floats:
        """The value's derivative in the weight of each of the rows behind `fit`, up to a constant.

        For a centred row z it is 2 z·δ + zᵀ(I − T)z, where T transports this Gaussian to the other.
        """
        other = self.b if fit is self.a else self.a
        half = self._transport_halves[fit is self.b]

        def of_chunk(chunk: Floats) -> Floats:
            z = chunk - fit.mean
            moved = z @ half.T
            own = np.einsum("ij,ij->i", z, z + 2 * (fit.mean - other.mean))
            return np.asarray(own - np.einsum("ij,ij->i", moved, moved))

        return np.concatenate([of_chunk(chunk) for chunk in chunks(rows)])

    @cached_property
    def _transport_halves(self) -> tuple[Floats, Floats]:
        """H with T = HᵀH, from a and from b: S^-½ VᵀB and S^-½ UᵀA, where ABᵀ = USVᵀ."""
        product = self._product()
        squares, left = linalg.eigh(product @ product.T, driver="evd")
        kept = squares > 1e-15 * squares.max()
        roots, left = np.sqrt(squares[kept])[:, None], left.T[kept]
        scale = np.sqrt(self.unit * roots)
        return (left @ product / roots) @ self.b.factor / scale, left @ self.a.factor / scale

    def _product(self) -> Floats:
        a, b = self.a.factor, self.b.factor
        if len(a) == a.shape[1] and linalg.bandwidth(a)[0] == 0:  # triangular: half the work
            return np.asarray(linalg.blas.dtrmm(1 / self.unit, a.T, b.T, lower=1, trans_a=1))
        return np.asarray(linalg.blas.dgemm(1 / self.unit, a.T, b.T, trans_a=1))


def _plain_factor(statistics: FeatureStatistics, least: float) -> Floats | None:
    """Cholesky's factor, if each feature keeps this share of its spread given the earlier ones."""
    covariance = statistics.lower_covariance()
    spreads = np.sqrt(covariance.diagonal())
    lower, failed = linalg.lapack.dpotrf(covariance, lower=1, overwrite_a=1)
    return lower.T if not failed and (lower.diagonal() > least * spreads).all() else None


def _factorise(statistics: FeatureStatistics) -> Floats:
    """Cholesky's factor. Near a singular covariance it takes pivots, and stops at the rank."""
    if (factor := _plain_factor(statistics, 1e-4)) is not None:
        return factor
    lower, pivots, rank, _ = linalg.lapack.dpstrf(
        statistics.lower_covariance(), lower=1, overwrite_a=1
    )
    # Constant features have rank 0, and get one row of zeros.
    return np.asarray(lower.T[: max(rank, 1)].take(np.argsort(pivots), axis=1))


def _singular_values(matrix: Floats) -> Floats:
    # Several times faster than an SVD. Values near 0 are exact only to 1e-8 of the largest.
    gram = linalg.blas.dsyrk(1.0, matrix, lower=1)
    squares = linalg.eigvalsh(gram, overwrite_a=True, check_finite=False)
    if len(matrix) <= LARGEST_SVD and squares[0] < 1e-10 * squares[-1]:
        return np.asarray(linalg.svdvals(matrix, check_finite=False))
    return np.asarray(np.sqrt(squares.clip(0)))
