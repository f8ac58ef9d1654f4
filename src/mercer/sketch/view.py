"""What a view is, and the rows that it is given."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from mercer.inputs import Floats, Integers
from mercer.schema.schema import Column
from mercer.sketch.scaling import RobustScaling, namespace

FEWEST_TILE_ROWS, MOST_TILE_ROWS = 128, 1024
# Summing a tile costs its rows times its bins, for each feature.
TILE_MEMBERS = 1 << 13
# For so few bins, a vector product each is quicker than one matrix product.
FEW_BINS = 6


class View(ABC):
    """A feature map: one way of looking at rows. A subclass is a dataclass of what it fitted."""

    @classmethod
    @abstractmethod
    def fit(cls, pilot: Rows) -> Self:
        """Fit to pooled rows in random order. They carry no label, so a test stays exact."""

    @abstractmethod
    def sums(self, rows: Rows) -> Floats:
        """The features, summed over each bin's rows. The first axis is the bin."""


@dataclass(eq=False)
class Rows:
    """A pilot or a batch, sorted by bin. Its `bins` ascend from 0 without gaps."""

    values: Floats
    bins: Integers
    columns: tuple[Column, ...]
    scaling: RobustScaling
    isolation: Any = None
    """Each row's squared distance to the nearest other landmark, which `WholeRows` leaves here."""

    @property
    def xp(self) -> Any:
        """NumPy, or the array API over PyTorch where the rows are a tensor."""
        return namespace(self.values)

    @cached_property
    def points(self) -> Floats:
        """Rows × coordinates: scaled numbers, and indicators of levels and blanks."""
        return self.scaling(self.values)

    @cached_property
    def tiles(self) -> list[Tile]:
        return list(tiles(self.bins, self.values))

    def zeros(self, *shape: int) -> Floats:
        """Bins × `shape`, in float32, where the rows are."""
        xp, shape = self.xp, (int(self.bins[-1]) + 1, *shape)
        zeros: Floats = xp.zeros(shape, dtype=xp.float32, device=self.values.device)
        return zeros

    def sum_by_bin(self, features: Floats) -> Floats:
        """Rows × features to bins × features."""
        sums = self.zeros(features.shape[1])
        for tile in self.tiles:
            sums[tile.bins] += tile.sums(
                self.xp.astype(features[tile.rows], sums.dtype, copy=False)
            )
        return sums


@dataclass(frozen=True)
class Tile:
    """A few rows, the bins that they are in, and which is in which (bins × rows)."""

    rows: slice
    bins: slice
    members: Floats

    def sums(self, features: Floats) -> Floats:
        """The tile's rows × features, summed by bin."""
        if len(self.members) > FEW_BINS:
            return self.members @ features
        return (self.members[:, None] @ features)[:, 0]


def tiles(bins: Integers, like: Floats) -> Iterator[Tile]:
    """Cut rows, whose `bins` ascend without gaps, into tiles that fit the cache."""
    xp, bin_size = namespace(like), len(bins) / (int(bins[-1]) + 1)
    step = int(np.clip((TILE_MEMBERS * bin_size) ** 0.5, FEWEST_TILE_ROWS, MOST_TILE_ROWS))
    for start in range(0, len(bins), step):
        rows = slice(start, start + step)
        first, last = int(bins[rows][0]), int(bins[rows][-1])
        members = np.arange(first, last + 1)[:, None] == bins[rows]
        yield Tile(
            rows, slice(first, last + 1), xp.asarray(members, dtype=xp.float32, device=like.device)
        )
