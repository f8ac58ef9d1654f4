"""Many statistics, computed on the same resamples, as one with an exact p-value.

Arrays are views × resamples, with the observed data in column 0. Every step treats all columns
alike, so they stay exchangeable under the null.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mercer.engine.parallel import run
from mercer.inference.permutation import permutation_pvalue
from mercer.inputs import Floats

# Statistics come from float32 sums, and are of order 1 under the null. Closer than this is a tie.
ROUNDING = 2e-5
BLOCK_CELLS = 1 << 17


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
    step = max(1, BLOCK_CELLS // statistics.shape[1])
    blocks = [statistics[start : start + step] for start in range(0, len(statistics), step)]
    return np.vstack(list(run(_surprise, blocks))) if len(blocks) > 1 else _surprise(statistics)


def _surprise(statistics: Floats) -> Floats:
    count = statistics.shape[1]
    places = np.argsort(statistics) + count * np.arange(len(statistics))[:, None]
    ordered = statistics.take(places)
    ties = ordered - ROUNDING * (np.abs(ordered) + 1)
    ranks = [values.searchsorted(lowest) for values, lowest in zip(ordered, ties, strict=True)]
    logs = np.log(count / np.arange(count, 0, -1), dtype=np.float32).take(ranks)
    middle, second = (count - 1) // 2, max(count - 2, 0)
    beyond = (logs[:, -1] > logs[:, second]) & (logs[:, second] > logs[:, middle])
    rise, span = (each[beyond, second] - each[beyond, middle] for each in (logs, ordered))
    logs[beyond, -1] += rise / span * (ordered[beyond, -1] - ordered[beyond, second])
    result = np.empty(statistics.size, np.float32)
    result[places] = logs
    return result.reshape(statistics.shape)


def log_mean_exp(logs: Floats, weights: Floats | None = None) -> Floats:
    """Over the first axis. Of surprises, it is that of the p-values' harmonic mean."""
    top = logs.max(0)
    terms = logs - top
    np.exp(np.clip(terms, -60, 0, out=terms), out=terms)
    mean: Floats = top + np.log(np.average(terms, 0, weights))
    return mean


def combine(families: Sequence[Family]) -> Combined:
    """The weighted harmonic mean of the views' p-values, calibrated on the same resamples.

    Where several views are beyond every resample's reach, the earliest family's is named.
    """
    families = [family for family in families if len(family.names)]
    ends = np.cumsum([len(family.names) for family in families])
    views = np.split(surprise(np.vstack([family.statistics for family in families])), ends[:-1])
    pooled = np.array([log_mean_exp(logs) if len(logs) > 1 else logs[0] for logs in views], float)
    weights = np.array([family.weight for family in families])
    total = log_mean_exp(pooled, weights).round(12)
    pvalue = permutation_pvalue(total[0], total[1:], rounding=1e-6)
    plain = pooled[:, 0] > np.log(len(total)) + 3
    best = int(np.argmax(plain if plain.any() else pooled[:, 0] + np.log(weights)))
    view = families[best].names[int(views[best][:, 0].argmax())] if pvalue < 1 else None
    return Combined(float(total[0]), pvalue, total[1:], view)
