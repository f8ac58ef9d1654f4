"""Parse a whole Arrow column as numbers or as labels.

A file's decimal commas and null markers are first made standard. Arrow then casts what it can,
and other text is reduced to a few patterns, which `cells.py` parses one by one.
"""

from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mercer.inputs import Floats, Integers
from mercer.readers import cells
from mercer.readers.arrow import Array, from_numpy, from_texts, is_text, to_floats, to_numpy
from mercer.readers.cells import BLANKS, PLACEHOLDERS, Meaning, any_of, as_label

USUAL_BLANKS = from_texts(["NA", "N/A", "n/a", "NULL", "null", "#N/A"])
PARSED = pa.float64(), pa.timestamp("ns"), pa.timestamp("ns", "UTC")
TRIED_FIRST = 32
TICKS = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}

SNIFFED_ROWS, SNIFFED_VALUES = 1_000, 100
GAPS = " '’\u00a0\u202f"
BEFORE, AFTER = rf"^\s*[-+−(]?[$€£¥₹]?[{GAPS}]?", r"(?:[eE][-+]?\d+)?[^\d.,]{0,10}$"
WITH_COMMA = rf"{BEFORE}(?:[1-9]\d{{0,2}}(?:[.{GAPS}]\d{{3}})+|\d+)(?:,\d+)?{AFTER}"
WITH_POINT = rf"{BEFORE}(?:[1-9]\d{{0,2}}(?:[,{GAPS}]\d{{3}})+|\d*)(?:\.\d+)?{AFTER}"

PATTERNS_FROM = 300
"""Fewer distinct cells are parsed one by one in less time than these take to compile."""
NUMBER = rf"(?i)^[^\pL\pN.]*{cells.DIGITS}[^\pN.]*$"
CLOCK = (
    r"^(?P<before>(?:.*?[ T])??)(?P<hours>[01]?\d|2[0-3]):(?P<minutes>[0-5]\d)"
    r"(?::(?P<seconds>[0-5]\d(?:\.\d+)?))?(?P<after>(?:[^\d:.,].*)?)$"
)
WORDS = any_of({*BLANKS, *PLACEHOLDERS, *cells.BOOLEANS, "inf", "infinity"})
FORMS = "|".join(one.pattern for one in (cells.NUMBER, cells.DURATION, cells.TIMESTAMP))
MAY_MEAN_MORE = rf"(?i)[^ -~]|^\W*(?:{FORMS}|{WORDS})\W*$"
WORD, NOTHING = from_texts(["word", ""])


@dataclass(frozen=True)
class Spelling:
    """The columns with a decimal comma, and the words that a file uses for a blank."""

    commas: frozenset[str] = frozenset()
    blanks: tuple[str, ...] = ()

    def standard(self, key: str, array: Array) -> Array:
        """The column with decimal points, and with nulls for blanks."""
        if not is_text(array) or not (self.blanks or key in self.commas):
            return array
        array = array.cast(pa.string())
        if key in self.commas:
            pointed = pc.replace_substring(pc.replace_substring(array, ".", ""), ",", ".")
            array = pc.if_else(pc.match_substring_regex(array, WITH_COMMA), pointed, array)
        return _nulled(array, from_texts(list(self.blanks)))


