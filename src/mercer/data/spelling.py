"""How one file writes its numbers and its blanks."""

import re
from collections import Counter
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from mercer.data.buffers import Array, from_texts, is_text
from mercer.data.cells import PLACEHOLDERS, read_cell
from mercer.data.columns import distinct_labels, nulled

ROWS_READ = 1_000
DISTINCT_READ = 100
BEFORE, AFTER = r"^\s*[-+−(]?[$€£¥₹]?\s?", r"(?:[eE][-+]?\d+)?[^\d.,]{0,10}$"
GAPS = " '’\u00a0\u202f"
WITH_COMMA = rf"{BEFORE}(?:[1-9]\d{{0,2}}(?:[.{GAPS}]\d{{3}})+|\d+)(?:,\d+)?{AFTER}"
WITH_POINT = rf"{BEFORE}(?:[1-9]\d{{0,2}}(?:[,{GAPS}]\d{{3}})+|\d*)(?:\.\d+)?{AFTER}"


@dataclass(frozen=True)
class Spelling:
    """The columns with a decimal comma, and the words that this file puts for a blank."""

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
        return nulled(array, from_texts(list(self.blanks)))


def find_spelling(columns: dict[str, Array], name: str, separator: str = ",") -> Spelling:
    """Learn a file's spelling from its first rows. A column's own cells outvote the others'."""
    votes: dict[str, Counter[str]] = {}
    blanks: set[str] = set()
    doubts: list[tuple[str, str]] = []
    for key, array in columns.items():
        if not is_text(array):
            continue
        texts = distinct_labels(array.cast(pa.string()).drop_null()[:ROWS_READ])[1][1:DISTINCT_READ]
        marks = {text: _decimal_mark(text) for text in texts if read_cell(text).meaning != "blank"}
        if 2 * sum(mark is not None for mark in marks.values()) > len(marks):
            votes[key] = Counter(mark for mark in marks.values() if mark in (",", "."))
            blanks.update(text for text in texts if text.casefold() in PLACEHOLDERS)
            doubts += [(key, text) for text, mark in marks.items() if mark == "?"]
    overall: Counter[str] = sum(votes.values(), Counter())
    for key, text in doubts:
        if not overall and (separator == ";" or (separator != "," and "," in text)):
            raise ValueError(
                f"{name} has {text!r} in column {key!r}, and nothing in it shows whether that is a "
                "decimal mark or a thousands separator; save it with commas between the columns "
                "and decimal points"
            )
    usual = overall or Counter("," if separator == ";" else ".")
    chosen = {key: own or usual for key, own in votes.items()}
    commas = frozenset(key for key, count in chosen.items() if count[","] > count["."])
    return Spelling(commas, tuple(sorted(blanks)))


def _decimal_mark(text: str) -> str | None:
    """The mark that a number must have: "?" if either would do, "" if it has none."""
    comma, point = re.match(WITH_COMMA, text), re.match(WITH_POINT, text)
    if not (comma or point) or not re.search(r"\d", text):
        return None
    if comma and point:
        return "?" if re.search("[.,]", text) else ""
    return "," if comma else "."
