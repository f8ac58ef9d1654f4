"""Are the rows of one cell, and of neighbouring cells, more alike than independent rows are?

A cell is a short span of time, or the rows that share an identifier. A sum of independent standard
rows has as much variance as it has rows. The ratio to that is the design effect.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from statistics import NormalDist
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from mercer.inputs import Floats, Integers
from mercer.structure.probes import Probes, standardised, sum_by_cell, third_powers

MOST_CELLS, FEWEST_CELLS, CELL_SUMS = 4096, 256, 1 << 19
FEWEST_ROWS, FEWEST_BLOCKS = 16, 8
GRAM_ROWS = 192
HARMFUL_EFFECT = 1.05
"""With a smaller design effect, a z-test of level 5% rejects under 5.6% of the time."""
SUSPECT_SCORE, LIKELY_SCORE = 2.3, 1.65
"""Once rows are known to be alike, these z-scores are enough for a feature, and for its reach."""
TRACE = 0.04
"""The share of a course that a shift of 0.2 standard deviations leaves in two samples' gap."""
BIAS = 0.12
"""The share of a sum's variance that the correlation between neighbouring stretches may hide."""
PEAKS = 6
"""A stretch is at least so many times the block in which the likeness is plainest."""


def search_alpha(rows: int) -> float:
    """A bound on how often a search finds what is not there. Only in few rows can harm be faint."""
    return float(np.clip(12 / rows, 0.002, 0.06))


