"""Tables as a Dataset. One that is small is encoded once; a large one on every pass."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mercer.data.arrays import ArraySample
from mercer.data.sample import Batch, Dataset, Sample
from mercer.inputs import Floats, Integers
from mercer.readers.selection import Selection
from mercer.readers.source import Piece, Source, keys_named, match_columns, taken
from mercer.runtime.threads import batch_rows, run
from mercer.schema.fit import fit_schema
from mercer.schema.groups import Grouping, find_grouping, number_labels, split_source
from mercer.schema.rules import Rule, encode
from mercer.schema.schema import Schema

KEPT_CELLS = 1 << 25
"""A table of up to this many cells stays in memory, as 256 MB of float64."""


@dataclass(frozen=True, eq=False)
class TableSample(Sample):
    """The rows of `source`, `lengths` in each shard. `groups` holds or reads their groups."""

    name: str
    source: Source
    schema: Schema
    lengths: Sequence[int]
    groups: Grouping | Integers | None = None
    loaded: Batch | None = None
    is_keyed: bool = False
    loaded_keys: Floats | None = None

    def __len__(self) -> int:
        return sum(self.lengths)

    def map[T](self, function: Callable[[Batch], T]) -> Iterator[T]:
        if self.loaded is None:
            step = batch_rows(len(self.schema.rules))
            batches = -(-len(self) // step)
            return run(lambda task: function(self._batch(*task)), self._tasks(step), total=batches)

        def with_keys(batch: Batch) -> T:
            rows = slice(batch.start, batch.start + len(batch.values))
            return function(replace(batch, values=self._beside_keys(batch.values, rows)))

        values = self.loaded.values
        groups = self.groups if isinstance(self.groups, np.ndarray) else self.loaded.groups
        return ArraySample(self.name, values, values.dtype, groups).map(with_keys)

    def take(self, positions: Integers) -> Floats:
        if self.loaded is not None:
            return self._beside_keys(self.loaded.values[positions], positions)
        return self._encoded(positions)

    def keyed(self) -> TableSample:
        if not self.schema.keys and self.source.where is None:
            return self
        keyed = replace(self, is_keyed=True)
        if self.loaded is None:
            return keyed
        pieces = self.source.pieces([rule.key for rule in self.schema.keys])
        keys = np.concatenate(list(run(partial(keyed._encode, self.schema.keys), pieces)))
        return replace(keyed, loaded_keys=keys)

    def row_numbers(self, positions: Integers) -> Integers:
        if self.source.rows is not None:
            return positions + self.source.first_row
        return np.concatenate([positions[:0], *(rows for _, rows in self._at([], positions))])

    def load(self) -> Batch:
        if self.loaded is not None:
            return self.loaded
        values = np.empty((len(self), self._width))
        groups = None if self.groups is None else np.empty(len(self), np.int64)

        def store(batch: Batch) -> None:
            span = slice(batch.start, batch.start + len(batch.values))
            values[span] = batch.values
            if groups is not None and batch.groups is not None:
                groups[span] = batch.groups

        list(self.map(store))
        return Batch(0, values, groups)

    @property
    def _rules(self) -> tuple[Rule, ...]:
        return self.schema.rules + (self.schema.keys if self.is_keyed else ())

    @property
    def _width(self) -> int:
        return len(self._rules) + (self.is_keyed and self.source.where is not None)

    def _encode(self, rules: Sequence[Rule], piece: Piece) -> Floats:
        columns, rows = piece
        values = encode(rules, columns).reshape(len(rows), len(rules))
        return np.column_stack([values, rows]) if self._width > len(self._rules) else values

    def _beside_keys(self, values: Floats, rows: slice | Integers) -> Floats:
        return values if self.loaded_keys is None else np.hstack([values, self.loaded_keys[rows]])

    def _tasks(self, step: int) -> Iterator[tuple[int, list[Piece]]]:
        """Pieces cut to make batches of `step` rows, so that results do not depend on the parts."""
        grouped = [self.groups.key] if isinstance(self.groups, Grouping) else []
        pending: list[Piece] = []
        end, total = 0, len(self)
        for columns, rows in self.source.pieces([rule.key for rule in self._rules] + grouped):
            done = 0
            while done < len(rows) and end < total:
                span = slice(done, min(done + step - end % step, len(rows)))
                pending.append(({key: array[span] for key, array in columns.items()}, rows[span]))
                end, done = end + span.stop - done, span.stop
                if end % step == 0 or end == total:
                    yield (end - 1) // step * step, pending
                    pending = []
            end += len(rows) - done
        if end != total:
            raise ValueError(
                f"{self.name} changed while it was read, from {total:,} rows to {end:,}"
            )

    def _batch(self, start: int, pieces: list[Piece]) -> Batch:
        values = np.empty((sum(len(rows) for _, rows in pieces), self._width))
        np.concatenate([self._encode(self._rules, piece) for piece in pieces], out=values)
        if isinstance(self.groups, Grouping):
            numbers = [self.groups(columns) for columns, _ in pieces]
            return Batch(start, values, np.concatenate(numbers))
        span = slice(start, start + len(values))
        return Batch(start, values, None if self.groups is None else self.groups[span])

    def _encoded(self, positions: Integers) -> Floats:
        pieces = self._at([rule.key for rule in self._rules], positions)
        found = [self._encode(self._rules, piece) for piece in pieces]
        return np.ascontiguousarray(np.concatenate([np.empty((0, self._width)), *found]))

    def _at(self, keys: Sequence[str], positions: Integers) -> Iterator[Piece]:
        start = 0
        for piece in self.source.pieces(keys):
            first, last = np.searchsorted(positions, [start, start + len(piece[1])])
            if first < last:
                yield taken(piece, positions[first:last] - start)
            if last == len(positions):
                return
            start += len(piece[1])


def open_tables(sources: Sequence[Source], selection: Selection) -> Dataset:
    """Fit one schema to the sources' pooled rows, and read each of them by it."""
    notes: list[str] = []
    if selection.split_by is not None:
        sources, notes = split_source(
            *sources, by=selection.split_by, values=selection.split_values
        )
    sources = match_columns(sources)
    grouping = None if selection.groups is None else find_grouping(sources, selection.groups)
    label_keys = [*(sources[0].where or ())[:1], *([grouping.key] if grouping else [])]
    if selection.time is not None:
        label_keys += keys_named(sources, [selection.time], "time")
    fitted = fit_schema(sources, selection, label_keys)
    grouping, sizes = number_labels(sources, grouping) if grouping else (None, None)
    samples = []
    for source, lengths in zip(sources, fitted.lengths, strict=True):
        sample = TableSample(source.name, source, fitted.schema, lengths, grouping)
        is_kept = source.shards is None and len(sample) * len(fitted.schema.columns) <= KEPT_CELLS
        samples.append(replace(sample, loaded=sample.load()) if is_kept else sample)
    unmatched = tuple(map(tuple, fitted.unmatched))
    data = Dataset(tuple(samples), fitted.schema, unmatched, sizes, (*notes, *fitted.notes))
    return replace(data, is_split=selection.split_by is not None)
