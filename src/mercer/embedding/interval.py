"""Confidence intervals for MMD²."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from mercer.embedding.influence import Uncertainty
from mercer.embedding.mmd import exact_mmd2, mmd2_from_sums
from mercer.embedding.prepare import fit, prepare
from mercer.engine.reductions import diagonal, margins, matrix, row_sums
from mercer.inputs import Data, Floats, as_number, as_samples, check_choice
from mercer.kernels.base import Kernel, KernelLike
from mercer.kernels.formulas import kernel_or_default

SPREAD_ROWS = 512


@dataclass(frozen=True)
class Interval:
    """An interval for MMD² around its unbiased `estimate`. Like that, `low` can be negative."""

    low: float
    high: float
    estimate: float
    confidence: float
    method: str
    kernel: Kernel


def mmd2_interval(
    x: Data,
    y: Data,
    *,
    kernel: KernelLike | None = None,
    confidence: float = 0.95,
    method: Literal["normal", "hoeffding"] = "normal",
) -> Interval:
    """An interval for the MMD² between the distributions that `x` and `y` were drawn from.

    Parameters
    ----------
    method : {"normal", "hoeffding"}
        "normal" holds the values θ with (estimate − θ)² ≤ t² Var(θ), where the variance grows with
        θ; so it also covers when the distributions are equal. "hoeffding" is the estimate
        ± K √(8 ln(2 / δ) / ⌊n / 2⌋), with n the smaller size and δ = 1 − confidence. It holds for
        every distribution, is far wider, and needs 0 ≤ k ≤ K. A bandwidth that is not given is
        chosen on a tenth of the rows, which the estimate then leaves out.

    Examples
    --------
    >>> x, y = np.random.default_rng(0).normal([[0], [1]], size=(2, 500))
    >>> interval = mmd2_interval(x, y)
    >>> round(interval.low, 2), round(interval.high, 2)
    (0.13, 0.22)
    """
    check_choice(method, "method", ("normal", "hoeffding"))
    confidence = as_number(confidence, "confidence", below=1.0)
    if method == "hoeffding":
        kernel, estimate, scale = hoeffding_estimate(kernel, x, y)
        margin = scale * float(np.sqrt(np.log(2 / (1 - confidence))))
        return Interval(estimate - margin, estimate + margin, estimate, confidence, method, kernel)
    kernel, (x, y) = prepare(kernel, minimum=4, x=x, y=y)
    found = estimate_with_variance(kernel, x, y)
    return Interval(*found.interval(confidence), found.unbiased, confidence, method, kernel)


@dataclass(frozen=True, eq=False)
class Estimates:
    """Both estimates of MMD². At a true value θ, the unbiased one's variance is floor + slope · θ.

    `influences` are x's rows' and y's, and `first_order` is what they give. `second_orders` are the
    variances that stay when the distributions are equal: within x, between the two, and within y.
    """

    unbiased: float
    biased: float
    influences: tuple[Floats, Floats]
    first_order: Uncertainty
    second_orders: tuple[float, float, float]
    floor: float
    slope: float

    @property
    def standard_error(self) -> float:
        return float(np.sqrt(self.floor + self.slope * max(self.unbiased, 0.0)))

    def interval(self, confidence: float) -> tuple[float, float]:
        """The values θ that lie within t of their own standard deviations from the estimate."""
        estimate, t2 = self.unbiased, self.first_order.quantile(confidence) ** 2
        flat, lean = (t2 * self.floor) ** 0.5, t2 * self.slope / 2

        def end(sign: int) -> float:
            if estimate + sign * flat <= 0:
                return float(estimate + sign * flat)
            return float(estimate + lean + sign * (lean * (lean + 2 * estimate) + flat**2) ** 0.5)

        return end(-1), end(1)

    def margin(self, confidence: float) -> float:
        """Half the length of a like interval that is centred on the estimate."""
        t = self.first_order.quantile(confidence)
        return t * float(np.hypot(self.standard_error, t * self.slope / 2))


def estimate_with_variance(kernel: Kernel, x: Floats, y: Floats) -> Estimates:
    """MMD² and its variance, in one pass over the pairs."""
    n, m = len(x), len(y)
    xx, yy, (xy, yx) = row_sums(kernel, x), row_sums(kernel, y), margins(kernel, x, y)
    unbiased = float(mmd2_from_sums(xx.sum(), xy.sum(), yy.sum(), n, m))
    own_x, own_y = xx + diagonal(kernel, x), yy + diagonal(kernel, y)
    biased = float(mmd2_from_sums(own_x.sum(), xy.sum(), own_y.sum(), n, m, biased=True))
    influences = 2 * (xx / (n - 1) - xy / m), 2 * (yy / (m - 1) - yx / n)
    first, second = Uncertainty.of(influences), _second_orders(kernel, x, y)
    # The first-order variance is that of the witness's values, which grow as its squared norm.
    # That norm is of the witness with each row's own term, which is 0 where x and y are the same.
    witness = Uncertainty.of([2 * (own_x / n - xy / m), 2 * (own_y / m - yx / n)])
    norm = max(biased, first.standard_error / 100)
    slope = min(first.standard_error, witness.standard_error) ** 2 / norm if norm > 0 else 0.0
    # A subsample can miss rare rows; slope² / 8 is the least that the second order can be.
    floor = max(sum(second), slope**2 / 8)
    # The influences count the second order twice. The rest is signal, which that slope understates
    # where noise makes up most of the witness's norm.
    if (signal := first.standard_error**2 - 2 * floor) > 0:
        slope = max(slope, signal / max(unbiased, first.standard_error))
    return Estimates(unbiased, biased, influences, first, second, floor, slope)


def _second_orders(kernel: Kernel, x: Floats, y: Floats) -> tuple[float, float, float]:
    n, m = len(x), len(y)
    chooser = np.random.default_rng(0)
    few_x, few_y = (subsample(rows, SPREAD_ROWS, chooser) for rows in (x, y))

    def within(few: Floats, count: int) -> float:
        mean_square = np.square(u_centred(matrix(kernel, few))).sum() / (len(few) * (len(few) - 3))
        return float(2 * mean_square / (count * (count - 1)))

    between = matrix(kernel, few_x, few_y)
    between -= between.mean(axis=0)
    between -= between.mean(axis=1, keepdims=True)
    mean_square = np.square(between).sum() / ((len(few_x) - 1) * (len(few_y) - 1))
    return within(few_x, n), float(4 * mean_square / (n * m)), within(few_y, m)


def u_centred(gram: Floats) -> Floats:
    """`gram`, in place, with a zero diagonal and zero row sums: what U-statistics depend on."""
    count = len(gram)
    np.fill_diagonal(gram, 0.0)
    effects = (gram.sum(axis=0) - gram.sum() / (2 * (count - 1))) / (count - 2)
    gram -= effects
    gram -= effects[:, None]
    np.fill_diagonal(gram, 0.0)
    return gram


def subsample(rows: Floats, count: int, rng: np.random.Generator) -> Floats:
    """`count` rows drawn without replacement, or all of them if there are no more."""
    return rows if len(rows) <= count else rows[rng.choice(len(rows), count, replace=False)]


def hoeffding_estimate(kernel: KernelLike | None, x: Data, y: Data) -> tuple[Kernel, float, float]:
    """The resolved kernel, the unbiased MMD² U, and s such that P(U − MMD² ≥ t) ≤ exp(−t² / s²).

    This is theorem 10 of Gretton et al. (2012).
    """
    kernel = kernel_or_default(kernel)
    if kernel.bound is None:
        raise ValueError(
            f"Hoeffding's bound needs a kernel with 0 ≤ k ≤ K, and {kernel!r} is unbounded or "
            "states no `bound`; use a bounded one, such as Gaussian(), or the default method"
        )
    samples = as_samples(minimum=2 if kernel.resolved else 3, x=x, y=y)
    if not kernel.resolved:
        # The bound is for a kernel that has not seen the rows.
        shuffler = np.random.default_rng(0)
        cuts = [
            np.split(shuffler.permutation(rows), [min(-(-len(rows) // 10), 256)])
            for rows in samples
        ]
        kernel, samples = fit(kernel, [held for held, _ in cuts]), [rest for _, rest in cuts]
    kernel = fit(kernel, samples)
    scale = (kernel.bound or 0.0) * np.sqrt(8 / (min(map(len, samples)) // 2))
    return kernel, exact_mmd2(kernel, *samples), float(scale)
