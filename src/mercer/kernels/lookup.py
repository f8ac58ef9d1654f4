"""A Gram matrix that is already known, as a kernel on the rows' numbers."""

from dataclasses import dataclass

import numpy as np

from mercer.inputs import Floats
from mercer.kernels.base import Kernel
from mercer.kernels.vocabulary import Array, Ops, Pairs


@dataclass(frozen=True, eq=False, repr=False)
class Lookup(Kernel):
    """k(i, j) = `table[i, j]`, the values of a stationary `source`.

    The numbers are a column of floats as wide as the table's, so they go wherever rows do.
    """

    source: Kernel
    table: Floats

    stationary = True

    def formula(self, pairs: Pairs, op: Ops) -> Array:
        return pairs.apply(self._block)

    @property
    def bound(self) -> float | None:
        return self.source.bound

    def widened(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        return x, y

    def __repr__(self) -> str:
        return repr(self.source)

    def _block(self, x: Floats, y: Floats) -> Floats:
        rows, columns = (numbers[:, 0].astype(np.intp) for numbers in (x, y))
        return self.table.take(rows, axis=0).take(columns, axis=1)


def source_of(kernel: Kernel) -> Kernel:
    """The kernel to show in a result."""
    return kernel.source if isinstance(kernel, Lookup) else kernel
