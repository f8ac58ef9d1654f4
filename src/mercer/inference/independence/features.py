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

LANDMARKS = 64
COMPONENTS = 48
SMOOTH = 8
LARGE_CATEGORIES, LEVELS = 3, 100


class Part(NamedTuple):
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
class Components:
    """The leading principal components under Gaussian kernels of all bandwidths together."""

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
class Features:
    """Kernel components; `each` features of every column; their sums; large categories' levels."""

    components: Components
    histograms: Histograms
    each: slice
    levels: dict[int, Floats]  # by column: each level's features, and a blank's at the end
    parts: tuple[Part, ...]

    @classmethod
    def fit(cls, pilot: Floats, columns: Sequence[Column], name: str, smooth: int) -> Self:
        """Fit to rows in random order. A column gets `smooth` functions of its rank."""
        components = Components.fit(pilot, columns, min(COMPONENTS, len(pilot) // 2))
        count, blanks = components.axes.shape[2], int(np.isnan(pilot).any())
        size, width = blanks + smooth, len(columns)
        names = [f"column {one.name!r} of {name}" for one in columns] if width > 1 else [name]
        ends = sorted({min(end, count) for end in (2, 4, 8, 16, 32, COMPONENTS)})
        singles = [slice(at, at + 1) for at in [*range(blanks, size)][:2] + [0] * blanks]
        runs = [slice(blanks, blanks + end) for end in (2, 4, 8) if end <= smooth]
        parts: list[Part] = []

        def add(names: list[str], size: int, spans: list[slice], *, ranked: bool) -> None:
            start = sum(len(part.names) * part.size for part in parts)
            parts.extend([Part(names, start, size, spans, ranked)] if size else [])

        add([name], count, [slice(end) for end in ends], ranked=False)
        add(names, size, singles + runs, ranked=True)
        add([f"the sum of {name}'s columns"], size * (width > 1), singles, ranked=True)
        levels = _level_features(pilot, columns)
        for index, table in levels.items():
            add([names[index]], table.shape[1], [slice(None)], ranked=False)
        histograms, each = Histograms.fit(pilot, columns), slice(1 - blanks, 1 + smooth)
        return cls(components, histograms, each, levels, tuple(parts))

    def __call__(self, values: Floats) -> Floats:
        """Rows × features, in float32."""
        own = self.histograms.features(values, self.each.stop - 1)[:, :, self.each]
        together = [own.sum(axis=1)] if values.shape[1] > 1 else []
        levels = [table[_codes(values[:, index])] for index, table in self.levels.items()]
        return np.hstack([self.components(values), own.reshape(len(own), -1), *together, *levels])


def _level_features(pilot: Floats, columns: Sequence[Column]) -> dict[int, Floats]:
    """Contrasts for the categories whose levels outnumber a column's features."""
    large = [index for index, column in enumerate(columns) if len(column.levels) > SMOOTH + 1]
    tables = {}
    for index in sorted(large, key=lambda index: len(columns[index].levels))[:LARGE_CATEGORIES]:
        basis = category_basis(pilot[:, index], LEVELS)
        tables[index] = np.zeros((len(columns[index].levels) + 1, len(basis.tiers)), np.float32)
        tables[index][_codes(pilot[:, index])] = basis.table[basis.cells]
    return tables


def _codes(values: Floats) -> Integers:
    return np.nan_to_num(values, nan=-1).astype(np.intp)
