"""Write a table so that the file is whole or absent, and its text is never run as a formula."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from mercer.inputs import Data
from mercer.readers.arrow import Array, is_text, to_floats
from mercer.readers.frames import to_arrow
from mercer.readers.parse import TICKS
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


def write_table(table: Data, path: str | os.PathLike[str]) -> None:
    """Write a table as CSV, TSV or Parquet, by the end of `path`."""
    path, table = check_destination(path), to_arrow(table, "table")
    try:
        with replacing(path) as draft, draft.open("wb") as file:
            _write(table, file, path.suffix.lower())
    except pa.ArrowException as error:
        raise ValueError(f"{path} cannot be written: {error}") from error


def _write(table: Any, file: Any, suffix: str) -> None:
    if suffix == ".parquet":
        pyarrow.parquet.write_table(table, file)
        return
    names = _harmless(pa.array(table.column_names)).to_pylist()
    table = pa.table([_harmless(column.combine_chunks()) for column in table.columns], names=names)
    options = pyarrow.csv.WriteOptions(delimiter="\t" if suffix == ".tsv" else ",")
    pyarrow.csv.write_csv(table, file, options)


def _harmless(array: Array) -> Array:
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
