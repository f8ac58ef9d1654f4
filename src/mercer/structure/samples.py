"""Search two samples for rows that are alike, and group them so that the groups are independent.

What matters is the variance of the samples' difference. So a likeness that both share, as after a
random split of one period, counts for nothing.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mercer.data.hashing import fractions
from mercer.data.regroup import Labeller, Regrouped, count_crossings, regroup
from mercer.data.sample import Batch, Dataset, pilot_rows
from mercer.inputs import Floats, Integers
from mercer.schema.schema import SetAside
from mercer.structure.copies import SEARCHED_ROWS, Repeats, Tally
from mercer.structure.keys import FEWEST_NAMED, SIDE_STEP, Key
from mercer.structure.likeness import (
    FEWEST_ROWS,
    Cells,
    Likeness,
    cell_count,
    independent_features,
    search_alpha,
)
from mercer.structure.probes import Probes
from mercer.structure.result import Kind
from mercer.structure.sorting import Sorting, stand_together
from mercer.structure.stretches import are_apart, cut, quantiles
from mercer.structure.sums import Sums, contrast, sum_sample
lazy from mercer.schema.kinds import IDENTIFIER, suggests_unit

ALL_ALONE = 0.98
"""With so many groups for each row, an identifier's likeness came from sharing buckets."""
NESTED = 1.3
"""Two groupings cross if they cut the rows into so many times the finer one's groups."""

type Found = dict[Key, Likeness]


class Reading(NamedTuple):
    """The data, grouped by one thing that ties its rows."""

    kind: Kind
    column: str | None
    data: Dataset
    counts: tuple[int, ...]
    """The groups in each sample, and in all."""
    suspects: NDArray[np.bool_]
    """The columns whose rows seem alike in this way."""
    effect: float
    """The largest design effect that was seen."""
    too_few: bool = False
    inflation: float = 1.0
    """By what factor the variance exceeds what these groups show."""
    shorter: Reading | None = None
    """Where stretches of the order are too few: some that allow for near neighbours alone."""


def find_structure(data: Dataset) -> tuple[Dataset, list[Reading]]:
    """The data less any column that only names its groups, and every grouping, coarsest first."""
    is_named = data.group_sizes is not None and not data.time
    if is_named or sum(data.sizes) < FEWEST_ROWS or not min(data.sizes):
        return data, []
    search = _Search(data)
    readings = sorted(search.readings(), key=lambda one: one.counts[-1])
    return search.grouped(None).data if search.without else data, readings


