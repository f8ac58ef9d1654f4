"""MMD-FUSE (Biggs, Schrab and Gretton, 2023) and MMDAgg (Schrab et al., 2023), in brief.

Both use ten Laplace and ten Gaussian kernels. This is not their authors' code, and here MMDAgg
corrects its level on the permutations that give its quantiles.
"""

import numpy as np
from scipy.spatial.distance import pdist, squareform
from scipy.special import logsumexp
from scipy.stats import rankdata


def peer_pvalues(x, y, rng, n_resamples=399):
    """The p-values of MMD-FUSE and of MMDAgg, on the same permutations."""
    n, fewer, rows = len(x), min(len(x), len(y)), np.vstack([x, y])
    sides = np.tile(np.float32(np.arange(len(rows)) < n), (n_resamples + 1, 1))
    sides[1:] = rng.permuted(sides[1:], axis=1)
    fused, aggregated = [], []
    for metric, power in ("cityblock", 1), ("euclidean", 2):
        pairs = pdist(rows, metric)
        distances = squareform(pairs).astype(np.float32)
        low, high = np.quantile(pairs[pairs > 0], [0.05, 0.95])
        for bandwidth in np.linspace(low / 2, 2 * high, 10) * power**0.5:
            gram = _gram(distances, bandwidth, power)
            norm = np.sqrt(np.mean(gram**2)) + 1e-30
            fused.append(_mmd2(gram, sides, n) / norm * np.sqrt(fewer * (fewer - 1)))
        across = distances[:n, n:]
        low = across.min() if across.min() >= 0.1 else max(np.quantile(across, 0.05), 0.1)
        for bandwidth in np.geomspace(low / 2, 2 * max(across.max(), 0.3), 10):
            aggregated.append(_mmd2(_gram(distances, bandwidth, power), sides, n))
    ranks = rankdata(aggregated, "min", axis=1)
    statistics = logsumexp(fused, axis=0), ranks.max(0) + ranks.mean(0) / len(sides)
    return [np.mean(values >= values[0]) for values in statistics]


def _gram(distances, bandwidth, power):
    gram = np.exp(-np.minimum((distances / np.float32(bandwidth)) ** power, 40))
    np.fill_diagonal(gram, 0)
    return gram


def _mmd2(gram, sides, n):
    m = len(gram) - n
    gram = gram - gram.mean()
    np.fill_diagonal(gram, 0)
    totals = gram.sum(1, dtype=float)
    within = np.einsum("ij,ij->i", sides @ gram, sides).astype(float)
    across = sides @ totals - within
    rest = totals.sum() - within - 2 * across
    return within / (n * (n - 1)) + rest / (m * (m - 1)) - 2 * across / (n * m)
