"""A table's columns, ranked by their dependence."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement, product
from typing import NamedTuple

import numpy as np
lazy from matplotlib.axes import Axes

from mercer.data.open import open_data
from mercer.inference.conditional.regression import Regressors
from mercer.inference.conditional.residuals import ResidualFeatures, column_residuals
from mercer.inference.conditional.test import FEWEST_ROWS, conditional_pvalue
from mercer.inference.independence.statistics import effect_size
from mercer.inference.variables import varying
from mercer.inference.weights import BY_ROUGHNESS
from mercer.inputs import Floats, Seed, TableLike, as_generator, check_row_count, column_key
from mercer.readers.selection import Wanted
from mercer.resampling.pvalues import gamma_tail, holm, simes
from mercer.runtime.threads import run, single_blas_thread
from mercer.schema.schema import Column, Schema, SetAside
from mercer.sketch.ranks import NUMBER_ROUGHNESS, ColumnBasis, category_basis, number_basis
lazy from mercer.report.ranking import as_text, plot_dependence

MOST_PAIRS = 2_000_000
# Columns are padded to one of these numbers of features, so that one product serves many pairs.
WIDTHS = (len(NUMBER_ROUGHNESS), 32, 128)
PANEL_FEATURES, BLOCK_ROWS = 768, 2048


class Remarks(NamedTuple):
    """What was decided while reading."""

    set_aside: tuple[SetAside, ...]
    notes: tuple[str, ...]


class Link(NamedTuple):
    """Two columns' dependence. `pvalue` is adjusted for the number of pairs, by Holm's rule."""

    x: str
    y: str
    effect_size: float
    pvalue: float


@dataclass(frozen=True, eq=False, repr=False)
class Dependence:
    """The outcome of `dependence`. `print` it for a table. A `target` is the `y` of every pair.

    Attributes
    ----------
    pairs
        From the largest effect size to the smallest.
    columns
        Those that were ranked, in the table's order.
    remarks
        The columns that were set aside, and what else was decided while reading.
    """

    pairs: tuple[Link, ...]
    columns: tuple[str, ...]
    target: str | None
    given: tuple[str, ...]
    rows: int
    remarks: Remarks

    def __repr__(self) -> str:
        shown = [
            f"{x!r} ~ {y!r}: {effect:.2f} (p = {pvalue:.2g})"
            for x, y, effect, pvalue in self.pairs[:3]
        ]
        more = [f"and {len(self.pairs) - 3:,} more"] * (len(self.pairs) > 3)
        return f"Dependence({', '.join(shown + more)})"

    def __str__(self) -> str:
        return as_text(self)

    def __iter__(self) -> Iterator[Link]:
        return iter(self.pairs)

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Draw a heat map of the effect sizes."""
        return plot_dependence(self, ax=ax)


