"""How one file writes its numbers and its blanks."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mercer.inputs import Integers
from mercer.readers.arrow import Array, from_numpy, from_texts, is_text, to_floats
from mercer.readers.cells import BLANKS, PLACEHOLDERS, any_of
from mercer.readers.parse import nulled

ROWS_READ = 1_000
DISTINCT_READ = 100
GAPS = " '’\u00a0\u202f"
BEFORE, AFTER = rf"^\s*[-+−(]?[$€£¥₹]?[{GAPS}]?", r"(?:[eE][-+]?\d+)?[^\d.,]{0,10}$"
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
    firsts = {key: _first_texts(array) for key, array in columns.items() if is_text(array)}
    if not firsts:
        return Spelling()
    keys, owners = list(firsts), np.repeat(range(len(firsts)), list(map(len, firsts.values())))
    texts = pc.utf8_trim(pa.concat_arrays(list(firsts.values())), ' \t\u00a0"')

    def matching(pattern: str) -> NDArray[np.bool_]:
        return to_floats(pc.match_substring_regex(texts, pattern)) > 0

    def count(cells: NDArray[np.bool_]) -> Integers:
        return np.bincount(owners[cells], minlength=len(keys))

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
    return array.drop_null()[:ROWS_READ].cast(pa.string()).unique()[:DISTINCT_READ]
