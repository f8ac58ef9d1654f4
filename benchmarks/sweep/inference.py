"""The adaptive tests, `hsic_test`, the conditional test and `dependence`.

No library has the adaptive tests, so their peers test one kernel with as many resamples.
"""

from functools import cache, partial

import numpy as np
import pandas as pd
import torch
from scipy import stats
from scipy.spatial.distance import squareform

import mercer
from benchmarks.speed import Race, noise

RESAMPLES = 999
KERNELS = {
    "Laplace": mercer.Laplace(),
    "Matern": mercer.Matern(),
    "MultiScale": mercer.MultiScale(),
    "RationalQuadratic": mercer.RationalQuadratic(),
    "Energy": mercer.Energy(),
    "Polynomial": mercer.Polynomial(),
    "Linear": mercer.Linear(),
    "Delta": mercer.Delta(),
    "a sum": mercer.Gaussian() + mercer.Linear(),
}


def with_categories(rows, levels):
    table = pd.DataFrame(rows).rename(columns=str)
    codes = (stats.norm.cdf(rows[:, 0]) * levels).astype(int)
    return table.assign(**{"0": pd.Categorical([f"level {code}" for code in codes])})


FORMS = {
    "float64": lambda rows: rows.astype(np.float64),
    "integers": lambda rows: (3 * rows).astype(np.int64),
    "Fortran order": np.asfortranarray,
    "strided": lambda rows: np.repeat(rows, 2, axis=1)[:, ::2],
    "tensors": torch.from_numpy,
    "tables": pd.DataFrame,
    "500 categories": partial(with_categories, levels=500),
}
drawn = cache(noise)


def gram(rows):
    norms = np.einsum("ij,ij->i", rows, rows)
    squared = np.maximum(norms[:, None] + norms - 2 * rows @ rows.T, 0)
    return np.exp(squared / (-2 * np.median(squareform(squared, checks=False))))


def dense_two_sample(x, y):
    signs = np.repeat(np.float32([1 / len(x), -1 / len(y)]), [len(x), len(y)])
    splits = np.tile(signs, (RESAMPLES + 1, 1))
    np.random.default_rng(0).permuted(splits[1:], axis=1, out=splits[1:])
    values = np.einsum("ij,ij->i", splits @ gram(np.vstack([x, y])), splits)
    return np.mean(values >= values[0])


def dense_hsic(x, y):
    left, right, rng = gram(x), gram(y), np.random.default_rng(0)
    left -= left.mean(0) + left.mean(1, keepdims=True) - left.mean()
    orders = [np.arange(len(x)), *(rng.permutation(len(x)) for _ in range(RESAMPLES))]
    values = np.array([np.vdot(left, right[order].take(order, axis=1)) for order in orders])
    return np.mean(values >= values[0])


def pted(x, y):
    from pted import pted

    return pted(torch.from_numpy(x), torch.from_numpy(y), permutations=RESAMPLES)


def dcor(x, y):
    from dcor.independence import distance_covariance_test

    return distance_covariance_test(x, y, num_resamples=RESAMPLES)


def chi_squared(x, y):
    from hyppo.independence import Hsic

    return Hsic().test(x, y, auto=True)


def kci(x, y, z):
    from causallearn.utils.cit import CIT

    return CIT(np.column_stack([x, y, z]), "kci")(0, 1, range(2, 2 + z.shape[1]))


def search(rows, test):
    from causallearn.search.ConstraintBased.PC import pc

    mercer.register_causal_learn()
    return pc(rows.astype(np.float64).cumsum(axis=1), indep_test=test, show_progress=False)


def race(ours, rows, columns, peer=None, form=None, **options):
    """On noise that is drawn, and given its form, when it is first needed."""

    @cache
    def samples():
        return list(map(FORMS[form] if form else np.asarray, drawn(rows, columns)))

    name = getattr(ours, "__name__", "").replace("_", " ")
    shown = [f"{key}={value}" for key, value in options.items() if not np.ndim(value)]
    against = peer and f"against {peer.__name__.replace('_', ' ')}"
    label = ", ".join(filter(None, [name, f"{rows:,} × {columns:,}", form, *shown, against]))
    return label, Race(
        lambda: ours(*samples(), rng=0, **options), peer and (lambda: peer(*drawn(rows, columns)))
    )


