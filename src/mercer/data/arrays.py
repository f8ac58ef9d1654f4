"""Arrays and tensors as samples. A memory-mapped array is touched a batch at a time."""

import mmap
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mercer.data.sample import Batch, Dataset, Sample
from mercer.inputs import (
    EXACT,
    Floats,
    Integers,
    as_matrix,
    check_finite,
    check_same_width,
    float_width,
)
from mercer.readers.paths import is_path, load_array
from mercer.readers.selection import Selection, find_keys
from mercer.runtime.threads import BATCH_CELLS, batch_rows, run, spans
from mercer.schema.schema import Column, Schema
lazy from mercer.engine.torch import devices
lazy from mercer.engine.torch.devices import without_autocast
lazy from mercer.engine.torch.inputs import as_tensors, refuse_non_finite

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

    def map[T](self, function: Callable[[Batch], T]) -> Iterator[T]:
        def apply(span: slice) -> T:
            groups = None if self.groups is None else self.groups[span]
            return function(Batch(span.start, self._floats(span), groups))

        step = batch_rows(len(self.kept) if self.kept else self.rows.shape[1])
        return run(apply, spans(len(self), step), cost=BATCH_CELLS)

    def take(self, positions: Integers) -> Floats:
        if _mapping(self.rows) is None:
            return self._floats(positions)
        few = np.array_split(positions, 1 + len(positions) // ROWS_PER_TAKE)
        return np.concatenate([self._floats(some) for some in few])

    def row_numbers(self, positions: Integers) -> Integers:
        return positions + self.first_row

    def check_finite(self) -> None:
        """Refuse NaN and infinity in the kept columns."""

        def check(batch: Batch) -> None:
            check_finite(batch.values, self.name, columns=self.kept, start=batch.start)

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
        return np.ascontiguousarray(rows, self.dtype)


@dataclass(frozen=True, eq=False)
class TensorSample(Sample):
    """Rows on an accelerator. Batches stay there as tensors, and `take` copies to the host."""

    name: str
    rows: Any
    groups: Integers | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def map[T](self, function: Callable[[Batch], T]) -> Iterator[T]:
        for span in spans(len(self), batch_rows(self.rows.shape[1])):
            groups = None if self.groups is None else self.groups[span]
            with without_autocast(self.rows):
                result = function(Batch(span.start, self.rows[span], groups))
            yield result

    def take(self, positions: Integers) -> Floats:
        return devices.to_host(self.rows[positions])


def open_arrays(inputs: Sequence[tuple[str, Any]], selection: Selection) -> Dataset | None:
    """Named arrays or .npy files, whose columns are called "0", "1" and so on.

    None if floats would lose digits of the rows, which must then be read as a table's are.
    """
    names = [str(data) if is_path(data) else name for name, data in inputs]
    arrays = [load_array(data) if is_path(data) else as_matrix(data, name) for name, data in inputs]
    check_same_width(dict(zip(names, arrays, strict=True)))
    every = {str(place): str(place) for place in range(arrays[0].shape[1])}
    wanted = every if selection.columns is None else find_keys(every, selection.columns, "columns")
    ignored = find_keys(every, selection.ignore, "ignore")
    keys = [key for key in wanted if key not in ignored]
    if not keys:
        raise ValueError("no column is left to read")
    kept = None if keys == list(every) else list(map(int, keys))
    dtype = np.result_type(*map(float_width, arrays))
    samples = [
        ArraySample(name, array, dtype, kept=kept, first_row=int(is_path(data)))
        for name, array, (_, data) in zip(names, arrays, inputs, strict=True)
    ]
    for sample in samples:
        sample.check_finite()
    return None if any(one.has_long_integers() for one in samples) else _dataset(samples, keys)


def open_tensors(inputs: Sequence[tuple[str, Any]]) -> Dataset:
    """Named tensors, left on their device."""
    tensors = dict(zip(dict(inputs), as_tensors(**dict(inputs)), strict=True))
    check_same_width(tensors)
    refuse_non_finite(**{name: rows for name, rows in tensors.items() if not rows.isfinite().all()})
    samples = [TensorSample(name, rows.detach()) for name, rows in tensors.items()]
    return _dataset(samples, map(str, range(samples[0].rows.shape[1])))


def _dataset(samples: Sequence[Sample], names: Iterable[str]) -> Dataset:
    return Dataset(tuple(samples), Schema(tuple(map(Column, names))), ((),) * len(samples))


def _mapping(array: Any) -> mmap.mmap | None:
    """The map of the file behind an array, unless the array may hold unsaved changes."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    is_shared = isinstance(array, np.memmap) and array.mode != "c"
    return array.base if is_shared and hasattr(array.base, "madvise") else None
