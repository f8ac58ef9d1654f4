"""A table as a generator reads it: which values it may repeat, and which single people out."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import zip_longest

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mercer.data.form import Form, find_form
from mercer.data.open import open_data
from mercer.data.sample import Dataset, Sample
from mercer.data.stream import TableSample
from mercer.inputs import Data, Floats, Integers
from mercer.readers.arrow import is_text, to_floats
from mercer.readers.containers import as_frame, is_tabular
from mercer.readers.selection import Wanted, find_keys
from mercer.schema.kinds import SEVERAL
from mercer.schema.schema import Column, Schema
from mercer.torch import packed_dates
from mercer.torch import personal as subjects
from mercer.torch.personal import are_personal_numbers, personal_levels

MOST_REPEATS = 10
"""A row or a value that occurs more often than this describes a crowd, and may be repeated."""
RARE_SHARE = 1 / 200
"""A level is also rare if it has at most this share of the rows, however many they are."""
FAR_OFF = 6e10
"""So many seconds from 1970, a date is a code for none, as those of the years 1 and 9999 are."""
FILLERS = 3
"""So many of a column's commonest values may be such as "guest" or 0, beside the real entries."""


@dataclass(frozen=True, eq=False)
class Profile:
    """What may be done with a column's values.

    `common` values may be repeated as they are. `hidden` ones, which are sorted, get stand-ins.
    """

    column: Column
    common: Floats
    hidden: Floats
    date_format: str | None = None
    zone: str | None = None
    is_personal: bool = False
    """Every value is hidden."""
    singles_out: bool = False
    """Its values stand for a few rows each, so to look others up by them would copy those rows."""
    follows_people: bool = False
    """Its values are each one person's, as an income is in a table of orders."""
    note: str = ""

    @property
    def is_ordered(self) -> bool:
        return self.column.kind != "category" and not self.is_personal

    def are_common(self, stored: Floats) -> NDArray[np.bool_]:
        """Which of these values are `common`, as infinities and codes for no date always are."""
        low, high = self.column.finite or (-np.inf, np.inf)
        are_codes = (np.abs(stored) >= FAR_OFF) & (self.column.kind == "timestamp")
        return np.asarray(
            np.isin(stored, self.common) | (stored < low) | (stored > high) | are_codes
        )

    def to_store(self, cells: Floats) -> Floats:
        """Cells as a generator holds them: packed dates in seconds, and hidden numbers by rank."""
        if self.date_format:
            return packed_dates.unpacked(cells, self.date_format)
        if self.is_personal and self.column.kind != "category":
            return np.where(np.isnan(cells), np.nan, self.hidden.searchsorted(cells))
        return cells


@dataclass(frozen=True, eq=False)
class Table:
    """Some or all of the rows of `dataset`, which was read from `data`."""

    values: Floats
    dataset: Dataset
    data: Data

    @property
    def schema(self) -> Schema:
        return self.dataset.schema

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.dataset.columns

    @property
    def sample(self) -> Sample:
        return self.dataset.samples[0]

    @cached_property
    def form(self) -> Form:
        """The way back to the kind of container that the rows came in."""
        return find_form(self.data, self.sample, self.values)


@dataclass(frozen=True, eq=False)
class ScreenedTable(Table):
    """A table with a profile of each column. They hold for any part of its rows."""

    profiles: tuple[Profile, ...]

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(one.note for one in self.profiles if one.note)


def read_table(data: Data, *, ignore: Wanted = (), include: Wanted = ()) -> Table:
    """The rows in memory, with the timestamps, which a generator can imitate."""
    if isinstance(data, Table):
        return data
    data = as_frame(data, "data")

    def keep(_: str, is_timestamp: bool) -> bool:
        # An array's columns have no names, so its samples could not lack one.
        return is_timestamp or not is_tabular(data)

    read = open_data(
        [data], names=["data"], ignore=ignore, include=include, keep=keep, place="memory"
    )
    return Table(read.values, read, data)


def screen(table: Table, include: Wanted) -> ScreenedTable:
    """Profile each column. Those in `include`, and an array's, keep their real values."""
    if isinstance(table, ScreenedTable):
        return table
    is_named = is_tabular(table.data)
    levelled = [one.name for one in table.columns if one.kind == "category"]
    included = _names(table, include) if is_named else levelled
    profiles = [
        _by_name_and_shape(column, cells, zone, may_hide=is_named and column.name not in included)
        for column, cells, zone in zip_longest(table.columns, table.values.T, table.form.zones())
    ]
    keys_of_people = [
        *(cells for one, cells in zip(profiles, table.values.T, strict=True) if one.is_personal),
        *_other_keys(table),
    ]
    people = [one for one in map(_people, keys_of_people) if one is not None]
    profiles = [
        _by_rarity(one, cells, people, is_included=one.column.name in included)
        for one, cells in zip(profiles, table.values.T, strict=True)
    ]
    parts = {one.name: getattr(table, one.name) for one in fields(table)}
    return ScreenedTable(**parts, profiles=tuple(profiles))


def _names(table: Table, include: Wanted) -> list[str]:
    if not isinstance(table.sample, TableSample):
        return []
    names = table.sample.source.names
    return [names[key] for key in find_keys(names, include, "include")]


