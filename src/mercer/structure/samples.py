"""Search two samples for rows that are alike, and group them so that the groups are independent.

What matters is the variance of the samples' difference. So a likeness that both share, as after a
random split of one period, counts for nothing.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial

import numpy as np

from mercer.data.arrays import TensorSample
from mercer.data.hashing import fractions
from mercer.data.regroup import Labeller
from mercer.data.sample import Batch, Dataset, pilot_rows
from mercer.inputs import Floats, Integers
from mercer.structure.copies import SEARCHED_ROWS, Repeats, Tally, coincidence
from mercer.structure.damage import without_damage
from mercer.structure.keys import FEWEST_NAMED, Key, find_default
from mercer.structure.likeness import (
    MOST_CELLS,
    Cells,
    Likeness,
    cell_count,
    independent_features,
    search_alpha,
)
from mercer.structure.probes import Probes
from mercer.structure.sorting import Sorting, is_clock, stand_together
from mercer.structure.stretches import are_apart, quantiles, stretch_count
from mercer.structure.sums import standard_cells, sum_batch, sum_sample
lazy from mercer.schema.kinds import suggests_people, suggests_unit

MANY_STRETCHES = 48
SOME_OVERLAP = 0.1
TOGETHER = 2.5
"""Samples move together if their sum varies so much more than their difference."""

type Sides = list[tuple[Floats | Integers, Cells]]
"""Each sample's cells, with their labels."""
type Rows = list[tuple[Floats, Integers]]
"""Some keyed rows of each sample, with their positions."""


