"""From the z-scores of features' products to statistics, one for each way of looking."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from numpy.typing import NDArray

from mercer.inference.independence.crossing import Crossing
from mercer.inference.independence.features import Part
from mercer.inference.weights import TRENDS
from mercer.inputs import Floats
from mercer.resampling.pvalues import Family
from mercer.runtime.threads import run

CHUNK_CELLS = 1 << 20
LARGEST_EXPONENT = 60


class Views:
    """Every part of x against every part of y."""

    def __init__(self, crossing: Crossing, x: Sequence[Part], y: Sequence[Part]) -> None:
        self._crossing, self._free = crossing, max(crossing.free, 1)
        seconds = [second * (second > 1e-9 * self._free) for second, _ in crossing.powers]
        inverses = [np.divide(1, each, out=np.zeros(len(each)), where=each > 0) for each in seconds]
        self._to_scores = np.sqrt(np.outer(*inverses) * self._free, dtype=np.float32)
        self._kurtoses = [
            fourth * inverse**2 * self._free
            for (_, fourth), inverse in zip(crossing.powers, inverses, strict=True)
        ]
        self._blocks = [Block(*parts, self._to_scores > 0) for parts in product(x, y)]

    def families(self, n_resamples: int, rng: np.random.Generator) -> list[Family]:
        """Each view's statistic as observed, and under random permutations."""

        def statistics(task: tuple[int, np.random.Generator | None]) -> Floats:
            drawn, found = self._crossing.draw(*task), []
            for scores in np.array_split(drawn, min(len(drawn), -(-drawn.size // CHUNK_CELLS))):
                scores *= self._to_scores
                squares = np.square(scores, out=scores)
                found.append(np.vstack([block.statistics(squares) for block in self._blocks]))
            return np.hstack(found)

        step = max(self._crossing.fewest, min(256, CHUNK_CELLS // self._to_scores.size))
        counts = np.diff([*range(0, n_resamples, step), n_resamples])
        generators = map(np.random.default_rng, rng.integers(1 << 63, size=len(counts)))
        chunks = run(statistics, [(1, None), *zip(counts, generators, strict=True)])
        ends = np.cumsum([len(block.spans) for block in self._blocks])
        views = np.split(np.hstack(list(chunks)), ends[:-1])
        trends = [
            each[0]
            for each, block in zip(views, self._blocks, strict=True)
            if block.x.ranked and block.y.ranked
        ]
        return [
            Family(["trend"] * len(trends), np.array(trends), TRENDS),
            *(Family(["any"] * len(each), each, (1 - TRENDS) / len(views)) for each in views),
        ]

    def strongest(self) -> tuple[float, str]:
        """The effect size between the two sets of features that show most evidence; their names."""
        scores = self._crossing.draw(1, None) * self._to_scores
        each = [block.evidence(scores**2).max(axis=(0, 2)) for block in self._blocks]
        best = int(np.argmax([logs.max() - np.log(logs.size) for logs in each]))
        block = self._blocks[best]
        a, b = divmod(int(each[best].argmax()), len(block.y.names))
        x, y = block.x.features(a), block.y.features(b)
        correlations = scores[0, x, y] / self._free**0.5
        kurtoses = self._kurtoses[0][x], self._kurtoses[1][y]
        effect = effect_size(correlations, kurtoses, self._free, tried=each[best].size)
        return float(effect), f"{block.x.names[a]} and {block.y.names[b]}"


class Block:
    """The products of one part of x with one part of y. A view is one span of each."""

    def __init__(self, x: Part, y: Part, live: NDArray[np.bool_]) -> None:
        self.x, self.y = x, y
        self.spans = np.kron(_indicators(x.spans, x.size), _indicators(y.spans, y.size))
        degrees = np.maximum(self._sums(live[None].astype(np.float32)), 1e-3)
        # Expect the least dependence that so many scores could reveal.
        spread = (6 + 3 * np.sqrt(2 * degrees)) / degrees
        self._slopes, self._offsets = spread / (1 + spread) / 2, -degrees / 2 * np.log1p(spread)

    def evidence(self, squares: Floats) -> Floats:
        """Log Bayes factors: views × pairs of sets × resamples."""
        logs = self._sums(squares)
        logs *= self._slopes
        logs += self._offsets
        return logs

    def statistics(self, squares: Floats) -> Floats:
        """Views × resamples. Of many pairs of sets, a few are expected to be dependent."""
        logs = self.evidence(squares)
        if (pairs := logs.shape[1]) == 1:
            return logs[:, 0]
        logs -= 0.75 * np.float32(np.log(pairs))
        # Σ log(1 + eˡ), in which a large l is its own term.
        beyond = 0.0
        if logs.max() > LARGEST_EXPONENT:
            beyond = np.clip(logs - LARGEST_EXPONENT, 0, np.inf).sum(axis=1)
            np.clip(logs, -np.inf, LARGEST_EXPONENT, out=logs)
        return np.asarray(np.log1p(np.exp(logs, out=logs), out=logs).sum(axis=1) + beyond)

    def _sums(self, squares: Floats) -> Floats:
        """From resamples × x's features × y's, to views × pairs of sets × resamples."""
        x, y, count = self.x, self.y, len(squares)
        own = squares[:, x.start :, y.start :][:, : len(x.names) * x.size, : len(y.names) * y.size]
        own = own.reshape(count, len(x.names), x.size, len(y.names), y.size)
        # NumPy is quick where the longer axis is last in memory.
        if count < len(x.names) * len(y.names):
            sums = np.tensordot(self.spans.reshape(-1, x.size, y.size), own, ((1, 2), (2, 4)))
            return sums.reshape(len(sums), count, -1).mT
        sums = self.spans @ own.transpose(2, 4, 1, 3, 0).reshape(x.size * y.size, -1)
        return sums.reshape(len(sums), -1, count)


def _indicators(spans: Sequence[slice], size: int) -> Floats:
    indicators = np.zeros((len(spans), size), np.float32)
    for row, span in zip(indicators, spans, strict=True):
        row[span] = 1
    return indicators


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
