"""CSV and TSV files, plain or gzipped, in Unicode or a code page. Arrow parses them."""

import csv
import io
import re
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mercer.readers.arrow import Array, Records, to_numpy
from mercer.readers.decoding import HEAD_BYTES, UNICODE, decode
from mercer.readers.formats import LAYOUT_ROWS, GridPart
from mercer.readers.header import MARGIN, find_layout, find_separator
from mercer.readers.paths import is_gzip
from mercer.readers.selection import listed

BLOCK_BYTES = 1 << 22
SWALLOWED_ROWS = 5
ADVICE = "save it as UTF-8, or set MERCER_CODE_PAGE to its own, such as cp1251"
# A comment, or a phrase. A lone word or number may be what is left of a row that was cut short.
REMARK = re.compile(r"[#`].*|[^;\t|]* [^\W\d]{2}[^;\t|]*")


class CsvPart(GridPart):
    def __init__(self, path: Path) -> None:
        with _open_bytes(path) as stream:
            text, encoding = decode(stream.read(HEAD_BYTES), path)
        lines = list(islice(io.StringIO(text, newline=None), LAYOUT_ROWS))
        csv.field_size_limit(max(csv.field_size_limit(), HEAD_BYTES))
        self.separator = find_separator(lines)
        # Spark and MySQL write a quote inside a cell as \", where others double it.
        self.escape = "\\" if re.search(r'\\"[^,;|\t\n"]', "".join(lines)) else None
        reader = csv.reader(lines, delimiter=self.separator, escapechar=self.escape)
        rows = [(row, reader.line_num) for row in reader]
        layout = find_layout([row for row, _ in rows], str(path))
        self.skipped_lines = rows[layout.start - 1][1] if layout.start else 0
        self.has_body = len(rows) > layout.start
        super().__init__(path, layout)
        if not encoding.startswith(UNICODE):
            self.notes.append(
                f"{path} is read in the code page {encoding}. If its letters look wrong, {ADVICE}."
            )
        if not encoding.startswith("utf-8"):
            self.path = self._utf8_copy(encoding)

    def _utf8_copy(self, encoding: str) -> Path:
        # Arrow would decode on a thread of its own, which aborts Python if it outlives an error.
        with (
            io.TextIOWrapper(_open_bytes(self.path), encoding, newline="") as original,
            tempfile.NamedTemporaryFile("w", encoding="utf8", newline="", delete=False) as copy,
        ):
            weakref.finalize(self, Path(copy.name).unlink, missing_ok=True)
            try:
                shutil.copyfileobj(original, copy)
            except UnicodeError as error:
                raise ValueError(
                    f"{self.name} is cut short, or not in {encoding}; {ADVICE}"
                ) from error
        return Path(copy.name)

    def grid(self) -> Iterator[Records]:
        from pyarrow.csv import ConvertOptions, ParseOptions, ReadOptions, open_csv

        if not self.has_body:
            return
        names = [str(place) for place in range(self.layout.width)]
        reading = ReadOptions(
            use_threads=False,
            block_size=BLOCK_BYTES * min(1 + self.layout.width // 100, 4),
            skip_rows=self.skipped_lines,
            column_names=names,
        )
        remarks: list[str] = []
        parsing = ParseOptions(
            delimiter=self.separator,
            escape_char=self.escape or False,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=partial(self._misfit, remarks),
        )
        converting = ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            include_columns=[names[place] for place in self.layout.places],
        )
        with _open_bytes(self.path) as stream:
            for batch in open_csv(stream, reading, parsing, converting):
                self._check_quotes(batch.columns[-1])
                yield batch
        if remarks:
            self.notes.append(f"Lines of notes in {self.name} are left out: {listed(remarks, 3)}.")

    def _misfit(self, remarks: list[str], row: Any) -> str:
        """What Arrow is to do with a row of the wrong width. A few lines of notes are skipped."""
        text = row.text.strip(f" \t\x1a{self.separator}")
        if row.actual_columns == 1 and len(remarks) < MARGIN and REMARK.fullmatch(text):
            remarks.append(text)
            return "skip"
        return "error" if text else "skip"

    def _check_quotes(self, cells: Array) -> None:
        """Refuse a last cell that has swallowed the rows below it, which Arrow lets pass."""
        breaks = to_numpy(pc.count_substring(cells, "\n"), np.int32, 0)
        for place in np.flatnonzero(breaks > SWALLOWED_ROWS):
            first, *lines, _ = cells[place].as_py().splitlines()
            if {line.count(self.separator) + 1 for line in lines} == {self.layout.width} != {1}:
                raise ValueError(f"{self.name} has a quote before {first!r} that is not closed")


def _open_bytes(path: Path) -> Any:
    return pa.input_stream(pa.OSFile(str(path)), "gzip" if is_gzip(path) else None)
