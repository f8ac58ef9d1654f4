"""Where the table is in a sheet or a text file: below any title, and above any footer."""

import csv
import re
import string
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from mercer.inputs import Integers
from mercer.readers.arrow import Array, Records, from_numpy, from_texts, to_floats, to_numpy
from mercer.readers.cells import as_label, read_cell

MARGIN = 30
"""The most rows of title, or of footer, that are looked for."""
ONE_CELL = re.compile(r"[^,]*|[-+]?[\d.]+,\d+([eE][-+]?\d+)?\s*")
TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    """The names of the columns at `places`, in rows of `width` cells from row `start` on."""

    names: list[str]
    places: list[int]
    width: int
    start: int
    notes: list[str]
    keeps_empty_rows: bool = False


def find_separator(lines: list[str]) -> str:
    """The separator that cuts the most lines into the same number of cells.

    DuckDB's sniffer is not used, as a title above the header makes it answer with a comma.
    """
    lines = [line for line in lines if line.strip()][: 10 * MARGIN]

    def agreeing(separator: str) -> int:
        widths = Counter(map(len, csv.reader(lines, delimiter=separator)))
        return max((count for width, count in widths.items() if width > 1), default=0)

    # Commas also occur in numbers, so they lose a tie.
    best = max("\t;|,", key=agreeing)
    if 2 * agreeing(best) < len(list(csv.reader(lines))):
        is_spaced = agreeing(" ") == len(lines) > 0 and _are_numbers(lines[-1].split())
        return " " if is_spaced else ","
    is_one_column = lines and "," not in lines[0] and all(map(ONE_CELL.fullmatch, lines[1:]))
    return ";" if best == "," and is_one_column else best


def find_layout(rows: list[list[str]], name: str) -> Layout:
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
        return Layout(names, list(range(width)), width, top, [f"{name} has no header row."])
    # R leaves out the name above its row names; other programs end each row with a separator.
    padding = [""] * (width - len(header))
    header = padding + header if any(row[-1] for row in body) else header + padding
    places = [p for p in range(width) if header[p] or any(row[p] for row in body)]
    skipped = used.index(top)
    notes = [f"{skipped} row(s) above the header of {name} are left out."] if skipped else []
    if has_units := _has_units_row(body):
        notes.append(f"The row of units below the header of {name} is left out.")
    names, start = [header[place] for place in places], top + 1 + has_units
    return Layout(names, places, width, start, notes, _has_blank_rows(rows[start:], places, width))


def body_rows(
    batches: Iterator[Records], layout: Layout, notes: list[str], name: str
) -> Iterator[tuple[Records, Integers]]:
    """Batches of text less their empty rows and the footer, with the places of the rows kept."""
    start = empty = headers = 0
    batch = next(batches, None)
    while batch is not None:
        following = next(batches, None)
        kept = _filled_rows(batch)
        footer = 0 if following is not None else _footer_rows(batch, kept)
        end = kept[-footer] if footer else len(batch)
        # In a single column, an empty line is how a blank is written.
        keeps_all = layout.keeps_empty_rows or batch.num_columns == 1
        kept = np.arange(end) if keeps_all else kept[kept < end]
        empty += end - len(kept)
        if len(repeats := _header_repeats(batch, layout.names)):
            kept = np.setdiff1d(kept, repeats)
            headers += len(repeats)
        if footer:
            notes.append(f"{footer} row(s) of totals or notes at the end of {name} are left out.")
        yield batch if len(kept) == len(batch) else batch.take(from_numpy(kept)), start + kept
        start += len(batch)
        batch = following
    if empty:
        notes.append(f"{empty:,} empty row(s) of {name} are left out.")
    if headers:
        notes.append(f"{headers:,} repeat(s) of the header of {name} are left out.")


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
    """The rows that say the header again, as where files were joined end to end."""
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
            return (
                index if _is_names(rows[index]) or index == used[0] else _fullest(rows, used, index)
            )
    return used[0]


def _fullest(rows: list[list[str]], used: list[int], data: int) -> int:
    """The header when some columns have no name: the fullest row above the data."""
    return max((index for index in used if index < data), key=lambda i: sum(map(bool, rows[i])))


def _is_names(row: list[str]) -> bool:
    meanings = [read_cell(cell).meaning for cell in row if cell]
    return "number" not in meanings and "timestamp" not in meanings


def _are_numbers(row: Sequence[str]) -> bool:
    cells = [read_cell(cell.replace(",", ".")) for cell in row]
    return all(cell.meaning == "number" and not cell.unit for cell in cells)


def _is_data(row: list[str]) -> bool:
    """Whether a row is all numbers, and not ones that head columns, as 0, 1, 2 or years do."""
    if all(map(str.isdecimal, row)):
        return row != ["0"] and {int(b) - int(a) for a, b in pairwise(row)} != {1}
    return _are_numbers(row)


def _is_like(row: list[str], body: list[list[str]]) -> bool:
    """Whether a row mixes numbers with words, and each word is a value of the column below it."""
    words = [place for place, cell in enumerate(row) if not _are_numbers([cell])]
    others = [other for other in body if other != row and len(other) == len(row)]
    recurs = (row[place] and any(other[place] == row[place] for other in others) for place in words)
    return 0 < len(words) < len(row) and all(recurs)


def _has_units_row(body: list[list[str]]) -> bool:
    """Whether the first row has words above columns of numbers, and nothing above the others."""
    if len(body) < 4 or any(_are_numbers([cell]) for cell in body[0]):
        return False
    used = [place for place, cell in enumerate(body[0]) if as_label(cell)]
    below = ([row[place] for row in body[1:MARGIN] if as_label(row[place])] for place in used)
    is_row = len(body[0]) > 1 and len(used) > 0
    return is_row and all(cells and _are_numbers(cells) for cells in below)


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
    count = 0
    while (
        count < len(rows) - 1
        and 3 * len(rows[~count]) <= batch.num_columns
        and _is_names(rows[~count])
    ):
        count += 1
    if (
        count
        and 2 * np.sum(list(map(_is_filled, batch.columns)), 0)[kept[:-count]].min()
        <= batch.num_columns
    ):
        count = 0
    totals = [bool(TOTAL.fullmatch(row[0])) for row in rows[: len(rows) - count]]
    return count + (batch.num_columns > 1 and sum(totals) == 1 and totals[-1])
