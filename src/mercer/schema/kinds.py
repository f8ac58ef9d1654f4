"""Infer a column's type from its name and pooled values alone, so that a test stays exact."""

import re
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from mercer.inputs import EXACT, floats_would_merge
from mercer.readers.cells import (
    PLACEHOLDERS,
    QUANTITIES,
    Quantity,
    label_order,
    level_key,
    read_cell,
)
from mercer.readers.selection import Keep, listed
from mercer.schema.rules import Rule
from mercer.schema.schema import Column
from mercer.schema.survey import FEW, MAX_LEVELS, Tally

# Unix time in s, ms, µs and ns, from 1990 to 2100: its range, 1970, and one step in seconds.
EPOCHS = [(6.3e8 * 1000**k, 4.1e9 * 1000**k, 0.0, 1000.0**-k) for k in range(4)]
SPREADSHEET_DAYS = (20_000, 73_000, 25_569.0, 86_400.0)

STRAY_SHARE = 0.05
"""Up to this share of odd cells are taken for typos, and leave a column numeric."""
SEVERAL = 10
"""Up to this many distinct values look like a set of codes, and not like a measurement."""
NESTED = "a column of lists, records or bytes"
TIMESTAMP = "a timestamp"
IDENTIFIER = "an identifier"
TOO_MANY_LEVELS = f"an identifier or free text, with over {MAX_LEVELS:,} distinct values"


# What a column's name suggests. Its values must bear that out before it is set aside.
NUMBERED_THINGS = (
    "sample|serial|row|record|line|case|order|invoice|ticket|account|customer|client|user|patient"
    "|subject|participant|respondent|student|employee|member|policy|claim|transaction|item|product"
    "|session|phone|card|reference|ref|sequence|seq|obs|observation|entry|tracking|registration"
)
IDENTIFIER_NAME = re.compile(
    r"(.* )?(id|uid|uuid|guid|identifier)|id .*"
    rf"|(.* )?({NUMBERED_THINGS}) ?(id|number|num|no|nr|#|key|index)|s[lr]? no"
    r"|index|idx|key|pk|row|row ?names|serial|seq|no|nr|#|unnamed 0( \d+)?|level 0"
)
PEOPLE = re.compile(
    r"(customer|client|user|patient|subject|participant|respondent|student|employee|member|person"
    r"|individual|household|visitor)( ?(id|number|num|no|nr|key|name|code))?"
)
UNIT_NAME = re.compile(
    r"(account|family|firm|company|school|clinic|animal|session|sensor|device|machine|station"
    r"|ticker|series)( name| code)?"
)
CLOCK_NAME = re.compile(
    r"(t|time|elapsed|date|second|minute|hour|day|week|month|quarter|year|period|step|epoch|tick)s?"
    r"( (index|number|no|s|ms|seconds))?"
)
FREE_TEXT = re.compile(r"(.* )?(comment|note|remark|description|message|text|feedback|review)s?")
TIME = re.compile(r"\b(date|time|timestamp|datetime|epoch|ts|dt|created|updated|at$)\b")
TIME_TAKEN = re.compile(r"\b(elapsed|duration|response|latency|cpu|wall|total)\b")


@dataclass(frozen=True)
class Decision:
    """How a column is read. One set aside has a `reason`, and a rule only if a timestamp."""

    name: str
    rule: Rule | None = None
    notes: tuple[str, ...] = ()
    reason: str | None = None

    @property
    def is_identifier(self) -> bool:
        return self.reason in (IDENTIFIER, TOO_MANY_LEVELS)


