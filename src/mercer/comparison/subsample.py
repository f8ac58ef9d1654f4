"""One more pass over each sample, which keeps the rows that explain a result, in bounded memory."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from typing import Any

import numpy as np

from mercer.data.hashing import Hashes, fractions, hash_rows
from mercer.data.sample import Batch, Dataset, Sample
from mercer.inputs import Floats, Integers

FEWEST_ROWS = 5_000
MOST_ROWS, MOST_CELLS = 50_000, 1 << 21
DESCRIBED_ROWS, DESCRIBED_CELLS = 1 << 20, 1 << 22
HASHED_ROWS = 1 << 21
RUN_ROWS, RUNS = 128, 32
FEWEST_GROUPS = 2_000


@dataclass(frozen=True, eq=False)
class Subsample:
    """Random parts of a sample, in its order. Of a small sample, each part is the whole."""

    sample: Sample
    items: Sequence[str] | None
    """The whole sample's file names or texts, where its rows are their features."""
    positions: Integers
    values: Floats
    groups: Integers | None
    group_share: float
    """The share of the groups that `values` come from."""
    described: Floats
    """More rows, of the changed columns alone."""
    runs: Floats
    """Runs of consecutive rows."""
    hashes: Hashes
    """Of rows chosen by their hash, so that a row is kept with all its copies in both samples."""
    first_positions: Integers
    counts: Integers
    """Where each of those rows first occurs in a batch, and how often it does there."""

    def row_numbers(self, positions: Integers) -> list[int]:
        """The numbers in the source of a few of the sample's rows, in any order."""
        ascending, places = np.unique(positions, return_inverse=True)
        return self.sample.row_numbers(ascending)[places].tolist() if len(positions) else []


def draw_subsamples(
    data: Dataset, changed: Sequence[int], rng: np.random.Generator
) -> list[Subsample]:
    """A subsample of each sample. The `changed` columns get more rows."""
    rows = max(FEWEST_ROWS, min(MOST_ROWS, MOST_CELLS // len(data.columns)))
    more = max(rows, min(DESCRIBED_ROWS, DESCRIBED_CELLS // max(len(changed), 1)))
    group_share = 1.0
    if data.group_sizes is not None:
        # Many small groups are kept whole, so that pairs stay pairs. A few large ones are thinned.
        fewer = int(np.count_nonzero(data.group_sizes, axis=1).min())
        group_share = min(1.0, max(FEWEST_GROUPS / fewer, rows / min(data.sizes)))
    hashed_share, columns = HASHED_ROWS / sum(data.sizes), np.array(changed, np.intp)
    shared_seed, *seeds = map(int, rng.integers(1 << 62, size=1 + len(data.samples)))
    subsamples = []
    for sample, items, seed in zip_longest(data.samples, data.items, seeds):
        n = len(sample)
        shares = group_share, rows / n, more / n, RUN_ROWS * RUNS / n, hashed_share
        keep = partial(_keep, shares, columns, seed, shared_seed)
        positions, values, groups, *others = sample.reduce(keep, _concatenate)
        groups = None if data.group_sizes is None else groups
        subsamples.append(Subsample(sample, items, positions, values, groups, group_share, *others))
    return subsamples


def _keep(
    shares: tuple[float, ...], changed: Integers, seed: int, shared_seed: int, batch: Batch
) -> tuple[Floats | Integers, ...]:
    """One batch's part of each array of a Subsample."""
    group_share, row_share, described_share, run_share, hashed_share = shares
    # A row's draw depends on its position alone, so the batches' sizes do not matter.
    positions = batch.positions
    uniform = fractions(positions, seed)
    groups = positions if batch.groups is None else batch.groups
    kept = uniform * group_share < row_share
    if group_share < 1:
        kept &= fractions(groups, shared_seed) < group_share
    described = batch.values[np.ix_(np.flatnonzero(uniform < described_share), changed)]
    runs = batch.values[fractions(positions // RUN_ROWS, seed) < run_share]
    hashes = hash_rows(batch.values)
    low = np.flatnonzero(fractions(hashes, shared_seed) < hashed_share)
    distinct, first, counts = np.unique(hashes[low], return_index=True, return_counts=True)
    hashed = distinct, positions[low[first]], counts
    return positions[kept], batch.values[kept], groups[kept], described, runs, *hashed


def _concatenate(kept: Iterable[tuple[Any, ...]]) -> tuple[Any, ...]:
    return tuple(map(np.concatenate, zip(*kept, strict=True)))
