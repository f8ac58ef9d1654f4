"""Rules that every real row obeys, and how new rows are made to obey them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import Any, Literal, Self

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from mercer.inputs import Floats
from mercer.readers.arrow import to_floats
from mercer.torch.coding import Coding
from mercer.torch.margins import Choice, Number, nearest_places
from mercer.torch.packed_dates import moments

Mask = NDArray[np.bool_]

TRIES = 5
"""A drawn value can break a bound again, once it is rounded as its column is."""


@dataclass
class Lookup:
    """A functional dependency: the column `source`, or a `part` of its date, fixes `target`.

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
        source, target = self._source(rows), rows[:, self.target]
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
        is_wrong = (expected != target) & ~(np.isnan(expected) & np.isnan(target))
        if self.part:  # such as a Sunday, among business days
            is_wrong |= ~(np.isin(source := self._source(rows), self.keys) | np.isnan(source))
        return np.asarray(is_wrong)

    def mend(self, rows: Floats, coding: Coding) -> None:
        if self.shape == "codes" and not self.part:
            source = rows[:, self.source]
            np.copyto(source, self.keys[nearest_places(self.keys, source)], where=~np.isnan(source))
        expected = self.expected(rows)
        is_curve = self.shape == "curve"
        rows[:, self.target] = (
            coding.margin(self.target).rounded(expected) if is_curve else expected
        )

    def _source(self, rows: Floats) -> Floats:
        return date_part(rows[:, self.source], self.part, self.zone)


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
    """Each rule's source comes before its target in `order`, in which columns are settled."""

    order: list[int]
    lookups: list[Lookup]
    bounds: list[Bound]

    @classmethod
    def from_stored(cls, order: list[int], lookups: list[Any], bounds: list[Any]) -> Self:
        return cls(order, [Lookup(**one) for one in lookups], [Bound(**one) for one in bounds])

    def obeyed(self, rows: Floats, coding: Coding, rng: np.random.Generator) -> Floats:
        """`rows`, mended in place, without the few in which two rules conflict."""
        for source in dict.fromkeys(one.source for one in self.lookups):
            _match(rows, [one for one in self.lookups if one.source == source])
        for column in self.order:
            for lookup in self.lookups:
                if lookup.target == column:
                    lookup.mend(rows, coding)
            if bounds := [one for one in self.bounds if one.target == column]:
                _redraw(rows, bounds, coding.margin(column), rng)
        # A curve is only as exact as its target's rounding.
        exact = [one for one in self.lookups if one.shape != "curve"]
        return rows[~_break_any([*exact, *self.bounds], rows)]


def date_part(seconds: Floats, part: str | None, zone: str | None) -> Floats:
    """The weekday, month or the like, by its name in Arrow. Without one, the values themselves."""
    return to_floats(pc.call_function(part, [moments(seconds, zone)])) if part else seconds


def _break_any(rules: Sequence[Lookup | Bound], rows: Floats) -> Mask:
    return reduce(or_, (one.is_broken(rows) for one in rules), np.zeros(len(rows), bool))


def _match(rows: Floats, lookups: list[Lookup]) -> None:
    """Deal a source's values out again, among the rows that break its rules, to suit their targets.

    The network may have tied a country to the other columns, and not each of its many towns.
    """
    source = lookups[0].source
    broken = np.flatnonzero(_break_any(lookups, rows) & ~np.isnan(rows[:, source]))
    own, finest_first = rows[broken], sorted(lookups, key=lambda one: -len(np.unique(one.values)))
    wanted = np.lexsort([own[:, source], *(own[:, one.target] for one in finest_first)])
    offered = np.lexsort([own[:, source], *(one.expected(own) for one in finest_first)])
    rows[broken[wanted], source] = own[offered, source]


def _redraw(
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
