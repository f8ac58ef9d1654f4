"""Findings in words: one function for each kind, and for each labelled part of a result."""

import math
from functools import singledispatch

from mercer.comparison import findings
from mercer.comparison.result import Axis, ColumnResult, OtherLevels, PairResult, Term
from mercer.report.numbers import digits_to_show, figure, moved, percent, quantity, shares_moved
from mercer.report.text import shortened
from mercer.schema.schema import Column


@singledispatch
def describe(part: object) -> str:
    """The text of a finding, a value, a column's result or a pair's."""
    raise TypeError(f"a {type(part).__name__} has no wording")


@describe.register
def _column(column: ColumnResult) -> str:
    if column.changed and not column.changes:
        return "a change too small to describe from a sample of the rows"
    return "; ".join(change.text for change in column.changes)


@describe.register
def _blanks(change: findings.BlankChange) -> str:
    return f"blank {shares_moved(*change.shares)}"


@describe.register
def _one_value(change: findings.ValueChange) -> str:
    return f"equal to {describe(change.value)}: {shares_moved(*change.shares)}"


@describe.register
def _levels(change: findings.LevelChange) -> str:
    listed = []
    for level, shares in change.levels:
        name = describe(level) if level.column.kind == "boolean" else f"“{describe(level)}”"
        listed.append(f"{name} {shares_moved(*shares) if all(shares) else percent(sum(shares))}")
    more = f" and {change.more:,} more" if change.more else ""
    return f"{change.trend}: {', '.join(listed)}{more}"


@describe.register
def _location(change: findings.LocationChange) -> str:
    name = f"the others' {change.statistic}" if change.is_secondary else change.statistic
    return f"{name} {moved(change.column, *change.values, scale=change.scale)}"


@describe.register
def _spread(change: findings.SpreadChange) -> str:
    name = f"the others' {change.statistic}" if change.is_secondary else change.statistic
    # A spread has no origin, and that of timestamps is a duration.
    span = Column(change.column.name, "number" if change.column.kind == "number" else "duration")
    return f"{name} {moved(span, *change.values)}"


@describe.register
def _range(change: findings.RangeChange) -> str:
    def end(value: float) -> str:
        return quantity(change.column, value, digits_to_show(value, value + change.step))

    before, after = change.shares
    if math.isinf(change.low):
        where = f"up to {end(change.high)}"
    elif math.isinf(change.high):
        where = f"above {end(change.low)}"
    elif min(before, after) > 0.5:
        before, after = 1 - before, 1 - after
        where = f"outside {end(change.low)} to {end(change.high)}"
    else:
        where = f"between {end(change.low)} and {end(change.high)}"
    return f"shape: {shares_moved(before, after)} {where}"


@describe.register
def _shape(change: findings.ShapeChange) -> str:
    return "the shape changed too"


@describe.register
def _rounding(change: findings.RoundingChange) -> str:
    word, (before, after) = "coarser" if change.is_coarser else "finer", change.distinct_values
    return f"{word} rounding: {before:,} → {after:,} distinct values"


@describe.register
def _unit(change: findings.UnitChange) -> str:
    factor, digits = change.factor, 2 if change.match == "large factor" else 3
    times = f"×{figure(factor, digits)}" if factor > 1 else f"÷{figure(1 / factor, digits)}"
    if change.match == "conversion":
        times = "" if change.offset else f"{times}, "
        return f"unit changed? {times}as from {change.units[0]} to {change.units[1]}"
    if change.match == "small factor":
        return f"scaled by about {figure(factor, 2)}"
    return f"unit changed? {'about ' if change.match == 'large factor' else ''}{times}"


@describe.register
def _pair(pair: PairResult) -> str:
    what = "correlation of {} with {}:".format(*map(_term, pair.terms, pair.names, strict=True))
    if all(term.kind == "rank" for term in pair.terms):
        what = "rank correlation"
    before, after = pair.correlations
    decimals = 2 if abs(after - before) >= 0.03 else 3
    return f"{what} " + f"{before:z.{decimals}f} → {after:z.{decimals}f}".replace("-", "−")


def _term(term: Term, column: str) -> str:
    if term.kind == "level":
        return f"“{shortened(term.level)}”"
    return column if term.kind == "rank" else f"{term.kind} {column}"


@describe.register
def _value(value: findings.Value) -> str:
    column, content = value
    if content is None:
        return "blank"
    if isinstance(content, str):
        return shortened(content)
    if math.isinf(content):
        return "infinity" if content > 0 else "−infinity"
    if column.kind == "boolean":
        return "true" if content else "false"
    return quantity(column, content, 3 if column.kind == "duration" else 7)


@describe.register
def _other_levels(others: OtherLevels) -> str:
    return f"{others.levels:,} more"


@describe.register
def _axis(axis: Axis) -> str:
    if axis.column is None:
        return f"principal component {axis.component + 1}"
    return f"log₁₀ {axis.column}" if axis.logarithmic else axis.column
