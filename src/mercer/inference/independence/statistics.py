"""The cross-covariance of x's and y's features under permutations, and each view's statistic.

The sum of all its squares is an HSIC (Gretton et al., 2005). A view sums some, as z-scores.
"""

from collections.abc import Callable, Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mercer.inference.independence.features import FeatureRange, VariableFeatures
from mercer.inference.weights import TRENDS
from mercer.inputs import Floats, Integers
from mercer.resampling.designs import USUAL_PAIRED, Items, Units
from mercer.resampling.draws import permutations
from mercer.resampling.pvalues import Family
from mercer.runtime.threads import run
from mercer.sketch.view import tiles
from mercer.structure.pairings import Features, Pairing

# Up to so many items, permuting them singly costs no more than permuting bins.
MOST_SINGLY = USUAL_PAIRED**2
BATCH_ITEMS = 4096
GATHERED_CELLS, CHUNK_CELLS, TASK_CELLS = 1 << 17, 1 << 20, 1 << 22
# A product of fewer permutations with the bins' sums spends its time reading those sums.
FEWEST_DRAWS = 100
LARGEST_EXPONENT = 60


class CrossCovariance(NamedTuple):
    """Sums of each centred feature of x times each of y, and what no permutation changes."""

    draw: Callable[[int, np.random.Generator | None], Floats]
    """So many permutations × x's features × y's features. With no generator, the identity."""
    powers: tuple[Floats, Floats]
    """For x and for y, the sums of each feature's second and fourth powers."""
    freedom: int
    """The degrees of freedom: the items, less the means that were subtracted."""
    fewest_draws: int = 16
    """How many permutations are worth drawing at once."""


