"""A comparison as HTML: a page that stands alone, or a fragment for a notebook. No scripts.

The templates draw the charts. Places in them are percentages of a chart, from its top left.
"""

import base64
import io
from functools import cache
from pathlib import Path

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

import mercer
from mercer.comparison.result import ColumnResult, Comparison, Distribution, RowMap
from mercer.report import wording
from mercer.report.numbers import digits_to_show, figure, percent, quantity, time_unit
from mercer.report.text import printable, shortened
from mercer.schema.schema import Column

THUMBNAIL = 144, 144
SHADES = np.array([-1.0, -0.55, -0.2, 0.2, 0.55, 1.0])
"""The witness's values at which its colour changes."""

Marks = list[tuple[float, str]]
"""Places along an axis, each with its label."""


def as_page(result: Comparison) -> str:
    """A whole document, which loads nothing from anywhere."""
    return _templates().get_template("page.html").render(result=result)


def as_fragment(result: Comparison) -> str:
    """The report alone, with styles that touch nothing around it."""
    return _templates().get_template("report.html").render(result=result)


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("mercer.report"),
        autoescape=True,
        finalize=_as_text,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(wording=wording, version=mercer.__version__, shortened=shortened)
    templates.globals.update(bars=_bars, outlines=_histogram, dots=_scatter, thumbnail=_thumbnail)
    templates.filters["on_gauge"] = _on_gauge
    return templates


def _as_text(value: object) -> object:
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _thumbnail(folder: str, name: str) -> str | None:
    """A small copy of an image as a data URL, if its folder is at hand and it can be read."""
    try:
        from mercer.features.images import decode_image

        # A name from a feature file must not lead out of the folder.
        if Path(name).anchor or ".." in Path(name).parts:
            return None
        image = decode_image(Path(folder, name).read_bytes(), name)
    except ImportError, OSError, ValueError:
        return None
    image.thumbnail(THUMBNAIL)
    image.save(encoded := io.BytesIO(), "JPEG", quality=75)
    return f"data:image/jpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}"


def _on_gauge(auc: float) -> float:
    """An AUC's place on a scale from 0.5 to 1."""
    return round(max(200 * auc - 100, 0), 1)


def _bars(distribution: Distribution) -> list[tuple[str, Marks]]:
    """Each level's label, or that of the blanks beside a histogram, and where its two bars end."""
    shares = distribution.shares[:, distribution.shares.shape[1] - len(distribution.labels) :]
    longest = shares.max() if distribution.edges is None else 1.0
    return [
        (label, [(round(100 * one / longest, 1), percent(one, int(one < 0.1))) for one in both])
        for label, both in zip(distribution.labels, shares.T, strict=True)
    ]


def _histogram(column: ColumnResult) -> tuple[list[str], Marks]:
    """An SVG path for each side of a numeric column, and the ticks."""
    drawn = column.distribution
    if drawn is None or drawn.edges is None:
        return [], []
    shares = drawn.shares[:, : len(drawn.edges) - 1]
    rights = np.linspace(0, 100, len(drawn.edges))[1:]
    paths = [
        "M0 100"
        + "".join(map("V{:.1f}H{:.1f}".format, 100 - 97 * side, rights, strict=True))
        + "V100"
        for side in shares / shares.max()
    ]
    low, high = drawn.edges[[0, -1]]
    if not drawn.logarithmic:
        return paths, _ticks(low, high, Column(column.name, column.kind, origin=drawn.origin))
    low, high = np.log10([low, high])
    powers = np.arange(np.ceil(low), high, np.ceil((high - low) / 5))
    return paths, [(round(100 * (one - low) / (high - low), 1), figure(10**one)) for one in powers]


def _scatter(rows: RowMap) -> tuple[list[list[str]], list[Marks]]:
    """For each side, an SVG path of dots for each shade; and each axis's ticks."""
    # Both sides share the axes, and the few farthest rows are drawn at the edge.
    low, high = np.quantile(np.concatenate(rows.points)[:, :2], [0.002, 0.998], axis=0)
    margin = np.where(high > low, (high - low) / 20, 1)
    low, high = low - margin, high + margin
    paths = []
    for points in rows.points:
        across, up = np.clip(100 * (points[:, :2] - low) / (high - low), 1, 99).T
        dots = np.array([f"M{x:.1f} {100 - y:.1f}h0" for x, y in zip(across, up, strict=True)])
        shades = np.digitize(points[:, 2], SHADES)
        paths.append(["".join(dots[shades == shade]) for shade in range(len(SHADES) + 1)])
    return paths, list(map(_ticks, low, high, map(Column, rows.axes), strict=True))


def _ticks(low: float, high: float, column: Column) -> Marks:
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
        (round(place, 1), quantity(column, one, digits, size=size))
        for one, place in places.items()
        if 3 < place < 97
    ]
