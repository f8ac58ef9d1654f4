"""Many statistics, computed on the same resamples, as one with an exact p-value.

Arrays are views × resamples, with the observed data in column 0. Every step treats all columns
alike, so they stay exchangeable under the null.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mercer.inference.permutation import permutation_pvalue
from mercer.inputs import Floats

# Statistics come from float32 sums, and are of order 1 under the null. Closer than this is a tie.
ROUNDING = 2e-5


@dataclass(frozen=True, eq=False)
class Family:
    """Related views, which share `weight` however many they are. Large statistics are evidence."""

    names: Sequence[str]
    statistics: Floats
    weight: float = 1.0


@dataclass(frozen=True, eq=False)
class Combined:
    """The combined statistic, its resampled values, and the view that added most to it."""

    statistic: float
    pvalue: float
    null_distribution: Floats
    view: str | None


def surprise(statistics: Floats) -> Floats:
    """−log of each value's p-value within its view.

    Ranks stop at 1 / resamples, where many views would tie. So the largest value's goes on
    along an exponential tail, through the median and the second largest value.
    """
    count = statistics.shape[1]
    result = np.empty(statistics.shape, np.float32)
    by_rank = np.log(count / np.arange(count, 0, -1))
    for values, out in zip(statistics, result, strict=True):
        order = np.argsort(values)
        ordered = values[order]
        logs = by_rank[np.searchsorted(ordered, ordered - ROUNDING * (np.abs(ordered) + 1))]
        middle, second = (count - 1) // 2, max(count - 2, 0)
        if logs[-1] > logs[second] > logs[middle]:
            slope = (logs[second] - logs[middle]) / (ordered[second] - ordered[middle])
            logs[-1] += slope * (ordered[-1] - ordered[second])
        out[order] = logs
    return result


def log_mean_exp(logs: Floats, weights: Floats | None = None) -> Floats:
    """Over the first axis. Of surprises, it is that of the p-values' harmonic mean."""
    top = logs.max(0)
    terms = logs - top
    np.exp(np.maximum(terms, -60, out=terms), out=terms)
    mean: Floats = top + np.log(np.average(terms, 0, weights))
    return mean


def combine(families: Sequence[Family]) -> Combined:
    """The weighted harmonic mean of the views' p-values, calibrated on the same resamples.

    Where several views are beyond every resample's reach, the earliest family's is named.
    """
    families = [family for family in families if len(family.names)]
    views = [surprise(family.statistics) for family in families]
    pooled = np.array([log_mean_exp(logs) for logs in views], dtype=np.float64)
    weights = np.array([family.weight for family in families])
    total = log_mean_exp(pooled, weights).round(12)
    pvalue = permutation_pvalue(total[0], total[1:], rounding=1e-6)
    plain = pooled[:, 0] > np.log(len(total)) + 3
    best = int(np.argmax(plain if plain.any() else pooled[:, 0] + np.log(weights)))
    view = families[best].names[int(views[best][:, 0].argmax())] if pvalue < 1 else None
    return Combined(float(total[0]), pvalue, total[1:], view)