def _by_units(units: Units, x: VariableFeatures, y: VariableFeatures) -> CrossCovariance:
    """Keep every unit's features. A permutation multiplies them anew."""
    order = units.by_stratum
    strata, sizes = units.strata[order], np.bincount(units.strata)

    def centred(items: Items, feature_map: VariableFeatures) -> Floats:
        features = _features(items, feature_map, units.items[order])
        sums = np.add.reduceat(features, sizes.cumsum() - sizes, dtype=np.float64)
        return features - (sums / sizes[:, None, None]).astype(np.float32)[strata]

    left, right = centred(units.x, x), centred(units.y, y)

    def draw(count: int, rng: np.random.Generator | None) -> Floats:
        orders = units.permutations(count, rng)
        sums = np.empty((count, left.shape[2], right.shape[2]), np.float32)
        step = max(1, GATHERED_CELLS // min(left.size, right.size))
        for start in range(0, count, step):
            some, out = orders[start : start + step], sums[start : start + step]
            if left.size < right.size:  # either side may move, and the narrower is quicker
                np.matmul(_flat(left.take(some, axis=0)).mT, _flat(right), out=out)
            else:
                np.matmul(_flat(left).T, _flat(right.take(some, axis=0)), out=out)
        return sums

    freedom = (len(strata) - len(sizes)) * left.shape[1]
    return CrossCovariance(draw, (_powers(left), _powers(right)), freedom)


def _by_bins(
    units: Units, x: VariableFeatures, y: VariableFeatures, blocks: list[Integers]
) -> CrossCovariance:
    """Keep the sums for each bin of x with each bin of y. A permutation adds up some of them."""

    def multiply(left: Floats, right: Floats) -> Iterator[Floats]:
        step = max(1, TASK_CELLS // (len(right) * p * q))
        return run(lambda at: left[at : at + step, None].mT @ right, range(0, len(left), step))

    def read(batch: tuple[int, Integers]) -> tuple[int, Floats, Floats, list[Floats], list[Floats]]:
        start, items = batch
        left, right = _features(units.x, x, items), _features(units.y, y, items)
        left -= left.mean(axis=0)
        right -= right.mean(axis=0)
        # Large products would fill the memory while queued. They are made as they are added.
        ready = list(multiply(left, right)) if len(left) ** 2 * p * q <= TASK_CELLS else []
        return start, left, right, ready, [_powers(left), _powers(right)]

    starts = np.cumsum([0, *(len(block) ** 2 for block in blocks)])
    batches = [
        (start, items)
        for start, block in zip(starts, blocks, strict=False)
        for items in np.array_split(block, -(-block.size // BATCH_ITEMS), axis=1)
    ]
    p, q = x(units.x.values[:1]).shape[1], y(units.y.values[:1]).shape[1]
    table, powers = np.zeros((starts[-1], p, q), np.float32), (np.zeros((2, p)), np.zeros((2, q)))
    for start, left, right, ready, own in run(read, batches):
        for sums in ready or multiply(left, right):
            table[start : start + len(sums) * len(right)] += sums.reshape(-1, p, q)
            start += len(sums) * len(right)
        for total, part in zip(powers, own, strict=True):
            total += part

    def draw(count: int, rng: np.random.Generator | None) -> Floats:
        chosen = np.zeros((count, len(table)), np.float32)
        for start, bins in zip(starts, map(len, blocks), strict=False):
            pairs = np.arange(bins) * bins + permutations(rng, count, bins)
            np.put_along_axis(chosen, start + pairs, 1, axis=1)
        return (chosen @ table.reshape(len(table), p * q)).reshape(count, p, q)

    return CrossCovariance(draw, powers, sum(block[1:].size for block in blocks), FEWEST_DRAWS)


def by_flips(
    pairing: Pairing, strata: Integers | None, *sides: tuple[Floats, VariableFeatures]
) -> CrossCovariance:
    """Keep each unit's sums. A resample changes the signs of some, and moves no row."""

    def centred(values: Floats, feature_map: VariableFeatures) -> Features:
        own = np.zeros(len(values), np.intp) if strata is None else strata
        items = Items(
            values[np.argsort(own, kind="stable")], np.append(0, np.bincount(own).cumsum())
        )
        means = _features(items, feature_map, np.arange(own.max() + 1))
        return lambda rows: feature_map(values[rows]) - means[own[rows]]

    table = pairing.cross_sums(*(centred(*one) for one in sides))
    table /= np.sqrt(np.square(table).sum(0) + 1e-8)

    def draw(count: int, rng: np.random.Generator | None) -> Floats:
        signs = np.full((count, len(table)), pairing.inflation**-0.5)
        if rng is not None:
            signs = 2 * rng.integers(2, size=signs.shape) - 1
        return np.tensordot(signs.astype(np.float32), table, 1)

    # The sums are z-scores already.
    x, y = (np.tile(np.abs(table).sum((0, axis)) > 1e-2, (2, 1)) * 1.0 for axis in (2, 1))
    return CrossCovariance(draw, (x, y), 1, FEWEST_DRAWS)


def by_permutations(
    units: Units, x: VariableFeatures, y: VariableFeatures, rng: np.random.Generator
) -> CrossCovariance:
    """As `units` allow y to move."""
    singly = units.items.size <= MOST_SINGLY
    return _by_units(units, x, y) if singly else _by_bins(units, x, y, units.blocks(rng))


def _features(items: Items, feature_map: VariableFeatures, chosen: Integers) -> Floats:
    """The features of the `chosen` items, along a new last axis."""
    flat = chosen.ravel()
    if items.edges is None:
        return feature_map(items.values.take(flat, axis=0)).reshape(*chosen.shape, -1)
    sizes = np.diff(items.edges)[flat]
    rows = np.repeat(items.edges[flat] - (sizes.cumsum() - sizes), sizes) + np.arange(sizes.sum())
    sums = np.zeros((len(flat), feature_map(items.values[:1]).shape[1]))
    for tile in tiles(np.repeat(np.arange(len(flat)), sizes), sums):
        sums[tile.bins] += tile.members @ feature_map(items.values[rows[tile.rows]])
    return (sums / sizes[:, None]).astype(np.float32).reshape(*chosen.shape, -1)


def _flat(features: Floats) -> Floats:
    return features.reshape(*features.shape[:-3], -1, features.shape[-1])


def _powers(features: Floats) -> Floats:
    squares = np.square(_flat(features))
    return np.array([squares.sum(axis=0), np.einsum("ij,ij->j", squares, squares)], np.float64)


class Statistics:
    """Every range of x's features against every range of y's."""

    def __init__(
        self, covariance: CrossCovariance, x: VariableFeatures, y: VariableFeatures
    ) -> None:
        self._covariance, self._freedom = covariance, max(covariance.freedom, 1)
        inverses, self._kurtoses = [], []
        for second, fourth in covariance.powers:
            varies = second > 1e-9 * self._freedom
            inverses.append(np.divide(1, second, out=np.zeros(len(second)), where=varies))
            self._kurtoses.append(fourth * inverses[-1] ** 2 * self._freedom)
        self._to_scores = np.sqrt(np.outer(*inverses) * self._freedom, dtype=np.float32)
        self._pairs = [RangePair(a, b, self._to_scores > 0) for a, b in product(x.ranges, y.ranges)]

    def families(self, n_resamples: int, rng: np.random.Generator) -> list[Family]:
        """Each view's statistic as observed, and under random permutations."""

        def statistics(task: tuple[int, np.random.Generator | None]) -> Floats:
            drawn, found = self._covariance.draw(*task), []
            for scores in np.array_split(drawn, min(len(drawn), -(-drawn.size // CHUNK_CELLS))):
                scores *= self._to_scores
                squares = np.square(scores, out=scores)
                found.append(np.vstack([pair.statistics(squares) for pair in self._pairs]))
            return np.hstack(found)

        step = max(self._covariance.fewest_draws, min(256, CHUNK_CELLS // self._to_scores.size))
        counts = np.diff([*range(0, n_resamples, step), n_resamples])
        generators = map(np.random.default_rng, rng.integers(1 << 63, size=len(counts)))
        chunks = run(statistics, [(1, None), *zip(counts, generators, strict=True)])
        ends = np.cumsum([len(pair.spans) for pair in self._pairs])
        views = np.split(np.hstack(list(chunks)), ends[:-1])
        trends = [
            views[at][0] for at, one in enumerate(self._pairs) if one.x.ranked and one.y.ranked
        ]
        return [
            Family(["trend"] * len(trends), np.array(trends), TRENDS),
            *(Family(["any"] * len(each), each, (1 - TRENDS) / len(views)) for each in views),
        ]

    def strongest(self) -> tuple[float, str]:
        """The effect size between the two sets of features that show most evidence; their names."""
        scores = self._covariance.draw(1, None) * self._to_scores
        each = [pair.log_factors(scores**2).max(axis=(0, 2)) for pair in self._pairs]
        best = int(np.argmax([logs.max() - np.log(logs.size) for logs in each]))
        pair = self._pairs[best]
        a, b = divmod(int(each[best].argmax()), len(pair.y.names))
        x, y = pair.x.features(a), pair.y.features(b)
        correlations = scores[0, x, y] / self._freedom**0.5
        kurtoses = self._kurtoses[0][x], self._kurtoses[1][y]
        effect = effect_size(correlations, kurtoses, self._freedom, tried=each[best].size)
        return float(effect), f"{pair.x.names[a]} and {pair.y.names[b]}"


class RangePair:
    """The z-scores of one range of x's features with one of y's. A view is one span of each."""

    def __init__(self, x: FeatureRange, y: FeatureRange, varies: NDArray[np.bool_]) -> None:
        self.x, self.y = x, y
        self.spans = np.kron(_indicators(x), _indicators(y))
        degrees = np.maximum(self._sums(varies[None].astype(np.float32)), 1e-3)
        # The prior variance of a score's mean is about the least that so many scores could reveal.
        prior = (6 + 3 * np.sqrt(2 * degrees)) / degrees
        self._slopes, self._offsets = prior / (1 + prior) / 2, -degrees / 2 * np.log1p(prior)

    def log_factors(self, squares: Floats) -> Floats:
        """Log Bayes factors for dependence: views × pairs of sets × resamples."""
        logs = self._sums(squares)
        logs *= self._slopes
        logs += self._offsets
        return logs

    def statistics(self, squares: Floats) -> Floats:
        """Views × resamples. The prior is sparse: of m pairs of sets, about m^¼ are dependent."""
        logs = self.log_factors(squares)
        if (pairs := logs.shape[1]) == 1:
            return logs[:, 0]
        logs -= 0.75 * np.float32(np.log(pairs))
        # Σ log(1 + eˡ), in which a large l is its own term.
        beyond: Floats | float = 0.0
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


def _indicators(features: FeatureRange) -> Floats:
    """Spans × one set's features."""
    identity = np.eye(features.size, dtype=np.float32)
    return np.array([identity[span].sum(axis=0) for span in features.spans])


def effect_size(
    correlations: Floats, kurtoses: tuple[Floats, Floats], rows: int, *, tried: int = 1
) -> Floats:
    """The first canonical correlation of the smoothest features, less what chance would give.

    The last two axes of `correlations` are x's and y's features, uncorrelated and smooth ones
    first. A kurtosis of 0 marks padding. `tried` counts the pairs that this one was chosen among.
    """
    left, right = map(_reliability, kurtoses)
    weighted = correlations * left[..., :, None] * right[..., None, :]
    best = np.zeros(correlations.shape[:-2])
    counts = (sorted({min(cut, size) for cut in (3, 12, size)}) for size in weighted.shape[-2:])
    for p, q in product(*counts):
        block = weighted[..., :p, :q] if p <= q else weighted[..., :p, :q].mT
        roots = [np.count_nonzero(each, axis=-1) ** 0.5 for each in (left[..., :p], right[..., :q])]
        # With no dependence, the largest squared singular value is about (√p + √q)² / rows.
        chance = np.clip((sum(roots) ** 2 - 2 + 2 * np.log(tried)) / rows, 0, None)
        chance = np.broadcast_to(chance, best.shape)
        # The largest singular value is costly, and the sum of squares bounds it.
        may_lead = (chance < 0.5) & (np.square(block).sum((-2, -1)) > chance + best * (1 - chance))
        some, chance = block[may_lead], chance[may_lead]
        top = np.linalg.eigvalsh(some @ some.mT)[:, -1]
        best[may_lead] = np.maximum(best[may_lead], (top - chance) / (1 - chance))
    return np.sqrt(np.minimum(best, 1))


def _reliability(kurtoses: Floats) -> Floats:
    """Features that only a few rows have count for less: two shared blanks are no strong link."""
    shares = (kurtoses > 0) / np.maximum(kurtoses, 1)
    highest = np.maximum(shares.max(-1, keepdims=True), 1e-30)
    return np.asarray(np.sqrt(np.minimum(8 * shares / highest, 1)))
