"""Rows that are in both samples, beyond what a random split of the pooled rows gives."""

import numpy as np

from mercer.comparison.excerpt import Excerpt, numbered
from mercer.comparison.result import Copies
from mercer.inputs import Floats, Integers

DRAWS = 9_999
EXAMPLES = 5
# Stricter than the verdict's level, as every table with duplicate rows runs this risk of an alarm.
ALARM = 0.005


def find_copies(x: Excerpt, y: Excerpt, rng: np.random.Generator) -> Copies:
    """Count the distinct rows on both sides, and compare with where chance would put them."""
    hashes, positions, counts = map(np.concatenate, zip(x.distinct, y.distinct, strict=True))
    ordered = np.sort(hashes)
    repeated = np.union1d(ordered[1:][ordered[1:] == ordered[:-1]], hashes[counts > 1])
    if not len(repeated):
        return Copies(0, 0.0, 1.0, too_alike=False)
    places = np.minimum(np.searchsorted(repeated, hashes), len(repeated) - 1)
    entries = np.flatnonzero(repeated[places] == hashes)
    sides = (entries >= len(x.distinct.hashes)).astype(int)
    first = np.full((2, len(repeated)), absent := np.iinfo(np.int64).max)
    np.minimum.at(first, (sides, places[entries]), positions[entries])
    shared = first[:, (first < absent).all(0)]

    sizes, rows = np.unique(np.bincount(places[entries], counts[entries]), return_counts=True)
    chances = _on_both_sides(sizes.astype(int), len(x.sample), len(y.sample))
    doubtful = chances < 1 - 1e-12
    drawn = rng.binomial(rows[doubtful], chances[doubtful], (DRAWS, doubtful.sum())).sum(1)
    pvalue = (1 + int(np.sum(drawn + rows[~doubtful].sum() >= shared.shape[1]))) / (1 + DRAWS)
    in_x, in_y = shared[:, np.argsort(shared[1])[: EXAMPLES if pvalue <= ALARM else 0]]
    examples = tuple(zip(numbered(x.sample, in_x), numbered(y.sample, in_y), strict=True))
    return Copies(shared.shape[1], float(rows @ chances), pvalue, pvalue <= ALARM, examples)


def _on_both_sides(sizes: Integers, n: int, m: int) -> Floats:
    """The chance that a split into n and m rows parts a row that occurs so many times."""
    chances = np.ones(len(sizes))
    for side in n, m:
        # Past this many copies, the chance that all fall on this side is below e⁻⁴⁰.
        taken = np.arange(min(sizes.max(), int(40 / np.log1p((n + m - side) / side)) + 1))
        together = np.cumprod(np.maximum(side - taken, 0) / (n + m - taken))
        chances -= together[np.minimum(sizes, len(together)) - 1]
    return np.clip(chances, 0, 1)
