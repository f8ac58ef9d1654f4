"""Sums of a kernel over runs of consecutive rows."""

import numpy as np

from mercer.engine.tiles import Gram
from mercer.inputs import Floats, Integers
from mercer.kernels.base import Kernel, check_values


def group_sums(
    kernel: Kernel,
    x: Floats,
    edges: Integers,
    y: Floats,
    *,
    y_edges: Integers | None = None,
    weights: Floats | None = None,
) -> Floats:
    """Σ wᵢ k(xᵢ, yⱼ) over each group of x, for each row of y or summed over each group of y.

    Group g is the rows from edges[g] to edges[g + 1], and is not empty.
    """
    y_edges = np.arange(len(y) + 1) if y_edges is None else y_edges

    def add(tile: Floats, of_y: slice, of_x: slice) -> Floats:
        if weights is not None:
            tile *= weights[of_x]
        sums = np.add.reduceat(tile, _touched(edges, of_x)[1], axis=1)
        starts = _touched(y_edges, of_y)[1]
        return sums if len(starts) == len(sums) else np.add.reduceat(sums, starts)

    total = np.zeros((len(edges) - 1, len(y_edges) - 1))
    for sums, of_y, of_x in Gram(kernel, np.asarray(y, np.float64), x).map(add):
        total[_touched(edges, of_x)[0], _touched(y_edges, of_y)[0]] += sums.T
    return check_values(total, kernel)


def _touched(edges: Integers, span: slice) -> tuple[slice, Integers]:
    """The groups that have rows in `span`, and where in it each starts."""
    groups = slice(edges.searchsorted(span.start, "right") - 1, edges.searchsorted(span.stop))
    return groups, np.maximum(edges[groups] - span.start, 0)
