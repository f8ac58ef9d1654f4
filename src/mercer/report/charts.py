"""Where the marks of the page's charts go. Places are percentages of a chart, from its top left."""

from typing import NamedTuple

import numpy as np

from mercer.comparison.result import ColumnResult, Distribution, RowMap
from mercer.report.numbers import digits_to_show, figure, percent, quantity, time_unit
from mercer.schema.schema import Column

SHADES = np.array([-1.0, -0.55, -0.2, 0.2, 0.55, 1.0])
"""The witness's values at which its colour changes."""


class Tick(NamedTuple):
    place: float
    label: str


class Bar(NamedTuple):
    """A label's width and share, for each side."""

    label: str
    sides: list[tuple[float, str]]


class Histogram(NamedTuple):
    """An SVG path for each side."""

    paths: list[str]
    ticks: list[Tick]
    is_logarithmic: bool


class Scatter(NamedTuple):
    """For each side, an SVG path of dots for each shade; then each axis's name and ticks."""

    paths: list[list[str]]
    axes: list[tuple[str, list[Tick]]]


def on_gauge(auc: float) -> float:
    """An AUC's place on a scale from 0.5 to 1."""
    return round(max(200 * auc - 100, 0), 1)


def bars(distribution: Distribution) -> list[Bar]:
    """The shares of the levels, or of the blanks beside a histogram."""
    shares = distribution.shares[:, distribution.shares.shape[1] - len(distribution.labels) :]
    longest = shares.max() if distribution.edges is None else 1.0
    return [
        Bar(label, [(round(100 * one / longest, 1), percent(one, int(one < 0.1))) for one in both])
        for label, both in zip(distribution.labels, shares.T, strict=True)
    ]


def histogram(column: ColumnResult) -> Histogram | None:
    """A numeric column's two outlines."""
    drawn = column.distribution
    if drawn is None or drawn.edges is None:
        return None
    shares = drawn.shares[:, : len(drawn.edges) - 1]
    rights = np.linspace(0, 100, len(drawn.edges))[1:]
    paths = [
        "M0 100" + "".join(map("V{:.1f}H{:.1f}".format, 100 - 97 * side, rights)) + "V100"
        for side in shares / shares.max()
    ]
    low, high = drawn.edges[[0, -1]]
    if not drawn.logarithmic:
        scale = Column(column.name, column.kind, origin=drawn.origin)
        return Histogram(paths, _ticks(low, high, scale), False)
    low, high = np.log10([low, high])
    powers = np.arange(np.ceil(low), high, np.ceil((high - low) / 5))
    ticks = [Tick(round(100 * (one - low) / (high - low), 1), figure(10**one)) for one in powers]
    return Histogram(paths, ticks, True)


def scatter(rows: RowMap) -> Scatter:
    """Both sides on the same axes. The few farthest rows are drawn at the edge."""
    low, high = np.quantile(np.concatenate(rows.points)[:, :2], [0.002, 0.998], axis=0)
    margin = np.where(high > low, (high - low) / 20, 1)
    low, high = low - margin, high + margin
    paths = []
    for points in rows.points:
        across, up = np.clip(100 * (points[:, :2] - low) / (high - low), 1, 99).T
        dots = np.array([f"M{x:.1f} {100 - y:.1f}h0" for x, y in zip(across, up, strict=True)])
        shades = np.digitize(points[:, 2], SHADES)
        paths.append(["".join(dots[shades == shade]) for shade in range(len(SHADES) + 1)])
    ends = zip(rows.axes, low, high, strict=True)
    return Scatter(paths, [(name, _ticks(start, end, Column(name))) for name, start, end in ends])


def _ticks(low: float, high: float, column: Column) -> list[Tick]:
    """Up to five round numbers between the ends, or fewer if they are long."""
    is_timestamp, size = column.kind == "timestamp", max(abs(low), abs(high))
    unit = 1 if column.kind == "number" else time_unit(high - low if is_timestamp else size)[0]
    power = unit * 10 ** (np.floor(np.log10((high - low) / unit)) - [1, 0])
    steps = np.append(np.outer(power, [1, 2, 5]), 10 * power[1])
    are_long = size >= 1e7 or is_timestamp or column.origin
    step = steps[(high - low) / steps <= (2.5 if are_long else 5)][0]
    digits = digits_to_show(size, size + step)
    places = {
        one: float(100 * (one - low) / (high - low))
        for one in step * np.arange(np.ceil(low / step), high / step)
    }
    return [
        Tick(round(place, 1), quantity(column, one, digits, size=size))
        for one, place in places.items()
        if 3 < place < 97
    ]
