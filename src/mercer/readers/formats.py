"""Readers of Parquet (by Arrow), NumPy's files, workbooks (by calamine) and JSON (by DuckDB)."""

import glob
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
lazy import duckdb
lazy from pyarrow.parquet import ParquetFile
lazy from python_calamine import CalamineWorkbook, SheetVisibleEnum

from mercer.inputs import EXACT
from mercer.readers.arrow import MOST_FIELDS, Array, Records, flattened, from_numpy, from_texts
from mercer.readers.header import HEAD_ROWS, GridPart
from mercer.readers.paths import file_codec, load_array
from mercer.readers.source import ArrayPart, Batches, Part, TextPart, numbered
from mercer.runtime.threads import batch_rows, thread_count

JSON_DEPTH = 6
"""Records that are nested deeper than this are read as text."""


class ParquetPart(Part):
    def __init__(self, path: Path) -> None:
        self.path = path
        with self._open() as file:
            self.metadata = file.metadata
            schema = flattened(pa.Table.from_batches([], file.schema_arrow)).schema
        # pandas stores its index as a column, and a frame's index is not compared.
        self.fields = [field for field in schema if not field.name.startswith("__index_level_")]
        self.leaves = {leaf.path: place for place, leaf in enumerate(self.metadata.schema)}
        self.rows = self.metadata.num_rows
        self.row_groups = list(range(self.metadata.num_row_groups))
        super().__init__(str(path), [field.name for field in self.fields])

    def read(self, places: list[int]) -> Batches:
        names = [self.fields[place].name for place in places]
        texts = [one.name for one in self.fields if one.type in (pa.string(), pa.large_string())]
        threaded = thread_count() > 1
        with self._open(metadata=self.metadata, read_dictionary=texts) as file:
            yield from numbered(
                flattened(batch).select(names)
                # Arrow holds on to every row group that one call has read.
                for group in self.row_groups
                for batch in file.iter_batches(batch_rows(len(names)), [group], names, threaded)
            )

    def narrow(self, row_groups: list[int]) -> None:
        """Read these row groups alone from now on, with the spelling of the whole file."""
        self.spelling, self.row_groups = self.spelling, row_groups
        self.rows = sum(self.metadata.row_group(group).num_rows for group in row_groups)

    def summary(self, key: str) -> Array | None:
        if key in self.constants:
            return None
        field = self.fields[self.places[key]]
        if not (pa.types.is_integer(field.type) or field.type in (pa.float32(), pa.float64())):
            return None
        groups = map(self.metadata.row_group, range(self.metadata.num_row_groups))
        found = [group.column(self.leaves[field.name]).statistics for group in groups]
        if not all(one is not None and one.has_min_max for one in found):
            return None
        ends = np.array([(one.min, one.max) for one in found], dtype=np.float64).ravel()
        if not (np.abs(ends) < EXACT).all():
            return None
        return from_numpy(ends.astype(np.float32) if field.type == pa.float32() else ends)

    def _open(self, **options: Any) -> Any:
        options |= {"buffer_size": 1 << 18, "pre_buffer": False, "page_checksum_verification": True}
        return ParquetFile(pa.OSFile(str(self.path)), **options)


class NpyPart(ArrayPart):
    def __init__(self, path: Path) -> None:
        super().__init__(load_array(path), str(path))


class SheetPart(GridPart):
    """The first visible sheet of a workbook that has a table in it."""

    keep = True

    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        visible = SheetVisibleEnum.Visible
        titles = [sheet.name for sheet in book.sheets_metadata if sheet.visible == visible]
        sheets = [book.get_sheet_by_name(title, load_merged_cells=False) for title in titles]
        sheet = next((one for one in sheets if one.width > 1 and one.height > 2), sheets[0])
        self.cells = [[str(cell) for cell in row] for row in sheet.to_python()]
        super().__init__(str(path), self.cells[:HEAD_ROWS])
        if len(sheets) > 1:
            self.notes.append(f"{path} has {len(sheets)} sheets; only {sheet.name!r} is read.")

    def grid(self) -> Iterator[Records]:
        rows, places = self.cells[self.region.start :], self.region.places
        arrays = [from_texts([row[place] for row in rows]) for place in places]
        yield pa.RecordBatch.from_arrays(arrays, list(map(str, places)))


class JsonPart(TextPart):
    """JSON Lines, or an array of objects. Every key that any row has is a column."""

    omits_blanks = True

    def __init__(self, path: Path) -> None:
        if not path.stat().st_size:
            raise ValueError(f"{path} is empty")
        self.path = path
        self.columns = self._columns(JSON_DEPTH)
        with self._rows(self.columns) as rows:
            super().__init__(str(path), flattened(rows.limit(0).to_arrow_table()).column_names)

    def parse(self) -> Batches:
        with self._rows(self.columns) as rows:
            yield from numbered(map(flattened, rows.to_arrow_reader(batch_rows(len(self.names)))))

    def _columns(self, depth: int) -> str:
        """The option that reads every key as text, down to `depth` or as near as DuckDB can."""
        every_key = "sample_size=-1, map_inference_threshold=-1, field_appearance_threshold=0"
        try:
            with self._rows(f"maximum_depth={depth}, {every_key}") as rows:
                types = dict(zip(rows.columns, map(_as_text, rows.types), strict=True))
        except duckdb.NotImplementedException:  # a record's keys differ only in case
            if depth == 1:
                raise
            return self._columns(depth - 1)
        each = (f"{_literal(name)}: {_literal(one)}" for name, one in types.items())
        return f"columns={{{', '.join(each)}}}"

    @contextmanager
    def _rows(self, options: str) -> Iterator[Any]:
        # DuckDB takes every name as a pattern, and would fetch an extension for some.
        file = _literal(glob.escape(str(self.path.resolve())))
        offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
        packing = _literal(file_codec(self.path) or "uncompressed")
        options += f", compression={packing}, hive_partitioning=false, records=true"
        config: dict[str, Any] = {**offline, "temp_directory": "", "threads": thread_count()}
        with duckdb.connect(config=config) as connection:
            connection.execute("SET enable_progress_bar=false")
            yield connection.sql(f"FROM read_json({file}, {options})")


def _as_text(kind: Any) -> str:
    """The SQL type that keeps a type's records, and has text for all else."""
    if kind.id != "struct" or not 0 < len(kind.children) <= MOST_FIELDS:
        return "VARCHAR"
    fields = (_literal(key, '"') + _as_text(one) for key, one in kind.children)
    return f"STRUCT({', '.join(fields)})"


def _literal(text: str, quote: str = "'") -> str:
    """Text as an SQL string or name. Binding a parameter would import pandas."""
    return quote + text.replace(quote, 2 * quote) + quote
