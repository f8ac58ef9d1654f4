"""Rows dealt into exchangeable bins, and the splits of those bins between x and y."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mercer.data.sample import Batch, Pair
from mercer.inference.permutation import random_subsets
from mercer.inputs import Floats, Integers

BINS = 256
FEWEST_A_SIDE = 32
MOST_A_SIDE = 512
LARGEST_TABLE = 1 << 21

Dealer = Callable[[Batch], Integers]
"""Gives the bin of each row of a batch."""


@dataclass(frozen=True, eq=False)
class Bins:
    """In order: x's free bins, y's, x's halves of paired bins, y's, and each side's leftovers.

    A split chooses anew which free bins are x's, and swaps the halves of each pair or not. The
    leftovers, too few for a bin, count for their own side in every split.
    """

    free_x: int
    free_y: int
    paired: int
    deal_x: Dealer
    deal_y: Dealer

    def __len__(self) -> int:
        return self.free_x + self.free_y + 2 * self.paired + 2

    def splits(self, n_resamples: int, rng: np.random.Generator) -> Floats:
        """Splits × bins, 1 for x. The real split comes first, and then others, none twice."""
        free = np.arange(self.free_x + self.free_y) < self.free_x
        mirrored = self.free_x == self.free_y
        possible = math.comb(len(free), self.free_x) * 2**self.paired // (2 if mirrored else 1)
        wanted = min(n_resamples + 1, possible)
        drawn = np.append(free, np.ones(self.paired, dtype=bool))[None]
        while len(drawn) < wanted:
            chosen = random_subsets(rng, wanted, self.free_x, len(free))
            kept = rng.integers(2, size=(wanted, self.paired), dtype=bool)
            drawn = np.vstack([drawn, np.hstack([chosen, kept])])
            # Exchanging x and y whole gives the same split.
            keys = np.packbits(drawn ^ drawn[:, :1] if mirrored else drawn, axis=1)
            first = np.unique(keys.view(f"V{keys.shape[1]}"), return_index=True)[1]
            drawn = drawn[np.sort(first)[:wanted]]
        leftovers = np.tile([True, False], (wanted, 1))
        return np.hstack([drawn, ~drawn[:, len(free) :], leftovers], dtype=np.float32)


def deal(pair: Pair, rng: np.random.Generator) -> Bins:
    """Deal rows, or whole groups, into bins at random."""
    if pair.group_sizes is not None:
        return _deal_groups(pair.group_sizes, rng)
    size, free_x, free_y = _equal_bins(len(pair.x), len(pair.y))
    leftover = free_x + free_y
    deal_x = _deal_rows(len(pair.x), _Cut(size, 0, free_x, leftover), rng)
    deal_y = _deal_rows(len(pair.y), _Cut(size, free_x, free_y, leftover + 1), rng)
    return Bins(free_x, free_y, 0, deal_x, deal_y)


@dataclass(frozen=True)
class _Cut:
    """Places in a shuffled order to `count` bins of `size`, numbered from `first`."""

    size: int
    first: int
    count: int
    leftover: int

    def __call__(self, places: Integers) -> Integers:
        bins = places // self.size
        return np.where(bins < self.count, self.first + bins, self.leftover).astype(np.int16)


@dataclass(frozen=True, eq=False)
class _Table:
    """Looks a row's bin up by its group, or else by its position."""

    bins: Integers

    def __call__(self, batch: Batch) -> Integers:
        if batch.groups is not None:
            return self.bins[batch.groups]
        return self.bins[batch.start : batch.start + len(batch.values)]


@dataclass(frozen=True, eq=False)
class _Feistel:
    """Shuffles positions in memory of the order of √rows: a Feistel network on a square grid."""

    rows: int
    rounds: Integers
    cut: _Cut

    def __call__(self, batch: Batch) -> Integers:
        places = self._shuffle(np.arange(batch.start, batch.start + len(batch.values)))
        # The grid has a few places too many. Walking on from them keeps a bijection.
        while len(outside := np.flatnonzero(places >= self.rows)):
            places[outside] = self._shuffle(places[outside])
        return self.cut(places)

    def _shuffle(self, places: Integers) -> Integers:
        side = self.rounds.shape[1]
        left, right = np.divmod(places, side)
        for table in self.rounds:
            left += table[right]
            left, right = right, left - side * (left >= side)
        return np.asarray(left * side + right)


def _equal_bins(n: int, m: int) -> tuple[int, int, int]:
    """The size of a bin, and how many each side fills."""
    fewer = min(n, m)
    size = max(1, fewer // max(FEWEST_A_SIDE, BINS * fewer // max(n + m, 1)))
    return size, min(n // size, MOST_A_SIDE), min(m // size, MOST_A_SIDE)


def _deal_rows(rows: int, cut: _Cut, rng: np.random.Generator) -> Dealer:
    if rows <= LARGEST_TABLE:
        return _Table(cut(rng.permutation(rows)))
    side = math.isqrt(rows - 1) + 1
    return _Feistel(rows, rng.integers(side, size=(6, side)), cut)


def _deal_groups(sizes: Integers, rng: np.random.Generator) -> Bins:
    in_x, in_y = sizes > 0
    only_x, only_y, both = map(np.flatnonzero, (in_x & ~in_y, in_y & ~in_x, in_x & in_y))
    size, free_x, free_y = _equal_bins(len(only_x), len(only_y))
    paired = min(len(both), BINS // 2)
    free, leftover = free_x + free_y, free_x + free_y + 2 * paired
    bins = np.zeros(sizes.shape, np.int16)
    bins[0, only_x] = _Cut(size, 0, free_x, leftover)(rng.permutation(len(only_x)))
    bins[1, only_y] = _Cut(size, free_x, free_y, leftover + 1)(rng.permutation(len(only_y)))
    bins[:, both] = rng.permutation(len(both)) % max(paired, 1) + [[free], [free + paired]]
    return Bins(free_x, free_y, paired, _Table(bins[0]), _Table(bins[1]))
