"""What a column is, from its name and its pooled values alone, so that a test's level stays exact."""

import re
from dataclasses import replace

import numpy as np

from mercer.data.cells import Meaning, label_order, read_cell
from mercer.data.choice import listed
from mercer.data.encoder import Rule
from mercer.data.sample import Column
from mercer.data.survey import FEW, MAX_LEVELS, Tally

NUMBERED = (
    "sample|serial|row|record|line|case|order|invoice|ticket|account|customer|client|user|patient"
    "|subject|participant|respondent|student|employee|member|policy|claim|transaction|item|product"
    "|session|phone|card|reference|ref|sequence|seq|obs|observation|entry|tracking|registration|s|sl|sr"
)
IDENTIFIER = re.compile(
    rf"(.* )?(id|uid|uuid|guid|identifier)|id .*|(.* )?({NUMBERED}) ?(id|number|num|no|nr|#|key|index)"
    r"|index|idx|key|pk|row|rownames|row names|serial|seq|no|nr|#|unnamed 0( \d+)?|level 0"
)
FREE_TEXT = re.compile(r"(.* )?(comment|note|remark|description|message|text|feedback|review)s?")
TIME = re.compile(r"(.* )?(date|time|timestamp|datetime|epoch|ts|created|updated|\w+ed at)( .*)?")
# The range of a number that is a date from 1990 to 2100, its value in 1970, and its step in seconds.
EPOCHS = [(6.3e8 * 1000**k, 4.1e9 * 1000**k, 0.0, 1000.0**-k) for k in range(4)]
SPREADSHEET_DAYS = (20_000, 73_000, 25_569.0, 86_400.0)

STRAY_SHARE = 0.05
SEVERAL = 10


def has_plain_name(name: str) -> bool:
    """Whether a column of numbers with this name is a measurement, whatever its values."""
    return not IDENTIFIER.fullmatch(_words(name)) and not TIME.fullmatch(_words(name))


def read_as(key: str, name: str, tally: Tally) -> tuple[Rule | None, list[str]]:
    """The rule for a column of numbers, booleans, durations or timestamps, or None; and notes."""
    counts = tally.meanings
    filled = counts.total()
    if tally.overflows or tally.categorical:
        return None, []
    if (
        counts["boolean"]
        and counts["boolean"] + counts["number"] == filled
        and tally.distinct <= {0, 1}
    ):
        return Rule(
            key, Column(name, "boolean"), "boolean", spellings=tuple(sorted(tally.words))
        ), []
    candidates: tuple[Meaning, ...] = ("number", "duration", "timestamp")
    meaning = max(candidates, key=lambda one: counts[one])
    unit = min(tally.units, key=lambda one: (-tally.units[one], one), default="")
    other_units = tally.units.total() - tally.units[unit] if meaning == "number" else 0
    strays = filled - counts[meaning] + other_units
    words = sorted(word for word in tally.words if read_cell(word).meaning != "blank")
    are_rare = strays <= max(2, STRAY_SHARE * filled) and 2 * strays < filled
    are_codes = strays == counts["word"] and len(words) <= SEVERAL < len(tally.distinct)
    if (strays or (tally.words and not filled)) and not (
        are_rare or (are_codes and meaning == "number")
    ):
        mixed = f"{name!r} mixes numbers with {listed(words or sorted(tally.units), 3)}, so it is read as text."
        return None, [mixed] if 2 * counts["number"] >= filled > 0 else []
    notes = []
    if strays:
        examples = f" ({listed(words, 3)})" if words else ""
        notes.append(
            f"{strays:,} cell(s) of {name!r} are not {meaning}s like the rest{examples}, and count as blank."
        )
    rule = Rule(key, Column(name, "duration" if meaning == "duration" else "number"), meaning, unit)
    if meaning != "number":
        return replace(rule, day_first="day" in tally.date_orders), notes
    if epoch := _epoch(name, tally):
        return replace(rule, meaning="timestamp", epoch=epoch), notes
    low, high = (tally.low, tally.high) if tally.distinct else (0.0, 0.0)
    if tally.infinite:
        margin = high - low or max(abs(high), 1.0)
        rule = replace(rule, limits=(low - margin, high + margin))
        notes.append(f"Infinite values of {name!r} count as lying just beyond its finite ones.")
    return replace(
        rule, single=tally.single and max(-low, high) < np.finfo(np.float32).max / 4
    ), notes


def read_as_category(key: str, name: str, tally: Tally) -> Rule:
    if tally.overflows:
        raise ValueError(
            f"{name!r} has more than {MAX_LEVELS:,} distinct values, the limit for a category"
        )
    return Rule(key, Column(name, "category", tuple(sorted(tally.words, key=label_order))), "word")


def reason_to_set_aside(name: str, rule: Rule | None, tally: Tally) -> str | None:
    """Why a column would tell any two tables apart, or could tell nothing."""
    named = IDENTIFIER.fullmatch(_words(name))
    if rule is None:
        return _reason_for_text(name, tally, is_named=bool(named))
    if not tally.meanings.total():
        return "blank in every row"
    if rule.meaning == "timestamp":
        return "a timestamp"
    if named and rule.meaning == "number" and tally.whole:
        return "an identifier" if _are_many(len(tally.distinct), tally.meanings.total()) else None
    return "a timestamp" if _is_yyyymmdd(name, tally) else None


def has_clear_dates(tally: Tally) -> bool:
    """Whether dates like 01/02/2024 can be read in one way only."""
    orders = tally.date_orders - {""}
    return not orders or len(orders - {"either"}) == 1


def _reason_for_text(name: str, tally: Tally, *, is_named: bool) -> str | None:
    words = tally.words
    length = sum(len(word.split()) for word in words) / max(len(words), 1)
    if tally.overflows:
        return f"an identifier or free text, with over {MAX_LEVELS:,} distinct values"
    # Twice, not once: a row's identifier is often in both tables.
    rare = sum(count for count in words.values() if count <= 2) / max(words.total(), 1)
    unique = rare if len(words) >= SEVERAL else 0.0
    if (FREE_TEXT.fullmatch(_words(name)) and length >= 2) or (length >= 4 and unique >= 0.3):
        return "free text"
    if unique >= 0.8 or (is_named and _are_many(len(words), words.total())):
        return "an identifier"
    return None


def _are_many(distinct: int, rows: int) -> bool:
    """Whether a column named like an identifier tells rows apart, and not just a few kinds."""
    return distinct > FEW or (distinct > 2 and 4 * distinct >= rows)


def _epoch(name: str, tally: Tally) -> tuple[float, float] | None:
    if not TIME.fullmatch(words := _words(name)):
        return None
    epochs = [*EPOCHS, SPREADSHEET_DAYS] if "date" in words.split() else EPOCHS
    fitting = (epoch[2:] for epoch in epochs if epoch[0] <= tally.low <= tally.high <= epoch[1])
    return next(fitting, None)


def _is_yyyymmdd(name: str, tally: Tally) -> bool:
    return "date" in _words(name).split() and 1900_01_01 <= tally.low <= tally.high <= 2100_12_31


def _words(name: str) -> str:
    """A name as lower-case words: "PassengerId" and "passenger_id" are both "passenger id"."""
    return " ".join(re.findall(r"[^\W_]+|#", re.sub("(?<=[a-z])(?=[A-Z])", " ", name))).casefold()
