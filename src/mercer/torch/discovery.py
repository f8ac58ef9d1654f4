"""Find the rules that all of a table's rows obey, and that they would not obey by chance."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mercer.inputs import Floats, Integers
from mercer.torch import personal as subjects
from mercer.torch.coding import Coding
from mercer.torch.rules import Bound, Lookup, Mask, Rules, date_part
from mercer.torch.screening import Profile

DATE_PARTS = ("year", "month", "day_of_week", "hour", "day", "iso_week")
GAP_SHARES = np.linspace(0, 1, 129)
SHUFFLED_ROWS = 5_000
MOST_BANDS = 100


def find_rules(rows: Floats, profiles: Sequence[Profile], coding: Coding) -> Rules | None:
    """Functional dependencies and inequalities between pairs of columns."""
    counts = [np.unique(cells, return_counts=True)[1] for cells in rows.T]
    search = _Search(
        rows,
        profiles,
        coding,
        np.array(list(map(_impurity, counts))),
        np.array(list(map(len, counts))),
    )
    varied = [at for at, one in enumerate(counts) if len(one) > 1]
    # A column fixes only those with no more values. A personal one fixes none, so it goes last.
    order = sorted(
        varied, key=lambda at: (profiles[at].is_personal, -len(counts[at]), profiles[at].is_ordered)
    )
    lookups: list[Lookup] = []
    siblings: dict[int, set[int]] = {at: set() for at in order}
    for place, source in enumerate(order):
        targets = [at for at in order[place + 1 :] if at not in siblings[source]]
        found = list(search.lookups(source, np.array(targets, np.intp)))
        lookups += found
        # Columns that one source fixes in every row need no rules among themselves.
        for one in found if not np.isnan(rows[:, source]).any() else ():
            siblings[one.target].update(other.target for other in found)
    looked_up = {at for one in lookups for at in (one.source, one.target)}
    order = [at for at in order if at in looked_up] + [at for at in varied if at not in looked_up]
    bounds = list(search.bounds(order))
    return Rules(order, lookups, bounds) if lookups or bounds else None


@dataclass
class _Search:
    rows: Floats
    profiles: Sequence[Profile]
    coding: Coding
    impurities: Floats
    distinct: Integers

    @property
    def evidence(self) -> float:
        """How often shuffled rows must break a rule. At k times, it is chance in one pair of eᵏ."""
        return float(3 + 2 * np.log(self.rows.shape[1]))

    def lookups(self, source: int, targets: Integers) -> Iterator[Lookup]:
        """The rules by which `source` fixes any of `targets`."""
        profile = self.profiles[source]
        if profile.is_personal:
            return
        for part in (*DATE_PARTS, None) if profile.column.kind == "timestamp" else (None,):
            is_graded = part is None and profile.singles_out
            for lookup in (
                self._graded(source, targets) if is_graded else self._coded(source, part, targets)
            ):
                targets = targets[targets != lookup.target]
                yield lookup

    def _coded(self, source: int, part: str | None, targets: Integers) -> Iterator[Lookup]:
        """Rules that show in the rows that share a value of the source."""
        name, zone = self.profiles[source].column.name, self.profiles[source].zone
        keys = date_part(self.rows[:, source], part, zone)
        before, after = _neighbours(keys)
        tied = keys[before] == keys[after]
        likely = targets[tied.sum() * self.impurities[targets] >= self.evidence]
        for target in self._never(_differ, before[tied], after[tied], likely).tolist():
            # A postcode may fix an income by being one person's. A product's price is its own.
            is_private = self.profiles[target].follows_people and name not in subjects.THINGS
            if is_private or not (lookup := self._table(source, part, target)):
                continue
            judged = self.rows[:, [source, target]][~np.isnan(keys)]
            judged = judged[~(np.isnan(judged[:, 1]) & lookup.has_free_blanks)]
            # One date's rows say nothing of whether it is the weekday that counts.
            judged = judged[np.unique(judged[:, 0], return_index=True)[1]] if part else judged
            repeats = len(judged) - len(np.unique(date_part(judged[:, 0], part, zone)))
            if repeats * _impurity(np.unique(judged[:, 1], return_counts=True)[1]) >= self.evidence:
                yield lookup

    def _graded(self, source: int, targets: Integers) -> Iterator[Lookup]:
        """Bands of a number that seldom repeats, and numbers that rise or fall with it.

        Neither holds the source's real values.
        """
        if self.profiles[source].column.kind == "category":
            return
        before, after = _neighbours(self.rows[:, source])
        few = targets[self.distinct[targets] <= MOST_BANDS]
        some = self.rows[np.ix_(before[:: 1 + len(before) // (10 * MOST_BANDS)], few)]
        likely = set(
            few[_differ(some[1:], some[:-1]).sum(axis=0) < 2 * self.distinct[few]].tolist()
        )
        for turns in np.less, np.greater:
            likely.update(self._never(turns, before, after, targets).tolist())
        for target in sorted(likely):
            if not (lookup := self._table(source, None, target)):
                continue
            profile, filled = self.profiles[target], ~np.isnan(lookup.values)
            keys, values = lookup.keys[filled], lookup.values[filled]
            lookup.has_free_blanks |= not filled.all()
            rises, counts = np.diff(values), np.unique(values, return_counts=True)[1]
            ends = np.flatnonzero(rises)
            changes_by_chance = len(keys) * _impurity(counts)
            if changes_by_chance < 2 * self.evidence:
                continue
            # A band may lie on both sides of another, as "abnormal" does.
            are_bands = len(ends) < 2 * len(counts) and 3 * len(ends) <= changes_by_chance
            if are_bands and profile.are_common(values).all():
                edges = (keys[ends] + keys[ends + 1]) / 2
                yield replace(lookup, shape="steps", keys=edges, values=values[[0, *ends + 1]])
            elif profile.is_ordered and ((rises >= 0).all() or (rises <= 0).all()):
                knots = np.unique(self.coding.margin(source).values)
                yield replace(
                    lookup, shape="curve", keys=knots, values=np.interp(knots, keys, values)
                )

    def _table(self, source: int, part: str | None, target: int) -> Lookup | None:
        """The target's one value at each of the source's, unless it has more."""
        zone = self.profiles[source].zone
        keys, cells = date_part(self.rows[:, source], part, zone), self.rows[:, target]
        if_blank = np.unique(cells[blank := np.isnan(keys)])
        (keys, places), cells = np.unique(keys[~blank], return_inverse=True), cells[~blank]
        values = np.full(len(keys), np.nan)
        np.fmin.at(values, places, cells)
        if (cells > values[places]).any():
            return None
        is_free = bool((np.isnan(cells) & ~np.isnan(values[places])).any())
        is_fixed = len(if_blank) == 1 and (blank.sum() > 1 or np.isnan(if_blank[0]))
        return Lookup(
            source,
            target,
            keys,
            values,
            "codes",
            part,
            zone,
            if_blank[: int(is_fixed)].tolist(),
            is_free,
        )

    def _never(
        self,
        breaks: Callable[[Floats, Floats], Mask],
        before: Integers,
        after: Integers,
        columns: Integers,
    ) -> Integers:
        """The columns in which no pair of rows `breaks` a rule."""
        return _unbroken(
            lambda span, left: breaks(
                *(self.rows[np.ix_(one[span], left)] for one in (before, after))
            ),
            len(before),
            columns,
        )

    def bounds(self, order: list[int]) -> Iterator[Bound]:
        """Each column's bounds among the earlier ones of its kind, less those that others imply."""
        origins = [0.0 if one.is_personal else one.column.origin for one in self.profiles]
        rows = self.rows + np.array(origins, float) if any(origins) else self.rows
        some, others = rows[np.random.default_rng(0).integers(len(rows), size=(2, SHUFFLED_ROWS))]
        kinds = np.array([one.column.kind.replace("boolean", "number") for one in self.profiles])
        ordered = np.array([at for at in order if self.profiles[at].is_ordered], np.intp)
        is_full = np.isnan(rows).sum(axis=0) == 0
        at_most = np.zeros((rows.shape[1], rows.shape[1]), bool)
        for place, target in enumerate(ordered.tolist()):
            earlier = ordered[:place][kinds[ordered[:place]] == kinds[target]]
            for breaks, known in (np.greater, at_most), (np.less, at_most.T):
                sources = _within(rows, breaks, earlier, target)
                known[sources, target] = True
                between = np.ix_(sources, sources[is_full[sources]])
                sources = sources[(known[between] & ~known.T[between]).sum(axis=1) == 0]
                broken = breaks(others[:, sources], some[:, [target]]).mean(0) * len(rows)
                for source in sources[broken >= self.evidence].tolist():
                    gaps = self.rows[:, target] - self.rows[:, source]
                    if np.count_nonzero(~np.isnan(gaps)) >= 2 * self.evidence:
                        yield Bound(source, target, np.nanquantile(gaps, GAP_SHARES))


def _within(
    rows: Floats, breaks: Callable[[Floats, Floats], Mask], columns: Integers, target: int
) -> Integers:
    return _unbroken(
        lambda span, left: breaks(rows[span, left], rows[span, [target]]), len(rows), columns
    )


def _unbroken(breaks: Callable[[slice, Integers], Mask], count: int, columns: Integers) -> Integers:
    """The columns that pass `count` checks. Most fail among the first, so the spans grow."""
    start = 0
    while start < count and len(columns):
        span = slice(start, start := 4 * start + 16)
        columns = columns[~breaks(span, columns).any(axis=0)]
    return columns


def _neighbours(keys: Floats) -> tuple[Integers, Integers]:
    """Each row with a key, and the next in the keys' order."""
    order = np.argsort(keys)[: np.count_nonzero(~np.isnan(keys))]
    return order[:-1], order[1:]


def _differ(one: Floats, other: Floats) -> Mask:
    return np.abs(one - other) > 0  # a blank differs from nothing


def _impurity(counts: Integers) -> float:
    """Gini's: the chance that two random cells differ."""
    return float(1 - np.square(counts / max(counts.sum(), 1)).sum())
