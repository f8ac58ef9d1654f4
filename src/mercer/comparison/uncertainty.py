"""Errors that allow for groups of rows: the AUC's interval, and the shift that would be found."""

from statistics import NormalDist

import numpy as np

from mercer.comparison.result import AucInterval
from mercer.comparison.subsample import Subsample
from mercer.data.sample import Dataset
from mercer.inputs import Floats, Integers

PSEUDO_COUNT = 0.4
"""In rows. Added to AUC(1 − AUC), so that the interval keeps a width at an AUC of 0 or 1."""
POWER = 0.8
FEWEST_UNITS = 5
# The adaptive test finds a shift as often as a t-test with Bonferroni's correction for this many
# tests: some for the views of whole rows, and some for each column. Both are fitted by simulation.
TESTS, TESTS_PER_COLUMN = 1.5, 4.0


def auc_with_interval(
    x: Floats, y: Floats, groups_x: Integers, groups_y: Integers
) -> tuple[float, AucInterval]:
    """P(x's score > y's), ties counting half. Each side needs two groups, which may be shared.

    The variance is the jackknife's, over groups. The interval is Wilson's score interval for as
    many binomial trials as have that variance, so it stays inside [0, 1] and is not empty at 1.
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
    left_out = (wins.sum() - own) / ((len(x) - sizes[0]) * (len(y) - sizes[1]))
    weights = np.square(sizes / [[len(x)], [len(y)]])
    groups = 1 / weights.sum(1)  # Kish's effective number of groups
    counts = np.count_nonzero(sizes, axis=1)
    variance = float(np.where(sizes[0], *(1 - 1 / counts)) @ np.square(left_out - auc))

    # Where the sides are fully separated, the pseudo-count leaves one trial for each group.
    rows = min(len(x), len(y))
    pseudo = PSEUDO_COUNT / rows
    trials = (auc * (1 - auc) + pseudo) / (variance + pseudo / groups.min())
    freedom = weights.sum() ** 2 / np.square(weights.sum(0)).sum() * (1 - 1 / counts.min())
    # For single rows Wilson's form predicts most of the variance, so less of it is estimated.
    freedom = max(freedom, 1) * (1 + 3 * groups.min() / rows)
    shrinkage = t_quantile(0.975, freedom) ** 2 / trials
    centre = (auc + shrinkage / 2) / (1 + shrinkage)
    half = np.sqrt(shrinkage * auc * (1 - auc) + shrinkage**2 / 4) / (1 + shrinkage)
    low, high = np.clip([centre - half, centre + half], [0, auc], [auc, 1])
    return auc, AucInterval(float(low), float(high))


def _wins_over(x: Floats, y: Floats) -> Floats:
    """How many of y's values lie below each of x's, ties counting half."""
    ordered = np.sort(y)
    return (np.searchsorted(ordered, x, "left") + np.searchsorted(ordered, x, "right")) / 2


def detectable_shift(data: Dataset, x: Subsample, y: Subsample, alpha: float) -> float | None:
    """The shift in a typical numeric column, in standard deviations, found 80% of the time."""
    numeric = np.array([column.kind not in ("category", "boolean") for column in data.columns])
    known = np.array([np.mean(side.values == side.values, axis=0) for side in (x, y)])
    pooled = np.concatenate([x.values, y.values])
    usable = numeric & known.all(0) & (np.fmax.reduce(pooled) > np.fmin.reduce(pooled))
    units, freedom = np.array(data.sizes), sum(data.sizes) - 2
    errors = np.sqrt((1 / (known[:, usable] * units[:, None])).sum(0))
    if data.group_sizes is not None:
        errors *= error_inflation(x, y)[usable]
        units, freedom = np.count_nonzero(data.group_sizes, axis=1), data.group_sizes.shape[1] - 2
    if not usable.any() or units.min() < FEWEST_UNITS:
        return None
    tests = TESTS + TESTS_PER_COLUMN * len(data.columns)
    needed = t_quantile(1 - alpha / tests / 2, freedom) + t_quantile(POWER, freedom)
    return float(needed * np.median(errors))


def error_inflation(x: Subsample, y: Subsample) -> Floats:
    """The root of each column's design effect: by what factor groups raise its standard error."""
    if x.groups is None or y.groups is None:
        return np.ones(x.values.shape[1])
    groups = np.unique(np.concatenate([x.groups, y.groups]), return_inverse=True)[1]
    influences = np.concatenate([_influences(x.values), -_influences(y.values)])
    count = int(groups.max()) + 1
    by_group = np.array([np.square(np.bincount(groups, one)).sum() for one in influences.T])
    by_row = np.square(influences).sum(0)
    effects = np.divide(by_group, by_row, out=np.ones_like(by_row), where=by_row > 0)
    effects *= count / max(count - 2, 1)
    # The effect less 1 grows with the rows in a group, of which a subsample may have only some.
    kept = max(len(side.values) / len(side.sample) / side.group_share for side in (x, y))
    return np.asarray(np.sqrt(np.maximum(effects, 1 + (effects - 1) / min(kept, 1))))


def _influences(values: Floats) -> Floats:
    """What each row adds to the error of its column's mean."""
    known = np.maximum(np.count_nonzero(values == values, axis=0), 1)
    means = np.nansum(values, axis=0, dtype=np.float64) / known
    return np.asarray(np.nan_to_num(values - means) / known)


def t_quantile(share: float, freedom: float) -> float:
    """Student's t by the Cornish–Fisher series: within 1% at 97.5%, from two degrees of freedom on.

    SciPy's would take longer to import than a small comparison does to run.

    Examples
    --------
    >>> round(t_quantile(0.975, 10), 3)
    2.228
    """
    z = NormalDist().inv_cdf(share)
    terms = [
        z,
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    ]
    return sum(term / freedom**power for power, term in enumerate(terms))
