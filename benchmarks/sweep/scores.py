"""FID, KID and CMMD, from arrays, tensors and files."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch

import mercer
from benchmarks.speed import Race, noise
from benchmarks.sweep import _dense as dense
from benchmarks.sweep import near

SHAPES = [(20, 4096), (500, 2048), (1500, 768), (4000, 64), (60_000, 200)]


def fid(a, b):
    """Through the rows where they are fewer than the features, as the quickest peers do."""
    means = [rows.mean(0, dtype=float) for rows in (a, b)]
    a, b = (
        (rows - mean) / (len(rows) - 1) ** 0.5 for rows, mean in zip((a, b), means, strict=True)
    )
    if len(a) < a.shape[1]:
        roots = np.linalg.svdvals(a @ b.T)
    else:
        lower = np.linalg.cholesky(a.T @ a)
        roots = np.sqrt(np.linalg.eigvalsh(lower.T @ (b.T @ b) @ lower))
    return np.square(np.subtract(*means)).sum() + np.vdot(a, a) + np.vdot(b, b) - 2 * roots.sum()


def kid(a, b):
    return dense.mmd2(dense.kernels(a.shape[1])["Polynomial"][1], a, b)


def cmmd(a, b):
    a, b = (rows / np.linalg.norm(rows, axis=1, keepdims=True) for rows in (a, b))
    means = [np.exp((x @ y.T - 1) / 100).mean() for x, y in ((a, a), (b, b), (a, b))]
    return 1000 * (means[0] + means[1] - 2 * means[2])


def value(score, a, b):
    return score(a, b).value


def streamed(rows):
    statistics = mercer.FeatureStatistics()
    for batch in np.split(rows, len(rows) // 50):
        statistics.update(batch)
    return statistics.covariance


def streamed_densely(rows):
    first, second = 0.0, 0.0
    for batch in np.split(rows, len(rows) // 50):
        wide = batch.astype(float)
        first, second = first + wide.sum(0), second + wide.T @ wide
    return (second - np.outer(first, first) / len(rows)) / (len(rows) - 1)


def cases():
    for rows, columns in SHAPES:
        a, b = (np.maximum(one, 0) for one in noise(rows, columns, shift=0.3))
        size = f"{rows:,} × {columns:,}"
        for peer in (fid, kid, cmmd)[: 3 if rows < 5000 else 1]:
            name, score = peer.__name__, getattr(mercer, peer.__name__)
            yield f"{name}, {size}", Race(partial(value, score, a, b), partial(peer, a, b), near)
            yield f"{name}'s interval, {size}", Race(partial(lambda f: f(a, b).interval, score))  # noqa: B023
    a, b = noise(2000, 512, shift=0.3)
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{side}.npy") for side in "ab"]
        for path, rows in zip(paths, (a, b), strict=True):
            np.save(path, rows)
        ways = {
            "tensors": (list(map(torch.from_numpy, (a, b))), np.asarray),
            "float64": ([a.astype(float), b.astype(float)], np.asarray),
            "files": (paths, np.load),
        }
        for way, (sides, read) in ways.items():
            for peer in fid, kid, cmmd:
                ours = partial(value, getattr(mercer, peer.__name__), *sides)
                theirs = partial(lambda f, read, sides: f(*map(read, sides)), peer, read, sides)
                yield f"{peer.__name__}, {way}, 2,000 × 512", Race(ours, theirs, near)
    yield (
        "statistics in batches of 50",
        Race(partial(streamed, a), partial(streamed_densely, a), near),
    )
