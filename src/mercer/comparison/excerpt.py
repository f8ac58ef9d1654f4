"""One more pass over each sample, which keeps what the report needs in bounded memory."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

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


class Distinct(NamedTuple):
    """Distinct rows: their hashes, where each first occurs, and how often it does."""

    hashes: Hashes
    positions: Integers
    counts: Integers


@dataclass(frozen=True, eq=False)
class Excerpt:
    """Random parts of a sample, in its order. Of a small sample, each part is the whole."""

    sample: Sample
    positions: Integers
    values: Floats
    groups: Integers | None
    group_share: float
    """The share of the groups that `values` come from."""
    described: Floats
    """More rows, of the columns to describe alone."""
    runs: Floats
    """Runs of consecutive rows."""
    distinct: Distinct
    """The rows whose hash is low, so that a row is kept with all its copies in both samples."""


@dataclass(frozen=True)
class _Shares:
    """The share of the rows that goes into each part of an excerpt."""

    groups: float
    values: float
    described: float
    runs: float
    distinct: float


def draw_excerpts(
    data: Dataset, described: Sequence[int], rng: np.random.Generator
) -> tuple[Excerpt, Excerpt]:
    """Excerpts of both samples. `described` are the columns that get more rows."""
    rows = max(FEWEST_ROWS, min(MOST_ROWS, MOST_CELLS // len(data.columns)))
    more = max(rows, min(DESCRIBED_ROWS, DESCRIBED_CELLS // max(len(described), 1)))
    groups = 1.0
    if data.group_sizes is not None:
        # Many small groups are kept whole, so that pairs stay pairs. A few large ones are thinned.
        fewer = int(np.count_nonzero(data.group_sizes, axis=1).min())
        groups = min(1.0, max(FEWEST_GROUPS / fewer, rows / min(data.sizes)))
    distinct = HASHED_ROWS / (sum(data.sizes))
    seed_groups, *seeds = map(int, rng.integers(1 << 62, size=3))

    def draw(sample: Sample, seed: int) -> Excerpt:
        n = len(sample)
        shares = _Shares(groups, rows / n, more / n, RUN_ROWS * RUNS / n, distinct)
        keep = partial(_keep, shares, np.array(described, np.intp), seed, seed_groups)
        positions, values, labels, more_rows, runs, *hashed = sample.reduce(keep, _joined)
        labels = None if data.group_sizes is None else labels
        return Excerpt(
            sample, positions, values, labels, groups, more_rows, runs, Distinct(*hashed)
        )

    return draw(data.samples[0], seeds[0]), draw(data.samples[1], seeds[1])


def numbered(sample: Sample, positions: Integers) -> list[int]:
    """The numbers in the source of a few rows, in any order."""
    ascending, places = np.unique(positions, return_inverse=True)
    return [int(one) for one in sample.row_numbers(ascending)[places]] if len(positions) else []


def _joined(kept: Iterable[tuple[Any, ...]]) -> tuple[Any, ...]:
    return tuple(map(np.concatenate, zip(*kept, strict=True)))


def _keep(
    shares: _Shares, described: Integers, seed: int, seed_groups: int, batch: Batch
) -> tuple[Floats | Integers, ...]:
    # A row's lot depends on its position alone, so the batches' sizes do not matter.
    positions = np.arange(batch.start, batch.start + len(batch.values))
    lots = fractions(positions, seed)
    groups = positions if batch.groups is None else batch.groups
    kept = lots * shares.groups < shares.values
    if shares.groups < 1:
        kept &= fractions(groups, seed_groups) < shares.groups
    hashes = hash_rows(batch.values)
    low = np.flatnonzero(fractions(hashes, seed_groups) < shares.distinct)
    distinct, first, counts = np.unique(hashes[low], return_index=True, return_counts=True)
    return (
        positions[kept],
        batch.values[kept],
        groups[kept],
        batch.values[np.ix_(np.flatnonzero(lots < shares.described), described)],
        batch.values[fractions(positions // RUN_ROWS, seed) < shares.runs],
        *(distinct, positions[low[first]], counts),
    )
