"""A Gram matrix that is never built: tiles of it are made in cache, reduced and dropped."""

from collections.abc import Callable, Iterator
from itertools import groupby
from typing import Any

import numpy as np

from mercer.engine.jit.trace import trace
from mercer.inputs import Floats, Integers
from mercer.kernels.base import Kernel
from mercer.kernels.distances import Geometry, TilePairs
from mercer.runtime.allocator import warm_up_allocator
from mercer.runtime.threads import run
lazy from mercer.engine.jit.compile import CompiledFormula, CompiledGeometry

# From this much work on, loading the compiler pays. Size alone decides, so that results repeat.
COMPILE_FROM = 1 << 26
# Smaller tiles spend more on packing for BLAS, and on waiting for the GIL.
TILE_BYTES = 1 << 21
# In multiplications. The largest task takes some tens of milliseconds.
TASK_COST, FEWEST_TASK_COST = 1 << 27, 1 << 24
# For less work, holding BLAS's threads costs more than the tile, which they would not share.
AT_ONCE_COST = 1 << 18


class Gram:
    """The matrix k(xᵢ, yⱼ) of a resolved kernel and checked rows.

    Without `y` it is x against itself with a zero diagonal, and only its upper triangle is visited.
    """

    def __init__(
        self,
        kernel: Kernel,
        x: Floats,
        y: Floats | None = None,
        *,
        dtype: np.dtype[Any] | None = None,
    ) -> None:
        warm_up_allocator()
        self.kernel, self.symmetric = kernel, y is None
        self.x, self.y = kernel.working_rows(x, x if y is None else y)
        self.dtype = dtype or self.x.dtype
        """That of the tiles, which are computed in that of the rows."""
        self._geometry = Geometry(self.x, self.y, kernel.resolution)
        self._compiled: CompiledFormula | None = None
        self._pairs = len(self.x) * len(self.y) // (2 if self.symmetric else 1)
        if self._pairs * self.x.shape[1] >= COMPILE_FROM:
            self._compile()

    def tile(self, rows: slice, columns: slice) -> Floats:
        """A new array with one block of the matrix."""
        block = TilePairs(self._geometry, rows, columns)
        tile: Floats = (self._compiled or self.kernel).evaluate(block)
        shape = len(self.x[rows]), len(self.y[columns])
        if np.shape(tile) != shape or tile.dtype != self.dtype:
            tile = np.broadcast_to(tile, shape).astype(self.dtype)
        if self.symmetric and rows == columns:
            np.fill_diagonal(tile, 0.0)
        return tile

    def map[T](
        self,
        reduce: Callable[[Floats, slice, slice], T],
        *,
        cost: int = 0,
        runs: Integers | None = None,
    ) -> Iterator[tuple[T, slice, slice]]:
        """`reduce(tile, rows, columns)` of every tile, with its place, in a fixed order.

        `cost` is about how many multiplications `reduce` spends on a pair. If `runs` numbers the
        rows 0, 0, 1, ..., then a tile comes with each run of its rows added up.
        """
        n, m = len(self.x), len(self.y)
        cost += self.x.shape[1] + 16
        area = TILE_BYTES // self.x.itemsize
        height = 512 if cost > 128 and n >= 4096 else 256
        if cost > 128:
            # A few wide rows are work enough for several threads, in even shares.
            area = min(area, max(self._pairs // 8, FEWEST_TASK_COST // cost))
            height = -(-n // -(-n // height))
        if runs is not None and self._compiled and self._compiled.fuses:
            area *= max(1, min(8, 256 // cost))
        if not self.symmetric:
            height = min(n, max(height, area // m))
        width = min(
            max(area // height, min(height, 256)), max(height, 32 * TASK_COST // (cost * height))
        )
        budget = max(area, min(TASK_COST // cost, self._pairs // 16))

        def reduce_one(rows: slice, columns: slice) -> T:
            if runs is None:
                return reduce(self.tile(rows, columns), rows, columns)
            return reduce(
                self._summed_tile(rows, columns, runs[rows] - runs[rows.start]), rows, columns
            )

        def reduce_each(places: list[tuple[slice, slice]]) -> list[tuple[T, slice, slice]]:
            with np.errstate(all="ignore"):
                return [(reduce_one(*place), *place) for place in places]

        if n * m * cost < AT_ONCE_COST:
            yield from reduce_each([(slice(0, n), slice(0, m))])
            return
        tasks = _batches(_places(n, m, height, width, self.symmetric), budget)
        for results in run(reduce_each, tasks, total=self._pairs // max(budget, height * width)):
            yield from results

    def _compile(self) -> None:
        record = trace(self.kernel)
        # NumPy has no quick L1 distance, so there the columns count as work.
        slow_columns = self.x.shape[1] if record and "l1_distance" in record.facts else 0
        if self._pairs * max(1, slow_columns // 2) >= COMPILE_FROM:
            self._geometry = CompiledGeometry(self.x, self.y, self.kernel.resolution)
            self._compiled = CompiledFormula(record, self._geometry) if record else None

    def _summed_tile(self, rows: slice, columns: slice, runs: Integers) -> Floats:
        if self._compiled and self._compiled.fuses and rows != columns:
            return self._compiled.add_runs(TilePairs(self._geometry, rows, columns), runs)
        tile, parts = self.tile(rows, columns), []
        # Runs of one height share a call to BLAS.
        for height, equal in groupby(np.bincount(runs).tolist()):
            count = len(list(equal))
            stack, tile = tile[: count * height].reshape(count, height, -1), tile[count * height :]
            parts.append(stack[:, 0] if height == 1 else np.ones(height, tile.dtype) @ stack)
        return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _places(
    n: int, m: int, height: int, width: int, symmetric: bool
) -> Iterator[tuple[slice, slice]]:
    for top in range(0, n, height):
        rows = slice(top, min(top + height, n))
        if symmetric:
            yield rows, rows
        for left in range(rows.stop if symmetric else 0, m, width):
            yield rows, slice(left, min(left + width, m))


def _batches(
    places: Iterator[tuple[slice, slice]], budget: int
) -> Iterator[list[tuple[slice, slice]]]:
    batch, pairs = [], 0
    for rows, columns in places:
        batch.append((rows, columns))
        pairs += (rows.stop - rows.start) * (columns.stop - columns.start)
        if pairs >= budget:
            yield batch
            batch, pairs = [], 0
    if batch:
        yield batch
