"""Accurate distances and dot products of tensors' rows, a tile at a time, and their gradients."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from mercer.engine.torch.devices import dot_products, rounds_products, widest, without_autocast
from mercer.kernels.distances import TRUSTED_SHARE

# In so few columns, some pair of a tile is nearly always too close for float32.
FEW_COLUMNS = 4
FEW_ROWS = 256
# In float64, a distance above this share of the squared norm has all of float32's digits.
TRUSTED_WHEN_WIDENED = 2.0**-28


class DistanceTile(NamedTuple):
    """A block of ‖x − y‖², and the width of the product that gave it."""

    squared: Tensor
    width: torch.dtype


class TensorGeometry:
    """Float rows outside any autograd graph, ready to give any tile of their distances."""

    def __init__(self, rows: Tensor) -> None:
        self.rows, self.dtype = rows, rows.dtype
        self.centre = centre_of(rows)
        self._kept: DistanceTile | None = None
        self._extended: dict[torch.dtype, Tensor] = {}
        self._left: tuple[tuple[slice, torch.dtype], Tensor] | None = None
        self.norms = self.extended(self.dtype)[:, -1]
        self.largest_norm = float(self.norms.max())
        """The largest squared distance from the centre. It is not finite if any row is not."""

    def __len__(self) -> int:
        return self.rows.shape[0]

    def extended(self, width: torch.dtype) -> Tensor:
        """[z, 1, ‖z‖²] of the centred rows z. Its products with [−2z, ‖z‖², 1] are distances."""
        if width not in self._extended:
            extended = self.rows.new_empty((len(self), self.rows.shape[1] + 2), dtype=width)
            centred = torch.sub(self.rows.to(width), self.centre, out=extended[:, :-2])
            extended[:, -2], extended[:, -1] = 1.0, torch.linalg.vecdot(centred, centred)
            self._extended[width] = extended
        return self._extended[width]

    def keep_all(self) -> Tensor:
        """All the squared distances of a few rows. Later blocks are copied from them."""
        every = slice(0, len(self))
        self._kept = self.distances(every, every, 0.0)
        return self._kept.squared

    def distances(self, rows: slice, columns: slice, resolution: float) -> DistanceTile:
        """One block, whose errors are small beside the distance or beside `resolution`.

        A row's distance from itself is left undefined: whoever reduces the block drops it.
        """
        if self._kept:
            return DistanceTile(self._kept.squared[rows, columns].clone(), self._kept.width)
        share, wide = TRUSTED_SHARE[self.dtype.itemsize], widest(self.rows)
        if self.dtype != wide:
            harmless = share * self.largest_norm < resolution**2
            if not rounds_products() and (harmless or self.rows.shape[1] > FEW_COLUMNS):
                squared = self._product(rows, columns, self.dtype)
                if self._inexact(squared, rows, share, resolution) is None:
                    return DistanceTile(squared, self.dtype)
            share = TRUSTED_WHEN_WIDENED
        squared = self._product(rows, columns, wide)
        if (inexact := self._inexact(squared, rows, share, resolution)) is not None:
            self._repair(squared, self.rows[rows], self.rows[columns], inexact)
        return DistanceTile(squared.to(self.dtype), wide)

    def _product(self, rows: slice, columns: slice, width: torch.dtype) -> Tensor:
        extended = self.extended(width)
        # Tiles come a row of them at a time.
        if not (kept := self._left) or kept[0] != (rows, width):
            left = extended[rows] * -2.0
            left[:, -2], left[:, -1] = extended[rows, -1], 1.0
            kept = self._left = (rows, width), left
        squared = dot_products(kept[1], extended[columns])
        if rows == columns:
            squared.fill_diagonal_(self.largest_norm or 1.0)
        return squared

    def _inexact(
        self, squared: Tensor, rows: slice, share: float, resolution: float
    ) -> Tensor | None:
        """Where the product kept too few digits, if anywhere."""
        worst = share * self.largest_norm - resolution**2
        if worst <= 0 or float(squared.min()) >= worst:
            return None
        inexact = squared < (share * self.norms[rows] - resolution**2)[:, None]
        return inexact if inexact.any() else None

    @staticmethod
    def _repair(squared: Tensor, x: Tensor, y: Tensor, inexact: Tensor) -> None:
        # Only values are repaired. A gradient is linear in x − y, and loses half as many digits.
        for pairs in torch.split(inexact.nonzero(), max(1, (1 << 20) // x.shape[1])):
            i, j = pairs.T
            gaps = (x.index_select(0, i) - y.index_select(0, j)).to(squared.dtype)
            squared[i, j] = torch.linalg.vecdot(gaps, gaps)


def centre_of(rows: Tensor) -> Tensor:
    """A point amid the rows. Among many rows, outliers do not move it."""
    if len(rows) <= FEW_ROWS:
        return rows.mean(0)
    few = rows[:: len(rows) // 15]
    return few.sort(0).values[len(few) // 2]


def squared_distances(
    compute: Callable[[], DistanceTile], x: Tensor, y: Tensor | None, centre: Tensor
) -> Tensor:
    """What `compute` gives, as the function ‖x − y‖² of rows that lie about `centre`."""
    return _Pairwise.apply(compute, x, y, centre)  # type: ignore[no-any-return]


def products(x: Tensor, y: Tensor | None) -> Tensor:
    """x · y."""

    def compute() -> tuple[Tensor, torch.dtype]:
        width = widest(x) if rounds_products() else x.dtype
        sides = (rows.detach().to(width) for rows in (x, x if y is None else y))
        return dot_products(*sides).to(x.dtype), width

    return _Pairwise.apply(compute, x, y, None)  # type: ignore[no-any-return]


def guard_root(squared: Tensor) -> Tensor:
    """A squared length, whose gradient is 0 where it is 0 and a root would make that infinite."""
    return _Guard.apply(squared) if squared.requires_grad else squared


class _Pairwise(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, compute: Any, x: Tensor, y: Tensor | None, centre: Any) -> Tensor:
        values, context.width = compute()
        context.save_for_backward(x, y, centre)
        return values  # type: ignore[no-any-return]

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        (x, y, centre), (_, of_x, of_y, _) = context.saved_tensors, context.needs_input_grad

        def centred(rows: Tensor) -> Tensor:
            wide = rows.to(context.width)
            if centre is not None:
                return wide - centre  # type: ignore[no-any-return]
            return wide if torch.is_grad_enabled() else wide.detach()

        def gradient(weights: Tensor, own: Tensor, other: Tensor) -> Tensor:
            total = dot_products(weights, other.T)
            return total if centre is None else 2 * (weights.sum(1, keepdim=True) * own - total)

        weights, x = upstream.to(context.width).contiguous(), centred(x)
        with without_autocast(x):
            if y is None:
                return None, gradient(weights + weights.T, x, x), None, None
            y = centred(y)
            gradients = (
                gradient(weights, x, y) if of_x else None,
                gradient(weights.T, y, x) if of_y else None,
            )
        return None, *gradients, None


class _Guard(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, squared: Tensor) -> Tensor:
        context.save_for_backward(squared == 0)
        return squared.view_as(squared)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        singular = context.saved_tensors[0] & ~gradient.isfinite()
        if torch.is_grad_enabled() and singular.any():
            raise ValueError(
                "this kernel has a root of the distance, so Mercer cannot give its second "
                "derivative where two rows coincide; use Gaussian, MultiScale or "
                "RationalQuadratic, or drop create_graph"
            )
        return gradient.masked_fill(singular, 0.0)
