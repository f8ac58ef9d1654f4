"""The textbook independence test: HSIC under one kernel for each variable."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from mercer.embedding.estimators import hsic_values
from mercer.embedding.hsic import is_constant, prepare_paired
from mercer.embedding.prepare import source_of
from mercer.engine.products import is_sortable_pair, permuted_sums
from mercer.engine.resident import KernelRows
from mercer.inference.result import Result
from mercer.inputs import Floats, Integers, Numbers, Seed, as_generator, check_choice
from mercer.kernels.base import Kernel, KernelLike
from mercer.kernels.formulas import kernel_or_default
from mercer.resampling.designs import check_bins, pairing_bins
from mercer.resampling.draws import check_resamples, permutations
from mercer.resampling.pvalues import gamma_tail, permutation_pvalue
from mercer.runtime.threads import run

# Up to so many rows, both Gram matrices are kept while single rows are permuted.
DENSE_ROWS = 3000
# From here on, sorting a column for every permutation is quicker than one pass over its pairs.
SORTED_FROM = 100_000
SKEWNESS_ROWS = 512
STRIP_ROWS = 128


@dataclass(frozen=True, eq=False)
class HSICResult(Result):
    """`statistic` is the unbiased HSIC. y was permuted `bin_size` rows at a time."""

    kernel_x: Kernel
    kernel_y: Kernel
    bin_size: int | None = None


def hsic_test(
    x: Numbers,
    y: Numbers,
    *,
    kernel_x: KernelLike | None = None,
    kernel_y: KernelLike | None = None,
    null: Literal["permutation", "gamma"] = "permutation",
    n_resamples: int = 999,
    bins: int | Literal["auto"] | None = "auto",
    rng: Seed = None,
) -> HSICResult:
    """Test that paired `x` and `y` are independent, by the unbiased HSIC.

    This is the textbook test, which takes the rows to be independent. `independence_test` allows
    for series, groups and copies, is usually more powerful, and has no kernel to choose.

    Parameters
    ----------
    null : {"permutation", "gamma"}
        "permutation" has an exact level. "gamma" is a shifted gamma distribution with the
        permutations' mean, variance and skewness. It costs no more than the statistic.
    bins : "auto", int or None
        The rows are shuffled into so many equal bins, and y's bins are permuted whole. The level
        stays exact, and the power is that of 1 − 1 / bins of the rows. "auto" takes 16 to 32,
        from 200 rows on. None, or more than 32, permutes single rows.

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(size=100)
    >>> hsic_test(x, x**2, rng=0).pvalue
    0.001
    """
    check_choice(null, "null", ("permutation", "gamma"))
    check_resamples(n_resamples)
    check_bins(bins)
    generator = as_generator(rng)
    given = kernel_or_default(kernel_x, "kernel_x"), kernel_or_default(kernel_y, "kernel_y")
    of_x, of_y = prepare_paired(*given, x, y, minimum=4)
    statistic, xx, yy = map(float, hsic_values(of_x.paired_sums(of_y)))
    n, kernels = len(of_x), (source_of(of_x.kernel), source_of(of_y.kernel))
    deviation = (2 * xx / n) ** 0.5 * (yy / (n - 3)) ** 0.5  # exactly, over all permutations
    if deviation == 0 or is_constant(of_x.rows) or is_constant(of_y.rows):
        draws = None if null == "gamma" else np.zeros(n_resamples)
        return HSICResult(0.0, 1.0, draws, null, *kernels)
    # Shuffled, so that a bin is a random part of the rows even when they are sorted.
    order = generator.permutation(n)
    of_x, of_y = of_x.take(order), of_y.take(order)
    if null == "gamma":
        pvalue = float(gamma_tail(statistic / deviation, _skewness(of_x, of_y)))
        return HSICResult(statistic, pvalue, None, null, *kernels)

    sortable = is_sortable_pair(of_x.kernel, of_x.rows, of_y.kernel, of_y.rows)
    count = pairing_bins(None if sortable and n > SORTED_FROM and bins == "auto" else bins, n)
    if count == n:
        dense = n <= (DENSE_ROWS // 3 if sortable else DENSE_ROWS)
        values = _permute_rows(of_x, of_y, n_resamples, generator, dense=dense)
    else:
        orders = np.vstack(
            [permutations(None, 1, count), permutations(generator, n_resamples, count)]
        )
        values = permuted_sums(of_x.bin_products(of_y, count), orders) / (n * (n - 3))
    rounding = 1e-4 * deviation + 1e-5 * abs(values[0])  # the products may be in float32
    pvalue = permutation_pvalue(values[0], values[1:], rounding=rounding)
    return HSICResult(statistic, pvalue, values[1:], null, *kernels, n // count)


def _permute_rows(
    x: KernelRows, y: KernelRows, count: int, rng: np.random.Generator, *, dense: bool
) -> Floats:
    """HSIC as observed, then under `count` permutations of y's rows."""
    n = len(x)
    step = max(1, (1 << 22) // n**2)

    def afresh(orders: Integers) -> Floats:
        return np.array([float(hsic_values(x.paired_sums(y.take(order)))[0]) for order in orders])

    values = _dense(x.u_centred(), y.u_centred()) if dense else afresh
    draws = (permutations(rng, min(step, count - start), n) for start in range(0, count, step))
    each = run(values, draws, total=-(-count // step), cost=n**2)
    return np.concatenate([values(permutations(None, 1, n)), *each])


def _dense(left: Floats, right: Floats) -> Callable[[Integers], Floats]:
    """From two centred Gram matrices, the function that gives HSIC under some orders of y."""
    n = len(left)
    norms = [np.abs(gram).max() for gram in (left, right)]
    unit = norms[0] * norms[1] / (n * (n - 3))
    left, right = (left / norms[0]).astype(np.float32), (right / norms[1]).astype(np.float32)
    tops = range(0, n, STRIP_ROWS)
    strips = [2 * np.triu(left[top : top + STRIP_ROWS, top:]) for top in tops]

    def permuted(order: Integers) -> float:
        total = 0.0
        for top, strip in zip(tops, strips, strict=True):
            rows = right.take(order[top : top + STRIP_ROWS], axis=0)
            total += float(np.vdot(strip, rows.take(order[top:], axis=1, mode="wrap")))
        return float(unit * total)

    return lambda orders: np.array(list(map(permuted, orders)))


def _skewness(x: KernelRows, y: KernelRows) -> float:
    """The null's skewness on the first rows, from its terms in tr(K³) tr(L³) and Σ Kᵢⱼ³ Σ Lᵢⱼ³."""
    triangles, cubes = 8.0, 4.0 * len(x)
    for rows in x, y:
        gram = rows.take(np.arange(min(len(rows), SKEWNESS_ROWS))).u_centred()
        if not (norm := np.linalg.norm(gram)):
            return 8**0.5
        gram /= norm
        triangles *= float(np.vdot(gram @ gram, gram))
        cubes *= float(np.vdot(gram * gram, gram)) * len(gram) / len(rows)
    return float((triangles + cubes) / 8**0.5)