def read_as(key: str, name: str, tally: Tally) -> Decision:
    """A rule for a column of numbers, booleans, durations or timestamps, and none for text."""
    counts, filled = tally.meanings, tally.meanings.total()
    if tally.overflows or tally.categorical or tally.nested or (tally.words and not filled):
        return Decision(name)
    booleans = counts["boolean"]
    if booleans and booleans + counts["number"] == filled and tally.distinct <= {0, 1}:
        words = sorted(tally.words)
        return Decision(name, Rule(key, Column(name, "boolean"), "boolean", spellings=tuple(words)))
    meaning, epoch = _meaning(name, tally)
    unit = min(tally.units, key=lambda one: (-tally.units[one], one), default="")
    other_units = tally.units.total() - tally.units[unit] if meaning == "number" else 0
    strays = filled - counts[meaning] - (counts["number"] if epoch else 0)
    words = sorted(word for word in tally.words if word.casefold() not in PLACEHOLDERS)
    odd = strays + other_units
    are_rare = 2 * odd < filled and (meaning != "number" or odd <= max(2, STRAY_SHARE * filled))
    # A few words may often stand in for a measurement, as "not tested" does.
    are_codes = odd == counts["word"] and len(words) <= SEVERAL < tally.variety
    if odd and not (are_rare or are_codes or _is_measured(tally)):
        examples = listed(words or sorted(tally.units), 3) or "dates or durations"
        note = f"{name!r} mixes numbers with {examples}, so it is read as text."
        return Decision(name, None, (note,) if 2 * counts["number"] >= filled else ())
    if meaning == "number" and _loses_digits(tally):
        note = f"{name!r} has numbers too long and too far apart for a float; it is read as text."
        return Decision(name, None, (note,))
    notes = []
    if strays:
        such = f", such as {listed(words, 3)}," if words else ""
        notes.append(
            f"{strays:,} stray cell(s) among the {meaning}s of {name!r}{such} count as blank."
        )
    if other_units:
        notes.append(
            f"{name!r} mixes the units {listed(sorted(tally.units), 3)}; "
            f"{other_units:,} cell(s) that are not in {unit!r} count as blank."
        )
    if tally.infinite:
        notes.append(f"Infinite values of {name!r} count as lying just beyond its finite ones.")
    day_first = "day" in tally.date_orders
    rule = Rule(key, Column(name, meaning), meaning, unit, day_first, epoch=epoch)
    return Decision(name, _for_numbers(rule, tally) if meaning == "number" else rule, tuple(notes))


def decide(key: str, typed: Decision, tally: Tally, keep: Keep) -> Decision:
    """Keep a column as `read_as` typed it, make it a category, or set it aside."""
    name, rule = typed.name, typed.rule
    is_clock = rule is not None and rule.meaning == "timestamp"
    reason = _reason_for_values(rule, tally) if rule else _reason_for_text(name, tally)
    clock = rule if is_clock and _has_clear_dates(tally) else None
    if reason and not keep(name, clock is not None):
        return Decision(name, clock, () if rule else typed.notes, reason)
    if is_clock:
        check_dates(name, tally)
    return typed if rule else _as_category(key, typed, tally)


def commonest_spellings(counts: Counter[str]) -> dict[str, str]:
    """For each level's key, its most common spelling. The blank is no level."""
    rarest_first = sorted(filter(None, counts), key=lambda label: (counts[label], label))
    return {level_key(label): label for label in rarest_first}


def check_dates(name: str, tally: Tally) -> None:
    """Refuse dates like 01/02/2024 that could be read in two ways."""
    if not _has_clear_dates(tally):
        raise ValueError(
            f"the dates of {name!r} do not show whether the day or the month comes first; "
            "write them as 2024-12-31"
        )


def _has_clear_dates(tally: Tally) -> bool:
    orders = tally.date_orders - {""}
    return not orders or len(orders - {"either"}) == 1


def _meaning(name: str, tally: Tally) -> tuple[Quantity, tuple[float, float] | None]:
    """What most cells are, and the epoch if the numbers among them are timestamps."""
    has_dates = tally.meanings["timestamp"] > max(2, STRAY_SHARE * tally.meanings.total())
    if tally.distinct and (has_dates or suggests_time(name)):
        epochs = [*EPOCHS, SPREADSHEET_DAYS] if has_dates or suggests_date(name) else EPOCHS
        for first, last, origin, step in epochs:
            if first <= tally.low and tally.high <= last:
                return "timestamp", (origin, step)
    if _is_measured(tally) and not suggests_time(name):
        return "number", None
    return max(QUANTITIES, key=tally.meanings.__getitem__), None


def _is_measured(tally: Tally) -> bool:
    """Whether so many different numbers are there that, as text, they would be set aside."""
    numbers, distinct = tally.meanings["number"], tally.variety
    is_varied = distinct > SEVERAL >= len(tally.units) and _are_many(distinct, numbers)
    return is_varied and 4 * numbers >= tally.meanings.total()


def _origin(tally: Tally) -> int:
    """Where to count long whole numbers from, so that floats hold them all; otherwise 0.

    If one table has them as floats, the other's are rounded alike.
    """
    if not tally.long or tally.rounded:
        return 0
    # As floats, the ends of long numbers can be off by more than their whole range.
    ends = [*tally.long, *(int(end) for end in (tally.low, tally.high) if abs(end) < EXACT)]
    return min(ends) if max(ends) - min(ends) < EXACT / 2 else 0


def _loses_digits(tally: Tally) -> bool:
    """Whether floats would make different whole numbers equal, from any origin."""
    if not tally.long or tally.rounded or _origin(tally):
        return False
    return floats_would_merge(tally.long, np.array(list(tally.long), float))


