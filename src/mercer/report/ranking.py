"""A ranking of columns by dependence, as terminal text, as JSON and as a heat map."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from itertools import islice

import numpy as np
from rich.cells import cell_len
lazy from matplotlib.axes import Axes

from mercer.inference.ranking import Dependence, Link
from mercer.report.structure import sentence
from mercer.report.text import encodable, printable, shortened
lazy from mercer.report.plots import as_label, axes

FORMAT_VERSION = 1
LEVEL = 0.05
BAR = 20
# Further out, the tail's shape is more assumed than known.
SMALLEST_SHOWN = 1e-12
MOST_COLUMNS, MOST_WITH_FIGURES = 30, 12


def as_text(result: Dependence, top: int = 20, encoding: str = "utf-8") -> str:
    """The `top` pairs, one to a line, in characters that `encoding` has."""
    mark = encodable("█", encoding)

    def name(text: str) -> str:
        return encodable(shortened(printable(text)), encoding)

    def cells(link: Link) -> list[str]:
        names = name(link.x) if result.target else f"{name(link.x)}  ~  {name(link.y)}"
        pvalue = f"{link.pvalue:.2g}" if link.pvalue >= SMALLEST_SHOWN else f"<{SMALLEST_SHOWN:g}"
        bar = (mark if link.pvalue <= LEVEL else ".") * round(BAR * link.effect_size)
        return [names, f"{link.effect_size:.2f}", pvalue, bar]

    found = sum(link.pvalue <= LEVEL for link in result.pairs)
    subject = f"columns depend on {name(result.target)}" if result.target else "pairs are dependent"
    given = f" given {', '.join(map(name, result.given))}" if result.given else ""
    rows = [["", "effect", "adjusted p", ""], *map(cells, result.pairs[:top])]
    width = max(cell_len(row[0]) for row in rows)
    lines = [
        f"{found:,} of {len(result.pairs):,} {subject}{given}, "
        f"at adjusted p <= {LEVEL} ({result.rows:,} rows).",
        *(encodable(printable(line), encoding) for line in _structure(result)),
        "",
        *(
            f"{names}{' ' * (width - cell_len(names))}  {effect:>6}  {pvalue:>10}  {bar}".rstrip()
            for names, effect, pvalue, bar in rows
        ),
    ]
    if more := len(result.pairs[top:]):
        lines.append(f"and {more:,} more")
    return "\n".join(lines)


def _structure(result: Dependence) -> Iterator[str]:
    if result.structure:
        yield sentence(result.structure, result.rows, "tested")
        if len(result.pairs) > 1:
            yield "That is for pairs in which both columns show it. Any others go by rows."
        pairs = zip(result.pairs, result.pvalues_if_sorted, strict=True)
        if count := sum(if_sorted <= LEVEL < link.pvalue for link, if_sorted in pairs):
            yield (
                f"Dependent only if that order is mere sorting: {count:,} more. "
                "Settle it with --independent or --time."
            )


def notes(result: Dependence) -> list[str]:
    """What was set aside, and what else was decided while reading."""
    aside = [f"Set aside {one.name!r}: it is {one.reason}." for one in result.remarks.set_aside]
    return [*aside, *result.remarks.notes]


def as_json(result: Dependence) -> str:
    """Every pair, under the names of the result's own fields."""
    record = {
        "format_version": FORMAT_VERSION,
        "rows": result.rows,
        "columns": result.columns,
        "target": result.target,
        "given": result.given,
        "structure": result.structure and asdict(result.structure),
        "pairs": [link._asdict() for link in result.pairs],
        "pvalues_by_rows": result.pvalues_by_rows,
        "notes": notes(result),
    }
    return json.dumps(record, indent=2, allow_nan=False)


def plot_dependence(result: Dependence, *, ax: Axes | None = None) -> Axes:
    """Effect sizes among the most dependent columns. A dot marks a pair that may be chance."""

    def label(name: str) -> str:
        return as_label(shortened(printable(name), 24))

    ranked = dict.fromkeys(name for link in result.pairs for name in (link.x, link.y))
    rows = list(islice((name for name in ranked if name != result.target), MOST_COLUMNS))
    columns = [result.target] if result.target else rows
    places = {name: place for place, name in enumerate(rows)}
    effects, pvalues = np.full((2, len(rows), len(columns)), np.nan)
    for x, y, effect, pvalue in result.pairs:
        if x in places and (result.target or y in places):
            a, b = places[x], places.get(y, 0)
            for cell in [(a, b)] if result.target else [(a, b), (b, a)]:
                effects[cell], pvalues[cell] = effect, pvalue

    is_new, ax = ax is None, axes(ax)
    if is_new and (figure := ax.get_figure(root=True)):
        figure.set_size_inches(4.5 + 0.25 * len(columns), 3.2 + 0.25 * len(rows))
    image = ax.imshow(effects, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    ax.figure.colorbar(image, ax=ax, label=f"effect size (· where adjusted p > {LEVEL})")
    ax.set_yticks(range(len(rows)), map(label, rows))
    ax.set_xticks(range(len(columns)), map(label, columns), rotation=45, ha="right")
    ax.spines[:].set_visible(False)
    for a, b in np.argwhere(effects == effects):
        figures = f"{effects[a, b]:.2f}" if len(columns) <= MOST_WITH_FIGURES else ""
        colour = "white" if effects[a, b] > 0.6 else "black"
        text = figures if pvalues[a, b] <= LEVEL else "·"
        ax.text(b, a, text, ha="center", va="center", color=colour, fontsize=8)
    if result.given:
        ax.set_title(f"given {', '.join(map(label, result.given))}")
    return ax
