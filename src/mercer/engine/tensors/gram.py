"""A Gram matrix of tensors that is never built, and that autograd can see through."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from mercer.engine.tensors.cloud import Cloud
from mercer.engine.tensors.devices import rounds_products, tile_rows, widest
from mercer.inputs import Integers
from mercer.kernels.base import Kernel
from mercer.kernels.dense import check_pairs_shape
from mercer.kernels.vocabulary import Array, Ops, Pairs

T = TypeVar("T")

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

    def __len__(self) -> int:
        return len(self.cloud)

    def attached(self, rows: Tensor) -> "Gram":
        """The same matrix, as a function of `rows`, which have the same values."""
        return Gram(self.kernel, Cloud(rows.to(self.cloud.dtype)))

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
        rows = self.cloud.rows
        x, y = (rows, rows) if left is None else (rows[left], rows[right])
        return self._evaluate(_Matched(self, x, y)).expand(len(x)).to(widest(x))

    def map(self, reduce: Callable[[slice, slice], T]) -> Iterator[tuple[T, slice, slice]]:
        """`reduce` of each place in the upper triangle. Autograd keeps no tile, but redoes it."""
        rows = self.cloud.rows
        every = list(places([0, len(self)], tile_rows(rows)))
        redo = len(every) > 1 and torch.is_grad_enabled()
        for place in every:
            if redo:
                result = checkpoint(reduce, *place, use_reentrant=False, preserve_rng_state=False)
            else:
                result = reduce(*place)
            yield result, *place

    def product(self, vectors: Tensor) -> Tensor:
        """K @ vectors, for a matrix of the widest floats."""

        def multiply(rows: slice, columns: slice) -> tuple[Tensor, Tensor]:
            tile = self.tile(rows, columns)
            return tile @ vectors[columns], tile.T @ vectors[rows]

        margins = Margins()
        for (across, down), rows, columns in self.map(multiply):
            margins.add(across, down, rows, columns)
        return margins.total()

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


class Margins:
    """Sums along the rows of a symmetric matrix, from tiles of its upper triangle."""

    def __init__(self) -> None:
        self._parts: dict[int, Tensor] = {}

    def add(self, across: Tensor, down: Tensor, rows: slice, columns: slice) -> None:
        for start, part in {columns.start: down, rows.start: across}.items():
            self._parts[start] = self._parts[start] + part if start in self._parts else part

    def total(self) -> Tensor:
        return torch.cat([self._parts[start] for start in sorted(self._parts)])


def places(edges: Sequence[int], side: int) -> Iterator[tuple[slice, slice]]:
    """Tiles of at most `side` rows that cover the upper triangle, and cross none of `edges`."""
    spans = []
    for start, stop in pairwise(edges):
        step = -(-(stop - start) // -(-(stop - start) // side))
        spans += [slice(top, min(top + step, stop)) for top in range(start, stop, step)]
    return ((rows, columns) for at, rows in enumerate(spans) for columns in spans[at:])


@dataclass
class _Block(Pairs):
    gram: Gram
    rows: slice
    columns: slice

    def compute(self, name: str) -> Array:
        kernel, cloud = self.gram.kernel, self.gram.cloud
        if name == "squared_distance":
            squared = cloud.distances(self.rows, self.columns, kernel.resolution).squared
            return squared if kernel.resolution else _guarded(squared)
        x, y = cloud.rows[self.rows], cloud.rows[self.columns]
        if name == "l1_distance":
            return torch.cdist(x, y, p=1)
        if name == "dot":
            width = widest(x) if rounds_products() else x.dtype
            return (_placed(self.gram, x).to(width) @ _placed(self.gram, y).to(width).T).to(x.dtype)
        left = name == "left_squared_norm"
        return _squared_norms(self.gram, x[:, None] if left else y[None])

    def apply(self, function: Callable[[Array, Array], Array]) -> Tensor:
        rows = self.gram.cloud.rows
        return _checked_call(function, rows[self.rows], rows[self.columns])


@dataclass
class _Matched(Pairs):
    gram: Gram
    x: Tensor
    y: Tensor

    def compute(self, name: str) -> Array:
        x, y = self.x, self.y
        if name == "dot":
            return (_placed(self.gram, x) * _placed(self.gram, y)).sum(1)
        if name.endswith("_norm"):
            return _squared_norms(self.gram, x if name == "left_squared_norm" else y)
        if x is y:
            return x.new_zeros(len(x))
        return (x - y).abs().sum(1) if name == "l1_distance" else _guarded((x - y).square().sum(1))

    def apply(self, function: Callable[[Array, Array], Array]) -> Tensor:
        parts = zip(torch.split(self.x, 64), torch.split(self.y, 64), strict=True)
        return torch.cat([_checked_call(function, x, y).diagonal() for x, y in parts])


def _placed(gram: Gram, rows: Tensor) -> Tensor:
    return rows - gram.cloud.centre if gram.kernel.origin_free and not gram.literal else rows


def _squared_norms(gram: Gram, rows: Tensor) -> Array:
    return 0.0 if gram.kernel.origin_free and not gram.literal else _guarded(rows.square().sum(-1))


def _checked_call(function: Callable[[Array, Array], Array], x: Tensor, y: Tensor) -> Tensor:
    # Copies, since the function may write to its arguments.
    gram = torch.as_tensor(function(x.clone(), y.clone()), device=x.device, dtype=x.dtype)
    check_pairs_shape(tuple(gram.shape), len(x), len(y))
    return gram


def _guarded(squared: Tensor) -> Tensor:
    """A squared length, through which a root's infinite slope at 0 passes as no slope."""
    return _Guard.apply(squared) if squared.requires_grad else squared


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
