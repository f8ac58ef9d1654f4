"""P-values from a null distribution's moments, where resampling would cost too much."""

import numpy as np

from mercer.inputs import Floats


def gamma_tail(score: Floats | float, skewness: Floats | float) -> Floats:
    """P(Z ≥ score), never 0, for a shifted gamma Z with mean 0, variance 1 and this skewness."""
    from scipy.special import gammaincc

    shape = 4 / np.maximum(skewness, 0.01) ** 2
    tail = gammaincc(shape, np.maximum(shape + score * np.sqrt(shape), 0))
    return np.asarray(np.maximum(tail, np.finfo(float).tiny))
