"""A table's cells as the vectors that a network learns to make, and back.

There are two steps. Each column's `Profile` turns cells into stored values, in which packed dates
are seconds and personal numbers are ranks. The `Coding` turns those into a vector for each row.

A packed date is a number such as 20241231, or a midnight in some time zone. Its format is one of
strftime's, or the zone's name.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mercer.inputs import Floats
from mercer.readers.arrow import Array, from_numpy, to_floats
from mercer.schema.schema import Column
from mercer.torch.margins import Choice, Mask, Number

DATE_DIGITS = {"%Y%m": 6, "%Y%m%d": 8, "%d%m%Y": 8, "%m%d%Y": 8}
DATE_DIGITS |= {"%Y%m%d%H": 10, "%Y%m%d%H%M": 12, "%Y%m%d%H%M%S": 14}
YEARS = [*range(1900, 2101), 9999]  # databases write 9999 for "never"
NO_DATE = 1e12
"""Sentinels such as 0 and 99999999 are stored this many seconds before or after every date."""
FAR_DATE = 6e10
"""A date this many seconds from 1970, as in the years 1 and 9999, is a sentinel too."""


@dataclass(frozen=True, eq=False)
class Profile:
    """How a column is stored, and which of its values a generator may repeat.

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
    """Each value has few rows, so to look other columns up by it would copy those rows."""
    follows_people: bool = False
    """Each value is one person's, as an income is in a table of orders."""
    note: str = ""

    @property
    def is_ordered(self) -> bool:
        return self.column.kind != "category" and not self.is_personal

    def are_common(self, stored: Floats) -> Mask:
        """Which of these values are `common`, as infinities and sentinel dates always are."""
        low, high = self.column.finite or (-np.inf, np.inf)
        are_sentinels = (np.abs(stored) >= FAR_DATE) & (self.column.kind == "timestamp")
        return np.isin(stored, self.common) | (stored < low) | (stored > high) | are_sentinels

    def to_store(self, cells: Floats) -> Floats:
        if self.date_format:
            return unpack_dates(cells, self.date_format)
        if self.is_personal and self.column.kind != "category":
            return np.where(np.isnan(cells), np.nan, self.hidden.searchsorted(cells))
        return cells


@dataclass
class Coding:
    """A vector has one coordinate for each of `numbers`, then a one-hot span for each of `choices`.

    A column of numbers with blanks has both: its choice is between 0 and a blank.
    """

    numbers: list[Number]
    choices: list[Choice]

    @classmethod
    def fit(cls, values: Floats, profiles: Sequence[Profile]) -> tuple[Self, Floats]:
        """The coding, which decodes to stored values, and the rows' vectors."""
        numbers, choices, coordinates, indicators = [], [], [], []
        for at, profile in enumerate(profiles):
            cells = values[:, at].astype(np.float64)
            filled, stored = ~np.isnan(cells), profile.to_store(cells)
            is_number = profile.column.kind != "category" and len(np.unique(cells[filled])) > 2
            if is_number:
                numbers.append(Number.fit(at, stored[filled], profile.are_common))
                coordinates.append(np.zeros(len(cells), np.float32))
                coordinates[-1][filled] = Number.encode(cells[filled])
            if not is_number or not filled.all():
                choice, options = Choice.fit(at, cells * 0 if is_number else stored)
                choices.append(choice)
                indicators.append(np.eye(choice.options, dtype=np.float32)[options])
        return cls(numbers, choices), np.column_stack(coordinates + indicators)

    @property
    def spans(self) -> list[tuple[Choice, slice]]:
        """Each choice, with the place of its options in a vector."""
        edges = accumulate((one.options for one in self.choices), initial=len(self.numbers))
        return list(zip(self.choices, (slice(*ends) for ends in pairwise(edges)), strict=True))

    def margin(self, column: int) -> Number | Choice:
        """The distribution of a column's filled cells."""
        margins: list[Number | Choice] = [*self.numbers, *self.choices]
        return next(one for one in margins if one.column == column)

    def calibrate(self, outputs: Floats) -> None:
        """From many outputs of the trained network, give every column its real distribution."""
        filled = {}
        for choice, span in self.spans:
            chosen = choice.choose(outputs[:, span], calibrate=True)
            filled[choice.column] = ~np.isnan(choice.values[chosen])
        for at, number in enumerate(self.numbers):
            number.calibrate(outputs[filled.get(number.column, slice(None)), at])

    def decode(self, outputs: Floats, rng: np.random.Generator) -> Floats:
        """The stored values, with NaN for a blank."""
        width = len({one.column for one in self.numbers} | {one.column for one in self.choices})
        values = np.zeros((len(outputs), width))
        for choice, span in self.spans:
            values[:, choice.column] = choice.decode(outputs[:, span], rng)
        for at, number in enumerate(self.numbers):
            values[:, number.column] += number.decode(outputs[:, at])
        return values


def find_date_format(distinct: Floats) -> str | None:
    """The format in which each of these sorted numbers is a date or a sentinel, if any."""
    for date_format, digits in DATE_DIGITS.items():
        dates = distinct[~np.isin(distinct, [-1, 0, 10**digits - 1])]
        if len(dates) >= 3 and 10 ** (digits - 2) <= dates[0] and dates[-1] < 10**digits:
            seconds = unpack_dates(dates, date_format)
            # Arrow reads 31 February as a day in March, which a round trip shows.
            is_exact = np.array_equal(pack_dates(seconds, date_format), dates)
            if is_exact and np.isin(date_part(seconds, "year"), YEARS).all():
                return date_format
    return None


def unpack_dates(numbers: Floats, date_format: str) -> Floats:
    """Seconds since 1970, by a clock with no zone; NaN for a blank."""
    if date_format not in DATE_DIGITS:
        return to_floats(pc.local_timestamp(_timestamps(numbers, date_format)).view(pa.int64()))
    texts = pc.ascii_lpad(_integers(numbers).cast(pa.string()), DATE_DIGITS[date_format], "0")
    seconds = to_floats(pc.strptime(texts, date_format, "s", error_is_null=True).view(pa.int64()))
    sentinels = np.where(numbers > 0, NO_DATE, numbers - NO_DATE)
    return np.where(np.isnan(seconds), sentinels, seconds)


def pack_dates(seconds: Floats, date_format: str) -> Floats:
    """The inverse of `unpack_dates`."""
    if date_format not in DATE_DIGITS:
        options = {"ambiguous": "earliest", "nonexistent": "latest"}
        zoned = pc.assume_timezone(_timestamps(seconds), date_format, **options)
        return to_floats(zoned.view(pa.int64()))
    are_dates = np.abs(seconds) < NO_DATE
    dates = to_floats(pc.strftime(_timestamps(np.where(are_dates, seconds, 0)), date_format))
    sentinels = np.where(seconds > 0, 10 ** DATE_DIGITS[date_format] - 1, seconds + NO_DATE)
    return np.where(are_dates, dates, sentinels)


def date_part(seconds: Floats, part: str | None, zone: str | None = None) -> Floats:
    """The weekday, month or the like, by its name in Arrow. Without one, the values themselves."""
    return to_floats(pc.call_function(part, [_timestamps(seconds, zone)])) if part else seconds


def _timestamps(seconds: Floats, zone: str | None = None) -> Array:
    return _integers(np.floor(seconds)).view(pa.timestamp("s", zone))


def _integers(numbers: Floats) -> Array:
    array = from_numpy(np.nan_to_num(numbers).astype(np.int64))
    return pc.if_else(from_numpy(np.isnan(numbers)), pa.nulls(len(array), pa.int64()), array)
