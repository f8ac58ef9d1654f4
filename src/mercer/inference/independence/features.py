"""One variable's features: of its whole rows, and of each column. Smooth ones come first."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from mercer.inputs import Floats, Integers
from mercer.schema.schema import Column
from mercer.sketch.kernel import COVARIANCE_ROWS, KernelFeatures, gaussian_ladder, squared_distances
from mercer.sketch.ranks import Histograms, category_basis
from mercer.sketch.scaling import RobustScaling

LANDMARKS, COMPONENTS = 64, 48
# The most functions of its rank that a column gets, when it is alone.
SMOOTH = 8
# So many categories, whose levels outnumber those functions, get contrasts of so many levels.
LARGE_CATEGORIES, LEVELS = 3, 100
# A resample costs x's features times y's. Past these, columns lose their curves, then their trends.
USUAL_PRODUCTS, MOST_PRODUCTS = 1 << 14, 1 << 18


class FeatureRange(NamedTuple):
    """`len(names)` sets of `size` uncorrelated features, from the feature `start` on."""

    names: Sequence[str]
    start: int
    size: int
    spans: Sequence[slice]
    """The runs of a set's features that are tested together."""
    ranked: bool
    """Whether the first span is a trend in ranks."""

    def features(self, index: int) -> slice:
        """Where one set's features are."""
        return slice(self.start + index * self.size, self.start + (index + 1) * self.size)


@dataclass(frozen=True, eq=False)
class KernelComponents:
    """Kernel PCA under the sum of Gaussian kernels at a ladder of bandwidths."""

    scaling: RobustScaling
    kernels: KernelFeatures
    axes: Floats  # bandwidths × landmarks × components

    @classmethod
    def fit(cls, pilot: Floats, columns: Sequence[Column], count: int) -> Self:
        """Fit to rows in random order."""
        scaling = RobustScaling.fit(pilot, columns)
        points = scaling(pilot[:COVARIANCE_ROWS])
        kernels = KernelFeatures.fit(points, landmarks=LANDMARKS)
        leading = [each[:, :COMPONENTS] for each in kernels.components(points)]
        stacked = np.hstack([points[:, :0], *leading], dtype=np.float64)
        if len(stacked) < stacked.shape[1]:
            variances, left = np.linalg.eigh(stacked @ stacked.T / len(stacked))
            axes = stacked.T @ left
        else:
            variances, axes = np.linalg.eigh(stacked.T @ stacked / len(stacked))
        axes = axes[:, np.flatnonzero(variances > 1e-5)[::-1][:count]]
        axes /= (stacked @ axes).std(axis=0)
        parts = np.split(axes, np.cumsum([each.shape[1] for each in leading], dtype=int))
        folded = np.empty((len(leading), len(kernels.landmarks), axes.shape[1]), np.float32)
        for out, spectrum, part in zip(folded, kernels.spectra, parts, strict=False):
            out[...] = spectrum.basis[:, :COMPONENTS] @ part
        return cls(scaling, kernels, folded)

    def __call__(self, values: Floats) -> Floats:
        squared = squared_distances(self.scaling(values), self.kernels.landmarks)
        ladder = gaussian_ladder(squared, self.kernels.bandwidths)
        total = np.zeros((len(values), self.axes.shape[2]), np.float32)
        for kernel, spectrum, axes in zip(ladder, self.kernels.spectra, self.axes, strict=True):
            total += (kernel - spectrum.mean) @ axes
        return total


@dataclass(frozen=True, eq=False)
class VariableFeatures:
    """In order: kernel components, every column's features, their sums, and levels' contrasts."""

    components: KernelComponents
    histograms: Histograms
    each: slice  # which of the histograms' features a column gets
    levels: dict[int, Floats]  # by column: each level's features, and a blank's at the end
    ranges: tuple[FeatureRange, ...]

    @classmethod
    def fit(cls, pilot: Floats, columns: Sequence[Column], name: str, smooth: int) -> Self:
        """Fit to rows in random order. A column gets `smooth` functions of its rank."""
        components = KernelComponents.fit(pilot, columns, min(COMPONENTS, len(pilot) // 2))
        count, blanks = components.axes.shape[2], int(np.isnan(pilot).any())
        size, width = blanks + smooth, len(columns)
        names = [f"column {one.name!r} of {name}" for one in columns] if width > 1 else [name]
        ends = sorted({min(end, count) for end in (2, 4, 8, 16, 32, COMPONENTS)})
        singles = [slice(at, at + 1) for at in [*range(blanks, size)][:2] + [0] * blanks]
        runs = [slice(blanks, blanks + end) for end in (2, 4, 8) if end <= smooth]
        ranges: list[FeatureRange] = []

        def add(names: list[str], size: int, spans: list[slice], *, ranked: bool) -> None:
            start = sum(len(one.names) * one.size for one in ranges)
            ranges.extend([FeatureRange(names, start, size, spans, ranked)] if size else [])

        add([name], count, [slice(end) for end in ends], ranked=False)
        add(names, size, singles + runs, ranked=True)
        add([f"the sum of {name}'s columns"], size * (width > 1), singles, ranked=True)
        levels = _level_features(pilot, columns)
        for index, table in levels.items():
            add([names[index]], table.shape[1], [slice(None)], ranked=False)
        histograms, each = Histograms.fit(pilot, columns), slice(1 - blanks, 1 + smooth)
        return cls(components, histograms, each, levels, tuple(ranges))

    def __call__(self, values: Floats) -> Floats:
        """Rows × features, in float32."""
        own = self.histograms.features(values, self.each.stop - 1)[:, :, self.each]
        together = [own.sum(axis=1)] if values.shape[1] > 1 else []
        levels = [table[_codes(values[:, index])] for index, table in self.levels.items()]
        return np.hstack([self.components(values), own.reshape(len(own), -1), *together, *levels])


def smooth_counts(*widths: int) -> list[int]:
    """How many functions of its rank each side's columns get. The wider side's are halved first."""
    counts = [SMOOTH, SMOOTH]
    for floor, budget in (4, 0), (2, USUAL_PRODUCTS), (0, MOST_PRODUCTS):
        while sides := [side for side in (0, 1) if counts[side] > floor and widths[side] > 1]:
            sizes = [COMPONENTS + widths[side] * counts[side] for side in (0, 1)]
            if sizes[0] * sizes[1] <= budget:
                break
            counts[max(sides, key=sizes.__getitem__)] //= 2
    return counts


def _level_features(pilot: Floats, columns: Sequence[Column]) -> dict[int, Floats]:
    """Contrasts for the categories whose levels outnumber a column's features."""
    large = [index for index, column in enumerate(columns) if len(column.levels) > SMOOTH + 1]
    tables = {}
    for index in sorted(large, key=lambda index: len(columns[index].levels))[:LARGE_CATEGORIES]:
        cells, table, _ = category_basis(pilot[:, index], LEVELS)
        tables[index] = np.zeros((len(columns[index].levels) + 1, table.shape[1]), np.float32)
        tables[index][_codes(pilot[:, index])] = table[cells]
    return tables


def _codes(values: Floats) -> Integers:
    return np.nan_to_num(values, nan=-1).astype(np.intp)