def dependence(
    table: TableLike,
    *,
    target: str | int | None = None,
    given: Wanted | None = (),
    ignore: Wanted = (),
    include: Wanted = (),
    rng: Seed = None,
) -> Dependence:
    """Rank the pairs of a table's columns by their dependence, of whatever shape.

    The effect size, from 0 to 1, is the largest correlation between a function of one column and
    a function of the other, less what chance would give. P-values come from the moments of the
    features' products, so they have no floor that many pairs could lift above α.

    Parameters
    ----------
    table : table, array or path
        It may mix numbers, categories and blanks. An array's columns are named 0, 1 and so on.
    target : name, optional
        Rank the other columns against this one.
    given : names
        Measure what dependence is left given these, as `conditional_independence_test` does.
    ignore, include : names
        Columns to leave out, and identifiers, timestamps or texts to keep.

    Examples
    --------
    >>> a, b, noise = np.random.default_rng(0).normal(size=(3, 500))
    >>> best = dependence(np.column_stack([a, b, a**2 + 0.3 * noise])).pairs[0]
    >>> best.x, best.y, round(best.effect_size, 1), best.pvalue < 1e-9
    ('0', '2', 1.0, True)
    """
    generator, targets, names = as_generator(rng), _listed(target), _listed(given)
    if len(targets) > 1:
        raise TypeError(f"target must be one column's name, not {target!r}")
    named = set(map(column_key, targets + names))  # which may look like identifiers
    data = open_data(
        [table],
        names=["table"],
        ignore=ignore,
        include=_listed(include),
        keep=lambda name, _: column_key(name) in named,
        place="memory",
    )
    values, columns = data.values, data.columns
    check_row_count(len(values), "table", FEWEST_ROWS)
    aims = [_position(data.schema, name, "target", ignore) for name in targets]
    held = list(dict.fromkeys(_position(data.schema, name, "given", ignore) for name in names))
    if set(aims) & set(held):
        raise ValueError(f"{target!r} is both the target and given; name it in one only")
    ranked = [index for index in range(len(columns)) if index not in aims + held]
    width, tested = len(ranked), ranked + aims
    count = width if aims else width * (width - 1) // 2
    if not count:
        raise ValueError("table needs at least two columns to rank, besides those given")
    if count > MOST_PAIRS:
        raise ValueError(
            f"table has {count:,} pairs, and the limit is {MOST_PAIRS:,}; name a target"
        )

    # Each pair's two places in `tested`.
    a, b = (np.arange(width), np.full(width, width)) if aims else np.triu_indices(width, 1)
    z_values, z_columns = varying(values[:, held], [columns[at] for at in held])
    with single_blas_thread():
        if z_columns:
            order = generator.permutation(len(values))
            z = Regressors.of(z_values[order], z_columns)
            fits = list(run(lambda at: column_residuals(values[order, at], columns[at], z), tested))
            pvalues, effects = _conditional_links(fits, zip(a, b, strict=True), z)
        else:
            bases = list(run(lambda at: column_basis(values[:, at], columns[at]), tested))
            links = marginal_links(bases[:width], bases[width:])
            pvalues, effects = links[:, :, 0] if aims else links[:, a, b]
    shown, fixed = (tuple(columns[at].name for at in each) for each in (tested, held))
    order = np.lexsort((pvalues, -effects))
    fields = (each[order].tolist() for each in (a, b, effects, holm(pvalues)))
    pairs = tuple(Link(shown[x], shown[y], *rest) for x, y, *rest in zip(*fields, strict=True))
    aim, remarks = shown[-1] if aims else None, Remarks(data.schema.set_aside, data.notes)
    return Dependence(pairs, shown[:width], aim, fixed, len(values), remarks)


def _conditional_links(
    fits: list[ResidualFeatures], pairs: Iterable[tuple[int, int]], z: Regressors
) -> Floats:
    """The pairs' p-values, then their effect sizes."""
    n, kurtoses = len(z.points), [np.square(one.features**2).mean(axis=0) for one in fits]

    def link(pair: tuple[int, int]) -> tuple[float, float]:
        a, b = pair
        x, y = fits[a], fits[b]
        if not (x.features.size and y.features.size):
            return 1.0, 0.0
        effect = effect_size(x.features.T @ y.features / n, (kurtoses[a], kurtoses[b]), n)
        return conditional_pvalue(x, y, z.weight_functions), float(effect)

    return np.transpose(list(run(link, list(pairs))))


def _position(schema: Schema, name: object, option: str, ignore: Wanted) -> int:
    """Where a named column is. The schema knows nothing of ignored ones, or of their fields."""
    key = column_key(name)
    if key not in map(column_key, schema.names) and any(
        f"{key}.".startswith(f"{column_key(one)}.") for one in _listed(ignore)
    ):
        raise ValueError(f"{option} names {name!r}, which is ignored; take it out of ignore")
    return schema.position(name, option)


def _listed(wanted: Wanted | None) -> list[str | int]:
    if wanted is None:
        return []
    return [wanted] if isinstance(wanted, str | int | np.integer) else list(wanted)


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

    def features(self, rows: slice) -> Floats:
        cells = self.cells[rows]
        return self.table.take(cells, axis=0).reshape(len(cells), -1)


def _panels(bases: Sequence[ColumnBasis]) -> Iterator[_Panel]:
    classes = np.searchsorted(WIDTHS, [one.table.shape[1] for one in bases])
    for index, width in enumerate(WIDTHS):
        places, step = np.flatnonzero(classes == index).tolist(), PANEL_FEATURES // width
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
