"""Kernels, embeddings, MMD, HSIC and their textbook tests, on arrays and tables."""

from functools import partial
from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

import mercer
from benchmarks.speed import Race, noise
from benchmarks.sweep import _dense as dense
from benchmarks.sweep import near

SHAPES = [(20, 4096), (300, 4096), (500, 784), (150, 3), (700, 1), (900, 37), (2500, 9)]
LAYOUTS = {
    "float64": lambda x: x.astype(float),
    "int16": lambda x: (x * 2).astype(np.int16),
    "Fortran order": np.asfortranarray,
    "strided": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    "pandas": pd.DataFrame,
    "Polars": partial(pl.DataFrame, orient="row"),
    "Arrow": lambda x: pa.table(list(x.T), list(map(str, range(x.shape[1])))),
}


def floats(data):
    rows = np.asarray(data)
    return rows if rows.dtype.kind == "f" else rows.astype(float)


def kernel_cases(x, y, size):
    for name, (kernel, matrix) in dense.kernels(x.shape[1]).items():
        ours = partial(mercer.mmd2, x, y, kernel=kernel)
        yield f"mmd2, {name}, {size}", Race(ours, partial(dense.mmd2, matrix, x, y), near)
        if isinstance(kernel, mercer.Kernel):
            yield (
                f"k(x, y), {name}, {size}",
                Race(partial(kernel, x, y), partial(matrix, x, y), near),
            )
        ours = partial(mercer.hsic, x, y, kernel_x=kernel, kernel_y=kernel, estimator="biased")
        peer = partial(lambda k: dense.biased_hsic(k(x, x), k(y, y)), matrix)
        yield f"hsic, {name}, {size}", Race(ours, peer, near)


