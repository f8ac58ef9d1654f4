"""Whole numbers with more digits than a float holds."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mercer.data.buffers import Array, from_texts, to_floats
from mercer.inputs import Floats

MOST_DIGITS = 75
DECIMAL = pa.decimal256(MOST_DIGITS, 0)


def long_integers(array: Array) -> Array:
    """The cells of 16 digits or more, exactly, and null for the others. Floats have none."""
    if pa.types.is_floating(array.type):
        return pa.nulls(len(array), DECIMAL)
    texts = pc.utf8_trim_whitespace(array.cast(pa.string()))
    is_long = pc.match_substring_regex(texts, rf"^[-+]?\d{{16,{MOST_DIGITS}}}$")
    return pc.if_else(is_long, texts, pa.nulls(len(array), pa.string())).cast(DECIMAL)


def has_longer_integers(array: Array) -> bool:
    """Whether a cell has more digits than `long_integers` holds."""
    longer = rf"^\s*[-+]?\d{{{MOST_DIGITS + 1},}}\s*$"
    return bool(pc.match_substring_regex(array.cast(pa.string()), longer).true_count)


def counted_from(origin: int, array: Array, rounded: Floats) -> Floats:
    """A column less `origin`, with every digit. `rounded` is the column as floats."""
    exact = to_floats(pc.subtract(long_integers(array), from_texts([str(origin)]).cast(DECIMAL)[0]))
    return np.where(np.isnan(exact), rounded - float(origin), exact)
