"""Arrays as samples. A memory-mapped array is only ever touched a batch at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from mercer.data.sample import Batch, Sample, batch_rows
from mercer.engine.parallel import run
from mercer.inputs import Floats, Integers

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class ArraySample(Sample):
    """The columns `kept` of `rows`, as floats of type `dtype`."""

    name: str
    rows: NDArray[Any]
    dtype: np.dtype[Any]
    groups: Integers | None = None
    kept: list[int] | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def map(self, function: Callable[[Batch], T]) -> Iterator[T]:
        step = batch_rows(len(self.kept) if self.kept else self.rows.shape[1])

        def apply(start: int) -> T:
            span = slice(start, start + step)
            groups = None if self.groups is None else self.groups[span]
            return function(Batch(start, self._floats(self.rows[span]), groups))

        starts = range(0, len(self), step)
        return run(apply, starts) if len(starts) > 1 else map(apply, starts)

    def take(self, positions: Integers) -> Floats:
        return self._floats(self.rows[positions])

    def _floats(self, rows: NDArray[Any]) -> Floats:
        return np.ascontiguousarray(rows[:, self.kept] if self.kept else rows, dtype=self.dtype)
