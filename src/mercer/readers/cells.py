"""Parse one cell's text as a blank, a boolean, a number, a duration, a timestamp or a word."""

import re
import unicodedata
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import lru_cache
from math import nan
from typing import Literal, NamedTuple, get_args

lazy from dateutil.parser import parse  # type: ignore[import-untyped, unused-ignore]

type Quantity = Literal["number", "duration", "timestamp"]
type Meaning = Quantity | Literal["blank", "boolean", "word"]
QUANTITIES: tuple[Quantity, ...] = get_args(Quantity.__value__)

BLANKS = frozenset(
    {"", "na", "n/a", "n.a.", "nan", "-nan", "nat", "null", "<na>", "\\n", "#na", "#n/a"}
    | {"#div/0!", "#name?", "#null!", "#num!", "#ref!", "#value!"}
)
# Among numbers these mean "no value". Among words they can be levels, as in None, Mild, Severe.
PLACEHOLDERS = frozenset({"none", "nil", "missing", "-", "--", "–", "—", "?", "."})
BOOLEANS = {"false": 0.0, "true": 1.0, "no": 0.0, "yes": 1.0}

GROUP_MARKS = ", '’"
DIGITS = (
    rf"(?:(?:[1-9]\d{{0,2}}(?:[{GROUP_MARKS}]\d{{2,3}})*[{GROUP_MARKS}]\d{{3}}|\d+)"
    r"(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?"
)
NUMBER = re.compile(
    r"(?P<sign>[-+(]?)(?P<currency>[$€£¥₹]?) ?(?P<inner>-?)"
    rf"(?P<digits>{DIGITS})(?P<trailing>-?)"
    r"(?P<unit> ?(?:[%$€£¥₹]|°[cf]?|[kmc]?[gm]|ms|lbs?)| [^\W\d]{1,8}(?:/[^\W\d]{1,3})?)?"
    r"(?P<closing>\)?)"
)
DURATION = re.compile(
    r"(?:(-?\d+) days?,? \+?)?(-?)(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?(?: ?([ap])m)?"
)
MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
ZONES = {"PST": -8, "PDT": -7, "MST": -7, "MDT": -6, "CST": -6, "CDT": -5, "EST": -5, "EDT": -4}
ZONES |= {"BST": 1, "CET": 1, "CEST": 2, "JST": 9}
YEAR_LAST = re.compile(r"([0-3]?\d)[-/.]([0-3]?\d)[-/.](?:\d{4}|\d\d)\b")
TIMESTAMP = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?:[12]\d{3}[-/.][01]?\d[-/.][0-3]?\d|(?:19|20)\d\d-(?:0[1-9]|1[0-2])"
    r"|[0-3]?\d[-/][0-3]?\d[-/](?:\d{4}|\d\d)|[0-3]?\d\.[01]?\d\.\d{4}|[0-3]\d\.[01]\d\.\d\d"
    rf"|[0-3]?\d(?:st|nd|rd|th|\.)?[- /]?{MONTH}[- /,]*(?:\d{{4}}|\d\d)"
    rf"|(?:19|20)\d\d[- ]{MONTH}|{MONTH}[- ](?:19|20)\d\d"
    rf"|{MONTH} [0-3]?\d(?:st|nd|rd|th)?,? \d{{4}})"
    r"(?:(?:t|,? )\d\d?:\d\d[\d:.,]*(?: ?[ap]m)?"
    rf"(?: ?(?:z|utc|gmt|{'|'.join(ZONES).lower()}))?(?: ?[-+][\d:]{{2,5}})?)?"
)
CACHED_CELLS = 1 << 17
"""Above the most levels that a category may have, so that a level is parsed once in a file."""


class Cell(NamedTuple):
    """A cell's meaning. A timestamp's `value` is left to `seconds_since_1970`."""

    meaning: Meaning
    value: float = nan
    unit: str = ""


