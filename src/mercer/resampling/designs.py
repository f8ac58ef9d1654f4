"""What is exchangeable under the null, for every test.

Rows, or whole groups, are dealt at random into equal bins, and only whole bins move. The level is
as exact as with single rows, and a resample costs nothing for each row.

| null                      | what moves                       | adaptive test  | textbook test   |
|---------------------------|----------------------------------|----------------|-----------------|
| the samples are alike     | bins, between the samples        | `exchangeable` | `ShuffledRuns`  |
| x and y are independent   | y's bins, against x's            | `Units`        | `pairing_bins`  |
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
from numpy.typing import NDArray

from mercer.data.sample import Batch, Dataset
from mercer.inputs import Floats, Integers, check_choice, check_count, check_row_count
from mercer.resampling.draws import Feistel, random_subsets

FEWEST_ROWS = 2
BINS, FEWEST_A_SIDE, MOST_A_SIDE = 256, 32, 512
LARGEST_TABLE = 1 << 21
RUNS, MOST_RUNS = 128, 1024
# With b bins, a pair of rows costs b² multiplications, and 1 / b of the rows' evidence is lost.
FEWEST_PAIRED, USUAL_PAIRED, MOST_PAIRED = 16, 24, 32
PAIRED_FROM, MANY_ITEMS = 200, 20_000

Dealer = Callable[[Batch], Integers]
"""Gives the bin of each row of a batch."""


@dataclass(frozen=True)
class Bins:
    """`count` bins, and for each sample the function that deals its rows into them."""

    count: int
    dealers: tuple[Dealer, ...]


@dataclass(frozen=True, eq=False)
class Design:
    """Bins in order: x's free ones, y's, x's halves of paired bins, y's, and each side's leftovers.

    A relabelling chooses anew which free bins are x's, and swaps the halves of each pair or not.
    The leftovers, too few for a bin, count for their own side in every relabelling.
    """

    free_x: int
    free_y: int
    paired: int
    dealers: tuple[Dealer, ...]
    share: float = 0.5
    """x's share of a pair. Unless it is a half, a swap just negates the pair's difference."""

    @property
    def bins(self) -> Bins:
        return Bins(self.free_x + self.free_y + 2 * self.paired + 2, self.dealers)

    @property
    def possible(self) -> int:
        """How many relabellings there are. To exchange x and y whole makes no new one."""
        count: int = math.comb(self.free_x + self.free_y, self.free_x) * 2**self.paired
        return max(count // (2 if self.free_x == self.free_y else 1), 1)

    def relabellings(self, n_resamples: int, rng: np.random.Generator) -> Floats:
        """Relabellings × bins, 1 for x. The real one comes first, and none comes twice."""
        free = np.arange(self.free_x + self.free_y) < self.free_x
        mirrored = self.free_x == self.free_y
        wanted = min(n_resamples + 1, self.possible)
        drawn = np.append(free, np.ones(self.paired, dtype=bool))[None]
        while len(drawn) < wanted:
            chosen = random_subsets(rng, wanted, self.free_x, len(free))
            kept = rng.integers(2, size=(wanted, self.paired), dtype=bool)
            drawn = np.vstack([drawn, np.hstack([chosen, kept])])
            # Exchanging x and y whole gives the same relabelling.
            keys = np.packbits(drawn ^ drawn[:, :1] if mirrored else drawn, axis=1)
            first = np.unique(keys.view(f"V{keys.shape[1]}"), return_index=True)[1]
            drawn = drawn[np.sort(first)[:wanted]]
        leftovers = np.tile([True, False], (wanted, 1))
        free, kept = np.hsplit(drawn, [len(free)])
        halves = np.where(kept, 1, 2 * self.share - 1), np.where(kept, 0, 2 * self.share)
        return np.hstack([free, *halves, leftovers], dtype=np.float32, casting="same_kind")


def exchangeable(data: Dataset, rng: np.random.Generator, *, flips: bool = False) -> Design:
    """Two samples' rows, or whole groups, dealt into bins. A group in both samples is a pair.

    A pair's halves are exchanged, which is exact. With `flips`, they may differ in size.
    """
    for sample in data.samples:
        check_row_count(len(sample), sample.name, FEWEST_ROWS)
    if (sizes := data.group_sizes) is not None:
        design, shared = _deal_groups(sizes, rng), sizes[:, sizes.all(0)]
        return (
            replace(design, share=shared[0].sum() / shared.sum())
            if flips and shared.size
            else design
        )
    n, m = data.sizes
    x, y = _equal_bins(n, m, paired=0)
    return Design(x.count, y.count, 0, (_deal_rows(n, x, rng), _deal_rows(m, y, rng)))


def check_bins(bins: int | str | None, *, maximum: int | None = None) -> None:
    """Refuse a textbook test's `bins` that is not "auto", None or a count of at least 2."""
    if isinstance(bins, str):
        check_choice(bins, "bins", ("auto",))
    elif bins is not None:
        check_count(bins, "bins", minimum=2, maximum=maximum)


