"""Blocks of distances and products for autograd, whose slopes take one product for each side.

A `y` of None is `x` again, and then one product serves both sides.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from mercer.engine.tensors.cloud import Distances
from mercer.engine.tensors.devices import dot_products, rounds_products, widest, without_autocast


def squared_distances(
    compute: Callable[[], Distances], x: Tensor, y: Tensor | None, centre: Tensor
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


def guarded(squared: Tensor) -> Tensor:
    """A squared length, through which a root's infinite slope at 0 passes as no slope."""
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

        def placed(rows: Tensor) -> Tensor:
            wide = rows.to(context.width)
            if centre is not None:
                return wide - centre  # type: ignore[no-any-return]
            return wide if torch.is_grad_enabled() else wide.detach()

        def pull(slopes: Tensor, own: Tensor, other: Tensor) -> Tensor:
            total = dot_products(slopes, other.T)
            return total if centre is None else 2 * (slopes.sum(1, keepdim=True) * own - total)

        slopes, x = upstream.to(context.width).contiguous(), placed(x)
        with without_autocast(x):
            if y is None:
                return None, pull(slopes + slopes.T, x, x), None, None
            y = placed(y)
            pulls = pull(slopes, x, y) if of_x else None, pull(slopes.T, y, x) if of_y else None
        return None, *pulls, None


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
