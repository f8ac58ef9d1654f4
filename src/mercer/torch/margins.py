"""A column's marginal distribution, and the mapping of a network's outputs onto it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from mercer.data.hashing import fractions
from mercer.inputs import Floats, Integers

type Mask = NDArray[np.bool_]

# Chebyshev nodes on [0, 1]: they are dense in the tails, where a quantile function bends most.
KNOTS = (1 - np.cos(np.linspace(0, np.pi, 1025))) / 2
MOST_OPTIONS = 24  # the network scores this many levels; saved generators depend on it
MOST_DECIMALS = 6
ROUNDED_SHARE = 0.95
"""A few values, such as a mean that fills the blanks, may be off their column's rounding."""


@dataclass
class Number:
    """A quantile function through (`shares`, `values`), which is flat where a value repeats.

    `outputs` are the network's own quantiles, so that an output's rank chooses its value.
    `lattice` is the column's rounding: see `_find_lattice`.
    """

    column: int
    shares: Floats
    values: Floats
    lattice: list[int] | None
    outputs: Floats = field(default_factory=lambda: np.zeros(len(KNOTS)))

    @classmethod
    def fit(cls, column: int, filled: Floats, are_common: Callable[[Floats], Mask]) -> Self:
        """Common values are point masses, as are repeated ones with a neighbour one step away.

        Any other is moved 20% to 50% of the way to its nearest neighbour, and interpolated
        through, so that neither a sample nor a saved file reveals it.
        """
        values, counts = np.unique(filled, return_counts=True)
        ends, lattice = np.cumsum(counts), _find_lattice(values)
        down, up = np.diff(values, prepend=-np.inf), np.diff(values, append=np.inf)
        to_nearest = np.where(down < up, -down, up)
        step = lattice[2] / 10.0 ** lattice[0] if lattice else 0.0
        are_masses = are_common(values) | ((counts > 1) & (np.abs(to_nearest) < 1.5 * step))
        moved = values + to_nearest * (0.2 + 0.3 * fractions(values.view(np.int64), 0))
        moved = _rounded(moved, lattice).clip(*values[[0, -1]])
        moved = np.sort(np.where(are_masses, values, moved))
        kept = np.arange(len(values))
        if len(values) > len(KNOTS):
            kept = np.searchsorted(ends, KNOTS * len(filled))
            masses = kept[are_masses[kept]]
            kept = np.unique(np.r_[kept, masses - 1, masses + 1].clip(0, len(values) - 1))
        # Nothing is interpolated towards a point mass, which may be a far sentinel such as −999.
        beside = np.pad(are_masses, 1)
        flat = are_masses | np.array([beside[:-2], beside[2:]])
        shares = (ends - counts / 2 + [[-0.5], [0.5]] * flat * counts).T[kept].ravel()
        shares = (shares - shares[0]) / (shares[-1] - shares[0])
        return cls(column, shares, moved[kept].repeat(2), lattice)

    @staticmethod
    def encode(filled: Floats) -> Floats:
        """The standardised sum of normal scores, which shrink tails, and clipped values, which
        keep the gaps between modes."""
        _, places, counts = np.unique(filled, return_inverse=True, return_counts=True)
        scores = ndtri((np.cumsum(counts) - counts / 2) / len(filled))[places]
        centred = filled - np.median(filled)
        scale = np.quantile(np.abs(centred[centred != 0]), 0.7)
        blend = scores + np.clip(centred, -3 * scale, 3 * scale) / scale
        return np.asarray((blend - blend.mean()) / blend.std())

    def calibrate(self, outputs: Floats) -> None:
        if len(outputs):
            self.outputs = np.quantile(outputs.astype(np.float64), KNOTS)

    def decode(self, outputs: Floats) -> Floats:
        ranks = np.interp(outputs, self.outputs, KNOTS)
        return self._possible(np.interp(ranks, self.shares, self.values))

    def nearest(self, values: Floats) -> Floats:
        """The nearest values that `decode` can give."""
        values = values.clip(self.values[0], self.values[-1])
        above = self.values.searchsorted(values).clip(1, len(self.values) - 1)
        in_a_gap = self.shares[above] - self.shares[above - 1] < 1e-12
        ends = self.values[nearest_places(self.values, values)]
        return self._possible(np.where(in_a_gap, ends, values))

    def rounded(self, values: Floats) -> Floats:
        return _rounded(values, self.lattice)

    def _possible(self, values: Floats) -> Floats:
        """Rounded, unless they are point masses."""
        are_masses = self.values.take(self.values.searchsorted(values), mode="clip") == values
        return np.where(are_masses, values, self.rounded(values).clip(*self.values[[0, -1]]))


