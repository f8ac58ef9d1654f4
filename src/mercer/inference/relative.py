"""Which of two samples is closer to a third?"""

from dataclasses import dataclass
from math import copysign, exp, hypot, lgamma

from mercer.embedding.interval import ConfidenceInterval, Estimates, Uncertainty, variance_terms
from mercer.embedding.mmd import rounding_error
from mercer.embedding.prepare import prepare, source_of
from mercer.features.files import check_one_model
from mercer.inputs import Numbers, as_number
from mercer.kernels.base import Kernel, KernelLike


@dataclass(frozen=True)
class RelativeResult:
    """`statistic` is MMD²(reference, b) − MMD²(reference, a): positive when a is closer.

    `pvalue` is one-sided, for "a is closer", and `two_sided_pvalue` is for "either is closer".
    """

    statistic: float
    pvalue: float
    two_sided_pvalue: float
    standard_error: float
    interval: ConfidenceInterval
    kernel: Kernel


def relative_test(
    reference: Numbers,
    a: Numbers,
    b: Numbers,
    *,
    kernel: KernelLike | None = None,
    confidence: float = 0.95,
) -> RelativeResult:
    """Test whether `a` is closer to `reference` than `b` is (Bounliphone et al., 2016).

    The statistic is the difference of two unbiased estimates, MMD²(reference, b) − MMD²(reference,
    a). Its variance comes from each row's influence on that difference, so noise that the shared
    reference puts into both estimates cancels. The three samples must be independent.

    Parameters
    ----------
    reference, a, b : array or table
        Rows are observations, at least 4 in each. The sizes may differ.
    kernel : kernel or function, default `Gaussian()`
        One kernel, fitted to all three samples.
    confidence : float
        The coverage of the two-sided `interval`.

    Examples
    --------
    >>> import numpy as np
    >>> real, near, far = np.random.default_rng(0).normal([[0], [0.2], [1]], size=(3, 300))
    >>> relative_test(real, near, far).pvalue < 0.001
    True
    """
    confidence = as_number(confidence, "confidence", below=1.0)
    check_one_model(reference=reference, a=a, b=b)
    kernel, (reference, a, b) = prepare(kernel, minimum=4, reference=reference, a=a, b=b)
    shared = variance_terms(kernel, reference)
    to_a, to_b = (Estimates(kernel, reference, x, in_x=shared) for x in (a, b))
    statistic = to_b.unbiased - to_a.unbiased
    if abs(statistic) <= max(rounding_error(kernel, x, len(x)) for x in (a, b)):
        statistic = 0.0

    (shared_a, own_a), (shared_b, own_b) = to_a.influences, to_b.influences
    first = Uncertainty.of([shared_b - shared_a, own_a, own_b])
    # Influences count the second order twice. The reference's own pairs are in neither.
    second = sum(to_a.second_orders[1:] + to_b.second_orders[1:])
    variance = max(first.standard_error**2 - second, second)
    # A small sample that is close by chance also understates its variance, which grows with MMD².
    # The test takes the variance at a tie, and the interval that at its end, so that they agree.
    growth = max(copysign(1, statistic) * (_growth(to_a) - _growth(to_b)), 0.0)
    null = Uncertainty((variance + abs(statistic) * growth) ** 0.5, first.degrees)
    t = first.quantile(confidence)
    margin = t * (t * growth / 2 + hypot(t * growth / 2, variance**0.5))
    # No evidence is stronger than the one way in which the rows of a and b can fall fully apart.
    least = exp(max(lgamma(len(a) + 1) + lgamma(len(b) + 1) - lgamma(len(a) + len(b) + 1), -700))
    return RelativeResult(
        statistic=statistic,
        pvalue=max(null.upper_tail(statistic), least),
        two_sided_pvalue=min(2 * max(null.upper_tail(abs(statistic)), least), 1.0),
        standard_error=variance**0.5,
        interval=ConfidenceInterval(statistic - margin, statistic + margin),
        kernel=source_of(kernel),
    )


def _growth(found: Estimates) -> float:
    """How fast the variance from the second sample's rows grows with its MMD²."""
    own, both = Uncertainty.of(found.influences[1:]), found.first_order
    return found.slope * (own.standard_error / (both.standard_error or 1.0)) ** 2
