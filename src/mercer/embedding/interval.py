"""Standard errors from each row's influence; the variance of MMD², and intervals for it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np
lazy from scipy import special

from mercer.embedding.estimators import hsic_from_sums, mmd2_from_sums
from mercer.embedding.mmd import exact_mmd2
from mercer.embedding.prepare import fit, prepare, source_of
from mercer.engine.reductions import diagonal, has_shortcut, margins, moments, row_sums
from mercer.inputs import Floats, Numbers, as_number, as_samples, check_choice
from mercer.kernels.base import Kernel, KernelLike
from mercer.kernels.distances import spaced, subsample
from mercer.kernels.formulas import kernel_or_default

# Variances square the sums, and add many of them up.
LARGEST_SUM = 1e140
# Past so many pairs, squaring all of them costs more than a second pass over a subsample.
MOST_SQUARED = 1 << 22
SQUARED_ROWS = 512


class VarianceTerms(NamedTuple):
    """The sums of K's rows and columns, and an unbiased mean square of what those leave."""

    rows: Floats
    columns: Floats
    mean_square: float


def variance_terms(kernel: Kernel, x: Floats, y: Floats | None = None) -> VarianceTerms:
    """Of x against y, or against itself without the diagonal."""
    if len(x) * len(x if y is None else y) <= MOST_SQUARED and not has_shortcut(kernel, x, y):
        return _of_all_pairs(kernel, x, y)
    chooser = np.random.default_rng(0)
    few = [subsample(rows, SQUARED_ROWS, chooser) for rows in (x, y) if rows is not None]
    rows, columns = [row_sums(kernel, x)] * 2 if y is None else margins(kernel, x, y)
    return VarianceTerms(rows, columns, _of_all_pairs(kernel, *few).mean_square)


def _of_all_pairs(kernel: Kernel, x: Floats, y: Floats | None = None) -> VarianceTerms:
    other = x if y is None else y
    n, m = len(x) - (y is None), len(other) - (y is None)
    # Squares are taken about a typical value, so that little cancels.
    left, right = spaced(x[1:], 7), spaced(other[:-1], 7)
    typical = float(np.median(kernel.matched(left[: len(right)], right[: len(left)])))
    rows, columns, squares = moments(kernel, x, y, about=typical)
    with np.errstate(all="ignore"):
        if y is None:
            mean_square = hsic_from_sums(squares, rows, rows)
        else:
            squares += float(rows.sum() ** 2 / (n * m) - rows @ rows / m - columns @ columns / n)
            mean_square = squares / ((n - 1) * (m - 1))
    return VarianceTerms(rows + typical * m, columns + typical * n, max(float(mean_square), 0.0))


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
    x: Numbers,
    y: Numbers,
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
    found = Estimates(kernel, x, y)
    return Interval(
        *found.interval(confidence), found.unbiased, confidence, method, source_of(kernel)
    )


