"""HSIC, the independence tests, and ranking a table."""

from functools import partial

import numpy as np

import mercer
from benchmarks.speed import Race, Row, close, noise
from benchmarks.speed.adaptive import both_reject


def against_dcors_test(*shape):
    x, y = noise(*shape)
    y += 0.1 * x

    def peer():
        from dcor.independence import distance_covariance_test

        return distance_covariance_test(x, y, num_resamples=999, random_state=0).pvalue

    return Race(lambda: mercer.hsic_test(x, y, rng=0).pvalue, peer, both_reject)


def energy_on_a_line(*shape):
    x, y = (rows[:, 0] for rows in noise(*shape, np.float64))
    y += 0.1 * x**2

    def peer():
        from dcor import u_distance_covariance_sqr

        return u_distance_covariance_sqr(x, y)

    energy = mercer.Energy()
    return Race(partial(mercer.hsic, x, y, kernel_x=energy, kernel_y=energy), peer, close(1e-6))


def against_the_two_sample_test(*shape):
    x, y = noise(*shape)
    tests = mercer.independence_test, mercer.two_sample_test
    return Race(*(partial(test, x, y, rng=0) for test in tests))


def against_kci(*shape):
    rows, z = noise(*shape, np.float64)
    x, y = (np.sin(2 * z[:, :1]) + 0.3 * rows[:, :2] @ [[1, 0.2], [0, 1]]).T

    def peer():
        from causallearn.utils.cit import CIT

        return CIT(np.column_stack([x, y, z]), "kci")(0, 1, range(2, 2 + z.shape[1]))

    return Race(
        lambda: mercer.conditional_independence_test(x, y, z, rng=0).pvalue, peer, both_reject
    )


def wide_table(*shape):
    return Race(partial(mercer.dependence, noise(*shape)[0]))


ROWS = [
    Row("`hsic_test`, 999 resamples", (2_000, 10), "dcor", against_dcors_test, 20),
    Row("`hsic`, `Energy`, float64", (10**6, 1), "dcor", energy_on_a_line, 2),
    Row("`independence_test`", (10**6, 5), "`two_sample_test`", against_the_two_sample_test, 0.2),
    Row("`conditional_independence_test`, by z's size", (2_000, 2), "KCI", against_kci, 15),
    Row("`dependence`", (10**5, 50), "", wide_table),
]
