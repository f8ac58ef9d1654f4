"""Arrow arrays as NumPy arrays and back. Arrow's own conversions import pandas, which is slow."""

from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mercer.inputs import Floats

Array: TypeAlias = Any
"""One column of an Arrow record batch."""
Records: TypeAlias = Any
"""An Arrow record batch."""

MOST_DIGITS = 75
"""Arrow's widest decimal has 76 digits, and a difference needs one more than its terms."""
DECIMAL = pa.decimal256(MOST_DIGITS, 0)


def to_numpy(array: Array, dtype: type[np.number[Any]], blank: float) -> NDArray[Any]:
    """An array of numbers as `dtype`, with `blank` for null."""
    if array.null_count == len(array):
        return np.full(len(array), blank, dtype)
    kind = pa.from_numpy_dtype(dtype)
    array = array if array.type == kind else array.cast(kind, safe=False)
    values = np.frombuffer(array.buffers()[1], dtype, array.offset + len(array))[array.offset :]
    if not array.null_count:
        return values
    return np.where(to_numpy(array.is_valid(), np.uint8, 0), values, blank)


def to_floats(array: Array) -> Floats:
    return to_numpy(array, np.float64, np.nan)


def from_numpy(values: NDArray[Any]) -> Array:
    values = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
    if values.dtype == bool:
        return from_numpy(values.view(np.uint8)).cast(pa.bool_())
    buffers = [None, pa.py_buffer(values)]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def from_texts(texts: list[str]) -> Array:
    """An array of text, in which empty text is null."""
    encoded = [text.encode() for text in texts]
    lengths = np.array([0, *map(len, encoded)])
    filled = np.packbits(lengths[1:] > 0, bitorder="little")
    buffers = map(pa.py_buffer, (filled, lengths.cumsum(dtype=np.int32), b"".join(encoded)))
    return pa.Array.from_buffers(pa.string(), len(texts), list(buffers))


def is_text(array: Array) -> bool:
    kind = array.type.value_type if pa.types.is_dictionary(array.type) else array.type
    return kind in (pa.string(), pa.large_string())


def without_views(array: Array) -> Array:
    """Polars' string views as large strings, which Arrow can filter and take from."""
    kind = array.type
    if pa.types.is_dictionary(kind) and pa.types.is_string_view(kind.value_type):
        return array.cast(pa.dictionary(kind.index_type, pa.large_string(), kind.ordered))
    return array.cast(pa.large_string()) if pa.types.is_string_view(kind) else array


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