def lopsided(x, y, **options):
    return mercer.two_sample_test(x[:5], y, **options)


def in_pairs(x, y, **options):
    return mercer.two_sample_test(x, y, groups=2 * [np.arange(len(x))], **options)


def labelled(x, y, *, by, size, **options):
    return mercer.independence_test(x, y, **{by: np.arange(len(x)) // size}, **options)


def hsic_test(x, y, *, kernel=None, **options):
    kernel = KERNELS.get(kernel)
    return mercer.hsic_test(x, y, kernel_x=kernel, kernel_y=kernel, **options)


def conditional(rows, z, *, width=1, **options):
    x, y = np.asarray(rows)[:, :width], np.asarray(rows)[:, -width:]
    return mercer.conditional_independence_test(x, y, z, **options)


def dependence(table, _, **options):
    return mercer.dependence(table, **options)


def cases():
    small = [(20, 1), (20, 10), (20, 4096), (100, 1), (100, 10), (500, 1), (500, 10), (500, 100)]
    large = [(500, 4096), (20_000, 1), (200_000, 1), (20_000, 10), (200_000, 10), (5000, 300)]
    tests = {mercer.two_sample_test: dense_two_sample, mercer.independence_test: dense_hsic}
    for test, peer in tests.items():
        yield from (race(test, *shape, peer) for shape in small)
        yield from (race(test, *shape) for shape in large)
        yield from (race(test, 20_000, 10, form=form) for form in FORMS)
    yield from (race(mercer.two_sample_test, rows, 10, pted) for rows in (20, 100, 500, 2000))
    yield race(mercer.two_sample_test, 500, 3000, n_resamples=9999)
    yield from (race(test, 50_000, 10) for test in (lopsided, in_pairs))
    yield race(mercer.independence_test, 100, 10, dcor)
    for by in "groups", "strata":
        yield from (race(labelled, 50_000, 10, by=by, size=size) for size in (2, 500))

    yield from (race(hsic_test, *shape, dense_hsic) for shape in small)
    yield from (race(hsic_test, rows, 10, dense_hsic, bins=None) for rows in (200, 1000))
    yield from (race(hsic_test, rows, 10, chi_squared, null="gamma") for rows in (30, 300, 1000))
    yield from (race(hsic_test, 2000, 10, kernel=kernel) for kernel in KERNELS)
    yield from (race(hsic_test, 2000, 10, form=form) for form in list(FORMS)[:-1])
    yield from (race(hsic_test, 20_000, 10, null=null) for null in ("permutation", "gamma"))
    yield from (race(hsic_test, rows, 1, kernel="Energy", n_resamples=19) for rows in (20_000,))

    def causal_learn(rows, z):
        return kci(*rows.astype(np.float64).T[[0, -1]], z.astype(np.float64))

    yield from (race(conditional, rows, 2, causal_learn) for rows in (20, 100, 200, 500))
    yield from (race(conditional, *shape) for shape in [(20_000, 2), (200_000, 2), (1000, 100)])
    yield from (race(conditional, 100, 4096), race(conditional, 1000, 10, width=5))
    for rows in 100, 500:
        sides = (partial(search, drawn(rows, 5)[0], test) for test in ("mercer", "kci"))
        yield f"PC search, {rows} × 5, against KCI", Race(*sides)

    for shape in (20, 5), (500, 20), (100, 500), (20_000, 10), (200_000, 10):
        yield race(dependence, *shape)
    yield from (race(dependence, 20_000, 10, form=form) for form in FORMS)
    yield race(dependence, 500, 4096, target=0)
    yield from (race(dependence, *shape, given=0) for shape in [(300, 30), (20_000, 10)])
