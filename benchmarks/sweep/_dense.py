"""The textbook quantities as a practised user writes them: whole matrices, in the input's width.

Each takes NumPy arrays or tensors, and `xp` is their library.
"""

from functools import partial

import numpy as np
from scipy.spatial.distance import cdist

import mercer


def squared_distances(x, y):
    if x.shape[1] == 1:
        return (x - y.T) ** 2
    return ((x * x).sum(1)[:, None] + (y * y).sum(1) - 2 * (x @ y.T)).clip(0)


def kernels(columns, xp=np):
    """By name, each kernel of ours and its matrix."""
    s, rungs = (2 * columns) ** 0.5, (2, 1, 0.5, 0.25)
    l1 = partial(cdist, metric="cityblock") if xp is np else partial(xp.cdist, p=1)

    def radial(profile):
        return lambda x, y: profile(squared_distances(x, y) * s**-2)

    def energy(x, y):
        norms = [xp.sqrt((one * one).sum(1)) for one in (x, y)]
        return norms[0][:, None] + norms[1] - xp.sqrt(squared_distances(x, y) + 1e-30)

    def delta(x, y):
        return (x == y.T if columns == 1 else l1(x, y) == 0) * 1.0

    gaussian = radial(lambda u: xp.exp(-0.5 * u))
    matern = radial(lambda u: (1 + (t := xp.sqrt(3 * u + 1e-30))) * xp.exp(-t))
    ladder = radial(lambda u: sum(xp.exp(u * (-0.5 / rung**2)) for rung in rungs))
    return {
        "Gaussian": (mercer.Gaussian(s), gaussian),
        "MultiScale": (mercer.MultiScale([s * rung for rung in rungs]), ladder),
        "Laplace": (mercer.Laplace(columns), lambda x, y: xp.exp(l1(x, y) / -columns)),
        "Matern": (mercer.Matern(s), matern),
        "RationalQuadratic": (mercer.RationalQuadratic(s), radial(lambda u: 1 / (1 + u / 2))),
        "Energy": (mercer.Energy(), energy),
        "Polynomial": (mercer.Polynomial(), lambda x, y: (t := x @ y.T / columns + 1) * t * t),
        "Linear": (mercer.Linear(), lambda x, y: x @ y.T),
        "Delta": (mercer.Delta(), delta),
        "a sum": (
            mercer.Gaussian(s) + mercer.Linear() / columns,
            lambda x, y: gaussian(x, y) + x @ y.T / columns,
        ),
        "a function": (gaussian, gaussian),
    }


def median_gram(rows, xp=np):
    """The Gaussian matrix, from the same distances as its median."""
    squared = squared_distances(rows, rows)
    above = squared[~np.tri(len(rows), dtype=bool)]
    return xp.exp(squared * (-0.5 / xp.median(above).item()))


def off_diagonal_mean(gram):
    return (gram.sum() - gram.trace()) / (len(gram) * (len(gram) - 1))


def mmd2(matrix, x, y):
    within = off_diagonal_mean(matrix(x, x)) + off_diagonal_mean(matrix(y, y))
    return within - 2 * matrix(x, y).mean()


def pooled_mmd2(gram, n):
    within = off_diagonal_mean(gram[:n, :n]) + off_diagonal_mean(gram[n:, n:])
    return within - 2 * gram[:n, n:].mean()


def biased_hsic(left, right):
    centred = left - left.mean(0) - left.mean(1)[:, None] + left.mean()
    return (centred * right).sum() / (len(left) - 1) ** 2
