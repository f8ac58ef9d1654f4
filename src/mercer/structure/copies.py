"""Rows that are repeated beyond chance, as when a file was loaded twice."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from mercer.data.hashing import Hashes, fractions, hash_rows
from mercer.inputs import Floats, Integers
from mercer.structure.likeness import HARMFUL_EFFECT

SEARCHED_ROWS = 1 << 16
MOST_COPIES = 16
"""A row that occurs more often is a common value, such as a default, and each counts."""
BEYOND_CHANCE, CLEAR_SCORE = 1.5, 4.0
FEWEST_MULTIPLES = 8
"""By chance, so many distinct rows all have even counts less than once in 256 times."""


class Tally(NamedTuple):
    """Some distinct rows, chosen by their hash: how often each occurs, and where it first does."""

    hashes: Hashes
    counts: Integers
    firsts: Integers

    @classmethod
    def of(cls, values: Floats, start: int, share: float) -> Self:
        """Of a batch. It has the `share` of all rows, and those that are common in this batch."""
        hashes = hash_rows(values)
        ordered = np.sort(hashes)
        common = ordered[MOST_COPIES:][ordered[MOST_COPIES:] == ordered[:-MOST_COPIES]]
        kept = np.flatnonzero((fractions(hashes, 0) < share) | np.isin(hashes, common))
        distinct, firsts, counts = np.unique(hashes[kept], return_index=True, return_counts=True)
        return cls(distinct, counts, start + kept[firsts])

    @classmethod
    def merge(cls, tallies: Sequence[Tally]) -> Self:
        """Of batches in their order."""
        hashes, counts, firsts = map(np.concatenate, zip(*tallies, strict=True))
        distinct, earliest, places = np.unique(hashes, return_index=True, return_inverse=True)
        return cls(distinct, np.bincount(places, counts).astype(np.int64), firsts[earliest])

    @property
    def loads(self) -> int:
        """How many times all the rows are there."""
        return int(np.gcd.reduce(self.counts)) if len(self.counts) >= FEWEST_MULTIPLES else 1

    def first_positions(self, values: Floats, positions: Integers) -> Integers:
        """Where each row first occurs, if it is known here and is no common value."""
        hashes = hash_rows(values)
        places = np.minimum(self.hashes.searchsorted(hashes), len(self.hashes) - 1)
        is_copy = (self.hashes[places] == hashes) & (self.counts[places] <= MOST_COPIES)
        return np.where(is_copy, self.firsts[places], positions)


@dataclass(frozen=True, eq=False)
class Repeats:
    """Equal rows are copies, but for the `common` ones."""

    common: Hashes

    @classmethod
    def find(cls, tallies: Sequence[Tally], by_chance: Callable[[], float]) -> Self | None:
        """Equal rows meet more often within a sample than between two, and than `by_chance`."""
        if all(one.counts.max(initial=0) < 2 for one in tallies):
            return None
        hashes = np.unique(np.concatenate([one.hashes for one in tallies]))
        counts = np.zeros((len(tallies), len(hashes)))
        for own, one in zip(counts, tallies, strict=True):
            own[hashes.searchsorted(one.hashes)] = one.counts
        is_common = (counts > [[MOST_COPIES * one.loads] for one in tallies]).any(0)
        rows = np.maximum(counts.sum(1, keepdims=True), 1)
        shares = counts[:, ~is_common] / rows
        # Each is a chance that two rows are equal, summed over the samples.
        within = float((shares * (shares - 1 / rows)).sum())
        between = float(np.square(shares.sum(0)).sum() - np.square(shares).sum())
        effect = 1 + (within - between) / float((1 / rows).sum())
        pooled = counts[:, ~is_common].sum(0)
        error = np.sqrt(2 * pooled @ (pooled - 1)) / rows.sum()
        if effect < max(HARMFUL_EFFECT, 1 + CLEAR_SCORE * error):
            return None
        is_beyond = within > BEYOND_CHANCE * max(between, by_chance())
        return cls(hashes[is_common]) if is_beyond else None

    def labels(self, values: Floats, alone: Integers) -> Integers:
        """A label for each row, which its copies share. A common row gets its own from `alone`."""
        hashes = hash_rows(values)
        return np.where(np.isin(hashes, self.common), alone, hashes.view(np.int64))


def coincidence(rows: Floats) -> float:
    """The chance that two rows are equal, were the columns independent."""
    return float(np.prod(tie_chances(rows)))


def tie_chances(rows: Floats) -> Floats:
    """For each column, the chance that two rows have the same value."""
    counts = (np.unique_counts(np.nan_to_num(column, nan=np.inf)).counts for column in rows.T)
    return np.array([one @ (one - 1) for one in counts]) / max(len(rows) * (len(rows) - 1), 1)