class Estimates:
    """Both estimates of MMD² and their variance, from one pass over the pairs.

    At a true value θ, the unbiased one's variance is floor + slope · θ. `influences` are x's rows'
    and y's, and `first_order` is what they give. `second_orders` are the variances that stay when
    the distributions are equal: in x, between them, in y.
    """

    def __init__(
        self, kernel: Kernel, x: Floats, y: Floats, *, in_x: VarianceTerms | None = None
    ) -> None:
        n, m = len(x), len(y)
        in_x = in_x or variance_terms(kernel, x)
        between, in_y = variance_terms(kernel, x, y), variance_terms(kernel, y)
        xx, xy, yx, yy = in_x.rows, between.rows, between.columns, in_y.rows
        own_x, own_y = xx + diagonal(kernel, x), yy + diagonal(kernel, y)
        size = max(np.abs(own_x).max(), np.abs(own_y).max())
        if size and not 1 / LARGEST_SUM < size < LARGEST_SUM:
            raise ValueError(
                f"kernel {kernel!r} gives sums of {size:.0e} on these rows, "
                "which float64 cannot square; rescale them"
            )
        self.unbiased = float(mmd2_from_sums(xx.sum(), xy.sum(), yy.sum(), n, m))
        self.biased = float(mmd2_from_sums(own_x.sum(), xy.sum(), own_y.sum(), n, m, biased=True))
        self.influences = 2 * (xx / (n - 1) - xy / m), 2 * (yy / (m - 1) - yx / n)
        self.first_order = Uncertainty.of(self.influences)
        self._witness = Uncertainty.of([2 * (own_x / n - xy / m), 2 * (own_y / m - yx / n)])
        self.second_orders = (
            2 * in_x.mean_square / (n * (n - 1)),
            4 * between.mean_square / (n * m),
            2 * in_y.mean_square / (m * (m - 1)),
        )

    @property
    def floor(self) -> float:
        # A subsample can miss rare rows; slope² / 8 is the least that the second order can be.
        return max(sum(self.second_orders), self._witness_slope**2 / 8)

    @property
    def slope(self) -> float:
        # The influences count the second order twice. The rest is signal, which the witness's slope
        # understates where noise makes up most of its norm.
        error = self.first_order.standard_error
        if (signal := error**2 - 2 * self.floor) > 0:
            return max(self._witness_slope, signal / max(self.unbiased, error))
        return self._witness_slope

    @property
    def standard_error(self) -> float:
        return float(np.sqrt(self.floor + self.slope * max(self.unbiased, 0.0)))

    def interval(self, confidence: float) -> tuple[float, float]:
        """The score interval: the θ within t of their own standard deviations of the estimate."""
        estimate, t2 = self.unbiased, self.first_order.quantile(confidence) ** 2
        flat, lean = (t2 * self.floor) ** 0.5, t2 * self.slope / 2

        def end(sign: int) -> float:
            if estimate + sign * flat <= 0:
                return float(estimate + sign * flat)
            return float(estimate + lean + sign * (lean * (lean + 2 * estimate) + flat**2) ** 0.5)

        return end(-1), end(1)

    def margin(self, confidence: float) -> float:
        """Half the length of a similar interval that is centred on the estimate."""
        t = self.first_order.quantile(confidence)
        return t * float(np.hypot(self.standard_error, t * self.slope / 2))

    @property
    def _witness_slope(self) -> float:
        # The first-order variance is that of the witness's values, which grow as its squared norm.
        # That norm is of the witness with each row's own term, which is 0 where x and y are equal.
        error = self.first_order.standard_error
        norm = max(self.biased, error / 100)
        return min(error, self._witness.standard_error) ** 2 / norm if norm > 0 else 0.0


def hoeffding_estimate(
    kernel: KernelLike | None, x: Numbers, y: Numbers
) -> tuple[Kernel, float, float]:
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


class ConfidenceInterval(NamedTuple):
    """The two ends of an interval."""

    low: float
    high: float


@dataclass(frozen=True)
class Uncertainty:
    """A standard error, and the degrees of freedom with which it is known."""

    standard_error: float
    degrees: float

    @classmethod
    def of(cls, influences: Iterable[Floats]) -> Self:
        """For a statistic that moves as the sum of the means of these independent samples."""
        centred = [values - values.mean() for values in influences]
        unit = max(float(np.abs(values).max()) for values in centred)
        if unit == 0:
            return cls(0.0, np.inf)
        variance = noise = 0.0
        for values in centred:
            squares, count = (values / unit) ** 2, len(values)
            part = squares.mean() / (count - 1)
            variance += part
            # Satterthwaite's rule, with fewer degrees where the tails are heavier than a normal's.
            noise += max(2 * part**2, squares.var() / (count - 1) ** 2) / (count - 1)
        return cls(unit * float(np.sqrt(variance)), float(2 * variance**2 / noise))

    def quantile(self, confidence: float) -> float:
        """How many standard errors an interval reaches to each side."""
        return float(special.stdtrit(self.degrees, (1 + confidence) / 2))

    def margin(self, confidence: float) -> float:
        """Half the length of an interval."""
        return self.standard_error * self.quantile(confidence)

    def upper_tail(self, statistic: float) -> float:
        """The chance of a statistic at least this large, when its mean is 0."""
        if self.standard_error == 0:
            return float(statistic <= 0)
        return float(special.stdtr(self.degrees, -statistic / self.standard_error))
