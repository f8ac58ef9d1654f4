"""The area under the ROC curve, with an interval that allows for rows that belong together."""

import numpy as np

from mercer.comparison.result import AucInterval
from mercer.comparison.student import student_quantile
from mercer.inputs import Floats, Integers

DOUBT = 0.4
"""The part of a row by which even a sample that shows no variance is doubted."""


def auc_with_interval(
    x: Floats, y: Floats, groups_x: Integers, groups_y: Integers
) -> tuple[float, AucInterval]:
    """P(x's score > y's), ties counting half. Each side needs two groups, which may be shared.

    The variance is the jackknife's, over groups. The interval is Wilson's for a share of as many
    trials as have that variance, so it stays inside [0, 1] and is not empty at 1.
    """
    count = 1 + int(max(groups_x.max(), groups_y.max()))
    sizes = np.array([np.bincount(groups, minlength=count) for groups in (groups_x, groups_y)])
    wins, losses = _wins_over(x, y), len(x) - _wins_over(y, x)
    auc = float(wins.mean() / len(y))

    own = np.bincount(groups_x, wins, count) + np.bincount(groups_y, losses, count)
    if sizes.all(0).any():
        # A group on both sides has had the wins over its own rows counted twice.
        ranks = np.unique(np.concatenate([x, y]), return_inverse=True)[1]
        keys = np.concatenate([groups_x, groups_y]).astype(np.int64) * len(ranks) + ranks
        earlier = np.cumsum(sizes[1]) - sizes[1]
        own -= np.bincount(
            groups_x, _wins_over(*np.split(keys, [len(x)])) - earlier[groups_x], count
        )
    without = (wins.sum() - own) / ((len(x) - sizes[0]) * (len(y) - sizes[1]))
    weights = np.square(sizes / [[len(x)], [len(y)]])
    groups = 1 / weights.sum(1)  # as many equal groups as would be as informative
    counts = np.count_nonzero(sizes, axis=1)
    variance = float(np.where(sizes[0], *(1 - 1 / counts)) @ np.square(without - auc))

    # Where the sides part fully, this doubt leaves one trial for each group.
    rows = min(len(x), len(y))
    doubt = DOUBT / rows
    trials = (auc * (1 - auc) + doubt) / (variance + doubt / groups.min())
    freedom = weights.sum() ** 2 / np.square(weights.sum(0)).sum() * (1 - 1 / counts.min())
    # For single rows Wilson's form itself foresees most of the variance, so less rests on the data.
    freedom = max(freedom, 1) * (1 + 3 * groups.min() / rows)
    pull = student_quantile(0.975, freedom) ** 2 / trials
    centre = (auc + pull / 2) / (1 + pull)
    half = np.sqrt(pull * auc * (1 - auc) + pull**2 / 4) / (1 + pull)
    low, high = np.clip([centre - half, centre + half], [0, auc], [auc, 1])
    return auc, AucInterval(float(low), float(high))


def _wins_over(x: Floats, y: Floats) -> Floats:
    """How many of y's values lie below each of x's, ties counting half."""
    ordered = np.sort(y)
    return (np.searchsorted(ordered, x, "left") + np.searchsorted(ordered, x, "right")) / 2
