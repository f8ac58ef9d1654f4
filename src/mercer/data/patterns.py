"""Many different cells of text as a few patterns, so that Python need not read them one by one.

"$1,234.50" is the pattern "$1" times 1234.5, and "3/4/2024 9:30" is "3/4/2024 0:00" plus 34,200 s.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mercer.data import cells
from mercer.data.buffers import Array, from_numpy, from_texts, to_floats, to_numpy
from mercer.data.columns import distinct_labels
from mercer.inputs import Floats, Integers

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
