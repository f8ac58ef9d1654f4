"""Search paired variables for rows that are alike, and group them for a test of dependence.

Rows do harm only if both variables are alike in the same way. The products of their features are
then summed over each group, and under the null each group's sum has either sign.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mercer.data.hashing import fractions, hash_rows
from mercer.inputs import Floats, Integers
from mercer.runtime.threads import spans
from mercer.schema.schema import Column
from mercer.structure.copies import Repeats, Tally
from mercer.structure.likeness import (
    Cells,
    Likeness,
    cell_count,
    independent_features,
    search_alpha,
)
from mercer.structure.probes import Probes, standardised
from mercer.structure.result import Grouping, Kind, Structure
from mercer.structure.seasons import find_season
from mercer.structure.sorting import Sorting, stand_together
from mercer.structure.stretches import FEWEST_STRETCHES, stretch_count

FEWEST_ROWS = 16
MOST_UNITS = 96
"""More groups than this are merged at random, as more would add little power."""
FEWEST_UNITS = 6
"""Fewer sums have too few signs to give p ≤ 0.05."""
RESTLESS = 2 * FEWEST_STRETCHES
"""Series with fewer stretches than this show more in their changes."""
BLOCK_ROWS = 4096

type Flags = NDArray[np.bool_]
type Features = Callable[[Integers], Floats]
"""Gives the centred features of some rows."""


class Tie(NamedTuple):
    """Each row's time or identifier. `index` is its column, if it is one of those tested."""

    kind: Kind
    name: str | None
    values: Floats
    index: int | None = None


@dataclass(frozen=True, eq=False)
class Pairing:
    """Rows in units, for the pairs of variables among `members` that are not both `excepted`.

    Each item is a row, or a change between rows: those of a line of `rows`, times `signs`.
    """

    kind: Kind
    column: str | None
    rows: Integers
    edges: Integers
    count: int
    """The groups or stretches, before any were merged."""
    members: Flags
    excepted: Sequence[Flags] = ()
    signs: tuple[int, ...] = (1,)
    lag: int = 0

    @property
    def too_few(self) -> bool:
        return self.count < FEWEST_UNITS

    @property
    def inflation(self) -> float:
        """Centring takes a unit's worth from the variance that the signs show."""
        return self.count / max(self.count - 1, 1) if self.kind == "identifier" else 1.0

    def applies(self, a: Integers | int, b: Integers | int) -> Flags:
        excepted = np.any([one[a] & one[b] for one in self.excepted], 0)
        return np.asarray(self.members[a] & self.members[b] & ~excepted)

    def sums(
        self, multiply: Callable[[Floats, Floats, Integers], Floats], *sides: Features
    ) -> Floats:
        """For each unit, `multiply(x's features, y's, their rows)`, summed over blocks of items."""

        def block(rows: Integers) -> Floats:
            x, y = (
                sum(sign * side(own) for sign, own in zip(self.signs, rows.T, strict=True))
                for side in sides
            )
            return multiply(np.asarray(x), np.asarray(y), rows[:, 0])

        return np.array(
            [
                sum(block(self.rows[span]) for span in spans(stop, BLOCK_ROWS, start))
                for start, stop in pairwise(self.edges)
            ]
        )


@dataclass(frozen=True, eq=False)
class PairedRows:
    """The columns of every variable, as they were read, and what may tie their rows."""

    values: Floats
    columns: Sequence[Column]
    ties: Sequence[Tie]
    is_time_named: bool = False

    def with_first(self, chosen: Sequence[int]) -> PairedRows:
        """With these columns first, in this order."""
        order = list(dict.fromkeys([*chosen, *range(len(self.columns))]))
        if order == sorted(order):
            return self
        ties = [
            tie if tie.index is None else tie._replace(index=order.index(tie.index))
            for tie in self.ties
        ]
        return replace(
            self,
            values=self.values[:, order],
            columns=[self.columns[at] for at in order],
            ties=ties,
        )

    def keys_of(self, pairings: Sequence[Pairing], variables: Integers) -> list[int]:
        """The columns that only label those groups, unless a variable has no other."""
        used = {(one.kind, one.column) for one in pairings}
        keys = [tie.index for tie in self.ties if (tie.kind, tie.name) in used]
        if any(one.kind != "identifier" for one in pairings):
            keys += Sorting.of(self.values, self.columns).counters
        keys = np.isin(np.arange(len(variables)), [one for one in keys if one is not None])
        return np.flatnonzero(keys & (np.bincount(variables, ~keys) > 0)[variables]).tolist()


def structure_of(pairings: Sequence[Pairing], pvalues: Sequence[float]) -> Structure | None:
    """From the p-value by rows, and then each pairing's."""
    groupings = tuple(
        Grouping(
            one.kind, one.column, one.count, 1.0 if one.too_few else pvalue, one.too_few, one.lag
        )
        for one, pvalue in zip(pairings, pvalues[1:], strict=True)
    )
    return Structure(groupings, pvalues[0]) if groupings else None


