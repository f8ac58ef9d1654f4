"""CSV and TSV files, plain or gzipped, in Unicode or a code page. Arrow parses them."""

import importlib.util
import io
import re
import shutil
import tempfile
import weakref
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.csv import ConvertOptions, InvalidRow, ParseOptions, ReadOptions, open_csv

from mercer.readers.arrow import Array, Records, to_numpy
from mercer.readers.header import HEAD_ROWS, MARGIN, GridPart, are_numbers
from mercer.readers.paths import HEAD_BYTES, UNICODE, decode, file_codec
from mercer.readers.selection import listed

BLOCK_BYTES = 1 << 22
SWALLOWED_ROWS = 5
"""A cell with more line breaks than this is checked for an unclosed quote."""
ADVICE = "save it as UTF-8, or set MERCER_CODE_PAGE to its own, such as cp1251"
# A comment, or a phrase. A lone word or number may be what is left of a row that was cut short.
REMARK = re.compile(r"[#`].*|[^;\t|]* [^\W\d]{2}[^;\t|]*")
ONE_CELL = re.compile(r"[^,]*|[-+]?[\d.]+,\d+([eE][-+]?\d+)?\s*")


def _own_csv_module() -> Any:
    """A second instance of the standard library's CSV parser, which takes long cells.

    The limit on a cell's length is state of the module, so the process's own stays as it is.
    """
    spec: Any = importlib.util.find_spec("_csv")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(HEAD_BYTES)
    return module


csv = _own_csv_module()


class CsvPart(GridPart):
    """Python's parser reads the first rows, which may differ in width, and Arrow the rest."""

    def __init__(self, path: Path) -> None:
        with _open_bytes(path) as stream:
            text, encoding = decode(stream.read(HEAD_BYTES), path)
        lines = list(islice(io.StringIO(text, newline=None), HEAD_ROWS))
        self.separator = _find_separator(lines)
        # Spark and MySQL write a quote inside a cell as \", where others double it.
        self.escape = "\\" if re.search(r'\\"[^,;|\t\n"]', "".join(lines)) else None
        reader = csv.reader(lines, delimiter=self.separator, escapechar=self.escape)
        rows = [(row, reader.line_num) for row in reader]
        super().__init__(str(path), [row for row, _ in rows])
        self.path, start = path, self.region.start
        self.skipped_lines = rows[start - 1][1] if start else 0
        self.has_body = len(rows) > start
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
        if not self.has_body:
            return
        names = [str(place) for place in range(self.region.width)]
        reading = ReadOptions(
            use_threads=False,
            block_size=BLOCK_BYTES * min(1 + self.region.width // 100, 4),
            skip_rows=self.skipped_lines,
            column_names=names,
        )
        remarks: list[str] = []
        parsing = ParseOptions(
            delimiter=self.separator,
            escape_char=self.escape or False,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=partial(self._invalid_row, remarks),
        )
        converting = ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            include_columns=[names[place] for place in self.region.places],
        )
        with _open_bytes(self.path) as stream:
            for batch in open_csv(stream, reading, parsing, converting):
                self._check_quotes(batch.columns[-1])
                yield batch
        if remarks:
            self.notes.append(f"Lines of notes in {self.name} are left out: {listed(remarks, 3)}.")

    def _invalid_row(self, remarks: list[str], row: InvalidRow) -> str:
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
            if {line.count(self.separator) + 1 for line in lines} == {self.region.width} != {1}:
                raise ValueError(f"{self.name} has a quote before {first!r} that is not closed")


def _find_separator(lines: list[str]) -> str:
    """The separator that cuts the most lines into the same number of cells.

    DuckDB's sniffer is not used, as a title above the header can make it answer with a comma.
    """
    lines = [line for line in lines if line.strip()][: 10 * MARGIN]

    def agreeing(separator: str) -> int:
        widths = Counter(map(len, csv.reader(lines, delimiter=separator)))
        return max((count for width, count in widths.items() if width > 1), default=0)

    # Commas also occur in numbers, so they lose a tie.
    best = max("\t;|,", key=agreeing)
    if 2 * agreeing(best) < len(list(csv.reader(lines))):
        is_spaced = agreeing(" ") == len(lines) > 0 and are_numbers(lines[-1].split())
        return " " if is_spaced else ","
    is_one_column = lines and "," not in lines[0] and all(map(ONE_CELL.fullmatch, lines[1:]))
    return ";" if best == "," and is_one_column else best


def _open_bytes(path: Path) -> pa.NativeFile:
    return pa.input_stream(pa.OSFile(str(path)), file_codec(path))