def cell_count(width: int) -> int:
    """How many cells to sum so many columns over."""
    return int(np.clip(CELL_SUMS // width, FEWEST_CELLS, MOST_CELLS))


def independent_features(probes: Probes, rows: Floats) -> float:
    """As how many uncorrelated features do the probes count? A row's product with another tells."""
    features = standardised(probes(rows[:: 1 + len(rows) // GRAM_ROWS]))
    products, varying = np.square(features.T @ features), int(features.any(1).sum())
    between = (products.sum() - products.trace()) / max(products.size - len(products), 1)
    return float(np.clip(varying**2 / max(between, 1e-9), 1, max(varying, 1)))


class Cells(NamedTuple):
    """Standard features summed over each cell's rows, which may have weights of up to 1."""

    sums: Floats  # features × cells
    rows: Floats
    variances: Floats
    """Of a sum, were the rows independent: their squared weights."""
    fourths: Floats
    """The weights' fourth powers."""
    squares: Floats
    """For each feature, its squares summed over all rows."""
    skewness: Floats

    @classmethod
    def of(cls, features: Floats, cells: Integers) -> Self:
        """From standard features × rows, and each row's cell."""
        _, rows, sums = sum_by_cell(features, cells)
        skewness = third_powers(features) / max(len(cells), 1)
        return cls(sums, rows, rows, rows, np.vecdot(features, features), skewness)

    @classmethod
    def contrast(cls, sides: Sequence[tuple[Floats | Integers, Cells]], weights: Floats) -> Self:
        """The weighted sum of some samples' cells. Each comes with its cells' labels, in order."""
        filled = np.unique(np.concatenate([labels for labels, _ in sides]))
        sums = np.zeros((len(filled), len(sides[0][1].sums)), np.float32)
        rows = np.zeros((len(sides), len(filled)))
        for own, (labels, cells), weight in zip(rows, sides, weights.tolist(), strict=True):
            sums[places := filled.searchsorted(labels)] += weight * cells.sums.T
            own[places] = cells.rows
        squares = weights**2 @ [cells.squares for _, cells in sides]
        skewness = np.abs([cells.skewness for _, cells in sides]).max(0)
        return cls(
            sums.T.copy(), rows.sum(0), weights**2 @ rows, weights**4 @ rows, squares, skewness
        )

    def select(self, features: NDArray[np.bool_]) -> Cells:
        return Cells(
            self.sums[features], *self[1:4], self.squares[features], self.skewness[features]
        )

    def unevenness(self) -> Floats:
        """For each feature, how much more the product of two rows varies within a cell."""
        means = self.sums / np.sqrt(self.rows * self.variances, dtype=np.float32)
        weights = (self.variances**2 / (self.variances @ self.variances)).astype(np.float32)
        between = np.maximum(np.square(means) - (1 / self.rows).astype(np.float32), 0)
        # A rare value's variance follows its share.
        within = np.maximum(1 - between @ weights, 0)[:, None] + between
        local = np.maximum(within, 1 + self.skewness[:, None] * np.abs(means) * (self.rows > 4))
        return np.asarray(np.maximum(np.square(local) @ weights, 1))

    def ladder(self) -> Iterator[Cells]:
        """These cells, then ever larger blocks of two, four and more neighbours."""
        yield self
        if len(self.rows) >= 2 * FEWEST_BLOCKS:
            end = len(self.rows) // 2 * 2
            halved = [one[..., :end:2] + one[..., 1:end:2] for one in self[:4]]
            for merged, one in zip(halved, self, strict=False):
                merged[..., -1] += one[..., end:].sum(-1)
            yield from Cells._make([*halved, *self[4:]]).ladder()


@dataclass(frozen=True, eq=False)
class Likeness:
    """The evidence of each feature, and then of two pools: the columns' levels, and the rest."""

    cells: Cells
    owners: Integers
    count: float
    """As `independent_features` gives."""
    in_order: bool
    """Whether cells have neighbours."""
    nearest: bool = False
    """Look no further than those, so that a slow drift hardly shows."""
    shared: Cells | None = None
    """The same cells with no signs, if each row's may be random."""

    def is_found(self, alpha: float) -> bool:
        """Whether to reject independence. Single features get half of the level."""
        parts = np.split(self._scores.max(0), [len(self.owners)])
        return any(one.max() > self._limit(alpha / 2 / len(one)) for one in parts)

    def found_columns(self, alpha: float) -> NDArray[np.bool_]:
        """For each column, whether to reject its independence."""
        return self._by_column(self._scores) > self._limit(alpha / 2)

    @property
    def suspects(self) -> NDArray[np.bool_]:
        """For each column, whether its rows seem alike."""
        return self._by_column(self._scores) > SUSPECT_SCORE

    @property
    def effect(self) -> float:
        """The largest design effect that is more than chance."""
        return float(np.max(self._evidence[1], where=self._scores > SUSPECT_SCORE, initial=1))

    @property
    def length(self) -> float:
        """How many rows a stretch needs, to be nearly independent of the next."""
        return float(self._lengths.max())

    @property
    def column_lengths(self) -> Floats:
        return self._by_column(self._lengths)

    def _limit(self, alpha: float) -> float:
        # Neighbouring sizes of block tell much the same.
        return -NormalDist().inv_cdf(alpha / len(self._ladder) ** 0.7)

    def _by_column(self, table: Floats) -> Floats:
        largest = np.zeros(self.owners.max() + 1)
        np.maximum.at(largest, self.owners, table.max(0)[: len(self.owners)])
        return largest

    @cached_property
    def _ladder(self) -> list[Cells]:
        return list(islice(self.cells.ladder(), None if self.in_order and not self.nearest else 1))

    @cached_property
    def _shared_ladder(self) -> list[Cells]:
        return list(islice(self.shared.ladder(), len(self._ladder))) if self.shared else []

    @cached_property
    def _pools(self) -> tuple[Floats, Floats]:
        """Which features are in each, and as how many uncorrelated ones they count."""
        is_level = np.arange(len(self.owners)) <= self.owners.max()
        pools = np.array([is_level, ~is_level], np.float32) * (self.cells.squares > 0)
        return pools, np.maximum(self.count * pools.sum(1) / max(float(pools.sum()), 1), 1)

    @cached_property
    def _evidence(self) -> Floats:
        """Scores, then design effects, each sizes of block × features."""
        each = [one.unevenness() for one in self._shared_ladder]
        uneven = np.max([np.ones(len(self.owners)), *each], axis=0)
        return np.swapaxes([self._excess(cells, uneven) for cells in self._ladder], 0, 1)

    @property
    def _scores(self) -> Floats:
        """Normal under independence, and 0 where the design effect is harmless."""
        return np.asarray(self._evidence[0] * self._is_own)

    @cached_property
    def _is_own(self) -> NDArray[np.bool_]:
        """Where sums are more than a trace of a shared course, which a small shift leaves."""
        if not self.shared:
            return np.ones(self._evidence[0].shape, bool)
        own, shared = (
            np.array([np.vecdot(one.sums, one.sums) for one in ladder])
            for ladder in (self._ladder, self._shared_ladder)
        )
        gaps = own - self.cells.squares - TRACE * (shared - self.cells.squares)
        own, shared, gaps = (
            np.hstack([one, one @ self._pools[0].T]) for one in (own, shared, gaps)
        )
        return np.asarray((gaps > 0) | (TRACE**0.5 * shared < own))

    def _excess(self, cells: Cells, unevenness: Floats) -> tuple[Floats, Floats]:
        """Sum the products of two rows of one block, and half those of neighbouring blocks."""
        sums, _, variances, fourths, squares, skewness = cells
        pairs, (pools, counts) = variances**2 - fourths, self._pools
        triples = pairs @ (variances - 2 * fourths / variances)
        excess, across = np.vecdot(sums, sums) - squares, 0.0
        if self.in_order:
            excess += np.vecdot(sums[:, 1:], sums[:, :-1])
            across = float(variances[1:] @ variances[:-1])
            triples += 0.75 * (pairs[1:] @ variances[:-1] + pairs[:-1] @ variances[1:])
        if (variance := 2 * pairs.sum() + across) < 1e-6:
            return np.zeros(len(sums) + len(pools)), np.ones(len(sums) + len(pools))
        # Two rare values side by side prove nothing.
        usable = (squares > 0) & (4 * skewness**4 < variance)
        sizes = np.maximum(pools @ usable, 1)
        means = pools * usable / sizes[:, None]
        counts = np.append(np.ones(len(sums)), np.minimum(sizes, counts))
        excess = np.append(excess * usable, means @ excess)
        skews = (8 * triples + skewness**2 * (4 * pairs.sum() + across)) / variance**1.5
        skews = np.maximum(np.append(skews, 1.5 * means @ skews) / counts**0.5, 1e-3)
        spread = variance * np.append(unevenness, np.maximum(means @ unevenness, 1))
        # Wilson and Hilferty's cube root makes a gamma of this skewness normal.
        roots = np.cbrt(1 + skews * excess * (counts / spread) ** 0.5 / 2)
        scores, effects = 6 / skews * (roots - 1) + skews / 6, 1 + excess / variances.sum()
        # Small excesses add up in a view of many features.
        return scores * (effects > HARMFUL_EFFECT ** np.minimum(2 / counts**0.5, 1)), effects

    @cached_property
    def _lengths(self) -> Floats:
        """The stretch that each size of block calls for.

        If the sums of blocks of L rows are an AR(1) series with correlation r, then stretches of M
        rows hide the share 2r / (1 − r²) · L / M of the variance.
        """
        scores, counts = self._scores, self._pools[1]
        suspects, lengths = scores.max(0) > SUSPECT_SCORE, np.zeros(scores.shape)
        limit = -NormalDist().inv_cdf(0.05 / max(int(suspects.sum()) * (len(scores) - 1), 1))
        is_clear = suspects  # what showed at one size needs less evidence at the next
        for size, cells in enumerate(self._ladder):
            correlations, errors = self._correlations(cells)
            is_clear = correlations > np.where(is_clear, LIKELY_SCORE, limit) * errors
            correlations += (2 + 4 * correlations) / len(cells.rows)  # what centring takes away
            is_clear &= self._is_own[size]
            # The largest of many sizes' estimates would be too large.
            r = np.clip(correlations - errors * bool(size), 0, 0.9999) * is_clear
            blocks = 2 * r / (1 - r**2) / BIAS
            blocks[len(self.owners) :] *= np.maximum(counts / 3, 1) ** 0.5
            lengths[size] = cells.rows.mean() * np.maximum(blocks, size == 0) * suspects
        # A faint but lasting likeness shows in no one correlation.
        limits = np.where(np.arange(len(suspects)) < len(self.owners), limit, SUSPECT_SCORE) + 0.5
        peaks = scores.argmax(0) * (scores.max(0) > limits)
        blocks = np.array([0, *(cells.rows.mean() for cells in self._ladder[1:])])
        return np.vstack([lengths, PEAKS * blocks[peaks]])

    def _correlations(self, cells: Cells) -> tuple[Floats, Floats]:
        """Between neighbouring cells' sums, and their standard errors."""
        sums, pools = cells.sums / np.sqrt(cells.variances, dtype=np.float32), self._pools[0]
        products, squares = sums[:, 1:] * sums[:, :-1], np.vecdot(sums, sums) + 1e-9
        pooled, pooled_squares = pools @ products, pools @ squares + 1e-9
        correlations = np.append(products.sum(1) / squares, pooled.sum(1) / pooled_squares)
        errors = np.linalg.norm(pooled, axis=1) / pooled_squares
        return correlations, np.append(np.full(len(sums), len(cells.rows) ** -0.5), errors)