@dataclass(frozen=True)
class ShuffledRuns:
    """A sample of n rows, then one of m ≥ n, each shuffled: every run of `size` rows is a bin."""

    n: int
    m: int
    size: int

    @classmethod
    def of(cls, n: int, m: int, bins: int | str | None) -> Self:
        """About `bins` bins in all; with None, single rows."""
        if bins is None:
            return cls(n, m, 1)
        if isinstance(bins, str):
            largest = max(1, min((n + m) // RUNS, n // FEWEST_A_SIDE))
        else:
            largest = max(1, min((n + m) // int(bins), n))
        # Rows left over are never permuted, which costs power, so look for a size that leaves few.
        sizes = np.arange(largest, largest * 3 // 4, -1)
        return cls(n, m, int(sizes[np.argmin((n % sizes) / n + (m % sizes) / m)]))

    @property
    def edges(self) -> Integers:
        """Where the bins start and end. Rows that fill no bin that moves make one of their own."""
        last = self.n + self._moving[1] * self.size
        cuts = {*range(0, self.n, self.size), *range(self.n, last + 1, self.size), self.n + self.m}
        return np.array(sorted(cuts))

    def relabellings(self, n_resamples: int, rng: np.random.Generator) -> Iterator[Floats]:
        """Relabellings × bins, 1 for the first sample, some at a time. The real one comes first."""
        (small, large), count = self._moving, len(self.edges) - 1
        second = small + (self.n % self.size > 0)
        for subsets in _subsets(rng, n_resamples, small, small + large, cells=1 << 21):
            labels = np.zeros((len(subsets), count))
            labels[:, small:second] = 1.0
            labels[:, :small] = subsets[:, :small]
            labels[:, second : second + large] = subsets[:, small:]
            yield labels

    def row_labels(self, n_resamples: int, rng: np.random.Generator) -> Iterator[NDArray[np.bool_]]:
        """As `relabellings`, where every single row moves."""
        return _subsets(rng, n_resamples, self.n, self.n + self.m, cells=1 << 26)

    @property
    def _moving(self) -> tuple[int, int]:
        small = self.n // self.size
        # Past so many, more bins from the large sample hardly change the null distribution.
        return small, min(self.m // self.size, max(MOST_RUNS - small, small))


def pairing_bins(bins: int | str | None, rows: int) -> int:
    """Into how many runs shuffled pairs are cut, for y's to be permuted. `rows` means singly."""
    if not isinstance(bins, str):
        return rows if bins is None or bins > min(MOST_PAIRED, rows // 2) else int(bins)
    if rows < PAIRED_FROM:
        return rows
    most = int(np.clip(MOST_PAIRED * (1000 / rows) ** 0.5, FEWEST_PAIRED, MOST_PAIRED))
    # Rows left over are never permuted, which costs power too.
    return min(range(FEWEST_PAIRED, most + 1), key=lambda count: 1 / count + rows % count / rows)


@dataclass(frozen=True, eq=False)
class Items:
    """A variable's rows. With `edges`, an item is the mean over the rows between two of them."""

    values: Floats
    edges: Integers | None = None


@dataclass(frozen=True, eq=False)
class Units:
    """What y is permuted in: rows or whole groups, within strata.

    Item i of `x` goes with item i of `y`. A unit is a row of `items`.
    """

    x: Items
    y: Items
    items: Integers
    strata: Integers

    def __post_init__(self) -> None:
        if np.bincount(self.strata).max() < 2:
            raise ValueError(
                "y cannot be exchanged in any way; give several groups, and strata that hold "
                "several rows or groups"
            )

    @cached_property
    def by_stratum(self) -> Integers:
        return np.argsort(self.strata, kind="stable")

    def permutations(self, count: int, rng: np.random.Generator | None) -> Integers:
        """Orders of `by_stratum` that keep the strata in place; with no generator, the identity."""
        keys = np.zeros((count, 1)) if rng is None else rng.random((count, len(self.strata)))
        return np.argsort(self.strata[self.by_stratum] + keys, kind=None if rng else "stable")

    def blocks(self, rng: np.random.Generator) -> list[Integers]:
        """Index arrays of shape (bins, items in a bin), each permuted on its own along axis 0.

        A column stays in one stratum. Each stratum is cut into columns of one unit for each bin,
        and a shorter one of the units left over.
        """
        bins = USUAL_PAIRED if self.items.size < MANY_ITEMS else FEWEST_PAIRED
        shuffled = rng.permutation(len(self.strata))
        shuffled = shuffled[np.argsort(self.strata[shuffled], kind="stable")]
        sizes = np.bincount(self.strata)
        ends, rests = (each[self.strata[shuffled]] for each in (sizes.cumsum(), sizes % bins))
        heights = np.where(ends - np.arange(len(shuffled)) <= rests, rests, bins)
        blocks = []
        for size in np.unique(heights[heights > 1]):
            members = shuffled[heights == size].reshape(-1, size)
            # Short columns have few permutations, so they make more blocks.
            wanted = np.ceil(members.size / np.sum(heights > 1) * ((bins - 1) / (size - 1)) ** 2)
            for some in np.array_split(members, min(int(wanted), len(members))):
                blocks.append(self.items[some.T].reshape(size, -1))
        return blocks


def find_units(x: Floats, y: Floats, groups: Integers | None, strata: Integers | None) -> Units:
    """The units for these rows and their numbered groups and strata."""
    if strata is None:
        strata = np.zeros(len(x), np.intp)
    if groups is None:
        return Units(Items(x), Items(y), np.arange(len(x))[:, None], strata)
    order, sizes = np.argsort(groups, kind="stable"), np.bincount(groups)
    edges = np.append(0, sizes.cumsum())
    firsts = order[edges[:-1]]

    def is_shared(values: Floats | Integers) -> bool:
        return np.array_equal(values, values[firsts[groups]], equal_nan=True)

    if not is_shared(strata):
        raise ValueError("a group lies in several strata; give strata that hold whole groups")
    shared = [is_shared(x), is_shared(y)]
    if any(shared):
        left, right = (
            Items(values[firsts]) if constant else Items(values[order], edges)
            for values, constant in zip((x, y), shared, strict=True)
        )
        return Units(left, right, np.arange(len(sizes))[:, None], strata[firsts])
    if sizes.min() < sizes.max():
        raise ValueError(
            f"groups have from {sizes.min():,} to {sizes.max():,} rows, and both x and y vary "
            "within them, so y cannot be exchanged between groups. Keep as many rows of each, "
            "or pass the labels as strata to test for dependence within the groups"
        )
    return Units(Items(x), Items(y), order.reshape(len(sizes), -1), strata[firsts])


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


def _equal_bins(n: int, m: int, paired: int) -> tuple[_Cut, _Cut]:
    """How x's n free units, and y's m, are cut into bins of one size."""
    fewer = min(n, m)
    size = max(1, fewer // max(FEWEST_A_SIDE, BINS * fewer // max(n + m, 1)))
    free_x, free_y = min(n // size, MOST_A_SIDE), min(m // size, MOST_A_SIDE)
    leftover = free_x + free_y + 2 * paired
    return _Cut(size, 0, free_x, leftover), _Cut(size, free_x, free_y, leftover + 1)


def _deal_rows(rows: int, cut: _Cut, rng: np.random.Generator) -> Dealer:
    if rows <= LARGEST_TABLE:
        return partial(_look_up, cut(rng.permutation(rows)))
    return partial(_shuffle, Feistel.draw(rng, rows), cut)


def _deal_groups(sizes: Integers, rng: np.random.Generator) -> Design:
    in_x, in_y = sizes > 0
    only_x, only_y, both = map(np.flatnonzero, (in_x & ~in_y, in_y & ~in_x, in_x & in_y))
    paired = min(len(both), BINS // 2)
    x, y = _equal_bins(len(only_x), len(only_y), paired)
    bins, free = np.zeros(sizes.shape, np.int16), x.count + y.count
    bins[0, only_x] = x(rng.permutation(len(only_x)))
    bins[1, only_y] = y(rng.permutation(len(only_y)))
    bins[:, both] = rng.permutation(len(both)) % max(paired, 1) + [[free], [free + paired]]
    return Design(x.count, y.count, paired, tuple(partial(_look_up, own) for own in bins))


def _look_up(bins: Integers, batch: Batch) -> Integers:
    """Each row's bin, by its group or else by its position."""
    if batch.groups is not None:
        return bins[batch.groups]
    return bins[batch.start : batch.start + len(batch.values)]


def _shuffle(order: Feistel, cut: _Cut, batch: Batch) -> Integers:
    return cut(order(batch.positions))


def _subsets(
    rng: np.random.Generator, count: int, size: int, total: int, *, cells: int
) -> Iterator[NDArray[np.bool_]]:
    """The labels as observed (the first `size` items), then `count` draws, `cells` at a time."""
    step = max(2, cells // total)
    for start in range(0, count + 1, step):
        subsets = random_subsets(rng, min(step, count + 1 - start), size, total)
        if start == 0:
            subsets[0] = np.arange(total) < size
        yield subsets
