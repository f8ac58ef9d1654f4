"""The textbook independence test: HSIC under one kernel for each variable."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from mercer.embedding.hsic import estimates, is_constant, prepare_paired
from mercer.embedding.spread import u_centred
from mercer.engine.products import Centred, on_a_line, paired_sums, sums_by_bins
from mercer.engine.reductions import matrix
from mercer.engine.resident import kept_on_device
from mercer.inference.result import Result
from mercer.inputs import Data, Floats, Integers, Seed, as_generator, check_choice
from mercer.kernels.base import Kernel, KernelLike
from mercer.kernels.lookup import source_of
from mercer.resampling.designs import check_bins, pairing_bins
from mercer.resampling.draws import check_resamples, permutations
from mercer.resampling.pvalues import gamma_tail, permutation_pvalue
from mercer.runtime.threads import run

DENSE_ROWS = 3000
# From here on, sorting a line for every permutation is quicker than one pass over its pairs.
SORTED_FROM = 100_000
SKEWNESS_ROWS = 512
STRIP_ROWS = 128
# Under so many rows, threads would spend their time waiting for each other.
THREADS_FROM = 400


@dataclass(frozen=True, eq=False)
class HSICResult(Result):
    """`statistic` is the unbiased HSIC. y was permuted `bin_size` rows at a time."""

    kernel_x: Kernel
    kernel_y: Kernel
    bin_size: int | None = None


def hsic_test(
    x: Data,
    y: Data,
    *,
    kernel_x: KernelLike | None = None,
    kernel_y: KernelLike | None = None,
    null: Literal["permutation", "gamma"] = "permutation",
    n_resamples: int = 999,
    bins: int | Literal["auto"] | None = "auto",
    rng: Seed = None,
) -> HSICResult:
    """Test that paired `x` and `y` are independent, by the unbiased HSIC.

    `independence_test` is usually more powerful, costs less, and has no kernel to choose.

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
    [x], [y] = kept_on_device(x, kernel=kernel_x), kept_on_device(y, kernel=kernel_y)
    kernel_x, x, kernel_y, y = prepare_paired(kernel_x, x, kernel_y, y, minimum=4)
    statistic, xx, yy = estimates(paired_sums(kernel_x, x, kernel_y, y))
    n, kernels = len(x), (source_of(kernel_x), source_of(kernel_y))
    spread = (2 * xx / n) ** 0.5 * (yy / (n - 3)) ** 0.5  # exactly, over all permutations
    if spread == 0 or is_constant(x) or is_constant(y):
        draws = None if null == "gamma" else np.zeros(n_resamples)
        return HSICResult(0.0, 1.0, draws, null, *kernels)
    # Shuffled, so that a bin is a random part of the rows even when they are sorted.
    order = generator.permutation(n)
    x, y = x.take(order, axis=0), y.take(order, axis=0)
    if null == "gamma":
        pvalue = float(gamma_tail(statistic / spread, _skewness(kernel_x, x, kernel_y, y)))
        return HSICResult(statistic, pvalue, None, null, *kernels)

    is_sortable = n > SORTED_FROM and on_a_line(kernel_x, x, kernel_y, y)
    count = pairing_bins(None if is_sortable and bins == "auto" else bins, n)
    if count == n:
        values = _permute_rows(kernel_x, x, kernel_y, y, n_resamples, generator)
    else:
        orders = np.vstack(
            [permutations(None, 1, count), permutations(generator, n_resamples, count)]
        )
        sums = sums_by_bins(Centred(kernel_x, x), Centred(kernel_y, y), n, count, orders)
        values = sums / (n * (n - 3))
    rounding = 1e-4 * spread + 1e-5 * abs(values[0])
    pvalue = permutation_pvalue(values[0], values[1:], rounding=rounding)
    return HSICResult(statistic, pvalue, values[1:], null, *kernels, n // count)


def _permute_rows(
    kernel_x: Kernel, x: Floats, kernel_y: Kernel, y: Floats, count: int, rng: np.random.Generator
) -> Floats:
    """HSIC as observed, then under `count` permutations of y's rows."""
    n = len(x)
    step = max(1, (1 << (16 if n <= STRIP_ROWS else 22)) // n**2)

    def afresh(orders: Integers) -> Floats:
        sums = (paired_sums(kernel_x, x, kernel_y, y[order]) for order in orders)
        return np.array([estimates(each)[0] for each in sums])

    values: Callable[[Integers], Floats] = afresh
    if n <= (DENSE_ROWS // 3 if on_a_line(kernel_x, x, kernel_y, y) else DENSE_ROWS):
        values = _dense(u_centred(matrix(kernel_x, x)), u_centred(matrix(kernel_y, y)))
    draws = (permutations(rng, min(step, count - start), n) for start in range(0, count, step))
    each = run(values, draws, total=-(-count // step)) if n >= THREADS_FROM else map(values, draws)
    return np.concatenate([values(permutations(None, 1, n)), *each])


def _dense(left: Floats, right: Floats) -> Callable[[Integers], Floats]:
    """From two centred Gram matrices, the function that gives HSIC under some orders of y."""
    n = len(left)
    norms = [np.abs(gram).max() for gram in (left, right)]
    unit = norms[0] * norms[1] / (n * (n - 3))
    left, right = (left / norms[0]).astype(np.float32), (right / norms[1]).astype(np.float32)
    tops = range(0, n, STRIP_ROWS)
    strips = [2 * np.triu(left[top : top + STRIP_ROWS, top:]) for top in tops]

    def together(orders: Integers) -> Floats:
        # tr(K P L Pᵀ), for which only whole rows move.
        moved = left.take(np.argsort(orders), axis=0), right.take(orders, axis=0)
        return np.asarray(unit * np.einsum("pij,pji->pi", *moved).sum(axis=1, dtype=float))

    def alone(order: Integers) -> float:
        total = 0.0
        for top, strip in zip(tops, strips, strict=True):
            rows = right.take(order[top : top + STRIP_ROWS], axis=0)
            total += float(np.vdot(strip, rows.take(order[top:], axis=1, mode="wrap")))
        return float(unit * total)

    return together if n <= STRIP_ROWS else lambda orders: np.array(list(map(alone, orders)))


def _skewness(kernel_x: Kernel, x: Floats, kernel_y: Kernel, y: Floats) -> float:
    """The null's skewness, from the first rows: that of triangles of rows, and of rare values."""
    triangles, cubes = 8.0, 4.0 * len(x)
    for kernel, rows in (kernel_x, x), (kernel_y, y):
        gram = u_centred(matrix(kernel, rows[:SKEWNESS_ROWS]))
        if not (norm := np.linalg.norm(gram)):
            return 8**0.5
        gram /= norm
        triangles *= float(np.vdot(gram @ gram, gram))
        cubes *= float(np.vdot(gram * gram, gram)) * len(gram) / len(rows)
    return float((triangles + cubes) / 8**0.5)
