"""P-values without resampling: from a null distribution's moments, and from other p-values."""

import numpy as np

from mercer.inputs import Floats


def gamma_tail(score: Floats | float, skewness: Floats | float) -> Floats:
    """P(Z ≥ score), never 0, for a shifted gamma Z with mean 0, variance 1 and this skewness."""
    from scipy.special import gammaincc

    shape = 4 / np.maximum(skewness, 0.01) ** 2
    tail = gammaincc(shape, np.maximum(shape + score * np.sqrt(shape), 0))
    return np.asarray(np.maximum(tail, np.finfo(float).tiny))


def simes(pvalues: Floats, weights: Floats) -> Floats:
    """One p-value from several, along the last axis, by Simes' rule with weights."""
    order = np.argsort(pvalues, axis=-1)
    reached = np.take_along_axis(weights, order, axis=-1).cumsum(axis=-1) + 1e-300
    ratios = np.take_along_axis(pvalues, order, axis=-1) * (reached[..., -1:] / reached)
    return np.asarray(ratios.min(axis=-1))


def holm(pvalues: Floats) -> Floats:
    """Adjusted p-values: the chance that any true null among them is rejected is at most α."""
    order = np.argsort(pvalues)
    adjusted = np.empty(len(pvalues))
    adjusted[order] = np.maximum.accumulate(pvalues[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1.0)
