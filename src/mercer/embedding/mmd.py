"""The squared maximum mean discrepancy, ‖μx − μy‖² (Gretton et al., 2012)."""

from __future__ import annotations  # reading them would run a lazy import

from collections.abc import Iterable
from typing import Literal, TypedDict, Unpack, overload

import numpy as np
lazy from torch import Tensor

from mercer.embedding.bags import Bags, as_bags
from mercer.embedding.estimators import linear_order, mmd2_from_sums
from mercer.embedding.prepare import centred, fit, prepare
from mercer.engine.reductions import block_sums, diagonal, sample_sums
from mercer.inputs import Floats, Numbers, check_choice, check_count, is_dask, is_tensor
from mercer.kernels.base import Kernel, KernelLike, check_values
from mercer.kernels.distances import spaced
from mercer.kernels.formulas import kernel_or_default
from mercer.runtime.threads import run
lazy from mercer.embedding import cluster, tensors

Estimator = Literal["unbiased", "biased", "linear"]
ROUNDING_ROWS = 1024
MOST_BAGS = 20_000


class _MMDOptions(TypedDict, total=False):
    kernel: KernelLike | None
    estimator: Estimator


@overload
def mmd2(x: Tensor, y: Numbers, **options: Unpack[_MMDOptions]) -> Tensor: ...
@overload
def mmd2(x: Numbers, y: Tensor, **options: Unpack[_MMDOptions]) -> Tensor: ...
@overload
def mmd2(x: Numbers, y: Numbers, **options: Unpack[_MMDOptions]) -> float: ...
def mmd2(
    x: Numbers, y: Numbers, *, kernel: KernelLike | None = None, estimator: Estimator = "unbiased"
) -> float | Tensor:
    """MMD² = E k(x, x′) + E k(y, y′) − 2 E k(x, y), on the numbers as given.

    Parameters
    ----------
    x, y : array or table
        Rows are observations. The sizes may differ.
    kernel : kernel or function, default `Gaussian()`
    estimator : {"unbiased", "biased", "linear"}
        "unbiased" leaves out each row against itself, and can be negative. "biased" is the squared
        distance between the samples' embeddings. "linear" is unbiased too, costs time linear in
        the rows, and is far noisier.

    Returns
    -------
    float or tensor
        For tensors, a tensor on their device, which can be differentiated.

    Examples
    --------
    >>> from mercer import Linear
    >>> mmd2([1, 2], [3, 5], kernel=Linear())
    5.0
    """
    check_choice(estimator, "estimator", ("unbiased", "biased", "linear"))
    if is_dask(x) or is_dask(y):
        return cluster.mmd2(x, y, kernel_or_default(kernel), estimator)
    if is_tensor(x) or is_tensor(y):
        return tensors.mmd2(x, y, kernel_or_default(kernel), estimator, strict=True)
    kernel, (x, y) = prepare(kernel, minimum=1 if estimator == "biased" else 2, x=x, y=y)
    if estimator == "linear":
        return _linear_mmd2(kernel, x, y)
    return exact_mmd2(kernel, x, y, biased=estimator == "biased")


def exact_mmd2(kernel: Kernel, x: Floats, y: Floats, *, biased: bool = False) -> float:
    """`mmd2` over all pairs, for a resolved kernel and checked rows."""
    (xx, xy), (_, yy) = sample_sums(kernel, [x, y], with_diagonal=biased)
    return float(mmd2_from_sums(xx, xy, yy, len(x), len(y), biased=biased))


def rounding_error(kernel: Kernel, rows: Floats, smaller: int, mean: float | None = None) -> float:
    """How far apart rounding can put two equal values of MMD² on the pooled `rows`.

    `smaller` is the smaller sample's size, and `mean` the mean of k between rows, if known.
    """
    size = np.abs(diagonal(kernel, spaced(rows, ROUNDING_ROWS))).mean()
    if kernel.bound and mean is not None:
        size = np.sqrt(size * abs(mean))  # no less than k's root mean square
    # Errors in single values average out; those of float64's long sums do not.
    return float(64 * size * (float(np.finfo(rows.dtype).eps) / smaller + 2.0**-48))


def _linear_mmd2(kernel: Kernel, x: Floats, y: Floats) -> float:
    """Each row meets its neighbour in its own sample, and in the other."""
    order_x, order_y = linear_order(len(x), len(y))
    steps, size = max(len(x), len(y)), max(8, (1 << 16) // x.shape[1])

    def total(start: int) -> float:
        a, b = (
            rows.take(order[start : start + size + 1], axis=0).astype(np.float64, copy=False)
            for rows, order in ((x, order_x), (y, order_y))
        )
        aa, bb, ab, ba = (
            check_values(kernel.matched(left[:-1], right[1:]), kernel).sum()
            for left, right in ((a, a), (b, b), (a, b), (b, a))
        )
        return float(aa + bb - ab - ba)

    return sum(run(total, range(0, steps, size))) / steps


def pairwise_mmd2(
    bags: Iterable[Numbers],
    *,
    kernel: KernelLike | None = None,
    estimator: Literal["unbiased", "biased"] = "unbiased",
) -> Floats:
    """The symmetric matrix of ‖μₐ − μᵦ‖² between samples, from one pass over all pairs of rows.

    Parameters
    ----------
    bags : list of arrays or tables
        The samples. Their sizes may differ.
    kernel : kernel or function, default `Gaussian()`
        One kernel serves every pair: a median bandwidth comes from all the rows.
    estimator : {"unbiased", "biased"}
        As in `mmd2`. The diagonal is 0. The roots of biased values are Euclidean distances, which
        is what clustering and multidimensional scaling expect.

    Examples
    --------
    >>> from mercer import Linear
    >>> pairwise_mmd2([[0, 2], [3], [4, 5, 6]], kernel=Linear(), estimator="biased")
    array([[ 0.,  4., 16.],
           [ 4.,  0.,  4.],
           [16.,  4.,  0.]])
    """
    check_choice(estimator, "estimator", ("unbiased", "biased"))
    biased, given = estimator == "biased", as_bags(bags)
    if not biased and given.sizes.min() < 2:
        raise ValueError(
            f"bags[{given.sizes.argmin()}] has 1 row, and the unbiased estimator needs at least 2; "
            "drop it, or use estimator='biased'"
        )
    kernel = fit(kernel_or_default(kernel), [given.rows])
    (rows,) = centred(kernel, [given.rows])
    squares = inner_products(kernel, Bags(rows, given.edges), biased=biased)
    own = squares.diagonal().copy()
    squares *= -2
    squares += own[:, None] + own
    return np.maximum(squares, 0, out=squares) if biased else squares


def inner_products(kernel: Kernel, bags: Bags, *, biased: bool = True) -> Floats:
    """⟨μₐ, μᵦ⟩ for every two bags. Unless `biased`, no row meets itself."""
    check_count(len(bags), "the number of bags, for a matrix of all pairs,", maximum=MOST_BAGS)
    sums, sizes = block_sums(kernel, bags.rows, bags.edges), bags.sizes
    own = sums.diagonal().copy()
    if biased:
        own += np.add.reduceat(diagonal(kernel, bags.rows), bags.edges[:-1])
    sums /= np.outer(sizes, sizes)
    np.fill_diagonal(sums, own / (sizes * (sizes - (not biased))))
    return sums
