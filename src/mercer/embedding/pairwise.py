"""MMD² between every two of several samples."""

from collections.abc import Iterable
from typing import Literal

import numpy as np

from mercer.embedding.bags import Bags, as_bags
from mercer.embedding.prepare import centred, fit
from mercer.engine.reductions import block_sums, diagonal
from mercer.inputs import Floats, Numbers, check_choice, check_count
from mercer.kernels.base import Kernel, KernelLike
from mercer.kernels.formulas import kernel_or_default

MOST_BAGS = 20_000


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
