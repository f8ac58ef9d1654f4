"""Arrow arrays as NumPy arrays and back. Arrow's own conversions import pandas, which is slow."""

from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mercer.inputs import Floats

Array: TypeAlias = Any
"""One column of an Arrow record batch."""
Records: TypeAlias = Any
"""An Arrow record batch."""


def to_numpy(array: Array, dtype: type[np.number[Any]], blank: float) -> NDArray[Any]:
    """An array of numbers as `dtype`, with `blank` for null."""
    if array.null_count == len(array):
        return np.full(len(array), blank, dtype)
    kind = pa.from_numpy_dtype(dtype)
    array = array if array.type == kind else array.cast(kind, safe=False)
    values = np.frombuffer(array.buffers()[1], dtype, array.offset + len(array))[array.offset :]
    return (
        values
        if not array.null_count
        else np.where(to_numpy(array.is_valid(), np.uint8, 0), values, blank)
    )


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
    """Text as Polars hands it to Arrow, in a type that Arrow can filter and take from."""
    kind = array.type
    if pa.types.is_dictionary(kind) and pa.types.is_string_view(kind.value_type):
        return array.cast(pa.dictionary(kind.index_type, pa.large_string(), kind.ordered))
    return array.cast(pa.large_string()) if pa.types.is_string_view(kind) else array
