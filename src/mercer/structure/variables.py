"""Search paired variables for rows that are alike. They do harm only if two are, in one way."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mercer.data.hashing import hash_rows
from mercer.inputs import Floats, Integers
from mercer.schema.schema import Column
from mercer.structure.copies import Repeats, Tally, tie_chances
from mercer.structure.keys import find_default
from mercer.structure.likeness import (
    FEWEST_ROWS,
    Cells,
    Likeness,
    cell_count,
    independent_features,
    search_alpha,
)
from mercer.structure.pairings import MOST_UNITS, Flags, Pairing
from mercer.structure.probes import Probes, standardised
from mercer.structure.result import Kind
from mercer.structure.seasons import find_season
from mercer.structure.sorting import Sorting, stand_together
from mercer.structure.stretches import FEWEST_STRETCHES, stretch_count

EACH_ALPHA = 0.02
"""One variable's search can be lenient, as it takes two."""
RESTLESS = 16
"""Series with fewer stretches than this show more in their changes."""
SHORTEST = 3


class Tie(NamedTuple):
    """Each row's time or identifier. `place` is its column, if it is one of those tested."""

    kind: Kind
    name: str | None
    values: Floats
    place: int | None = None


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
            tie if tie.place is None else tie._replace(place=order.index(tie.place))
            for tie in self.ties
        ]
        return replace(
            self,
            values=self.values[:, order],
            columns=[self.columns[at] for at in order],
            ties=ties,
        )

    def keys_of(self, pairings: Sequence[Pairing]) -> list[int]:
        """The columns that only label those groups, or count those stretches' time."""
        used = {(one.kind, one.column) for one in pairings}
        keys = [tie.place for tie in self.ties if (tie.kind, tie.name) in used]
        if any(one.kind in ("time", "order") for one in pairings):
            keys += Sorting.of(self.values, self.columns).counters
        return [one for one in keys if one is not None]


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
    if (rows := len(table.values)) < FEWEST_ROWS:
        return []
    search, every = _Search(table, variables, residuals, strata), np.ones(variables[-1] + 1, bool)
    whole = Pairing("order", None, np.arange(rows)[:, None], np.array([0, rows]), 1, every)
    copies, identifiers = _copies(table), list(search.identifiers())
    distinct = (
        np.arange(rows) if copies is None else np.sort(np.unique(copies, return_index=True)[1])
    )
    series = search.series(distinct, [tie for tie, _ in identifiers])
    # What is tested on its changes has its customers too.
    pairings = series + [
        replace(one, members=members & one.members).by_labels(
            tie.kind, tie.name, _labels(tie.values)
        )
        for tie, members in identifiers
        for one in [whole, *(one for one in series if one.lag)]
    ]
    pairings += [] if copies is None else [whole.by_labels("copies", None, copies)]
    return sorted(pairings, key=lambda one: one.count)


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
        self.probes = Probes.fit(
            probed, table.columns[: len(variables)] if residuals is None else ()
        )
        self.independent = independent_features(self.probes, probed)
        self.features = standardised(self.probes(probed), strata)
        self._mute(self.features, [tie.place for tie in table.ties if tie.place is not None])

    def identifiers(self) -> Iterator[tuple[Tie, Flags]]:
        """Each identifier by which some variables are alike, and those variables."""
        for tie in self.table.ties:
            if tie.kind == "identifier" and (labels := _labels(tie.values)).max() < len(labels) - 1:
                members, _ = self._alike(Cells.of(self.features, labels), in_order=False)
                if members.sum() > 1:
                    yield tie, members

    def series(self, rows: Integers, identifiers: Sequence[Tie]) -> list[Pairing]:
        """Stretches of these rows, along the first clock that shows a likeness or else in order."""
        table = self.table
        clocks = [tie for tie in table.ties if tie.kind == "time"]
        own_order = Tie("order", None, np.arange(len(table.values), dtype=float))
        for tie in clocks if table.is_time_named else [*clocks, own_order]:
            known = rows[~np.isnan(tie.values[rows])]
            order = known[tie.values[known].argsort(kind="stable")]
            if len(order) < FEWEST_ROWS:
                continue
            is_as_read = np.array_equal(order, own_order.values)
            features = self.features if is_as_read else self.features.take(order, axis=1)
            times = tie.values[order]
            members, lengths = self._along(features, times)
            if members.sum() > 1 and not table.is_time_named:
                sorting = Sorting.of(table.values, table.columns)
                if tie is not own_order:
                    sorting = sorting.beside_a_clock(table.columns)
                elif sorting.explains_order(has_clock=bool(clocks)) or any(
                    stand_together(one.values) for one in identifiers
                ):
                    break
                if sorting:
                    features = features.copy()
                    self._mute(features, sorting.counters)
                    features = standardised(
                        features, np.unique_inverse(sorting.runs(table.values)[order])[1]
                    )
                    members, lengths = self._along(
                        features, times, nearest=tie is own_order and bool(sorting.levels)
                    )
            if members.sum() > 1:
                return list(self._stretches(tie, order, features, members, lengths))
        return []

    def _mute(self, features: Floats, keys: Sequence[int]) -> None:
        """A key is always like itself. If another column is too, then that depends on the key."""
        features[np.isin(self.probes.owners, keys) & self.is_as_read] = 0

    def _stretches(
        self, tie: Tie, order: Integers, features: Floats, members: Flags, lengths: Floats
    ) -> Iterator[Pairing]:
        """Series that share a season are tested beyond it, and restless ones on their changes."""
        period, seasonal = find_season(features[: len(self.variables)], self.variables)
        restless, excepted = members & (lengths > len(order) / RESTLESS), list[Flags]()
        for chosen, lag in (seasonal & members, period), (restless, 1), (members, 0):
            if chosen.sum() < 2 or any((chosen <= one).all() for one in excepted):
                continue
            steps, signs = _changes(len(order), lag)
            times, own = tie.values[order], lengths
            if lag:
                changes = np.tensordot(features[:, steps], np.array(signs, np.float32), 1)
                changes[~chosen[self.variables[self.probes.owners]]] = 0
                times = np.arange(len(steps), dtype=float)
                own = self._along(standardised(changes), times)[1]
            count = stretch_count(len(steps), _pair_length(own, chosen, excepted))
            units = int(np.clip(count, 1, MOST_UNITS))
            starts = np.unique(times.searchsorted(times[np.arange(units) * len(times) // units]))
            edges = np.append(starts, len(steps))
            if lag:  # a unit's first change shares a row with the last of the unit before
                steps, edges = np.delete(steps, starts, axis=0), edges - np.arange(len(edges))
            count = (
                len(starts)
                if count >= FEWEST_STRETCHES
                else min(len(starts), FEWEST_STRETCHES // 2)
            )
            yield Pairing(
                tie.kind, tie.name, order[steps], edges, count, chosen, tuple(excepted), signs, lag
            )
            excepted.append(chosen)

    def _along(
        self, features: Floats, times: Floats, *, nearest: bool = False
    ) -> tuple[Flags, Floats]:
        """`_alike`, for features in the order of their `times`."""
        count = cell_count(len(self.variables))
        cells = times.searchsorted(times) * count // max(len(times), count)
        return self._alike(Cells.of(features, cells), in_order=True, nearest=nearest)

    def _alike(
        self, cells: Cells, *, in_order: bool, nearest: bool = False
    ) -> tuple[Flags, Floats]:
        """For each variable, whether its rows are alike, and how long a stretch it needs."""
        owners, count = self.probes.owners, self.variables[-1] + 1
        alpha, lengths = search_alpha(len(self.table.values)), np.zeros(count)
        if count > 2:  # each is one column
            likeness = Likeness(cells, owners, self.independent, in_order, nearest)
            found = likeness.found_columns(max(alpha, EACH_ALPHA)) & likeness.is_found(alpha)
            return found, likeness.column_lengths if in_order and found.any() else lengths
        for variable in range(count):
            own = self.variables[owners] == variable
            likeness = Likeness(
                cells.select(own),
                owners[own] - owners[own][0],
                self.independent * own.mean(),
                in_order,
                nearest,
            )
            if not likeness.is_found(max(alpha, EACH_ALPHA)):
                return np.zeros(count, bool), lengths
            lengths[variable] = likeness.length if in_order else 0
        return np.ones(count, bool), lengths


def _copies(table: PairedRows) -> Integers | None:
    """A label for each row that its copies share, if there are more of those than by chance."""
    values = table.values
    if np.diff(np.sort(hash_rows(values))).all():
        return None
    tally = Tally.of(values, 0, 1)
    if tally.loads > 1:
        return hash_rows(values).argsort(kind="stable").argsort() // tally.loads
    repeats = Repeats.find([tally], lambda: _coincidence(values, len(tally.counts)))
    return repeats.labels(values, np.arange(len(values))) if repeats else None


def _coincidence(values: Floats, distinct: int) -> float:
    """The chance of two equal rows. Dependent columns tie together, so only some of them count."""
    is_code = (values == np.floor(values)).all(0, where=values == values)
    varieties = [len(np.unique(column)) for column in values.T[~is_code]]
    if max(varieties, default=0) >= max(FEWEST_ROWS, 0.95 * distinct):
        return 0.0  # a measurement that repeats only when all the rest does
    apart = np.column_stack([values[:, ~is_code], hash_rows(values[:, is_code]) / 2048])
    return float(np.prod(np.sort(tie_chances(apart))[: max(apart.shape[1] // 2, 1)]))


def _changes(rows: int, lag: int) -> tuple[Integers, tuple[int, ...]]:
    """Items × the steps that make up each, and their signs."""
    steps = np.arange(rows)[:, None]
    if lag < 2:
        return steps[lag:] - np.arange(lag + 1), (1, -1)[: lag + 1]
    # A step's change, less that of a cycle before. Every other cycle, so that none serves twice.
    is_kept = (steps[:, 0] > lag) & (steps[:, 0] // lag % 2 == 1)
    return steps[is_kept] - np.array([0, 1, lag, lag + 1]), (1, -1, -1, 1)


def _pair_length(lengths: Floats, chosen: Flags, excepted: Sequence[Flags]) -> float:
    """The stretch that the slowest pair needs. A product forgets as fast as its faster series."""
    slowest, *others = np.flatnonzero(chosen)[np.argsort(-lengths[chosen])]
    partners = [one for one in others if not any(both[slowest] & both[one] for both in excepted)]
    return float(lengths[partners or others].max(initial=SHORTEST))


def _labels(values: Floats) -> Integers:
    """A number for each value. A blank is alone, and so is a default."""
    values = np.where(values == find_default(values), np.nan, values)
    return np.unique(values, return_inverse=True, equal_nan=False)[1]
