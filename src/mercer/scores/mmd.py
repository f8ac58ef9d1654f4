"""KID (Bińkowski et al., 2018) and CMMD (Jayasumana et al., 2024): MMD² under fixed kernels."""

from functools import partial
from typing import Literal

import numpy as np

from mercer.embedding.interval import Estimates
from mercer.embedding.mmd import exact_mmd2
from mercer.embedding.prepare import fit
from mercer.inputs import Floats, as_number, as_samples, check_choice
from mercer.kernels.bandwidth import FEW_COLUMNS
from mercer.kernels.base import Kernel
from mercer.kernels.distances import squared_norms
from mercer.kernels.formulas import Gaussian, Polynomial, Radial
from mercer.kernels.vocabulary import Array, Ops
from mercer.scores.score import FEWEST_ROWS, TOO_FEW_ROWS, Estimate, Rows, Score, open_samples
from mercer.scores.statistics import FeatureStatistics

CMMD_BANDWIDTH = 10.0
CMMD_SCALE = 1000.0


def kid(a: Rows, b: Rows, *, confidence: float = 0.95) -> Score:
    """KID: the unbiased MMD² under k(x, y) = (x·y / features + 1)³, over all pairs of rows.

    Parameters
    ----------
    a, b : array, table, or the path of a .npy file
        One row of features for each item. The sizes may differ.
    confidence : float
        The coverage of `interval`.

    Examples
    --------
    >>> a, b = np.random.default_rng(0).normal([[[0]], [[0.5]]], size=(2, 500, 16))
    >>> score = kid(a, b)
    >>> round(score.value, 1), round(score.standard_error, 1)
    (1.1, 0.1)
    """
    return _score("KID", Polynomial(), _rows(a, b), confidence)


def cmmd(
    a: Rows,
    b: Rows,
    *,
    estimator: Literal["biased", "unbiased"] = "biased",
    confidence: float = 0.95,
) -> Score:
    """CMMD: 1000 · MMD² under a Gaussian kernel with σ = 10, on rows scaled to unit length.

    Parameters
    ----------
    a, b : array, table, or the path of a .npy file
        One row of features for each item. Published values use CLIP's.
    estimator : {"biased", "unbiased"}
        Which is the `value`. CMMD's reference code gives the biased one. The `estimate` and the
        `interval` are always unbiased.
    confidence : float
        The coverage of `interval`.

    Examples
    --------
    >>> round(cmmd([[1, 0], [2, 0]], [[0, 1], [0, 3]]).value, 3)
    19.9
    """
    check_choice(estimator, "estimator", ("biased", "unbiased"))
    units, biased = [_unit_length(rows) for rows in _rows(a, b)], estimator == "biased"
    kernel = (_ShiftedGaussian if np.result_type(*units) == np.float32 else Gaussian)(
        CMMD_BANDWIDTH
    )
    return _score("CMMD", kernel, units, confidence, scale=CMMD_SCALE, biased=biased)


def _score(
    name: str,
    kernel: Kernel,
    samples: list[Floats],
    confidence: float,
    *,
    scale: float = 1.0,
    biased: bool = False,
) -> Score:
    confidence = as_number(confidence, "confidence", below=1.0)
    kernel, (a, b) = fit(kernel, samples), samples
    counts = len(a), len(b)
    if min(counts) < FEWEST_ROWS:
        value = exact_mmd2(kernel, a, b, biased=biased)
        return Score(name, scale * value, counts, confidence, TOO_FEW_ROWS)
    found = Estimates(kernel, a, b)
    value = scale * (found.biased if biased else found.unbiased)
    return Score(name, value, counts, confidence, partial(_estimate, found, scale, confidence))


def _estimate(found: Estimates, scale: float, confidence: float) -> Estimate:
    figures = found.unbiased, found.standard_error, found.margin(confidence)
    return Estimate(*(scale * figure for figure in figures))


def _rows(a: Rows, b: Rows) -> list[Floats]:
    opened = open_samples(a=a, b=b)
    for name, data in opened.items():
        if isinstance(data, FeatureStatistics):
            raise TypeError(
                f"{name} holds a mean and a covariance, which serve only fid; give rows"
            )
    return as_samples(minimum=2, **opened)


def _unit_length(rows: Floats) -> Floats:
    with np.errstate(over="ignore"):
        squares = squared_norms(rows)
    # Float32 saves time only where the features are many, and its squares must stay in range.
    if rows.shape[1] < FEW_COLUMNS or not 1e-30 < squares.min() <= squares.max() < 1e30:
        squares = squared_norms(rows := rows.astype(np.float64, copy=False))
    return np.asarray(rows / np.sqrt(np.where(squares > 0, squares, 1))[:, None])


class _ShiftedGaussian(Radial):
    """A wide Gaussian less 0.99, which MMD ignores, by a series that is enough for float32.

    Between unit rows the Gaussian lies within 2% of 1, and would spend its digits on that 1.
    """

    resolution = 1.0

    def profile(self, s: Array, op: Ops) -> Array:
        return 0.01 + s * (-1 / 2 + s * (1 / 8 - s / 48))
