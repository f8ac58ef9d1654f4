"""P-values for many hypotheses, tested on the same resamples, that hold the family-wise level."""

import numpy as np

from mercer.inference.adaptive.combine import ROUNDING
from mercer.inputs import Floats


def step_down(statistics: Floats) -> Floats:
    """Westfall and Young's step-down max-T, for hypotheses × resamples with the data in column 0.

    Each statistic is held against the largest of those no stronger than itself, so a strong effect
    does not hide a weak one. The statistics must share a scale.

    Examples
    --------
    >>> step_down(np.array([[9.0, 3.0, 3.0, 3.0], [2.0, 0.0, 1.0, 2.0]]))
    array([0.25, 0.5 ])
    """
    observed = statistics[:, 0]
    weakest_first = np.argsort(observed, kind="stable")
    largest = np.full(statistics.shape[1], -np.inf, statistics.dtype)
    pvalues = np.empty(len(observed))
    for one in weakest_first:
        np.maximum(largest, statistics[one], out=largest)
        pvalues[one] = np.mean(largest >= observed[one] - ROUNDING * (abs(observed[one]) + 1))
    pvalues[weakest_first[::-1]] = np.maximum.accumulate(pvalues[weakest_first[::-1]])
    return pvalues
