"""A change so far beyond what sets groups apart that it needs no permutations to be seen.

One day against 14 can be relabelled in 15 ways, so no exact p-value is below 0.067. Here the gap
between the samples is measured in standard deviations of single groups, and is given the tail of
Student's t with few degrees of freedom. That is an approximation, as a group may stray further.
"""

import numpy as np
from numpy.typing import NDArray

from mercer.inputs import Floats
from mercer.sketch.moments import Means
from mercer.sketch.ranks import Margins
from mercer.sketch.sketch import Sketch

MOST_FREEDOM = 3
FEWEST_TESTS = 12
"""Bonferroni's factor is at least this, or two halves of one random walk would often differ."""


def approximate_pvalues(sketch: Sketch, in_x: NDArray[np.bool_]) -> Floats:
    """For each column, adjusted for all of them, from its bins' locations, spreads and shares."""
    features, filled = sketch.features, sketch.mass > 0
    width, mass, in_x = len(features.schema.columns), sketch.mass[filled], in_x[filled]
    if (freedom := min(len(mass) - 2, MOST_FREEDOM)) < 1:
        return np.ones(width)
    sums = {type(view): one[filled] for view, one in zip(features.views, sketch.sums, strict=True)}
    histograms = features[Margins].histograms
    ranks = np.einsum("bjc,jcs->bsj", sums[Margins], histograms.smooth[:, :, :2])
    means = np.hstack([sums[Means], ranks.reshape(len(mass), -1)]) / mass[:, None].astype(float)
    owners = np.append(features.scaling.owners, np.tile(np.arange(width), 2))

    x, y = (np.average(means[side], 0, mass[side]) for side in (in_x, ~in_x))
    # The variance of a bin's mean, times its rows. A smaller bin is taken to stray further.
    squares = np.square(means - np.where(in_x[:, None], x, y))
    scatter = np.max(
        [mass[side] @ squares[side] / max(side.sum() - 1, 1) for side in (in_x, ~in_x)], 0
    )
    rows = min(mass[in_x].mean(), mass[~in_x].mean())
    # Where most values tie, bins can agree exactly, and one row makes all the difference.
    steps = np.append(
        np.ones(len(features.scaling.owners)), np.abs(histograms.smooth[:, :, :2]).max(1).T
    )
    floor = steps * histograms.shares.max(1)[owners] / rows
    scores = np.abs(x - y) / np.sqrt(scatter / rows + floor**2 + 1e-12)
    best = np.zeros(width)
    np.maximum.at(best, owners, scores)
    return np.minimum(
        _t_tail(best, freedom) * np.maximum(np.bincount(owners) * width, FEWEST_TESTS), 1
    )


def _t_tail(score: Floats, freedom: int) -> Floats:
    """P(|t| ≥ score), for 1, 2 or 3 degrees of freedom."""
    angle = np.arctan2(freedom**0.5, score)
    tails = 2 * angle / np.pi, 2 * np.sin(angle / 2) ** 2, (2 * angle - np.sin(2 * angle)) / np.pi
    return np.asarray(np.maximum(tails[freedom - 1], 1e-12))
