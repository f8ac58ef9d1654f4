"""Bandwidths from the distances between pooled rows: the median heuristic, and a ladder."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mercer.inputs import Floats, Integers
from mercer.kernels.distances import CachedDistances, Geometry

# Up to so many rows, a median takes every distance. Beyond, it takes a subsample's.
EXACT_ROWS = 1024
SUBSAMPLE_ROWS = 512
# In more columns, a tile's distances cost more than the kernel's formula.
FEW_COLUMNS = 64
L1_WORK = 1 << 29
FEWEST_RUNGS, MOST_RUNGS = 4, 12


def median_distance(rows: Floats, *, l1: bool = False) -> float:
    """The median of the positive distances between rows, or 1 if all rows are equal."""
    return median_of(positive_distances(rows, l1=l1))


def ladder(distances: Floats) -> tuple[float, ...]:
    """Bandwidths that halve from twice the median of `distances` to half their 1% quantile."""
    widest = 2 * median_of(distances)
    rank = len(distances) // 100
    # The median has left the shorter half in front.
    narrowest = np.partition(distances[: len(distances) // 2 + 1], rank)[rank] / 2
    rungs = np.clip(np.ceil(np.log2(widest / narrowest)) + 1, FEWEST_RUNGS, MOST_RUNGS)
    return tuple(widest / 2**rung for rung in range(int(rungs)))


def positive_distances(rows: Floats, *, l1: bool = False) -> Floats:
    """The distances between unequal rows of a subsample that ignores their order; else [1]."""
    # L1 distances get no help from BLAS; in many columns they also vary little.
    most = math.isqrt(L1_WORK // rows.shape[1]) if l1 else EXACT_ROWS
    few = rows if caches_distances(rows) and not l1 else _representatives(rows, most)
    if few.shape[1] == 0:
        return np.ones(1)
    step = 128
    if caches_distances(few) and not l1:
        few, step = few if isinstance(few, CachedDistances) else few.view(CachedDistances), len(few)
    geometry, parts = Geometry(few, few), []
    for start in range(0, len(few), step):
        span, rest = slice(start, start + step), slice(start, len(few))
        if l1:
            block = geometry.differences(few[span], few[rest], squared=False)
        else:
            block = geometry.squared_distances(span, rest)
        parts.append(block[(block > 0) & ~np.tri(*block.shape, dtype=np.bool_)])
    distances = pool(parts)
    if len(distances) == 0 and (few != few[0]).any():
        raise ValueError("the rows differ by too little to square in float64; rescale them")
    if len(distances) == 0:
        return np.ones(1)
    return distances if l1 else np.sqrt(distances, out=distances)


def caches_distances(rows: Floats) -> bool:
    """Whether a median takes all these rows' distances, and they are costly enough to keep."""
    return len(rows) <= EXACT_ROWS and rows.shape[1] > FEW_COLUMNS


def pool(samples: Sequence[Floats]) -> Floats:
    """The samples' rows as one array. A single sample is not copied."""
    return samples[0] if len(samples) == 1 else np.concatenate(samples)


def _representatives(rows: Floats, most: int) -> Floats:
    """Rows at even ranks along a fixed direction, without the constant columns.

    Unlike a random draw or a hash, ranks survive a change of the rows' order, unit or offset.
    """
    lowest = rows.min(axis=0).astype(np.float64)
    spans = rows.max(axis=0) - lowest
    varies = spans > 0
    order = np.argsort(projections(rows, lowest, varies))
    if len(order) > min(most, EXACT_ROWS):
        order = order[even_ranks(len(order), most)]
    few = rows.take(order, axis=0)
    few = few if varies.all() else few.compress(varies, axis=1)
    # Float32 saves time only where the columns are many, and its sums must stay in range.
    return few if few.shape[1] > FEW_COLUMNS and spans.max() < 1e15 else np.asarray(few, float)


def projections(rows: Floats, lowest: Floats, varies: NDArray[np.bool_]) -> Floats:
    """Each row's projection on the fixed direction, from the float64 corner `lowest`."""
    direction, step = fixed_direction(varies), max(1, (1 << 16) // rows.shape[1])
    # einsum rounds a row alike wherever it stands, which BLAS does not promise.
    parts = [
        np.einsum("ij,j->i", rows[start : start + step] - lowest, direction)
        for start in range(0, len(rows), step)
    ]
    return np.concatenate(parts)


def fixed_direction(varies: NDArray[np.bool_]) -> Floats:
    """The direction along which rows are ranked. It ignores the columns that do not vary."""
    direction = np.zeros(len(varies))
    direction[varies] = np.sin(np.arange(1, varies.sum() + 1) ** 2)
    return direction


def even_ranks(count: int, most: int = SUBSAMPLE_ROWS) -> Integers:
    """The ranks of the rows that stand for `count` of them."""
    return np.linspace(0, count - 1, max(2, min(most, SUBSAMPLE_ROWS))).round().astype(int)


def median_of(values: Floats) -> float:
    """The median of `values`, which it reorders."""
    # One partition, where np.median's two would miss NumPy's vectorised path.
    middle = len(values) // 2
    values.partition(middle)
    below = values[middle] if len(values) % 2 else values[:middle].max()
    return (float(below) + float(values[middle])) / 2
