"""Sums over the product of two Gram matrices of tensors, whose rows are paired."""

from typing import Any

import torch
from torch import Tensor

from mercer.engine.paired import PairedSums, Side
from mercer.engine.tensors.gram import Gram


def paired_sums(of_x: Gram, of_y: Gram, *, diagonals: bool) -> PairedSums:
    """What `engine.paired.paired_sums` gives, as tensors that autograd can see through."""

    def add(rows: slice, columns: slice) -> tuple[list[Tensor], list[Tensor], list[Tensor]]:
        tiles = of_x.tile(rows, columns), of_y.tile(rows, columns)
        k, m = (tile.flatten() for tile in tiles)
        down = [tile.sum(0) for tile in tiles] if rows != columns else []
        return [k @ m, k @ k, m @ m], [tile.sum(1) for tile in tiles], down

    totals: list[Any] = [0.0, 0.0, 0.0]
    margins: list[dict[int, Any]] = [dict.fromkeys(of_x.parts, 0.0) for _ in range(2)]
    for (products, across, down), rows, columns in of_x.map(add, samples=2):
        factor = 1 if rows == columns else 2
        totals = [total + factor * part for total, part in zip(totals, products, strict=True)]
        for span, sums in (rows, across), (columns, down):
            for margin, part in zip(margins, sums, strict=False):
                margin[span.start] = margin[span.start] + part
    sides: list[Any] = [
        (torch.cat(list(margin.values())), gram.diagonal() if diagonals else None)
        for margin, gram in zip(margins, (of_x, of_y), strict=True)
    ]
    xy, xx, yy = totals
    return PairedSums(xy, xx, yy, Side(*sides[0]), Side(*sides[1]))