def find_spelling(columns: dict[str, Array], name: str, separator: str) -> Spelling:
    """Infer a file's spelling from its first rows. An ambiguous column follows the others."""
    firsts = {key: _first_texts(array) for key, array in columns.items() if is_text(array)}
    if not firsts:
        return Spelling()
    keys, owners = list(firsts), np.repeat(range(len(firsts)), list(map(len, firsts.values())))
    texts = pc.utf8_trim(pa.concat_arrays(list(firsts.values())), ' \t\u00a0"')

    def matching(pattern: str) -> NDArray[np.bool_]:
        return to_floats(pc.match_substring_regex(texts, pattern)) > 0

    def count(chosen: NDArray[np.bool_]) -> Integers:
        return np.bincount(owners[chosen], minlength=len(keys))

    has_digit, is_placeholder = matching(r"\d"), matching(f"^{any_of(PLACEHOLDERS)}$")
    comma, point = (has_digit & matching(pattern) for pattern in (WITH_COMMA, WITH_POINT))
    is_numeric = 2 * count(comma | point) > count(~matching(f"^{any_of(BLANKS | PLACEHOLDERS)}$"))
    comma, point, is_placeholder = (
        one & is_numeric[owners] for one in (comma, point, is_placeholder)
    )
    # Each column's lead of decimal commas over decimal points.
    leads, votes = count(comma & ~point) - count(point & ~comma), count(comma ^ point)
    if separator != "," and not votes.any():
        for place in np.flatnonzero(comma & matching("[.,]" if separator == ";" else ",")):
            raise ValueError(
                f"{name} has {texts[place].as_py()!r} in column {keys[owners[place]]!r}, and "
                "nothing in it shows whether that is a decimal mark or a thousands separator; "
                "save it with commas between the columns and decimal points"
            )
    usual = leads.sum() > 0 if votes.any() else separator == ";"
    commas = np.flatnonzero(is_numeric & np.where(votes, leads > 0, usual))
    blanks = set(texts.filter(from_numpy(is_placeholder)).to_pylist())
    return Spelling(frozenset(keys[place] for place in commas), tuple(sorted(blanks)))


def _first_texts(array: Array) -> Array:
    return array.drop_null()[:SNIFFED_ROWS].cast(pa.string()).unique()[:SNIFFED_VALUES]


def typed_values(array: Array) -> tuple[Meaning, Floats] | None:
    """The meaning and values of a column that Arrow can convert whole; otherwise None."""
    kind = array.type
    if is_text(array):
        return _parsed(array)
    if pa.types.is_dictionary(kind):
        return typed_values(array.dictionary_decode())
    if pa.types.is_boolean(kind):
        return "boolean", to_floats(array)
    if pa.types.is_decimal(kind):
        # Through text, 0.1 becomes the float that a CSV file's 0.1 does.
        return "number", to_floats(array.cast(pa.string()))
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_null(kind):
        return "number", to_floats(array)
    if pa.types.is_date(kind):
        return typed_values(array.cast(pa.timestamp("ms")))
    if pa.types.is_timestamp(kind) or pa.types.is_duration(kind) or pa.types.is_time(kind):
        ticks = to_floats(array.view(pa.int64() if kind.bit_width == 64 else pa.int32()))
        return "timestamp" if pa.types.is_timestamp(kind) else "duration", ticks / TICKS[kind.unit]
    return None


def distinct_labels(array: Array) -> tuple[Integers, list[str]]:
    """Labels, and each row's place among them. The first is the blank; some may be unused."""
    if not pa.types.is_dictionary(array.type):
        is_float = array.type == pa.float64()
        array = (array if is_float else array.cast(pa.large_string())).dictionary_encode()
    entries = array.dictionary.to_pylist()
    labels = ["" if entry is None else as_label(str(entry)) for entry in entries]
    return to_numpy(array.indices, np.int64, -1) + 1, ["", *labels]


def label_hashes(array: Array) -> Floats:
    """A whole number for each label, whatever its type, padding and case. A blank's is NaN."""
    texts = pc.ascii_lower(_tidied(array))
    _, offsets, data = texts.buffers()
    edges = np.frombuffer(offsets, np.int32, len(texts) + 1, 4 * texts.offset)
    letters = np.frombuffer(data or b"", np.uint8, edges[-1])[edges[0] :]
    edges, lengths = edges - edges[0], np.diff(edges)
    # A polynomial in the bytes. Sums wrap around, so a label's is a difference of running ones.
    places = np.arange(len(letters), dtype=np.int32) - np.repeat(edges[:-1], lengths)
    powers = np.cumprod(np.full(lengths.max(initial=0), 0x2545F4914F6CDD1D, np.uint64))
    running = np.append(np.uint64(0), (powers[places] * letters).cumsum())
    return np.where(lengths > 0, np.diff(running[edges]) >> np.uint64(11), np.nan)


