"""Automatic relevance determination: a scale for each column, under a Gaussian of bandwidth 1.

Ridge regression is the mean of a Gaussian process (Rasmussen and Williams, 2006). Its marginal
likelihood has a gradient in all the scales for the price of one fit, and overfits them less than
leave-one-out error does.
"""

from functools import partial

import numpy as np
from scipy import linalg, optimize

from mercer.embedding.smoother import as_shares
from mercer.engine.reductions import matrix
from mercer.inputs import Floats
from mercer.kernels.formulas import Gaussian
from mercer.runtime.threads import single_blas_thread

UNIT = Gaussian(1.0)
JITTER = 1e-8
LOG_SCALES, LOG_NOISES = (-9.0, 6.0), (-14.0, 7.0)


def column_scales(
    x: Floats,
    y: Floats,
    *,
    weights: Floats | None = None,
    landmarks: int = 128,
    steps: int = 40,
    spread: float = 2.0,
    floor_start: bool = False,
) -> Floats:
    """What to multiply each column of `x` by. A column that does not help gets nearly 0.

    The rows are in random order, as the first are the landmarks, and their columns are centred
    and of spread about 1. A step costs 5 · rows · landmarks² operations. `spread` is the prior
    standard deviation of the scales' logarithms. With `floor_start`, no scale starts near 0, where
    the gradient is too flat to find a column that helps only a little.
    """
    shares, width = as_shares(weights, len(x)), x.shape[1]
    targets = (y - shares @ y) * np.sqrt(shares)[:, None]
    if len(x) < 4 or not np.ptp(y, axis=0).any():
        return np.full(width, width**-0.5)
    targets /= np.abs(targets).max()
    points = np.clip(x, -1e3, 1e3, dtype=np.float64)
    roots = np.sqrt(shares * len(x))
    loss = partial(_loss, points, targets, roots, min(landmarks, len(x)), spread)
    starts = [np.full(width, scale * width**-0.5) for scale in (0.3, 1.0, 3.0)]
    if (alone := _marginally_relevant(points, targets)).any():
        starts += [np.where(alone, scale * alone.sum() ** -0.5, 0.1 / width) for scale in (1, 3)]
    with single_blas_thread():
        start = min((np.log([*scales, 0.3]) for scales in starts), key=lambda at: loss(at)[0])
        if floor_start and np.ptp(start[:-1]):
            start[:-1] = np.maximum(start[:-1], np.log(0.7 * width**-0.5))
        found = optimize.minimize(
            loss,
            start,
            jac=True,
            method="L-BFGS-B",
            bounds=[LOG_SCALES] * width + [LOG_NOISES],
            options={"maxfun": steps, "ftol": 0.02 / len(x), "gtol": 0.05 / len(x)},
        )
    return np.asarray(np.exp(found.x[:-1]))


def _loss(
    x: Floats, y: Floats, roots: Floats, landmarks: int, spread: float, logs: Floats
) -> tuple[float, Floats]:
    """Minus the log posterior per row, and its gradient, in the logs of the scales and noise."""
    n, m = len(x), landmarks
    points, noise = x * np.exp(logs[:-1]), np.exp(logs[-1])
    values = matrix(UNIT, points, points[:m])
    values[values < 1e-30] = 0.0  # products of these would be denormal, and slow
    own = values[:m].copy()
    values *= roots[:, None]
    whitening = _inverse_factor(own + JITTER * np.eye(m))
    features = values @ whitening.T
    root = _inverse_factor(features.T @ features + noise * np.eye(m))
    inverse = root.T @ root
    slopes = inverse @ (features.T @ y)
    residuals = y - features @ slopes
    penalty = noise * (slopes**2).sum()
    misfit = (residuals**2).sum() + penalty
    loss = n * np.log(misfit) / 2 - np.log(root.diagonal()).sum() - m * logs[-1] / 2

    # The derivative in each kernel value, times that value; then the chain rule.
    by_value = features @ (inverse @ whitening)
    by_value -= residuals @ (slopes.T @ whitening * (n / misfit))
    by_value *= values
    inner = noise * (inverse + slopes @ slopes.T * (n / misfit)) - np.eye(m)
    by_value[:m] += whitening.T @ inner @ whitening * own / 2
    by_scale = 2 * np.einsum("ij,ij->j", points, by_value @ points[:m])
    by_scale -= by_value.sum(axis=1) @ points**2 + by_value.sum(axis=0) @ points[:m] ** 2

    deviations = (logs[:-1] - logs[:-1].mean()) / spread
    gradient = np.append(by_scale + deviations / spread, np.trace(inner) / 2)
    return float(loss + deviations @ deviations / 2) / n, gradient / n


def _inverse_factor(symmetric: Floats) -> Floats:
    factor = linalg.cholesky(symmetric, lower=True, check_finite=False)
    return np.asarray(linalg.lapack.dtrtri(factor, lower=True)[0])


def _marginally_relevant(x: Floats, y: Floats) -> Floats:
    """Which columns, cut into bins, explain more of `y` than chance would.

    From equal scales, the gradient cannot see a quick wave in one column among many.
    """
    bins = int(np.clip(np.sqrt(len(x)), 2, 32))
    starts = np.arange(bins) * len(x) // bins
    sizes = np.diff(starts, append=len(x))[:, None]
    sums = (np.add.reduceat(y[order], starts) for order in np.argsort(x, axis=0).T)
    ratios = np.array([(each**2 / sizes).sum() for each in sums]) / (y**2).sum() * len(x)
    return np.asarray(ratios > bins + np.sqrt(2 * bins) * (2 + np.sqrt(np.log(x.shape[1]))))
