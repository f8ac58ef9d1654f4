"""Slow, plain versions of the formulas, which the tests trust."""

import numpy as np

import mercer
from mercer.kernels.base import as_kernel


def _r(a, b):
    return np.sqrt(((a - b) ** 2).sum(axis=-1))


def _norm(a):
    return np.sqrt((a**2).sum(axis=-1))


def _gaussian(width):
    return lambda a, b: np.exp(-(_r(a, b) ** 2) / (2 * width**2))


def _matern(nu, polynomial):
    return lambda a, b: polynomial(t := np.sqrt(2 * nu) * _r(a, b) / 1.5) * np.exp(-t)


def _rational(alpha):
    return lambda a, b: (1 + _r(a, b) ** 2 / (2 * alpha * 1.5**2)) ** -alpha


def _energy(p):
    return lambda a, b: _norm(a) ** p + _norm(b) ** p - _r(a, b) ** p


def _laplace(a, b):
    return np.exp(-np.abs(a - b).sum(axis=-1) / 3.0)


def _dot(a, b):
    return (a * b).sum(axis=-1)


def _own_function(a, b):
    return 1 / (1 + _r(a[:, None], b[None]))


class Cauchy(mercer.Radial):
    def profile(self, s, op):
        return 1 / (1 + s)


class CallsNumpy(mercer.Radial):
    def profile(self, s, op):
        return np.exp(-np.sqrt(s))


LADDER = (8.0, 4.0, 2.0, 1.0, 0.5, 0.25, 0.3)

FORMULAS = {
    mercer.Gaussian(1.5): _gaussian(1.5),
    mercer.MultiScale(LADDER): lambda a, b: sum(_gaussian(width)(a, b) for width in LADDER),
    mercer.Laplace(3.0): _laplace,
    mercer.Matern(1.5, nu=0.5): _matern(0.5, lambda t: 1),
    mercer.Matern(1.5): _matern(1.5, lambda t: 1 + t),
    mercer.Matern(1.5, nu=2.5): _matern(2.5, lambda t: 1 + t + t**2 / 3),
    mercer.RationalQuadratic(1.5): _rational(1.0),
    mercer.RationalQuadratic(1.5, alpha=0.5): _rational(0.5),
    mercer.RationalQuadratic(1.5, alpha=1.7): _rational(1.7),
    mercer.Energy(): _energy(1.0),
    mercer.Energy(0.6): _energy(0.6),
    mercer.Polynomial(gamma=0.2): lambda a, b: (0.2 * _dot(a, b) + 1) ** 3,
    mercer.Linear(): _dot,
    mercer.Delta(): lambda a, b: (a == b).all(axis=-1) * 1.0,
    2 * mercer.Gaussian(1.5) * mercer.Laplace(3.0) + mercer.Linear(): lambda a, b: (
        2 * _gaussian(1.5)(a, b) * _laplace(a, b) + _dot(a, b)
    ),
    Cauchy(2.0): lambda a, b: 1 / (1 + _r(a, b) ** 2 / 4),
    CallsNumpy(2.0): lambda a, b: np.exp(-_r(a, b) / 2),
    as_kernel(_own_function): lambda a, b: 1 / (1 + _r(a, b)),
}
KERNELS = list(FORMULAS)


def kernel_id(kernel):
    return repr(kernel).split(" at 0x")[0]


def gram(kernel, x, y):
    """k(x, y) in float64, a row at a time. `kernel` is one of KERNELS, or any Gaussian."""
    formula = FORMULAS.get(kernel) or _gaussian(kernel.bandwidth)
    x, y = (np.asarray(rows, float).reshape(len(rows), -1) for rows in (x, y))
    return np.array([formula(row[None], y) for row in x])


def mmd2(kernel, x, y, biased=False):
    xx, xy, yy = gram(kernel, x, x), gram(kernel, x, y), gram(kernel, y, y)
    if biased:
        return xx.mean() + yy.mean() - 2 * xy.mean()
    return sum(k[~np.eye(len(k), dtype=bool)].mean() for k in (xx, yy)) - 2 * xy.mean()


def within_two_errors(rate, repetitions):
    """Two standard errors of a simulated rate."""
    return 2 * np.sqrt(rate * (1 - rate) / repetitions)
