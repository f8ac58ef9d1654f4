"""A test's rows, on the host or an accelerator, and all that it may ask of their Gram matrix."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mercer.engine import products, reductions
from mercer.engine.jit.trace import trace
from mercer.engine.products import PairedSums, UCentredGram
from mercer.engine.shortcuts import is_sortable
from mercer.inputs import Floats, Integers, on_accelerator
from mercer.kernels.base import Kernel
from mercer.kernels.distances import spaced
from mercer.kernels.vocabulary import Array


def stays_on_device(kernels: Sequence[Kernel], samples: Sequence[Any]) -> bool:
    """Whether some of `samples` are on an accelerator, and their `kernels` are best run there."""
    tensors = [one for one in samples if on_accelerator(one)]
    if not tensors:
        return False
    columns = max(one.shape[1:].numel() for one in tensors)
    resolved = [kernel.resolve([0.0, 1.0]) for kernel in kernels]
    # A user's function may be written for NumPy, and on one column sorting beats any device.
    return all(map(trace, resolved)) and not all(is_sortable(one, columns) for one in resolved)


@dataclass(frozen=True, eq=False)
class KernelRows:
    """A resolved kernel and checked rows. `DeviceRows` does the same on an accelerator."""

    kernel: Kernel
    rows: Array

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, positions: Integers) -> Self:
        return replace(self, rows=self.rows.take(positions, axis=0))

    def widened(self) -> Self:
        """In float64, unless float32 loses nothing."""
        return replace(self, rows=self.kernel.widened(self.rows, self.rows)[0])

    def on_host(self, most: int) -> Floats:
        """At most so many of the rows, evenly spaced, as an array."""
        return spaced(self.rows, most)

    def u_centred(self) -> Floats:
        """The whole U-centred Gram matrix, of a few rows."""
        return products.u_centred(reductions.matrix(self.kernel, self.on_host(len(self))))

    def row_sums(self) -> Floats:
        return reductions.row_sums(self.kernel, self.rows)

    def block_sums(self, edges: Integers) -> Floats:
        return reductions.block_sums(self.kernel, self.rows, edges)

    def subset_sums(self, subsets: NDArray[np.bool_]) -> Floats:
        return reductions.subset_sums(self.kernel, self.rows, subsets)

    def paired_sums(self, other: Self, *, squares: bool = True) -> PairedSums:
        return products.paired_sums(
            self.kernel, self.rows, other.kernel, other.rows, squares=squares
        )

    def bin_products(self, other: Self, bins: int) -> Floats:
        left, right = (UCentredGram.of(one.kernel, one.rows) for one in (self, other))
        return np.asarray(products.bin_products(left, right, bins))