def _for_numbers(rule: Rule, tally: Tally) -> Rule:
    low, high = (tally.low, tally.high) if tally.distinct else (0.0, 0.0)
    margin = high - low or max(abs(high), 1.0)
    limits = (low - margin, high + margin) if tally.infinite else None
    fits_single = max(-low, high) < float(np.finfo(np.float32).max) / 4
    finite = (low - margin / 2, high + margin / 2) if limits else None
    column = replace(rule.column, finite=finite, origin=_origin(tally))
    return replace(rule, column=column, limits=limits, single=tally.single and fits_single)


def _as_category(key: str, typed: Decision, tally: Tally) -> Decision:
    name = typed.name
    if tally.nested:
        raise ValueError(f"{name!r} holds lists, records or bytes, which cannot be compared")
    if tally.overflows:
        raise ValueError(f"{name!r} has more than {MAX_LEVELS:,} levels, the limit for a category")
    levels = commonest_spellings(tally.words)
    column = Column(name, "category", tuple(levels[one] for one in sorted(levels, key=label_order)))
    merged = sorted(tally.words.keys() - levels.values())
    note = f"Levels of {name!r} that differ only in letter case count as one: {listed(merged, 3)}."
    return Decision(name, Rule(key, column, "word"), typed.notes + ((note,) if merged else ()))


def _reason_for_values(rule: Rule, tally: Tally) -> str | None:
    name, filled = rule.column.name, tally.meanings.total()
    if not filled:
        return "blank in every row"
    is_date = suggests_date(name) and all(map(_is_yyyymmdd, (tally.low, tally.high)))
    if rule.meaning == "timestamp" or is_date:
        return TIMESTAMP
    # Values alone never make integers an identifier: counts and prices can all differ too.
    is_named = rule.meaning == "number" and tally.whole and suggests_identifier(name)
    return IDENTIFIER if is_named and _are_many(tally.variety, filled) else None


def _reason_for_text(name: str, tally: Tally) -> str | None:
    words = tally.words
    if tally.nested:
        return NESTED
    if tally.overflows:
        return TOO_MANY_LEVELS
    if not words:
        return "blank in every row"
    cells = map(read_cell, words)
    if all(one.meaning == "timestamp" or _is_yyyymmdd(one.value) for one in cells):
        return TIMESTAMP
    length = sum(len(word.split()) for word in words) / len(words)
    # Twice, not once: a row's identifier is often in both tables.
    rare = sum(count for count in words.values() if count <= 2) if len(words) >= SEVERAL else 0
    if rare >= 0.8 * words.total() and all(word[0] + word[-1] in ("{}", "[]") for word in words):
        return NESTED
    if (suggests_free_text(name) and length >= 2) or (length >= 4 and rare >= 0.3 * words.total()):
        return "free text"
    is_named = suggests_identifier(name) and _are_many(len(words), words.total())
    return IDENTIFIER if is_named or rare >= 0.8 * words.total() else None


def _is_yyyymmdd(number: float) -> bool:
    return 1900_01_01 <= number <= 2100_12_31


def _are_many(distinct: int, rows: int) -> bool:
    """Whether a column named like an identifier tells rows apart, and not just a few kinds."""
    return distinct > FEW or (distinct > 2 and 4 * distinct >= rows)


def suggests_identifier(name: str) -> bool:
    # NO is a gas.
    return name != "NO" and bool(IDENTIFIER_NAME.fullmatch(words_of(name)))


def suggests_unit(name: str) -> bool:
    """Whether a column's values may name those that the rows are about, as "patient" does."""
    is_listed = suggests_people(name) or UNIT_NAME.fullmatch(words_of(name))
    return bool(is_listed) or suggests_identifier(name)


def suggests_people(name: str) -> bool:
    return bool(PEOPLE.fullmatch(words_of(name)))


def suggests_clock(name: str) -> bool:
    """Whether numbers of this name, if the rows are sorted by them, count time."""
    return bool(CLOCK_NAME.fullmatch(words_of(name)))


def suggests_free_text(name: str) -> bool:
    return bool(FREE_TEXT.fullmatch(words_of(name)))


def suggests_time(name: str) -> bool:
    return bool(TIME.search(words_of(name))) and not TIME_TAKEN.search(words_of(name))


def suggests_date(name: str) -> bool:
    return "date" in words_of(name).split()


def has_plain_name(name: str) -> bool:
    """Whether a column of numbers with this name is a measurement, whatever its values."""
    return not (suggests_identifier(name) or suggests_time(name) or suggests_date(name))


def words_of(name: str) -> str:
    """A name as lower-case words: "PassengerId" and "passenger_id" are both "passenger id"."""
    return " ".join(re.findall(r"[^\W_]+|#", re.sub("(?<=[a-z])(?=[A-Z])", " ", name))).casefold()
