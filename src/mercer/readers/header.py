"""Where the table is in a sheet or a text file: below any title, and above any footer."""

import re
import string
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from mercer.inputs import Integers
from mercer.readers.arrow import Array, Records, from_numpy, from_texts, to_floats, to_numpy
from mercer.readers.cells import as_label, read_cell
from mercer.readers.source import Batches, TextPart

HEAD_ROWS = 2_000
"""The header is found from this many rows."""
MARGIN = 30
"""The most rows of title, or of footer, that are looked for."""
TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)


@dataclass(frozen=True)
class Region:
    """The names of the columns at `places`, in rows of `width` cells from row `start` on."""

    names: list[str]
    places: list[int]
    width: int
    start: int
    notes: list[str]
    keeps_empty_rows: bool = False


class GridPart(TextPart):
    """Rows as people lay them out, perhaps with a title, empty rows and a footer."""

    def __init__(self, name: str, first_rows: list[list[str]]) -> None:
        self.region = _find_region(first_rows, name)
        super().__init__(name, self.region.names)
        self.notes += self.region.notes
        self.positional = self.region.names == list(map(str, range(len(self.names))))

    @abstractmethod
    def grid(self) -> Iterator[Records]:
        """The cells of `region` as text, to the end of the file."""

    def parse(self) -> Batches:
        """The grid without its empty rows, repeats of the header, and footer."""
        start = empty = headers = footer = 0
        for batch, following in pairwise(chain(self.grid(), [None])):
            assert batch is not None
            kept = _filled_rows(batch)
            footer = _footer_rows(batch, kept) if following is None else 0
            end = kept[-footer] if footer else len(batch)
            # In a single column, an empty line is how a blank is written.
            keeps_all = self.region.keeps_empty_rows or batch.num_columns == 1
            kept = np.arange(end) if keeps_all else kept[kept < end]
            empty += end - len(kept)
            if len(repeats := _header_repeats(batch, self.region.names)):
                kept = np.setdiff1d(kept, repeats)
                headers += len(repeats)
            body = batch if len(kept) == len(batch) else batch.take(from_numpy(kept))
            yield body.columns, start + kept
            start += len(batch)
        for count, what in (
            (footer, "row(s) of totals or notes at the end"),
            (empty, "empty row(s)"),
            (headers, "repeat(s) of the header"),
        ):
            if count:
                self.notes.append(f"{count:,} {what} of {self.name} are left out.")


def _find_region(rows: list[list[str]], name: str) -> Region:
    """Find the header among a file's first rows."""
    rows = [[cell.strip() for cell in row] for row in rows]
    used = [index for index, row in enumerate(rows) if any(row)]
    if not used:
        raise ValueError(f"{name} is empty")
    width = Counter(len(rows[index]) for index in reversed(used)).most_common(1)[0][0]
    top = _header_row(rows, used, width)
    header, body = rows[top], [row for row in rows[top + 1 :] if len(row) == width]
    if _is_data(header) or _is_like(header, body):
        names = [str(place) for place in range(width)]
        return Region(names, list(range(width)), width, top, [f"{name} has no header row."])
    # R leaves out the name above its row names; other programs end each row with a separator.
    padding = [""] * (width - len(header))
    header = padding + header if any(row[-1] for row in body) else header + padding
    places = [p for p in range(width) if header[p] or any(row[p] for row in body)]
    skipped = used.index(top)
    notes = [f"{skipped} row(s) above the header of {name} are left out."] if skipped else []
    if has_units := _has_units_row(body):
        notes.append(f"The row of units below the header of {name} is left out.")
    names, start = [header[place] for place in places], top + 1 + has_units
    return Region(names, places, width, start, notes, _has_blank_rows(rows[start:], places, width))


def _is_filled(cells: Array) -> NDArray[np.bool_]:
    return to_numpy(pc.binary_length(pc.ascii_trim_whitespace(cells)), np.int32, 0) > 0


def _filled_rows(batch: Records) -> Integers:
    filled = np.zeros(len(batch), bool)
    for cells in batch.columns:
        filled |= _is_filled(cells)
        if filled.all():
            break
    return np.flatnonzero(filled)


