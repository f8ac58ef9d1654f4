"""Rules between pairs of columns that every real row obeys, and that new rows are made to obey.

A rule is a functional dependency or an inequality. It counts if shuffled rows would break it.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import or_
from typing import Literal

import numpy as np

from mercer.inputs import Floats, Integers
from mercer.torch.coding import Coding, Profile, date_part
from mercer.torch.margins import Choice, Mask, Number, nearest_places
from mercer.torch.screening import THINGS

DATE_PARTS = ("year", "month", "day_of_week", "hour", "day", "iso_week")
GAP_SHARES = np.linspace(0, 1, 129)
SHUFFLED_ROWS = 5_000
MOST_BANDS = 100
TRIES = 5  # a redrawn value can break a bound again, once it is rounded as its column is


@dataclass
class FunctionalDependency:
    """The column `source`, or a `part` of its date, fixes `target`.

    The target has `values`: at `keys`, to the nearest of which the source is moved ("codes"); at
    `keys` and on the line between them ("curve"); or before, between and after them ("steps").
    """

    source: int
    target: int
    keys: Floats
    values: Floats
    shape: Literal["codes", "steps", "curve"]
    part: str | None
    zone: str | None
    if_blank: list[float]
    """The target's value where the source is blank, if it has just one."""
    has_free_blanks: bool
    """Whether the target may be blank whatever the source."""

    def expected(self, rows: Floats) -> Floats:
        """The target as the rule would have it."""
        source, target = date_part(rows[:, self.source], self.part, self.zone), rows[:, self.target]
        found: Floats
        if self.shape == "curve":
            found = np.interp(source, self.keys, self.values)
        elif self.shape == "steps":
            found = self.values[self.keys.searchsorted(source)]
        else:
            found = self.values[nearest_places(self.keys, source)]
        found = np.where(np.isnan(target) & self.has_free_blanks, np.nan, found)
        return np.where(np.isnan(source), self.if_blank or target, found)

    def is_broken(self, rows: Floats) -> Mask:
        expected, target = self.expected(rows), rows[:, self.target]
        is_wrong: Mask = (expected != target) & ~(np.isnan(expected) & np.isnan(target))
        if self.part:  # an unseen one breaks it too, such as a Sunday among business days
            source = date_part(rows[:, self.source], self.part, self.zone)
            is_wrong |= ~(np.isin(source, self.keys) | np.isnan(source))
        return is_wrong

    def enforce(self, rows: Floats, margin: Number | Choice) -> None:
        if self.shape == "codes" and not self.part:
            source = rows[:, self.source]
            np.copyto(source, self.keys[nearest_places(self.keys, source)], where=~np.isnan(source))
        expected = self.expected(rows)
        rows[:, self.target] = margin.rounded(expected) if self.shape == "curve" else expected


@dataclass
class Bound:
    """An inequality: `target` less `source` keeps one sign. `gaps` are its real quantiles."""

    source: int
    target: int
    gaps: Floats

    def limits(self, rows: Floats) -> Floats:
        """The least and the most that the target can be, with room for rounding errors."""
        ends = self.gaps[[0, -1]]
        return np.asarray(rows[:, self.source] + (ends + 1e-6 * np.abs(ends) * [-1, 1])[:, None])

    def is_broken(self, rows: Floats) -> Mask:
        low, high = self.limits(rows)
        return np.asarray((rows[:, self.target] < low) | (rows[:, self.target] > high))

    def draw(self, rows: Floats, low: Floats, high: Floats, rng: np.random.Generator) -> Floats:
        """Targets from `low` to `high`, at gaps like the real ones."""
        source, shares = rows[:, self.source], np.linspace(0, 1, len(self.gaps))
        first = shares.take(self.gaps.searchsorted(low - source), mode="clip")
        last = shares.take(self.gaps.searchsorted(high - source, "right") - 1, mode="clip")
        gaps = np.interp(first + (last - first) * rng.random(len(rows)), shares, self.gaps)
        return np.asarray((source + gaps).clip(low, high))


