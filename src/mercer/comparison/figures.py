"""Numbers as a person would write them, with the digits that it takes to show a change."""

import numpy as np

from mercer.data.sample import Column

LONGEST_LABEL = 40
TIME_UNITS = [(172_800, 86_400, "days"), (7_200, 3_600, "h"), (120, 60, "min"), (1, 1, "s")]


def figure(value: float, digits: int = 3) -> str:
    """So many significant digits, and all of the whole part.

    Examples
    --------
    >>> figure(-25.137), figure(4207.3), figure(2.0), figure(3.1e-7)
    ('−25.1', '4,207', '2', '3.1e−07')
    """
    if value and not 1e-4 <= abs(value) < 1e15:
        return f"{value:.{digits}g}".replace("-", "−")
    decimals = max(0, digits - 1 - int(np.floor(np.log10(abs(value) or 1))))
    text = f"{value + 0.0:,.{decimals}f}"
    return (text.rstrip("0").rstrip(".") if decimals else text).replace("-", "−")


def digits_to_show(before: float, after: float, fewest: int = 3) -> int:
    """Enough digits that the last one is worth at most a third of the change."""
    if before == after:
        return fewest
    first = np.floor(np.log10(max(abs(before), abs(after))))
    return int(np.clip(first - np.floor(np.log10(abs(after - before) / 3)) + 1, fewest, 16))


def quantity(column: Column, value: float, digits: int = 3, *, size: float | None = None) -> str:
    """A number in its column's own units. A duration takes the unit that suits `size`."""
    if column.kind != "duration":
        return figure(value, digits)
    size = abs(value) if size is None else size
    seconds, unit = next((unit[1:] for unit in TIME_UNITS if size >= unit[0]), (1, "s"))
    return f"{figure(value / seconds, digits)} {unit}"


def moved(column: Column, before: float, after: float, *, scale: float = 0.0) -> str:
    """Two numbers with an arrow between. Digits far below both the change and `scale` are dropped.

    Examples
    --------
    >>> moved(Column("depth"), 1000.012, 1000.047)
    '1,000.01 → 1,000.05'
    """
    digits = digits_to_show(before, after)
    if finest := min(scale / 100, abs(after - before) / 3):
        before, after = (round(one, -int(np.floor(np.log10(finest)))) for one in (before, after))
    size = min(abs(before), abs(after)) or max(abs(before), abs(after))
    return " → ".join(quantity(column, value, digits, size=size) for value in (before, after))


def percent(share: float, decimals: int = 0) -> str:
    """A share that shows as 0% or 100% only if it is."""
    if share in (0, 1):
        return f"{share:.0%}"
    nearest = min(share, 1 - share)
    return f"{share:.{max(decimals, -2 - int(np.floor(np.log10(nearest))))}%}"


def shares_moved(before: float, after: float) -> str:
    """Two shares with an arrow between.

    Examples
    --------
    >>> shares_moved(0.109, 0), shares_moved(0.2002, 0.2041), shares_moved(0, 0.0003)
    ('11% → 0%', '20.0% → 20.4%', '0% → 0.03%')
    """
    gap = abs(after - before) if 0 < min(before, after) else 0
    decimals = max(0, -2 - int(np.floor(np.log10(gap / 3)))) if gap else 0
    return f"{percent(before, decimals)} → {percent(after, decimals)}"


def cell(column: Column, value: float) -> str:
    """One value of a column."""
    if np.isnan(value):
        return "blank"
    if column.kind == "category":
        return shortened(column.levels[int(value)])
    return str(bool(value)).lower() if column.kind == "boolean" else quantity(column, value, 7)


def shortened(text: str, most: int = LONGEST_LABEL) -> str:
    """`text` without its middle, if it is long: names often differ at their ends alone."""
    return text if len(text) <= most else f"{text[: most * 2 // 3]}…{text[1 - most // 3 :]}"