class _Search:
    """It draws nothing from the caller's generator, so the test by rows is the same without it."""

    def __init__(self, data: Dataset) -> None:
        self.data, self.width = data, len(data.columns)
        self.alpha, self.count = search_alpha(sum(data.sizes)), cell_count(self.width)
        self.keyed = [sample.keyed() for sample in data.samples]
        self.pilots = self._take([_spread(n, self.count) for n in data.sizes])
        values = [rows[:, : self.width] for rows, _ in self.pilots]
        blanks = np.flatnonzero(np.any([np.isnan(one).any(0) for one in values], 0))
        self.probes = [Probes.fit(one, data.columns, blanks) for one in values]
        self.owners = self.probes[0].owners
        self.features = min(map(independent_features, self.probes, values, strict=True))
        self.without: list[int] = []

    def readings(self) -> list[Reading]:
        keys = [key for key in self._keys() if key.kind == "identifier" or self._times(key)]
        share = SEARCHED_ROWS / sum(self.data.sizes)
        sums = [
            sum_sample(sample, self.probes[side], [self._cells(key, side) for key in keys], share)
            for side, sample in enumerate(self.keyed)
        ]
        every = {key: self._likeness(key, sums, at) for at, key in enumerate(keys)}
        found = {
            key: every[key]
            for at, key in enumerate(keys)
            if every[key].is_found(self.alpha) and not self._is_one_sided(key, sums, at)
        }
        tallies = [Tally.merge(one.tallies) for one in sums]
        repeats = Repeats.find(tallies, [rows[:, : self.width] for rows, _ in self.pilots])

        identifiers = [key for key in found if key.kind == "identifier"]
        self.without = [key.index or 0 for key in keys if self._names_strangers(key, key in found)]
        del self.without[self.width - 1 :]
        readings = [
            self._read(key, [partial(key.labels, side) for side in (0, 1)], found[key])
            for key in identifiers
        ]
        readings = [one for one in readings if one.counts[-1] < ALL_ALONE * sum(self.data.sizes)]
        copied = tallies if repeats and share >= 1 else []
        has_clock = any(key.kind == "time" for key in keys)
        if series := self._clock(found) or self._order(found, copied, has_clock=has_clock):
            readings.append(self._stretches(*series, copied))
        return _crossed(readings) + (
            self._copies(repeats, tallies) if self.data.group_sizes is None else []
        )

    def grouped(self, labellers: Sequence[Labeller] | None) -> Regrouped:
        """The data in these groups, or in none, and less the columns `without`."""
        data, counts = regroup(self.data, self.keyed, labellers, self.without)
        aside = (SetAside(self.data.columns[one].name, IDENTIFIER) for one in self.without)
        schema = replace(data.schema, set_aside=(*data.schema.set_aside, *aside))
        return Regrouped(replace(data, schema=schema), counts)

    def _names_strangers(self, key: Key, is_found: bool) -> bool:
        """Whether a compared column names each table's own customers, which is no difference."""
        if key.kind != "identifier" or key.index not in range(self.width):
            return False
        return is_found or all(
            len(np.unique(rows[:, key.index])) >= FEWEST_NAMED for rows, _ in self.pilots
        )

    def _keys(self) -> Iterator[Key]:
        data, time = self.data, self.data.time
        for index, rule in enumerate(data.schema.keys, self.width):
            if rule.is_identifier and data.group_sizes is None:
                yield Key("identifier", rule.column.name, index)
            elif not rule.is_identifier and time is not True:
                yield Key("time", rule.column.name, index, rule.meaning == "timestamp")
        for index, column in enumerate(
            data.columns if data.schema.rules and self.width > 1 else ()
        ):
            if (
                data.group_sizes is None
                and suggests_unit(column.name)
                and self._are_strangers(index)
            ):
                yield Key("identifier", column.name, index)
            elif column.kind == "timestamp" and not time:
                yield Key("time", column.name, index, has_days=True)
        # Images come in the order of their names.
        if time is True or not (time or data.unit == "image"):
            # The parts of a split table share its order.
            numbers = self.width + len(data.schema.keys) if data.is_split else None
            yield Key("time" if time else "order", None, numbers)

    def _take(self, positions: Sequence[Integers]) -> list[tuple[Floats, Integers]]:
        return [(one.take(own), own) for one, own in zip(self.keyed, positions, strict=True)]

    def _are_strangers(self, index: int | None) -> bool:
        """Whether a column has several values, and most rows' are in their own sample alone."""
        x, y = (rows[:, index] for rows, _ in self.pilots)
        shared = max(np.isin(x, y).mean(), np.isin(y, x).mean())
        return bool(shared < 0.5 and len(np.unique(np.append(x, y))) > 2)

    def _times(self, key: Key) -> list[Floats]:
        """Each pilot's times, in order; none, unless most rows of both have one."""
        times = [np.sort(key.read(side, *pilot)) for side, pilot in enumerate(self.pilots)]
        are_known = not any(np.isnan(one[len(one) // 2]) for one in times)
        if self.data.time and key.kind == "time" and not are_known:
            raise ValueError(f"time names {key.name!r}, which is blank in most rows of a sample")
        return [one[one == one] for one in times if are_known]

    def _cells(self, key: Key, side: int) -> Labeller:
        if key.kind == "identifier":
            return partial(key.buckets, side, self.count)
        times = self._times(key)
        return partial(key.places, side, quantiles(times, self.data.sizes, self.count), times[side])

    def _weights(self, key: Key) -> Floats:
        """Of each sample's rows in their difference."""
        sizes, is_clock = np.array(self.data.sizes), key.kind != "identifier"
        apart = are_apart(self._times(key)) if is_clock else self._are_strangers(key.index)
        # Where nothing can cancel, a small sample need not drown what the large one shows.
        return np.asarray(np.array([1.0, -1.0]) * (1 if apart else sizes.min() / sizes))

    def _likeness(self, key: Key, sums: Sequence[Sums], at: int) -> Likeness:
        cells = contrast(sums, at, self._weights(key))
        if key.index in range(self.width):  # a column is always like itself
            cells.sums[self.owners == key.index] = cells.squares[self.owners == key.index] = 0
        return Likeness(cells, self.owners, self.features, key.kind != "identifier")

    def _is_one_sided(self, key: Key, sums: Sequence[Sums], at: int) -> bool:
        """Were the samples of one process, both would show it. One alone has a damaged stretch."""
        if key.kind == "identifier":
            return False
        cells = (contrast([one], at, np.ones(1)) for one in sums)
        x, y = (Likeness(one, self.owners, self.features, in_order=True) for one in cells)
        return x.is_lacking_in(y) or y.is_lacking_in(x)

    @cached_property
    def _excerpts(self) -> list[tuple[Floats, Integers]]:
        """Consecutive rows from the middle of each sample."""
        most = pilot_rows(self.width)
        return self._take(
            [np.arange(min(n, most)) + max(n - most, 0) // 2 for n in self.data.sizes]
        )

    @cached_property
    def _sortings(self) -> list[Sorting]:
        return [
            Sorting.of(near[:, : self.width], self.data.columns, far[:, : self.width])
            for (near, _), (far, _) in zip(self._excerpts, self.pilots, strict=True)
        ]

    def _clock(self, found: Found) -> tuple[Key, Likeness] | None:
        """The one along which rows are most alike."""
        clocks = {key: one for key, one in found.items() if key.kind == "time"}
        if clocks and not self.data.time and max(self.data.sizes) <= pilot_rows(self.width):
            sortings = dict(
                enumerate(one.beside_a_clock(self.data.columns) for one in self._sortings)
            )
            clocks = {key: self._unsorted(key, one, sortings) for key, one in clocks.items()}
        left = [(key, one) for key, one in clocks.items() if one.is_found(self.alpha)]
        return max(left, key=lambda one: one[1].effect, default=None)

    def _order(
        self, found: Found, copied: Sequence[Tally], *, has_clock: bool
    ) -> tuple[Key, Likeness] | None:
        """The rows' order, unless a column or an identifier shows it to be sorting."""
        key = next((key for key in found if key.kind == "order"), None)
        if key is None:
            return None
        for one in found:
            if one.kind == "identifier" and all(
                stand_together(rows[:, one.index]) for rows, _ in self._excerpts
            ):
                return None
        sides = [
            side
            for side, one in enumerate(self._sortings)
            if not one.explains_order(has_clock=has_clock)
        ]
        likeness = self._unsorted(
            key, found[key], {side: self._sortings[side] for side in sides}, copied
        )
        if any(self._sortings[side].levels for side in sides):
            likeness = replace(likeness, nearest=True)
        return (key, likeness) if likeness.is_found(self.alpha) else None

    def _unsorted(
        self,
        key: Key,
        likeness: Likeness,
        sortings: dict[int, Sorting],
        copied: Sequence[Tally] = (),
    ) -> Likeness:
        """The likeness that is not that of sorted columns, or of copies, in some of the samples."""
        if not (copied or any(sortings.values()) or len(sortings) < 2):
            return likeness
        parts, times = [np.empty((len(self.owners), 0), np.float32)], list[Floats]([np.empty(0)])
        for side, sorting in sortings.items():
            rows, positions = self._excerpts[side]
            values, own = rows[:, : self.width], key.read(side, rows, positions)
            wanted = own == own
            if copied:
                wanted &= copied[side].first_positions(values, positions) == positions
            features, kept = sorting.within_runs(values, self.probes[side], wanted)
            parts.append(features)
            times.append(own[kept])
        weights = np.repeat(self._weights(key)[list(sortings)], list(map(len, times[1:])))
        cells = Cells.of(np.hstack(parts), np.unique_inverse(np.concatenate(times))[1], weights)
        return replace(likeness, cells=cells)

    def _stretches(self, key: Key, likeness: Likeness, copied: Sequence[Tally]) -> Reading:
        times, sizes = self._times(key), self.data.sizes
        places = [partial(key.places, side) for side in (0, 1)]
        if copied and key.index is None:
            times = [
                np.sort(one.firsts).astype(float) + side * SIDE_STEP
                for side, one in enumerate(copied)
            ]
            sizes = list(map(len, times))
            places = [
                partial(_first_places, side, one, self.width) for side, one in enumerate(copied)
            ]
        stretches = cut(times, sizes, likeness.length, has_days=key.has_days)
        labellers = [
            partial(_offset, side * stretches.first_of_y, partial(places[side], cuts, times[side]))
            for side, cuts in enumerate(stretches.cuts)
        ]
        shorter = None
        if key.kind == "order" and stretches.too_few and not likeness.nearest:
            shorter = self._stretches(key, replace(likeness, nearest=True), copied)
        return self._read(key, labellers, likeness)._replace(
            too_few=stretches.too_few,
            inflation=stretches.inflation,
            shorter=None if shorter is None or shorter.too_few else shorter,
        )

    def _copies(self, repeats: Repeats | None, tallies: Sequence[Tally]) -> list[Reading]:
        key, loads = Key("copies"), np.array([one.loads for one in tallies])
        if repeats and not (loads.max() > 1 and len(repeats.common)):
            return [self._read(key, [partial(_copy, repeats, side, self.width) for side in (0, 1)])]
        if loads.max() == 1:
            return []
        # Among so many equal rows, no one row's copies can be told. They still add their variance.
        counts = (self.data.sizes // loads).tolist()
        alone = self._read(key, [partial(key.labels, side) for side in (0, 1)])
        inflation = float(np.average(loads, weights=np.reciprocal(self.data.sizes, dtype=float)))
        return [alone._replace(counts=(*counts, sum(counts)), inflation=inflation)]

    def _read(
        self, key: Key, labellers: Sequence[Labeller], likeness: Likeness | None = None
    ) -> Reading:
        data, counts = self.grouped(labellers)
        suspects = np.delete(
            likeness.suspects if likeness else np.ones(self.width, bool), self.without
        )
        return Reading(
            key.kind, key.name, data, counts, suspects, likeness.effect if likeness else 1
        )


def _crossed(readings: Sequence[Reading]) -> list[Reading]:
    """Where customers recur on many days, neither grouping shows all the variance.

    So the stronger one's is raised by the other's excess, as in two-way clustering.
    """
    ranked = sorted(readings, key=lambda one: -one.effect)
    if len(ranked) > 1:
        first, second = ranked[:2]
        finer = max(first.counts[-1], second.counts[-1])
        if count_crossings(first.data, second.data) > NESTED * finer:
            ranked[0] = first._replace(
                inflation=first.inflation + (second.effect - 1) / first.effect
            )
    return ranked


def _spread(rows: int, count: int) -> Integers:
    """One position at random from each of `count` equal parts, so that no cycle can hide."""
    edges = np.arange(min(rows, count) + 1) * rows // min(rows, count)
    return edges[:-1] + (fractions(edges[:-1], 0) * np.diff(edges)).astype(np.int64)


def _offset(first: int, labeller: Labeller, batch: Batch) -> Integers:
    return first + labeller(batch)


def _first_places(
    side: int, copied: Tally, width: int, cuts: Floats, _: Floats, batch: Batch
) -> Integers:
    """As `Key.places` for the rows' order, but a copy goes with the first row like it."""
    positions = copied.first_positions(batch.values[:, :width], batch.positions)
    return cuts.searchsorted(positions + side * SIDE_STEP, "right")


def _copy(repeats: Repeats, side: int, width: int, batch: Batch) -> Integers:
    return repeats.labels(batch.values[:, :width], batch.positions + side * SIDE_STEP)
