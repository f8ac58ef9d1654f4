"""Mergeable counts of what a column holds, the same for any order or split of the rows."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mercer.inputs import EXACT, LARGEST, Floats, Integers
from mercer.readers.arrow import Array, from_numpy, has_longer_integers, is_text, long_integers
from mercer.readers.cells import QUANTITIES, Meaning, date_order, level_key, read_cell
from mercer.readers.parse import distinct_labels, find_patterns, typed_values
from mercer.readers.source import Source
from mercer.runtime.threads import run

MAX_LEVELS = 100_000
FEW = 50
"""Distinct numbers are counted up to one more than this."""
MOST_LONG = 1_000
"""So many long integers are enough to show whether floats would merge them."""
CELL_COST = 26
"""Counting a cell takes about as long as NumPy does for this many numbers."""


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
    long: set[int] = field(default_factory=set)
    """Of the whole numbers that a float cannot hold, the smallest few and the largest."""
    rounded: bool = False
    """Whether numbers of that size came as floats."""
    infinite: bool = False
    single: bool = False
    categorical: bool = False
    nested: bool = False
    beyond_words: bool = False
    """Whether `words` lacks some of the levels that the column would have as a category."""

    @property
    def overflows(self) -> bool:
        return len(self.words) > MAX_LEVELS

    @property
    def variety(self) -> int:
        """How many distinct numbers there are, or else more than `FEW`."""
        return max(len(self.distinct), len(self.long))

    def add(self, array: Array) -> None:
        if self.overflows:
            return
        self.single |= array.type == pa.float32()
        self.categorical |= pa.types.is_dictionary(array.type) and not is_text(array)
        if self.as_text:
            self._add_words(array)
        elif typed := typed_values(array):
            meaning, values = typed
            filled = len(values) - int(np.count_nonzero(np.isnan(values)))
            self.meanings[meaning] += filled
            self.beyond_words |= filled > 0
            if meaning == "number":
                self._add_numbers(array, values)
        elif is_text(array):
            self._add_texts(array)
        else:
            self.nested = True

    def merge(self, other: Tally) -> None:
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
        self._add_long(other.long)
        for flag in "rounded", "infinite", "single", "categorical", "nested", "beyond_words":
            vars(self)[flag] |= vars(other)[flag]

    def _add_words(self, array: Array) -> None:
        add_counts(self.words, *distinct_labels(array))
        del self.words[""]

    def _add_texts(self, array: Array) -> None:
        patterns = find_patterns(array)
        cells = list(map(read_cell, patterns.labels))
        counts = np.bincount(patterns.places)
        for place in np.flatnonzero(counts):
            meaning, _, unit = cells[place]
            self.meanings[meaning] += int(counts[place])
            self.units[unit] += int(counts[place])
            self.beyond_words |= meaning in QUANTITIES
            if meaning == "timestamp":
                self.date_orders.add(date_order(patterns.labels[place]))
        del self.meanings["blank"], self.units[""]
        are_words = np.array([cell.meaning not in QUANTITIES for cell in cells])[patterns.places]
        self._add_words(array if are_words.all() else array.filter(from_numpy(are_words)))
        numbers = [cell.value if cell.meaning == "number" else np.nan for cell in cells]
        self._add_numbers(array, patterns.values(numbers))

    def _add_numbers(self, array: Array, values: Floats) -> None:
        sizes = np.abs(values)
        if not (sizes < EXACT).all():
            self.infinite |= bool((sizes > LARGEST).any())
            if (are_long := sizes >= EXACT).any():
                exact = long_integers(array).filter(from_numpy(are_long))
                self.rounded |= exact.null_count > 0
                self.categorical |= exact.null_count > 0 and has_longer_integers(array)
                ordered = exact.drop_null().unique().sort()
                self._add_long(map(int, ordered[:MOST_LONG].to_pylist() + ordered[-1:].to_pylist()))
            values = values[sizes <= LARGEST]
        self.low = float(values.min(initial=self.low))
        self.high = float(values.max(initial=self.high))
        self.whole = self.whole and bool((values == np.rint(values)).all())
        if len(self.distinct) <= FEW:
            self.distinct.update(np.unique(values)[: FEW + 1].tolist())

    def _add_long(self, more: Iterable[int]) -> None:
        ordered = sorted(self.long.union(more))
        self.long = {*ordered[:MOST_LONG], *ordered[-1:]}


def add_counts(counts: Counter[str], places: Integers, labels: list[str]) -> None:
    """Count rows, given each one's place among `labels`."""
    for label, count in zip(labels, np.bincount(places).tolist(), strict=False):
        if count:
            counts[label] = counts.get(label, 0) + count


class Survey(NamedTuple):
    """What a pass found, with each shard's number of rows. A source on one machine is one shard."""

    tallies: dict[str, Tally]
    lengths: list[int]
    notes: list[str]
    blanks: set[str]
    """The words that some file uses for a blank number."""


def survey(
    sources: Sequence[Source],
    keys: Collection[str],
    *,
    as_text: bool = False,
    plain: Iterable[str] = (),
) -> tuple[dict[str, Tally], list[Survey]]:
    """The pooled tallies of the columns `keys`, and each source's own survey.

    A column in `plain` is not read if every file's metadata shows that it holds numbers.
    """
    known: dict[str, Tally] = {}
    parts = [(source, part) for source in sources for part in source.parts]
    for key in plain:
        summaries = [None if s.where else part.summary(s.own_key(key)) for s, part in parts]
        if all(one is not None for one in summaries):
            known[key] = Tally()
            for summary in summaries:
                known[key].add(summary)
    read = partial(_survey_one, [key for key in keys if key not in known], as_text)
    surveys = [source.reduce(read, _merged) for source in sources]
    pooled = _merged(surveys)
    # Were such a word blank in one table and a level in another, equal tables would differ.
    blanks = set(map(level_key, pooled.blanks))
    for tally in pooled.tallies.values() if blanks else ():
        tally.words = Counter({w: n for w, n in tally.words.items() if level_key(w) not in blanks})
    known |= pooled.tallies
    return {key: known[key] for key in keys}, surveys


def _survey_one(keys: list[str], as_text: bool, source: Source) -> Survey:
    tallies = {key: Tally(as_text) for key in keys}
    if keys or (count := source.rows) is None:
        count = 0
        for columns, rows in source.pieces(keys):
            count += len(rows)
            tasks = [(tallies[key], columns[key]) for key in keys]
            list(run(lambda task: Tally.add(*task), tasks, cost=CELL_COST * len(rows)))
    blanks = {word for part in source.parts if keys for word in part.spelling.blanks}
    return Survey(tallies, [count], [note for part in source.parts for note in part.notes], blanks)


def _merged(surveys: Iterable[Survey]) -> Survey:
    whole = Survey({}, [], [], set())
    for tallies, lengths, notes, blanks in surveys:
        for key, tally in tallies.items():
            whole.tallies.setdefault(key, Tally(tally.as_text)).merge(tally)
        whole.lengths.extend(lengths)
        whole.notes.extend(notes)
        whole.blanks.update(blanks)
    return whole
