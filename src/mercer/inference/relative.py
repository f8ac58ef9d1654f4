"""Which of two samples is closer to a third?"""

from dataclasses import dataclass
from math import exp, lgamma

import numpy as np

from mercer.embedding.mmd import rounding_error
from mercer.embedding.prepare import prepare
from mercer.engine.reductions import margins, row_sums
from mercer.features.files import check_one_model
from mercer.inference.influence import ConfidenceInterval, Uncertainty
from mercer.inputs import Data, Floats, as_number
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
    reference: Data,
    a: Data,
    b: Data,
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
    >>> real, near, far = np.random.default_rng(0).normal([[0], [0.2], [1]], size=(3, 300))
    >>> relative_test(real, near, far).pvalue < 0.001
    True
    """
    confidence = as_number(confidence, "confidence", below=1.0)
    check_one_model(reference=reference, a=a, b=b)
    kernel, (reference, a, b) = prepare(kernel, minimum=4, reference=reference, a=a, b=b)
    (to_a, of_a, seen_a), (to_b, of_b, seen_b) = (_terms(kernel, reference, x) for x in (a, b))
    statistic = to_b - to_a
    if abs(statistic) <= max(rounding_error(kernel, x, len(x)) for x in (a, b)):
        statistic = 0.0
    uncertainty = Uncertainty.of([of_a, of_b, 2 * (seen_a - seen_b)])
    margin = uncertainty.margin(confidence)
    # No evidence is stronger than the one way in which the rows of a and b can fall fully apart.
    least = exp(max(lgamma(len(a) + 1) + lgamma(len(b) + 1) - lgamma(len(a) + len(b) + 1), -700))
    return RelativeResult(
        statistic=statistic,
        pvalue=max(uncertainty.upper_tail(statistic), least),
        two_sided_pvalue=min(2 * max(uncertainty.upper_tail(abs(statistic)), least), 1.0),
        standard_error=uncertainty.standard_error,
        interval=ConfidenceInterval(statistic - margin, statistic + margin),
        kernel=kernel,
    )


def _terms(kernel: Kernel, reference: Floats, x: Floats) -> tuple[float, Floats, Floats]:
    """MMD² without the reference's own term, x's influences, and x's embedding at the reference."""
    within = row_sums(kernel, x) / (len(x) - 1)
    at_reference, at_x = margins(kernel, reference, x)
    between = at_x / len(reference)
    return float(np.mean(within - 2 * between)), 2 * (within - between), at_reference / len(x)
