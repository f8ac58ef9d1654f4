"""What is exchanged when y is permuted: rows, or whole groups, within strata."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mercer.inputs import Floats, Integers

MOST_BINS, FEWEST_BINS = 24, 16
MANY_ITEMS = 20_000


@dataclass(frozen=True, eq=False)
class Items:
    """A variable's rows. With `edges`, an item is the mean over the rows between two of them."""

    values: Floats
    edges: Integers | None = None


class Units(NamedTuple):
    """Item i of `x` goes with item i of `y`. A unit is a row of `items`, and has a stratum."""

    x: Items
    y: Items
    items: Integers
    strata: Integers


def find_units(x: Floats, y: Floats, groups: Integers | None, strata: Integers | None) -> Units:
    """The units for these rows and their numbered groups and strata."""
    if strata is None:
        strata = np.zeros(len(x), np.intp)
    if groups is None:
        return Units(Items(x), Items(y), np.arange(len(x))[:, None], strata)
    order, sizes = np.argsort(groups, kind="stable"), np.bincount(groups)
    edges = np.append(0, sizes.cumsum())
    firsts = order[edges[:-1]]

    def is_shared(values: Floats | Integers) -> bool:
        return np.array_equal(values, values[firsts[groups]], equal_nan=True)

    if not is_shared(strata):
        raise ValueError("a group lies in several strata; give strata that hold whole groups")
    shared = [is_shared(x), is_shared(y)]
    if any(shared):
        left, right = (
            Items(values[firsts]) if constant else Items(values[order], edges)
            for values, constant in zip((x, y), shared, strict=True)
        )
        return Units(left, right, np.arange(len(sizes))[:, None], strata[firsts])
    if sizes.min() < sizes.max():
        raise ValueError(
            f"groups have from {sizes.min():,} to {sizes.max():,} rows, and both x and y vary "
            "within them, so y cannot be exchanged between groups. Keep as many rows of each, "
            "or pass the labels as strata to test for dependence within the groups"
        )
    return Units(Items(x), Items(y), order.reshape(len(sizes), -1), strata[firsts])


def deal(units: Units, rng: np.random.Generator) -> list[Integers]:
    """Lots of items, each bins × places. A place's items share a stratum, and lots permute alone.

    Each stratum is cut into teams of one unit for each bin, and a smaller team of those left.
    """
    bins = MOST_BINS if units.items.size < MANY_ITEMS else FEWEST_BINS
    shuffled = rng.permutation(len(units.strata))
    shuffled = shuffled[np.argsort(units.strata[shuffled], kind="stable")]
    sizes = np.bincount(units.strata)
    ends, rests = (each[units.strata[shuffled]] for each in (sizes.cumsum(), sizes % bins))
    teams = np.where(ends - np.arange(len(shuffled)) <= rests, rests, bins)
    lots = []
    for size in np.unique(teams[teams > 1]):
        members = shuffled[teams == size].reshape(-1, size)
        # Small teams have few permutations, so they make more lots.
        wanted = np.ceil(members.size / np.sum(teams > 1) * ((bins - 1) / (size - 1)) ** 2)
        for some in np.array_split(members, min(int(wanted), len(members))):
            lots.append(units.items[some.T].reshape(size, -1))
    return lots


def less_medians(values: Floats, strata: Integers) -> Floats:
    """One column, less the median of each row's stratum."""
    order = np.lexsort((values, strata))  # blanks come last
    sizes = np.bincount(strata)
    known = np.bincount(strata, values == values).astype(np.intp)
    middles = values[order[sizes.cumsum() - sizes + np.maximum(known - 1, 0) // 2]]
    return np.asarray(values - middles[strata])
