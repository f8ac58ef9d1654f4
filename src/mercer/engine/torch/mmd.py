"""A kernel summed over two samples, with a coefficient for each pair of samples, and its gradient.

For a kernel of the distance, the gradient at z is Σ 2 k′ · (z − z′), with k′ = dk/d(r²): one more
matrix product while each tile is in cache. Other kernels, and second derivatives, go by autograd.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mercer.engine.jit.trace import differentiate, is_differentiable
from mercer.engine.torch.devices import dot_products, tile_rows, to_host, widest, without_autocast
from mercer.engine.torch.distances import TensorGeometry
from mercer.engine.torch.gram import TORCH, TensorGram, exp_of, places
from mercer.kernels.base import Constant, Kernel, Product, Sum
from mercer.kernels.formulas import Linear, gaussian_bandwidths
lazy from mercer.engine.jit.compile import FusedGradient

# From so many rows on, and up to so many columns, a CPU runs one compiled loop instead of tiles.
COMPILE_FROM, COMPILED_COLUMNS = 1 << 12, 16


@dataclass
class PooledSum:
    """Σ c · wᵢwⱼ · k(zᵢ, zⱼ) over the rows z of `gram`: the first `split` are x, the rest y.

    c is `xx`, `xy` or `yy`, and a pair of an x and a y counts once. With `diagonal`, each row
    meets itself too. `always_compile` is for many calls, when compiling pays even on few rows.
    """

    gram: TensorGram
    split: int
    xx: Any
    xy: Any
    yy: Any
    weights: Tensor | None = None
    diagonal: bool = False
    always_compile: bool = False

    def of(self, x: Tensor, y: Tensor) -> Tensor:
        """The sum in the widest float, as a function of the rows that `gram` was made from."""
        has_fixed_weights = self.weights is None or not self.weights.requires_grad
        kernel = self.gram.kernel
        if has_fixed_weights and (gaussian_bandwidths(kernel) or is_differentiable(kernel)):
            if torch.is_grad_enabled() and (x.requires_grad or y.requires_grad):
                return _OnePass.apply(x, y, self)  # type: ignore[no-any-return]
            return self.in_one_pass(slice(0, 0))[0]
        # Each term may have a quick route of its own. With weights, a term's origin would matter.
        match kernel:
            case Sum(left, right) if self.weights is None:
                return self._under(left).of(x, y) + self._under(right).of(x, y)
            case Product(Constant(factor), right):
                return factor * self._under(right).of(x, y)
        return self.by_autograd(x, y)

    def _under(self, kernel: Kernel) -> PooledSum:
        return replace(self, gram=replace(self.gram, kernel=kernel))

    def by_autograd(self, x: Tensor, y: Tensor) -> Tensor:
        if type(self.gram.kernel) is Linear:
            return self._by_means(x, y)
        gram, weights, wide = self.gram.attached(x, y), self.weights, widest(x)

        def add(rows: slice, columns: slice) -> Tensor:
            if weights is None:
                return gram.tile(rows, columns, gram.geometry.dtype).sum(1).sum(dtype=wide)
            return weights[rows] @ gram.tile(rows, columns) @ weights[columns]

        sums: list[Any] = [0.0, 0.0, 0.0]
        for part, rows, columns in gram.map(add):
            term = (rows.start >= self.split) + (columns.start >= self.split)
            sums[term] = sums[term] + (part if rows == columns or term == 1 else 2 * part)
        if self.diagonal:
            own = gram.diagonal() * (1.0 if weights is None else weights**2)
            sums[::2] = sums[0] + own[: self.split].sum(), sums[2] + own[self.split :].sum()
        return self.xx * sums[0] + self.xy * sums[1] + self.yy * sums[2]  # type: ignore[no-any-return]

    def _by_means(self, x: Tensor, y: Tensor) -> Tensor:
        sides = [self.gram.centred(rows.to(widest(rows))) for rows in (x, y)]
        if self.weights is not None:
            weights = self.weights[:, None].tensor_split([self.split])
            sides = [rows * each for rows, each in zip(sides, weights, strict=True)]
        a, b = (rows.sum(0) for rows in sides)
        own_x, own_y = (0.0 if self.diagonal else rows.square().sum() for rows in sides)
        return self.xx * (a @ a - own_x) + self.xy * (a @ b) + self.yy * (b @ b - own_y)  # type: ignore[no-any-return]

    def in_one_pass(self, wanted: slice) -> tuple[Tensor, Tensor]:
        """The sum, and its gradient in the rows `wanted`, which are x, y, both or none."""
        rows = self.gram.geometry.rows
        # A generator's coded rows often coincide, which slows tiles but not the loop.
        most = 2 * COMPILED_COLUMNS if self.always_compile else COMPILED_COLUMNS
        pays = rows.shape[1] <= most and (self.always_compile or len(rows) >= COMPILE_FROM)
        return self._compiled(wanted) if rows.is_cpu and pays else self._by_tiles(wanted)

    def _compiled(self, wanted: slice) -> tuple[Tensor, Tensor]:
        rows, total = to_host(self.gram.geometry.rows), 0.0
        weights = np.ones(len(rows)) if self.weights is None else to_host(self.weights)
        fused, gradient = FusedGradient(self.gram.kernel, rows), np.zeros(rows.shape)
        sides = slice(0, self.split), slice(self.split, len(rows))
        samples = [rows[side] for side in sides]
        needed = [wanted.start <= side.start < wanted.stop for side in sides]
        for own, other in (0, 0), (0, 1), (1, 0), (1, 1):
            # The sum between x and y is taken from the side that needs it for a gradient.
            counts = own == other or own == int(needed[1] and not needed[0])
            if not (counts or needed[own]):
                continue
            factor = float((self.xx, self.xy, self.yy)[own + other])
            sums = fused.sums(
                samples[own], samples[other], weights[sides[other]], gradient=needed[own]
            )
            sums *= weights[sides[own], None]
            total += counts * factor * float(sums[:, 0].sum())
            if needed[own]:
                gradient[sides[own]] += (1 + (own == other)) * factor * sums[:, 1:]
        if self.diagonal:
            factors = np.repeat([float(self.xx), float(self.yy)], list(map(len, samples)))
            total += float(factors * weights**2 @ to_host(self.gram.diagonal()))
        return torch.tensor(total, dtype=torch.float64), torch.from_numpy(gradient[wanted])

    def _by_tiles(self, wanted: slice) -> tuple[Tensor, Tensor]:
        kernel, geometry = self.gram.kernel, self.gram.geometry
        total = geometry.rows.new_zeros((), dtype=widest(geometry.rows))
        accumulator = _GradientSums(geometry, wanted)
        side, count = tile_rows(geometry.rows), len(geometry)
        edges = [0, count] if 2 * count <= side else [0, self.split, count]
        for rows, columns in places(edges, side):
            squared, width = geometry.distances(rows, columns, kernel.resolution)
            if rows == columns:
                squared.fill_diagonal_(0.0)
            values, factor, derivatives = _with_derivatives(kernel, squared)
            if rows == columns and not self.diagonal:
                values.fill_diagonal_(0.0)
            number, matrix = self._weights(rows, columns, total)
            if matrix is None:
                part = values.sum(1).sum(dtype=total.dtype)
            else:
                part, derivatives = (
                    (values * matrix).sum(),
                    derivatives * matrix.to(derivatives.dtype),
                )
            total.add_(part, alpha=number if rows == columns else 2 * number)
            if rows == columns:
                derivatives.fill_diagonal_(0.0)
            accumulator.add(derivatives.to(width), rows, columns, number * factor)
        return total, accumulator.gradient()

    def _weights(self, rows: slice, columns: slice, like: Tensor) -> tuple[float, Tensor | None]:
        """What a tile's pairs count: a number, times a matrix unless they all count the same."""
        xx, xy, yy = float(self.xx), float(self.xy) / 2, float(self.yy)
        outer = None if self.weights is None else self.weights[rows].outer(self.weights[columns])
        if not rows.start < self.split < rows.stop:
            return (xx, xy, yy)[(rows.start >= self.split) + (columns.start >= self.split)], outer
        matrix = like.new_full((rows.stop, rows.stop), xy)
        matrix[: self.split, : self.split].fill_(xx)
        matrix[self.split :, self.split :].fill_(yy)
        return 1.0, matrix if outer is None else matrix * outer


