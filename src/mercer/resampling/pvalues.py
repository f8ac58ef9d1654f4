"""P-values: from resamples, from a null distribution's moments, and from other p-values.

Resampled statistics are views × resamples, with the observed data in column 0. Every step treats
all columns alike, so they stay exchangeable under the null.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
lazy from scipy.special import gammaincc

from mercer.inputs import Floats, Integers
from mercer.runtime.threads import run, spans

# Statistics come from float32 sums, and are of order 1 under the null. Closer than this is a tie.
ROUNDING = 2e-5
BLOCK_CELLS = 1 << 17


@dataclass(frozen=True, eq=False)
class Family:
    """Related statistics, which share `weight` however many they are. Large ones are evidence."""

    names: Sequence[str]
    statistics: Floats
    weight: float = 1.0
    parts: Floats = field(default_factory=lambda: np.empty((0, 0)))
    """The statistics that were pooled into these, such as one for each column."""


@dataclass(frozen=True, eq=False)
class Combined:
    """The combined statistic, its resampled values, and the view that added most to it."""

    statistic: float
    pvalue: float
    null_distribution: Floats
    view: str | None


def permutation_pvalue(observed: float, null: Floats | Integers, *, rounding: float = 0.0) -> float:
    """(1 + the resampled statistics that reach `observed`) / (1 + their number): never 0."""
    # Equal statistics can differ in their last bits, and a tie counts against rejection.
    return (1 + int(np.count_nonzero(~(null < observed - rounding)))) / (1 + null.size)


def minus_log_p(statistics: Floats) -> Floats:
    """−log of each value's p-value within its view.

    Ranks stop at 1 / resamples, where many views would tie. So the largest value's goes on
    along an exponential tail, through the median and the second largest value.
    """
    step = max(1, BLOCK_CELLS // statistics.shape[1])
    blocks = [statistics[span] for span in spans(len(statistics), step)]
    return np.vstack(list(run(_minus_log_p, blocks, cost=statistics.size)))


def _minus_log_p(statistics: Floats) -> Floats:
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
    """Over the first axis. Of −log p, it is that of the p-values' harmonic mean."""
    top = logs.max(0)
    terms = logs - top
    np.exp(np.clip(terms, -60, 0, out=terms), out=terms)
    mean: Floats = top + np.log(np.average(terms, 0, weights))
    return mean


def pool_families(families: Sequence[Family]) -> tuple[list[Floats], Floats]:
    """−log p of each family's views, and of their harmonic mean (families × resamples)."""
    ends = np.cumsum([len(family.names) for family in families])
    views = np.split(minus_log_p(np.vstack([family.statistics for family in families])), ends[:-1])
    return views, np.array([log_mean_exp(one) if len(one) > 1 else one[0] for one in views], float)


def combine(families: Iterable[Family]) -> Combined:
    """The views' weighted harmonic mean p-value (Wilson, 2019), calibrated on the resamples.

    Where several views are beyond every resample's reach, the earliest family's is named.
    """
    families = [family for family in families if len(family.names)]
    views, pooled = pool_families(families)
    weights = np.array([family.weight for family in families])
    total = log_mean_exp(pooled, weights).round(12)
    pvalue = permutation_pvalue(total[0], total[1:], rounding=1e-6)
    plain = pooled[:, 0] > np.log(len(total)) + 3
    best = int(np.argmax(plain if plain.any() else pooled[:, 0] + np.log(weights)))
    view = families[best].names[int(views[best][:, 0].argmax())] if pvalue < 1 else None
    return Combined(float(total[0]), pvalue, total[1:], view)


def step_down(statistics: Floats) -> Floats:
    """Westfall and Young's step-down max-T, for hypotheses × resamples with the data in column 0.

    Each statistic is held against the largest of those no stronger than itself, so a strong effect
    does not hide a weak one. The statistics must share a scale.

    Examples
    --------
    >>> step_down(np.array([[9.0, 3.0, 3.0, 3.0], [2.0, 0.0, 1.0, 2.0]]))
    array([0.25, 0.5 ])
    """
    observed = statistics[:, 0]
    weakest_first = np.argsort(observed, kind="stable")
    largest = np.full(statistics.shape[1], -np.inf, statistics.dtype)
    pvalues = np.empty(len(observed))
    for one in weakest_first:
        np.maximum(largest, statistics[one], out=largest)
        pvalues[one] = np.mean(largest >= observed[one] - ROUNDING * (abs(observed[one]) + 1))
    pvalues[weakest_first[::-1]] = np.maximum.accumulate(pvalues[weakest_first[::-1]])
    return pvalues


def gamma_tail(score: Floats | float, skewness: Floats | float) -> Floats:
    """P(Z ≥ score), never 0, for a shifted gamma Z with mean 0, variance 1 and this skewness."""
    shape = 4 / np.maximum(skewness, 0.01) ** 2
    tail = gammaincc(shape, np.maximum(shape + score * np.sqrt(shape), 0))
    return np.asarray(np.maximum(tail, np.finfo(float).tiny))


def flip_pvalues(sums: Floats, inflation: Floats | float = 1.0) -> Floats:
    """For Σ z², when each unit's sums may change sign together. The last axes are units × sums.

    The tail has the exact first three moments. The real sums' variance is `inflation` times theirs.
    """
    standard = sums / np.sqrt(np.square(sums).sum(-2, keepdims=True) + 1e-30)
    gram, units = standard @ standard.mT, sums.shape[-2]
    excess = (np.square(standard.sum(-2)) / inflation).sum(-1) - np.linalg.trace(gram)
    gram *= 1 - np.eye(units, dtype=gram.dtype)
    variance = 2 * np.square(gram).sum((-2, -1), dtype=float) + 1e-9
    third = 8 * ((gram @ gram) * gram).sum((-2, -1), dtype=float)
    pvalues = gamma_tail(excess / variance**0.5, third / variance**1.5)
    return np.where(variance > 1e-6, np.maximum(pvalues, 2.0 ** (1 - units)), 1.0)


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
