"""Two passes over a pair of samples, to every view's statistic under the same splits."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from mercer.data.sample import Batch, Column, Pair
from mercer.engine.parallel import single_blas_thread
from mercer.inference.adaptive.bins import Bins, Dealer, deal
from mercer.inference.adaptive.combine import Family, log_mean_exp
from mercer.inference.adaptive.features import Features, Sums
from mercer.inference.adaptive.pilot import draw_pilot
from mercer.inference.adaptive.spectral import RIDGES
from mercer.inference.adaptive.views import Splits, column_statistics, kernel_statistics
from mercer.inputs import Floats, Integers

FEWEST_ROWS = 2


@dataclass(frozen=True, eq=False)
class Evidence:
    """Statistics are views × splits, and split 0 is the real one. Large values are evidence."""

    features: Features
    families: tuple[Family, ...]
    columns: Floats
    """One statistic for each of the pair's columns."""
    pairs: Floats
    """A squared z-score for the change in each correlation of `features.products`."""


def gather_evidence(pair: Pair, n_resamples: int, rng: np.random.Generator) -> Evidence:
    """Fit the features to a pilot, sum them over bins, and split the bins again and again."""
    for sample in pair.x, pair.y:
        if len(sample) < FEWEST_ROWS:
            raise ValueError(
                f"{sample.name} has {len(sample)} row(s), and needs at least {FEWEST_ROWS}"
            )
    bins = deal(pair, rng)
    sides = bins.splits(n_resamples, rng)
    if len(sides) < 2:
        raise ValueError(
            "these groups cannot be exchanged between the samples in any way; "
            "give groups that cut each sample into several"
        )
    with single_blas_thread():
        features = Features.fit(draw_pilot([pair.x, pair.y], len(pair.columns), rng), pair.columns)
        sums = _sum_bins(pair, features, bins)
        return _evidence(features, sums, Splits(sides, sums.rows), pair.columns)


def _sum_bins(pair: Pair, features: Features, bins: Bins) -> Sums:
    totals: list[Floats] = []
    for sample, dealer in (pair.x, bins.deal_x), (pair.y, bins.deal_y):
        for filled, sums in sample.map(partial(_sum_batch, features, dealer)):
            totals = totals or [np.zeros((len(bins), *part.shape[1:])) for part in sums]
            for total, part in zip(totals, sums, strict=True):
                total[filled] += part
    return Sums(*totals)


def _sum_batch(features: Features, dealer: Dealer, batch: Batch) -> tuple[Integers, Sums]:
    """The bins that the batch has rows in, and their sums."""
    bins = dealer(batch)
    counts = np.bincount(bins)
    filled = np.flatnonzero(counts)
    values = batch.values.take(np.argsort(bins, kind="stable"), axis=0)
    return filled, features.sums(values, np.repeat(np.arange(len(filled)), counts[filled]))


def _evidence(
    features: Features, sums: Sums, splits: Splits, columns: tuple[Column, ...]
) -> Evidence:
    each, together = column_statistics(features.columns, sums.columns, splits)
    pairs = splits.scores(splits.centre(sums.products)) ** 2
    means = splits.scores(splits.centre(sums.points)) ** 2
    families = [
        Family([f"column {column.name!r}" for column in columns], each),
        Family(
            [f"bandwidth {one:.3g}" for one in features.kernels.bandwidths for _ in RIDGES],
            kernel_statistics(features.kernels, sums.kernels, splits),
        ),
    ]
    if len(means) > 1:
        summaries, _ = column_statistics(features.summary_cells, sums.summaries, splits)
        families.append(Family(features.summaries.names, summaries))
        names = ["locations together", "spreads together", "locations", "spreads", "shapes"]
        names += ["means", "one mean"]
        families.append(
            Family(names, np.vstack([together, means.mean(0), log_mean_exp(0.45 * means)]))
        )
    if len(pairs):
        a, b = (columns[one].name for one in features.products.columns[pairs[:, 0].argmax()])
        names = [f"dependence of {a!r} and {b!r}", "correlations"]
        families.append(Family(names, np.vstack([log_mean_exp(0.45 * pairs), pairs.mean(0)])))
    return Evidence(features, tuple(families), each, pairs)
