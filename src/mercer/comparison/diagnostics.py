"""Rows that are in both samples, and the column most alike from one row to the next."""

from collections.abc import Sequence

import numpy as np

from mercer.comparison.result import Copies, Neighbours
from mercer.comparison.subsample import Subsample
from mercer.data.sample import Dataset, Sample
from mercer.inputs import Floats, Integers
from mercer.resampling.pvalues import permutation_pvalue
from mercer.schema.schema import Column
from mercer.sketch.scaling import RobustScaling

DRAWS = 9_999
EXAMPLES = 5
# Stricter than the verdict's level, as every table with duplicate rows runs this risk of an alarm.
COPIES_ALPHA = 0.005
# From this lag-one correlation on, a test of level 5% rejects twice as often as it should.
HARMFUL_CORRELATION = 0.15
# High, as every coordinate is tried, in up to two orders.
CORRELATION_Z = 4.5


def find_copies(x: Subsample, y: Subsample, rng: np.random.Generator) -> Copies:
    """Count the distinct rows on both sides, and compare with random splits of the pooled rows."""
    hashes, counts = np.concatenate([x.hashes, y.hashes]), np.concatenate([x.counts, y.counts])
    positions = np.concatenate([x.first_positions, y.first_positions])
    ordered = np.sort(hashes)
    repeated = np.union1d(ordered[1:][ordered[1:] == ordered[:-1]], hashes[counts > 1])
    if not len(repeated):
        return Copies(0, 0.0, 1.0, too_alike=False)
    places = np.minimum(np.searchsorted(repeated, hashes), len(repeated) - 1)
    entries = np.flatnonzero(repeated[places] == hashes)
    sides = (entries >= len(x.hashes)).astype(int)
    first = np.full((2, len(repeated)), absent := np.iinfo(np.int64).max)
    np.minimum.at(first, (sides, places[entries]), positions[entries])
    shared = first[:, (first < absent).all(0)]

    sizes, rows = np.unique(np.bincount(places[entries], counts[entries]), return_counts=True)
    chances = _on_both_sides(sizes.astype(int), len(x.sample), len(y.sample))
    certain = chances >= 1 - 1e-12
    drawn = rng.binomial(rows[~certain], chances[~certain], (DRAWS, (~certain).sum())).sum(1)
    pvalue = permutation_pvalue(shared.shape[1], drawn + rows[certain].sum())
    too_alike = pvalue <= COPIES_ALPHA
    in_x, in_y = shared[:, np.argsort(shared[1])[: EXAMPLES if too_alike else 0]]
    examples = tuple(zip(x.row_numbers(in_x), y.row_numbers(in_y), strict=True))
    return Copies(shared.shape[1], float(rows @ chances), pvalue, too_alike, examples)


def _on_both_sides(sizes: Integers, n: int, m: int) -> Floats:
    """The chance that a random split into n and m rows parts each number of copies in `sizes`."""
    chances = np.ones(len(sizes))
    for side in n, m:
        # Past this many copies, the chance that all fall on this side is below e⁻⁴⁰.
        taken = np.arange(min(int(sizes.max()), int(40 / np.log1p((n + m - side) / side)) + 1))
        together = np.cumprod(np.maximum(side - taken, 0) / (n + m - taken))
        chances -= together[np.minimum(sizes, len(together)) - 1]
    return np.clip(chances, 0, 1)


def find_serial_correlation(
    data: Dataset, columns: Sequence[Column], sides: Sequence[Subsample], scaling: RobustScaling
) -> Neighbours | None:
    """The most correlated column: in the rows' own order, or else in the first timestamp's."""
    if not len(scaling.owners):
        return None
    timestamp = next((one.column.name for one in data.schema.keys if not one.is_identifier), None)
    for order in dict.fromkeys([None, timestamp]):
        rows = [
            side.runs if order is None else _in_time(side, sample, len(data.columns))
            for side, sample in zip(sides, data.samples, strict=True)
        ]
        correlations = _serial_correlations(list(map(scaling, rows)))
        if correlations.max() >= HARMFUL_CORRELATION:
            column = columns[scaling.owners[correlations.argmax()]]
            return Neighbours(column.name, column.kind, float(correlations.max()), order, timestamp)
    return None


def _in_time(side: Subsample, sample: Sample, clock: int) -> Floats:
    return side.values[np.argsort(sample.keyed().take(side.positions)[:, clock], kind="stable")]


def _serial_correlations(sides: list[Floats]) -> Floats:
    """Each coordinate's correlation with the next row's, or 0 where chance explains it."""
    centred = [points - points.mean(0, dtype=np.float64) for points in sides]
    products = np.vstack([points[1:] * points[:-1] for points in centred])
    total, squares = products.sum(0), sum(np.square(points).sum(0) for points in centred)
    # Scaled by the products' own size, so that two rare values side by side prove nothing.
    is_clear = total > CORRELATION_Z * np.linalg.norm(products, axis=0)
    return np.where(is_clear, total / np.maximum(squares, 1e-30), 0)
