"""A Gram matrix that is never built: tiles of it are made in cache, reduced and dropped."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from mercer.engine.parallel import run
from mercer.inputs import Floats
from mercer.kernels.base import Kernel
from mercer.kernels.dense import Block, Geometry

T = TypeVar("T")

# From this much work on, loading the compiler pays. Size alone decides, so that results repeat.
COMPILE_FROM = 1 << 26
TILE_BYTES = 1 << 19
TASK_COST = 1 << 27


class Gram:
    """The matrix k(xᵢ, yⱼ) of a resolved kernel and checked rows.

    Without `y` it is x against itself with a zero diagonal, and only its upper triangle is visited.
    """

    def __init__(self, kernel: Kernel, x: Floats, y: Floats | None = None) -> None:
        self.kernel, self.symmetric = kernel, y is None
        self.x, self.y = kernel.widened(x, x if y is None else y)
        self.dtype = self.x.dtype
        geometry, self._evaluate = Geometry, kernel.evaluate
        if self._work() >= COMPILE_FROM:
            from mercer.engine.compiled import CompiledGeometry, compile_formula

            geometry, self._evaluate = CompiledGeometry, compile_formula(kernel, self.dtype)
        self._geometry = geometry(self.x, self.y, kernel.resolution)

    def tile(self, rows: slice, columns: slice) -> Floats:
        """A new array with one block of the matrix."""
        block = Block(self._geometry, rows, columns)
        tile: Floats = self._evaluate(block)
        shape = len(self.x[rows]), len(self.y[columns])
        if np.shape(tile) != shape or tile.dtype != self.dtype:
            tile = np.broadcast_to(tile, shape).astype(self.dtype)
        if self.symmetric and rows == columns:
            np.fill_diagonal(tile, 0.0)
        return tile

    def map(
        self, reduce: Callable[[Floats, slice, slice], T], *, cost: int = 0
    ) -> Iterator[tuple[T, slice, slice]]:
        """`reduce(tile, rows, columns)` of every tile, with its place, in a fixed order.

        `cost` is about how many multiplications `reduce` spends on a pair.
        """
        n, m = len(self.x), len(self.y)
        cost += self.x.shape[1] + 16
        # Where matrix products are most of the work, larger tiles spend less on packing.
        area = TILE_BYTES // self.x.itemsize * (4 if cost > 128 else 1)
        height = 512 if cost > 128 and n >= 4096 else 256
        if not self.symmetric:
            height = min(n, max(height, area // m))
        width = min(area // height, max(height, 32 * TASK_COST // (cost * height)))
        pairs = n * m // (2 if self.symmetric else 1)
        budget = max(area, min(TASK_COST // cost, pairs // 16))

        def reduce_each(places: list[tuple[slice, slice]]) -> list[tuple[T, slice, slice]]:
            with np.errstate(all="ignore"):
                return [(reduce(self.tile(*place), *place), *place) for place in places]

        tasks = _batches(_places(n, m, height, width, self.symmetric), budget)
        for results in run(reduce_each, tasks, total=pairs // max(budget, height * width)):
            yield from results

    def _work(self) -> int:
        pairs = len(self.x) * len(self.y) // (2 if self.symmetric else 1)
        columns = self.x.shape[1]
        if pairs * columns >= COMPILE_FROM and _uses_l1(self.kernel):
            return pairs * max(1, columns // 4)
        return pairs


def _uses_l1(kernel: Kernel) -> bool:
    from mercer.engine.trace import trace

    traced = trace(kernel)
    return traced is not None and "l1_distance" in traced[1].facts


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
