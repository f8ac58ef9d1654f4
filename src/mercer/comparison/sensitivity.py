"""How precisely the samples fix a column's mean, and so the shift that the test would find."""

import numpy as np

from mercer.comparison.excerpt import Excerpt
from mercer.comparison.student import student_quantile
from mercer.data.sample import Dataset
from mercer.inputs import Floats

POWER = 0.8
FEWEST_UNITS = 5
# The adaptive test finds a shift as often as a t-test that allows for this many looks would: some
# for the views of whole rows, and some for each column. Both are fitted by simulation.
LOOKS, LOOKS_PER_COLUMN = 1.5, 4.0


def detectable_shift(data: Dataset, x: Excerpt, y: Excerpt, alpha: float) -> float | None:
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
    looks = LOOKS + LOOKS_PER_COLUMN * len(data.columns)
    needed = student_quantile(1 - alpha / looks / 2, freedom) + student_quantile(POWER, freedom)
    return float(needed * np.median(errors))


def error_inflation(x: Excerpt, y: Excerpt) -> Floats:
    """For each column, the standard error of the gap in means with groups, over that without."""
    if x.groups is None or y.groups is None:
        return np.ones(x.values.shape[1])
    groups = np.unique(np.concatenate([x.groups, y.groups]), return_inverse=True)[1]
    influences = np.concatenate([_influences(x.values), -_influences(y.values)])
    count = int(groups.max()) + 1
    by_group = np.array([np.square(np.bincount(groups, one)).sum() for one in influences.T])
    by_row = np.square(influences).sum(0)
    effects = np.divide(by_group, by_row, out=np.ones_like(by_row), where=by_row > 0)
    effects *= count / max(count - 2, 1)
    # The effect less 1 grows with the rows in a group, of which an excerpt may have only some.
    kept = max(len(side.values) / len(side.sample) / side.group_share for side in (x, y))
    inflation: Floats = np.sqrt(np.maximum(effects, 1 + (effects - 1) / min(kept, 1)))
    return inflation


def _influences(values: Floats) -> Floats:
    """What each row adds to the error of its column's mean."""
    known = np.maximum(np.count_nonzero(values == values, axis=0), 1)
    residuals: Floats = np.nan_to_num(values - np.nansum(values, axis=0, dtype=np.float64) / known)
    residuals /= known
    return residuals
