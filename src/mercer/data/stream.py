"""A table as a sample. One that is small is encoded once; a large one on every pass."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from mercer.data.arrays import ArraySample
from mercer.data.sample import Batch, Sample
from mercer.inputs import Floats, Integers
from mercer.readers.parts import Piece
from mercer.readers.source import Source, taken
from mercer.runtime.threads import batch_rows, run
from mercer.schema.groups import Grouping
from mercer.schema.rules import Rule, encode
from mercer.schema.schema import Schema

T = TypeVar("T")

KEPT_CELLS = 1 << 25
"""A table of up to this many cells stays in memory, as 256 MB of float64."""


@dataclass(frozen=True, eq=False)
class TableSample(Sample):
    """The `rows` rows of `source`. `groups` gives their group numbers, or reads them."""

    name: str
    source: Source
    schema: Schema
    rows: int
    groups: Grouping | Integers | None = None
    loaded: Batch | None = None

    def __len__(self) -> int:
        return self.rows

    def map(self, function: Callable[[Batch], T]) -> Iterator[T]:
        if self.loaded is not None:
            values = self.loaded.values
            groups = self.groups if isinstance(self.groups, np.ndarray) else self.loaded.groups
            return ArraySample(self.name, values, values.dtype, groups).map(function)
        step = batch_rows(len(self.schema.rules))
        return run(
            lambda task: function(self._batch(*task)),
            self._tasks(step),
            total=-(-self.rows // step),
        )

    def take(self, positions: Integers) -> Floats:
        if self.loaded is not None:
            return self.loaded.values[positions]
        return self._encoded(self.schema.rules, positions)

    def times(self, name: str, positions: Integers) -> Floats:
        return self._encoded([self.schema.timestamps[name]], positions)[:, 0]

    def row_numbers(self, positions: Integers) -> Integers:
        if self.source.where is None and all(part.rows is not None for part in self.source.parts):
            return positions + self.source.first_row
        return np.concatenate([positions[:0], *(rows for _, rows in self._at([], positions))])

    def load(self) -> Batch:
        if self.loaded is not None:
            return self.loaded
        values = np.empty((self.rows, len(self.schema.rules)))
        groups = None if self.groups is None else np.empty(self.rows, np.int64)

        def store(batch: Batch) -> None:
            span = slice(batch.start, batch.start + len(batch.values))
            values[span] = batch.values
            if groups is not None and batch.groups is not None:
                groups[span] = batch.groups

        for _ in self.map(store):
            pass
        return Batch(0, values, groups)

    def _tasks(self, step: int) -> Iterator[tuple[int, list[Piece]]]:
        """Pieces cut to make batches of `step` rows, so that results do not depend on the parts."""
        grouped = [self.groups.key] if isinstance(self.groups, Grouping) else []
        pending: list[Piece] = []
        end = 0
        for columns, rows in self.source.pieces([rule.key for rule in self.schema.rules] + grouped):
            done = 0
            while done < len(rows) and end < self.rows:
                span = slice(done, min(done + step - end % step, len(rows)))
                pending.append(({key: array[span] for key, array in columns.items()}, rows[span]))
                end, done = end + span.stop - done, span.stop
                if end % step == 0 or end == self.rows:
                    yield (end - 1) // step * step, pending
                    pending = []
            end += len(rows) - done
        if end != self.rows:
            raise ValueError(
                f"{self.name} changed while it was read, from {self.rows:,} rows to {end:,}"
            )

    def _batch(self, start: int, pieces: list[Piece]) -> Batch:
        values = np.empty((sum(len(rows) for _, rows in pieces), len(self.schema.rules)))
        np.concatenate([encode(self.schema.rules, columns) for columns, _ in pieces], out=values)
        if isinstance(self.groups, Grouping):
            return Batch(
                start, values, np.concatenate([self.groups(columns) for columns, _ in pieces])
            )
        return Batch(
            start, values, None if self.groups is None else self.groups[start : start + len(values)]
        )

    def _encoded(self, rules: Sequence[Rule], positions: Integers) -> Floats:
        keys = [rule.key for rule in rules]
        found = [encode(rules, columns) for columns, _ in self._at(keys, positions)]
        return np.ascontiguousarray(np.concatenate([np.empty((0, len(rules))), *found]))

    def _at(self, keys: Sequence[str], positions: Integers) -> Iterator[Piece]:
        start = 0
        for piece in self.source.pieces(keys):
            first, last = np.searchsorted(positions, [start, start + len(piece[1])])
            if first < last:
                yield taken(piece, positions[first:last] - start)
            if last == len(positions):
                return
            start += len(piece[1])
