"""Numbers as a person would write them, with the digits that it takes to show a change."""

import math
from decimal import Decimal

import numpy as np

from mercer.schema.schema import Column

DAY = 86_400
DATE_DIGITS = 5  # significant digits of the seconds since 1970 that fix the day
TIME_UNITS = [(DAY, "days"), (3_600, "h"), (60, "min")]


def figure(value: float, digits: int = 3, *, finest: float = 0.0) -> str:
    """All of the whole part, and so many significant digits, but none worth less than `finest`.

    Examples
    --------
    >>> figure(-25.137), figure(4207.3), figure(2.0), figure(2.001), figure(3.1e-7)
    ('−25.1', '4,207', '2', '2.00', '3.1e−07')
    """
    size = max(abs(value), finest * 10.0 ** (digits - 1))
    if size and not 1e-4 <= size < 1e15:
        return f"{value:.{digits}g}".replace("-", "−")
    decimals = max(0, digits - 1 - _exponent(size or 1))
    text = f"{value:z,.{decimals}f}"
    is_exact = math.isclose(round(value, decimals), value, rel_tol=10.0 ** -max(digits, 7))
    return (text.rstrip("0").rstrip(".") if decimals and is_exact else text).replace("-", "−")


def digits_to_show(before: float, after: float, fewest: int = 3) -> int:
    """Enough digits that the last one is worth at most a third of the change."""
    if before == after:
        return fewest
    first = _exponent(max(abs(before), abs(after)))
    return min(max(first - _exponent(abs(after - before) / 3) + 1, fewest), 16)


def quantity(
    column: Column, value: float, digits: int = 3, *, size: float | None = None, finest: float = 0.0
) -> str:
    """A number in its column's own units. A duration takes the unit that suits `size`."""
    if column.kind == "timestamp":
        moment = np.datetime64(round(value), "s")
        is_date = value % DAY == 0 or digits <= DATE_DIGITS
        return np.datetime_as_string(moment, "D" if is_date else "s").replace("T", " ")
    if column.origin:
        exact = column.origin + Decimal(float(value))
        return f"{exact:,.{2 if value % 1 else 0}f}".replace("-", "−")
    if column.kind != "duration":
        return figure(value, digits, finest=finest)
    seconds, unit = time_unit(abs(value) if size is None else size)
    return f"{figure(value / seconds, digits, finest=finest / seconds)} {unit}"


def time_unit(size: float) -> tuple[int, str]:
    """The seconds in the unit that suits a duration of this size, and its name."""
    return next((unit for unit in TIME_UNITS if size >= 2 * unit[0]), (1, "s"))


def moved(column: Column, before: float, after: float, *, scale: float = 0.0) -> str:
    """Two numbers with an arrow between. Digits far below both the change and `scale` are dropped.

    Examples
    --------
    >>> moved(Column("depth"), 1000.012, 1000.047), moved(Column("z"), 0.00031, 0.302, scale=1.3)
    ('1,000.01 → 1,000.05', '0.00 → 0.30')
    """
    digits, finest = digits_to_show(before, after), min(scale / 100, abs(after - before) / 3)
    size = min(abs(before), abs(after)) or max(abs(before), abs(after))
    both = (quantity(column, value, digits, size=size, finest=finest) for value in (before, after))
    return " → ".join(both)


def percent(share: float, decimals: int = 0) -> str:
    """A share that shows as 0% or 100% only if it is."""
    if share in (0, 1):
        return f"{share:.0%}"
    nearest = min(share, 1 - share)
    return f"{share:.{max(decimals, -2 - _exponent(nearest))}%}"


def shares_moved(before: float, after: float) -> str:
    """Two shares with an arrow between.

    Examples
    --------
    >>> shares_moved(0.109, 0), shares_moved(0.2002, 0.2041), shares_moved(0, 0.0003)
    ('11% → 0%', '20.0% → 20.4%', '0% → 0.03%')
    """
    gap = abs(after - before) if min(before, after) > 0 else 0
    decimals = max(0, -2 - _exponent(gap / 3)) if gap else 0
    return f"{percent(before, decimals)} → {percent(after, decimals)}"


def rounded(value: float, digits: int) -> float:
    """A positive `value` to so many significant digits."""
    return round(value, digits - 1 - _exponent(value))


def _exponent(value: float) -> int:
    return math.floor(math.log10(value))