@dataclass
class Rules:
    """A table's rules. `order` is a topological order of the columns: sources before targets."""

    order: list[int]
    dependencies: list[FunctionalDependency]
    bounds: list[Bound]

    def enforce(self, rows: Floats, coding: Coding, rng: np.random.Generator) -> Floats:
        """`rows`, repaired in place, without the few in which two rules conflict."""
        for source in dict.fromkeys(one.source for one in self.dependencies):
            _permute_source(rows, [one for one in self.dependencies if one.source == source])
        for column in self.order:
            for rule in self.dependencies:
                if rule.target == column:
                    rule.enforce(rows, coding.margin(column))
            if bounds := [one for one in self.bounds if one.target == column]:
                _redraw_target(rows, bounds, coding.margin(column), rng)
        # A curve is only as exact as its target's rounding.
        exact = [one for one in self.dependencies if one.shape != "curve"]
        return rows[~_break_any([*exact, *self.bounds], rows)]


def _break_any(rules: Sequence[FunctionalDependency | Bound], rows: Floats) -> Mask:
    return reduce(or_, (one.is_broken(rows) for one in rules), np.zeros(len(rows), bool))


def _permute_source(rows: Floats, dependencies: list[FunctionalDependency]) -> None:
    """Permute one source among the rows that break its rules, to suit those rows' targets.

    The network may have tied a country to the other columns, and not each of its many towns.
    """
    source = dependencies[0].source
    broken = np.flatnonzero(_break_any(dependencies, rows) & ~np.isnan(rows[:, source]))
    own, finest_first = (
        rows[broken],
        sorted(dependencies, key=lambda one: -len(np.unique(one.values))),
    )
    wanted = np.lexsort([own[:, source], *(own[:, one.target] for one in finest_first)])
    offered = np.lexsort([own[:, source], *(one.expected(own) for one in finest_first)])
    rows[broken[wanted], source] = own[offered, source]


def _redraw_target(
    rows: Floats, bounds: list[Bound], margin: Number | Choice, rng: np.random.Generator
) -> None:
    """Draw one column again where it breaks its bounds, by the tightest whose source is filled."""
    least, most = margin.nearest(np.array([np.nanmin(margin.values), np.nanmax(margin.values)]))
    broken = np.arange(len(rows))
    for _ in range(TRIES):
        broken = broken[_break_any(bounds, rows[broken])]
        if not len(own := rows[broken]):
            return
        lows, highs = np.stack([one.limits(own) for one in bounds], axis=1)
        low, high = np.fmax.reduce(lows, initial=least), np.fmin.reduce(highs, initial=most)
        # A value lands no farther inside than it was outside, which keeps most of what was learnt.
        inside = own[:, margin.column].clip(low, high)
        reach = np.abs(own[:, margin.column] - inside)
        low, high = np.maximum(low, inside - reach), np.minimum(high, inside + reach)
        drawn = np.full(len(own), np.nan)
        for bound in sorted(bounds, key=lambda one: one.gaps.std()):
            drawn = np.where(np.isnan(drawn), bound.draw(own, low, high, rng), drawn)
        rows[broken, margin.column] = margin.nearest(drawn)


