"""A Gram matrix of tensors that is never built, and that autograd can see through."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from mercer.engine.products import PairedSums, Side
from mercer.engine.torch.devices import tile_rows, widest
from mercer.engine.torch.distances import Cloud, guarded, products, squared_distances
from mercer.inputs import Integers
from mercer.kernels.base import Kernel
from mercer.kernels.distances import check_pairs_shape
from mercer.kernels.vocabulary import Array, Ops, Pairs

T = TypeVar("T")

KEPT_ROWS = 4096
LOWEST_EXPONENT = {4: -115.0, 8: -1000.0}  # of 2, by bytes per number


class TensorOps(Ops):
    """The vocabulary's functions in PyTorch."""

    def call(self, name: str, *arguments: Array) -> Array:
        if not isinstance(arguments[0], Tensor):
            return float(super().call(name, *arguments))
        if name == "exp":
            return exp_of(arguments[0])
        return getattr(torch, {"power": "pow", "maximum": "clamp_min"}.get(name, name))(*arguments)


TORCH = TensorOps()


def exp_of(values: Tensor, rate: float = 1.0, *, out: Tensor | None = None) -> Tensor:
    """exp(rate · values) by exp2, which is four times as quick, and clear of slow subnormals."""
    exponents = torch.mul(values, rate * math.log2(math.e), out=out)
    return exponents.clamp_min_(LOWEST_EXPONENT[values.itemsize]).exp2_()


