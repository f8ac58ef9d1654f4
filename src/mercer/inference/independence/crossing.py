"""Sums of every feature of x times every feature of y, as observed and with y permuted."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from mercer.inputs import Floats, Integers
from mercer.resampling.designs import USUAL_PAIRED, Items, Units
from mercer.resampling.draws import permutations
from mercer.runtime.threads import run
from mercer.sketch.view import tiles

Map: TypeAlias = Callable[[Floats], Floats]
BLOCK_ITEMS = 4096
MOST_SINGLY = USUAL_PAIRED**2
GATHERED_CELLS = 1 << 17
TASK_CELLS = 1 << 22
# A product of fewer permutations with the bins' sums spends its time reading those sums.
FEWEST_DRAWS = 100


@dataclass(frozen=True, eq=False)
class Crossing:
    """The sums under any permutations, and what does not change with them."""

    draw: Callable[[int, np.random.Generator | None], Floats]
    """So many permutations × x's features × y's features. With no generator, the identity."""
    powers: tuple[Floats, Floats]
    """For x and for y, the sums of each feature's second and fourth powers."""
    free: int
    """The items, less the means that were taken from them."""
    fewest: int = 16
    """How many permutations are worth drawing at once."""


def cross(units: Units, map_x: Map, map_y: Map, rng: np.random.Generator) -> Crossing:
    """Permute single units while that is no dearer than permuting bins."""
    if units.items.size <= MOST_SINGLY:
        return _by_units(units, map_x, map_y)
    return _by_bins(units, map_x, map_y, units.blocks(rng))


def _by_units(units: Units, map_x: Map, map_y: Map) -> Crossing:
    order = units.by_stratum
    strata, sizes = units.strata[order], np.bincount(units.strata)

    def centred(items: Items, feature_map: Map) -> Floats:
        features = _features(items, feature_map, units.items[order])
        sums = np.add.reduceat(features, sizes.cumsum() - sizes, dtype=np.float64)
        return features - (sums / sizes[:, None, None]).astype(np.float32)[strata]

    left, right = centred(units.x, map_x), centred(units.y, map_y)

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

    return Crossing(
        draw, (_powers(left), _powers(right)), (len(strata) - len(sizes)) * left.shape[1]
    )


def _by_bins(units: Units, map_x: Map, map_y: Map, lots: list[Integers]) -> Crossing:
    """Keep the sums for each bin of x with each bin of y. A permutation adds up some of them."""

    def multiply(left: Floats, right: Floats) -> Iterator[Floats]:
        step = max(1, TASK_CELLS // (len(right) * p * q))
        return run(lambda at: left[at : at + step, None].mT @ right, range(0, len(left), step))

    def read(block: tuple[int, Integers]) -> tuple[int, Floats, Floats, list[Floats], list[Floats]]:
        start, items = block
        left, right = _features(units.x, map_x, items), _features(units.y, map_y, items)
        left -= left.mean(axis=0)
        right -= right.mean(axis=0)
        # Large products do not wait in a queue. They are made in parts, as they are added.
        ready = list(multiply(left, right)) if len(left) ** 2 * p * q <= TASK_CELLS else []
        return start, left, right, ready, [_powers(left), _powers(right)]

    starts = np.cumsum([0, *(len(lot) ** 2 for lot in lots)])
    p, q = map_x(units.x.values[:1]).shape[1], map_y(units.y.values[:1]).shape[1]
    table, powers = np.zeros((starts[-1], p, q), np.float32), (np.zeros((2, p)), np.zeros((2, q)))
    for start, left, right, ready, own in run(read, list(_blocks(lots, starts))):
        for sums in ready or multiply(left, right):
            table[start : start + len(sums) * len(right)] += sums.reshape(-1, p, q)
            start += len(sums) * len(right)
        for total, part in zip(powers, own, strict=True):
            total += part

    def draw(count: int, rng: np.random.Generator | None) -> Floats:
        chosen = np.zeros((count, len(table)), np.float32)
        for start, lot in zip(starts, lots, strict=False):
            own, partners = np.arange(len(lot)), permutations(rng, count, len(lot))
            np.put_along_axis(chosen, start + own * len(lot) + partners, 1, axis=1)
        return (chosen @ table.reshape(len(table), p * q)).reshape(count, p, q)

    return Crossing(draw, powers, sum(lot[1:].size for lot in lots), FEWEST_DRAWS)


def _blocks(lots: list[Integers], starts: Integers) -> Iterator[tuple[int, Integers]]:
    for start, lot in zip(starts, lots, strict=False):
        for items in np.array_split(lot, -(-lot.size // BLOCK_ITEMS), axis=1):
            yield start, items


def _features(items: Items, feature_map: Map, chosen: Integers) -> Floats:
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