def function_cases(x, y, size):
    kernel, matrix = dense.kernels(x.shape[1])["Gaussian"]
    n, count = len(x), 50
    signs = np.repeat([1 / n, -1 / n], n).astype(x.dtype)

    def median_gram():
        return dense.median_gram(np.vstack([x, y]))

    def test():
        gram = median_gram()
        splits = np.random.default_rng(0).permuted(np.tile(signs, (999, 1)), axis=1)
        return dense.pooled_mmd2(gram, n), ((splits @ gram) * splits).sum(1)

    def interval():
        gram = median_gram()
        return dense.pooled_mmd2(gram, n), (gram @ signs).reshape(2, n).var(1).sum()

    def witness():
        rows = np.vstack([x, y])
        return matrix(x[:100], rows) @ signs / (signs @ matrix(rows, rows) @ signs) ** 0.5

    def herd():
        gram, gain = matrix(x, x), np.zeros(n)
        target, chosen = gram.mean(1), []
        for _ in range(count):
            gain += target
            chosen.append(gain.argmax())
            gain -= gram[chosen[-1]]
        return x[chosen]

    def pairwise():
        means = matrix(x, x).reshape(10, n // 10, 10, -1).mean((1, 3))
        return means.diagonal() + means.diagonal()[:, None] - 2 * means

    def relative():
        a, b = y[: n // 2], y[n // 2 :]
        return [matrix(*pair).mean(1) for pair in ((x, a), (x, b), (a, a), (b, b))]

    p, q = mercer.embed(x, kernel), mercer.embed(y, kernel)
    races = {
        "mmd2, median": (partial(mercer.mmd2, x, y), lambda: dense.pooled_mmd2(median_gram(), n)),
        "hsic, medians": (
            partial(mercer.hsic, x, y, estimator="biased"),
            lambda: dense.biased_hsic(dense.median_gram(x), dense.median_gram(y)),
        ),
        "k(x), median": (partial(mercer.Gaussian(), x), partial(dense.median_gram, x)),
        "mmd_test": (partial(mercer.mmd_test, x, y), test),
        "mmd_test, bins=None": (partial(mercer.mmd_test, x, y, bins=None), test),
        "mmd_test, spectral": (partial(mercer.mmd_test, x, y, null="spectral"), test),
        "mmd2_interval": (partial(mercer.mmd2_interval, x, y), interval),
        "witness": (lambda: mercer.witness(x, y, kernel=kernel)(x[:100]), witness),
        "inner": (partial(p.inner, q), lambda: matrix(x, y).mean()),
        "herd": (partial(p.herd, count), herd),
        "pairwise_mmd2": (partial(mercer.pairwise_mmd2, np.split(x, 10), kernel=kernel), pairwise),
        "relative_test": (
            partial(mercer.relative_test, x, *np.split(y, 2), kernel=kernel),
            relative,
        ),
        "check_kernel": (
            partial(mercer.check_kernel, kernel, x[:1000]),
            lambda: np.linalg.eigvalsh(matrix(*[x[:1000].astype(float)] * 2)),
        ),
    }
    for name, sides in races.items():
        yield f"{name}, {size}", Race(*sides)


def layout_cases(x, y, size):
    kernel, matrix = dense.kernels(x.shape[1])["Gaussian"]
    for name, convert in LAYOUTS.items():
        sides = convert(x), convert(y)
        peer = partial(lambda a, b: dense.mmd2(matrix, floats(a), floats(b)), *sides)
        ours = partial(mercer.mmd2, *sides, kernel=kernel)
        yield f"mmd2, {name}, {size}", Race(ours, peer, near)


def long_cases(x, y, size):
    kernel, matrix = dense.kernels(x.shape[1])["Gaussian"]

    def linear():
        rng = np.random.default_rng(0)
        a, b = (one.take(rng.permutation(len(one)), axis=0) for one in (x, y))
        gaps = (a[1:] - a[:-1], b[1:] - b[:-1], a[1:] - b[:-1], b[1:] - a[:-1])
        rate = -0.5 / kernel.bandwidth**2
        means = [np.exp(rate * np.einsum("ij,ij->i", gap, gap)).mean() for gap in gaps]
        return np.dot(means, [1, 1, -1, -1])

    def of_means():
        return np.square(x.mean(0, dtype=float) - y.mean(0, dtype=float)).sum()

    def of_covariance():
        return np.square((x - x.mean(0)).T @ (y - y.mean(0)) / (len(x) - 1)).sum()

    dot = mercer.Linear()
    races = {
        "mmd2, linear estimator": (
            partial(mercer.mmd2, x, y, kernel=kernel, estimator="linear"),
            linear,
        ),
        "mmd2, Linear": (partial(mercer.mmd2, x, y, kernel=dot, estimator="biased"), of_means),
        "hsic, Linear": (
            partial(mercer.hsic, x[:20_000], y[:20_000], kernel_x=dot, kernel_y=dot),
            of_covariance,
        ),
        "an embedding at 5 points": (
            partial(mercer.embed(x, kernel), y[:5]),
            lambda: matrix(y[:5], x).mean(1),
        ),
        "an embedding of 5 rows": (
            partial(mercer.embed(y[:5], kernel), x),
            lambda: matrix(x, y[:5]).mean(1),
        ),
    }
    for name, sides in races.items():
        yield f"{name}, {size}", Race(*sides)


def label_cases(rows, levels):
    x, y = np.random.default_rng(0).integers(levels, size=(2, rows))
    delta, size = mercer.Delta(), f"{rows:,} labels of {levels:,} levels"

    def counted():
        codes = np.unique([x, y], return_inverse=True)[1].reshape(2, -1)
        return np.square(np.subtract(*(np.bincount(one, minlength=levels) for one in codes))).sum()

    ours = partial(mercer.mmd2, x, y, kernel=delta, estimator="biased")
    yield f"mmd2, Delta, {size}", Race(ours, lambda: counted() / rows**2, near)
    yield f"mmd_test, Delta, {size}", Race(partial(mercer.mmd_test, x, y, kernel=delta))
    yield f"hsic, Delta, {size}", Race(partial(mercer.hsic, x, y, kernel_x=delta, kernel_y=delta))


def cases():
    for group, (rows, columns) in product((kernel_cases, function_cases, layout_cases), SHAPES):
        yield from group(*noise(rows, columns, shift=0.3), f"{rows:,} × {columns:,}")
    for rows, columns in (200_000, 1), (200_000, 30), (3000, 4096):
        yield from long_cases(*noise(rows, columns, shift=0.3), f"{rows:,} × {columns:,}")
    for rows, levels in (20_000, 7), (20_000, 5000):
        yield from label_cases(rows, levels)
    x, y = noise(6000, 20)
    kernel, matrix = dense.kernels(20)["Gaussian"]
    ours = partial(mercer.mmd2, x[:5], y, kernel=kernel)
    yield "mmd2, 5 against 6,000 × 20", Race(ours, partial(dense.mmd2, matrix, x[:5], y), near)
