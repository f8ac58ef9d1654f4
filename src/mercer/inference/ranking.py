"""A table's columns, ranked by their dependence."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
lazy from matplotlib.axes import Axes

from mercer.data.open import open_data
from mercer.inference.conditional.products import Residuals
from mercer.inference.conditional.test import FEWEST_ROWS
from mercer.inference.independence.links import column_basis, marginal_flips, marginal_links
from mercer.inference.independence.statistics import effect_size
from mercer.inference.variables import paired_rows, varying
from mercer.inputs import (
    Floats,
    Integers,
    Seed,
    TableLike,
    as_generator,
    check_row_count,
    column_key,
)
from mercer.readers.selection import Wanted
from mercer.resampling.pvalues import holm
from mercer.runtime.threads import run, single_blas_thread
from mercer.schema.schema import Schema, SetAside
from mercer.structure.pairings import Pairing, structure_of
from mercer.structure.result import Structure, check_structure
from mercer.structure.variables import find_pairings
lazy from mercer.report.ranking import as_text, plot_dependence
lazy from mercer.schema.kinds import IDENTIFIER

MOST_PAIRS = 2_000_000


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
    structure
        How the rows were found to be alike, if they were. Its p-values are the smallest adjusted
        ones.
    pvalues_by_rows
        What `independent=True` gives, in the order of `pairs`.
    pvalues_if_sorted
        The same, if the rows' order is mere sorting and all else that was found holds.
    """

    pairs: tuple[Link, ...]
    columns: tuple[str, ...]
    target: str | None
    given: tuple[str, ...]
    rows: int
    remarks: Remarks
    structure: Structure | None
    pvalues_by_rows: tuple[float, ...]
    pvalues_if_sorted: tuple[float, ...]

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
    time: str | bool | None = None,
    independent: bool = False,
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
    time, independent
        As in `independence_test`. A pair allows for the ways in which both columns' rows are alike.

    Examples
    --------
    >>> a, b, noise = np.random.default_rng(0).normal(size=(3, 500))
    >>> best = dependence(np.column_stack([a, b, a**2 + 0.3 * noise])).pairs[0]
    >>> best.x, best.y, round(best.effect_size, 1), best.pvalue < 1e-9
    ('0', '2', 1.0, True)
    """
    check_structure(time, independent)
    generator, targets, names = as_generator(rng), _listed(target), _listed(given)
    if len(targets) > 1:
        raise TypeError(f"target must be one column's name, not {target!r}")
    named = set(map(column_key, targets + names))  # which may look like identifiers
    data = open_data(
        [table],
        names=["table"],
        time=None if isinstance(time, str) and column_key(time) in named else time,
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
    given_columns = values[:, held], [columns[at] for at in held]
    rows = None if independent else paired_rows([data], time or False).with_first(tested)
    with single_blas_thread():
        if varying(*given_columns)[1]:
            variables = [(values[:, at, None], [columns[at]]) for at in tested]
            fitted = Residuals.fit(variables, given_columns, generator.permutation(len(values)))
            pvalues, effects = _conditional_links(fitted, zip(a, b, strict=True))
            pairings, flipped = fitted.pairings(rows) if rows else [], fitted.flipped
        else:
            bases = list(run(lambda at: column_basis(values[:, at], columns[at]), tested))
            links = marginal_links(bases[:width], bases[width:])
            pvalues, effects = links[:, :, 0] if aims else links[:, a, b]
            pairings = find_pairings(rows, np.arange(len(tested))) if rows else []
            flipped = partial(marginal_flips, bases)
        # A column that names the groups is an identifier after all.
        labels = {one.column for one in pairings if one.kind == "identifier"}
        keys = [at for at in ranked if columns[at].name in labels]
        kept = ~np.isin(np.take(tested, [a, b]), keys).any(0)
        keys, kept = (keys, kept) if kept.any() else ([], ~kept)
        a, b, pvalues, effects = a[kept], b[kept], pvalues[kept], effects[kept]
        pairings = [one for one in pairings if one.applies(a, b).any()]
        each = np.array([pvalues, *(_by_units(one, a, b, pvalues, flipped) for one in pairings)])
    if_sorted = each[[True, *(one.kind != "order" for one in pairings)]].max(0)
    structure = structure_of(pairings, [float(holm(one).min()) for one in each])
    shown, fixed = (tuple(columns[at].name for at in some) for some in (tested, held))
    order = np.lexsort((each.max(0), -effects))
    fields = (one[order].tolist() for one in (a, b, effects, holm(each.max(0))))
    pairs = tuple(Link(shown[x], shown[y], *rest) for x, y, *rest in zip(*fields, strict=True))
    aside = (SetAside(columns[at].name, IDENTIFIER) for at in keys)
    listed = tuple(columns[at].name for at in ranked if at not in keys)
    aim, remarks = (
        shown[-1] if aims else None,
        Remarks((*data.schema.set_aside, *aside), data.notes),
    )
    others = (tuple(holm(one)[order].tolist()) for one in (pvalues, if_sorted))
    return Dependence(pairs, listed, aim, fixed, len(values), remarks, structure, *others)


def _by_units(
    pairing: Pairing,
    a: Integers,
    b: Integers,
    by_rows: Floats,
    flipped: Callable[[Pairing, Sequence[tuple[int, int]]], Sequence[float]],
) -> Floats:
    """Each pair's larger p-value, by rows and by a pairing that applies to it."""
    pvalues = by_rows.copy()
    # A pair that has no chance by rows needs no second test.
    if len(at := np.flatnonzero(pairing.applies(a, b) & (holm(by_rows) < 1))):
        pairs = list(zip(a[at].tolist(), b[at].tolist(), strict=True))
        pvalues[at] = 1 if pairing.too_few else np.maximum(by_rows[at], flipped(pairing, pairs))
    return pvalues


def _conditional_links(fitted: Residuals, pairs: Iterable[tuple[int, int]]) -> Floats:
    """The pairs' p-values, then their effect sizes."""
    n = len(fitted.order)
    kurtoses = [[np.square(one.features**2).mean(axis=0) for one in own] for own in fitted.sets]

    def link(pair: tuple[int, int]) -> tuple[float, float]:
        a, b = pair
        if not (fitted.sets[a] and fitted.sets[b]):
            return 1.0, 0.0
        [x], [y] = fitted.sets[a], fitted.sets[b]
        effect = effect_size(x.features.T @ y.features / n, (kurtoses[a][0], kurtoses[b][0]), n)
        return fitted.pvalue(a, b), float(effect)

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