def find_pairings(
    table: PairedRows,
    variables: Integers,
    *,
    residuals: Floats | None = None,
    strata: Integers | None = None,
) -> list[Pairing]:
    """Every grouping that two variables bear out, the fewest groups first.

    `variables` ascend, and number the first columns of `table`, or else those of `residuals`.
    """
    if len(table.values) < FEWEST_ROWS:
        return []
    search = _Search(table, variables, residuals, strata)
    identifiers = search.identifiers()
    series = search.series([tie for tie, _ in identifiers])
    pairings = [_by_labels(tie, members, _items(len(table.values))) for tie, members in identifiers]
    # What is tested on its changes has its customers too.
    pairings += [
        replace(
            _by_labels(tie, members & one.members, one.rows),
            signs=one.signs,
            lag=one.lag,
            excepted=one.excepted,
        )
        for tie, members in identifiers
        for one in series
        if one.lag
    ]
    return sorted([*pairings, *series, *search.copies()], key=lambda one: one.count)


class _Search:
    def __init__(
        self,
        table: PairedRows,
        variables: Integers,
        residuals: Floats | None,
        strata: Integers | None,
    ) -> None:
        self.table, self.variables, self.is_as_read = table, variables, residuals is None
        probed = table.values[:, : len(variables)] if residuals is None else residuals
        columns = table.columns[: len(variables)] if residuals is None else ()
        self.alpha, self.count = max(search_alpha(len(probed)), 0.02), cell_count(len(variables))
        self.probes = Probes.fit(probed, columns)
        self.independent = independent_features(self.probes, probed)
        self.features = standardised(self.probes(probed), strata)
        self._mute(self.features, [tie.index for tie in table.ties if tie.index is not None])

    def _mute(self, features: Floats, keys: Sequence[int]) -> None:
        """A key is always like itself. If another column is too, then that depends on the key."""
        features[np.isin(self.probes.owners, keys) & self.is_as_read] = 0

    def identifiers(self) -> list[tuple[Tie, Flags]]:
        found = []
        for tie in self.table.ties:
            if tie.kind == "identifier" and (labels := _labels(tie.values)).max() < len(labels) - 1:
                members, _ = self._alike(self.features, labels, in_order=False)
                found += [(tie, members)] * int(members.sum() > 1)
        return found

    def series(self, identifiers: Sequence[Tie]) -> list[Pairing]:
        """Stretches along the first clock that shows a likeness, or else along the order."""
        table, rows = self.table, np.arange(len(self.table.values))
        clocks = [tie for tie in table.ties if tie.kind == "time"]
        for tie in clocks if table.is_time_named else [*clocks, Tie("order", None, rows)]:
            order = np.argsort(tie.values, kind="stable")[
                : np.count_nonzero(tie.values == tie.values)
            ]
            features, nearest = (
                self.features if tie.kind == "order" else self.features[:, order],
                False,
            )
            if len(order) < FEWEST_ROWS or self._along(features, tie.values[order])[0].sum() < 2:
                continue
            if tie.kind == "order" and any(stand_together(one.values) for one in identifiers):
                continue
            if not table.is_time_named and (sorting := Sorting.of(table.values, table.columns)):
                if tie.kind == "order" and sorting.explains_order(has_clock=bool(clocks)):
                    continue
                features = self._unsorted(sorting)[:, order]
                nearest = tie.kind == "order" and bool(sorting.levels)
            members, lengths = self._along(features, tie.values[order], nearest=nearest)
            if members.sum() > 1:
                return list(self._stretches(tie, order, features, members, lengths))
        return []

    def copies(self) -> list[Pairing]:
        values, columns = self.table.values, self.table.columns
        tally = Tally.of(values, 0, 1)
        if tally.counts.max() == 1:
            return []
        # Codes that fix each other repeat together, and that is the dependence to be found.
        is_code = np.array([one.kind == "category" for one in columns]) | ~(values % 1 > 0).any(0)
        apart = np.column_stack([values[:, ~is_code], hash_rows(values[:, is_code]) >> 11])
        if tally.loads > 1:
            labels = np.argsort(np.argsort(hash_rows(values), kind="stable")) // tally.loads
        elif repeats := Repeats.find([tally], [apart]):
            labels = np.unique_inverse(repeats.labels(values, np.arange(len(values))))[1]
        else:
            return []
        members = np.ones(self.variables[-1] + 1, bool)
        return [_by_labels(Tie("copies", None, labels.astype(float)), members, _items(len(values)))]

    def _unsorted(self, sorting: Sorting) -> Floats:
        """The probes within runs of sorted levels."""
        features = self.features.copy()
        self._mute(features, sorting.counters)
        return standardised(features, sorting.runs(self.table.values))

    def _stretches(
        self, tie: Tie, order: Integers, features: Floats, members: Flags, lengths: Floats
    ) -> Iterator[Pairing]:
        """Series that share a season are tested beyond it, and those that wander on their changes."""
        owners, steps = self.variables[self.probes.owners], np.arange(len(order))
        period, seasonal = find_season(features[: len(self.variables)], self.variables)
        # Two series' products forget as fast as both of them together.
        restless = members & (lengths / 2 > len(order) / RESTLESS)
        excepted: list[Flags] = []
        for chosen, lag in (seasonal & members, period), (restless, 1), (members, 0):
            if chosen.sum() < 2 or any((chosen <= one).all() for one in excepted):
                continue
            offsets, signs = {0: ([0], (1,)), 1: ([0, 1], (1, -1))}.get(
                lag, ([0, 1, lag, lag + 1], (1, -1, -1, 1))
            )
            # Every other cycle, as a change shares its rows with those a cycle away.
            items = (
                steps[(steps >= offsets[-1]) & ((steps // max(lag, 1) % 2 == 1) | (lag < 2)), None]
                - offsets
            )
            times, own = tie.values[order[items[:, 0]]], lengths
            if lag:
                times = np.arange(len(items), dtype=float)
                changes = sum(
                    sign * features[:, at] for sign, at in zip(signs, items.T, strict=True)
                )
                own = self._along(standardised(changes * chosen[owners, None]), times)[1]
            count = stretch_count(len(items), _product_length(own, chosen, excepted))
            edges = times.searchsorted(
                times[
                    np.arange(min(count, MOST_UNITS)) * len(times) // max(min(count, MOST_UNITS), 1)
                ]
            )
            edges = np.union1d(edges, [0, len(items)])
            count = len(edges) - 1 if count >= FEWEST_STRETCHES else min(count, FEWEST_UNITS - 1)
            yield Pairing(
                tie.kind, tie.name, order[items], edges, count, chosen, tuple(excepted), signs, lag
            )
            excepted.append(chosen)

    def _along(
        self, features: Floats, times: Floats, *, nearest: bool = False
    ) -> tuple[Flags, Floats]:
        """`_alike`, for features in the order of their `times`."""
        firsts = times.searchsorted(times)
        return self._alike(
            features,
            firsts * self.count // max(len(times), self.count),
            in_order=True,
            nearest=nearest,
        )

    def _alike(
        self, features: Floats, cells: Integers, *, in_order: bool, nearest: bool = False
    ) -> tuple[Flags, Floats]:
        """For each variable, whether its rows are alike, and how long a stretch it needs."""
        owners, count = self.probes.owners, self.variables[-1] + 1
        summed = Cells.of(features, cells)
        if count > 2:
            likeness = Likeness(summed, owners, self.independent, in_order, nearest)
            found = likeness.found_columns(self.alpha) & likeness.is_found(search_alpha(len(cells)))
            return found, likeness.column_lengths if found.any() and in_order else np.zeros(count)
        found, lengths = np.zeros(count, bool), np.zeros(count)
        for variable in range(count):
            own = self.variables[owners] == variable
            cells_of_one = summed._replace(
                sums=summed.sums[own], squares=summed.squares[own], skewness=summed.skewness[own]
            )
            likeness = Likeness(
                cells_of_one,
                owners[own] - owners[own][0],
                self.independent * own.mean(),
                in_order,
                nearest,
            )
            if not likeness.is_found(self.alpha):
                break
            found[variable], lengths[variable] = True, likeness.length if in_order else 0
        return found, lengths


def _product_length(lengths: Floats, chosen: Flags, excepted: Sequence[Flags]) -> float:
    """The stretch that the longest pair needs. Its products forget as fast as both series together."""
    longest = np.maximum(lengths, 1.0)
    first = np.flatnonzero(chosen)[np.argsort(-longest[chosen])]
    taken = np.any(excepted, 0) if excepted else np.zeros(len(chosen), bool)
    second = [one for one in first[1:] if not (taken[first[0]] and taken[one])] or first[1:]
    return max(float(1 / (1 / longest[first[0]] + 1 / longest[second[0]])), 4.0)


def _items(rows: int) -> Integers:
    return np.arange(rows)[:, None]


def _labels(values: Floats) -> Integers:
    """A number for each value. A blank is alone."""
    return np.unique(values, return_inverse=True, equal_nan=False)[1]


def _by_labels(tie: Tie, members: Flags, items: Integers) -> Pairing:
    labels = _labels(tie.values[items[:, 0]])
    count = int(labels.max()) + 1
    units = np.argsort(np.argsort(fractions(np.arange(count), 0)))[labels] % MOST_UNITS
    edges = np.append(0, np.bincount(units).cumsum())
    return Pairing(
        tie.kind, tie.name, items[np.argsort(units, kind="stable")], edges, count, members
    )