def _by_name_and_shape(
    column: Column, cells: Floats, zone: str | None, *, may_hide: bool
) -> Profile:
    distinct = np.unique(filled := cells[~np.isnan(cells)])
    profile = Profile(column, distinct, distinct[:0])
    if column.kind == "category":
        are_hidden = personal_levels(column) & may_hide
        hidden = np.flatnonzero(are_hidden).astype(float)
        return replace(profile, hidden=hidden, is_personal=bool(are_hidden.all()))
    if zone:
        are_days = not (packed_dates.unpacked(distinct, zone) % 86_400 + distinct % 1).any()
        return replace(profile, date_format=zone) if are_days else replace(profile, zone=zone)
    is_plain = column.kind == "number" and not column.origin and cells.dtype == np.float64
    if is_plain and (date_format := packed_dates.find_format(distinct)):
        return replace(profile, column=replace(column, kind="timestamp"), date_format=date_format)
    if may_hide and are_personal_numbers(column, distinct, len(filled)):
        return replace(profile, hidden=distinct, is_personal=True)
    return profile


def _by_rarity(
    profile: Profile, cells: Floats, people: list[Integers], *, is_included: bool
) -> Profile:
    """Add what follows from how few rows, or people, hold each value."""
    column, filled = profile.column, ~np.isnan(cells)
    is_category = column.kind == "category"
    values, places, counts = np.unique(profile.to_store(cells[filled]), False, True, True)
    holders = np.full(len(values), np.inf)
    for person in people:
        pairs = np.unique(person[filled] * len(values) + places)
        holders = np.minimum(holders, np.bincount(pairs % len(values), minlength=len(values)))
    are_someones = holders <= min(2, len(values) / SEVERAL)
    most = max(min(MOST_REPEATS, len(values) / 2), RARE_SHARE * len(places) * is_category)
    are_rare = counts <= most
    if profile.is_ordered and len(values) >= SEVERAL:
        digits = np.zeros(len(values))
        digits[~are_rare] = [_significant_digits(one) for one in values[~are_rare].tolist()]
        is_number = column.kind != "timestamp"
        are_someones |= (column.name in subjects.PEOPLES_FACTS) & (digits > 3)
        are_someones &= are_rare | (digits > 2)
        # So exact a number is a fingerprint. A still longer one was computed, as 1 / 3 is.
        are_rare |= is_number & (digits >= 6) & (digits <= 10) & (counts <= len(places) / 4)
    are_rare |= are_someones
    singles_out = _are_most(are_rare, counts)

    is_thing = subjects.is_impersonal(column.name) and not (values % 1).any()
    if is_category and singles_out and not (is_thing or is_included):
        profile = replace(profile, hidden=np.arange(float(len(column.levels))), is_personal=True)
    if len(profile.hidden):
        what = "has personal details or" if profile.is_personal else "has some personal details or"
        note = f"{column.name!r} {what} values that single out a few rows, which get stand-ins."
        return replace(profile, common=values, singles_out=profile.is_personal, note=note)
    if is_category or is_thing or is_included:
        rare = int(np.count_nonzero(are_rare | (counts <= len(places) / 100)))
        note = f"{column.name!r} is kept, though {rare:,} of its real values are rare."
        common = values if is_category or is_thing else values[counts > 1]
        is_key = not is_category and 2 * len(values) > len(places)
        return replace(profile, common=common, singles_out=is_key, note=note * (rare >= SEVERAL))
    return replace(
        profile,
        common=values[~are_rare | _are_months(column, values)],
        singles_out=singles_out,
        follows_people=_are_most(are_someones, counts),
    )


def _are_most(are_rare: NDArray[np.bool_], counts: Integers) -> bool:
    """Whether rare values fill two thirds of the cells, fillers aside."""
    entries = np.argsort(counts)[:-FILLERS]
    return len(counts) >= SEVERAL and bool(
        np.average(are_rare[entries], weights=counts[entries]) >= 2 / 3
    )


def _significant_digits(value: float) -> int:
    """None in a code such as 999999."""
    digits = f"{abs(value):.11e}".partition("e")[0].replace(".", "").rstrip("0")
    return len(digits) if digits.strip("9") else 0


def _are_months(column: Column, values: Floats) -> bool:
    """Whether dates are all a month's first day, or all its last, so that none nearby would do."""
    days = (to_floats(pc.day(packed_dates.moments(values + one))) for one in (0, 86_400))
    return column.kind == "timestamp" and any((one == 1).all() for one in days)


def _other_keys(table: Table) -> Iterator[Floats]:
    """Codes for each column that was set aside or ignored, and may tell people apart."""
    if not isinstance(table.sample, TableSample):
        return
    others = {one.name for one in table.schema.set_aside} - set(table.schema.identifiers)
    others |= {column.name for column in table.columns}
    for key, name in (source := table.sample.source).names.items():
        if name not in others and not subjects.is_impersonal(name):
            parts = [columns[key] for columns, _ in source.pieces([key])]
            if all(is_text(one) or pa.types.is_primitive(one.type) for one in parts):
                texts = pa.concat_arrays([one.cast(pa.large_string()) for one in parts])
                yield to_floats(texts.dictionary_encode().indices)


def _people(keys: Floats) -> Integers | None:
    """A number for each row's person, if there are several and they recur."""
    values, places = np.unique(keys, return_inverse=True)
    if not SEVERAL <= len(values) < len(keys):
        return None
    return np.where(np.isnan(keys), len(values) + np.arange(len(keys)), places)
