"""Two passes over a pair of samples, to every view's statistic under the same splits."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice, pairwise

import numpy as np
from numpy.typing import DTypeLike

from mercer.data.sample import Batch, Pair
from mercer.engine.parallel import single_blas_thread
from mercer.inference.adaptive.bins import Bins, Dealer, deal
from mercer.inference.adaptive.changes import find_changes
from mercer.inference.adaptive.combine import Family
from mercer.inference.adaptive.features import Features, Sums
from mercer.inference.adaptive.pilot import draw_pilot
from mercer.inference.adaptive.splits import Splits
from mercer.inference.adaptive.views import all_views
from mercer.inputs import Floats, Integers, check_row_count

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
        check_row_count(len(sample), sample.name, FEWEST_ROWS)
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
        names = [column.name for column in pair.columns]
        return _evidence(features, sums, names, Splits(sides, sums.rows.astype(float)))


def _sum_bins(pair: Pair, features: Features, bins: Bins) -> Sums:
    x, y = (
        sample.reduce(partial(_sum_batch, features, dealer), partial(_add_filled, len(bins)))
        for sample, dealer in [(pair.x, bins.deal_x), (pair.y, bins.deal_y)]
    )
    # No bin has rows of both sides, so nothing is rounded here.
    return _add(len(bins), [x, y], np.result_type(x[1].rows, y[1].rows))


def _add(count: int, terms: Iterable[tuple[Integers, Sums]], dtype: DTypeLike) -> Sums:
    """The sums of all `count` bins, from sums of some of them."""
    totals: list[Floats] = []
    for filled, sums in terms:
        totals = totals or [np.zeros((count, *part.shape[1:]), dtype) for part in sums]
        gaps = np.flatnonzero(np.diff(filled) > 1) + 1
        for start, stop in pairwise([0, *gaps, len(filled)]):
            for total, part in zip(totals, sums, strict=True):
                total[filled[start] : filled[stop - 1] + 1] += part[start:stop]
    return Sums(*totals)


def _add_filled(count: int, terms: Iterable[tuple[Integers, Sums]]) -> tuple[Integers, Sums]:
    """`_add` without the empty bins, which a cluster need not send."""
    first = list(islice(terms := iter(terms), 2))
    if len(first) == 1:
        return first[0]
    sums = _add(count, chain(first, terms), np.float64)
    filled = np.flatnonzero(sums.rows)
    return filled, Sums(*(part[filled] for part in sums))


def _sum_batch(features: Features, dealer: Dealer, batch: Batch) -> tuple[Integers, Sums]:
    """The bins that the batch has rows in, and their sums."""
    bins = dealer(batch)
    counts = np.bincount(bins)
    filled = np.flatnonzero(counts)
    values = batch.values.take(np.argsort(bins, kind="stable"), axis=0)
    return filled, features.sums(values, np.repeat(np.arange(len(filled)), counts[filled]))


def _evidence(features: Features, sums: Sums, names: list[str], splits: Splits) -> Evidence:
    changes = find_changes(features.columns, sums.columns, splits)
    pairs = splits.scores(splits.centre(sums.products)) ** 2
    families = tuple(all_views(features, sums, splits, names, changes, pairs))
    return Evidence(features, families, changes.each, pairs)
