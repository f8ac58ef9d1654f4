"""P-values and effect sizes of many pairs of single columns, from their products' moments."""

from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement, product

import numpy as np

from mercer.inference.independence.statistics import effect_size
from mercer.inference.weights import BY_ROUGHNESS
from mercer.inputs import Floats, Integers
from mercer.resampling.pvalues import flip_pvalues, gamma_tail, simes
from mercer.runtime.threads import run
from mercer.schema.schema import Column
from mercer.sketch.ranks import NUMBER_ROUGHNESS, ColumnBasis, category_basis, number_basis
from mercer.structure.pairings import Pairing

# Columns are padded to one of these numbers of features, so that one product serves many pairs.
WIDTHS = (len(NUMBER_ROUGHNESS), 32, 128)
PANEL_FEATURES, BLOCK_ROWS = 768, 2048
FLIPPED_FEATURES = 128


def column_basis(values: Floats, column: Column) -> ColumnBasis:
    """The features by which a column is compared with others."""
    if column.kind == "category":
        return category_basis(values, min(WIDTHS[-1], max(2, len(values) // 4)))
    return number_basis(values)


def marginal_links(left: Sequence[ColumnBasis], right: Sequence[ColumnBasis]) -> Floats:
    """P-values, then effect sizes, of each of `left` with each of `right`, or else of `left`."""
    links = np.empty((2, len(left), len(right or left)))
    panels = list(_panels(left))
    pairs = list(
        product(panels, _panels(right)) if right else combinations_with_replacement(panels, 2)
    )
    # Threads share out the pairs of panels, unless each pair has blocks of rows enough for them.
    apply = run if len(pairs) > 1 and len(left[0].cells) < 4 * BLOCK_ROWS else map
    for (x, y), found in zip(pairs, apply(lambda pair: _links(*pair), pairs), strict=True):
        rows, columns = np.ix_(x.places, y.places)
        links[:, rows, columns] = found
        if not right:
            links[:, columns.T, rows.T] = found.mT
    return links


def marginal_flips(
    bases: Sequence[ColumnBasis], pairing: Pairing, pairs: Sequence[tuple[int, int]]
) -> list[float]:
    """The p-values of some pairs of columns, by a pairing's units."""
    used, (a, b) = np.unique_inverse(np.transpose(pairs))
    panels = list(_panels([bases[one] for one in used], FLIPPED_FEATURES))
    panel_of, place_in = np.empty((2, len(used)), np.intp)
    for index, panel in enumerate(panels):
        panel_of[panel.places], place_in[panel.places] = index, np.arange(len(panel.places))
    tasks, pvalues = panel_of[a] * len(panels) + panel_of[b], np.empty(len(pairs))

    def flip(own: Integers) -> None:
        x, y = panels[panel_of[a[own[0]]]], panels[panel_of[b[own[0]]]]
        pvalues[own] = _flipped(x, y, place_in[a[own]], place_in[b[own]], pairing)

    order = tasks.argsort(kind="stable")
    list(run(flip, np.split(order, np.flatnonzero(np.diff(tasks[order])) + 1)))
    return pvalues.tolist()


class _Panel:
    """Some columns, whose features are padded with zeros to one width."""

    def __init__(self, bases: Sequence[ColumnBasis], places: list[int], width: int) -> None:
        self.places, own = places, [bases[place] for place in places]
        starts = np.cumsum([0, *(len(one.table) for one in own)], dtype=np.int32)
        self.cells = np.column_stack([one.cells for one in own]) + starts[:-1]
        self.table = np.zeros((starts[-1], width), np.float32)
        self.kurtoses = np.zeros((len(own), width))
        self.up_to = np.zeros((len(own), width, len(BY_ROUGHNESS)))
        """Columns × features × views: 1 where the feature is no rougher than the view."""
        self.leverages = np.zeros((2, len(own), len(BY_ROUGHNESS)))
        """The variance and third absolute moment of a row's sum of squares of those features."""
        for index, (cells, table, roughness) in enumerate(own):
            count, shares = len(roughness), np.bincount(cells, minlength=len(table)) / len(cells)
            self.table[starts[index] : starts[index + 1], :count] = table
            self.kurtoses[index, :count] = shares @ table**4
            self.up_to[index, :count] = roughness[:, None] <= np.arange(len(BY_ROUGHNESS))
            leverages = table**2 @ self.up_to[index, :count]
            gaps = np.abs(leverages - shares @ leverages)
            self.leverages[:, index] = shares @ gaps**2, shares @ gaps**3

    def features(self, rows: slice | Integers) -> Floats:
        cells = self.cells[rows]
        return self.table.take(cells, axis=0).reshape(len(cells), -1)


def _panels(bases: Sequence[ColumnBasis], features: int = PANEL_FEATURES) -> Iterator[_Panel]:
    classes = np.searchsorted(WIDTHS, [one.table.shape[1] for one in bases])
    for index, width in enumerate(WIDTHS):
        places, step = np.flatnonzero(classes == index).tolist(), features // width
        for start in range(0, len(places), step):
            yield _Panel(bases, places[start : start + step], width)


def _links(x: _Panel, y: _Panel) -> Floats:
    def multiply(start: int) -> list[Floats]:
        left = x.features(rows := slice(start, start + BLOCK_ROWS))
        right = left if y is x else y.features(rows)
        squares = left**2
        return [left.T @ right, squares.T @ (squares if y is x else right**2)]

    n, sums = len(x.cells), np.zeros((2, x.kurtoses.size, y.kurtoses.size))
    for first, second in run(multiply, range(0, n, BLOCK_ROWS)):
        sums[0] += first
        sums[1] += second
    shape = 2, *x.kurtoses.shape, *y.kurtoses.shape
    means, squares = np.ascontiguousarray(sums.reshape(shape).swapaxes(2, 3)) / n
    effects = effect_size(means, (x.kurtoses[:, None], y.kurtoses), n)
    return np.array([_pvalues(x, y, means, squares), effects])


def _pvalues(x: _Panel, y: _Panel, means: Floats, mean_squares: Floats) -> Floats:
    """From each product's mean and mean square (x's columns × y's × features × features).

    A product is in the view of its rougher feature. A view adds up its products' squared z-scores,
    and Simes' rule, with weights, makes one p-value of the views'.
    """
    n, left, right = len(x.cells), x.up_to[:, None], y.up_to
    counts = np.diff(left.sum(axis=-2) * right.sum(axis=-2), prepend=0)
    degrees, squares = np.maximum(counts, 1), n * means**2

    def tail(squares: Floats, variance: Floats, third: Floats) -> Floats:
        sums = np.diff((left * (squares @ right)).sum(axis=-2), prepend=0)
        return gamma_tail((sums - counts) / variance**0.5, third / variance**1.5)

    # Rare values that coincide give a huge z-score by chance. The mean square grows with them, and
    # a variance that grows linearly from 1 to it gives the Poisson likelihood ratio.
    excess = np.maximum(mean_squares - 1, 1e-3)
    ratios = squares * 2 * ((1 + excess) * np.log1p(excess) - excess) / excess**2
    # One such row can also lift many products at once. Haldane's moments of a sparse χ² allow for
    # that, with the jump's own term raised: a gamma's tail falls off before a rare jump's size.
    leverages = x.leverages[:, :, None] * y.leverages[:, None]
    sparse, jumps = leverages[0] / n, 4 * leverages[1] / n**2
    pvalues = np.maximum(
        tail(ratios, 2 * degrees, 8 * degrees),
        tail(squares, 2 * degrees + sparse, 8 * degrees + 22 * sparse + jumps),
    )
    return simes(np.where(counts > 0, pvalues, 1.0), np.where(counts > 0, BY_ROUGHNESS, 0))


def _flipped(x: _Panel, y: _Panel, a: Integers, b: Integers, pairing: Pairing) -> Floats:
    """As `_pvalues`, for the columns `a` of one panel with those `b` of another, by units."""
    sums = pairing.cross_sums(x.features, y.features)
    units = len(sums)
    sums = sums.reshape(units, *x.kurtoses.shape, *y.kurtoses.shape)[:, a, :, b]
    sums = sums.reshape(len(a), units, -1)
    views = np.diff(x.up_to[a, :, None] * y.up_to[b, None], prepend=0) > 0
    views = np.moveaxis(views, -1, 0).reshape(len(BY_ROUGHNESS), len(a), 1, -1)
    each = [flip_pvalues((sums * one)[..., one.any((0, 1))], pairing.inflation) for one in views]
    return simes(np.transpose(each), views.any((2, 3)).T * BY_ROUGHNESS)
