"""The Fréchet inception distance, and its limit for infinite samples."""

import math
from functools import partial
from typing import TypeAlias

import numpy as np

from mercer.embedding.influence import Uncertainty
from mercer.features.files import model_of
from mercer.inputs import (
    Data,
    Floats,
    as_number,
    as_rows,
    check_same_width,
    first_column_names,
    is_dask,
)
from mercer.scores.frechet import Fit, Frechet
from mercer.scores.score import FEWEST_ROWS, TOO_FEW_ROWS, Estimate, Score, open_samples
from mercer.scores.statistics import FeatureStatistics, check_same_resizing, common_columns

Side: TypeAlias = tuple[Fit, Floats | None]
"""A Gaussian and the rows behind it. Without rows, it is taken as exact."""


def fid(a: Data, b: Data, *, confidence: float = 0.95) -> Score:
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
    sides: dict[str, Side] = {}
    counts = []
    for name, data in opened.items():
        if is_dask(data):
            from mercer.scores.cluster import gather_statistics

            data = gather_statistics(data, name, minimum=2, columns=columns)
        if isinstance(data, FeatureStatistics):
            sides[name] = Fit.of(data), None
            counts.append(data.count)
        else:
            # A copy, as the caller may reuse the array before the interval is asked for.
            rows = as_rows(data, name, minimum=2, columns=columns).copy()
            sides[name] = Fit.of(rows), rows
            counts.append(len(rows))
    check_same_width({name: fit.factor for name, (fit, _) in sides.items()})
    distance = Frechet(sides["a"][0], sides["b"][0])
    score = partial(Score, "FID", distance.value, (counts[0], counts[1]), confidence)
    sizes = [len(rows) for _, rows in sides.values() if rows is not None]
    if is_dask(a) or is_dask(b):
        return score("an interval needs the rows in memory, and Dask's workers send only sums")
    if not sizes:
        return score("an interval needs the rows of at least one sample, not only statistics")
    if min(sizes) < FEWEST_ROWS:
        return score(TOO_FEW_ROWS)
    return score(partial(_extrapolate, distance, list(sides.values()), confidence))


def can_extrapolate(rows: int, features: int) -> bool:
    """Whether half of the rows give a covariance of full rank."""
    return rows // 2 > features


def _extrapolate(distance: Frechet, sides: list[Side], confidence: float) -> Estimate:
    """Remove the bias that theory predicts, then extrapolate in 1 / rows from random halves.

    The influences' variance counts the statistic's second-order noise twice, and so does
    extrapolating from one pair of halves: it is the right variance even for equal populations.
    """
    sampled = [(fit, rows) for fit, rows in sides if rows is not None]
    fewest, width = min(rows.shape for _, rows in sampled)
    halves = [Frechet(*fits) for fits in zip(*map(_halves, sides), strict=True)]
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


def _halves(side: Side) -> list[Fit]:
    fit, rows = side
    if rows is None:
        return [fit, fit]
    # Files are often sorted by class, and their first half is no sample of the whole.
    return [Fit.of(half) for half in random_halves(rows, np.random.default_rng(0))]


def random_halves(rows: Floats, rng: np.random.Generator) -> list[Floats]:
    """The rows, dealt at random into two halves."""
    return [rows[np.sort(half)] for half in np.array_split(rng.permutation(len(rows)), 2)]
