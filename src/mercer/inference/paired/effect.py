"""The size of a dependence: how well some function of x correlates with some function of y."""

from itertools import product

import numpy as np

from mercer.inputs import Floats


def effect_size(
    correlations: Floats, kurtoses: tuple[Floats, Floats], rows: int, *, tried: int = 1
) -> Floats:
    """The first canonical correlation of the smoothest features, less what chance would give.

    The last two axes of `correlations` are x's and y's features, uncorrelated and smooth ones
    first. A kurtosis of 0 marks padding. `tried` counts the pairs that this one was chosen among.
    """
    left, right = map(_trust, kurtoses)
    weighted = correlations * left[..., :, None] * right[..., None, :]
    best = np.zeros(correlations.shape[:-2])
    for p, q in product(_cuts(left.shape[-1]), _cuts(right.shape[-1])):
        block = weighted[..., :p, :q] if p <= q else weighted[..., :p, :q].mT
        roots = [np.count_nonzero(each, axis=-1) ** 0.5 for each in (left[..., :p], right[..., :q])]
        chance = np.clip((sum(roots) ** 2 - 2 + 2 * np.log(tried)) / rows, 0, None)
        chance = np.broadcast_to(chance, best.shape)
        # The largest singular value is dear, and the sum of squares bounds it.
        hopeful = (chance < 0.5) & (np.square(block).sum((-2, -1)) > chance + best * (1 - chance))
        some, chance = block[hopeful], chance[hopeful]
        top = np.linalg.eigvalsh(some @ some.mT)[:, -1]
        best[hopeful] = np.maximum(best[hopeful], (top - chance) / (1 - chance))
    return np.sqrt(np.minimum(best, 1))


def _trust(kurtoses: Floats) -> Floats:
    """Features that only a few rows have count for less: two shared blanks are no strong link."""
    shares = (kurtoses > 0) / np.maximum(kurtoses, 1)
    highest = np.maximum(shares.max(-1, keepdims=True), 1e-30)
    return np.asarray(np.sqrt(np.minimum(8 * shares / highest, 1)))


def _cuts(size: int) -> list[int]:
    return [*(cut for cut in (3, 12) if cut < size), size]
