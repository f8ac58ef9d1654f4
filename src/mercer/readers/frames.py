"""Tables in memory as Arrow tables."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain
from typing import Any

import pyarrow as pa

from mercer.inputs import column_names, is_lazy, is_table, is_tensor
from mercer.readers.arrow import Array

MOST_FIELDS = 200
"""Records with more keys than this are maps, whose keys are data."""


def to_arrow(data: Any, name: str) -> pa.Table:
    """A table or a series as an Arrow table. A pandas index is not part of it."""
    if isinstance(data, pa.Array | pa.ChunkedArray):
        return pa.Table.from_arrays([data], ["0"])
    if isinstance(data, pa.Table):
        return data
    if is_lazy(data):
        raise TypeError(f"{name} is a lazy table; compute it first, or pass the path of its files")
    import narwhals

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