@dataclass
class Gram:
    """k(xᵢ, xⱼ) of a resolved kernel, with a zero diagonal.

    Unless it is `literal`, a kernel that is free of the origin may be off by f(xᵢ) + f(xⱼ), which
    no MMD or HSIC sees.
    """

    kernel: Kernel
    cloud: Cloud
    literal: bool = False
    parts: dict[int, Tensor] = field(default_factory=dict)
    """The rows as autograd knows them, a tile's side at a time, by where they start."""

    def __len__(self) -> int:
        return len(self.cloud)

    def attached(self, *samples: Tensor) -> "Gram":
        """The same matrix, as a function of `samples`, which end to end are its rows."""
        side, width = tile_rows(self.cloud.rows), self.cloud.dtype
        parts = [
            one for rows in samples for one in torch.split(rows.to(width), _step(len(rows), side))
        ]
        starts = accumulate(map(len, parts), initial=0)
        return replace(self, parts=dict(zip(starts, parts, strict=False)))

    def rows_at(self, span: slice) -> Tensor:
        return self.parts[span.start] if self.parts else self.cloud.rows[span]

    def placed(self, rows: Tensor) -> Tensor:
        """Rows moved to the origin, where that changes only the rounding."""
        return rows - self.cloud.centre if self.kernel.origin_free and not self.literal else rows

    def tile(self, rows: slice, columns: slice, width: torch.dtype | None = None) -> Tensor:
        """One block, which is on the diagonal or clear of it; by default in the widest float."""
        tile = self._evaluate(_Block(self, rows, columns))
        shape = rows.stop - rows.start, columns.stop - columns.start
        tile = tile.expand(shape).to(width or widest(tile), copy=rows == columns)
        return tile.fill_diagonal_(0.0) if rows == columns else tile

    def diagonal(self) -> Tensor:
        """k(xᵢ, xᵢ)."""
        return self.matched(None, None)

    def matched(self, left: Integers | None, right: Integers | None) -> Tensor:
        """k of each row at `left` against the row at `right`; without them, against itself."""
        rows = torch.cat(list(self.parts.values())) if self.parts else self.cloud.rows
        x, y = (rows, rows) if left is None else (rows[left], rows[right])
        return self._evaluate(_Matched(self, x, y)).expand(len(x)).to(widest(x))

    def map(
        self, reduce: Callable[[slice, slice], T], *, samples: int = 1
    ) -> Iterator[tuple[T, slice, slice]]:
        """`reduce` of each tile in the upper triangle. Of many, autograd keeps none.

        `reduce` may read the same tile of several `samples`, whose rows are paired.
        """
        side = tile_rows(self.cloud.rows)
        redo = len(self) > max(KEPT_ROWS // samples, side) and torch.is_grad_enabled()
        for place in places([*self.parts, len(self)], side):
            if redo:
                result = checkpoint(reduce, *place, use_reentrant=False, preserve_rng_state=False)
            else:
                result = reduce(*place)
            yield result, *place

    def _evaluate(self, pairs: Pairs) -> Tensor:
        rows = self.cloud.rows
        try:
            values = self.kernel.formula(pairs, TORCH)
        except RuntimeError as error:
            if "numpy()" not in str(error):
                raise
            raise TypeError(
                f"kernel {self.kernel!r} calls NumPy, which has no gradients; write it with "
                "PyTorch's functions, or with those of `op`"
            ) from error
        return torch.as_tensor(values, device=rows.device, dtype=rows.dtype)


def places(edges: Sequence[int], side: int) -> Iterator[tuple[slice, slice]]:
    """Tiles of at most `side` rows that cover the upper triangle, and cross none of `edges`."""
    spans = []
    for start, stop in pairwise(edges):
        step = _step(stop - start, side)
        spans += [slice(top, min(top + step, stop)) for top in range(start, stop, step)]
    return ((rows, columns) for at, rows in enumerate(spans) for columns in spans[at:])


def _step(count: int, most: int) -> int:
    """The size of the fewest even parts."""
    return -(-count // -(-count // most))


@dataclass
class _Block(Pairs):
    gram: Gram
    rows: slice
    columns: slice

    def compute(self, name: str) -> Array:
        kernel, cloud, own = self.gram.kernel, self.gram.cloud, self.rows == self.columns
        x, y = map(self.gram.rows_at, (self.rows, self.columns))
        if name == "squared_distance":
            distances = partial(cloud.distances, self.rows, self.columns, kernel.resolution)
            squared = squared_distances(distances, x, None if own else y, cloud.centre)
            return squared if kernel.resolution else guarded(squared)
        if name == "l1_distance":
            return torch.cdist(x, y, p=1)
        if name == "dot":
            return products(self.gram.placed(x), None if own else self.gram.placed(y))
        left = name == "left_squared_norm"
        return _squared_norms(self.gram, x[:, None] if left else y[None])

    def apply(self, function: Callable[[Array, Array], Array]) -> Tensor:
        return _checked_call(function, *map(self.gram.rows_at, (self.rows, self.columns)))


@dataclass
class _Matched(Pairs):
    gram: Gram
    x: Tensor
    y: Tensor

    def compute(self, name: str) -> Array:
        x, y = self.x, self.y
        if name == "dot":
            return (self.gram.placed(x) * self.gram.placed(y)).sum(1)
        if name.endswith("_norm"):
            return _squared_norms(self.gram, x if name == "left_squared_norm" else y)
        if x is y:
            return x.new_zeros(len(x))
        return (x - y).abs().sum(1) if name == "l1_distance" else guarded((x - y).square().sum(1))

    def apply(self, function: Callable[[Array, Array], Array]) -> Tensor:
        parts = zip(torch.split(self.x, 64), torch.split(self.y, 64), strict=True)
        return torch.cat([_checked_call(function, x, y).diagonal() for x, y in parts])


def _squared_norms(gram: Gram, rows: Tensor) -> Array:
    return 0.0 if gram.kernel.origin_free and not gram.literal else guarded(rows.square().sum(-1))


def _checked_call(function: Callable[[Array, Array], Array], x: Tensor, y: Tensor) -> Tensor:
    # Copies, since the function may write to its arguments.
    gram = torch.as_tensor(function(x.clone(), y.clone()), device=x.device, dtype=x.dtype)
    check_pairs_shape(tuple(gram.shape), len(x), len(y))
    return gram


def paired_sums(of_x: Gram, of_y: Gram, *, diagonals: bool) -> PairedSums:
    """What `engine.products.paired_sums` gives, as tensors that autograd can see through."""

    def add(rows: slice, columns: slice) -> tuple[list[Tensor], list[Tensor], list[Tensor]]:
        tiles = of_x.tile(rows, columns), of_y.tile(rows, columns)
        k, m = (tile.flatten() for tile in tiles)
        down = [tile.sum(0) for tile in tiles] if rows != columns else []
        return [k @ m, k @ k, m @ m], [tile.sum(1) for tile in tiles], down

    totals: list[Any] = [0.0, 0.0, 0.0]
    margins: list[dict[int, Any]] = [dict.fromkeys(of_x.parts, 0.0) for _ in range(2)]
    for (own, across, down), rows, columns in of_x.map(add, samples=2):
        factor = 1 if rows == columns else 2
        totals = [total + factor * part for total, part in zip(totals, own, strict=True)]
        for span, sums in (rows, across), (columns, down):
            for margin, part in zip(margins, sums, strict=False):
                margin[span.start] = margin[span.start] + part
    sides: list[Any] = [
        (torch.cat(list(margin.values())), gram.diagonal() if diagonals else None)
        for margin, gram in zip(margins, (of_x, of_y), strict=True)
    ]
    xy, xx, yy = totals
    return PairedSums(xy, xx, yy, Side(*sides[0]), Side(*sides[1]))
