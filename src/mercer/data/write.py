"""Write generated rows to a file that is whole or absent, and whose text is never a formula."""

import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from mercer.data.form import number_origin, text_stand_ins
from mercer.data.sample import Dataset
from mercer.data.tables import TableSample
from mercer.readers.arrow import Array, is_text, to_floats
from mercer.readers.parse import TICKS
from mercer.readers.source import Source
from mercer.storage import replacing

SUFFIXES = (".csv", ".tsv", ".parquet")
FORMULA = r"^(\s*[-+=@](?s:.))"


def check_destination(path: str | os.PathLike[str]) -> Path:
    """Refuse a path that a table cannot be written to, before any long work is done."""
    path = Path(path).expanduser()
    if path.suffix.lower() not in SUFFIXES:
        raise ValueError(f"{path} must end in one of {', '.join(SUFFIXES)}")
    if path.is_dir() or not path.parent.is_dir():
        raise ValueError(f"{path} must be a file in a folder that exists")
    return path


def with_set_aside_columns(rows: pa.Table, data: Dataset) -> pa.Table:
    """`rows` with the columns that `data` set aside: fresh identifiers, and otherwise blanks."""
    [sample] = data.samples
    assert isinstance(sample, TableSample)
    source, aside = sample.source, {one.name for one in data.schema.set_aside}
    columns = dict(zip(rows.column_names, rows.columns, strict=True))
    for key, name in source.names.items():
        if name in data.schema.identifiers:
            columns[name] = _fresh_identifiers(len(rows), source, key)
        elif name in aside:
            columns[name] = pa.nulls(len(rows), _value_type(source, key))
    return pa.table({name: columns[name] for name in source.names.values() if name in columns})


def _fresh_identifiers(count: int, source: Source, key: str) -> Array:
    """Distinct values that no real row has: numbers with one more digit, or else marked text."""
    serials, kind = np.arange(1, count + 1), _value_type(source, key)
    try:
        parts = (columns[key].cast(pa.float64(), safe=False) for columns, _ in source.pieces([key]))
        largest = max(pc.max(pc.abs(part)).as_py() or 0 for part in parts)
    except pa.ArrowException:
        return text_stand_ins(serials)
    # Identifiers that fill 64 bits are hashes, which leave the small numbers free.
    fresh = pa.array(serials + (number_origin(largest) if largest < 1e18 else 0))
    fits = pa.types.is_integer(kind) and fresh[-1].as_py() < 2 ** (kind.bit_width - 1)
    return fresh.cast(kind) if fits else fresh


def _value_type(source: Source, key: str) -> pa.DataType:
    kind = next(source.pieces([key]))[0][key].type
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def write_table(table: pa.Table, path: str | os.PathLike[str]) -> None:
    """Write a table as CSV, TSV or Parquet, by the end of `path`."""
    path = check_destination(path)
    suffix = path.suffix.lower()
    try:
        with replacing(path) as draft, draft.open("wb") as file:
            if suffix == ".parquet":
                pyarrow.parquet.write_table(table, file)
            else:
                names = _escaped(pa.array(table.column_names)).to_pylist()
                columns = [_escaped(column.combine_chunks()) for column in table.columns]
                options = pyarrow.csv.WriteOptions(delimiter="\t" if suffix == ".tsv" else ",")
                pyarrow.csv.write_csv(pa.table(columns, names=names), file, options)
    except pa.ArrowException as error:
        raise ValueError(f"{path} cannot be written: {error}") from error


def _escaped(array: Array) -> Array:
    """A column for a text file: formulas behind an apostrophe, and durations as on a clock."""
    if array.null_count == len(array):
        return pa.nulls(len(array), pa.string())
    if pa.types.is_duration(array.type):
        seconds = to_floats(array.view(pa.int64())) / TICKS[array.type.unit]
        return pa.array([None if np.isnan(one) else _clock(one) for one in seconds], pa.string())
    if not is_text(array):
        return array
    return pc.replace_substring_regex(array.cast(pa.large_string()), FORMULA, r"'\1")


def _clock(seconds: float) -> str:
    minutes, rest = divmod(abs(round(seconds, 6)), 60)
    hours, minutes = divmod(int(minutes), 60)
    return f"{'-' * int(seconds < 0)}{hours}:{minutes:02}:{rest:09.6f}".removesuffix(".000000")
