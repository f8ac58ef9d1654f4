"""A column of an Arrow batch as numbers or as labels. Text is read once per distinct value."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mercer.inputs import Floats, Integers
from mercer.readers import cells
from mercer.readers.arrow import Array, from_numpy, from_texts, is_text, to_floats, to_numpy
from mercer.readers.cells import Meaning, as_label

USUAL_BLANKS = from_texts(["NA", "N/A", "n/a", "NULL", "null", "#N/A"])
PARSED = pa.float64(), pa.timestamp("ns"), pa.timestamp("ns", "UTC")
TRIED_FIRST = 32
TICKS = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}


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
    labels = [
        "" if entry is None else as_label(str(entry)) for entry in array.dictionary.to_pylist()
    ]
    return to_numpy(array.indices, np.int64, -1) + 1, ["", *labels]


def nulled(array: Array, blanks: Array) -> Array:
    """Text with null in place of `blanks`."""
    is_blank = pc.is_in(array, value_set=blanks)
    return (
        pc.if_else(is_blank, pa.nulls(len(array), array.type), array)
        if is_blank.true_count
        else array
    )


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
    return nulled(pc.ascii_trim_whitespace(array.cast(pa.string())), USUAL_BLANKS)


MANY = 300
"""Fewer distinct cells are read sooner than the expressions below are compiled."""

NUMBER = rf"(?i)^[^\pL\pN.]*{cells.DIGITS}[^\pN.]*$"
CLOCK = (
    r"^(?P<before>(?:.*?[ T])??)(?P<hours>[01]?\d|2[0-3]):(?P<minutes>[0-5]\d)"
    r"(?::(?P<seconds>[0-5]\d(?:\.\d+)?))?(?P<after>(?:[^\d:.,].*)?)$"
)
WORDS = cells.any_of({*cells.BLANKS, *cells.PLACEHOLDERS, *cells.BOOLEANS, "inf", "infinity"})
FORMS = "|".join(one.pattern for one in (cells.NUMBER, cells.DURATION, cells.TIMESTAMP))
MAY_MEAN_MORE = rf"(?i)[^ -~]|^\W*(?:{FORMS}|{WORDS})\W*$"
WORD, NOTHING = from_texts(["word", ""])


class Patterns(NamedTuple):
    """Each row's place among `labels`, and what its value is, from that of its label."""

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
    if len(array.dictionary) < MANY:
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
    return Patterns(
        np.append(places, 0)[rows],
        labels,
        np.append(factors, 1)[rows],
        np.append(offsets, 0)[rows],
    )


def _numbers(texts: Array) -> tuple[Array, Floats]:
    texts = pc.if_else(pc.match_substring_regex(texts, NUMBER), texts, NOTHING)
    patterns = pc.replace_substring_regex(texts, f"(?i){cells.DIGITS}", "1")
    # Trimming is quicker than capturing the digits.
    around = set("".join(patterns.unique().drop_null().to_pylist())) - {"1"}
    digits = pc.utf8_trim(texts, "".join(around))
    for gap in cells.GAPS:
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
