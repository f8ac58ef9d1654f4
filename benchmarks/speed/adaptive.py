"""The adaptive two-sample test."""

from functools import partial

import numpy as np

import mercer
from benchmarks.speed import Race, Row, noise


def both_reject(ours, peer):
    return ours <= 0.05 and peer <= 0.05


def against_pted(rows, columns):
    x, y = noise(rows, columns, shift=0.08)

    def peer():
        import torch
        from pted import pted

        return pted(torch.from_numpy(x), torch.from_numpy(y), permutations=999, two_tailed=False)

    return Race(lambda: mercer.two_sample_test(x, y, rng=0).pvalue, peer, both_reject)


def compress_then_test(x, y, rng=0):
    """goodpoints' p-value, with g = 2 and the median bandwidth of Gaussian noise."""
    from goodpoints.ctt import ctt

    found = ctt(x, y, g=2, lam=2 * np.sqrt(x.shape[1]), null_seed=rng, statistic_seed=0)
    return np.mean(found.estimator_values >= found.statistic_values)


def against_goodpoints(rows, columns):
    x, y = noise(rows, columns, np.float64, shift=0.01)
    peer = partial(compress_then_test, x, y)
    return Race(lambda: mercer.two_sample_test(x, y, rng=0).pvalue, peer, both_reject)


ROWS = [
    Row("`two_sample_test`", (2_000, 10), "pted on PyTorch", against_pted, 4),
    Row(
        "`two_sample_test`, float64",
        (4**10, 10),
        "Compress Then Test",
        against_goodpoints,
        10,
        scales=((1, 1.3), (1, 0.7)),  # the peer drops rows down to a power of 4
    ),
]
