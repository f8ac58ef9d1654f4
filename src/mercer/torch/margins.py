"""One column's own distribution, and how a network's outputs are made to follow it exactly."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from mercer.inputs import Floats, Integers

# Shares from 0 to 1 that are dense in the tails, where a quantile function bends most.
KNOTS = (1 - np.cos(np.linspace(0, np.pi, 1025))) / 2
MOST_OPTIONS = 24
MOST_DECIMALS = 6


@dataclass
class Number:
    """A quantile function through (`shares`, `values`), which is flat where a value repeats.

    `outputs` are the network's own quantiles, so that an output's rank chooses its value.
    """

    column: int
    shares: Floats
    values: Floats
    lattice: list[int] | None
    outputs: Floats = field(default_factory=lambda: np.zeros(len(KNOTS)))

    @classmethod
    def fit(cls, column: int, filled: Floats) -> Self:
        values, counts = np.unique(filled, return_counts=True)
        ends = np.cumsum(counts)
        kept = np.arange(len(values))
        if len(values) > len(KNOTS):
            kept = np.unique(np.searchsorted(ends, KNOTS * len(filled)))
        # A value seen once is a point on a slope, so that hardly a sample repeats it.
        half = np.where(counts > 1, counts / 2, 0)
        middles = ends - counts / 2
        shares = np.column_stack([middles - half, middles + half])[kept].ravel()
        shares = (shares - shares[0]) / (shares[-1] - shares[0])
        return cls(column, shares, values[kept].repeat(2), _lattice(values))

    @staticmethod
    def encode(filled: Floats) -> Floats:
        """Half normal scores, which tame a tail, and half the values, which keep the gaps."""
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
        values: Floats = np.interp(ranks, self.shares, self.values)
        if self.lattice is None:
            return values
        decimals, least, step = self.lattice
        steps = np.rint((values * 10.0**decimals - least) / step)
        return np.asarray((least + steps * step) / 10.0**decimals)


@dataclass
class Choice:
    """One of `values`, which are sorted from the commonest, and may include a blank.

    The network scores the first few, and one more option that stands for all the rest. From the
    rarest option on, each takes the rows in which its lead over those left passes its `bar`.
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
        """Each row's option. With `calibrate`, first set the bars that give each its share."""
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
        rest: NDArray[np.bool_] = chosen == last
        odds = self.shares[last:] / self.shares[last:].sum()
        chosen[rest] += rng.choice(len(odds), int(rest.sum()), p=odds)
        return self.values[chosen]


def _lattice(values: Floats) -> list[int] | None:
    """The decimals that the values were rounded to, then in units of the last: the least value and
    the step between possible ones, such as 5 for prices or 86,400 for dates in seconds."""
    for decimals in range(MOST_DECIMALS + 1):
        largest, rounded = np.abs(values).max() * 10.0**decimals, values.round(decimals)
        if largest > 2**52:
            break
        # A float32 holds the nearest number that it can.
        if (rounded == values).all() or (largest < 2**20 and (np.float32(rounded) == values).all()):
            units = np.rint(values * 10.0**decimals).astype(np.int64)
            return [decimals, int(units[0]), int(np.gcd.reduce(np.diff(units)))]
    return None
