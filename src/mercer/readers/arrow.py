"""Conversions between Arrow and NumPy or frames. Arrow's own import pandas, which is slow."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
lazy import narwhals

from mercer.inputs import Floats, column_names, is_lazy, is_table, is_tensor

type Array = Any
"""One column of an Arrow record batch."""
type Records = Any
"""An Arrow record batch."""

MOST_DIGITS = 75
"""Arrow's widest decimal has 76 digits, and a difference needs one more than its terms."""
DECIMAL = pa.decimal256(MOST_DIGITS, 0)


MOST_FIELDS = 200
"""Records with more keys than this are maps, whose keys are data."""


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


def to_arrow(data: Any, name: str) -> pa.Table:
    """A table or a series as an Arrow table. A pandas index is not part of it."""
    if isinstance(data, pa.Array | pa.ChunkedArray):
        return pa.Table.from_arrays([data], ["0"])
    if isinstance(data, pa.Table):
        return data
    if is_lazy(data):
        raise TypeError(f"{name} is a lazy table; compute it first, or pass the path of its files")
    table = narwhals.to_native(data if is_table(data) else data.to_frame(), pass_through=True)
    if narwhals.dependencies.is_pandas_like_dataframe(table):
        arrays = [to_column(series) for _, series in table.items()]
        return pa.Table.from_arrays(arrays, list(column_names(table) or ()))
    return table.to_arrow() if narwhals.dependencies.is_polars_dataframe(table) else pa.table(table)


def from_columns(columns: Mapping[Any, Any], name: str) -> pa.Table:
    """A table of each key's cells: a sequence, or a mapping from the rows' labels."""
    arrays: list[Array] = []
    labelled = (cells for cells in columns.values() if isinstance(cells, Mapping))
    labels = dict.fromkeys(chain.from_iterable(labelled))
    for key, cells in columns.items():
        is_column = isinstance(cells, Iterable) and not isinstance(cells, str | bytes)
        if not is_column or getattr(cells, "ndim", 1) != 1:
            raise TypeError(f"column {key!r} of {name} must be a sequence with a cell for each row")
        arrays.append(to_column([*map(cells.get, labels)] if isinstance(cells, Mapping) else cells))
        if len(arrays[-1]) != len(arrays[0]):
            raise ValueError(
                f"column {key!r} of {name} has {len(arrays[-1]):,} cell(s), "
                f"but the first has {len(arrays[0]):,}"
            )
    return pa.Table.from_arrays(arrays, list(map(str, columns)))


def to_column(cells: Any) -> Array:
    """Any sequence of cells as an Arrow array."""
    if hasattr(getattr(cells, "dtype", None), "fill_value"):  # pandas' sparse type
        cells = cells.sparse.to_dense()
    elif is_tensor(cells):
        cells = cells.detach().cpu().numpy()
    with suppress(pa.ArrowException, OverflowError):
        array = pa.array(cells, from_pandas=True)
        if not isinstance(getattr(array.type, "value_type", array.type), pa.BaseExtensionType):
            return array
    # Mixed objects, periods and intervals are read from their text, as they would be from a file.
    return pa.array([None if cell is None else str(cell) for cell in cells], pa.string())


def flattened(table: pa.Table | pa.RecordBatch) -> Any:
    """A table or a batch with a column for each key of its records, as in "user.age"."""
    if not any(map(_is_record, table.schema.types)):
        return table
    leaves = _leaves(table.schema, table.columns, set(table.column_names))
    fields, columns = zip(*leaves, strict=True)
    return type(table).from_arrays(list(columns), schema=pa.schema(fields))


def _leaves(fields: Any, columns: list[Array], taken: set[str]) -> Iterator[tuple[Any, Array]]:
    """The columns that are not records. A nested one is dropped if its name is `taken`."""
    for field, column in zip(fields, columns, strict=True):
        if _is_record(field.type):
            inner = _leaves(field.flatten(), column.flatten(), taken)
            yield from (leaf for leaf in inner if leaf[0].name not in taken)
        else:
            yield field, column


def _is_record(kind: pa.DataType) -> bool:
    return bool(pa.types.is_struct(kind) and 0 < kind.num_fields <= MOST_FIELDS)
