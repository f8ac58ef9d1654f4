"""MMD² of Dask collections. Each pair of blocks is a task, and gives one number."""

# mypy: allow-untyped-calls
from collections.abc import Iterable
from functools import partial
from itertools import combinations_with_replacement

import dask.array as da
import numpy as np

from mercer.data.lazy import Lazy, block_rows, blocks, lazy_samples
from mercer.embedding.estimators import mmd2_from_sums
from mercer.embedding.prepare import centred
from mercer.engine.reductions import product, sample_sums
from mercer.inputs import Floats, Numbers
from mercer.kernels.bandwidth import EXACT_ROWS, even_ranks, projections
from mercer.kernels.base import Kernel
from mercer.runtime.cluster import reduce_on_workers, total

# Enough blocks to keep a large cluster busy, unless their pairs would be too quick to schedule.
BLOCKS, PAIR_COST = 128, 1 << 33


def mmd2(x: Numbers, y: Numbers, kernel: Kernel, estimator: str) -> float:
    """`mercer.mmd2`, where x or y is a Dask collection."""
    if estimator == "linear":
        raise ValueError(
            "estimator='linear' shuffles every row, so it takes no Dask input; two_sample_test "
            "costs linear time too, and moves only sums"
        )
    biased = estimator == "biased"
    samples = lazy_samples(minimum=1 if biased else 2, x=x, y=y)
    n, m = map(len, samples)
    width = samples[0].shape[1]
    kernel = kernel.fitted(np.zeros((1, width)) if kernel.resolved else _representatives(samples))
    # Cut by the shape alone, so that the rounding does not depend on the partitions.
    rows = min(max((n + m) // BLOCKS, int((PAIR_COST / (width + 16)) ** 0.5)), block_rows(width))
    moved: list[Lazy] = centred(kernel, samples)
    sided = [
        (side, block)
        for side, sample in enumerate(moved)
        for (block,) in blocks(sample.rechunk({0: rows}))
    ]
    tasks = [
        (first[0] + second[0], first[1], *([] if first is second else [second[1]]))
        for first, second in combinations_with_replacement(sided, 2)
    ]
    xx, xy, yy = reduce_on_workers(partial(_sum_pair, kernel, biased), tasks, total)
    return float(mmd2_from_sums(xx, xy / 2, yy, n, m, biased=biased))


def _sum_pair(
    kernel: Kernel, biased: bool, term: int, first: Floats, second: Floats | None = None
) -> Floats:
    """The sum of k within a block, or between two in both orders, as term xx, xy or yy."""
    sums = np.zeros(3)
    if second is None:
        sums[term] = sample_sums(kernel, [first], with_diagonal=biased).item()
    else:
        sums[term] = 2 * product(kernel, first, second, np.ones(len(second))).sum()
    return sums


def _representatives(samples: Iterable[Lazy]) -> Floats:
    """The rows that would choose a bandwidth in memory. One worker ranks a number for each row."""
    nonempty = [sample.blocks[np.flatnonzero(sample.chunks[0]).tolist()] for sample in samples]
    pooled: Lazy = da.concatenate(nonempty)
    if len(pooled) <= EXACT_ROWS:
        return np.asarray(pooled)
    lowest, highest = da.compute(pooled.min(axis=0), pooled.max(axis=0))
    project = partial(projections, lowest=lowest.astype(np.float64), varies=highest > lowest)
    along = pooled.map_blocks(project, drop_axis=1, meta=np.empty(0))
    order = along.rechunk(-1).map_blocks(np.argsort, meta=np.empty(0, int))
    return np.asarray(pooled[np.sort(order[even_ranks(len(pooled))].compute())])
