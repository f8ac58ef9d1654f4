"""A Gram matrix of tensors that is never built, and that autograd can see through."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate, combinations_with_replacement, pairwise
from typing import Any

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from mercer.engine.products import PairedSums
from mercer.engine.torch.devices import tile_rows, widest
from mercer.engine.torch.distances import TensorGeometry, guard_root, products, squared_distances
from mercer.inputs import Integers
from mercer.kernels.base import Kernel
from mercer.kernels.distances import check_pairs_shape
from mercer.kernels.vocabulary import Array, Ops, Pairs

# For more rows, autograd keeps no tiles, and computes each again on the way back.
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
class TensorGram:
    """k(xᵢ, xⱼ) of a resolved kernel, with a zero diagonal.

    A kernel that is free of the origin may be off by f(xᵢ) + f(xⱼ), which no MMD or HSIC sees.
    """

    kernel: Kernel
    geometry: TensorGeometry
    parts: dict[int, Tensor] = field(default_factory=dict)
    """The rows as autograd knows them, a tile's side at a time, by where they start."""

    def __len__(self) -> int:
        return len(self.geometry)

    def attached(self, *samples: Tensor) -> TensorGram:
        """The same matrix, as a function of `samples`, which end to end are its rows."""
        side, width = tile_rows(self.geometry.rows), self.geometry.dtype
        parts = [
            one for rows in samples for one in torch.split(rows.to(width), _step(len(rows), side))
        ]
        starts = accumulate(map(len, parts), initial=0)
        return replace(self, parts=dict(zip(starts, parts, strict=False)))

    def rows_at(self, span: slice) -> Tensor:
        return self.parts[span.start] if self.parts else self.geometry.rows[span]

    def centred(self, rows: Tensor) -> Tensor:
        """Rows moved to the origin, where that changes only the rounding."""
        return rows - self.geometry.centre if self.kernel.origin_free else rows

    def tile(self, rows: slice, columns: slice, width: torch.dtype | None = None) -> Tensor:
        """One block, which is on the diagonal or clear of it; by default in the widest float."""
        tile = self._evaluate(_TilePairs(self, rows, columns))
        shape = rows.stop - rows.start, columns.stop - columns.start
        tile = tile.expand(shape).to(width or widest(tile), copy=rows == columns)
        return tile.fill_diagonal_(0.0) if rows == columns else tile

    def diagonal(self) -> Tensor:
        """k(xᵢ, xᵢ)."""
        return self.matched(None, None)

    def matched(self, left: Integers | None, right: Integers | None) -> Tensor:
        """k of each row at `left` against the row at `right`; without them, against itself."""
        rows = torch.cat(list(self.parts.values())) if self.parts else self.geometry.rows
        x, y = (rows, rows) if left is None else (rows[left], rows[right])
        return self._evaluate(_MatchedPairs(self, x, y)).expand(len(x)).to(widest(x))

    def map[T](
        self, reduce: Callable[[slice, slice], T], *, samples: int = 1
    ) -> Iterator[tuple[T, slice, slice]]:
        """`reduce` of each tile in the upper triangle.

        `reduce` may read the same tile of several `samples`, whose rows are paired.
        """
        side = tile_rows(self.geometry.rows)
        redo = len(self) > max(KEPT_ROWS // samples, side) and torch.is_grad_enabled()
        for place in places([*self.parts, len(self)], side):
            if redo:
                result = checkpoint(reduce, *place, use_reentrant=False, preserve_rng_state=False)
            else:
                result = reduce(*place)
            yield result, *place

    def _evaluate(self, pairs: Pairs) -> Tensor:
        rows = self.geometry.rows
        try:
            values = self.kernel.formula(pairs, TORCH)
        except RuntimeError as error:  # PyTorch has no type for this error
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
    return combinations_with_replacement(spans, 2)


def _step(count: int, most: int) -> int:
    """The size of the fewest even parts."""
    return -(-count // -(-count // most))


@dataclass
class _TilePairs(Pairs):
    gram: TensorGram
    rows: slice
    columns: slice

    def compute(self, name: str) -> Array:
        kernel, geometry, own = self.gram.kernel, self.gram.geometry, self.rows == self.columns
        x, y = map(self.gram.rows_at, (self.rows, self.columns))
        if name == "squared_distance":
            distances = partial(geometry.distances, self.rows, self.columns, kernel.resolution)
            squared = squared_distances(distances, x, None if own else y, geometry.centre)
            return squared if kernel.resolution else guard_root(squared)
        if name == "l1_distance":
            return torch.cdist(x, y, p=1)
        if name == "dot":
            return products(self.gram.centred(x), None if own else self.gram.centred(y))
        left = name == "left_squared_norm"
        return _squared_norms(self.gram, x[:, None] if left else y[None])

    def apply(self, function: Callable[[Array, Array], Array]) -> Tensor:
        return _checked_call(function, *map(self.gram.rows_at, (self.rows, self.columns)))


@dataclass
class _MatchedPairs(Pairs):
    gram: TensorGram
    x: Tensor
    y: Tensor

    def compute(self, name: str) -> Array:
        x, y = self.x, self.y
        if name == "dot":
            return (self.gram.centred(x) * self.gram.centred(y)).sum(1)
        if name.endswith("_norm"):
            return _squared_norms(self.gram, x if name == "left_squared_norm" else y)
        if x is y:
            return x.new_zeros(len(x))
        return (
            (x - y).abs().sum(1) if name == "l1_distance" else guard_root((x - y).square().sum(1))
        )

    def apply(self, function: Callable[[Array, Array], Array]) -> Tensor:
        parts = zip(torch.split(self.x, 64), torch.split(self.y, 64), strict=True)
        return torch.cat([_checked_call(function, x, y).diagonal() for x, y in parts])


def _squared_norms(gram: TensorGram, rows: Tensor) -> Array:
    return 0.0 if gram.kernel.origin_free else guard_root(rows.square().sum(-1))


def _checked_call(function: Callable[[Array, Array], Array], x: Tensor, y: Tensor) -> Tensor:
    # Copies, since the function may write to its arguments.
    gram = torch.as_tensor(function(x.clone(), y.clone()), device=x.device, dtype=x.dtype)
    check_pairs_shape(tuple(gram.shape), len(x), len(y))
    return gram


def paired_sums(of_x: TensorGram, of_y: TensorGram, *, diagonals: bool) -> PairedSums:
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
    row_sums = [torch.cat(list(margin.values())) for margin in margins]
    return PairedSums(totals, row_sums, (of_x.diagonal(), of_y.diagonal()) if diagonals else None)