def _with_derivatives(kernel: Kernel, squared: Tensor) -> tuple[Tensor, float, Tensor]:
    """k, and k′ as a number times a tile. It overwrites `squared`."""
    if bandwidths := gaussian_bandwidths(kernel):
        # In place, since a fresh tile for each step of the formula costs more than the arithmetic.
        *rates, last = (-0.5 / one**2 for one in bandwidths)
        values = derivatives = exp_of(squared, last, out=None if rates else squared)
        if rates:
            derivatives, term = values.clone(), torch.empty_like(values)
            for rate in rates:
                values += exp_of(squared, rate, out=term)
                derivatives.add_(term, alpha=rate / last)
        return values, last, derivatives
    dual = differentiate(kernel, squared, TORCH)
    derivatives = torch.ones_like(squared) if dual.partial is None else dual.partial
    if not kernel.resolution:
        derivatives = derivatives.nan_to_num(0.0, 0.0, 0.0)  # a root has none at 0
    return dual.value, dual.factor, derivatives


class _GradientSums:
    """Σ k′ · [z′, 1] for each wanted row, in the width that each tile's distances needed."""

    def __init__(self, geometry: TensorGeometry, wanted: slice) -> None:
        self.geometry, self.wanted = geometry, wanted
        self.sums: dict[torch.dtype, Tensor] = {}

    def add(self, derivatives: Tensor, rows: slice, columns: slice, factor: float) -> None:
        self._add_rows(derivatives, rows, columns, factor)
        if rows != columns:
            self._add_rows(derivatives.T, columns, rows, factor)

    def gradient(self) -> Tensor:
        parts = [
            self.geometry.extended(width)[self.wanted, :-2] * sums[:, -2:-1] - sums[:, :-2]
            for width, sums in self.sums.items()
        ]
        return sum(parts[1:], parts[0]) if parts else self.geometry.rows[:0]

    def _add_rows(self, derivatives: Tensor, rows: slice, columns: slice, factor: float) -> None:
        first = self.wanted.start
        start, stop = max(rows.start, first), min(rows.stop, self.wanted.stop)
        if start >= stop:
            return
        extended = self.geometry.extended(derivatives.dtype)
        if derivatives.dtype not in self.sums:
            self.sums[derivatives.dtype] = torch.zeros_like(extended[self.wanted])
        # ‖z − z′‖² has the gradient 2 (z − z′), and each pair counts in both orders.
        own = derivatives[start - rows.start : stop - rows.start]
        products = dot_products(own, extended[columns].T)
        self.sums[derivatives.dtype][start - first : stop - first].add_(products, alpha=4 * factor)


class _OnePass(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, y: Tensor, pooled: PooledSum) -> Tensor:
        of_x, of_y, _ = context.needs_input_grad
        wanted = slice(0 if of_x else pooled.split, len(pooled.gram) if of_y else pooled.split)
        total, gradient = pooled.in_one_pass(wanted)
        context.pooled = pooled
        context.save_for_backward(x, y, gradient)
        return total

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        (of_x, of_y, _), (x, y, gradient) = context.needs_input_grad, context.saved_tensors
        if torch.is_grad_enabled():  # create_graph: a second derivative is to follow
            # Views, so that each side has its own gradient even if one is made from the other.
            sides = x.view_as(x), y.view_as(y)
            with without_autocast(x):
                total = context.pooled.by_autograd(*sides)
                needed = [side for side in sides if side.requires_grad]
                parts = torch.autograd.grad(total, needed, upstream, create_graph=True)
        else:
            gradient = gradient * upstream
            parts = gradient.tensor_split([x.shape[0]]) if of_x and of_y else (gradient,)
        return parts[0] if of_x else None, parts[-1] if of_y else None, None