def _header_repeats(batch: Records, names: list[str]) -> Integers:
    """The rows that repeat the header, as where files were joined end to end."""
    rows = np.arange(len(batch) if len(names) > 1 and _is_names(names) else 0)
    for cells, name in zip(batch.columns, names, strict=True):
        if name and len(rows):
            same = pc.is_in(cells, value_set=from_texts([name, f"\ufeff{name}"]))
            rows = rows[to_floats(same)[rows] > 0]
    return rows


def _header_row(rows: list[list[str]], used: list[int], width: int) -> int:
    """The first row that names nearly every column in use."""
    body = [rows[index] for index in used if len(rows[index]) == width]
    in_use = sum(map(any, zip(*body[len(body) // 2 :], strict=True)))
    for index, following in pairwise([*used[:MARGIN], used[-1]]):
        filled = sum(map(bool, rows[index]))
        # An index column has no name, and then the header's first cell is empty or absent.
        unnamed = not rows[index][0] or (
            len(rows[index]) == width - 1 and not _is_names(rows[following])
        )
        if filled + unnamed >= in_use and len(rows[index]) >= width - 1:
            if _is_names(rows[index]) or index == used[0]:
                return index
            # This row is data, so some columns have no name: take the fullest row above it.
            return max(used[: used.index(index)], key=lambda above: sum(map(bool, rows[above])))
    return used[0]


def _is_names(row: list[str]) -> bool:
    meanings = [read_cell(cell).meaning for cell in row if cell]
    return "number" not in meanings and "timestamp" not in meanings


def are_numbers(row: Sequence[str]) -> bool:
    cells = [read_cell(cell.replace(",", ".")) for cell in row]
    return all(cell.meaning == "number" and not cell.unit for cell in cells)


def _is_data(row: list[str]) -> bool:
    """Whether a row is all numbers, and not ones that head columns, as 0, 1, 2 or years do."""
    if all(map(str.isdecimal, row)):
        return row != ["0"] and {int(b) - int(a) for a, b in pairwise(row)} != {1}
    return are_numbers(row)


def _is_like(row: list[str], body: list[list[str]]) -> bool:
    """Whether a row mixes numbers with words, and each word is a value of the column below it."""
    words = [place for place, cell in enumerate(row) if not are_numbers([cell])]
    others = [other for other in body if other != row and len(other) == len(row)]
    recurs = (row[place] and any(other[place] == row[place] for other in others) for place in words)
    return 0 < len(words) < len(row) and all(recurs)


def _has_units_row(body: list[list[str]]) -> bool:
    """Whether the first row has words above columns of numbers, and nothing above the others."""
    if len(body) < 4 or any(are_numbers([cell]) for cell in body[0]):
        return False
    used = [place for place, cell in enumerate(body[0]) if as_label(cell)]
    below = ([row[place] for row in body[1:MARGIN] if as_label(row[place])] for place in used)
    is_row = len(body[0]) > 1 and len(used) > 0
    return is_row and all(cells and are_numbers(cells) for cells in below)


def _has_blank_rows(rows: list[list[str]], places: list[int], width: int) -> bool:
    """Whether a row of empty cells is data: every column has blanks in other rows too."""
    if any(len(row) != width for row in rows):
        return False
    used = [row for row in rows if any(row)]
    return not any(all(row[place] for row in used) for place in places)


def _footer_rows(batch: Records, kept: Integers) -> int:
    """How many of the last rows are notes, sparser than any row of data, or a row of totals."""
    last = batch.take(from_numpy(kept[-MARGIN:])).to_pylist()
    cells = ([(cell or "").strip(string.whitespace) for cell in row.values()] for row in last)
    rows = [list(filter(None, row)) for row in cells]
    count, width = 0, batch.num_columns
    while count < len(rows) - 1 and 3 * len(rows[~count]) <= width and _is_names(rows[~count]):
        count += 1
    # They are data after all if an earlier row is half empty too.
    if count and 2 * np.sum(list(map(_is_filled, batch.columns)), 0)[kept[:-count]].min() <= width:
        count = 0
    totals = [bool(TOTAL.fullmatch(row[0])) for row in rows[: len(rows) - count]]
    return count + (width > 1 and sum(totals) == 1 and totals[-1])
