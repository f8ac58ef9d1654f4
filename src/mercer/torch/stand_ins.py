"""Columns that cannot be imitated without giving real values away: identifiers and free text."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mercer.data.form import stand_ins
from mercer.data.sample import Dataset
from mercer.data.stream import TableSample
from mercer.readers.arrow import Array
from mercer.readers.source import Source
from mercer.schema.schema import Schema, SetAside


def describe(column: SetAside, schema: Schema) -> str:
    """A note on what stands in for a column."""
    filling = "has fresh values" if column.name in schema.identifiers else "is left blank"
    remedy = (
        "; write its dates as 2024-12-31, or include it" if column.reason == "a timestamp" else ""
    )
    return f"{column.name!r} is {column.reason}, so it {filling}{remedy}."


def with_stand_ins(rows: Any, data: Dataset) -> Any:
    """The Arrow table `rows`, with the columns that `data` set aside in their places."""
    [sample] = data.samples
    assert isinstance(sample, TableSample)
    source, aside = sample.source, {one.name for one in data.schema.set_aside}
    columns = dict(zip(rows.column_names, rows.columns, strict=True))
    for key, name in source.names.items():
        if name not in aside:
            continue
        kind = next(source.pieces([key]))[0][key].type
        kind = kind.value_type if pa.types.is_dictionary(kind) else kind
        if name in data.schema.identifiers:
            columns[name] = _fresh_identifiers(len(rows), kind, source, key)
        else:
            columns[name] = pa.nulls(len(rows), kind)
    return pa.table({name: columns[name] for name in source.names.values() if name in columns})


def _fresh_identifiers(count: int, kind: Any, source: Source, key: str) -> Array:
    """Distinct values that no real row has: numbers with one more digit, or else marked text."""
    serials = np.arange(1, count + 1)
    try:
        parts = (columns[key].cast(pa.float64(), safe=False) for columns, _ in source.pieces([key]))
        largest = max(pc.max(pc.abs(part)).as_py() or 0 for part in parts)
    except pa.ArrowException:
        return stand_ins(serials)
    # Identifiers that fill 64 bits are hashes, which leave the small numbers free.
    fresh = pa.array(serials + (10 ** len(f"{largest:.0f}") if largest < 1e18 else 0))
    fits = pa.types.is_integer(kind) and fresh[-1].as_py() < 2 ** (kind.bit_width - 1)
    return fresh.cast(kind) if fits else fresh
