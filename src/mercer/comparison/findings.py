"""The ways in which a column can change, as numbers.

A new kind of finding is a subclass of `Finding` here, and a function in `report/findings.py`.
"""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple

from mercer.schema.schema import Column
lazy from mercer.report.findings import describe

Aspect = Literal["location", "spread", "shape", "unit", "rounding", "value", "levels", "blanks"]
Both = tuple[float, float]
"""A number in a, and in b."""


def in_words(part: object) -> str:
    """The text that report/ gives a finding, or another part of a result."""
    return describe(part)


derived: Any = cached_property
"""As the default of a field with `init=False`: a property that reprs and JSON show like a field."""


class Value(NamedTuple):
    """One value of a column: a number, a level's name, or None for a blank."""

    column: Column
    content: float | str | None


def decode(column: Column, code: float) -> Value:
    """What a number in a sample stands for. The column's other levels stay out of the result."""
    content: float | str | None = float(code)
    if math.isnan(code):
        content = None
    elif column.finite and not column.finite[0] <= code <= column.finite[1]:
        content = math.inf if code > column.finite[1] else -math.inf
    elif column.kind == "category":
        content = column.levels[int(code)]
    return Value(replace(column, levels=()), content)


@dataclass(frozen=True)
class Finding:
    """A change, with its z-score after allowing for the search that found it."""

    aspect: ClassVar[Aspect]
    z: float
    is_secondary: bool = field(default=False, kw_only=True)
    """It is about what another finding leaves unexplained, and so never comes first."""

    @property
    def change(self) -> Change:
        return Change(self.aspect, self)


@dataclass(frozen=True)
class Change:
    """One way in which a column changed. Its `text` is as in "median −25.1 → −26.5"."""

    aspect: Aspect
    text: str = field(default=derived(lambda change: in_words(change.finding)), init=False)
    finding: Finding = field(repr=False)


@dataclass(frozen=True)
class BlankChange(Finding):
    aspect = "blanks"
    shares: Both


@dataclass(frozen=True)
class ValueChange(Finding):
    aspect = "value"
    value: Value
    shares: Both


@dataclass(frozen=True)
class LevelChange(Finding):
    """The leading levels with one trend, and how many `more` have it."""

    aspect = "levels"
    trend: str
    """One of "grew", "shrank", "new" and "gone"."""
    levels: tuple[tuple[Value, Both], ...]
    more: int


@dataclass(frozen=True)
class LocationChange(Finding):
    """`scale` is the smaller of the two sides' spreads."""

    aspect = "location"
    column: Column
    statistic: Literal["median", "mean"]
    values: Both
    scale: float


@dataclass(frozen=True)
class SpreadChange(Finding):
    aspect = "spread"
    column: Column
    statistic: Literal["standard deviation", "interquartile range"]
    values: Both


@dataclass(frozen=True)
class RangeChange(Finding):
    """The shares in (low, high], where an end may be infinite. Ranges were tried `step` apart."""

    aspect = "shape"
    column: Column
    low: float
    high: float
    step: float
    shares: Both


@dataclass(frozen=True)
class ShapeChange(Finding):
    """The two sides still differ once each is centred and scaled."""

    aspect = "shape"


@dataclass(frozen=True)
class RoundingChange(Finding):
    aspect = "rounding"
    is_coarser: bool
    distinct_values: tuple[int, int]


@dataclass(frozen=True)
class UnitChange(Finding):
    """b is `factor` times a, plus `offset`. A known conversion has its two `units`."""

    aspect = "unit"
    match: Literal["conversion", "power of ten", "large factor", "small factor"]
    factor: float
    offset: float = 0.0
    units: tuple[str, ...] = ()
