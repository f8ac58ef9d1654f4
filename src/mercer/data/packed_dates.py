"""Dates that are stored as whole numbers, such as 20241231."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mercer.data.buffers import Array, from_numpy, to_floats
from mercer.inputs import Floats

DIGITS = {"%Y%m": 6, "%Y%m%d": 8, "%d%m%Y": 8, "%m%d%Y": 8}
DIGITS |= {"%Y%m%d%H": 10, "%Y%m%d%H%M": 12, "%Y%m%d%H%M%S": 14}
YEARS = [*range(1900, 2101), 9999]
"""Databases write 9999 for "never"."""


def find_format(distinct: Floats) -> str | None:
    """The format in which each of these sorted numbers is a date, if there is one."""
    if len(distinct) < 3 or (distinct % 1).any():
        return None
    for date_format, digits in DIGITS.items():
        if 10 ** (digits - 2) <= distinct[0] and distinct[-1] < 10**digits:
            seconds = unpacked(distinct, date_format)
            # Arrow reads 31 February as a day in March, which the way back shows.
            is_exact = np.array_equal(packed(seconds, date_format), distinct)
            if is_exact and np.isin(to_floats(pc.year(moments(seconds))), YEARS).all():
                return date_format
    return None


def unpacked(numbers: Floats, date_format: str) -> Floats:
    """Seconds since 1970; NaN for a blank, and for a number that is no date."""
    texts = pc.ascii_lpad(_whole(numbers).cast(pa.string()), DIGITS[date_format], "0")
    return to_floats(pc.strptime(texts, date_format, "s", error_is_null=True).view(pa.int64()))


def packed(seconds: Floats, date_format: str) -> Floats:
    """The way back from `unpacked`."""
    return to_floats(pc.strftime(moments(seconds), date_format))


def moments(seconds: Floats) -> Array:
    """Seconds since 1970 as Arrow's timestamps."""
    return _whole(np.floor(seconds)).view(pa.timestamp("s"))


def _whole(numbers: Floats) -> Array:
    array = from_numpy(np.nan_to_num(numbers).astype(np.int64))
    return pc.if_else(from_numpy(np.isnan(numbers)), pa.nulls(len(array), pa.int64()), array)
