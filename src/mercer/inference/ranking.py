"""A table's columns, ranked by their dependence."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mercer.data.open import open_data
from mercer.inference.conditional.regression import Conditioning
from mercer.inference.conditional.residuals import column_residuals
from mercer.inference.conditional.test import FEWEST_ROWS
from mercer.inference.matrix import column_basis, conditional_links, marginal_links
from mercer.inference.variables import varying
from mercer.inputs import Data, Floats, Seed, as_generator, check_row_count, column_key
from mercer.readers.selection import Wanted
from mercer.resampling.pvalues import holm
from mercer.runtime.threads import run, single_blas_thread
from mercer.schema.schema import SetAside

if TYPE_CHECKING:
    from matplotlib.axes import Axes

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
        from mercer.report.ranking import as_text

        return as_text(self)

    def __iter__(self) -> Iterator[Link]:
        return iter(self.pairs)

    def plot(self, *, ax: "Axes | None" = None) -> "Axes":
        """Draw a heat map of the effect sizes."""
        from mercer.report.heat_map import plot_dependence

        return plot_dependence(self, ax=ax)


def dependence(
    table: Data,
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
    read = open_data(
        [table],
        names=["table"],
        ignore=ignore,
        include=_listed(include),
        keep=lambda name, _: column_key(name) in named,
        place="memory",
    )
    check_row_count(len(read.values), "table", FEWEST_ROWS)
    aims = [read.schema.position(name, "target") for name in targets]
    held = list(dict.fromkeys(read.schema.position(name, "given") for name in names))
    if set(aims) & set(held):
        raise ValueError(f"{target!r} is both the target and given; name it in one only")
    ranked = [index for index in range(len(read.columns)) if index not in aims + held]
    count = len(ranked) if aims else len(ranked) * (len(ranked) - 1) // 2
    if not count:
        raise ValueError("table needs at least two columns to rank, besides those given")
    if count > MOST_PAIRS:
        raise ValueError(
            f"table has {count:,} pairs, and the limit is {MOST_PAIRS:,}; name a target"
        )

    values, columns = read.values, read.columns
    with single_blas_thread():
        if (z := varying(values[:, held], [columns[index] for index in held])).columns:
            order = generator.permutation(len(values))
            on = Conditioning(z.values[order], z.columns)
            fits = list(
                run(lambda at: column_residuals(values[order, at], columns[at], on), ranked + aims)
            )
            links = conditional_links(fits[: len(ranked)], fits[len(ranked) :], on.modulators)
        else:
            bases = list(run(lambda at: column_basis(values[:, at], columns[at]), ranked + aims))
            links = marginal_links(bases[: len(ranked)], bases[len(ranked) :])
    shown, aimed, fixed = (tuple(columns[at].name for at in each) for each in (ranked, aims, held))
    pairs = _rank(links, shown, aimed)
    remarks = Remarks(read.schema.set_aside, read.notes)
    return Dependence(pairs, shown, next(iter(aimed), None), fixed, len(values), remarks)


def _rank(links: Floats, names: tuple[str, ...], targets: tuple[str, ...]) -> tuple[Link, ...]:
    a, b = np.nonzero(np.ones(links.shape[1:])) if targets else np.triu_indices(len(names), 1)
    pvalues, effects = links[:, a, b]
    order, others = np.lexsort((pvalues, -effects)), targets or names
    fields = (each[order].tolist() for each in (a, b, effects, holm(pvalues)))
    return tuple(Link(names[x], others[y], *rest) for x, y, *rest in zip(*fields, strict=True))


def _listed(wanted: Wanted | None) -> list[str | int]:
    if wanted is None:
        return []
    return [wanted] if isinstance(wanted, str | int | np.integer) else list(wanted)
