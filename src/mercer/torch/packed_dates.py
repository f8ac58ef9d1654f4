"""Dates that are stored as something else: numbers such as 20241231, or a time zone's midnights.

A format is one of strftime's, or a zone's name.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mercer.inputs import Floats
from mercer.readers.arrow import Array, from_numpy, to_floats

DIGITS = {"%Y%m": 6, "%Y%m%d": 8, "%d%m%Y": 8, "%m%d%Y": 8}
DIGITS |= {"%Y%m%d%H": 10, "%Y%m%d%H%M": 12, "%Y%m%d%H%M%S": 14}
YEARS = [*range(1900, 2101), 9999]
"""Databases write 9999 for "never"."""
NO_DATE = 1e12
"""Codes such as 0 and 99999999 are held this many seconds before or after every date."""


def find_format(distinct: Floats) -> str | None:
    """The format in which each of these sorted numbers is a date or a code for none, if any."""
    for date_format, digits in DIGITS.items():
        dates = distinct[~np.isin(distinct, [-1, 0, 10**digits - 1])]
        if len(dates) >= 3 and 10 ** (digits - 2) <= dates[0] and dates[-1] < 10**digits:
            seconds = unpacked(dates, date_format)
            # Arrow reads 31 February as a day in March, which the way back shows.
            is_exact = np.array_equal(packed(seconds, date_format), dates)
            if is_exact and np.isin(to_floats(pc.year(moments(seconds))), YEARS).all():
                return date_format
    return None


def unpacked(numbers: Floats, date_format: str) -> Floats:
    """Seconds since 1970, by a clock with no zone; NaN for a blank."""
    if date_format not in DIGITS:
        return _seconds(pc.local_timestamp(moments(numbers, date_format)))
    texts = pc.ascii_lpad(_whole(numbers).cast(pa.string()), DIGITS[date_format], "0")
    seconds = _seconds(pc.strptime(texts, date_format, "s", error_is_null=True))
    no_date = np.where(numbers > 0, NO_DATE, numbers - NO_DATE)
    return np.where(np.isnan(seconds), no_date, seconds)


def packed(seconds: Floats, date_format: str) -> Floats:
    """The way back from `unpacked`."""
    if date_format not in DIGITS:
        options = {"ambiguous": "earliest", "nonexistent": "latest"}
        return _seconds(pc.assume_timezone(moments(seconds), date_format, **options))
    are_dates = np.abs(seconds) < NO_DATE
    dates = to_floats(pc.strftime(moments(np.where(are_dates, seconds, 0)), date_format))
    no_date = np.where(seconds > 0, 10 ** DIGITS[date_format] - 1, seconds + NO_DATE)
    return np.where(are_dates, dates, no_date)


def moments(seconds: Floats, zone: str | None = None) -> Array:
    """Seconds since 1970 as Arrow's timestamps."""
    return _whole(np.floor(seconds)).view(pa.timestamp("s", zone))


def _seconds(timestamps: Array) -> Floats:
    return to_floats(timestamps.view(pa.int64()))


def _whole(numbers: Floats) -> Array:
    array = from_numpy(np.nan_to_num(numbers).astype(np.int64))
    return pc.if_else(from_numpy(np.isnan(numbers)), pa.nulls(len(array), pa.int64()), array)
