"""Sums over the product of two Gram matrices of tensors, whose rows are paired."""

from typing import Any

import torch
from torch import Tensor

from mercer.engine.paired import PairedSums, Side
from mercer.engine.tensors.gram import Gram, Margins


def paired_sums(of_x: Gram, of_y: Gram) -> PairedSums:
    """What `engine.paired.paired_sums` gives, as tensors that autograd can see through."""

    def add(rows: slice, columns: slice) -> tuple[Tensor, Tensor, Tensor]:
        left, right = of_x.tile(rows, columns), of_y.tile(rows, columns)
        k, m = left.flatten(), right.flatten()
        return (
            torch.stack([k @ m, k @ k, m @ m]),
            torch.stack([left.sum(1), right.sum(1)], 1),
            torch.stack([left.sum(0), right.sum(0)], 1),
        )

    totals, margins = [], Margins()
    for (products, across, down), rows, columns in of_x.map(add):
        totals.append(products if rows == columns else 2 * products)
        margins.add(across, down, rows, columns)
    xy, xx, yy = torch.stack(totals).sum(0)
    sides: list[Any] = [of_x.diagonal(), of_y.diagonal()]
    sums: list[Any] = [xy, xx, yy, *map(Side, margins.total().T, sides)]
    return PairedSums(*sums)
