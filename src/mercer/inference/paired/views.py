"""From the z-scores of features' products to statistics, one for each way of looking."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from numpy.typing import NDArray

from mercer.engine.parallel import run
from mercer.inference.adaptive.combine import Family
from mercer.inference.paired.crossing import Crossing
from mercer.inference.paired.effect import effect_size
from mercer.inference.paired.features import Part
from mercer.inputs import Floats

CHUNK_CELLS = 1 << 20
# Trends are few among the views, and the commonest dependence. This is their share of the level.
TRENDS = 0.3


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

        def statistics(task: tuple[int, np.random.Generator | None]) -> list[Floats]:
            scores = self._crossing.draw(*task)
            scores *= self._to_scores
            squares = np.ascontiguousarray(np.square(scores, out=scores).transpose(1, 2, 0))
            return [block.statistics(squares) for block in self._blocks]

        step = max(16, min(256, CHUNK_CELLS // self._to_scores.size))
        counts = np.diff([*range(0, n_resamples, step), n_resamples])
        generators = map(np.random.default_rng, rng.integers(1 << 63, size=len(counts)))
        chunks = run(statistics, [(1, None), *zip(counts, generators, strict=True)])
        views = [np.hstack(each) for each in zip(*chunks, strict=True)]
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
        scores = self._crossing.draw(1, None)[0, :, :, None] * self._to_scores[:, :, None]
        each = [block.evidence(scores**2).max(axis=(1, 3, 4)) for block in self._blocks]
        best = int(np.argmax([logs.max() - np.log(logs.size) for logs in each]))
        block, (a, b) = self._blocks[best], np.unravel_index(each[best].argmax(), each[best].shape)
        x, y = block.x.features(int(a)), block.y.features(int(b))
        correlations = scores[x, y, 0] / self._free**0.5
        kurtoses = self._kurtoses[0][x], self._kurtoses[1][y]
        effect = effect_size(correlations, kurtoses, self._free, tried=each[best].size)
        return float(effect), f"{block.x.names[a]} and {block.y.names[b]}"


class Block:
    """The products of one part of x with one part of y. A view is one span of each."""

    def __init__(self, x: Part, y: Part, live: NDArray[np.bool_]) -> None:
        self.x, self.y = x, y
        self._spans = _indicators(x.spans, x.size), _indicators(y.spans, y.size)
        degrees = np.maximum(self._sums(live[:, :, None].astype(np.float32)), 1e-3)
        # Expect the least dependence that so many scores could reveal.
        spread = (6 + 3 * np.sqrt(2 * degrees)) / degrees
        self._slopes, self._offsets = spread / (1 + spread) / 2, -degrees / 2 * np.log1p(spread)

    def evidence(self, squares: Floats) -> Floats:
        """Log Bayes factors: x's sets × their spans × y's sets × their spans × resamples."""
        return np.asarray(self._sums(squares) * self._slopes + self._offsets)

    def statistics(self, squares: Floats) -> Floats:
        """Views × resamples. Of many pairs of sets, a few are expected to be dependent."""
        logs = self.evidence(squares)
        if (pairs := len(self.x.names) * len(self.y.names)) > 1:
            logs -= 0.75 * np.float32(np.log(pairs))
            logs = np.maximum(logs, 0) + np.log1p(np.exp(-np.minimum(np.abs(logs), 60)))
        return np.asarray(logs.sum(axis=(0, 2)).reshape(-1, squares.shape[2]))

    def _sums(self, squares: Floats) -> Floats:
        x, y = self.x, self.y
        own = squares[x.start :, y.start :][: len(x.names) * x.size, : len(y.names) * y.size]
        own = self._spans[1] @ own.reshape(len(x.names), x.size, len(y.names), y.size, -1)
        sums = self._spans[0] @ own.reshape(*own.shape[:2], -1)
        return sums.reshape(len(own), -1, *own.shape[2:])


def _indicators(spans: Sequence[slice], size: int) -> Floats:
    indicators = np.zeros((len(spans), size), np.float32)
    for row, span in zip(indicators, spans, strict=True):
        row[span] = 1
    return indicators
