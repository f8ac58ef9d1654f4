"""Random subsets and permutations, drawn quickly and the same on any number of threads."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mercer.inputs import Integers, check_count
from mercer.runtime.threads import run


def check_resamples(n_resamples: int, most: int = 10_000_000) -> None:
    """Refuse a number of resamples that is not a sensible count."""
    check_count(n_resamples, "n_resamples", maximum=most)


def random_subsets(
    rng: np.random.Generator, count: int, size: int, total: int
) -> NDArray[np.bool_]:
    """`count` uniform draws of `size` among `total` items, one in each row."""
    subsets = np.zeros((count, total), bool)
    if size == 0:
        return subsets
    step = max(1, (1 << 17) // total)
    starts = range(0, count, step)

    def draw(task: tuple[int, np.integer]) -> None:
        start, seed = task
        part, generator = subsets[start : start + step], np.random.default_rng(seed)
        if size * 64 < total and total > 4096:
            for subset in part:
                subset[generator.choice(total, size, replace=False, shuffle=False)] = True
            return
        # A vectorised selection on random keys is several times as quick as a shuffle.
        keys = generator.random(part.shape)
        np.less_equal(keys, np.partition(keys, size - 1, axis=1)[:, size - 1 : size], out=part)

    list(run(draw, list(zip(starts, rng.integers(1 << 63, size=len(starts)), strict=True))))
    return subsets


def permutations(rng: np.random.Generator | None, count: int, size: int) -> Integers:
    """`count` orders of `size` items, one in each row. With no generator, each is the identity."""
    width: type[np.integer] = np.int16 if size < 1 << 7 else np.intp  # whose square must fit
    orders: Integers = np.tile(np.arange(size, dtype=width), (count, 1))
    if rng is not None:
        rng.permuted(orders, axis=1, out=orders)
    return orders


@dataclass(frozen=True, eq=False)
class Feistel:
    """A random order of `size` items in memory of the order of √size: a Feistel network."""

    size: int
    rounds: Integers

    @classmethod
    def draw(cls, rng: np.random.Generator, size: int) -> Feistel:
        side = math.isqrt(size - 1) + 1
        return cls(size, rng.integers(side, size=(6, side)))

    def __call__(self, items: Integers) -> Integers:
        """Where each item comes in the order."""
        places = self._shuffle(items)
        # The square grid has a few places too many. Walking on from them keeps a bijection.
        while len(outside := np.flatnonzero(places >= self.size)):
            places[outside] = self._shuffle(places[outside])
        return places

    def _shuffle(self, places: Integers) -> Integers:
        side = self.rounds.shape[1]
        left, right = np.divmod(places, side)
        for table in self.rounds:
            left += table[right]
            left, right = right, left - side * (left >= side)
        return np.asarray(left * side + right)
