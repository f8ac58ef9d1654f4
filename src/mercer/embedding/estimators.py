"""MMD² and HSIC from sums of their kernels: the arithmetic that arrays, tensors and Dask share."""

from collections.abc import Sized

import numpy as np

from mercer.engine.products import PairedSums
from mercer.engine.shortcuts import PRODUCTS
from mercer.inputs import Integers
from mercer.kernels.vocabulary import Array

FEWEST_ROWS = {"unbiased": 4, "biased": 2}
"""For HSIC."""
# An HSIC under this share of the mean of KL is what float64 leaves of terms that cancel.
ROUNDING = 1e-14


def mmd2_from_sums(
    xx: Array, xy: Array, yy: Array, n: int, m: int, *, biased: bool = False
) -> Array:
    """MMD² from the sums of k in x, between x and y, and in y. Only biased sums have a diagonal."""
    own = 0 if biased else 1
    return xx / (n * (n - own)) + yy / (m * (m - own)) - 2 * xy / (n * m)


def linear_order(n: int, m: int) -> tuple[Integers, Integers]:
    """A fixed shuffle of each sample: in a sorted file, neighbours are no independent pair.

    Both go round to one past the longer's length, so that its every row has a next.
    """
    shuffler = np.random.default_rng(0)
    of_x, of_y = (np.resize(shuffler.permutation(count), max(n, m) + 1) for count in (n, m))
    return of_x, of_y


def hsic_from_sums(products: Array, rows_x: Array, rows_y: Array, *, biased: bool = False) -> Array:
    """HSIC from Σ KᵢⱼLᵢⱼ and the sums of K's and L's rows. Only biased sums have a diagonal."""
    n = len(rows_x)
    matched, totals = (rows_x * rows_y).sum(), rows_x.sum() * rows_y.sum()
    if biased:
        return (products - 2 * matched / n + totals / n**2) / (n - 1) ** 2
    return (products - 2 * matched / (n - 2) + totals / ((n - 1) * (n - 2))) / (n * (n - 3))


def paired_hsic(sums: PairedSums, product: int, *, biased: bool) -> Array:
    """HSIC(x, y), HSIC(x, x) or HSIC(y, y), for a `product` of 0, 1 or 2."""
    a, b = PRODUCTS[product]
    total, rows, own = sums.totals[product], sums.margins, sums.diagonals
    if not biased:
        return hsic_from_sums(total, rows[a], rows[b])
    return hsic_from_sums(total + own[a] @ own[b], rows[a] + own[a], rows[b] + own[b], biased=True)


def hsic_values(sums: PairedSums, *, biased: bool = False) -> tuple[Array, Array, Array]:
    """HSIC(x, y), HSIC(x, x) and HSIC(y, y). Where a variable does not vary, they are exactly 0."""

    def alone(product: int) -> Array:
        value, n = paired_hsic(sums, product, biased=biased), len(sums.margins[0])
        return value if value > ROUNDING * sums.totals[product] / n**2 else 0 * abs(value)

    xx, yy, xy = alone(1), alone(2), paired_hsic(sums, 0, biased=biased)
    return xy if xx and yy else 0 * abs(xy), xx, yy


def check_paired(**variables: Sized) -> None:
    """Refuse variables whose rows cannot go together one to one."""
    if len(set(map(len, variables.values()))) > 1:
        lengths = ", ".join(f"{name} has {len(rows)}" for name, rows in variables.items())
        raise ValueError(f"rows are paired, so each variable needs as many, but {lengths}")
