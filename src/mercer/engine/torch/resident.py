"""A test's rows on an accelerator. Only subsamples and sums come to the host."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mercer.engine.products import PairedSums, UCentredGram, bin_products, row_effects
from mercer.engine.reductions import groups_in
from mercer.engine.resident import KernelRows
from mercer.engine.torch.devices import tile_rows, to_device, to_host, without_autocast
from mercer.engine.torch.distances import TensorGeometry
from mercer.engine.torch.gram import TensorGram, paired_sums, places
from mercer.engine.torch.inputs import as_tensors, gram_of, pool, refuse_non_finite
from mercer.inputs import LARGEST, Floats, Integers, as_rows, on_accelerator
from mercer.kernels.base import Kernel, check_values
from mercer.runtime.threads import one_thread


def on_one_device(minimum: int, **samples: Any) -> list[Tensor]:
    """`as_tensors`, with the samples that are on the host sent to the others' accelerator."""
    like = next(filter(on_accelerator, samples.values()))
    sent = {
        name: one if on_accelerator(one) else to_device(as_rows(one, name), like)
        for name, one in samples.items()
    }
    return as_tensors(minimum=minimum, **sent)


class DeviceRows(KernelRows):
    """`KernelRows` of a tensor. K may be off by f(xᵢ) + f(xⱼ), which no MMD or HSIC sees."""

    @classmethod
    def fit(cls, kernel: Kernel, **samples: Tensor) -> Self:
        """The pooled `samples`, and `kernel` fitted to them."""
        rows = pool(**samples)
        with without_autocast(rows):
            gram = gram_of(kernel, rows)
        if gram is None or float(rows.abs().max()) > LARGEST:
            refuse_non_finite(**samples)
            raise ValueError(f"{' or '.join(samples)} is too large to square; rescale it")
        return cls(gram.kernel, gram.geometry.rows)

    def take(self, positions: Integers) -> Self:
        return replace(self, rows=self.rows[to_device(positions, self.rows)])

    def widened(self) -> Self:
        return self  # `fit` chose the width

    def on_host(self, most: int) -> Floats:
        return to_host(self._gram.centred(self.rows[:: -(-len(self) // most)]))

    def row_sums(self) -> Floats:
        sums = np.zeros(len(self))
        for tile, rows, columns in self._tiles():
            sums[rows] += to_host(tile.sum(1))
            sums[columns] += to_host(tile.sum(0))
        return check_values(sums, self.kernel)

    def block_sums(self, edges: Integers) -> Floats:
        blocks = len(edges) - 1
        labels = to_device(np.repeat(np.arange(blocks), np.diff(edges)), self.rows)
        half = np.zeros((blocks, blocks))
        for tile, *spans in self._tiles():
            # Products with indicators: `index_add` would add in no fixed order on a GPU.
            left, right = (
                torch.nn.functional.one_hot(labels[span] - labels[span.start]).to(tile.dtype)
                for span in spans
            )
            rows, columns = (groups_in(edges, span)[0] for span in spans)
            half[rows, columns] += to_host(left.T @ tile @ right)
        return check_values(half + half.T, self.kernel)

    def subset_sums(self, subsets: NDArray[np.bool_]) -> Floats:
        members, half = to_device(subsets, self.rows), np.zeros(len(subsets))
        for tile, rows, columns in self._tiles():
            half += to_host((members[:, rows].to(tile.dtype) @ tile * members[:, columns]).sum(1))
        return check_values(2 * half, self.kernel)

    def paired_sums(self, other: Self, *, squares: bool = True) -> PairedSums:
        with torch.no_grad(), without_autocast(self.rows):
            of_x, of_y = (one._gram.attached(one.rows) for one in (self, other))
            sums = paired_sums(of_x, of_y, diagonals=False)
        for total, one in zip(sums.totals[1:], (self, other), strict=True):
            check_values(to_host(total), one.kernel)
        return sums

    def bin_products(self, other: Self, bins: int) -> Floats:
        left, right = (
            UCentredGram(one._gram, to_device(row_effects(one.row_sums()), one.rows))
            for one in (self, other)
        )
        with one_thread(), without_autocast(self.rows):
            return to_host(bin_products(left, right, bins))

    @cached_property
    def _gram(self) -> TensorGram:
        with without_autocast(self.rows):
            return TensorGram(self.kernel, TensorGeometry(self.rows))

    def _tiles(self) -> Iterator[tuple[Tensor, slice, slice]]:
        """The tiles of H, where K = H + Hᵀ: K's upper triangle, halved on the diagonal."""
        with without_autocast(self.rows):
            for rows, columns in places([0, len(self)], tile_rows(self.rows)):
                tile = self._gram.tile(rows, columns)
                yield tile / 2 if rows == columns else tile, rows, columns