class Search:
    """It draws nothing from the caller's generator, so the test by rows is the same without it."""

    def __init__(self, data: Dataset) -> None:
        self.data, self.width = data, len(data.columns)
        self.keyed = [sample.keyed() for sample in data.samples]
        self._alpha, self._count = search_alpha(sum(data.sizes)), cell_count(self.width)
        self._spread = [_spread(n, self._count) for n in data.sizes]
        # Rows stay on an accelerator, so only some consecutive ones are searched.
        on_device = isinstance(data.samples[0], TensorSample)
        self._pilots = self._take(self._middle(self._count) if on_device else self._spread)
        values = [rows[:, : self.width] for rows, _ in self._pilots]
        self._probes = Probes.fit_both(values[0], values[1], data.columns)
        self._features = min(map(independent_features, self._probes, values, strict=True))

        keys = [key for key in self._keys() if key.kind == "identifier" or self.times(key)]
        share = 1 if on_device else SEARCHED_ROWS / sum(data.sizes)
        sums = []
        for side, (rows, positions) in enumerate(self._pilots):
            summing = self._probes[side], [self._cells(key, side) for key in keys], share
            if on_device:
                sums.append(sum_batch(*summing, Batch(int(positions[0]), rows)))
            else:
                sums.append(sum_sample(self.keyed[side], *summing))
        self._sides: dict[Key, Sides] = {
            key: [standard_cells(one, at) for one in sums] for at, key in enumerate(keys)
        }
        self._found = {
            key: found for key in keys if (found := self._likeness(key, self._sides[key]))
        }
        self.identifiers = {
            key: one for key, one in self._found.items() if key.kind == "identifier"
        }
        self.without = [key.index or 0 for key in keys if self._only_names(key)][: self.width - 1]
        """The compared columns that name each table's own customers, which is no difference."""
        self.tallies = [Tally.merge(one.tallies) for one in sums]
        self.repeats = Repeats.find(self.tallies, lambda: sum(map(coincidence, values)))
        is_whole = sum(int(one.counts.sum()) for one in self.tallies) == sum(data.sizes)
        self.copied = self.tallies if self.repeats and is_whole else []
        """The tallies, if they have copies and every row."""

    def series(self) -> tuple[Key, Likeness] | None:
        """The clock along which rows are most alike; or else their order, unless it is sorting."""
        clocks = {key: self._found.get(key) for key in self._sides if key.kind == "time"}
        if (
            any(clocks.values())
            and not self.data.time
            and max(self.data.sizes) <= pilot_rows(self.width)
        ):
            sortings = [one.beside_a_clock(self.data.columns) for one in self._sortings]
            clocks = {key: one and self._unsorted(key, sortings) for key, one in clocks.items()}
        if found := [(key, one) for key, one in clocks.items() if one]:
            return max(found, key=lambda one: one[1].effect)

        order = next((key for key in self._found if key.kind == "order"), None)
        if order is None or any(map(self._shows_likeness, clocks)):  # even where that cancels
            return None
        left = [
            None
            if one.explains_order(has_clock=bool(clocks)) or self._is_by_identifier(side)
            else one
            for side, one in enumerate(self._sortings)
        ]
        likeness = self._unsorted(order, left, nearest=any(one and one.levels for one in left))
        return (order, likeness) if likeness else None

    def layout(self, key: Key, likeness: Likeness) -> tuple[Likeness, bool]:
        """The likeness to cut a clock by, and whether each sample gets stretches of its own.

        Sharing them halves the units, so a few are shared only if the samples move together.
        """
        sizes, sides = np.array(self.data.sizes), self._sides[key]
        if are_apart(self.times(key)):
            return likeness, True

        def variance(sign: int) -> float:
            ladder = Cells.contrast(sides, sizes.min() / sizes * [1, sign]).ladder()
            blocks = min(ladder, key=lambda one: abs(len(one.rows) - MANY_STRETCHES))
            return float(np.square(blocks.sums).sum())

        are_many = stretch_count(sizes.sum(), likeness.length) >= MANY_STRETCHES
        if are_many or variance(1) > TOGETHER * variance(-1):
            return likeness, False
        in_turn = [
            (labels + side * MOST_CELLS, cells) for side, (labels, cells) in enumerate(sides)
        ]
        return self._likeness(key, in_turn, nearest=likeness.nearest, apart=True) or likeness, True

    def times(self, key: Key) -> list[Floats]:
        """Some times from all over each sample, in order; none, unless most rows have one."""
        pilots = zip(self._pilots, self._spread, strict=True)
        times = [np.sort(key.read(side, rows, at)) for side, ((rows, _), at) in enumerate(pilots)]
        are_known = not any(np.isnan(one[len(one) // 2]) for one in times)
        if self.data.time and not are_known:
            raise ValueError(f"time names {key.name!r}, which is blank in most rows of a sample")
        return [one[one == one] for one in times if are_known]

    def _keys(self) -> Iterator[Key]:
        data, time, pilots = self.data, self.data.time, [rows for rows, _ in self._pilots]
        for index, rule in enumerate(data.schema.keys, self.width):
            if rule.is_identifier and data.group_sizes is None:
                default = find_default(np.concatenate([rows[:, index] for rows in pilots]))
                yield Key("identifier", rule.column.name, index, default=default)
            elif not rule.is_identifier and time is not True:
                yield Key("time", rule.column.name, index, rule.meaning == "timestamp")
        for index, column in enumerate(data.columns if data.schema.rules else ()):
            may_name = data.group_sizes is None and column.name not in data.schema.chosen
            if may_name and suggests_unit(column.name) and self._are_strangers(index):
                yield Key("identifier", column.name, index)
            elif not time and all(is_clock(column, rows[:, index]) for rows in pilots):
                yield Key("time", column.name, index, column.kind == "timestamp")
        # Images come in the order of their names.
        if time is True or not (time or data.unit == "image"):
            # The parts of a split table share its order.
            numbers = self.width + len(data.schema.keys) if data.is_split else None
            yield Key("time" if time else "order", None, numbers)

    def _take(self, positions: Sequence[Integers]) -> Rows:
        return [(one.take(own), own) for one, own in zip(self.keyed, positions, strict=True)]

    def _cells(self, key: Key, side: int) -> Labeller:
        if key.kind == "identifier":
            return partial(key.buckets, side, self._count)
        times = self.times(key)
        if key.index is None:
            times = [key.read(own, *pilot) for own, pilot in enumerate(self._pilots)]
        return partial(
            key.places, side, quantiles(times, self.data.sizes, self._count), times[side]
        )

    def _likeness(
        self, key: Key, sides: Sides, *, nearest: bool = False, apart: bool = False
    ) -> Likeness | None:
        """That of the samples' difference, if it is beyond chance."""
        sizes, owners, in_order = (
            np.array(self.data.sizes),
            self._probes[0].owners,
            key.kind != "identifier",
        )
        apart |= are_apart(self.times(key)) if in_order else self._are_strangers(key.index)
        # Where nothing can cancel, a small sample need not drown what the large one shows.
        weights = np.array([1.0, -1.0]) * (1 if apart else sizes.min() / sizes)
        shared = None
        if not apart or (not in_order and self._overlap(key.index) > SOME_OVERLAP):
            shared = Cells.contrast(sides, np.abs(weights))

        def measure(sides: Sides) -> Likeness | None:
            cells = Cells.contrast(sides, weights)
            if in_order and not apart and len(cells.rows) > MANY_STRETCHES:
                # A common course cancels in the probes more than in rougher features.
                left = np.vecdot(cells.sums, cells.sums) / (cells.squares + 1e-9)
                cells.sums[...] /= np.sqrt(np.clip(left, 0.01, 1))[:, None]
            if key.index in range(self.width):  # a column is always like itself
                cells.sums[owners == key.index] = cells.squares[owners == key.index] = 0
            likeness = Likeness(cells, owners, self._features, in_order, nearest, shared)
            return likeness if likeness.is_found(self._alpha) else None

        if not (found := measure(sides)) or not in_order:
            return found
        spans = [float(np.ptp(np.quantile(one, [0.05, 0.95]))) for one in self.times(key)]
        cleaned: Sides = []
        for side, (labels, own) in enumerate(sides):
            other = sides[1 - side][1]
            is_long = spans[1 - side] > 0.7 * spans[side] and 4 * len(other.rows) > len(own.rows)
            cleaned.append((labels, without_damage(own, other, owners, is_comparable=is_long)))
        return measure(cleaned)

    def _are_strangers(self, index: int | None) -> bool:
        """Whether a column has several values, and most rows' are in their own sample alone."""
        values = np.concatenate([rows[:, index] for rows, _ in self._pilots])
        return self._overlap(index) < 0.5 and len(np.unique(values)) > 2

    def _overlap(self, index: int | None) -> float:
        x, y = (rows[:, index] for rows, _ in self._pilots)
        return float(max(np.isin(x, y).mean(), np.isin(y, x).mean()))

    def _only_names(self, key: Key) -> bool:
        """New people are to be expected. New stores are a change, unless their rows are alike."""
        if key.kind != "identifier" or key.index not in range(self.width):
            return False
        fewest = min(len(np.unique(rows[:, key.index])) for rows, _ in self._pilots)
        return key in self._found or (suggests_people(key.name or "") and fewest >= FEWEST_NAMED)

    def _shows_likeness(self, clock: Key) -> bool:
        """Whether either sample's own rows are alike along a clock."""
        owners = self._probes[0].owners
        each = (Likeness(cells, owners, self._features, True) for _, cells in self._sides[clock])
        return any(one.is_found(self._alpha) for one in each)

    def _is_by_identifier(self, side: int) -> bool:
        rows, _ = self._excerpts[side]
        keys = (key for key in self._sides if key.kind == "identifier")
        return any(stand_together(rows[:, key.index]) for key in keys)

    @cached_property
    def _excerpts(self) -> Rows:
        """Consecutive rows from the middle of each sample."""
        return self._take(self._middle(pilot_rows(self.width)))

    def _middle(self, most: int) -> list[Integers]:
        return [np.arange(min(n, most)) + max(n - most, 0) // 2 for n in self.data.sizes]

    @cached_property
    def _sortings(self) -> list[Sorting]:
        return [
            Sorting.of(near[:, : self.width], self.data.columns, far[:, : self.width])
            for (near, _), (far, _) in zip(self._excerpts, self._pilots, strict=True)
        ]

    def _unsorted(
        self, key: Key, sortings: Sequence[Sorting | None], *, nearest: bool = False
    ) -> Likeness | None:
        """The likeness beyond sorted columns and copies. A sample with None is left out."""
        copied = self.copied if key.kind == "order" else []
        if not (copied or any(sortings) or None in sortings):
            return self._found[key]
        sides: Sides = []
        for side, (rows, positions) in enumerate(self._excerpts):
            values, times = rows[:, : self.width], key.read(side, rows, positions)
            wanted = (times == times) & (sortings[side] is not None)
            if copied:
                wanted &= copied[side].first_positions(values, positions) == positions
            sorting = sortings[side] or Sorting([], [], [])
            features, kept = sorting.within_runs(values, self._probes[side], wanted)
            labels, cells = np.unique_inverse(times[kept])
            sides.append((labels, Cells.of(features, cells)))
        return self._likeness(key, sides, nearest=nearest)


def _spread(rows: int, count: int) -> Integers:
    """One position at random from each of `count` equal parts, so that no cycle can hide."""
    edges = np.arange(min(rows, count) + 1) * rows // min(rows, count)
    return edges[:-1] + (fractions(edges[:-1], 0) * np.diff(edges)).astype(np.int64)