@lru_cache(CACHED_CELLS)
def read_cell(text: str) -> Cell:
    """The meaning of text in which a decimal mark is a point."""
    text = unicodedata.normalize("NFKC", text).strip().casefold().replace("−", "-")
    if text in BLANKS or text in PLACEHOLDERS:
        return Cell("blank")
    if text in BOOLEANS:
        return Cell("boolean", BOOLEANS[text])
    if text.lstrip("+-") in ("inf", "infinity") and text[1] not in "+-":
        return Cell("number", float(text))
    if TIMESTAMP.fullmatch(text):
        return Cell("timestamp")
    if (number := NUMBER.fullmatch(text)) and (number["sign"] == "(") == bool(number["closing"]):
        value = float(re.sub(f"[{GROUP_MARKS}]", "", number["digits"]))
        negative = number["sign"] in ("-", "(") or number["inner"] or number["trailing"]
        unit = number["currency"] + (number["unit"] or "").strip()
        singular = unit.removesuffix("s") if len(unit) > 2 else unit
        return Cell("number", -value if negative else value, singular)
    if duration := DURATION.fullmatch(text):
        days, sign, hours, minutes, seconds, half = duration.groups("0")
        hour = float(hours) if half == "0" else float(hours) % 12 + 12 * (half == "p")
        clock = 3600 * hour + 60 * float(minutes) + float(seconds)
        return Cell("duration", 86400 * float(days) + (-clock if sign else clock))
    return Cell("word")


@lru_cache(CACHED_CELLS)
def as_label(text: str) -> str:
    """The canonical spelling of a level, so that " 1.0" and 1 agree. A blank's is empty."""
    text = unquoted(unicodedata.normalize("NFC", text).strip())
    folded = text.casefold()
    if folded in BLANKS:
        return ""
    if folded in ("true", "false"):
        return folded
    return text[:-2] if text.endswith(".0") and text[:-2].removeprefix("-").isdecimal() else text


@lru_cache(CACHED_CELLS)
def level_key(label: str) -> str:
    """What two spellings of one level share. In a short code, as in Aa and AA, case matters."""
    folded = unicodedata.normalize("NFKC", label).casefold()
    return folded if len(label) > 2 or folded in ("no", "y", "n") else label


def forget_cells() -> None:
    """Empty the caches above, which hold the user's data. Each `Part` does so when it is freed."""
    for function in read_cell, as_label, level_key:
        function.cache_clear()


def any_of(words: Iterable[str]) -> str:
    """A regular expression for any of `words`, in any case."""
    return f"(?i:{'|'.join(map(re.escape, sorted(words)))})"


def unquoted(text: str) -> str:
    """Strip quotes that a leading space hid from the parser, or the ' that escapes a formula."""
    if len(text) > 1 and text[0] == text[-1] == '"':
        return text[1:-1].strip()
    return text[1:] if text.startswith(("'=", "'+", "'-", "'@")) else text


def label_order(label: str) -> tuple[bool, float, str]:
    """A sort key that puts numbers first, by value."""
    cell = read_cell(label)
    return (False, cell.value, label) if cell.meaning == "number" else (True, 0.0, label)


def date_order(text: str) -> str:
    """Whether a date like 25/12/2024 puts the "day" or the "month" first, or could be "either"."""
    if not (date := YEAR_LAST.match(text.strip())):
        return ""
    if int(date[1]) > 12 or "." in date[0]:
        return "day"
    return "month" if int(date[2]) > 12 else "either"


def seconds_since_1970(text: str, *, day_first: bool) -> float:
    """The moment that a timestamp names, in UTC if it names no zone. NaN if there is none."""
    try:
        moment: datetime = parse(
            text,
            default=datetime(1970, 1, 1),
            dayfirst=day_first and bool(date_order(text)),
            tzinfos={zone: 3600 * hours for zone, hours in ZONES.items()},
        )
    except ValueError, OverflowError:
        return nan
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