@dataclass
class Choice:
    """One of `values`, which are sorted from the commonest, and may include a blank.

    The network scores the first few, and one more option that stands for all the rest. From the
    rarest option on, each takes the rows in which its lead over the commoner ones passes its
    threshold in `bars`.
    """

    column: int
    values: Floats
    shares: Floats
    bars: Floats = field(default_factory=lambda: np.zeros(MOST_OPTIONS))

    @classmethod
    def fit(cls, column: int, cells: Floats) -> tuple[Self, Integers]:
        """The choice, and each cell's option."""
        values, places, counts = np.unique(cells, return_inverse=True, return_counts=True)
        order = np.argsort(-counts, kind="stable")
        options = np.minimum(np.argsort(order), MOST_OPTIONS - 1)[places]
        return cls(column, values[order], counts[order] / len(cells)), options

    @property
    def options(self) -> int:
        return min(len(self.values), MOST_OPTIONS)

    def choose(self, scores: Floats, *, calibrate: bool = False) -> Integers:
        """Each row's option. With `calibrate`, first set thresholds that give each its share."""
        chosen = np.zeros(len(scores), np.intp)
        shares = np.add.reduceat(self.shares, np.arange(self.options))
        rivals = np.maximum.accumulate(scores, axis=1)
        for option in range(self.options - 1, 0, -1):
            lead, free = scores[:, option] - rivals[:, option - 1], chosen == 0
            if calibrate:
                share = shares[option] / shares[: option + 1].sum()
                self.bars[option] = np.quantile(lead[free], 1 - share)
            chosen[free & (lead > self.bars[option])] = option
        return chosen

    def decode(self, scores: Floats, rng: np.random.Generator) -> Floats:
        chosen, last = self.choose(scores), self.options - 1
        rest: Mask = chosen == last
        odds = self.shares[last:] / self.shares[last:].sum()
        chosen[rest] += rng.choice(len(odds), int(rest.sum()), p=odds)
        return self.values[chosen]

    def nearest(self, values: Floats) -> Floats:
        """The nearest values that `decode` can give."""
        own = np.sort(self.values[~np.isnan(self.values)])
        return np.where(np.isnan(values), np.nan, own[nearest_places(own, values)])

    rounded = nearest


def nearest_places(ascending: Floats, values: Floats) -> Integers:
    """Where in `ascending` the entry nearest to each value is."""
    return np.searchsorted((ascending[:-1] + ascending[1:]) / 2, values)


def _find_lattice(values: Floats) -> list[int] | None:
    """[decimals, offset, step], if the values are (offset + k · step) / 10^decimals for whole k.

    The step may be 5 for prices, or 86,400 for dates in seconds.
    """
    for decimals in range(MOST_DECIMALS + 1):
        largest, rounded = np.abs(values).max() * 10.0**decimals, values.round(decimals)
        if largest > 2**52:
            break
        # A float32 holds the nearest number that it can.
        are_round = (rounded == values) | ((np.float32(rounded) == values) & (largest < 2**20))
        if are_round.mean() >= ROUNDED_SHARE:
            units = np.rint(values[are_round] * 10.0**decimals).astype(np.int64)
            runs = np.gcd.reduceat(np.diff(units), np.arange(0, len(units) - 1, 8))
            for step in _mode(runs), int(np.gcd.reduce(runs)):
                if np.mean(units % step == (offset := _mode(units % step))) >= ROUNDED_SHARE:
                    return [decimals, offset, step]
    return None


def _mode(numbers: Integers) -> int:
    distinct, counts = np.unique(numbers, return_counts=True)
    return int(distinct[counts.argmax()])


def _rounded(values: Floats, lattice: list[int] | None) -> Floats:
    if lattice is None:
        return values
    decimals, offset, step = lattice
    steps = np.rint((values * 10.0**decimals - offset) / step)
    return np.asarray((offset + steps * step) / 10.0**decimals)
