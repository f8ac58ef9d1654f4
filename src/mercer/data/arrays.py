"""Arrays as samples. A memory-mapped array is only ever touched a batch at a time."""

import mmap
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from mercer.data.sample import Batch, Sample, batch_rows
from mercer.engine.parallel import run
from mercer.inputs import EXACT, Data, Floats, Integers, check_finite, is_table

T = TypeVar("T")

ROWS_PER_TAKE = 1 << 10


@dataclass(frozen=True, eq=False)
class ArraySample(Sample):
    """The columns `kept` of `rows`, as floats of type `dtype`."""

    name: str
    rows: NDArray[Any]
    dtype: np.dtype[Any]
    groups: Integers | None = None
    kept: list[int] | None = None
    first_row: int = 0

    def __len__(self) -> int:
        return len(self.rows)

    def map(self, function: Callable[[Batch], T]) -> Iterator[T]:
        step = batch_rows(len(self.kept) if self.kept else self.rows.shape[1])

        def apply(start: int) -> T:
            span = slice(start, start + step)
            groups = None if self.groups is None else self.groups[span]
            return function(Batch(start, self._floats(span), groups))

        starts = range(0, len(self), step)
        return run(apply, starts) if len(starts) > 1 else map(apply, starts)

    def take(self, positions: Integers) -> Floats:
        if _mapping(self.rows) is None:
            return np.asarray(self._floats(positions))
        few = np.array_split(positions, 1 + len(positions) // ROWS_PER_TAKE)
        return np.concatenate([self._floats(some) for some in few])

    def row_numbers(self, positions: Integers) -> Integers:
        return positions + self.first_row

    def check_finite(self) -> None:
        """Refuse NaN and infinity in the kept columns."""
        names: Any = self.kept

        def check(batch: Batch) -> None:
            check_finite(batch.values, self.name, columns=names, start=batch.start)

        if self.rows.dtype.kind == "f":
            list(self.map(check))

    def has_long_integers(self) -> bool:
        """Whether floats would lose digits of the rows."""
        if self.rows.dtype not in (np.int64, np.uint64):
            return False
        return any(self.map(lambda batch: np.abs(batch.values).max() >= EXACT))

    def _floats(self, chosen: slice | Integers) -> Floats:
        # Pages that were read count as this process's memory until they are given back.
        if (mapping := _mapping(self.rows)) is not None:
            mapping.madvise(mmap.MADV_DONTNEED)
        rows = self.rows[chosen]
        rows = rows[:, self.kept] if self.kept else rows
        return np.ascontiguousarray(rows, self.dtype, like=rows)


def is_frame(data: Data) -> bool:
    """Whether `data` is a table or one column of a table, in which a blank is a value."""
    return is_table(data) or hasattr(data, "to_frame") or hasattr(data, "null_count")


def _mapping(array: Any) -> mmap.mmap | None:
    """The map of the file behind an array, unless the array may hold unsaved changes."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    is_shared = isinstance(array, np.memmap) and array.mode != "c"
    return array.base if is_shared and hasattr(array.base, "madvise") else None