def _nulled(array: Array, blanks: Array) -> Array:
    """Text with null in place of `blanks`."""
    is_blank = pc.is_in(array, value_set=blanks)
    if not is_blank.true_count:
        return array
    return pc.if_else(is_blank, pa.nulls(len(array), array.type), array)


def _parsed(array: Array) -> tuple[Meaning, Floats] | None:
    if pa.types.is_dictionary(array.type):
        found = _parsed(array.dictionary)
        places = to_numpy(array.indices, np.int64, -1)
        return found and (found[0], np.append(found[1], np.nan)[places])
    for tidy, kind in [(False, pa.float64()), *((True, one) for one in PARSED)]:
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            # A cast that fails is slow, so a few cells try it first.
            if len(array) > TRIED_FIRST:
                (_tidied(array[:TRIED_FIRST]) if tidy else array[:TRIED_FIRST]).cast(kind)
            return typed_values((_tidied(array) if tidy else array).cast(kind))
    return None


def _tidied(array: Array) -> Array:
    return _nulled(pc.ascii_trim_whitespace(array.cast(pa.string())), USUAL_BLANKS)


class Patterns(NamedTuple):
    """A row's value is that of `labels[place]`, times its factor, plus its offset.

    So "$12.50" is 12.5 times the pattern "$1", and "3/4/2024 1:00" is an hour past "3/4/2024 0:00".
    """

    places: Integers
    labels: list[str]
    factors: Floats | float = 1.0
    offsets: Floats | float = 0.0

    def values(self, of_labels: list[float]) -> Floats:
        values: Floats = np.array(of_labels)[self.places] * self.factors + self.offsets
        return values


def find_patterns(array: Array) -> Patterns:
    """A column of text as patterns, each of which means what its cells do."""
    array = array if pa.types.is_dictionary(array.type) else array.dictionary_encode()
    if len(array.dictionary) < PATTERNS_FROM:
        return Patterns(*distinct_labels(array))
    texts = array.dictionary.cast(pa.string())
    is_plain_word = pc.invert(pc.match_substring_regex(texts, MAY_MEAN_MORE))
    others = pc.if_else(is_plain_word, NOTHING, texts)
    is_dated = pc.match_substring_regex(others, rf"(?i)^\W*(?:{cells.TIMESTAMP.pattern})\W*$")
    numbers, factors = _numbers(pc.if_else(is_dated, NOTHING, others))
    clocks, offsets = _clocks(pc.if_else(numbers.is_valid(), NOTHING, others))
    patterns = pc.if_else(is_plain_word, WORD, pc.coalesce(numbers, clocks, texts))
    places, labels = distinct_labels(patterns)
    rows = to_numpy(array.indices, np.int64, -1)
    factors, offsets = np.append(factors, 1)[rows], np.append(offsets, 0)[rows]
    return Patterns(np.append(places, 0)[rows], labels, factors, offsets)


def _numbers(texts: Array) -> tuple[Array, Floats]:
    texts = pc.if_else(pc.match_substring_regex(texts, NUMBER), texts, NOTHING)
    patterns = pc.replace_substring_regex(texts, f"(?i){cells.DIGITS}", "1")
    # Trimming is quicker than capturing the digits.
    around = set("".join(patterns.unique().drop_null().to_pylist())) - {"1"}
    digits = pc.utf8_trim(texts, "".join(around))
    for gap in cells.GROUP_MARKS:
        digits = pc.replace_substring(digits, gap, "")
    return patterns, to_numpy(digits, np.float64, 1.0)


def _clocks(texts: Array) -> tuple[Array, Floats]:
    """A pattern keeps the half of the day, which "am" or "pm" may overrule."""
    before, hours, minutes, seconds, after = pc.extract_regex(texts, CLOCK).flatten()
    seconds = pc.ascii_lpad(seconds, 1, "0")
    halves, hours = np.divmod(to_numpy(hours, np.int64, 0), 12)
    offsets = 3600 * hours + 60 * to_floats(minutes) + to_numpy(seconds, np.float64, 0)
    starts = from_texts(["0:00", "12:00"]).take(from_numpy(halves))
    return pc.binary_join_element_wise(before, after, starts), np.nan_to_num(offsets)