class RuleFinder:
    """The search for the rules of `rows`, which are stored values."""

    def __init__(self, rows: Floats, profiles: Sequence[Profile], coding: Coding) -> None:
        self.rows, self.profiles, self.coding = rows, profiles, coding
        counts = list(map(_counts, rows.T))
        self.distinct = np.array(list(map(len, counts)))
        self.impurities = np.array(list(map(_gini, counts)))
        # A rule that shuffled rows would break k times holds by chance in one pair of columns of
        # eᵏ. Bonferroni's correction over all the pairs, at the level e⁻³ ≈ 5%, asks for this k.
        self.fewest_breaks = float(3 + 2 * np.log(rows.shape[1]))

    def find(self) -> Rules | None:
        varied, profiles = np.flatnonzero(self.distinct > 1).tolist(), self.profiles
        # A column fixes only those with no more values. A personal one fixes none, so it goes last.
        order = sorted(
            varied,
            key=lambda at: (profiles[at].is_personal, -self.distinct[at], profiles[at].is_ordered),
        )
        dependencies: list[FunctionalDependency] = []
        siblings: dict[int, set[int]] = {at: set() for at in order}
        for place, source in enumerate(order):
            targets = [at for at in order[place + 1 :] if at not in siblings[source]]
            found = self._dependencies(source, np.array(targets, np.intp))
            dependencies += found
            # Columns that one source fixes in every row need no rules among themselves.
            for one in found if not np.isnan(self.rows[:, source]).any() else ():
                siblings[one.target].update(other.target for other in found)
        linked = {at for one in dependencies for at in (one.source, one.target)}
        order = [at for at in order if at in linked] + [at for at in varied if at not in linked]
        bounds = list(self._bounds(order))
        return Rules(order, dependencies, bounds) if dependencies or bounds else None

    def _dependencies(self, source: int, targets: Integers) -> list[FunctionalDependency]:
        """The rules by which `source` fixes any of `targets`, at most one for each."""
        profile = self.profiles[source]
        found: list[FunctionalDependency] = []
        if profile.is_personal:
            return found
        for part in (*DATE_PARTS, None) if profile.column.kind == "timestamp" else (None,):
            left = targets[~np.isin(targets, [one.target for one in found])]
            if part or not profile.singles_out:
                found += self._by_ties(source, part, left)
            elif profile.column.kind != "category":
                found += self._by_order(source, left)
        return found

    def _by_ties(
        self, source: int, part: str | None, targets: Integers
    ) -> Iterator[FunctionalDependency]:
        """Rules that show in the rows that share a value of the source."""
        name, zone = self.profiles[source].column.name, self.profiles[source].zone
        keys = date_part(self.rows[:, source], part, zone)
        pairs = _neighbours(keys)
        pairs = pairs[:, np.equal(*keys[pairs])]
        likely = targets[pairs.shape[1] * self.impurities[targets] >= self.fewest_breaks]
        for target in self._unbroken_in_pairs(_differ, pairs, likely).tolist():
            # A postcode may fix an income by being one person's. A product's price is its own.
            is_private = self.profiles[target].follows_people and name not in THINGS
            if is_private or not (rule := self._tabulate(source, part, target)):
                continue
            judged = self.rows[:, [source, target]][~np.isnan(keys)]
            judged = judged[~(np.isnan(judged[:, 1]) & rule.has_free_blanks)]
            # Rows of one date are no evidence that it is the weekday that counts.
            judged = judged[np.unique(judged[:, 0], return_index=True)[1]] if part else judged
            repeats = len(judged) - len(np.unique(date_part(judged[:, 0], part, zone)))
            if repeats * _gini(_counts(judged[:, 1])) >= self.fewest_breaks:
                yield rule

    def _by_order(self, source: int, targets: Integers) -> Iterator[FunctionalDependency]:
        """Step functions and monotone curves of a number that seldom repeats.

        Neither stores the source's real values.
        """
        pairs = _neighbours(self.rows[:, source])
        few = targets[self.distinct[targets] <= MOST_BANDS]
        some = self.rows[np.ix_(pairs[0, :: 1 + pairs.shape[1] // (10 * MOST_BANDS)], few)]
        likely = few[_differ(some[1:], some[:-1]).sum(axis=0) < 2 * self.distinct[few]]
        for turns in np.less, np.greater:
            likely = np.union1d(likely, self._unbroken_in_pairs(turns, pairs, targets))
        for target in likely.tolist():
            if not (rule := self._tabulate(source, None, target)):
                continue
            profile, filled = self.profiles[target], ~np.isnan(rule.values)
            keys, values = rule.keys[filled], rule.values[filled]
            rule.has_free_blanks |= not filled.all()
            rises, counts = np.diff(values), _counts(values)
            ends, changes_by_chance = np.flatnonzero(rises), len(keys) * _gini(counts)
            if changes_by_chance < 2 * self.fewest_breaks:
                continue
            # A band may lie on both sides of another, as "abnormal" does.
            are_bands = len(ends) < 2 * len(counts) and 3 * len(ends) <= changes_by_chance
            if are_bands and profile.are_common(values).all():
                edges = (keys[ends] + keys[ends + 1]) / 2
                yield replace(rule, shape="steps", keys=edges, values=values[[0, *ends + 1]])
            elif profile.is_ordered and ((rises >= 0).all() or (rises <= 0).all()):
                knots = np.unique(self.coding.margin(source).values)
                heights = np.interp(knots, keys, values)
                yield replace(rule, shape="curve", keys=knots, values=heights)

    def _tabulate(self, source: int, part: str | None, target: int) -> FunctionalDependency | None:
        """The target's one value at each of the source's, unless it has more."""
        zone = self.profiles[source].zone
        keys, cells = date_part(self.rows[:, source], part, zone), self.rows[:, target]
        at_blanks = np.unique(cells[blank := np.isnan(keys)])
        (keys, places), cells = np.unique(keys[~blank], return_inverse=True), cells[~blank]
        values = np.full(len(keys), np.nan)
        np.fmin.at(values, places, cells)
        if (cells > values[places]).any():
            return None
        is_free = bool((np.isnan(cells) & ~np.isnan(values[places])).any())
        is_fixed = len(at_blanks) == 1 and (blank.sum() > 1 or np.isnan(at_blanks[0]))
        if_blank = at_blanks.tolist() if is_fixed else []
        return FunctionalDependency(
            source, target, keys, values, "codes", part, zone, if_blank, is_free
        )

    def _unbroken_in_pairs(
        self, breaks: Callable[[Floats, Floats], Mask], pairs: Integers, columns: Integers
    ) -> Integers:
        """The columns in which no pair of rows `breaks` a rule."""
        for span in _growing_spans(pairs.shape[1]):
            columns = columns[~breaks(*self.rows[pairs[:, span, None], columns]).any(axis=0)]
        return columns

    def _bounds(self, order: list[int]) -> Iterator[Bound]:
        """Each column's bounds among the earlier ones of its kind, less those that others imply."""
        origins = [0.0 if one.is_personal else one.column.origin for one in self.profiles]
        rows = self.rows + np.array(origins, float) if any(origins) else self.rows
        some, others = rows[np.random.default_rng(0).integers(len(rows), size=(2, SHUFFLED_ROWS))]
        kinds = np.array([one.column.kind.replace("boolean", "number") for one in self.profiles])
        ordered = np.array([at for at in order if self.profiles[at].is_ordered], np.intp)
        is_full = np.isnan(rows).sum(axis=0) == 0
        at_most = np.zeros((rows.shape[1], rows.shape[1]), bool)
        for place, target in enumerate(ordered.tolist()):
            for breaks, known in (np.greater, at_most), (np.less, at_most.T):
                sources = ordered[:place][kinds[ordered[:place]] == kinds[target]]
                for span in _growing_spans(len(rows)):
                    sources = sources[~breaks(rows[span, sources], rows[span, [target]]).any(0)]
                known[sources, target] = True
                # The transitive reduction, through columns that have no blanks.
                between = np.ix_(sources, sources[is_full[sources]])
                sources = sources[(known[between] & ~known.T[between]).sum(axis=1) == 0]
                broken = breaks(others[:, sources], some[:, [target]]).mean(0) * len(rows)
                for source in sources[broken >= self.fewest_breaks].tolist():
                    gaps = self.rows[:, target] - self.rows[:, source]
                    if np.count_nonzero(~np.isnan(gaps)) >= 2 * self.fewest_breaks:
                        yield Bound(source, target, np.nanquantile(gaps, GAP_SHARES))


def _growing_spans(count: int) -> Iterator[slice]:
    """Slices that cover `count` checks. They start short, as most candidates fail at once."""
    start = 0
    while start < count:
        yield slice(start, start := 4 * start + 16)


def _neighbours(keys: Floats) -> Integers:
    """2 × pairs: each row with a key, and the next in the keys' order."""
    order = np.argsort(keys)[: np.count_nonzero(~np.isnan(keys))]
    return np.stack([order[:-1], order[1:]])


def _differ(one: Floats, other: Floats) -> Mask:
    return np.abs(one - other) > 0  # a blank differs from nothing


def _counts(cells: Floats) -> Integers:
    return np.unique(cells, return_counts=True)[1]


def _gini(counts: Integers) -> float:
    """Gini's impurity: the chance that two random cells differ."""
    return float(1 - np.square(counts / max(int(counts.sum()), 1)).sum())
