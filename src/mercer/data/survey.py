"""Counts of what a column holds. They come out the same whatever the rows' order or side."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mercer.data.buffers import Array, is_text
from mercer.data.cells import Meaning, date_order, read_cell
from mercer.data.columns import label_counts, typed_values
from mercer.data.source import Source
from mercer.inputs import LARGEST, Floats

MAX_LEVELS = 100_000
FEW = 50
"""Distinct numbers are counted up to one more than this."""


@dataclass
class Tally:
    """The cells of one column. With `as_text`, all but the blanks count as words."""

    as_text: bool = False
    meanings: Counter[Meaning] = field(default_factory=Counter)
    words: Counter[str] = field(default_factory=Counter)
    units: Counter[str] = field(default_factory=Counter)
    date_orders: set[str] = field(default_factory=set)
    distinct: set[float] = field(default_factory=set)
    low: float = np.inf
    high: float = -np.inf
    whole: bool = True
    infinite: bool = False
    single: bool = False
    categorical: bool = False
    nested: bool = False

    @property
    def overflows(self) -> bool:
        return len(self.words) > MAX_LEVELS

    @property
    def has_uncounted_labels(self) -> bool:
        """Whether `words` lacks some of the levels that the column would have as a category."""
        counted = sum(n for word, n in self.words.items() if read_cell(word).meaning != "blank")
        return not (self.overflows or self.nested) and counted < self.meanings.total()

    def add(self, array: Array) -> None:
        if self.overflows:
            return
        self.single |= array.type == pa.float32()
        self.categorical |= pa.types.is_dictionary(array.type) and not is_text(array)
        if not self.as_text and (typed := typed_values(array)):
            meaning, values = typed
            self.meanings[meaning] += len(values) - int(np.count_nonzero(np.isnan(values)))
            if meaning == "number":
                self._add_numbers(values)
        elif self.as_text or is_text(array):
            self._add_labels(label_counts(array))
        else:
            self.nested = True

    def merge(self, other: "Tally") -> None:
        """Count the cells that `other` has counted, too."""
        if self.overflows:
            return
        self.meanings.update(other.meanings)
        self.words.update(other.words)
        self.units.update(other.units)
        self.date_orders |= other.date_orders
        self.distinct |= other.distinct if len(self.distinct) <= FEW else set()
        self.low, self.high = min(self.low, other.low), max(self.high, other.high)
        self.whole &= other.whole
        self.infinite |= other.infinite
        self.single |= other.single
        self.categorical |= other.categorical
        self.nested |= other.nested

    def _add_labels(self, counts: list[tuple[str, int]]) -> None:
        if self.as_text:
            for label, count in counts:
                self.words[label] += count
            del self.words[""]
            return
        numbers = []
        for label, count in counts:
            meaning, value, unit = read_cell(label)
            self.meanings[meaning] += count
            if meaning == "number":
                numbers.append(value)
                self.units[unit] += count
            elif meaning == "timestamp":
                self.date_orders.add(date_order(label))
            elif meaning != "duration" and label:
                self.words[label] += count
        del self.meanings["blank"], self.units[""]
        self._add_numbers(np.array(numbers))

    def _add_numbers(self, values: Floats) -> None:
        sizes = np.abs(values)
        if not (finite := sizes <= LARGEST).all():
            self.infinite |= bool((sizes > LARGEST).any())
            values = values[finite]
        self.low = float(values.min(initial=self.low))
        self.high = float(values.max(initial=self.high))
        self.whole = self.whole and bool((values == np.rint(values)).all())
        if len(self.distinct) <= FEW:
            self.distinct.update(np.unique(values)[: FEW + 1].tolist())


class Census(NamedTuple):
    """What a pass over some shards of a source found. A source on one machine is one shard."""

    tallies: dict[str, Tally]
    lengths: list[int]
    notes: list[str]


def survey(
    sources: Sequence[Source], tallies: dict[str, Tally], plain: Iterable[str] = ()
) -> list[Census]:
    """Add the sources' cells to `tallies`, and return each source's own census.

    A column in `plain` is not read if every file's metadata shows that it holds numbers.
    """
    unread = dict(tallies)
    parts = [(source, part) for source in sources for part in source.parts]
    for key in plain:
        summaries = [None if s.where else part.summary(s.own_key(key)) for s, part in parts]
        if all(
            one is not None and np.abs(one.to_pylist()).max(initial=0) <= LARGEST
            for one in summaries
        ):
            tally = unread.pop(key)
            for summary in summaries:
                tally.add(summary)
    read = partial(_census, {key: tally.as_text for key, tally in unread.items()})
    censuses = [source.reduce(read, _merged) for source in sources]
    for key, tally in _merged(censuses).tallies.items():
        unread[key].merge(tally)
    return censuses


def _census(as_text: dict[str, bool], source: Source) -> Census:
    tallies = {key: Tally(as_text[key]) for key in as_text}
    count = _read(source, tallies)
    return Census(tallies, [count], [note for part in source.parts for note in part.notes])


def _merged(censuses: Iterable[Census]) -> Census:
    whole = Census({}, [], [])
    for tallies, lengths, notes in censuses:
        for key, tally in tallies.items():
            whole.tallies.setdefault(key, Tally(tally.as_text)).merge(tally)
        whole.lengths.extend(lengths)
        whole.notes.extend(notes)
    return whole


def _read(source: Source, tallies: dict[str, Tally]) -> int:
    known = [part.rows for part in source.parts if part.rows is not None]
    if not tallies and not source.where and len(known) == len(source.parts):
        return sum(known)
    count = 0
    for columns, rows in source.pieces(list(tallies)):
        count += len(rows)
        for key, tally in tallies.items():
            tally.add(columns[key])
    return count
