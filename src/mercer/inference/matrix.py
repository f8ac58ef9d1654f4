"""P-values and effect sizes for every pair of some columns, as matrices."""

from collections.abc import Iterator, Sequence
from itertools import combinations, combinations_with_replacement, product

import numpy as np

from mercer.inference.conditional.moments import (
    conditional_pvalue,
    leverage_moments,
    marginal_pvalues,
)
from mercer.inference.conditional.residuals import Residuals
from mercer.inference.independence.statistics import effect_size
from mercer.inputs import Floats
from mercer.runtime.threads import run
from mercer.schema.schema import Column
from mercer.sketch.ranks import NUMBER_TIERS, TIERS, ColumnBasis, category_basis, number_basis

# Columns are padded to one of these numbers of features, so that one product serves many pairs.
WIDTHS = (len(NUMBER_TIERS), 32, 128)
PANEL_FEATURES = 768
BLOCK_ROWS = 2048


def column_basis(values: Floats, column: Column) -> ColumnBasis:
    """The features by which a column is compared with others."""
    if column.kind == "category":
        return category_basis(values, min(WIDTHS[-1], max(2, len(values) // 4)))
    return number_basis(values)


def marginal_links(
    left: Sequence[ColumnBasis], right: Sequence[ColumnBasis] | None = None
) -> Floats:
    """P-values, then effect sizes, of each of `left` with each of `right`, or with each other."""
    links = np.empty((2, len(left), len(right or left)))
    panels = list(_panels(left))
    pairs = list(
        product(panels, _panels(right)) if right else combinations_with_replacement(panels, 2)
    )
    # Threads share out the pairs of panels, unless each pair has blocks of rows enough for them.
    each = run if len(pairs) > 1 and len(left[0].cells) < 4 * BLOCK_ROWS else map
    for (one, other), found in zip(
        pairs, each(lambda pair: _Panel.links(*pair), pairs), strict=True
    ):
        rows, columns = np.ix_(one.places, other.places)
        links[:, rows, columns] = found
        if not right:
            links[:, columns.T, rows.T] = found.mT
    return links


def conditional_links(
    left: Sequence[Residuals], right: Sequence[Residuals] | None, modulators: Floats
) -> Floats:
    """`marginal_links`, for what is left of the columns given z. The diagonal is not filled in."""
    others = right or left
    places = range(len(left)), range(len(others))
    pairs = list(product(*places) if right else combinations(places[0], 2))
    kurtoses = {id(one): np.square(one.features**2).mean(axis=0) for one in [*left, *others]}

    def link(pair: tuple[int, int]) -> tuple[float, float]:
        x, y, rows = left[pair[0]], others[pair[1]], len(modulators)
        if not (len(x.tiers) and len(y.tiers)):
            return 1.0, 0.0
        correlations = x.features.T @ y.features / rows
        effect = effect_size(correlations, (kurtoses[id(x)], kurtoses[id(y)]), rows)
        return conditional_pvalue(x, y, modulators), float(effect)

    links = np.zeros((2, len(left), len(others)))
    for (a, b), found in zip(pairs, run(link, pairs), strict=True):
        links[:, a, b] = found
    return links if right else links + links.mT


class _Panel:
    """Some columns whose features are padded to one width."""

    def __init__(self, bases: Sequence[ColumnBasis], places: list[int], width: int) -> None:
        self.places, own = places, [bases[place] for place in places]
        starts = np.cumsum([0, *(len(one.table) for one in own)], dtype=np.int32)
        self.cells = np.column_stack([one.cells for one in own]) + starts[:-1]
        self.table = np.zeros((starts[-1], width), np.float32)
        self.tiers, self.kurtoses = np.zeros((len(own), width, TIERS)), np.zeros((len(own), width))
        self.leverages = np.zeros((2, len(own), TIERS))
        for index, (cells, table, tiers) in enumerate(own):
            self.table[starts[index] : starts[index + 1], : len(tiers)] = table
            self.tiers[index, np.arange(len(tiers)), tiers] = 1
            shares = np.bincount(cells, minlength=len(table)) / len(cells)
            self.kurtoses[index, : len(tiers)] = shares @ table**4
            self.leverages[:, index] = leverage_moments(table, tiers, shares)

    def features(self, rows: slice) -> Floats:
        cells = self.cells[rows]
        return self.table.take(cells, axis=0).reshape(len(cells), -1)

    def links(self, other: "_Panel") -> Floats:
        def multiply(start: int) -> list[Floats]:
            left = self.features(rows := slice(start, start + BLOCK_ROWS))
            right = left if other is self else other.features(rows)
            squares = left**2
            return [left.T @ right, squares.T @ (squares if other is self else right**2)]

        n = len(self.cells)
        sums = np.zeros((2, self.kurtoses.size, other.kurtoses.size))
        for first, second in run(multiply, range(0, n, BLOCK_ROWS)):
            sums[0] += first
            sums[1] += second
        shape = 2, *self.kurtoses.shape, *other.kurtoses.shape
        means, squares = np.ascontiguousarray(sums.reshape(shape).swapaxes(2, 3)) / n
        leverages = self.leverages[:, :, None] * other.leverages[:, None]
        pvalues = marginal_pvalues(means, squares, (self.tiers[:, None], other.tiers), leverages, n)
        return np.array([pvalues, effect_size(means, (self.kurtoses[:, None], other.kurtoses), n)])


def _panels(bases: Sequence[ColumnBasis]) -> Iterator[_Panel]:
    classes = np.searchsorted(WIDTHS, [len(one.tiers) for one in bases])
    for index, width in enumerate(WIDTHS):
        places, step = np.flatnonzero(classes == index).tolist(), PANEL_FEATURES // width
        for start in range(0, len(places), step):
            yield _Panel(bases, places[start : start + step], width)
