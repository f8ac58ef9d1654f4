"""Rows on a device, ready to give any block of their distances."""

from typing import NamedTuple

import torch
from torch import Tensor

from mercer.engine.tensors.devices import dot_products, rounds_products, widest
from mercer.kernels.dense import TRUSTED_SHARE

FEW_COLUMNS = 4
FEW_ROWS = 256
# In float64, a distance above this share of the squared norm has all of float32's digits.
TRUSTED_WHEN_WIDENED = 2.0**-28


class Distances(NamedTuple):
    """A block of ‖x − y‖², and the width of the product that gave it."""

    squared: Tensor
    width: torch.dtype


class Cloud:
    """Float rows, which may be part of an autograd graph."""

    def __init__(self, rows: Tensor) -> None:
        self.rows, self.dtype = rows, rows.dtype
        self.centre = centre_of(rows)
        self._kept: Distances | None = None
        self._extended: dict[torch.dtype, tuple[Tensor, Tensor]] = {}
        self.norms = self.extended(self.dtype)[1].detach()[:, -1]
        self.largest_norm = float(self.norms.max())
        """The largest squared distance from the centre. It is not finite if any row is not."""

    def __len__(self) -> int:
        return self.rows.shape[0]

    def extended(self, width: torch.dtype) -> tuple[Tensor, Tensor]:
        """[−2z, ‖z‖², 1] and [z, 1, ‖z‖²] of the centred rows z, whose products are distances."""
        if width not in self._extended:
            centred = self.rows.to(width) - self.centre
            norms = torch.linalg.vecdot(centred, centred)[:, None]
            ones = torch.ones_like(norms)
            left, right = (torch.cat([centred, *two], 1) for two in ((norms, ones), (ones, norms)))
            left[:, :-2].mul_(-2)
            self._extended[width] = left, right
        return self._extended[width]

    def keep_all(self) -> Tensor:
        """All the squared distances of a few rows. Later blocks are copied from them."""
        every = slice(0, len(self))
        self._kept = self.distances(every, every, 0.0)
        return self._kept.squared

    def distances(self, rows: slice, columns: slice, resolution: float) -> Distances:
        """One block, whose errors are small beside the distance or beside `resolution`.

        A row's distance from itself is left undefined: whoever reduces the block drops it.
        """
        if self._kept:
            return Distances(self._kept.squared[rows, columns].clone(), self._kept.width)
        share, wide = TRUSTED_SHARE[self.dtype.itemsize], widest(self.rows)
        if self.dtype != wide:
            harmless = share * self.largest_norm < resolution**2
            # In few columns, some pair of a block is nearly always too close for float32.
            if not rounds_products() and (harmless or self.rows.shape[1] > FEW_COLUMNS):
                squared = self._product(rows, columns, self.dtype)
                if self._doubtful(squared, rows, share, resolution) is None:
                    return Distances(squared, self.dtype)
            share = TRUSTED_WHEN_WIDENED
        squared = self._product(rows, columns, wide)
        if (doubtful := self._doubtful(squared, rows, share, resolution)) is not None:
            self._repair(squared.detach(), self.rows[rows], self.rows[columns], doubtful)
        return Distances(squared.to(self.dtype), wide)

    def _product(self, rows: slice, columns: slice, width: torch.dtype) -> Tensor:
        left, right = self.extended(width)
        squared = dot_products(left[rows], right[columns])
        if rows == columns:
            squared.fill_diagonal_(self.largest_norm or 1.0)
        return squared

    def _doubtful(
        self, squared: Tensor, rows: slice, share: float, resolution: float
    ) -> Tensor | None:
        """Where the product kept too few digits, if anywhere."""
        worst = share * self.largest_norm - resolution**2
        if worst <= 0 or float(squared.detach().min()) >= worst:
            return None
        doubtful = squared < (share * self.norms[rows] - resolution**2)[:, None]
        return doubtful if doubtful.any() else None

    @staticmethod
    @torch.no_grad()
    def _repair(squared: Tensor, x: Tensor, y: Tensor, doubtful: Tensor) -> None:
        # Only values are mended. A gradient is linear in the gap, and loses half as many digits.
        for pairs in torch.split(doubtful.nonzero(), max(1, (1 << 20) // x.shape[1])):
            i, j = pairs.T
            gaps = (x.index_select(0, i) - y.index_select(0, j)).to(squared.dtype)
            squared[i, j] = torch.linalg.vecdot(gaps, gaps)


def centre_of(rows: Tensor) -> Tensor:
    """A point amid the rows, outside any graph. Among many rows, outliers do not move it."""
    rows = rows.detach()
    if len(rows) <= FEW_ROWS:
        return rows.mean(0)
    few = rows[:: len(rows) // 15]
    return few.sort(0).values[len(few) // 2]
