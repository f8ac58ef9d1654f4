"""MMD and its test."""

from functools import partial

import numpy as np

import mercer
from benchmarks.speed import Race, Row, close, noise


def gaussian_mmd2(backend, rows, columns):
    x, y = noise(rows, columns, shift=0.3)
    bandwidth = (2 * columns) ** 0.5

    def peer():
        import torch
        from geomloss import SamplesLoss

        loss = SamplesLoss("gaussian", blur=bandwidth, backend=backend)
        return 2 * float(loss(torch.from_numpy(x), torch.from_numpy(y)))

    ours = partial(mercer.mmd2, x, y, kernel=mercer.Gaussian(bandwidth), estimator="biased")
    return Race(ours, peer, close(5e-3))


def many_rows(rows, columns):
    return Race(partial(mercer.mmd2, *noise(rows, columns)))


def energy_on_a_line(rows, columns):
    x, y = noise(rows, columns, np.float64, shift=0.1)

    def peer():
        from scipy.stats import energy_distance

        return energy_distance(x[:, 0], y[:, 0]) ** 2

    ours = partial(mercer.mmd2, x, y, kernel=mercer.Energy(), estimator="biased")
    return Race(ours, peer, close(1e-7))


def against_pted(bins, rows, columns):
    x, y = noise(rows, columns, shift=0.03)

    def peer():
        import torch
        from pted import pted

        return pted(torch.from_numpy(x), torch.from_numpy(y), permutations=999, two_tailed=False)

    # pted's statistic is the energy distance; the Gaussian kernel's p-value is close to it here.
    def ours():
        return mercer.mmd_test(x, y, bins=bins, rng=0).pvalue

    return Race(ours, peer, lambda ours, peer: abs(ours - peer) < 0.1)


def against_dense_numpy(*shape):
    x, y = noise(*shape, shift=0.03)
    bandwidth = np.float32(mercer.Gaussian().resolve(x, y).bandwidth)

    def peer():
        rows, n = np.concatenate([x, y]) / bandwidth, len(x)
        halves = (rows**2).sum(axis=1) / 2
        gram = rows @ rows.T.copy()
        gram -= halves
        gram -= halves[:, None]
        np.exp(gram, out=gram)
        np.fill_diagonal(gram, 0)
        signs = np.tile(np.repeat(np.float32([1, -1]), n), (1000, 1))
        signs[1:] = np.random.default_rng(0).permuted(signs[1:], axis=1)
        signed, total = ((signs @ gram) * signs).sum(axis=1), gram.sum(dtype=np.float64)
        return ((total + signed) / (2 * n * (n - 1)) - (total - signed) / (2 * n * n))[0]

    return Race(lambda: mercer.mmd_test(x, y, rng=0).statistic, peer, close(1e-2))


TEST = "`mmd_test`, 999 resamples"
ROWS = [
    Row("`mmd2`", (20_000, 10), "GeomLoss on KeOps", partial(gaussian_mmd2, "online"), 15),
    Row("`mmd2`", (10_000, 768), "GeomLoss, dense", partial(gaussian_mmd2, "tensorized"), 2.5),
    Row("`mmd2`", (100_000, 10), "", many_rows, megabytes=400),
    Row("`mmd2`, `Energy`, float64", (10**6, 1), "SciPy", energy_on_a_line, 2),
    Row(TEST, (2_000, 10), "pted on PyTorch", partial(against_pted, "auto"), 20),
    Row(f"{TEST}, `bins=None`", (2_000, 10), "pted on PyTorch", partial(against_pted, None), 3),
    Row(TEST, (10_000, 10), "dense NumPy", against_dense_numpy, 50, megabytes=400),
]
